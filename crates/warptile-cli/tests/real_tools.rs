//! `warptile compile` with NVIDIA's own assemblers.
//!
//! A test whose release is not installed is ignored, or with `WARPTILE_REQUIRE_TOOLS=1` fails.

use std::fs;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use warptile_target::CudaVersion;
use warptile_toolchain::{Assembler, Nvrtc};

const KERNEL: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../warptile-bytecode/tests/corpus/shape_shuffle.v13_2.tilebc"
);

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../warptile-bytecode/tests/corpus");

/// Tile kernels whose PTX must come back in. A GEMM has hidden parameters for its tensor maps.
const ROUND_TRIPS: [(&str, &str); 2] = [("blend", "sm_80"), ("gemm_leaky", "sm_100")];

const THREADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../warptile-simt/tests/simt/cases");

fn compiles(assembler: &Assembler) {
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &mut Command, written: &str| {
        let output = command.args(["-o", written]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::read(folder.path().join(written)).unwrap()
    };
    let compile = |emit| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
        command.args(["compile", KERNEL, "--target", "sm_80", "--emit", emit]);
        run(command.env("CUTILE_TILEIRAS_PATH", assembler.path()), emit)
    };
    assert!(compile("cubin").starts_with(b"\x7fELF"));
    assert!(String::from_utf8(compile("ptx")).unwrap().contains(".entry shape_shuffle("));
    let mut ptxas = Command::new(assembler.tool("ptxas").unwrap());
    assert!(run(ptxas.args(["ptx", "--gpu-name", "sm_80"]), "again").starts_with(b"\x7fELF"));

    for (kernel, target) in ROUND_TRIPS {
        let warptile = |arguments: &[&str]| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
            command.args(arguments).env("CUTILE_TILEIRAS_PATH", assembler.path());
            command
        };
        let file = format!("{CORPUS}/{kernel}.v13_2.tilebc");
        run(&mut warptile(&["compile", &file, "--target", target, "--emit", "ptx"]), "own.ptx");
        for action in ["check", "fmt"] {
            let output =
                warptile(&["ptx", action, "own.ptx"]).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        let cubin = run(&mut warptile(&["compile", "own.ptx", "--target", target]), "own.cubin");
        assert!(cubin.starts_with(b"\x7fELF"));
    }

    for case in ["loops", "directives", "statements", "vectors"] {
        let compile = |file: &str, emit, written| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
            command.args(["compile", file, "--target", "sm_90a", "--emit", emit]);
            run(command.env("CUTILE_TILEIRAS_PATH", assembler.path()), written)
        };
        let file = format!("{THREADS}/{case}.simt");
        assert!(compile(&file, "cubin", "direct").starts_with(b"\x7fELF"));
        assert!(compile(&file, "ptx", "no extension").starts_with(b".version"));
        assert!(compile("no extension", "cubin", "indirect").starts_with(b"\x7fELF"));
        let source = String::from_utf8(compile(&file, "cuda", "kernel.cu")).unwrap();
        if let Some(nvrtc) = Nvrtc::installed(assembler.version()) {
            nvrtc.cubin(&source, "sm_90a", &Default::default()).unwrap();
        }
    }
}

fn main() -> ExitCode {
    let is_required = std::env::var_os("WARPTILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    let trial = |&release: &CudaVersion| {
        let assembler = Assembler::installed(release);
        let ignored = assembler.is_none() && !is_required;
        let test = move || {
            compiles(&assembler.ok_or(format!("run `warptile toolchain install {release}`"))?);
            Ok(())
        };
        Trial::test(format!("tileiras_{release}::gives_a_cubin_and_ptx"), test)
            .with_ignored_flag(ignored)
    };
    let trials = CudaVersion::ASSEMBLERS.iter().map(trial).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
