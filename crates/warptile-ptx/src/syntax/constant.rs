//! Literals and constant expressions.

use super::Fault;
use super::lex::Kind;
use super::parse::{Parsed, Parser};
use crate::Error;
use crate::check::invalid;

/// The value of a constant expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    /// The 64 bits of an integer, which is a `.u64` or an `.s64`.
    Integer {
        value: i64,
        is_unsigned: bool,
    },
    /// A float written as `0f` and eight digits.
    Single(f32),
    Double(f64),
}

impl Number {
    fn signed(value: impl Into<i64>) -> Number {
        Number::Integer { value: value.into(), is_unsigned: false }
    }

    fn float(self) -> f64 {
        match self {
            Number::Integer { value, .. } => value as f64,
            Number::Single(value) => value.into(),
            Number::Double(value) => value,
        }
    }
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
        let bare = digits.strip_suffix('U');
        let value = u64::from_str_radix(bare.unwrap_or(digits), radix).ok()?.cast_signed();
        Some(Number::Integer { value, is_unsigned: bare.is_some() || value < 0 })
    };
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            u32::from_str_radix(&text[2..], 16).ok().map(f32::from_bits).map(Number::Single)
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            u64::from_str_radix(&text[2..], 16).ok().map(f64::from_bits).map(Number::Double)
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Number::Double),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    }
}

fn compare<T: PartialOrd>(operator: &str, a: T, b: T) -> Option<Number> {
    Some(Number::signed(match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        ">" => a > b,
        "<=" => a <= b,
        ">=" => a >= b,
        _ => return None,
    }))
}

/// Follows the ISA's rules, which are C's with 64-bit integers and an unsigned `%`.
fn apply(operator: &str, left: Number, right: Number) -> Option<Number> {
    use Number::Integer;
    let (Integer { value: a, is_unsigned: left_unsigned }, Integer { value: b, is_unsigned }) =
        (left, right)
    else {
        let (a, b) = (left.float(), right.float());
        return Some(Number::Double(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => return compare(operator, a, b),
        }));
    };
    let is_unsigned = left_unsigned || is_unsigned && !matches!(operator, "<<" | ">>");
    let wide =
        |value: i64| if is_unsigned { i128::from(value.cast_unsigned()) } else { value.into() };
    let value = match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => wide(a).checked_div(wide(b))? as i64,
        "<<" => a.wrapping_shl(b as u32),
        ">>" => (wide(a) >> (b & 63)) as i64,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "%" => {
            return Some(Number::signed(a.cast_unsigned().checked_rem(b.cast_unsigned())? as i64));
        }
        "&&" => return Some(Number::signed(a != 0 && b != 0)),
        "||" => return Some(Number::signed(a != 0 || b != 0)),
        _ => return compare(operator, wide(a), wide(b)),
    };
    Some(Integer { value, is_unsigned })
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
        Ok(if condition.float() == 0.0 { other } else { chosen })
    }

    pub(super) fn integer(&mut self) -> Parsed<'a, u64> {
        match (self.token.kind, literal(self.token.text)) {
            (Kind::Number, Some(Number::Integer { value, .. })) => {
                self.advance();
                Ok(value.cast_unsigned())
            }
            _ => Err(self.unexpected("an integer")),
        }
    }

    pub(super) fn small_integer(&mut self) -> Parsed<'a, u32> {
        let at = self.token.text;
        u32::try_from(self.integer()?).map_err(|_| {
            Fault::new(
                at,
                Error::Syntax { expected: "an integer of 32 bits", found: format!("`{at}`") },
            )
        })
    }

    /// A constant expression whose value is an integer.
    pub(super) fn integer_constant(&mut self) -> Parsed<'a, i64> {
        let at = self.token.text;
        match self.constant()? {
            Number::Integer { value, .. } => Ok(value),
            _ => Err(Fault::new(
                at,
                Error::Syntax { expected: "an integer", found: "a float".into() },
            )),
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
                Fault::new(
                    operator,
                    invalid(problem, "use integers, and a divisor other than zero"),
                )
            })?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'a, Number> {
        let value = match self.token.text {
            sign @ ("-" | "+" | "!" | "~") => {
                self.advance();
                return Ok(match (sign, self.nested(Self::unary)?) {
                    ("-", Number::Integer { value, is_unsigned }) => {
                        Number::Integer { value: value.wrapping_neg(), is_unsigned }
                    }
                    ("-", Number::Single(value)) => Number::Single(-value),
                    ("-", Number::Double(value)) => Number::Double(-value),
                    ("!", Number::Integer { value, .. }) => Number::signed(value == 0),
                    ("~", Number::Integer { value, .. }) => {
                        Number::Integer { value: !value, is_unsigned: true }
                    }
                    (_, value) => value,
                });
            }
            "(" => {
                self.advance();
                let is_unsigned = self.token.text == ".u64";
                if self.eat(".s64") || self.eat(".u64") {
                    self.expect(")", "`)`")?;
                    return Ok(match self.nested(Self::unary)? {
                        Number::Integer { value, .. } => Number::Integer { value, is_unsigned },
                        float => float,
                    });
                }
                let value = self.nested(Self::constant)?;
                return self.expect(")", "`)`").map(|()| value);
            }
            "WARP_SZ" => Some(Number::signed(32)),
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
