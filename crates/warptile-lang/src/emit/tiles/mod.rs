//! Recording into Tile IR, whose values are the core's own.

mod arithmetic;
mod control;

use std::panic::Location;

use rustc_hash::FxHashMap;
use warptile_target::{Diagnostics, Span};
use warptile_tile_ir::{
    Block, Builder, Effect, ElementType, Hints, Module, Op, Predicate, SpanId, Type, TypeId, Value,
    VerifyError,
};

use self::control::LoopState;
use super::{Arithmetic, At, Body, Edge, Emitter, Loop, Parameter};
use crate::element::Num;
use crate::error::KernelError;

pub(crate) struct TileEmitter {
    pub ir: Builder,
    spans: FxHashMap<*const Location<'static>, SpanId>,
    /// The current source location.
    pub span: Option<SpanId>,
    /// For each open body, what is known of its loop, if it has one.
    open: Vec<Option<LoopState>>,
    closed: Vec<(Block, Option<LoopState>)>,
}

/// `text` as a `printf` format that prints it. Assertions' messages are used as formats too.
pub(crate) fn printf_text(text: &str) -> String {
    text.replace('%', "%%").replace('\0', "\\0")
}

fn is_terminated(block: &Block) -> bool {
    block.ops.last().is_some_and(|last| last.op.info().effect == Effect::Terminator)
}

impl TileEmitter {
    pub fn new(symbol: String) -> TileEmitter {
        let (spans, span, open, closed) = Default::default();
        TileEmitter { ir: Builder::new(symbol), spans, span, open, closed }
    }

    /// Ends the kernel, which is defined at the current location, and verifies it.
    pub fn finish(mut self, hints: Hints) -> Result<Module, Diagnostics<VerifyError>> {
        if !is_terminated(self.ir.current()) {
            self.leave_kernel();
        }
        self.ir.describe_kernel(hints, self.span);
        self.ir.finish()
    }

    /// Appends `op`, with one result.
    pub fn emit(&mut self, op: Op, ty: Type) -> Value {
        let ty = self.ir.intern(ty);
        self.ir.push(op, &[ty]).at(0)
    }

    /// Appends `op`, with one result of the same type as `like`.
    pub fn emit_like(&mut self, op: Op, like: Value) -> Value {
        self.ir.push(op, &[self.ir.type_of(like)]).at(0)
    }

    /// Makes `body` current again, until [`suspend`](Self::suspend).
    pub fn resume(&mut self, body: &Body) {
        self.ir.open(std::mem::take(&mut self.closed[body.0].0));
    }

    pub fn suspend(&mut self, body: &Body) {
        self.closed[body.0].0 = self.ir.close();
    }

    /// `body` as an operation's region, which ends with `terminator` unless it ends in a jump.
    pub fn region(&mut self, body: Body, terminator: Op) -> Box<Block> {
        self.resume(&body);
        if !is_terminated(self.ir.current()) {
            self.ir.push(terminator, &[]);
        }
        Box::new(self.ir.close())
    }

    fn types_of(&self, values: &[Value]) -> Vec<TypeId> {
        values.iter().map(|value| self.ir.type_of(*value)).collect()
    }
}

impl Emitter for TileEmitter {
    fn value_count(&self) -> usize {
        self.ir.value_count()
    }

    fn shape(&self, value: Value) -> &[usize] {
        self.ir.ty(self.ir.type_of(value)).as_tile().map_or(&[], |tile| &tile.shape)
    }

    fn are_alike(&self, [first, second]: [Value; 2]) -> bool {
        self.ir.type_of(first) == self.ir.type_of(second)
    }

    fn locate(&mut self, at: At, span: &Span) {
        let id = self.spans.entry(at).or_insert_with(|| self.ir.intern_span(span.clone()));
        self.span = Some(*id);
        self.ir.set_span(self.span);
    }

    fn parameter(&mut self, parameter: Parameter) -> Value {
        let natural = Predicate::Bounded { lower: Some(0), upper: None };
        let (element, bound, divisor) = match parameter {
            Parameter::Number(num) => (num.ty.into(), None, 1),
            Parameter::Extent { num, divisor } => (num.ty.into(), Some(natural), divisor),
            Parameter::Address { element, alignment } => {
                (ElementType::pointer(element), None, alignment)
            }
        };
        let ty = self.ir.intern(Type::scalar(element));
        let predicates =
            bound.into_iter().chain((divisor > 1).then_some(Predicate::DivBy(divisor)));
        predicates.fold(self.ir.arg(ty), |source, predicate| {
            self.emit_like(Op::Assume { predicate, source }, source)
        })
    }

    fn constant(&mut self, num: Num, bits: u64) -> Value {
        self.emit(Op::Constant { elements: [bits].into() }, Type::scalar(num.ty))
    }

    fn constant_like(&mut self, like: Value, bits: u64) -> Value {
        self.emit_like(Op::Constant { elements: [bits].into() }, like)
    }

    fn compute(&mut self, num: Num, operation: Arithmetic) -> Result<Value, KernelError> {
        Ok(self.arithmetic(num, operation))
    }

    fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit_like(Op::Select { condition, if_true, if_false }, if_true)
    }

    fn assert(&mut self, condition: Value, message: &str) {
        self.ir.push(Op::Assert { message: printf_text(message).into(), condition }, &[]);
    }

    fn leave_kernel(&mut self) {
        self.ir.push(Op::Return { values: [].into() }, &[]);
    }

    fn open(&mut self) {
        self.ir.open(Block::default());
        self.open.push(None);
    }

    fn open_loop(&mut self, kind: Loop, initial: &[Value]) -> (Option<Value>, Vec<Value>) {
        self.start_loop(kind, initial)
    }

    fn jump(&mut self, edge: Edge, values: &[Value]) {
        self.mark_jump(edge, values);
    }

    fn close(&mut self) -> Body {
        self.closed.push((self.ir.close(), self.open.pop().flatten()));
        Body(self.closed.len() - 1)
    }

    fn ends_in_jump(&self, body: &Body) -> bool {
        is_terminated(&self.closed[body.0].0)
    }

    fn inline(&mut self, body: Body) {
        let (mut block, state) = std::mem::take(&mut self.closed[body.0]);
        block.ops.pop_if(|_| state.is_some_and(|state| state.has_jumps()));
        self.ir.splice(block.ops);
    }

    fn branch(&mut self, condition: Value, arms: [Body; 2], yields: [Vec<Value>; 2]) -> Vec<Value> {
        let types = self.types_of(&yields[0]);
        let ([then, otherwise], [if_true, if_false]) = (arms, yields);
        let then_block = self.region(then, Op::Yield { values: if_true.into() });
        let else_block = self.region(otherwise, Op::Yield { values: if_false.into() });
        self.ir.push(Op::If { condition, then_block, else_block }, &types).iter().collect()
    }

    fn run_loop(&mut self, body: Body, changed: &[usize], exits: &[Vec<usize>]) -> Vec<Value> {
        self.finish_loop(body, changed, exits)
    }
}
