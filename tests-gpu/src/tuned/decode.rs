//! Decode attention, and a whole layer's step, against plain loops.

use warptile::prelude::*;
use warptile_kernels::{DecodeAttention, Order, Result};

use super::attention::reference_row;
use super::matvec::matvec;
use super::rows::{rms_norm, rope, swiglu};
use super::{assert_only_the_view_was_written, case, is_near, padded, widened};
use crate::layer::{Layer, SMALL, Shape};
use crate::random::normal;
use crate::{Case, Need, Rig};

/// What one step of `layer` gives.
pub fn reference_step(layer: &Layer, shape: Shape) -> Result<Vec<f32>> {
    let Shape { heads: [heads, shared], head_size, inner, context } = shape;
    let weights = |which: usize| layer.weights[which].to_vec().map(|values| widened(&values));
    let add = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>();
    let input = widened(&layer.input.to_vec()?);

    let normed = rms_norm(&input, &weights(0)?);
    let projected = matvec(&weights(2)?, &normed);
    let (unrotated, value) = projected.split_at((heads + shared) * head_size);
    let rotated = rope(unrotated, &layer.cos_sin.to_vec()?);
    let (queries, key) = rotated.split_at(heads * head_size);
    let [mut keys, mut values] =
        [widened(&layer.cache[0].to_vec()?), widened(&layer.cache[1].to_vec()?)];
    keys[(context - 1) * key.len()..].copy_from_slice(key);
    values[(context - 1) * key.len()..].copy_from_slice(value);
    let attended = queries.chunks(head_size).enumerate().flat_map(|(head, query)| {
        let of_head = |all: &[f32]| {
            all.chunks(head_size)
                .skip(head / (heads / shared))
                .step_by(shared)
                .flatten()
                .copied()
                .collect::<Vec<_>>()
        };
        reference_row(query, &of_head(&keys), &of_head(&values))
    });
    let middle = add(&input, &matvec(&weights(3)?, &attended.collect::<Vec<_>>()));

    let raised = matvec(&weights(4)?, &rms_norm(&middle, &weights(1)?));
    Ok(add(&middle, &matvec(&weights(5)?, &swiglu(&raised[..inner], &raised[inner..]))))
}

/// With one token of context, a stale key or value would spoil the whole result.
const FIRST_TOKEN: Shape = Shape { heads: [8, 2], head_size: 64, inner: 256, context: 1 };

fn a_layer_steps(rig: &Rig, shape: Shape, overlaps: bool) -> Result<()> {
    let mut layer = Layer::new(&rig.device, shape)?;
    let exact = reference_step(&layer, shape)?;
    rig.device.try_capture(|| layer.step(overlaps))?.launch(&rig.device)?;
    assert!(is_near(&widened(&layer.output.to_vec()?), &exact, 0.02));
    Ok(())
}

fn attends(rig: &Rig, [batch, heads, shared, keys, size]: [usize; 5], order: Order) -> Result<()> {
    let shapes = [vec![batch, heads, size], vec![batch, shared, keys, size]];
    let [q, k, v] = [(1, 0), (2, 1), (3, 1)]
        .map(|(seed, which)| normal::<bf16>(seed, shapes[which].iter().product()));
    let cached = |values| padded(rig, &shapes[1], &[0, 2, 1, 3], 0, values);
    let mut out = padded(rig, &shapes[0], &[0, 1, 2], 0, &q)?;
    let inputs = [&rig.device.tensor(&shapes[0], &q)?, &cached(&k)?[0], &cached(&v)?[0]];
    let mut decoder = DecodeAttention::new(&rig.device, [batch, heads, size], keys + 200)?;
    rig.device.synchronize()?;
    decoder.run(&mut out[0], inputs, order)?;
    for (row, (found, query)) in
        widened(&out[0].to_vec()?).chunks(size).zip(q.chunks(size)).enumerate()
    {
        let seen =
            |all: &[bf16]| all[row / (heads / shared) * keys * size..][..keys * size].to_vec();
        assert!(
            is_near(found, &reference_row(query, &seen(&k), &seen(&v)), 0.01),
            "row {row} is wrong"
        );
    }
    Ok(assert_only_the_view_was_written(&out)?)
}

pub(super) fn cases() -> Vec<Case> {
    let sizes = [
        [1, 1, 1, 1, 8],
        [1, 2, 1, 0, 64],
        [2, 6, 2, 300, 40],
        [1, 20, 1, 4200, 16],
        [1, 1, 1, 1, 128],
        [2, 6, 2, 301, 128],
        [1, 8, 1, 4200, 64],
        [1, 2, 1, 16_500, 40],
    ];
    let attending = |group: &str, sizes: [usize; 5], order| {
        let name = sizes.map(|size| size.to_string()).join("x");
        case(&format!("{group}::{name}"), move |rig| attends(rig, sizes, order))
    };
    let attention = sizes.map(|sizes| attending("decode", sizes, Order::SERIAL));
    // SAFETY: `attends` waits for all earlier work, so no kernel writes the keys or the values.
    let early = unsafe { Order::overlapped() };
    let hopper = Need::Gpu(warptile::target::Arch::SM_90);
    let dependent = sizes.map(|sizes| attending("decode::overlapped", sizes, early).needs(hopper));
    let overlapped = [("small", SMALL), ("first_token", FIRST_TOKEN)].map(|(name, shape)| {
        case(&format!("layer::overlapped::{name}"), move |rig| a_layer_steps(rig, shape, true))
            .needs(hopper)
    });
    let serial = case("layer::serial", |rig| a_layer_steps(rig, SMALL, false));
    attention.into_iter().chain(dependent).chain(overlapped).chain([serial]).collect()
}
