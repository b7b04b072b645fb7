//! Reading constants and tagged attributes.

use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};
use warptile_tile_ir::{
    Attribute, Dictionary, HintGroup, Hints, Literal, MAX_ATTRIBUTE_NESTING, Predicate, ScalarType,
    TypeId,
};

use super::reader::Reader;
use super::{Damage, Decoder, Result, types};
use crate::wire::{AttributeTag, constant_bytes};

fn tag(input: &mut Reader) -> Result<AttributeTag> {
    input.code("attribute tag", |code| AttributeTag::from_code(code as u64))
}

pub fn expect_tag(input: &mut Reader, tag: AttributeTag) -> Result<()> {
    input.code("attribute tag in this place", |code| (code == tag as usize).then_some(()))
}

fn optional_pair(input: &mut Reader) -> Result<[Option<i64>; 2]> {
    let present = input.flags("set of presence bits", 2)?;
    let mut read = |bit| (present & bit != 0usize).then(|| input.signed()).transpose();
    Ok([read(1)?, read(2)?])
}

pub fn predicate(input: &mut Reader) -> Result<Predicate> {
    let start = *input;
    let invalid = |what, value| start.error(Damage::Invalid { what, value });
    Ok(match tag(input)? {
        AttributeTag::DivBy => match (input.uint()?, optional_pair(input)?) {
            (divisor, [None, None]) => Predicate::DivBy(divisor),
            (divisor, [Some(every), Some(along)]) => {
                Predicate::DivByEvery { divisor, every, along }
            }
            (_, [Some(lone), None] | [None, Some(lone)]) => {
                return Err(invalid("`every` or `along` without the other", lone.into()));
            }
        },
        AttributeTag::SameElements => {
            Predicate::SameElements(types::axes(input, 8)?.iter().map(u64::cast_signed).collect())
        }
        AttributeTag::Bounded => {
            let [lower, upper] = optional_pair(input)?;
            Predicate::Bounded { lower, upper }
        }
        other => return Err(invalid("predicate tag", other as i128)),
    })
}

/// How the bytes of a constant hold its elements.
#[derive(Clone, Copy)]
enum Layout {
    /// Each in this many bytes.
    Whole(usize),
    /// Eight to a byte, low bit first.
    Packed,
}

/// The layout of `data` as `count` elements, and how many it holds: all, or one that fills the tile.
fn layout(ty: ScalarType, count: usize, data: &[u8]) -> Option<(Layout, usize)> {
    let width = constant_bytes(ty);
    match (ty, data) {
        (ScalarType::I1, [0 | 0xFF]) => Some((Layout::Packed, 1)),
        (ScalarType::I1, _) if data.len() == count.div_ceil(8) => Some((Layout::Packed, count)),
        // Too few bits for the tile: from 13.4 on, the assembler fills it with the first.
        (ScalarType::I1, [_]) => Some((Layout::Packed, 1)),
        (ScalarType::I1, _) => None,
        _ if data.len() == width => Some((Layout::Whole(width), 1)),
        _ => {
            (Some(data.len()) == count.checked_mul(width)).then_some((Layout::Whole(width), count))
        }
    }
}

