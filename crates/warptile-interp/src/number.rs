//! Reading an element's bits as a number, and back.

use warptile_dtype::{FloatFormat, Round, ScalarType, bf16, f16};
use warptile_tile_ir::{Rounding, Signedness};

use crate::tile::Words;

/// An integer type, as an operation reads it.
#[derive(Clone, Copy)]
pub(crate) struct Int {
    pub mask: u64,
    /// The weight of the top bit if that is negative, or else 0.
    sign_bit: u64,
}

impl Int {
    pub fn new(ty: ScalarType, signedness: Signedness) -> Int {
        let sign_bit = u64::from(signedness == Signedness::Signed) << (ty.bits() - 1);
        Int { mask: ty.mask(), sign_bit }
    }

    pub fn value(self, bits: u64) -> i128 {
        i128::from(bits ^ self.sign_bit) - i128::from(self.sign_bit)
    }

    /// Bits that order, unsigned, as the values do.
    pub fn rank(self, bits: u64) -> u64 {
        bits ^ self.sign_bit
    }

    pub fn wrap(self, value: i128) -> u64 {
        value as u64 & self.mask
    }

    pub fn least(self) -> i128 {
        -i128::from(self.sign_bit)
    }

    pub fn most(self) -> i128 {
        i128::from(self.mask - self.sign_bit)
    }

    pub fn holds(self, value: i128) -> bool {
        (self.least()..=self.most()).contains(&value)
    }
}

/// A float type.
#[derive(Clone, Copy)]
pub(crate) struct Float {
    ty: ScalarType,
    format: FloatFormat,
}

impl Float {
    pub fn new(ty: ScalarType) -> Float {
        Float { ty, format: ty.float_format().expect("the verifier required a float") }
    }

    pub fn sign_bit(self) -> u64 {
        self.format.sign_bit()
    }

    /// The exact value.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self.ty {
            ScalarType::F32 => f32::from_bits(bits as u32).into(),
            ScalarType::BF16 => bf16::from_bits(bits as u16).to_f32().into(),
            _ => self.format.decode(bits),
        }
    }

    /// The bits of `value`, rounded as told.
    #[inline]
    pub fn round(self, value: f64, round: Round) -> u64 {
        match (self.ty, round) {
            (ScalarType::F32, Round::NearestEven) => single_bits(value as f32),
            (ScalarType::F64, _) => double_bits(value),
            _ => self.format.encode_rounded(value, round),
        }
    }

    /// The exact values of elements that are no wider than `f32`.
    pub fn widen(self, words: &[u64]) -> Vec<f32> {
        let words = words.iter();
        match self.ty {
            ScalarType::F32 => words.map(|bits| f32::from_bits(*bits as u32)).collect(),
            ScalarType::BF16 => words.map(|bits| f32::from_bits((*bits as u32) << 16)).collect(),
            ScalarType::F16 => words.map(|bits| f16::from_bits(*bits as u16).to_f32()).collect(),
            _ => words.map(|bits| self.format.decode(*bits) as f32).collect(),
        }
    }

    /// The same elements as f32s.
    pub fn to_singles(self, words: &[u64]) -> Words {
        match self.ty {
            ScalarType::BF16 => Words::map(words, |bits| bits << 16),
            _ => from_singles(&self.widen(words)),
        }
    }

    /// The nearest elements to some f32s.
    pub fn nearest(self, singles: &[u64]) -> Words {
        let single = |bits| f32::from_bits(bits as u32);
        let narrow =
            |bits, narrowed: u16| if single(bits).is_nan() { 0x7FFF } else { narrowed.into() };
        match self.ty {
            ScalarType::BF16 => {
                Words::map(singles, |bits| narrow(bits, bf16::from_f32(single(bits)).to_bits()))
            }
            ScalarType::F16 => {
                Words::map(singles, |bits| narrow(bits, f16::from_f32(single(bits)).to_bits()))
            }
            _ => Words::map(singles, |bits| self.format.encode(single(bits).into())),
        }
    }
}

pub(crate) fn from_singles(values: &[f32]) -> Words {
    Vec::from_iter(values.iter().map(|value| single_bits(*value))).into()
}

/// The bits of a computed value. CPUs differ in the NaNs that they make, so all become the GPU's.
#[inline]
pub(crate) fn single_bits(value: f32) -> u64 {
    if value.is_nan() { 0x7FFF_FFFF } else { value.to_bits().into() }
}

#[inline]
pub(crate) fn double_bits(value: f64) -> u64 {
    if value.is_nan() { u64::MAX >> 1 } else { value.to_bits() }
}

/// An approximate mode gives the nearest value.
pub(crate) fn round_of(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Zero => Round::TowardZero,
        Rounding::NegativeInf => Round::Down,
        Rounding::PositiveInf => Round::Up,
        Rounding::NearestAway => Round::NearestAway,
        _ => Round::NearestEven,
    }
}

/// Given the nearest `f64` to a number and the sign of what that left out, an `f64` that rounds to
/// any narrower type as the number itself would. An odd last bit keeps it off that type's values
/// and ties.
pub(crate) fn round_to_odd(nearest: f64, left_out: i128) -> f64 {
    match left_out {
        _ if nearest.to_bits() & 1 == 1 => nearest,
        0 => nearest,
        1.. => nearest.next_up(),
        _ => nearest.next_down(),
    }
}
