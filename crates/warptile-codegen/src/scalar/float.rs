//! Arithmetic on floats. Halves are worked in pairs where an instruction does that, or else as `f32`.

use warptile_dtype::ScalarType::{self, BF16, F16, F32};
use warptile_simt::{Op, Scalar};
use warptile_tile_ir::Rounding;

use super::convert::suffix;
use super::integer::comparison_op;
use super::{Code, Elem, Origin, Word, carrier, constant};
use crate::ir::Float;

/// The longest chain of operations on halves that is done again in pairs.
const MAX_PAIRED_DEPTH: u8 = 32;

const SIGNS: u32 = 0x8000_8000;

fn flag(is_set: bool, text: &str) -> &str {
    if is_set { text } else { "" }
}

impl Code {
    pub fn float(&mut self, op: Float, ty: ScalarType, operands: &[Elem]) -> Elem {
        if ty.bits() > 16 {
            let words: Vec<Word> = operands.iter().map(|elem| elem.word).collect();
            let result = self.wide_float(op, ty, &words).into();
            if let (Float::Math { op: Op::Sub, rounding: Rounding::NearestEven, .. }, F32) =
                (op, ty)
            {
                self.origins.insert(result, Origin::Difference(words[0], words[1]));
            }
            return result;
        }
        if let Some(result) = self.half_float(op, ty, operands) {
            return result;
        }
        let singles: Vec<Word> = operands.iter().map(|elem| self.single(*elem, ty)).collect();
        let (single, rounding) = match op {
            Float::Compare { .. } => return self.wide_float(op, F32, &singles).into(),
            Float::Math { op: Op::MulAdd, rounding: Rounding::NearestEven, .. } => {
                (self.rounded_to_odd("fma", "f32", &singles), Rounding::NearestEven)
            }
            Float::Math { rounding, .. } => (self.wide_float(op, F32, &singles), rounding),
            Float::Extremum { .. } => (self.wide_float(op, F32, &singles), Rounding::NearestEven),
        };
        self.rounded(single, ty, rounding)
    }

    /// Runs an instruction on both halves of the elements' registers.
    pub(super) fn paired(&mut self, opcode: String, operands: &[Elem]) -> Elem {
        let shift =
            operands.iter().find(|elem| elem.word.var().is_some()).map_or(0, |elem| elem.shift);
        let aligned = |elem: &Elem| {
            let word = match elem.word {
                Word::Var(_) if elem.shift == shift => elem.word,
                _ => self.join(*elem, *elem, 16).word,
            };
            self.held(word)
        };
        let words: Vec<Word> = operands.iter().map(aligned).collect();
        let result = Elem { word: self.ptx(&opcode, Scalar::U32, &words), shift };
        let depths = operands.iter().map(|elem| match self.origins.get(elem) {
            Some(Origin::Paired { depth, .. }) => depth + 1,
            _ => 0,
        });
        if let Some(depth @ ..MAX_PAIRED_DEPTH) = depths.max() {
            self.origins
                .insert(result, Origin::Paired { opcode, operands: operands.to_vec(), depth });
        }
        result
    }

    fn half_float(&mut self, op: Float, ty: ScalarType, operands: &[Elem]) -> Option<Elem> {
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let fma = format!("fma.rn.{ty}x2");
        let [one, minus_one] = [0x3f80, 0xbf80].map(|bits| constant(BF16, bits));
        let signs = Word::from(SIGNS).into();
        Some(match op {
            Float::Math { op: Op::Neg, .. } => self.paired("xor.b32".to_owned(), &[first, signs]),
            Float::Math { op: Op::Abs, .. } => {
                self.paired("and.b32".to_owned(), &[first, Word::from(!SIGNS).into()])
            }
            Float::Math { op, rounding: Rounding::NearestEven, .. }
                if ty == F16 || self.arch >= 80 =>
            {
                match op {
                    Op::MulAdd => self.paired(fma, operands),
                    Op::Add | Op::Sub | Op::Mul if ty == F16 || self.arch >= 90 => {
                        self.paired(format!("{}.rn.{ty}x2", op.name()), operands)
                    }
                    Op::Add => self.paired(fma, &[last, one, first]),
                    Op::Sub => self.paired(fma, &[last, minus_one, first]),
                    Op::Mul => self.paired(fma, &[first, last, signs]),
                    _ => return None,
                }
            }
            Float::Extremum { is_max, keeps_nan, .. } if self.arch >= 80 => {
                let name = if is_max { "max" } else { "min" };
                self.paired(format!("{name}{}.{ty}x2", flag(keeps_nan, ".NaN")), operands)
            }
            _ => return None,
        })
    }

