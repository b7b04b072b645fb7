//! Arithmetic and conversion, with the rounding chosen.

use warptile_tile_ir::{Op, Rounding, Value};

use crate::element::Num;
use crate::stage::Handle;
use crate::{Element, Float, Int, Operand, Tile};

/// How a float result is rounded. A [`Rounding`] converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    rounding: Rounding,
    flush_to_zero: bool,
}

impl Mode {
    /// `rounding`, with subnormal inputs and results as zero. It is for `f32` only.
    pub const fn flushing(rounding: Rounding) -> Mode {
        Mode { rounding, flush_to_zero: true }
    }
}

impl From<Rounding> for Mode {
    fn from(rounding: Rounding) -> Mode {
        Mode { rounding, flush_to_zero: false }
    }
}

/// Broadcasts the operands, and gives a result like the first.
#[track_caller]
fn elementwise<T, const N: usize>(
    operands: [Handle; N],
    op: impl FnOnce([Value; N]) -> Op,
) -> Tile<T> {
    Tile::record(|tracer| {
        tracer.unify(operands).map(|values| tracer.emit_like(op(values), values[0]))
    })
}

/// Each row is a function: its tile operands, its options, and the operation that it records.
macro_rules! operations {
    ($(
        $(#[$doc:meta])*
        $name:ident<$kind:ident>($first:ident $(, $operand:ident)*; $($option:ident: $ty:ty),*) $op:expr;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<T: $kind>($first: Tile<T>, $($operand: impl Operand<T>,)* $($option: $ty),*) -> Tile<T> {
            elementwise([$first.handle $(, $operand.into_tile().handle)*], |[$first $(, $operand)*]| $op)
        }
    )*};
}

macro_rules! rounded {
    ($mode:ident, $variant:ident { $($operand:ident),* }) => {{
        let Mode { rounding, flush_to_zero } = $mode.into();
        Op::$variant { flush_to_zero, rounding, $($operand),* }
    }};
}

operations! {
    /// `lhs + rhs`.
    addf<Float>(lhs, rhs; mode: impl Into<Mode>) rounded!(mode, AddF { lhs, rhs });
    /// `lhs - rhs`.
    subf<Float>(lhs, rhs; mode: impl Into<Mode>) rounded!(mode, SubF { lhs, rhs });
    /// `lhs * rhs`.
    mulf<Float>(lhs, rhs; mode: impl Into<Mode>) rounded!(mode, MulF { lhs, rhs });
    /// `lhs / rhs`. For `f32`, the rounding may also be `Approx` or `Full`.
    divf<Float>(lhs, rhs; mode: impl Into<Mode>) rounded!(mode, DivF { lhs, rhs });
    /// `lhs * rhs + acc`, rounded once.
    fma<Float>(lhs, rhs, acc; mode: impl Into<Mode>) rounded!(mode, Fma { lhs, rhs, acc });
    /// The square root. For `f32`, the rounding may also be `Approx`.
    sqrt<Float>(source; mode: impl Into<Mode>) rounded!(mode, Sqrt { source });
    /// e to this power: `Full`, or for `f32` from Tile IR 13.3, `Approx`.
    exp<Float>(source; rounding: Rounding) Op::Exp { rounding, source };
    /// The hyperbolic tangent: `Full`, or for `f32`, `Approx`.
    tanh<Float>(source; rounding: Rounding) Op::Tanh { rounding, source };
    /// 2 to this power.
    exp2<Float>(source; flush_to_zero: bool) Op::Exp2 { flush_to_zero, source };
    /// One over the square root.
    rsqrt<Float>(source; flush_to_zero: bool) Op::Rsqrt { flush_to_zero, source };
    /// The greater of each pair.
    maxf<Float>(lhs, rhs; propagate_nan: bool, flush_to_zero: bool) Op::MaxF { propagate_nan, flush_to_zero, lhs, rhs };
    /// The lesser of each pair.
    minf<Float>(lhs, rhs; propagate_nan: bool, flush_to_zero: bool) Op::MinF { propagate_nan, flush_to_zero, lhs, rhs };
    /// `lhs` to the power of a float.
    fpowf<Float>(lhs, rhs;) Op::FPowF { lhs, rhs };
    /// [`fpowf`], under the name that it has before Tile IR 13.4.
    pow<Float>(lhs, rhs;) Op::FPowF { lhs, rhs };
    /// The high half of the product, with both sides read as unsigned.
    mulhii<Int>(lhs, rhs;) Op::MulHiI { lhs, rhs };
}

/// `base` to the power of an integer. It needs Tile IR 13.4.
#[track_caller]
pub fn fpowi<T: Float>(base: Tile<T>, exponent: impl Operand<i32>) -> Tile<T> {
    elementwise([base.handle, exponent.into_tile().handle], |[lhs, rhs]| Op::FPowI { lhs, rhs })
}

#[track_caller]
fn converted<T, U: Element>(tile: Tile<T>, op: impl FnOnce(Value) -> Op) -> Tile<U> {
    tile.map(|tracer, source| Ok(tracer.retype(op(source), source, Num::of::<U>())))
}

/// Converts floats to another float type. Each pair of types takes only some roundings, such as
/// `NearestAway` from `f32` to `tf32`, and `Zero` or `PositiveInf` to `f8e8m0fnu`.
#[track_caller]
pub fn ftof<U: Element>(tile: Tile<impl Element>, rounding: Rounding) -> Tile<U> {
    converted(tile, |source| Op::FToF { rounding, source })
}

/// Converts floats to integers in one instruction. The rounding must be `NearestIntToZero`.
///
/// # Safety
/// Every element, padding included, must be finite, and fit `U` once its fraction is dropped.
#[track_caller]
pub unsafe fn ftoi<U: Int>(tile: Tile<impl Element>, rounding: Rounding) -> Tile<U> {
    let signedness = Num::of::<U>().signedness();
    converted(tile, |source| Op::FToI { saturating: false, signedness, rounding, source })
}

/// Like [`ftoi`], but clamps, and gives 0 for NaN. It needs Tile IR 13.4.
#[track_caller]
pub fn ftoi_saturating<U: Int>(tile: Tile<impl Element>, rounding: Rounding) -> Tile<U> {
    let signedness = Num::of::<U>().signedness();
    converted(tile, |source| Op::FToI { saturating: true, signedness, rounding, source })
}
