//! Rules for hints and other attributes. Whether the assembler honours a hint is for the gate to say.

use std::sync::Arc;

use super::{Fault, MAX_NESTING, Verdict, option, types};
use crate::{Attribute, HintGroup, Interner, Module, Type, TypeId};

pub(super) fn hints(module: &Module, groups: &[HintGroup], depth: usize) -> Verdict {
    let mut targets = Interner::default();
    groups.iter().try_for_each(|group| {
        let is_new = !group.target.is_empty() && targets.intern(&*group.target).1;
        option(is_new, "hints", "given once for each named architecture")?;
        dictionary(module, &group.entries, depth)
    })
}

pub(super) fn dictionary(
    module: &Module,
    entries: &[(Arc<str>, Attribute)],
    depth: usize,
) -> Verdict {
    let mut names = Interner::default();
    entries.iter().try_for_each(|(name, value)| {
        option(!name.is_empty() && names.intern(&**name).1, "attributes", "named, and given once")?;
        attribute(module, value, depth + 1)
    })
}

fn attribute(module: &Module, value: &Attribute, depth: usize) -> Verdict {
    option(depth <= MAX_NESTING, "attributes", "nested less deeply")?;
    match value {
        Attribute::Literal(literal) => {
            option(literal.ty.holds(literal.bits), "attributes", "within their types' widths")
        }
        Attribute::Type(id) => checked_type(module, *id).map(drop),
        Attribute::Elements(id, bits) => elements(checked_type(module, *id)?, bits),
        Attribute::Array(items) => {
            items.iter().try_for_each(|item| attribute(module, item, depth + 1))
        }
        Attribute::Dictionary(entries) => dictionary(module, entries, depth),
        Attribute::Hints(groups) => hints(module, groups, depth),
        _ => Ok(()),
    }
}

pub(super) fn checked_type(module: &Module, id: TypeId) -> Verdict<&Type> {
    let ty = module.types.get(id.index()).ok_or(Fault::ForeignId)?;
    types::check(ty).map(|()| ty)
}

/// Checks the contents of a constant of type `ty`.
pub(super) fn elements(ty: &Type, elements: &[u64]) -> Verdict {
    let Some((scalar, tile)) = ty.as_tile().and_then(|tile| Some((tile.scalar()?, tile))) else {
        return Err(Fault::Types {
            needs: "a tile of numbers, not pointers",
            found: ty.to_string(),
        }
        .into());
    };
    if scalar == crate::ScalarType::I4 {
        return Err(Fault::Types { needs: "elements other than i4", found: ty.to_string() }.into());
    }
    let counted = elements.len() == 1 || elements.len() == tile.elements();
    let fit = elements.iter().all(|bits| scalar.holds(*bits));
    option(counted && fit, "elements", "one value or one for each element, within the type's width")
}
