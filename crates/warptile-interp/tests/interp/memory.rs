use warptile_dtype::Element;
use warptile_interp::{Arg, Buffer, FailureKind, Options, Origin, Report, run};
use warptile_tile_ir::ScalarType::{F32, I1, I8, I16};
use warptile_tile_ir::{Op, Padding, PartitionViewType, TensorViewType, Type};

use crate::kernel::{K, cut, failure, launch};

const COUNTING: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14];

fn load<T: Element>(
    cut: &PartitionViewType,
    at: &[i64],
    in_bounds: bool,
    memory: &[u8],
) -> Result<Vec<T>, Report> {
    let mut k = K::new();
    let view = k.partition(cut);
    let indices: Vec<_> = at.iter().map(|index| k.scalar(*index)).collect();
    let tile = k.load(view, &indices, in_bounds);
    k.read(tile, &[memory])
}

fn store(cut: &PartitionViewType, at: [i32; 2], buffer: Buffer) -> Result<(), Report> {
    let mut k = K::new();
    let (view, tile) = (k.partition(cut), k.constant(&[2, 2], &[1i8, 2, 3, 4]));
    let indices = at.map(|index| k.scalar(index));
    k.store(tile, view, &indices);
    launch(&k.finish(), [1; 3], &mut [buffer])
}

#[test]
fn loads_follow_strides_and_the_dim_map() {
    let bytes = |cut: &PartitionViewType, at: &[i64]| load::<u8>(cut, at, true, COUNTING).unwrap();
    assert_eq!(bytes(&cut(I8, &[3, 5], &[5, 1], &[2, 2]), &[0, 1]), [2, 3, 7, 8]);
    assert_eq!(bytes(&cut(I8, &[5, 3], &[1, 5], &[2, 2]), &[1, 0]), [2, 7, 3, 8]);
    let cube = cut(I8, &[2, 2, 2], &[8, 4, 2], &[2, 2, 2]);
    assert_eq!(bytes(&cube, &[0; 3]), [0, 2, 4, 6, 8, 10, 12, 14]);
    let mut swapped = cut(I8, &[3, 5], &[5, 1], &[2, 2]);
    swapped.dim_map = vec![1, 0];
    assert_eq!(bytes(&swapped, &[1, 0]), [2, 7, 3, 8]);
    let wide = load::<u16>(&cut(I16, &[2], &[3], &[2]), &[0], true, &COUNTING[1..]);
    assert_eq!(wide.unwrap(), [0x0201, 0x0807]);
}

#[test]
fn the_edge_is_padded_or_undefined() {
    let mut ragged = cut(I8, &[3, 5], &[5, 1], &[2, 2]);
    let undefined = FailureKind::Undefined { origin: Origin::Padding, usage: "stored" };
    assert_eq!(failure(load::<u8>(&ragged, &[1, 2], false, COUNTING)), (undefined, vec![1]));
    ragged.padding = Some(Padding::Zero);
    assert_eq!(load::<u8>(&ragged, &[0, 2], false, COUNTING).unwrap(), [4, 0, 9, 0]);

    let (mut floats, one) = (cut(F32, &[1], &[1], &[2]), 1f32.to_le_bytes());
    floats.padding = Some(Padding::NegInf);
    assert_eq!(load::<f32>(&floats, &[0], false, &one).unwrap(), [1.0, f32::NEG_INFINITY]);
}

#[test]
fn any_nonzero_byte_loads_as_true_and_stores_as_one() {
    let mut k = K::new();
    let bits = cut(I1, &[4], &[1], &[4]);
    let (from, to, zero) = (k.partition(&bits), k.partition(&bits), k.scalar(0));
    let tile = k.load(from, &[zero], false);
    k.store(tile, to, &[zero]);
    let mut output = [9; 4];
    let buffers = &mut [Buffer::ReadOnly(&[0, 1, 2, 255]), Buffer::Writable(&mut output)];
    launch(&k.finish(), [1; 3], buffers).unwrap();
    assert_eq!(output, [0, 1, 1, 1]);
}

