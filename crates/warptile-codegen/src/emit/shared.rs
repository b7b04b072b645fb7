//! Reading and writing tiles in shared memory, with the widest instructions that a buffer allows.

use warptile_dtype::ScalarType;
use warptile_simt::{Op, PtxOperand};

use super::values::stored;
use super::{Emitter, Threads};
use crate::layout::{LANE_BITS, Layout, Linear, each_bit, spanned, union};
use crate::plan::accesses::VECTOR_BYTES;
use crate::scalar::{Code, Elem, TRUE, Word, ZERO, carrier};

/// A tile in shared memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub base: Word,
    /// From an index to its byte offset.
    pub map: Linear,
    /// What each offset is XORed with, and the bits that this may have.
    pub skew: (Word, u32),
}

impl Buffer {
    pub fn new(base: Word, map: Linear) -> Buffer {
        Buffer { base, map, skew: (ZERO, 0) }
    }
}

/// The elements that one instruction moves for each thread.
struct Group {
    /// Their index bits, in the order of the instruction's registers.
    bits: Vec<u32>,
    /// The thread columns of the element whose address each thread gives.
    addresses: Threads,
    /// If it is an `ldmatrix` or an `stmatrix`, the end of its name.
    matrix: Option<String>,
}

impl Group {
    /// `preferred` are the index bits that should tell the matrices of one instruction apart.
    fn new(map: &Linear, size: u32, layout: &Layout, preferred: Option<&[u32]>) -> Group {
        let (lanes, used) = (layout.lanes(), layout.registers | union(layout.threads));
        // Whether `bit` alone sets this bit of the offset.
        let sets = |bit: u32, offset: u32| {
            map.apply(bit) == offset
                && each_bit(used & !bit).all(|other| map.apply(other) & offset == 0)
        };
        let offsets =
            (0..).map(|nth| size << nth).take_while(|offset| (*offset as usize) < VECTOR_BYTES);
        let found =
            offsets.map_while(|offset| each_bit(layout.registers).find(|bit| sets(*bit, offset)));
        let vector: Vec<u32> = found.collect();

        let matrix = |word: &[u32], rows: [u32; 3], suffix: &str| {
            let others = preferred?.iter().copied().chain(each_bit(layout.registers));
            let mut bits = word.to_vec();
            for bit in others.filter(|bit| layout.registers & bit != 0) {
                if !bits.contains(&bit) && bits.len() < word.len() + 2 {
                    bits.push(bit);
                }
            }
            let (matrices, mut addresses) = (&bits[word.len()..], layout.threads);
            let columns = rows.iter().chain(matrices).chain(&[0; 2]);
            addresses[..LANE_BITS].iter_mut().zip(columns).for_each(|(own, column)| *own = *column);
            let name = format!("sync.aligned.m8n8.x{}{suffix}.shared.b16", 1 << matrices.len());
            Some(Group { bits, addresses, matrix: Some(name) })
        };
        let plain = size << vector.len() == 4 && sets(lanes[0], 4) && sets(lanes[1], 8);
        let transposed = size == 2 && (1..4).all(|nth| sets(lanes[nth + 1], 1 << nth));
        let pair = [lanes[0] >> 1]
            .into_iter()
            .chain(each_bit(layout.registers))
            .find(|bit| layout.registers & bit != 0);
        match pair {
            _ if plain => matrix(&vector, [lanes[2], lanes[3], lanes[4]], ""),
            Some(pair) if transposed => matrix(&[pair], [pair, lanes[0], lanes[1]], ".trans"),
            _ => None,
        }
        .unwrap_or(Group { bits: vector, addresses: layout.threads, matrix: None })
    }
}

/// The end of the name of an instruction that moves `count` elements.
pub fn vector_suffix(ty: ScalarType, count: usize) -> String {
    match (ty.bytes() * count, Code::words(ty, count)) {
        (bytes @ ..4, _) => format!("u{}", 8 * bytes),
        (_, 1) => format!("b{}", carrier(ty).bits()),
        (_, words) => format!("v{words}.b{}", carrier(ty).bits()),
    }
}

