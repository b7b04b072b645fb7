//! The operands of instructions.

use std::fmt::{self, Display, Write};

use crate::table::TABLE;
use crate::{RegisterType, SpecialRegister};

/// The names of a vector register's lanes.
pub(crate) const LANES: [&str; 4] = ["x", "y", "z", "w"];

/// The lane that a selector such as `y` or `g` picks.
pub(crate) fn lane_named(selector: &str) -> Option<u8> {
    let position = LANES.iter().chain(&["r", "g", "b", "a"]).position(|name| *name == selector)?;
    Some(position as u8 % 4)
}

/// A way to name a register that knows the register's type.
pub trait Typed: Clone + PartialEq {
    /// The type that it is declared with, or that of each lane.
    fn ty(&self) -> RegisterType;

    /// How many lanes it has: more than one only for a vector register such as `.reg .v4 .f32`.
    fn lanes(&self) -> u8 {
        1
    }
}

/// A register with its declared type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    /// Its name in PTX, such as `%r1`.
    pub name: String,
    /// The type that it is declared with.
    pub ty: RegisterType,
}

impl Register {
    /// The register `name`, declared as `ty`.
    pub fn new(name: impl Into<String>, ty: RegisterType) -> Register {
        Register { name: name.into(), ty }
    }
}

impl Typed for Register {
    fn ty(&self) -> RegisterType {
        self.ty
    }
}

