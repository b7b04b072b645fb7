//! The portable version.

use warptile::Launch;
use warptile::prelude::*;

use super::{Ending, Matvec};
use crate::Order;
use crate::numbers::{silu, turn};

/// The places along a group that one block takes.
const PLACES: usize = 4;

#[kernel]
fn product<T: Float>(
    y: &mut OutTile<T>,
    weights: &View<T>,
    (x, scales, epsilon): (View<T>, Option<View<T>>, Scalar<f32>),
    (residual, turns, is_gated): (Option<View<T>>, Option<View<f32>>, bool),
    (rows, width, order): (usize, usize, Order),
) {
    order.begin();
    order.wait();
    let ([group, _, place], shape) = (y.index(), [1, 1, PLACES]);
    let weights = weights.tiles([1, 1, PLACES, width]).tma(false);
    let along =
        |vector: &View<T>, k: Scalar<i32>| vector.tiles([width]).tma(false).load([k]) as f32;
    let mut sums = vec![Tile::<f32>::zeros([1, 1, PLACES, width]); rows];
    let mut squares = Tile::<f32>::zeros([width]);
    for k in 0..weights.count(3) {
        let mut some = along(&x, k);
        if let Some(scales) = &scales {
            squares += some * some;
            some *= along(scales, k);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            *sums += weights.load((group, row as i32, place, k)) as f32 * some;
        }
    }
    let mean = squares.sum(0) / x.size_i64(0).max(1) as f32 + epsilon;
    let factor = scales.map_or(scalar(1.0), |_| mean.rsqrt());
    let sums: Vec<_> = sums.iter().map(|sums| sums.sum(3).reshape(shape) * factor).collect();
    let results = match (residual, turns) {
        (Some(start), _) => sums[0] + start.tiles([PLACES]).tma(false).load([place]) as f32,
        (_, Some(turns)) => {
            let turns = [0, 1].map(|part| turns.tiles([1, PLACES]).tma(false).load((part, place)));
            let [first, second] = turn([sums[0], sums[1]], turns);
            first.cat(second, 1)
        }
        _ if is_gated => silu(sums[0]) * sums[1],
        _ => sums[1..].iter().fold(sums[0], |all, row| all.cat(*row, 1)),
    };
    y.tma(false).store(results.cast());
}

/// The weights and `y` are grouped.
pub fn launch<T: Float>(
    y: &mut Tensor<T>,
    Matvec { weights, x, scales, epsilon }: Matvec<'_, T>,
    ending: Ending<'_, T>,
    order: Order,
) -> Launch {
    let sizes = (weights.shape()[1], x.len().next_power_of_two().min(1024), order);
    let y = y.partition([1, y.shape()[1], PLACES]);
    product(y, weights, (x, scales, epsilon), ending.arguments(), sizes)
}
