//! The table as a whole, and looking things up in it.

use std::collections::{HashMap, HashSet};

use warptile_ptx::{
    DataType, Effects, Form, Instruction, IsaVersion, Opcode, Operation, ParameterKind, RowId,
    Scope, Semantics, StateSpace, Target, nearest_spellings, spellings,
};
use warptile_target::{Arch, CudaVersion};

fn form(opcode: &str) -> Form {
    Form::find(opcode).unwrap()[0]
}

#[test]
fn every_spelling_finds_itself_and_is_listed_once() {
    let mut count = 0;
    let mut by_modifiers: HashMap<Vec<String>, Vec<String>> = HashMap::new();
    for spelling in spellings(None, None) {
        // A reordering of another spelling would find that one too.
        assert!(Form::find(&spelling).unwrap().iter().all(|form| form.spelling() == spelling));
        let mut words: Vec<String> = spelling.split('.').map(str::to_owned).collect();
        words.sort();
        let alike = by_modifiers.entry(words).or_default();
        assert!(!alike.contains(&spelling), "{spelling}");
        alike.push(spelling);
        count += 1;
    }
    assert!(count >= by_modifiers.len() && by_modifiers.len() > 142_229, "{count}");
}

#[test]
fn every_example_fits_a_form_with_the_same_targets() {
    for form in Form::all().filter(|form| !matches!(form.name(), "ld" | "st")) {
        let example = form.example();
        let built = Instruction::new(&form.spelling(), example.operands()).unwrap();
        assert_eq!(built.form().targets(), form.targets(), "{example}");
    }
}

#[test]
fn modifiers_may_move_but_types_and_spaces_keep_their_order() {
    assert_eq!(form("add.f32.ftz.rn").spelling(), "add.rn.ftz.f32");
    assert_eq!(form("ld.u32.nc.global").spelling(), "ld.global.nc.u32");
    assert_eq!(form("cvt.f32.s32.rn").spelling(), "cvt.rn.f32.s32");
    for wrong in ["cvt.rn.s32.f32", "cp.async.ca.global.shared", "mul.u32.wide", "", ".", "add."] {
        assert!(Form::find(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn every_opcode_has_a_form_and_every_form_knows_its_row() {
    let mut opcodes = HashSet::new();
    for row in RowId::all() {
        for form in row.forms() {
            assert_eq!((form.row(), form.opcode().name()), (row, form.name()));
            opcodes.insert(form.opcode());
        }
    }
    assert_eq!(opcodes, HashSet::from_iter(Opcode::ALL.iter().copied()));
}

#[test]
fn modifiers_are_read_by_kind() {
    let atom = form("atom.u64.shared::cluster.max.cluster.acq_rel");
    assert_eq!((atom.get(), atom.get()), (Some(Semantics::AcqRel), Some(Scope::Cluster)));
    assert_eq!((atom.get(), atom.get()), (Some(StateSpace::SharedCluster), Some(Operation::Max)));
    assert_eq!(atom.get().map(DataType::bits), Some(64));
    let product = form("wgmma.mma_async.sync.aligned.m64n24k32.f32.e4m3.e5m2");
    assert_eq!(product.matrix_shape(), Some([64, 24, 32]));
    assert!(product.each::<DataType>().eq([DataType::F32, DataType::E4m3, DataType::E5m2]));
    let load = form("ld.global.nc.v4.f32");
    assert_eq!((load.number(".v#"), load.has(".nc"), load.has(".n")), (Some(4), true, false));
}

#[test]
fn effects_follow_the_modifiers() {
    use Effects as E;
    for (opcode, effects) in [
        ("fma.rn.f32", E::empty()),
        ("mul.lo.u32", E::empty()),
        ("add.cc.u32", E::CARRY),
        ("ld.global.f32", E::READS),
        ("ld.global.nc.f32", E::READS | E::NON_COHERENT),
        ("st.release.gpu.f32", E::WRITES | E::ORDERS),
        ("shfl.sync.up.b32", E::COLLECTIVE),
        ("griddepcontrol.wait", E::ORDERS | E::GRID_WAIT),
        ("griddepcontrol.launch_dependents", E::ORDERS),
        ("prefetch.tensormap", E::CACHE_HINT),
        ("exit", E::BRANCHES | E::EXITS),
    ] {
        assert_eq!(form(opcode).effects(), effects, "{opcode}");
    }
}

#[test]
fn no_form_with_an_address_or_without_a_result_is_free_of_effects() {
    let kinds = Form::all().filter(|form| !matches!(form.opcode(), Opcode::Ld | Opcode::St));
    for form in kinds.filter(|form| form.effects().is_empty()) {
        let parameters = form.parameters();
        let has_address = parameters.iter().any(|p| matches!(p.kind(), ParameterKind::Bracket(_)));
        assert!(!has_address || form.name().starts_with("createpolicy"), "{form}");
        assert_ne!(parameters[0].access(), warptile_ptx::Access::Read, "{form}");
    }
}

#[test]
fn gates_are_sets_and_versions_may_follow_the_target() {
    let (sm_89, sm_90) = ("sm_89".parse().unwrap(), "sm_90".parse().unwrap());
    assert_eq!(form("wgmma.fence.sync.aligned").targets().to_string(), "sm_90a");
    assert_eq!(
        form("tcgen05.mma.cta_group::1.kind::i8").targets().to_string(),
        "sm_100a or sm_110a"
    );
    let narrow = form("cvt.rn.satfinite.e4m3x2.f32");
    assert_eq!(narrow.targets().to_string(), "sm_89 or later");
    assert_eq!(narrow.version_on(sm_89), "8.1".parse().ok());
    assert_eq!(narrow.version_on(sm_90), "7.8".parse().ok());
    assert_eq!(form("clmad.lo.u64").first_version().to_string(), "9.3");
}

#[test]
fn a_mnemonic_is_whole_words() {
    assert!(spellings(Some("ld"), None).all(|spelling| spelling.starts_with("ld.")));
    assert_eq!(Vec::from_iter(spellings(Some("popc"), None)), ["popc.b32", "popc.b64"]);
    assert_eq!(spellings(Some("wgmma"), "sm_90".parse().ok()).count(), 0);
}

#[test]
fn the_nearest_spelling_mends_one_mistake() {
    for (wrong, right) in [
        ("ld.glboal.f32", "ld.global.f32"),
        ("fam.rn.f32", "fma.rn.f32"),
        ("ADD.s32", "add.s32"),
        ("shfl.down.b32", "shfl.sync.down.b32"),
        ("add.rn.ftz.f64", "add.rn.f64"),
        ("cp.async.comit_group", "cp.async.commit_group"),
        ("mul.u32.wide", "mul.wide.u32"),
    ] {
        let nearest = nearest_spellings(wrong);
        assert!(nearest.iter().any(|spelling| spelling == right), "{wrong}: {nearest:?}");
    }
}

#[test]
fn architectures_and_releases_give_targets_and_versions() {
    assert_eq!(Target::specific(Arch::SM_90).unwrap().to_string(), "sm_90a");
    assert_eq!(Target::portable(Arch::SM_100).unwrap().to_string(), "sm_100");
    assert_eq!(IsaVersion::newest_for(CudaVersion::new(13, 0)), "9.0".parse().ok());
    assert_eq!(IsaVersion::newest_for(CudaVersion::new(14, 0)), Some(IsaVersion::NEWEST));
    for (minor, version) in [(3, ""), (4, "8.4"), (6, "8.5"), (8, "8.7"), (9, "8.8")] {
        assert_eq!(IsaVersion::newest_for(CudaVersion::new(12, minor)), version.parse().ok());
    }
}