#[test]
fn a_store_drops_what_is_past_the_edge() {
    for (strides, expected) in [([3, 1], [0, 0, 1, 0, 0, 3]), ([1, 2], [0, 0, 0, 0, 1, 3])] {
        let mut memory = [0; 6];
        store(&cut(I8, &[2, 3], &strides, &[2, 2]), [0, 1], Buffer::Writable(&mut memory)).unwrap();
        assert_eq!(memory, expected);
    }
}

#[test]
fn a_tile_index_must_name_a_tile() {
    let ragged = cut(I8, &[3, 5], &[5, 1], &[2, 2]);
    let outside = |at| failure(load::<u8>(&ragged, at, false, COUNTING)).0;
    assert_eq!(outside(&[1, 3]), FailureKind::TileIndex { axis: 1, index: 3, count: 3 });
    assert_eq!(outside(&[-1, 0]), FailureKind::TileIndex { axis: 0, index: u64::MAX, count: 2 });
    let stored = store(&ragged, [2, 0], Buffer::Writable(&mut [0; 15]));
    assert_eq!(failure(stored).0, FailureKind::TileIndex { axis: 0, index: 2, count: 2 });
}

#[test]
fn a_promise_to_be_in_bounds_is_held_to() {
    let outcome = load::<u8>(&cut(I8, &[3, 5], &[5, 1], &[2, 2]), &[0, 2], true, COUNTING);
    assert_eq!(failure(outcome), (FailureKind::FalseInBounds { axis: 1 }, vec![0, 1]));
}

#[test]
fn an_access_must_stay_in_its_buffer() {
    let mut whole = cut(I8, &[3, 5], &[5, 1], &[4, 8]);
    whole.padding = Some(Padding::Zero);
    let outside =
        |offset, length| FailureKind::OutOfBounds { memory: "buffer 0".into(), offset, length };
    assert_eq!(load::<u8>(&whole, &[0, 0], false, COUNTING).unwrap()[20], 14);
    for (length, element) in [(14, [2, 4]), (7, [1, 2]), (0, [0, 0])] {
        let expected = outside(length as i128, length);
        let outcome = load::<u8>(&whole, &[0, 0], false, &COUNTING[..length]);
        assert_eq!(failure(outcome), (expected, element.to_vec()));
    }

    let mut short = [0; 3];
    let stored = store(&cut(I8, &[2, 2], &[2, 1], &[2, 2]), [0, 0], Buffer::Writable(&mut short));
    assert_eq!(failure(stored), (outside(3, 3), vec![1, 1]));
    assert_eq!(short, [0; 3]);

    let far = load::<u16>(&cut(I16, &[1 << 62], &[1 << 62], &[1]), &[4], false, COUNTING);
    assert_eq!(failure(far).0, outside(1 << 65, 15));
}

#[test]
fn a_read_only_buffer_takes_no_store() {
    let stored = store(&cut(I8, &[2, 2], &[2, 1], &[2, 2]), [0, 0], Buffer::ReadOnly(&[0; 4]));
    assert_eq!(failure(stored).0, FailureKind::ReadOnly { memory: "buffer 0".into() });
}

#[test]
fn dynamic_sizes_and_strides_must_not_be_negative() {
    let viewing = |size: i32, stride: i32| {
        let mut k = K::new();
        let (base, shape, strides) =
            (k.pointer(I8), [k.scalar(size)].into(), [k.scalar(stride)].into());
        let view = TensorViewType::new(I8, vec![Some(1), None], vec![None, Some(1)]);
        let ty = k.0.intern(Type::TensorView(view));
        k.0.push(Op::MakeTensorView { base, shape, strides }, &[ty]);
        let (args, buffers) =
            ([Arg::Pointer { buffer: 0, offset: 0 }], &mut [Buffer::ReadOnly(&[])]);
        run(&k.finish(), "k", [1; 3], &args, buffers, &Options::default())
    };
    assert_eq!(viewing(0, 0), Ok(()));
    assert_eq!(
        failure(viewing(-1, 1)).0,
        FailureKind::ViewExtent { what: "size", axis: 1, value: -1 }
    );
    assert_eq!(
        failure(viewing(1, -4)).0,
        FailureKind::ViewExtent { what: "stride", axis: 0, value: -4 }
    );
}
