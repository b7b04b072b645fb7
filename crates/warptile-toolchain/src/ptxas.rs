//! From PTX to a cubin.

use std::fmt;
use std::path::{Path, PathBuf};

use warptile_target::CudaVersion;

use crate::assembler::{VERSION_TIMEOUT, executable, parse_version};
use crate::cache::path_variable;
use crate::process::{Ended, Scratch};
use crate::search::{OVERRIDE, candidates};
use crate::tool::{self, OUTPUT, Run};
use crate::{DiskCache, Error, Options};

const INPUT: &str = "kernel.ptx";

/// A `ptxas` executable that has run and told its version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ptxas {
    path: PathBuf,
    version: CudaVersion,
}

/// What ptxas made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Assembled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// What each kernel uses.
    pub kernels: Vec<Resources>,
    /// Its warnings, and its notes of what will be slow, such as serialised `wgmma`s.
    pub warnings: Vec<String>,
}

/// What a compiled kernel uses. All but the registers are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// The kernel's symbol.
    pub name: String,
    /// The registers of each thread.
    pub registers: u32,
    /// The static shared memory of each block.
    pub shared: u32,
    /// The local memory of each thread, for its arrays and its spills.
    pub stack: u32,
    /// What its code writes to make room in the registers.
    pub spill_stores: u32,
    /// What its code reads back.
    pub spill_loads: u32,
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Resources { name, registers, shared, stack, spill_stores, spill_loads } = self;
        write!(
            f,
            "{name}: {registers} registers; in bytes, {shared} of static shared memory, {stack} of stack, \
             {spill_stores} of spill stores and {spill_loads} of spill loads"
        )
    }
}

impl Ptxas {
    /// The ptxas whose executable is at `path`, if that is one. This runs it, to learn its version.
    pub fn at(path: impl AsRef<Path>) -> Option<Ptxas> {
        let path = path.as_ref().canonicalize().ok()?;
        let ended = Scratch::new().ok()?.run(&path, &["--version"], VERSION_TIMEOUT).ok()?;
        Some(Ptxas { version: parse_version(&ended.output, "ptxas")?.0, path })
    }

    /// The first ptxas of release `least` or later: beside `CUTILE_TILEIRAS_PATH`, or else where
    /// [`Assembler::search`](crate::Assembler::search) looks.
    pub fn find(least: CudaVersion) -> Result<Ptxas, Error> {
        let beside =
            path_variable(OVERRIDE).and_then(|file| Some(executable(file.parent()?, "ptxas")));
        let mut all = beside.into_iter().chain(candidates("ptxas")).filter_map(Ptxas::at);
        all.find(|ptxas| ptxas.version >= least).ok_or(Error::NoPtxas { least })
    }

    /// The CUDA release, such as 13.4.
    pub fn version(&self) -> CudaVersion {
        self.version
    }

    /// The executable's absolute path, with links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Like [`assemble`](Self::assemble), by way of `cache`. `name` only labels the entry.
    pub fn assemble_cached(
        &self,
        ptx: &str,
        target: &str,
        options: &Options,
        cache: &DiskCache,
        name: &str,
    ) -> Result<Vec<u8>, Error> {
        let tool = format!("ptxas {}", self.version);
        let key = tool::key(&tool, &self.path, &arguments(target, options).join(" "), ptx);
        let make = || Ok(self.assemble(ptx, target, options)?.cubin);
        cache.get_or_make(&key, &format!("{name} for {target} by {tool}"), options.timeout, make)
    }

    /// Compiles `ptx` for `target`, such as `sm_90a`. It runs as tileiras does, in a private folder.
    pub fn assemble(&self, ptx: &str, target: &str, options: &Options) -> Result<Assembled, Error> {
        let version = self.version;
        let _span = tracing::info_span!("ptxas", target, %version, bytes = ptx.len()).entered();
        let args = arguments(target, options);
        let run = Run { program: &self.path, args: &args, input: (INPUT, ptx.as_bytes()) };
        let (Ended { status, output }, cubin) = run.finish(options.timeout)?;
        let (outcome, is_the_tools) = match (status, cubin) {
            (_, Some(cubin)) => return Ok(read_report(cubin, &output)),
            (Some(status), _) if status.code() == Some(255) => {
                ("it refused the PTX".to_owned(), false)
            }
            (Some(status), _) => (format!("it made no cubin ({status})"), true),
            (None, _) => (format!("it did not finish within {:?}", options.timeout), true),
        };
        let reproducer = is_the_tools.then(|| run.reproducer(&output)).flatten();
        Err(Error::Compile {
            tool: "ptxas",
            version,
            target: target.to_owned(),
            outcome,
            output,
            reproducer,
        })
    }
}

fn arguments<'a>(target: &'a str, options: &Options) -> Vec<&'a str> {
    let mut args = vec![INPUT, "-o", OUTPUT, "--verbose", "--gpu-name", target];
    args.extend(options.line_info.then_some("--generate-line-info"));
    args
}

fn read_report(cubin: Vec<u8>, report: &str) -> Assembled {
    let (mut kernels, mut warnings) = (Vec::<Resources>::new(), Vec::new());
    let mut described = "";
    for line in report.lines() {
        if let Some((_, rest)) = line.split_once("Compiling entry function '") {
            let name = rest.split('\'').next().unwrap_or_default().to_owned();
            kernels.push(Resources { name, ..Resources::default() });
        } else if let Some((_, name)) = line.split_once("Function properties for ") {
            described = name;
        } else if line.contains("warning") || line.contains("Performance Loss") {
            tracing::warn!("{line}");
            warnings.push(line.to_owned());
        } else if let Some(kernel) = kernels.last_mut().filter(|kernel| kernel.name == described) {
            let figures = [
                (" registers", &mut kernel.registers),
                (" bytes smem", &mut kernel.shared),
                (" bytes stack frame", &mut kernel.stack),
                (" bytes spill stores", &mut kernel.spill_stores),
                (" bytes spill loads", &mut kernel.spill_loads),
            ];
            for (unit, figure) in figures {
                let number = line
                    .split_once(unit)
                    .and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
                *figure = number.unwrap_or(*figure);
            }
        }
    }
    Assembled { cubin, kernels, warnings }
}
