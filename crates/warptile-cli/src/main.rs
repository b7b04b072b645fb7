//! The `warptile` command. Each subcommand has a module.

#![deny(unsafe_code)]

mod cache;
mod compile;
mod doctor;
mod iket;
mod language;
mod native;
mod output;
mod profile;
mod ptx;
mod run;
mod stand_in;
mod tile;
mod tile_file;
mod toolchain;

use std::process::ExitCode;

use clap::Parser;

const GETTING_STARTED: &str = "\
To see whether a machine is ready for kernels, run `warptile doctor`.
The exit code is 0 for success, 1 for refused input or a failed check, and 2 for wrong usage.

Environment:
  WARPTILE_CACHE_DIR    Where assemblers and compiled kernels are kept [default: ~/.cache/warptile]
  WARPTILE_CACHE_MIB    The limit on compiled kernels; 0 keeps none [default: 1024]
  WARPTILE_BACKEND      What compiles a program's tile kernels: native or tileiras
  CUTILE_TILEIRAS_PATH  The one Tile IR assembler to use
  WARPTILE_DUMP         A folder where a program writes its kernels, as files for these commands";

/// Tools for GPU kernels written in Rust.
#[derive(Parser)]
#[command(name = "warptile", version, after_help = GETTING_STARTED)]
enum Command {
    /// Show the driver, the GPUs, the assemblers, what each allows, and how to mend what is missing
    Doctor,
    /// Install or list NVIDIA's assemblers
    #[command(subcommand)]
    Toolchain(toolchain::Command),
    /// List or clear the compiled kernels on disk
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print, encode or check a Tile IR file
    #[command(subcommand)]
    Tile(tile::Command),
    /// Compile Tile IR, thread-level IR or PTX for a GPU, which need not be here
    #[command(
        after_help = "Examples:\n  warptile compile gemm.tilebc --target sm_90 -o gemm.cubin\n  warptile compile scan.simt --target sm_90a --emit cuda -o scan.cu"
    )]
    Compile(compile::Arguments),
    /// Run a Tile IR kernel on .npy files, with checks on the CPU or without on a GPU
    #[command(
        after_help = "Example:\n  warptile run add.tilebc --grid 4 --out results -- z.npy x.npy y.npy 1000"
    )]
    Run(run::Arguments),
    /// Check and print PTX, and look up its instructions
    #[command(subcommand)]
    Ptx(ptx::Command),
    /// Run a program, and show where the time went inside its kernels
    ///
    /// The program must launch its kernels through warptile, on a GPU, and needs no rebuild. A
    /// thread-level kernel shows the ranges and marks that it makes with `warptile::iket`. Any other
    /// kernel shows as a whole launch. Open timeline.html in a browser.
    #[command(after_help = "Example:\n  warptile profile -o out -- cargo run --release")]
    Profile(profile::Arguments),
    /// List the profiling events in a cubin, or report again on an earlier profile
    #[command(subcommand)]
    Iket(iket::Command),
}

fn main() -> ExitCode {
    output::style_diagnostics();
    let result =
        if stand_in::is_wanted() { stand_in::run(Parser::parse()) } else { run(Command::parse()) };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(report) => {
            output::note(format_args!("{report:?}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> miette::Result<()> {
    match command {
        Command::Doctor => doctor::run(),
        Command::Toolchain(command) => toolchain::run(command),
        Command::Cache(command) => cache::run(command),
        Command::Tile(command) => tile::run(command),
        Command::Compile(arguments) => compile::run(arguments),
        Command::Run(arguments) => run::run(arguments),
        Command::Ptx(command) => ptx::run(command),
        Command::Profile(arguments) => profile::run(arguments),
        Command::Iket(command) => iket::run(command),
    }
}

#[test]
fn every_command_and_argument_has_help() {
    let mut commands = vec![<Command as clap::CommandFactory>::command()];
    while let Some(command) = commands.pop() {
        assert!(command.get_about().is_some(), "{command}");
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{} of {command}", argument.get_id());
        }
        commands.extend(command.get_subcommands().cloned());
    }
}
