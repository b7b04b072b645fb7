//! Tile kernels through our own back end.

use warptile_codegen::{Lowered, Options, Target};
use warptile_target::{Arch, CudaVersion};
use warptile_tile_ir::{Module, text};

use super::{Compiled, Dump, fingerprint, threads};
use crate::Result;

/// The target for `arch`. Only Hopper's own instructions are used, so any other's PTX also serves
/// later GPUs.
pub(crate) fn target(module: &Module, arch: Arch) -> Result<Target> {
    let target = if arch == Arch::SM_90 { Target::specific(arch) } else { Target::portable(arch) };
    target.ok_or_else(|| threads::unknown(arch, module.locate(module.kernels()[0].span())))
}

pub(crate) fn lower(module: &Module, target: Target) -> Result<Lowered> {
    let _span = tracing::debug_span!("lower").entered();
    Ok(warptile_codegen::lower(module, &module.kernels()[0], target, Options::default())?)
}

pub(super) fn compile(
    module: &Module,
    arch: Arch,
    driver: Option<CudaVersion>,
) -> Result<Compiled> {
    let (kernel, target) = (&module.kernels()[0], target(module, arch)?);
    let dump = Dump::new(kernel.name(), format_args!("{target}-native"), || fingerprint(module));
    dump.write("tile", || text::print(module, warptile_target::BytecodeVersion::V13_4).to_string());
    let Lowered { module: threads, kernel: lowered, .. } = lower(module, target)?;
    dump.write("simt", || threads.to_string());
    dump.write("explain", || {
        lowered.remarks.iter().map(|remark| format!("{remark}\n")).collect::<String>()
    });
    let launch = lowered.launch;
    Ok(Compiled {
        symbol: lowered.name,
        arity: threads.kernels()[0].params().len(),
        block: [launch.threads, 1, 1],
        shared_bytes: launch.shared_bytes,
        cluster: None,
        overlap: module.overlap(kernel),
        is_native: true,
        persistent: launch.persistent,
        maps: launch.tensor_maps,
        image: threads::ptx_or_cubin(&threads, target, driver, false, &dump)?,
    })
}
