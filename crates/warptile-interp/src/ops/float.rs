//! Floating-point arithmetic.
//!
//! f32 and f64 use Rust's own functions. The 16-bit types compute in f64, which is wide enough that
//! rounding a sum, product, quotient or root again gives what rounding it once would.

use warptile_tile_ir::{Inst, Op, Rounding, ScalarType, Value};

use super::WithBinary;
use crate::machine::{Machine, Outcome};
use crate::number::{Float, round_to_odd};
use crate::tile::{Tile, Word};

/// Hands `$user` the formula as a function on the words of `$ty`.
macro_rules! on_floats {
    ($ty:expr, $user:ident.$method:ident, |$($x:ident),*| $formula:expr) => {
        match $ty {
            ScalarType::F32 => $user.$method(|$($x: u32),*| {
                $(let $x = f32::from_bits($x);)*
                f32::to_bits($formula)
            }),
            ScalarType::F64 => $user.$method(|$($x: u64),*| {
                $(let $x = f64::from_bits($x);)*
                f64::to_bits($formula)
            }),
            narrow => {
                let float = Float::new(narrow);
                $user.$method(|$($x: u16),*| {
                    $(let $x = float.value($x.into());)*
                    float.round($formula) as u16
                })
            }
        }
    };
}

/// How an operation departs from plain IEEE arithmetic.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Mode {
    flush_to_zero: bool,
    directed: Option<Rounding>,
}

impl Mode {
    fn new(flush_to_zero: bool, rounding: Rounding) -> Mode {
        let is_nearest =
            matches!(rounding, Rounding::NearestEven | Rounding::Approx | Rounding::Full);
        Mode { flush_to_zero, directed: (!is_nearest).then_some(rounding) }
    }

    fn flushing(flush_to_zero: bool) -> Mode {
        Mode { flush_to_zero, directed: None }
    }

    /// Only f32 can be flushed.
    fn flush(self, tile: &Tile) -> Tile {
        if !self.flush_to_zero {
            return tile.clone();
        }
        tile.map(
            |bits: u32| if f32::from_bits(bits).is_subnormal() { bits & 1 << 31 } else { bits },
        )
    }
}

/// The mode and operands of an operation on two floats.
pub(super) fn binary_operands(op: &Op) -> Option<(Mode, Value, Value)> {
    match *op {
        Op::AddF { flush_to_zero, rounding, lhs, rhs }
        | Op::SubF { flush_to_zero, rounding, lhs, rhs }
        | Op::MulF { flush_to_zero, rounding, lhs, rhs }
        | Op::DivF { flush_to_zero, rounding, lhs, rhs } => {
            Some((Mode::new(flush_to_zero, rounding), lhs, rhs))
        }
        Op::MaxF { flush_to_zero, lhs, rhs, .. } | Op::MinF { flush_to_zero, lhs, rhs, .. } => {
            Some((Mode::flushing(flush_to_zero), lhs, rhs))
        }
        Op::RemF { lhs, rhs } | Op::FPowF { lhs, rhs } | Op::Atan2 { lhs, rhs } => {
            Some((Mode::default(), lhs, rhs))
        }
        _ => None,
    }
}

fn unary_operand(op: &Op) -> Option<(Mode, Value)> {
    match *op {
        Op::Sqrt { flush_to_zero, rounding, source } => {
            Some((Mode::new(flush_to_zero, rounding), source))
        }
        Op::Rsqrt { flush_to_zero, source } | Op::Exp2 { flush_to_zero, source } => {
            Some((Mode::flushing(flush_to_zero), source))
        }
        Op::AbsF { source }
        | Op::NegF { source }
        | Op::Ceil { source }
        | Op::Floor { source }
        | Op::Exp { source, .. }
        | Op::Log { source }
        | Op::Log2 { source }
        | Op::Sin { source }
        | Op::Cos { source }
        | Op::Tan { source }
        | Op::Sinh { source }
        | Op::Cosh { source }
        | Op::Tanh { source, .. } => Some((Mode::default(), source)),
        _ => None,
    }
}

/// Hands `user` what `op` does to two floats, in the default [`Mode`].
pub(super) fn binary<U: WithBinary>(op: &Op, ty: ScalarType, user: U) -> U::Output {
    match *op {
        Op::AddF { .. } => on_floats!(ty, user.with, |a, b| a + b),
        Op::SubF { .. } => on_floats!(ty, user.with, |a, b| a - b),
        Op::MulF { .. } => on_floats!(ty, user.with, |a, b| a * b),
        Op::DivF { .. } => on_floats!(ty, user.with, |a, b| a / b),
        Op::RemF { .. } => on_floats!(ty, user.with, |a, b| a % b),
        Op::FPowF { .. } => on_floats!(ty, user.with, |a, b| a.powf(b)),
        Op::Atan2 { .. } => on_floats!(ty, user.with, |a, b| a.atan2(b)),
        Op::MaxF { propagate_nan, .. } | Op::MinF { propagate_nan, .. } => {
            let is_max = matches!(op, Op::MaxF { .. });
            on_floats!(ty, user.with, |a, b| {
                // Unlike `max` and `min`, the total order tells the two zeros apart.
                let takes_a = match (a.is_nan(), b.is_nan()) {
                    (false, false) => a.total_cmp(&b).is_gt() == is_max,
                    (a_is_nan, _) => a_is_nan == propagate_nan,
                };
                if takes_a { a } else { b }
            })
        }
        _ => unreachable!("only operations on two floats come here"),
    }
}

