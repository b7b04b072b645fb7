use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warptile_bytecode::{decode, encode};
use warptile_samples::laws;
use warptile_tile_ir::text;

use crate::corpus;

/// Runs `law` on seeded edits of `samples`. It must accept some and refuse some.
fn edited<T: Copy + std::fmt::Debug>(
    samples: &[Vec<T>],
    item: impl Strategy<Value = T>,
    law: fn(&[T]) -> bool,
) {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(13), None);
    let config = Config { cases: 3000, rng_seed, failure_persistence, ..Config::default() };
    let edit = (any::<Index>(), 0..3usize, prop::option::weighted(0.8, item));
    let verdicts = std::cell::RefCell::new([0; 2]);
    let cases = (any::<Index>(), prop::collection::vec(edit, 1..3));
    let outcome = TestRunner::new(config).run(&cases, |(sample, edits)| {
        let mut input = sample.get(samples).clone();
        for (place, removed, inserted) in edits {
            let place = place.index(input.len() - 1);
            input.splice(place..place + removed, inserted);
        }
        verdicts.borrow_mut()[usize::from(law(&input))] += 1;
        Ok(())
    });
    outcome.unwrap();
    assert!(verdicts.borrow().iter().all(|count| *count > 20), "{verdicts:?}");
}

fn printed(bytes: &[u8]) -> String {
    let (module, version) = decode(bytes).unwrap();
    text::print(&module, version).to_string()
}

#[test]
fn the_corpus_survives_both_forms() {
    assert!(corpus().iter().all(|bytes| laws::bytecode(bytes) && laws::text(&printed(bytes))));
}

#[test]
fn edited_bytecode_is_refused_or_survives() {
    edited(&corpus(), prop_oneof![0..16u8, any::<u8>()], laws::bytecode);
}

#[test]
fn edited_text_is_refused_or_survives() {
    let samples: Vec<_> = corpus().iter().map(|bytes| printed(bytes).chars().collect()).collect();
    let symbols: Vec<char> = "0129%#@\"\\{}[]()<>,:=?x-/ \n\ré".chars().collect();
    edited(&samples, prop::sample::select(symbols), |chars| laws::text(&String::from_iter(chars)));
}

#[test]
fn every_truncation_is_refused() {
    for bytes in corpus().iter().step_by(4) {
        assert!((0..bytes.len()).all(|length| !laws::bytecode(&bytes[..length])));
    }
}

#[test]
fn the_rarest_attributes_survive_bytecode() {
    let source = include_str!("../../../warptile-tile-ir/tests/text/rarities.tile");
    let (module, version) = text::parse("rarities.tile", source).unwrap();
    assert_eq!(printed(&encode(&module, version).unwrap()), source.replace("\r\n", "\n"));
}
