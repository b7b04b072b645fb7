//! Building a module.

use std::mem;

use warptile_target::{Located, Span};

use crate::{
    Action, Block, Bounds, Error, Faults, Kernel, LoopKind, Module, Op, Operand, Register, Scalar,
    Statement, Type, Unroll, Var, verify,
};

/// The head of a `for`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Range {
    /// The variable's first value.
    pub start: Operand,
    /// The value that it stays below.
    pub end: Operand,
    /// The variable's type. By default it is what C's promotion makes of the bounds' types.
    pub ty: Option<Scalar>,
    /// How the passes run.
    pub kind: LoopKind,
    /// How far it is unrolled.
    pub unroll: Unroll,
}

impl Range {
    /// A serial loop from `start` to below `end`.
    pub fn new(start: impl Into<Operand>, end: impl Into<Operand>) -> Range {
        let (kind, unroll) = Default::default();
        Range { start: start.into(), end: end.into(), ty: None, kind, unroll }
    }
}

/// Builds a [`Module`], one kernel after another.
///
/// Statements go to the end of the current block. Faults are kept until [`finish`](Self::finish).
/// Variables belong to the kernel that made them: looking up a foreign one may panic.
#[derive(Debug)]
pub struct Builder {
    done: Vec<Kernel>,
    /// Its `body` is the current block.
    pub(crate) kernel: Kernel,
    pub(crate) span: Option<Span>,
    pub(crate) faults: Vec<Located<Error>>,
}

impl Builder {
    /// Starts a module whose first kernel is called `name`.
    pub fn new(name: impl Into<String>) -> Builder {
        Builder::resuming(Kernel { name: name.into(), ..Kernel::default() })
    }

    pub(crate) fn resuming(kernel: Kernel) -> Builder {
        Builder { done: Default::default(), kernel, span: None, faults: Default::default() }
    }

    /// Ends the current kernel and starts one called `name`.
    pub fn next_kernel(&mut self, name: impl Into<String>) {
        let next = Kernel { name: name.into(), ..Kernel::default() };
        self.done.push(mem::replace(&mut self.kernel, next));
    }

    /// Sets the current kernel's bounds, and the place of its definition.
    pub fn describe_kernel(&mut self, bounds: Bounds, span: Option<Span>) {
        (self.kernel.bounds, self.kernel.span) = (bounds, span);
    }

    /// Sets the source location of the statements that follow.
    pub fn set_span(&mut self, span: Option<Span>) {
        self.span = span;
    }

    /// The type of a constant, or of one of the current kernel's variables.
    pub fn type_of(&self, operand: impl Into<Operand>) -> Type {
        self.kernel.type_of(operand)
    }

    /// `var` as an operand of an instruction.
    pub fn register(&self, var: Var) -> Register {
        Register { var, ty: self.type_of(var).carrier().register() }
    }

    pub(crate) fn fault(&mut self, error: impl Into<Error>) {
        self.faults.push(Located::new(error.into(), self.span.clone()));
    }

    /// A new variable, for an [`Action`] to declare.
    pub fn variable(&mut self, ty: impl Into<Type>) -> Var {
        self.kernel.types.push(ty.into());
        Var(u32::try_from(self.kernel.types.len() - 1).expect("memory runs out before 2^32"))
    }

    /// Adds a parameter.
    pub fn param(&mut self, ty: impl Into<Type>) -> Var {
        let var = self.variable(ty);
        self.kernel.params.push(var);
        var
    }

    /// Appends a statement.
    pub fn push(&mut self, action: Action) {
        self.kernel.body.push(Statement { action, span: self.span.clone() });
    }

    /// Declares a variable of each type, with no value yet.
    pub fn declare(&mut self, types: &[Type]) -> Vec<Var> {
        let vars: Vec<Var> = types.iter().map(|ty| self.variable(*ty)).collect();
        if !vars.is_empty() {
            self.push(Action::Declare(vars.clone()));
        }
        vars
    }

    /// Declares a variable as the result of `op`.
    pub fn compute(
        &mut self,
        ty: impl Into<Type>,
        op: Op,
        operands: impl Into<Vec<Operand>>,
    ) -> Var {
        let var = self.variable(ty);
        self.push(Action::Let { var, op, operands: operands.into() });
        var
    }

    /// The result of `op`: a constant if it and its operands are integers that are known.
    pub fn evaluate(&mut self, ty: impl Into<Type>, op: Op, operands: &[Operand]) -> Operand {
        let ty = ty.into();
        op.fold(ty, operands).unwrap_or_else(|| self.compute(ty, op, operands).into())
    }

    /// The operand or the constant that `op` would give, if no statement is needed to find it.
    pub fn simplify(&self, ty: Type, op: Op, operands: &[Operand]) -> Option<Operand> {
        op.fold(ty, operands).or_else(|| op.identity(&self.kernel, ty, operands))
    }

