//! Why a kernel or a launch is refused.

use warptile_tile_ir::{HintError, Padding, ScalarType, ShapeError, VerifyError};

use crate::limits::{MAX_NESTING, MAX_TILES, MAX_VALUES};

/// A mistake in a kernel or in its arguments. Finding one needs no GPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum KernelError {
    #[error("shape mismatch: {lhs:?} and {rhs:?}")]
    #[diagnostic(help(
        "aligned from the last axis, sizes must be equal or 1; use `reshape` or `transpose`"
    ))]
    ShapeMismatch { lhs: Vec<usize>, rhs: Vec<usize> },

    #[error("shape mismatch: {operation} cannot make {to:?} from {from:?}")]
    #[diagnostic(help("{rule}"))]
    Reshape { operation: &'static str, from: Vec<usize>, to: Vec<usize>, rule: &'static str },

    #[error("shape mismatch: `mma` cannot add {lhs:?} times {rhs:?} to {acc:?}")]
    #[diagnostic(help(
        "the shapes must be [M, K], [K, N] and [M, N], with or without one batch axis in front"
    ))]
    Product { lhs: Vec<usize>, rhs: Vec<usize>, acc: Vec<usize> },

    #[error("shape mismatch: `cat` cannot join {lhs:?} and {rhs:?}")]
    #[diagnostic(help("both halves must have one shape, so that the whole is a power of two"))]
    Halves { lhs: Vec<usize>, rhs: Vec<usize> },

    #[error(transparent)]
    #[diagnostic(transparent)]
    TileShape(#[from] ShapeError),

    #[error("there is no axis {axis}: the rank is {rank}")]
    #[diagnostic(help("axes count from 0, and must be less than the rank"))]
    Axis { axis: usize, rank: usize },

    #[error("{axes:?} is not an order of {rank} axes")]
    #[diagnostic(help("name each axis once, counting from 0"))]
    Permutation { axes: Vec<usize>, rank: usize },

    #[error("`{name}` has shape {shape:?}, so tiles of shape {tile:?} cannot cut it")]
    #[diagnostic(help(
        "give a tile size for each axis. A tile of lower rank broadcasts once it is loaded"
    ))]
    TileRank { name: &'static str, shape: Vec<usize>, tile: Vec<usize> },

    #[error(
        "`load_like` cannot fill `{output}`, of shape {output_shape:?}, from `{name}`, of shape {shape:?}"
    )]
    #[diagnostic(help(
        "aligned from the last axis, each size must be 1 or at least the output's. To pad a \
         smaller input, use `{name}.tiles(..).load(..)`"
    ))]
    CannotBroadcast {
        name: &'static str,
        shape: Vec<usize>,
        output: &'static str,
        output_shape: Vec<usize>,
    },

    #[error("the tile has rank {rank}, but this takes it for rank {names}")]
    #[diagnostic(help("give the pattern a name for each axis; `dims` works at any rank"))]
    Pattern { names: usize, rank: usize },

    #[error("the rank is {rank}, but the number of {what} is {given}")]
    #[diagnostic(help("give one for each axis"))]
    Rank { what: &'static str, given: usize, rank: usize },

    #[error("{what} must be one value, but has shape {shape:?}")]
    #[diagnostic(help(
        "reduce it first. To choose element by element, use `select`, `&` and `|`; to load so, `gather`"
    ))]
    NotScalar { what: &'static str, shape: Vec<usize> },

    #[error("{what} must be a constant")]
    #[diagnostic(help("make it with `scalar` from a host value"))]
    NotConstant { what: &'static str },

    #[error("`top_k` cannot take {k} of {size} elements")]
    #[diagnostic(help(
        "`k` is a size of a tile, so round it up to a power of two that the axis has room for"
    ))]
    TopK { k: usize, size: usize },

    #[error("{element} cannot count to {count}")]
    #[diagnostic(help("use a wider integer type"))]
    Iota { element: ScalarType, count: usize },

    #[error("`bitcast` cannot turn {from} into {to}, whose width differs")]
    #[diagnostic(help("use `cast` to convert the value"))]
    Bitcast { from: ScalarType, to: ScalarType },

    #[error("{element} has no value for the padding `{padding}`")]
    #[diagnostic(help("pad with zero, and use `select` to put another value past the edge"))]
    Padding { padding: Padding, element: ScalarType },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Hint(#[from] HintError),

    #[error("axis {axis} of `{name}` is too long to count in an i32")]
    #[diagnostic(help("use `size_i64`, or larger tiles"))]
    AxisTooLong { name: &'static str, axis: usize },

    #[error("a value is used outside the device `if` or loop that made it")]
    #[diagnostic(help(
        "assign it to a `let mut` variable declared before that region, or make it the region's result"
    ))]
    EscapedRegion,

    #[error("a value is used outside the kernel that made it")]
    #[diagnostic(help(
        "values last for one specialisation: pass data between kernels in a tensor. The host makes \
         a `Scalar` only with `scalar(..)`, as part of an argument"
    ))]
    EscapedKernel,

    #[error("{what} is a host value, and changes under device control flow")]
    #[diagnostic(help(
        "host values are fixed while the kernel is specialised: make it a device value with \
         `scalar(..)`, or unroll the loop with `unroll(..)`"
    ))]
    HostChanged { what: String },

    #[error("{what} is shared host state, and may change under device control flow")]
    #[diagnostic(help(
        "host code runs once, while the kernel is specialised: in place of a cell, an atomic, a lock \
         or a channel, use a `let mut` of `scalar(..)`, or read it before the `if` or loop"
    ))]
    SharedChanged { what: String },

    #[error(
        "this call records nothing, so what it does to `{name}` happens once, whatever the device does"
    )]
    #[diagnostic(help(
        "move it out of device control flow. If it changes nothing, mark the function `#[device]`"
    ))]
    HostCall { name: &'static str },

    #[error("the device takes this jump, which would skip the destructor of {what}")]
    #[diagnostic(help(
        "put the code that jumps in a labelled block, or a `#[device]` function, that ends while the \
         value is alive; or do what its `Drop` does before the jump"
    ))]
    SkippedDrop { what: String },

    #[error("`{name}` traces differently than it did for the same arguments")]
    #[diagnostic(help(
        "a function that it calls reads host state that has changed, and a release build would go on \
         using the old kernel: pass that state as an argument, or mark the function `#[device]`"
    ))]
    Unrepeatable { name: &'static str },

    #[error("{what} has shape {first:?} on one path and {second:?} on another")]
    #[diagnostic(help("shapes are static: give it its final shape before the `if` or loop"))]
    ShapeChanged { what: String, first: Vec<usize>, second: Vec<usize> },

    #[error(
        "`{name}!` would run once, while the kernel is specialised, and not when this path is taken"
    )]
    #[diagnostic(help(
        "move it out of device control flow, or print from the device with `raw::print`"
    ))]
    HostEffect { name: &'static str },

    #[error("the kernel panicked while it was being specialised: {message}")]
    #[diagnostic(help(
        "this depends only on host values, such as tile shapes and plain arguments"
    ))]
    Panicked { message: String },

    #[error("no path through this function gives its result")]
    #[diagnostic(help("move the `panic!` or the endless loop to the caller"))]
    NeverReturns,

    #[error("device control flow nests more than {MAX_NESTING} deep")]
    #[diagnostic(help("recursion that ends on a device value must become a loop"))]
    TooDeep,

    #[error("the kernel has more than {MAX_VALUES} values")]
    #[diagnostic(help(
        "loops over anything but a range unroll: use `for i in a..b` for long ones"
    ))]
    TooLarge,

    #[error("the closure `{name}` captures variables")]
    #[diagnostic(help(
        "a kernel is cached by its closure's type: pass what it needs as another argument"
    ))]
    Captures { name: &'static str },

    #[error("the kernel never stores to `{name}`")]
    #[diagnostic(help("call `{name}.store(..)`, or name it `_{name}` if it only sets the grid"))]
    NeverStored { name: &'static str },

    #[error("each block owns several tiles of `{name}`, and this takes one")]
    #[diagnostic(help("pick one with `{name}.tile(index)`, in a loop up to `{name}.count(axis)`"))]
    ManyTiles { name: &'static str },

    #[error("the partition gives each block no tiles of `{name}`")]
    #[diagnostic(help("give `per_block` a count of 1 or more"))]
    NoTiles { name: &'static str },

    #[error("GPUs have no such atomic update of {element}")]
    #[diagnostic(help("use a type of 32 or 64 bits. Only `add` also takes `f16` and `bf16`"))]
    NoAtomic { element: ScalarType },

    #[error("`{name}` has a stride of 0, and Tile IR has no view of such a tensor")]
    #[diagnostic(help("use its safe loads or its pointer, or pass `{name}.contiguous()`"))]
    Repeated { name: &'static str },

    #[error("the kernel has no output, so it has no grid")]
    #[diagnostic(help("give the kernel a `&mut OutTile`, or call `grid` on the launch"))]
    NoOutput,

    #[error("the launch states a grid, but the partition of `{name}` sets it")]
    #[diagnostic(help("remove the call to `grid`"))]
    TwoGrids { name: &'static str },

    #[error("a grid of {grid:?} blocks is larger than {most:?}")]
    #[diagnostic(help("give each block more to do, or use another axis"))]
    TooManyBlocks { grid: [u32; 3], most: [u32; 3] },

    #[error("{element} cannot be passed to a kernel, since two of them share a byte")]
    #[diagnostic(help("pass `u8`, and use `raw::unpack` or cast a raw pointer"))]
    Packed { element: ScalarType },

    #[error("`{name}` is empty, and Tile IR has no view of an empty tensor")]
    #[diagnostic(help("do not launch this kernel on an empty tensor"))]
    Empty { name: &'static str },

    #[error("this access has no option `{option}`")]
    #[diagnostic(help("remove it: its documentation says which accesses have it"))]
    NoSuchOption { option: &'static str },

    #[error("the text has {placeholders} placeholders for {tiles} tiles")]
    #[diagnostic(help("write one `{{}}` for each tile"))]
    Placeholders { placeholders: usize, tiles: usize },

    #[error("`{name}` has a grid of {grid:?} tiles, but `{first}` has {first_grid:?}")]
    #[diagnostic(help(
        "each block writes its own part of every output, so choose tile shapes that give one grid. \
         To give a block a whole row, call `.whole(axis)` on the partition. For sums across blocks, \
         take a `&mut Accumulator`"
    ))]
    GridMismatch {
        name: &'static str,
        grid: Vec<usize>,
        first: &'static str,
        first_grid: Vec<usize>,
    },

    #[error("`{name}` has a grid of {grid:?} tiles, which is more than {MAX_TILES}")]
    #[diagnostic(help("use larger tiles"))]
    GridTooLarge { name: &'static str, grid: Vec<usize> },

    #[error(
        "the output `{name}` has shape {shape:?} and strides {strides:?}, so its elements may overlap"
    )]
    #[diagnostic(help(
        "write to a tensor in which each stride spans all the axes with smaller strides"
    ))]
    Overlapping { name: &'static str, shape: Vec<usize>, strides: Vec<usize> },

    #[error("the output `{name}` shares memory with `{other}`")]
    #[diagnostic(help(
        "to update a tensor in place, pass it once and read it with `OutTile::load`"
    ))]
    Aliased { name: &'static str, other: &'static str },

    #[error("the kernel has no tensor parameter named `{name}`")]
    #[diagnostic(help("give `independent` the parameter's name, as the kernel spells it"))]
    NoSuchTensor { name: &'static str },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Overlap(#[from] warptile_target::OverlapError),

    #[error("this needs a thread-level kernel, and this one works on tiles")]
    #[diagnostic(help("make it an `unsafe fn` with `#[kernel(threads = ..)]`"))]
    ThreadLevelOnly,

    #[error("`{opcode}` cannot be applied to each element of a tile")]
    #[diagnostic(help(
        "in a tile kernel, an instruction has no effects, and takes up to 8 tiles of `bool` or of \
         16 to 64 bits, and constants. For any other, write the kernel at thread level"
    ))]
    NotElementwise { opcode: String },

    #[error("{what} has no meaning in a thread-level kernel")]
    #[diagnostic(help(
        "a thread works on scalars, through pointers; `ptx!` has every instruction"
    ))]
    TileLevelOnly { what: String },

    #[error("a grid of {grid:?} blocks is not made of clusters of {cluster:?}")]
    #[diagnostic(help("round the grid up, and let the extra blocks find no work"))]
    PartialCluster { grid: [u32; 3], cluster: [u32; 3] },

    #[error("this kernel goes through NVRTC, and warptile was built without it")]
    #[diagnostic(help("run `cargo add warptile --features nvrtc`, or drop `through_nvrtc`"))]
    NeedsNvrtc,

    #[error("`{name}` cannot have a tensor map: {reason}")]
    #[diagnostic(help(
        "change the box, copy it into a tensor with padded rows, or read it through a pointer"
    ))]
    NoTensorMap { name: &'static str, reason: &'static str },

    #[error("the instruction `{opcode}` also writes an operand that it reads")]
    #[diagnostic(help("pass that operand as `&mut`"))]
    Updated { opcode: String },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Threads(#[from] warptile_simt::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Invalid(#[from] VerifyError),
}

/// Refuses a list that does not have an item for each axis.
pub(crate) fn check_rank(what: &'static str, given: usize, rank: usize) -> Result<(), KernelError> {
    if given == rank { Ok(()) } else { Err(KernelError::Rank { what, given, rank }) }
}
