//! Owned regions, scatters, computed indices, library operations and tensor copies, against plain Rust.

mod copies;
mod examples;
mod loads;
mod operations;
mod syntax;
mod writes;

use crate::Case;

pub fn cases() -> Vec<Case> {
    [copies::cases, examples::cases, loads::cases, operations::cases, syntax::cases, writes::cases]
        .iter()
        .flat_map(|cases| cases())
        .collect()
}
