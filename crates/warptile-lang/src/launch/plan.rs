//! Checking a launch, and specialising its kernel.

use std::any::TypeId;
use std::fmt::Write;
use std::sync::Arc;

use warptile_target::{Arch, Diagnostics, Located, Span};
use warptile_tile_ir::{Hint, Module, Type, check_tile_shape};

use super::{Launch, Layout, TensorArg, Tiling};
use crate::KernelError;
use crate::memory::{Condition, MAX_GRID, Memory, Role, TensorParam, grid_of};
use crate::stage::{self, At, Tracer};

/// The most tiles that an output may be cut into.
pub(crate) const MAX_TILES: usize = i32::MAX as usize;

/// A launch that is race-free: each block has its own tile of each output, and outputs share no
/// memory with any other argument.
pub struct Plan {
    launch: Launch,
    /// The output that sets the grid, unless the launch states it.
    first_output: Option<usize>,
    grid: [u32; 3],
}

/// What a kernel is specialised on: types, host values, hints, tile shapes and alignment.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    identity: TypeId,
    hints: [Option<Hint>; 3],
    bytes: Vec<u8>,
}

/// What a specialisation relies on about the sizes of its tensors, beyond its [`Key`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conditions(Vec<Condition>);

/// One parameter of a specialised kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// A number's bits, zero-extended.
    Scalar(u64),
    /// The address of the tensor with this number.
    Address(usize),
}

fn refuse<T>(error: impl Into<KernelError>, at: At) -> Result<T, Diagnostics<KernelError>> {
    Err(Located::new(error.into(), Span::from(at)).into())
}

fn tile_counts<'a>(
    tensor: &'a dyn TensorArg,
    tiling: &'a Tiling,
) -> impl Iterator<Item = usize> + 'a {
    tensor.shape().iter().zip(&tiling.tile).map(|(size, tile)| size.div_ceil(*tile))
}

impl Launch {
    /// Checks the arguments, for a [`Backend`](super::Backend).
    pub fn plan(self) -> Result<Plan, Diagnostics<KernelError>> {
        let (tensors, at) = (&self.args.tensors, self.args.at);
        if let Some(name) = self.args.capturing_closure {
            return refuse(KernelError::Captures { name }, at);
        }
        self.hints
            .iter()
            .flatten()
            .try_for_each(|hint| hint.check())
            .or_else(|error| refuse(error, at))?;
        if let Some(packed) = tensors
            .iter()
            .map(|param| param.tensor.element())
            .chain(self.args.scalars.iter().map(|(ty, _)| *ty))
            .find(|ty| ty.bits() == 4)
        {
            return refuse(KernelError::Packed { element: packed }, at);
        }
        let mut first: Option<(usize, &TensorParam, &Tiling)> = None;
        for (number, output) in tensors.iter().enumerate() {
            let Some(tiling) = output.tiling() else { continue };
            check_output(number, tensors, tiling, at)?;
            let (_, leader, its_tiling) = *first.get_or_insert((number, output, tiling));
            let grids =
                || (tile_counts(&*output.tensor, tiling), tile_counts(&*leader.tensor, its_tiling));
            if !grids().0.eq(grids().1) {
                let (grid, first_grid) = (grids().0.collect(), grids().1.collect());
                return refuse(
                    KernelError::GridMismatch {
                        name: output.name,
                        grid,
                        first: leader.name,
                        first_grid,
                    },
                    tiling.at,
                );
            }
        }
        let (first_output, output, tiling) = match (first, self.grid) {
            (Some(first), None) => first,
            (None, Some(grid))
                if grid.iter().zip(MAX_GRID).all(|(blocks, most)| *blocks <= most) =>
            {
                return Ok(Plan { launch: self, first_output: None, grid });
            }
            (None, Some(grid)) => return refuse(KernelError::TooManyBlocks { grid }, at),
            (Some((_, output, _)), Some(_)) => {
                return refuse(KernelError::TwoGrids { name: output.name }, at);
            }
            (None, None) => return refuse(KernelError::NoOutput, at),
        };
        let tiles = tile_counts(&*output.tensor, tiling).fold(1, usize::saturating_mul);
        if tiles > MAX_TILES {
            let grid = tile_counts(&*output.tensor, tiling).collect();
            return refuse(KernelError::GridTooLarge { name: output.name, grid }, tiling.at);
        }
        Ok(Plan { launch: self, first_output: Some(first_output), grid: grid_of(tiles as u32) })
    }
}

