//! Divergence, calls, warp operations, memory, and the limits of a run.

use warptile_sim::{Buffer, FailureKind, Globals, Launch, address};

use crate::{Kernel, kernel};

#[test]
fn lanes_loop_apart_and_meet_again() {
    let body = "mov.b32 %r1, 0; mov.b32 %r2, 0;
        again: add.u32 %r1, %r1, %r2; add.u32 %r2, %r2, 1; setp.le.u32 %p1, %r2, %t; @%p1 bra again;
        activemask.b32 %r2; popc.b32 %r2, %r2; mad.lo.u32 %r0, %r1, 100, %r2;";
    kernel(40, body).gives(|t| t * (t + 1) * 50 + if t < 32 { 32 } else { 8 });
}

#[test]
fn each_lane_recurses_to_its_own_depth() {
    let functions = ".func (.param .b32 sum) fib(.param .b32 n) { .reg .b32 %n, %a; .reg .pred %p; .local .b32 kept; \
        ld.param.b32 %n, [n]; setp.lt.u32 %p, %n, 2; @%p bra end; \
        { .param .b32 x; .param .b32 y; sub.u32 %a, %n, 1; st.param.b32 [x], %a; call (y), fib, (x); \
          ld.param.b32 %a, [y]; st.local.b32 [kept], %a; sub.u32 %a, %n, 2; st.param.b32 [x], %a; call (y), fib, (x); \
          ld.param.b32 %n, [y]; } \
        ld.local.b32 %a, [kept]; add.u32 %n, %n, %a; end: st.param.b32 [sum], %n; ret; }";
    let body = ".param .b32 x; .param .b32 y; st.param.b32 [x], %t; call (y), fib, (x); ld.param.b32 %r0, [y];";
    Kernel { functions, ..kernel(10, body) }
        .gives(|t| [0, 1, 1, 2, 3, 5, 8, 13, 21, 34][t as usize]);
    Kernel { functions: ".func f() { call f; }", ..kernel(1, "call f;") }.fails("4096 calls");
}

#[test]
fn warp_operations() {
    kernel(32, "shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1;")
        .gives(|t| if t % 8 < 5 { t + 3 } else { t });
    kernel(32, "shfl.sync.up.b32 %r0, %t, 1, 0x1000, -1;")
        .gives(|t| if t % 16 > 0 { t - 1 } else { t });
    kernel(32, "setp.lt.u32 %p1, %t, 5; vote.sync.ballot.b32 %r0, !%p1, -1;").gives(|_| !31);
    kernel(32, "shr.u32 %r1, %t, 2; match.any.sync.b32 %r0, %r1, -1;").gives(|t| 15 << (t / 4 * 4));
    kernel(64, "redux.sync.add.u32 %r0, %t, -1;").gives(|t| 496 + t / 32 * 1024);
    kernel(96, "setp.lt.u32 %p1, %t, 41; bar.red.popc.u32 %r0, 1, %p1;").gives(|_| 41);
    // The two sides meet at different instructions.
    let body =
        "setp.lt.u32 %p1, %t, 16; @%p1 bra low; shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; bra end;
        low: add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; end:";
    kernel(32, body).gives(|t| if t < 16 { t + 16 } else { t + 84 });
}

#[test]
fn a_lock_is_handed_on_within_a_warp_and_between_blocks() {
    let body = "spin: atom.acquire.gpu.global.cas.b32 %r1, [%out], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra spin;
        ld.global.u32 %r1, [%out+4]; add.u32 %r1, %r1, 1; st.global.u32 [%out+4], %r1;
        st.release.gpu.global.u32 [%out], 0;";
    assert_eq!(Kernel { blocks: 3, ..kernel(40, body) }.run().unwrap()[..2], [0, 121]);
}

#[test]
fn a_barrier_across_the_grid_needs_every_block_resident() {
    let body = "red.global.add.u32 [%out], 1; spin: ld.volatile.global.u32 %r1, [%out]; setp.lt.u32 %p1, %r1, 5; @%p1 bra spin;";
    let mut grid = Kernel { blocks: 5, ..kernel(1, body) };
    assert_eq!(grid.run().unwrap()[0], 5);
    grid.options.resident_blocks = 4;
    grid.fails("thread 0 of block [0, 0, 0] and 3 more wait for memory that no thread will change");
}

#[test]
fn a_seed_changes_the_order_and_runs_every_block() {
    let body = "atom.global.add.u32 %r1, [%out], 1; mad.wide.u32 %d1, %r1, 4, %out; st.global.u32 [%d1+4], %b;";
    let mut grid = Kernel { blocks: 60, ..kernel(1, body) };
    grid.options.seed = Some(7);
    let mut order = grid.run().unwrap()[1..61].to_vec();
    assert!(!order.is_sorted());
    order.sort();
    assert_eq!(order, Vec::from_iter(0..60));
}

#[test]
fn printf_reads_its_values_from_local_memory() {
    let functions = ".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 v); \
        .global .b8 text[12] = {37, 100, 32, 37, 46, 49, 102, 37, 37, 10};";
    let body = ".local .align 8 .b8 values[16]; sub.u32 %r1, %t, 1; st.local.u32 [values], %r1; st.local.f64 [values+8], 2.25;
        cvta.global.u64 %d1, text; cvta.local.u64 %d2, values; call (%r0), vprintf, (%d1, %d2);";
    let mut printed = String::new();
    Kernel { functions, ..kernel(2, body) }.examine(&[], &mut |text| printed += text).unwrap();
    assert_eq!(printed, "-1 2.2%\n0 2.2%\n");
}

