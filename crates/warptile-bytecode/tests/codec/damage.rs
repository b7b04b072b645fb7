//! Files made byte by byte, each wrong in one way.

use warptile_bytecode::{Damage, DecodeError, decode};

fn uint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&uint(bytes.len()), bytes].concat()
}

/// Fewer than 128 items, after `before` bytes of their section.
fn table(before: usize, width: usize, items: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = vec![items.len() as u8];
    bytes.resize((before + 1).next_multiple_of(width) - before, 0xCB);
    for place in 0..items.len() {
        bytes.extend(&items[..place].concat().len().to_le_bytes()[..width]);
    }
    [bytes, items.concat()].concat()
}

/// A 13.4 file with one kernel, whose parameter is a `tile<i1>`.
struct File {
    strings: Vec<Vec<u8>>,
    /// 0 i1, 1 tile<i1>, 2 the signature, 3 token.
    types: Vec<Vec<u8>>,
    constants: Vec<Vec<u8>>,
    debug: Vec<Vec<u8>>,
    hints: Vec<u8>,
    body: Vec<u8>,
}

const RETURN: &[u8] = &[92, 0, 0];
/// The offset of a short body in a file with no hints.
const BODY: usize = 20;

fn file(body: &[&[u8]]) -> File {
    let types = vec![vec![0], vec![13, 0, 0], vec![16, 1, 1, 0], vec![17]];
    let (constants, debug, hints) = Default::default();
    File { strings: vec![b"k".into()], types, constants, debug, hints, body: body.concat() }
}

impl File {
    fn bytes(&self) -> Vec<u8> {
        let flags = if self.hints.is_empty() { 2 } else { 6 };
        let sections = [
            (2, [&[1, 0, 2, flags, 0], &*self.hints, &sized(&self.body)].concat()),
            (3, [&[0, 0xCB, 0xCB, 0xCB, 0, 0xCB, 0xCB, 0xCB], &*table(8, 4, &self.debug)].concat()),
            (4, table(0, 8, &self.constants)),
            (5, table(0, 4, &self.types)),
            (1, table(0, 4, &self.strings)),
        ];
        let sections = sections.map(|(id, payload)| [vec![id], sized(&payload)].concat());
        [b"\x7fTileIR\0\x0d\x04\0\0", &*sections.concat(), &[0]].concat()
    }

    /// The first error, which must come on a small stack and in little memory.
    fn error(&self) -> DecodeError {
        let bytes = self.bytes();
        let read = move || {
            let mut error = None;
            let used = allocation_counter::measure(|| error = decode(&bytes).err());
            assert!(used.bytes_max < 100 << 20, "{used:?}");
            error.unwrap().first().cause().clone()
        };
        std::thread::Builder::new().stack_size(2 << 20).spawn(read).unwrap().join().unwrap()
    }

    #[track_caller]
    fn exceeds(&self, limited: &str) {
        let error = self.error();
        assert!(
            matches!(error.damage(), Damage::Limit { what, .. } if what.contains(limited)),
            "{error}"
        );
    }

    /// Adds type 4, a tile of `i1` of this shape.
    fn with_tile(mut self, shape: &[u64]) -> File {
        let sizes = shape.iter().flat_map(|size| size.to_le_bytes()).collect();
        self.types.push([vec![13, 0], uint(shape.len()), sizes].concat());
        self
    }
}

#[test]
fn errors_give_the_offset_and_the_cause() {
    assert!(decode(&file(&[RETURN]).bytes()).is_ok());
    let cases: [(&[u8], usize, &str); 8] = [
        (&[30], 0, "30 is not a valid opcode"),
        (&[68, 9], 1, "9 is not a valid type index"),
        (&[68, 0], 1, "0 is not a valid index of a value's type"),
        (&[1, 1, 1], 2, "1 is not a valid number of a value in scope"),
        (&[3, 1, 4, 0, 0], 2, "4 is not a valid Overflow"),
        (
            &[60, 0xFF, 0xFF, 0xFF, 0xFF, 7],
            1,
            "a count of 2147483647 does not fit in the 3 bytes that follow",
        ),
        (&[0xFF; 11], 0, "an integer runs past 64 bits"),
        (
            &[125],
            0,
            "cuda_tile.multimem_store_view_tko requires Tile IR 13.5 or newer; the file is Tile IR 13.4",
        ),
    ];
    for (op, offset, message) in cases {
        let expected = format!("at byte {}: {message}", BODY + offset);
        assert_eq!(file(&[op, RETURN]).error().to_string(), expected);
    }
}

