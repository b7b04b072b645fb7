//! Telling a whole cubin from a cut one, which would make the driver read past its end.

/// Whether `file` is an ELF file whose tables, which come last, lie within it.
pub(crate) fn is_whole(file: &[u8]) -> bool {
    const ELF: &[u8] = b"\x7fELF";
    const LITTLE_64: &[u8] = b"\x7fELF\x02";
    let number = |at: usize, bytes: usize| {
        Some(file.get(at..at + bytes)?.iter().rfold(0, |all, byte| all << 8 | u64::from(*byte)))
    };
    // The header has each table's offset at `start`, and its row size and count at `rows`.
    let fits = |(start, rows): (usize, usize)| {
        let end = || number(start, 8)?.checked_add(number(rows, 2)? * number(rows + 2, 2)?);
        end().is_some_and(|end| end <= file.len() as u64)
    };
    if file.starts_with(LITTLE_64) {
        [(32, 54), (40, 58)].into_iter().all(fits)
    } else {
        file.starts_with(ELF)
    }
}
