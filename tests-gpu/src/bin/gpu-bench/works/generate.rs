//! One step of the example that generates text, through every layer of a model shaped as Llama-3-8B.

use miette::{IntoDiagnostic, Result};
use warptile::prelude::*;
use warptile_kernels::Sampler;
use warptile_tests_gpu::generate::config::Config;
use warptile_tests_gpu::generate::model::Model;

use super::{Contender, Work};
use crate::timing::Pace;

/// The tokens that each sequence has, with the new one. The cache holds zeros for the earlier ones.
const CONTEXT: usize = 512;

pub fn works() -> Vec<Work> {
    let work = |batch: usize| Work {
        family: Some("generate-8b"),
        pace: Pace { rounds: 5, ..Pace::BRISK },
        ..Work::new(format!("generate-8b-{batch}"), (batch as f64, "tokens/s"), move |device| {
            prepare(device, batch)
        })
    };
    vec![work(1), work(32)]
}

/// A hash of each element's place, from `-scale` to `scale`, so that the peer can make the same.
#[kernel]
fn noise(y: &mut OutTile<bf16>, seed: Scalar<u32>, scale: Scalar<f32>) {
    let ([width], [block]) = (y.shape(), y.index());
    let mut bits = Tile::<u32>::iota(width) + block as u32 * width as u32 + (seed << 24);
    for shift in [15, 13] {
        bits = (bits ^ bits >> shift) * 0x2c1b_3c6d;
    }
    y.store((((bits >> 24) as f32 / 128.0 - 1.0) * scale).cast());
}

/// Each tensor's seed is the sum of its name's bytes. The projections keep each layer's update small.
fn weights(device: &Device, parts: &[(String, Vec<usize>)]) -> Result<Tensor<bf16>> {
    let length = |shape: &[usize]| shape.iter().product::<usize>();
    let (all, mut start) = (device.empty([parts.iter().map(|it| length(&it.1)).sum()])?, 0);
    for (name, shape) in parts {
        let scale = if name.contains("_proj") { 1.0 / 64.0 } else { 1.0 };
        let (mut own, seed) =
            (all.slice(0, start..start + length(shape))?, name.bytes().map(u32::from));
        noise(own.partition([2048]), seed.sum::<u32>(), scale).launch(device)?;
        start += length(shape);
    }
    Ok(all)
}

fn prepare(device: &Device, batch: usize) -> Result<Vec<Contender>> {
    let config = serde_json::json!({
        "hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128_256,
        "max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 500_000.0,
    });
    let config: Config = serde_json::from_value(config).into_diagnostic()?;
    let mut model = Model::load(device, &config, [batch, CONTEXT], |parts| weights(device, parts))?;
    let mut step = model.capture(1, Sampler { temperature: 0.0, top_k: None, top_p: None })?;
    let texts = Vec::from_iter((0..batch).map(|token| vec![token as u32; CONTEXT]));
    model.run(&mut step, &texts, &vec![CONTEXT as i32; batch], &vec![0; batch])?;
    let (result, device) = (Some(model.logits.to_vec()?), device.clone());
    Ok(vec![Contender {
        result,
        ..Contender::new("warptile", "", move || Ok(step.graph.launch(&device)?))
    }])
}
