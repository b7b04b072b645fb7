//! The gate refuses exactly what each assembler refuses.

use warptile_bytecode::{BytecodeVersion, encode};
use warptile_target::{Arch, ArchSet, CudaVersion, Feature};
use warptile_tile_ir::{Hint, Module};
use warptile_toolchain::{Assembler, Options};

use crate::samples::K;
use crate::samples::structures::{hints, return_in_loop};

fn hinted(arch: Option<Arch>, hint: Hint) -> Module {
    K::module(|k| k.builder().describe_kernel(hints(arch, &[hint]), None)).unwrap()
}

fn using(feature: Feature, arch: Arch) -> Module {
    match feature {
        Feature::Kernel => K::module(|_| ()).unwrap(),
        Feature::Fp8 => {
            K::module(|k| ["8xf8E4M3FN", "8xf8E5M2"].map(|ty| k.keep(k.input(ty)))).unwrap()
        }
        Feature::Clusters => hinted(Some(arch), Hint::ClusterSize(2)),
        Feature::WorkerWarps => hinted(Some(arch), Hint::WorkerWarps(8)),
        Feature::DefaultHints => hinted(None, Hint::Occupancy(2)),
        Feature::ReturnInLoop => K::module(return_in_loop).unwrap(),
        other => panic!("{other:?} needs a kernel that uses it"),
    }
}

/// How the gate and the assembler differ on `module`, if they do.
fn dispute(assembler: &Assembler, arch: Arch, module: &Module) -> Option<String> {
    let bytes = encode(module, BytecodeVersion::newest_for(assembler.version()).unwrap()).unwrap();
    let we_accept = assembler.target(arch).is_ok_and(|target| module.check(target).is_ok());
    match (we_accept, assembler.assemble(&bytes, arch, &Options::default())) {
        (true, Err(error)) => Some(format!("on {arch}, only we accept it: {error}")),
        (false, Ok(_)) => Some(format!("on {arch}, only we refuse it")),
        _ => None,
    }
}

/// Whether the table says something else for `arch` than for a neighbour, in any column.
fn is_at_an_edge(feature: Feature, arch: Arch) -> bool {
    let all: Vec<Arch> = ArchSet::all().archs().collect();
    let row =
        |arch| CudaVersion::ASSEMBLERS.iter().map(move |release| feature.archs(*release).has(arch));
    all.windows(2).any(|pair| pair.contains(&arch) && row(pair[0]).ne(row(pair[1])))
}

pub fn table(assembler: &Assembler) {
    let mut disputes = Vec::new();
    for &feature in Feature::ALL {
        for arch in
            ArchSet::all().archs().filter(|arch| crate::is_full() || is_at_an_edge(feature, *arch))
        {
            let found = dispute(assembler, arch, &using(feature, arch));
            disputes.extend(found.map(|dispute| format!("{feature:?}: {dispute}")));
        }
    }
    assert!(disputes.is_empty(), "{}", disputes.join("\n"));
}

pub fn foreign_hints(assembler: &Assembler) {
    let mut disputes = Vec::new();
    for named in
        [Arch::SM_80, Arch::SM_90, Arch::SM_107, Arch::SM_120, Arch::from_compute_capability(7, 5)]
    {
        for hint in [Hint::Occupancy(2), Hint::ClusterSize(2), Hint::WorkerWarps(4)] {
            let found = dispute(assembler, Arch::SM_100, &hinted(Some(named), hint));
            disputes.extend(found.map(|dispute| format!("{hint:?} for {named}: {dispute}")));
        }
    }
    assert!(disputes.is_empty(), "{}", disputes.join("\n"));
}
