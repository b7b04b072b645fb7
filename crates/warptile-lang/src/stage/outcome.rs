//! How a trace ends: with a verified module, or with its refusals.

use std::panic;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use warptile_target::{Diagnostics, Located};
use warptile_tile_ir::{Hints, Module};

use super::{At, Stop, Tracer};
use crate::bounds::Requirements;
use crate::emit::Level;
use crate::error::KernelError;

/// A verified kernel.
pub(crate) enum Recorded {
    Tiles(Arc<Module>),
    Threads(warptile_simt::Module),
}

/// What a kernel relies on, beyond its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reliance {
    pub requirements: Requirements,
    /// The tensors whose alignment it was told, each with that alignment.
    pub alignments: Vec<(usize, u64)>,
}

fn into_kernel_errors<E: Clone + Into<KernelError>>(
    faults: Diagnostics<E>,
) -> Diagnostics<KernelError> {
    let mut lines = FxHashSet::default();
    // One operator can record several operations with one fault, and an unrolled loop repeats it.
    let faults = faults.all().iter().filter(|fault| lines.insert(fault.span().cloned()));
    let errors =
        faults.map(|fault| Located::new(fault.cause().clone().into(), fault.span().cloned()));
    Diagnostics::check(errors.collect()).expect_err("there is at least one fault")
}

/// Unwinds out of a kernel that cannot go on, with no message: its error is already recorded.
pub(super) struct Abandoned;

impl Tracer {
    /// Ends the kernel that was defined at `at`, and verifies it. Only tile kernels have `hints`.
    pub fn finish(
        mut self,
        hints: Hints,
        at: At,
    ) -> Result<(Recorded, Reliance), Diagnostics<KernelError>> {
        self.locate_at(at);
        let forgotten = self.memory.forgotten_output();
        let forgotten = forgotten.map(|name| self.locate(KernelError::NeverStored { name }));
        Diagnostics::check(self.errors)?;
        Diagnostics::check(Vec::from_iter(self.suspected))?;
        let (mut alignments, mut needless) = (Vec::new(), Vec::new());
        for (number, state) in self.memory.tensors.iter().enumerate() {
            match state.needs_alignment {
                true => alignments.push((number, state.param.tensor.alignments)),
                false => needless.extend(&state.assumptions),
            }
        }
        let recorded = match self.level {
            Level::Tiles(tiles) => tiles
                .finish(hints)
                .map(|module| Recorded::Tiles(module.without_assumptions(&needless).into()))
                .map_err(into_kernel_errors),
            Level::Threads(threads) => {
                threads.finish().map(Recorded::Threads).map_err(into_kernel_errors)
            }
        }?;
        Diagnostics::check(Vec::from_iter(forgotten))?;
        let requirements = self.memory.decisions.into_requirements(&self.formulas);
        Ok((recorded, Reliance { requirements, alignments }))
    }

    /// `error`, at the current line.
    fn locate(&self, error: KernelError) -> Located<KernelError> {
        Located::new(error, self.sources.span(self.at))
    }

    /// Reports `error`, unless the kernel turns out to have a more definite fault.
    pub(super) fn suspect(&mut self, error: KernelError) {
        if self.suspected.is_none() {
            self.suspected = Some(self.locate(error));
        }
    }

    pub fn report(&mut self, stop: Stop) {
        if let Stop::Refused(error) = stop {
            self.report_with_note(*error, None);
        }
    }

    pub(super) fn report_with_note(&mut self, error: KernelError, note: Option<(At, &str)>) {
        let span = self.sources.span(self.at);
        // An unrolled loop would repeat its line's error on every pass.
        if self.errors.iter().any(|known| known.span() == Some(&span)) {
            return;
        }
        let error = Located::new(error, span);
        self.errors.push(match note {
            Some((at, note)) => error.with_note(self.sources.span(at), note),
            None => error,
        });
    }

    /// Reports `error` unless an earlier one may be its cause, and stops specialising.
    pub fn abandon(&mut self, error: KernelError) -> ! {
        if !cfg!(panic = "unwind") {
            panic!("{error} at {}", self.at);
        }
        if self.errors.is_empty() {
            self.report(error.into());
        }
        panic::resume_unwind(Box::new(Abandoned))
    }

    pub(super) fn failed(&self) -> bool {
        !self.errors.is_empty()
    }
}
