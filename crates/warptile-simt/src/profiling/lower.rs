//! Rewriting annotations as the code that records them.

use warptile_iket::capture::Recorder;
use warptile_iket::{Mode, Site};
use warptile_target::Located;

use super::check::Events;
use super::tokens::Tokens;
use super::{Annotation, Instrumentation, Intrinsic, each_annotation, uniform};
use crate::{Action, Block, Builder, Error, Kernel, Op, Operand, Scalar, Statement, Target, Var};

/// The buffer, and the two arguments of its shape.
pub(super) const CAPTURE_PARAMS: [Scalar; 3] = [Scalar::U64, Scalar::U32, Scalar::U32];

/// What the code calls its variables. The payload comes last.
const NAMES: [&str; 6] = ["$0", "$1", "$2", "$3", "$4", "$5"];

/// A block of PTX that must stay in one piece. Only lowering makes it, so no module holds one.
#[derive(Clone, Debug)]
pub struct Assembly {
    pub(crate) code: String,
    /// What it reads and may write. Each is a `u32` or a `u64`.
    pub(crate) vars: Vec<Var>,
}

impl Assembly {
    pub(crate) fn ptx(&self) -> String {
        let bind = |code: String, (name, var): (&str, &Var)| code.replace(name, &var.to_string());
        NAMES.into_iter().zip(&self.vars).fold(self.code.replace('\n', "\n    "), bind)
    }
}

struct Lowering<'a> {
    ir: Builder,
    events: &'a Events<'a>,
    tokens: &'a Tokens,
    target: Target,
    /// The variables of a [`Recorder`], or none for NVIDIA's placeholders.
    state: Vec<Var>,
    /// For each annotation that is left, whether a warp's lanes all reach it if any does.
    uniform: std::vec::IntoIter<bool>,
    /// Whether a thread may pass over the current statement.
    is_conditional: bool,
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
    let uniform = uniform::sites(&kernel).into_iter();
    let (body, span) = (std::mem::take(&mut kernel.body), kernel.span.clone());
    let mut lowering = Lowering {
        ir: Builder::resuming(kernel),
        events,
        tokens,
        target,
        state: Vec::new(),
        uniform,
        is_conditional: false,
    };
    lowering.ir.set_span(span.clone());
    if instrumentation == Instrumentation::Capture {
        lowering.enter();
    }
    body.into_iter().for_each(|statement| lowering.statement(statement));
    lowering.ir.set_span(span);
    lowering.leave();
    Ok(lowering.ir.kernel)
}

impl Lowering<'_> {
    fn recorder(&self) -> Option<Recorder<'static>> {
        let [column, row_bytes, capacity, count, below, _] = NAMES;
        let recorder = Recorder { column, shape: [row_bytes, capacity], state: [count, below] };
        (!self.state.is_empty()).then_some(recorder)
    }

    fn assemble(&mut self, code: String, payload: Option<Var>) {
        let vars = self.state.iter().copied().chain(payload).collect();
        self.ir.push(Action::Assembly(Assembly { code, vars }));
    }

    fn enter(&mut self) {
        let params = CAPTURE_PARAMS.map(|ty| Operand::from(self.ir.param(ty)));
        for value in params.into_iter().chain([0u64.into(), 0u32.into()]) {
            self.state.push(self.ir.compute(self.ir.type_of(value), Op::Copy, [value]));
        }
        self.recorder().into_iter().for_each(|recorder| self.assemble(recorder.entry(), None));
    }

    fn leave(&mut self) {
        self.recorder().into_iter().for_each(|recorder| self.assemble(recorder.exit(), None));
    }

    fn block(&mut self, block: &mut Block) {
        // It stays set, since the block may return.
        self.is_conditional = true;
        let outer = self.ir.open();
        std::mem::take(block).into_iter().for_each(|statement| self.statement(statement));
        *block = self.ir.close(outer);
    }

    fn statement(&mut self, Statement { mut action, span }: Statement) {
        self.ir.set_span(span);
        match &action {
            Action::Annotate(annotation) => return self.annotation(annotation),
            Action::Return => self.leave(),
            _ if action.is_exit() => self.leave(),
            _ => action.blocks_mut().for_each(|block| self.block(block)),
        }
        self.ir.push(action);
    }

    fn annotation(&mut self, annotation: &Annotation) {
        let (event, operand) = (self.events.named(annotation), NAMES[self.state.len()]);
        let (first, is_uniform) =
            (annotation.operands.first().copied(), self.uniform.next() == Some(true));
        match annotation.intrinsic {
            Intrinsic::Pop => self.site(Site::POP, None, is_uniform),
            Intrinsic::End => {
                self.is_conditional = true;
                for place in self.tokens.ended_by(annotation) {
                    let range = &self.events.schema.events()[*place];
                    let token = self.ir.convert(annotation.operands[0], Scalar::U32);
                    let condition =
                        self.ir.compute(Scalar::Bool, Op::Eq, [token, range.id.into()]).into();
                    let outer = self.ir.open();
                    self.site(range.site(operand).ending(), annotation.payload(), is_uniform);
                    let then = self.ir.close(outer);
                    self.ir.push(Action::If { condition, then, otherwise: Vec::new() });
                }
            }
            _ => event
                .into_iter()
                .for_each(|event| self.site(event.site(operand), annotation.payload(), is_uniform)),
        }
        if let Some((var, value)) =
            annotation.result.zip(event.map(|event| event.id.into()).or(first))
        {
            self.ir.push(Action::Let { var, op: Op::Copy, operands: vec![value] });
        }
    }

    fn site(&mut self, site: Site<'_>, payload: Option<Operand>, is_uniform: bool) {
        let payload = payload.map(|payload| {
            let ty = self.ir.type_of(payload).carrier();
            let bits = if ty == ty.unsigned() {
                payload
            } else {
                self.ir.compute(ty.unsigned(), Op::Bitcast, [payload]).into()
            };
            let wide =
                self.ir.convert(bits, if ty.bits() == 64 { Scalar::U64 } else { Scalar::U32 });
            // The code counts as writing its variables, so it gets a copy.
            self.ir.compute(self.ir.type_of(wide), Op::Copy, [wide])
        });
        let code = match self.recorder() {
            Some(recorder) if is_uniform => recorder.uniform_site(site),
            Some(recorder) => recorder.site(site),
            None => {
                let schema = &self.events.schema;
                if let Some(guard) = schema.predication_guard().filter(|_| self.is_conditional) {
                    self.assemble(guard, None);
                }
                schema.placeholder(self.target.arch(), site).expect("the target was checked")
            }
        };
        self.assemble(code, payload);
    }
}
