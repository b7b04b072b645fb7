//! Each pass alone, on the file of `passes/` that has its name.

use warptile_simt::{Instrumentation, Module, Pass};

#[test]
fn each_pass_has_its_pinned_output() {
    for pass in Pass::ALL {
        let path = format!("{}/tests/simt/passes/{pass}.simt", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap_or_else(|_| panic!("{path} is missing"));
        let mut module = Module::parse(pass.name(), &text).unwrap();
        if *pass == Pass::Instrument {
            module = module.instrumented(Instrumentation::Capture);
        }
        let output = module.after(&[*pass], "sm_90a".parse().unwrap()).unwrap();
        insta::assert_snapshot!(pass.name(), format!("{output:#}"));
    }
}

#[test]
fn the_pipeline_has_each_pass_and_every_step_gives_valid_ir() {
    let pipeline = [Pass::LOWERING, Pass::OPTIMIZATION].concat();
    assert_eq!(pipeline, Pass::ALL);
    for (name, text) in crate::cases() {
        let mut module = Module::parse(&name, &text).unwrap();
        for pass in &pipeline {
            module = module.after(&[*pass], "sm_90".parse().unwrap()).unwrap();
            let printed = format!("{module:#}");
            assert_eq!(format!("{:#}", Module::parse(&name, &printed).unwrap()), printed);
        }
    }
}
