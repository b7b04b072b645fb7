//! The verifier: scopes, terminators and nesting here, and type rules in the submodules.

mod attributes;
mod control;
mod debug;
mod elementwise;
mod memory;
mod pointers;
mod shapes;
mod symbols;
mod types;

use warptile_target::Located;

use crate::ops::Typing;
use crate::{
    Block, Effect, Field, Inst, Interner, Kernel, Module, Op, ResultCount, ScalarType, ShapeError,
    SpanId, TileType, Type, Value,
};

/// How deeply regions may nest.
pub const MAX_NESTING: usize = 256;

/// The verifier stops after this many faults, so that a hostile file cannot fill memory with them.
const MAX_FAULTS: usize = 100;

/// An operation or a kernel that breaks a rule of Tile IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("cuda_tile.{op}: {fault}")]
#[diagnostic(forward(fault))]
#[non_exhaustive]
pub struct VerifyError {
    /// The operation's name, or `entry`, `global` or `module` for those themselves.
    pub op: &'static str,
    /// The rule that it breaks.
    pub fault: Fault,
}

/// A broken rule of Tile IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Fault {
    /// The operands or results have the wrong types.
    #[error("needs {needs}, but has {found}")]
    Types { needs: &'static str, found: String },

    /// An option has a value that the operation does not take.
    #[error("`{field}` must be {allowed}")]
    Option { field: &'static str, allowed: String },

    /// A type that cannot exist.
    #[error("{ty} is not a type: it needs {needs}")]
    MalformedType { ty: String, needs: &'static str },

    /// A shape that no tile can have.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Shape(#[from] ShapeError),

    /// Debug information that contradicts the kernel that holds it.
    #[error("its debug information {0}")]
    Debug(&'static str),

    /// A reference to a global that the module lacks.
    #[error("the module has no global called `{}`", .0.escape_debug())]
    UnknownGlobal(String),

    /// An operand that is not defined before its use.
    #[error("uses a value that is not in scope")]
    #[diagnostic(help("a value leaves its region only through `yield`, `break` or `continue`"))]
    OutOfScope,

    /// A value with two definitions, or with ids from another builder.
    #[error("defines a value twice, or uses an id from another builder")]
    ForeignId,

    /// A terminator that is missing, early or in the wrong region.
    #[error("{0}")]
    Terminator(&'static str),

    /// An effect, a loop or an assumption where only plain computation may happen.
    #[error("cannot be in the body of a reduction or a scan, which must have no effects or loops")]
    #[diagnostic(help(
        "move loads, stores, assertions, assumptions, checked divisions, loops and other folds out of it"
    ))]
    Impure,

    /// Regions nested past [`MAX_NESTING`].
    #[error("regions nest more than {MAX_NESTING} deep")]
    #[diagnostic(help("flatten the control flow, or use `select`"))]
    TooDeep,

    /// A name of a kernel or a global that the assembler does not take.
    #[error("`{}` cannot name a kernel or a global", .0.escape_debug())]
    #[diagnostic(help(
        "give each its own name: an ASCII letter or `_`, then letters, digits, `_` or `$`"
    ))]
    Name(String),
}

/// Faults are rare and large, so they are boxed.
type Verdict<T = ()> = Result<T, Box<Fault>>;

pub(crate) fn module(module: &Module) -> Vec<Located<VerifyError>> {
    let Some(owners) = debug::Owners::of(module) else {
        return vec![Located::new(VerifyError { op: "module", fault: Fault::ForeignId }, None)];
    };
    let (mut found, mut names) = (Vec::new(), Interner::default());
    // Globals come first, so that a name's place in `names` leads to its global.
    let mut globals = Vec::new();
    for global in &module.globals {
        if found.len() == MAX_FAULTS {
            break;
        }
        let is_new = names.intern(&*global.name).1;
        globals.extend(is_new.then_some(global));
        if let Err(fault) = symbols::name(&global.name, is_new).and(symbols::global(module, global))
        {
            found.push(Located::new(
                VerifyError { op: "global", fault: *fault },
                module.locate(global.span),
            ));
        }
    }
    for kernel in &module.kernels {
        let name_is_new = names.intern(kernel.name()).1;
        let mut verifier = Verifier {
            module,
            kernel,
            names: &names,
            globals: &globals,
            owners: &owners,
            states: vec![State::Undefined; kernel.value_count()],
            around: Vec::new(),
            found: &mut found,
        };
        let header = verifier.header(name_is_new);
        verifier.report("entry", header, kernel.span);
        verifier.block(&kernel.body, "entry", kernel.span);
    }
    found
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    InScope,
    /// In scope, but with a type that was already reported, so its users are not checked.
    Faulty,
    Expired,
}

