//! Integers, tables and sections as bytes.

use byteorder::{ByteOrder, LittleEndian};

use crate::wire::{ALIGNED, PADDING, Section};

#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Unsigned LEB128.
    pub fn uint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// A count, or an index into a table.
    pub fn index(&mut self, value: usize) {
        self.uint(value as u64);
    }

    /// Zigzag LEB128.
    pub fn signed(&mut self, value: i64) {
        self.uint(((value << 1) ^ (value >> 63)).cast_unsigned());
    }

    /// The low `width` bytes of `value`.
    pub fn fixed(&mut self, value: u64, width: usize) {
        let mut bytes = [0; 8];
        LittleEndian::write_u64(&mut bytes, value);
        self.0.extend(&bytes[..width]);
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
        values.for_each(|value| self.fixed(value as u64, width));
    }

    fn align(&mut self, alignment: usize) {
        self.0.resize(self.0.len().next_multiple_of(alignment), PADDING);
    }

    pub fn table(&mut self, offset_width: usize, table: &Table) {
        let mut end = 0;
        let starts = table.0.iter().map(|item| {
            end += item.len();
            end - item.len()
        });
        self.aligned_list(offset_width, starts);
        table.0.iter().for_each(|item| self.0.extend(item));
    }

    pub fn section(&mut self, Section(id, alignment): Section, write: impl FnOnce(&mut Bytes)) {
        let mut payload = Bytes::default();
        write(&mut payload);
        self.byte(id | ALIGNED);
        self.index(payload.0.len());
        self.index(alignment);
        self.align(alignment);
        self.0.append(&mut payload.0);
    }
}

/// Encoded items, each stored once, in order of first use.
#[derive(Default)]
pub struct Table(indexmap::IndexSet<Box<[u8]>, rustc_hash::FxBuildHasher>);

impl Table {
    pub fn intern(&mut self, item: &[u8]) -> usize {
        self.0.get_index_of(item).unwrap_or_else(|| self.0.insert_full(item.into()).0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
