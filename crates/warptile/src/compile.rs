//! From Tile IR to machine code.

use warptile_target::TileTarget;
use warptile_tile_ir::Module;
use warptile_toolchain::{Assembler, Options};

use crate::Result;

/// Compiles `module` to a cubin. It needs no GPU.
///
/// `target` comes from [`Assembler::target`]. Whatever it does not allow is refused at its source
/// line, before the assembler runs. What the assembler would drop without a word is a `tracing`
/// warning, and [`Module::warnings`] lists it too.
pub fn compile(module: &Module, assembler: &Assembler, target: TileTarget) -> Result<Vec<u8>> {
    tracing::debug_span!("check").in_scope(|| module.check(target))?;
    for warning in module.warnings(target) {
        tracing::warn!(at = warning.span().map(tracing::field::display), "{warning}");
    }
    let bytecode = tracing::debug_span!("encode")
        .in_scope(|| warptile_bytecode::encode(module, target.bytecode()))?;
    Ok(assembler.assemble(&bytecode, target.arch(), &Options::default())?)
}
