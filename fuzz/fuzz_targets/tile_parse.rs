//! Any text is refused with a place, or read as a module that survives both stored forms.

#![no_main]

use warptile_samples::laws;

libfuzzer_sys::fuzz_target!(|input: &str| {
    laws::text(input);
});
