//! `warptile compile`: from either IR, or from PTX, toward what a GPU loads.

use std::path::PathBuf;

use miette::{Context, IntoDiagnostic, Result, bail, miette};
use object::{Object, ObjectSection};
use warptile_codegen::Convention;
use warptile_profile::{Environment, Release};
use warptile_simt::{Instrumentation, IsaVersion, Lines, Target};
use warptile_target::{Arch, Backend, BytecodeVersion};
use warptile_tile_ir::{Module, text};
use warptile_toolchain::{Assembler, Nvrtc, Options, Ptxas};

use crate::language::Language;
use crate::native::Native;
use crate::output;
use crate::tile_file::{self, TileFile};

#[derive(clap::Args)]
pub struct Arguments {
    /// Tile IR as bytecode or text, thread-level IR, or PTX
    file: PathBuf,
    /// The GPU architecture, such as sm_90; for thread-level IR and PTX also sm_90a or sm_100f
    #[arg(long, value_name = "SM", value_parser = target)]
    target: Target,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Cubin)]
    emit: Emit,
    /// Keep thread-level IR's annotations, as placeholders for run-iket. Under run-iket it is implied
    #[arg(long)]
    iket: bool,
    /// Make thread-level IR's cubin through CUDA C++ and NVRTC
    #[arg(long, conflicts_with = "emit")]
    nvrtc: bool,
    /// What compiles Tile IR: native or tileiras [default: tileiras, or native with --explain]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// Print what the native back end chose for each access and product, and why
    #[arg(long)]
    explain: bool,
    /// Have the native back end compile as for warptile's own launcher, which may add tensor maps
    /// and a grid to the parameters. Without this, any launcher of Tile IR can run the result
    #[arg(long)]
    planned: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    /// Machine code. For thread-level IR and PTX, each kernel's registers and memory are printed
    Cubin,
    /// PTX: for Tile IR, what the assembler made on the way
    Ptx,
    /// CUDA C++, from thread-level IR
    Cuda,
    /// Thread-level IR, from the native back end
    Simt,
}

fn target(text: &str) -> Result<Target, String> {
    let portable = || Target::portable(text.parse::<Arch>().ok()?);
    text.parse().or_else(|error: warptile_ptx::Error| portable().ok_or(error.to_string()))
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, target, output, emit, iket, nvrtc, backend, explain, planned } =
        arguments;
    let name = file.display().to_string();
    let bytes = std::fs::read(&file)
        .into_diagnostic()
        .wrap_err_with(|| format!("could not read {name}"))?;
    let text = String::from_utf8_lossy(&bytes);
    let language = Language::of(&file, &bytes);
    let needs_native = explain || planned || matches!(emit, Emit::Simt);
    let compiled = if language != Language::Tiles && (needs_native || backend.is_some()) {
        bail!(
            help = "leave them out",
            "--backend, --explain, --planned and `--emit simt` are for Tile IR, and {name} is not that"
        );
    } else if needs_native && backend == Some(Backend::Tileiras) {
        bail!(
            help = "use `--backend native`",
            "--explain, --planned and `--emit simt` are for the native back end"
        );
    } else if language == Language::Simt {
        let text = std::str::from_utf8(&bytes)
            .into_diagnostic()
            .wrap_err_with(|| format!("{name} is not saved as UTF-8"))?;
        let iket = iket | matches!(Environment::current()?, Environment::RunIket(_));
        let instrumentation =
            if iket { Instrumentation::RunIket } else { Instrumentation::Stripped };
        let module = warptile_simt::Module::parse(&name, text)?.instrumented(instrumentation);
        if module.instrumentation() != instrumentation {
            output::warn(format_args!("{name} has no annotations"));
        }
        from_threads(&module, target, emit, nvrtc)?
    } else if iket || nvrtc {
        bail!(
            help = "leave them out",
            "--iket and --nvrtc are for thread-level IR, and {name} is not that"
        );
    } else if let Emit::Cuda = emit {
        bail!(
            help = "use `--emit ptx`",
            "only thread-level IR can be written as CUDA C++, and {name} is not that"
        );
    } else if language == Language::Ptx {
        from_ptx(&name, &text, target, emit)?
    } else if needs_native || backend == Some(Backend::Native) {
        let convention = if planned { Convention::Planned } else { Convention::Standard };
        let Native { module, kernels, target } =
            Native::new(&TileFile::read(file)?, target, convention)?;
        kernels.iter().filter(|_| explain).try_for_each(output::result)?;
        from_threads(&module, target, emit, false)?
    } else {
        from_tiles(TileFile::read(file)?, target.arch(), emit)?
    };
    tile_file::write(&output, &compiled)
}

