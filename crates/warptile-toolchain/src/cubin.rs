//! Telling a whole cubin from a cut one, which would make the driver read past its end.

use object::LittleEndian as LE;
use object::elf::{ELFCLASS64, ELFMAG, FileHeader64};
use object::read::elf::FileHeader;

/// Whether `file` is an ELF file. The tables of a 64-bit one, which come last, must lie within it.
pub(crate) fn is_whole(file: &[u8]) -> bool {
    let has_tables = |header: &FileHeader64<LE>| {
        header.program_headers(LE, file).is_ok() && header.section_headers(LE, file).is_ok()
    };
    match file.strip_prefix(&ELFMAG) {
        Some([ELFCLASS64, ..]) => FileHeader64::parse(file).is_ok_and(has_tables),
        rest => rest.is_some(),
    }
}
