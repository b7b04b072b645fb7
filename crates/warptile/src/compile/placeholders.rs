//! Compiling for `run-iket`.

use std::io::Write;

use warptile_iket::Release;
use warptile_simt::{Instrumentation, Module};
use warptile_toolchain::Nvrtc;

use super::Image;
use crate::{RecordingError, Result};

/// The NVRTC to compile `module` with. Placeholders need the one that `run-iket` is locked to.
pub(super) fn nvrtc(module: &Module) -> Result<Nvrtc> {
    if module.instrumentation() != Instrumentation::RunIket {
        return Ok(Nvrtc::find()?);
    }
    let nvrtc = Nvrtc::find_preferring(Release::NVRTC)?;
    Release::check_nvrtc(nvrtc.version(), nvrtc.path()).map_err(RecordingError::from)?;
    Ok(nvrtc)
}

/// Says what the trace will lack. It goes to standard error, where a profiler's user is looking.
pub(super) fn report_vanished(module: &Module, image: &Image) {
    if module.instrumentation() != Instrumentation::RunIket {
        return;
    }
    let unchecked = |cause: &dyn std::fmt::Display| {
        vec![format!(
            "`{}` was not checked for sites that vanish in assembly: {cause}",
            module.kernels()[0].name()
        )]
    };
    let warnings = match image {
        Image::Cubin(cubin) => match module.vanished(cubin) {
            Ok(lost) => lost.iter().map(ToString::to_string).collect(),
            Err(error) => unchecked(&error),
        },
        Image::Ptx(_) => unchecked(&"there is no ptxas, so the driver compiles it"),
    };
    warnings.iter().for_each(|warning| _ = writeln!(std::io::stderr(), "warptile: {warning}"));
}
