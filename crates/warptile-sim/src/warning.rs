//! What a run warns of: cases where NVIDIA's text leaves room, or that its own compilers produce.

use warptile_target::Located;

use crate::Thread;

/// Something doubtful that did not stop the run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("{kind}, in {thread}")]
#[diagnostic(severity(Warning), forward(kind))]
#[non_exhaustive]
pub struct Warning {
    /// What is in doubt.
    pub kind: WarningKind,
    /// The first thread that met it.
    pub thread: Thread,
}

/// The first warning of each kind, at its source line.
pub type Warnings = Vec<Located<Warning>>;

/// What is in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant is")]
pub enum WarningKind {
    #[error("no proxy fence orders a `cp.async`, `st.async` or `ldmatrix` before this access")]
    #[diagnostic(help("run `fence.proxy.async` after the copy's wait, or after the `ldmatrix`"))]
    UnfencedUse,

    #[error("no fence lies between an mbarrier's initialisation and this bulk copy")]
    #[diagnostic(help("run `fence.mbarrier_init` or `fence.proxy.async` after `mbarrier.init`"))]
    UnfencedInit,

    #[error("a valid mbarrier is initialised again, or is overwritten before its first use")]
    #[diagnostic(help("run `mbarrier.inval` first"))]
    NotInvalidated,

    #[error("in another order, this wait could pass two phases early")]
    #[diagnostic(help("wait for every phase in turn, or follow a thread that did"))]
    SkippedPhase,

    #[error("in another order, this could end a phase before a wait for the last one has seen it")]
    #[diagnostic(help("have the waiter signal an `empty` barrier, and wait for that first"))]
    MissedPhase,

    #[error("a register is written while a wgmma may still be reading it")]
    #[diagnostic(help("wait for the wgmma's group first"))]
    OperandInFlight,

    #[error("some lanes of the warp branch round this barrier, write memory, and exit")]
    #[diagnostic(help("have every lane reach the barrier"))]
    SkippedBarrier,

    #[error("the block may exit while a bulk copy is still writing its shared memory")]
    #[diagnostic(help("wait for the copy's mbarrier"))]
    UnawaitedLoad,

    #[error("`ld.global.nc` reads memory that this kernel has written, and may get the old value")]
    #[diagnostic(help("use an ordinary load"))]
    StaleLoad,
}
