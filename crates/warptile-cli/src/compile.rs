//! `warptile compile`: from Tile IR to what a GPU loads.

use std::path::PathBuf;

use miette::{Result, miette};
use object::{Object, ObjectSection};
use warptile_target::{Arch, BytecodeVersion};
use warptile_tile_ir::text;
use warptile_toolchain::{Assembler, Options};

use crate::tile_file::{self, TileFile};

#[derive(clap::Args)]
pub struct Arguments {
    /// Tile IR, as bytecode or text
    file: PathBuf,
    /// The GPU architecture, such as sm_90
    #[arg(long, value_name = "SM")]
    target: Arch,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value_t = Emit::Cubin)]
    emit: Emit,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    /// Machine code
    Cubin,
    /// The PTX that the assembler made on the way
    Ptx,
}

pub fn run(Arguments { file, target, output, emit }: Arguments) -> Result<()> {
    let file = TileFile::read(file)?;
    let assembler = Assembler::find(Some(target))?;
    // The assembler's own version allows the most, and a newer file may need no more than that.
    let target = assembler.target(target)?;
    file.check(target)?;
    let mut options = Options::default();
    let bytes = match emit {
        Emit::Cubin => {
            assembler.assemble(&file.encode(target.bytecode())?, target.arch(), &options)?
        }
        Emit::Ptx => {
            options.line_info = true;
            let bytecode = with_lines(&file, target.bytecode())?;
            embedded_ptx(&assembler.assemble(&bytecode, target.arch(), &options)?)?
        }
    };
    tile_file::write(&output, &bytes)
}

/// Bytecode in which everything has a location. The assembler keeps the PTX only of such a file.
fn with_lines(file: &TileFile, version: BytecodeVersion) -> Result<Vec<u8>> {
    let printed = text::print(&file.module, version).to_string();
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
