//! The exact bytes of what differs between versions. Expected bytes are in hexadecimal.

use warptile_bytecode::BytecodeVersion::{self, V13_1, V13_2, V13_3, V13_4, V13_5};
use warptile_bytecode::{EncodeError, encode};
use warptile_samples::{K, cut};
use warptile_tile_ir::*;

fn hex(module: &Module, version: BytecodeVersion) -> String {
    encode(module, version).unwrap().iter().map(|byte| format!("{byte:02x} ")).collect()
}

/// Checks that the files of 13.2, 13.3 and 13.4 each hold their own run of bytes, and no other's.
#[track_caller]
fn assert_layouts(build: impl FnOnce(&K), expected: [&str; 3]) {
    let [a, b, c] = expected;
    assert_changes(build, &[(V13_2, a), (V13_3, b), (V13_4, c)]);
}

#[track_caller]
fn assert_changes(build: impl FnOnce(&K), expected: &[(BytecodeVersion, &str)]) {
    let module = K::module(build).unwrap();
    for (version, own) in expected {
        let file = hex(&module, *version);
        for (_, run) in expected {
            assert_eq!(file.contains(run), run == own, "`{run}` in {version}: {file}");
        }
    }
}

#[test]
fn the_smallest_file() {
    let module = K::module(|_| ()).unwrap();
    for (version, minor) in [(V13_2, "02"), (V13_3, "03"), (V13_4, "04")] {
        let expected = [
            &format!("7f 54 69 6c 65 49 52 00 0d {minor} 00 00"),
            // One function: name, type, kernel flag, debug index, and a body of `return`.
            "82 09 08 cb 01 00 00 02 01 03 5c 00 00",
            // No constants.
            "84 08 08 cb cb cb cb 00 cb cb cb cb cb cb cb",
            // Debug information: two unknown locations, and a placeholder attribute.
            "83 29 08 cb cb cb cb cb 01 cb cb cb 00 00 00 00 02 cb cb cb cb cb cb cb",
            "00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 01 cb cb cb 00 00 00 00 00",
            // The function's type, and its name.
            "85 0b 04 01 cb cb cb 00 00 00 00 10 00 00",
            "81 09 04 cb cb 01 cb cb cb 00 00 00 00 6b",
            "00 ",
        ];
        assert_eq!(hex(&module, version), expected.join(" "));
    }
}

#[test]
fn pointers_and_tensor_views_gain_flags_in_13_4() {
    // f32, the pointer, and the tile that holds it.
    let old = "07 0c 00 0d 01 00";
    assert_layouts(|k| _ = k.param("*f32"), [old, old, "07 0c 00 00 0d 01 00"]);
    let old = "0e 00 01 17 00";
    let view = |k: &K| _ = k.view(k.param("*f32"), &cut(ScalarType::F32, &[8]).view);
    assert_layouts(view, [old, old, "0e 00 00 01 17 00"]);
}

#[test]
fn a_partition_moves_its_padding_flag_to_the_front_in_13_3() {
    for (padding, old, new) in [
        (
            None,
            "0f 01 08 00 00 00 04 01 00 00 00 00 00 81",
            "0f 00 01 08 00 00 00 04 01 00 00 00 00 81",
        ),
        (
            Some(Padding::NegInf),
            "0f 01 08 00 00 00 04 01 00 00 00 00 01 04 81",
            "0f 01 01 08 00 00 00 04 01 00 00 00 00 04 81",
        ),
    ] {
        let mut padded = cut(ScalarType::F32, &[8]);
        padded.padding = padding;
        assert_layouts(|k| _ = k.partition(&padded), [old, new, new]);
    }
}

