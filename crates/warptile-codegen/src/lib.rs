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

use crate::plan::Asynchronous::{self, Loads, LoadsAndStores, Nothing};
use crate::plan::resources::ROOMY_REGISTERS;
use crate::plan::{Analysis, Plan};
use crate::strip_mining::{Mined, Sinks};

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
    let job = Job { module, kernel, target, options };
    // A strip of a factor may itself be a product, whose own factors the next cut then takes.
    let cuts = [Sinks::Tiles, Sinks::Products, Sinks::Products, Sinks::Products];
    job.lower(&Mined { graph, remarks: Vec::new() }, &cuts)
}

struct Job<'a> {
    module: &'a tile::Module,
    kernel: &'a tile::Kernel,
    target: Target,
    options: Options,
}

fn lacks_shared(outcome: &Result<Lowered, Faults>) -> bool {
    matches!(outcome, Err(faults) if matches!(faults.first().cause(), Error::TooMuchShared { .. }))
}

impl Job<'_> {
    fn analyse<'a>(&self, graph: &'a ir::Graph) -> Analysis<'a> {
        Analysis::new(graph, self.target, self.options)
    }

    /// Lowers `mined`, after those of the `cuts` that it needs to fit a multiprocessor.
    fn lower(&self, mined: &Mined, cuts: &[Sinks]) -> Result<Lowered, Faults> {
        let analysis = self.analyse(&mined.graph);
        let plan = Plan::new(&analysis, LoadsAndStores);
        for (nth, sinks) in cuts.iter().enumerate().filter(|_| plan.overflows()) {
            let words =
                |cut: &Mined| Plan::new(&self.analyse(&cut.graph), LoadsAndStores).tile_words();
            if let Some(cut) = mined.cut(*sinks).filter(|cut| words(cut) < plan.tile_words()) {
                return self.lower(&cut, &cuts[nth + 1..]);
            }
        }
        let remarks = mined.remarks.iter().filter(|(owner, _)| plan.consumer.live[*owner]);
        let remarks = Vec::from_iter(remarks.map(|(_, remark)| remark.clone()));
        let (is_pipelined, stages_stores) = (plan.producer.is_some(), !plan.stores.is_empty());
        let mut outcome = self.emit(plan, LoadsAndStores);
        if lacks_shared(&outcome) && stages_stores {
            // The loads gain far more from their buffers than the stores do.
            outcome = self.emit(Plan::new(&analysis, Loads), Loads);
        }
        if lacks_shared(&outcome) {
            // The rings may leave no room for the rest. Registers then hold the factors, if they can.
            let plain = is_pipelined.then(|| Plan::new(&analysis, Nothing));
            let cut = cuts.last().and_then(|sinks| mined.cut(*sinks));
            if let Some(plain) = plain.filter(|plain| cut.is_none() || !plain.overflows()) {
                outcome = emit::kernel(self.module, self.kernel, &plain);
            }
            if let Some(cut) = cut.filter(|_| lacks_shared(&outcome)) {
                return self.lower(&cut, &cuts[..cuts.len() - 1]);
            }
            if lacks_shared(&outcome) {
                let frugal = Plan::new(&analysis, Nothing).staging_at_each_use();
                outcome = emit::kernel(self.module, self.kernel, &frugal);
            }
        }
        let mut lowered = outcome?;
        lowered.kernel.remarks.extend(remarks);
        Ok(lowered)
    }

    /// Emits `plan`, or a faster variant of it.
    fn emit(&self, plan: Plan, asynchronous: Asynchronous) -> Result<Lowered, Faults> {
        let batched = plan.has_wgmma().then(|| batch::batched(plan.kernel.graph)).flatten();
        let batched = batched.as_ref().map(|graph| self.analyse(graph));
        let batched = batched.as_ref().map(|analysis| Plan::new(analysis, asynchronous));
        let plan = batched.filter(|it| it.tile_registers <= ROOMY_REGISTERS).unwrap_or(plan);
        emit::kernel(self.module, self.kernel, &plan)
    }
}
