//! Embedding, RoPE by position, cross-entropy and sampling.

use warptile::prelude::*;
use warptile_kernels::{self as kernels, Order, Result, Sampler};

use super::rows::{rope, softmax};
use super::{assert_only_the_view_was_written, case, is_near, padded, widened};
use crate::random::normal;
use crate::{Case, Rig};

fn embedding(rig: &Rig) -> Result<()> {
    let (table, ids) = (rig.tensor(&[5, 1100], |at| at as f32 + 1.0)?, [4, -1, 0, 5, 2, 2]);
    let mut y = rig.tensor(&[2, 3, 1100], |_| f32::NAN)?;
    kernels::embedding(&mut y, &table, &rig.device.tensor([2, 3], &ids)?, Order::SERIAL)?;
    let row = |id: i32| {
        (0..1100)
            .map(move |at| if (0..5).contains(&id) { (id * 1100 + at + 1) as f32 } else { 0.0 })
    };
    assert_eq!(y.to_vec()?, Vec::from_iter(ids.into_iter().flat_map(row)));
    Ok(())
}

fn rope_at(rig: &Rig) -> Result<()> {
    let (x, table, positions) =
        (normal::<bf16>(1, 5 * 3 * 80), normal::<f32>(2, 9 * 80), [8, 0, 3, 3, 1]);
    let mut stored = padded(rig, &[5, 3, 80], &[0, 1, 2], 0, &x)?;
    let (cos_sin, on_device) =
        (rig.device.tensor([9, 2, 40], &table)?, rig.device.tensor([5], &positions)?);
    kernels::rope_at(&mut stored[0], &cos_sin, &on_device, Order::SERIAL)?;
    let x = widened(&x);
    let exact = x
        .chunks(3 * 80)
        .zip(positions)
        .flat_map(|(heads, at)| rope(heads, &table[at as usize * 80..][..80]));
    assert!(is_near(&widened(&stored[0].to_vec()?), &Vec::from_iter(exact), 0.005));
    Ok(assert_only_the_view_was_written(&stored)?)
}

fn cross_entropy(rig: &Rig, classes: usize) -> Result<()> {
    let labels = [0, classes as i32 - 1, -100, 2, classes as i32, 1];
    let mut values = normal::<f32>(1, 6 * classes);
    values[3 * classes..4 * classes].iter_mut().for_each(|logit| *logit = *logit * 30.0 + 1e4);
    values[5 * classes + 2..].fill(f32::NEG_INFINITY);
    let mut logits = padded(rig, &[2, 3, classes], &[1, 0, 2], 0, &values)?;
    let (on_device, mut loss, mut again) = (
        rig.device.tensor([2, 3], &labels)?,
        rig.device.zeros::<f32>([2, 3])?,
        rig.device.zeros([2, 3])?,
    );
    kernels::cross_entropy(&mut loss, &logits[0], &on_device, Order::SERIAL)?;
    kernels::cross_entropy_in_place::<_, f32>(
        &mut again,
        &mut logits[0],
        &on_device,
        0.5,
        Order::SERIAL,
    )?;
    let (losses, slopes) = (loss.to_vec()?, logits[0].to_vec()?);
    assert_eq!(losses, again.to_vec()?);
    for (number, (row, label)) in values.chunks(classes).zip(labels).enumerate() {
        let (mut exact, mut gradient) = (0.0, vec![0.0; classes]);
        if let Some(chosen) = usize::try_from(label).ok().and_then(|label| row.get(label)) {
            exact =
                row.iter().map(|logit| f64::from(logit - chosen).exp()).sum::<f64>().ln() as f32;
            gradient = softmax(row).iter().map(|chance| chance * 0.5).collect();
            gradient[label as usize] -= 0.5;
        }
        assert!(
            (losses[number] - exact).abs() <= 1e-5 * (1.0 + exact),
            "row {number}: {losses:?}, and not {exact}"
        );
        let mut pairs = slopes[number * classes..].iter().zip(gradient);
        assert!(
            pairs.all(|(found, exact)| (found - exact).abs() <= 1e-7 + exact.abs() * 1e-3),
            "row {number}"
        );
    }
    Ok(assert_only_the_view_was_written(&logits)?)
}

fn draw(rig: &Rig, sampler: Sampler, logits: &[f32], rows: usize) -> Result<Vec<i32>> {
    let logits = rig.device.tensor([logits.len()], logits)?.broadcast([rows, logits.len()])?;
    let mut tokens = rig.device.zeros([rows])?;
    sampler.run(&mut tokens, &logits, &rig.tensor(&[rows], |row| row as u64)?, Order::SERIAL)?;
    Ok(tokens.to_vec()?)
}

fn greedy_takes_the_first_greatest(rig: &Rig) -> Result<()> {
    let mut logits = vec![-2.0; 9001];
    (logits[0], logits[4100], logits[8195]) = (f32::NAN, -1.0, -1.0);
    for sampler in [Sampler::GREEDY, Sampler { top_k: Some(1), ..Sampler::default() }] {
        assert_eq!(draw(rig, sampler, &logits, 2)?, [4100; 2]);
        assert_eq!(draw(rig, sampler, &[f32::NAN, f32::NEG_INFINITY], 1)?, [0]);
        assert_eq!(draw(rig, sampler, &[1.0, f32::INFINITY, 3.0], 1)?, [1]);
        logits[8195] = -1.5;
    }
    Ok(())
}

fn draws_follow_the_distribution(rig: &Rig) -> Result<()> {
    const DRAWS: usize = 2000;
    let (chances, plain) = ([0.1, 0.4, 0.0, 0.05, 0.25, 0.2f32], Sampler::default());
    let samplers = [
        (plain, chances),
        (Sampler { temperature: 0.5, ..plain }, chances.map(|it| it * it)),
        (Sampler { top_k: Some(2), ..plain }, [0.0, 0.4, 0.0, 0.0, 0.25, 0.0]),
        (Sampler { top_p: Some(0.7), top_k: Some(5), ..plain }, [0.0, 0.4, 0.0, 0.0, 0.25, 0.2]),
    ];
    for (sampler, weights) in samplers {
        let tokens = draw(rig, sampler, &chances.map(f32::ln), DRAWS)?;
        for (token, weight) in (0..).zip(weights) {
            let expected = DRAWS as f32 * weight / weights.iter().sum::<f32>();
            let found = tokens.iter().filter(|it| **it == token).count() as f32;
            assert!(
                (found - expected).abs() <= 4.0 * expected.sqrt(),
                "{sampler:?} drew {token} {found} times"
            );
        }
    }
    Ok(())
}

pub(super) fn cases() -> Vec<Case> {
    vec![
        case("tokens::embedding", embedding),
        case("tokens::rope_at", rope_at),
        case("tokens::cross_entropy::7", |rig| cross_entropy(rig, 7)),
        case("tokens::cross_entropy::20001", |rig| cross_entropy(rig, 20_001)),
        case("tokens::greedy_takes_the_first_greatest", greedy_takes_the_first_greatest),
        case("tokens::draws_follow_the_distribution", draws_follow_the_distribution),
    ]
}
