//! Parses variables and functions.

use super::lex::Kind;
use super::parse::{Parsed, Parser};
use super::{Declaration, Function, Number, StatementKind, Variable};
use crate::{
    Attribute, Directive, FunctionKind, Initializer, Linkage, Pointee, RegisterType, Space,
};

fn linkage(keyword: &str) -> Option<Linkage> {
    Linkage::ALL.into_iter().find(|linkage| linkage.keyword() == keyword)
}

pub(super) fn begins_module_statement(text: &str) -> bool {
    const KEYWORDS: &str = ".entry .func .global .const .shared .local .reg .version .target \
                            .address_size .file .section .alias";
    linkage(text).is_some() || KEYWORDS.split(' ').any(|keyword| keyword == text)
}

impl<'a> Parser<'a> {
    pub(super) fn definition(&mut self) -> Parsed<'a, StatementKind<'a>> {
        let (start, linkage) = (self.token.start, linkage(self.token.text));
        if linkage.is_some() {
            self.advance();
        }
        let kind = match self.token.text {
            ".entry" => FunctionKind::Entry,
            ".func" => FunctionKind::Func,
            _ => {
                let mut declaration = self.declared_type()?;
                declaration.variables = self.list(Self::variable)?;
                declaration.common.linkage = linkage;
                self.expect(";", "`,` or `;`")?;
                return Ok(StatementKind::Declaration(Box::new(declaration)));
            }
        };
        Ok(StatementKind::Function(Box::new(Function { linkage, ..self.function(start, kind)? })))
    }

    pub(super) fn function(
        &mut self,
        start: usize,
        kind: FunctionKind,
    ) -> Parsed<'a, Function<'a>> {
        self.advance();
        let attributes = self.attributes()?;
        let results = if kind == FunctionKind::Entry { Vec::new() } else { self.parameters()? };
        let name = self.name()?;
        let head = self.since(start);
        let parameters = self.parameters()?;
        let (mut directives, mut next) = (Vec::new(), self.token.start);
        while let Some(directive) = self.function_directive()? {
            directives.push((self.since(next), directive));
            next = self.token.start;
        }
        let has_body = self.token.text == "{" && kind != FunctionKind::Prototype;
        // At the top level, the declaration of a `.func` needs no semicolon.
        let has_ended = kind == FunctionKind::Func
            && self.depth == 0
            && (self.token.kind == Kind::End
                || begins_module_statement(self.token.text)
                || matches!(directives.last(), Some((_, Directive::Pragma(_)))));
        let body = has_body.then(|| self.braces(Self::body_statement)).transpose()?;
        if !has_body && !has_ended {
            self.expect(";", "`{` or `;`")?;
        }
        let linkage = None;
        Ok(Function {
            kind,
            linkage,
            attributes,
            head,
            name,
            results,
            parameters,
            directives,
            body,
        })
    }

