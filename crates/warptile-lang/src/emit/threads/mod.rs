//! Recording into the thread-level IR, where each value is a constant or is held in a variable.
//!
//! A variable can be assigned and a value cannot. `wgmma` runs asynchronously only while its
//! accumulators stay in the same registers, so they must not be copied. An instruction or a loop that
//! changes a value therefore *takes over* its variable, and the old value moves to a copy. That copy
//! is dead code unless the old value is used again, so no liveness has to be known while recording.

mod arithmetic;
mod control;
mod instructions;

use warptile_simt::{
    Action, Block, Bounds, Builder, Faults, Module, Op, Operand, Outer, Scalar, Space, Statement,
    Type, Var,
};
use warptile_target::Span;
use warptile_tile_ir::Value;

use self::control::LoopState;
pub(crate) use self::instructions::InputShape;
use super::{Arithmetic, At, Body, Edge, Emitter, Loop, Parameter};
use crate::element::Num;
use crate::error::KernelError;

/// A value, and the type that it is read as.
pub(crate) type Typed = (Value, Type);

pub(crate) struct ThreadEmitter {
    ir: Builder,
    pub bounds: Bounds,
    /// The parameter of each tensor map.
    pub maps: Vec<Value>,
    span: Option<Span>,
    /// Where each value is now.
    places: Vec<Place>,
    open: Vec<OpenBody>,
    closed: Vec<(Block, Option<LoopState>)>,
    /// Pairs of a variable that nothing declares, and the one that it turned out to stand for.
    merged: Vec<(Var, Var)>,
}

#[derive(Clone, Copy)]
struct Place {
    operand: Operand,
    /// Whether it is a variable that holds no other value, and may be assigned.
    is_owned: bool,
}

struct OpenBody {
    outer: Outer,
    /// Values with a lower index were defined outside it.
    first_value: usize,
    state: Option<LoopState>,
    /// The copies that it makes of values of the body around it, which declares them.
    copies: Vec<Var>,
}

/// Types that the thread level cannot convert are held as bytes.
pub(crate) fn scalar_of(num: Num) -> Scalar {
    Scalar::of(num.ty, num.signed).unwrap_or(Scalar::U8)
}

/// The type that holds an element in memory, where a `bool` is a byte.
pub(crate) fn stored(num: Num) -> Scalar {
    if num.ty == Num::BOOL.ty { Scalar::U8 } else { scalar_of(num) }
}

impl ThreadEmitter {
    pub fn new(symbol: String, bounds: Bounds) -> ThreadEmitter {
        let (maps, span, places, open, closed, merged) = Default::default();
        ThreadEmitter { ir: Builder::new(symbol), bounds, maps, span, places, open, closed, merged }
    }

    /// Ends the kernel, which is defined at the current location, and verifies it.
    pub fn finish(mut self) -> Result<Module, Faults> {
        self.ir.describe_kernel(self.bounds, self.span);
        self.ir.tidy(&self.merged);
        self.ir.finish()
    }

    /// Declares the parameter of the next tensor map.
    pub fn declare_map(&mut self) {
        let param = self.ir.param(Type::TensorMap);
        let map = self.define(param.into());
        self.maps.push(map);
    }

    /// A new value, whose variable will never be assigned.
    fn define(&mut self, operand: Operand) -> Value {
        self.places.push(Place { operand, is_owned: false });
        Value::from_index(self.places.len() - 1)
    }

    /// A new value, whose variable can be taken over.
    fn define_owned(&mut self, var: Var) -> Value {
        self.places.push(Place { operand: var.into(), is_owned: true });
        Value::from_index(self.places.len() - 1)
    }

    /// The result of arithmetic. What is known of an integer, such as its alignment, would be lost
    /// if its variable were assigned later, so only a float's can be taken over.
    fn define_result(&mut self, operand: Operand) -> Value {
        let ty = self.ir.type_of(operand).carrier();
        match operand {
            Operand::Var(var) if !ty.is_integer() && ty != Scalar::Bool => self.define_owned(var),
            _ => self.define(operand),
        }
    }

    fn operand(&self, value: Value) -> Operand {
        self.places[value.index()].operand
    }

    fn type_of(&self, value: Value) -> Type {
        self.ir.type_of(self.operand(value))
    }

    /// `value` as a `ty`, which has its width.
    fn read(&mut self, value: Value, ty: impl Into<Type>) -> Operand {
        match (self.operand(value), ty.into()) {
            (operand, ty) if self.ir.type_of(operand) == ty => operand,
            (operand, ty) => self.ir.evaluate(ty, Op::Bitcast, &[operand]),
        }
    }