    /// Appends statements that [`close`](Self::close) gave.
    pub fn append(&mut self, block: Block) {
        self.kernel.body.extend(block);
    }

    /// An operation on two operands, with a result of the first one's type.
    pub fn binary(&mut self, op: Op, lhs: impl Into<Operand>, rhs: impl Into<Operand>) -> Var {
        let lhs = lhs.into();
        self.compute(self.type_of(lhs), op, [lhs, rhs.into()])
    }

    /// `pointer`, moved by a number of elements.
    pub fn offset(&mut self, pointer: Var, elements: impl Into<Operand>) -> Var {
        self.binary(Op::Offset, pointer, elements)
    }

    /// `value` as a number of type `to`. It adds no statement if it need not.
    pub fn convert(&mut self, value: impl Into<Operand>, to: Scalar) -> Operand {
        let value = value.into();
        if self.type_of(value) == to.into() {
            value
        } else {
            self.evaluate(to, Op::Convert, &[value])
        }
    }

    /// `value` in a variable: itself if it is one.
    pub fn hold(&mut self, value: Operand) -> Var {
        value.var().unwrap_or_else(|| self.compute(self.type_of(value), Op::Copy, [value]))
    }

    /// Gives `var` a new value.
    pub fn set(&mut self, var: Var, value: impl Into<Operand>) {
        self.push(Action::Set { var, value: value.into() });
    }

    /// Reads `count` elements as one vector.
    pub fn load(&mut self, pointer: Var, count: usize) -> Vec<Var> {
        let element = self.type_of(pointer).pointer().map_or(Scalar::U8, |(_, element)| element);
        let vars: Vec<Var> = (0..count).map(|_| self.variable(element)).collect();
        self.push(Action::Load { vars: vars.clone(), pointer });
        vars
    }

    /// Writes `values` as one vector.
    pub fn store(&mut self, pointer: Var, values: impl Into<Vec<Operand>>) {
        self.push(Action::Store { pointer, values: values.into() });
    }

    /// The statements that `inside` adds, for an [`Action`] to hold.
    pub fn block(&mut self, inside: impl FnOnce(&mut Builder)) -> Block {
        let outer = self.open();
        inside(self);
        self.close(outer)
    }

    /// Starts a block. Hand the result to [`close`](Self::close) to get its statements.
    pub fn open(&mut self) -> Outer {
        Outer(mem::take(&mut self.kernel.body), self.span.clone())
    }

    /// Ends a block, and goes back to the block and the source location from before it.
    pub fn close(&mut self, Outer(block, span): Outer) -> Block {
        self.span = span;
        mem::replace(&mut self.kernel.body, block)
    }

    /// Appends a `for`, whose body `inside` adds.
    pub fn for_range(&mut self, range: Range, inside: impl FnOnce(&mut Builder, Var)) {
        let (range, var) = self.prepare(range);
        let body = self.block(|builder| inside(builder, var));
        let Range { start, end, kind, unroll, .. } = range;
        self.push(Action::For { var, start, end, kind, unroll, body });
    }

    /// Makes a loop's variable, and brings both bounds to its type.
    pub(crate) fn prepare(&mut self, range: Range) -> (Range, Var) {
        let [first, second] = [range.start, range.end].map(|end| self.type_of(end).carrier());
        let ty = range.ty.unwrap_or(first.promoted(second));
        let [start, end] = [range.start, range.end].map(|bound| {
            let from = self.type_of(bound).scalar().filter(|from| from.is_integer());
            match bound.integer() {
                Some(value) if ty.is_integer() && !ty.holds(value) => {
                    self.fault(Error::BoundDoesNotFit { value, ty });
                }
                // The verifier refuses what is left as it is.
                None if from.is_none_or(|from| from.bits() > ty.bits()) => return bound,
                _ => {}
            }
            self.convert(bound, ty)
        });
        (Range { start, end, ..range }, self.variable(ty))
    }

    /// Verifies the module, and reports every fault in it.
    pub fn finish(mut self) -> Result<Module, Faults> {
        self.next_kernel("");
        self.faults.extend(verify::kernels(&self.done));
        Faults::check(self.faults)?;
        Ok(Module { kernels: self.done.into(), origin: None, instrumentation: Default::default() })
    }
}

impl Module {
    /// One module with the kernels of all `modules`, which must have different names.
    pub fn linked(modules: &[Module]) -> Result<Module, Faults> {
        let kernels: Vec<Kernel> = modules.iter().flat_map(Module::kernels).cloned().collect();
        Faults::check(verify::kernels(&kernels))?;
        Ok(Module { kernels: kernels.into(), origin: None, instrumentation: Default::default() })
    }
}

/// The block around an open one.
#[must_use = "hand it to `Builder::close`"]
pub struct Outer(Block, Option<Span>);
