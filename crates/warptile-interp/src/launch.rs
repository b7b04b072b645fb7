//! Checking a launch, and setting up its memory.

use std::fmt;

use warptile_tile_ir::{ElementType, Kernel, Module, Op, Type};

use crate::code::Code;
use crate::machine::Machine;
use crate::memory::{Address, Memory};
use crate::{Buffer, Failure, FailureKind, Globals, Report, Use};

/// The largest grid that a GPU runs a tile kernel on.
pub const MAX_GRID: [u32; 3] = [(1 << 24) - 1, 65_535, 65_535];

/// What a kernel's parameter is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arg {
    /// The bits of a number.
    Scalar(u64),
    /// An address.
    Pointer {
        /// The buffer's place in the launch's list.
        buffer: usize,
        /// The distance from the buffer's start, in bytes.
        offset: usize,
    },
}

/// The order of a run's blocks, and its limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Shuffles the order in which blocks start. With none, x changes fastest.
    pub seed: Option<u64>,
    /// How many steps a block may take before one of its loops is reported. An operation takes two,
    /// and one more for each 32 elements. The default is 2^28, which is some seconds.
    pub step_budget: u64,
    /// How many bytes the tiles, allocas and globals may take, and apart from them the record of
    /// accesses. The default is 4 GiB.
    pub memory_limit: u64,
    /// How many blocks may have started and not ended, as on a GPU of that size. The default is 4,096.
    pub resident_blocks: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options { seed: None, step_budget: 1 << 28, memory_limit: 1 << 32, resident_blocks: 4096 }
    }
}

/// What a later launch that overlaps this one needs to know about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// What it read and wrote of its buffers.
    pub uses: Vec<Use>,
    /// Whether it waited for its own producer before it let its dependents start. If it overlapped
    /// that producer and did not, they may overlap it too.
    pub waited_first: bool,
}

/// One run of a kernel over a grid.
#[must_use = "a launch does nothing until it is run"]
pub struct Launch<'a> {
    module: &'a Module,
    kernel: &'a str,
    grid: [u32; 3],
    args: &'a [Arg],
    options: Options,
    names: &'a [String],
    globals: Option<&'a mut Globals>,
    producer: &'a [Use],
    output: Option<&'a mut dyn FnMut(&str)>,
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch({:?} over {:?})", self.kernel, self.grid)
    }
}

/// Runs the kernel called `kernel` once for each block of `grid`.
pub fn run(
    module: &Module,
    kernel: &str,
    grid: [u32; 3],
    args: &[Arg],
    buffers: &mut [Buffer<'_>],
    options: &Options,
) -> Result<(), Report> {
    Launch::new(module, kernel, grid, args).options(options.clone()).run(buffers).map(drop)
}

impl<'a> Launch<'a> {
    /// A launch of the kernel called `kernel`, with the default options.
    pub fn new(module: &'a Module, kernel: &'a str, grid: [u32; 3], args: &'a [Arg]) -> Self {
        let (options, globals, output) = (Options::default(), None, None);
        Launch { module, kernel, grid, args, options, names: &[], globals, producer: &[], output }
    }

    /// Sets the order of blocks and the limits.
    pub fn options(self, options: Options) -> Self {
        Launch { options, ..self }
    }

    /// Names the buffers in reports. They are otherwise numbered.
    pub fn names(self, names: &'a [String]) -> Self {
        Launch { names, ..self }
    }

    /// Keeps the module's globals in `globals`, from one launch to the next. They otherwise start
    /// as they are declared.
    pub fn globals(self, globals: &'a mut Globals) -> Self {
        Launch { globals: Some(globals), ..self }
    }

    /// Makes this a programmatic dependent launch, behind kernels that still have these uses of its
    /// buffers. Each access that conflicts with one must be ordered after `gdc_wait_tko`.
    pub fn overlapping(self, producer: &'a [Use]) -> Self {
        Launch { producer, ..self }
    }

    /// Hands `output` what the kernel prints, which otherwise goes to [`print!`].
    pub fn output(self, output: &'a mut dyn FnMut(&str)) -> Self {
        Launch { output: Some(output), ..self }
    }

    /// Runs every block. After a failure, `buffers` hold whatever was stored before it.
    pub fn run(self, buffers: &mut [Buffer<'_>]) -> Result<Summary, Report> {
        let Launch { module, grid, args, options, .. } = self;
        let refuse = |kind, span| {
            Report::new(Failure { kind, block: None, element: None }, module.locate(span))
        };
        let kernel = find(module, self.kernel).map_err(|kind| refuse(kind, None))?;
        if let Some((what, span)) = multi_device_op(kernel) {
            return Err(refuse(FailureKind::Unsupported { what }, span));
        }
        if kernel.has(|op| matches!(op, Op::Ptx { .. })) {
            return Err(refuse(FailureKind::Instruction, kernel.span()));
        }
        let code = Code::new(module, kernel);
        let (needed, limit) =
            (code.peak_bytes.saturating_add(Globals::bytes(module)), options.memory_limit);
        let params = if needed > limit {
            let what = "the kernel's tiles, allocas and globals";
            Err(FailureKind::TooMuchMemory { what, needed, limit })
        } else if grid.iter().zip(MAX_GRID).any(|(size, most)| *size > most) {
            Err(FailureKind::Grid { grid })
        } else {
            bind(module, kernel, args, buffers.len())
        };
        let params = params.map_err(|kind| refuse(kind, kernel.span()))?;

        let mut is_written = vec![false; buffers.len()];
        for (arg, writes) in args.iter().zip(&code.is_written) {
            if let Arg::Pointer { buffer, .. } = arg {
                is_written[*buffer] |= writes;
            }
        }
        let (mut fresh, mut print) = (Globals::default(), |text: &str| print!("{text}"));
        let globals = self.globals.unwrap_or(&mut fresh);
        let output: &mut dyn FnMut(&str) = match self.output {
            Some(output) => output,
            None => &mut print,
        };
        let attempt = |buffers: &mut [Buffer],
                       globals: &mut Globals,
                       output: &mut dyn FnMut(&str),
                       is_contrary| {
            let mut memory = Memory::new(buffers, self.names, &is_written, self.producer);
            memory.add_globals(module, globals);
            let mut machine = Machine::new(module, kernel, &code, grid, memory, &options, output);
            machine.is_contrary = is_contrary;
            machine.run_grid(&code, &params)?;
            let (uses, waited_first) = (machine.memory.uses(module), machine.waited_first);
            Ok::<_, Report>((Summary { uses, waited_first }, machine.order.has_needed_release))
        };
        let before = (code.acquires && grid != [1; 3])
            .then(|| (Snapshot::new(buffers, &is_written), globals.clone()));
        let (summary, has_needed_release) = attempt(buffers, globals, output, false)?;

        // An acquire may have followed a release only by luck, so another order is tried on a copy.
        // That one says nothing of progress, since GPUs tend to start blocks in the first order.
        if let Some((mut snapshot, mut globals)) = before.filter(|_| has_needed_release)
            && let Err(report) =
                attempt(&mut snapshot.buffers(buffers), &mut globals, &mut |_| {}, true)
            && !matches!(
                report.cause().kind,
                FailureKind::Deadlock { .. }
                    | FailureKind::StepBudget { .. }
                    | FailureKind::TooMuchMemory { .. }
            )
        {
            return Err(report);
        }
        Ok(summary)
    }
}

/// A copy of each buffer that a launch may change.
struct Snapshot(Vec<Option<Vec<u8>>>);

impl Snapshot {
    fn new(buffers: &[Buffer], is_written: &[bool]) -> Snapshot {
        let copies = buffers.iter().zip(is_written).map(|pair| match pair {
            (Buffer::Writable(bytes), true) | (Buffer::Uninitialised(bytes), _) => {
                Some(bytes.to_vec())
            }
            _ => None,
        });
        Snapshot(copies.collect())
    }

    fn buffers<'a>(&'a mut self, originals: &'a [Buffer]) -> Vec<Buffer<'a>> {
        let buffers = self.0.iter_mut().zip(originals).map(|pair| match pair {
            (Some(copy), Buffer::Uninitialised(_)) => Buffer::Uninitialised(copy),
            (Some(copy), _) => Buffer::Writable(copy),
            (None, Buffer::ReadOnly(bytes)) => Buffer::ReadOnly(bytes),
            (None, Buffer::Writable(bytes) | Buffer::Uninitialised(bytes)) => {
                Buffer::ReadOnly(bytes)
            }
        });
        buffers.collect()
    }
}

fn find<'a>(module: &'a Module, name: &str) -> Result<&'a Kernel, FailureKind> {
    module.kernels().iter().find(|kernel| kernel.name() == name).ok_or_else(|| {
        let known = module.kernels().iter().map(|kernel| kernel.name().to_owned()).collect();
        FailureKind::UnknownKernel { name: name.to_owned(), known }
    })
}

