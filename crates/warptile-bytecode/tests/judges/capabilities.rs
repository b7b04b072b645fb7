//! The gate refuses exactly what each assembler refuses.

use warptile_bytecode::{BytecodeVersion, encode};
use warptile_samples::aborts::{scaled_product, scanned_product};
use warptile_samples::raw::{multicast, rmw, scaled};
use warptile_samples::structures::{hints, return_in_loop};
use warptile_samples::{K, Sample};
use warptile_target::{Arch, ArchSet, CudaVersion, Feature};
use warptile_tile_ir::*;
use warptile_toolchain::{Assembler, Options};

fn hinted(arch: Option<Arch>, hint: Hint) -> Module {
    K::module(|k| k.builder().describe_kernel(hints(arch, &[hint]), None)).unwrap()
}

/// A kernel that uses `feature`.
fn using(feature: Feature, arch: Arch) -> Sample {
    let named = |name: &str| {
        let mut all = warptile_samples::candidates::all()
            .into_iter()
            .chain(warptile_samples::structures::all());
        all.find(|sample| sample.name() == name).unwrap()
    };
    let hinted = |arch, hint| {
        Sample::new("", "", move |k| k.builder().describe_kernel(hints(arch, &[hint]), None))
    };
    let copying = |ty: &'static str| Sample::new("", "", move |k| k.keep(k.input(ty)));
    match feature {
        Feature::Kernel => Sample::new("", "", |_| ()),
        Feature::Fp8 => {
            Sample::new("", "", |k| ["8xf8E4M3FN", "8xf8E5M2"].map(|ty| k.keep(k.input(ty))))
        }
        Feature::E8M0 => copying("8xf8E8M0FNU"),
        Feature::Fp4 => copying("8xf4E2M1FN"),
        Feature::E5M3 => copying("8xf8E5M3FNU"),
        Feature::ScaledMma => Sample::new("", "", |k| scaled(k, "f8E4M3FN", "f8E8M0FNU", 32)),
        Feature::ToE8M0 => named("ftof zero f32 [f8E8M0FNU]"),
        Feature::AnyToE8M0 => named("ftof zero f64 [f8E8M0FNU]"),
        Feature::DirectedRounding => named("ftof zero f32 [f16]"),
        Feature::SaturatingFp8 => named("ftoi saturating signed f8E5M2 [i32]"),
        Feature::Bf16Atomics => Sample::new("", "", |k| {
            rmw(k, ScalarType::BF16, AtomicMode::AddF, MemoryOrder::Relaxed)
        }),
        Feature::Multicast => {
            Sample::new("", "", |k| multicast(k, ScalarType::F32, None, false, MemoryOrder::Weak))
        }
        Feature::BranchInFold => named("a scan of two sources []"),
        Feature::Clusters => hinted(Some(arch), Hint::ClusterSize(2)),
        Feature::WorkerWarps => hinted(Some(arch), Hint::WorkerWarps(8)),
        Feature::DefaultHints => hinted(None, Hint::Occupancy(2)),
        Feature::UnknownHints => hinted(Some(arch), Hint::Occupancy(33)),
        Feature::ReturnInLoop => Sample::new("", "", return_in_loop),
        other => panic!("{other:?} needs a kernel that uses it"),
    }
}

fn we_accept(assembler: &Assembler, arch: Arch, module: &Module) -> bool {
    assembler.target(arch).is_ok_and(|target| module.check(target).is_ok())
}

/// How the gate and the assembler differ on `module`, if they do.
fn dispute(assembler: &Assembler, arch: Arch, module: &Module) -> Option<String> {
    let we_accept = we_accept(assembler, arch, module);
    // What no file that this assembler reads can hold, it cannot be asked about.
    let Ok(bytes) = encode(module, BytecodeVersion::newest_for(assembler.version()).unwrap())
    else {
        return we_accept.then(|| format!("on {arch}, we accept what we cannot write"));
    };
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

/// The gate refuses the kernels that are known to abort an assembler, and not their neighbours.
pub fn aborts(assembler: &Assembler) {
    let scaled = |sizes| (Arch::SM_103, K::module(|k| scaled_product(k, sizes)));
    let scan = |sizes, axis| (Arch::SM_80, K::module(|k| scanned_product(k, sizes, "f16", axis)));
    let modules =
        [scaled([128, 32, 256]), scaled([128, 32, 64]), scan([32, 32], 0), scan([32, 32], 1)];
    let disputes = modules.map(|(arch, module)| dispute(assembler, arch, &module.unwrap()));
    assert_eq!(disputes, [const { None }; 4]);
}

pub fn table(assembler: &Assembler) {
    let mut disputes = Vec::new();
    for arch in ArchSet::all().archs() {
        let mut accepted = Vec::new();
        for &feature in Feature::ALL {
            let sample = using(feature, arch);
            let module = sample.module().unwrap();
            if we_accept(assembler, arch, &module) {
                accepted.push(sample);
            } else if crate::is_full() || is_at_an_edge(feature, arch) {
                let found = dispute(assembler, arch, &module);
                disputes.extend(found.map(|dispute| format!("{feature:?}: {dispute}")));
            }
        }
        // One run is enough for all that should pass.
        if !accepted.is_empty() {
            disputes.extend(dispute(assembler, arch, &warptile_samples::together(&accepted)));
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
