//! The project's own tasks: `cargo xtask --help`.

mod checks;
mod demo;
mod gpu;
mod packages;
mod ptx_certify;
mod python;
mod shell;
mod unsafe_report;

use clap::Parser;

/// The project's own tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compiles a GEMM to a cubin, runs it on the GPU or the interpreter, and checks the result.
    Demo,
    /// Installs the four assemblers, and runs every test that needs no GPU.
    Test {
        /// Runs the long sweeps whole, and not a sample of each.
        #[arg(long)]
        full: bool,
    },
    /// Runs rustfmt, clippy, rustdoc, the unsafe report, cargo-deny, ruff and mypy.
    Lint,
    /// Packages every crate, and uses each package alone from a new project.
    Packages {
        /// Also installs the command and builds the README's program, from the packages and from git.
        #[arg(long)]
        full: bool,
    },
    /// Builds the Python wheels, installs them in a new environment, and tests them.
    Python(python::Options),
    /// Lints and tests `examples/generate`, which has a workspace of its own.
    Generate,
    /// Runs the tests that need a GPU. Fails if there is none.
    GpuTest(gpu::Options),
    /// Times kernels on a GPU beside their peers. `--json FILE` also writes a line for each result.
    GpuBench(gpu::Options),
    /// Holds the PTX table and checker against the real ptxas, in both directions.
    PtxCertify(ptx_certify::Options),
    /// Lists all unsafe code with its contracts. Fails if one is missing, or docs/unsafe.md is stale.
    UnsafeReport(unsafe_report::Options),
}

fn main() -> miette::Result<()> {
    match Task::parse() {
        Task::Demo => demo::run(),
        Task::Test { full } => checks::test(full),
        Task::Lint => checks::lint(),
        Task::Packages { full } => packages::run(full),
        Task::Python(options) => python::test(&options),
        Task::Generate => checks::generate(),
        Task::GpuTest(options) => gpu::run("gpu-test", &options),
        Task::GpuBench(options) => gpu::run("gpu-bench", &options),
        Task::PtxCertify(options) => ptx_certify::run(&options),
        Task::UnsafeReport(options) => unsafe_report::run(&options),
    }
}
