//! Damaged text never panics, and what still parses prints to text with the same verdict.

use miette::Diagnostic;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use warptile_ptx::{Module, check};

use crate::data::files;

const PIECES: &str = "{ } ( ) [ ] < > ; , : :: . .. | ! @ - + = % _ \" /* */ // \n \r é \0 0x 1e \
                      99999999999999999999 .reg .entry .func .section .v4 .b128 call generic %r1";

fn survives(text: &str) {
    let verdict = check("test.ptx", text);
    for error in verdict.as_ref().err().into_iter().flat_map(|errors| errors.all()).take(3) {
        assert!(error.span().unwrap().line() as usize <= text.split(['\n', '\r']).count());
        drop(error.help().map(|help| help.to_string()));
    }
    if let Ok(module) = Module::parse("test.ptx", text) {
        let printed = module.to_string();
        let again = Module::parse("printed.ptx", &printed).unwrap();
        assert_eq!(again.check().is_ok(), verdict.is_ok());
        assert_eq!(again.to_string(), printed);
        if verdict.is_ok() {
            check("data.ptx", &format!("{module:#}")).unwrap();
        }
    }
}

fn pieces() -> impl Strategy<Value = &'static str> {
    select(Vec::from_iter(PIECES.split(' ').chain(["", " "])))
}

fn small_modules() -> Vec<String> {
    files("modules").into_iter().map(|(_, text)| text).filter(|text| text.len() < 10_000).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_module_with_pieces_replaced(
        mut text in select(small_modules()),
        edits in prop::collection::vec((any::<Index>(), 0..6usize, pieces()), 1..4),
    ) {
        for (at, length, piece) in edits {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + length), piece);
        }
        survives(&text);
    }

    #[test]
    fn a_module_cut_short(text in select(small_modules()), end in any::<Index>()) {
        survives(&text[..text.floor_char_boundary(end.index(text.len()))]);
    }

    #[test]
    fn pieces_in_any_order(pieces in prop::collection::vec(pieces(), 0..30)) {
        survives(&pieces.concat());
        survives(&crate::data::kernel(&pieces.join(" ")));
    }
}