#[test]
fn exp_gains_a_rounding_and_mmaf_gains_flags_in_13_3() {
    let exp =
        |k: &K| _ = k.value(Op::Exp { rounding: Rounding::Full, source: k.param("f32") }, "f32");
    assert_layouts(exp, ["17 01 00 5c", "17 01 05 00 5c", "17 01 05 00 5c"]);
    let mmaf = |k: &K| {
        let [lhs, rhs, acc] = [0, 1, 2].map(|bits| k.constant("2x2xf32", &[bits]));
        k.value(Op::MmaF { fast_acc: false, lhs, rhs, acc }, "2x2xf32");
    };
    assert_layouts(mmaf, ["49 02 00 01 02 5c", "49 02 00 00 01 02 5c", "49 02 00 00 01 02 5c"]);
}

#[test]
fn ftoi_gains_flags_and_accesses_gain_promises_in_13_4() {
    let ftoi = |k: &K| {
        let (signedness, rounding) = (Signedness::Signed, Rounding::NearestIntToZero);
        k.value(
            Op::FToI { saturating: false, signedness, rounding, source: k.param("f32") },
            "i32",
        );
    };
    assert_layouts(ftoi, ["2b 04 01 06 00 5c", "2b 04 01 06 00 5c", "2b 04 00 01 06 00 5c"]);

    let view = |k: &K| k.partition(&cut(ScalarType::F32, &[8]));
    let old = "3e 02 08 09 00 00 02 01 03 5c";
    let load = |k: &K| _ = k.push(k.load(view(k), 1), &["8xf32", "token"]);
    assert_layouts(load, [old, old, "3e 02 08 09 00 00 01 00 02 01 03 5c"]);
    let old = "66 01 09 00 00 01 03 01 04 5c";
    let store = |k: &K| _ = k.push(k.store(k.constant("8xf32", &[0]), view(k), 1), &["token"]);
    assert_layouts(store, [old, old, "66 01 09 00 00 01 00 01 03 01 04 5c"]);
}

#[test]
fn for_tanh_negi_and_print_gain_fields_in_13_2() {
    let counted = |k: &K| {
        let [lower, upper, step] = [k.param("i32"); 3];
        let body = k.region(&["i32"], |_| Op::Continue { values: [].into() });
        k.push(Op::For { unsigned: false, lower, upper, step, initial: [].into(), body }, &[]);
    };
    assert_changes(counted, &[(V13_1, "29 00 03 00 00 00 01"), (V13_2, "29 00 00 03 00 00 00 01")]);
    let tanh =
        |k: &K| _ = k.value(Op::Tanh { rounding: Rounding::Full, source: k.param("f32") }, "f32");
    assert_changes(tanh, &[(V13_1, "6a 01 00 5c"), (V13_2, "6a 01 05 00 5c")]);
    let negi =
        |k: &K| _ = k.value(Op::NegI { overflow: Overflow::None, source: k.param("i32") }, "i32");
    assert_changes(negi, &[(V13_1, "50 01 00 5c"), (V13_2, "50 01 00 00 5c")]);
    let print = |k: &K| {
        _ = k.push(Op::PrintTko { format: "hi".into(), values: [].into(), token: None }, &["token"])
    };
    assert_changes(print, &[(V13_1, "55 00 01 00 5c"), (V13_2, "55 01 01 00 01 00 5c")]);
}

#[test]
fn globals_gain_two_fields_in_13_3() {
    let global = |k: &K| {
        let mut global = Global::new("g", k.ty("2xi8"), [7]);
        global.alignment = 16;
        k.builder().add_global(global);
    };
    assert_changes(
        global,
        &[(V13_2, "06 05 01 01 02 00 10 84"), (V13_3, "06 07 01 01 02 00 10 00 00 84")],
    );
}

