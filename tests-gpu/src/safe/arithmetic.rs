//! Random arithmetic. Every result is exact, so both devices must give the same bits.

use fastrand::Rng;
use warptile::prelude::*;

use super::any::{AnyTile, Ty, typed};
use super::shapes::broadcasts;

/// `b` in the type of `a`, and in a shape that broadcasts to it.
fn beside(a: AnyTile, b: AnyTile) -> AnyTile {
    if broadcasts(&b.dims(), &a.dims()) { b.convert(a.ty()) } else { b.like(a) }
}

fn on_ints<T: Int>(rng: &mut Rng, a: Tile<T>, b: Tile<T>) -> Tile<T> {
    let (constant, [zero, one, seven]) =
        (T::from_raw(rng.u64(..) >> rng.u32(..64)), [0, 1, 7].map(T::from_raw));
    let negated = scalar(zero) - a;
    match rng.u8(..18) {
        0..3 => a + b,
        3 => a - b,
        4 => a * b,
        5 => a ^ b,
        6 => a & b | constant,
        7 => a.min(b),
        8 => a.max(b),
        9 => a << b,
        10 => a >> b,
        11 => a / ((b & seven) + one),
        12 => a % ((b & seven) + one),
        13 => a * constant + b,
        14 => a.lt(b).select(a + one, !b),
        15 => a.max(negated),
        16 => a.lt(zero).select(negated, a),
        _ => (a >> rng.u32(..64)) + constant,
    }
}

/// A product of any two floats could be fused with a later sum, so only `mul_add` multiplies.
fn on_floats<T: Float>(rng: &mut Rng, a: Tile<T>, b: Tile<T>) -> Tile<T> {
    let constant = T::from_f64([0.0, -1.0, 0.75, 3.0, 1e3, 7e4][rng.usize(..6)]);
    match rng.u8(..14) {
        0..3 => a + b,
        3 => a - b,
        4 => a / b,
        5 => a.mul_add(b, constant),
        6 => a.min(b),
        7 => a.max(b),
        8 => a.abs().sqrt(),
        9 => a.floor() - b.ceil(),
        10 => -a + constant,
        11 => a.clamp(T::from_f64(-8.0), T::from_f64(100.0)),
        12 => a.ge(b).select(a, constant),
        _ => a.is_nan().select(b, a),
    }
}

pub fn elementwise(rng: &mut Rng, a: AnyTile, b: AnyTile) -> AnyTile {
    let a = a.number();
    let b = beside(a, b);
    match a.ty().is_float() {
        true => typed!(float a = a => on_floats(rng, a, b.cast()).into()),
        false => typed!(int a = a => on_ints(rng, a, b.cast()).into()),
    }
}

/// Mixes in every element of `b` where it can, so that a mistake in either shows.
pub fn mixed(a: AnyTile, b: AnyTile) -> AnyTile {
    let a = a.number();
    let b = beside(a, b);
    typed!(number a = a => (a + b.cast()).into())
}

pub fn converted(rng: &mut Rng, a: AnyTile) -> AnyTile {
    let mut to = Ty::ALL[rng.usize(..Ty::ALL.len())];
    if rng.u8(..4) > 0 {
        return a.convert(to);
    }
    // The bits of a NaN are the device's choice.
    let a = typed!(number a = a.number() => AnyTile::from(a.eq(a).select(a, scalar(1).cast())));
    while to.number() != to || to.scalar().bits() != a.ty().scalar().bits() {
        to = Ty::ALL[rng.usize(..Ty::ALL.len())];
    }
    a.bitcast(to)
}

/// `a` as numbers whose sums along `axis` are exact in any order.
fn summable(a: AnyTile, axis: usize) -> AnyTile {
    match a.ty().number() {
        Ty::F16 | Ty::Bf16 if a.dims()[axis] > 64 => a.small(Ty::F32),
        ty if ty.is_float() => a.small(ty),
        ty => a.convert(ty),
    }
}

#[device]
fn greatest_with_place(values: Tile<i32>, places: Tile<i32>, axis: usize) -> Tile<i32> {
    let identity = (scalar(i32::MIN), scalar(i32::MAX));
    let best = warptile::reduce((values, places), axis, identity, |a, b| {
        if a.0 > b.0 || a.0 == b.0 && a.1 < b.1 { a } else { b }
    });
    best.0 ^ best.1
}

