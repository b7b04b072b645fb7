//! Operations: what a row of the op table means, and what is derived from it.

mod table;

pub use table::Op;
use warptile_target::BytecodeVersion;

use crate::{Block, Field, Value};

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
    pub(crate) typing: Typing,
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
    (@since) => { BytecodeVersion::ALL[0] };
    (@since $version:ident) => { BytecodeVersion::$version };
    (@results n) => { ResultCount::Counted };
    (@results $count:literal) => { ResultCount::Fixed($count) };
    (@joint) => { false };
    (@joint joint) => { true };
    ($(
        $(#[$doc:meta])*
        $variant:ident = $opcode:literal $name:literal $($since:ident)?
        ($results:tt, $effect:ident, $typing:ident $(, $joint:ident)?)
        { $($field:ident $(@ $added:ident)?: $ty:ty),* $(,)? }
    )*) => {
        /// An operation, with its operands, options and regions.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "each operation's text covers its fields")]
        pub enum Op {
            $($(#[$doc])* $variant { $($field: $ty),* },)*
        }

        impl Op {
            /// This operation's row of the table.
            pub fn info(&self) -> &'static OpInfo {
                match self {
                    $(Op::$variant { .. } => &const { OpInfo {
                        name: $name,
                        opcode: $opcode,
                        since: ops!(@since $($since)?),
                        results: ops!(@results $results),
                        effect: Effect::$effect,
                        joint_operands: ops!(@joint $($joint)?),
                        typing: Typing::$typing,
                    } },)*
                }
            }

            /// Calls `with` on all the fields, in wire order.
            pub fn with_fields<'a, R>(&'a self, with: impl FnOnce(&[(&FieldInfo, Field<'a>)]) -> R) -> R {
                let fields: &[(&FieldInfo, Field<'a>)] = match self {
                    $(Op::$variant { $($field),* } => &[$((
                        &const { FieldInfo {
                            name: stringify!($field),
                            optional: <$ty>::OPTIONAL,
                            since: ops!(@since $($added)?),
                        } },
                        $field.view(),
                    )),*],)*
                };
                with(fields)
            }

            /// Calls `visit` on each operand, but not on those inside regions.
            pub fn for_each_operand_mut(&mut self, visit: &mut dyn FnMut(&mut Value)) {
                match self {
                    $(Op::$variant { $($field),* } => {
                        $($field.operands_mut().iter_mut().for_each(&mut *visit);)*
                    })*
                }
            }

            /// Calls `visit` on each region.
            pub fn for_each_region_mut(&mut self, visit: &mut dyn FnMut(&mut Block)) {
                match self {
                    $(Op::$variant { $($field),* } => {
                        $($field.region_mut().map(&mut *visit);)*
                    })*
                }
            }
        }
    };
}
use ops;

impl Op {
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
}
