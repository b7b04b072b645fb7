//! Damaged text is refused with a place, or else is a module that every output can write.

use warptile_simt::{Lines, Module};

#[test]
fn swapping_words_never_panics_and_never_gives_bad_ptx() {
    let (mut rng, target, mut accepted) =
        (fastrand::Rng::with_seed(1), "sm_90".parse().unwrap(), 0);
    let mut cases = crate::cases();
    cases.sort();
    let all: Vec<&str> = cases
        .iter()
        .flat_map(|(_, text)| text.split(' '))
        .filter(|word| !word.is_empty())
        .collect();
    for (name, text) in cases.iter().cycle().take(6000) {
        let mut words: Vec<&str> = text.split(' ').collect();
        let (at, other) = (rng.usize(..words.len()), all[rng.usize(..all.len())]);
        words[at] = if rng.u8(..8) == 0 {
            &other[..other.floor_char_boundary(rng.usize(..4))]
        } else {
            other
        };
        let damaged = words.join(" ");
        match Module::parse(name, &damaged).and_then(|module| Ok((module.ptx(target)?, module))) {
            Err(faults) => assert!(faults.all().iter().all(|fault| fault.span().is_some())),
            Ok((ptx, module)) => {
                accepted += 1;
                warptile_ptx::check("emitted.ptx", ptx.text())
                    .unwrap_or_else(|errors| panic!("{errors}\n{damaged}"));
                module.cuda(target, Lines::Directives).unwrap();
                Module::parse("again.simt", &module.to_string()).unwrap();
            }
        }
    }
    assert!(accepted > 50, "only {accepted}");
}
