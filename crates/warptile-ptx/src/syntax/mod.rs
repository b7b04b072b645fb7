//! Parses PTX text. Every node keeps a slice of the text, which is also its place.
//!
//! The tree lives only until [`resolve`](crate::resolve) has turned its names into ids.

mod constant;
mod declaration;
mod directive;
pub(crate) mod lex;
mod operand;
mod parse;

use std::borrow::Cow;

pub(crate) use constant::Number;
pub(crate) use lex::is_identifier;
pub(crate) use parse::parse;

use crate::{Attribute, Error, FunctionKind, Initializer, Linkage};

/// An error, at the start of a slice of the text.
pub(crate) struct Fault<'a> {
    pub at: &'a str,
    pub error: Box<Error>,
}

impl<'a> Fault<'a> {
    pub fn new(at: &'a str, error: Error) -> Self {
        Fault { at, error: Box::new(error) }
    }
}

pub(crate) struct Statement<'a> {
    pub text: &'a str,
    pub kind: StatementKind<'a>,
}

pub(crate) enum StatementKind<'a> {
    /// `trailing` when it follows other text on its line.
    Comment {
        trailing: bool,
    },
    /// A directive that has no names to resolve.
    Directive(crate::Directive),
    /// `.version`, `.target` or `.address_size`, and the words after it.
    Header(&'a str, Vec<&'a str>),
    /// `.alias`, or a labelled `.branchtargets` or `.calltargets`.
    List(Box<List<'a>>),
    Declaration(Box<Declaration<'a>>),
    Function(Box<Function<'a>>),
    Section(&'a str, Vec<Statement<'a>>),
    Label(&'a str),
    Block(Vec<Statement<'a>>),
    Instruction(Instruction<'a>),
}

pub(crate) struct List<'a> {
    pub label: Option<&'a str>,
    pub keyword: &'a str,
    /// Each name, with the 4 of any `L<4>`.
    pub names: Vec<(&'a str, Option<u32>)>,
}

/// `.reg .b32 %r<8>, x` or `.global .u8 table[2] = {1, 2}`.
pub(crate) struct Declaration<'a> {
    pub text: &'a str,
    /// The type's name, with its dot.
    pub ty: &'a str,
    /// What its variables have in common, but for their type.
    pub common: crate::Variable,
    pub variables: Vec<Variable<'a>>,
}

pub(crate) struct Variable<'a> {
    pub name: &'a str,
    /// 8 in `%r<8>`.
    pub count: Option<u32>,
    pub dimensions: Vec<Option<u64>>,
    pub initializer: Option<Initializer<&'a str>>,
}

pub(crate) struct Function<'a> {
    pub kind: FunctionKind,
    pub linkage: Option<Linkage>,
    pub attributes: Vec<Attribute>,
    /// Everything before the parameters.
    pub head: &'a str,
    /// A prototype's name is its label.
    pub name: &'a str,
    pub results: Vec<Declaration<'a>>,
    pub parameters: Vec<Declaration<'a>>,
    pub directives: Vec<(&'a str, crate::Directive)>,
    pub body: Option<Vec<Statement<'a>>>,
}

pub(crate) struct Instruction<'a> {
    /// The predicate after `@`, and whether it has no `!`.
    pub guard: Option<(&'a str, bool)>,
    /// The opcode's first token.
    pub start: &'a str,
    /// Without any spaces between its modifiers.
    pub opcode: Cow<'a, str>,
    pub operands: Operands<'a>,
}

pub(crate) type Operands<'a> = Box<[Operand<'a>]>;

pub(crate) struct Operand<'a> {
    pub text: &'a str,
    pub kind: OperandKind<'a>,
}

pub(crate) enum OperandKind<'a> {
    /// A name with any selector, such as `%tid.x`, after any `!` or `-`.
    Name {
        name: &'a str,
        sign: Option<char>,
    },
    /// `name+4`
    Offset(&'a str, i64),
    /// `name[index]`
    Element(&'a str, Box<Operand<'a>>),
    Constant(Number),
    Sink,
    Vector(Operands<'a>),
    /// The results or the arguments of a call.
    List(Operands<'a>),
    Pair(Operands<'a>),
    Bracket {
        parts: Operands<'a>,
        is_unified: bool,
    },
}

impl<'a> Operand<'a> {
    pub fn parts(&self) -> &[Operand<'a>] {
        use OperandKind::{Bracket, List, Pair, Vector};
        match &self.kind {
            Vector(parts) | List(parts) | Pair(parts) | Bracket { parts, .. } => parts,
            _ => &[],
        }
    }
}