struct Verifier<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    names: &'a Interner<&'a str>,
    globals: &'a [&'a crate::Global],
    owners: &'a debug::Owners,
    states: Vec<State>,
    /// The operations whose regions hold the current block, outermost first.
    around: Vec<&'a Inst>,
    found: &'a mut Vec<Located<VerifyError>>,
}

impl<'a> Verifier<'a> {
    fn report(&mut self, op: &'static str, verdict: Verdict, span: Option<SpanId>) {
        if let Err(fault) = verdict
            && self.found.len() < MAX_FAULTS
        {
            self.found
                .push(Located::new(VerifyError { op, fault: *fault }, self.module.locate(span)));
        }
    }

    fn try_type(&self, value: Value) -> Option<&'a Type> {
        self.module.types.get(self.kernel.value_types.get(value.index())?.index())
    }

    fn header(&self, name_is_new: bool) -> Verdict {
        symbols::name(self.kernel.name(), name_is_new)?;
        self.owners.kernel(self.module, self.kernel)?;
        for ty in self.kernel.body.args.iter().filter_map(|param| self.try_type(*param)) {
            if !ty.as_tile().is_some_and(|tile| tile.shape.is_empty()) {
                return Err(
                    Fault::Types { needs: "scalar parameters", found: ty.to_string() }.into()
                );
            }
        }
        let described = &self.kernel.param_attributes;
        let counted = described.is_empty() || described.len() == self.kernel.body.args.len();
        option(counted, "param_attributes", "given for each parameter, or for none")?;
        described.iter().try_for_each(|entries| attributes::dictionary(self.module, entries, 0))?;
        attributes::hints(self.module, &self.kernel.hints, 0)
    }

    fn define(&mut self, value: Value) -> Verdict {
        let ty = self.try_type(value);
        let Some(state @ State::Undefined) = self.states.get_mut(value.index()) else {
            return Err(Fault::ForeignId.into());
        };
        let verdict = ty.map_or_else(|| Err(Fault::ForeignId.into()), types::check);
        *state = if verdict.is_ok() { State::InScope } else { State::Faulty };
        verdict
    }

    fn block(&mut self, block: &'a Block, owner: &'static str, span: Option<SpanId>) {
        for arg in &block.args {
            let verdict = self.define(*arg);
            self.report(owner, verdict, span);
        }
        for (place, inst) in block.ops.iter().enumerate() {
            self.inst(inst);
            let is_last = place + 1 == block.ops.len();
            if inst.op.info().effect == Effect::Terminator && !is_last {
                let early = Fault::Terminator("must be the last operation of its block");
                self.report(inst.op.info().name, Err(early.into()), inst.span);
            }
        }
        if block.ops.last().is_none_or(|last| last.op.info().effect != Effect::Terminator) {
            self.report(
                owner,
                Err(Fault::Terminator("has a block with no terminator").into()),
                span,
            );
        }
        let results = block.ops.iter().flat_map(|inst| inst.results.iter());
        for value in block.args.iter().copied().chain(results) {
            if let Some(state) = self.states.get_mut(value.index()) {
                *state = State::Expired;
            }
        }
    }

    fn inst(&mut self, inst: &'a Inst) {
        if self.found.len() == MAX_FAULTS {
            return;
        }
        let name = inst.op.info().name;
        let (mut verdict, mut typed) = (Ok(()), true);
        inst.op.for_each_operand(|operand| match self.states.get(operand.index()) {
            Some(State::InScope) => {}
            Some(State::Faulty) => typed = false,
            _ => verdict = Err(Fault::OutOfScope.into()),
        });
        for region in inst.op.regions() {
            typed &= region.args.iter().all(|arg| self.try_type(*arg).is_some());
            if self.around.len() == MAX_NESTING {
                verdict = Err(Fault::TooDeep.into());
                break;
            }
            self.around.push(inst);
            self.block(region, name, inst.span);
            self.around.pop();
        }
        for result in inst.results.iter() {
            verdict = verdict.and(self.define(result));
        }
        verdict = verdict.and(self.owners.op(self.kernel, inst.span));
        if typed && verdict.is_ok() {
            verdict = Site { verifier: self, inst }.check();
        }
        self.report(name, verdict, inst.span);
    }
}

/// One operation whose operands, results and region arguments all have types.
#[derive(Clone, Copy)]
struct Site<'a> {
    verifier: &'a Verifier<'a>,
    inst: &'a Inst,
}

