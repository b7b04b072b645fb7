//! No text makes the PTX parser, checker or printer panic, and printing keeps the verdict.

#![no_main]

use warptile_ptx::{Module, check};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let is_valid = check("fuzz.ptx", text).is_ok();
    if let Ok(module) = Module::parse("fuzz.ptx", text) {
        let printed = module.to_string();
        let again = Module::parse("printed.ptx", &printed).expect("printed text parses");
        assert_eq!(again.check().is_ok(), is_valid);
    }
});
