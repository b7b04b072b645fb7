//! The cookbook's kernels, on ragged inputs.

use warptile::Result;
use warptile::prelude::*;

use crate::kernels::{
    compact::compact, convolution::convolution, cross_entropy::cross_entropy, kv_append::kv_append,
    recurrence::recurrence, top_p::top_p,
};
use crate::random::normal;
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(cross_entropy_matches::<f32>),
        case!(cross_entropy_matches::<bf16>),
        case!(kv_append_fills_the_named_slots),
        case!(compaction_keeps_the_order),
        case!(the_recurrence_matches),
        case!(top_p_draws_from_the_nucleus),
        case!(convolution_matches),
    ]
}

fn random<T: Float>(rig: &Rig, seed: u64, shape: &[usize]) -> Result<(Tensor<T>, Vec<f64>)> {
    let values = normal::<T>(seed, shape.iter().product());
    Ok((rig.device.tensor(shape, &values)?, values.into_iter().map(T::to_f64).collect()))
}

#[track_caller]
fn assert_near<T: Float>(found: T, expected: f64) {
    let tolerance = if T::TYPE.bits() == 16 { 1e-2 } else { 1e-4 };
    let found = found.to_f64();
    assert!(
        (found - expected).abs() <= tolerance * (expected.abs() + 0.1),
        "{found}, not {expected}"
    );
}

fn cross_entropy_matches<T: Float>(rig: &Rig) -> Result<()> {
    for (rows, columns, tile) in [(5, 1001, [2, 128]), (3, 4104, [1, 1024])] {
        let (mut logits, x) = random::<T>(rig, 1, &[rows, columns])?;
        let label = |row: usize| (row * 333 + columns - 1) % columns;
        let (labels, mut loss) =
            (rig.tensor(&[rows], |row| label(row) as i32)?, rig.device.empty([rows])?);
        rig.run(|| {
            cross_entropy(loss.partition([tile[0]]), logits.partition(tile).whole(1), &labels)
        })?;
        let (loss, gradient) = (loss.to_vec()?, logits.to_vec()?);
        for (row, x) in x.chunks(columns).enumerate() {
            let total: f64 = x.iter().map(|it| it.exp()).sum();
            assert_near(loss[row], total.ln() - x[label(row)]);
            for (at, x) in x.iter().enumerate() {
                assert_near(
                    gradient[row * columns + at],
                    x.exp() / total - f64::from(at == label(row)),
                );
            }
        }
    }
    Ok(())
}

fn kv_append_fills_the_named_slots(rig: &Rig) -> Result<()> {
    for width in [37, 192] {
        let (slots, cache) = ([4, -1, 0, 6, i32::MAX, 5], rig.tensor(&[6, 2, width], |_| -1i16)?);
        let [keys, values] = [0, 2000].map(|first| rig.tensor(&[6, width], |at| first + at as i16));
        let (keys, values, places) = (keys?, values?, rig.device.tensor([6], &slots)?);
        let (mut k, mut v) = (cache.select(1, 0)?, cache.select(1, 1)?);
        rig.run(|| kv_append([&mut k, &mut v], [&keys, &values], &places, 128).grid([7, 1, 1]))?;
        for (at, found) in cache.to_vec()?.into_iter().enumerate() {
            let token = slots.iter().position(|slot| *slot as usize == at / width / 2);
            let expected = token.map(|token| at / width % 2 * 2000 + token * width + at % width);
            assert_eq!(found, expected.map_or(-1, |it| it as i16), "at {at}");
        }
    }
    Ok(())
}

fn compaction_keeps_the_order(rig: &Rig) -> Result<()> {
    let (x, host) = random::<f32>(rig, 2, &[5, 333])?;
    let (mut counts, mut kept) = (rig.device.empty([5])?, rig.device.zeros([5, 333])?);
    rig.run(|| compact(counts.partition([2]), &mut kept, &x, 128))?;
    for ((row, found), count) in
        host.chunks(333).zip(kept.to_vec()?.chunks(333)).zip(counts.to_vec()?)
    {
        let mut expected = Vec::from_iter(row.iter().filter(|it| **it > 0.0).map(|it| *it as f32));
        assert_eq!(count as usize, expected.len());
        expected.resize(333, 0.0);
        assert_eq!(found, expected);
    }
    Ok(())
}

fn the_recurrence_matches(rig: &Rig) -> Result<()> {
    let gate = |at: usize| (at * 7 % 10) as f32 / 10.0;
    let ((x, host), gates) = (random::<f32>(rig, 3, &[7, 301])?, rig.tensor(&[7, 301], gate)?);
    for tile in [[4, 64], [1, 512]] {
        let (mut s, mut state) = (rig.device.empty([7, 301])?, 0.0);
        rig.run(|| recurrence(s.partition(tile).whole(1), &gates, &x))?;
        for (at, found) in s.to_vec()?.into_iter().enumerate() {
            state = if at % 301 == 0 { host[at] } else { f64::from(gate(at)) * state + host[at] };
            assert_near(found, state);
        }
    }
    Ok(())
}

fn top_p_draws_from_the_nucleus(rig: &Rig) -> Result<()> {
    let (rows, columns, k, p, seed) = (41, 100, 16, 0.7, 11);
    let ((logits, host), mut tokens) =
        (random::<f32>(rig, 4, &[rows, columns])?, rig.device.empty([rows])?);
    rig.run(|| top_p(tokens.partition([2]), &logits, (p as f32, seed), [128, k]))?;
    let draws = rig.device.uniform::<f64>([rows], seed)?.to_vec()?;
    for ((row, draw), found) in host.chunks(columns).zip(draws).zip(tokens.to_vec()?) {
        let mut best = Vec::from_iter((0..).zip(row.iter().map(|it| it.exp())));
        best.sort_by(|a, b| b.1.total_cmp(&a.1));
        let running = |count: usize| best[..count].iter().map(|it| it.1).sum::<f64>();
        let kept = (1..=k).find(|count| running(*count) >= p * running(k)).unwrap();
        let rank = (0..kept).find(|rank| running(rank + 1) > draw * running(kept)).unwrap();
        assert_eq!(found, best[rank].0);
    }
    Ok(())
}

fn convolution_matches(rig: &Rig) -> Result<()> {
    for [height, width, inputs, outputs, taps] in [[4, 37, 19, 21, 3], [3, 70, 32, 16, 5]] {
        let (x, image) = random::<f16>(rig, 5, &[height, width, inputs])?;
        let (weights, filter) = random::<f16>(rig, 6, &[taps, taps, inputs, outputs])?;
        let mut y = rig.device.empty([height, width, outputs])?;
        rig.run(|| convolution(y.partition([1, 32, 16]), &x, &weights, 16))?;
        for (at, found) in y.to_vec()?.into_iter().enumerate() {
            let (row, column, output) = (at / outputs / width, at / outputs % width, at % outputs);
            let terms = (0..taps * taps * inputs).filter_map(|term| {
                let row =
                    (row + term / inputs / taps).checked_sub(taps / 2).filter(|it| *it < height)?;
                let column = (column + term / inputs % taps)
                    .checked_sub(taps / 2)
                    .filter(|it| *it < width)?;
                Some(
                    image[(row * width + column) * inputs + term % inputs]
                        * filter[term * outputs + output],
                )
            });
            assert_near(found, terms.sum());
        }
    }
    Ok(())
}
