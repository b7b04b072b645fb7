//! Kernels that read an element's neighbours, or move it. A tiling is the rows and the columns,
//! and for the convolution also the step along the input's channels.

use warptile::Result;
use warptile::prelude::*;

use super::problem::{HALF, Output, SINGLE, input};
use super::{Plain, Problem, Size};

pub const KERNELS: &[Plain] = &[
    Plain {
        name: "stencil",
        tilings: &[[8, 128, 1], [4, 256, 1], [32, 64, 1]],
        problem: stencil_problem,
    },
    Plain {
        name: "convolution",
        tilings: &[[128, 128, 64], [64, 128, 64], [256, 128, 64]],
        problem: convolution_problem,
    },
    Plain {
        name: "transpose",
        tilings: &[[64, 64, 1], [128, 128, 1], [32, 128, 1]],
        problem: transpose_problem,
    },
];

/// The five-point Laplacian, with zeros around the edge.
#[kernel]
fn stencil(y: &mut OutTile<f32>, x: &View<f32>) {
    let ([bm, bn], [i, j]) = (y.shape(), y.index());
    let rows = (i * bm as i32 + Tile::iota(bm)).reshape([bm, 1]);
    let columns = j * bn as i32 + Tile::iota(bn);
    let vertical = x.gather([rows - 1, columns]) + x.gather([rows + 1, columns]);
    let horizontal = x.gather([rows, columns - 1]) + x.gather([rows, columns + 1]);
    y.store(vertical + horizontal - 4.0 * x.load_like(y));
}

fn stencil_problem(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [rows, columns] = size.pick([[37, 131], [36, 272], [8192, 4096]]);
    let ((x, host), y) = (input(device, 1, shape)?, device.zeros(shape)?);
    let exact = move |at: usize| {
        let (i, j) = (at / columns, at % columns);
        let around = [[i.wrapping_sub(1), j], [i + 1, j], [i, j.wrapping_sub(1)], [i, j + 1]];
        let inside = around.into_iter().filter(|[i, j]| *i < rows && *j < columns);
        inside.map(|place| host.at(place)).sum::<f32>() - 4.0 * host.at([i, j])
    };
    let outputs = [Output::elements(&y, SINGLE, exact) as _];
    Problem::new(outputs, move |[bm, bn, _]| stencil(y.clone().partition([bm, bn]), &x))
}

/// A 3 x 3 convolution with zero padding, as an implicit GEMM. `x` is images, rows, columns and
/// channels. `weights` is taps, channels and filters, and `y` has a row for each pixel.
#[kernel]
fn convolution(y: &mut OutTile<bf16>, x: &View<bf16>, weights: &View<bf16>, bk: usize) {
    let ([bm, bn], [i, j]) = (y.shape(), y.index());
    let pixels = (i * bm as i32 + Tile::iota(bm)).reshape([bm, 1]);
    let (lines, column) = (pixels / x.size(2), pixels % x.size(2));
    let (image, row) = (lines / x.size(1), lines % x.size(1));
    let weights = weights.tiles([1, bk, bn]);
    let mut acc = Tile::<f32>::zeros([bm, bn]);
    for step in 0..9 * weights.count(1) {
        let (tap, k) = (step % 9, step / 9);
        let channels = k * bk as i32 + Tile::iota(bk);
        let patch = x.gather([image, row + tap / 3 - 1, column + tap % 3 - 1, channels]);
        acc = mma(patch, weights.load([tap, k, j]).reshape([bk, bn]), acc);
    }
    y.store(acc.cast());
}

fn convolution_problem(device: &Device, size: Size) -> Result<Problem> {
    let shape @ [images, height, width, channels] =
        size.pick([[2, 7, 11, 13], [2, 5, 7, 80], [32, 56, 56, 256]]);
    let (pixels, filters) = (images * height * width, size.pick([19, 16, 256]));
    let ((x, host), y) = (input(device, 1, shape)?, device.zeros([pixels, filters])?);
    let (weights, taps) = input(device, 2, [9, channels, filters])?;
    let exact = move |at: usize| {
        let (pixel, filter) = (at / filters, at % filters);
        let (image, row, column) = (pixel / width / height, pixel / width % height, pixel % width);
        let term = |tap: usize, channel| {
            let (i, j) = ((row + tap / 3).wrapping_sub(1), (column + tap % 3).wrapping_sub(1));
            let value = if i < height && j < width { host.at([image, i, j, channel]) } else { 0.0 };
            value * taps.at([tap, channel, filter])
        };
        (0..9 * channels).map(|step| term(step % 9, step / 9)).sum()
    };
    Problem::new([Output::elements(&y, HALF, exact) as _], move |[bm, bn, bk]| {
        convolution(y.clone().partition([bm, bn]), &x, &weights, bk)
    })
}

#[kernel]
fn transpose(y: &mut OutTile<bf16>, x: &View<bf16>) {
    let ([bm, bn], [i, j]) = (y.shape(), y.index());
    y.store(x.tiles([bn, bm]).load([j, i]).transpose());
}

fn transpose_problem(device: &Device, size: Size) -> Result<Problem> {
    let [rows, columns] = size.pick([[133, 71], [144, 272], [8192, 8192]]);
    let ((x, host), y) = (input(device, 1, [columns, rows])?, device.zeros([rows, columns])?);
    let outputs = [Output::elements(&y, 0.0, move |at| host.at([at % columns, at / columns])) as _];
    Problem::new(outputs, move |[bm, bn, _]| transpose(y.clone().partition([bm, bn]), &x))
}
