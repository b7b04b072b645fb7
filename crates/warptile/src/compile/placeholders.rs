//! Checking that the placeholders for `run-iket` came through assembly.

use std::io::Write;

use warptile_simt::{Instrumentation, Module};

use super::Image;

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
