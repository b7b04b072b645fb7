//! The fields of any operation, seen without knowing which operation it is.

use warptile_target::BytecodeVersion;

use crate::{Block, HintGroup, Hints, Literal, Predicate, Value};

/// What the op table says about a field.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FieldInfo {
    /// The field's name.
    pub name: &'static str,
    /// Whether it may be [`Field::Absent`].
    pub optional: bool,
    /// The first bytecode version that has it. Older ones imply its default.
    pub since: BytecodeVersion,
}

/// The value of a field.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Field<'a> {
    /// An optional field that is not given.
    Absent,
    /// An option that is on or off.
    Flag(bool),
    /// One of a fixed list.
    Enum {
        /// Its place in the list.
        code: u8,
        /// Its name.
        name: &'static str,
        /// Whether a bytecode version without the field implies it.
        is_default: bool,
    },
    /// An axis or a count.
    Int(usize),
    /// A list of axes.
    Ints(&'a [usize]),
    /// One promise for each axis.
    Bools(&'a [bool]),
    /// A message.
    Text(&'a str),
    /// The bits of each element of the result, or of one that fills it.
    Elements(&'a [u64]),
    /// Typed constants.
    Literals(&'a [Literal]),
    /// An assumption.
    Predicate(Predicate),
    /// Advice to the assembler.
    Hints(&'a [HintGroup]),
    /// An operand.
    Value(Value),
    /// Any number of operands.
    Values(&'a [Value]),
    /// A nested block.
    Region(&'a Block),
}

impl Field<'_> {
    /// Whether a bytecode version without this field means the same.
    pub fn is_default(&self) -> bool {
        match self {
            Field::Absent => true,
            Field::Flag(on) => !on,
            Field::Enum { is_default, .. } => *is_default,
            Field::Bools(promises) => !promises.contains(&true),
            _ => false,
        }
    }
}

/// A Rust type that the op table uses for fields.
pub(crate) trait FieldType {
    const OPTIONAL: bool = false;

    fn view(&self) -> Field<'_>;

    fn operands_mut(&mut self) -> &mut [Value] {
        &mut []
    }

    fn region_mut(&mut self) -> Option<&mut Block> {
        None
    }
}

macro_rules! plain_fields {
    ($($rust:ty: |$this:ident| $field:expr;)*) => {$(
        impl FieldType for $rust {
            fn view(&self) -> Field<'_> {
                let $this = self;
                $field
            }
        }
    )*};
}

plain_fields! {
    bool: |on| Field::Flag(*on);
    usize: |int| Field::Int(*int);
    Box<[usize]>: |ints| Field::Ints(ints);
    Box<[bool]>: |bools| Field::Bools(bools);
    Box<str>: |text| Field::Text(text);
    Box<[u64]>: |elements| Field::Elements(elements);
    Box<[Literal]>: |literals| Field::Literals(literals);
    Predicate: |predicate| Field::Predicate(*predicate);
    Hints: |hints| Field::Hints(hints);
}

impl FieldType for Value {
    fn view(&self) -> Field<'_> {
        Field::Value(*self)
    }

    fn operands_mut(&mut self) -> &mut [Value] {
        std::slice::from_mut(self)
    }
}

impl FieldType for Box<[Value]> {
    fn view(&self) -> Field<'_> {
        Field::Values(self)
    }

    fn operands_mut(&mut self) -> &mut [Value] {
        self
    }
}

impl FieldType for Box<Block> {
    fn view(&self) -> Field<'_> {
        Field::Region(self)
    }

    fn region_mut(&mut self) -> Option<&mut Block> {
        Some(self)
    }
}

impl<T: FieldType> FieldType for Option<T> {
    const OPTIONAL: bool = true;

    fn view(&self) -> Field<'_> {
        self.as_ref().map_or(Field::Absent, T::view)
    }

    fn operands_mut(&mut self) -> &mut [Value] {
        self.as_mut().map_or(&mut [], T::operands_mut)
    }
}
