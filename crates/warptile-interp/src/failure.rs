//! What the interpreter reports.

use std::fmt;

use warptile_target::Located;
use warptile_tile_ir::{Overflow, ScalarType};

use crate::launch::MAX_GRID;

/// A [`Failure`], at the source line of the operation that failed. A conflict has a note at the
/// other access, and an undefined value has one where it arose.
pub type Report = Located<Failure>;

/// Why a run stopped, and how far it had come.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[diagnostic(forward(kind))]
#[non_exhaustive]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// The block that was running, unless the launch itself was refused.
    pub block: Option<[u32; 3]>,
    /// The first element at fault, as its place in the tile. Scalars have none.
    pub element: Option<Vec<usize>>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        match (&self.block, &self.element) {
            (Some(block), Some(element)) => write!(f, " (block {block:?}, element {element:?})"),
            (Some(block), None) => write!(f, " (block {block:?})"),
            (None, _) => Ok(()),
        }
    }
}

/// The check that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum FailureKind {
    /// The module has no kernel of this name.
    #[error("there is no kernel `{}`", name.escape_debug())]
    #[diagnostic(help("the module has: {}", known.join(", ")))]
    UnknownKernel { name: String, known: Vec<String> },

    /// Too few or too many arguments.
    #[error("the kernel takes {expected} arguments, but was given {found}")]
    #[diagnostic(help("pass one argument for each parameter"))]
    ArgumentCount { expected: usize, found: usize },

    /// An argument that does not suit its parameter.
    #[error("argument {index} does not suit its parameter, a {parameter}")]
    #[diagnostic(help("pass {needs}"))]
    Argument { index: usize, parameter: String, needs: &'static str },

    /// A grid that no GPU launches.
    #[error("the grid {grid:?} is too large")]
    #[diagnostic(help("keep it within {MAX_GRID:?}"))]
    Grid { grid: [u32; 3] },

    /// The run would pass [`Options::memory_limit`](crate::Options::memory_limit).
    #[error("{what} would take {needed} bytes, and the memory limit is {limit}")]
    #[diagnostic(help("use smaller tiles and allocations, or raise the memory limit"))]
    TooMuchMemory { what: &'static str, needed: u64, limit: u64 },

    /// A block passes [`Options::step_budget`](crate::Options::step_budget).
    #[error("a loop exceeded the step budget of {budget}")]
    #[diagnostic(help("check that the loop ends, or raise the step budget"))]
    StepBudget { budget: u64 },

    /// Every running block waits for a change in memory.
    #[error(
        "deadlock: a loop waits for a change in memory that no running block will make \
         (blocks waiting: {waiting}, not started: {unstarted})"
    )]
    #[diagnostic(help("wait only for what a block that has already started will write"))]
    Deadlock { waiting: usize, unstarted: u64 },

    /// A kernel with PTX in it.
    #[error("the interpreter cannot run `ptx!` on tiles")]
    #[diagnostic(help("compile the kernel with the native back end, and run it on the simulator"))]
    Instruction,

    /// Valid Tile IR that needs more than one device.
    #[error("the interpreter is a single device, and cannot run {what}")]
    #[diagnostic(help("run this kernel on GPUs that share multicast memory"))]
    Unsupported { what: String },

    /// A conversion of `print_tko` that does not suit its value.
    #[error("the format `{}` cannot print {ty}", conversion.escape_debug())]
    #[diagnostic(help("use one such as `%d` for integers, `%f` for floats and `%p` for pointers"))]
    Format { conversion: String, ty: String },

    /// An `assert` whose condition is false.
    #[error("{message}")]
    Assert { message: String },

    /// An `assume` whose promise is false.
    #[error("{value} was assumed to be {assumed}")]
    #[diagnostic(help("weaken the assumption, or pass values that meet it"))]
    FalseAssumption { value: i64, assumed: String },

    /// An operation that promised not to wrap, and did.
    #[error("cuda_tile.{op} wrapped despite its promise of {promise}")]
    #[diagnostic(help("drop the promise, or use a wider type"))]
    Wrapped { op: &'static str, promise: Overflow },

    /// An integer quotient or remainder with a zero divisor.
    #[error("division by zero")]
    #[diagnostic(help("test the divisor first"))]
    DivisionByZero,

    /// The least signed integer divided by -1.
    #[error("the least signed integer was divided by -1")]
    #[diagnostic(help("test the operands first, or use a wider type"))]
    DivisionOverflow,

    /// A value that is not defined reaches a result.
    #[error("{origin} is {usage}")]
    #[diagnostic(forward(origin))]
    Undefined { origin: Origin, usage: &'static str },

    /// A `for` whose step is not positive.
    #[error("a `for` loop has the step {step}")]
    #[diagnostic(help("count upwards, by at least 1"))]
    LoopStep { step: i64 },

    /// An `extract` or `insert` of a part that does not exist.
    #[error("part {index} is out of bounds along axis {axis}, which has {count}")]
    #[diagnostic(help("indices count whole parts, from 0"))]
    PartIndex { axis: usize, index: u64, count: u64 },

    /// A view whose size or stride is negative.
    #[error("a view has the {what} {value} along axis {axis}")]
    #[diagnostic(help("make views with no negative size or stride"))]
    ViewExtent { what: &'static str, axis: usize, value: i64 },

    /// A view's size that the type asked for cannot hold.
    #[error("the size {size} does not fit in {ty}")]
    #[diagnostic(help("ask for a wider type"))]
    NarrowSize { size: u64, ty: ScalarType },

    /// A tile that lies wholly outside its view.
    #[error("tile index {index} is out of bounds along axis {axis}, which has {count}")]
    #[diagnostic(help("test the index first: padding covers only a tile that crosses the edge"))]
    TileIndex { axis: usize, index: u64, count: u64 },

    /// A tile that was promised to lie inside its view, and does not.
    #[error("a tile that was promised to be in bounds crosses the edge along axis {axis}")]
    #[diagnostic(help("drop the promise, or make the size a multiple of the tile's"))]
    FalseInBounds { axis: usize },

    /// An access outside the memory that its address came from.
    #[error("out-of-bounds access to byte {offset} of {memory}, which has {length} bytes")]
    #[diagnostic(help("mask the access, or check its indices, sizes and strides"))]
    OutOfBounds { memory: String, offset: i128, length: usize },

    /// An address that is near no memory, or in an `alloca` whose region has ended.
    #[error("out-of-bounds access to the address {address:#x}, which is in no live memory")]
    #[diagnostic(help("check the offset, and use an alloca only inside its region"))]
    WildAddress { address: u64 },

    /// An address that is not a multiple of its element's size.
    #[error("misaligned access to byte {offset} of {memory}, as {ty}")]
    #[diagnostic(help("keep addresses at multiples of the element's size"))]
    Misaligned { memory: String, offset: i64, ty: ScalarType },

    /// An access to another block's `alloca`, which is not global.
    #[error("an alloca that is private to block {owner:?} was accessed")]
    #[diagnostic(help("make the alloca global"))]
    Private { owner: [u32; 3] },

    /// A store to a [`Buffer::ReadOnly`](crate::Buffer::ReadOnly) or a constant global.
    #[error("{memory} is read-only, but was written to")]
    #[diagnostic(help("make it writable"))]
    ReadOnly { memory: String },

    /// Two blocks access one element, one of them writes, and nothing orders them.
    #[error(
        "data race on byte {offset} of {memory}: this {access} conflicts with the {other} by block {other_block:?}"
    )]
    #[diagnostic(help(
        "give each block its own elements, make both accesses atomic at device scope, or order \
         them with a release and an acquire"
    ))]
    DataRace { memory: String, offset: u64, access: String, other: String, other_block: [u32; 3] },

    /// One block accesses an element twice, one access writes, and no token orders them.
    #[error(
        "race within a block on byte {offset} of {memory}: no token orders this {access} after the earlier {other}"
    )]
    #[diagnostic(help("pass the earlier access's token to this one"))]
    Unordered { memory: String, offset: u64, access: String, other: String },

    /// Two elements of one weak store have the same address.
    #[error(
        "race within a block on byte {offset} of {memory}: two elements of this store write it"
    )]
    #[diagnostic(help("give each element its own address, mask all but one, or use an atomic"))]
    SelfOverlap { memory: String, offset: u64 },

    /// Under programmatic dependent launch, an access to the producer's memory before the wait.
    #[error(
        "race with the previous kernel on byte {offset} of {memory}: this {access} is not ordered after the wait"
    )]
    #[diagnostic(help("order it after the token of `gdc_wait_tko`"))]
    BeforeWait { memory: String, offset: u64, access: String },
}

/// Where an undefined value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
pub enum Origin {
    /// A load of memory that nothing has written.
    #[error("a value from uninitialised memory")]
    #[diagnostic(help("write the memory before reading it"))]
    Uninitialised,

    /// A load beyond the edge of a view that has no padding.
    #[error("undefined padding from beyond a view's edge")]
    #[diagnostic(help("give the load a padding value, or select those elements away"))]
    Padding,

    /// A load with no padding, or an atomic, where its mask is false.
    #[error("undefined padding from a masked-off element")]
    #[diagnostic(help("give the load a padding value, or select those elements away"))]
    Masked,

    /// A shift by the width or more.
    #[error("the undefined result of a shift by the width or more")]
    #[diagnostic(help("keep the amount below the width"))]
    OversizedShift,

    /// A conversion to an integer, of NaN or of a float out of range.
    #[error("the undefined result of converting a float that the integer type cannot hold")]
    #[diagnostic(help("use a saturating conversion, or replace such values before converting"))]
    FloatOutOfRange,

    /// A scaled product with a negative scale.
    #[error("the undefined result of a product with a negative scale")]
    #[diagnostic(help("put the sign in the operand"))]
    NegativeScale,
}
