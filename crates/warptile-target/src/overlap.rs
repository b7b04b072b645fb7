//! The rule of programmatic dependent launch: a kernel must wait for the one ahead of it before
//! it touches memory that both may use. Each IR has its own analysis, and both give an [`Overlap`].

use std::fmt::Display;
use std::ops::Range;

use crate::{Diagnostics, Located, Span};

/// What a kernel does before it waits for the kernel ahead of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overlap {
    /// Whether it waits at all.
    pub waits: bool,
    /// The accesses to global memory that may come before the wait.
    pub early: Vec<EarlyAccess>,
    /// Where the kernel is defined.
    pub span: Option<Span>,
}

/// An access to global memory that is not ordered after the wait.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EarlyAccess {
    /// The operation's name.
    pub op: String,
    /// The number of the parameter whose memory it reaches. `None` is a module's global, or an
    /// address that was loaded or made from an integer.
    pub param: Option<usize>,
    /// Where it is.
    pub span: Option<Span>,
}

/// A launch's reads of one buffer, or its writes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Use {
    /// The buffer's place in the launch's list.
    pub buffer: usize,
    /// From the first byte that it touched to the last.
    pub bytes: Range<usize>,
    /// Whether these are the writes.
    pub writes: bool,
    /// The first operation that made one.
    pub span: Option<Span>,
}

impl Use {
    /// The reads or the `writes` of `bytes` of `buffer`, the first of which was made at `span`.
    pub fn new(buffer: usize, bytes: Range<usize>, writes: bool, span: Option<Span>) -> Use {
        Use { buffer, bytes, writes, span }
    }
}

/// Why a kernel cannot be launched to overlap the one ahead of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum OverlapError {
    #[error("a programmatic dependent launch needs a wait, and this kernel has none")]
    #[diagnostic(help(
        "call `pdl::wait()` or `gdc_wait_tko` before its first access, or launch it in the ordinary way"
    ))]
    NoWait,

    #[error("this `{op}` of `{name}` is not ordered after the wait")]
    #[diagnostic(help(
        "wait first, with `pdl::wait()` or a token that follows `gdc_wait_tko` on every path; \
         if no kernel that may still run conflicts with it, add `.independent(\"{name}\")`"
    ))]
    EarlyArgument { op: String, name: String },

    #[error("this `{op}` of memory that is no argument's is not ordered after the wait")]
    #[diagnostic(help("give it a token that follows `gdc_wait_tko` on every path"))]
    Early { op: String },
}

impl EarlyAccess {
    /// An access by `op`, at `span`, to the memory of parameter `param`.
    pub fn new(op: impl Into<String>, param: Option<usize>, span: Option<Span>) -> EarlyAccess {
        EarlyAccess { op: op.into(), param, span }
    }
}

impl Overlap {
    /// The verdict on the kernel that is defined at `span`.
    pub fn new(waits: bool, mut early: Vec<EarlyAccess>, span: Option<Span>) -> Overlap {
        early.dedup();
        Overlap { waits, early, span }
    }

    /// Every reason to refuse a dependent launch. `dependent` gives the name of each parameter
    /// whose memory must wait, and `None` for one that is independent of the kernels ahead.
    pub fn check<E: From<OverlapError> + Display>(
        &self,
        dependent: impl Fn(usize) -> Option<String>,
    ) -> Result<(), Diagnostics<E>> {
        if !self.waits {
            return Err(Located::new(OverlapError::NoWait.into(), self.span.clone()).into());
        }
        let refusals = self.early.iter().filter_map(|EarlyAccess { op, param, span }| {
            let error = match param.map(&dependent) {
                Some(name) => OverlapError::EarlyArgument { name: name?, op: op.clone() },
                None => OverlapError::Early { op: op.clone() },
            };
            Some(Located::new(error.into(), span.clone()))
        });
        Diagnostics::check(refusals.collect())
    }
}
