//! The passes between a verified kernel and its output. Each takes IR and gives IR, and has a file.

mod asserts;
mod cse;
mod dce;
mod divide;
mod fold;
mod hoist;
mod ids;
mod instrument;
mod math;
mod narrow;
mod parallel;
mod promote;
mod rewrite;
mod split;
mod stable;
mod strip;
mod unroll;
mod vectorize;

pub(crate) use self::instrument::CAPTURE_PARAMS;
pub(crate) use self::vectorize::faults as vectorizer_faults;
use crate::{Faults, Instrumentation, Kernel, Module, Target, named, verify};

named! {
    /// A rewrite of a module that keeps what it computes.
    Pass {
        /// Removes the annotations of a module that is not instrumented, and what only they need.
        Strip "strip",
        /// Moves the declarations of arrays to the start, so that copying code never copies an array.
        HoistArrays "hoist-arrays",
        /// Unrolls each `vectorized` loop, and joins its accesses into vector ones.
        Vectorize "vectorize",
        /// Replaces annotations with the code that records them.
        Instrument "instrument",
        /// Turns each `parallel` loop into a serial loop over one thread's share.
        Parallel "parallel",
        /// Works out thread and warp numbers, and the extents that the kernel's bounds fix.
        Ids "ids",
        /// Splits vectors into registers, with packed instructions where the target has them.
        SplitVectors "split-vectors",
        /// Expands `exp`, `ln`, `sin` and the other math functions.
        Math "math",
        /// Does arithmetic on 8-bit and 16-bit types in 32 bits, and picks conversion instructions.
        Narrow "narrow",
        /// Turns asserts into traps in a kernel that a call would slow down.
        Asserts "asserts",
        /// Propagates constants and copies, and removes branches whose conditions are known.
        Fold "fold",
        /// Unrolls the loops that ask for it, and folds the copies.
        Unroll "unroll",
        /// Replaces a thread's array with variables if all its indices are constant.
        PromoteArrays "promote-arrays",
        /// Replaces division by a constant with a multiply and shifts.
        Divide "divide",
        /// Eliminates common subexpressions.
        Cse "cse",
        /// Eliminates dead code.
        Dce "dce",
    }
}

impl Pass {
    /// The passes that both outputs need, in order.
    ///
    /// Afterwards there are no annotations, vectors or math functions, every `for` is serial or
    /// unrolled, arithmetic has 32 or 64 bits, and whatever depends on the target is an instruction.
    pub const LOWERING: &[Pass] = &[
        Pass::Strip,
        Pass::HoistArrays,
        Pass::Vectorize,
        Pass::Instrument,
        Pass::Parallel,
        Pass::Ids,
        Pass::SplitVectors,
        Pass::Math,
        Pass::Narrow,
        Pass::Asserts,
    ];

    /// The passes that then run on the way to PTX, in order. A C++ compiler does its own.
    pub const OPTIMIZATION: &[Pass] =
        &[Pass::Fold, Pass::Unroll, Pass::PromoteArrays, Pass::Divide, Pass::Cse, Pass::Dce];

    fn run(
        self,
        kernels: &mut [Kernel],
        how: Instrumentation,
        target: Target,
    ) -> Result<(), Faults> {
        let run = match self {
            Pass::Strip if how != Instrumentation::Stripped => return Ok(()),
            Pass::Strip => strip::run,
            Pass::HoistArrays => hoist::run,
            Pass::Vectorize => return kernels.iter_mut().try_for_each(vectorize::run),
            Pass::Instrument => return instrument::run(kernels, how, target),
            Pass::Parallel => parallel::run,
            Pass::Ids => ids::run,
            Pass::SplitVectors => {
                kernels.iter_mut().for_each(|kernel| split::run(kernel, target));
                return Ok(());
            }
            Pass::Math => math::run,
            Pass::Narrow => narrow::run,
            Pass::Asserts => asserts::run,
            Pass::Fold => fold::run,
            Pass::Unroll => unroll::run,
            Pass::PromoteArrays => promote::run,
            Pass::Divide => divide::run,
            Pass::Cse => cse::run,
            Pass::Dce => dce::run,
        };
        kernels.iter_mut().for_each(run);
        Ok(())
    }
}

impl Module {
    /// The module as it is after `passes`, verified again. This is for looking at the pipeline and
    /// testing it: the outputs run their own passes.
    pub fn after(&self, passes: &[Pass], target: Target) -> Result<Module, Faults> {
        let mut kernels = self.kernels.to_vec();
        self.run(passes, &mut kernels, target)?;
        Faults::check(verify::kernels(&kernels))?;
        let module = Module { kernels: kernels.into(), ..self.clone() };
        Ok(module.instrumented(self.instrumentation))
    }

    /// Runs `passes` on `kernels`, which started as this module's.
    pub(crate) fn run(
        &self,
        passes: &[Pass],
        kernels: &mut [Kernel],
        target: Target,
    ) -> Result<(), Faults> {
        passes.iter().try_for_each(|pass| pass.run(kernels, self.instrumentation, target))
    }
}
