//! The header, and where each section lies.

use warptile_target::{BytecodeVersion, CudaVersion};

use super::reader::{Reader, Table};
use super::{Damage, DecodeError, Result};
use crate::wire::{ALIGNED, END_OF_FILE, MAGIC, Section};

pub struct Container<'a> {
    pub version: BytecodeVersion,
    /// By id.
    sections: [Option<Reader<'a>>; Section::PRODUCER.0 as usize + 1],
    pub length: usize,
}

impl<'a> Container<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut file = Reader::new(bytes);
        if !bytes.iter().zip(MAGIC).all(|(byte, magic)| byte == magic) {
            return Err(file.error(Damage::Magic));
        }
        file.take(MAGIC.len())?;
        let start = file;
        let release = CudaVersion::new(file.byte()?.into(), file.byte()?.into());
        let version = BytecodeVersion::from_release(release)
            .ok_or_else(|| start.error(Damage::Version(release)))?;
        let tag = file.take(2)?;
        if tag.rest() != [0, 0] {
            return Err(tag.error(Damage::Unsupported("files marked as preview content")));
        }

        let mut sections = [None; _];
        loop {
            let (start, id) = (file, file.byte()?);
            if id == END_OF_FILE {
                if !file.rest().is_empty() {
                    return Err(file.error(Damage::Trailing { what: "the file" }));
                }
                return Ok(Container { version, sections, length: bytes.len() });
            }
            let (1.., Some(slot @ None)) =
                (id & !ALIGNED, sections.get_mut(usize::from(id & !ALIGNED)))
            else {
                let what = "id for a further section";
                return Err(start.error(Damage::Invalid { what, value: id.into() }));
            };
            let length = file.number("length")?;
            if id & ALIGNED != 0 {
                let alignment = file.code("alignment", |n| n.is_power_of_two().then_some(n))?;
                file.align(0, alignment)?;
            }
            *slot = Some(file.take(length)?);
        }
    }

    pub fn section(&self, Section(id, _): Section) -> Option<Reader<'a>> {
        self.sections[usize::from(id)]
    }

    pub fn required(&self, section: Section, name: &'static str) -> Result<Reader<'a>> {
        let missing = || DecodeError::new(self.length - 1, Damage::MissingSection(name));
        self.section(section).ok_or_else(missing)
    }

    /// A section that is one table, whose offsets are as wide as it is aligned.
    pub fn table(&self, section: Section) -> Result<Table<'a>> {
        let read = |payload: Reader<'a>| Table::read(payload, payload.offset(), section.1);
        self.section(section).map_or(Ok(Table::default()), read)
    }
}
