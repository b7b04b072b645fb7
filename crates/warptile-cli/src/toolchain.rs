//! `warptile toolchain`: the assemblers in the user's cache.

use miette::Result;
use warptile_target::CudaVersion;
use warptile_toolchain::{Assembler, Nvrtc, RECOMMENDED, install};

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch NVIDIA's own wheels with pip into the user's cache (about 400 MB a release)
    Install {
        /// The CUDA release, as `list` shows it
        #[arg(default_value_t = RECOMMENDED)]
        version: CudaVersion,
        /// Fetch NVRTC, which compiles CUDA C++, and not the assemblers
        #[arg(long)]
        nvrtc: bool,
    },
    /// Show each release that can be installed, and where it is if it has been
    List,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Install { version, nvrtc: true } => output::result(format_args!(
            "NVRTC {version}  installed  {}",
            Nvrtc::install(version)?.path().display()
        )),
        Command::Install { version, nvrtc: false } => {
            if CudaVersion::ASSEMBLERS.contains(&version) && Assembler::installed(version).is_none()
            {
                output::note(format_args!("installing tileiras {version} with pip"));
            }
            output::result(row(version, Some(install(version)?)))
        }
        Command::List => (CudaVersion::ASSEMBLERS.iter())
            .try_for_each(|&version| output::result(row(version, Assembler::installed(version)))),
    }
}

fn row(version: CudaVersion, assembler: Option<Assembler>) -> String {
    match assembler {
        Some(assembler) => format!("{version}  installed  {}", assembler.path().display()),
        None => format!("{version}  not installed"),
    }
}