fn check_output(
    number: usize,
    tensors: &[TensorParam],
    tiling: &Tiling,
    at: At,
) -> Result<(), Diagnostics<KernelError>> {
    let TensorParam { name, tensor, .. } = &tensors[number];
    let (layout, rank) = (Layout::of(&**tensor), tensor.shape().len());
    check_tile_shape(&tiling.tile).or_else(|error| refuse(error, tiling.at))?;
    if tiling.tile.len() != rank {
        return refuse(
            KernelError::Rank { what: "tile sizes", given: tiling.tile.len(), rank },
            tiling.at,
        );
    }
    if !layout.is_disjoint() {
        let (shape, strides) = (tensor.shape().to_vec(), tensor.strides().to_vec());
        return refuse(KernelError::Overlapping { name, shape, strides }, tiling.at);
    }
    let sharing = tensors.iter().enumerate().filter(|(other, param)| {
        *other != number && param.tensor.allocation() == tensor.allocation()
    });
    for (_, other) in sharing {
        let (own, theirs) = (layout.bytes(), Layout::of(&*other.tensor).bytes());
        if own.start.max(theirs.start) < own.end.min(theirs.end) {
            return refuse(KernelError::Aliased { name, other: other.name }, at);
        }
    }
    Ok(())
}

/// A kernel's symbol. The assembler takes only ASCII, and the suffix keeps it clear of the names of
/// library functions.
fn symbol(name: &str) -> String {
    let mut symbol = String::new();
    for letter in name.chars() {
        _ = if letter.is_ascii() {
            symbol.write_char(letter)
        } else {
            write!(symbol, "_u{:x}_", u32::from(letter))
        };
    }
    symbol + "_kernel"
}

impl Plan {
    /// The kernel's name in Rust.
    pub fn name(&self) -> &'static str {
        self.launch.args.kernel.name
    }

    /// Where the launcher was called.
    pub fn location(&self) -> &'static std::panic::Location<'static> {
        self.launch.args.at
    }

    /// The blocks to launch. With an empty output there are none, and a count is 0.
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// Whether the output's tiles are spread over several rows of blocks.
    fn has_many_rows(&self) -> bool {
        self.first_output.is_some() && self.grid[1] > 1
    }

    /// Each tensor, in order of number, with its parameter's name and whether it is written.
    pub fn tensors(&self) -> impl Iterator<Item = (&'static str, &Arc<dyn TensorArg>, bool)> {
        self.launch
            .args
            .tensors
            .iter()
            .map(|param| (param.name, &param.tensor, !matches!(param.role, Role::Input)))
    }

    /// The kernel's parameters, in order.
    pub fn params(&self) -> impl Iterator<Item = Param> {
        let args = &self.launch.args;
        let tensors = args.tensors.iter().enumerate().flat_map(|(number, param)| {
            std::iter::once(Param::Address(number))
                .chain(Layout::of(&*param.tensor).params().map(Param::Scalar))
        });
        args.scalars.iter().map(|(_, bits)| Param::Scalar(*bits)).chain(tensors)
    }

    /// Launches with equal keys can share a kernel, if they meet its [`Conditions`].
    pub fn key(&self) -> Key {
        let Launch { args, identity, hints, .. } = &self.launch;
        let mut bytes = Vec::with_capacity(128 + args.host.len());
        bytes.extend(
            [args.scalars.len(), args.tensors.len()].map(usize::to_le_bytes).as_flattened(),
        );
        bytes.extend(args.scalars.iter().map(|(ty, _)| *ty as u8));
        bytes.push(self.has_many_rows().into());
        for param in &args.tensors {
            let (tensor, tiling) = (&param.tensor, param.tiling());
            Layout::of(&**tensor).write_key(&mut bytes);
            bytes.extend([tensor.element() as u8, tiling.is_some().into()]);
            if let Some(Tiling { tile, group, .. }) = tiling {
                bytes.extend(tile.iter().map(|size| size.ilog2() as u8).chain(group.to_le_bytes()));
            }
        }
        bytes.extend(&args.host);
        Key { identity: *identity, hints: *hints, bytes }
    }

    /// Whether a kernel that was specialised under this launch's key also suits its sizes.
    ///
    /// # Panics
    /// It may, if `conditions` came with another key.
    pub fn meets(&self, conditions: &Conditions) -> bool {
        conditions.0.iter().all(|condition| condition.is_met_by(&self.launch.args.tensors))
    }

    /// Runs the kernel's body to record it, with its hints for `arch` if that is given.
    pub fn trace(
        self,
        arch: Option<Arch>,
    ) -> Result<(Module, Conditions), Diagnostics<KernelError>> {
        let many_rows = self.has_many_rows();
        let Launch { args, hints, body, .. } = self.launch;
        let mut tracer =
            Tracer::new(args.id, symbol(args.kernel.name), Memory::default(), arch, args.kernel.at);
        for (ty, _) in args.scalars {
            let ty = tracer.ir.intern(Type::scalar(ty));
            tracer.arg(ty);
        }
        let output = self
            .first_output
            .and_then(|number| Some((number, args.tensors[number].tiling()?.clone())));
        args.tensors.into_iter().for_each(|tensor| tracer.declare_tensor(tensor));
        if let Some((number, Tiling { tile, group, .. })) = output
            && let Err(stop) = tracer.locate_block(number, &tile, group, many_rows)
        {
            tracer.report(stop);
        }
        let tracer = stage::trace(tracer, body);
        let hints = tracer.hints(hints.into_iter().flatten().collect());
        let (module, memory) = tracer.finish(hints, args.kernel.at)?;
        Ok((module, Conditions(memory.conditions)))
    }
}
