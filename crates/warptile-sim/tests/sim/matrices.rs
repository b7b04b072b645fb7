//! The tensor cores' arithmetic. The suite that also runs on a GPU checks the layouts.

use crate::kernel;

/// The element of D in lane 0, when every lane holds these pairs of f16 and this accumulator.
fn product(a: u32, b: u32, c: f32) -> f32 {
    let body = format!(
        "mov.b32 %r4, {a}; mov.b32 %r5, {b}; mov.b32 %r6, {};
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {{%r0, %r1, %r2, %r3}}, {{%r4, %r4}}, {{%r5}}, {{%r6, %r6, %r6, %r6}};
        st.global.u32 [%own], %r0;",
        c.to_bits()
    );
    f32::from_bits(kernel(32, &body).run().unwrap()[0])
}

#[test]
fn products_are_cut_to_25_bits_and_their_sum_is_rounded_toward_zero() {
    assert_eq!(product(0x4000_3c00, 0x4200_3c00, 0.5), 28.5);
    // Eight products of 2^-25 survive beside 1, and eight of 2^-26 do not.
    assert_eq!(product(0x0800_0800, 0x0c00_0c00, 1.0), 1.0 + 2.0 * f32::EPSILON);
    assert_eq!(product(0x0800_0800, 0x0800_0800, 1.0), 1.0);
    // Eight of 3 * 2^-26 are each cut to 2^-25.
    assert_eq!(product(0x0800_0800, 0x0e00_0e00, 1.0), 1.0 + 2.0 * f32::EPSILON);
    assert!(product(0x7c00, 0, 1.0).is_nan());
}

#[test]
fn wmma_multiplies_what_it_loads() {
    let body = "mov.b32 %r8, 0;
        fill: add.u32 %r9, %cell, %r8; st.shared.u32 [%r9], 0x02010201; add.u32 %r8, %r8, 128; setp.lt.u32 %p1, %r8, 256; @%p1 bra fill;
        wmma.load.a.sync.aligned.row.m16n16k16.shared.s8 {%r8, %r9}, [%cells];
        wmma.load.b.sync.aligned.row.m16n16k16.shared.s8 {%r10, %r11}, [%cells];
        wmma.load.c.sync.aligned.col.m16n16k16.global.s32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%out], 32;
        wmma.mma.sync.aligned.row.row.m16n16k16.s32.s8.s8.s32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, {%r8, %r9}, {%r10, %r11}, {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7};
        wmma.store.d.sync.aligned.row.m16n16k16.global.s32 [%out], {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7};";
    let out = kernel(32, body).run().unwrap();
    let expected = (0..256).map(|at| 24 * (1 + at % 2) + at % 16 * 32 + at / 16);
    assert_eq!(out[..256], Vec::from_iter(expected));
}