    /// `Exp` or `Exp2` as the square of the hardware's power of half the exponent, which needs no
    /// test for subnormal results. It is within 5 ulps, of the result for an exponent within 1 ulp.
    pub fn squared_exponential(&mut self, op: Op, x: Elem) -> Word {
        let halved = match (op, self.origins.get(&x).cloned()) {
            // Halving is exact, so this rounds as the difference does.
            (Op::Exp2, Some(Origin::Difference(a, b))) => {
                let half = self.ptx("mul.rn.f32", Scalar::F32, &[b, (-0.5f32).into()]);
                self.op(Scalar::F32, Op::MulAdd, &[a, 0.5f32.into(), half])
            }
            (Op::Exp2, _) => self.binary(Op::Mul, x.word, 0.5f32),
            _ => self.binary(Op::Mul, x.word, std::f32::consts::LOG2_E / 2.0),
        };
        let root = self.ptx("ex2.approx.ftz.f32", Scalar::F32, &[halved]);
        self.binary(Op::Mul, root, root)
    }

    pub(super) fn is_nan(&mut self, word: Word) -> Word {
        self.test(Op::Ne, word, word)
    }

    fn wide_float(&mut self, op: Float, ty: ScalarType, words: &[Word]) -> Word {
        let own = carrier(ty);
        match op {
            Float::Compare { comparison, is_ordered } => {
                let (name, unordered) = (comparison_op(comparison).name(), flag(!is_ordered, "u"));
                self.ptx(&format!("setp.{name}{unordered}.{ty}"), Scalar::Bool, words)
            }
            Float::Extremum { is_max, keeps_nan, flushes } => {
                let (name, is_native) =
                    (if is_max { "max" } else { "min" }, ty == F32 && self.arch >= 80);
                let (ftz, nan) = (flag(flushes, ".ftz"), flag(keeps_nan && is_native, ".NaN"));
                let result = self.ptx(&format!("{name}{ftz}{nan}.{ty}"), own, words);
                if !keeps_nan || is_native {
                    return result;
                }
                let has_nan = self.ptx(&format!("setp.nan.{ty}"), Scalar::Bool, words);
                self.select(has_nan, Word::Const(own, ty.mask() >> 1), result)
            }
            Float::Math { op, rounding, flushes } => {
                let name = if op == Op::MulAdd { "fma" } else { op.name() };
                let (name, mode) = match (op, rounding) {
                    (Op::Exp, Rounding::Approx) => {
                        let power = self.binary(Op::Mul, words[0], std::f32::consts::LOG2_E);
                        return self.ptx("ex2.approx.f32", own, &[power]);
                    }
                    (Op::Exp2, _) if ty == F32 => ("ex2", "approx"),
                    (Op::Rsqrt, _) if ty == F32 => (name, "approx"),
                    (_, Rounding::Approx) => (name, "approx"),
                    (Op::Div, Rounding::Full) => (name, "full"),
                    (Op::Add | Op::Sub | Op::Mul, Rounding::NearestEven)
                        if self.may_fuse && !flushes =>
                    {
                        return self.op(own, op, words);
                    }
                    (_, Rounding::Full) => return self.op(own, op, words),
                    _ => (name, suffix(rounding)),
                };
                self.ptx(&format!("{name}.{mode}{}.{ty}", flag(flushes, ".ftz")), own, words)
            }
        }
    }
}
