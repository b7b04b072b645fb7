//! Whether an operand is what a form asks for.

use super::Checker;
use super::scope::{Role, Symbol};
use crate::error::quoted;
use crate::parameter::{Shape, Traits, Value};
use crate::syntax::{Number, Operand, OperandKind};
use crate::table::TABLE;
use crate::types::Class;
use crate::{Access, Parameter, RegisterType, Space};

/// What a name stands for, once any `.x` has picked a lane.
struct Resolved<'a> {
    symbol: Symbol<'a>,
    is_special: bool,
    /// A video instruction's selector, such as `b0`.
    selector: Option<&'a str>,
}

impl<'a> Checker<'a> {
    fn resolve(&self, text: &'a str) -> Option<Resolved<'a>> {
        let dot = text.bytes().position(|byte| byte == b'.');
        let (name, selector) = dot.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
        let (symbol, is_special) = match self.scopes.find(name) {
            Some(symbol) => (symbol, false),
            None => {
                let special = TABLE.special(name)?;
                self.admit(name, special.gate()).ok()?;
                let lanes = if special.is_vector { 4 } else { 1 };
                (Symbol::Register { ty: special.ty, lanes }, true)
            }
        };
        if let (Symbol::Register { ty, lanes: lanes @ 2.. }, Some(lane)) = (symbol, selector) {
            let index = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|l| *l == lane)?;
            let symbol = Symbol::Register { ty, lanes: 1 };
            return (index % 4 < lanes.into()).then_some(Resolved {
                symbol,
                is_special,
                selector: None,
            });
        }
        Some(Resolved { symbol, is_special, selector })
    }

