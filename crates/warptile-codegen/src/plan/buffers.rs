//! The arrangements of a tile in shared memory that TMA writes and `wgmma` reads.

use crate::layout::{Linear, each_bit, low_bits};

/// The bytes of the widest swizzled row.
pub const ROW_BYTES: u32 = 128;
/// The rows after which a swizzle repeats.
const GROUP_ROWS: u32 = 8;
/// The bytes along K that one `wgmma` reads.
pub const DEPTH_BYTES: u32 = 32;

/// Rows of up to 128 bytes, one after another. A tile with longer rows is cut into such columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Swizzled {
    /// From an index to its byte offset before swizzling.
    pub offsets: Linear,
    /// The bytes of a row, or 0 if the rows are too short or too few to swizzle.
    pub swizzle: u32,
    pub element_bytes: u32,
}

/// How a `wgmma` finds a matrix, apart from its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// Whether its rows run along M or N, and not along K.
    pub is_transposed: bool,
    pub bits: u64,
}

impl Swizzled {
    /// For a tile of `bits` whose rows run along the index bits `inner`.
    pub fn new(bits: u32, element_bytes: u32, inner: u32) -> Swizzled {
        let outer = low_bits(bits) & !inner;
        let row = (element_bytes << inner.count_ones()).min(ROW_BYTES);
        let is_swizzled = row >= DEPTH_BYTES && outer.count_ones() >= GROUP_ROWS.ilog2();
        let in_row = if is_swizzled { (row / element_bytes).ilog2() } else { bits } as usize;
        let order =
            each_bit(inner).take(in_row).chain(each_bit(outer)).chain(each_bit(inner).skip(in_row));
        let places = order.collect::<Linear>().inverse(bits);
        let offsets = places.0.iter().map(|place| place * element_bytes).collect();
        Swizzled { offsets, swizzle: if is_swizzled { row } else { 0 }, element_bytes }
    }

    pub fn bytes(&self) -> u32 {
        self.element_bytes << self.offsets.0.len()
    }

    /// What its address must be a multiple of.
    pub fn alignment(&self) -> u32 {
        (self.swizzle * GROUP_ROWS).max(ROW_BYTES)
    }

    /// From an index to its byte offset. The hardware XORs the bits from 7 up into those from 4 up.
    pub fn map(&self) -> Linear {
        let moved = self.swizzle.saturating_sub(16);
        self.offsets.0.iter().map(|offset| offset ^ (offset >> 3 & moved)).collect()
    }

    /// The same buffer, as the tile that `map` rearranges it into.
    pub fn seen_through(&self, map: &Linear) -> Swizzled {
        Swizzled { offsets: map.then(&self.offsets), ..*self }
    }

    /// The descriptor for one instruction's matrix, from its index bits along M or N and along K.
    pub fn descriptor(&self, across: &[u32], along: &[u32]) -> Option<Descriptor> {
        let (row, group) = (self.swizzle, GROUP_ROWS.ilog2() as usize);
        // The distance from which the offsets of `bits` double, if they do.
        let stride = |bits: &[u32], otherwise: u32| {
            let first = bits.first().map_or(otherwise, |bit| self.offsets.apply(*bit));
            (0..)
                .zip(bits)
                .all(|(nth, bit)| self.offsets.apply(*bit) == first << nth)
                .then_some(first)
        };
        let runs = |bits: &[u32], step: u32| stride(bits, step) == Some(step);
        let is_transposed = !runs(along, self.element_bytes);
        let (dense, rows) = if is_transposed { (across, along) } else { (along, across) };
        let in_row = dense.len().min((row / self.element_bytes).checked_ilog2()? as usize);
        let fits = runs(&dense[..in_row], self.element_bytes) && runs(rows.get(..group)?, row);
        if !fits || is_transposed && (self.element_bytes != 2 || self.element_bytes << in_row < row)
        {
            return None;
        }
        let leading = u64::from(stride(&dense[in_row..], 16)?);
        let between_groups = u64::from(stride(&rows[group..], row * GROUP_ROWS)?);
        let mode = u64::from(8 - row.ilog2());
        Some(Descriptor {
            is_transposed,
            bits: leading >> 4 << 16 | between_groups >> 4 << 32 | mode << 62,
        })
    }
}