impl Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A special register, or one lane of it: `%laneid`, `%tid.x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Special {
    /// The register.
    pub register: &'static SpecialRegister,
    /// The lane, from 0 for `.x`.
    pub lane: Option<u8>,
}

impl Special {
    /// The special register that `text` names.
    pub fn named(text: &str) -> Option<Special> {
        let Some((name, lane)) = text.split_once('.') else {
            return TABLE.special(text).map(|register| Special { register, lane: None });
        };
        let register = TABLE.special(name).filter(|register| register.is_vector)?;
        Some(Special { register, lane: Some(lane_named(lane)?) })
    }

    pub(crate) fn lanes(self) -> u8 {
        if self.register.is_vector && self.lane.is_none() { 4 } else { 1 }
    }
}

impl Display for Special {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.register.name)?;
        self.lane.map_or(Ok(()), |lane| write!(f, ".{}", LANES[usize::from(lane)]))
    }
}

/// An operand of an [`Instruction`](crate::Instruction). Registers and numbers convert into it.
///
/// `R` names registers and `S` names symbols: by default with text, and in a
/// [`Module`](crate::Module) with ids.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand<R = Register, S = String> {
    /// `%r1`
    Register(R),
    /// `!%p1`, or `-%r1` for `vmad`.
    Negated(R),
    /// Part of a register, for a video instruction: `%r1.b0` has the selector `b0`.
    Selected(R, String),
    /// `%tid.x`
    Special(Special),
    /// The negation of an operand that is not a whole register: `-%r1.b0`, `!%is_explicit_cluster`.
    Inverted(Box<Self>),
    /// An integer constant.
    Integer(i64),
    /// A constant that is written exactly, as `0f3F800000`.
    F32(f32),
    /// A constant that is written in decimal, or exactly as `0d3FF0000000000000`.
    F64(f64),
    /// `_`
    Sink,
    /// A variable, a label or a function. Outside a module its declaration is taken on trust, and
    /// the name of a special register stands for that register.
    Symbol(S),
    /// A register or a symbol plus a number of bytes.
    Offset(Box<Self>, i64),
    /// An element of an array: `table[%r1+2]`. The index counts elements, not bytes.
    Element(S, Box<Self>),
    /// `{a, b}`
    Vector(Vec<Self>),
    /// `d|p`
    Pair(Box<[Self; 2]>),
    /// `[a]` or `[map, {x, y}]`
    Bracket(Vec<Self>),
    /// A bracket that `.unified` follows.
    Unified(Box<Self>),
    /// The results or the arguments of a call: `(a, b)`.
    List(Vec<Self>),
}

macro_rules! operand_from {
    ($($from:ty => $variant:ident,)*) => {$(
        impl<R, S> From<$from> for Operand<R, S> {
            fn from(value: $from) -> Self {
                Operand::$variant(value.into())
            }
        }
    )*};
}

operand_from! {
    i32 => Integer, u32 => Integer, i64 => Integer, f32 => F32, f64 => F64, Special => Special,
}

impl<R: Typed, S> From<R> for Operand<R, S> {
    fn from(register: R) -> Self {
        Operand::Register(register)
    }
}

impl From<&Register> for Operand {
    fn from(register: &Register) -> Operand {
        Operand::Register(register.clone())
    }
}

impl<R, S> Operand<R, S> {
    /// The address `[base+offset]`.
    pub fn address(base: impl Into<Self>, offset: i64) -> Self {
        let base = base.into();
        Self::Bracket(vec![if offset == 0 { base } else { Self::Offset(base.into(), offset) }])
    }

    /// The vector `{a, b}`.
    pub fn vector(elements: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::Vector(elements.into_iter().map(Into::into).collect())
    }

    /// The paired destinations `first|second`.
    pub fn pair(first: impl Into<Self>, second: impl Into<Self>) -> Self {
        Self::Pair(Box::new([first.into(), second.into()]))
    }

    /// The operands directly inside it.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Vector(parts) | Self::Bracket(parts) | Self::List(parts) => parts,
            Self::Pair(parts) => &parts[..],
            Self::Inverted(part)
            | Self::Offset(part, _)
            | Self::Element(_, part)
            | Self::Unified(part) => std::slice::from_ref(part),
            _ => &[],
        }
    }

    fn parts_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Vector(parts) | Self::Bracket(parts) | Self::List(parts) => parts,
            Self::Pair(parts) => &mut parts[..],
            Self::Inverted(part)
            | Self::Offset(part, _)
            | Self::Element(_, part)
            | Self::Unified(part) => std::slice::from_mut(part),
            _ => &mut [],
        }
    }

    /// Calls `visit` on it, and then on every operand inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.parts().iter().for_each(|part| part.walk(visit));
    }

    pub(crate) fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.parts_mut().iter_mut().for_each(|part| part.walk_mut(visit));
    }

    /// The register that it names, apart from any in its parts.
    pub fn register(&self) -> Option<&R> {
        match self {
            Self::Register(one) | Self::Negated(one) | Self::Selected(one, _) => Some(one),
            _ => None,
        }
    }

    pub(crate) fn register_mut(&mut self) -> Option<&mut R> {
        match self {
            Self::Register(one) | Self::Negated(one) | Self::Selected(one, _) => Some(one),
            _ => None,
        }
    }

    /// The symbol that it names, apart from any in its parts.
    pub fn symbol(&self) -> Option<&S> {
        if let Self::Symbol(one) | Self::Element(one, _) = self { Some(one) } else { None }
    }

    /// The same operand, with its registers and symbols named in another way.
    pub fn map<R2, S2>(
        &self,
        register: &mut impl FnMut(&R) -> R2,
        symbol: &mut impl FnMut(&S) -> S2,
    ) -> Operand<R2, S2> {
        let mut inner = |part: &Self| part.map(register, symbol);
        match self {
            Self::Vector(parts) => Operand::Vector(parts.iter().map(inner).collect()),
            Self::Bracket(parts) => Operand::Bracket(parts.iter().map(inner).collect()),
            Self::List(parts) => Operand::List(parts.iter().map(inner).collect()),
            Self::Pair(parts) => Operand::Pair(Box::new(parts.each_ref().map(inner))),
            Self::Inverted(part) => Operand::Inverted(inner(part).into()),
            Self::Unified(part) => Operand::Unified(inner(part).into()),
            Self::Offset(base, bytes) => Operand::Offset(inner(base).into(), *bytes),
            Self::Element(array, index) => {
                let index = inner(index).into();
                Operand::Element(symbol(array), index)
            }
            Self::Register(one) => Operand::Register(register(one)),
            Self::Negated(one) => Operand::Negated(register(one)),
            Self::Selected(one, selector) => Operand::Selected(register(one), selector.clone()),
            Self::Symbol(one) => Operand::Symbol(symbol(one)),
            Self::Special(special) => Operand::Special(*special),
            Self::Integer(value) => Operand::Integer(*value),
            Self::F32(value) => Operand::F32(*value),
            Self::F64(value) => Operand::F64(*value),
            Self::Sink => Operand::Sink,
        }
    }
}

/// Writes the names in an operand.
pub(crate) trait Names<R, S> {
    fn register(&self, register: &R, out: &mut dyn Write) -> fmt::Result;

    fn symbol(&self, symbol: &S, out: &mut dyn Write) -> fmt::Result;

    fn special(&self, special: Special, out: &mut dyn Write) -> fmt::Result {
        write!(out, "{special}")
    }
}

/// The names of registers and symbols that can display themselves.
pub(crate) struct OwnNames;

impl<R: Display, S: Display> Names<R, S> for OwnNames {
    fn register(&self, register: &R, out: &mut dyn Write) -> fmt::Result {
        write!(out, "{register}")
    }

    fn symbol(&self, symbol: &S, out: &mut dyn Write) -> fmt::Result {
        write!(out, "{symbol}")
    }
}

impl<R: Typed, S> Operand<R, S> {
    /// The sign that negates it: `!` for a predicate, and otherwise `-`.
    pub(crate) fn sign(&self) -> char {
        let ty = match self {
            Self::Special(special) => Some(special.register.ty),
            _ => self.register().map(R::ty),
        };
        if ty == Some(RegisterType::Pred) { '!' } else { '-' }
    }

    pub(crate) fn write(&self, names: &dyn Names<R, S>, out: &mut dyn Write) -> fmt::Result {
        let mut enclosed = |open: &str, separator: &str, close: &str| {
            out.write_str(open)?;
            for (index, part) in self.parts().iter().enumerate() {
                out.write_str(if index == 0 { "" } else { separator })?;
                part.write(names, out)?;
            }
            out.write_str(close)
        };
        match self {
            Self::Vector(_) => enclosed("{", ", ", "}"),
            Self::Bracket(_) => enclosed("[", ", ", "]"),
            Self::List(_) => enclosed("(", ", ", ")"),
            Self::Pair(_) => enclosed("", "|", ""),
            Self::Unified(_) => enclosed("", "", ".unified"),
            Self::Register(register) => names.register(register, out),
            Self::Negated(register) => {
                out.write_char(self.sign())?;
                names.register(register, out)
            }
            Self::Selected(register, selector) => {
                names.register(register, out)?;
                write!(out, ".{selector}")
            }
            Self::Inverted(part) => {
                out.write_char(part.sign())?;
                part.write(names, out)
            }
            Self::Offset(base, bytes) => {
                base.write(names, out)?;
                write!(out, "+{bytes}")
            }
            Self::Element(array, index) => {
                names.symbol(array, out)?;
                out.write_char('[')?;
                index.write(names, out)?;
                out.write_char(']')
            }
            Self::Symbol(symbol) => names.symbol(symbol, out),
            Self::Special(special) => names.special(*special, out),
            Self::Integer(value) => write!(out, "{value}"),
            Self::F32(value) => write!(out, "0f{:08X}", value.to_bits()),
            Self::F64(value) => write!(out, "0d{:016X}", value.to_bits()),
            Self::Sink => out.write_char('_'),
        }
    }
}

impl<R: Typed + Display, S: Display> Display for Operand<R, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(&OwnNames, f)
    }
}
