//! The `warptile` command. Each subcommand has a module.
//!
//! ```text
//! warptile toolchain install 13.4
//! warptile doctor
//! ```
//!
//! It exits with 0 for success, 1 for refused input or a failed check, and 2 for wrong usage.

#![deny(unsafe_code)]

mod cache;
mod compile;
mod doctor;
mod iket;
mod output;
mod profile;
mod ptx;
mod run;
mod tile;
mod tile_file;
mod toolchain;

use std::process::ExitCode;

use clap::Parser;

/// Tools for GPU kernels written in Rust.
#[derive(Parser)]
#[command(name = "warptile", version)]
enum Command {
    /// Show the driver, the GPUs, the assemblers, what each allows, and how to mend what is missing
    Doctor,
    /// Install or list NVIDIA's assemblers
    #[command(subcommand)]
    Toolchain(toolchain::Command),
    /// List or clear the compiled kernels on disk
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print, encode or check Tile IR
    #[command(subcommand)]
    Tile(tile::Command),
    /// Check Tile IR against a target, and assemble it
    Compile(compile::Arguments),
    /// Run a Tile IR kernel on .npy files, with checks on the CPU or without on a GPU
    Run(run::Arguments),
    /// Check and print PTX, and look up its instructions
    #[command(subcommand)]
    Ptx(ptx::Command),
    /// Run a program, and show where the time went inside its kernels
    Profile(profile::Arguments),
    /// Inspect an instrumented cubin, or report on a trace
    #[command(subcommand)]
    Iket(iket::Command),
}

fn main() -> ExitCode {
    output::style_diagnostics();
    let result = match Command::parse() {
        Command::Doctor => doctor::run(),
        Command::Toolchain(command) => toolchain::run(command),
        Command::Cache(command) => cache::run(command),
        Command::Tile(command) => tile::run(command),
        Command::Compile(arguments) => compile::run(arguments),
        Command::Run(arguments) => run::run(arguments),
        Command::Ptx(command) => ptx::run(command),
        Command::Profile(arguments) => profile::run(arguments),
        Command::Iket(command) => iket::run(command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(report) => {
            output::note(format_args!("{report:?}"));
            ExitCode::FAILURE
        }
    }
}
