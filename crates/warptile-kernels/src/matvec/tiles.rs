//! The portable version.

use warptile::Launch;
use warptile::prelude::*;

use super::{Epilogue, Matvec};
use crate::Order;
use crate::numbers::{in_working_precision, rotate, silu};

/// How many results of a span one block computes.
const PLACES: usize = 4;

#[kernel]
fn product<T: Float, W: Float>(
    y: &mut OutTile<T>,
    weights: &View<T>,
    (x, scales, epsilon): (View<T>, Option<View<T>>, Scalar<f32>),
    (residual, cos_sin, is_gated): (Option<View<T>>, Option<View<f32>>, bool),
    (rows, width, order): (usize, usize, Order),
) {
    order.begin();
    order.wait();
    let ([group, _, place], shape) = (y.index(), [1, 1, PLACES]);
    let weights = weights.tiles([1, 1, PLACES, width]).tma(false);
    let along =
        |vector: &View<T>, k: Scalar<i32>| vector.tiles([width]).tma(false).load([k]).cast::<W>();
    let mut acc = vec![Tile::<W>::zeros([1, 1, PLACES, width]); rows];
    let mut squares = Tile::<W>::zeros([width]);
    for k in 0..weights.count(3) {
        let mut some = along(&x, k);
        if let Some(scales) = &scales {
            squares += some * some;
            some *= along(scales, k);
        }
        for (row, acc) in acc.iter_mut().enumerate() {
            *acc += weights.load((group, row as i32, place, k)).cast::<W>() * some;
        }
    }
    let mean = squares.sum(0) / x.size_i64(0).max(1).cast::<W>() + epsilon.cast::<W>();
    let factor = scales.map_or(scalar(W::from_f64(1.0)), |_| mean.rsqrt());
    let acc: Vec<_> = acc.iter().map(|acc| acc.sum(3).reshape(shape) * factor).collect();
    let results = match (residual, cos_sin) {
        (Some(start), _) => acc[0] + start.tiles([PLACES]).tma(false).load([place]).cast::<W>(),
        (_, Some(cos_sin)) => {
            let cos_sin =
                [0, 1].map(|part| cos_sin.tiles([1, PLACES]).tma(false).load((part, place)));
            let [first, second] = rotate([acc[0], acc[1]], cos_sin.map(Tile::cast));
            first.cat(second, 1)
        }
        _ if is_gated => silu(acc[0]) * acc[1],
        _ => acc[1..].iter().fold(acc[0], |all, row| all.cat(*row, 1)),
    };
    y.tma(false).store(results.cast());
}

/// The weights and `y` are grouped.
pub fn launch<T: Float>(
    y: &mut Tensor<T>,
    Matvec { weights, x, scales, epsilon }: Matvec<'_, T>,
    epilogue: Epilogue<'_, T>,
    order: Order,
) -> Launch {
    let sizes = (weights.shape()[1], x.len().next_power_of_two().min(1024), order);
    let y = y.partition([1, y.shape()[1], PLACES]);
    in_working_precision!(product::<T>(
        y,
        weights,
        (x, scales, epsilon),
        epilogue.arguments(),
        sizes
    ))
}
