//! `warptile run`: a Tile IR kernel from any producer, on arrays in files.

mod arguments;
mod gpu;
mod npy;

use std::fs;
use std::path::PathBuf;

use miette::{Context, IntoDiagnostic, Result, miette};
use warptile_interp::{Buffer, Launch, Options};
use warptile_tile_ir::{Kernel, Module};

use self::arguments::Bound;
use crate::output;
use crate::tile_file::{self, TileFile};

#[derive(clap::Args)]
pub struct Arguments {
    /// Tile IR, as bytecode or text
    file: PathBuf,
    /// The number of blocks along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid)]
    grid: [u32; 3],
    /// The kernel to run, if the file has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Where to run it: the checking interpreter, or a GPU
    #[arg(long, value_name = "cpu|cuda:N", default_value = "cpu", value_parser = device)]
    device: Device,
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
    /// One for each parameter that `warptile tile print` shows: a .npy file for a pointer, or a number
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

fn choose<'a>(module: &'a Module, name: Option<&str>) -> Result<&'a Kernel> {
    let names = Vec::from_iter(module.kernels().iter().map(Kernel::name)).join(", ");
    match (module.kernels(), name) {
        ([], _) => Err(miette!("the module has no kernel")),
        ([only], None) => Ok(only),
        (_, None) => Err(miette!(
            help = format!("choose with --kernel: {names}"),
            "the module has several kernels"
        )),
        (kernels, Some(name)) => {
            kernels.iter().find(|kernel| kernel.name() == name).ok_or_else(|| {
                miette!(
                    help = format!("the module has: {names}"),
                    "there is no kernel `{}`",
                    name.escape_debug()
                )
            })
        }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let file = TileFile::read(arguments.file.clone())?;
    // Text that says nothing of its source is its own.
    let in_place = if file.module.locations().len() == 0 { file.in_place()? } else { None };
    let module = in_place.as_ref().unwrap_or(&file.module);
    let kernel = choose(module, arguments.kernel.as_deref())?;
    let mut bound = arguments::bind(module, kernel, &arguments.args)?;
    let out = &arguments.out;
    fs::create_dir_all(out)
        .into_diagnostic()
        .wrap_err_with(|| format!("could not create {}", out.display()))?;
    match arguments.device {
        Device::Cpu => interpret(module, kernel, &arguments, &mut bound)?,
        Device::Cuda(ordinal) => gpu::run(&file, kernel, arguments.grid, ordinal, &mut bound)?,
    }
    bound
        .arrays
        .into_iter()
        .try_for_each(|(name, array)| tile_file::write(&out.join(name), &array.into_file()))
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
    let names = Vec::from_iter(bound.arrays.iter().map(|(name, _)| name.display().to_string()));
    let mut buffers =
        Vec::from_iter(bound.arrays.iter_mut().map(|(_, it)| Buffer::Writable(it.data())));
    let mut printed = Ok(());
    let mut print = |text: &str| {
        if printed.is_ok() {
            printed = output::stream(text);
        }
    };
    let launch = Launch::new(module, kernel.name(), arguments.grid, &bound.args);
    launch.options(options).names(&names).output(&mut print).run(&mut buffers)?;
    printed
}
