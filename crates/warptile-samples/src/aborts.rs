//! Valid kernels on which some assemblers abort, each beside neighbours that all compile.

use warptile_tile_ir::{Direction, Literal, Op, Rounding, ScalarType};

use crate::K;

/// An `mmaf_scaled` of FP8, with a scale for each 32 elements of depth.
pub fn scaled_product(k: &K, [m, n, depth]: [usize; 3]) {
    let (blocks, result) = (depth / 32, format!("{m}x{n}xf32"));
    let [lhs, rhs, acc, lhs_scale, rhs_scale] = [
        format!("{m}x{depth}xf8E4M3FN"),
        format!("{depth}x{n}xf8E4M3FN"),
        result.clone(),
        format!("{m}x{blocks}xf8E8M0FNU"),
        format!("{blocks}x{n}xf8E8M0FNU"),
    ]
    .map(|ty| k.input(&ty));
    k.kept(Op::MmaFScaled { lhs, rhs, acc, lhs_scale, rhs_scale }, &[&result]);
}

/// The running sums along `axis` of twice a product of `operand`s.
pub fn scanned_product(k: &K, [m, n]: [usize; 2], operand: &str, axis: usize) {
    let add = |lhs, rhs, ty: &str| {
        k.value(Op::AddF { rounding: Rounding::NearestEven, flush_to_zero: false, lhs, rhs }, ty)
    };
    let result = format!("{m}x{n}xf32");
    let [lhs, rhs] =
        [format!("{m}x32x{operand}"), format!("32x{n}x{operand}")].map(|ty| k.input(&ty));
    let product =
        k.value(Op::MmaF { fast_acc: false, lhs, rhs, acc: k.constant(&result, &[0]) }, &result);
    let sources = [add(product, product, &result)].into();
    let body = k.region(&["f32"; 2], |it| Op::Yield { values: [add(it[0], it[1], "f32")].into() });
    let identities = [Literal { ty: ScalarType::F32, bits: 0 }].into();
    k.kept(Op::Scan { axis, direction: Direction::Forward, identities, sources, body }, &[&result]);
}
