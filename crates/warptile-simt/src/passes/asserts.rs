//! Turns asserts into traps in a kernel that must not call a function.
//!
//! A failed assert calls `__assertfail` to print its message. In a kernel with any call, ptxas
//! serialises `wgmma` and ignores `setmaxnreg`. The trap is a `brkpt`, which fails a launch just as
//! `trap` does: code that can reach a `trap` is kept to the registers that it was launched with.

use warptile_ptx::Effects;

use super::rewrite::rewrite;
use crate::{Action, Block, Kernel};

pub(super) fn run(kernel: &mut Kernel) {
    let is_assert = |action: &Action| matches!(action, Action::Assert { .. });
    if !kernel.has(is_assert) || !kernel.has(|action| action.has_effects(Effects::NO_CALLS)) {
        return;
    }
    rewrite(
        kernel,
        |_, action| is_assert(action),
        |ir, action| {
            let Action::Assert { condition, .. } = action else { return };
            let otherwise = ir.block(|ir| ir.instruction("brkpt", Vec::new()));
            ir.push(Action::If { condition, then: Block::new(), otherwise });
        },
    );
}
