//! The simulator gives the bits that a GPU gave. This crate's program writes `recorded.txt`.

use std::collections::BTreeMap;

use warptile_probes::{Family, digest};

#[test]
fn the_simulator_gives_the_recorded_results() {
    let lines = include_str!("recorded.txt").lines().map(|line| line.split_once(' ').unwrap());
    let recorded = BTreeMap::from_iter(lines.map(|(digest, name)| (name, digest)));
    let probes = Family::ALL.map(|family| family.probes(&|name| recorded.contains_key(name)));
    assert_eq!(probes.iter().flatten().count(), recorded.len());
    for probe in probes.iter().flatten() {
        let found = format!("{:016x}", digest(&probe.simulate().unwrap()));
        assert_eq!(found, recorded[&*probe.name], "{}", probe.name);
    }
}
