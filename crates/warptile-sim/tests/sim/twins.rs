//! Kernels that are right, each with the twin that lacks one line. That line ends in `// needed`.

use warptile_sim::{Use, WarningKind};

use crate::{Kernel, kernel};

/// Checks that `mended` runs clean in any order, and that its twin is reported with `words`, at
/// `lines`. Gives what the mended kernel stores.
#[track_caller]
fn twins(mut mended: Kernel, words: &str, lines: &[u32]) -> Vec<u32> {
    let out = mended.run().unwrap();
    let faulty = mended.twin();
    let report = faulty.fails(words);
    let found = report.span().into_iter().chain(report.notes().map(|(span, _)| span));
    assert_eq!(Vec::from_iter(found.map(|span| span.line())), lines, "{report}");
    for seed in 0..4 {
        mended.options.seed = Some(seed);
        assert_eq!(mended.run().unwrap(), out);
        Kernel { options: mended.options.clone(), ..faulty.clone() }.fails("");
    }
    out
}

/// Checks that `mended` gets no warning, and that its twin gets one of this `kind`.
#[track_caller]
fn warns(mended: Kernel, kind: WarningKind) {
    mended.run().unwrap();
    let warnings = mended.twin().examine(&[], &mut |_| {}).unwrap().1.warnings;
    assert_eq!(Vec::from_iter(warnings.iter().map(|it| it.cause().kind)), [kind]);
}

impl Kernel {
    fn twin(&self) -> Kernel {
        let kept =
            self.body.lines().map(|line| if line.ends_with("// needed") { "" } else { line });
        Kernel { body: Vec::from_iter(kept).join("\n"), ..self.clone() }
    }
}

const INIT: &str = "@%p0 mbarrier.init.shared.b64 [%bar], 1; @%p0 mbarrier.init.shared.b64 [%bar+8], 1; \
    fence.mbarrier_init.release.cluster; bar.sync 0;";
const SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
const LOAD: &str = "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1024; \
    @%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%cells], [%map, {32, 12}], [%bar];";
const WAIT: &str = "{ spin: mbarrier.try_wait.parity.shared.b64 %p1, [%bar], 0; @!%p1 bra spin; }";
const WGMMA: &str = "cvt.u64.u32 %d1, %cells; shr.u64 %d1, %d1, 4; wgmma.fence.sync.aligned; \
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d1, %d1, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;";

#[test]
fn warps_exchange_data_across_a_barrier() {
    let body = "st.shared.u32 [%cell], %t; xor.b32 %r1, %cell, 128;
        bar.sync 0; // needed
        ld.shared.u32 %r0, [%r1];
        bar.sync 0; st.global.u32 [%own], %r0;";
    assert_eq!(
        twins(
            kernel(64, body),
            "the read by thread 0 of block [0, 0, 0] is not ordered before this write, in thread 32",
            &[1, 3]
        )[..2],
        [32, 33]
    );
}

#[test]
fn lanes_exchange_data_across_a_warp_barrier() {
    let body = "st.shared.u32 [%cell], %t; xor.b32 %r1, %cell, 4;
        bar.warp.sync -1; // needed
        ld.shared.u32 %r0, [%r1]; st.global.u32 [%own], %r0;";
    assert_eq!(
        twins(kernel(32, body), "a race at byte 4 of shared memory", &[3, 1])[..3],
        [1, 0, 3]
    );
}

#[test]
fn neighbouring_bytes_and_equal_stores_do_not_race() {
    kernel(64, "add.u32 %r1, %cells, %t; st.shared.u8 [%r1], %t; ld.shared.u8 %r0, [%r1];")
        .gives(|t| t);
    kernel(64, "st.shared.u32 [%cells], 5; ld.shared.u32 %r0, [%cells];").gives(|_| 5);
    kernel(64, "st.shared.u32 [%cells], %t;").fails("a race");
}