fn multi_device_op(kernel: &Kernel) -> Option<(String, Option<warptile_tile_ir::SpanId>)> {
    let mut found = None;
    kernel.body().walk(&mut |inst| {
        if let Op::MultimemLoadReduceViewTko { .. }
        | Op::MultimemReduceViewTko { .. }
        | Op::MultimemStoreViewTko { .. } = inst.op
        {
            found.get_or_insert_with(|| (format!("cuda_tile.{}", inst.op.info().name), inst.span));
        }
    });
    found
}

fn bind(
    module: &Module,
    kernel: &Kernel,
    args: &[Arg],
    buffer_count: usize,
) -> Result<Vec<u64>, FailureKind> {
    let params = &kernel.body().args;
    if params.len() != args.len() {
        return Err(FailureKind::ArgumentCount { expected: params.len(), found: args.len() });
    }
    let mut words = Vec::with_capacity(args.len());
    for (index, (param, arg)) in params.iter().zip(args).enumerate() {
        let ty = module.ty(kernel.type_of(*param));
        words.push(argument(ty, *arg, buffer_count).map_err(|needs| FailureKind::Argument {
            index,
            parameter: ty.to_string(),
            needs,
        })?);
    }
    Ok(words)
}

/// The bits of `arg` as a scalar of type `ty`, or what it should have been.
fn argument(ty: &Type, arg: Arg, buffer_count: usize) -> Result<u64, &'static str> {
    match (ty.as_tile().expect("parameters are scalars").element, arg) {
        (ElementType::Scalar(ty), Arg::Scalar(bits)) => {
            if bits > ty.mask() && ty.sign_extend(bits) != bits.cast_signed() {
                return Err("no more bits than the type has");
            }
            Ok(bits & ty.mask())
        }
        (ElementType::Pointer(pointer), Arg::Pointer { buffer, offset }) => {
            if buffer >= buffer_count {
                return Err("a pointer into one of the launch's buffers");
            }
            if !offset.is_multiple_of(pointer.pointee.bytes()) {
                return Err("an offset that is a multiple of the element's size");
            }
            if offset as u64 >= Address::REACH {
                return Err("an offset below 2^39");
            }
            Ok(Address::start_of(buffer).0 + offset as u64)
        }
        (ElementType::Pointer(_), _) => Err("a pointer"),
        _ => Err("a number"),
    }
}
