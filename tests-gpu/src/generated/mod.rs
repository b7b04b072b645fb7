//! Seeded random kernels, run on the interpreter and on a GPU.
//!
//! A kernel stores the result of each step, so a divergence names its operation and operands. Only
//! exact results feed later steps, so errors never add up.

mod arithmetic;
mod compare;
mod control;
mod memory;
mod shapes;
mod writer;

use warptile::ir::Module;
use warptile::target::Arch;

pub use self::compare::compare;
use self::writer::{Note, Writer};
use crate::{Case, Isolation, Need, Rig};

/// How many kernels each case compares, at least.
const PER_CASE: u64 = 500;

/// How many seeds each case has. A few make the assembler fail.
const SEEDS_PER_CASE: u64 = 525;

/// How many kernels have an alloca.
const ALLOCAS: u64 = 32;

/// How many seeds there are in all.
pub const SEEDS: u64 = 4 * SEEDS_PER_CASE;

pub(crate) fn cases() -> Vec<Case> {
    let case = |name: String, recipes: Vec<Recipe>, least: u64| {
        let run = move |rig: &Rig| {
            let found = compare(&rig.device, &recipes)?;
            println!("{found}");
            assert!(found.failures.is_empty() && found.kernels as u64 >= least);
            Ok(())
        };
        Case::new(format!("generated::{name}"), run)
            .needs(Need::Gpu(Arch::SM_90))
            .isolated(Isolation::Process)
    };
    let random = (0..SEEDS).step_by(SEEDS_PER_CASE as usize).map(|first| {
        let recipes = (first..first + SEEDS_PER_CASE).map(Recipe::Random).collect();
        case(format!("kernels_from_{first}_match_the_interpreter"), recipes, PER_CASE)
    });
    let sweeps = Recipe::all(0..0);
    let count = sweeps.len() as u64;
    random.chain([case("sweeps_and_allocas_match_the_interpreter".into(), sweeps, count)]).collect()
}

/// A kernel with its input. It takes the input, the output, and the output's bytes for each pass.
pub struct Generated {
    /// It has one kernel, called `k`.
    pub module: Module,
    blocks: u32,
    input: Vec<u8>,
    /// The output has a part for each block and each pass of its loops.
    part_bytes: usize,
    parts_per_block: usize,
    notes: Vec<Note>,
}

/// What to generate.
#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    /// The random kernel with this seed.
    Random(u64),
    /// Every conversion of every value of the small type with this number.
    Sweep(usize),
    /// The kernel with this seed that stores to an alloca, and loads from it.
    Alloca(u64),
}

impl Recipe {
    /// The sweeps and the allocas, then the random kernels with these seeds.
    pub fn all(seeds: std::ops::Range<u64>) -> Vec<Recipe> {
        let sweeps = (0..arithmetic::SWEPT.len()).map(Recipe::Sweep);
        sweeps.chain((0..ALLOCAS).map(Recipe::Alloca)).chain(seeds.map(Recipe::Random)).collect()
    }

    /// The kernel that goes to a GPU.
    pub fn generate(self) -> Generated {
        self.write(false)
    }

    /// With `stores_inputs`, the same kernel also stores the operands that explain a divergence.
    fn write(self, stores_inputs: bool) -> Generated {
        match self {
            Recipe::Random(seed) => Writer::new(seed, 3, stores_inputs).random_kernel(),
            Recipe::Alloca(seed) => Writer::new(seed, 3, stores_inputs).alloca_kernel(),
            Recipe::Sweep(nth) => Writer::new(0, 256, stores_inputs).sweep(arithmetic::SWEPT[nth]),
        }
    }
}
