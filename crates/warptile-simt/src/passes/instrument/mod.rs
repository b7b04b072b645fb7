//! Replaces annotations with the code that records them.
//!
//! That code is part of the IKET ABI, so `warptile-iket` gives it, and [`inline`] makes IR of it.

mod inline;
mod uniform;

use std::mem;

use warptile_iket::capture::Recorder;
use warptile_iket::{Mode, Site};
use warptile_ptx::Effects;
use warptile_target::Located;

use self::inline::inline;
use super::rewrite::with_builder;
use crate::profiling::{Events, Tokens, each_annotation, is_annotated};
use crate::{
    Action, Annotation, Block, Builder, Faults, Instrumentation, Intrinsic, Kernel, Op, Operand,
    Scalar, Statement, Target, Var,
};

/// The buffer, and the two arguments of its shape.
pub(crate) const CAPTURE_PARAMS: [Scalar; 3] = [Scalar::U64, Scalar::U32, Scalar::U32];

/// What the recording code calls its registers.
const RECORDER: Recorder<'static> =
    Recorder { column: "column", shape: ["row_bytes", "capacity"], state: ["count", "below"] };
const PAYLOAD: &str = "payload";

pub(super) fn run(
    kernels: &mut [Kernel],
    how: Instrumentation,
    target: Target,
) -> Result<(), Faults> {
    if how == Instrumentation::Stripped {
        return Ok(());
    }
    let annotated = kernels.to_vec();
    if let (Instrumentation::RunIket, Err(error)) = (how, Mode::dummy_offset(target.arch())) {
        let mut first = None;
        for kernel in &annotated {
            each_annotation(kernel, &mut |_, site| first = first.take().or(site.span.clone()));
        }
        return Err(Located::new(error.into(), first).into());
    }
    let events = Events::of(&annotated, &mut Vec::new());
    for (kernel, tokens) in kernels.iter_mut().zip(&events.tokens).filter(|(k, _)| is_annotated(k))
    {
        let uniform = uniform::sites(kernel).into_iter();
        with_builder(kernel, |ir| {
            let (events, state) = (&events, Vec::new());
            Instrumenter { ir, events, tokens, target, state, uniform, is_conditional: false }
                .kernel(how);
        });
    }
    Ok(())
}

struct Instrumenter<'a> {
    ir: &'a mut Builder,
    events: &'a Events<'a>,
    tokens: &'a Tokens,
    target: Target,
    /// The variable for each register of [`RECORDER`]. NVIDIA's placeholders need none.
    state: Vec<(&'static str, Var)>,
    /// For each annotation that is left, whether a warp's lanes all reach it if any does.
    uniform: std::vec::IntoIter<bool>,
    /// Whether a thread may pass over the current statement.
    is_conditional: bool,
}

impl Instrumenter<'_> {
    fn kernel(&mut self, how: Instrumentation) {
        let (body, span) = (mem::take(&mut self.ir.kernel.body), self.ir.kernel.span.clone());
        self.ir.set_span(span.clone());
        if how == Instrumentation::Capture {
            self.start_recording();
        }
        body.into_iter().for_each(|statement| self.statement(statement));
        self.ir.set_span(span);
        self.stop_recording();
    }

    fn start_recording(&mut self) {
        let params = CAPTURE_PARAMS.map(|ty| Operand::from(self.ir.param(ty)));
        let Recorder { column, shape: [row_bytes, capacity], state: [count, below] } = RECORDER;
        let values = params.into_iter().chain([0u64.into(), 0u32.into()]);
        for (name, value) in [column, row_bytes, capacity, count, below].into_iter().zip(values) {
            self.state.push((name, self.ir.compute(self.ir.type_of(value), Op::Copy, [value])));
        }
        inline(self.ir, &RECORDER.entry(), &self.state);
    }

    fn stop_recording(&mut self) {
        if !self.state.is_empty() {
            inline(self.ir, &RECORDER.exit(), &self.state);
        }
    }

    fn block(&mut self, block: &mut Block) {
        // It stays set after the block, since the block may return.
        self.is_conditional = true;
        let outer = self.ir.open();
        mem::take(block).into_iter().for_each(|statement| self.statement(statement));
        *block = self.ir.close(outer);
    }

    fn statement(&mut self, Statement { mut action, span }: Statement) {
        self.ir.set_span(span);
        match &action {
            Action::Annotate(annotation) => return self.annotation(annotation),
            Action::Return => self.stop_recording(),
            _ if action.has_effects(Effects::EXITS) => self.stop_recording(),
            _ => action.blocks_mut().for_each(|block| self.block(block)),
        }
        self.ir.push(action);
    }

    fn annotation(&mut self, annotation: &Annotation) {
        let (event, payload) = (self.events.named(annotation), annotation.payload());
        let is_uniform = self.uniform.next() == Some(true);
        match (annotation.intrinsic, event) {
            (Intrinsic::Pop, _) => self.site(Site::POP, None, is_uniform),
            (Intrinsic::End, _) => self.end_range(annotation, is_uniform),
            (_, Some(event)) => self.site(event.site(PAYLOAD), payload, is_uniform),
            (_, None) => {}
        }
        // A start gives its event's id as the token, and a copy gives its operand.
        let value = event.map(|event| event.id.into()).or(annotation.operands.first().copied());
        if let Some((var, value)) = annotation.result.zip(value) {
            self.ir.define(var, value);
        }
    }

    /// Tests the token against each range that it may stand for.
    fn end_range(&mut self, end: &Annotation, is_uniform: bool) {
        self.is_conditional = true;
        for place in self.tokens.ended_by(end) {
            let range = &self.events.schema.events()[*place];
            let token = self.ir.convert(end.operands[0], Scalar::U32);
            let condition = self.ir.compute(Scalar::Bool, Op::Eq, [token, range.id.into()]).into();
            let outer = self.ir.open();
            self.site(range.site(PAYLOAD).ending(), end.payload(), is_uniform);
            let then = self.ir.close(outer);
            self.ir.push(Action::If { condition, then, otherwise: Block::new() });
        }
    }

    fn site(&mut self, site: Site<'_>, payload: Option<Operand>, is_uniform: bool) {
        let mut registers = self.state.clone();
        registers.extend(payload.map(|payload| (PAYLOAD, self.bits_of(payload))));
        let code = if self.state.is_empty() {
            let schema = &self.events.schema;
            if let Some(guard) = schema.predication_guard().filter(|_| self.is_conditional) {
                inline(self.ir, &guard, &[]);
            }
            schema.placeholder(self.target.arch(), site).expect("the target was checked")
        } else if is_uniform {
            RECORDER.uniform_site(site)
        } else {
            RECORDER.site(site)
        };
        inline(self.ir, &code, &registers);
    }

    /// A payload's bits, zero-extended to a `u32` or a `u64`.
    fn bits_of(&mut self, payload: Operand) -> Var {
        let ty = self.ir.type_of(payload).carrier();
        let bits = match ty == ty.unsigned() {
            true => payload,
            false => self.ir.evaluate(ty.unsigned(), Op::Bitcast, &[payload]),
        };
        let wide = self.ir.convert(bits, if ty.bits() == 64 { Scalar::U64 } else { Scalar::U32 });
        self.ir.hold(wide)
    }
}
