//! The thread-level version. A block has its rows of weights in registers before it waits.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::{Epilogue, Matvec};
use crate::Order;
use crate::numbers::{dot, rotate, silu, unpacked};
use crate::row_partition::{ADD, PLAIN_LOAD, RowPartition, at, warp_reduce};

/// # Safety
/// `weights` has `rows` in a group, and the outputs share its groups. The other tensors have the
/// shapes that [`Matvec`] asks for. The rows fit `partition`, which sets the threads, and the grid is
/// `[span, groups]`.
#[kernel(threads = 128, occupancy = 1)]
unsafe fn product<T: Float>(
    outputs: (Memory<T>, Option<[Memory<T>; 2]>),
    weights: &View<T>,
    (x, scales, epsilon): (View<T>, Option<View<T>>, Scalar<f32>),
    (residual, cos_sin, is_gated): (Option<View<T>>, Option<View<f32>>, bool),
    (rows, partition, order): (usize, RowPartition, Order),
) {
    order.begin();
    let [place, group, _] = block_id();
    let row_at = |row: usize| at(&weights.raw(), &[group, scalar(row as i32), place]);
    let weights: Vec<_> =
        (0..rows).map(|row| partition.load(row_at(row), 0.0, PLAIN_LOAD)).collect();
    order.wait();

    let start = residual.map(|residual| at(&residual.raw(), &[place]).load() as f32);
    let cos_sin =
        cos_sin.map(|cos_sin| [0, 1].map(|part| at(&cos_sin.raw(), &[scalar(part), place]).load()));
    let mut x = unpacked::<T>(&partition.load(x.as_ptr(), 0.0, PLAIN_LOAD));
    // The rows' sums, and then that of the squares.
    let mut parts = [scalar(0.0); 4];
    if let Some(scales) = &scales {
        parts[2] = warp_reduce([dot(&x, &x)], ADD);
        let scales = unpacked::<T>(&partition.load(scales.as_ptr(), 0.0, PLAIN_LOAD));
        x = x.iter().zip(scales).map(|(x, scale)| *x * scale).collect();
    }
    for (part, row) in parts.iter_mut().zip(&weights) {
        *part = warp_reduce([dot(&unpacked::<T>(row), &x)], ADD);
    }
    let parts = partition.gather(parts, [0.0; 4]);
    if warp_id() != 0 {
        return;
    }

    let mean = |sum: Scalar<f32>| sum.mul_add((partition.length() as f32).recip(), epsilon);
    let factor = scales.map_or(scalar(1.0), |_| mean(warp_reduce([parts[2]], ADD)).rsqrt());
    let acc: Vec<_> = parts[..rows].iter().map(|part| warp_reduce([*part], ADD) * factor).collect();
    let results = match (start, cos_sin) {
        (Some(start), _) => vec![acc[0] + start],
        (_, Some(cos_sin)) => rotate([acc[0], acc[1]], cos_sin).to_vec(),
        _ if is_gated => vec![silu(acc[0]) * acc[1]],
        _ => acc.clone(),
    };
    let (first, rest) = &outputs;
    let mut own = group;
    for (y, results) in
        [first].into_iter().chain(rest.iter().flatten()).zip([&results, &results, &acc])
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
    epilogue: Epilogue<'_, T>,
    order: Order,
) -> Option<Launch> {
    let [groups @ ..=65_535, rows, span @ ..0x4000_0000, _] = *weights.shape() else { return None };
    let partition = RowPartition::of(&[weights, x, scales.unwrap_or(x)], 4 / rows)?;
    let (first, rest) = outputs.split_first_mut()?;
    let outputs = (first, <&mut [_; 2]>::try_from(rest).ok().map(|rest| rest.each_mut()));
    let inputs = (x, scales, epsilon);
    // SAFETY: The shapes were checked and fit the partition. `finish` sets the threads, and checks the outputs.
    let launch = unsafe {
        product::<T>(outputs, weights, inputs, epilogue.arguments(), (rows, partition, order))
    };
    Some(partition.finish(launch, [span, groups]))
}
