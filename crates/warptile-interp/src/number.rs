//! Reading an element's bits as a number, and back.

use warptile_dtype::{FloatFormat, ScalarType, bf16, f16};
use warptile_tile_ir::Signedness;

use crate::tile::{Tile, Word};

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

    /// The bits of the nearest value.
    #[inline]
    pub fn round(self, value: f64) -> u64 {
        match self.ty {
            ScalarType::F32 => (value as f32).to_bits().into(),
            _ => self.format.encode(value),
        }
    }

    /// The exact values of a tile that is no wider than `f32`.
    pub fn widen(self, tile: &Tile) -> Vec<f32> {
        match self.ty {
            ScalarType::F32 => bytemuck::cast_slice(u32::of(tile)).to_vec(),
            ScalarType::BF16 => {
                u16::of(tile).iter().map(|bits| f32::from_bits(u32::from(*bits) << 16)).collect()
            }
            ScalarType::F16 => {
                u16::of(tile).iter().map(|bits| f16::from_bits(*bits).to_f32()).collect()
            }
            _ => (0..tile.len()).map(|at| self.value(tile.bits(at)) as f32).collect(),
        }
    }
}

/// Given the nearest `f64` to a number and what that left out, an `f64` that rounds to any narrower
/// type as the number itself would. An odd last bit keeps it off every narrower type's ties.
pub(crate) fn round_to_odd(nearest: f64, left_out: f64) -> f64 {
    if left_out == 0.0 || !nearest.is_finite() || nearest.to_bits() & 1 == 1 {
        nearest
    } else if left_out > 0.0 {
        nearest.next_up()
    } else {
        nearest.next_down()
    }
}
