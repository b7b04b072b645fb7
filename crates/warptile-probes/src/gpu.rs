//! Running probes on a GPU.

use rayon::prelude::*;
use warptile_driver::{
    Access, Arg, Buffer, Context, Error, LaunchConfig, MapElement, MapLayout, Module, Stream,
    Swizzle, TensorMap,
};

use crate::{Map, Probe};

/// The driver compiles one module of many kernels much faster than many modules.
const PER_MODULE: usize = 32;

/// The results of each of `probes`. The GPU must be a Hopper.
pub fn run_on_gpu(context: &Context, probes: &[Probe]) -> Result<Vec<Vec<u8>>, Error> {
    let batches = probes.par_chunks(PER_MODULE).map(|batch| {
        let (module, stream) =
            (Module::from_ptx(context, &Probe::module(batch))?, Stream::new(context)?);
        let each = batch.iter().enumerate().map(|(nth, probe)| run(&module, nth, &stream, probe));
        each.collect::<Result<Vec<_>, Error>>()
    });
    Ok(batches.collect::<Result<Vec<_>, Error>>()?.concat())
}

fn run(module: &Module, nth: usize, stream: &Stream, probe: &Probe) -> Result<Vec<u8>, Error> {
    let buffer = Buffer::new(stream, probe.data.len())?;
    buffer.write(0, &probe.data)?;
    let map = probe.map.as_ref().map(|map| encode(map, &buffer)).transpose()?;
    let map = map.as_ref().map_or(Arg::bytes(&[0; 128]), |map| Arg::tensor_map(map, Access::Write));
    let (function, config) =
        (module.function(&format!("k{nth}"))?, LaunchConfig::new([1; 3], [probe.threads, 1, 1]));
    // SAFETY: Every probe takes these two parameters, and the simulator checks that it stays in its buffer.
    unsafe { stream.launch(&function, &config, &[Arg::write(&buffer), map]) }?;
    stream.synchronize()?;
    let mut results = vec![0; probe.results.len()];
    buffer.read(probe.results.start, &mut results)?;
    Ok(results)
}

fn encode(map: &Map, buffer: &Buffer) -> Result<TensorMap, Error> {
    use warptile_sim::MapElement as Simulated;
    let element = match map.element {
        Simulated::U16 => MapElement::U16,
        Simulated::U32 => MapElement::U32,
        Simulated::I32 => MapElement::I32,
        Simulated::U64 => MapElement::U64,
        Simulated::I64 => MapElement::I64,
        Simulated::F16 => MapElement::F16,
        Simulated::Bf16 => MapElement::Bf16,
        Simulated::F32 => MapElement::F32,
        Simulated::F64 => MapElement::F64,
        _ => MapElement::U8,
    };
    let sizes = Vec::from_iter(map.sizes.iter().copied().map(u64::from));
    let mut layout = MapLayout::new(element, &sizes, &map.strides, &map.tile);
    layout.swizzle = match map.swizzle {
        32 => Swizzle::Bytes32,
        64 => Swizzle::Bytes64,
        128 => Swizzle::Bytes128,
        _ => Swizzle::None,
    };
    TensorMap::new(buffer, map.offset, &layout)
}
