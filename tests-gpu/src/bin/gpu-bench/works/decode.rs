//! One token's step through a layer shaped as in Llama-3-8B, as a graph.

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile_tests_gpu::layer::{LLAMA_3_8B, Layer, Shape};
use warptile_tests_gpu::tuned::decode::reference_step;
use warptile_tests_gpu::tuned::{is_near, widened};

use super::{Contender, Work, bytes};

pub fn works() -> Vec<Work> {
    let Shape { heads: [heads, shared], head_size, inner, context } = LLAMA_3_8B;
    let (width, narrow) = (heads * head_size, shared * head_size);
    let read = width * (2 * width + 2 * narrow + 3 * inner) + 2 * context * narrow;
    vec![Work::new("decode-layer", bytes(2 * read), prepare)]
}

fn prepare(device: &Device) -> Result<Vec<Contender>> {
    let mut layer = Layer::new(device, LLAMA_3_8B)?;
    let exact = reference_step(&layer, LLAMA_3_8B)?;
    let mut contenders = Vec::new();
    for (who, overlaps) in [("warptile", true), ("warptile-no-pdl", false)] {
        let (graph, device) = (device.try_capture(|| layer.step(overlaps))?, device.clone());
        layer.output.copy_from(&vec![bf16::NAN; exact.len()])?;
        graph.launch(&device)?;
        let found = widened(&layer.output.to_vec()?);
        ensure!(is_near(&found, &exact, 0.02), "{who}'s step is wrong");
        let contender = Contender::new(who, "", move || Ok(graph.launch(&device)?));
        contenders.push(Contender { result: Some(found), ..contender });
    }
    Ok(contenders)
}