#[test]
fn blocks_pass_a_message_with_fences() {
    for (release, acquire) in [("// needed", ""), ("", "// needed")] {
        let body = format!(
            "setp.ne.u32 %p1, %b, 0; @%p1 bra reader; st.global.u32 [%out+4], 77;
            fence.acq_rel.gpu; {release}
            st.relaxed.gpu.global.u32 [%out], 1; exit;
            reader: ld.relaxed.gpu.global.u32 %r1, [%out]; setp.eq.u32 %p1, %r1, 0; @%p1 bra reader;
            fence.acq_rel.gpu; {acquire}
            ld.global.u32 %r0, [%out+4]; st.global.u32 [%out+8], %r0;"
        );
        assert_eq!(
            twins(
                Kernel { blocks: 2, ..kernel(1, &body) },
                "a race at byte 4 of buffer 0",
                &[6, 1]
            )[2],
            77
        );
        Kernel { blocks: 2, ..kernel(1, &body.replace("acq_rel.gpu", "acq_rel.cta")) }
            .fails("a race");
    }
    Kernel { blocks: 2, ..kernel(1, "red.cta.global.add.u32 [%out], 1;") }.fails("a race");
}

#[test]
fn a_small_copy_is_waited_for() {
    let body = "cp.async.ca.shared.global [%cell], [%own], 4; cp.async.commit_group;
        cp.async.wait_group 0; // needed
        cp.async.wait_group 1; ld.shared.u32 %r0, [%cell]; st.global.u32 [%own+512], %r0;";
    assert_eq!(
        twins(kernel(32, body), "the asynchronous write by thread 0", &[3, 1])[128..131],
        [0, 1, 2]
    );
}

#[test]
fn a_box_is_waited_for_and_lands_swizzled() {
    let body = format!(
        "st.shared.u32 [%cell], 1; fence.proxy.async; {INIT} {LOAD}\n{WAIT} // needed\nld.shared.u32 %r0, [%cell]; st.global.u32 [%own], %r0;"
    );
    let out = twins(kernel(256, &body), "this bulk copy's write", &[1, 3]);
    for (at, found) in (0..256).zip(out) {
        let (row, column) = (at / 32, (at % 32) ^ (at / 32 * 4));
        assert_eq!(found, if row < 4 { (12 + row) * 64 + 32 + column } else { 0 });
    }
}

#[test]
fn a_buffer_is_refilled_after_a_proxy_fence() {
    let body = format!(
        "{INIT} st.shared.u32 [%cell], 0; fence.proxy.async; ld.shared.u32 %r0, [%cell];
        fence.proxy.async; // needed
        bar.sync 0; {LOAD} {WAIT}"
    );
    twins(kernel(64, &body), "no proxy fence orders the read by thread 0", &[3, 1]);
}

#[test]
fn a_bulk_store_follows_a_fence_and_is_waited_for() {
    for (needed, words, lines) in [
        (0, "no proxy fence", &[3, 1][..]),
        (1, "the bulk copy's read", &[5, 3]),
        (2, "the bulk copy's write", &[7, 3]),
    ] {
        let mark = |nth| if nth == needed { "// needed" } else { "" };
        let body = format!(
            "st.shared.u32 [%cell], 9;
            fence.proxy.async; {}
            bar.sync 0; @!%p0 exit; cp.async.bulk.global.shared::cta.bulk_group [%out], [%cells], 128; cp.async.bulk.commit_group;
            cp.async.bulk.wait_group.read 0; {}
            st.shared.u32 [%cell], 1;
            cp.async.bulk.wait_group 0; {}
            ld.global.u32 %r0, [%out];",
            mark(0), mark(1), mark(2),
        );
        assert_eq!(twins(kernel(32, &body), words, lines)[31..33], [9, 32]);
    }
}

#[test]
fn a_wrong_byte_count_is_a_deadlock() {
    let body = format!(
        "{INIT} @%p0 mbarrier.expect_tx.shared.b64 [%bar], 16; {LOAD}
        @%p0 mbarrier.complete_tx.shared.b64 [%bar], 16; // needed
        {WAIT}"
    );
    twins(
        kernel(64, &body),
        "and 63 more wait for the mbarrier at byte 8192 of shared memory, whose phase 0 lacks 0 arrivals and 16 bytes",
        &[3],
    );
}

#[test]
fn a_ring_has_an_empty_barrier() {
    let body = format!(
        "{INIT} setp.eq.u32 %p2, %t, 32; @%p2 bra consumer; @!%p0 exit; st.shared.u32 [%cells], 1; mbarrier.arrive.shared.b64 _, [%bar];
        empty: mbarrier.try_wait.parity.shared.b64 %p1, [%bar+8], 0; @!%p1 bra empty; // needed
        st.shared.u32 [%cells], 2; exit;
        consumer: {WAIT} ld.shared.u32 %r0, [%cells]; mbarrier.arrive.shared.b64 _, [%bar+8]; st.global.u32 [%out], %r0;"
    );
    assert_eq!(twins(kernel(64, &body), "a race", &[3, 4])[0], 1);
}

