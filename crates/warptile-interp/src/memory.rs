//! Global memory. Every access goes through [`Buffer::bytes`] or [`Buffer::bytes_mut`].

/// Memory that a kernel can point into. Elements are little-endian, and an i1 takes one byte.
///
/// Its start counts as aligned to 256 bytes, as a GPU allocation is.
#[derive(Debug)]
#[non_exhaustive]
pub enum Buffer<'a> {
    /// Memory that the kernel may only load from.
    ReadOnly(&'a [u8]),
    /// Memory that the kernel may also store to.
    Writable(&'a mut [u8]),
}

impl Buffer<'_> {
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Buffer::ReadOnly(bytes) => bytes,
            Buffer::Writable(bytes) => bytes,
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self {
            Buffer::ReadOnly(_) => None,
            Buffer::Writable(bytes) => Some(bytes),
        }
    }
}

/// A pointer's bits: the buffer's number, then the offset in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address(pub u64);

impl Address {
    /// The most that is known to divide the start of a buffer.
    pub const BUFFER_ALIGNMENT: u64 = 256;
    const OFFSET_BITS: u32 = 48;

    pub fn new(buffer: usize, offset: usize) -> Option<Address> {
        let (buffer, offset) = (u64::from(u16::try_from(buffer).ok()?), offset as u64);
        (offset >> Self::OFFSET_BITS == 0).then_some(Address(buffer << Self::OFFSET_BITS | offset))
    }

    pub fn buffer(self) -> usize {
        (self.0 >> Self::OFFSET_BITS) as usize
    }

    pub fn offset(self) -> u64 {
        self.0 & ((1 << Self::OFFSET_BITS) - 1)
    }
}
