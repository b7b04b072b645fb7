//! The text form: what it keeps, what it forgives and what it refuses.

use warptile_tile_ir::{Op, text};

const RARITIES: &str = include_str!("rarities.tile");

fn reprint(source: &str) -> String {
    let (module, version) = text::parse("k.tile", source).unwrap();
    text::print(&module, version).to_string()
}

/// A module whose `body` starts on line 4.
fn kernel(body: &str) -> String {
    format!(
        "tile_ir_text 1\nbytecode 13.4\nentry @k(%c: tile<i1>, %x: tile<f32>) {{\n{body}\nreturn\n}}"
    )
}

/// Each error with its place. They must come on a small stack.
fn errors(source: String) -> Vec<String> {
    let parse = move || text::parse("k.tile", &source).unwrap_err();
    let errors =
        std::thread::Builder::new().stack_size(2 << 20).spawn(parse).unwrap().join().unwrap();
    errors.all().iter().map(|error| format!("{}: {error}", error.span().unwrap())).collect()
}

fn constant(ty: &str, number: &str) -> Option<u64> {
    let source = kernel(&format!("%0 = constant elements=[{number}] : tile<{ty}>"));
    match &text::parse("k.tile", &source).ok()?.0.kernels()[0].body().ops[0].op {
        Op::Constant { elements } => Some(elements[0]),
        other => panic!("{other:?}"),
    }
}

#[test]
fn nothing_is_lost() {
    assert_eq!(reprint(RARITIES), RARITIES.replace("\r\n", "\n"));
    let (module, _) = text::parse("k.tile", RARITIES).unwrap();
    assert_eq!(module.producer(), Some("né \"here\"\t\\ \u{202e}\0\n// #"));
    assert_eq!(*module.globals()[0].elements, [0x7fa0_0001, 0x8000_0000, 0x7f80_0000, 1]);
}

#[test]
fn files_as_people_save_them_read_the_same() {
    let clean = RARITIES.replace("\r\n", "\n");
    for saved in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \t// déjà vu\n\n\t"),
        clean.replace("%0", "%données").replace(" = ", "\t=\t"),
        format!("\u{FEFF}// A title\n{}", clean.trim_end()),
    ] {
        assert_eq!(reprint(&saved), clean);
    }
}

#[test]
fn numbers_are_exact_or_refused() {
    assert_eq!(constant("i8", "-1"), Some(0xFF));
    assert_eq!(constant("i64", "18446744073709551615"), Some(u64::MAX));
    assert_eq!(constant("f16", "0.1"), Some(0x2E66));
    assert_eq!(constant("f32", "1.00000005960464477539062500001"), Some(0x3F80_0001));
    for (ty, number) in [("i8", "256"), ("i8", "-129"), ("i32", "1.5"), ("f16", "1e9")] {
        assert_eq!(constant(ty, number), None, "{number}");
    }
    for (ty, number) in [("f8E4M3FN", "1e3"), ("f32", "nan"), ("f16", "0x10000"), ("tf32", "0x1")] {
        assert_eq!(constant(ty, number), None, "{number}");
    }
}

#[test]
fn mistakes_give_the_line_and_the_cause() {
    for (body, message) in [
        ("%é = sine %x", "4:6: expected the name of an operation, found `sine`"),
        ("%0 = sin %y : tile<f32>", "4:10: `%y` is not defined here"),
        ("%x = sin %x : tile<f32>", "4:1: `%x` is given twice"),
        ("%0 = sin %x", "4:6: the operation has 1 results before `=` and 0 types after `:`"),
        ("%0 = addf %x : tile<f32>", "4:6: cuda_tile.addf needs `rhs`"),
        (
            "%0 = exp %x, fast",
            "4:14: expected an option of cuda_tile.exp (`rounding`), found `fast`",
        ),
        ("%0 = sin %x : tile<f32> at #7", "4:28: `#7` is not defined here"),
        ("assert %c, message=\"open", "4:20: this string does not end on its line"),
        ("assert %c, message=\"C:\\x\"", "4:23: this is not an escape"),
    ] {
        assert_eq!(errors(kernel(body)), [format!("k.tile:{message}")]);
    }
    let newer = "k.tile:1:14: the text is in format 2, and this warptile reads format 1";
    assert_eq!(errors("tile_ir_text 2".into()), [newer]);
}

#[test]
fn the_verifier_reports_every_fault_at_its_line() {
    let found = errors(kernel("%0 = sin %c : tile<i1>\n\n  %1 = absi %x : tile<f32>"));
    assert!(found[0].starts_with("k.tile:4:6: cuda_tile.sin: "), "{found:?}");
    assert!(found[1].starts_with("k.tile:6:8: cuda_tile.absi: "), "{found:?}");
}

#[test]
fn nesting_and_rank_are_limited() {
    let nest = |n| kernel(&("if %c {\n".repeat(n) + &"yield } else { yield }\n".repeat(n)));
    assert_eq!(reprint(&nest(256)).matches("else").count(), 256);
    assert_eq!(
        errors(nest(100_000)),
        ["k.tile:260:7: the nesting of regions exceeds the limit of 256"]
    );
    let hints = format!("%0 = load_ptr_tko %x, hints={{a={{b={}", "[".repeat(100_000));
    assert_eq!(
        errors(kernel(&hints)),
        ["k.tile:4:51: the nesting of attributes exceeds the limit of 16"]
    );
    let shape = format!("%0 = iota : tile<{}i32>", "1x".repeat(100_000));
    assert_eq!(errors(kernel(&shape)), ["k.tile:4:148: a rank exceeds the limit of 64"]);
}
