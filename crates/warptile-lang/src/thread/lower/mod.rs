//! From what the staging core recorded to thread-level IR: values become variables.

mod control;
mod scalar;
mod steps;

use rustc_hash::FxHashMap;
use warptile_simt::{Builder, Op as Simt, Operand, Scalar, Space, Type, Var};
use warptile_target::{Diagnostics, Located, Span};
use warptile_tile_ir::{Block, Effect, ElementType, Inst, Op, SpanId, Value};

use self::control::Join;
use super::step::{Action, Step, Threads};
use crate::KernelError;

/// Why an operation was not lowered. `None` if the cause has been reported, at one of its operands.
type Lowered<T> = Result<T, Option<KernelError>>;

#[derive(Clone, Copy, Default)]
struct Slot {
    operand: Option<Operand>,
    uses: u32,
    /// How many of its uses are only for annotations.
    observers: u32,
    /// How many loops its variable was declared in, if no other value shares that variable.
    owned_at: Option<usize>,
}

struct Lowering<'a> {
    ir: Builder,
    recorded: &'a warptile_tile_ir::Builder,
    steps: &'a FxHashMap<Value, Step>,
    spans: FxHashMap<SpanId, Span>,
    slots: Vec<Slot>,
    /// What jumps give values to, in the `if`s and loops around the current operation.
    branches: Vec<Join>,
    loops: Vec<[Join; 2]>,
    errors: Vec<Located<KernelError>>,
}

impl Threads {
    /// `values` is how many values the tracer made. `spans` are those of its ids and of the kernel.
    pub(crate) fn lower(
        self,
        symbol: String,
        recorded: &warptile_tile_ir::Builder,
        body: &Block,
        values: usize,
        (spans, definition): (FxHashMap<SpanId, Span>, Span),
    ) -> Result<warptile_simt::Module, Diagnostics<KernelError>> {
        let mut lowering = Lowering {
            ir: Builder::new(symbol),
            recorded,
            steps: &self.steps,
            spans,
            slots: vec![Slot::default(); values],
            branches: Vec::new(),
            loops: Vec::new(),
            errors: Vec::new(),
        };
        lowering.ir.describe_kernel(self.bounds, Some(definition));
        for param in &body.args {
            let ty = if self.maps.contains(param) {
                Type::TensorMap
            } else {
                lowering.plain_type(*param)
            };
            lowering.slots[param.index()].operand = Some(lowering.ir.param(ty).into());
        }
        lowering.count_uses(body);
        lowering.operations(body);
        let Lowering { ir, mut errors, .. } = lowering;
        let module = ir.finish().map_err(|faults| {
            let located = |fault: &Located<_>| {
                Located::new(
                    KernelError::Threads(Clone::clone(fault.cause())),
                    fault.span().cloned(),
                )
            };
            // What is missing from the IR after a refusal would only be refused again.
            if errors.is_empty() {
                errors.extend(faults.all().iter().map(located));
            }
        });
        // An unrolled loop would repeat its line's error on every pass.
        let mut lines = rustc_hash::FxHashSet::default();
        errors.retain(|error| lines.insert(error.span().cloned()));
        Diagnostics::check(errors)?;
        Ok(module.expect("a fault is an error"))
    }
}

fn tile_level<T>(what: impl Into<String>) -> Lowered<T> {
    Err(Some(KernelError::TileLevelOnly { what: what.into() }))
}

