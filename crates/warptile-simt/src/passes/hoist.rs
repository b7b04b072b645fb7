//! Moves the declarations of arrays to the start of the kernel.
//!
//! An array that is declared in a loop is one allocation, however often the loop's body is copied.

use crate::{Block, Kernel};

pub(super) fn run(kernel: &mut Kernel) {
    let mut arrays = Block::new();
    take_arrays(&mut kernel.body, &mut arrays);
    kernel.body.splice(0..0, arrays);
}

fn take_arrays(block: &mut Block, arrays: &mut Block) {
    arrays.extend(block.extract_if(.., |statement| statement.action.is_array()));
    let inner = block.iter_mut().flat_map(|statement| statement.action.blocks_mut());
    inner.for_each(|inner| take_arrays(inner, arrays));
}
