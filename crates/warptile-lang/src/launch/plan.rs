//! Checking a launch, and specialising its kernel.

use std::any::TypeId;
use std::fmt::Write;

use warptile_target::{Arch, Diagnostics, Located, Span};
use warptile_tile_ir::{Hint, Type, check_tile_shape};

use super::argument::Lists;
use super::threads::MAX_THREAD_GRID;
use super::{BoxLayout, Code, Launch, TensorArg, Tiling};
use crate::KernelError;
use crate::memory::{Condition, MAX_GRID, Memory, Role, TensorParam, grid_of};
use crate::stage::{self, At, Tracer};
use crate::thread::Threads;

/// The most tiles that an output may be cut into.
pub(crate) const MAX_TILES: usize = i32::MAX as usize;

/// A launch that is race-free: each block has its own tile of each output, and outputs share no
/// memory with any other argument.
pub struct Plan {
    pub(super) launch: Launch,
    /// The output that sets the grid, unless the launch states it.
    pub(super) first_output: Option<usize>,
    pub(super) grid: [u32; 3],
}

/// What a kernel is specialised on: types, host values, hints, tile shapes and alignment.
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
    /// The tensor map with this number, which only a thread-level kernel has.
    Map(usize),
}

#[cold]
pub(super) fn refuse<T>(
    error: impl Into<KernelError>,
    at: At,
) -> Result<T, Diagnostics<KernelError>> {
    Err(Located::new(error.into(), Span::from(at)).into())
}

/// How many tiles cover `size`. `tile` is a power of two, so no launch pays for a division.
#[inline]
pub(crate) fn count_tiles(size: usize, tile: usize) -> usize {
    debug_assert!(tile.is_power_of_two());
    (size >> tile.trailing_zeros()) + usize::from(size & (tile - 1) != 0)
}

/// The tile's shape must have been checked.
fn tile_counts<'a>(tensor: &'a TensorArg, tiling: &'a Tiling) -> impl Iterator<Item = usize> + 'a {
    tensor.shape().iter().zip(&tiling.tile).map(|(size, tile)| count_tiles(*size, *tile))
}

impl Launch {
    /// Checks the arguments, for a [`Backend`](super::Backend).
    #[inline]
    pub fn plan(mut self) -> Result<Plan, Diagnostics<KernelError>> {
        let (first_output, grid) = self.check()?;
        Ok(Plan { launch: self, first_output, grid })
    }

    /// Completes the key too. It gives the output that sets the grid, and that grid.
    fn check(&mut self) -> Result<(Option<usize>, [u32; 3]), Diagnostics<KernelError>> {
        self.check_arguments()?;
        let (first_output, grid) = self.find_grid()?;
        self.write_key(has_many_rows(first_output, grid));
        Ok((first_output, grid))
    }

    /// Completes the key. Its last word is the length of the host values, so it reads in one way.
    fn write_key(&mut self, many_rows: bool) {
        self.args.host_bytes = Some(self.args.key.len());
        let Lists { scalars, tensors, key, threads, .. } = &mut *self.args;
        if let Some(options) = threads {
            options.write_key(key);
        }
        let host_bytes = key.len();
        // No valid hint is 0.
        let [occupancy, warps, cluster] = self.hints.map(|hint| match hint {
            Some(Hint::Occupancy(n) | Hint::WorkerWarps(n) | Hint::ClusterSize(n)) => n as u8,
            _ => 0,
        });
        let flags = u8::from(many_rows) | u8::from(threads.is_some()) << 1;
        let counts = [scalars.len(), tensors.len()].map(|count| (count as u32).to_le_bytes());
        let head = [counts[0], counts[1], [occupancy, warps, cluster, flags]];
        key.extend_from_slice(head.as_flattened());
        for (ty, _) in scalars.iter() {
            key.push(*ty as u8);
        }
        for param in tensors.iter() {
            param.tensor.key.iter().for_each(|word| key.extend_from_slice(word));
            key.push(param.tiling().is_some().into());
            if let Some(Tiling { tile, group, .. }) = param.tiling() {
                tile.iter().for_each(|size| key.push(size.trailing_zeros() as u8));
                key.extend_from_slice(&group.to_le_bytes());
            }
        }
        key.extend_from_slice(&host_bytes.to_le_bytes());
    }

