//! Any bytes are refused with a place, or read as a module that survives both stored forms.

#![no_main]

#[expect(dead_code, reason = "each target uses one of the laws")]
#[path = "../../crates/warptile-bytecode/tests/codec/laws.rs"]
mod laws;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    laws::bytecode(input);
});