impl<'a> Lowering<'a> {
    fn step(&self, op: &Op) -> Option<&'a Step> {
        let Op::JoinTokens { tokens } = op else { return None };
        self.steps.get(tokens.first()?)
    }

    /// Whether it can be left out: it has no effect, and nothing uses it.
    fn is_dead(&self, inst: &Inst) -> bool {
        self.is_pure(inst) && inst.results.iter().all(|result| self.slots[result.index()].uses == 0)
    }

    /// Whether it goes when annotations are stripped.
    fn only_observes(&self, inst: &Inst) -> bool {
        let mut results = inst.results.iter().map(|result| self.slots[result.index()]);
        match self.step(&inst.op).map(|step| &step.action) {
            Some(Action::Annotate(..)) => true,
            Some(Action::Load) => results.all(|slot| slot.uses == slot.observers && slot.uses > 0),
            _ => self.is_pure(inst) && results.all(|slot| slot.uses == slot.observers),
        }
    }

    fn is_pure(&self, inst: &Inst) -> bool {
        match self.step(&inst.op) {
            Some(step) => matches!(step.action, Action::Compute(_)),
            None => {
                inst.op.info().effect == Effect::Pure
                    && !matches!(inst.op, Op::If { .. } | Op::For { .. } | Op::Loop { .. })
            }
        }
    }

    fn count_uses(&mut self, body: &Block) {
        let mut all = Vec::new();
        body.walk(&mut |inst| all.push(inst));
        for inst in all.into_iter().rev() {
            if !self.is_dead(inst) {
                let observes = u32::from(self.only_observes(inst));
                inst.op.for_each_operand(&mut |operand: Value| {
                    self.slots[operand.index()].uses += 1;
                    self.slots[operand.index()].observers += observes;
                });
            }
        }
    }

    fn is_token(&self, value: Value) -> bool {
        self.recorded.ty(self.recorded.type_of(value)).as_tile().is_none()
    }

    /// The type of a value that nothing has given a sign.
    fn plain_type(&self, value: Value) -> Type {
        let number = |element| Scalar::of(element, true).unwrap_or(Scalar::U8);
        match self.recorded.ty(self.recorded.type_of(value)).as_tile().map(|tile| tile.element) {
            Some(ElementType::Scalar(element)) => number(element).into(),
            Some(ElementType::Pointer(pointer)) if number(pointer.pointee) != Scalar::Bool => {
                Type::Pointer(Space::Global, number(pointer.pointee))
            }
            _ => Type::Pointer(Space::Global, Scalar::U8),
        }
    }

    fn get(&self, value: Value) -> Lowered<Operand> {
        self.slots[value.index()].operand.ok_or(None)
    }

    /// `value` as a `ty`, which has its width. Recorded integers have no sign, and pointers no type.
    fn get_as(&mut self, value: Value, ty: impl Into<Type>) -> Lowered<Operand> {
        let (operand, ty) = (self.get(value)?, ty.into());
        Ok(if self.ir.type_of(operand) == ty {
            operand
        } else {
            self.ir.evaluate(ty, Simt::Bitcast, &[operand])
        })
    }

    fn bind(&mut self, value: Value, operand: Operand) {
        self.slots[value.index()].operand = Some(operand);
    }

    fn bind_owned(&mut self, value: Value, var: Var) {
        self.bind(value, var.into());
        self.slots[value.index()].owned_at = Some(self.loops.len());
    }

    /// A variable that starts as `value` and may be assigned: its own, if this is its only use.
    ///
    /// That keeps a loop's sums in one set of registers, which `wgmma` needs to run asynchronously.
    fn assignable(&mut self, value: Value, ty: Type) -> Lowered<Var> {
        let (slot, operand) = (self.slots[value.index()], self.get_as(value, ty)?);
        let is_last = slot.uses == slot.observers + 1 && slot.owned_at == Some(self.loops.len());
        let is_free = Some(operand) != slot.operand || is_last && slot.observers == 0;
        if is_last && !is_free {
            let copy = self.ir.annotate(warptile_simt::Intrinsic::Copy, None, &[operand]);
            return Ok(copy.expect("a copy has a result"));
        }
        Ok(operand
            .var()
            .filter(|_| is_free)
            .unwrap_or_else(|| self.ir.compute(ty, Simt::Copy, [operand])))
    }

    fn operations(&mut self, block: &'a Block) {
        for inst in &block.ops {
            if self.is_dead(inst) {
                continue;
            }
            let span = inst.span.map(|id| self.spans[&id].clone());
            self.ir.set_span(span.clone());
            let outcome = match self.step(&inst.op) {
                Some(step) => self.thread_step(step, inst),
                None => self.control(inst),
            };
            self.errors.extend(outcome.err().flatten().map(|error| Located::new(error, span)));
        }
    }
}
