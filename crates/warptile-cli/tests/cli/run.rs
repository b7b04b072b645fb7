//! `warptile run`: its arguments and files. Whole kernels are in `tests/cutile`.

use std::fs;

use crate::machine::{Machine, Run};

const SCALE: &str = "tile_ir_text 1
bytecode 13.4
entry @scale(%from: tile<ptr<f32>>, %to: tile<ptr<f32>>, %by: tile<f32>, %shift: tile<i8>) {
  %id, %y, %z = get_tile_block_id : tile<i32>, tile<i32>, tile<i32>
  %source = offset %from, %id : tile<ptr<f32>>
  %x, %loaded = load_ptr_tko %source, order=weak : tile<f32>, token
  %product = mulf %x, %by, rounding=nearest_even : tile<f32>
  %mine = offset %to, %id : tile<ptr<f32>>
  %place = offset %mine, %shift : tile<ptr<f32>>
  %stored = store_ptr_tko %place, %product, order=weak, token=%loaded : token
  return
}
";

fn npy(descr: &str, is_fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {descr}, 'fortran_order': {is_fortran}, 'shape': {shape}, }} \n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn floats(values: [f32; 4]) -> Vec<u8> {
    npy("'<f4'", "False", "(2, 2)", values.map(f32::to_le_bytes).as_flattened())
}

fn machine() -> Machine {
    let machine = Machine::new();
    fs::write(machine.path("scale.tile"), SCALE).unwrap();
    fs::write(machine.path("a.npy"), floats([1.0, 2.0, 3.0, 4.0])).unwrap();
    fs::write(machine.path("é.npy"), floats([0.0; 4])).unwrap();
    machine
}

fn run(machine: &Machine, rest: &str) -> Run {
    let mut command = machine.command(&format!("run scale.tile --out out/new {rest}"));
    machine.run(command.current_dir(machine.path("")))
}

#[track_caller]
fn assert_refused(run: Run, code: i32, parts: &[&str]) {
    assert!(run.code == code && parts.iter().all(|part| run.stderr.contains(part)), "{run:?}");
}

#[test]
fn each_array_is_written_under_its_own_name() {
    let machine = machine();
    run(&machine, "--grid 3 -- a.npy é.npy -0.5 1").expect(0, &[]);
    let written = |name: &str| fs::read(machine.path(&format!("out/new/{name}"))).unwrap();
    assert_eq!(written("é.npy"), floats([0.0, -0.5, -1.0, -1.5]));
    assert_eq!(written("a.npy"), floats([1.0, 2.0, 3.0, 4.0]));
    // One file given twice is one array.
    run(&machine, "--grid 4,1,1 --kernel scale --seed 5 -- a.npy ./a.npy 2 0").expect(0, &[]);
    assert_eq!(written("a.npy"), floats([2.0, 4.0, 6.0, 8.0]));
}

#[test]
fn the_other_byte_order_is_kept() {
    let (machine, big) = (machine(), |x: f32| npy("'>f4'", "True", "(1,)", &x.to_be_bytes()));
    fs::write(machine.path("big.npy"), big(1.5)).unwrap();
    run(&machine, "--grid 1 -- big.npy big.npy 3 0").expect(0, &[]);
    assert_eq!(fs::read(machine.path("out/new/big.npy")).unwrap(), big(4.5));
}

#[test]
fn a_report_shows_both_lines_of_the_text_and_nothing_is_written() {
    let machine = machine();
    let parts =
        ["data race on byte 4 of a.npy", "(block [1, 0, 0])", "scale.tile:6:", "scale.tile:10:"];
    assert_refused(run(&machine, "--grid 2 -- a.npy a.npy 1 1"), 1, &parts);
    assert!(!machine.path("out/new/a.npy").exists());
}

#[test]
fn a_wrong_argument_names_its_parameter() {
    let machine = machine();
    fs::create_dir(machine.path("other")).unwrap();
    fs::copy(machine.path("a.npy"), machine.path("other/a.npy")).unwrap();
    for (args, parts) in [
        (
            "a.npy a.npy 1",
            ["parameter 3 (i8) has no argument", "takes 4 arguments, but was given 3"],
        ),
        (
            "a.npy a.npy 1 1 9",
            ["there is no parameter 4 for `9`", "(0: ptr<f32>, 1: ptr<f32>, 2: f32, 3: i8)"],
        ),
        ("a.npy 7 1 1", ["parameter 1 (ptr<f32>) cannot take `7`", "give it a .npy file"]),
        ("a.npy b.npy 1 1", ["parameter 1 (ptr<f32>) cannot take `b.npy`", "No such file"]),
        ("a.npy other 1 1", ["parameter 1", "not a plain file"]),
        ("a.npy other/a.npy 1 1", ["parameter 1", "the same file name"]),
        ("a.npy a.npy a.npy 1", ["parameter 2 (f32) cannot take `a.npy`", "it needs a number"]),
        ("a.npy a.npy 1e39 1", ["parameter 2", "too large for f32"]),
        ("a.npy a.npy 1 256", ["parameter 3 (i8)", "a whole number from -128 to 255"]),
        ("a.npy a.npy 1 0.5", ["parameter 3 (i8)", "a whole number"]),
    ] {
        assert_refused(run(&machine, &format!("--grid 1 -- {args}")), 1, &parts);
    }
}

