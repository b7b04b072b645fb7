use warptile_interp::{Arg, Buffer, FailureKind, Options, run};
use warptile_target::{Source, Span};
use warptile_tile_ir::ScalarType::{I8, I16, I32};
use warptile_tile_ir::{Op, Overflow, Predicate};

use crate::kernel::{K, cut, failure, launch};

#[test]
fn every_block_knows_its_place_and_the_grid() {
    let mut k = K::new();
    let (view, int) = (k.partition(&cut(I8, &[1, 3, 2], &[6, 2, 1], &[1; 3])), k.tile::<i32>(&[]));
    let id = k.0.push(Op::GetTileBlockId {}, &[int; 3]);
    let grid = k.0.push(Op::GetNumTileBlocks {}, &[int; 3]);
    let overflow = Overflow::None;
    let row = k.op::<i32>(Op::MulI { overflow, lhs: id.at(1), rhs: grid.at(0) }, &[]);
    let source = k.add(row, id.at(0));
    let source = k.op::<i8>(Op::TruncI { overflow, source }, &[]);
    let tile = k.op::<i8>(Op::Reshape { source }, &[1; 3]);
    let span = Span::new(Source::named("grid.rs"), 12, 5);
    let span_id = k.0.intern_span(span.clone());
    k.0.set_span(Some(span_id));
    k.store(tile, view, &[id.at(2), id.at(1), id.at(0)]);
    let (module, mut memory) = (k.finish(), [9; 6]);

    launch(&module, [2, 0, 1], &mut [Buffer::Writable(&mut memory)]).unwrap();
    assert_eq!(memory, [9; 6]);
    launch(&module, [2, 3, 1], &mut [Buffer::Writable(&mut memory)]).unwrap();
    assert_eq!(memory, [0, 1, 2, 3, 4, 5]);
    let report = launch(&module, [2, 4, 1], &mut [Buffer::Writable(&mut memory)]).unwrap_err();
    assert_eq!((report.cause().block, report.span()), (Some([0, 3, 0]), Some(&span)));
}

#[test]
fn arguments_must_suit_their_parameters() {
    let mut k = K::new();
    let byte = k.tile::<i8>(&[]);
    let (view, index) = (k.partition(&cut(I16, &[2], &[1], &[1])), k.0.arg(byte));
    let tile = k.vector(&[0x0201i16]);
    k.store(tile, view, &[index]);
    let module = k.finish();
    let call = |name, args: &[Arg]| {
        let mut memory = [0; 6];
        run(&module, name, [1; 3], args, &mut [Buffer::Writable(&mut memory)], &Options::default())
            .map(|()| memory)
    };
    let (pointer, one) = (|buffer, offset| Arg::Pointer { buffer, offset }, Arg::Scalar(1));

    assert_eq!(call("k", &[pointer(0, 2), one]).unwrap(), [0, 0, 0, 0, 1, 2]);
    let unknown = FailureKind::UnknownKernel { name: "j".into(), known: vec!["k".into()] };
    assert_eq!(failure(call("j", &[])).0, unknown);
    assert_eq!(failure(call("k", &[one])).0, FailureKind::ArgumentCount { expected: 2, found: 1 });
    for (args, culprit, remedy) in [
        ([one, one], 0, "a pointer"),
        ([pointer(0, 0), pointer(0, 0)], 1, "a number"),
        ([pointer(1, 0), one], 0, "a pointer into one of the launch's buffers"),
        ([pointer(0, 1), one], 0, "an offset that is a multiple of the element's size"),
        ([pointer(0, 0), Arg::Scalar(256)], 1, "no more bits than the type has"),
    ] {
        let (FailureKind::Argument { index, needs, .. }, _) = failure(call("k", &args)) else {
            panic!("{args:?} failed in another way")
        };
        assert_eq!((index, needs), (culprit, remedy));
    }
}

#[test]
fn a_pointer_is_as_aligned_as_its_offset_up_to_256_bytes() {
    for (divisor, offset, holds) in
        [(16, 32, true), (16, 8, false), (256, 0, true), (512, 0, false)]
    {
        let mut k = K::new();
        let source = k.pointer(I32);
        let ty = k.0.type_of(source);
        k.0.push(Op::Assume { predicate: Predicate::DivBy(divisor), source }, &[ty]);
        let buffers = &mut [Buffer::ReadOnly(&[]), Buffer::ReadOnly(&[0; 64])];
        let args = [Arg::Pointer { buffer: 1, offset }];
        let outcome = run(&k.finish(), "k", [1; 3], &args, buffers, &Options::default());
        let assumed = format!("the offset of an address aligned to {divisor} bytes");
        let broken = FailureKind::FalseAssumption { value: offset as i64, assumed };
        assert_eq!(
            outcome.err().map(|report| report.cause().kind.clone()),
            (!holds).then_some(broken)
        );
    }
}

#[test]
fn a_kernel_that_needs_too_much_memory_is_refused_before_it_runs() {
    let with_tiles = |size, are_kept| {
        let mut k = K::new();
        let tiles = Vec::from_iter((0..33).map(|_| k.constant(&[size], &[0i64])));
        tiles.into_iter().filter(|_| are_kept).for_each(|tile| _ = k.add(tile, tile));
        let mut options = Options::default();
        options.memory_limit = 32 << 13;
        run(&k.finish(), "k", [1; 3], &[], &mut [], &options)
    };
    assert_eq!((with_tiles(1 << 9, true), with_tiles(1 << 10, false)), (Ok(()), Ok(())));
    let what = "the kernel's tiles, allocas and globals";
    let expected = FailureKind::TooMuchMemory { what, needed: 34 << 27, limit: 32 << 13 };
    assert_eq!(failure(with_tiles(1 << 24, true)).0, expected);
}
