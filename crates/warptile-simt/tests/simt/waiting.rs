//! The wait of a dependent launch must dominate each access.

use crate::kernel;

const WAIT: &str = "ptx griddepcontrol.wait;";

/// The line of each early access, with the parameter that it may reach.
fn early(body: &str) -> Vec<(u32, Option<usize>)> {
    let overlap = kernel(&body.replace("WAIT", WAIT)).unwrap().kernels()[0].overlap();
    assert_eq!(overlap.waits, body.contains("WAIT") || body.contains("griddepcontrol"));
    overlap.early.into_iter().map(|it| (it.span.unwrap().line() - 2, it.param)).collect()
}

#[test]
fn accesses_that_every_path_waits_before_are_not_early() {
    for body in [
        "WAIT / store %p, 0_f32",
        "if %c { / WAIT / } else { / WAIT / } / store %p, 0_f32",
        "if %c { / return / } else { / WAIT / } / store %p, 0_f32",
        "loop { / WAIT / if %c { / break / } / } / store %p, 0_f32",
        "let %s: shared<f32> = shared 1_u32, 4_u32 / store %s, 0_f32 / ptx prefetch.global.L2 [%p]; / WAIT",
    ] {
        assert_eq!(early(body), [], "{body}");
    }
}

#[test]
fn the_others_name_their_line_and_their_parameters() {
    let (first, both) = (vec![Some(0)], vec![Some(0), Some(1)]);
    for (body, line, params) in [
        ("store %p, 0_f32", 1, &first),
        ("if %c { / WAIT / } / store %p, 0_f32", 4, &first),
        ("ptx @%c griddepcontrol.wait; / store %p, 0_f32", 2, &first),
        ("for %i in 0_i32 to %n { / WAIT / } / store %p, 0_f32", 4, &first),
        ("loop { / store %p, 0_f32 / WAIT / }", 2, &first),
        ("loop { / if %c { / break / } / WAIT / } / store %p, 0_f32", 7, &first),
        ("WAIT / let %x: f32 / ptx ld.global.nc.f32 %x, [%p];", 3, &first),
        (
            "let %e: global<f32> = offset %p, %n / ptx red.global.add.f32 [%e], 0f00000000; / WAIT",
            2,
            &first,
        ),
        ("let %e: global<f32> = copy %p / loop { / store %e, 0_f32 / set %e = %q / }", 3, &both),
        ("let %e: global<f32> = bitcast 64_u64 / store %e, 0_f32 / WAIT", 2, &vec![None]),
    ] {
        assert_eq!(
            early(body),
            Vec::from_iter(params.iter().map(|param| (line, *param))),
            "{body}"
        );
    }
}
