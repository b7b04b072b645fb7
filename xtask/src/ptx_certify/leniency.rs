//! What the check pass of ptxas accepts, though the ISA forbids it and our checker refuses it.

pub struct Leniency {
    pub what: &'static str,
    /// Given the line and our message about it.
    applies: fn(&str, &str) -> bool,
}

pub fn excusing(line: &str, ours: &str) -> Option<&'static Leniency> {
    LENIENCIES.iter().find(|leniency| (leniency.applies)(line, ours))
}

const LENIENCIES: &[Leniency] = &[
    Leniency {
        what: "`membar.proxy.async` before ISA 9.3, which ptxas 13.2 refuses",
        applies: |line, _| line == "membar.proxy.async;",
    },
    Leniency { what: "a repeated modifier", applies: |_, ours| ours.ends_with("is repeated") },
    Leniency {
        what: "a modifier that ptxas ignores where it means nothing",
        applies: |line, ours| {
            let has = |list: &str| modifiers(line).any(|found| list.split(' ').any(|m| m == found));
            ours.contains("is not an instruction")
                && IGNORED.iter().any(|(start, list)| line.starts_with(start) && has(list))
        },
    },
    Leniency {
        what: "a required modifier left out or out of order",
        applies: |line, ours| {
            let names = "testp add.ftz.f16x2.f32x2 add.bf16x2.f32x2 wgmma. fabric. st.async mma. wmma.mma applypriority.async.bulk.tensor";
            ours.ends_with("missing or out of place") && starts_with_any(line, names)
        },
    },
    Leniency {
        what: "a 32-bit global or generic address, which the code pass refuses",
        applies: |_, ours| {
            ours.contains("must be a 64-bit") && ours.contains("32 register")
                || ours.ends_with("32-bit generic addresses")
        },
    },
    Leniency {
        what: "`.v8` of 8-bit or 16-bit values, on which the code pass crashes",
        applies: |_, ours| ours.ends_with("takes only 32-bit types"),
    },
    Leniency {
        what: "an 8-bit or `.s16` register as an address, on which some instructions fail",
        applies: |_, ours| {
            [".b8", ".u8", ".s8", ".s16"]
                .iter()
                .any(|ty| ours.contains(&format!("address, not the {ty}")))
        },
    },
    Leniency {
        what: "anything as a tensor map's address or a tensor memory address",
        applies: |_, ours| {
            ours.starts_with("operand `map`") || ours.contains("tensor memory address")
        },
    },
    Leniency {
        what: "an address without its brackets",
        applies: |_, ours| ours.contains("in brackets, not the"),
    },
    Leniency {
        what: "a predicate or an `.f16x2` register as another type of 32 bits",
        applies: |_, ours| {
            let found = ours.rsplit(", not ").next().unwrap_or("");
            found.contains("%f16x2_") || found.contains("%pred_")
        },
    },
    Leniency {
        what: "a constant as a destination",
        applies: |line, ours| {
            let names = "v tensormap.query mbarrier.test_wait mbarrier.try_wait tcgen05.ld.red";
            let is_result =
                ["`d`", "`p`", "`report`", "`extreme`"].iter().any(|d| ours.contains(d));
            is_result && !ours.contains("register `") && starts_with_any(line, names)
        },
    },
    Leniency {
        what: "a vector whose length is not that of the modifiers",
        applies: |line, ours| {
            ours.contains("vector of") && starts_with_any(line, "st.async suld sust tex tld4")
        },
    },
    Leniency {
        what: "one operand too many or too few",
        applies: |line, ours| {
            ours.contains(" operands, not ")
                && starts_with_any(line, "atom st.async red.async cvt tcgen05.mma fabric.wait")
        },
    },
    Leniency {
        what: "an operand whose type or range ptxas does not check",
        applies: |line, ours| {
            let is_about = |name| ours.starts_with(&format!("operand `{name}`"));
            (UNCHECKED.iter())
                .any(|(start, names)| line.starts_with(start) && names.split(' ').any(is_about))
        },
    },
];

/// The start of a line, and its operands that ptxas does not check in full.
const UNCHECKED: &[(&str, &str)] = &[
    ("cp.", "base barrier ctas"),
    ("st.", "a"),
    ("st.bulk", "size"),
    ("applypriority", "base"),
    ("fabric.", "sizes members"),
    ("multimem.st", "b"),
    ("tensormap.replace", "value"),
    ("cvt.r", "a d"),
    ("mbarrier.", "none parity"),
    ("mma", "a b c d a_scale b_scale metadata selector"),
    ("wmma", "a b c d r"),
    ("wgmma", "metadata"),
    ("tcgen05.mma", "accumulate disabled"),
    ("movmatrix", "a"),
    ("spcompress", "descriptor"),
    ("prefetchu", "a"),
    ("setp", "p"),
    ("tex", "depth offset at texture"),
    ("tld4", "depth offset"),
];

/// The start of a line, and the modifiers that ptxas ignores on it.
const IGNORED: &[(&str, &str)] = &[
    ("", "global_address rank box_dim global_dim global_stride element_stride elemtype fill_mode"),
    ("", "interleave_layout swizzle_mode swizzle_atomicity texref samplerref surfref pred b2"),
    ("", "finite infinite number notanumber normal subnormal"),
    ("", "b8x16 b6x16_p32 b4x16_p64 acc::f16 acc::f32"),
    ("applypriority.async.bulk.tensor", "tile::gather4"),
    ("cp.async.bulk.tensor", "cta cluster gpu sys bulk_group"),
    ("cp.reduce.async.bulk.tensor", "cta cluster gpu sys"),
    ("cp.async.bulk", "b128"),
    ("multimem.cp.async.bulk", "b128"),
    ("multimem.red.", "min max"),
    ("red.async", "min max relaxed"),
    ("st.async", "global shared shared::cta gpu sys"),
    ("ld", "proxy::readonly L1::32B"),
    ("cp.async.c", "L1::32B"),
    ("prefetch", "valid_addr"),
    ("fence.proxy", "tensormap::generic async::generic async alias"),
    ("mma", "tf32 bf16 bf16x2 ue4m3 ue8m0 b1 s4 u4 xor and kind::mxf4 kind::mxf8f6f4"),
    ("wmma", "v2 v4 m16n16k8 bf16x2"),
    ("wgmma", "row col"),
    ("tcgen05", "row col"),
    ("tcgen05.mma", "scale_vec::1X"),
    ("mapa", "s32 s64"),
    ("getctarank", "s32 s64"),
    ("tex", "uni"),
    ("tld4", "uni"),
    ("su", "4d 5d v8"),
    ("sust.p", "wb cg cs wt"),
    ("createpolicy.range.fabric", "global"),
    ("fma", "oob"),
];

fn modifiers(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', ';']).next().unwrap_or(line).split('.').skip(1)
}

fn starts_with_any(line: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| line.starts_with(start))
}
