//! What our verifier and gate accept, the assembler compiles.

use std::collections::BTreeSet;

use warptile_bytecode::{BytecodeVersion, encode};
use warptile_target::{Arch, TileTarget};
use warptile_tile_ir::{Module, Op};
use warptile_toolchain::{Assembler, Error, Options};

use crate::samples::{self, K, Sample};

/// Kernels in one run of the assembler, which is slow to start.
const BATCH: usize = 16;
pub const AWKWARD_FILE: &str = "src/l'été \"chaud\"/my kernel.rs";

fn target(assembler: &Assembler, version: BytecodeVersion) -> TileTarget {
    let target = assembler.target(Arch::SM_90).or_else(|_| assembler.target(Arch::SM_100));
    target.unwrap().with_bytecode(version).unwrap()
}

fn assemble(assembler: &Assembler, target: TileTarget, batch: &[Sample]) -> Result<Vec<u8>, Error> {
    let bytes = encode(&samples::together(batch), target.bytecode()).unwrap();
    assembler.assemble(&bytes, target.arch(), &Options::default())
}

fn op_names(module: &Module) -> Vec<&'static str> {
    let mut names = Vec::new();
    module.kernels()[0].body().walk(&mut |inst| names.push(inst.op.info().name));
    names
}

/// The name in each row of the op table.
fn table_names() -> BTreeSet<&'static str> {
    let rows =
        include_str!("../../../warptile-tile-ir/src/ops/table.rs").lines().filter_map(|line| {
            let (opcode, rest) = line.split_once(" = ")?.1.split_once(" \"")?;
            opcode.parse::<u32>().ok().and(rest.split('"').next())
        });
    rows.collect()
}

pub fn every_op(assembler: &Assembler, version: BytecodeVersion) {
    every_op_on(assembler, target(assembler, version));
    if crate::is_full() && BytecodeVersion::ALL.last() == Some(&version) {
        for arch in [Arch::SM_80, Arch::SM_100, Arch::SM_120] {
            every_op_on(assembler, assembler.target(arch).unwrap());
        }
    }
}

fn every_op_on(assembler: &Assembler, target: TileTarget) {
    let (mut chosen, mut covered) = (samples::valid(), BTreeSet::new());
    chosen.retain(|sample| {
        let (module, before) = (sample.module().unwrap(), covered.len());
        module.check(target).is_ok() && {
            covered.extend(op_names(&module));
            crate::is_full() || covered.len() > before || sample.variant.is_empty()
        }
    });
    assert_eq!(covered, table_names(), "each operation needs a sample");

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
