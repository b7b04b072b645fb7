//! `warptile run`: a kernel from any producer, on arrays in files.

mod arguments;
mod gpu;
mod npy;
mod threads;

use std::fs;
use std::path::PathBuf;

use miette::{Context, IntoDiagnostic, Result, bail, miette};
use warptile_interp::{Buffer, Launch, Options};
use warptile_target::Backend;
use warptile_tile_ir::{Kernel, Module};

use self::arguments::Bound;
use crate::language::Language;
use crate::output;
use crate::tile_file::{self, TileFile};

#[derive(clap::Args)]
pub struct Arguments {
    /// Tile IR as bytecode or text, PTX, or thread-level IR
    file: PathBuf,
    /// The number of blocks along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid)]
    grid: [u32; 3],
    /// For PTX or thread-level IR, the threads of a block along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid)]
    block: Option<[u32; 3]>,
    /// For PTX or thread-level IR, the dynamic shared memory of a block
    #[arg(long, value_name = "BYTES")]
    shared: Option<u32>,
    /// The kernel to run, if the file has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Where to run it: the CPU, which checks it, or a GPU
    #[arg(long, value_name = "cpu|cuda:N", default_value = "cpu", value_parser = device)]
    device: Device,
    /// What compiles Tile IR for a GPU: native or tileiras. On the CPU, native runs its code on the simulator
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// The folder that each array is written to, under its own file name
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// On the CPU, shuffle the order of blocks with this seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// On the CPU, the steps that a block may take before a loop is reported
    #[arg(long, value_name = "STEPS", default_value_t = Options::default().step_budget)]
    step_budget: u64,
    /// On the CPU, the memory that a run may take besides its arrays
    #[arg(long, value_name = "BYTES", default_value_t = Options::default().memory_limit)]
    memory_limit: u64,
    /// On the CPU, how many blocks may wait for others at once
    #[arg(long, value_name = "N", default_value_t = Options::default().resident_blocks)]
    resident_blocks: usize,
    /// One for each parameter: a .npy file for a pointer, a number, or map:BOX[:SWIZZLE]:FILE.npy for a tensor map
    #[arg(last = true, value_name = "ARG")]
    args: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
enum Device {
    Cpu,
    Cuda(usize),
}

fn device(text: &str) -> Result<Device, &'static str> {
    let ordinal = text.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok());
    (text == "cpu")
        .then_some(Device::Cpu)
        .or(ordinal.map(Device::Cuda))
        .ok_or("write cpu, or cuda:0 for the first GPU")
}

fn grid(text: &str) -> Result<[u32; 3], String> {
    let (mut grid, most) = ([1; 3], warptile_interp::MAX_GRID);
    for (axis, size) in text.split(',').enumerate() {
        let size = size
            .trim()
            .parse()
            .ok()
            .filter(|size| most.get(axis).is_some_and(|most| (1..=*most).contains(size)));
        let size =
            size.ok_or_else(|| format!("write one to three sizes, from 1 up to {most:?}"))?;
        grid[axis] = size;
    }
    Ok(grid)
}

/// The place in `names` of the kernel to run.
fn choose(names: &[&str], name: Option<&str>) -> Result<usize> {
    let list = names.join(", ");
    match (names, name) {
        ([], _) => Err(miette!("the module has no kernel")),
        ([_], None) => Ok(0),
        (_, None) => Err(miette!(
            help = format!("choose with --kernel: {list}"),
            "the module has several kernels"
        )),
        (_, Some(name)) => names.iter().position(|known| *known == name).ok_or_else(|| {
            miette!(
                help = format!("the module has: {list}"),
                "there is no kernel `{}`",
                name.escape_debug()
            )
        }),
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let name = arguments.file.display().to_string();
    let bytes = fs::read(&arguments.file)
        .into_diagnostic()
        .wrap_err_with(|| format!("could not read {name}"))?;
    let bound = match Language::of(&arguments.file, &bytes) {
        Language::Tiles => run_tiles(&arguments)?,
        _ if arguments.backend.is_some() => {
            bail!(help = "leave it out", "--backend is for Tile IR, and {name} is not that")
        }
        language => {
            let text = str::from_utf8(&bytes)
                .into_diagnostic()
                .wrap_err_with(|| format!("{name} is not saved as UTF-8"))?;
            threads::run(&arguments, language, &name, text)?
        }
    };
    let mut arrays = bound.arrays.into_iter();
    arrays.try_for_each(|(name, array)| {
        tile_file::write(&arguments.out.join(name), &array.into_file())
    })
}

impl Arguments {
    /// Makes the folder for the results, so that a long run does not fail at its end.
    fn create_out(&self) -> Result<()> {
        let failed = || format!("could not create {}", self.out.display());
        fs::create_dir_all(&self.out).into_diagnostic().wrap_err_with(failed)
    }
}

fn run_tiles(arguments: &Arguments) -> Result<Bound> {
    let file = TileFile::read(arguments.file.clone())?;
    if arguments.block.is_some() || arguments.shared.is_some() {
        bail!(
            help = "leave them out",
            "--block and --shared are for PTX and thread-level IR, and this is Tile IR"
        );
    }
    // Text that says nothing of its source is its own.
    let in_place = if file.module.locations().len() == 0 { file.in_place()? } else { None };
    let module = in_place.as_ref().unwrap_or(&file.module);
    let names = Vec::from_iter(module.kernels().iter().map(Kernel::name));
    let kernel = &module.kernels()[choose(&names, arguments.kernel.as_deref())?];
    let mut bound = arguments::bind(module, kernel, &arguments.args)?;
    arguments.create_out()?;
    match arguments.device {
        _ if arguments.backend == Some(Backend::Native) => {
            threads::run_native(arguments, &file, kernel.name(), &mut bound)?
        }
        Device::Cpu => interpret(module, kernel, arguments, &mut bound)?,
        Device::Cuda(ordinal) => {
            gpu::Gpu::open(ordinal)?.run_tiles(&file, kernel, arguments.grid, &mut bound)?
        }
    }
    Ok(bound)
}

/// Gives `run` a way to print to standard output, whose first failure is kept.
fn printing(run: impl FnOnce(&mut dyn FnMut(&str)) -> Result<()>) -> Result<()> {
    let mut printed = Ok(());
    run(&mut |text| {
        if printed.is_ok() {
            printed = output::stream(text);
        }
    })?;
    printed
}

fn interpret(
    module: &Module,
    kernel: &Kernel,
    arguments: &Arguments,
    bound: &mut Bound,
) -> Result<()> {
    let mut options = Options::default();
    options.seed = arguments.seed;
    options.step_budget = arguments.step_budget;
    options.memory_limit = arguments.memory_limit;
    options.resident_blocks = arguments.resident_blocks;
    let names = bound.names();
    let mut buffers =
        Vec::from_iter(bound.arrays.iter_mut().map(|(_, it)| Buffer::Writable(it.data())));
    printing(|print| {
        let launch = Launch::new(module, kernel.name(), arguments.grid, &bound.args);
        Ok(launch.options(options).names(&names).output(print).run(&mut buffers).map(drop)?)
    })
}
