//! Checking a launch, and finding its grid and its key.

use warptile_target::{Diagnostics, Located, Span};
use warptile_tile_ir::Hint;

use super::argument::Lists;
use super::{Launch, Plan};
use crate::KernelError;
use crate::arguments::{Role, Span as TileSpan, TensorArg, TensorParam, Tiling};
use crate::limits::{MAX_GRID, MAX_THREAD_GRID, MAX_TILES};
use crate::memory::grid_of;
use crate::stage::At;

#[cold]
pub(super) fn refuse<T>(
    error: impl Into<KernelError>,
    at: At,
) -> Result<T, Diagnostics<KernelError>> {
    Err(Located::new(error.into(), Span::from(at)).into())
}

/// An output whose tiling has been checked.
type Output<'a> = (&'a TensorParam, &'a Tiling);

fn block_counts((param, tiling): Output<'_>) -> impl Iterator<Item = usize> {
    (0..tiling.tile.len()).map(|axis| tiling.blocks(param.tensor.shape(), axis))
}

/// Whether each axis of `own` has as many blocks as its counterpart, or one if it has none.
fn follows(own: Output<'_>, (other, its_tiling): Output<'_>) -> bool {
    block_counts(own).enumerate().all(|(axis, blocks)| {
        let along = own.1.counterpart(axis, its_tiling);
        blocks == along.map_or(1, |along| its_tiling.blocks(other.tensor.shape(), along))
    })
}

fn check_tiling((param, tiling): Output<'_>) -> Result<(), KernelError> {
    param.check_tile(&tiling.tile)?;
    let descending = tiling.descending.map(|axis| (axis, TileSpan::ONE));
    tiling.spans.iter().copied().chain(descending).try_for_each(|(axis, span)| {
        match tiling.tile.len() {
            rank if axis >= rank => Err(KernelError::Axis { axis, rank }),
            _ if span == TileSpan::Tiles(0) => Err(KernelError::NoTiles { name: param.name }),
            _ => Ok(()),
        }
    })
}

impl Launch {
    /// Where the launcher was called.
    #[inline]
    pub fn location(&self) -> &'static std::panic::Location<'static> {
        self.args.at
    }

    /// Each tensor, in order of number, with its parameter's name and whether it is written. This is
    /// for an [`Executor`](super::Executor).
    #[inline]
    pub fn tensors(&self) -> impl Iterator<Item = (&'static str, &TensorArg, bool)> {
        let tensors = self.args.tensors.iter();
        tensors.map(|param| (param.name, &*param.tensor, !matches!(param.role, Role::Input)))
    }

    /// Checks the arguments, for an [`Executor`](super::Executor).
    #[inline]
    pub fn plan(mut self) -> Result<Plan, Diagnostics<KernelError>> {
        let (first_output, grid) = self.check()?;
        Ok(Plan { launch: self, first_output, grid })
    }

    /// Completes the key too. It gives the output that sets the grid, and that grid.
    fn check(&mut self) -> Result<(Option<usize>, [u32; 3]), Diagnostics<KernelError>> {
        self.check_arguments()?;
        self.check_disjoint()?;
        let (first_output, grid) = self.find_grid()?;
        self.check_aliases()?;
        self.write_key(has_many_rows(first_output, grid));
        Ok((first_output, grid))
    }

    /// The tensors that the kernel must have to itself, each with its number.
    #[inline]
    fn exclusive(&self) -> impl Iterator<Item = (usize, &TensorParam)> {
        let has_raw = self.args.threads.as_ref().is_some_and(|it| it.has_exclusive_outputs);
        self.args.tensors.iter().enumerate().filter(move |(_, param)| match param.role {
            Role::Input => false,
            Role::Output(_) | Role::Shared => true,
            Role::Raw => has_raw,
        })
    }

    /// The one rule that depends on where the tensors lie, so that every launch must meet it anew.
    /// All others depend only on what a [`Signature`](super::Signature) holds.
    #[inline]
    pub(super) fn check_aliases(&self) -> Result<(), Diagnostics<KernelError>> {
        for (number, own) in self.exclusive() {
            let mut others = self.args.tensors.iter().enumerate().filter(|(it, _)| *it != number);
            if let Some((_, other)) = others.find(|(_, other)| own.tensor.overlaps(&other.tensor)) {
                let error = KernelError::Aliased { name: own.name, other: other.name };
                return refuse(error, self.args.at);
            }
        }
        Ok(())
    }

    /// Refuses a tensor that is written, and in which two elements may have one address.
    fn check_disjoint(&self) -> Result<(), Diagnostics<KernelError>> {
        let Some((_, param)) = self.exclusive().find(|(_, it)| !it.tensor.is_disjoint) else {
            return Ok(());
        };
        let (shape, strides) = (param.tensor.shape().to_vec(), param.tensor.strides().to_vec());
        let at = param.tiling().map_or(self.args.at, |tiling| tiling.at);
        refuse(KernelError::Overlapping { name: param.name, shape, strides }, at)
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
        for (num, _) in scalars.iter() {
            key.push(num.ty as u8);
        }
        for param in tensors.iter() {
            key.extend_from_slice(&param.tensor.key);
            key.push(param.tiling().is_some().into());
            if let Some(Tiling { tile, group, descending, spans, .. }) = param.tiling() {
                tile.iter().for_each(|size| key.push(size.trailing_zeros() as u8));
                key.extend_from_slice(&group.to_le_bytes());
                key.extend_from_slice(&descending.unwrap_or(usize::MAX).to_le_bytes());
                key.extend_from_slice(&spans.len().to_le_bytes());
                for (axis, span) in spans {
                    let tiles = if let TileSpan::Tiles(tiles) = span { *tiles } else { 0 };
                    key.extend_from_slice([*axis, tiles].map(usize::to_le_bytes).as_flattened());
                }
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
        let mut elements = elements.chain(args.scalars.iter().map(|(num, _)| num.ty));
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
            check_tiling((output, tiling)).or_else(|error| refuse(error, tiling.at))?;
            let Some((_, leader, its_tiling)) = first else {
                first = Some((number, output, tiling));
                continue;
            };
            let both = [(output, tiling), (leader, its_tiling)];
            if !follows(both[0], both[1]) || !follows(both[1], both[0]) {
                let [grid, first_grid] = both.map(|it| block_counts(it).collect());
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
        let tiles = block_counts((output, tiling)).fold(1, usize::saturating_mul);
        if tiles > MAX_TILES {
            let grid = block_counts((output, tiling)).collect();
            return refuse(KernelError::GridTooLarge { name: output.name, grid }, tiling.at);
        }
        Ok((Some(first_output), grid_of(tiles as u32)))
    }
}

/// Whether the output's tiles are spread over several rows of blocks.
pub(super) fn has_many_rows(first_output: Option<usize>, grid: [u32; 3]) -> bool {
    first_output.is_some() && grid[1] > 1
}
