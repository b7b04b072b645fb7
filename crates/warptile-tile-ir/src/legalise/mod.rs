//! Legalising: rewriting a module so that tileiras compiles it to what it means.
//!
//! Everything that is done for the assembler's sake is a row of [`RULES`]. A rule that steps around
//! a fault has the name that docs/legalising.md gives that fault.

mod allocas;
mod carried;
mod control;
mod conversions;
mod facts;
mod hints;
mod products;
mod rewriter;
mod shapes;
mod survey;
mod views;

use warptile_target::Arch;

use self::rewriter::Rewriter;
use self::survey::Survey;
use crate::{Inst, Module};

/// One rewrite. It may emit operations ahead of an instruction, and then change the instruction in
/// place or [remove](Rewriter::remove) it. It gives `None` if it does not apply.
type Rule = fn(&mut Rewriter<'_>, &mut Inst) -> Option<()>;

/// Each instruction meets the rules in this order, and so does whatever they emit.
const RULES: &[Rule] = &[
    control::annotation,
    views::masked_load,
    views::ragged_tma_store,
    views::starved_registers,
    views::unfinished_tma_store,
    views::pipelined_padding,
    views::pipelined_booleans,
    views::repeated_small_load,
    views::tf32_padding,
    views::misaligned_small_tile,
    allocas::alloca_in_a_for,
    allocas::tf32_alloca,
    control::short_unsigned_loop,
    control::branch_in_a_fold,
    carried::lost_carried_value,
    shapes::repeated_small_tile,
    products::bound_accumulators,
    products::saturating_integer_product,
    products::thin_tf32_product,
    conversions::saturating_to_i1,
    conversions::stale_upper_half,
    conversions::unsigned_absolute_value,
    conversions::folded_conversion,
];

impl Module {
    /// The same program in plain Tile IR that avoids the known faults of tileiras 13.2 to 13.5.
    ///
    /// The hints that it adds name `arch`, as tileiras 13.2 requires, or else any architecture. A
    /// cluster size is kept only in a kernel whose results it cannot change. Legalising a second
    /// time does nothing.
    #[must_use]
    pub fn legalised(&self, arch: Option<Arch>) -> Module {
        let mut module = self.clone();
        if !std::mem::replace(&mut module.is_legalised, true) {
            let Module { kernels, types, .. } = &mut module;
            for kernel in kernels.iter_mut() {
                let survey = Survey::of(kernel, types);
                hints::shared_tiles(kernel, types, &survey);
                hints::uniform_upper_half(kernel, &survey);
                Rewriter::run(kernel, types, (arch, survey), RULES);
            }
        }
        module
    }
}
