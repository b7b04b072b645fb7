//! What the staging core needs of an IR, and an emitter for each of the two.
//!
//! The core thinks in values that are defined once, and in nested bodies. It decides which values an
//! `if` or a loop has to carry. An emitter decides how: Tile IR has block arguments and results, and
//! the thread-level IR has variables. What only one IR has is on that emitter's own type.

mod threads;
mod tiles;

use std::panic::Location;

use warptile_target::Span;
use warptile_tile_ir::{Comparison, ScalarType, Value};

pub(crate) use self::threads::{InputShape, ThreadEmitter, Typed, scalar_of, stored};
pub(crate) use self::tiles::{TileEmitter, printf_text};
use crate::element::Num;
use crate::error::KernelError;

/// A place in the user's source.
pub(crate) type At = &'static Location<'static>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Floor,
    Ceil,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Ln,
    Log2,
    Sin,
    Cos,
    Tan,
    Sinh,
    Cosh,
    Tanh,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    /// The upper half of an unsigned product.
    MulHigh,
    Div,
    DivCeil,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Pow,
    Atan2,
}

/// An elementwise operation that both IRs have. Its operands have one shape. It is undefined for an
/// integer division that would panic, a shift by the width or more, and a float that does not fit.
#[derive(Clone, Copy)]
pub(crate) enum Arithmetic {
    Unary(Unary, Value),
    Binary(Binary, [Value; 2]),
    MulAdd([Value; 3]),
    Compare(Comparison, [Value; 2]),
    /// To another number. Floats round to nearest, or going to an integer, toward zero.
    Convert(Value, Num),
    /// To another type of the same width, which may differ only in its sign.
    Bitcast(Value, Num),
}

/// A parameter of a kernel, with what the launch guarantees of it.
#[derive(Clone, Copy)]
pub(crate) enum Parameter {
    Number(Num),
    /// A size or a stride. It is not negative, and is a multiple of `divisor`.
    Extent {
        num: Num,
        divisor: u64,
    },
    Address {
        element: ScalarType,
        alignment: u64,
    },
}

/// A count from `lower` to below `upper`, by one.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub num: Num,
    pub lower: Value,
    pub upper: Value,
}

/// Something that jumps can go to.
#[derive(Clone, Copy)]
pub(crate) enum Loop {
    /// A function or a labelled block. It becomes a loop only if the device leaves it early.
    Once,
    /// It runs until a jump leaves it.
    Endless,
    /// No jump leaves it.
    Counted(Counter),
}

/// Where a jump goes in the innermost loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Edge {
    Continue,
    /// Out, by one of the loop's exits. They are numbered in order of first use.
    Exit(usize),
}

/// Code that has been recorded and closed, and is not yet part of anything.
#[must_use]
pub(crate) struct Body(usize);

/// Records into one IR. Code goes to the end of the innermost open body.
///
/// After a refusal the core may drop a closed body, or pass too few values. That must not panic.
pub(crate) trait Emitter {
    /// How many values there are. They are numbered from 0, in order of definition.
    fn value_count(&self) -> usize;

    /// The shape of a tile. Any other value has none.
    fn shape(&self, value: Value) -> &[usize];

    /// Whether one value can stand in for the other, given that they have one type in Rust.
    fn are_alike(&self, values: [Value; 2]) -> bool;

    /// Sets the source location of what follows.
    fn locate(&mut self, at: At, span: &Span);

    fn parameter(&mut self, parameter: Parameter) -> Value;

    /// A scalar with these bits.
    fn constant(&mut self, num: Num, bits: u64) -> Value;

    /// A value of the type of `like`, whose elements all have these bits.
    fn constant_like(&mut self, like: Value, bits: u64) -> Value;

    /// `operation`, on operands that are read as `num`.
    fn compute(&mut self, num: Num, operation: Arithmetic) -> Result<Value, KernelError>;

    fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value;

    fn assert(&mut self, condition: Value, message: &str);

    /// Ends the kernel on this path.
    fn leave_kernel(&mut self);

    /// Opens a body.
    fn open(&mut self);

    /// Opens a loop's body, which starts with the `initial` values. It gives a counted loop's count,
    /// and the values that stand for the initial ones in each iteration.
    fn open_loop(&mut self, kind: Loop, initial: &[Value]) -> (Option<Value>, Vec<Value>);

    /// Ends the current body with a jump. To continue, it gives a value for each initial one.
    fn jump(&mut self, edge: Edge, values: &[Value]);

    fn close(&mut self) -> Body;

    fn ends_in_jump(&self, body: &Body) -> bool;

    /// Runs `body` here. If it is that of a [`Loop::Once`], it has no jump, or only one at its end,
    /// which is dropped.
    fn inline(&mut self, body: Body);

    /// Runs one of two arms, and gives the `yields` of the one that ran.
    fn branch(&mut self, condition: Value, arms: [Body; 2], yields: [Vec<Value>; 2]) -> Vec<Value>;

    /// Runs a loop, in which only the initial values at the places `changed` change.
    ///
    /// A counted loop gives those values. Any other gives, for each of its `exits`, the values at
    /// the listed places of the jump that took it. If it has several, the number of the one that was
    /// taken follows, as an `i32`.
    fn run_loop(&mut self, body: Body, changed: &[usize], exits: &[Vec<usize>]) -> Vec<Value>;
}

/// The emitter of one kernel.
pub(crate) enum Level {
    Tiles(Box<TileEmitter>),
    Threads(Box<ThreadEmitter>),
}

impl Level {
    pub fn emitter(&self) -> &dyn Emitter {
        match self {
            Level::Tiles(tiles) => &**tiles,
            Level::Threads(threads) => &**threads,
        }
    }

    pub fn emitter_mut(&mut self) -> &mut dyn Emitter {
        match self {
            Level::Tiles(tiles) => &mut **tiles,
            Level::Threads(threads) => &mut **threads,
        }
    }
}
