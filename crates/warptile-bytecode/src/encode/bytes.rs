//! Integers, tables and sections as bytes.

use std::hash::BuildHasher;
use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::wire::{ALIGNED, PADDING, Section};

#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    /// With room for a small kernel, so that writing one seldom moves it.
    pub fn roomy() -> Bytes {
        Bytes(Vec::with_capacity(1000))
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Unsigned LEB128.
    #[inline]
    pub fn uint(&mut self, value: u64) {
        if value < 0x80 { self.byte(value as u8) } else { self.long_uint(value) }
    }

    fn long_uint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// A count, or an index into a table.
    #[inline]
    pub fn index(&mut self, value: usize) {
        self.uint(value as u64);
    }

    /// Zigzag LEB128.
    pub fn signed(&mut self, value: i64) {
        self.uint(((value << 1) ^ (value >> 63)).cast_unsigned());
    }

    /// The low `width` bytes of `value`.
    #[inline]
    pub fn fixed(&mut self, value: u64, width: usize) {
        let mut bytes = [0; 8];
        LittleEndian::write_u64(&mut bytes, value);
        // A copy of fixed length is a single store.
        self.0.extend(&bytes);
        self.0.truncate(self.0.len() - (bytes.len() - width));
    }

    /// A count, then that many integers of `width` bytes.
    pub fn list(&mut self, width: usize, values: impl ExactSizeIterator<Item = u64>) {
        self.index(values.len());
        values.for_each(|value| self.fixed(value, width));
    }

    /// Like [`list`](Self::list), with the integers aligned.
    pub fn aligned_list(&mut self, width: usize, values: impl ExactSizeIterator<Item = usize>) {
        self.index(values.len());
        self.align(width);
        self.0.reserve(values.len() * width + 8);
        values.for_each(|value| self.fixed(value as u64, width));
    }

    fn align(&mut self, alignment: usize) {
        self.0.resize(self.0.len().next_multiple_of(alignment), PADDING);
    }

    pub fn table(&mut self, offset_width: usize, table: &Table) {
        self.aligned_list(offset_width, table.starts.iter().copied());
        self.0.extend(&table.bytes);
    }

    pub fn section(&mut self, Section(id, alignment): Section, write: &mut dyn FnMut(&mut Bytes)) {
        let mut payload = Bytes::roomy();
        write(&mut payload);
        self.byte(if alignment > 1 { id | ALIGNED } else { id });
        self.index(payload.0.len());
        if alignment > 1 {
            self.index(alignment);
            self.align(alignment);
        }
        self.0.append(&mut payload.0);
    }
}

/// Encoded items, back to back in order of first use.
pub struct Table {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// The index of each interned item, and where it lies in `bytes`.
    interned: HashTable<(usize, Range<usize>)>,
}

impl Default for Table {
    /// With room for a small kernel's items.
    fn default() -> Table {
        Table {
            bytes: Bytes::roomy().0,
            starts: Vec::with_capacity(120),
            interned: HashTable::with_capacity(28),
        }
    }
}

impl Table {
    /// The index of `item`, which is stored once.
    pub fn intern(&mut self, item: &[u8]) -> usize {
        let hash = FxBuildHasher.hash_one(item);
        if let Some((index, _)) =
            self.interned.find(hash, |(_, at)| self.bytes[at.clone()] == *item)
        {
            return *index;
        }
        let index = self.push(item);
        let entry = (index, self.starts[index]..self.bytes.len());
        self.interned
            .insert_unique(hash, entry, |(_, at)| FxBuildHasher.hash_one(&self.bytes[at.clone()]));
        index
    }

    /// The index of `item`, which the caller knows to be new.
    pub fn push(&mut self, item: &[u8]) -> usize {
        self.starts.push(self.bytes.len());
        self.bytes.extend(item);
        self.starts.len() - 1
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }
}
