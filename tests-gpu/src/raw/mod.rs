//! The raw operations. Each case makes one launch, so that with no GPU it is assembled whole.

#![expect(clippy::undocumented_unsafe_blocks, reason = "each kernel is sized for its one launch")]

mod arithmetic;
mod memory;

use crate::Case;

pub fn cases() -> Vec<Case> {
    let cases = arithmetic::cases().into_iter().chain(memory::cases());
    cases.map(|case| Case { gpu_only: true, ..case }).collect()
}