#[test]
fn kernels_subprograms_and_view_reductions_gain_fields_in_13_5() {
    // The flags and the debug index, then empty hints and parameter attributes, then the body.
    assert_changes(|_| (), &[(V13_4, "02 01 03 5c"), (V13_5, "02 01 0b 00 06 00 03 5c")]);
    // The subprogram, and then the tag of the location after it.
    let located = |k: &K| _ = k.at("k.rs", 7, 3);
    assert_changes(
        located,
        &[(V13_4, "05 01 07 00 00 02 07 04"), (V13_5, "05 01 07 00 00 02 07 00 04")],
    );
    let reduce = |k: &K| {
        let (view, tile) = (k.partition(&cut(ScalarType::F32, &[8])), k.constant("8xf32", &[0]));
        let (order, scope, mode) = (MemoryOrder::Relaxed, MemoryScope::Device, AtomicMode::AddF);
        let (in_bounds, indices, token) = ([false].into(), k.zeros(1), None);
        k.push(
            Op::AtomicRedViewTko { order, scope, mode, in_bounds, view, indices, tile, token },
            &["token"],
        );
    };
    assert_changes(
        reduce,
        &[(V13_4, "00 01 01 04 02 01 04 03 5c"), (V13_5, "00 01 01 04 01 00 02 01 04 03 5c")],
    );
}

#[test]
fn tf32_takes_three_bytes_and_the_newest_type_two_for_its_tag() {
    let one = K::module(|k| k.constant("tf32", &[1f32.to_bits().into()])).unwrap();
    assert!(hex(&one, V13_2).contains("03 00 fc 01 83"));
    assert!(hex(&K::module(|k| k.param("f8E5M3FNU")).unwrap(), V13_4).contains("82 01 0d 00 00"));
}

#[test]
fn the_gate_refuses_whatever_the_encoder_does() {
    use warptile_target::{Arch, CudaVersion, TileTarget};
    let newest = TileTarget::new(Arch::SM_107, CudaVersion::V13_5).unwrap();
    for sample in warptile_samples::valid() {
        let module = sample.module().unwrap();
        for &version in &BytecodeVersion::ALL[1..] {
            let passes = module.check(newest.with_bytecode(version).unwrap()).is_ok();
            assert_eq!(passes, encode(&module, version).is_ok(), "{} in {version}", sample.name());
        }
    }
}

#[test]
fn the_deepest_nesting_is_written() {
    // An `if` with no results on value 0, and its two regions.
    let file = hex(&warptile_samples::nested(MAX_NESTING).unwrap(), V13_4);
    assert_eq!(file.matches("32 00 00 02 01 00 ").count(), MAX_NESTING);
}

#[test]
fn options_that_a_version_lacks_are_refused_at_their_line() {
    let valid = warptile_samples::valid();
    for (name, what, needed, selected) in [
        ("exp rounding f32 [approx]", "cuda_tile.exp with `rounding`", V13_3, V13_2),
        ("ftof nearest_away f32 [tf32]", "cuda_tile.ftof with `nearest_away`", V13_4, V13_3),
        ("insert [4x2xf32]", "cuda_tile.insert", V13_4, V13_3),
        ("pointer class [unicast]", "a pointer of class `unicast`", V13_5, V13_4),
        ("mmaf fast_acc [f16]", "cuda_tile.mmaf with `fast_acc`", V13_3, V13_2),
        ("ftoi saturating signed f32 [i32]", "cuda_tile.ftoi with `saturating`", V13_4, V13_3),
        (
            "accesses promised to be in bounds []",
            "cuda_tile.store_view_tko with `in_bounds`",
            V13_4,
            V13_3,
        ),
    ] {
        let module = K::module(|k| {
            k.at("k.rs", 7, 3);
            (valid.iter().find(|sample| sample.name() == name).unwrap().build)(k);
        });
        let module = module.unwrap();
        let refusals = encode(&module, selected).unwrap_err();
        let last = refusals.all().last().unwrap();
        assert_eq!(*last.cause(), EncodeError::TooNew { what: what.into(), needed, selected });
        assert_eq!(last.span().unwrap().to_string(), "k.rs:7:3");
        assert!(encode(&module, needed).is_ok());
    }
}

#[test]
fn file_names_that_the_assembler_fails_on_are_respelled() {
    for (name, written) in [("say \"é\" %s.rs", "say _é_ _s.rs"), ("", "<unnamed>")] {
        let bytes = encode(&K::module(|k| k.at(name, 1, 1)).unwrap(), V13_4).unwrap();
        assert!(bytes.ends_with(format!("k{written}\0").as_bytes()), "{bytes:x?}");
    }
}
