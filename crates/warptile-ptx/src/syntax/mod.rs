//! PTX text as a tree. Every node keeps a slice of the text, which is also its place.

mod constant;
mod declaration;
mod lex;
mod operand;
mod parse;
mod print;

use std::borrow::Cow;

pub(crate) use constant::Number;
pub(crate) use lex::is_identifier;
pub(crate) use parse::{parse, parse_instruction};
pub(crate) use print::print;

use crate::{Error, RegisterType, Space};

/// An error, at the start of a slice of the text.
pub(crate) struct Fault<'a> {
    pub at: &'a str,
    pub error: Box<Error>,
}

impl<'a> Fault<'a> {
    pub fn new(at: &'a str, error: Error) -> Self {
        Fault { at, error: Box::new(error) }
    }

    pub fn invalid(at: &'a str, problem: String, remedy: &'static str) -> Self {
        Self::new(at, Error::Invalid { problem, remedy })
    }
}

#[derive(Debug)]
pub(crate) enum Statement<'a> {
    /// `trailing` when it follows other text on its line.
    Comment {
        text: &'a str,
        trailing: bool,
    },
    Directive(Directive<'a>),
    Declaration(Box<Declaration<'a>>),
    Function(Box<Function<'a>>),
    Section {
        name: &'a str,
        body: Vec<Statement<'a>>,
    },
    /// A section whose contents are not PTX, kept as written.
    Verbatim(&'a str),
    Label(&'a str),
    Block(Vec<Statement<'a>>),
    Instruction(Instruction<'a>),
}

#[derive(Debug)]
pub(crate) struct Directive<'a> {
    pub label: Option<&'a str>,
    pub name: &'a str,
    /// Everything after the name, with any semicolon.
    pub rest: &'a str,
    /// The words that the checker looks up: a version, targets, labels or functions.
    pub words: Vec<&'a str>,
}

/// `.reg .b32 %r<8>, x` or `.global .u8 table[2] = {1, 2}`.
#[derive(Debug)]
pub(crate) struct Declaration<'a> {
    pub text: &'a str,
    pub is_extern: bool,
    /// `None` for registers.
    pub space: Option<Space>,
    pub ty: &'a str,
    pub lanes: u8,
    pub alignment: Option<u64>,
    pub variables: Vec<Variable<'a>>,
}

#[derive(Debug)]
pub(crate) struct Variable<'a> {
    pub name: &'a str,
    /// 8 in `%r<8>`.
    pub count: Option<u64>,
    /// The product of the dimensions: 1 for a scalar, and `None` if one is left open.
    pub elements: Option<u64>,
    pub initializer: Option<Initializer<'a>>,
}

#[derive(Debug, Default)]
pub(crate) struct Initializer<'a> {
    pub values: u64,
    pub symbols: Vec<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FunctionKind {
    Entry,
    Func,
    Prototype,
}

#[derive(Debug)]
pub(crate) struct Function<'a> {
    pub kind: FunctionKind,
    /// Everything before the parameters.
    pub head: &'a str,
    /// A prototype's name is its label.
    pub name: &'a str,
    pub results: Vec<Declaration<'a>>,
    pub parameters: Option<Vec<Declaration<'a>>>,
    pub attributes: Vec<Directive<'a>>,
    pub body: Option<Vec<Statement<'a>>>,
}

#[derive(Debug)]
pub(crate) struct Instruction<'a> {
    /// The predicate after `@`, with any `!`.
    pub guard: Option<&'a str>,
    /// Without any spaces between its modifiers.
    pub opcode: Cow<'a, str>,
    /// From the opcode to the last operand.
    pub text: &'a str,
    pub operands: Operands<'a>,
}

pub(crate) type Operands<'a> = Box<[Operand<'a>]>;

#[derive(Debug)]
pub(crate) struct Operand<'a> {
    pub text: &'a str,
    pub kind: OperandKind<'a>,
}

#[derive(Debug)]
pub(crate) enum OperandKind<'a> {
    /// A name with any selector, such as `%tid.x`, after any `!` or `-`.
    Name {
        name: &'a str,
        sign: Option<u8>,
    },
    /// `name+4`
    Offset(&'a str),
    /// `name[index]`
    Element(&'a str, Box<Operand<'a>>),
    Constant(Number),
    Sink,
    Vector(Operands<'a>),
    /// The results or the arguments of a call.
    List(Operands<'a>),
    Pair(Operands<'a>),
    Bracket(Operands<'a>),
}

impl Declaration<'_> {
    /// The size of one of its variables, if that is known.
    pub fn bytes(&self, variable: &Variable<'_>) -> Option<u64> {
        let bits = RegisterType::named(&self.ty[1..])?.bits() * u32::from(self.lanes);
        variable.elements?.checked_mul(u64::from(bits / 8))
    }
}