impl Emitter<'_> {
    /// One register, or a vector of several.
    pub(super) fn data<W: Copy + Into<Word>>(&mut self, words: &[W]) -> PtxOperand {
        if let [only] = words { self.code.register(*only) } else { self.code.vector(words) }
    }

    /// Loads `count` elements where `guard` holds. Elsewhere they are `padding`.
    pub(super) fn load_vector(
        &mut self,
        name: &str,
        ty: ScalarType,
        count: usize,
        address: PtxOperand,
        (guard, padding): (Word, &[Word]),
    ) -> Vec<Elem> {
        let words = match guard {
            TRUE => self.code.declare(carrier(ty), Code::words(ty, count)),
            _ => padding.iter().map(|word| self.code.variable(*word)).collect(),
        };
        let operands = vec![self.data(&words), address];
        self.code.guarded(guard, &format!("{name}.{}", vector_suffix(ty, count)), operands);
        Code::unpack(ty, &words, count)
    }

    pub(super) fn store_vector(
        &mut self,
        name: &str,
        ty: ScalarType,
        elems: &[Elem],
        address: PtxOperand,
        guard: Word,
    ) {
        let words = self.code.pack(ty, elems);
        let operands = vec![address, self.data(&words)];
        self.code.guarded(guard, &format!("{name}.{}", vector_suffix(ty, elems.len())), operands);
    }

    /// The address of an element of a buffer.
    pub(super) fn place(&mut self, buffer: &Buffer, threads: &Threads, index: u32) -> PtxOperand {
        let (columns, offset) =
            (threads.map(|column| buffer.map.apply(column)), buffer.map.apply(index));
        // Where no thread sets a bit, the XOR is an add, which the instruction does for nothing.
        let varying = union(columns) | buffer.skew.1;
        let own = self.code.linear(self.setup.thread, &columns);
        let own = self.code.binary(Op::Xor, own, offset & varying);
        let own = self.code.binary(Op::Xor, own, buffer.skew.0);
        let base = self.code.binary(Op::Add, buffer.base, own);
        self.code.address(base, offset & !varying)
    }

    fn read_group(
        &mut self,
        buffer: &Buffer,
        ty: ScalarType,
        group: &Group,
        first: u32,
    ) -> Vec<(u32, Elem)> {
        let (address, count) = (self.place(buffer, &group.addresses, first), 1 << group.bits.len());
        let elems = match &group.matrix {
            Some(name) => {
                let words = self.code.declare(carrier(stored(ty)), Code::words(stored(ty), count));
                let operands = vec![self.code.vector(&words), address];
                self.code.emit(&format!("ldmatrix.{name}"), operands);
                Code::unpack(stored(ty), &words, count)
            }
            None => self.load_vector("ld.shared", stored(ty), count, address, (TRUE, &[])),
        };
        let indices = spanned(&group.bits).map(|index| first | index);
        indices.zip(elems).map(|(index, elem)| (index, self.restored(elem, ty))).collect()
    }

    /// Reads the element at `index`, and those that one instruction brings with it.
    pub(super) fn read_around(
        &mut self,
        buffer: &Buffer,
        ty: ScalarType,
        layout: &Layout,
        index: u32,
        preferred: &[u32],
    ) -> Vec<(u32, Elem)> {
        let group = Group::new(&buffer.map, ty.bytes() as u32, layout, Some(preferred));
        self.read_group(buffer, ty, &group, index & !union(group.bits.iter().copied()))
    }

    pub(super) fn read(
        &mut self,
        buffer: &Buffer,
        ty: ScalarType,
        layout: &Layout,
    ) -> Vec<(u32, Elem)> {
        let group = Group::new(&buffer.map, ty.bytes() as u32, layout, Some(&[]));
        let firsts = layout.without(union(group.bits.iter().copied())).indices();
        firsts.flat_map(|first| self.read_group(buffer, ty, &group, first)).collect()
    }

    /// Writes the elements that `elem` gives, in the threads whose numbers are `wanted` in the bits of `mask`.
    pub(super) fn write(
        &mut self,
        buffer: &Buffer,
        ty: ScalarType,
        layout: &Layout,
        (mask, wanted): (u32, Word),
        elem: impl Fn(u32) -> Elem,
    ) {
        let own = self.code.binary(Op::And, self.setup.thread, mask);
        let guard = self.code.test(Op::Eq, own, wanted);
        let has_matrices = self.code.arch >= 90 && mask.trailing_zeros() as usize >= LANE_BITS;
        let group = Group::new(&buffer.map, ty.bytes() as u32, layout, has_matrices.then_some(&[]));
        for first in layout.without(union(group.bits.iter().copied())).indices() {
            let elems: Vec<Elem> =
                spanned(&group.bits).map(|index| self.storable(elem(first | index), ty)).collect();
            let address = self.place(buffer, &group.addresses, first);
            match &group.matrix {
                Some(name) => {
                    let words = self.code.pack(stored(ty), &elems);
                    let operands = vec![address, self.code.vector(&words)];
                    self.code.guarded(guard, &format!("stmatrix.{name}"), operands);
                }
                None => self.store_vector("st.shared", stored(ty), &elems, address, guard),
            }
        }
    }

    /// Writes a whole tile, each element by one thread.
    pub(super) fn write_tile(&mut self, buffer: &Buffer, ty: ScalarType, tile: &super::Tile) {
        let copies = tile.layout.copies(self.role.thread_bits);
        self.write(buffer, ty, &tile.layout, (copies, ZERO), |index| tile.at(index));
    }
}
