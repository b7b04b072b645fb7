//! One token's step through a decoder layer, captured as a graph whose kernels overlap.
//!
//! On a GPU the layer is shaped as in Llama-3-8B. The interpreter gets a small one.

mod layer;

use layer::{LLAMA_3_8B, Layer, SMALL};
use warptile::prelude::*;

fn main() -> warptile_kernels::Result<()> {
    let device = Device::best()?;
    let mut layer = Layer::new(&device, if device.arch().is_some() { LLAMA_3_8B } else { SMALL })?;

    layer.step(false)?;
    let serial = layer.output.to_vec()?;

    let graph = device.try_capture(|| layer.step(true))?;
    layer.output.copy_from(&vec![bf16::NAN; serial.len()])?;
    graph.launch(&device)?;
    assert_eq!(layer.output.to_vec()?, serial);
    println!("the token's state went from {:?} to {:?}", &layer.input.to_vec()?[..3], &serial[..3]);
    Ok(())
}
