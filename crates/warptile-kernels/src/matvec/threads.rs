//! The thread-level version. A block has its rows of weights in registers before it waits.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::{Ending, Matvec};
use crate::Order;
use crate::deal::{ADD, Deal, PLAINLY, at, in_warp};
use crate::numbers::{dot, rotate, silu, unpacked};

/// # Safety
/// `weights` has `rows` in a group, and the outputs share its groups. The other tensors have the
/// shapes that [`Matvec`] asks for. The rows fit `deal`, which sets the threads, and the grid is
/// `[span, groups]`.
#[kernel(threads = 128, occupancy = 1)]
unsafe fn product<T: Float>(
    outputs: (Memory<T>, Option<[Memory<T>; 2]>),
    weights: &View<T>,
    (x, scales, epsilon): (View<T>, Option<View<T>>, Scalar<f32>),
    (residual, turns, is_gated): (Option<View<T>>, Option<View<f32>>, bool),
    (rows, deal, order): (usize, Deal, Order),
) {
    order.begin();
    let [place, group, _] = block_id();
    let row_at = |row: usize| at(&weights.raw(), &[group, scalar(row as i32), place]);
    let weights: Vec<_> = (0..rows).map(|row| deal.load(row_at(row), 0.0, PLAINLY)).collect();
    order.wait();

    let start = residual.map(|residual| at(&residual.raw(), &[place]).load() as f32);
    let turns =
        turns.map(|turns| [0, 1].map(|part| at(&turns.raw(), &[scalar(part), place]).load()));
    let mut x = unpacked::<T>(&deal.load(x.as_ptr(), 0.0, PLAINLY));
    // The rows' sums, and then that of the squares.
    let mut parts = [scalar(0.0); 4];
    if let Some(scales) = &scales {
        parts[2] = in_warp([dot(&x, &x)], ADD);
        let scales = unpacked::<T>(&deal.load(scales.as_ptr(), 0.0, PLAINLY));
        x = x.iter().zip(scales).map(|(x, scale)| *x * scale).collect();
    }
    for (part, row) in parts.iter_mut().zip(&weights) {
        *part = in_warp([dot(&unpacked::<T>(row), &x)], ADD);
    }
    let parts = deal.gather(parts, [0.0; 4]);
    if warp_id() != 0 {
        return;
    }

    let mean = |sum: Scalar<f32>| sum.mul_add((deal.length() as f32).recip(), epsilon);
    let factor = scales.map_or(scalar(1.0), |_| mean(in_warp([parts[2]], ADD)).rsqrt());
    let sums: Vec<_> = parts[..rows].iter().map(|part| in_warp([*part], ADD) * factor).collect();
    let results = match (start, turns) {
        (Some(start), _) => vec![sums[0] + start],
        (_, Some(turns)) => rotate([sums[0], sums[1]], turns).to_vec(),
        _ if is_gated => vec![silu(sums[0]) * sums[1]],
        _ => sums.clone(),
    };
    let (first, rest) = &outputs;
    let mut own = group;
    for (y, results) in
        [first].into_iter().chain(rest.iter().flatten()).zip([&results, &results, &sums])
    {
        if (lane_id() == 0) & (own >= 0) & (own < y.size(0)) {
            for (row, result) in results.iter().enumerate() {
                at(y, &[own, scalar(row as i32), place]).store(result.cast::<T>());
            }
        }
        own -= y.size(0);
    }
}

/// The launch, if this version can do the product. The weights and the outputs are grouped.
pub fn launch<T: Float>(
    outputs: &mut [Tensor<T>],
    Matvec { weights, x, scales, epsilon }: Matvec<'_, T>,
    ending: Ending<'_, T>,
    order: Order,
) -> Option<Launch> {
    let [groups @ ..=65_535, rows, span @ ..0x4000_0000, _] = *weights.shape() else { return None };
    let deal = Deal::of(&[weights, x, scales.unwrap_or(x)], 4 / rows)?;
    let (first, rest) = outputs.split_first_mut()?;
    let outputs = (first, <&mut [_; 2]>::try_from(rest).ok().map(|rest| rest.each_mut()));
    let inputs = (x, scales, epsilon);
    // SAFETY: The shapes were checked and fit the deal. `finish` sets the threads, and checks the outputs.
    let launch =
        unsafe { product::<T>(outputs, weights, inputs, ending.arguments(), (rows, deal, order)) };
    Some(deal.finish(launch, [span, groups]))
}
