//! Checking a launch, and setting up its memory.

use std::fmt;

use warptile_target::Plain;

use crate::memory::{Contents, Global, Region};
use crate::schedule::Machine;
use crate::{Buffer, FailureKind, Globals, Program, Report, Use, Warnings};

/// The largest grid that a GPU runs.
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_THREADS: u64 = 1024;
const MAX_CLUSTER_BLOCKS: u64 = 16;

/// The order of a run's clusters and warps, and its limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Shuffles the order in which clusters start and warps take turns. With none, the lowest is first.
    pub seed: Option<u64>,
    /// How many steps a block may take before it is reported. Each instruction of a warp takes 8.
    /// The default is 2^28, which is some seconds.
    pub step_budget: u64,
    /// How many bytes the record of accesses, the module's variables and the running blocks may
    /// take. The default is 4 GiB.
    pub memory_limit: u64,
    /// How many blocks may have started and not ended, as on a GPU of that size. The default is 4,096.
    pub resident_blocks: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options { seed: None, step_budget: 1 << 28, memory_limit: 1 << 32, resident_blocks: 4096 }
    }
}

/// What a run that ended well has found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// What is doubtful in the kernel.
    pub warnings: Warnings,
    /// What it read and wrote of its buffers.
    pub uses: Vec<Use>,
    /// Whether it waited for the kernel ahead of it before it let its dependents start.
    pub waited_first: bool,
}

/// The sizes of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub is_clustered: bool,
    pub dynamic_shared: u32,
}

pub(crate) fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

/// The index of item `number` of `sizes`, with x changing fastest.
pub(crate) fn unflatten(number: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [number % x, number / x % y, number / x / y].map(|index| index as u32)
}

impl Shape {
    pub fn warps(&self) -> usize {
        volume(self.block).div_ceil(32) as usize
    }

    /// The number of clusters along each axis.
    pub fn clusters(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis] / self.cluster[axis])
    }

    /// The `%ctaid` of the block that has `rank` in cluster number `cluster`.
    pub fn block_id(&self, cluster: u32, rank: usize) -> [u32; 3] {
        let outer = unflatten(cluster.into(), self.clusters());
        let inner = unflatten(rank as u64, self.cluster);
        [0, 1, 2].map(|axis| outer[axis] * self.cluster[axis] + inner[axis])
    }
}

/// One run of a kernel over a grid.
#[must_use = "a launch does nothing until it is run"]
pub struct Launch<'a> {
    program: &'a Program,
    shape: Shape,
    args: &'a [Vec<u8>],
    options: Options,
    names: &'a [String],
    globals: Option<&'a mut Globals>,
    producer: &'a [Use],
    output: Option<&'a mut dyn FnMut(&str)>,
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch({:?} over {:?})", self.program, self.shape.grid)
    }
}

impl<'a> Launch<'a> {
    /// A launch of `grid` blocks of `block` threads. `args` has the little-endian bytes of each
    /// parameter. A pointer is an [`address`](crate::address).
    ///
    /// As on a GPU, a `block` of (1, 1, 1) stands for the one that the kernel's `.reqntid` gives.
    pub fn new(program: &'a Program, grid: [u32; 3], block: [u32; 3], args: &'a [Vec<u8>]) -> Self {
        let (cluster, is_clustered) =
            (program.cluster.unwrap_or([1; 3]), program.cluster.is_some());
        let block = program.block.filter(|_| block == [1; 3]).unwrap_or(block);
        let shape = Shape { grid, block, cluster, is_clustered, dynamic_shared: 0 };
        let (options, names, globals, producer, output) = Default::default();
        Launch { program, shape, args, options, names, globals, producer, output }
    }

