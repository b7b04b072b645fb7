//! `warptile tile`: Tile IR as text and as bytecode. No tool is run.

use std::path::PathBuf;

use miette::Result;
use warptile_target::{Arch, BytecodeVersion, CudaVersion, TileTarget};
use warptile_tile_ir::text;

use crate::output;
use crate::tile_file::{self, TileFile, bytecode_version};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show bytecode as text
    Print {
        /// Tile IR, as bytecode or text
        file: PathBuf,
    },
    /// Write text or bytecode as bytecode
    Encode {
        /// Tile IR, as bytecode or text
        file: PathBuf,
        /// The file to write
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// The version of bytecode to write, such as 13.3 [default: the input's]
        #[arg(long, value_name = "V", value_parser = bytecode_version)]
        bytecode_version: Option<BytecodeVersion>,
    },
    /// Report all that an assembler would refuse or drop, without running one
    Check {
        /// Tile IR, as bytecode or text
        file: PathBuf,
        /// The GPU architecture, such as sm_90
        #[arg(long, value_name = "SM")]
        target: Arch,
        /// The release of NVIDIA's assembler, such as 13.4 [default: the input's version]
        #[arg(long, value_name = "V")]
        assembler_version: Option<CudaVersion>,
        /// The version of bytecode that the assembler is given [default: the input's]
        #[arg(long, value_name = "V", value_parser = bytecode_version)]
        bytecode_version: Option<BytecodeVersion>,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Print { file } => {
            let file = TileFile::read(file)?;
            output::stream(text::print(&file.module, file.version))
        }
        Command::Encode { file, output, bytecode_version } => {
            let file = TileFile::read(file)?;
            tile_file::write(&output, &file.encode(bytecode_version.unwrap_or(file.version))?)
        }
        Command::Check { file, target, assembler_version, bytecode_version } => {
            let file = TileFile::read(file)?;
            // 13.1 has bytecode, but no assembler that the gates were measured on.
            let own = file.version.release().max(CudaVersion::ASSEMBLERS[0]);
            let target = TileTarget::new(target, assembler_version.unwrap_or(own))?
                .with_bytecode(bytecode_version.unwrap_or(file.version))?;
            file.check(target)?;
            output::result(format_args!("accepted by tileiras {}: {target}", target.assembler()))
        }
    }
}
