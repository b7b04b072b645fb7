//! From thread-level IR to what a GPU loads.

use warptile_simt::{Instrumentation, IsaVersion, Module, Target};
use warptile_target::{Arch, CudaVersion, Located, Span};
use warptile_toolchain::{Digest, DiskCache, Options, Ptxas};

use super::{Dump, Image};
use crate::{Error, Result};

/// The driver that thread-level PTX is left to where none is known, as in a bundle.
const ASSUMED_DRIVER: CudaVersion = CudaVersion::new(13, 0);

pub(super) fn fingerprint(module: &Module, through_nvrtc: bool) -> Digest {
    let instrumentation = module.instrumentation();
    Digest::of(&[format!("{module:#}").as_bytes(), &[through_nvrtc.into(), instrumentation as u8]])
}

impl Dump {
    /// That of a thread-level kernel, with its IR written.
    pub fn of_threads(module: &Module, target: Target, through_nvrtc: bool) -> Dump {
        let name = module.kernels()[0].name();
        let dump = Dump::new(name, target, || fingerprint(module, through_nvrtc));
        dump.write("simt", || module.to_string());
        dump
    }
}

/// The error for an architecture that PTX has no target for.
pub(super) fn unknown(arch: Arch, at: Option<Span>) -> Error {
    let error = arch.to_string().parse::<Target>().expect_err("no target has this architecture");
    warptile_simt::Faults::from(Located::new(error.into(), at)).into()
}

fn options() -> Result<Options> {
    let mut options = Options::from_env()?;
    options.line_info = true;
    Ok(options)
}

/// For an unknown `driver` a cubin is better than PTX.
pub(super) fn image(
    module: &Module,
    arch: Arch,
    through_nvrtc: bool,
    driver: Option<CudaVersion>,
) -> Result<Image> {
    let kernel = &module.kernels()[0];
    let target = Target::specific(arch).ok_or_else(|| unknown(arch, kernel.span().cloned()))?;
    let dump = Dump::of_threads(module, target, through_nvrtc);
    if !through_nvrtc {
        // Only a cubin shows whether the placeholders survived.
        let wants_cubin = driver.is_none() || module.instrumentation() == Instrumentation::RunIket;
        return ptx_or_cubin(module, target, driver, wants_cubin, &dump);
    }
    cfg_select! {
        feature = "nvrtc" => {
            let cubin = super::nvrtc::cubin(module, target, &options()?, &dump)?;
            dump.write("cubin", || &cubin);
            Ok(Image::Cubin(cubin))
        }
        _ => {
            let missing = Located::new(crate::KernelError::NeedsNvrtc, kernel.span().cloned());
            Err(Error::Kernel(missing.into()))
        }
    }
}

/// PTX if `driver` can compile it, and otherwise a cubin. An unknown driver is taken to
/// know the target. One that `wants_cubin` gets it if ptxas is installed.
pub(super) fn ptx_or_cubin(
    module: &Module,
    target: Target,
    driver: Option<CudaVersion>,
    wants_cubin: bool,
    dump: &Dump,
) -> Result<Image> {
    let ptx = tracing::debug_span!("emit").in_scope(|| module.ptx(target))?;
    dump.write("ptx", || ptx.text());
    let oldest = ASSUMED_DRIVER.max(target.first_version().first_release());
    let is_taken = IsaVersion::newest_for(driver.unwrap_or(oldest)) >= Some(ptx.version());
    let ptxas = match (!is_taken || wants_cubin).then(|| Ptxas::find(ptx.version().first_release()))
    {
        Some(Ok(ptxas)) => ptxas,
        Some(Err(missing)) if !is_taken => return Err(missing.into()),
        _ => return Ok(Image::Ptx(ptx.text().to_owned())),
    };
    let (name, cache) = (module.kernels()[0].name(), DiskCache::user()?);
    let cubin =
        ptxas.assemble_cached(ptx.text(), &target.to_string(), &options()?, &cache, name)?;
    dump.write("cubin", || &cubin);
    Ok(Image::Cubin(cubin))
}
