//! Attention, against a plain loop.

use warptile::prelude::*;
use warptile_kernels::{Attention, Half};

use super::{assert_only_the_view_was_written, padded, versions};
use crate::Case;
use crate::random::normal;

/// What one query gives, with the usual scale, from the rows of the keys and values that it sees.
pub fn reference_row<T: Copy + Into<f32>>(query: &[T], keys: &[T], values: &[T]) -> Vec<f32> {
    let (size, query) = (query.len(), query.iter().map(|q| (*q).into()).collect::<Vec<f32>>());
    let score = |key: &[T]| {
        query.iter().zip(key).map(|(q, k)| q * (*k).into()).sum::<f32>() / (size as f32).sqrt()
    };
    let scores: Vec<f32> = keys.chunks(size).map(score).collect();
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = scores.iter().map(|score| (score - top).exp()).sum();
    let mut sums = vec![0.0; size];
    for (score, value) in scores.iter().zip(values.chunks(size)) {
        let weight = (score - top).exp() / total;
        sums.iter_mut().zip(value).for_each(|(sum, value)| *sum += weight * (*value).into());
    }
    sums
}

/// The sizes are the batch, the heads of queries and of keys, the queries, the keys and the head size.
fn attention<T: Half + Into<f32>>(sizes: [usize; 6], is_causal: bool) -> Vec<Case> {
    let [batch, heads, shared, m, n, size] = sizes;
    let name = format!(
        "attention::{}::{batch}x{heads}x{shared}x{m}x{n}x{size}{}",
        T::TYPE,
        if is_causal { "_causal" } else { "" }
    );
    versions(&name, n > 0 && size <= 128, move |rig, run| {
        let shapes = [[batch, heads, m, size], [batch, shared, n, size]];
        let [q, mut k, v] = [(1, 0), (2, 1), (3, 1)]
            .map(|(seed, which)| normal::<T>(seed, shapes[which].iter().product()));
        // A few keys stand out, so that a row's greatest score jumps along the way.
        k.chunks_mut(size)
            .step_by(97)
            .flatten()
            .for_each(|key| *key = T::from_f64(key.to_f64() * 8.0));
        let stored =
            |values: &[T], which: usize| padded(rig, &shapes[which], &[0, 2, 1, 3], 0, values);
        let ([queries, _], [keys, _], [values, _], mut out) =
            (stored(&q, 0)?, stored(&k, 1)?, stored(&v, 1)?, stored(&q, 0)?);
        run(&mut |gpu| {
            // SAFETY: It is launched as it is.
            unsafe {
                Attention::new(&queries, &keys, &values)
                    .causal(is_causal)
                    .into_launch(gpu, &mut out[0])
            }
            .unwrap()
        })?;
        for (row, (found, query)) in out[0].to_vec()?.chunks(size).zip(q.chunks(size)).enumerate() {
            let first = row / m / (heads / shared) * n * size;
            let seen = first
                ..first + size * if is_causal { (row % m + 1 + n).saturating_sub(m) } else { n };
            for (found, exact) in found.iter().zip(reference_row(query, &k[seen.clone()], &v[seen]))
            {
                assert!(
                    ((*found).into() - exact).abs() < 0.01 + exact.abs() / 100.0,
                    "row {row} has {found:?}, not {exact}"
                );
            }
        }
        assert_only_the_view_was_written(&out)
    })
}

pub(super) fn cases() -> Vec<Case> {
    let cases = [
        attention::<bf16>([1, 1, 1, 1, 1, 64], false),
        attention::<bf16>([1, 2, 1, 3, 0, 64], false),
        attention::<bf16>([1, 4, 2, 200, 300, 128], false),
        attention::<f16>([2, 2, 2, 100, 256, 64], false),
        attention::<bf16>([1, 3, 1, 300, 300, 128], true),
        attention::<f16>([2, 1, 1, 130, 333, 64], true),
        attention::<bf16>([1, 2, 2, 290, 140, 64], true),
        attention::<bf16>([1, 2, 1, 20, 50, 40], true),
        attention::<f16>([1, 2, 1, 200, 260, 96], false),
        attention::<bf16>([1, 1, 1, 140, 140, 72], true),
    ];
    cases.into_iter().flatten().collect()
}