    fn check_arguments(&self) -> Result<(), Diagnostics<KernelError>> {
        let (args, at) = (&*self.args, self.args.at);
        if let Some(name) = self.args.capturing_closure {
            return refuse(KernelError::Captures { name }, at);
        }
        for hint in self.hints.iter().flatten() {
            hint.check().or_else(|error| refuse(error, at))?;
        }
        let elements = args.tensors.iter().map(|param| param.tensor.element());
        let mut elements = elements.chain(args.scalars.iter().map(|(ty, _)| *ty));
        if let Some(element) = elements.find(|ty| ty.bits() == 4) {
            return refuse(KernelError::Packed { element }, at);
        }
        if args.threads.is_some() || !args.maps.is_empty() {
            self.check_threads()?;
        }
        let is_known = |name: &&&str| args.tensors.iter().any(|param| param.name == **name);
        match args.independent.iter().find(|name| !is_known(name)) {
            Some(name) => refuse(KernelError::NoSuchTensor { name }, at),
            None => Ok(()),
        }
    }

    /// Checks the outputs, and gives the one that sets the grid, with that grid.
    fn find_grid(&self) -> Result<(Option<usize>, [u32; 3]), Diagnostics<KernelError>> {
        let (tensors, at) = (&self.args.tensors, self.args.at);
        let mut first: Option<(usize, &TensorParam, &Tiling)> = None;
        for (number, output) in tensors.iter().enumerate() {
            let Some(tiling) = output.tiling() else { continue };
            check_output(number, tensors, tiling, at)?;
            let Some((_, leader, its_tiling)) = first else {
                first = Some((number, output, tiling));
                continue;
            };
            let grids =
                || (tile_counts(&output.tensor, tiling), tile_counts(&leader.tensor, its_tiling));
            if !grids().0.eq(grids().1) {
                let (grid, first_grid) = (grids().0.collect(), grids().1.collect());
                let (name, first) = (output.name, leader.name);
                return refuse(
                    KernelError::GridMismatch { name, grid, first, first_grid },
                    tiling.at,
                );
            }
        }
        let (first_output, output, tiling) = match (first, self.grid) {
            (Some(first), None) => first,
            (None, Some(grid)) => {
                let most = if self.args.threads.is_some() { MAX_THREAD_GRID } else { MAX_GRID };
                return match (0..3).all(|axis| grid[axis] <= most[axis]) {
                    true => Ok((None, grid)),
                    false => refuse(KernelError::TooManyBlocks { grid, most }, at),
                };
            }
            (Some((_, output, _)), Some(_)) => {
                return refuse(KernelError::TwoGrids { name: output.name }, at);
            }
            (None, None) => return refuse(KernelError::NoOutput, at),
        };
        let tiles = tile_counts(&output.tensor, tiling).fold(1, usize::saturating_mul);
        if tiles > MAX_TILES {
            let grid = tile_counts(&output.tensor, tiling).collect();
            return refuse(KernelError::GridTooLarge { name: output.name, grid }, tiling.at);
        }
        Ok((Some(first_output), grid_of(tiles as u32)))
    }
}

/// Whether the output's tiles are spread over several rows of blocks.
fn has_many_rows(first_output: Option<usize>, grid: [u32; 3]) -> bool {
    first_output.is_some() && grid[1] > 1
}

fn check_output(
    number: usize,
    tensors: &[TensorParam],
    tiling: &Tiling,
    at: At,
) -> Result<(), Diagnostics<KernelError>> {
    let rank = tensors[number].tensor.shape().len();
    check_tile_shape(&tiling.tile).or_else(|error| refuse(error, tiling.at))?;
    if tiling.tile.len() != rank {
        return refuse(
            KernelError::Rank { what: "tile sizes", given: tiling.tile.len(), rank },
            tiling.at,
        );
    }
    check_exclusive(number, tensors, tiling.at, at)
}