#[test]
fn the_heap_is_checked() {
    let functions =
        ".extern .func (.param .b64 p) malloc(.param .b64 n); .extern .func free(.param .b64 p);";
    let heap = |body: &str| {
        let body = format!("call (%d1), malloc, (8); st.u32 [%d1+4], %t; {body}");
        Kernel { functions, ..kernel(3, &body) }
    };
    heap("ld.u32 %r0, [%d1+4]; call free, (%d1);").gives(|t| t);
    heap("call (%d1), malloc, (99999999); cvt.u32.u64 %r0, %d1;").gives(|_| 0);
    heap("ld.u32 %r0, [%d1+8];").fails("byte 8 of memory from `malloc` (8 bytes)");
    heap("call free, (%d1); ld.u32 %r0, [%d1];").fails("of freed memory");
    heap("call free, (%d1); call free, (%d1);").fails("is given it twice");
}

#[test]
fn variables_last_from_one_launch_to_the_next() {
    let body = "atom.global.add.u32 %r0, [count], 1; st.global.u32 [%out], %r0;";
    let program = Kernel { functions: ".global .u32 count = 5;", ..kernel(1, body) }.program();
    let (args, mut globals) =
        ([address(0, 0).to_le_bytes().to_vec(), vec![0; 128]], Globals::default());
    for expected in [5, 6] {
        let (launch, mut out) = (Launch::new(&program, [1; 3], [1; 3], &args), [0; 4]);
        launch.globals(&mut globals).run(&mut [Buffer::Writable(&mut out)]).unwrap();
        assert_eq!(out[0], expected);
    }
}

#[test]
fn each_bad_access_is_named() {
    for (body, words) in [
        (
            "st.global.u32 [%own+4092], 0;",
            "byte 4096 of buffer 0 (4096 bytes) is out of bounds, in thread 1 of block [0, 0, 0]",
        ),
        ("ld.global.u32 %r0, [%out+-4];", "byte -4 of buffer 0"),
        ("mov.b64 %d1, 0; ld.u32 %r0, [%d1];", "the global address 0x0 is out of bounds"),
        ("ld.shared.u32 %r0, [%cell+9000];", "of shared memory (8208 bytes) is out of bounds"),
        (".local .b32 one; ld.local.u32 %r0, [one+4];", "byte 4 of local memory"),
        ("ld.global.v2.u32 {%r0, %r1}, [%own];", "byte 4 of buffer 0 is not aligned to 8 bytes"),
        ("st.u32 [%map], 0;", "which is read-only"),
        (
            "ld.shared.u32 %r1, [%cell]; add.u32 %r1, %r1, 1; st.global.u32 [%own], %r1;",
            "never written reaches global memory",
        ),
        (
            "ld.shared.u32 %r1, [%cell]; ld.shared.u32 %r1, [%r1];",
            "never written reaches an address",
        ),
        ("again: add.u32 %r1, %r1, 1; bra again;", "more than 1048576 steps"),
        ("trap;", "the kernel trapped"),
    ] {
        assert_eq!(kernel(2, body).fails(words).span().unwrap().line(), 1);
    }
    // Undefined data does no harm where nothing comes of it.
    let unwritten = |rest: &str| kernel(2, &format!("ld.shared.u32 %r1, [%cell]; {rest}"));
    unwritten("and.b32 %r1, %r1, -2; or.b32 %r1, %r1, 1; and.b32 %r0, %r1, 1;").gives(|_| 1);
    unwritten(
        "setp.eq.u32 %p1, %r1, 5; setp.eq.u32 %p2, %t, 9; and.pred %p1, %p1, %p2; @%p1 trap;",
    )
    .gives(|_| 0);
    kernel(2, "ld.shared.u32 %r1, [%cell]; setp.ge.u32 %p1, %t, 2; selp.b32 %r0, %r1, 7, %p1;")
        .gives(|_| 7);
}

#[test]
fn what_is_not_simulated_is_refused_by_name_where_it_is_reached() {
    let report = kernel(1, "mov.u32 %r0, %envreg3;").fails("does not run `mov.u32` of `%envreg3`");
    assert!(matches!(report.cause().kind, FailureKind::Unsupported { .. }));
    kernel(1, "mov.u32 %r0, 4; @!%p0 multimem.st.global.u32 [%out], %r0;").gives(|_| 4);
}

#[test]
fn a_launch_that_no_gpu_would_take_is_refused() {
    kernel(1025, "").fails("must have 1 to 1024 threads");
    Kernel { blocks: 3, cluster: 2, ..kernel(1, "") }.fails("divide the grid [3, 1, 1]");
    kernel(1, ".shared .b8 huge[300000]; st.shared.u8 [huge], 0;")
        .fails("bytes of shared memory, and can have 232448");
    kernel(1, ".local .b8 huge[4000000]; st.local.u8 [huge], 0;").fails("stack needs more");
    let mut tight = kernel(32, "st.global.u32 [%own], 0;");
    tight.options.memory_limit = 1000;
    tight.fails("more than 1000 bytes of memory");
}
