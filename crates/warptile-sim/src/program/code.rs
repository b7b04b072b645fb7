//! Decoded instructions. Each has flat lists of inputs and outputs, in an order that its [`Op`] gives.

use warptile_ptx::{DataType, Operation, Scope, Space};
use warptile_target::Span;

use crate::alu::{self, Product};
use crate::tensor_map::Field;

/// The registers that every function has before its own: the carry flag, the top of its stack, and
/// one that takes the results that are thrown away.
pub(crate) const CARRY: u32 = 0;
pub(crate) const STACK_TOP: u32 = 1;
pub(crate) const SINK: u32 = 2;
pub(crate) const FIRST_REGISTER: u32 = 3;

pub(crate) struct Instr {
    pub op: Op,
    pub guard: Option<Input>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub span: Option<Span>,
}

/// A value of up to 64 bits, plus a constant. A `.b128` register is two of them.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub base: Base,
    pub offset: u64,
}

impl Input {
    pub fn constant(value: u64) -> Input {
        Input { base: Base::Zero, offset: value }
    }
}

impl From<Base> for Input {
    fn from(base: Base) -> Input {
        Input { base, offset: 0 }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Base {
    Zero,
    Register(u32),
    /// The complement of a predicate register.
    Not(u32),
    /// A special register, and its axis if it has three.
    Special(Special, usize),
    /// The shared address of the block's first static byte, or of its first dynamic one.
    Shared,
    DynamicShared,
    /// The local address of the function's first variable.
    Frame,
}

/// The special registers, under their names in PTX.
#[derive(Clone, Copy)]
pub(crate) enum Special {
    Tid,
    Ntid,
    Ctaid,
    Nctaid,
    Clusterid,
    Nclusterid,
    ClusterCtaid,
    ClusterNctaid,
    ClusterCtarank,
    ClusterNctarank,
    IsExplicitCluster,
    Laneid,
    /// Whether the mask has the lanes below this one, this one, and those above.
    Lanemask([bool; 3]),
    Warpid,
    Smid,
    /// Any clock, shifted right by this many bits.
    Clock(u32),
    DynamicSmemSize,
    TotalSmemSize,
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub register: u32,
    /// The bits that the register has.
    pub mask: u64,
}

pub(crate) struct Function {
    pub entry: u32,
    pub registers: u32,
    pub frame_bytes: u64,
    pub frame_alignment: u64,
    pub params: Vec<Slot>,
    pub results: Vec<Slot>,
    pub body: Body,
}

pub(crate) enum Body {
    Code,
    Printf,
    AssertFail,
    Malloc,
    Free,
    /// Any other function that the module only declares.
    Missing(String),
}

/// Where an argument or a result of a call lies.
#[derive(Clone)]
pub(crate) enum Slot {
    /// In registers or constants, each with its size in bytes.
    Values(Vec<(Input, usize)>),
    /// In a `.param` variable, which lies in the function's local memory.
    Frame { offset: u64, bytes: usize },
}

/// How an access or a fence orders memory. With no scope it is weak.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    pub scope: Option<Scope>,
    pub acquires: bool,
    pub releases: bool,
}

/// The memory that an instruction reaches: `count` elements of `bytes` each.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub space: Space,
    pub bytes: usize,
    pub count: usize,
    pub order: Order,
    /// `.nc`
    pub is_noncoherent: bool,
}

/// How a computation's results depend on its inputs, which decides when they are uninitialised.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dataflow {
    /// On all of them.
    Mix,
    /// It only moves bits, so it may also copy a register that a `wgmma` is writing.
    Move,
    /// On the first or the second, as the third chooses.
    Select,
    /// On both, unless one is this value.
    Absorb(u64),
    /// It may put a bit field into a word whose other bits are never used.
    Insert,
}

/// The elements and the function of a reduction.
pub(crate) struct Reduction {
    pub function: alu::Function,
    pub bytes: usize,
}

/// What an atomic instruction makes of the old value.
pub(crate) enum Atomic {
    Exchange,
    CompareAndSwap,
    /// The reduction in shared memory, and the one in global memory.
    Reduce([Reduction; 2]),
}

