//! From thread-level IR to what a GPU loads.

use warptile_simt::{Instrumentation, IsaVersion, Module, Target};
use warptile_target::{Arch, CudaVersion, Located};
use warptile_toolchain::{Digest, DiskCache, Options, Ptxas};

use super::{Dump, Image};
use crate::Result;

/// The oldest driver that warptile runs on.
const OLDEST_DRIVER: CudaVersion = CudaVersion::new(13, 0);

pub(super) fn fingerprint(module: &Module, through_nvrtc: bool) -> Digest {
    let instrumentation = module.instrumentation();
    Digest::of(&[format!("{module:#}").as_bytes(), &[through_nvrtc.into(), instrumentation as u8]])
}

/// PTX if `driver` can compile it, and otherwise a cubin. For an unknown driver a cubin is better,
/// and PTX that every driver takes will do.
pub(super) fn image(
    module: &Module,
    arch: Arch,
    through_nvrtc: bool,
    driver: Option<CudaVersion>,
) -> Result<Image> {
    let kernel = &module.kernels()[0];
    let target = Target::specific(arch).ok_or_else(|| {
        let error =
            arch.to_string().parse::<Target>().expect_err("no target has this architecture");
        warptile_simt::Faults::from(Located::new(error.into(), kernel.span().cloned()))
    })?;
    let dump = Dump::new(kernel.name(), target, || fingerprint(module, through_nvrtc));
    dump.write("simt", || module.to_string());
    let mut options = Options::from_env()?;
    options.line_info = true;
    let cubin = if through_nvrtc {
        cfg_select! {
            feature = "nvrtc" => super::nvrtc::cubin(module, target, &options, &dump)?,
            _ => {{
                let missing = Located::new(crate::KernelError::NeedsNvrtc, kernel.span().cloned());
                return Err(crate::Error::Kernel(missing.into()));
            }}
        }
    } else {
        let ptx = tracing::debug_span!("emit").in_scope(|| module.ptx(target))?;
        dump.write("ptx", || ptx.text());
        let is_taken =
            IsaVersion::newest_for(driver.unwrap_or(OLDEST_DRIVER)) >= Some(ptx.version());
        // Only a cubin shows whether the placeholders survived.
        let wants_cubin = driver.is_none() || module.instrumentation() == Instrumentation::RunIket;
        let ptxas = (!is_taken || wants_cubin).then(|| Ptxas::find(ptx.version().first_release()));
        match ptxas {
            Some(Ok(ptxas)) => ptxas.assemble_cached(
                ptx.text(),
                &target.to_string(),
                &options,
                &DiskCache::user()?,
                kernel.name(),
            )?,
            Some(Err(missing)) if !is_taken => return Err(missing.into()),
            _ => return Ok(Image::Ptx(ptx.text().to_owned())),
        }
    };
    dump.write("cubin", || &cubin);
    Ok(Image::Cubin(cubin))
}
