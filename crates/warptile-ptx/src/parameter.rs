//! What a form asks of each operand.

use std::fmt;

use crate::error::choice;
use crate::types::{Class, Type};
use crate::{RegisterType, Space};

/// What an instruction does with an operand's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reads them. The registers of an address are read, even by a store.
    Read,
    /// Writes them.
    Write,
    /// Reads them, then writes them.
    Update,
}

bitflags::bitflags! {
    /// The words that may follow an operand's type in the table. `isa/README.md` explains them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Traits: u32 {
        const REG = 1;
        const CONSTANT = 1 << 1;
        const WIDER = 1 << 2;
        const DOUBLE = 1 << 3;
        const VEC = 1 << 4;
        const SINK = 1 << 5;
        const DISCARD = 1 << 6;
        const SPECIAL = 1 << 7;
        const SYMBOL = 1 << 8;
        const HANDLE = 1 << 9;
        const PADDED = 1 << 10;
        const LOOSE = 1 << 11;
        const RAW = 1 << 12;
        const UNIFIED = 1 << 13;
        const STORED = 1 << 14;
        const NEG = 1 << 15;
        const PART = 1 << 16;
        const INPUT = 1 << 17;
        const HALVES = 1 << 18;
        const BYTES = 1 << 19;
        const ANY = 1 << 20;
        const NAMED = 1 << 21;
        const SHORT = 1 << 22;
        const WORD = 1 << 23;
        const NEAR = 1 << 24;
        const RESIDENT = 1 << 25;
        const FULL = 1 << 26;
        const UNUSED = 1 << 27;
        const FAR = 1 << 28;
        const BARE = 1 << 29;
        const BRACED = 1 << 30;
    }
}

/// The constants from `first` to `last` that are `step` apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub first: i64,
    last: i64,
    step: i64,
}

impl Range {
    /// Reads `4`, `0..15`, `0..` or `24..256/8`.
    pub fn read(text: &str) -> Option<Range> {
        let (span, step) = text.split_once('/').unwrap_or((text, "1"));
        let (first, last) = span.split_once("..").unwrap_or((span, span));
        let last = if last.is_empty() { i64::MAX } else { last.parse().ok()? };
        Some(Range { first: first.parse().ok()?, last, step: step.parse().ok()? })
    }

    pub fn has(self, value: i64) -> bool {
        (self.first..=self.last).contains(&value) && value % self.step == self.first % self.step
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            last if last == self.first => write!(f, "{last}")?,
            i64::MAX => write!(f, "{} or more", self.first)?,
            last => write!(f, "{} to {last}", self.first)?,
        }
        if self.step > 1 { write!(f, " in steps of {}", self.step) } else { Ok(()) }
    }
}

/// A register or a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Value {
    pub ty: Type,
    pub traits: Traits,
    /// The constants allowed, or none for all.
    pub ranges: &'static [Range],
    /// The memory that a variable must be in, to be named here.
    pub space: Option<Space>,
}

impl Value {
    pub fn takes(self, register: RegisterType) -> bool {
        let has = |traits| self.traits.intersects(traits);
        let class = match self.ty.class {
            _ if has(Traits::RAW) => Class::Packed,
            _ if has(Traits::ANY) => Class::Bits,
            class => class,
        };
        let mut ty = self.ty;
        ty.class = class;
        !has(Traits::CONSTANT | Traits::DISCARD)
            && (ty.fits(register, has(Traits::WIDER))
                || has(Traits::SHORT) && ty.doubled().fits(register, false))
    }

    pub fn takes_in_vector(self, register: RegisterType) -> bool {
        let held = register.as_type();
        let is_loose = self.traits.contains(Traits::LOOSE) && self.ty.class == Class::Float;
        self.takes(register)
            || is_loose && held.class == Class::Integer && held.bits == self.ty.bits
    }

    pub fn takes_constants(self, access: Access) -> bool {
        let has_literals = match self.ty.class {
            Class::Float => self.ty.bits >= 32,
            Class::HalfPair | Class::Packed => false,
            Class::Predicate | Class::Bits | Class::Integer => true,
        };
        has_literals && access == Access::Read && !self.traits.contains(Traits::REG)
    }