#[test]
fn an_mbarrier_is_initialised_before_it_is_used() {
    let body = "@%p0 mbarrier.init.shared.b64 [%bar], 64;
        bar.sync 0; // needed
        mbarrier.arrive.shared.b64 _, [%bar];";
    twins(kernel(64, body), "a race at byte 8192", &[3, 1]);
    kernel(1, "mbarrier.arrive.shared.b64 _, [%bar];").fails("no mbarrier has been initialised");
    kernel(1, &format!("{INIT} mbarrier.arrive.shared.b64 _, [%bar], 2;"))
        .fails("more than its 1 arrivals");
}

#[test]
fn a_wgmma_is_fenced_and_waited_for() {
    let cases = [
        (0, "no proxy fence", [4, 1]),
        (1, "a race", [4, 1]),
        (2, "a wgmma may still be writing", [6, 4]),
        (3, "a race", [8, 4]),
    ];
    for (needed, words, lines) in cases {
        let mark = |nth| if nth == needed { "// needed" } else { "" };
        let body = format!(
            "st.shared.u32 [%cell], 0x3c003c00;
            fence.proxy.async; {}
            bar.sync 0; {}
            {WGMMA}
            wgmma.wait_group.sync.aligned 0; {}
            mov.b32 %r4, %r0; st.global.u32 [%own], %r4;
            bar.sync 0; {}
            st.shared.u32 [%cell], 0;",
            mark(0),
            mark(1),
            mark(2),
            mark(3),
        );
        assert_eq!(twins(kernel(256, &body), words, &lines)[..256], [16f32.to_bits(); 256]);
    }
}

#[test]
fn a_block_outlasts_its_clusters_accesses() {
    let body = format!(
        "st.shared.u32 [%cell], %b; {SYNC} xor.b32 %r1, %b, 1; mapa.shared::cluster.u32 %r1, %cell, %r1;
        ld.shared::cluster.u32 %r0, [%r1]; mad.wide.u32 %d1, %b, 4, %out; st.global.u32 [%d1], %r0;
        {SYNC} // needed"
    );
    let mended = Kernel { blocks: 2, cluster: 2, ..kernel(1, &body) };
    assert_eq!(twins(mended, "may exit while its shared memory is in use", &[2])[..2], [1, 0]);
}

#[test]
fn barriers_need_whole_warps_and_equal_counts() {
    let report = kernel(32, "@%p0 bra other; bar.sync 0; exit;\nother: bar.sync 0;")
        .fails("run this without lanes");
    assert_eq!(report.notes().count(), 1);
    kernel(32, "@%p0 exit; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%cells];")
        .fails("without lanes 0x00000001");
    kernel(64, "bar.sync 1, 96;").fails("barrier 1, which 64 of 96 threads have reached");
    kernel(64, "shr.u32 %r1, %t, 5; mad.lo.u32 %r1, %r1, 32, 64; bar.sync 1, %r1;")
        .fails("given 96 threads here, and 64");
    kernel(64, "setp.ge.u32 %p1, %t, 20; mov.b32 %r0, %t; @%p1 exit; bar.sync 0;").gives(|t| t);
}

#[test]
fn a_fence_in_a_loop_that_never_runs_does_not_count() {
    let body = format!(
        "st.shared.u32 [%cell], 0; mov.b32 %r8, 0;
        mov.b32 %r8, 1; // needed
        again: setp.eq.u32 %p1, %r8, 0; @%p1 bra over; fence.proxy.async; sub.u32 %r8, %r8, 1; bra again;
        over: bar.sync 0; {WGMMA} wgmma.wait_group.sync.aligned 0;"
    );
    twins(kernel(128, &body), "no proxy fence orders the write", &[4, 1]);
}

#[test]
fn a_ring_of_one_stage_is_released_before_it_is_refilled() {
    let body = format!(
        "{INIT} setp.ge.u32 %p2, %t, 32; @%p2 bra consumer; {LOAD}
        empty: mbarrier.try_wait.parity.shared.b64 %p1, [%bar+8], 0; @!%p1 bra empty; {LOAD} exit;
        consumer: {WAIT}
        mbarrier.arrive.shared.b64 _, [%bar+8]; // needed
        full: mbarrier.try_wait.parity.shared.b64 %p1, [%bar], 1; @!%p1 bra full;"
    );
    twins(kernel(33, &body), "whose phase 0 lacks 1 arrivals and 0 bytes", &[2, 5]);
}

