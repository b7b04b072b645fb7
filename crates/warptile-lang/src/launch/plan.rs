//! A launch that has been checked, as an executor sees it.

use std::any::TypeId;
use std::sync::Arc;

use super::{BoxLayout, Launch};
use crate::arguments::{Role, TensorArg};
use crate::bounds::Inputs;
use crate::stage::Reliance;

/// A launch that is race-free: each block has its own tile of each output, and outputs share no
/// memory with any other argument.
pub struct Plan {
    pub(super) launch: Launch,
    /// The output that sets the grid, unless the launch states it.
    pub(super) first_output: Option<usize>,
    pub(super) grid: [u32; 3],
}

/// What a kernel is specialised on: types, host values, hints, tile shapes and ranks.
///
/// It means nothing outside this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Key<'a> {
    /// The kernel, with its type arguments and closures.
    pub identity: TypeId,
    /// All the rest.
    pub bytes: &'a [u8],
}

/// What a specialisation relies on, beyond its [`Key`]: the alignment of the tensors that it moves
/// in vectors, and the sizes and scalars that keep its indices in range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conditions {
    pub(super) reliance: Arc<Reliance>,
    pub(super) depends_on_host_state: bool,
}

impl Conditions {
    /// Whether the kernel reads a static, or state behind an argument, that may change. No launch
    /// then [meets](Plan::meets) them: each must be traced, to see which code it gives.
    pub fn depends_on_host_state(&self) -> bool {
        self.depends_on_host_state
    }
}

/// One parameter of a specialised kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// A number's bits, zero-extended.
    Scalar(u64),
    /// The address of the tensor with this number.
    Address(usize),
    /// The tensor map with this number, which only a thread-level kernel has.
    Map(usize),
}

impl Plan {
    /// The kernel's name in Rust.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.launch.args.kernel.name
    }

    /// Where the kernel is defined.
    pub fn definition(&self) -> &'static std::panic::Location<'static> {
        self.launch.args.kernel.at
    }

    /// The launch that was checked.
    #[inline]
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// The blocks to launch. With an empty output there are none, and a count is 0.
    #[inline]
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// The tensor with this number, and whether it is written.
    #[inline]
    pub fn tensor(&self, number: usize) -> (&TensorArg, bool) {
        let param = &self.launch.args.tensors[number];
        (&param.tensor, !matches!(param.role, Role::Input))
    }

    /// The kernel's parameters, in order.
    pub fn params(&self) -> impl Iterator<Item = Param> {
        let args = &self.launch.args;
        let tensors = args.tensors.iter().enumerate().flat_map(|(number, param)| {
            let extents = param.tensor.params()[1..].iter().copied().map(Param::Scalar);
            std::iter::once(Param::Address(number)).chain(extents)
        });
        let maps = (0..args.maps.len()).map(Param::Map);
        self.scalars().copied().map(Param::Scalar).chain(tensors).chain(maps)
    }

    /// The first of the parameters. Each tensor's [own](TensorArg::params) follow, and then the maps.
    #[inline]
    pub fn scalars(&self) -> impl Iterator<Item = &u64> {
        self.launch.args.scalars.iter().map(|(_, bits)| bits)
    }

    /// What each tensor map describes, in order of number.
    #[inline]
    pub fn maps(&self) -> &[BoxLayout] {
        &self.launch.args.maps
    }

    /// The dynamic shared memory that it asks for beyond its kernel's arrays, in bytes.
    #[inline]
    pub fn extra_shared(&self) -> u32 {
        self.launch.args.threads.as_ref().map_or(0, |options| options.extra_shared)
    }

    /// Launches with equal keys can share a kernel, if they meet its [`Conditions`].
    #[inline]
    pub fn key(&self) -> Key<'_> {
        Key { identity: self.launch.identity, bytes: &self.launch.args.key }
    }

    /// Whether a kernel that was specialised under this launch's key also suits the launch.
    ///
    /// # Panics
    /// It may, if `conditions` came with another key.
    #[inline]
    pub fn meets(&self, conditions: &Conditions) -> bool {
        let (inputs, reliance) = (self.launch.inputs(self.grid), &*conditions.reliance);
        let is_aligned =
            |(nth, bits): &(usize, u64)| inputs.tensors[*nth].tensor.alignments == *bits;
        !conditions.depends_on_host_state
            && reliance.alignments.iter().all(is_aligned)
            && reliance.requirements.are_met_by(inputs)
    }
}

impl Launch {
    #[inline]
    pub(super) fn inputs(&self, grid: [u32; 3]) -> Inputs<'_> {
        Inputs { tensors: &self.args.tensors, scalars: &self.args.scalars, grid }
    }
}
