//! Profiling annotations in the text form: what is refused, what is not, and what stripping leaves.

use warptile_simt::{Instrumentation, Lines, Module, Target};

fn text(body: &str) -> String {
    format!(
        "simt 1\nkernel k(%out: global<u32>, %n: u32, %c: bool) {{\n{}\n}}\n",
        body.replace("; ", "\n")
    )
}

fn parse(body: &str) -> Module {
    Module::parse("k.simt", &text(body)).unwrap()
}

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn official(body: &str) -> String {
    parse(body)
        .instrumented(Instrumentation::RunIket)
        .ptx(target("sm_90"))
        .unwrap()
        .text()
        .to_owned()
}

#[test]
fn each_fault_is_refused_at_its_line() {
    let start = r#"let %t: u32 = iket.start "r""#;
    for (body, message) in [
        (r#"iket.mark """#.to_owned(), "cannot name an event: it is empty"),
        (format!("iket.push \"{}\"", "x".repeat(33)), "it has 33 bytes"),
        ("iket.mark %n".to_owned(), "`iket.mark` takes a name, and at most a payload"),
        (r#"iket.push %n, %n "p""#.to_owned(), "`iket.push` takes"),
        ("iket.pop %n".to_owned(), "`iket.pop` takes nothing"),
        ("iket.end".to_owned(), "`iket.end` takes a token"),
        (r#"iket.start "r""#.to_owned(), "`iket.start` takes a u32"),
        (r#"let %t: u64 = iket.start "r""#.to_owned(), "`iket.start` takes a u32"),
        (r#"iket.mark %out "m""#.to_owned(), "a payload cannot be global<u32>"),
        (r#"iket.mark 0x0_f16 "m""#.to_owned(), "a payload cannot be f16"),
        (
            r#"iket.mark "m"; iket.push "m""#.to_owned(),
            "is a push/pop range with no payload here, and was a mark",
        ),
        (
            r#"iket.mark %n "m"; iket.mark 1_i32 "m""#.to_owned(),
            "payload of i32 here, and was a mark with a payload of u32",
        ),
        (r#"iket.push "costarring"; iket.push "liquid""#.to_owned(), "has the same ID as"),
        (
            format!("{start}; iket.end %t, %n"),
            "starts with no payload, and ends here with a payload of u32",
        ),
        (
            format!(
                r#"{start}; let %u: u32 = iket.start %n "s"; let %v: u32 = select %c, %t, %u; iket.end %v"#
            ),
            r#""s" starts with a payload"#,
        ),
        (format!("{start}; let %sum: u32 = add %t, %n"), "token is read here"),
        (format!("{start}; store %out, %t"), "token is read here"),
        (format!(r#"{start}; iket.mark %t "m""#), "token is read here"),
        (format!("{start}; set %t = 3_u32"), "token gets a value here"),
        (format!("{start}; set %t = %n"), "token gets a value here"),
        ("iket.end %n".to_owned(), "token gets a value here"),
        ("let %t: u32; iket.end %t; ptx mov.u32 %t, %clock;".to_owned(), "token gets a value here"),
        (
            (0..4033)
                .map(|number| format!("iket.mark \"{number}\""))
                .collect::<Vec<_>>()
                .join("; "),
            "one more than the 4032",
        ),
    ] {
        let faults = Module::parse("k.simt", &text(&body)).expect_err(&body);
        let [fault] = faults.all() else { panic!("{faults:?}") };
        assert!(fault.to_string().contains(message), "{fault}");
        assert_eq!(fault.span().unwrap().line() as usize, 2 + body.split("; ").count(), "{fault}");
    }
}

#[test]
fn a_name_has_one_schema_in_all_of_a_modules_kernels() {
    let module = |name: &str, event: &str| {
        Module::parse(
            "k.simt",
            &format!("simt 1\nkernel a() {{\niket.mark \"m\"\n}}\nkernel {name}() {{\n{event}\n}}"),
        )
    };
    let shared = module("b", "iket.push \"p\"\niket.mark \"m\"").unwrap().events();
    assert_eq!(
        shared.events().iter().map(|it| (it.id, &*it.name)).collect::<Vec<_>>(),
        [(1, "m"), (2, "p")]
    );
    let conflict = module("b", "iket.push \"m\"").unwrap_err();
    assert_eq!(conflict.first().notes().map(|(span, _)| span.line()).collect::<Vec<_>>(), [3]);
    assert!(
        module("__iket_meta_info", "")
            .unwrap_err()
            .to_string()
            .contains("conflicts with IKET's metadata")
    );
}

#[test]
fn placeholders_need_sm_90_and_nothing_else_does() {
    let lowered = |how| parse("store %out, %n; iket.pop").instrumented(how).ptx(target("sm_80"));
    let refused = lowered(Instrumentation::RunIket).unwrap_err();
    assert_eq!(
        (refused.to_string(), refused.first().span().unwrap().line()),
        ("IKET requires sm_90 or later; selected sm_80".to_owned(), 4)
    );
    assert!(lowered(Instrumentation::Capture).unwrap().text().contains("%globaltimer"));
    assert!(!lowered(Instrumentation::Stripped).unwrap().text().contains("iket"));
}

#[test]
fn lifetime_balance_and_convergence_are_left_to_the_caller() {
    let start = r#"let %t: u32 = iket.start "r""#;
    for (body, sites) in [
        (start.to_owned(), 1),
        (format!("{start}; iket.end %t; iket.end %t"), 3),
        (format!("{start}; if %c {{; return; }}; iket.end %t"), 2),
        (format!(r#"{start}; loop {{; let %u: u32 = iket.start "s"; set %t = %u; }}; iket.end %t"#), 4),
        ("iket.pop; iket.pop".to_owned(), 2),
        (r#"for %i in 0_u32 to %n {; iket.push "p"; }"#.to_owned(), 1),
        (r#"let %x: u32 = thread.x; let %odd: bool = lt %x, 7_u32; if %odd {; iket.push %x "p"; }; iket.pop"#.to_owned(), 2),
        ("let %t: u32 = copy 0_u32; iket.end %t, %n; iket.end 0_u32".to_owned(), 0),
    ] {
        assert_eq!(official(&body).matches("pmevent.mask").count(), sites, "{body}");
    }
}

/// Lines that start with `+` are there only for the annotations.
const ANNOTATED: &str = r#"+let %t: u32 = copy 0_u32
+let %count: u32 = copy 0_u32
let %sum: u32 = copy %n
+let %seen: u32 = load %out
+iket.mark %seen "a \"b\" %v1\n"
for %i in 0_u32 to %n {
+iket.end %t, %count
+let %u: u32 = iket.start %i "step"
+set %t = %u
+let %next: u32 = add %count, 1_u32
+set %count = %next
+let %late: bool = gt %i, 3_u32
+if %late {
+iket.push "late"
+} else {
+iket.pop
+}
let %low: bool = lt %i, 9_u32
ptx @%low add.u32 %sum, %sum, %i;
}
store %out, %sum"#;

#[test]
fn stripping_leaves_the_kernel_that_never_had_them() {
    let blanked: Vec<&str> =
        ANNOTATED.lines().map(|line| if line.starts_with('+') { "" } else { line }).collect();
    let (annotated, plain) = (parse(&ANNOTATED.replace('+', "")), parse(&blanked.join("\n")));
    assert_eq!(annotated.ptx(target("sm_90")).unwrap(), plain.ptx(target("sm_90")).unwrap());
    let [with, without] =
        [&annotated, &plain].map(|module| module.cuda(target("sm_90"), Lines::Directives).unwrap());
    assert_eq!(with, without);
    assert_eq!(
        plain.clone().instrumented(Instrumentation::Capture).instrumentation(),
        Instrumentation::Stripped
    );
}

#[test]
fn the_text_form_keeps_them() {
    let printed = parse(&ANNOTATED.replace('+', "")).to_string();
    assert!(
        printed.contains(r#"iket.mark %v6 "a \"b\" %v1\n""#)
            && printed.contains(r#"let %v8: u32 = iket.start %v7 "step""#),
        "{printed}"
    );
    assert_eq!(Module::parse("again.simt", &printed).unwrap().to_string(), printed);
}

#[test]
fn only_a_site_that_lanes_may_skip_pays_for_a_branch() {
    let lane = "let %x: u32 = lane; let %d: bool = lt %x, %n";
    let first =
        "let %b: u32; ptx shfl.sync.idx.b32 %b, %x, %n, 31, 4294967295;; let %e: bool = lt %b, %n";
    for (body, may_diverge) in [
        ("if %c {; for %i in 0_u32 to %n {; SITE; }; }".to_owned(), false),
        ("loop {; if %d {; break; }; }; SITE".to_owned(), false),
        (format!("{first}; if %e {{; SITE; }}"), false),
        (format!("{}; if %e {{; SITE; }}", first.replace("%n, 31", "%x, 31")), true),
        ("if %d {; SITE; }".to_owned(), true),
        ("if %d {; return; }; SITE".to_owned(), true),
        ("loop {; SITE; if %d {; break; }; }".to_owned(), true),
        ("for %i in 0_u32 to %n parallel(warp) {; SITE; }".to_owned(), true),
        ("let %e: bool = copy %c; if %d {; set %e = true; }; if %e {; SITE; }".to_owned(), true),
    ] {
        let module = parse(&format!("{lane}; {}", body.replace("SITE", r#"iket.mark %x "m""#)));
        let ptx = module.instrumented(Instrumentation::Capture).ptx(target("sm_90")).unwrap();
        assert_eq!(ptx.text().contains("atom.global"), may_diverge, "{body}");
    }
}
