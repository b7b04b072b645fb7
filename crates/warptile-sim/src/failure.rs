//! What a run reports.

use std::fmt;

use warptile_target::Located;

/// A failure at its source line, with a note for each other line that it involves.
pub type Report = Located<Failure>;

/// One thread of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Thread {
    /// Its `%ctaid`.
    pub block: [u32; 3],
    /// Its number in the block, with x changing fastest.
    pub number: u32,
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thread {} of block {:?}", self.number, self.block)
    }
}

/// Why a run stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("{kind}{}", thread.map_or(String::new(), |thread| format!(", in {thread}")))]
#[diagnostic(forward(kind))]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// The thread that met it, unless the launch was refused before any ran.
    pub thread: Option<Thread>,
}

/// What went wrong. A `place` names a byte of memory, and an `access` or an `other` says who did what.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum FailureKind {
    #[error("there is no kernel `{}`", name.escape_debug())]
    #[diagnostic(help("the module has {kernels:?}"))]
    NoKernel { name: String, kernels: Vec<String> },

    #[error("the launch is not valid: {reason}")]
    #[diagnostic(help("launch the kernel as a GPU would require"))]
    Launch { reason: String },

    #[error("the simulator does not run {what}")]
    #[diagnostic(help("run this kernel on a GPU"))]
    Unsupported { what: String },

    #[error("an access of {bytes} bytes at {place} is out of bounds")]
    #[diagnostic(help("check the index, and the size of what it indexes"))]
    OutOfBounds { place: String, bytes: usize },

    #[error("an access at {place} is not aligned to {alignment} bytes")]
    #[diagnostic(help("align the memory, or use a narrower access"))]
    Misaligned { place: String, alignment: u64 },

    #[error("a write to {place}, which is read-only")]
    #[diagnostic(help("pass the memory as one that the kernel may write"))]
    ReadOnly { place: String },

    #[error("memory that was never written reaches {what}")]
    #[diagnostic(help("write the shared or local memory before it is read"))]
    Uninitialized { what: &'static str },

    #[error("a race at {place}: {other} is not ordered before this {access}")]
    #[diagnostic(help("{remedy}"))]
    Race { place: String, access: &'static str, other: String, remedy: &'static str },

    #[error("no proxy fence orders {other} before this {access}, at {place}")]
    #[diagnostic(help("run `fence.proxy.async` after that access, and before the barrier"))]
    MissingProxyFence { place: String, access: &'static str, other: String },

    #[error("a kernel has written the tensor map at {place}, and this block has not acquired it")]
    #[diagnostic(help("run `fence.proxy.tensormap::generic.acquire` on it after each change"))]
    MissingMapFence { place: String },

    #[error(
        "a race with the previous kernel at {place}: this {access} is not ordered after the wait"
    )]
    #[diagnostic(help("run `griddepcontrol.wait` first"))]
    BeforeWait { place: String, access: &'static str },

    #[error("no `wgmma.fence` lies between this wgmma and the writes of its registers")]
    #[diagnostic(help(
        "run `wgmma.fence` before the first wgmma, and after writing its registers"
    ))]
    MissingWgmmaFence,

    #[error("a register is used while a wgmma may still be writing it")]
    #[diagnostic(help("commit the wgmma, and wait for its group with `wgmma.wait_group`"))]
    AccumulatorInFlight,

    #[error("lanes {present:#010x} of a warp run this without lanes {missing:#010x}")]
    #[diagnostic(help("have all those lanes reach this same instruction"))]
    Divergent { present: u32, missing: u32 },

    #[error("a deadlock: {}", waits.join("; "))]
    #[diagnostic(help("check each barrier's count of arrivals, its expected bytes and its phase"))]
    Deadlock { waits: Vec<String> },

    #[error("a barrier is misused: {reason}")]
    #[diagnostic(help("give all its users the same count, and initialise an mbarrier first"))]
    Barrier { reason: String },

    #[error("block {block:?} may not have started when its shared memory is used")]
    #[diagnostic(help("pass the cluster's barrier first"))]
    NotStarted { block: [u32; 3] },

    #[error("block {block:?} may exit while its shared memory is in use")]
    #[diagnostic(help("before it exits, wait for its bulk stores and for its cluster"))]
    ExitedInUse { block: [u32; 3] },

    #[error("an operand is not valid: {reason}")]
    #[diagnostic(help("the PTX ISA gives this instruction's requirements"))]
    Operand { reason: String },

    #[error("the kernel panicked: {message}")]
    Assertion { message: String },

    #[error("the kernel trapped")]
    Trap,

    #[error("a block has taken more than {budget} steps, and is still running")]
    #[diagnostic(help("if it does end, raise `step_budget`"))]
    StepBudget { budget: u64 },

    #[error("the run needs more than {limit} bytes of memory")]
    #[diagnostic(help("use smaller buffers, or raise `memory_limit`"))]
    MemoryLimit { limit: u64 },

    #[error("a thread's stack needs more than {bytes} bytes or {calls} calls")]
    #[diagnostic(help("check the recursion, and the sizes of local arrays"))]
    StackOverflow { bytes: u64, calls: usize },
}

impl FailureKind {
    /// The report of a launch that is refused before any thread runs.
    pub(crate) fn at(self, span: Option<warptile_target::Span>) -> Report {
        Located::new(Failure { kind: self, thread: None }, span)
    }
}
