//! The product of FP4 matrices whose elements are scaled in blocks.

use warptile::ir::ScalarType;
use warptile::prelude::*;
use warptile::{Launch, f4e2m1fn, f8e4m3fn, f8e5m3fnu, f8e8m0fnu, raw};

use crate::Result;
use crate::error::Check;

/// The elements along K of each step.
const DEPTH: usize = 128;

/// A type of scales.
pub trait Scale: Element {
    /// How many elements share one.
    const BLOCK: usize;
}

/// As in MXFP4.
impl Scale for f8e8m0fnu {
    const BLOCK: usize = 32;
}

/// As in NVFP4.
impl Scale for f8e4m3fn {
    const BLOCK: usize = 16;
}

/// Only sm_107 has these.
impl Scale for f8e5m3fnu {
    const BLOCK: usize = 16;
}

#[kernel]
fn gemm_fp4<S: Scale, U: Element>(c: &mut OutTile<U>, bytes: [View<u8>; 2], scales: [View<S>; 2]) {
    let (shape, index): ([usize; 2], [_; 2]) = (c.shape(), c.index());
    let mut acc = Tile::<f32>::zeros(shape);
    for k in 0..bytes[0].tiles([shape[0], DEPTH / 2]).count(1) {
        let [(a, a_scales), (b, b_scales)] = [0, 1].map(|side| {
            let (rows, place) = (shape[side], [index[side], k]);
            let pairs =
                bytes[side].tiles([rows, DEPTH / 2]).load(place).reshape([rows * DEPTH / 2]);
            let scales = scales[side].tiles([rows, DEPTH / S::BLOCK]).load(place);
            (raw::unpack::<f4e2m1fn>(pairs).reshape([rows, DEPTH]), scales)
        });
        acc = raw::mmaf_scaled(a, b.transpose(), acc, a_scales, b_scales.transpose());
    }
    c.store(acc.cast::<U>());
}

/// The launch of `c = a * transpose(b)`, for FP4 operands. It needs sm_100 or later, or the interpreter.
///
/// Each operand is its elements and its scales. The elements have shape `[rows, k / 2]`: a byte holds
/// two, with the first in its low half. The scales have shape `[rows, k / S::BLOCK]`, rounded up.
pub fn scaled_gemm<S: Scale, U: Element>(
    c: &mut Tensor<U>,
    (a, a_scales): (&Tensor<u8>, &Tensor<S>),
    (b, b_scales): (&Tensor<u8>, &Tensor<S>),
) -> Result<Launch> {
    let check = Check("scaled_gemm");
    let ([m, half], [n, _]) =
        (check.sizes("a", a, ["m", "k / 2"])?, check.sizes("b", b, ["n", "k / 2"])?);
    check.shape("b", b, &[n, half])?;
    check.shape("a_scales", a_scales, &[m, half.div_ceil(S::BLOCK / 2)])?;
    check.shape("b_scales", b_scales, &[n, half.div_ceil(S::BLOCK / 2)])?;
    check.shape("c", c, &[m, n])?;
    // tileiras 13.4 takes a minute on a tile of 128 with f8e5m3fnu scales.
    let most = if S::TYPE == ScalarType::F8E5M3FNU { 64 } else { 128 };
    let tile = [m, n].map(|size| size.next_power_of_two().clamp(64, most));
    Ok(gemm_fp4(c.partition(tile).grouped(8), [a, b], [a_scales, b_scales]))
}
