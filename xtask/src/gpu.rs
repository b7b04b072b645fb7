//! The tasks that need a GPU, run here or bundled for a runner that has no Rust.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile::Device;

use crate::shell::{self, cargo, root};

const MAX_BUNDLE_BYTES: u64 = 8 << 20;
/// The Python extension module that `gpu-bench` looks for beside itself.
const EXTENSION: &str = "libwarptile_tests.so";
/// Random kernels build tensor maps in memory of the driver's, which the sanitizer takes for a stray write.
const UNSANITARY: &[&str] = &["panics::", "faults::", "leaks::", "run_iket", "generated::kernels"];

#[derive(clap::Args)]
pub struct Options {
    /// Writes the program and a `run` script to DIR, and runs nothing.
    #[arg(long, value_name = "DIR", conflicts_with = "args")]
    bundle: Option<PathBuf>,

    /// Runs the tests, and then again under compute-sanitizer, but none that faults, counts bytes,
    /// starts run-iket or is random.
    #[arg(long, conflicts_with = "bundle")]
    sanitize: bool,

    /// Installs and uses this release of tileiras. With `none`, the host must have none.
    #[arg(long, value_name = "VERSION|none", conflicts_with = "bundle")]
    assembler: Option<String>,

    /// Filters and flags for the program itself. `-- --help` lists them.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

impl Options {
    /// Whether the filters may choose the benchmark `python-call`.
    fn may_call_python(&self) -> bool {
        let words = Vec::from_iter(self.args.iter().map(|word| word.to_string_lossy()));
        let has_filter = words.first().is_some_and(|word| !word.starts_with('-'));
        !has_filter || words.iter().any(|word| "python-call".contains(&**word))
    }
}

const BACKEND: &str = "WARPTILE_BACKEND";

pub fn run(program: &str, options: &Options) -> Result<()> {
    let empty_cache = tempfile::tempdir().into_diagnostic()?;
    let mut variables: Vec<(&str, OsString)> = Vec::new();
    if options.bundle.is_none() {
        let arch = Device::cuda(0)?.arch().expect("a GPU has an architecture");
        match options.assembler.as_deref() {
            None => _ = shell::assembler(arch)?,
            Some("none") => variables.extend([
                ("WARPTILE_TEST_DRIVER_ONLY", "1".into()),
                ("WARPTILE_CACHE_DIR", empty_cache.path().into()),
            ]),
            Some(version) => {
                let assembler = shell::install(version.parse()?)?;
                variables.push(("CUTILE_TILEIRAS_PATH", assembler.path().into()));
            }
        }
    }
    let mut build = cargo("rustc --locked --profile gpu --package warptile-tests-gpu --bin");
    build.arg(program);
    if program == "gpu-bench" {
        // It times launchers, so they are optimised as in a user's release build.
        build.args(["--", "-Copt-level=3"]);
    }
    shell::run(&mut build)?;
    let folder = shell::target_dir()?.join("gpu");
    let built = folder.join(program).with_extension(std::env::consts::EXE_EXTENSION);
    let has_extension =
        program == "gpu-bench" && cfg!(target_os = "linux") && options.may_call_python();
    if has_extension {
        // Naming the suite too gives the dependencies the features that they were just built with.
        let packages = "--package warptile-tests-gpu --package warptile-tests-python";
        shell::run(&mut cargo(&format!("build --locked --profile gpu --lib {packages}")))?;
    }
    let files = Vec::from_iter(
        [built.clone()].into_iter().chain(has_extension.then(|| folder.join(EXTENSION))),
    );
    let Some(folder) = &options.bundle else {
        let skipped = if options.sanitize { UNSANITARY } else { &[] };
        let run = |command: &mut Command| {
            command.args(skipped.iter().flat_map(|group| ["--skip", group])).args(&options.args);
            shell::run(command.envs(variables.clone()))
        };
        // This also fills the disk cache: the sanitizer crashes if it must follow many assemblers.
        let is_open = options.assembler.is_none() && std::env::var_os(BACKEND).is_none();
        if program == "gpu-test" && is_open {
            run(Command::new(&built).env(BACKEND, "native"))?;
            run(Command::new(&built).env(BACKEND, "tileiras"))?;
        } else {
            run(&mut Command::new(&built))?;
        }
        if options.sanitize {
            run(Command::new("compute-sanitizer").args(["--error-exitcode", "1"]).arg(&built))?;
        }
        return Ok(());
    };
    let bytes = bundle(program, &files, folder).into_diagnostic();
    let bytes =
        bytes.wrap_err_with(|| format!("could not write a bundle to {}", folder.display()))?;
    ensure!(
        bytes < MAX_BUNDLE_BYTES,
        "the bundle has {bytes} bytes, and must have under {MAX_BUNDLE_BYTES}"
    );
    println!("wrote {} KiB; on the runner, start {}", bytes >> 10, folder.join("run").display());
    Ok(())
}

/// Gives the bytes written.
fn bundle(program: &str, files: &[PathBuf], folder: &Path) -> std::io::Result<u64> {
    fs::create_dir_all(folder)?;
    let mut bytes = 0;
    for file in files {
        let name = folder.join(file.file_name().unwrap_or_default()).with_added_extension("gz");
        let packed = fs::File::create(name)?;
        let status =
            Command::new("gzip").arg("-cn").arg(file).stdout(packed.try_clone()?).status()?;
        if !status.success() {
            return Err(std::io::Error::other(format!("gzip failed: {status}")));
        }
        bytes += packed.metadata()?.len();
    }
    // Copying the script first gives it its permissions.
    let (template, script) = (root().join("ci/bundle-run.sh"), folder.join("run"));
    let script_bytes = fs::copy(&template, &script)?;
    fs::write(script, fs::read_to_string(template)?.replace("@PROGRAM@", program))?;
    Ok(bytes + script_bytes)
}
