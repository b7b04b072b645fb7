//! The raw operations.

#![expect(clippy::undocumented_unsafe_blocks, reason = "each kernel is sized for its one launch")]

mod arithmetic;
mod memory;

use crate::Case;

pub fn cases() -> Vec<Case> {
    arithmetic::cases().into_iter().chain(memory::cases()).collect()
}
