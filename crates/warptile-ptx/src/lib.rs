#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod check;
mod effects;
mod error;
mod example;
mod form;
mod inline_asm;
mod instruction;
mod modifier;
mod module;
mod nearest;
mod opcode;
mod operand;
mod parameter;
mod print;
mod resolve;
mod syntax;
mod table;
mod target;
mod types;
mod version;

pub use builder::{Builder, Signature};
pub use effects::Effects;
pub use error::Error;
pub use form::{Form, RowId, spellings};
pub use instruction::{Guard, Instruction};
pub use modifier::{
    Comparison, DataType, Layout, Modifier, Operation, Rounding, Scope, Semantics, StateSpace,
};
pub use module::{
    Attribute, Directive, Function, FunctionDirective, FunctionKind, Initializer, InlinedAt,
    Linkage, Loc, Module, Pointee, RegisterId, ResolvedInstruction, ResolvedOperand, Role,
    Statement, StatementKind, Symbol, SymbolId, SymbolKind, Variable, VariableType, check,
};
pub use nearest::nearest_spellings;
pub use opcode::Opcode;
pub use operand::{Operand, Register, Special, Typed};
pub use parameter::{Access, Parameter, ParameterKind};
pub use table::{Section, SpecialRegister};
pub use target::{Target, TargetSet};
pub use types::{RegisterType, Space};
pub use version::IsaVersion;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/ptx.md")]
struct Manual;
