//! What the interpreter reports.

use std::fmt;

use warptile_target::Located;
use warptile_tile_ir::Overflow;

/// A [`Failure`], at the source line of the operation that failed.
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

    /// The kernel's tiles pass [`Options::memory_limit`](crate::Options::memory_limit).
    #[error("the kernel's tiles take {needed} bytes, and the limit is {limit}")]
    #[diagnostic(help("use smaller tiles, or raise `memory_limit`"))]
    TooMuchMemory { needed: u64, limit: u64 },

    /// A block's loops pass [`Options::step_budget`](crate::Options::step_budget).
    #[error("loops made more than {budget} passes in one block")]
    #[diagnostic(help("check that the loop ends, or raise `step_budget`"))]
    StepBudget { budget: u64 },

    /// Valid Tile IR that the interpreter does not run.
    #[error("the interpreter cannot run {what}")]
    #[diagnostic(help("run this kernel on a GPU"))]
    Unsupported { what: String },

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

    /// A shift by the width or more.
    #[error("an integer of {width} bits was shifted by {amount}")]
    #[diagnostic(help("keep the amount below the width"))]
    OversizedShift { amount: u64, width: u32 },

    /// A float that the integer type cannot hold.
    #[error("{value} is outside the integer type's range of {least} to {most}")]
    #[diagnostic(help("use a saturating conversion, or replace such values before converting"))]
    FloatOutOfRange { value: String, least: i128, most: i128 },

    /// A `for` whose step is not positive.
    #[error("a `for` loop has the step {step}")]
    #[diagnostic(help("count upwards, by at least 1"))]
    LoopStep { step: i64 },

    /// An `extract` of a part that does not exist.
    #[error("part {index} was extracted along axis {axis}, which has {count}")]
    #[diagnostic(help("indices count whole parts, from 0"))]
    ExtractIndex { axis: usize, index: u64, count: u64 },

    /// A view whose size or stride is not positive.
    #[error("a view has the {what} {value} along axis {axis}")]
    #[diagnostic(help("make views only with positive sizes and strides"))]
    ViewExtent { what: &'static str, axis: usize, value: i64 },

    /// A tile that lies wholly outside its view.
    #[error("tile {index} was accessed along axis {axis}, which has {count}")]
    #[diagnostic(help("test the index first: padding covers only a tile that crosses the edge"))]
    TileIndex { axis: usize, index: u64, count: u64 },

    /// A tile that was promised to lie inside its view, and does not.
    #[error("a tile that was promised to be in bounds crosses the edge along axis {axis}")]
    #[diagnostic(help("drop the promise, or make the size a multiple of the tile's"))]
    FalseInBounds { axis: usize },

    /// An element that is inside its view but outside its buffer.
    #[error("byte {offset} of buffer {buffer} was accessed, but it has {length} bytes")]
    #[diagnostic(help("check the view's sizes and strides against the buffer"))]
    OutOfBounds { buffer: usize, offset: u128, length: usize },

    /// A store to a [`Buffer::ReadOnly`](crate::Buffer::ReadOnly).
    #[error("buffer {buffer} is read-only, but was stored to")]
    #[diagnostic(help("pass it as writable"))]
    ReadOnly { buffer: usize },
}
