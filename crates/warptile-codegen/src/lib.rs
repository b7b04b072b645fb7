#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
mod emit;
mod error;
mod explain;
mod facts;
mod import;
mod ir;
mod launch;
mod layout;
mod options;
mod plan;
mod scalar;
mod scoped;
mod strip_mining;

pub use error::{Error, Faults};
pub use explain::{Choice, Obstacle, Remark};
pub use launch::{Extent, Kernel, Launch, TensorMap};
pub use options::{Convention, Options};
pub use warptile_ptx::Target;
use warptile_simt as simt;
use warptile_tile_ir as tile;

use crate::plan::resources::ROOMY_REGISTERS;
use crate::plan::{Analysis, Plan};

/// One kernel at thread level, and how to launch it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lowered {
    /// A module with that one kernel. [`simt::Module::ptx`] gives its PTX.
    pub module: simt::Module,
    /// What its launch needs, and what was chosen.
    pub kernel: Kernel,
}

/// Lowers `kernel`, which is one of `module`'s, to thread-level IR for `target`.
pub fn lower(
    module: &tile::Module,
    kernel: &tile::Kernel,
    target: Target,
    options: Options,
) -> Result<Lowered, Faults> {
    let graph = import::import(module, kernel, options)?;
    let options = options.with_hints(kernel, target.arch());
    let analysis = Analysis::new(&graph, target, options);
    let plan = Plan::new(&analysis, true);
    if plan.overflows() {
        let (graph, mut remarks) = strip_mining::mined(&graph);
        let analysis = Analysis::new(&graph, target, options);
        let mined = Plan::new(&analysis, true);
        if mined.tile_words() < plan.tile_words() {
            remarks.retain(|(owner, _)| mined.consumer.live[*owner]);
            let mut lowered = emit_best(module, kernel, mined)?;
            lowered.kernel.remarks.extend(remarks.into_iter().map(|(_, remark)| remark));
            return Ok(lowered);
        }
    }
    emit_best(module, kernel, plan)
}

/// Emits `plan`, or a variant of it that is faster or that fits.
fn emit_best(module: &tile::Module, kernel: &tile::Kernel, plan: Plan) -> Result<Lowered, Faults> {
    let analysis @ &Analysis { graph, target, options, .. } = plan.kernel;
    let batched = plan.has_wgmma().then(|| batch::batched(graph)).flatten();
    let batched = batched.as_ref().map(|graph| Analysis::new(graph, target, options));
    let batched = batched.as_ref().map(|analysis| Plan::new(analysis, true));
    let plan = batched.filter(|it| it.tile_registers <= ROOMY_REGISTERS).unwrap_or(plan);
    match emit::kernel(module, kernel, &plan) {
        // The rings may leave no room for the rest.
        Err(faults)
            if plan.producer.is_some()
                && matches!(faults.first().cause(), Error::TooMuchShared { .. }) =>
        {
            emit::kernel(module, kernel, &Plan::new(analysis, false))
        }
        outcome => outcome,
    }
}
