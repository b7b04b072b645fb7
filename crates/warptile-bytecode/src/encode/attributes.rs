//! Writing constants and tagged attributes.

use std::sync::Arc;

use warptile_tile_ir::{Attribute, HintGroup, Literal, Predicate, ScalarType, TypeId};

use super::{Bytes, Encoder};
use crate::wire::{AttributeTag, constant_bytes};

impl Encoder<'_> {
    /// The index of a constant of the tile type `tile`.
    pub(super) fn elements(&mut self, out: &mut Bytes, tile: TypeId, elements: &[u64]) {
        let tile = self.module.ty(tile);
        let Some(ty) = tile.as_tile().and_then(|tile| tile.scalar()) else {
            return self.unknown("a kind of constant");
        };
        let mut item = Bytes(Vec::with_capacity(size_of_val(elements) + 16));
        if ty != ScalarType::I1 {
            let (width, spare) = (constant_bytes(ty), ty.spare_bits());
            item.index(elements.len() * width);
            elements.iter().for_each(|bits| item.fixed(*bits >> spare, width));
        } else if let [splat] = elements {
            // A lone 01 would set only the first of eight packed elements.
            item.list(1, [splat * 0xFF].into_iter());
        } else {
            let pack = |bits: &[u64]| bits.iter().rfold(0, |byte, bit| byte << 1 | bit);
            item.list(1, elements.chunks(8).map(pack));
        }
        out.index(self.constants.intern(&item.0));
    }

    pub(super) fn literal(&mut self, out: &mut Bytes, Literal { ty, bits }: Literal) {
        out.byte(if ty.is_float() { AttributeTag::Float } else { AttributeTag::Integer } as u8);
        out.index(self.scalar_type(ty));
        match ty.bits() {
            _ if !ty.is_float() => out.uint(bits),
            ..=8 => out.byte(bits as u8),
            _ => out.signed((bits >> ty.spare_bits()).cast_signed()),
        }
    }

    pub(super) fn predicate(&mut self, out: &mut Bytes, predicate: &Predicate) {
        let optional_pair = |out: &mut Bytes, pair: [Option<i64>; 2]| {
            out.byte(u8::from(pair[0].is_some()) | u8::from(pair[1].is_some()) << 1);
            pair.into_iter().flatten().for_each(|value| out.signed(value));
        };
        match *predicate {
            Predicate::DivBy(divisor) => {
                out.byte(AttributeTag::DivBy as u8);
                out.uint(divisor);
                optional_pair(out, [None, None]);
            }
            Predicate::DivByEvery { divisor, every, along } => {
                out.byte(AttributeTag::DivBy as u8);
                out.uint(divisor);
                optional_pair(out, [Some(every), Some(along)]);
            }
            Predicate::SameElements(ref runs) => {
                out.byte(AttributeTag::SameElements as u8);
                out.list(8, runs.iter().map(|run| run.cast_unsigned()));
            }
            Predicate::Bounded { lower, upper } => {
                out.byte(AttributeTag::Bounded as u8);
                optional_pair(out, [lower, upper]);
            }
            _ => self.unknown("a kind of assumption"),
        }
    }

    /// The body of the hints attribute, without its tag.
    pub(super) fn hints(&mut self, out: &mut Bytes, groups: &[HintGroup]) {
        out.index(groups.len());
        for group in groups {
            self.string(out, &group.target);
            self.dictionary(out, &group.entries);
        }
    }

    pub(super) fn dictionary(&mut self, out: &mut Bytes, entries: &[(Arc<str>, Attribute)]) {
        out.byte(AttributeTag::Dictionary as u8);
        out.index(entries.len());
        for (name, value) in entries {
            self.string(out, name);
            self.attribute(out, value);
        }
    }

    fn attribute(&mut self, out: &mut Bytes, attribute: &Attribute) {
        match attribute {
            Attribute::Literal(literal) => self.literal(out, *literal),
            Attribute::Predicate(predicate) => self.predicate(out, predicate),
            Attribute::Dictionary(entries) => self.dictionary(out, entries),
            Attribute::Bool(on) => out.0.extend([AttributeTag::Bool as u8, u8::from(*on)]),
            Attribute::Type(ty) => {
                out.byte(AttributeTag::Type as u8);
                out.index(self.type_index(*ty));
            }
            Attribute::ElementType(element) => {
                out.byte(AttributeTag::Type as u8);
                out.index(self.element_type(*element));
            }
            Attribute::Text(text) => {
                out.byte(AttributeTag::String as u8);
                self.string(out, text);
            }
            Attribute::Array(items) => {
                out.byte(AttributeTag::Array as u8);
                out.index(items.len());
                items.iter().for_each(|item| self.attribute(out, item));
            }
            Attribute::Elements(ty, elements) => {
                out.byte(AttributeTag::Elements as u8);
                out.index(self.type_index(*ty));
                self.elements(out, *ty, elements);
            }
            Attribute::Hints(groups) => {
                out.byte(AttributeTag::Hints as u8);
                self.hints(out, groups);
            }
            _ => self.unknown("a kind of attribute"),
        }
    }
}
