//! The product of FP8 matrices with an `f32` scale for each block.

use warptile::prelude::*;

use super::GemmElement;
use super::tiles::tile_for;
use crate::Result;
use crate::error::Check;

const BLOCK: usize = 128;

#[kernel]
fn multiply_blocks<T: GemmElement, U: Element>(
    c: &mut OutTile<U>,
    [a, b]: [View<T>; 2],
    [a_scales, b_scales]: [View<f32>; 2],
) {
    let ([rows, columns], [i, j]) = (c.shape(), c.index());
    let (a, b) = (a.tiles([rows, BLOCK]), b.tiles([BLOCK, columns]));
    let zeros = Tile::<f32>::zeros([rows, columns]);
    let mut acc = zeros;
    for k in 0..a.count(1) {
        let scales = a_scales.tiles([rows, 1]).tma(false).load([i, k])
            * b_scales.gather([k, j / (BLOCK / columns) as i32]);
        acc = mma(a.load([i, k]), b.load([k, j]), zeros).mul_add(scales, acc);
    }
    c.store(acc.cast());
}

/// `c = a * b`, where each 1 x 128 block of `a` and each 128 x 128 block of `b` has a scale.
///
/// Each operand is its elements and its scales. `a` has shape `[m, k]` and its scales `[m, k / 128]`.
/// `b` has shape `[k, n]` and its scales `[k / 128, n / 128]`. Those quotients are rounded up.
pub fn block_scaled_gemm<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    (a, a_scales): (&Tensor<T>, &Tensor<f32>),
    (b, b_scales): (&Tensor<T>, &Tensor<f32>),
) -> Result<()> {
    let check = Check("block_scaled_gemm");
    let ([m, k], [_, n]) = (check.sizes("a", a, ["m", "k"])?, check.sizes("b", b, ["k", "n"])?);
    check.shape("b", b, &[k, n])?;
    check.shape("a_scales", a_scales, &[m, k.div_ceil(BLOCK)])?;
    check.shape("b_scales", b_scales, &[k.div_ceil(BLOCK), n.div_ceil(BLOCK)])?;
    check.shape("c", c, &[m, n])?;
    // A step's own sums take as many registers as the accumulator.
    let tile = tile_for([m.min(64), n]);
    Ok(multiply_blocks(c.partition(tile).grouped(8), [a, b], [a_scales, b_scales])
        .launch(a.device())?)
}