impl Decoder<'_> {
    /// Follows an index to a constant of the type `tile`.
    pub(super) fn elements(&mut self, input: &mut Reader, tile: TypeId) -> Result<Arc<[u64]>> {
        let start = *input;
        let (index, mut item) =
            input.code("constant index", |n| Some((n, self.constants.get(n)?)))?;
        if let Some(known) = self.known_constants.get(&(index, tile)).cloned() {
            return self.expand(&start, size_of_val(&*known)).map(|()| known);
        }
        let data = item.sized()?.rest();
        item.finish("a constant")?;
        let fitted = self.builder.ty(tile).as_tile().and_then(|tile| {
            let count = tile.shape.iter().try_fold(1, |count: usize, n| count.checked_mul(*n))?;
            Some((tile.scalar()?, layout(tile.scalar()?, count, data)?))
        });
        let Some((ty, (layout, count))) = fitted else {
            let what = "length in bytes for a constant of this type";
            return Err(start.error(Damage::Invalid { what, value: data.len() as i128 }));
        };
        self.expand(&start, count.saturating_mul(size_of::<u64>()))?;
        let (spare, mask) = (ty.spare_bits(), ty.mask());
        let element = |n: usize| match layout {
            Layout::Packed => u64::from(data[n / 8] >> (n % 8) & 1),
            Layout::Whole(width) => {
                LittleEndian::read_uint(&data[n * width..], width) << spare & mask
            }
        };
        let elements: Arc<[u64]> = (0..count).map(element).collect();
        self.known_constants.insert((index, tile), elements.clone());
        Ok(elements)
    }

    pub(super) fn literal(&mut self, input: &mut Reader) -> Result<Literal> {
        let start = *input;
        let (tag, ty) = (tag(input)?, self.scalar_type(input)?);
        let invalid = |what, value| start.error(Damage::Invalid { what, value });
        let stored = match (tag, ty.is_float()) {
            (AttributeTag::Integer, false) => input.uint()?,
            (AttributeTag::Float, true) if ty.bits() <= 8 => input.byte()?.into(),
            (AttributeTag::Float, true) => input.signed()?.cast_unsigned(),
            _ => return Err(invalid("tag for a number of this type", tag as i128)),
        };
        if stored > ty.mask() >> ty.spare_bits() {
            return Err(invalid("number of this type", stored.into()));
        }
        Ok(Literal { ty, bits: stored << ty.spare_bits() })
    }

    /// The identity of a fold, for which `true` and `false` stand for an `i1`.
    pub(super) fn identity(&mut self, input: &mut Reader) -> Result<Literal> {
        if tag(&mut { *input })? != AttributeTag::Bool {
            return self.literal(input);
        }
        tag(input)?;
        Ok(Literal { ty: ScalarType::I1, bits: input.boolean("boolean")?.into() })
    }

    /// The body of the hints attribute, without its tag.
    pub(super) fn hints(&mut self, input: &mut Reader, depth: usize) -> Result<Hints> {
        let count = input.count(3)?;
        let group = |_| {
            let target = self.string(input)?;
            Ok(HintGroup { target, entries: self.tagged_dictionary(input, depth)? })
        };
        (0..count).map(group).collect()
    }

    pub(super) fn tagged_dictionary(
        &mut self,
        input: &mut Reader,
        depth: usize,
    ) -> Result<Dictionary> {
        expect_tag(input, AttributeTag::Dictionary)?;
        let count = input.count(3)?;
        (0..count).map(|_| Ok((self.string(input)?, self.attribute(input, depth)?))).collect()
    }

    /// An attribute that lies inside `depth` others.
    fn attribute(&mut self, input: &mut Reader, depth: usize) -> Result<Attribute> {
        if depth == MAX_ATTRIBUTE_NESTING {
            return Err(
                input.error(Damage::Limit { what: "the nesting of attributes", limit: depth })
            );
        }
        let mut body = *input;
        let attribute = match tag(&mut body)? {
            AttributeTag::Integer | AttributeTag::Float => {
                return self.literal(input).map(Attribute::Literal);
            }
            AttributeTag::DivBy | AttributeTag::SameElements | AttributeTag::Bounded => {
                return predicate(input).map(Attribute::Predicate);
            }
            AttributeTag::Dictionary => {
                return self.tagged_dictionary(input, depth + 1).map(Attribute::Dictionary);
            }
            AttributeTag::Bool => Attribute::Bool(body.boolean("boolean")?),
            AttributeTag::Type if self.is_element_type(body)? => {
                Attribute::ElementType(self.element_type(&mut body)?)
            }
            AttributeTag::Type => Attribute::Type(self.value_type(&mut body)?),
            AttributeTag::String => Attribute::Text(self.string(&mut body)?),
            AttributeTag::Array => {
                let items = (0..body.count(2)?).map(|_| self.attribute(&mut body, depth + 1));
                Attribute::Array(items.collect::<Result<_>>()?)
            }
            AttributeTag::Elements => {
                let ty = self.value_type(&mut body)?;
                Attribute::Elements(ty, self.elements(&mut body, ty)?)
            }
            AttributeTag::Hints => Attribute::Hints(self.hints(&mut body, depth + 1)?),
        };
        *input = body;
        Ok(attribute)
    }
}
