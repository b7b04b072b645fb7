//! Printing, globals that last, and what one device cannot run.

use warptile_interp::{Arg, Buffer, FailureKind, Globals, Launch, Report};

use crate::twins::Twins;

fn printed(body: &str, globals: &mut Globals) -> Result<String, Report> {
    let (module, args) =
        (Twins::new(1, body).module(true), [Arg::Pointer { buffer: 0, offset: 0 }; 2]);
    let mut text = String::new();
    let mut output = |more: &str| text.push_str(more);
    let launch = Launch::new(&module, "k", [1; 3], &args).globals(globals).output(&mut output);
    launch.run(&mut [Buffer::ReadOnly(&[])])?;
    Ok(text)
}

#[test]
fn printing_follows_c_and_nests_tiles() {
    let body = r#"%square = reshape %lanes : tile<2x2xi32>
        %x = constant elements=[0.5, -1e10] : tile<2xf32>
        %byte = constant elements=[-3] : tile<i8>
        %t = print_tko [%square, %x, %x, %byte, %byte, %three_on], format="é %02d 5%% %.2f %g %d %#x %d\n" : token"#;
    let expected = "é [[00, 01], [02, 03]] 5% [0.50, -10000000000.00] [0.5, -1e+10] -3 0xfffffffd [1, 1, 1, 0]\n";
    assert_eq!(printed(body, &mut Globals::default()).unwrap(), expected);
}

#[test]
fn a_format_must_suit_its_value() {
    for conversion in ["%f", "%s", "%n", "%*d", "%999999999d"] {
        let body = format!("%t = print_tko [%one], format=\"{conversion}\" : token");
        let expected =
            FailureKind::Format { conversion: conversion.into(), ty: "tile<i32>".into() };
        assert_eq!(printed(&body, &mut Globals::default()).unwrap_err().cause().kind, expected);
    }
}

#[test]
fn globals_last_from_one_launch_to_the_next() {
    let body = r#"global @tickets = tile<2xi32> [7] ---
        %g = get_global name="tickets" : tile<ptr<i32>>
        %old, %u = atomic_rmw_tko %g, %one, order=relaxed, scope=device, mode=add : tile<i32>, token
        %t = print_tko [%old], format="%d" : token"#;
    let mut globals = Globals::default();
    assert_eq!([(); 2].map(|()| printed(body, &mut globals).unwrap()), ["7", "8"]);
}

#[test]
fn multicast_memory_is_refused_before_anything_runs() {
    let body = "%many = ptr_to_ptr %data : tile<ptr<i32, multicast>>
        %all = make_tensor_view %many : tensor_view<4xi32, strides=[1], multicast>
        %tiles = make_partition_view %all : partition_view<tile=[4], tensor_view<4xi32, strides=[1], multicast>>
        %t = multimem_store_view_tko %tiles, %lanes, [%zero], order=weak, in_bounds=[false] : token";
    let report = printed(body, &mut Globals::default()).unwrap_err();
    let message =
        "the interpreter is a single device, and cannot run cuda_tile.multimem_store_view_tko";
    assert_eq!((report.to_string().as_str(), report.span().unwrap().line()), (message, 21));
}
