//! Operations: what a row of the op table means, and what is derived from it.

mod table;

pub use table::Op;
use warptile_target::BytecodeVersion;

use crate::{Block, Field, FieldInfo, Value};

/// What the op table says about an operation.
#[derive(Debug)]
#[non_exhaustive]
pub struct OpInfo {
    /// The name in Tile IR, without `cuda_tile.`.
    pub name: &'static str,
    /// The number in bytecode.
    pub opcode: u32,
    /// The first bytecode version that has it.
    pub since: BytecodeVersion,
    /// How many results it has.
    pub results: ResultCount,
    /// What it does besides giving results.
    pub effect: Effect,
    /// Whether bytecode counts all its operands together, and not each list apart.
    pub joint_operands: bool,
    /// Its fields, in wire order. Regions come last.
    pub fields: &'static [FieldInfo],
    /// What it does, in Markdown.
    pub doc: &'static str,
    pub(crate) typing: Typing,
    #[cfg(feature = "field-values")]
    pub(crate) construct: fn(&mut dyn Iterator<Item = crate::FieldValue>) -> Option<Op>,
}

impl OpInfo {
    /// Every operation of Tile IR.
    pub fn all() -> &'static [OpInfo] {
        &table::ROWS[..table::ROWS.partition_point(OpInfo::is_standard)]
    }

    /// Whether Tile IR has it. [Legalising](crate::Module::legalised) replaces the others.
    pub fn is_standard(&self) -> bool {
        self.opcode <= u16::MAX.into()
    }

    /// The operation with this number in bytecode.
    pub fn from_opcode(opcode: u32) -> Option<&'static OpInfo> {
        table::row_of_opcode(opcode).filter(|row| row.is_standard())
    }

    /// The operation with this name, without `cuda_tile.`.
    #[inline]
    pub fn from_name(name: &str) -> Option<&'static OpInfo> {
        table::row_of_name(name).filter(|row| row.is_standard())
    }

    /// The first bytecode version that lists its results. In an older one they take no numbers.
    pub fn results_since(&self) -> BytecodeVersion {
        if self.name == "print_tko" { BytecodeVersion::V13_2 } else { self.since }
    }

    /// Names the operation with one of its options, for a refusal.
    pub fn with_option(&self, info: &FieldInfo, field: &Field) -> String {
        match field {
            Field::Enum { name, .. } if info.version_for(field) > info.since => {
                format!("cuda_tile.{} with `{name}`", self.name)
            }
            _ => format!("cuda_tile.{} with `{}`", self.name, info.name),
        }
    }
}

/// How many results an operation has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultCount {
    /// Always this many.
    Fixed(usize),
    /// Bytecode states how many.
    Counted,
}

/// What an operation does besides giving results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Nothing, apart from what its regions do.
    Pure,
    /// It touches memory or reports to the host.
    Observable,
    /// It ends its block.
    Terminator,
}

/// The type rule of an operation, where it is a regular one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Typing {
    /// The operands and the result are one type of tile, of floats that have arithmetic.
    Floats,
    /// The operands and the result are one type of tile, of integers.
    Ints,
    /// The verifier has a rule for this operation alone.
    Own,
}

