//! The machine code and the variables of a cubin.

use object::elf::{EM_CUDA, FileHeader64, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use crate::Error;

/// Far above any real symbol, even one of C++. It keeps the time to read a file's names linear.
const MAX_NAME_BYTES: usize = 1 << 16;

/// Names, each with its contents.
pub(super) type Named<'a> = Vec<(&'a str, &'a [u8])>;

pub(super) struct Elf<'a> {
    /// Each function's machine code.
    pub code: Named<'a>,
    /// The variables that have initial values.
    pub globals: Named<'a>,
}

fn text(name: object::Result<&[u8]>) -> Option<&str> {
    str::from_utf8(name.ok().filter(|name| name.len() < MAX_NAME_BYTES)?).ok()
}

impl<'a> Elf<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Elf<'a>, Error> {
        let refuse = |reason| Error::NotACubin { reason };
        let header =
            FileHeader64::<LE>::parse(file).map_err(|_| refuse("it is not an ELF file"))?;
        if header.e_machine(LE) != EM_CUDA {
            return Err(refuse("it is an ELF file for another kind of processor"));
        }
        Elf::tables(header, file).ok_or(refuse("its tables are cut short or damaged"))
    }

    fn tables(header: &FileHeader64<LE>, file: &'a [u8]) -> Option<Elf<'a>> {
        let (sections, mut code) = (header.sections(LE, file).ok()?, Named::new());
        for section in sections.iter() {
            if let Some(name) = text(sections.section_name(LE, section))?.strip_prefix(".text.") {
                code.push((name, section.data(LE, file).ok()?));
            }
        }
        // Sections that overlap would have the same code searched many times.
        (code.iter().map(|(_, code)| code.len()).sum::<usize>() <= file.len()).then_some(())?;
        let symbols = sections.symbols(LE, file, SHT_SYMTAB).ok().filter(|it| !it.is_empty())?;
        let globals = symbols.iter().map(|symbol| {
            let contents = || {
                let home = sections.section(SectionIndex(symbol.st_shndx(LE).into())).ok()?;
                let rest = home.data(LE, file).ok()?.get(symbol.st_value(LE).try_into().ok()?..)?;
                rest.get(..symbol.st_size(LE).try_into().ok()?)
            };
            Some((text(symbols.symbol_name(LE, symbol))?, contents().unwrap_or_default()))
        });
        Some(Elf { code, globals: globals.collect::<Option<_>>()? })
    }
}
