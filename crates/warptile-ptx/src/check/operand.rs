//! Whether an operand is what a form asks for.

use super::At;
use super::instruction::Statement;
use crate::error::quoted;
use crate::parameter::{Shape, Traits, Value};
use crate::types::Class;
use crate::{
    Access, Operand, Parameter, RegisterType, Role, Space, Special, SymbolKind, Typed, Variable,
};

/// The innermost parameter that its operand does not fit, and which part of the operand that is.
type Misfit<'p> = (&'p Parameter, Option<usize>);

/// The type and the lanes of a whole register, ordinary or special.
fn register_type<R: Typed, S>(operand: &Operand<R, S>) -> Option<(RegisterType, u8)> {
    match operand {
        Operand::Register(register) => Some((register.ty(), register.lanes())),
        Operand::Special(special) => Some((special.register.ty, special.lanes())),
        _ => None,
    }
}

impl<'a, R: Typed, S> Statement<'a, R, S> {
    pub(super) fn fits<'p>(
        &self,
        parameter: &'p Parameter,
        operand: &Operand<R, S>,
    ) -> Result<(), Misfit<'p>> {
        let fits = match (&parameter.shape, operand) {
            (Shape::Value(value), _) => self.is_value(*value, parameter.access, operand),
            (Shape::Vector(value, length), _) => {
                self.is_vector(*value, *length, parameter.access, operand)
            }
            (Shape::Pair(wanted), Operand::Pair(_))
            | (Shape::Bracket(wanted), Operand::Bracket(_))
                if wanted.len() == operand.parts().len() =>
            {
                for (index, (wanted, part)) in wanted.iter().zip(operand.parts()).enumerate() {
                    self.fits(wanted, part).map_err(|(inner, _)| (inner, Some(index)))?;
                }
                !operand.parts().iter().all(|part| matches!(part, Operand::Sink))
            }
            (Shape::Bracket(wanted), Operand::Unified(bracket)) => {
                self.fits(parameter, bracket)?;
                matches!(wanted[0].shape, Shape::Address(_, t) if t.contains(Traits::UNIFIED))
            }
            (Shape::Bracket(wanted), Operand::Element(..)) if wanted.len() == 1 => {
                return self.fits(&wanted[0], operand);
            }
            (Shape::Address(space, traits), _) => self.is_address(*space, *traits, operand),
            (Shape::Label, Operand::Symbol(label)) => {
                matches!(self.kind(label), SymbolKind::Label | SymbolKind::Undeclared)
            }
            (Shape::Labels, Operand::Symbol(label)) => {
                matches!(self.kind(label), SymbolKind::BranchTargets(_) | SymbolKind::Undeclared)
            }
            _ => false,
        };
        if fits { Ok(()) } else { Err((parameter, None)) }
    }

    fn is_value(&self, value: Value, access: Access, operand: &Operand<R, S>) -> bool {
        let has = |traits| value.traits.intersects(traits);
        let takes = |register: &R| register.lanes() == 1 && value.takes(register.ty());
        let takes_integers = || is_constant::<R, S>(value, access, &Operand::Integer(0));
        let takes_sign = || match value.ty.class {
            Class::Predicate => access == Access::Read,
            _ => has(Traits::NEG),
        };
        match operand {
            Operand::Register(register) => takes(register),
            Operand::Negated(register) => takes_sign() && takes(register),
            Operand::Selected(register, selector) => {
                takes(register) && is_selector(selector, value.traits, access)
            }
            Operand::Inverted(inner) => {
                matches!(**inner, Operand::Selected(..) | Operand::Special(_))
                    && takes_sign()
                    && self.is_value(value, access, inner)
            }
            Operand::Special(special) => has(Traits::SPECIAL) && takes_special(value, *special),
            Operand::Symbol(symbol) => match self.kind(symbol) {
                SymbolKind::Variable(variable) if variable.is_handle() => {
                    has(Traits::HANDLE) || has(Traits::SYMBOL) && takes_integers()
                }
                SymbolKind::Variable(one) if value.space.is_some() && value.space != one.space => {
                    false
                }
                SymbolKind::Variable(_) | SymbolKind::Function(_) => {
                    has(Traits::SYMBOL) && takes_integers()
                }
                kind => matches!(kind, SymbolKind::Undeclared),
            },
            Operand::Offset(base, _) => {
                let is_base = match &**base {
                    Operand::Symbol(symbol) => {
                        self.data(symbol).is_some() || self.is_on_trust(symbol)
                    }
                    base => matches!(base, Operand::Register(_)),
                };
                is_base && !has(Traits::CONSTANT) && takes_integers()
            }
            Operand::Element(..) => {
                has(Traits::SYMBOL) && takes_integers() && self.array(operand).is_some()
            }
            Operand::Sink => has(Traits::SINK | Traits::DISCARD),
            // Triton and tileiras write one register in braces.
            Operand::Vector(_) => {
                has(Traits::VEC | Traits::BRACED) && self.is_vector(value, 1, access, operand)
            }
            _ => is_constant(value, access, operand),
        }
    }

    fn is_on_trust(&self, symbol: &S) -> bool {
        matches!(self.kind(symbol), SymbolKind::Undeclared)
    }

    /// The variable that a symbol names, unless it is a texture, a sampler or a surface.
    fn data(&self, symbol: &S) -> Option<&'a Variable> {
        match self.kind(symbol) {
            SymbolKind::Variable(variable) if !variable.is_handle() => Some(variable),
            _ => None,
        }
    }

    fn is_vector(&self, value: Value, length: usize, access: Access, all: &Operand<R, S>) -> bool {
        let has = |traits| value.traits.contains(traits);
        let has_length = |found: usize| {
            found == length || has(Traits::PADDED) && found > length && matches!(found, 2 | 4)
        };
        match (all, register_type(all)) {
            (Operand::Vector(lanes), _) => {
                has_length(lanes.len()) && self.are_lanes(value, access, lanes)
            }
            (Operand::Sink, _) => has(Traits::UNUSED),
            (Operand::Symbol(symbol), _) => self.is_on_trust(symbol),
            (Operand::Register(_), Some((ty, 1)))
                if has(Traits::BARE) && ty.as_type().class == Class::Integer =>
            {
                value.takes(ty)
            }
            (_, Some((ty, lanes))) => {
                (lanes > 1 || has(Traits::PADDED))
                    && has_length(lanes.into())
                    && value.takes(ty)
                    && (has(Traits::SPECIAL) || matches!(all, Operand::Register(_)))
            }
            _ => has(Traits::BARE) && is_constant(value, access, all),
        }
    }

    fn are_lanes(&self, value: Value, access: Access, lanes: &[Operand<R, S>]) -> bool {
        // ptxas gives the vector one type. Mixed registers of one width count as plain bits.
        let (mut merged, mut has_value) = (None::<RegisterType>, false);
        let (mut has_integer, mut has_float) = (false, false);
        // Constants that the type does not take pass beside plain bits, or beside their like.
        let (mut odd_integer, mut odd_float) = (false, false);
        for lane in lanes {
            match (lane, register_type(lane)) {
                (Operand::Special(_), _) if access != Access::Read => return false,
                (_, Some((ty, 1))) => {
                    let (first, class) = (merged.unwrap_or(ty), ty.as_type().class);
                    if first.bits() != ty.bits() {
                        return false;
                    }
                    has_integer |= class == Class::Integer;
                    has_float |= class == Class::Float;
                    merged = Some(if class == Class::Bits { ty } else { first });
                }
                (Operand::Symbol(symbol), _) if self.is_on_trust(symbol) => {}
                (Operand::Integer(_) | Operand::F32(_) | Operand::F64(_), _)
                    if access == Access::Read =>
                {
                    if !is_constant(value, access, lane) {
                        if !value.ranges.is_empty() {
                            return false;
                        }
                        let is_integer = matches!(lane, Operand::Integer(_));
                        odd_integer |= is_integer;
                        odd_float |= !is_integer;
                    }
                }
                (Operand::Sink, _) if value.traits.contains(Traits::SINK) => continue,
                _ => return false,
            }
            has_value = true;
        }
        let is_bits = merged.is_some_and(|ty| ty.as_type().class == Class::Bits);
        let may_mix =
            is_bits || value.ty.class == Class::Bits || value.traits.contains(Traits::PADDED);
        has_value
            && (is_bits || (!odd_integer || has_integer) && (!odd_float || has_float))
            && (may_mix || !(has_integer && has_float))
            && merged.is_none_or(|ty| value.takes_in_vector(ty))
    }

    /// The array of a well-formed `array[index]`.
    fn array<'o>(&self, operand: &'o Operand<R, S>) -> Option<&'o S> {
        let Operand::Element(array, index) = operand else { return None };
        let is_index = match &**index {
            Operand::Offset(base, _) => matches!(**base, Operand::Register(_)),
            index => matches!(index, Operand::Register(_) | Operand::Integer(_)),
        };
        (is_index && (self.data(array).is_some() || self.is_on_trust(array))).then_some(array)
    }

    fn is_address(&self, space: Space, traits: Traits, operand: &Operand<R, S>) -> bool {
        let base = if let Operand::Offset(base, _) = operand { base } else { operand };
        let symbol = match base {
            Operand::Register(register) => {
                return register.lanes() == 1 && holds_address(register.ty(), space, traits);
            }
            Operand::Integer(_) => return space == Space::Local,
            Operand::Symbol(symbol) => Some(symbol),
            _ => self.array(operand),
        };
        symbol.is_some_and(|symbol| match self.data(symbol) {
            Some(variable) => is_addressable(variable, space, traits),
            None => self.is_on_trust(symbol),
        })
    }

    /// Names what the user wrote, for a message.
    pub(super) fn describe(&self, at: At) -> String {
        let vector = |lanes: u8| if lanes > 1 { format!(".v{lanes}") } else { String::new() };
        let operand = at.operand(self.operands).map(|operand| match operand {
            Operand::Offset(inner, _) | Operand::Inverted(inner) => inner,
            whole => whole,
        });
        let kind = match operand {
            Some(named) if let Some(register) = named.register() => {
                format!("the {}{} register ", vector(register.lanes()), register.ty())
            }
            Some(Operand::Special(special)) => {
                format!("the {}{} special register ", vector(special.lanes()), special.register.ty)
            }
            Some(Operand::Symbol(symbol)) => match (self.kind(symbol), self.data(symbol)) {
                (_, Some(Variable { space: Some(space), role, .. })) => {
                    let access = if *role == Role::Input { "read-only " } else { "" };
                    format!("the {access}.{space} variable ")
                }
                (SymbolKind::Function(_), _) => "the function ".to_owned(),
                (SymbolKind::Label, _) => "the label ".to_owned(),
                _ => String::new(),
            },
            Some(Operand::Integer(_)) => "the integer ".to_owned(),
            Some(Operand::F32(_) | Operand::F64(_)) => "the floating-point constant ".to_owned(),
            Some(Operand::Vector(lanes)) => format!("the vector of {} ", lanes.len()),
            _ => String::new(),
        };
        let text = (self.quote)(at);
        format!("{kind}`{}`", quoted(&Vec::from_iter(text.split_whitespace()).join(" ")))
    }
}