#[test]
fn the_container_is_checked() {
    let damage = |edit: fn(&mut Vec<u8>)| {
        let mut bytes = file(&[RETURN]).bytes();
        edit(&mut bytes);
        decode(&bytes).unwrap_err().to_string()
    };
    assert_eq!(damage(|it| it[1] = b'E'), "at byte 0: this is not Tile IR bytecode");
    assert_eq!(
        damage(|it| it[9] = 6),
        "at byte 8: Tile IR 13.6 is not a version that warptile reads"
    );
    assert_eq!(damage(|it| it[12] = 9), "at byte 12: 9 is not a valid id for a further section");
    assert!(damage(|it| it.push(0)).ends_with("bytes follow the end of the file"));
    let latin = File { strings: vec![vec![b'k', 0xE9]], ..file(&[RETURN]) };
    assert_eq!(
        (latin.error().offset(), latin.error().damage()),
        (latin.bytes().len() - 2, &Damage::Utf8)
    );
}

#[test]
fn each_fault_of_the_verifier_has_its_offset() {
    let float_abs_of_i1 = &[0, 1, 0];
    let errors = decode(&file(&[float_abs_of_i1, &[68, 3], float_abs_of_i1, RETURN]).bytes());
    let offsets: Vec<_> = errors.unwrap_err().all().iter().map(|it| it.cause().offset()).collect();
    assert_eq!(offsets, [BODY, BODY + 5]);
}

#[test]
fn a_flood_of_faults_is_cut_short() {
    let flood = file(&[&[0, 4, 0].repeat(100_000), RETURN]).with_tile(&[1; 64]);
    assert!(matches!(flood.error().damage(), Damage::Unverified(_)));
    assert!(decode(&flood.bytes()).unwrap_err().all().len() <= 100);
}

#[test]
fn regions_nest_to_the_limit_and_no_further() {
    let (open, close) = ([50, 0, 0, 2, 1, 0, 2], [109, 0, 0, 1, 0, 1, 109, 0, 0]);
    let nest = |depth| file(&[&open.repeat(depth), &[68, 3], &close.repeat(depth), RETURN]);
    assert!(warptile_samples::laws::bytecode(&nest(256).bytes()));
    nest(257).exceeds("nesting of regions");
    nest(100_000).exceeds("nesting of regions");
}

#[test]
fn deep_attributes_long_shapes_and_cycles_are_refused() {
    let hints = [&[11, 1, 0, 10, 1, 0], &*[6, 1].repeat(100_000), &[3, 1]].concat();
    File { hints, ..file(&[RETURN]) }.exceeds("nesting of attributes");
    file(&[&[58, 4], RETURN]).with_tile(&[1; 65]).exceeds("rank");
    File { debug: vec![vec![6, 1, 1]], ..file(&[RETURN]) }.exceeds("forward references");
    let mut own_element = file(&[RETURN]);
    own_element.types[1] = vec![13, 1, 0];
    assert!(own_element.error().to_string().ends_with("1 is not a valid index of an element type"));
}

#[test]
fn one_large_item_used_many_times_is_refused() {
    let constants = |bytes| vec![sized(&vec![0x5A; bytes])];
    let reused = file(&[&[16, 4, 0].repeat(100_000), RETURN]).with_tile(&[1 << 19]);
    File { constants: constants(1 << 16), ..reused }.exceeds("counted at each use");
    let packed = file(&[&[16, 4, 0], RETURN]).with_tile(&[1 << 24]);
    File { constants: constants(1 << 21), ..packed }.exceeds("counted at each use");
    let mut asserts = file(&[&[5, 1, 0].repeat(100_000), RETURN]);
    asserts.strings.push(vec![b'a'; 1 << 20]);
    asserts.exceeds("counted at each use");
}
