//! Conversion to and from floats. Most of it passes through `f32`.

use warptile_dtype::ScalarType::{
    self, BF16, F8E4M3FN, F8E5M2, F8E5M3FNU, F16, F32, F64, I64, TF32,
};
use warptile_simt::{Op, Scalar};
use warptile_tile_ir::Rounding;

use super::{Code, Elem, Origin, Word, ZERO};
use crate::ir::{Float, Sign};

/// The name of a rounding mode in PTX.
pub(super) fn suffix(rounding: Rounding) -> &'static str {
    match rounding {
        Rounding::Zero => "rz",
        Rounding::NegativeInf => "rm",
        Rounding::PositiveInf => "rp",
        Rounding::NearestAway => "rna",
        _ => "rn",
    }
}

impl Code {
    /// An FP8 element as an `f16`, if the target has a short way there.
    fn fp8_as_half(&mut self, elem: Elem, ty: ScalarType) -> Option<Elem> {
        let (pair, shift) = (elem.shift / 16, elem.shift % 16 * 2);
        let word = match ty {
            F8E5M2 => self.permute(elem.word, ZERO, 0x1404 + 0x2020 * u32::from(pair)),
            F8E4M3FN if self.arch >= 89 => {
                let pair = self.half(elem, Scalar::U16);
                self.ptx("cvt.rn.f16x2.e4m3x2", Scalar::U32, &[pair])
            }
            _ => return None,
        };
        Some(Elem { word, shift })
    }

    /// The value of a float of up to 32 bits, as an `f32`.
    pub fn single(&mut self, elem: Elem, ty: ScalarType) -> Word {
        let bits = match (ty, ty.float_format(), elem.word) {
            (F32, ..) => return elem.word,
            (_, Some(format), Word::Const(_, known)) => {
                return (format.decode(known >> elem.shift & ty.mask()) as f32).into();
            }
            (F16, ..) => {
                let half = self.half(elem, Scalar::F16);
                return self.ptx("cvt.f32.f16", Scalar::F32, &[half]);
            }
            (TF32, ..) => self.binary(Op::And, elem.word, u32::MAX << TF32.spare_bits()),
            (BF16, ..) if elem.shift == 0 => self.binary(Op::Shl, elem.word, 16u32),
            (BF16, ..) => self.binary(Op::And, elem.word, 0xffff_0000u32),
            _ => match self.fp8_as_half(elem, ty) {
                Some(half) => return self.single(half, F16),
                None => self.decode(elem, ty),
            },
        };
        self.bitcast(bits, Scalar::F32)
    }

    /// Two `f32`s, rounded to nearest and packed.
    pub(super) fn round_pair(&mut self, ty: ScalarType, low: Word, high: Word) -> Word {
        if ty.bits() == 16 {
            return self.ptx(&format!("cvt.rn.{ty}x2.f32"), Scalar::U32, &[high, low]);
        }
        let name = if ty == F8E5M2 { "e5m2" } else { "e4m3" };
        let pair = self.ptx(&format!("cvt.rn.satfinite.{name}x2.f32"), Scalar::U16, &[high, low]);
        self.resize(pair, Scalar::U32)
    }

    /// An `f32` as a float of up to 32 bits.
    pub(super) fn rounded(&mut self, single: Word, ty: ScalarType, rounding: Rounding) -> Elem {
        let mode = suffix(rounding);
        let pairs_since = match ty {
            F16 | BF16 => 80,
            F8E4M3FN | F8E5M2 => 89,
            _ => u32::MAX,
        };
        match ty {
            F32 => single.into(),
            _ if mode == "rn" && self.arch >= pairs_since => {
                let elem = self.round_pair(ty, single, single).into();
                self.origins.insert(elem, Origin::Rounded(ty, single));
                elem
            }
            F16 if mode != "rna" => {
                let half = self.ptx(&format!("cvt.{mode}.f16.f32"), Scalar::F16, &[single]);
                self.widened(half)
            }
            TF32 if self.arch >= if mode == "rna" { 80 } else { 90 } => {
                let bits = self.ptx(&format!("cvt.{mode}.tf32.f32"), Scalar::U32, &[single]);
                self.binary(Op::And, bits, u32::MAX << TF32.spare_bits()).into()
            }
            _ => self.encode(single, ty, rounding).into(),
        }
    }

