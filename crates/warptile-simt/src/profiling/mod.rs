//! Annotations for in-kernel profiling: what they are, and their checks. Passes strip or lower them.

mod check;
mod tokens;

use warptile_iket::{Kind, Schema};

pub(crate) use self::check::{Events, faults};
pub(crate) use self::tokens::Tokens;
use crate::ir::walk;
use crate::passes::CAPTURE_PARAMS;
use crate::{Action, Builder, Kernel, Module, Operand, Scalar, Statement, Var, named};

named! {
    /// What an [`Annotation`] does. Its operands are given below, and a payload may be left out.
    Intrinsic (kind: Option<Kind>, has_result: bool, required: usize, takes: &'static str) {
        /// An instant: a payload, and a name.
        Mark "iket.mark" (Some(Kind::Mark), false, 0, "a name, and at most a payload"),
        /// Starts a range that a pop ends: a payload, and a name.
        Push "iket.push" (Some(Kind::Stack), false, 0, "a name, and at most a payload"),
        /// Ends the warp's latest pushed range.
        Pop "iket.pop" (None, false, 0, "nothing"),
        /// Starts a range, and gives its token: a payload, and a name.
        Start "iket.start" (Some(Kind::Token), true, 0, "a u32 for its token, a name, and at most a payload"),
        /// Ends a range: its token, and a payload. The token 0 ends nothing.
        End "iket.end" (None, false, 1, "a token, and at most a payload"),
        /// Copies a variable that only annotations read from here on. Stripping makes the two one.
        Copy "iket.copy" (None, true, 1, "a variable, and a result of its type"),
    }
}

/// A statement for a profiler. It changes nothing that the kernel computes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Annotation {
    /// What it does.
    pub intrinsic: Intrinsic,
    /// The event's name.
    pub name: Option<String>,
    /// What it reads.
    pub operands: Vec<Operand>,
    /// The variable that it declares.
    pub result: Option<Var>,
}

impl Annotation {
    pub(crate) fn payload(&self) -> Option<Operand> {
        self.operands.get(self.intrinsic.required()).copied()
    }
}

/// What becomes of a module's annotations in its PTX or CUDA C++.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Instrumentation {
    /// They are left out, along with whatever is computed or loaded only for them.
    #[default]
    Stripped,
    /// They become NVIDIA's metadata and placeholders, for `run-iket`. It needs sm_90.
    RunIket,
    /// They record into a buffer, as [`warptile_iket::capture`] describes. Each kernel that has any
    /// takes three more parameters: the buffer, and the two arguments of its shape.
    Capture,
}

impl Instrumentation {
    /// How many parameters it adds to a kernel that has annotations.
    pub fn added_params(self) -> usize {
        if self == Instrumentation::Capture { CAPTURE_PARAMS.len() } else { 0 }
    }
}

impl Builder {
    /// Appends an annotation, and gives the variable that it declares, if it declares one.
    pub fn annotate(
        &mut self,
        intrinsic: Intrinsic,
        name: Option<&str>,
        operands: &[Operand],
    ) -> Option<Var> {
        let copied = operands.first().filter(|_| intrinsic == Intrinsic::Copy);
        let ty = copied.map_or(Scalar::U32.into(), |operand| self.type_of(*operand));
        let result = intrinsic.has_result().then(|| self.variable(ty));
        let (name, operands) = (name.map(str::to_owned), operands.to_vec());
        self.push(Action::Annotate(Annotation { intrinsic, name, operands, result }));
        result
    }
}

pub(crate) fn each_annotation<'a>(
    kernel: &'a Kernel,
    visit: &mut dyn FnMut(&'a Annotation, &'a Statement),
) {
    walk(&kernel.body, &mut |statement| {
        if let Action::Annotate(annotation) = &statement.action {
            visit(annotation, statement);
        }
    });
}

pub(crate) fn is_annotated(kernel: &Kernel) -> bool {
    kernel.has(|action| matches!(action, Action::Annotate(_)))
}

impl Module {
    /// The same module, with its annotations treated in another way. The text form does not say how.
    pub fn instrumented(self, instrumentation: Instrumentation) -> Module {
        let has_any = self.kernels.iter().any(is_annotated);
        Module {
            instrumentation: if has_any { instrumentation } else { Instrumentation::Stripped },
            ..self
        }
    }

    /// What becomes of its annotations. With none, it is always `Stripped`.
    pub fn instrumentation(&self) -> Instrumentation {
        self.instrumentation
    }

    /// The events that its annotations name, numbered in order of first appearance.
    pub fn events(&self) -> Schema {
        Events::of(&self.kernels, &mut Vec::new()).schema
    }

    /// The events that an assembler lost on the way from this module to `cubin`.
    pub fn vanished(
        &self,
        cubin: &[u8],
    ) -> Result<Vec<warptile_iket::Vanished>, warptile_iket::Error> {
        if self.instrumentation != Instrumentation::RunIket {
            return Ok(Vec::new());
        }
        let reason = "it is not there".to_owned();
        let missing =
            warptile_iket::Error::Metadata { symbol: "__iket_meta_info".to_owned(), reason };
        let cubin = warptile_iket::Cubin::read(cubin)?.ok_or(missing)?;
        let events = Events::of(&self.kernels, &mut Vec::new());
        let lost = self.kernels.iter().flat_map(|kernel| {
            let mut written = Vec::new();
            each_annotation(kernel, &mut |annotation, _| match annotation.intrinsic {
                Intrinsic::Pop => written.push(warptile_iket::Site::POP.id()),
                _ => written.extend(events.named(annotation).map(|event| event.id)),
            });
            cubin.vanished(&kernel.name, &written)
        });
        Ok(lost.collect())
    }
}
