//! Comparing any range of random kernels, on a GPU or on the simulator.

use std::ops::Range;

use clap::{Parser, ValueEnum};
use warptile::target::Arch;
use warptile::{Device, Result};

use crate::generated::{self, Recipe};
use crate::safe;

#[derive(Clone, Copy, ValueEnum)]
enum Generator {
    /// Kernels written straight in Tile IR.
    Generated,
    /// Every conversion of the small types, and kernels with an alloca. It takes no seeds.
    Conversions,
    /// Kernels in the safe language.
    Safe,
    /// Kernels in the safe language whose loops multiply matrices.
    Products,
    /// The same with tiles that are too large for a multiprocessor.
    Oversize,
}

/// Compares random kernels with the interpreter.
#[derive(Parser)]
#[command(name = "gpu-test sweep")]
pub struct Sweep {
    generator: Generator,
    /// The first seed.
    #[arg(default_value_t = 0)]
    first: u64,
    /// How many seeds.
    #[arg(default_value_t = 1)]
    count: u64,
    /// Uses the native back end's code for this architecture.
    #[arg(long, value_name = "SM")]
    target: Option<Arch>,
    /// Runs them on the simulator, and not on GPU 0.
    #[arg(long)]
    simulator: bool,
}

impl Sweep {
    /// Prints what it finds, and says whether every kernel ran and agreed.
    pub fn run(&self) -> Result<bool> {
        let (device, target) = match self.simulator {
            true => (Device::interpreter(), self.target.or(Some(Arch::SM_90))),
            false => (Device::cuda(0)?, self.target),
        };
        let device = target.map_or(device.clone(), |arch| device.with_native_target(arch));
        let seeds: Range<u64> = self.first..self.first.saturating_add(self.count);
        let in_safe_code = |generate: safe::Generator| {
            let found = safe::compare(generate, &device, seeds.clone());
            println!("{found}");
            Ok(found.agreed == self.count)
        };
        let recipes = match self.generator {
            Generator::Generated => seeds.clone().map(Recipe::Random).collect(),
            Generator::Conversions => Recipe::all(0..0),
            Generator::Safe => return in_safe_code(safe::generate),
            Generator::Products => return in_safe_code(safe::products::generate),
            Generator::Oversize => return in_safe_code(safe::products::generate_oversize),
        };
        let found = generated::compare(&device, &recipes)?;
        println!("{found}");
        Ok(found.kernels == recipes.len() && found.failures.is_empty())
    }
}