#[test]
fn an_mbarrier_is_invalidated_before_its_memory_is_reused() {
    let body = format!(
        "{INIT} mbarrier.arrive.shared.b64 _, [%bar];
        mbarrier.inval.shared.b64 [%bar]; // needed
        st.shared.u32 [%bar+4], 0;"
    );
    twins(kernel(1, &body), "is overwritten before `mbarrier.inval`", &[3, 1]);
    let again = body.replace("st.shared.u32 [%bar+4], 0", "mbarrier.init.shared.b64 [%bar], 2");
    warns(kernel(1, &again), WarningKind::NotInvalidated);
}

#[test]
fn a_wgmma_fence_follows_the_writes_of_its_registers() {
    let product = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, {%r4, %r4, %r4, %r4}, %d1, 1, 1, 1, 0; \
        wgmma.commit_group.sync.aligned;";
    let wait = "wgmma.wait_group.sync.aligned 0;";
    let start = format!("st.shared.u32 [%cell], 0; fence.proxy.async; bar.sync 0; {WGMMA} {wait}");
    let body = format!(
        "{start} add.f32 %r0, %r0, %r0;
        wgmma.fence.sync.aligned; // needed
        {product} {wait}"
    );
    twins(kernel(128, &body), "no `wgmma.fence` lies between", &[3]);
    let body = format!("{start} {product}\n{wait} // needed\nadd.u32 %r4, %t, 1; {wait}");
    warns(kernel(128, &body), WarningKind::OperandInFlight);
}

#[test]
fn registers_are_given_up_before_they_are_taken() {
    let body =
        "setp.lt.u32 %p1, %t, 128; @%p1 bra producer; setmaxnreg.inc.sync.aligned.u32 232; exit;
        producer:
        setmaxnreg.dec.sync.aligned.u32 40; // needed";
    twins(kernel(384, body), "it has 168 a thread, and 0 are spare", &[1]);
    kernel(384, &body.replace("232", "240")).fails("registers that no warp has given up");
}

#[test]
fn a_block_has_started_before_its_memory_is_used() {
    let body = format!(
        "{SYNC} // needed
        xor.b32 %r1, %b, 1; mapa.shared::cluster.u32 %r1, %cell, %r1; st.shared::cluster.u32 [%r1], 1; {SYNC}"
    );
    twins(Kernel { blocks: 2, cluster: 2, ..kernel(1, &body) }, "may not have started", &[2]);
}

#[test]
fn data_reaches_another_block_by_a_release_of_cluster_scope() {
    let body = format!(
        "{INIT} {SYNC} xor.b32 %r1, %b, 1; mapa.shared::cluster.u32 %r2, %cell, %r1; st.shared::cluster.u32 [%r2], 1;
        fence.acq_rel.cluster; // needed
        mapa.shared::cluster.u32 %r2, %bar, %r1; mbarrier.arrive.shared::cluster.b64 _, [%r2];
        {WAIT} ld.shared.u32 %r0, [%cell];"
    );
    let mended = Kernel { blocks: 2, cluster: 2, ..kernel(1, &body) };
    let body = mended
        .twin()
        .body
        .replace("arrive.shared::cluster", "arrive.release.cluster.shared::cluster");
    Kernel { body, ..mended.clone() }.run().unwrap();
    twins(mended, "a race at byte 0 of shared memory", &[4, 1]);
}

#[test]
fn a_block_outlasts_the_signals_to_its_mbarriers() {
    let body = format!(
        "{INIT} {SYNC} mapa.shared::cluster.u32 %r2, %bar, 0; setp.eq.u32 %p2, %b, 1;
        @%p2 mbarrier.arrive.shared::cluster.b64 _, [%r2];
        barrier.cluster.arrive.relaxed; barrier.cluster.wait; // needed"
    );
    twins(Kernel { blocks: 2, cluster: 2, ..kernel(1, &body) }, "may exit while", &[1, 2]);
}

#[test]
fn a_tensor_map_that_the_kernel_writes_is_acquired() {
    let body = format!(
        "{INIT} mad.wide.u32 %d1, %t, 4, %map; ld.u32 %r1, [%d1]; st.global.u32 [%own], %r1; mov.b64 %map, %out;
        fence.proxy.tensormap::generic.release.gpu; bar.sync 0;
        fence.proxy.tensormap::generic.acquire.gpu [%map], 128; // needed
        {LOAD} {WAIT}"
    );
    twins(kernel(32, &body), "has not acquired it", &[4, 1]);
}

