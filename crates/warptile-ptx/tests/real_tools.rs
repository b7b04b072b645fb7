//! The real ptxas as the judge of printed modules and of the refusals. Without it these tests are
//! ignored, or with `WARPTILE_REQUIRE_TOOLS=1` fail.

#[path = "ptx/data.rs"]
mod data;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use object::{Object, ObjectSection};
use warptile_ptx::Module;
use warptile_toolchain::{Assembler, RECOMMENDED};

type Test = fn(&Path, &str);

fn main() -> ExitCode {
    let required = std::env::var_os("WARPTILE_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    let ptxas = Assembler::installed(RECOMMENDED).and_then(|assembler| assembler.tool("ptxas"));
    let tests: [(&str, Test); 4] = [
        ("modules", printing_keeps_the_machine_code),
        ("refusals", ptxas_refuses_each_line),
        ("surprises", |ptxas, lines| ptxas_agrees(ptxas, data::marked(lines))),
        ("verdicts", |ptxas, lines| ptxas_agrees(ptxas, data::marked_modules(lines))),
    ];
    let mut trials = Vec::new();
    for (folder, test) in tests {
        for (name, text) in data::files(folder) {
            let (ptxas, ignored) = (ptxas.clone(), ptxas.is_none() && !required);
            let trial = Trial::test(format!("{folder}::{name}"), move || {
                test(
                    &ptxas.ok_or(format!("run `warptile toolchain install {RECOMMENDED}`"))?,
                    &text,
                );
                Ok(())
            });
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// The cubin, or what ptxas said.
fn assemble(ptxas: &Path, text: &str) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.ptx"), text).unwrap();
    let mut words = text.split([' ', ',', '\n', '\r']);
    let target = words.find(|word| word.starts_with("sm_")).unwrap_or("sm_80");
    let mut command = Command::new(ptxas);
    command.args(["-arch", target, "m.ptx", "-o", "m.cubin"]).current_dir(folder.path());
    let output = command.output().unwrap();
    match output.status.success() {
        true => Ok(fs::read(folder.path().join("m.cubin")).unwrap()),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}

/// The name and the bytes of each section but those for debuggers, which quote the PTX's lines.
fn loaded_sections(cubin: &[u8]) -> Vec<(String, Vec<u8>)> {
    let file = object::File::parse(cubin).unwrap();
    let sections =
        file.sections().map(|s| (s.name().unwrap().to_owned(), s.data().unwrap().to_vec()));
    let kept = [".text.", ".nv.constant", ".nv.global", ".nv.info"];
    sections.filter(|(name, _)| kept.iter().any(|start| name.starts_with(start))).collect()
}

fn printing_keeps_the_machine_code(ptxas: &Path, text: &str) {
    let module = Module::parse("m.ptx", text).unwrap();
    let [before, as_written, from_data] = [text, &module.to_string(), &format!("{module:#}")]
        .map(|ptx| loaded_sections(&assemble(ptxas, ptx).unwrap()));
    assert!(before.iter().any(|(name, code)| name.starts_with(".text.") && !code.is_empty()));
    assert!(before == as_written);
    assert!(before == from_data, "the resolved module has lost something");
}

fn ptxas_refuses_each_line(ptxas: &Path, lines: &str) {
    for line in lines.lines() {
        let log = assemble(ptxas, &data::kernel(line)).err().unwrap_or_default();
        assert!(log.contains(&format!("line {};", data::BODY)), "{line}: {log}");
    }
}

fn ptxas_agrees(ptxas: &Path, marked: impl Iterator<Item = (String, bool)>) {
    for (module, is_valid) in marked {
        let log = assemble(ptxas, &module).err();
        assert_eq!(log.is_none(), is_valid, "{module}{log:?}");
    }
}