fn from_threads(
    module: &warptile_simt::Module,
    target: Target,
    emit: Emit,
    through_nvrtc: bool,
) -> Result<Vec<u8>> {
    let cubin = match emit {
        Emit::Cuda => return Ok(module.cuda(target, Lines::Comments)?.into()),
        Emit::Simt => return Ok(module.to_string().into()),
        Emit::Ptx => return Ok(module.ptx(target)?.text().into()),
        Emit::Cubin if through_nvrtc => {
            let source = module.cuda(target, Lines::Directives)?;
            nvrtc_for(module)?.cubin(&source, &target.to_string(), &Options::from_env()?)?
        }
        Emit::Cubin => {
            let ptx = module.ptx(target)?;
            assemble(ptx.text(), ptx.version(), target)?
        }
    };
    module.vanished(&cubin)?.into_iter().for_each(output::warn);
    Ok(cubin)
}

fn nvrtc_for(module: &warptile_simt::Module) -> Result<Nvrtc> {
    if module.instrumentation() == Instrumentation::Stripped {
        return Ok(Nvrtc::find()?);
    }
    let nvrtc = Nvrtc::find_preferring(Release::NVRTC)?;
    Release::check_nvrtc(nvrtc.version(), nvrtc.path())?;
    Ok(nvrtc)
}

fn from_ptx(name: &str, text: &str, target: Target, emit: Emit) -> Result<Vec<u8>> {
    // Unlike the module's own check, this one reports syntax errors and the others in one run.
    warptile_ptx::check(name, text)?;
    let module = warptile_ptx::Module::parse(name, text)?;
    let printed = module.to_string();
    // For `--target sm_90` tileiras writes `.target sm_90a`, which ptxas compiles for nothing else.
    let is_plain = Target::portable(module.target().arch()) == Some(target);
    let target = if is_plain { module.target() } else { target };
    match emit {
        Emit::Cubin => assemble(&printed, module.version().max(target.first_version()), target),
        _ => Ok(printed.into()),
    }
}

fn assemble(ptx: &str, version: IsaVersion, target: Target) -> Result<Vec<u8>> {
    let mut options = Options::from_env()?;
    options.line_info = true;
    let assembled =
        Ptxas::find(version.first_release())?.assemble(ptx, &target.to_string(), &options)?;
    assembled.warnings.iter().for_each(output::note);
    assembled.kernels.iter().try_for_each(output::result)?;
    Ok(assembled.cubin)
}

fn from_tiles(file: TileFile, arch: Arch, emit: Emit) -> Result<Vec<u8>> {
    let assembler = Assembler::find(Some(arch))?;
    // The assembler's own version allows the most, and a newer file may need no more than that.
    let target = assembler.target(arch)?;
    let module = file.legalised(target)?;
    let mut options = Options::from_env()?;
    if let Emit::Cubin = emit {
        let bytecode = warptile_bytecode::encode(&module, target.bytecode())?;
        return Ok(assembler.assemble(&bytecode, arch, &options)?);
    }
    options.line_info = true;
    embedded_ptx(&assembler.assemble(&with_lines(&module, target.bytecode())?, arch, &options)?)
}

/// Bytecode in which everything has a location. The assembler keeps the PTX only of such a file.
fn with_lines(module: &Module, version: BytecodeVersion) -> Result<Vec<u8>> {
    let printed = text::print(module, version).to_string();
    let (located, _) = text::parse_in_place("module.tile", &printed)?;
    Ok(warptile_bytecode::encode(&located, version)?)
}

/// The PTX that a cubin with line information holds, with a NUL after each line.
fn embedded_ptx(cubin: &[u8]) -> Result<Vec<u8>> {
    let elf = object::File::parse(cubin).ok();
    let section = elf.and_then(|elf| elf.section_by_name(".nv_debug_ptx_txt")?.data().ok());
    let lines = section.ok_or_else(|| {
        miette!(help = "it keeps none for a module with no kernel", "the assembler gave no PTX")
    })?;
    let lines = lines.split(|byte| *byte == 0).filter(|line| !line.is_empty());
    // A listing of the Tile IR follows. It refers to a `.file` line, and those are not kept.
    let lines = lines.take_while(|line| !line.starts_with(b".nv_intermediate_source_section"));
    Ok(lines.flat_map(|line| line.iter().chain(b"\n")).copied().collect())
}
