//! Any bytes are refused with a place, or read as a module that survives both stored forms.

#![no_main]

use warptile_samples::laws;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    laws::bytecode(input);
});
