//! Rewriting annotations as the code that records them.

use warptile_iket::capture::Recorder;
use warptile_iket::{Mode, Site};
use warptile_target::Located;

use super::check::Events;
use super::tokens::Tokens;
use super::{Annotation, Instrumentation, Intrinsic, each_annotation};
use crate::gate::shared_limit;
use crate::layout::{Layout, MAX_STATIC_SHARED};
use crate::{
    Action, Block, Builder, Error, Kernel, Op, Operand, Scalar, Space, Statement, Target, Type,
    Var, joined, quoted,
};

/// The buffer, and the two arguments of its shape.
pub(super) const CAPTURE_PARAMS: [Scalar; 3] = [Scalar::U64, Scalar::U32, Scalar::U32];

/// What the code calls its variables. The payload comes last.
const NAMES: [&str; 5] = ["$0", "$1", "$2", "$3", "$4"];

/// A block of PTX that must stay in one piece. Only lowering makes it, so no module holds one.
#[derive(Clone, Debug)]
pub struct Assembly {
    code: String,
    /// Each is a `u32` or a `u64`.
    pub(crate) vars: Vec<Var>,
    /// Whether it writes them, and does not only read them.
    pub(crate) is_updating: bool,
}

impl Assembly {
    pub(crate) fn ptx(&self) -> String {
        let bind = |code: String, (name, var): (&str, &Var)| code.replace(name, &var.to_string());
        NAMES.into_iter().zip(&self.vars).fold(self.code.replace('\n', "\n    "), bind)
    }

    pub(crate) fn cuda(&self, kernel: &Kernel, name: fn(Var) -> String) -> String {
        // NVRTC undoes the escape only in a statement that has operands.
        let percent = if self.vars.is_empty() { "%" } else { "%%" };
        let code = self.code.replace('%', percent).replace('$', "%");
        let access = if self.is_updating { "+" } else { "" };
        let operands = joined(self.vars.iter().map(|var| {
            let letter = if kernel.type_of(*var) == Scalar::U64.into() { 'l' } else { 'r' };
            format!("\"{access}{letter}\"({})", name(*var))
        }));
        let (outputs, inputs) = if self.is_updating { (&*operands, "") } else { ("", &*operands) };
        let code = quoted(&code.split_whitespace().collect::<Vec<_>>().join(" "));
        format!("asm volatile({code} : {outputs} : {inputs} : \"memory\");")
    }
}

struct Lowering<'a> {
    ir: Builder,
    events: &'a Events<'a>,
    tokens: &'a Tokens,
    target: Target,
    /// The variables of a [`Recorder`], or none for NVIDIA's placeholders.
    state: Vec<Var>,
}

pub(super) fn kernel(
    kernel: &Kernel,
    events: &Events<'_>,
    tokens: &Tokens,
    instrumentation: Instrumentation,
    target: Target,
) -> Result<Kernel, Located<Error>> {
    let mut kernel = kernel.clone();
    if let (Instrumentation::RunIket, Err(error)) =
        (instrumentation, Mode::dummy_offset(target.arch()))
    {
        let mut first = None;
        each_annotation(&kernel, &mut |_, statement| {
            first = first.take().or(statement.span.clone())
        });
        return Err(Located::new(error.into(), first));
    }
    let counters = counters(&kernel, target);
    let (body, span) = (std::mem::take(&mut kernel.body), kernel.span.clone());
    let mut lowering =
        Lowering { ir: Builder::resuming(kernel), events, tokens, target, state: Vec::new() };
    lowering.ir.set_span(span.clone());
    if instrumentation == Instrumentation::Capture {
        lowering.enter(counters);
    }
    body.into_iter().for_each(|statement| lowering.statement(statement));
    lowering.ir.set_span(span);
    lowering.leave();
    Ok(lowering.ir.kernel)
}

/// How many warps a block may have, if shared memory has room to count each one's events.
fn counters(kernel: &Kernel, target: Target) -> Option<u32> {
    let threads = kernel.bounds.threads.map(|shape| shape.iter().product());
    let warps = threads.or(kernel.bounds.max_threads).unwrap_or(1024).div_ceil(32);
    let layout = Layout::of(kernel);
    let fixed = layout.bytes(Op::Shared).next_multiple_of(4) + u64::from(warps) * 4;
    let all = fixed.next_multiple_of(layout.dynamic_align().unwrap_or(1))
        + layout.bytes(Op::DynamicShared);
    (fixed <= MAX_STATIC_SHARED && shared_limit(target).is_none_or(|limit| all <= limit))
        .then_some(warps)
}