fn unary(op: &Op, ty: ScalarType, tile: &Tile) -> Tile {
    let sign = Float::new(ty).sign_bit();
    match op {
        Op::AbsF { .. } => Tile::from_fn(ty, tile.len(), |at| tile.bits(at) & !sign),
        Op::NegF { .. } => Tile::from_fn(ty, tile.len(), |at| tile.bits(at) ^ sign),
        Op::Ceil { .. } => on_floats!(ty, tile.map, |x| x.ceil()),
        Op::Floor { .. } => on_floats!(ty, tile.map, |x| x.floor()),
        Op::Sqrt { .. } => on_floats!(ty, tile.map, |x| x.sqrt()),
        Op::Rsqrt { .. } => on_floats!(ty, tile.map, |x| x.sqrt().recip()),
        Op::Exp { .. } => on_floats!(ty, tile.map, |x| x.exp()),
        Op::Exp2 { .. } => on_floats!(ty, tile.map, |x| x.exp2()),
        Op::Log { .. } => on_floats!(ty, tile.map, |x| x.ln()),
        Op::Log2 { .. } => on_floats!(ty, tile.map, |x| x.log2()),
        Op::Sin { .. } => on_floats!(ty, tile.map, |x| x.sin()),
        Op::Cos { .. } => on_floats!(ty, tile.map, |x| x.cos()),
        Op::Tan { .. } => on_floats!(ty, tile.map, |x| x.tan()),
        Op::Sinh { .. } => on_floats!(ty, tile.map, |x| x.sinh()),
        Op::Cosh { .. } => on_floats!(ty, tile.map, |x| x.cosh()),
        Op::Tanh { .. } => on_floats!(ty, tile.map, |x| x.tanh()),
        _ => unreachable!("only operations on one float come here"),
    }
}

fn zip3<W: Word>([a, b, c]: &[Tile; 3], apply: impl Fn([W; 3]) -> W) -> Tile {
    let triples = W::of(a).iter().zip(W::of(b)).zip(W::of(c));
    Tile::collect(triples.map(|((a, b), c)| apply([*a, *b, *c])))
}

fn fused_multiply_add(ty: ScalarType, operands: &[Tile; 3]) -> Tile {
    match ty {
        ScalarType::F32 => zip3(operands, |words| {
            let [a, b, c] = words.map(f32::from_bits);
            a.mul_add(b, c).to_bits()
        }),
        ScalarType::F64 => zip3(operands, |words| {
            let [a, b, c] = words.map(f64::from_bits);
            a.mul_add(b, c).to_bits()
        }),
        narrow => {
            let float = Float::new(narrow);
            zip3(operands, |words: [u16; 3]| {
                // The product is exact. An addend too small for the sum may still break a tie.
                let [a, b, c] = words.map(|word| float.value(word.into()));
                let (product, sum) = (a * b, a * b + c);
                let added = sum - product;
                let left_out = (product - (sum - added)) + (c - added);
                float.round(round_to_odd(sum, left_out)) as u16
            })
        }
    }
}

impl Machine<'_, '_> {
    pub(super) fn float_arithmetic(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let op = &inst.op;
        let tile = if let Some((mode, lhs, rhs)) = binary_operands(op) {
            self.in_mode(inst, mode, [lhs, rhs], |ty, [lhs, rhs]| binary(op, ty, (lhs, rhs)))
        } else if let Some((mode, source)) = unary_operand(op) {
            self.in_mode(inst, mode, [source], |ty, [source]| unary(op, ty, source))
        } else if let Op::Fma { flush_to_zero, rounding, lhs, rhs, acc } = *op {
            let mode = Mode::new(flush_to_zero, rounding);
            self.in_mode(inst, mode, [lhs, rhs, acc], fused_multiply_add)
        } else {
            return Ok(None);
        };
        tile.map(Some)
    }

    fn in_mode<const N: usize>(
        &self,
        inst: &Inst,
        mode: Mode,
        operands: [Value; N],
        apply: impl FnOnce(ScalarType, &[Tile; N]) -> Tile,
    ) -> Outcome<Tile> {
        if let Some(rounding) = mode.directed {
            return Err(self.unsupported(inst, &format!(" with rounding `{rounding}`")));
        }
        let tiles = operands.map(|operand| mode.flush(self.tile(operand)));
        Ok(mode.flush(&apply(self.scalar_type(operands[0]), &tiles)))
    }
}
