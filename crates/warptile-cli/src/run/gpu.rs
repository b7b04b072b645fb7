//! Running a kernel on a GPU. This file holds all of the command's unsafe code.

#![expect(unsafe_code)]

use miette::{Context as _, Result};
use warptile_driver::{Arg, Buffer, Context, Driver, LaunchConfig, Module, Stream};
use warptile_target::Arch;
use warptile_tile_ir::Kernel;
use warptile_toolchain::{Assembler, Options};

use super::arguments::Bound;
use crate::tile_file::TileFile;

pub fn run(
    file: &TileFile,
    kernel: &Kernel,
    grid: [u32; 3],
    ordinal: usize,
    bound: &mut Bound,
) -> Result<()> {
    let context = Context::primary(&Driver::load()?, ordinal)?;
    let (major, minor) = context.device().compute_capability;
    let arch = Arch::from_compute_capability(major, minor);
    let assembler = Assembler::find(Some(arch))?;
    let target = assembler.target(arch)?;
    let bytecode = warptile_bytecode::encode(&file.legalised(target)?, target.bytecode())?;
    let cubin = assembler.assemble(&bytecode, arch, &Options::default())?;
    // SAFETY: The image is the whole output of an assembler that reported success.
    let function = unsafe { Module::load(&context, &cubin) }?.function(kernel.name())?;

    let (stream, mut buffers) = (Stream::new(&context)?, Vec::new());
    for (_, array) in &mut bound.arrays {
        let buffer = Buffer::new(&stream, array.data().len())?;
        buffer.write(0, array.data())?;
        buffers.push(buffer);
    }
    let args = Vec::from_iter(bound.args.iter().map(|arg| match *arg {
        warptile_interp::Arg::Pointer { buffer, .. } => Arg::write(&buffers[buffer]),
        warptile_interp::Arg::Scalar(bits) => Arg::bits(bits),
        _ => unreachable!("arguments are pointers and numbers"),
    }));
    // SAFETY: There is an argument for each parameter. The user vouches for the kernel, as for any
    // program that they start, and this process gives the GPU nothing else to damage.
    unsafe { stream.launch(&function, &LaunchConfig::new(grid, [1; 3]), &args) }?;
    stream.synchronize().wrap_err("the kernel failed on the GPU; `--device cpu` may say where")?;
    for ((_, array), buffer) in bound.arrays.iter_mut().zip(&buffers) {
        buffer.read(0, array.data())?;
    }
    Ok(())
}
