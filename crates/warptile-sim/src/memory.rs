//! The address space, and the bytes behind it.
//!
//! The top 24 bits of a generic address name a region: one of the launch's buffers, a variable of
//! the module, or the window of a state space. Each buffer starts in the middle of its region, so an
//! access before its start or past its end is still known to belong to it.

use std::ops::Range;

use crate::order::Shadow;

const REGION_BITS: u32 = 40;
const MIDDLE: u64 = 1 << (REGION_BITS - 1);

/// The region of the module's first variable. The buffers' regions start at 1.
const FIRST_VARIABLE: usize = 1 << 16;

/// The generic address of each state space's address 0, and of the first function.
pub(crate) const SHARED_WINDOW: u64 = 0xF0_0000 << REGION_BITS;
pub(crate) const LOCAL_WINDOW: u64 = 0xF1_0000 << REGION_BITS;
pub(crate) const PARAM_WINDOW: u64 = 0xF2_0000 << REGION_BITS;
pub(crate) const FUNCTION_WINDOW: u64 = 0xF3_0000 << REGION_BITS;

/// A shared address has its block's rank in the cluster above this many bits, as on a GPU.
pub(crate) const RANK_SHIFT: u32 = 24;
/// The shared address of a block's first byte. A GPU reserves what lies below.
pub(crate) const SHARED_START: u64 = 1024;

/// Global memory that a launch is given.
#[derive(Debug)]
pub enum Buffer<'a> {
    /// A write to it is reported. Its reads cannot race, so they are not recorded.
    ReadOnly(&'a [u8]),
    /// The kernel may read and write it.
    Writable(&'a mut [u8]),
}

/// The values of a module's variables, which last from one launch of a [`Program`](crate::Program)
/// to the next.
#[derive(Clone, Debug, Default)]
pub struct Globals(pub(crate) Vec<Vec<u8>>);

/// The address of byte `offset` of the launch's buffer number `buffer`.
pub fn address(buffer: usize, offset: usize) -> u64 {
    (((buffer as u64 + 1) << REGION_BITS) + MIDDLE).wrapping_add(offset as u64)
}

/// The address of the module's variable number `index`.
pub(crate) fn variable_address(index: usize) -> u64 {
    address(FIRST_VARIABLE - 1 + index, 0)
}

/// The window that holds a generic `address`, and the offset in it.
pub(crate) fn split_window(address: u64) -> (u64, u64) {
    (address >> REGION_BITS << REGION_BITS, address & ((1 << REGION_BITS) - 1))
}

/// The little-endian number in up to 8 `bytes`.
#[inline]
pub(crate) fn word(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

/// A buffer, a variable, or what `malloc` gave.
pub(crate) struct Region<'a> {
    pub name: String,
    pub contents: Contents<'a>,
    pub shadow: Shadow,
    /// The bytes that its reads and its writes span, each with the first such instruction.
    pub touched: [Option<(Range<usize>, u32)>; 2],
}

pub(crate) enum Contents<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
    Heap(Vec<u8>),
}

impl<'a> Region<'a> {
    pub fn new(name: String, contents: Contents<'a>) -> Region<'a> {
        Region { name, contents, shadow: Shadow::default(), touched: [None, None] }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.contents {
            Contents::ReadOnly(bytes) => bytes,
            Contents::Writable(bytes) => bytes,
            Contents::Heap(bytes) => bytes,
        }
    }

    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.contents {
            Contents::ReadOnly(_) => None,
            Contents::Writable(bytes) => Some(bytes),
            Contents::Heap(bytes) => Some(bytes),
        }
    }
}

/// Global and constant memory: the launch's buffers, the module's variables, and then the heap.
pub(crate) struct Global<'a> {
    pub regions: Vec<Region<'a>>,
    pub buffers: usize,
    /// What `malloc` has given, and `free` has not taken back.
    pub heap_bytes: u64,
}

impl Global<'_> {
    /// The region that `address` belongs to, and its distance from that region's first byte.
    pub fn find(&self, address: u64) -> Option<(usize, i64)> {
        let number = (address >> REGION_BITS) as usize;
        let index = match number.checked_sub(FIRST_VARIABLE) {
            Some(variable) => Some(self.buffers + variable).filter(|it| *it < self.regions.len()),
            None => number.checked_sub(1).filter(|it| *it < self.buffers),
        };
        Some((index?, split_window(address).1 as i64 - MIDDLE as i64))
    }
}

/// Shared or local memory, which starts uninitialised.
#[derive(Clone, Default)]
pub(crate) struct Scratch {
    pub bytes: Vec<u8>,
    is_written: Vec<bool>,
}

impl Scratch {
    /// Makes it `length` bytes long. What it gains is uninitialised.
    pub fn resize(&mut self, length: usize) {
        self.bytes.resize(length, 0);
        self.is_written.resize(length, false);
    }

    /// Whether none of `range` holds a value. A word with only some bytes written may be padding.
    #[inline]
    pub fn is_undefined(&self, range: Range<usize>) -> bool {
        self.is_written[range].iter().all(|it| !it)
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8], is_defined: bool) {
        let range = offset..offset + bytes.len();
        self.bytes[range.clone()].copy_from_slice(bytes);
        self.is_written[range].fill(is_defined);
    }
}

/// A checked address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub memory: Memory,
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Memory {
    /// That of a [`Region`].
    Global(usize),
    /// That of the block with this rank in the cluster.
    Shared(usize),
    /// That of this lane of the running warp.
    Local(usize),
    Param,
}

impl Place {
    pub fn plus(self, bytes: usize) -> Place {
        Place { offset: self.offset + bytes, ..self }
    }
}
