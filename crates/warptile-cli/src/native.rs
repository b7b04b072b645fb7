//! Tile IR through warptile's own back end.

use miette::Result;
use warptile_codegen::{Convention, Kernel, Options, Target, lower};
use warptile_simt::Module;
use warptile_target::Arch;

use crate::tile_file::TileFile;

/// All of a file's kernels at thread level.
pub struct Native {
    pub module: Module,
    pub kernels: Vec<Kernel>,
    pub target: Target,
}

impl Native {
    pub fn new(file: &TileFile, target: Target, convention: Convention) -> Result<Native> {
        // Text that says nothing of its source is its own.
        let in_place = if file.module.locations().len() == 0 { file.in_place()? } else { None };
        let (tiles, mut options) = (in_place.as_ref().unwrap_or(&file.module), Options::default());
        options.convention = convention;
        let target = if Target::portable(target.arch()) == Some(target) {
            convention.target(target.arch()).unwrap_or(target)
        } else {
            target
        };
        let lowered = tiles.kernels().iter().map(|kernel| lower(tiles, kernel, target, options));
        let lowered = lowered.collect::<Result<Vec<_>, _>>()?;
        let (modules, kernels): (Vec<_>, _) =
            lowered.into_iter().map(|one| (one.module, one.kernel)).unzip();
        Ok(Native { module: Module::linked(&modules)?, kernels, target })
    }

    /// In the standard launch convention.
    pub fn standard(file: &TileFile, arch: Arch) -> Result<Native> {
        Native::new(file, arch.to_string().parse::<Target>()?, Convention::Standard)
    }
}