#[test]
fn a_dependent_launch_waits_before_it_reads() {
    let body = "@%p0 griddepcontrol.wait; // needed
        bar.sync 0; ld.global.u32 %r0, [%own]; griddepcontrol.launch_dependents;";
    let (mended, producer) = (kernel(64, body), [Use::new(0, 40..80, true, None)]);
    let (_, summary) = mended.examine(&producer, &mut |_| {}).unwrap();
    assert!(summary.waited_first);
    assert_eq!((summary.uses[0].bytes.clone(), summary.uses[0].writes), (0..256, false));
    let report = mended.twin().examine(&producer, &mut |_| {}).unwrap_err();
    assert!(report.to_string().contains("the previous kernel at byte 40 of buffer 0"), "{report}");
}

#[test]
fn what_the_isa_leaves_open_is_a_warning() {
    use WarningKind::*;
    let copy = "cp.async.ca.shared.global [%cell], [%own], 4; cp.async.wait_all;";
    let arrive = "mbarrier.arrive.shared.b64 _, [%bar];";
    for (threads, [before, needed, after], kind) in [
        (128, [copy, "fence.proxy.async;", &format!("bar.sync 0; {WGMMA}")], UnfencedUse),
        (
            1,
            [
                "mbarrier.init.shared.b64 [%bar], 1;",
                "fence.proxy.async;",
                &format!("{LOAD} {WAIT}"),
            ],
            UnfencedInit,
        ),
        (1, [&format!("{INIT} {LOAD}"), WAIT, ""], UnawaitedLoad),
        (
            1,
            [
                &format!("{INIT} {arrive}"),
                WAIT,
                &format!("{arrive} {}", WAIT.replace("], 0", "], 1")),
            ],
            SkippedPhase,
        ),
        (
            32,
            [
                "@%p0 bra skip; bar.sync 0; bra join; skip:",
                "exit;",
                "join: st.global.u32 [%own], 0;",
            ],
            SkippedBarrier,
        ),
        (
            1,
            ["st.global.u32 [%own], 1;", "add.u64 %own, %own, 4;", "ld.global.nc.u32 %r0, [%own];"],
            StaleLoad,
        ),
    ] {
        warns(kernel(threads, &format!("{before}\n{needed} // needed\n{after}")), kind);
    }
}

#[test]
fn an_exchange_passes_on_what_a_lane_has_acquired_but_not_its_own_stores() {
    let exchange = "shfl.sync.idx.b32 %r1, %r1, 0, 31, -1;";
    let body = format!(
        "{INIT} setp.eq.u32 %p2, %t, 32; @%p2 st.shared.u32 [%cells], 1; @%p2 mbarrier.arrive.shared.b64 _, [%bar]; @%p2 exit;
        @!%p0 bra follow; {WAIT} follow:
        {exchange} // needed
        ld.shared.u32 %r0, [%cells];"
    );
    twins(kernel(33, &body), "a race", &[1, 4]);
    kernel(32, &format!("@%p0 st.shared.u32 [%cells], 1; {exchange} ld.shared.u32 %r0, [%cells];"))
        .fails("a race");
}

#[test]
fn a_wait_comes_before_the_next_phase_ends_and_before_the_invalidation() {
    let arrive = "@%p0 mbarrier.arrive.shared.b64 _, [%bar];";
    let kernel = |last: &str| {
        let pause = "@%p0 mbarrier.arrive.shared.b64 _, [%bar+8];";
        kernel(64, &format!("{INIT} {arrive} {WAIT}\nbar.sync 0; // needed\n{pause} {last}"))
    };
    warns(kernel(arrive), WarningKind::MissedPhase);
    kernel("@%p0 mbarrier.inval.shared.b64 [%bar];").run().unwrap();
    kernel("@%p0 mbarrier.inval.shared.b64 [%bar];").twin().fails("a race at byte 8192");
}

#[test]
fn threads_may_store_equal_parts_of_one_word() {
    let body = "cvt.u16.u32 %h0, %t;
        mov.b16 %h0, 7; // needed
        st.shared.v2.b16 [%cells], {%h0, %h0};
        bar.sync 0; ld.shared.u32 %r0, [%cells]; st.global.u32 [%own], %r0;";
    assert_eq!(twins(kernel(64, body), "a race at byte 0 of shared memory", &[3, 3])[0], 0x70007);
}
