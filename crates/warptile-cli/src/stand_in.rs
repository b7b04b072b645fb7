//! The command under the name `tileiras`, with that program's arguments.

use std::path::PathBuf;

use clap::Parser;
use miette::Result;
use warptile_target::Arch;
use warptile_toolchain::{Options, Ptxas};

use crate::native::Native;
use crate::tile_file::{self, TileFile};

/// Compiles Tile IR with warptile's native back end, in the standard launch convention.
///
/// The output is a cubin if ptxas is installed, and otherwise PTX, which the driver loads just as well.
#[derive(Parser)]
#[command(name = "tileiras", display_name = "warptile's stand-in for tileiras", version)]
pub struct Arguments {
    /// Tile IR, as bytecode or text
    file: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output_file: PathBuf,
    /// The GPU architecture, such as sm_90
    #[arg(long, value_name = "SM")]
    gpu_name: Arch,
    /// Keep line information in the cubin
    #[arg(long, alias = "device-debug", short_alias = 'g')]
    lineinfo: bool,
    /// It is ignored
    #[arg(short = 'O', long, value_name = "N")]
    opt_level: Option<u8>,
    /// It is ignored
    #[arg(long, value_name = "WHICH")]
    remarks: Option<String>,
    /// It is ignored
    #[arg(long, value_name = "FORMAT")]
    remark_format: Option<String>,
    /// A file that is left empty
    #[arg(long, value_name = "FILE")]
    remarks_output_file: Option<PathBuf>,
}

/// Whether the program was started under that name.
pub fn is_wanted() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|name| PathBuf::from(name).file_stem().is_some_and(|stem| stem == "tileiras"))
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Native { module, target, .. } =
        Native::standard(&TileFile::read(arguments.file)?, arguments.gpu_name)?;
    let (ptx, mut options) = (module.ptx(target)?, Options::from_env()?);
    options.line_info = arguments.lineinfo;
    let image = match Ptxas::find(ptx.version().first_release()) {
        Ok(ptxas) => ptxas.assemble(ptx.text(), &target.to_string(), &options)?.cubin,
        Err(_) => [ptx.text().as_bytes(), b"\0"].concat(),
    };
    arguments.remarks_output_file.iter().try_for_each(|file| tile_file::write(file, b""))?;
    tile_file::write(&arguments.output_file, &image)
}
