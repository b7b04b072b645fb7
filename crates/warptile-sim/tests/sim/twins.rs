//! Kernels that are right, each with the twin that lacks one line. That line ends in `// needed`.

use crate::{Kernel, kernel};

/// Checks that `mended` runs clean in any order, and that its twin is reported with `words`, at
/// `lines`. Gives what the mended kernel stores.
#[track_caller]
fn twins(mut mended: Kernel, words: &str, lines: &[u32]) -> Vec<u32> {
    let out = mended.run().unwrap();
    let kept = mended.body.lines().map(|line| if line.ends_with("// needed") { "" } else { line });
    let faulty = Kernel { body: Vec::from_iter(kept).join("\n"), ..mended.clone() };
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

const INIT: &str = "@%p0 mbarrier.init.shared.b64 [%bar], 1; @%p0 mbarrier.init.shared.b64 [%bar+8], 1; bar.sync 0;";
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
    const SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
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
