use warptile_samples::{K, candidates, faulty, nested, structures};
use warptile_target::{Arch, CudaVersion, TileTarget};
use warptile_tile_ir::{Block, Builder, Fault, MAX_NESTING, Op};

#[test]
fn each_op_takes_the_types_and_options_that_the_assembler_does() {
    let mut table = String::new();
    for family in candidates::all().chunk_by(|a, b| a.family == b.family) {
        let accepted = family.iter().filter(|sample| sample.module().is_ok());
        let variants: String = accepted.map(|sample| format!(" {}", sample.variant)).collect();
        table += &format!("{}:{variants}\n", family[0].family);
    }
    insta::assert_snapshot!("accepted", table);
}

#[test]
fn ordinary_structures_are_accepted() {
    for sample in structures::all() {
        assert_eq!(sample.module().err(), None, "{}", sample.name());
    }
}

#[test]
fn each_broken_rule_is_named_at_its_op() {
    for sample in faulty::all() {
        let Err(faults) = sample.module() else { panic!("{} was accepted", sample.name()) };
        let error = faults.first().cause();
        assert_eq!(error.op, sample.family, "{error}");
        assert!(error.to_string().contains(&sample.variant), "{}: {error}", sample.name());
    }
}

#[test]
fn independent_faults_are_all_reported_and_their_users_are_not() {
    let faults = K::module(|k| {
        k.at("a.rs", 3, 1);
        let source = k.constant("100xf32", &[0]);
        k.at("a.rs", 4, 1);
        k.value(Op::AbsF { source }, "128xf32");
        k.at("a.rs", 5, 9);
        k.value(Op::AbsF { source: k.constant("i8", &[0]) }, "i8");
    });
    let faults = faults.unwrap_err();
    let shown: Vec<String> =
        faults.all().iter().map(|fault| format!("{}: {fault}", fault.span().unwrap())).collect();
    assert_eq!(
        shown,
        [
            "a.rs:3:1: cuda_tile.constant: tile size 100 in shape [100] is not a power of two",
            "a.rs:5:9: cuda_tile.absf: needs one type of f16, bf16, f32 or f64 tile, but has (tile<i8>) -> (tile<i8>)",
        ]
    );
}

#[test]
fn nesting_is_limited() {
    let target = TileTarget::new(Arch::SM_90, CudaVersion::V13_4).unwrap();
    assert_eq!(nested(MAX_NESTING).unwrap().check(target), Ok(()));
    assert_eq!(nested(MAX_NESTING + 1).unwrap_err().first().cause().fault, Fault::TooDeep);
}

#[test]
fn misusing_the_builder_is_a_fault_and_no_panic() {
    let fault = |build: &dyn Fn(&K)| K::module(build).unwrap_err().first().cause().fault.clone();
    let mut other = Builder::new("other");
    let ty = other.intern(warptile_tile_ir::Type::Token);
    let foreign = (0..9).map(|_| other.value(ty)).last().unwrap();

    assert_eq!(fault(&|k| _ = k.value(Op::AbsI { source: foreign }, "i32")), Fault::OutOfScope);
    assert_eq!(fault(&|k| _ = k.builder().push(Op::MakeToken {}, &[ty])), Fault::ForeignId);
    let twice = fault(&|k| {
        let block = k.region(&[], |_| {
            k.constant("i32", &[0]);
            Op::Yield { values: [].into() }
        });
        k.builder().splice([block.ops[0].clone(), block.ops[0].clone()]);
    });
    assert_eq!(twice, Fault::ForeignId);
    let left_open = fault(&|k| k.builder().open(Block::default()));
    assert_eq!(left_open, Fault::Terminator("has a block with no terminator"));
}
