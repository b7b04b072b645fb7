//! Thread-level kernels with no device: what they record, and what is refused at which line.

use warptile_lang::raw::Memory;
use warptile_lang::thread::*;
use warptile_lang::*;
use warptile_target::Diagnostics;

use crate::{line_at, matrix, vector};

/// Traces a kernel with a pointer `p`, and device integers `n` and `u`.
macro_rules! launch {
    (|$p:ident, $n:ident, $u:ident| $body:block) => {{
        #[kernel(threads = 64)]
        #[allow(unused)]
        unsafe fn sample(memory: &Memory<f32>, $n: Scalar<i32>, $u: Scalar<u32>) {
            let $p = memory.as_ptr();
            $body
        }
        // SAFETY: The kernel is only traced.
        unsafe { sample(&mut vector(), 1, 1) }.grid([1; 3])
    }};
}

#[track_caller]
fn assert_at<E: std::fmt::Display>(errors: Diagnostics<E>, message: &str, code: &str) {
    let found: Vec<_> = errors
        .all()
        .iter()
        .map(|error| (error.cause().to_string(), line_at(error.span().unwrap())))
        .collect();
    assert!(
        matches!(&found[..], [(said, line)] if said == message && line.contains(code)),
        "{found:#?}"
    );
}

macro_rules! refused {
    ($($name:ident: $launch:expr, $message:literal at $code:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_at($launch.trace_threads().unwrap_err(), $message, $code);
        }
    )*};
}

#[kernel(threads = 32)]
unsafe fn mapped(_map: &TensorMap<f32>) {}

fn with_map(boxes: Boxes<f32>) -> Launch {
    // SAFETY: The kernel is empty.
    unsafe { mapped(boxes) }.grid([1; 3])
}

fn dependent(launch: Launch) -> Launch {
    // SAFETY: The kernel is only traced.
    unsafe { launch.programmatic_dependent_launch() }
}

refused! {
    an_integer_for_a_float: launch!(|p, n, u| {
        p.store(ptx!("add.f32", u, 1.0));
    }), "operand `a` of `add.f32` must be an f32, not u32" at "add.f32";

    an_operand_of_the_wrong_width: launch!(|p, n, u| {
        let wide = ptx!("mul.wide.u32", u, u as u64);
        p.write(wide, 0.0);
    }), "operand `b` of `mul.wide.u32` must be a .b32, .u32 or .s32 register, or an integer constant, not the .b64 register `%v6`" at "mul.wide";

    a_pointer_into_another_space: launch!(|p, n, u| {
        ptx!("st.shared.u32", p, u);
    }), "operand `a` of `st.shared.u32` must be a shared address, not global<f32>" at "st.shared";

    sums_that_are_not_mutable: launch!(|p, n, u| {
        let (sums, descriptor) = ([scalar(0f32); 4], u as u64);
        ptx!("wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32", sums, descriptor, descriptor, 1, 1, 1);
    }), "the instruction `wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32` also writes an operand that it reads" at "wgmma";

    a_spelling_made_at_trace_time: launch!(|p, n, u| {
        ptx!(format!("bar.{}", "sink"), 0);
    }), "`bar.sink` is not an instruction: `bar` has no modifier `.sink`" at "format!";

    a_constant_bound_that_does_not_fit: launch!(|p, n, u| {
        for i in (-1..u).in_u32() {}
    }), "the bound -1 does not fit the loop's variable, of type u32" at "for i";

    a_constant_bound_that_is_too_wide: launch!(|p, n, u| {
        for i in (n..1usize << 31).in_i32() {}
    }), "the bound 2147483648 does not fit the loop's variable, of type i32" at "for i";

    a_thread_axis_in_u32: launch!(|p, n, u| {
        for i in (0..u).parallel(Team::ThreadX) {}
    }), "a loop bound to `thread.x` must count in i32, not u32" at "for i";

    unrolling_with_no_known_extent: launch!(|p, n, u| {
        for i in (0..n).unrolled() {}
    }), "the bounds of an unrolled loop must be constants" at "for i";

    leaving_a_parallel_loop: launch!(|p, n, u| {
        for i in (0..n).parallel(Team::Block) {
            if i == 3 { break }
        }
    }), "`break` or `return` cannot be used to leave a parallel or vectorized loop" at "for i";

    a_vector_that_may_be_misaligned: launch!(|p, n, u| {
        for i in (0..4).vectorized() {
            p.write(n + i, 0.0);
        }
    }), "the loop cannot be vectorized: this address is known to be aligned to 4 bytes, and a vector needs 16" at "p.write";

    a_tile: launch!(|p, n, u| {
        let tile = Tile::<f32>::zeros([4]);
        p.store(-tile);
    }), "a tile of shape [4] has no meaning in a thread-level kernel" at "let tile";

    too_much_static_shared_memory: launch!(|p, n, u| {
        shared::<f32>(20_000, 4).store(0.0);
    }), "the kernel has 80000 bytes of static shared memory, and the most is 49152" at "shared::<f32>";

    an_access_before_the_wait: dependent(launch!(|p, n, u| {
        if n > 0 { pdl::wait() }
        p.store(0.0);
    })), "this `access` of `memory` is not ordered after the wait" at "p.store";

    a_non_coherent_load_after_the_wait: dependent(launch!(|p, n, u| {
        pdl::wait();
        p.store(ptx!("ld.global.nc.f32", p));
    })), "this `non-coherent load` of `memory` is not ordered after the wait" at "ld.global.nc";

    a_block_that_is_too_large: with_map(matrix().boxes([8, 8])).threads([64, 32]),
        "a block must be 1 to 1024 threads, at most 64 along z, not [64, 32, 1]" at "mapped(boxes)";

    a_grid_of_partial_clusters: with_map(matrix().boxes([8, 8])).cluster(2),
        "a grid of [1, 1, 1] blocks is not made of clusters of [2, 1, 1]" at "mapped(boxes)";

    a_box_wider_than_its_swizzle: with_map(matrix().boxes([8, 64]).swizzle(Swizzle::Bytes128)),
        "`_map` cannot have a tensor map: a box's row is longer than its swizzle" at "boxes([8, 64])";
    a_box_narrower_than_its_swizzle: with_map(matrix().boxes([8, 4]).swizzle(Swizzle::Bytes128)),
        "`_map` cannot have a tensor map: a box's row is shorter than its swizzle, so it would overrun \
         `bytes()` of shared memory; choose the swizzle of the row's length" at "boxes([8, 4])";

    rows_that_are_not_aligned: with_map(TensorSpec::new([9, 9]).boxes([8, 8])),
        "`_map` cannot have a tensor map: a stride is not a multiple of 16 bytes" at "boxes([8, 8])";
}

