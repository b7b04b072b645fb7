//! The two tables of a cubin that matter here. Every launch of a profiled program links this, so it
//! does without a general reader.

use super::number;
use crate::Error;

const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
const MACHINE_CUDA: u64 = 190;
const SYMBOL_TABLE: u64 = 2;
const NO_CONTENTS: u64 = 8;

/// Far above any real symbol, even one of C++. It keeps a file's names linear in its size.
const MAX_NAME_BYTES: usize = 1 << 16;

struct Section<'a> {
    name: u64,
    kind: u64,
    link: u64,
    contents: &'a [u8],
}

/// Names, each with its contents.
pub(super) type Named<'a> = Vec<(&'a str, &'a [u8])>;

pub(super) struct Elf<'a> {
    /// Each function's machine code.
    pub code: Named<'a>,
    /// The variables that have initial values.
    pub globals: Named<'a>,
}

fn part(data: &[u8], at: u64, length: u64) -> Option<&[u8]> {
    data.get(usize::try_from(at).ok()?..)?.get(..usize::try_from(length).ok()?)
}

fn text<'a>(table: &Section<'a>, at: u64) -> Option<&'a str> {
    let rest = table.contents.get(at as usize..)?;
    let length = rest.iter().take(MAX_NAME_BYTES).position(|byte| *byte == 0)?;
    str::from_utf8(&rest[..length]).ok()
}

impl<'a> Elf<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Elf<'a>, Error> {
        let refuse = |reason| Error::NotACubin { reason };
        if !file.starts_with(b"\x7fELF") {
            return Err(refuse("it is not an ELF file"));
        }
        if number(file, 18, 2).is_some_and(|machine| machine != MACHINE_CUDA) {
            return Err(refuse("it is an ELF file for another kind of processor"));
        }
        Elf::tables(file).ok_or(refuse("its tables are cut short or damaged"))
    }

    fn tables(file: &'a [u8]) -> Option<Elf<'a>> {
        let table = part(file, number(file, 40, 8)?, number(file, 60, 2)? * SECTION_BYTES as u64)?;
        let section = |row: &[u8]| {
            let (kind, at, size) = (number(row, 4, 4)?, number(row, 24, 8)?, number(row, 32, 8)?);
            // NVIDIA has kinds of its own that take no room in the file.
            let is_stored = kind != NO_CONTENTS && kind < 0x7000_0000;
            let contents = if is_stored { part(file, at, size)? } else { &[] };
            Some(Section { name: number(row, 0, 4)?, kind, link: number(row, 40, 4)?, contents })
        };
        let sections = table.chunks(SECTION_BYTES).map(section).collect::<Option<Vec<_>>>()?;
        let names = sections.get(number(file, 62, 2)? as usize)?;
        let mut elf = Elf { code: Vec::new(), globals: Vec::new() };
        for section in &sections {
            let function = text(names, section.name)?.strip_prefix(".text.");
            elf.code.extend(function.map(|name| (name, section.contents)));
        }
        (elf.code.iter().map(|(_, code)| code.len()).sum::<usize>() <= file.len()).then_some(())?;
        let symbols = sections.iter().find(|section| section.kind == SYMBOL_TABLE)?;
        for row in symbols.contents.chunks(SYMBOL_BYTES) {
            let name = text(sections.get(symbols.link as usize)?, number(row, 0, 4)?)?;
            let (at, size) = (number(row, 8, 8)?, number(row, 16, 8)?);
            let home = sections.get(number(row, 6, 2)? as usize);
            elf.globals
                .push((name, home.and_then(|home| part(home.contents, at, size)).unwrap_or(&[])));
        }
        Some(elf)
    }
}
