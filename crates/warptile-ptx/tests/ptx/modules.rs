//! Parsing, checking and printing whole modules.

use warptile_ptx::Module;

use crate::data::{files, kernel};
use crate::errors;

fn printed(text: &str) -> String {
    Module::parse("test.ptx", text).unwrap().to_string()
}

#[test]
fn real_modules_pass_and_print_the_same_however_they_are_saved() {
    for (name, text) in files("modules") {
        let once = printed(&text);
        assert_eq!(once.matches("//").count(), text.matches("//").count(), "{name} keeps comments");
        for saved in [&text, &once, &text.replace('\n', "\r\n"), &text.replace("\n\t", "\n\n  ")] {
            assert_eq!(errors(saved), [""; 0], "{name}");
            assert!(printed(saved) == once, "{name}");
        }
    }
}

#[test]
fn the_layout_is_pinned() {
    insta::assert_snapshot!(printed(include_str!("../data/modules/directives.ptx")));
}

#[test]
fn one_run_finds_errors_of_syntax_and_of_meaning() {
    let body = "add.s32 %r0, %r1 %r2;\n/* é */\tadd.s32 %r0, %r9, %f0;\nmov.b32 %r0, 1\nbra out;";
    let expected = [
        "6:18 expected `,` or `;`, found `%r2`",
        "7:22 `%r9` is not declared",
        "7:27 operand `b` of `add.s32` must be a .b32, .u32 or .s32 register, or an integer \
         constant, not the .f32 register `%f0`",
        "8:14 expected `,` or `;`, found `bra`",
        "9:5 `out` is not declared",
    ];
    assert_eq!(errors(&kernel(body)), expected);
    assert_eq!(errors(&kernel(body).replace('\n', "\r\n")), expected);
}

#[test]
fn declarations_headers_and_calls_are_checked() {
    let module = |rest: &str| format!(".version 8.0\n.target sm_80\n{rest}");
    for (text, expected) in [
        (String::new(), "1:1 the module does not start with `.version`"),
        ("\u{feff}.version 8.0\n.target sm_80".into(), "found a byte-order mark"),
        (".version 9.9\n.target sm_80".into(), "1:10 `9.9` is not a PTX ISA version"),
        (".version 8.0\n.target sm_91".into(), "2:9 `sm_91` is not a PTX target"),
        (".version 8.0\n.target sm_100a".into(), "`sm_100a` requires PTX ISA 8.6 or later"),
        (module(".global .u32 a[1] = {1, 2};"), "`a` has more values than room"),
        (module(".shared .u32 a = 1;"), "`a` cannot have values"),
        (module(".global .u64 a = b;"), "`b` is not declared"),
        (module(".global .align 3 .u32 a;"), "an alignment of 3"),
        (module(".global .u32 a = 1 / 0;"), "`/` has no value"),
        (module(".func f() {}\n.func f() {}"), "4:7 `f` is already declared"),
        (module(".entry k() .explicitcluster {}"), "requires sm_90 or later"),
        (module(".func f(.reg .b32 a) {}\n.entry k() { call f; }"), "has 1 arguments, not 0"),
        (module(".entry k(.param .u32 a) { st.param.u32 [a], 1; }"), "read-only .param"),
        (module(".entry k() { { .reg .pred p; } @p ret; }"), "`p` is not declared"),
        (module(".entry k() { a: a: ret; }"), "`a` is already declared"),
        (module(".entry k() { ret;"), "expected `}`, found the end of the file"),
        (module("/* open"), "a comment that never ends"),
    ] {
        let found = errors(&text);
        assert!(found.len() == 1 && found[0].contains(expected), "{text}: {found:?}");
    }
}

#[test]
fn deep_nesting_is_refused_once() {
    for start in ["", "mov.b32 %r0, ", ".global .u8 a[] = "] {
        for open in ["{", "(", "-", "[", "1 ? ", "a["] {
            let found = errors(&kernel(&(start.to_owned() + &open.repeat(100_000))));
            assert!((1..=2).contains(&found.len()), "{start}{open}: {}", found.len());
        }
    }
    assert!(errors(&kernel(&"{".repeat(1000)))[0].ends_with("more than 200 levels of nesting"));
}