    /// Gives each block this much dynamic shared memory.
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.shape.dynamic_shared = bytes;
        self
    }

    /// Groups the blocks in clusters of this shape, for a kernel whose directives give none.
    pub fn cluster(mut self, blocks: [u32; 3]) -> Self {
        (self.shape.cluster, self.shape.is_clustered) = (blocks, true);
        self
    }

    /// Sets the order of clusters and warps, and the limits.
    pub fn options(self, options: Options) -> Self {
        Launch { options, ..self }
    }

    /// Names the buffers in reports. They are otherwise numbered.
    pub fn names(self, names: &'a [String]) -> Self {
        Launch { names, ..self }
    }

    /// Hands `output` what the kernel prints, which otherwise goes to [`print!`].
    pub fn output(self, output: &'a mut dyn FnMut(&str)) -> Self {
        Launch { output: Some(output), ..self }
    }

    /// Starts from the variables that an earlier launch of this program left in `globals`, and leaves
    /// them there. They otherwise have their initial values.
    pub fn globals(self, globals: &'a mut Globals) -> Self {
        Launch { globals: Some(globals), ..self }
    }

    /// Makes this a dependent launch, which overlaps kernels that make these uses of its buffers.
    pub fn overlapping(self, producer: &'a [Use]) -> Self {
        Launch { producer, ..self }
    }

    /// Runs every block, and prints any warnings with [`eprintln!`]. After a failure, `buffers` hold
    /// whatever was stored before it.
    pub fn run(self, buffers: &mut [Buffer<'_>]) -> Result<(), Report> {
        let warnings = self.examine(buffers)?.warnings;
        warnings.iter().for_each(|warning| eprintln!("warning: {}", Plain(warning)));
        Ok(())
    }

    /// As [`run`](Self::run), but it returns the warnings, with what a dependent launch must know.
    pub fn examine(self, buffers: &mut [Buffer<'_>]) -> Result<Summary, Report> {
        let program = self.program;
        let refuse = |reason| FailureKind::Launch { reason }.at(program.span.clone());
        self.check_shape().map_err(refuse)?;
        let params = self.params().map_err(refuse)?;
        let limit = self.options.memory_limit;
        let taken = program.variables.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
        if taken > limit {
            return Err(FailureKind::MemoryLimit { limit }.at(program.span.clone()));
        }
        let mut fresh = Globals::default();
        let Globals(variables) = self.globals.unwrap_or(&mut fresh);
        if !variables
            .iter()
            .map(|it| it.len() as u64)
            .eq(program.variables.iter().map(|it| it.bytes))
        {
            *variables = program.variables.iter().map(|it| it.initial_bytes()).collect();
        }
        let mut global = Global { regions: Vec::new(), buffers: buffers.len(), heap_bytes: 0 };
        for (nth, buffer) in buffers.iter_mut().enumerate() {
            let name = self.names.get(nth).cloned().unwrap_or_else(|| format!("buffer {nth}"));
            let contents = match buffer {
                Buffer::ReadOnly(bytes) => Contents::ReadOnly(bytes),
                Buffer::Writable(bytes) => Contents::Writable(bytes),
            };
            global.regions.push(Region::new(name, contents));
        }
        for (variable, bytes) in program.variables.iter().zip(variables) {
            let contents = match variable.is_constant {
                true => Contents::ReadOnly(bytes),
                false => Contents::Writable(bytes),
            };
            global.regions.push(Region::new(format!("`{}`", variable.name), contents));
        }
        let (mut standard, mut given) = (|text: &str| print!("{text}"), self.output);
        let output: &mut dyn FnMut(&str) = match &mut given {
            Some(output) => output,
            None => &mut standard,
        };
        let Launch { shape, options, producer, .. } = self;
        let (releases, summary, epoch) = Default::default();
        Machine {
            program,
            shape,
            options,
            params,
            global,
            releases,
            producer,
            summary,
            output,
            epoch,
            taken,
        }
        .run()
    }

    fn check_shape(&self) -> Result<(), String> {
        let (Shape { grid, block, cluster, dynamic_shared, .. }, program) =
            (self.shape, self.program);
        let within =
            |sizes: [u32; 3], most: [u32; 3]| (0..3).all(|n| (1..=most[n]).contains(&sizes[n]));
        let require = |holds: bool, reason: String| if holds { Ok(()) } else { Err(reason) };
        require(
            within(grid, MAX_GRID),
            format!("the grid {grid:?} must be from 1 up to {MAX_GRID:?}"),
        )?;
        require(volume(grid) < 1 << 32, format!("the grid {grid:?} is too large to simulate"))?;
        let most = program.max_threads.unwrap_or(MAX_THREADS).min(MAX_THREADS);
        require(
            within(block, MAX_BLOCK) && volume(block) <= most,
            format!("the block {block:?} must have 1 to {most} threads, and at most 64 along z"),
        )?;
        for (what, given, required) in
            [("block", block, program.block), ("cluster", cluster, program.cluster)]
        {
            let required = required.unwrap_or(given);
            require(
                given == required,
                format!("the kernel requires the {what} {required:?}, not {given:?}"),
            )?;
        }
        require(
            (1..=MAX_CLUSTER_BLOCKS).contains(&volume(cluster))
                && (0..3).all(|n| grid[n] % cluster[n] == 0),
            format!(
                "clusters of {cluster:?} must have at most 16 blocks, and divide the grid {grid:?}"
            ),
        )?;
        let (bytes, limit) =
            (program.static_shared.saturating_add(dynamic_shared.into()), program.max_shared);
        require(
            bytes <= limit,
            format!("a block needs {bytes} bytes of shared memory, and can have {limit}"),
        )
    }

    /// The bytes of the parameter space.
    fn params(&self) -> Result<Vec<u8>, String> {
        let (params, given) = (self.program.params(), self.args.len());
        if params.len() != given {
            return Err(format!(
                "the kernel takes {} arguments, and was given {given}",
                params.len()
            ));
        }
        let mut bytes = Vec::new();
        for (param, arg) in params.iter().zip(self.args) {
            if param.bytes != arg.len() as u64 {
                return Err(format!(
                    "`{}` has {} bytes, and was given {}",
                    param.name,
                    param.bytes,
                    arg.len()
                ));
            }
            bytes.resize(param.offset as usize, 0);
            bytes.extend(arg);
        }
        Ok(bytes)
    }
}
