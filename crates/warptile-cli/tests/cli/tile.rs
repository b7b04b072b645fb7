use std::fs;

use crate::machine::{Machine, Run};

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../warptile-bytecode/tests/corpus");

const INSERT: &str = "\
tile_ir_text 1
bytecode 13.4

entry @patch(%0: tile<i32>) {
  %1 = iota : tile<8xi32>
  %2 = iota : tile<4xi32>
  %3 = insert %2, %1, [%0] : tile<8xi32>
  %4 = gdc_wait_tko : token
  return
}
";

/// A machine whose folder holds `INSERT` and one file of bytecode.
fn machine() -> Machine {
    let machine = Machine::new();
    fs::write(machine.path("é.tile"), INSERT).unwrap();
    fs::copy(format!("{CORPUS}/row_surprise_dbg.v13_3.tilebc"), machine.path("in.bc")).unwrap();
    machine
}

fn run(machine: &Machine, arguments: &str) -> Run {
    machine.run(machine.command(arguments).current_dir(machine.path("")))
}

#[track_caller]
fn says(run: Run, code: i32, parts: &[&str]) {
    assert!(run.code == code && parts.iter().all(|part| run.stderr.contains(part)), "{run:?}");
}

#[test]
fn nvidias_own_text_is_refused_by_name() {
    let machine = Machine::new();
    for text in [
        "// a comment\r\ncuda_tile.module @m {\r\n  entry @k() {\r\n    return\r\n  }\r\n}\r\n",
        "module {\n  cuda_tile.module @m {\n  }\n}\n",
        "#loc = loc(\"a.py\":1:0)\ncuda_tile.module @m {\n  entry @k() {\n  }\n}\n",
        "\"cuda_tile.module\"() ({\n}) : () -> ()\n",
        "entry @k(%arg0: tile<i32>) {\n  return\n}\n",
    ] {
        fs::write(machine.path("k.mlir"), text).unwrap();
        let run = machine.run(machine.command("tile print").arg(machine.path("k.mlir")));
        assert!(
            run.stderr.contains("NVIDIA's MLIR text") && run.stderr.contains("bytecode"),
            "{run:?}"
        );
    }
}

#[test]
fn text_comes_back_from_bytecode() {
    let machine = machine();
    run(&machine, "tile encode é.tile -o out").expect(0, &[]);
    assert_eq!(run(&machine, "tile print out").stdout, INSERT);
    run(&machine, "tile encode out -o newer --bytecode-version 13.5").expect(0, &[]);
    assert_eq!(run(&machine, "tile print newer").stdout, INSERT.replace("13.4", "13.5"));
}

#[test]
fn the_bytes_are_the_same_in_any_run_and_folder_and_by_way_of_text() {
    let (first, second) = (machine(), machine());
    fs::write(second.path("other name"), run(&second, "tile print in.bc").stdout).unwrap();
    run(&first, "tile encode in.bc -o out").expect(0, &[]);
    let mut command = second.command("tile encode -o");
    second.run(command.args([second.path("out"), second.path("other name")])).expect(0, &[]);
    assert_eq!(fs::read(first.path("out")).unwrap(), fs::read(second.path("out")).unwrap());
}

#[test]
fn an_older_version_is_refused_at_the_line_and_nothing_is_written() {
    let machine = machine();
    let refused = run(&machine, "tile encode é.tile -o out --bytecode-version 13.3");
    says(refused, 1, &["cuda_tile.insert requires Tile IR 13.4", "é.tile:7:8", "é.tile:8:8"]);
    assert!(!machine.path("out").exists());
    says(run(&machine, "tile encode é.tile -o out --bytecode-version 13.9"), 2, &["13.1, 13.2"]);
}

#[test]
fn check_gates_on_both_versions_and_warns() {
    let machine = machine();
    let check = |arguments| run(&machine, &format!("tile check {arguments}"));
    check("é.tile --target sm_120").expect(0, &["tileiras 13.4: Tile IR 13.4, target sm_120"]);
    says(check("é.tile --target sm_80"), 0, &["gdc_wait_tko", "é.tile:8:8"]);
    let too_old =
        "cuda_tile.insert requires Tile IR 13.4 or newer; selected Tile IR 13.3, target sm_120";
    says(check("é.tile --target sm_120 --bytecode-version 13.3"), 1, &[too_old, "é.tile:7:8"]);
    says(check("in.bc --target sm_107"), 1, &["sm_107 requires tileiras 13.4"]);
    check("in.bc --target sm_107 --assembler-version 13.4").expect(0, &["Tile IR 13.3"]);
}

#[test]
fn bad_files_are_named_with_the_place() {
    let machine = machine();
    let print = |bytes: &[u8]| {
        fs::write(machine.path("bad"), bytes).unwrap();
        run(&machine, "tile print bad")
    };
    says(print(&fs::read(machine.path("in.bc")).unwrap()[..100]), 1, &["read bad", "at byte 16"]);
    says(print(INSERT.replace("[%0]", "[%9]").as_bytes()), 1, &["`%9`", "bad:7:24", "%3 = insert"]);
    says(
        print(INSERT.replace("iota", &(" ".repeat(100_000) + "what")).as_bytes()),
        1,
        &["bad:5:100008"],
    );
    says(print(b"\xFF\xFEt\0"), 1, &["UTF-8"]);
    says(print(b""), 1, &["tile_ir_text 1"]);
    says(run(&machine, "tile print absent"), 1, &["could not read absent"]);
}

#[test]
fn compile_gates_before_the_assembler_runs() {
    let machine = machine();
    let compile = |release: &str, target| {
        let assembler = machine.assembler(release, release);
        let version = format!("echo Tile IR assembler, release {release}, V{release}.7");
        let copy = r#"printf '\177ELF' >"$3"; /bin/cat "$1" >>"$3""#;
        let script = format!("case $1 in --version) {version};; *) {copy};; esac");
        machine.script(&format!("{release}/bin/tileiras"), &script);
        let mut command = machine.command(&format!("compile é.tile --target {target} -o out"));
        machine.run(command.current_dir(machine.path("")).env("CUTILE_TILEIRAS_PATH", assembler))
    };
    says(compile("13.3", "sm_120"), 1, &["cuda_tile.insert requires Tile IR 13.4", "é.tile:7:8"]);
    assert!(!machine.path("out").exists());
    says(compile("13.4", "sm_80"), 0, &["gdc_wait_tko"]);
    assert!(fs::read(machine.path("out")).unwrap().starts_with(b"\x7fELF\x7fTileIR\0\x0d\x04"));
}
