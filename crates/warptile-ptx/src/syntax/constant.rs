//! Literals and constant expressions.

use super::Fault;
use super::lex::Kind;
use super::parse::{Parsed, Parser};

/// A constant, with as much of its value as the checker needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Integer(i64),
    /// A float written as `0f` and eight digits.
    Single,
    Double,
}

/// The binary operators, from the loosest to the tightest.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

fn literal(text: &str) -> Option<Number> {
    let integer = |digits: &str, radix| {
        let value = u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix);
        Some(Number::Integer(value.ok()?.cast_signed()))
    };
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            integer(&text[2..], 16).and(Some(Number::Single))
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            integer(&text[2..], 16).and(Some(Number::Double))
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse::<f64>().ok().and(Some(Number::Double)),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    }
}

fn apply(operator: &str, left: Number, right: Number) -> Option<Number> {
    let (Number::Integer(a), Number::Integer(b)) = (left, right) else {
        return matches!(operator, "+" | "-" | "*" | "/").then_some(Number::Double);
    };
    Some(Number::Integer(match operator {
        "/" | "%" if b == 0 => return None,
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.wrapping_div(b),
        "%" => (a.cast_unsigned() % b.cast_unsigned()).cast_signed(),
        "<<" => a.wrapping_shl(b as u32),
        ">>" => a.wrapping_shr(b as u32),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "&&" => i64::from(a != 0 && b != 0),
        "||" => i64::from(a != 0 || b != 0),
        "==" => i64::from(a == b),
        "!=" => i64::from(a != b),
        "<" => i64::from(a < b),
        ">" => i64::from(a > b),
        "<=" => i64::from(a <= b),
        _ => i64::from(a >= b),
    }))
}

impl<'a> Parser<'a> {
    pub(super) fn constant(&mut self) -> Parsed<'a, Number> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let chosen = self.nested(Self::constant)?;
        self.expect(":", "`:`")?;
        let other = self.nested(Self::constant)?;
        Ok(if condition == Number::Integer(0) { other } else { chosen })
    }

    pub(super) fn integer(&mut self) -> Parsed<'a, u64> {
        match (self.token.kind, literal(self.token.text)) {
            (Kind::Number, Some(Number::Integer(value))) => {
                self.advance();
                Ok(value.cast_unsigned())
            }
            _ => Err(self.unexpected("an integer")),
        }
    }

    fn binary(&mut self, loosest: usize) -> Parsed<'a, Number> {
        let mut left = self.unary()?;
        while self.token.kind == Kind::Symbol && !matches!(self.token.text, "," | ";" | "]") {
            let level = OPERATORS.iter().position(|level| level.contains(&self.token.text));
            let Some(level) = level.filter(|level| *level >= loosest) else { break };
            let operator = self.advance();
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = apply(operator, left, right).ok_or_else(|| {
                let problem = format!("`{operator}` has no value for these constants");
                Fault::invalid(operator, problem, "use integers, and a divisor other than zero")
            })?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'a, Number> {
        let value = match self.token.text {
            sign @ ("-" | "+" | "!" | "~") => {
                self.advance();
                return Ok(match (sign, self.nested(Self::unary)?) {
                    ("-", Number::Integer(value)) => Number::Integer(value.wrapping_neg()),
                    ("!", Number::Integer(value)) => Number::Integer(i64::from(value == 0)),
                    ("~", Number::Integer(value)) => Number::Integer(!value),
                    (_, value) => value,
                });
            }
            "(" => {
                self.advance();
                if self.eat(".s64") || self.eat(".u64") {
                    self.expect(")", "`)`")?;
                    return self.nested(Self::unary);
                }
                let value = self.nested(Self::constant)?;
                return self.expect(")", "`)`").map(|()| value);
            }
            "WARP_SZ" => Some(Number::Integer(32)),
            text if self.token.kind == Kind::Number => {
                Some(literal(text).ok_or_else(|| self.unexpected("a number of up to 64 bits"))?)
            }
            _ => None,
        };
        let value = value.ok_or_else(|| self.unexpected("a value"))?;
        self.advance();
        Ok(value)
    }
}