    /// The same bits as a `ty`.
    pub fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        let operand = self.read(value, ty);
        self.define_result(operand)
    }

    fn read_all(&mut self, values: &[Typed]) -> Vec<Operand> {
        values.iter().map(|(value, ty)| self.read(*value, *ty)).collect()
    }

    /// The place in `open` of the outermost body that `value` is not defined in.
    fn depth_of(&self, value: Value) -> usize {
        self.open.partition_point(|body| body.first_value <= value.index())
    }

    /// The variable of `value`, if the code here can take it over: every path from the definition to
    /// any later use must come through here, and only once.
    fn free_variable(&self, value: Value) -> Option<Var> {
        let is_straight = |body: &OpenBody| body.state.as_ref().is_some_and(LoopState::is_straight);
        let Place { operand, is_owned } = self.places[value.index()];
        operand
            .var()
            .filter(|_| is_owned && self.open[self.depth_of(value)..].iter().all(is_straight))
    }

    /// Gives `value` a new variable, which is not yet declared.
    fn relocate(&mut self, value: Value) -> Var {
        let copy = self.ir.variable(self.type_of(value));
        self.places[value.index()] = Place { operand: copy.into(), is_owned: false };
        copy
    }

    /// Fills `copy`, which `value` has moved to, from its old variable.
    fn save(&mut self, value: Value, copy: Var, old: Var) {
        let depth = self.depth_of(value);
        match self.open.get_mut(depth) {
            Some(body) => {
                body.copies.push(copy);
                self.ir.set(copy, old);
            }
            None => {
                self.ir.push(Action::Let { var: copy, op: Op::Copy, operands: vec![old.into()] })
            }
        }
    }

    /// A variable that starts as `value`, and may be assigned.
    fn take_over(&mut self, value: Value, ty: Type) -> Var {
        if let Some(var) = self.free_variable(value).filter(|var| self.ir.type_of(*var) == ty) {
            let copy = self.relocate(value);
            self.save(value, copy, var);
            return var;
        }
        let operand = self.read(value, ty);
        self.ir.compute(ty, Op::Copy, [operand])
    }

    fn open_body(&mut self, state: Option<LoopState>) {
        let (outer, first_value) = (self.ir.open(), self.places.len());
        self.open.push(OpenBody { outer, first_value, state, copies: Vec::new() });
    }

    fn declare(&mut self, vars: Vec<Var>) {
        if !vars.is_empty() {
            self.ir.push(Action::Declare(vars));
        }
    }
}

impl Emitter for ThreadEmitter {
    fn value_count(&self) -> usize {
        self.places.len()
    }

    fn shape(&self, _: Value) -> &[usize] {
        &[]
    }

    fn are_alike(&self, _: [Value; 2]) -> bool {
        true
    }

    fn locate(&mut self, _: At, span: &Span) {
        self.span = Some(span.clone());
        self.ir.set_span(self.span.clone());
    }

    fn parameter(&mut self, parameter: Parameter) -> Value {
        let (ty, divisor) = match parameter {
            Parameter::Number(num) => (scalar_of(num).into(), 1),
            Parameter::Extent { num, divisor } => (scalar_of(num).into(), divisor),
            Parameter::Address { element, alignment } => {
                (Type::Pointer(Space::Global, stored(Num { ty: element, signed: true })), alignment)
            }
        };
        let param = self.ir.param(ty);
        let power_of_two = 1u64 << divisor.trailing_zeros().min(30);
        let var =
            if power_of_two > 1 { self.ir.binary(Op::Aligned, param, power_of_two) } else { param };
        self.define(var.into())
    }

    fn constant(&mut self, num: Num, bits: u64) -> Value {
        self.define(Operand::Const(scalar_of(num), bits))
    }

    fn constant_like(&mut self, like: Value, bits: u64) -> Value {
        self.define(Operand::Const(self.type_of(like).carrier(), bits))
    }

    fn compute(&mut self, num: Num, operation: Arithmetic) -> Result<Value, KernelError> {
        self.arithmetic(num, operation)
    }

    fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        let ty = self.type_of(if_true);
        let operands = [self.operand(condition), self.operand(if_true), self.read(if_false, ty)];
        let result = self.ir.evaluate(ty, Op::Select, &operands);
        self.define_result(result)
    }

    fn assert(&mut self, condition: Value, message: &str) {
        let condition = self.operand(condition);
        if condition != true.into() {
            self.ir.push(Action::Assert { condition, message: message.replace('\0', "\\0") });
        }
    }

    fn leave_kernel(&mut self) {
        self.ir.push(Action::Return);
    }

    fn open(&mut self) {
        self.open_body(None);
    }

    fn open_loop(&mut self, kind: Loop, initial: &[Value]) -> (Option<Value>, Vec<Value>) {
        self.start_loop(kind, initial)
    }

    fn jump(&mut self, edge: Edge, values: &[Value]) {
        match edge {
            Edge::Continue => self.continue_with(values),
            Edge::Exit(number) => self.exit_with(number, values),
        }
    }

    fn close(&mut self) -> Body {
        let OpenBody { outer, state, copies, .. } = self.open.pop().expect("a body is open");
        self.closed.push((self.ir.close(outer), state));
        self.ir.set_span(self.span.clone());
        self.declare(copies);
        Body(self.closed.len() - 1)
    }

    fn ends_in_jump(&self, body: &Body) -> bool {
        let last = self.closed[body.0].0.last().map(|statement| &statement.action);
        matches!(last, Some(Action::Break | Action::Continue | Action::Return))
    }

    fn inline(&mut self, body: Body) {
        let (mut block, state) = std::mem::take(&mut self.closed[body.0]);
        block.pop_if(|_| state.is_some_and(|state| !state.is_straight()));
        for Statement { action, span, .. } in block {
            self.ir.set_span(span);
            self.ir.push(action);
        }
        self.ir.set_span(self.span.clone());
    }

    fn branch(&mut self, condition: Value, arms: [Body; 2], yields: [Vec<Value>; 2]) -> Vec<Value> {
        self.finish_branch(condition, arms, yields)
    }

    fn run_loop(&mut self, body: Body, changed: &[usize], exits: &[Vec<usize>]) -> Vec<Value> {
        self.finish_loop(body, changed, exits)
    }
}
