//! NVIDIA's IKET ABI, version 0.5. NVIDIA publishes no specification, so its tools are the judges.

pub(crate) mod cubin;
mod elf;
pub(crate) mod metadata;
pub(crate) mod payload;
pub(crate) mod placeholder;
pub(crate) mod record;
pub(crate) mod schema;
mod sites;

/// The little-endian number of `bytes` bytes at `at`, if `data` reaches that far.
pub(crate) fn number(data: &[u8], at: usize, bytes: usize) -> Option<u64> {
    let field = data.get(at..)?.get(..bytes)?;
    Some(field.iter().rfold(0, |all, byte| all << 8 | u64::from(*byte)))
}
