//! Operators and casts, at the edges of each type.

use warptile::prelude::*;

use super::Lanes::Many;
use super::{agree, both, compare};
use crate::Case;

fn integers<T: Int>() -> Vec<T> {
    let half = 1u64 << (T::TYPE.bits() - 1);
    let magnitudes = [
        0,
        1,
        2,
        3,
        7,
        8,
        31,
        32,
        33,
        64,
        65,
        100,
        half - 1,
        half,
        0x0123_4567_89ab_cdef,
        (1 << 24) + 1,
        (1 << 53) + 1,
    ];
    magnitudes.into_iter().flat_map(|raw: u64| [raw, raw.wrapping_neg()]).map(T::from_raw).collect()
}

fn floats<T: Float>() -> Vec<T> {
    let mut magnitudes = vec![
        0.0,
        1e-310,
        1e-40,
        0.1,
        0.5,
        0.99,
        1.0,
        1.5,
        2.5,
        3.0,
        1e30,
        1e300,
        f64::INFINITY,
        f64::NAN,
    ];
    for bits in [7, 8, 15, 16, 31, 32, 63, 64] {
        let edge = 2f64.powi(bits);
        magnitudes.extend([
            edge - 1.0,
            edge - 0.5,
            edge,
            edge + 1.0,
            edge.next_down(),
            f64::from((edge as f32).next_down()),
        ]);
    }
    magnitudes.into_iter().flat_map(|value| [value, -value]).map(T::from_f64).collect()
}

/// A case for each function on each type, over all pairs of that type's `$values`.
macro_rules! for_types {
    ($list:ident, $values:ident, [$($ty:ident)*], $functions:tt) => {
        $(for_types!(@one $list, $values, $ty, $functions);)*
    };
    (@one $list:ident, $values:ident, $ty:ident, { $(fn $name:ident($a:ident, $b:ident) $(-> $result:ty)? $body:block)* }) => {$({
        fn plain($a: $ty, $b: $ty) -> for_types!(@result $ty $(, $result)?) $body
        #[device]
        fn staged($a: Tile<$ty>, $b: Tile<$ty>) -> Tile<for_types!(@result $ty $(, $result)?)> $body
        let name = concat!(stringify!($ty), "::", stringify!($name));
        $list.extend(agree(name, Many, &$values::<$ty>(), &$values::<$ty>(), plain, staged));
    })*};
    (@result $ty:ty) => { $ty };
    (@result $ty:ty, $result:ty) => { $result };
}

macro_rules! casts {
    ($list:ident, $values:ident, $sources:tt) => {
        for_types!($list, $values, $sources, {
            fn as_i8(a, _b) -> i8 { a as i8 }
            fn as_u8(a, _b) -> u8 { a as u8 }
            fn as_i16(a, _b) -> i16 { a as i16 }
            fn as_i32(a, _b) -> i32 { a as i32 }
            fn as_u32(a, _b) -> u32 { a as u32 }
            fn as_i64(a, _b) -> i64 { a as i64 }
            fn as_u64(a, _b) -> u64 { a as u64 }
            fn as_f32(a, _b) -> f32 { a as f32 }
            fn as_f64(a, _b) -> f64 { a as f64 }
        });
    };
}

both! {
    #[device] {
        pub fn shift_by_another_type(a: Scalar<u8>, b: Scalar<i64>) -> Scalar<u8> {
            let mut x = a << b;
            x ^= a >> b;
            x >>= 1u32;
            x
        }

        pub fn scalars_on_either_side(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            (7 - a) * 3 + (1 << b) + (100 / (b | 1).abs().max(1)) + (a % 5) + (3 < a) as i32 + (a / -3)
        }

        pub fn booleans(a: Scalar<bool>, b: Scalar<bool>) -> Scalar<u8> {
            (a & b) as u8 | ((a | b) as u8) << 1 | ((a ^ b) as u8) << 2 | (!a as u8) << 3 | ((a < b) as u8) << 4 | ((a == b) as u8) << 5
        }

        pub fn boolean_output(a: Scalar<bool>, b: Scalar<bool>) -> Scalar<bool> {
            a != b
        }
    }
}

#[allow(clippy::unnecessary_cast)]
pub fn cases() -> Vec<Case> {
    let mut list =
        compare!(Many, integers(), integers(); shift_by_another_type scalars_on_either_side);
    list.extend(compare!(Many, [false, true], [false, true]; booleans boolean_output));
    for_types!(list, integers, [i8 u8 i16 i32 u32 i64 u64], {
        fn wrapping(a, b) { (a + b) * (a - b) }
        fn divide(a, b) { a / b }
        fn remainder(a, b) { a % b }
        fn bitwise(a, b) { (a & b) + (a | !b) * (a ^ b) }
        fn oversized_shifts(a, b) { (a << b) ^ (a >> b) }
        fn least_and_greatest(a, b) { a.min(b) * 3 + a.max(b) }
    });
    for_types!(list, integers, [u8 i16 i32 u32 i64 u64], {
        fn by_constants(a, b) {
            let x = a * b + a;
            (x / 2) ^ (x % 64) ^ ((x / 3) * 5) ^ (x % 7) ^ ((x / 127) * 11) ^ (x % 10)
        }
    });
    for_types!(list, integers, [i32 i64], {
        fn by_negative_constants(a, b) {
            let x = a * b + a;
            (x / -2) ^ (x % -8) ^ ((x / -7) * 5) ^ (x % -1000) ^ ((x / -0x8000_0000) * 3) ^ (x / 0x7fff_ffff)
        }
    });
    for_types!(list, integers, [u32 u64], {
        fn by_large_constants(a, b) { ((a * b) / !2) ^ ((a * b) % 0x8000_0001) ^ (a / 0x8000_0000) }
    });
    for_types!(list, integers, [i8 i32 i64], {
        fn negate(a, b) { -a ^ b.abs() }
    });
    for_types!(list, integers, [u8 u32 u64], {
        fn divide_up(a, b) { a.div_ceil(b) }
    });
    for_types!(list, floats, [f32 f64], {
        fn add(a, b) { a + b }
        fn subtract(a, b) { a - b }
        fn multiply(a, b) { a * b }
        fn divide(a, b) { a / b }
        fn remainder(a, b) { a % b }
        fn fused(a, b) { a.mul_add(b, a) }
        fn root(a, _b) { a.sqrt() }
        fn round_down(a, _b) { -a.floor() }
        fn round_up(a, _b) { a.ceil().abs() }
        // Rust leaves open which zero is the greater.
        fn least_and_greatest(a, b) { a.min(b).abs() - a.max(b).abs() }
    });
    macro_rules! comparisons {
        ($values:ident, $types:tt) => {
            for_types!(list, $values, $types, {
                fn compare(a, b) -> u8 {
                    let ordered = (a < b) as u8 + 2 * (a <= b) as u8 + 4 * (a > b) as u8 + 8 * (a >= b) as u8;
                    ordered + 16 * (a == b) as u8 + 32 * (a != b) as u8
                }
            });
        };
    }
    comparisons!(integers, [i8 u16 i32 u32 i64 u64]);
    comparisons!(floats, [f32 f64]);
    casts!(list, integers, [i8 u8 u16 i32 u32 i64 u64]);
    casts!(list, floats, [f32 f64]);
    list
}
