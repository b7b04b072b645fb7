//! Edge and random values of each type.

use fastrand::Rng;
use warptile_dtype::{FloatFormat, Round, ScalarType};
use warptile_ptx::DataType;

/// How many edge values each type has.
pub const EDGES: usize = 26;

/// Which value of a type to take.
#[derive(Clone, Copy)]
pub enum Pick {
    Edge(usize),
    /// Any bits, or a number that is likely to round in an interesting way.
    Random,
    /// A number near 1, so that a long sum of products stays finite.
    Moderate,
}

/// The type of each element of `ty`.
pub fn element(ty: DataType) -> DataType {
    use DataType::*;
    match ty {
        F16x2 => F16,
        Bf16x2 => Bf16,
        E4m3x2 => E4m3,
        E5m2x2 => E5m2,
        S16x2 | U16x2 => U16,
        // A GPU ignores the lowest bits, and they must be there to show it.
        Tf32 => F32,
        _ => ty,
    }
}

pub fn float_format(element: DataType) -> Option<FloatFormat> {
    let scalar = match element {
        DataType::E4m3 => ScalarType::F8E4M3FN,
        DataType::E5m2 => ScalarType::F8E5M2,
        DataType::F16 => ScalarType::F16,
        DataType::Bf16 => ScalarType::BF16,
        DataType::F32 => ScalarType::F32,
        DataType::F64 => ScalarType::F64,
        _ => return None,
    };
    scalar.float_format()
}

pub fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits.min(64))
}

/// A word of `bits`, filled with elements of `ty`.
pub fn word(ty: DataType, bits: u32, pick: Pick, random: &mut Rng) -> u64 {
    let (ty, width) = (element(ty), element(ty).bits().min(bits));
    let mut part = |nth: u32| {
        let pick = match pick {
            Pick::Edge(edge) => Pick::Edge((edge + 7 * nth as usize) % EDGES),
            _ => pick,
        };
        let value = match float_format(ty) {
            Some(format) => float(format, pick, random),
            None => integer(width, pick, random),
        };
        (value & mask(width)) << (nth * width)
    };
    (0..bits / width).map(&mut part).sum()
}

/// `length` bytes of elements of `ty`.
pub fn bytes(ty: DataType, length: usize, pick: Pick, random: &mut Rng) -> Vec<u8> {
    (0..length / 8).flat_map(|_| word(ty, 64, pick, random).to_le_bytes()).collect()
}

fn integer(bits: u32, pick: Pick, random: &mut Rng) -> u64 {
    let sign = 1 << (bits - 1);
    let edges: [u64; EDGES] = [
        0,
        1,
        2,
        3,
        7,
        8,
        15,
        16,
        31,
        32,
        33,
        63,
        64,
        127,
        255,
        256,
        0x8000,
        0xffff,
        0x80_0000,
        0xff_ffff,
        !0,
        !1,
        !127,
        sign,
        sign + 1,
        sign - 1,
    ];
    match pick {
        Pick::Edge(edge) => edges[edge],
        Pick::Random if random.bool() => (random.i64(..) >> random.u32(64 - bits..64)) as u64,
        _ => random.u64(..),
    }
}

fn float(format: FloatFormat, pick: Pick, random: &mut Rng) -> u64 {
    let of = |value: f64| format.encode_rounded(value, Round::TowardZero);
    let (sign, most, one) = (format.sign_bit(), of(f64::MAX), of(1.0));
    let least_normal = of(2.0) - one;
    #[rustfmt::skip]
    let edges: [u64; EDGES] = [
        0, sign, 1, least_normal - 1, sign | (least_normal - 1), least_normal, sign | least_normal,
        most, sign | most, most + 1, sign | (most + 1), sign - 1, sign | (most + 2 + least_normal / 2), most + 2,
        one, sign | one, one + 1, one - 1, of(0.5), of(1.5), of(-2.5), of(255.5), of(65520.0),
        of(2f64.powi(31)), of(-(2f64.powi(63))), of(2f64.powi(-24)),
    ];
    let signed = |random: &mut Rng, reach: i32| {
        let magnitude = (1.0 + random.f64()) * 2f64.powi(random.i32(-reach..=reach));
        of(if random.bool() { magnitude } else { -magnitude })
    };
    match pick {
        Pick::Edge(edge) => edges[edge],
        Pick::Moderate => signed(random, 3),
        Pick::Random => match random.u8(..4) {
            0 => random.u64(..),
            1 => signed(random, 4),
            // Trailing zeros make ties.
            _ => signed(random, 30) & !0 << random.u32(..=least_normal.ilog2()),
        },
    }
}
