//! What our verifier and gate accept, the assembler compiles.

use std::collections::BTreeSet;

use warptile_bytecode::{BytecodeVersion, encode};
use warptile_samples::{K, Sample};
use warptile_target::{Arch, CudaVersion, TileTarget};
use warptile_tile_ir::{Module, Op, OpInfo};
use warptile_toolchain::{Assembler, Error, Options};

/// Kernels in one run of the assembler, which is slow to start.
const BATCH: usize = 32;
pub const AWKWARD_FILE: &str = "src/l'été \"chaud\"/my kernel.rs";

fn target(assembler: &Assembler, version: BytecodeVersion) -> TileTarget {
    assembler.target(Arch::SM_100).unwrap().with_bytecode(version).unwrap()
}

fn assemble(assembler: &Assembler, target: TileTarget, batch: &[Sample]) -> Result<Vec<u8>, Error> {
    let bytes = encode(&warptile_samples::together(batch), target.bytecode()).unwrap();
    assembler.assemble(&bytes, target.arch(), &Options::default())
}

fn op_names(module: &Module) -> Vec<&'static str> {
    let mut names = Vec::new();
    module.kernels()[0].body().walk(&mut |inst| names.push(inst.op.info().name));
    names
}

pub fn every_op(assembler: &Assembler, version: BytecodeVersion) {
    let is_newest = BytecodeVersion::ALL.last() == Some(&version);
    // Every sample goes to the oldest and the newest assembler, and one of each family to the rest.
    let is_whole = crate::is_full() && (is_newest || assembler.version() == CudaVersion::V13_2);
    let covered = every_op_on(assembler, target(assembler, version), is_whole);
    let held = OpInfo::all().iter().filter(|row| row.since <= version).map(|row| row.name);
    assert_eq!(covered, held.collect(), "each operation needs a sample");
    if crate::is_full() && is_newest {
        for arch in [Arch::SM_80, Arch::SM_90, Arch::SM_120] {
            every_op_on(assembler, assembler.target(arch).unwrap(), false);
        }
    }
}

/// What needs SM107 compiles for it. Nothing here runs it.
pub fn sm_107(assembler: &Assembler) {
    let target = assembler.target(Arch::SM_107).unwrap();
    let mut chosen = warptile_samples::valid();
    chosen.retain(|sample| {
        let is_chosen = crate::is_full() || sample.family.starts_with("mmaf_scaled");
        is_chosen
            && sample.name().contains("f8E5M3FNU")
            && sample.module().unwrap().check(target).is_ok()
    });
    assert!(chosen.len() >= 2);
    accepts(assembler, target, &chosen);
}

/// Assembles samples that use every operation that `target` has, and names those operations.
fn every_op_on(
    assembler: &Assembler,
    target: TileTarget,
    is_whole: bool,
) -> BTreeSet<&'static str> {
    let (mut chosen, mut covered, mut families) =
        (warptile_samples::valid(), BTreeSet::new(), BTreeSet::new());
    let is_own_version = target.bytecode().release() == target.assembler();
    chosen.retain(|sample| {
        let (module, before) = (sample.module().unwrap(), covered.len());
        module.check(target).is_ok() && encode(&module, target.bytecode()).is_ok() && {
            covered.extend(op_names(&module));
            let is_first = families.insert(sample.family.clone()) && crate::is_full();
            is_whole
                || covered.len() > before
                || is_own_version && (is_first || sample.variant.is_empty())
        }
    });
    accepts(assembler, target, &chosen);
    covered
}

fn accepts(assembler: &Assembler, target: TileTarget, chosen: &[Sample]) {
    let mut refused = Vec::new();
    for batch in chosen.chunks(BATCH) {
        let Err(error) = assemble(assembler, target, batch) else { continue };
        let before = refused.len();
        for sample in batch.chunks(1) {
            let error = assemble(assembler, target, sample).err();
            refused.extend(error.map(|error| format!("{}: {error}", sample[0].name())));
        }
        assert!(refused.len() > before, "kernels failed only together: {error}");
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

pub fn file_names(assembler: &Assembler, version: BytecodeVersion) {
    let module = K::module(|k| {
        // Neither the kernel nor its first operations have a place.
        let source = k.input("32xf32");
        k.at(AWKWARD_FILE, 1234, 5);
        let source = k.value(Op::Floor { source }, "32xf32");
        k.at("", 1, 1);
        let source = k.value(Op::Sin { source }, "32xf32");
        k.at("back\\slash\\", 1, 1);
        let source = k.value(Op::Cos { source }, "32xf32");
        k.at("/other/helper.rs", 77, 9);
        k.keep(source);
        k.next_kernel("no_places");
        k.builder().set_span(None);
    });
    let mut options = Options::default();
    options.line_info = true;
    let bytes = encode(&module.unwrap(), version).unwrap();
    let cubin = assembler.assemble(&bytes, target(assembler, version).arch(), &options).unwrap();
    let text = String::from_utf8_lossy(&cubin);
    for expected in ["my kernel.rs", " _chaud_", "helper.rs"] {
        assert!(text.contains(expected), "the cubin lacks {expected}");
    }
}
