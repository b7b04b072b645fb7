//! From thread-level IR to a cubin, by way of CUDA C++.

use warptile_profile::Release;
use warptile_simt::{Instrumentation, Lines, Module, Target};
use warptile_toolchain::{DiskCache, Nvrtc, Options};

use super::Dump;
use crate::{RecordingError, Result};

pub(super) fn cubin(
    module: &Module,
    target: Target,
    options: &Options,
    dump: &Dump,
) -> Result<Vec<u8>> {
    let source =
        tracing::debug_span!("emit").in_scope(|| module.cuda(target, Lines::Directives))?;
    dump.write("cu", || &source);
    let (nvrtc, cache, name) = (find(module)?, DiskCache::user()?, module.kernels()[0].name());
    Ok(nvrtc.cubin_cached(&source, &target.to_string(), options, &cache, name)?)
}

/// The NVRTC to compile `module` with. Placeholders need the one that `run-iket` is locked to.
fn find(module: &Module) -> Result<Nvrtc> {
    if module.instrumentation() != Instrumentation::RunIket {
        return Ok(Nvrtc::find()?);
    }
    let nvrtc = Nvrtc::find_preferring(Release::NVRTC)?;
    Release::check_nvrtc(nvrtc.version(), nvrtc.path()).map_err(RecordingError::from)?;
    Ok(nvrtc)
}
