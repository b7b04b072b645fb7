//! Safe tile kernels, written as the manual teaches and with no hints. At small sizes they are test
//! cases, and at large ones `gpu-bench` times them beside `peers/plain_*.py`.

mod attention;
mod gemm;
mod problem;
mod rows;
mod spatial;

pub use problem::Problem;
use warptile::{Device, Result};

use crate::{Case, Rig};

/// How large a problem is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Small, and most rows are not a multiple of 16 bytes.
    Ragged,
    /// Small, with partial tiles, and aligned as the large one is.
    Aligned,
    /// The benchmark's.
    Large,
}

impl Size {
    /// The one of `[ragged, aligned, large]` that is for this size.
    fn pick<T: Copy>(self, choices: [T; 3]) -> T {
        choices[self as usize]
    }
}

/// Tile sizes, whose meaning is the kernel's own. Those that it has no use for are 1.
pub type Tiling = [usize; 3];

/// A kernel of the family.
#[derive(Clone, Copy)]
pub struct Plain {
    /// The benchmark is `plain-` and this.
    pub name: &'static str,
    /// The tile sizes to try.
    pub tilings: &'static [Tiling],
    /// Makes inputs, outputs and a reference.
    pub problem: fn(&Device, Size) -> Result<Problem>,
}

/// The whole family.
pub fn all() -> Vec<Plain> {
    [gemm::KERNELS, attention::KERNELS, rows::KERNELS, spatial::KERNELS].concat()
}

pub(crate) fn cases() -> Vec<Case> {
    let case = |plain: Plain, size: Size| {
        let name = format!("plain::{}::{size:?}", plain.name).to_lowercase();
        Case::new(name, move |rig| run(rig, plain, size))
    };
    let both = |plain| [Size::Ragged, Size::Aligned].map(|size| case(plain, size));
    all().into_iter().flat_map(both).collect()
}

/// A GPU tries every tiling. Any other device is slow, and tries one for each size.
fn run(rig: &Rig, plain: Plain, size: Size) -> Result<()> {
    let problem = (plain.problem)(&rig.device, size)?;
    let one = &plain.tilings[size as usize % plain.tilings.len()..][..1];
    for tiling in if rig.device.stream().is_some() { plain.tilings } else { one } {
        problem.reset()?;
        rig.run(|| problem.launch(*tiling))?;
        assert_eq!(problem.mismatch()?, None, "with tiles of {tiling:?}");
    }
    Ok(())
}