    /// The `f32` result of an instruction, with its last bit set if it is inexact. Rounding that
    /// again gives what rounding once would.
    pub(super) fn rounded_to_odd(&mut self, name: &str, types: &str, inputs: &[Word]) -> Word {
        let [down, up, inward] = ["rm", "rp", "rz"]
            .map(|mode| self.ptx(&format!("{name}.{mode}.{types}"), Scalar::F32, inputs));
        let is_inexact = self.test(Op::Lt, down, up);
        let (sticky, bits) =
            (self.select(is_inexact, 1u32, ZERO), self.bitcast(inward, Scalar::U32));
        let odd = self.binary(Op::Or, bits, sticky);
        self.bitcast(odd, Scalar::F32)
    }

    pub fn float_to_float(
        &mut self,
        elem: Elem,
        [from, to]: [ScalarType; 2],
        rounding: Rounding,
    ) -> Elem {
        let mode = if rounding == Rounding::NearestAway { "rn" } else { suffix(rounding) };
        let single = match from {
            _ if from == to => return elem,
            _ if to == F16
                && let Some(half) = self.fp8_as_half(elem, from) =>
            {
                return half;
            }
            F64 if to.bits() == 16 && mode == "rn" => {
                self.rounded_to_odd("cvt", "f32.f64", &[elem.word])
            }
            F64 => self.ptx(&format!("cvt.{mode}.f32.f64"), Scalar::F32, &[elem.word]),
            _ => self.single(elem, from),
        };
        match to {
            F64 => self.ptx("cvt.f64.f32", Scalar::F64, &[single]).into(),
            _ => self.rounded(single, to, rounding),
        }
    }

    pub(super) fn float_to_integer(
        &mut self,
        elem: Elem,
        [from, to]: [ScalarType; 2],
        sign: Sign,
    ) -> Elem {
        let (source, from) =
            if from == F64 { (elem.word, F64) } else { (self.single(elem, from), F32) };
        let wide = if to == I64 { Scalar::U64 } else { Scalar::U32 };
        let opcode = format!("cvt.rzi.{}{}.{from}", sign.letter(), wide.bits());
        let mut word = self.ptx(&opcode, wide, &[source]);
        // Only the conversion between 32-bit types turns a NaN into zero.
        if from == F64 || to == I64 {
            let is_nan = self.is_nan(source);
            word = self.select(is_nan, Word::Const(wide, 0), word);
        }
        let most = to.mask() as u32;
        match sign {
            _ if to.bits() >= 32 => {}
            Sign::Unsigned => word = self.binary(Op::Min, word, most),
            Sign::Signed => {
                word = self.signed(Op::Min, word, (most >> 1).into());
                word = self.signed(Op::Max, word, (!(most >> 1)).into());
            }
        }
        self.truncated(word, to)
    }

    /// The `f16` or `bf16` that is `(elem & mask ^ flipped) - bias`, where `mask` fits its fraction.
    pub fn small_to_half(
        &mut self,
        elem: Elem,
        [mask, flipped, bias]: [u32; 3],
        ty: ScalarType,
    ) -> Elem {
        // The least number whose last place is 1.
        let whole = if ty == F16 { 0x6400 } else { 0x4300 };
        let elem = if elem.shift.is_multiple_of(16) { elem } else { self.lowered(elem).into() };
        let half = |bits: u32| Elem::from(Word::from(bits));
        let low = self.paired("and.b32".to_owned(), &[elem, half(mask)]);
        let biased = self.paired("xor.b32".to_owned(), &[low, half(whole | flipped)]);
        let subtract = Float::Math { op: Op::Sub, rounding: Rounding::NearestEven, flushes: false };
        self.float(subtract, ty, &[biased, half(whole + bias)])
    }

    pub(super) fn integer_to_float(
        &mut self,
        elem: Elem,
        [from, to]: [ScalarType; 2],
        sign: Sign,
    ) -> Elem {
        let word = self.extended(elem, from, sign);
        let (word, source) = (self.held(word), format!("{}{}", sign.letter(), from.bits().max(32)));
        let mut single = match to {
            F64 => return self.ptx(&format!("cvt.rn.f64.{source}"), Scalar::F64, &[word]).into(),
            // An integer that `f32` cannot hold is too large for the other narrow types.
            BF16 if from.bits() > 16 => {
                self.rounded_to_odd("cvt", &format!("f32.{source}"), &[word])
            }
            _ => self.ptx(&format!("cvt.rn.f32.{source}"), Scalar::F32, &[word]),
        };
        // Tile IR rounds to `f16` on the way to the smallest types.
        if to.bits() <= 8 && to != F8E5M3FNU && from.bits() > 8 {
            let half = self.rounded(single, F16, Rounding::NearestEven);
            single = self.single(half, F16);
        }
        self.rounded(single, to, Rounding::NearestEven)
    }
}