fn takes_special(value: Value, special: Special) -> bool {
    let ty = special.register.ty;
    // The ISA keeps 16-bit reads of what were once 16-bit registers.
    let is_narrowed = value.ty.class != Class::Float
        && (16..ty.bits()).contains(&value.ty.bits.into())
        && (special.lane.is_some() || special.register.name == "%gridid");
    special.lanes() == 1 && (value.takes(ty) || is_narrowed)
}

/// Whether a register of type `ty` can be the address.
fn holds_address(ty: RegisterType, space: Space, traits: Traits) -> bool {
    let width_fits = match space {
        Space::Tensor if traits.contains(Traits::RAW) => ty == RegisterType::B32,
        Space::Tensor => ty.bits() == 32,
        _ if traits.contains(Traits::DOUBLE) => ty.bits() == 64,
        // ptxas finds this only when it generates code.
        Space::Generic | Space::Global if ty.bits() == 32 => !traits.contains(Traits::FULL),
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

/// Whether a variable's name can be the address.
fn is_addressable(variable: &Variable, space: Space, traits: Traits) -> bool {
    let other_role = if variable.role == Role::Input { Traits::STORED } else { Traits::INPUT };
    match variable.space {
        _ if traits.intersects(other_role | Traits::REG) => false,
        home if traits.contains(Traits::NEAR) => home == Some(Space::Shared),
        home if traits.contains(Traits::FAR) => home == Some(Space::Global),
        Some(Space::Param | Space::Const) if space == Space::Generic => {
            traits.contains(Traits::ANY)
        }
        home => space == Space::Generic || home == Some(space),
    }
}

fn is_constant<R, S>(value: Value, access: Access, constant: &Operand<R, S>) -> bool {
    value.takes_constants(access)
        && match (constant, value.ty.class) {
            (Operand::Integer(_), Class::Float) => false,
            (Operand::Integer(found), _) => {
                value.ranges.is_empty() || value.ranges.iter().any(|range| range.has(*found))
            }
            (Operand::F32(_) | Operand::F64(_), Class::Float) => true,
            (Operand::F32(_), Class::Bits) => value.ty.bits == 32,
            (Operand::F64(_), Class::Bits) => value.ty.bits == 64,
            _ => false,
        }
}

/// Whether a video instruction's operand may have this selector.
fn is_selector(selector: &str, traits: Traits, access: Access) -> bool {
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
