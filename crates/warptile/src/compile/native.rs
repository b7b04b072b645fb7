//! Tile kernels through our own back end.

use std::sync::LazyLock;

use warptile_codegen::{Convention, Kernel, Lowered, Options, Target};
use warptile_lang::executor::Code;
use warptile_simt::Instrumentation;
use warptile_simt::iket::Schema;
use warptile_target::{Arch, CudaVersion};
use warptile_tile_ir::{Module, Op, text};
use warptile_toolchain::{Ptxas, Resources};

use super::{Compiled, Dump, Host, fingerprint, placeholders, threads};
use crate::{Error, Launch, Result};

pub(crate) fn target(module: &Module, arch: Arch) -> Result<Target> {
    let target = Convention::Planned.target(arch);
    target.ok_or_else(|| threads::unknown(arch, module.locate(module.kernels()[0].span())))
}

pub(crate) fn is_annotated(module: &Module) -> bool {
    module.kernels()[0].has(|op| matches!(op, Op::Annotate { .. }))
}

pub(crate) fn lower(
    module: &Module,
    target: Target,
    instrumentation: Instrumentation,
) -> Result<Lowered> {
    let (_span, mut options) = (tracing::debug_span!("lower").entered(), Options::default());
    options.keeps_annotations = instrumentation != Instrumentation::Stripped;
    let mut lowered = warptile_codegen::lower(module, &module.kernels()[0], target, options)?;
    lowered.module = lowered.module.instrumented(instrumentation);
    Ok(lowered)
}

/// Refuses faulty annotations, even where they are about to be stripped.
pub(crate) fn check_annotations(module: &Module) -> Result<()> {
    if !is_annotated(module) {
        return Ok(());
    }
    match lower(module, target(module, Arch::SM_90)?, Instrumentation::Capture) {
        Err(Error::Native(faults))
            if matches!(faults.first().cause(), warptile_codegen::Error::Threads(_)) =>
        {
            Err(faults.into())
        }
        _ => Ok(()),
    }
}

/// A driver compiles one kernel at a time, and ptxas any number. So ptxas is used where it is as new
/// as the driver, which still loads its output.
fn has_ptxas_for(driver: CudaVersion) -> bool {
    static FIRST: LazyLock<Option<CudaVersion>> =
        LazyLock::new(|| Ptxas::find(CudaVersion::new(12, 0)).ok().map(|ptxas| ptxas.version()));
    FIRST.is_some_and(|own| own >= driver && own.major == driver.major)
}

/// It also gives the events of the annotations that `instrumentation` keeps.
pub(crate) fn compile(
    module: &Module,
    arch: Arch,
    host: Option<Host>,
    instrumentation: Instrumentation,
) -> Result<(Compiled, Schema)> {
    let (kernel, target) = (&module.kernels()[0], target(module, arch)?);
    let dump = Dump::new(kernel.name(), format_args!("{target}-native"), || fingerprint(module));
    dump.write("tile", || text::print(module, warptile_target::BytecodeVersion::V13_4).to_string());
    let Lowered { module: threads, kernel: lowered, .. } = lower(module, target, instrumentation)?;
    dump.write("simt", || threads.to_string());
    dump.write("explain", || format!("{lowered}\n"));
    let launch = lowered.launch;
    // Only a cubin shows whether run-iket's placeholders survived, and only PTX serves a later GPU.
    let wants_cubin = host.filter(|host| host.arch == arch).is_some_and(|host| {
        instrumentation == Instrumentation::RunIket || has_ptxas_for(host.driver)
    });
    let driver = host.map(|host| host.driver);
    let image = threads::ptx_or_cubin(&threads, target, driver, wants_cubin, &dump)?;
    placeholders::report_vanished(&threads, &image);
    let compiled = Compiled {
        symbol: lowered.name,
        arity: threads.kernels()[0].params().len() + threads.instrumentation().added_params(),
        block: [launch.threads, 1, 1],
        shared_bytes: launch.shared_bytes,
        cluster: None,
        overlap: module.overlap(kernel),
        is_native: true,
        persistent: launch.persistent,
        maps: launch.tensor_maps,
        image,
    };
    Ok((compiled, threads.events()))
}

/// What the native back end makes of a launch. It displays as a report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// What was chosen for each access and product, and why a faster way was refused.
    pub kernel: Kernel,
    /// Its registers and spills, if ptxas is installed.
    pub resources: Option<Resources>,
    /// What ptxas warned of, such as products that it could not overlap.
    pub warnings: Vec<String>,
}

/// Explains how the native back end compiles `launch` for a GPU of `arch`. It needs no GPU, and
/// gives nothing for a thread-level kernel.
pub fn explain(launch: Launch, arch: Arch) -> Result<Option<Explanation>> {
    let Code::Tiles(module) = launch.plan()?.trace(Some(arch))?.0 else { return Ok(None) };
    let target = target(&module, arch)?;
    let Lowered { module: threads, kernel, .. } =
        lower(&module, target, Instrumentation::Stripped)?;
    let (ptx, mut explanation) =
        (threads.ptx(target)?, Explanation { kernel, resources: None, warnings: Vec::new() });
    Dump::new(&explanation.kernel.name, format_args!("{target}-native"), || fingerprint(&module))
        .write("ptx", || ptx.text());
    if let Ok(ptxas) = Ptxas::find(ptx.version().first_release()) {
        let mut assembled = ptxas.assemble(ptx.text(), &target.to_string(), &Default::default())?;
        (explanation.resources, explanation.warnings) =
            (assembled.kernels.pop(), assembled.warnings);
    }
    Ok(Some(explanation))
}

impl std::fmt::Display for Explanation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.kernel)?;
        self.resources.iter().try_for_each(|resources| write!(f, "\n{resources}"))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\n{warning}"))
    }
}
