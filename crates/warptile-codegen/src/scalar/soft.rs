//! Conversion between `f32` and any narrower float, for where the target has no instruction.

use warptile_dtype::{FloatFormat, Round, ScalarType};
use warptile_simt::{Op, Scalar};
use warptile_tile_ir::Rounding;

use super::{Code, Elem, FALSE, TRUE, Word, ZERO};
use crate::ir::Sign;

const MANTISSA_BITS: u32 = 23;
const BIAS: u32 = 127;
const INFINITY: u32 = 0x7f80_0000;
const MAGNITUDE: u32 = 0x7fff_ffff;
/// The bits of the least value of a type that has only powers of two.
const LEAST_POWER: u32 = 0x0040_0000;

/// A format's numbers. Its codes are its bits without the spare ones.
struct Format {
    format: FloatFormat,
    mantissa_bits: u32,
    bias: u32,
    sign: u32,
    largest: u32,
    overflow: u32,
    nan: u32,
}

impl Format {
    fn of(ty: ScalarType) -> Format {
        let format = ty.float_format().expect("only floats are converted");
        let code = |bits: u64| (bits >> ty.spare_bits()) as u32;
        let [one, two, overflow, nan] =
            [1.0, 2.0, f64::INFINITY, f64::NAN].map(|it| code(format.encode(it)));
        let largest = code(format.encode_rounded(f64::MAX, Round::TowardZero));
        let (mantissa_bits, sign) = ((two - one).ilog2(), code(format.sign_bit()));
        Format { format, mantissa_bits, bias: one >> mantissa_bits, sign, largest, overflow, nan }
    }
}

impl Code {
    /// The bits of the `f32` that has an element's value.
    pub(super) fn decode(&mut self, elem: Elem, ty: ScalarType) -> Word {
        let own = Format::of(ty);
        let code = self.extended(elem, ty, Sign::Unsigned);
        let magnitude = self.binary(Op::And, code, !own.sign);
        let moved = self.binary(Op::Shl, magnitude, MANTISSA_BITS - own.mantissa_bits);
        let mut bits = if own.format.has_zero() {
            // Subnormals become subnormal `f32`s, so one product corrects every exponent.
            let small = self.bitcast(moved, Scalar::F32);
            let factor = f32::from_bits((2 * BIAS - own.bias) << MANTISSA_BITS);
            let value = self.ptx("mul.rn.f32", Scalar::F32, &[small, factor.into()]);
            self.bitcast(value, Scalar::U32)
        } else {
            self.binary(Op::Max, moved, LEAST_POWER)
        };
        if own.format.has_nan() {
            let is_nan = self.test(Op::Gt, magnitude, own.largest);
            bits = self.select(is_nan, MAGNITUDE, bits);
        }
        let sign = self.binary(Op::And, code, own.sign);
        let sign = self.binary(Op::Shl, sign, own.sign.leading_zeros() % 32);
        self.binary(Op::Or, bits, sign)
    }

    /// The bits of an `f32` when it is rounded to `ty`.
    pub(super) fn encode(&mut self, single: Word, ty: ScalarType, rounding: Rounding) -> Word {
        let (own, bits) = (Format::of(ty), self.bitcast(single, Scalar::U32));
        let magnitude = self.binary(Op::And, bits, MAGNITUDE);
        let is_negative = if own.sign == 0 { FALSE } else { self.test(Op::Gt, bits, MAGNITUDE) };

        // Below the least normal exponent, each step down drops one more bit.
        let (mut rebased, mut dropped) = (magnitude, Word::from(MANTISSA_BITS - own.mantissa_bits));
        if own.bias != BIAS {
            let (exponent, least) =
                (self.binary(Op::Shr, magnitude, MANTISSA_BITS), BIAS + 1 - own.bias);
            let exponent = self.binary(Op::Max, exponent, 1u32);
            let kept = self.binary(Op::Min, exponent, least);
            let (short, below) =
                (self.binary(Op::Sub, least.into(), kept), self.binary(Op::Sub, kept, 1u32));
            let below = self.binary(Op::Shl, below, MANTISSA_BITS);
            rebased = self.binary(Op::Sub, magnitude, below);
            dropped = self.binary(Op::Add, dropped, short);
            dropped = self.binary(Op::Min, dropped, 31u32);
        }
        let unit = self.binary(Op::Shl, 1u32.into(), dropped);
        let (all, half) = (self.binary(Op::Sub, unit, 1u32), self.binary(Op::Shr, unit, 1u32));
        let outward = match rounding {
            Rounding::Zero => FALSE,
            Rounding::PositiveInf => self.not(is_negative),
            Rounding::NegativeInf => is_negative,
            _ => TRUE,
        };
        let increment = match rounding {
            Rounding::Zero | Rounding::PositiveInf | Rounding::NegativeInf => {
                self.select(outward, all, ZERO)
            }
            _ if rounding == Rounding::NearestAway || !own.format.has_zero() => half,
            _ => {
                let (kept, short) =
                    (self.binary(Op::Shr, rebased, dropped), self.binary(Op::Shr, all, 1u32));
                let odd = self.binary(Op::And, kept, 1u32);
                self.binary(Op::Add, short, odd)
            }
        };
        let sum = self.binary(Op::Add, rebased, increment);
        let mut code = self.binary(Op::Shr, sum, dropped);
        if !own.format.has_zero() {
            // The first gap is half as wide as the bits of a subnormal `f32` make it look.
            let first = if rounding == Rounding::NearestEven {
                LEAST_POWER * 3 / 2 - 1
            } else {
                LEAST_POWER
            };
            let is_least = self.test(Op::Le, magnitude, first);
            code = self.select(is_least, ZERO, code);
        }

        let is_infinite = self.test(Op::Eq, magnitude, INFINITY);
        let overflows = self.binary(Op::Or, outward, is_infinite);
        let limit = self.select(overflows, own.overflow, own.largest);
        let (code, sign) =
            (self.binary(Op::Min, code, limit), self.select(is_negative, own.sign, ZERO));
        let (code, is_nan) = (self.binary(Op::Or, code, sign), self.is_nan(single));
        let code = self.select(is_nan, own.nan, code);
        self.binary(Op::Shl, code, ty.spare_bits())
    }
}
