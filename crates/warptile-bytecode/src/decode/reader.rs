//! Integers, lists and tables from untrusted bytes. Nothing here allocates.

use byteorder::{ByteOrder, LittleEndian};

use super::{Damage, DecodeError, Result};
use crate::wire::PADDING;

/// A stretch of the file, and where it lies in it.
#[derive(Clone, Copy, Default)]
pub struct Reader<'a> {
    rest: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Reader { rest: file, offset: 0 }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// `damage`, at the next byte.
    #[cold]
    pub fn error(&self, damage: Damage) -> DecodeError {
        DecodeError::new(self.offset, damage)
    }

    /// Refuses anything that follows the end of `what`, but for the padding that some writers add.
    pub fn finish(&self, what: &'static str) -> Result<()> {
        let is_padding = self.rest.len() < 8 && self.rest.iter().all(|byte| *byte == PADDING);
        if is_padding { Ok(()) } else { Err(self.error(Damage::Trailing { what })) }
    }

    /// The next `length` bytes.
    pub fn take(&mut self, length: usize) -> Result<Reader<'a>> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return Err(self.error(Damage::Truncated { needed: length, left: self.rest.len() }));
        };
        let taken = Reader { rest: taken, offset: self.offset };
        *self = Reader { rest, offset: self.offset + length };
        Ok(taken)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?.rest[0])
    }

    /// Unsigned LEB128.
    pub fn uint(&mut self) -> Result<u64> {
        let (start, mut value) = (*self, 0);
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            if shift == 63 && byte > 1 {
                break;
            }
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(start.error(Damage::Overlong))
    }

    /// Zigzag LEB128.
    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.uint()?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    /// An integer, as whatever `meaning` finds that it stands for.
    pub fn code<T>(
        &mut self,
        what: &'static str,
        meaning: impl FnOnce(usize) -> Option<T>,
    ) -> Result<T> {
        let (start, value) = (*self, self.uint()?);
        let known = usize::try_from(value).ok().and_then(meaning);
        known.ok_or_else(|| start.error(Damage::Invalid { what, value: value.into() }))
    }

    /// An integer that fits in a `T`.
    pub fn number<T: TryFrom<usize>>(&mut self, what: &'static str) -> Result<T> {
        self.code(what, |value| value.try_into().ok())
    }

    /// Flags of which only the lowest `count` are assigned.
    pub fn flags(&mut self, what: &'static str, count: usize) -> Result<usize> {
        self.code(what, |flags| (flags >> count == 0).then_some(flags))
    }

    pub fn boolean(&mut self, what: &'static str) -> Result<bool> {
        Ok(self.flags(what, 1)? == 1)
    }

    /// The count of items that follow, each of at least `width` bytes.
    pub fn count(&mut self, width: usize) -> Result<usize> {
        let (start, count) = (*self, self.uint()?);
        let left = self.rest.len();
        let fits = usize::try_from(count).ok().filter(|count| *count <= left / width);
        fits.ok_or_else(|| start.error(Damage::Count { count, left }))
    }

    /// The count of items that follow, of which there may be `limit`.
    pub fn limited_count(&mut self, what: &'static str, limit: usize) -> Result<usize> {
        let (start, count) = (*self, self.count(1)?);
        if count > limit { Err(start.error(Damage::Limit { what, limit })) } else { Ok(count) }
    }

    /// A length, then that many bytes.
    pub fn sized(&mut self) -> Result<Reader<'a>> {
        let length = self.number("length")?;
        self.take(length)
    }

    /// Skips to a multiple of `alignment` from the offset `origin`.
    pub fn align(&mut self, origin: usize, alignment: usize) -> Result<()> {
        while !(self.offset - origin).is_multiple_of(alignment) {
            let (start, byte) = (*self, self.byte()?);
            if byte != PADDING {
                return Err(start.error(Damage::Invalid { what: "padding", value: byte.into() }));
            }
        }
        Ok(())
    }

    /// `count` integers of `width` bytes.
    pub fn words(&mut self, count: usize, width: usize) -> Result<Words<'a>> {
        Ok(Words { bytes: self.take(count.saturating_mul(width))?, width })
    }

    /// A count, then that many integers of `width` bytes, aligned from the offset `origin`.
    pub fn aligned_words(&mut self, origin: usize, width: usize) -> Result<Words<'a>> {
        let count = self.count(width)?;
        // Writers differ on whether an empty table at the end of its section is padded.
        if !self.rest.is_empty() {
            self.align(origin, width)?;
        }
        self.words(count, width)
    }
}

/// Integers of one width.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    bytes: Reader<'a>,
    width: usize,
}

impl Default for Words<'_> {
    fn default() -> Self {
        Words { bytes: Reader::default(), width: 1 }
    }
}

impl<'a> Words<'a> {
    pub fn len(self) -> usize {
        self.bytes.rest.len() / self.width
    }

    pub fn get(self, index: usize) -> Option<u64> {
        let bytes = self.bytes.rest.get(index.checked_mul(self.width)?..)?;
        Some(LittleEndian::read_uint(bytes.get(..self.width)?, self.width))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + 'a {
        let read = move |bytes| LittleEndian::read_uint(bytes, self.width);
        self.bytes.rest.chunks_exact(self.width).map(read)
    }

    /// The refusal of integer number `index`, which is no valid `what`.
    #[cold]
    pub fn invalid(self, index: usize, what: &'static str) -> DecodeError {
        let value = self.get(index).unwrap_or_default().into();
        DecodeError::new(self.bytes.offset + index * self.width, Damage::Invalid { what, value })
    }

    /// Whatever `meaning` finds that each stands for.
    pub fn codes<T>(
        self,
        what: &'static str,
        meaning: impl Fn(u64) -> Option<T>,
    ) -> Result<Vec<T>> {
        let known = |(index, word)| meaning(word).ok_or_else(|| self.invalid(index, what));
        self.iter().enumerate().map(known).collect()
    }
}

/// Items that lie back to back, after a list of where each starts.
#[derive(Clone, Copy, Default)]
pub struct Table<'a> {
    starts: Words<'a>,
    items: Reader<'a>,
}

impl<'a> Table<'a> {
    /// Reads the rest of a section that started at the offset `origin`.
    pub fn read(mut section: Reader<'a>, origin: usize, width: usize) -> Result<Table<'a>> {
        let starts = section.aligned_words(origin, width)?;
        let mut previous = 0;
        for (index, start) in starts.iter().enumerate() {
            if start < previous || start > section.rest.len() as u64 {
                return Err(starts.invalid(index, "table offset"));
            }
            previous = start;
        }
        Ok(Table { starts, items: section })
    }

    pub fn len(self) -> usize {
        self.starts.len()
    }

    pub fn get(self, index: usize) -> Option<Reader<'a>> {
        let start = self.starts.get(index)? as usize;
        let end = self.starts.get(index + 1).map_or(self.items.rest.len(), |end| end as usize);
        Some(Reader { rest: &self.items.rest[start..end], offset: self.items.offset + start })
    }
}
