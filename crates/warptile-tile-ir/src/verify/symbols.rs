//! Rules for names and globals.

use super::{Fault, Verdict, attributes, option};
use crate::{Global, Module};

/// Names go into PTX as they are.
pub(super) fn name(name: &str, is_new: bool) -> Verdict {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c));
    let is_reserved = matches!(name, "_" | "WARP_SZ");
    if starts_well && is_plain && is_new && !is_reserved {
        Ok(())
    } else {
        Err(Fault::Name(name.to_owned()).into())
    }
}

pub(super) fn global(module: &Module, global: &Global) -> Verdict {
    let ty = attributes::checked_type(module, global.ty)?;
    if ty.as_tile().is_none_or(|tile| tile.shape.len() != 1) {
        return Err(Fault::Types { needs: "a tile of rank 1", found: ty.to_string() }.into());
    }
    option(global.alignment.count_ones() <= 1, "alignment", "0 or a power of two")?;
    attributes::elements(ty, &global.elements)
}