impl<'a> Site<'a> {
    #[inline(never)]
    fn check(self) -> Verdict {
        let (op, info) = (&self.inst.op, self.inst.op.info());
        let count = self.inst.results.iter().len();
        let right_count = match (info.results, info.effect) {
            (ResultCount::Fixed(fixed), _) => count == fixed,
            (ResultCount::Counted, effect) => effect != Effect::Terminator || count == 0,
        };
        self.need(right_count, "another number of results")?;
        if !can_be_in_fold(op) && self.verifier.around.iter().any(|inst| is_fold(&inst.op)) {
            return Err(Fault::Impure.into());
        }
        op.with_fields(|fields| {
            fields.iter().try_for_each(|(_, field)| match field {
                Field::Hints(groups) => attributes::hints(self.verifier.module, groups, 0),
                _ => Ok(()),
            })
        })?;
        match info.typing {
            Typing::Floats | Typing::Ints => self.arithmetic(),
            // Each family passes over the operations of the others.
            Typing::Own => {
                self.conversion()?;
                self.shaping()?;
                self.control()?;
                self.memory()?;
                self.pointers()
            }
        }
    }

    /// The type of `value`, or a token for one whose foreign id is reported elsewhere.
    fn ty(self, value: Value) -> &'a Type {
        self.verifier.try_type(value).unwrap_or(&Type::Token)
    }

    fn types(self, values: &'a [Value]) -> impl ExactSizeIterator<Item = &'a Type> + Clone {
        values.iter().map(move |value| self.ty(*value))
    }

    fn result_types(self) -> impl ExactSizeIterator<Item = &'a Type> + Clone {
        self.inst.results.iter().map(move |value| self.ty(value))
    }

    fn result(self) -> Verdict<Value> {
        self.need(self.inst.results.iter().len() == 1, "one result")?;
        Ok(self.inst.results.at(0))
    }

    fn tile(self, value: Value) -> Verdict<&'a TileType> {
        self.ty(value).as_tile().ok_or_else(|| self.mismatch("tiles"))
    }

    /// The element type and shape of a tile of numbers.
    fn numbers(self, value: Value) -> Verdict<(ScalarType, &'a [usize])> {
        let tile = self.tile(value)?;
        Ok((tile.scalar().ok_or_else(|| self.mismatch("numbers, not pointers"))?, &tile.shape))
    }

    /// Checks that `values` are scalars of one integer type.
    fn integer_scalars(self, values: impl IntoIterator<Item = Value>) -> Verdict {
        let mut first = None;
        values.into_iter().try_for_each(|value| {
            let (ty, shape) = self.numbers(value)?;
            let fits = !ty.is_float() && shape.is_empty() && *first.get_or_insert(ty) == ty;
            self.need(fits, "scalars of one integer type as its indices, sizes or bounds")
        })
    }

    fn tokens(self, values: &[Option<Value>]) -> Verdict {
        let are_tokens =
            values.iter().copied().flatten().all(|value| matches!(self.ty(value), Type::Token));
        self.need(are_tokens, "tokens to order it")
    }

    fn need(self, holds: bool, needs: &'static str) -> Verdict {
        if holds { Ok(()) } else { Err(self.mismatch(needs)) }
    }

    #[cold]
    fn mismatch(self, needs: &'static str) -> Box<Fault> {
        let mut operands = Vec::new();
        self.inst.op.for_each_operand(|operand| operands.push(self.ty(operand).to_string()));
        let results: Vec<String> = self.result_types().map(Type::to_string).collect();
        let found = format!("({}) -> ({})", operands.join(", "), results.join(", "));
        Fault::Types { needs, found }.into()
    }
}

pub(crate) fn is_fold(op: &Op) -> bool {
    matches!(op, Op::Reduce { .. } | Op::Scan { .. })
}

/// The assembler counts loops and assumptions as effects, and crashes on a fold within a fold.
fn can_be_in_fold(op: &Op) -> bool {
    op.info().effect != Effect::Observable
        && !matches!(op, Op::For { .. } | Op::Loop { .. } | Op::Assume { .. })
        && !is_fold(op)
}

fn option(holds: bool, field: &'static str, allowed: &str) -> Verdict {
    if holds { Ok(()) } else { Err(wrong_option(field, allowed)) }
}

#[cold]
fn wrong_option(field: &'static str, allowed: &str) -> Box<Fault> {
    Fault::Option { field, allowed: allowed.to_owned() }.into()
}

fn is_scalar(ty: &Type, element: ScalarType) -> bool {
    ty.as_tile().is_some_and(|tile| tile.shape.is_empty() && tile.scalar() == Some(element))
}

fn one_of<T: PartialEq + ToString>(field: &'static str, value: T, allowed: &[T]) -> Verdict {
    if allowed.contains(&value) {
        return Ok(());
    }
    let names: Vec<String> = allowed.iter().map(T::to_string).collect();
    Err(wrong_option(field, &names.join(" or ")))
}

fn is_permutation(axes: &[usize], rank: usize) -> bool {
    let mut seen = vec![false; rank];
    let is_new = |axis: &usize| seen.get_mut(*axis).is_some_and(|it| !std::mem::replace(it, true));
    axes.len() == rank && axes.iter().all(is_new)
}