/// A reduction or a scan. The result may be combined with `a` again, as softmax does.
pub fn folded(rng: &mut Rng, a: AnyTile, b: AnyTile) -> AnyTile {
    let axis = rng.usize(..a.dims().len());
    let result = match rng.u8(..12) {
        0..3 => typed!(number a = summable(a, axis) => a.sum(axis).into()),
        3 => typed!(number a = a.number() => a.reduce_max(axis).into()),
        4 => typed!(number a = a.number() => a.reduce_min(axis).into()),
        5 => typed!(number a = a.number() => a.argmax(axis).into()),
        6 => typed!(number a = a.number() => a.argmin(axis).into()),
        7 => (a.cast::<i32>() & 7).eq(1).any(axis).into(),
        8 => greatest_with_place(a.cast(), b.like(a).cast(), axis).into(),
        9 => a.cast::<u32>().scan_rev(axis, 0, |a, b| a ^ b).into(),
        _ => typed!(number a = summable(a, axis) => a.cumsum(axis).into()),
    };
    if rng.u8(..4) == 0 { result } else { mixed(a, result) }
}

/// The types that `mma` multiplies.
pub const FACTORS: [Ty; 10] =
    [Ty::I8, Ty::U8, Ty::F16, Ty::F16, Ty::Bf16, Ty::Tf32, Ty::F32, Ty::F64, Ty::E4M3, Ty::E5M2];

/// An accumulator for products of `factor`, made from `a`. An integer one may overflow.
pub fn accumulator(rng: &mut Rng, factor: Ty, a: AnyTile) -> AnyTile {
    let ty = match factor {
        Ty::I8 | Ty::U8 => Ty::I32,
        Ty::F16 | Ty::E4M3 | Ty::E5M2 if rng.u8(..4) == 0 => Ty::F16,
        Ty::F64 => Ty::F64,
        _ => Ty::F32,
    };
    match rng.bool() {
        true => AnyTile::from(Tile::<i32>::zeros(a.dims())).convert(ty),
        false if ty == Ty::I32 => a.convert(ty),
        false => a.small(ty),
    }
}

pub fn product(lhs: AnyTile, rhs: AnyTile, acc: AnyTile) -> AnyTile {
    match acc {
        AnyTile::I32(acc) => typed!([I8 U8] AnyTile(lhs) = lhs => mma(lhs, rhs.cast(), acc).into()),
        AnyTile::F64(acc) => mma(lhs.cast::<f64>(), rhs.cast(), acc).into(),
        AnyTile::F16(acc) => {
            typed!([F16 E4M3 E5M2] AnyTile(lhs) = lhs => mma(lhs, rhs.cast(), acc).into())
        }
        _ => typed!([F16 Bf16 Tf32 F32 E4M3 E5M2] AnyTile(lhs) = lhs => {
            mma(lhs, rhs.cast(), acc.cast::<f32>()).into()
        }),
    }
}

/// `a` times a matrix that is made from `b`, with both operands in registers.
pub fn multiplied(rng: &mut Rng, a: AnyTile, b: AnyTile) -> AnyTile {
    let factor = FACTORS[rng.usize(..FACTORS.len())];
    let mut shape = a.dims();
    shape.splice(..0, (shape.len() == 1).then_some(1));
    let (rank, columns) = (shape.len(), 1 << rng.u32(..=6));
    (shape[rank - 2], shape[rank - 1]) = (shape[rank - 2].min(128), shape[rank - 1].min(64));
    shape[0] = shape[0].min(if rank == 3 { 4 } else { 128 });
    let (mut right, mut sums) = (shape.clone(), shape.clone());
    (right[rank - 2], right[rank - 1], sums[rank - 1]) = (shape[rank - 1], columns, columns);
    let [lhs, rhs] = [a.fit(&shape), b.fit(&right)]
        .map(|side| if factor.is_float() { side.small(factor) } else { side.convert(factor) });
    product(lhs, rhs, accumulator(rng, factor, b.fit(&sums)))
}
