//! Golden output and refusals for each section of the ISA.

use std::collections::BTreeMap;
use std::fmt::Write;

use miette::Diagnostic;
use warptile_ptx::Form;

use crate::data::{BODY, files, kernel, marked};

/// The first form of each row, with its example where that is short.
#[test]
fn each_section_has_its_forms() {
    let mut golden: BTreeMap<&str, String> = BTreeMap::new();
    let mut last = None;
    for form in Form::all().filter(|form| last.replace(form.origin()) != Some(form.origin())) {
        let (text, example) = (golden.entry(form.section().number).or_default(), form.example());
        writeln!(text, "{form}\n  {}; from {}", form.targets(), form.first_version()).unwrap();
        if example.registers().len() <= 6 {
            writeln!(text, "  {}", example.inline_asm(|register| register.name[1..].into()))
                .unwrap();
        }
    }
    let refusals: Vec<String> = files("refusals").into_iter().map(|(name, _)| name).collect();
    assert_eq!(refusals, Vec::from_iter(golden.keys().copied()), "each section has refusals");
    for (section, text) in golden {
        insta::assert_snapshot!(format!("forms-{section}"), text);
    }
}

#[test]
fn each_section_refuses_its_mistakes() {
    for (section, lines) in files("refusals") {
        let errors = warptile_ptx::check("test.ptx", &kernel(&lines)).unwrap_err();
        let mut text = String::new();
        for (line, number) in lines.lines().zip(BODY..) {
            let own = || errors.all().iter().filter(|error| error.span().unwrap().line() == number);
            assert!(own().count() > 0, "{line} is accepted");
            writeln!(text, "{line}").unwrap();
            for error in own() {
                let (column, help) = (error.span().unwrap().column(), error.help().unwrap());
                writeln!(text, "  {column}: {error}\n  help: {help}").unwrap();
            }
        }
        insta::assert_snapshot!(format!("refusals-{section}"), text);
    }
}

#[test]
fn where_the_isas_text_misleads_the_table_follows_ptxas() {
    for (_, lines) in files("surprises") {
        for (module, is_valid) in marked(&lines) {
            assert_eq!(warptile_ptx::check("test.ptx", &module).is_ok(), is_valid, "{module}");
        }
    }
}
