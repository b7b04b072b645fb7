//! A kernel's arguments.

use std::ffi::c_void;
use std::ptr;

use crate::{Access, Buffer, Error, TensorMap};

/// One argument of a launch. Any integer or float converts into one of its own size.
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a> {
    /// The value, unless the kind holds it. CUDA's hosts are little-endian, so low bytes come first.
    word: u64,
    kind: Kind<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    Bits,
    Number(u8),
    Bytes(&'a [u8]),
    Address(&'a Buffer, Access),
    Map(&'a TensorMap, Access),
}

impl<'a> Arg<'a> {
    /// A number's zero-extended bits, for a parameter of up to 8 bytes that can hold them.
    #[inline]
    pub fn bits(word: u64) -> Arg<'a> {
        Arg { word, kind: Kind::Bits }
    }

    /// The bytes of a parameter of any size, such as a struct. They need no alignment.
    #[inline]
    pub fn bytes(bytes: &'a [u8]) -> Arg<'a> {
        Arg { word: 0, kind: Kind::Bytes(bytes) }
    }

    /// A pointer to the start of a buffer that the kernel only reads.
    #[inline]
    pub fn read(buffer: &'a Buffer) -> Arg<'a> {
        Arg::buffer(buffer, 0, Access::Read)
    }

    /// A pointer to the start of a buffer that the kernel writes, and may read.
    #[inline]
    pub fn write(buffer: &'a Buffer) -> Arg<'a> {
        Arg::buffer(buffer, 0, Access::Write)
    }

    /// A pointer to byte `offset` of a buffer, which may be its end.
    #[inline]
    pub fn buffer(buffer: &'a Buffer, offset: usize, access: Access) -> Arg<'a> {
        let word = buffer.address().wrapping_add(offset as u64);
        Arg { word, kind: Kind::Address(buffer, access) }
    }

    /// A tensor map by value, through which the kernel does `access` to the map's buffer.
    #[inline]
    pub fn tensor_map(map: &'a TensorMap, access: Access) -> Arg<'a> {
        Arg { word: 0, kind: Kind::Map(map, access) }
    }

    #[inline]
    pub(crate) fn uses(&self) -> Option<(&'a Buffer, Access)> {
        match self.kind {
            Kind::Address(buffer, access) => Some((buffer, access)),
            Kind::Map(map, access) => Some((map.buffer(), access)),
            Kind::Bits | Kind::Number(_) | Kind::Bytes(_) => None,
        }
    }

    /// Where the driver is to read it.
    #[inline]
    pub(crate) fn start(&self) -> *const c_void {
        let start = match self.kind {
            Kind::Bytes(bytes) => bytes.as_ptr(),
            Kind::Map(map, _) => map.as_bytes().as_ptr(),
            _ => ptr::from_ref(&self.word).cast(),
        };
        start.cast()
    }

    /// Its size as a parameter of `declared` bytes.
    #[inline]
    pub(crate) fn size(&self, declared: usize) -> usize {
        match self.kind {
            Kind::Bits if declared >= 8 => 8,
            Kind::Bits if self.word >> (8 * declared) == 0 => declared,
            Kind::Bits => self.word.ilog2() as usize / 8 + 1,
            Kind::Number(size) => size.into(),
            Kind::Bytes(bytes) => bytes.len(),
            Kind::Address(..) => 8,
            Kind::Map(map, _) => map.as_bytes().len(),
        }
    }

    #[inline]
    pub(crate) fn require_in_bounds(&self) -> Result<(), Error> {
        let Kind::Address(buffer, _) = self.kind else { return Ok(()) };
        buffer.locate(self.word.wrapping_sub(buffer.address()) as usize, 0).map(drop)
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl From<$type> for Arg<'_> {
            #[inline]
            fn from(number: $type) -> Self {
                let mut word = [0; 8];
                word[..size_of::<$type>()].copy_from_slice(&number.to_le_bytes());
                Arg { word: u64::from_le_bytes(word), kind: Kind::Number(size_of::<$type>() as u8) }
            }
        }
    )*};
}
numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
