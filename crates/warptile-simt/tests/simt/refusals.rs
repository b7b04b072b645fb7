//! Each fault is refused at its line, with its cause.

use std::fmt::Write;

use warptile_simt::{Faults, MAX_NESTING, Module};

use crate::kernel;

fn describe(faults: &Faults) -> String {
    let lines = faults
        .all()
        .iter()
        .map(|fault| format!("  line {}: {fault}\n", fault.span().unwrap().line()));
    lines.collect()
}

const ALIGNED: &str = "let %a: global<f32> = aligned %p, 16_u32";

#[test]
fn faulty_kernels() {
    let vectorized = |count, body| {
        format!("{ALIGNED} / for %i in 0_i32 to {count}_i32 vectorized {{ / {body} / }}")
    };
    let bodies = [
        "for %i in -1_i32 to %u { / }",
        "for %i: i32 in 0_i32 to 3000000000_u32 { / }",
        "let %w: i64 / for %i: i32 in 0_i32 to %w { / }",
        "for %i: u32 in 0_i32 to 8_i32 parallel(thread.x) { / }",
        "for %i in 0_i32 to %n unrolled { / }",
        "for %i in 0_i32 to 4_i32 unrolled(5) { / }",
        "for %i in 0_i32 to %n unroll(0) { / }",
        "for %i in 0_i32 to %n unroll(4000000000) { / }",
        "for %i in 0_i32 to %n parallel(block) { / break / }",
        "for %i in 0_i32 to %n { / set %i = 1_i32 / }",
        "let %x: u32 = threads.x / let %y: u64 = lane",
        "continue",
        "printf %n \"%d\"",
        "let %g: global<u8> = global \"g\", 1, 1, [1, 2]",
        "let %g: global<u8> = global \"g\", 4, 3, []",
        "let %g: shared<u8> = global \"g\", 4, 4, []",
        "let %g: global<u8> = global \"a b\", 4, 4, []",
        "let %g: global<u8> = global \"g\", 4, 4, [] / let %h: global<u8> = global \"g\", 8, 4, []",
        "{ / let %x: f32 = load %p / } / store %p, %x",
        "store %p, %nothing",
        "let %x: f32 = add %n, 1_f32 / let %y: u32 = neg %u / store %p, %n",
        "store %p, 1_f32, 2_f32, 3_f32",
        "let %x: u8 = copy 256_u8",
        "let %s: shared<f32> = shared 12289_u32, 4_u32",
        "let %s: shared<f32> = shared 4_u32, 24_u32",
        "print %n \"{} {}\"",
        "ptx add.f33 %n, %n, %n;",
        "let %x: u32 / ptx add.f32 %x, %u, %u;",
        "let %x: f32 / ptx ld.shared.f32 %x, [%p];",
        "let %x: u32 / ptx mov.u32 %x, %elsewhere;",
        "ptx add.u32 %u, %u, 1;",
    ];
    let loops = [
        vectorized(4, "let %e: global<f32> = offset %p, %i / store %e, 0_f32"),
        vectorized(
            4,
            "let %j: i32 = add %i, 2_i32 / let %e: global<f32> = offset %a, %j / store %e, 0_f32",
        ),
        vectorized(
            4,
            "let %j: i32 = mul %i, 2_i32 / let %e: global<f32> = offset %a, %j / store %e, 0_f32",
        ),
        vectorized(
            4,
            "let %j: i32 = mul %i, %n / let %e: global<f32> = offset %a, %j / store %e, 0_f32",
        ),
        vectorized(3, "let %e: global<f32> = offset %a, %i / store %e, 0_f32"),
        vectorized(
            4,
            "let %e: global<f32> = offset %a, %i / store %e, 0_f32 / let %x: f32 = load %e",
        ),
        vectorized(4, "if %c { / store %a, 0_f32 / }"),
        vectorized(4, "ptx bar.sync 0;"),
        vectorized(4, "continue"),
    ];
    let mut report = String::new();
    for body in bodies.into_iter().chain(loops.iter().map(String::as_str)) {
        write!(report, "{body}\n{}", describe(&kernel(body).expect_err(body))).unwrap();
    }
    insta::assert_snapshot!(report);
}

#[test]
fn faulty_modules() {
    let texts = [
        "",
        "simt 3",
        "simt 1 / kernel k() {",
        "simt 1 / kernel 9() { / }",
        "simt 1 / kernel k() { / } / kernel k() { / }",
        "simt 1 / kernel k() threads(32, 33) { / }",
        "simt 1 / kernel k(%s: shared<u8>) { / }",
        "simt 1 / kernel k() {  at 0:1:1 / }",
        "simt 1 / file 0 \"open",
    ];
    let report = texts.map(|text| {
        format!(
            "{text}\n{}",
            describe(&Module::parse("m.simt", &text.replace(" / ", "\n")).expect_err(text))
        )
    });
    insta::assert_snapshot!(report.concat());
}

#[test]
fn what_a_target_lacks() {
    let body = "ptx wgmma.fence.sync.aligned; / let %r: i32 = block_in_cluster / let %x: e4m3 = convert %n / \
                let %s: shared<u8> = dynamic_shared 200000_u32, 1_u32";
    let module = kernel(body).unwrap();
    let report = ["sm_80", "sm_90", "sm_120a"].map(|name| {
        format!("{name}\n{}", describe(&module.check(name.parse().unwrap()).unwrap_err()))
    });
    insta::assert_snapshot!(report.concat());
    module.check("sm_90a".parse().unwrap()).unwrap();
}

#[test]
fn nesting_has_a_limit() {
    let nested =
        |depth| kernel(&("if %c { / ".repeat(depth) + "return / " + &"} / ".repeat(depth)));
    let (deepest, target) = (nested(MAX_NESTING).unwrap(), "sm_80".parse().unwrap());
    assert_eq!(deepest.ptx(target).unwrap().text().matches("bra").count(), MAX_NESTING);
    deepest.cuda(target, warptile_simt::Lines::Comments).unwrap();
    assert_eq!(nested(1_000_000).unwrap_err().to_string(), "more than 256 nested blocks");
}
