//! Parses variables and functions.

use super::lex::Kind;
use super::parse::{Parsed, Parser};
use super::{Declaration, Function, FunctionKind, Initializer, Number, Statement, Variable};
use crate::Space;

const LINKAGE: [&str; 4] = [".extern", ".visible", ".weak", ".common"];

/// What may stand between a function's parameters and its body.
const ATTRIBUTES: [&str; 14] = [
    ".maxnreg",
    ".maxntid",
    ".reqntid",
    ".minnctapersm",
    ".maxnctapersm",
    ".minperctamemory",
    ".reqnctapercluster",
    ".maxclusterrank",
    ".explicitcluster",
    ".blocksareclusters",
    ".noreturn",
    ".abi_preserve",
    ".abi_preserve_control",
    ".pragma",
];

pub(super) fn begins_module_statement(text: &str) -> bool {
    const KEYWORDS: &str = ".entry .func .global .const .shared .local .reg .version .target \
                            .address_size .file .section .alias";
    LINKAGE.contains(&text) || KEYWORDS.split(' ').any(|keyword| keyword == text)
}

impl<'a> Parser<'a> {
    pub(super) fn definition(&mut self) -> Parsed<'a, Statement<'a>> {
        let (start, is_extern) = (self.token.start, self.token.text == ".extern");
        if LINKAGE.contains(&self.token.text) {
            self.advance();
        }
        match self.token.text {
            ".entry" => self.function(start, FunctionKind::Entry).map(Statement::Function),
            ".func" => self.function(start, FunctionKind::Func).map(Statement::Function),
            _ => {
                let mut declaration = self.declared_type()?;
                declaration.variables = self.list(Self::variable)?;
                (declaration.text, declaration.is_extern) = (self.since(start), is_extern);
                self.expect(";", "`,` or `;`")?;
                Ok(Statement::Declaration(Box::new(declaration)))
            }
        }
    }

    pub(super) fn function(
        &mut self,
        start: usize,
        kind: FunctionKind,
    ) -> Parsed<'a, Box<Function<'a>>> {
        self.advance();
        self.attribute()?;
        let results = if kind == FunctionKind::Entry { None } else { self.parameters()? };
        let name = self.name()?;
        let head = self.since(start);
        let parameters = self.parameters()?;
        let mut attributes = Vec::new();
        while ATTRIBUTES.contains(&self.token.text) {
            attributes.push(self.directive(None)?);
        }
        let body = match self.token.text == "{" && kind != FunctionKind::Prototype {
            true => Some(self.braces(Self::body_statement)?),
            false => self.expect(";", "`{` or `;`").map(|()| None)?,
        };
        let results = results.unwrap_or_default();
        Ok(Box::new(Function { kind, head, name, results, parameters, attributes, body }))
    }

    fn parameters(&mut self) -> Parsed<'a, Option<Vec<Declaration<'a>>>> {
        if !self.eat("(") {
            return Ok(None);
        }
        let parameter = |parser: &mut Self| {
            let start = parser.token.start;
            let mut declaration = parser.declared_type()?;
            declaration.variables.push(parser.variable()?);
            Ok(Declaration { text: parser.since(start), ..declaration })
        };
        let parameters = if self.token.text == ")" { Vec::new() } else { self.list(parameter)? };
        self.expect(")", "`,` or `)`").map(|()| Some(parameters))
    }

    /// Passes any `.attribute(.managed)` or `.attribute(.unified(1, 2))`.
    fn attribute(&mut self) -> Parsed<'a, ()> {
        if !self.eat(".attribute") {
            return Ok(());
        }
        self.expect("(", "`(`")?;
        self.list(|parser| {
            if parser.eat(".managed") {
                return Ok(());
            }
            parser.expect(".unified", "`.managed` or `.unified`")?;
            parser.expect("(", "`(`")?;
            parser.list(Self::integer)?;
            parser.expect(")", "`)`")
        })?;
        self.expect(")", "`)`")
    }

    /// Everything before the first variable's name.
    fn declared_type(&mut self) -> Parsed<'a, Declaration<'a>> {
        let space = match self.token.text {
            ".reg" => None,
            text @ (".global" | ".const" | ".shared" | ".local" | ".param") => {
                Space::named(&text[1..])
            }
            _ => return Err(self.unexpected("a state space such as `.reg` or `.global`")),
        };
        let text = self.advance();
        let (mut lanes, mut alignment) = (1, None);
        loop {
            match self.token.text {
                ".align" => {
                    self.advance();
                    alignment = Some(self.integer()?);
                }
                ".v2" | ".v4" | ".v8" => lanes = self.advance().as_bytes()[2] - b'0',
                ".attribute" => self.attribute()?,
                _ => break,
            }
        }
        let ty = self.take(Kind::Dotted, "a type")?;
        if self.eat(".ptr") {
            [".global", ".const", ".shared", ".local"].iter().any(|space| self.eat(space));
        }
        if self.eat(".align") {
            alignment = Some(self.integer()?);
        }
        let variables = Vec::new();
        Ok(Declaration { text, is_extern: false, space, ty, lanes, alignment, variables })
    }

    /// The 8 of any `<8>`.
    pub(super) fn count(&mut self) -> Parsed<'a, Option<u64>> {
        if !self.eat("<") {
            return Ok(None);
        }
        let count = self.integer()?;
        self.expect(">", "`>`").map(|()| Some(count))
    }

    fn variable(&mut self) -> Parsed<'a, Variable<'a>> {
        let (name, count) = (self.name()?, self.count()?);
        let mut elements = Some(1u64);
        while self.eat("[") {
            let length = if self.token.text == "]" { None } else { Some(self.constant()?) };
            elements = match length {
                Some(Number::Integer(length)) if length > 0 => {
                    elements.map(|so_far| so_far.saturating_mul(length.cast_unsigned()))
                }
                _ => None,
            };
            self.expect("]", "`]`")?;
        }
        let mut initializer = self.eat("=").then(Initializer::default);
        if let Some(initializer) = &mut initializer {
            self.initial_value(initializer)?;
        }
        Ok(Variable { name, count, elements, initializer })
    }

    fn initial_value(&mut self, found: &mut Initializer<'a>) -> Parsed<'a, ()> {
        if self.eat("{") {
            if self.token.text != "}" {
                self.list(|parser| parser.nested(|parser| parser.initial_value(found)))?;
            }
            return self.expect("}", "`,` or `}`");
        }
        let is_word = self.token.kind == Kind::Word && self.token.text != "WARP_SZ";
        match self.peek().text {
            // A field of a texture or a sampler.
            "=" if is_word => {
                self.advance();
                self.advance();
                self.name().map(drop).or_else(|_| self.constant().map(drop))?;
            }
            // `generic(name)`, or a mask such as `0xFF(name)`.
            "(" if self.token.text == "generic" || self.token.kind == Kind::Number => {
                self.advance();
                self.advance();
                self.nested(|parser| parser.initial_value(found))?;
                self.expect(")", "`)`")?;
            }
            _ if is_word => {
                found.symbols.push(self.name()?);
                found.values += 1;
            }
            _ => {
                self.constant()?;
                found.values += 1;
            }
        }
        if self.eat("+") { self.constant().map(drop) } else { Ok(()) }
    }
}
