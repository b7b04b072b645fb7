//! The portable version, and the sum of a product that was split along K.

use warptile::prelude::*;
use warptile::{Launch, raw};

use super::epilogue::{self, Activation, Epilogue, FloatView, Terms, with_view};
use super::{Accumulation, GemmElement};
use crate::Order;
use crate::views::{ending_in, last, widest_tile};

/// The bytes along K of each step.
pub const STEP_BYTES: usize = 128;

/// The tile at `index` of a matrix, or of matrix `batch` in a batch of them.
fn load_matrix<T: Element, I: Int, J: Int>(
    x: &View<T>,
    [rows, columns]: [usize; 2],
    batch: Scalar<i32>,
    (i, j): (Scalar<I>, Scalar<J>),
) -> Tile<T> {
    match x.rank() {
        2 => x.tiles([rows, columns]).load((i, j)),
        _ => x.tiles([1, rows, columns]).load((batch, i, j)).reshape([rows, columns]),
    }
}

pub fn store<U: Element>(
    c: &mut OutTile<U>,
    acc: Tile<f32>,
    terms: &Terms<Scalar<f32>, FloatView>,
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    let load = |number: usize| with_view!(&terms.1[number].0, |view| view.load_like(c));
    let finished = epilogue::apply(acc.reshape(c.dims()), terms, activation, load);
    c.store(finished.cast::<U>());
}

/// The first of the `steps` along K that go into this block's matrix of `c`, and the one after the last.
pub fn share<U: Element>(c: &OutTile<U>, steps: Scalar<i32>) -> [Scalar<u32>; 2] {
    let [steps, parts, part] = [steps, c.size(0), c.indices()[0]].map(|it| it.cast::<u32>());
    let each = steps.div_ceil(parts);
    [part * each, ((part + 1) * each).min(steps)]
}

/// With `is_split`, each matrix of `c` is the product over its share of K.
#[kernel]
fn gemm<T: GemmElement, U: Element>(
    c: &mut OutTile<U>,
    a: &View<T>,
    b: &View<T>,
    terms: Terms<Scalar<f32>, FloatView>,
    (accumulation, is_split, order): (Accumulation, bool, Order),
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    order.wait();
    let ([rows, columns], [i, j], batch) = (last(&c.dims()), last(&c.indices()), c.indices()[0]);
    let depth = STEP_BYTES / T::TYPE.bytes();
    let steps = a.tiles(ending_in(&vec![1; a.rank()], [rows, depth])).count(a.rank() - 1);
    let multiply = |left: Tile<T>, right: Tile<T>, acc| match accumulation {
        Accumulation::Tf32 => mma(left.cast::<warptile::tf32>(), right.cast(), acc),
        _ => raw::mmaf(left, right, acc, accumulation == Accumulation::Fast),
    };
    let mut acc = Tile::<f32>::zeros([rows, columns]);
    if is_split {
        let [start, end] = share(c, steps);
        for k in start..end {
            let left = load_matrix(a, [rows, depth], batch, (i, k));
            acc = multiply(left, load_matrix(b, [depth, columns], batch, (k, j)), acc);
        }
    } else {
        for k in 0..steps {
            let left = load_matrix(a, [rows, depth], batch, (i, k));
            acc = multiply(left, load_matrix(b, [depth, columns], batch, (k, j)), acc);
        }
    }
    store(c, acc, &terms, activation);
}

/// The tile of a product of this size.
pub fn tile_for(size: [usize; 2]) -> [usize; 2] {
    size.map(|size| size.next_power_of_two().clamp(16, 128))
}

pub fn launch<T: GemmElement, U: Element>(
    c: &mut Tensor<U>,
    [a, b]: [&Tensor<T>; 2],
    options: (Accumulation, bool, Order),
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Launch {
    let (size, [depth]) = (last(c.shape()), last(a.shape()));
    // With one large block on a multiprocessor, nothing hides its prologue and epilogue. A long K repays that.
    let is_large = T::TYPE.bits() <= 16
        && depth >= 4096
        && c.len() >= 1 << 24
        && size.iter().all(|size| *size >= 256);
    let tile =
        ending_in(&vec![1; c.shape().len()], if is_large { [128, 256] } else { tile_for(size) });
    let launch = gemm(c.partition(tile).grouped(8), a, b, epilogue.terms(), options, activation);
    if is_large { launch.occupancy(1).worker_warps(8) } else { launch.occupancy(2) }
}

#[kernel]
fn add_parts<U: Element>(
    c: &mut OutTile<U>,
    parts: &View<f32>,
    terms: Terms<Scalar<f32>, FloatView>,
    (at_once, order): (usize, Order),
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
) {
    order.wait();
    let ([rows, columns], [i, j]) = (c.shape(), c.index());
    let parts = parts.tiles([at_once, rows, columns]);
    let mut acc = Tile::<f32>::zeros([at_once, rows, columns]);
    for some in 0..parts.count(0) {
        acc += parts.load([some, i, j]);
    }
    store(c, acc.sum(0), &terms, activation);
}

/// The launch that writes the sum of `parts` to `c`. It adds them in a fixed order.
pub fn finish<U: Element>(
    c: &mut Tensor<U>,
    (parts, order): (&Tensor<f32>, Order),
    (epilogue, activation): (&Epilogue, impl Activation),
) -> Launch {
    let (at_once, elements) = if parts.shape()[0] <= 16 { (4, 512) } else { (32, 128) };
    let tile = widest_tile(c.shape(), elements);
    add_parts(c.partition(tile), parts, epilogue.terms(), (at_once, order), activation)
}