impl Lowering<'_> {
    fn recorder(&self) -> Option<Recorder<'static>> {
        let [column, row_bytes, rows, counter, _] = NAMES;
        let counter = Some(counter).filter(|_| self.state.len() > 3);
        (!self.state.is_empty()).then_some(Recorder { column, shape: [row_bytes, rows], counter })
    }

    fn assemble(&mut self, code: String, payload: Option<Var>, is_updating: bool) {
        let vars = self.state.iter().copied().chain(payload).collect();
        self.ir.push(Action::Assembly(Assembly { code, vars, is_updating }));
    }

    fn enter(&mut self, counters: Option<u32>) {
        for ty in CAPTURE_PARAMS {
            let param = self.ir.param(ty);
            self.state.push(self.ir.compute(ty, Op::Copy, [param.into()]));
        }
        if let Some(warps) = counters {
            let ty = Type::Pointer(Space::Shared, Scalar::U32);
            let array = self.ir.compute(ty, Op::Shared, [warps.into(), 4u32.into()]);
            self.state.push(self.ir.compute(Scalar::U32, Op::Bitcast, [array.into()]));
        }
        self.recorder()
            .into_iter()
            .for_each(|recorder| self.assemble(recorder.entry(), None, true));
    }

    fn leave(&mut self) {
        self.recorder()
            .into_iter()
            .for_each(|recorder| self.assemble(recorder.exit(), None, false));
    }

    fn block(&mut self, block: &mut Block) {
        let outer = self.ir.open();
        std::mem::take(block).into_iter().for_each(|statement| self.statement(statement));
        *block = self.ir.close(outer);
    }

    fn statement(&mut self, Statement { mut action, span }: Statement) {
        self.ir.set_span(span);
        match &action {
            Action::Annotate(annotation) => return self.annotation(annotation),
            Action::Return => self.leave(),
            Action::Ptx(instruction) if ["exit", "ret"].contains(&instruction.form().name()) => {
                self.leave()
            }
            _ => action.blocks_mut().for_each(|block| self.block(block)),
        }
        self.ir.push(action);
    }

    fn annotation(&mut self, annotation: &Annotation) {
        let (event, operand) = (self.events.named(annotation), NAMES[self.state.len()]);
        let first = annotation.operands.first().copied();
        match annotation.intrinsic {
            Intrinsic::Pop => self.site(Site::POP, None),
            Intrinsic::End => {
                for place in self.tokens.ended_by(annotation) {
                    let range = &self.events.schema.events()[*place];
                    let token = self.ir.convert(annotation.operands[0], Scalar::U32);
                    let condition =
                        self.ir.compute(Scalar::Bool, Op::Eq, [token, range.id.into()]).into();
                    let outer = self.ir.open();
                    self.site(range.site(operand).ending(), annotation.payload());
                    let then = self.ir.close(outer);
                    self.ir.push(Action::If { condition, then, otherwise: Vec::new() });
                }
            }
            _ => event
                .into_iter()
                .for_each(|event| self.site(event.site(operand), annotation.payload())),
        }
        if let Some((var, value)) =
            annotation.result.zip(event.map(|event| event.id.into()).or(first))
        {
            self.ir.push(Action::Let { var, op: Op::Copy, operands: vec![value] });
        }
    }

    fn site(&mut self, site: Site<'_>, payload: Option<Operand>) {
        let payload = payload.map(|payload| {
            let ty = self.ir.type_of(payload).carrier();
            let bits = if ty == ty.unsigned() {
                payload
            } else {
                self.ir.compute(ty.unsigned(), Op::Bitcast, [payload]).into()
            };
            let wide =
                self.ir.convert(bits, if ty.bits() == 64 { Scalar::U64 } else { Scalar::U32 });
            // A loop's variable has no register where the loop is unrolled, and a copy of it has.
            self.ir.compute(self.ir.type_of(wide), Op::Copy, [wide])
        });
        let official = || {
            self.events
                .schema
                .placeholder(self.target.arch(), site)
                .expect("the target was checked")
        };
        let code = self.recorder().map_or_else(official, |recorder| recorder.site(site));
        self.assemble(code, payload, false);
    }
}