#[test]
fn a_file_that_does_not_suit_is_refused_with_the_reason() {
    let machine = machine();
    for (bytes, reason) in [
        (npy("'<f8'", "False", "(2,)", &[0; 16]), "it holds float64, not f32"),
        (npy("'<i4'", "False", "()", &[0; 4]), "save it as float32"),
        (npy("'<f4'", "True", "(2, 2)", &[0; 16]), "Fortran order"),
        (npy("'<f4'", "False", "(5,)", &[0; 16]), "16 bytes of data"),
        (npy("'<f4'", "False", "(4294967296, 4294967296)", &[]), "0 bytes of data"),
        (npy("[('x', '<f4')]", "False", "(1,)", &[0; 4]), "not plain numbers"),
        (npy("'|O'", "False", "(1,)", &[0; 4]), "not plain numbers"),
        (floats([0.0; 4])[..20].to_vec(), "not a .npy file"),
        (Vec::new(), "not a .npy file"),
    ] {
        fs::write(machine.path("b.npy"), bytes).unwrap();
        assert_refused(run(&machine, "--grid 1 -- b.npy a.npy 1 0"), 1, &["parameter 0", reason]);
    }
}

#[test]
fn wrong_options_are_refused() {
    let machine = machine();
    for options in ["--grid 0", "--grid 1,1,1,1", "--grid 1,65536", "--grid 1 --device gpu"] {
        assert_refused(run(&machine, options), 2, &["invalid value"]);
    }
    assert_refused(run(&machine, "--grid 1 --kernel k"), 1, &["no kernel `k`", "has: scale"]);
    let on_gpu = run(&machine, "--grid 1 --device cuda:0 -- a.npy a.npy 1 0");
    assert_refused(on_gpu, 1, &["tileiras"]);
}

/// Scales a tensor map's first row into `to`, or stores nothing if `to` is null.
const ROW: &str = ".version 8.0
.target sm_90
.address_size 64
.entry row(.param .align 64 .b8 map[128], .param .u64 to, .param .b32 by) {
    .reg .b64 %map, %to; .reg .b32 %x, %by, %at; .reg .pred %p;
    .shared .align 128 .b8 box[16]; .shared .b64 full;
    mov.u32 %at, %tid.x; setp.eq.u32 %p, %at, 0; cvta.param.u64 %map, map;
    @%p mbarrier.init.shared.b64 [full], 1;
    @%p mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;
    @%p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%map, {0, 0}], [full];
    bar.sync 0;
    wait: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra wait;
    ld.param.u64 %to, [to]; setp.eq.u64 %p, %to, 0; @%p ret;
    mad.wide.u32 %to, %at, 4, %to; mov.u32 %x, box; mad.lo.u32 %at, %at, 4, %x;
    ld.shared.b32 %x, [%at]; ld.param.b32 %by, [by]; mul.f32 %x, %x, %by;
    st.global.b32 [%to], %x;
}
";

#[test]
fn ptx_runs_on_the_simulator() {
    let machine = machine();
    fs::write(machine.path("row.ptx"), ROW.replace('\n', "\r\n")).unwrap();
    let row =
        npy("'<f4'", "False", "(1, 4)", [1f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).as_flattened());
    fs::write(machine.path("row.npy"), row).unwrap();
    let run = |rest: &str| {
        let mut command = machine.command(&format!("run row.ptx --out out {rest}"));
        machine.run(command.current_dir(machine.path("")))
    };
    run("--grid 1 --block 4 -- map:1x4:row.npy é.npy 0.5").expect(0, &[]);
    assert_eq!(fs::read(machine.path("out/é.npy")).unwrap(), floats([0.5, 1.0, 1.5, 2.0]));
    run("--grid 2 --block 4 -- map:1x4:row.npy 0 0.5").expect(0, &[]);
    for (rest, parts) in [
        (
            "--grid 1 --block 4 -- map:1x4:row.npy 8 0.5",
            &["address 0x8 is out of bounds", "row.ptx:16"][..],
        ),
        ("--grid 1 --block 4 -- map:1x4:row.npy é.npy", &["parameter 2 (.b32 by) has no argument"]),
        ("--grid 1 --block 4 -- row.npy é.npy 1", &["parameter 0", "map:BOX"]),
        ("--grid 1 --block 4 -- map:4:row.npy é.npy 1", &["the shape [1, 4]"]),
        ("--grid 1 --block 4 -- map:1x3:row.npy é.npy 1", &["not a multiple of 16", "row.ptx:10"]),
        ("--grid 1 -- map:1x4:row.npy é.npy 1", &["--block"]),
    ] {
        assert_refused(run(rest), 1, parts);
    }
}