#[test]
fn a_target_refuses_a_wrapper_at_the_users_line() {
    let module = launch!(|p, n, u| {
        Mbarrier::array(1).wait(u);
    });
    let errors = module.trace_threads().unwrap().ptx("sm_80".parse().unwrap()).unwrap_err();
    let message = "`mbarrier.try_wait.parity.acquire.cta.shared::cta.b64` requires sm_90 or later; selected sm_80";
    assert_at(errors, message, ".wait(u)");
}

#[test]
fn a_tile_kernel_refuses_what_only_threads_have() {
    #[kernel]
    fn tiled(out: &mut OutTile<f32>) {
        out.store(lane_id().cast::<f32>());
    }
    let errors = tiled(vector().partition([8])).trace().unwrap_err();
    assert_at(errors, "this needs a thread-level kernel, and this one works on tiles", "lane_id()");
}

#[test]
fn loop_kinds_index_types_and_directives_reach_the_ir() {
    let launch = launch!(|p, n, u| {
        p.write(lane_id(), 0.0);
        p.write(ptx!("mul.wide.u32", lane_id_u32(), 3), 1.0);
        for i in 0..u {
            p.write(ptx!("mul.wide.u32", i, i), 2.0);
        }
        for i in (0..n).unroll_by(4) {
            p.write(i, 3.0);
        }
        for i in (0..n).no_unroll() {
            p.write(i, 4.0);
        }
        for i in (0..8usize).in_u32().unrolled() {
            p.write(i, 5.0);
        }
        for [i, j] in loop_grid([4u32, 32]).parallel(Team::Warpgroup) {
            p.write(i + j, 6.0);
        }
        for i in (0..n).parallel(Team::BlockY) {
            p.write(i, 7.0);
        }
        for i in (0..4).vectorized() {
            p.write(i, 8.0);
        }
    });
    insta::assert_snapshot!(format!("{:#}", launch.trace_threads().unwrap()));
}

#[test]
fn line_information_names_the_rust_source() {
    let line = line!() + 2;
    let launch = launch!(|p, n, u| {
        p.store(p.load().exp());
    });
    let ptx = launch.trace_threads().unwrap().ptx("sm_80".parse().unwrap()).unwrap();
    let (before, _) = ptx.text().split_once("ex2.approx").unwrap();
    assert!(before.contains(&format!(".file 1 \"{}\"", file!())) && !before.contains(".file 2"));
    assert!(before.rsplit_once(".loc ").unwrap().1.starts_with(&format!("1 {line} ")));
}