    fn parameters(&mut self) -> Parsed<'a, Vec<Declaration<'a>>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        let parameters =
            if self.token.text == ")" { Vec::new() } else { self.list(Self::parameter)? };
        self.expect(")", "`,` or `)`").map(|()| parameters)
    }

    fn parameter(&mut self) -> Parsed<'a, Declaration<'a>> {
        let (start, is_hidden) = (self.token.start, self.eat(".hidden"));
        let mut declaration = self.declared_type()?;
        let common = &mut declaration.common;
        common.is_hidden = is_hidden;
        if self.eat(".ptr") {
            let mut spaces = [".global", ".const", ".shared", ".local"].into_iter();
            let space = spaces.find(|space| self.eat(space)).and_then(|s| Space::named(&s[1..]));
            let (space, alignment) = (space.unwrap_or(Space::Generic), self.alignment()?);
            common.pointee = Some(Pointee { space, alignment });
        }
        common.alignment = self.alignment()?.or(common.alignment);
        declaration.variables.push(self.variable()?);
        Ok(Declaration { text: self.since(start), ..declaration })
    }

    fn alignment(&mut self) -> Parsed<'a, Option<u64>> {
        self.eat(".align").then(|| self.integer()).transpose()
    }

    /// The items of any `.attribute(.managed)` or `.attribute(.unified(1, 2))`.
    fn attributes(&mut self) -> Parsed<'a, Vec<Attribute>> {
        if !self.eat(".attribute") {
            return Ok(Vec::new());
        }
        self.expect("(", "`(`")?;
        let attributes = self.list(|parser| {
            if parser.eat(".managed") {
                return Ok(Attribute::Managed);
            }
            parser.expect(".unified", "`.managed` or `.unified`")?;
            let high = parser.expect("(", "`(`").and_then(|()| parser.integer())?;
            let low = parser.expect(",", "`,`").and_then(|()| parser.integer())?;
            parser.expect(")", "`)`").map(|()| Attribute::Unified(high, low))
        })?;
        self.expect(")", "`)`").map(|()| attributes)
    }

    /// Everything from the state space to the type.
    fn declared_type(&mut self) -> Parsed<'a, Declaration<'a>> {
        let mut common = crate::Variable::register(RegisterType::B8);
        common.space = match self.token.text {
            ".reg" => None,
            text @ (".global" | ".const" | ".shared" | ".local" | ".param") => {
                Space::named(&text[1..])
            }
            _ => return Err(self.unexpected("a state space such as `.reg` or `.global`")),
        };
        let text = self.advance();
        while matches!(self.token.text, ".align" | ".attribute") {
            common.alignment = self.alignment()?.or(common.alignment);
            common.attributes.extend(self.attributes()?);
        }
        if matches!(self.token.text, ".v2" | ".v4" | ".v8") {
            common.lanes = self.advance().as_bytes()[2] - b'0';
        }
        let ty = self.take(Kind::Dotted, "a type")?;
        Ok(Declaration { text, ty, common, variables: Vec::new() })
    }

    /// The 8 of any `<8>`.
    pub(super) fn count(&mut self) -> Parsed<'a, Option<u32>> {
        if !self.eat("<") {
            return Ok(None);
        }
        let count = self.small_integer()?;
        self.expect(">", "`>`").map(|()| Some(count))
    }

    fn variable(&mut self) -> Parsed<'a, Variable<'a>> {
        let (name, count, mut dimensions) = (self.name()?, self.count()?, Vec::new());
        while count.is_none() && self.eat("[") {
            let length = if self.token.text == "]" { 0 } else { self.integer_constant()? };
            dimensions.push((length > 0).then_some(length.cast_unsigned()));
            self.expect("]", "`]`")?;
        }
        let has_values = count.is_none() && self.eat("=");
        let initializer = has_values.then(|| self.initializer()).transpose()?;
        Ok(Variable { name, count, dimensions, initializer })
    }

    fn initializer(&mut self) -> Parsed<'a, Initializer<&'a str>> {
        if self.eat("{") {
            let item = |parser: &mut Self| parser.nested(Self::initializer);
            let items = if self.token.text == "}" { Vec::new() } else { self.list(item)? };
            return self.expect("}", "`,` or `}`").map(|()| Initializer::List(items));
        }
        let is_name = self.token.kind == Kind::Word && self.token.text != "WARP_SZ";
        Ok(match self.peek().text {
            "=" if is_name => {
                let (field, _, start) = (self.advance(), self.advance(), self.token.start);
                self.name().map(drop).or_else(|_| self.constant().map(drop))?;
                Initializer::Field(Box::new([field, self.since(start)].map(str::to_owned)))
            }
            "(" if self.token.kind == Kind::Number => {
                let (mask, _) = (self.integer()?, self.advance());
                let whole = self.nested(Self::initializer)?;
                self.expect(")", "`)`")?;
                Initializer::Masked(mask, Box::new(whole))
            }
            next if is_name => {
                let is_generic = next == "(" && self.eat("generic") && self.eat("(");
                let symbol = self.name()?;
                if is_generic {
                    self.expect(")", "`)`")?;
                }
                let offset = if self.eat("+") { self.integer_constant()? } else { 0 };
                Initializer::Address { symbol, offset, is_generic }
            }
            _ => match self.constant()? {
                Number::Integer { value, .. } => Initializer::Integer(value),
                Number::Single(value) => Initializer::F32(value),
                Number::Double(value) => Initializer::F64(value),
            },
        })
    }
}