    /// On failure, gives the innermost part that is wrong.
    pub(super) fn fits<'p>(
        &self,
        parameter: &'p Parameter,
        operand: &'a Operand<'a>,
    ) -> Result<(), (&'p Parameter, &'a Operand<'a>)> {
        let symbol = || self.scopes.find(operand.text);
        let fits = match (&parameter.shape, &operand.kind) {
            (Shape::Value(value), _) => self.is_value(*value, parameter.access, operand),
            (Shape::Vector(value, length), _) => {
                self.is_vector(*value, *length, parameter.access, operand)
            }
            (Shape::Pair(wanted), OperandKind::Pair(parts))
            | (Shape::Bracket(wanted), OperandKind::Bracket(parts))
                if wanted.len() == parts.len() =>
            {
                wanted.iter().zip(parts).try_for_each(|(wanted, part)| self.fits(wanted, part))?;
                let is_sink = |part: &Operand| matches!(part.kind, OperandKind::Sink);
                let may_be_unified =
                    matches!(wanted[0].shape, Shape::Address(_, t) if t.contains(Traits::UNIFIED));
                !parts.iter().all(is_sink)
                    && (may_be_unified || !operand.text.ends_with(".unified"))
            }
            (Shape::Bracket(wanted), OperandKind::Element(..)) if wanted.len() == 1 => {
                return self.fits(&wanted[0], operand);
            }
            (Shape::Address(space, traits), _) => self.is_address(*space, *traits, operand),
            (Shape::Label, _) => matches!(symbol(), Some(Symbol::Label | Symbol::Unknown)),
            (Shape::Labels, _) => matches!(symbol(), Some(Symbol::BranchTargets | Symbol::Unknown)),
            _ => false,
        };
        if fits { Ok(()) } else { Err((parameter, operand)) }
    }

    fn is_value(&self, value: Value, access: Access, operand: &'a Operand<'a>) -> bool {
        let has = |traits| value.traits.intersects(traits);
        let takes_integers = || is_constant(value, access, Number::Integer(0));
        match operand.kind {
            OperandKind::Name { name, sign } => {
                let Some(found) = self.resolve(name) else { return false };
                let sign_fits = match sign {
                    None => true,
                    Some(b'!') => value.ty.class == Class::Predicate && access == Access::Read,
                    Some(_) => has(Traits::NEG),
                };
                let kind_fits = match found.symbol {
                    Symbol::Register { ty, lanes: 1 } if found.is_special => {
                        // The ISA keeps 16-bit reads of what were once 16-bit registers.
                        let is_narrowed = value.ty.class != Class::Float
                            && (16..ty.bits()).contains(&value.ty.bits.into())
                            && (name.contains('.') || name == "%gridid");
                        has(Traits::SPECIAL) && (value.takes(ty) || is_narrowed)
                    }
                    Symbol::Register { ty, lanes: 1 } => value.takes(ty),
                    Symbol::Variable { space, .. } if value.space.is_some_and(|s| s != space) => {
                        false
                    }
                    Symbol::Variable { .. } | Symbol::Function(_) => {
                        has(Traits::SYMBOL) && takes_integers()
                    }
                    Symbol::Handle => {
                        has(Traits::HANDLE) || has(Traits::SYMBOL) && takes_integers()
                    }
                    Symbol::Unknown => true,
                    _ => false,
                };
                sign_fits && kind_fits && is_selector(found.selector, value.traits, access)
            }
            OperandKind::Offset(name) => match self.scopes.find(name) {
                Some(Symbol::Register { .. } | Symbol::Variable { .. } | Symbol::Unknown) => {
                    !has(Traits::CONSTANT) && takes_integers()
                }
                _ => false,
            },
            OperandKind::Element(..) => {
                has(Traits::SYMBOL) && takes_integers() && self.element(operand).is_some()
            }
            OperandKind::Constant(number) => is_constant(value, access, number),
            OperandKind::Sink => has(Traits::SINK | Traits::DISCARD),
            // Triton writes one register in braces.
            OperandKind::Vector(_) => has(Traits::VEC) && self.is_vector(value, 1, access, operand),
            _ => false,
        }
    }

    fn is_vector(
        &self,
        value: Value,
        length: usize,
        access: Access,
        operand: &'a Operand<'a>,
    ) -> bool {
        let is_padded = value.traits.contains(Traits::PADDED);
        let is_bare = value.traits.contains(Traits::BARE);
        let has_length =
            |found: usize| found == length || is_padded && found > length && matches!(found, 2 | 4);
        let elements = match &operand.kind {
            OperandKind::Vector(elements) if has_length(elements.len()) => elements,
            OperandKind::Sink => return value.traits.contains(Traits::UNUSED),
            OperandKind::Constant(number) => return is_bare && is_constant(value, access, *number),
            OperandKind::Name { name, sign: None } => {
                return match self.resolve(name) {
                    Some(Resolved {
                        symbol: Symbol::Register { ty, lanes: 1 },
                        selector: None,
                        is_special: false,
                    }) if is_bare && ty.as_type().class == Class::Integer => value.takes(ty),
                    Some(Resolved {
                        symbol: Symbol::Register { ty, lanes },
                        selector: None,
                        is_special,
                    }) => {
                        (lanes > 1 || is_padded)
                            && has_length(lanes.into())
                            && value.takes(ty)
                            && (!is_special || value.traits.contains(Traits::SPECIAL))
                    }
                    found => found.is_some_and(|found| matches!(found.symbol, Symbol::Unknown)),
                };
            }
            _ => return false,
        };
        // ptxas gives the vector one type. Mixed registers of one width count as plain bits.
        let (mut merged, mut has_value) = (None::<RegisterType>, false);
        let (mut has_integer, mut has_float) = (false, false);
        // Constants that the type does not take pass beside plain bits, or beside their like.
        let (mut odd_integer, mut odd_float) = (false, false);
        for element in elements {
            match element.kind {
                OperandKind::Name { name, sign: None } => match self.resolve(name) {
                    Some(Resolved {
                        symbol: Symbol::Register { ty, lanes: 1 },
                        selector: None,
                        is_special,
                    }) if !is_special || access == Access::Read => {
                        let first = merged.unwrap_or(ty);
                        if first.bits() != ty.bits() {
                            return false;
                        }
                        has_integer |= ty.as_type().class == Class::Integer;
                        has_float |= ty.as_type().class == Class::Float;
                        merged = Some(if ty.as_type().class == Class::Bits { ty } else { first });
                    }
                    Some(Resolved { symbol: Symbol::Unknown, .. }) => {}
                    _ => return false,
                },
                OperandKind::Constant(number) if access == Access::Read => {
                    if !is_constant(value, access, number) {
                        if !value.ranges.is_empty() {
                            return false;
                        }
                        let is_integer = matches!(number, Number::Integer(_));
                        odd_integer |= is_integer;
                        odd_float |= !is_integer;
                    }
                }
                OperandKind::Sink if value.traits.contains(Traits::SINK) => continue,
                _ => return false,
            }
            has_value = true;
        }
        let is_bits = merged.is_some_and(|ty| ty.as_type().class == Class::Bits);
        let may_mix = is_bits || value.ty.class == Class::Bits || is_padded;
        has_value
            && (is_bits || (!odd_integer || has_integer) && (!odd_float || has_float))
            && (may_mix || !(has_integer && has_float))
            && merged.is_none_or(|ty| value.takes_in_vector(ty))
    }

    /// The variable that `name[index]` is an element of.
    fn element(&self, operand: &'a Operand<'a>) -> Option<Symbol<'a>> {
        let OperandKind::Element(name, index) = &operand.kind else { return None };
        let is_index = match index.kind {
            OperandKind::Name { name, sign: None } | OperandKind::Offset(name) => {
                matches!(self.scopes.find(name), Some(Symbol::Register { .. }))
            }
            OperandKind::Constant(number) => matches!(number, Number::Integer(_)),
            _ => false,
        };
        self.scopes.find(name).filter(|found| is_index && matches!(found, Symbol::Variable { .. }))
    }

    fn is_address(&self, space: Space, traits: Traits, operand: &'a Operand<'a>) -> bool {
        let base = match operand.kind {
            OperandKind::Name { name, sign: None } | OperandKind::Offset(name) => {
                self.scopes.find(name)
            }
            OperandKind::Constant(Number::Integer(_)) => return space == Space::Local,
            _ => self.element(operand),
        };
        match (base, space) {
            (Some(Symbol::Register { ty, lanes: 1 }), _) => {
                let width_fits = match space {
                    Space::Tensor if traits.contains(Traits::RAW) => ty == RegisterType::B32,
                    Space::Tensor => ty.bits() == 32,
                    _ if traits.contains(Traits::DOUBLE) => ty.bits() == 64,
                    // ptxas finds this only when it generates code.
                    Space::Generic | Space::Global if ty.bits() == 32 => {
                        !(self.has_wide_addresses && traits.contains(Traits::FULL))
                    }
                    _ if ty.bits() < 32 => !traits.contains(Traits::WORD),
                    _ => true,
                };
                // Some instructions fail inside ptxas when they widen an `.s16`.
                width_fits
                    && ty != RegisterType::S16
                    && !traits.contains(Traits::NAMED)
                    && ty.bits() <= 64
                    && matches!(ty.as_type().class, Class::Bits | Class::Integer)
            }
            (Some(Symbol::Variable { role, .. }), _)
                if traits.contains(if role == Role::Input {
                    Traits::STORED
                } else {
                    Traits::INPUT
                }) =>
            {
                false
            }
            (Some(Symbol::Variable { .. }), _) if traits.contains(Traits::REG) => false,
            (Some(Symbol::Variable { space: home, .. }), _) if traits.contains(Traits::NEAR) => {
                home == Space::Shared
            }
            (Some(Symbol::Variable { space: home, .. }), _) if traits.contains(Traits::FAR) => {
                home == Space::Global
            }
            (Some(Symbol::Variable { space: home, .. }), Space::Generic) => {
                traits.contains(Traits::ANY) || !matches!(home, Space::Param | Space::Const)
            }
            (Some(Symbol::Variable { space: home, .. }), _) => home == space,
            (base, _) => matches!(base, Some(Symbol::Unknown)),
        }
    }

    /// Names what the user wrote, for a message.
    pub(super) fn describe(&self, operand: &'a Operand<'a>) -> String {
        let kind = match &operand.kind {
            OperandKind::Name { name, .. } | OperandKind::Offset(name) => {
                match self.resolve(name) {
                    Some(Resolved {
                        symbol: Symbol::Register { ty, lanes }, is_special, ..
                    }) => {
                        let vector = if lanes > 1 { format!(".v{lanes}") } else { String::new() };
                        format!(
                            "the {vector}{ty} {}register ",
                            if is_special { "special " } else { "" }
                        )
                    }
                    Some(Resolved { symbol: Symbol::Variable { space, role, .. }, .. }) => {
                        format!(
                            "the {}.{space} variable ",
                            if role == Role::Input { "read-only " } else { "" }
                        )
                    }
                    Some(Resolved { symbol: Symbol::Function(_), .. }) => {
                        "the function ".to_owned()
                    }
                    Some(Resolved { symbol: Symbol::Label, .. }) => "the label ".to_owned(),
                    _ => String::new(),
                }
            }
            OperandKind::Constant(Number::Integer(_)) => "the integer ".to_owned(),
            OperandKind::Constant(_) => "the floating-point constant ".to_owned(),
            OperandKind::Vector(elements) => format!("the vector of {} ", elements.len()),
            _ => String::new(),
        };
        let words: Vec<&str> = operand.text.split_whitespace().collect();
        format!("{kind}`{}`", quoted(&words.join(" ")))
    }
}

