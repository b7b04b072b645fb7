//! Forward attention.

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile_kernels::Attention;
use warptile_tests_gpu::random::normal_bulk;
use warptile_tests_gpu::tuned::attention::reference_row;

use super::{Contender, Work, flops, versions};

const HEADS: usize = 64;
const LENGTH: usize = 4096;
const SIZE: usize = 128;

pub fn works() -> Vec<Work> {
    let whole = 4 * HEADS * LENGTH * LENGTH * SIZE;
    vec![
        Work::new("attention-bf16-4096", flops(whole), |device| prepare(device, false)),
        Work::new("attention-bf16-4096-causal", flops(whole / 2), |device| prepare(device, true)),
    ]
}

fn prepare(device: &Device, is_causal: bool) -> Result<Vec<Contender>> {
    let (shape, plane) = ([1, HEADS, LENGTH, SIZE], LENGTH * SIZE);
    let [q, k, v] = [1, 2, 3].map(|seed| normal_bulk::<bf16>(seed, HEADS * plane));
    let inputs = [device.tensor(shape, &q)?, device.tensor(shape, &k)?, device.tensor(shape, &v)?];
    // Two rows of each head.
    let mut rng = fastrand::Rng::with_seed(5);
    let probes = (0..2 * HEADS).map(|probe| {
        let (head, row) = (probe / 2 * plane, rng.usize(..LENGTH));
        let (start, seen) =
            (head + row * SIZE, head..head + if is_causal { (row + 1) * SIZE } else { plane });
        (start, reference_row(&q[start..][..SIZE], &k[seen.clone()], &v[seen]))
    });
    let probes: Vec<(usize, Vec<f32>)> = probes.collect();

    let mut contenders = Vec::new();
    for (who, device) in versions(device) {
        let out = device.zeros::<bf16>(shape)?;
        let ([q, k, v], mut output) = (inputs.clone(), out.clone());
        let mut contender = Contender::new(who, "", move || {
            let attention = Attention::new(&q, &k, &v).causal(is_causal);
            if who == "warptile" { attention } else { attention.portable() }.run(&mut output)
        });
        out.buffer().expect("it is on a GPU").0.fill(0xff)?;
        (contender.run)()?;
        let found = out.to_vec()?;
        let is_close = |(start, exact): &(usize, Vec<f32>)| {
            let error: f32 = exact
                .iter()
                .zip(&found[*start..])
                .map(|(exact, found)| (exact - found.to_f32()).powi(2))
                .sum();
            error < 1e-4 * exact.iter().map(|exact| exact * exact).sum::<f32>()
        };
        ensure!(
            found.iter().all(|value| value.is_finite()) && probes.iter().all(is_close),
            "{who}'s attention is wrong"
        );
        contenders.push(contender);
    }
    Ok(contenders)
}
