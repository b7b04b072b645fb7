//! Reading constants, predicates and the values of hints.

use std::sync::Arc;

use super::Parser;
use crate::text::error::Result;
use crate::text::{ParseError, numbers};
use crate::{
    Attribute, Dictionary, HintGroup, Hints, Literal, MAX_ATTRIBUTE_NESTING, Predicate, ScalarType,
    TypeId,
};

const PREDICATES: [&str; 3] = ["div_by", "same_elements", "bounded"];

impl Parser<'_> {
    fn scalar(&mut self, ty: ScalarType) -> Result<u64> {
        let start = self.input;
        (self.input.word("", |word| numbers::read(ty, word))).map_err(|_| {
            start.expected(format!("a number that {ty} can hold, or its bits after `0x`"))
        })
    }

    /// The elements of a constant of the type `tile`.
    pub(super) fn elements(&mut self, tile: TypeId) -> Result<Arc<[u64]>> {
        // The verifier says what is wrong with any other type.
        let ty = self.builder.ty(tile).as_tile().and_then(|tile| tile.scalar());
        Ok(self.list(b"[]", |parser| parser.scalar(ty.unwrap_or(ScalarType::F64)))?.into())
    }

    pub(super) fn literal(&mut self) -> Result<Literal> {
        let ty = self.input.word("a value, such as `i32(4)`", ScalarType::from_name)?;
        self.input.expect(b'(')?;
        let bits = self.scalar(ty)?;
        self.input.expect(b')').map(|()| Literal { ty, bits })
    }

    fn integer(&mut self) -> Result<i64> {
        self.input.number("an integer")
    }

    fn bound(&mut self) -> Result<Option<i64>> {
        (!self.input.eat(b'?')).then(|| self.input.number("an integer or `?`")).transpose()
    }

    pub(super) fn predicate(&mut self) -> Result<Predicate> {
        let expected = "`div_by`, `same_elements` or `bounded`";
        let kind = self.input.word(expected, |word| PREDICATES.contains(&word).then_some(word))?;
        if kind == "same_elements" {
            return Ok(Predicate::SameElements(self.axes(b"()", Self::integer)?.into()));
        }
        self.input.expect(b'(')?;
        let predicate = if kind == "bounded" {
            let lower = self.bound()?;
            self.input.expect(b',')?;
            Predicate::Bounded { lower, upper: self.bound()? }
        } else {
            let divisor = self.input.number("a divisor")?;
            match self.optional("every", Self::integer)? {
                Some(every) => Predicate::DivByEvery {
                    divisor,
                    every,
                    along: self.next_key("along")?.integer()?,
                },
                None => Predicate::DivBy(divisor),
            }
        };
        self.input.expect(b')').map(|()| predicate)
    }

    fn entry_name(&mut self) -> Result<Arc<str>> {
        let name = self.input.name()?;
        self.input.expect(b'=').map(|()| name.into())
    }

    pub(super) fn hints(&mut self, depth: usize) -> Result<Hints> {
        let group = |it: &mut Self| {
            Ok(HintGroup { target: it.entry_name()?, entries: it.dictionary(depth)? })
        };
        Ok(self.list(b"{}", group)?.into())
    }

    pub(super) fn dictionary(&mut self, depth: usize) -> Result<Dictionary> {
        Ok(self.list(b"{}", |parser| Ok((parser.entry_name()?, parser.attribute(depth)?)))?.into())
    }

    /// An attribute that lies inside `depth` others.
    fn attribute(&mut self, depth: usize) -> Result<Attribute> {
        if depth == MAX_ATTRIBUTE_NESTING {
            let what = "the nesting of attributes";
            return Err(self.input.error(ParseError::Limit { what, limit: depth }));
        }
        Ok(match self.input.peek() {
            Some(b'"') => Attribute::Text(self.input.string()?.into()),
            Some(b'[') => Attribute::Array(self.list(b"[]", |it| it.attribute(depth + 1))?.into()),
            Some(b'{') => Attribute::Dictionary(self.dictionary(depth + 1)?),
            _ if self.input.eat_word("true") => Attribute::Bool(true),
            _ if self.input.eat_word("false") => Attribute::Bool(false),
            _ if self.input.eat_word("hints") => Attribute::Hints(self.hints(depth + 1)?),
            _ if self.input.eat_word("type") => Attribute::Type(self.value_type()?),
            _ if self.input.eat_word("element") => Attribute::ElementType(self.element_type()?),
            _ if self.input.eat_word("dense") => {
                let ty = self.value_type()?;
                Attribute::Elements(ty, self.elements(ty)?)
            }
            _ if PREDICATES.contains(&self.input.peek_word()) => {
                Attribute::Predicate(self.predicate()?)
            }
            _ => Attribute::Literal(self.literal()?),
        })
    }
}
