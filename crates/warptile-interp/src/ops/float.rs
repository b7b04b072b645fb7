//! Floating-point arithmetic.
//!
//! f32 and f64 use Rust's own functions. The 16-bit types compute in f32, which is wide enough that
//! rounding a sum, product, quotient or root again gives what rounding it once would.

use warptile_dtype::Round;
use warptile_tile_ir::{Op, Rounding, ScalarType};

use super::elementwise::Lanes;
use super::rounding;
use crate::number::{Float, double_bits, round_of, single_bits};
use crate::tile::Words;

/// Defines `$name`, which does an operation on one of Rust's floats, rounding to nearest.
macro_rules! native {
    ($name:ident, $float:ty, $bits:ident) => {
        fn $name(op: &Op, [a, b, c]: [&[u64]; 3]) -> Words {
            let value = |bits: u64| <$float>::from_bits(bits as _);
            let function: fn($float, $float) -> $float = match *op {
                Op::AddF { .. } => return Words::zip(a, b, |a, b| $bits(value(a) + value(b))),
                Op::SubF { .. } => return Words::zip(a, b, |a, b| $bits(value(a) - value(b))),
                Op::MulF { .. } => return Words::zip(a, b, |a, b| $bits(value(a) * value(b))),
                // The reciprocal that this mode multiplies by is flushed to zero.
                Op::DivF { rounding: Rounding::Approx, .. } => {
                    |a, b| if b.recip().is_subnormal() { a * (0.0 * b) } else { a / b }
                }
                Op::DivF { .. } => return Words::zip(a, b, |a, b| $bits(value(a) / value(b))),
                Op::Fma { .. } => {
                    let fused = |at: usize| value(a[at]).mul_add(value(b[at]), value(c[at]));
                    return Words::from_fn(a.len(), &|at| $bits(fused(at)));
                }
                Op::MaxF { propagate_nan, .. } | Op::MinF { propagate_nan, .. } => {
                    let is_max = matches!(op, Op::MaxF { .. });
                    return Words::zip(a, b, |a, b| {
                        let (a, b) = (value(a), value(b));
                        // Unlike `max` and `min`, the total order tells the two zeros apart.
                        let takes_a = match (a.is_nan(), b.is_nan()) {
                            (false, false) => a.total_cmp(&b).is_gt() == is_max,
                            (a_is_nan, _) => a_is_nan == propagate_nan,
                        };
                        $bits(if takes_a { a } else { b })
                    });
                }
                Op::RemF { .. } => |a, b| a % b,
                // Some C libraries make an exception for a signalling NaN, and a GPU does not.
                Op::FPowF { .. } => |a, b| if a == 1.0 || b == 0.0 { 1.0 } else { a.powf(b) },
                Op::Atan2 { .. } => <$float>::atan2,
                Op::Ceil { .. } => |x, _| x.ceil(),
                Op::Floor { .. } => |x, _| x.floor(),
                Op::Sqrt { .. } => |x, _| x.sqrt(),
                Op::Rsqrt { .. } => |x, _| x.sqrt().recip(),
                Op::Exp { .. } => |x, _| x.exp(),
                Op::Exp2 { .. } => |x, _| x.exp2(),
                Op::Log { .. } => |x, _| x.ln(),
                Op::Log2 { .. } => |x, _| x.log2(),
                Op::Sin { .. } => |x, _| x.sin(),
                Op::Cos { .. } => |x, _| x.cos(),
                Op::Tan { .. } => |x, _| x.tan(),
                Op::Sinh { .. } => |x, _| x.sinh(),
                Op::Cosh { .. } => |x, _| x.cosh(),
                Op::Tanh { .. } => |x, _| x.tanh(),
                _ => unreachable!("only operations on floats come here"),
            };
            Words::zip(a, b, |a, b| $bits(function(value(a), value(b))))
        }
    };
}

native!(singles, f32, single_bits);
native!(doubles, f64, double_bits);

/// An f32, or the zero of its sign if it is subnormal.
pub(super) fn flush(bits: u64) -> u64 {
    if f32::from_bits(bits as u32).is_subnormal() { bits & 1 << 31 } else { bits }
}

/// Whether `op` flushes subnormals to zero, and how it rounds.
fn mode(op: &Op) -> (bool, Round) {
    match *op {
        Op::AddF { flush_to_zero, rounding, .. }
        | Op::SubF { flush_to_zero, rounding, .. }
        | Op::MulF { flush_to_zero, rounding, .. }
        | Op::DivF { flush_to_zero, rounding, .. }
        | Op::Fma { flush_to_zero, rounding, .. }
        | Op::Sqrt { flush_to_zero, rounding, .. } => (flush_to_zero, round_of(rounding)),
        Op::MaxF { flush_to_zero, .. }
        | Op::MinF { flush_to_zero, .. }
        | Op::Rsqrt { flush_to_zero, .. }
        | Op::Exp2 { flush_to_zero, .. } => (flush_to_zero, Round::NearestEven),
        _ => (false, Round::NearestEven),
    }
}

pub(super) fn arithmetic(lanes: &Lanes) -> Words {
    let (op, ty) = (&lanes.inst.op, lanes.result);
    let (float, (flushes, round)) = (Float::new(ty), mode(op));
    let compute = |words @ [a, b, c]: [&[u64]; 3]| match op {
        Op::AbsF { .. } => Words::map(a, |bits| bits & !float.sign_bit()),
        Op::NegF { .. } => Words::map(a, |bits| bits ^ float.sign_bit()),
        Op::FPowI { .. } => Words::from_fn(a.len(), &|at| {
            float.round(float.value(a[at]).powf(lanes.types[1].sign_extend(b[at]) as f64), round)
        }),
        _ if round != Round::NearestEven || matches!(op, Op::Fma { .. }) && ty.bits() == 16 => {
            Words::from_fn(a.len(), &|at| {
                rounding::exactly(op, ty, round, words.map(|words| float.value(words[at])))
            })
        }
        _ if ty == ScalarType::F64 => doubles(op, words),
        _ if ty == ScalarType::F32 => singles(op, words),
        _ => float.nearest(&singles(op, [&float.to_singles(a), &float.to_singles(b), c])),
    };
    if !flushes {
        return compute(lanes.words);
    }
    let [a, b, c] = lanes.words.map(|words| Words::map(words, flush));
    Words::map(&compute([&a, &b, &c]), flush)
}
