//! Parses instructions and their operands.

use std::borrow::Cow;

use super::lex::Kind;
use super::parse::{Parsed, Parser};
use super::{Instruction, Operand, OperandKind, Operands};

impl<'a> Parser<'a> {
    pub(super) fn instruction(&mut self) -> Parsed<'a, Instruction<'a>> {
        let mut guard = None;
        if self.eat("@") {
            let when = !self.eat("!");
            guard = Some((self.take(Kind::Word, "a predicate")?, when));
        }
        let start = self.take(Kind::Word, "an instruction")?;
        let mut opcode = Cow::Borrowed(start);
        while self.token.kind == Kind::Dotted {
            opcode.to_mut().push_str(self.advance());
        }
        let operands = match self.token.text {
            ";" => Box::default(),
            _ if opcode.starts_with("call") => self.operands(Self::call_operand)?,
            _ => self.operands(Self::pair)?,
        };
        self.expect(";", "`,` or `;`")?;
        Ok(Instruction { guard, start, opcode, operands })
    }

    fn operands(
        &mut self,
        read: impl Fn(&mut Self) -> Parsed<'a, Operand<'a>>,
    ) -> Parsed<'a, Operands<'a>> {
        let first = self.open.len();
        let listed = self.list(|parser| read(parser).map(|operand| parser.open.push(operand)));
        let operands = self.open.split_off(first).into_boxed_slice();
        listed.map(|_| operands)
    }

    /// In a call, a parenthesis opens a list and not a constant expression.
    fn call_operand(&mut self) -> Parsed<'a, Operand<'a>> {
        let start = self.token.start;
        if self.token.text != "(" {
            return self.operand();
        }
        let kind = OperandKind::List(self.enclosed(")", "`,` or `)`")?);
        Ok(Operand { text: self.since(start), kind })
    }

    // These three are inlined so that the operand is built in place, and not copied at each return.
    #[inline(always)]
    fn pair(&mut self) -> Parsed<'a, Operand<'a>> {
        let start = self.token.start;
        let first = self.operand()?;
        if !self.eat("|") {
            return Ok(first);
        }
        let kind = OperandKind::Pair(Box::new([first, self.operand()?]));
        Ok(Operand { text: self.since(start), kind })
    }

    #[inline(always)]
    fn operand(&mut self) -> Parsed<'a, Operand<'a>> {
        let start = self.token.start;
        let is_name = |kind, text| kind == Kind::Word && text != "WARP_SZ";
        let kind = match self.token.text {
            "_" => {
                self.advance();
                OperandKind::Sink
            }
            text if is_name(self.token.kind, text) => self.reference()?,
            "{" => OperandKind::Vector(self.enclosed("}", "`,` or `}`")?),
            "[" => {
                let parts = self.enclosed("]", "`+`, `,` or `]`")?;
                OperandKind::Bracket { parts, is_unified: self.eat(".unified") }
            }
            "!" | "-" if is_name(self.peek().kind, self.peek().text) => {
                let sign = self.advance().chars().next();
                OperandKind::Name { name: self.advance(), sign }
            }
            _ => OperandKind::Constant(self.constant()?),
        };
        Ok(Operand { text: self.since(start), kind })
    }

    #[inline(always)]
    fn reference(&mut self) -> Parsed<'a, OperandKind<'a>> {
        let name = self.advance();
        if self.eat("+") {
            return Ok(OperandKind::Offset(name, self.integer_constant()?));
        }
        if self.eat("[") {
            let index = Box::new(self.nested(Self::operand)?);
            return self.expect("]", "`]`").map(|()| OperandKind::Element(name, index));
        }
        Ok(OperandKind::Name { name, sign: None })
    }

    fn enclosed(&mut self, close: &str, expected: &'static str) -> Parsed<'a, Operands<'a>> {
        self.advance();
        let is_empty = close == ")" && self.token.text == close;
        let items =
            if is_empty { Box::default() } else { self.nested(|p| p.operands(Self::operand))? };
        self.expect(close, expected).map(|()| items)
    }
}
