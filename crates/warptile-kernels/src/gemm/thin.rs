//! The version for an output of a few rows or columns, whose operands TMA cannot read.
//!
//! Memory bounds it, so it leaves the tensor cores out. A block then needs only a few rows of the large
//! operand, and there are enough blocks with no split along K.

use warptile::Launch;
use warptile::prelude::*;

use super::GemmElement;
use super::epilogue::{Activation, Epilogue, FloatView, Terms};
use super::tiles::store;

/// The most rows or columns of the output.
const THINNEST: usize = 4;
/// The longest K that one block takes, unless there are blocks for half of the multiprocessors.
const LONE_DEPTH: usize = 1 << 16;

/// The operands have shapes `[m, k]` and `[n, k]`.
#[kernel]
fn thin_gemm<T: GemmElement, U: Element>(
    c: &mut OutTile<U>,
    [a, b]: [View<T>; 2],
    terms: Terms<Scalar<f32>, FloatView>,
    depth: usize,
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    let ([rows, columns], [i, j]) = (c.shape(), c.index());
    let (a, b) = (a.tiles([rows, depth]).tma(false), b.tiles([columns, depth]).tma(false));
    let mut acc = Tile::<f32>::zeros([rows, columns, depth]);
    for k in 0..a.count(1) {
        let left = a.load([i, k]).cast::<f32>().reshape([rows, 1, depth]);
        acc = left.mul_add(b.load([j, k]).cast::<f32>().reshape([1, columns, depth]), acc);
    }
    store(c, acc.sum(2), &terms, activation);
}

/// The launch, if this version suits the product.
pub fn launch<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    multiprocessors: usize,
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Option<Launch> {
    let (&[m @ (1..), n @ (1..)], &[_, k @ (1..)]) = (c.shape(), operands[0].shape()) else {
        return None;
    };
    let (short, long) = (m.min(n).next_power_of_two(), m.max(n));
    let is_dense = operands[usize::from(m <= n)].strides()[1] == 1;
    if short > THINNEST || !is_dense || k > LONE_DEPTH && 2 * long < multiprocessors {
        return None;
    }
    // More rows share the loads of the small operand, and fewer fill the GPU.
    let rows = 1 << (long / (2 * multiprocessors)).clamp(1, 4).ilog2();
    let products = if long < multiprocessors { 2048 } else { 8192 };
    let depth = (products / (short * rows)).min(k.next_power_of_two());
    let tile = if m <= n { [short, rows] } else { [rows, short] };
    let launch = thin_gemm(c.partition(tile), operands, epilogue.terms(), depth, activation);
    Some(launch.worker_warps(8))
}
