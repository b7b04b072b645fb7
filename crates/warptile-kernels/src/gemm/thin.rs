//! The version for an output of a few rows or columns, whose operands TMA cannot read.
//!
//! Memory bounds it, so it leaves the tensor cores out. A block then needs only a few rows of the large
//! operand, and there are mostly enough blocks with no split along K.

use warptile::prelude::*;
use warptile::{Backend, Launch};

use super::GemmElement;
use super::epilogue::{Activation, Epilogue, FloatView, Terms};
use super::tiles::{share, store};
use crate::views::{ending_in, last};

/// The most rows or columns of the output.
const THINNEST: usize = 4;
/// From this K on, a product with fewer rows than there are multiprocessors is split, into at least so many parts.
const SPLIT_DEPTH: usize = 1 << 14;
const LEAST_PARTS: usize = 8;
/// The products of a block in each step.
const PRODUCTS: usize = 4096;

/// If `c` has three axes, each of its matrices is the product over its share of K.
#[kernel]
fn thin_gemm<T: GemmElement, U: Element>(
    c: &mut OutTile<U>,
    [a, b]: [View<T>; 2],
    terms: Terms<Scalar<f32>, FloatView>,
    depth: usize,
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    let ([rows, columns], [i, j]) = (last(&c.dims()), last(&c.indices()));
    let (a, b) = (a.tiles([rows, depth]).tma(false), b.tiles([columns, depth]).tma(false));
    let mut acc = Tile::<f32>::zeros([rows, columns, depth]);
    let [start, end] = match c.dims().len() {
        3 => share(c, a.count(1)),
        _ => [scalar(0), a.count(1) as u32],
    };
    for k in start..end {
        let left = a.load((i, k)).cast::<f32>().reshape([rows, 1, depth]);
        acc = left.mul_add(b.load((j, k)).cast::<f32>().reshape([1, columns, depth]), acc);
    }
    store(c, acc.sum(2), &terms, activation);
}

/// Into how many parts along K a product of this size is best split.
pub fn parts(size: [usize; 2], depth: usize, multiprocessors: usize) -> usize {
    match size[0].max(size[1]) {
        long if long >= multiprocessors || depth < SPLIT_DEPTH => 1,
        long => (depth / PRODUCTS).min(4 * multiprocessors / long).max(LEAST_PARTS),
    }
}

/// Whether this version suits a product of this size. The operands have shapes `[m, k]` and `[n, k]`.
pub fn suits<T: Element>(size: &[usize], operands: [&Tensor<T>; 2]) -> bool {
    let (&[m @ (1..), n @ (1..)], &[_, k @ (1..)]) = (size, operands[0].shape()) else {
        return false;
    };
    let (short, long) = (m.min(n), m.max(n));
    // With more than two products for each element, the tensor cores keep up better with a large matrix.
    let thinnest = if long * k < 1 << 23 { THINNEST } else { THINNEST / 2 };
    short <= thinnest && operands[usize::from(m <= n)].strides()[1] == 1
}

/// `c` may have a matrix for each of the [`parts`].
pub fn launch<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    operands: [&Tensor<T>; 2],
    multiprocessors: usize,
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Launch {
    let ([m, n], [k]) = (last(c.shape()), last(operands[0].shape()));
    let (short, long) = (m.min(n).next_power_of_two(), c.len() / m.min(n));
    // More rows share the loads of the small operand, and fewer fill the GPU.
    let rows = 1 << (long / (2 * multiprocessors)).clamp(1, 4).ilog2();
    let products = if short == THINNEST && c.shape().len() == 2 { 2 * PRODUCTS } else { PRODUCTS };
    let depth = (products / (short * rows)).min(k.next_power_of_two());
    let tile =
        ending_in(&vec![1; c.shape().len()], if m <= n { [short, rows] } else { [rows, short] });
    let launch = thin_gemm(c.partition(tile), operands, epilogue.terms(), depth, activation);
    launch.worker_warps(8).backend(Backend::Native)
}