/// Expands the op table. A row is
/// `Variant = opcode "name" [first version] (results, effect, typing[, joint]) { fields }`,
/// with the fields in wire order and `@version` after one that was added later.
macro_rules! ops {
    (@results n) => { ResultCount::Counted };
    (@results $count:literal) => { ResultCount::Fixed($count) };
    (@joint) => { false };
    (@joint joint) => { true };
    ($(
        $(#[doc = $doc:literal])*
        $variant:ident = $opcode:literal $name:literal $($since:ident)?
        ($results:tt, $effect:ident, $typing:ident $(, $joint:ident)?)
        { $($field:ident $(@ $added:ident)?: $ty:ty),* $(,)? }
    )*) => {
        /// An operation, with its operands, options and regions.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "each operation's text covers its fields")]
        pub enum Op {
            $($(#[doc = $doc])* $variant { $($field: $ty),* },)*
        }

        /// Each operation's place in `ROWS`.
        enum Row { $($variant,)* }

        pub(super) static ROWS: &[OpInfo] = &[$(OpInfo {
            name: $name,
            opcode: $opcode,
            since: since!($($since)?),
            results: ops!(@results $results),
            effect: Effect::$effect,
            joint_operands: ops!(@joint $($joint)?),
            fields: &[$(FieldInfo {
                name: stringify!($field),
                kind: <$ty>::KIND,
                optional: <$ty>::OPTIONAL,
                since: since!($($added)?),
            }),*],
            doc: concat!($($doc),*),
            typing: Typing::$typing,
            #[cfg(feature = "field-values")]
            construct: |_values| Some(Op::$variant { $($field: crate::field_value::take(_values)?),* }),
        }),*];

        pub(super) fn row_of_opcode(opcode: u32) -> Option<&'static OpInfo> {
            Some(&ROWS[match opcode { $($opcode => Row::$variant,)* _ => return None } as usize])
        }

        #[inline]
        pub(super) fn row_of_name(name: &str) -> Option<&'static OpInfo> {
            Some(&ROWS[match name { $($name => Row::$variant,)* _ => return None } as usize])
        }

        impl Op {
            /// This operation's row of the table.
            #[inline]
            pub fn info(&self) -> &'static OpInfo {
                &ROWS[match self { $(Op::$variant { .. } => Row::$variant,)* } as usize]
            }

            /// The match over every operation is large, so it is compiled once for all callers.
            #[inline(never)]
            pub(super) fn lend_fields<'a>(&'a self, with: &mut dyn FnMut(&[(&FieldInfo, Field<'a>)])) {
                let mut infos = self.info().fields.iter();
                let mut info = || infos.next().expect("the row lists each field");
                let fields: &[(&FieldInfo, Field<'a>)] = match self {
                    $(Op::$variant { $($field),* } => &[$((info(), $field.view())),*],)*
                };
                with(fields)
            }

            /// Calls `visit` on each operand, but not on those inside regions.
            pub fn for_each_operand_mut(&mut self, visit: &mut dyn FnMut(&mut Value)) {
                match self {
                    $(Op::$variant { $($field),* } => {
                        $(visit_operands($field, visit);)*
                    })*
                }
            }

            /// Calls `visit` on each region.
            pub fn for_each_region_mut(&mut self, visit: &mut dyn FnMut(&mut Block)) {
                match self {
                    $(Op::$variant { $($field),* } => {
                        $(visit_region($field, visit);)*
                    })*
                }
            }
        }
    };
}
use ops;

impl Op {
    /// Calls `with` on all the fields, in wire order.
    pub fn with_fields<'a, R>(&'a self, with: impl FnOnce(&[(&FieldInfo, Field<'a>)]) -> R) -> R {
        let (mut with, mut result) = (Some(with), None);
        self.lend_fields(&mut |fields| result = with.take().map(|with| with(fields)));
        result.expect("the fields are lent once")
    }

    /// Calls `visit` on each operand, but not on those inside regions.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        self.with_fields(|fields| {
            for (_, field) in fields {
                match field {
                    Field::Value(value) => visit(*value),
                    Field::Values(values) => values.iter().copied().for_each(&mut visit),
                    _ => {}
                }
            }
        });
    }

    /// Calls `visit` on each region.
    pub fn for_each_region<'a>(&'a self, mut visit: impl FnMut(&'a Block)) {
        self.with_fields(|fields| {
            for (_, field) in fields {
                if let Field::Region(block) = field {
                    visit(block);
                }
            }
        });
    }

    /// Unoptimised, a visit takes too much stack to recurse from inside it, so walks use this list.
    pub(crate) fn regions(&self) -> Vec<&Block> {
        let mut regions = Vec::new();
        self.for_each_region(|region| regions.push(region));
        regions
    }
}