    fn describe(self, access: Access) -> String {
        let mut kinds = Vec::new();
        let exact = RegisterType::ALL.iter().filter(|r| r.bits() == self.ty.register().bits());
        let registers = choice(exact.filter(|register| self.takes(**register)));
        if !registers.is_empty() {
            let wider = if self.traits.contains(Traits::WIDER) { " (or a wider one)" } else { "" };
            kinds.push(format!("a {registers} register{wider}"));
        }
        if self.takes_constants(access) {
            kinds.push(match (self.ty.class, self.ranges) {
                (Class::Float, _) => "a floating-point constant".to_owned(),
                (_, []) => "an integer constant".to_owned(),
                (_, ranges) => format!("the constant {}", choice(ranges)),
            });
        }
        let others = [
            (Traits::SPECIAL, "a special register"),
            (Traits::SYMBOL, "a variable's name"),
            (Traits::HANDLE, "a texture, sampler or surface"),
            (Traits::SINK | Traits::DISCARD, "`_`"),
        ];
        let allowed = others.iter().filter(|(traits, _)| self.traits.intersects(*traits));
        kinds.extend(allowed.map(|(_, text)| (*text).to_owned()));
        let selector = match self.traits {
            traits if traits.contains(Traits::PART) => ", with any selector such as `.b0` or `.h1`",
            traits if traits.contains(Traits::HALVES) => ", with any selector such as `.h10`",
            traits if traits.contains(Traits::BYTES) => ", with any selector such as `.b3210`",
            _ => "",
        };
        kinds.join(", or ") + selector
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Value(Value),
    Vector(Value, usize),
    Pair(Vec<Parameter>),
    Bracket(Vec<Parameter>),
    Address(Space, Traits),
    Label,
    /// The label of a `.branchtargets` list.
    Labels,
    /// All the operands of a `call`, which follow the function's declaration.
    Call,
}

/// The outline of a [`Parameter`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum ParameterKind<'a> {
    /// A register, usually of this type, or where allowed a constant.
    Scalar(RegisterType),
    /// An integer constant.
    Constant,
    /// The sink, `_`.
    Sink,
    /// So many registers in braces, usually of this type.
    Vector(RegisterType, usize),
    /// Two destinations, as `d|p`.
    Pair(&'a [Parameter]),
    /// Parts in square brackets. A plain address is a bracket of one part.
    Bracket(&'a [Parameter]),
    /// A register or a variable with an optional offset.
    Address(Space),
    /// A label, or the results, function and arguments of a call.
    Destination,
}

/// What a form asks of one operand. It displays as in a syntax line: `{d0, d1}`, `[a]`.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) access: Access,
    pub(crate) shape: Shape,
}

impl Parameter {
    /// Its name in the table. A pair or a bracket has the name of its first part.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it is read or written.
    pub fn access(&self) -> Access {
        self.access
    }

    /// Its outline.
    pub fn kind(&self) -> ParameterKind<'_> {
        match &self.shape {
            Shape::Value(value) if value.traits.contains(Traits::DISCARD) => ParameterKind::Sink,
            Shape::Value(value) if value.traits.contains(Traits::CONSTANT) => {
                ParameterKind::Constant
            }
            Shape::Value(value) => ParameterKind::Scalar(value.ty.register()),
            Shape::Vector(value, length) => ParameterKind::Vector(value.ty.register(), *length),
            Shape::Pair(parts) => ParameterKind::Pair(parts),
            Shape::Bracket(parts) => ParameterKind::Bracket(parts),
            Shape::Address(space, _) => ParameterKind::Address(*space),
            Shape::Label | Shape::Labels | Shape::Call => ParameterKind::Destination,
        }
    }

    /// What it accepts, in words.
    pub fn describe(&self) -> String {
        match &self.shape {
            Shape::Value(value) => value.describe(self.access),
            Shape::Vector(value, length) => {
                format!("a vector of {length}, each {}", value.describe(self.access))
            }
            Shape::Pair(_) => format!("the pair `{self}`"),
            Shape::Bracket(parts) if parts.len() == 1 => parts[0].describe() + ", in brackets",
            Shape::Bracket(_) => format!("`{self}`"),
            Shape::Address(space, traits) if traits.contains(Traits::NAMED) => {
                format!("a `.{space}` variable of a call")
            }
            Shape::Address(Space::Tensor, _) => "a 32-bit tensor memory address".to_owned(),
            Shape::Address(space @ (Space::Generic | Space::Global), traits)
                if traits.intersects(Traits::FULL | Traits::DOUBLE) =>
            {
                format!("a 64-bit {space} address")
            }
            Shape::Address(space, _) => format!("a {space} address"),
            Shape::Label => "a label".to_owned(),
            Shape::Labels => "the label of a `.branchtargets` list".to_owned(),
            Shape::Call => "a function, between its results and its arguments".to_owned(),
        }
    }
}

pub(crate) fn joined(items: &[impl fmt::Display], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        match &self.shape {
            Shape::Vector(_, 1) => write!(f, "{{{name}}}"),
            Shape::Vector(_, 2) => write!(f, "{{{name}0, {name}1}}"),
            Shape::Vector(_, length) => write!(f, "{{{name}0, ..., {name}{}}}", length - 1),
            Shape::Pair(parts) => f.write_str(&joined(parts, "|")),
            Shape::Bracket(parts) => write!(f, "[{}]", joined(parts, ", ")),
            Shape::Call => f.write_str("(results), function, (arguments)"),
            _ => f.write_str(name),
        }
    }
}
