//! Running a kernel on a GPU. This file holds all of the command's unsafe code.

#![expect(unsafe_code)]

use miette::{Context as _, Result};
use warptile_driver::{
    Access, Arg, Buffer, Context, Driver, Function, LaunchConfig, MapElement, MapLayout, Module,
    Stream, Swizzle, TensorMap,
};
use warptile_target::Arch;
use warptile_tile_ir::Kernel;
use warptile_toolchain::{Assembler, Options};

use super::arguments::Bound;
use super::threads::{Call, Map, Value};
use crate::tile_file::TileFile;

pub struct Gpu(Context);

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Gpu> {
        Ok(Gpu(Context::primary(&Driver::load()?, ordinal)?))
    }

    pub fn arch(&self) -> Arch {
        let (major, minor) = self.0.device().compute_capability;
        Arch::from_compute_capability(major, minor)
    }

    pub fn run_tiles(
        &self,
        file: &TileFile,
        kernel: &Kernel,
        grid: [u32; 3],
        bound: &mut Bound,
    ) -> Result<()> {
        let arch = self.arch();
        let assembler = Assembler::find(Some(arch))?;
        let target = assembler.target(arch)?;
        let bytecode = warptile_bytecode::encode(&file.legalised(target)?, target.bytecode())?;
        let cubin = assembler.assemble(&bytecode, arch, &Options::default())?;
        // SAFETY: The image is the whole output of an assembler that reported success.
        let function = unsafe { Module::load(&self.0, &cubin) }?.function(kernel.name())?;
        let values = bound.values(function.params()?.iter().map(|param| param.size));
        self.launch(&function, &LaunchConfig::new(grid, [1; 3]), &values, bound)
    }

    pub fn run_ptx(&self, ptx: &str, call: &Call, bound: &mut Bound) -> Result<()> {
        let function = Module::from_ptx(&self.0, ptx)?.function(&call.kernel)?;
        let config = LaunchConfig::new(call.grid, call.block).shared_bytes(call.shared_bytes);
        self.launch(&function, &config, &call.values, bound)
    }

    /// Copies the arrays to the GPU, runs the kernel, and copies them back.
    fn launch(
        &self,
        function: &Function,
        config: &LaunchConfig,
        values: &[Value],
        bound: &mut Bound,
    ) -> Result<()> {
        let (stream, mut buffers) = (Stream::new(&self.0)?, Vec::new());
        for (_, array) in &mut bound.arrays {
            let buffer = Buffer::new(&stream, array.data().len())?;
            buffer.write(0, array.data())?;
            buffers.push(buffer);
        }
        let maps = values.iter().map(|value| match value {
            Value::Map(map) => encode(map, &buffers[map.array]).map(Some),
            _ => Ok(None),
        });
        let maps = maps.collect::<Result<Vec<_>>>()?;
        let args = Vec::from_iter(values.iter().zip(&maps).map(|(value, map)| match value {
            Value::Pointer(array) => Arg::write(&buffers[*array]),
            Value::Bytes(bytes) => Arg::bytes(bytes),
            Value::Map(_) => Arg::tensor_map(map.as_ref().expect("it was encoded"), Access::Write),
        }));
        // SAFETY: There is an argument for each parameter. The user vouches for the kernel, as for any
        // program that they start, and this process gives the GPU nothing else to damage.
        unsafe { stream.launch(function, config, &args) }?;
        stream
            .synchronize()
            .wrap_err("the kernel failed on the GPU; `--device cpu` may say where")?;
        for ((_, array), buffer) in bound.arrays.iter_mut().zip(&buffers) {
            buffer.read(0, array.data())?;
        }
        Ok(())
    }
}

fn encode(map: &Map, buffer: &Buffer) -> Result<TensorMap> {
    use warptile_sim::MapElement as Own;
    let element = match map.element {
        Own::U16 => MapElement::U16,
        Own::U32 => MapElement::U32,
        Own::I32 => MapElement::I32,
        Own::U64 => MapElement::U64,
        Own::I64 => MapElement::I64,
        Own::F16 => MapElement::F16,
        Own::Bf16 => MapElement::Bf16,
        Own::F32 => MapElement::F32,
        Own::F64 => MapElement::F64,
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
    Ok(TensorMap::new(buffer, 0, &layout)?)
}
