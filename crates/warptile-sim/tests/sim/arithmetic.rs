//! Results that the ISA or IEEE 754 fixes, at the edges.

use crate::kernel;

/// What `code` leaves in `%r0`, or with `%d0` in that.
fn result(code: &str) -> u64 {
    let store = if code.contains("%d0") {
        "st.global.b64 [%out], %d0;"
    } else {
        "st.global.v2.b32 [%out], {%r0, 0};"
    };
    let out = kernel(1, &format!("{code}; {store}")).run().unwrap();
    u64::from(out[1]) << 32 | u64::from(out[0])
}

fn check(cases: &[(&str, u64)]) {
    let wrong = cases
        .iter()
        .map(|(code, expected)| (code, result(code), *expected))
        .filter(|it| it.1 != it.2);
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{wrong:#x?}");
}

#[test]
fn integers() {
    check(&[
        ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("mul.hi.s32 %r0, -2, 3", 0xffff_ffff),
        ("mul.hi.u64 %d0, -1, -1", 0xffff_ffff_ffff_fffe),
        ("mad.wide.s32 %d0, -2, 3, 1", -5i64 as u64),
        ("mul24.hi.u32 %r0, 0xffffffff, 0x10000", 0xff_ffff),
        ("div.s32 %r0, -7, 2", 0xffff_fffd),
        ("rem.s32 %r0, -7, 2", 0xffff_ffff),
        ("div.s32 %r0, 0x80000000, -1", 0x8000_0000),
        ("shr.s32 %r0, -8, 99", 0xffff_ffff),
        ("shl.b32 %r0, 1, 32", 0),
        ("shf.r.wrap.b32 %r0, 0x10, 1, 36", 0x1000_0001),
        ("bfe.s32 %r0, 0x80, 4, 4", 0xffff_fff8),
        ("bfe.s32 %r0, 0x80000000, 28, 8", 0xffff_fff8),
        ("bfi.b32 %r0, 0xff, 0, 28, 8", 0xf000_0000),
        ("bfind.s32 %r0, -2", 0),
        ("fns.b32 %r0, 0xaaaaaaaa, 2, -1", 1),
        ("prmt.b32 %r0, 0x00008011, 0x22, 0x4901", 0x22ff_1180),
        ("prmt.b32.f4e %r0, 0x03020100, 0x07060504, 1", 0x0403_0201),
        ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a),
        ("dp4a.s32.u32 %r0, 0xff01, 0x0203, 10", 11),
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 2, 3", 6),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 3", 1),
        ("mov.b32 %r1, 0xffff0005; mov.b32 %r2, 0x00010007; min.s16x2 %r0, %r1, %r2", 0xffff_0005),
        (
            "mov.b32 %r1, 0x0a00ff01; mov.b32 %r2, 0x01020003; vabsdiff4.u32.u32.u32.add %r0, %r1, %r2, %t",
            268,
        ),
        ("mov.b64 {%r1, %r0}, 0x1122334455667788", 0x1122_3344),
    ]);
}

#[test]
fn floats_round_in_every_mode() {
    check(&[
        ("add.rp.f32 %r0, 1.0, 0f00000001", 0x3f80_0001),
        ("add.rz.f32 %r0, 1.0, 0f80000001", 0x3f7f_ffff),
        ("add.rm.f32 %r0, 1.0, -1.0", 0x8000_0000),
        ("mul.rz.f32 %r0, 0f7f7fffff, 2.0", 0x7f7f_ffff),
        ("mul.ftz.f32 %r0, 0f80800000, 0.5", 0x8000_0000),
        // Rounding the sum twice would lose the tiny addend, and break the tie the other way.
        ("fma.rn.f32 %r0, 0f3f800800, 0f3f800800, 0f00000001", 0x3f80_1001),
        ("div.rm.f32 %r0, 1.0, 3.0", 0x3eaa_aaaa),
        ("div.rp.f64 %d0, 1.0, 3.0", 0x3fd5_5555_5555_5556),
        ("sqrt.rm.f64 %d0, 2.0", 0x3ff6_a09e_667f_3bcc),
        ("fma.rp.f64 %d0, 1.0, 1.0, 0d0000000000000001", 0x3ff0_0000_0000_0001),
        ("add.sat.f32 %r0, 0f7fc00000, 1.0", 0),
        ("sqrt.rn.f32 %r0, -1.0", 0x7fff_ffff),
        ("min.f32 %r0, 0.0, 0f80000000", 0x8000_0000),
        ("max.f32 %r0, 0f7fc00000, 2.0", 0x4000_0000),
        ("max.NaN.f32 %r0, 0f7fc00000, 2.0", 0x7fff_ffff),
        ("mov.b32 %r1, 0x3c00c000; fma.rn.relu.f16x2 %r0, %r1, %r1, %r1", 0x4000_4000),
        ("set.ltu.f32.f32 %r0, 0f7fc00000, 0.0", 0x3f80_0000),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("cvt.rni.s32.f32 %r0, 2.5", 2),
        ("cvt.rzi.u8.f32 %r0, 300.0", 255),
        ("cvt.rzi.s8.f32 %r0, -300.0", 0xffff_ff80),
        ("cvt.rzi.s32.f32 %r0, 0f7fc00000", 0),
        ("cvt.rzi.s64.f32 %d0, 0f7fc00000", 1 << 63),
        ("cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f00_0001),
        ("cvt.rz.f64.s64 %d0, 0x7fffffffffffffff", 0x43df_ffff_ffff_ffff),
        ("cvt.sat.u16.s32 %r0, -5", 0),
        ("cvt.rn.bf16x2.f32 %r0, 1.0, -2.0", 0x3f80_c000),
        ("cvt.rn.satfinite.f16x2.f32 %r0, 1e9, 0f7fc00000", 0x7bff_7fff),
        ("cvt.rna.tf32.f32 %r0, 0f3f801000", 0x3f80_2000),
        ("cvt.rn.satfinite.e4m3x2.f32 %h0, 1e9, -1.0; cvt.u32.u16 %r0, %h0", 0x7eb8),
        ("cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0x1234", 0x1234_ff00),
    ]);
}
