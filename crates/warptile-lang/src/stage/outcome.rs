//! How a trace ends: with a verified module, or with its refusals.

use std::panic;
use std::sync::Arc;

use warptile_target::{Diagnostics, Located};
use warptile_tile_ir::{Hints, Module, Op};

use super::region::is_terminated;
use super::{At, Stop, Tracer};
use crate::KernelError;
use crate::memory::Memory;

/// Unwinds out of a kernel that cannot go on, with no message: its error is already recorded.
pub(super) struct Abandoned;

impl Tracer {
    /// Ends the kernel that was defined at `at`, and verifies it.
    pub fn finish(
        mut self,
        hints: Hints,
        at: At,
    ) -> Result<(Module, Memory), Diagnostics<KernelError>> {
        self.confirm_suspicion();
        if self.errors.is_empty() {
            self.go_to(at);
            if !is_terminated(self.ir.current()) {
                self.push(Op::Return { values: [].into() }, &[]);
            }
            let span = self.span();
            self.ir.describe_kernel(hints, Some(span));
            match self.ir.finish() {
                Ok(module) => match self.memory.forgotten_output() {
                    None => return Ok((module, self.memory)),
                    Some(name) => self.errors.push(Located::new(
                        KernelError::NeverStored { name },
                        self.sources.span(at),
                    )),
                },
                Err(faults) => self.errors.extend(faults.all().iter().map(|fault| {
                    Located::new(fault.cause().clone().into(), fault.span().cloned())
                })),
            }
        }
        Err(Diagnostics::check(self.errors).expect_err("there is at least one error"))
    }

    /// Ends the thread-level kernel that was defined at `at`, and verifies it.
    pub fn finish_threads(
        mut self,
        symbol: String,
        at: At,
    ) -> Result<(warptile_simt::Module, Memory), Diagnostics<KernelError>> {
        self.confirm_suspicion();
        Diagnostics::check(std::mem::take(&mut self.errors))?;
        let (body, threads) = (self.ir.close(), self.threads.expect("the kernel is thread-level"));
        let spans = (self.sources.spans(), self.sources.span(at));
        Ok((threads.lower(symbol, &self.ir, &body, self.entries.len(), spans)?, self.memory))
    }

    fn confirm_suspicion(&mut self) {
        let suspected = self.suspected.take().filter(|_| self.errors.is_empty());
        self.errors.extend(suspected);
    }

    /// `error`, at the current line.
    pub(super) fn locate(&self, error: KernelError) -> Located<KernelError> {
        Located::new(error, self.sources.span(self.at))
    }

    pub fn report(&mut self, stop: Stop) {
        if let Stop::Refused(error) = stop
            && let Some(error) = Arc::into_inner(error)
        {
            self.report_with_note(error, None);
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