fn is_constant(value: Value, access: Access, number: Number) -> bool {
    value.takes_constants(access)
        && match (number, value.ty.class) {
            (Number::Integer(_), Class::Float) => false,
            (Number::Integer(found), _) => {
                value.ranges.is_empty() || value.ranges.iter().any(|range| range.has(found))
            }
            (_, Class::Float) => true,
            (Number::Single, Class::Bits) => value.ty.bits == 32,
            (Number::Double, Class::Bits) => value.ty.bits == 64,
            _ => false,
        }
}

/// Whether a video instruction's operand may have this selector, or none.
fn is_selector(selector: Option<&str>, traits: Traits, access: Access) -> bool {
    let Some(selector) = selector else { return true };
    let (letter, lanes) = match traits {
        _ if traits.contains(Traits::PART) => {
            return matches!(selector, "b0" | "b1" | "b2" | "b3" | "h0" | "h1");
        }
        _ if traits.contains(Traits::HALVES) => ('h', 2),
        _ if traits.contains(Traits::BYTES) => ('b', 4),
        _ => return false,
    };
    let digits = selector.strip_prefix(letter).unwrap_or("").as_bytes();
    let are_below = |limit: u8| digits.iter().all(|digit| (b'0'..b'0' + limit).contains(digit));
    match access {
        // A source picks each lane from both sources. A destination lists lanes, highest first.
        Access::Read => digits.len() == usize::from(lanes) && are_below(2 * lanes),
        _ => !digits.is_empty() && are_below(lanes) && digits.is_sorted_by(|a, b| a > b),
    }
}
