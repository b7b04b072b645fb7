//! Parsing, checking and printing whole modules.

use warptile_ptx::{Form, Module};

use crate::data::{files, kernel, marked_modules};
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
fn whole_modules_get_the_verdict_of_ptxas_and_keep_it_when_printed() {
    for (text, is_valid) in files("verdicts").iter().flat_map(|(_, lines)| marked_modules(lines)) {
        assert_eq!(errors(&text).is_empty(), is_valid, "{text}: {:?}", errors(&text));
        if is_valid {
            let module = Module::parse("test.ptx", &text).unwrap();
            for printed in [module.to_string(), format!("{module:#}")] {
                assert_eq!(errors(&printed), [""; 0], "{printed}");
            }
        }
    }
}

#[test]
fn a_comment_that_swallows_lines_ending_in_cr_is_named_as_the_cause() {
    let expected =
        "this comment hides the lines after it, which end with a carriage return (CR) alone";
    let text = include_str!("../data/modules/saxpy_softmax_sm_80.ptx").replace('\n', "\r");
    assert_eq!(errors(&text), [format!("1:1 {expected}")]);
    assert!(Module::parse("test.ptx", &text).is_err());
    // ptxas would drop the second kernel without a word.
    let late = kernel("ret;").replace('\n', "\r") + "// next\r.entry lost() { ret; }\r";
    assert_eq!(errors(&late), [format!("8:1 {expected}")]);
    let mixed = kernel("// one\r.reg .b32 r;\nnot.b32 r, 0;");
    assert_eq!(errors(&mixed), [format!("6:1 {expected}"), "7:9 `r` is not declared".to_owned()]);
    // Without comments, such a file means what it would with any other line ends.
    assert_eq!(errors(&kernel("bra out;").replace('\n', "\r")), ["6:5 `out` is not declared"]);
}

#[test]
fn lanes_and_repeats_follow_ptxas() {
    let module = |line| kernel(line).replace("8.3\n.target sm_90", "9.0\n.target sm_100");
    for (line, is_valid) in [
        ("st.global.v4.b64 [%rd0], {%rd1, _, %rd2, %rd3};", true),
        ("st.global.v4.b32 [%rd0], {%r1, _, %r2, %r3};", false),
        ("ldmatrix.sync.aligned.m8n8.x2.b16 {%r0, _}, [%rd0];", true),
        ("ld.global.b32 _, [%rd0];", false),
        ("st.v2.f32 [%rd0], {%r0, 1};", true),
        ("st.v2.f32 [%rd0], {%f0, 1};", false),
        ("tld4.r.2d.v4.f32.f32 {%f0, %f1, %f2, %f3}, [%rd0, {%f4, %f5}], 1, %f6;", true),
        ("bar.sync.sync 0;", true),
        ("add.ftz.ftz.f32 %f0, %f1, %f2;", false),
        (".shared .b8 s[64]; st.bulk [s], %rd0, 0;", true),
        (".shared .b8 s[64]; st.bulk.shared::cta [s], %rd0, 0;", false),
    ] {
        assert_eq!(errors(&module(line)).is_empty(), is_valid, "{line}");
    }
}

#[test]
fn the_verdict_is_the_same_after_thousands_of_other_opcodes() {
    let stores = Form::all().filter(|form| form.name() == "st").step_by(4).take(4000);
    let others: String = stores.map(|form| format!("{};", form.spelling())).collect();
    let last = "ld.u32 %r0, [%rd0]; ld.u64 %r0, [%rd0]; add.u8x4 %r0, %r0, %r0;";
    let (alone, after) = (errors(&kernel(last)), errors(&kernel(&format!("{others}\n{last}"))));
    assert_eq!((alone.len(), after.len()), (2, 4002));
    assert!(alone.iter().zip(&after[4000..]).all(|(alone, after)| alone[1..] == after[1..]));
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
