//! What must hold for any input at all. The property tests and the fuzz targets share it.

use warptile_bytecode::{BytecodeVersion, decode, encode};
use warptile_tile_ir::{Module, text};

/// Whether `bytes` are a module. If not, the error lies inside them.
pub fn bytecode(bytes: &[u8]) -> bool {
    match decode(bytes) {
        Ok((module, version)) => survives(&module, version),
        Err(errors) => {
            assert!(errors.all().iter().all(|error| error.cause().offset() <= bytes.len()));
            return false;
        }
    }
    true
}

/// Whether `source` is a module. If not, the error has a line.
pub fn text(source: &str) -> bool {
    match text::parse("fuzz.tile", source) {
        Ok((module, version)) => survives(&module, version),
        Err(errors) => {
            assert!(errors.all().iter().all(|error| error.span().is_some()), "{errors:?}");
            return false;
        }
    }
    true
}

/// A module comes back the same from its text, and from its bytecode if its version can hold it.
fn survives(module: &Module, version: BytecodeVersion) {
    let printed = text::print(module, version).to_string();
    let (parsed, recorded) = text::parse("printed.tile", &printed).unwrap();
    assert_eq!(text::print(&parsed, recorded).to_string(), printed);
    if let Ok(bytes) = encode(module, version) {
        assert_eq!(encode(&parsed, recorded).unwrap(), bytes);
        // The first encoding gives scopes to plain locations, and may order its tables anew.
        let settled = encode(&decode(&bytes).unwrap().0, version).unwrap();
        assert_eq!(encode(&decode(&settled).unwrap().0, version).unwrap(), settled);
    }
}
