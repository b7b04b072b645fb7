//! The fields of any operation, seen without knowing which operation it is.

use std::sync::Arc;

use warptile_target::BytecodeVersion;

use crate::{Block, EnumInfo, HintGroup, Hints, Literal, Predicate, Value};

/// What the op table says about a field.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FieldInfo {
    /// The field's name.
    pub name: &'static str,
    /// What it holds.
    pub kind: FieldKind,
    /// Whether it may be [`Field::Absent`].
    pub optional: bool,
    /// The first bytecode version that has it. Older ones imply its default.
    pub since: BytecodeVersion,
}

/// What a field holds. Each kind has a variant of the same name in [`Field`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Field` describes each")]
pub enum FieldKind {
    Flag,
    Enum(&'static EnumInfo),
    Int,
    Ints,
    Bools,
    Text,
    Elements,
    Literals,
    Predicate,
    Hints,
    Value,
    Values,
    Region,
}

impl FieldInfo {
    /// Whether the field may be left out. A flag is then off, and no promise is made.
    pub fn has_default(&self) -> bool {
        match self.kind {
            _ if self.optional => true,
            FieldKind::Flag | FieldKind::Bools => true,
            FieldKind::Enum(info) => info.default.is_some(),
            _ => false,
        }
    }

    /// The first bytecode version that can give this field the value `field`.
    #[inline]
    pub fn version_for(&self, field: &Field) -> BytecodeVersion {
        match (self.kind, field) {
            _ if field.is_default() => BytecodeVersion::V13_1,
            (FieldKind::Enum(info), Field::Enum { code, .. }) => {
                self.since.max(info.since[usize::from(*code)])
            }
            _ => self.since,
        }
    }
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
    /// A message or a symbol.
    Text(&'a str),
    /// The bits of each element of the result, or of one that fills it.
    Elements(&'a [u64]),
    /// Typed constants.
    Literals(&'a [Literal]),
    /// An assumption.
    Predicate(&'a Predicate),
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
    #[inline]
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
pub(crate) trait FieldType: Sized {
    const KIND: FieldKind;
    const OPTIONAL: bool = false;

    fn view(&self) -> Field<'_>;

    fn operands_mut(&mut self) -> &mut [Value] {
        &mut []
    }

    fn region_mut(&mut self) -> Option<&mut Block> {
        None
    }
}

pub(crate) fn visit_operands(field: &mut impl FieldType, visit: &mut dyn FnMut(&mut Value)) {
    field.operands_mut().iter_mut().for_each(visit);
}

pub(crate) fn visit_region(field: &mut impl FieldType, visit: &mut dyn FnMut(&mut Block)) {
    field.region_mut().map(visit);
}

macro_rules! field_types {
    ($($rust:ty: $kind:ident |$this:ident| $view:expr $(, $extra:item)?;)*) => {$(
        impl FieldType for $rust {
            const KIND: FieldKind = FieldKind::$kind;

            fn view(&self) -> Field<'_> {
                let $this = self;
                Field::$kind($view)
            }

            $($extra)?
        }
    )*};
}

field_types! {
    bool: Flag |on| *on;
    usize: Int |int| *int;
    Box<[usize]>: Ints |ints| ints;
    Box<[bool]>: Bools |bools| bools;
    Arc<str>: Text |text| text;
    Arc<[u64]>: Elements |elements| elements;
    Box<[Literal]>: Literals |literals| literals;
    Predicate: Predicate |predicate| predicate;
    Hints: Hints |hints| hints;
    Value: Value |value| *value, fn operands_mut(&mut self) -> &mut [Value] {
        std::slice::from_mut(self)
    };
    Box<[Value]>: Values |values| values, fn operands_mut(&mut self) -> &mut [Value] { self };
    Box<Block>: Region |block| block, fn region_mut(&mut self) -> Option<&mut Block> { Some(self) };
}

impl<T: FieldType> FieldType for Option<T> {
    const KIND: FieldKind = T::KIND;
    const OPTIONAL: bool = true;

    fn view(&self) -> Field<'_> {
        self.as_ref().map_or(Field::Absent, T::view)
    }

    fn operands_mut(&mut self) -> &mut [Value] {
        self.as_mut().map_or(&mut [], T::operands_mut)
    }
}
