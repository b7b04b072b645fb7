//! Files from NVIDIA's encoder in cuTile Python go through ours, and NVIDIA's disassembler judges.
//!
//! A test is ignored without `tileirdisasm` 13.5, or without the Python package `cuda-tile` where
//! it needs that. With `WARPTILE_REQUIRE_TOOLS=1` it fails. `WARPTILE_TEST_FULL=1` tries more kernels.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use warptile_bytecode::{BytecodeVersion, decode, encode};
use warptile_target::CudaVersion;
use warptile_tile_ir::text;
use warptile_toolchain::Assembler;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn disassemble(tool: &Path, bytes: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    stdout_of(Command::new(tool).arg("-g").arg(file.path()))
}

fn bytecode_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "tilebc")).collect()
}

fn comes_back_the_same(tool: &Path, path: &Path) {
    let original = fs::read(path).unwrap();
    let (module, version) = decode(&original).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    let direct = encode(&module, version).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    assert_eq!(direct[..12], original[..12], "{path:?}");
    assert_eq!(disassemble(tool, &direct), disassemble(tool, &original), "{path:?}");
    let (module, version) = text::parse("", &text::print(&module, version).to_string()).unwrap();
    assert!(encode(&module, version).unwrap() == direct, "{path:?} differs by way of text");
}

fn corpus(tool: &Path) {
    let files = bytecode_in(&Path::new(TESTS).join("corpus"));
    assert_eq!(files.len(), 186);
    files.iter().for_each(|path| comes_back_the_same(tool, path));
}

fn random_kernels(tool: &Path) {
    let (folder, count) =
        (tempfile::tempdir().unwrap(), if is_set("WARPTILE_TEST_FULL") { 300 } else { 30 });
    let script = Path::new(TESTS).join("interop/cutile_kernels.py");
    stdout_of(Command::new("python3").arg(script).arg(folder.path()).arg(count.to_string()));
    let files = bytecode_in(folder.path());
    assert_eq!(files.len(), count + count / 10 * BytecodeVersion::ALL.len());
    files.iter().for_each(|path| comes_back_the_same(tool, path));

    // Whichever version a module came in, we write each version as NVIDIA's encoder does.
    for seed in 0..count / 10 {
        let theirs = |version: BytecodeVersion| {
            let name = format!("built_{seed}.v13_{}.tilebc", version.release().minor);
            fs::read(folder.path().join(name)).unwrap()
        };
        for &to in BytecodeVersion::ALL {
            let mut ours: Vec<_> = (BytecodeVersion::ALL.iter())
                .map(|from| encode(&decode(&theirs(*from)).unwrap().0, to).unwrap())
                .collect();
            ours.dedup();
            assert_eq!(ours.len(), 1, "built_{seed} as {to}");
            assert_eq!(disassemble(tool, &ours[0]), disassemble(tool, &theirs(to)));
        }
    }
}

fn main() -> ExitCode {
    let tool = Assembler::installed(CudaVersion::V13_5).and_then(|it| it.tool("tileirdisasm"));
    let probe = "import importlib.metadata as m; assert m.version('cuda-tile') == '1.9.0'";
    let python = Command::new("python3").args(["-c", probe]).output();
    let has_cutile = python.is_ok_and(|output| output.status.success());
    let trial = |name, has_the_rest: bool, test: fn(&Path)| {
        let (can_run, tool) = (tool.is_some() && has_the_rest, tool.clone());
        let run = move || {
            let tool = tool.ok_or("run `warptile toolchain install 13.5`")?;
            has_the_rest.then(|| test(&tool)).ok_or("run `pip install cuda-tile==1.9.0`".into())
        };
        Trial::test(name, run).with_ignored_flag(!can_run && !is_set("WARPTILE_REQUIRE_TOOLS"))
    };
    let trials = vec![
        trial("the_corpus_comes_back_the_same", true, corpus),
        trial("random_cutile_python_kernels_come_back_the_same", has_cutile, random_kernels),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