/// Refuses a tensor whose elements overlap, at `made_at`, or that shares memory with another.
#[inline]
pub(super) fn check_exclusive(
    number: usize,
    tensors: &[TensorParam],
    made_at: At,
    at: At,
) -> Result<(), Diagnostics<KernelError>> {
    let TensorParam { name, tensor, .. } = &tensors[number];
    if !tensor.is_disjoint {
        let (shape, strides) = (tensor.shape().to_vec(), tensor.strides().to_vec());
        return refuse(KernelError::Overlapping { name, shape, strides }, made_at);
    }
    match find_alias(number, tensors) {
        Some(other) => refuse(KernelError::Aliased { name, other: other.name }, at),
        None => Ok(()),
    }
}

/// Another argument that shares memory with the tensor of this number.
#[inline]
pub(super) fn find_alias(number: usize, tensors: &[TensorParam]) -> Option<&TensorParam> {
    let own = &*tensors[number].tensor;
    let overlaps = |(place, other): &(usize, &TensorParam)| {
        let TensorArg { allocation, bytes, .. } = &*other.tensor;
        own.bytes.start.max(bytes.start) < own.bytes.end.min(bytes.end)
            && *allocation == own.allocation
            && *place != number
    };
    tensors.iter().enumerate().find(overlaps).map(|(_, other)| other)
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
    #[inline]
    pub fn name(&self) -> &'static str {
        self.launch.args.kernel.name
    }

    /// Where the launcher was called.
    #[inline]
    pub fn location(&self) -> &'static std::panic::Location<'static> {
        self.launch.args.at
    }

    /// The blocks to launch. With an empty output there are none, and a count is 0.
    #[inline]
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// Each tensor, in order of number, with its parameter's name and whether it is written.
    #[inline]
    pub fn tensors(&self) -> impl Iterator<Item = (&'static str, &TensorArg, bool)> {
        self.launch
            .args
            .tensors
            .iter()
            .map(|param| (param.name, &*param.tensor, !matches!(param.role, Role::Input)))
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

    /// Whether a kernel that was specialised under this launch's key also suits its sizes.
    ///
    /// # Panics
    /// It may, if `conditions` came with another key.
    #[inline]
    pub fn meets(&self, conditions: &Conditions) -> bool {
        conditions.0.iter().all(|condition| condition.is_met_by(&self.launch.args.tensors))
    }

    /// Runs the kernel's body to record it, with its hints for `arch` if that is given. A dependent
    /// launch is checked too.
    ///
    /// # Panics
    /// If it is called a second time.
    pub fn trace(
        &mut self,
        arch: Option<Arch>,
    ) -> Result<(Code, Conditions), Diagnostics<KernelError>> {
        let body = self.launch.body.take().expect("a plan is traced once");
        let Launch { args, hints, .. } = &self.launch;
        let mut tracer =
            Tracer::new(args.id, symbol(args.kernel.name), Memory::default(), arch, args.kernel.at);
        tracer.threads = self.launch.bounds().map(Threads::new);
        for (ty, _) in &args.scalars {
            let ty = tracer.ir.intern(Type::scalar(*ty));
            tracer.arg(ty);
        }
        let output =
            self.first_output.and_then(|number| Some((number, args.tensors[number].tiling()?)));
        args.tensors.iter().for_each(|tensor| tracer.declare_tensor(tensor.clone()));
        args.maps.iter().for_each(|_| tracer.declare_map());
        if let Some((number, Tiling { tile, group, .. })) = output
            && let Err(stop) = tracer.locate_block(
                number,
                tile,
                *group,
                has_many_rows(self.first_output, self.grid),
            )
        {
            tracer.report(stop);
        }
        let tracer = stage::trace(tracer, body);
        let (code, memory) = match &args.threads {
            Some(options) => {
                let (module, memory) =
                    tracer.finish_threads(symbol(args.kernel.name), args.kernel.at)?;
                (Code::Threads { module, through_nvrtc: options.through_nvrtc }, memory)
            }
            None => {
                let hints = tracer.hints(hints.iter().flatten().copied().collect());
                let (module, memory) = tracer.finish(hints, args.kernel.at)?;
                (Code::Tiles(module), memory)
            }
        };
        if self.is_dependent() {
            self.check_overlap(&code.overlap())?;
        }
        Ok((code, Conditions(memory.conditions)))
    }
}
