//! The text form, PTX and CUDA C++.

use warptile_simt::{Action, Builder, Lines, MAX_NESTING, Module, Operand, Range, Scalar, Target};

use crate::{cases, kernel};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

#[test]
fn each_case_has_its_pinned_outputs() {
    for (name, text) in cases() {
        let (module, hopper) = (Module::parse(&name, &text).unwrap(), target("sm_90"));
        let ptx = module.ptx(hopper).unwrap();
        warptile_ptx::check("emitted.ptx", ptx.text()).unwrap();
        let cuda = module.cuda(hopper, Lines::Comments).unwrap();
        insta::assert_snapshot!(name, format!("{module}\n{}\n{cuda}", ptx.text()));
    }
}

#[test]
fn the_text_form_round_trips_however_it_was_saved() {
    for (name, text) in cases() {
        let printed = Module::parse(&name, &text).unwrap().to_string();
        assert_eq!(Module::parse("again.simt", &printed).unwrap().to_string(), printed);
        let awkward = format!("\u{feff}{}", text.replace('\n', " \r\n").replace("\n  ", "\n\t"));
        assert!(Module::is_text(&awkward));
        assert_eq!(Module::parse(&name, &awkward).unwrap().to_string(), printed);
    }
}

#[test]
fn text_of_the_first_format_still_opens() {
    let [stored, current] = [include_str!("format-1.simt"), include_str!("cases/statements.simt")]
        .map(|text| Module::parse("k.simt", text).unwrap().to_string());
    assert_eq!(stored, current);
    assert!(current.starts_with("simt 1\n"), "older releases can still read it");
}

#[test]
fn text_of_the_second_format_opens_and_prints_as_it_is() {
    let stored = include_str!("format-2.simt");
    assert_eq!(Module::parse("k.simt", stored).unwrap().to_string(), stored);
}

#[test]
fn mixed_bounds_follow_cs_promotion() {
    use Scalar::*;
    let rows = [
        (I8, U16, I32),
        (I32, U32, U32),
        (U32, I64, I64),
        (I64, U64, U64),
        (U8, U32, U32),
        (I32, I32, I32),
    ];
    for (first, second, expected) in rows {
        for (start, end) in [(first, second), (second, first)] {
            let mut builder = Builder::new("k");
            let (variable, constant) = (builder.param(end), Operand::Const(start, 1));
            builder.for_range(Range::new(constant, variable), |_, _| {});
            let module = builder.finish().unwrap();
            let kernel = &module.kernels()[0];
            let Action::For { var, start, .. } = kernel.body().last().unwrap().action else {
                panic!()
            };
            assert_eq!(
                (kernel.type_of(var), start),
                (expected.into(), Operand::Const(expected, 1))
            );
        }
    }
}

#[test]
fn the_version_is_the_lowest_that_serves() {
    let rows = [
        ("", "sm_80", "7.0"),
        ("", "sm_90", "7.8"),
        ("", "sm_120", "8.7"),
        ("let %l: u32, %e: bool / ptx elect.sync %l|%e, -1;", "sm_90", "8.0"),
        ("let %s: u32 / ptx mov.u32 %s, %aggr_smem_size;", "sm_90", "8.1"),
        ("let %w: b128", "sm_80", "8.3"),
        ("let %w: u64 / ptx clmad.lo.u64 %w, %w, %w, %w;", "sm_90", "9.3"),
    ];
    for (body, name, version) in rows {
        let ptx = kernel(body).unwrap().ptx(target(name)).unwrap();
        assert!(
            ptx.text().starts_with(&format!(".version {version}\n.target {name}\n")),
            "{body}: {}",
            ptx.version()
        );
    }
}

#[test]
fn directives_name_the_source_of_each_statement() {
    let cuda = kernel("store %p, 1_f32").unwrap().cuda(target("sm_80"), Lines::Directives).unwrap();
    assert!(cuda.contains("#line 3 \"k.simt\"\n    *v0 = 1.0f;"), "{cuda}");
}

#[test]
fn an_assert_traps_and_does_not_call_in_a_kernel_with_wgmma_or_setmaxnreg() {
    let wgmma = "let %d: f32, %a: u64 / ptx wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 \
                 {%d, %d, %d, %d}, %a, %a, 1, 1, 1, 0, 0;";
    for (body, calls) in
        [(wgmma, false), ("ptx setmaxnreg.dec.sync.aligned.u32 24;", false), ("", true)]
    {
        let ptx =
            kernel(&format!("assert %c \"no\" / {body}")).unwrap().ptx(target("sm_90a")).unwrap();
        assert_eq!(
            (ptx.text().contains("call"), ptx.text().contains("brkpt;")),
            (calls, !calls),
            "{body}"
        );
    }
}

#[test]
fn the_deepest_nesting_fits_the_stack_of_a_thread() {
    let heads = [
        "if %c {",
        "for %i in 0_i32 to %n parallel(warp) {",
        "for %i in 0_i32 to 1_i32 unrolled { / if %c { / continue / } / if %c { / break / }",
    ];
    for head in heads {
        let [open, close] = [head, "}"].map(|line| format!("{line} / ").repeat(MAX_NESTING - 1));
        let module = kernel(&format!(
            "{open}let %x: f32 = load %p / let %y: f32 = sin %x / store %q, %y / {close}"
        ));
        let module = module.unwrap();
        assert!(module.ptx(target("sm_80")).unwrap().text().contains("st.global.f32"));
        assert!(module.cuda(target("sm_80"), Lines::Comments).unwrap().contains("*v1 = "));
    }
}

#[test]
fn a_kernel_cannot_have_the_name_of_a_function_that_it_calls() {
    let module = Module::parse("k.simt", "simt 1\nkernel vprintf() {\nprint \"x\"\n}").unwrap();
    assert_eq!(module.ptx(target("sm_80")).unwrap_err().first().span().unwrap().line(), 2);
}

#[test]
fn only_large_shared_passes_48_kib_and_only_for_an_exact_target() {
    let module = |op| {
        let body = format!("let %s: shared<f32> = {op} 50000_u32, 16_u32\nstore %s, 1_f32");
        Module::parse("k.simt", &format!("simt 2\nkernel k() {{\n{body}\n}}"))
    };
    assert!(module("shared").and_then(|it| it.ptx(target("sm_90a"))).is_err());
    let large = module("large_shared").unwrap();
    assert!(large.to_string().starts_with("simt 2\n"));
    assert!(large.ptx(target("sm_90a")).unwrap().text().contains("[200000]"));
    assert!(large.ptx(target("sm_90")).unwrap_err().to_string().contains("large_shared"));
}