/// What an instruction does. Each comment lists the inputs, and after `->` the outputs.
pub(crate) enum Op {
    /// Operands -> results.
    Compute(Vec<alu::Function>, Dataflow),
    /// Generic address -> whether it is in this space, and for shared memory whether the cluster's will do.
    IsSpace(Space, bool),
    /// Address -> elements, which may be signed.
    Load(Transfer, bool),
    /// Address, elements.
    Store(Transfer),
    /// Address, elements (the expected ones first) -> old elements.
    Atomic(Transfer, Atomic),
    /// The flag says whether it covers data, and not only the initialisation of mbarriers.
    Fence(Order, bool),
    ProxyFence,
    /// The address of a tensor map.
    AcquireMap,
    WaitForProducer,
    LaunchDependents,
    /// Size, alignment -> local address.
    Alloca,
    /// An index if there are several targets.
    Branch(Vec<u32>),
    /// The function's address.
    Call {
        args: Vec<Slot>,
        results: Vec<Slot>,
    },
    Return,
    Exit,
    Trap,
    /// -> the lanes that run it.
    ActiveMask,
    /// The mask of its lanes, and then its own.
    Warp(Collective),
    /// Every lane of the warp must run it together.
    Aligned(Aligned),
    /// Barrier, threads or 0 for all, predicate. The flags say whether the warp goes on to wait, and
    /// whether its lanes must all be at this instruction.
    BarrierArrive {
        waits: bool,
        is_aligned: bool,
    },
    /// -> the reduction of the predicates.
    BarrierWait(Option<Operation>),
    /// Whether it releases.
    ClusterArrive(bool),
    ClusterWait,
    /// The mbarrier's address, and then its own.
    Mbarrier(Space, Mbarrier),
    Copy(AsyncCopy),
    Commit(Group),
    /// How many groups may stay pending. The flag says that only their sources need have been read.
    WaitGroup(Group, bool),
    /// The map's address, the axis, the value.
    ReplaceInMap(Space, Field),
    /// Nanoseconds.
    Sleep,
    Nop,
    Unsupported(String),
}

/// An exchange among the lanes of a mask.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Collective {
    Sync,
    /// Value, lane, clamp -> value, whether its source was in range.
    Shuffle(Shuffle),
    /// Predicate -> result.
    All,
    Any,
    Uniform,
    Ballot,
    /// Value -> mask, whether all are equal.
    MatchAny,
    MatchAll,
    /// Value, which may be signed -> result.
    Reduce(Operation, bool),
    /// -> the leader, whether it is this lane.
    Elect,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

pub(crate) enum Aligned {
    /// Count.
    SetRegisters,
    WgmmaFence,
    /// Address -> a register for each matrix.
    LoadMatrix {
        space: Space,
        transposes: bool,
    },
    /// Address, a register for each matrix.
    StoreMatrix {
        space: Space,
        transposes: bool,
    },
    /// Register -> register.
    Transpose,
    /// Metadata, selector, A, B, C -> D. `counts` has the registers of A and of B.
    Mma {
        mma: Box<Mma>,
        counts: [usize; 2],
        is_wmma: bool,
    },
    /// `mma.m8n8k4` of `.f16`: A, B, C -> D, with the types of D and C and the layouts of A and B.
    QuadPairs {
        types: [DataType; 2],
        is_row_major: [bool; 2],
    },
    /// Address, stride or 0 for the default, and for a store the fragment -> for a load the fragment.
    Fragment {
        space: Space,
        fragment: crate::wmma::Wmma,
        is_row_major: bool,
    },
    /// Metadata, selector, B's descriptor, whether it accumulates, the signs and the transposes of A
    /// and B, and then A's descriptor or registers -> D, which it also reads.
    Wgmma(Box<Mma>),
    /// The two addresses of a tensor map that is copied from shared to global memory.
    CopyMap,
}

/// A product of matrices.
pub(crate) struct Mma {
    /// M, N and K.
    pub shape: [usize; 3],
    pub product: Product,
    pub is_sparse: bool,
}

impl Mma {
    /// How many elements a row of A holds.
    pub fn held(&self) -> usize {
        self.shape[2] >> usize::from(self.is_sparse)
    }
}

pub(crate) enum Mbarrier {
    /// Count.
    Init,
    Invalidate,
    /// Count, bytes to expect -> state.
    Arrive {
        release: Option<Scope>,
        drops: bool,
    },
    /// Bytes, which are expected or with `false` complete.
    Transact {
        expects: bool,
    },
    /// A state or a parity -> whether that phase is complete.
    Wait {
        by_parity: bool,
        acquires: bool,
    },
    /// `cp.async.mbarrier.arrive`.
    ArriveAfterCopies {
        counts: bool,
    },
}

pub(crate) enum AsyncCopy {
    /// `cp.async`: destination, source, size, and the bytes to read or whether to read none.
    Small { can_ignore: bool },
    /// Destination, source, size, mbarrier, multicast mask.
    Bulk { to: Space, from: Space, reduction: Option<Reduction> },
    /// Shared address, map, mbarrier, multicast mask, coordinates.
    Tensor { is_load: bool, operation: Option<Operation> },
    /// `st.async` and `red.async`: address, mbarrier, elements.
    Remote { transfer: Transfer, reduction: Option<Reduction> },
}

/// The kinds of asynchronous operation that are committed and waited for in groups.
#[derive(Clone, Copy)]
pub(crate) enum Group {
    Copy,
    Bulk,
    Wgmma,
}
