//! Taking one line apart.

use std::str::FromStr;

use crate::{Error, Operand, Scalar, Space, Type};

pub(super) type Parsed<T> = Result<T, Error>;

/// What is left of a line.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    whole: &'a str,
    rest: &'a str,
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || "_.%$-".contains(letter)
}

impl<'a> Line<'a> {
    pub fn new(whole: &'a str) -> Line<'a> {
        let mut line = Line { whole, rest: whole };
        line.advance(0);
        line
    }

    fn advance(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
        if self.rest.starts_with("//") {
            self.rest = &self.rest[self.rest.len()..];
        }
    }

    pub fn column(&self) -> u32 {
        self.whole[..self.whole.len() - self.rest.len()].chars().count() as u32 + 1
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next word or sign. A word may hold `::`, as opcodes do.
    pub fn peek(&self) -> &'a str {
        let mut end = 0;
        loop {
            end += self.rest[end..]
                .find(|letter| !is_in_word(letter))
                .unwrap_or(self.rest.len() - end);
            if end == 0 || !self.rest[end..].starts_with("::") {
                break;
            }
            end += 2;
        }
        &self.rest[..end.max(self.rest.chars().next().map_or(0, char::len_utf8))]
    }

    pub fn refuse<T>(&self, expected: impl Into<String>) -> Parsed<T> {
        let word: String = self.peek().chars().take(60).collect();
        let found =
            if word.is_empty() { "the end of the line".to_owned() } else { format!("{word:?}") };
        Err(Error::Syntax { expected: expected.into(), found })
    }

    /// Takes the next word, if `read` makes something of it.
    pub fn take<T>(
        &mut self,
        expected: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Parsed<T> {
        let word = self.peek();
        let Some(value) = read(word) else { return self.refuse(expected) };
        self.advance(word.len());
        Ok(value)
    }

    pub fn eat(&mut self, word: &str) -> bool {
        let found = self.peek() == word;
        self.advance(if found { word.len() } else { 0 });
        found
    }

    pub fn expect(&mut self, word: &str) -> Parsed<()> {
        if self.eat(word) { Ok(()) } else { self.refuse(format!("`{word}`")) }
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        self.take("a whole number", |word| word.parse().ok())
    }

    /// One or more items, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn between<T>(
        &mut self,
        [open, close]: [&str; 2],
        inside: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.expect(open)?;
        let value = inside(self)?;
        self.expect(close).map(|()| value)
    }

    pub fn string(&mut self) -> Parsed<String> {
        let Some(mut rest) = self.rest.strip_prefix('"') else { return self.refuse("a string") };
        let mut text = String::new();
        while let Some((plain, after)) = rest.find(['"', '\\']).map(|at| rest.split_at(at)) {
            text += plain;
            let (letter, length) = match after.as_bytes() {
                [b'"', ..] => {
                    self.advance(self.rest.len() - after.len() + 1);
                    return Ok(text);
                }
                [_, b'n', ..] => (Some('\n'), 2),
                [_, letter @ (b'"' | b'\\'), ..] => (Some(char::from(*letter)), 2),
                _ => {
                    let digits = after
                        .strip_prefix("\\u{")
                        .and_then(|code| code.split_once('}'))
                        .map_or("", |parts| parts.0);
                    (
                        u32::from_str_radix(digits, 16).ok().and_then(char::from_u32),
                        digits.len() + 4,
                    )
                }
            };
            let Some(letter) = letter else { break };
            text.push(letter);
            rest = &after[length..];
        }
        self.refuse(r#"a string that ends on its line, with no escapes but \n, \", \\ and \u{..}"#)
    }

    fn scalar(&mut self) -> Parsed<Scalar> {
        self.take("a type", Scalar::named)
    }

    pub fn ty(&mut self) -> Parsed<Type> {
        match self.take("", Space::named) {
            Ok(space) => Ok(Type::Pointer(space, self.between(["<", ">"], Self::scalar)?)),
            Err(_) if self.eat("tensor_map") => Ok(Type::TensorMap),
            Err(_) => self.take("a type", |word| {
                let vector = |(element, lanes): (&str, &str)| {
                    Some(Type::Vector(Scalar::named(element)?, lanes.parse().ok()?))
                };
                Scalar::named(word).map(Type::Scalar).or_else(|| vector(word.rsplit_once('x')?))
            }),
        }
    }

    pub fn constant(&mut self) -> Parsed<Operand> {
        self.take("a variable, or a constant that fits its type, such as `4_i32`", |word| {
            if let Ok(truth) = word.parse::<bool>() {
                return Some(truth.into());
            }
            let (digits, ty) = word.rsplit_once('_')?;
            let ty = Scalar::named(ty)?;
            let bits = match (digits.strip_prefix("0x"), ty) {
                (Some(hex), _) => u64::from_str_radix(hex, 16).ok()?,
                (_, Scalar::F32) => digits.parse::<f32>().ok()?.to_bits().into(),
                (_, Scalar::F64) => digits.parse::<f64>().ok()?.to_bits(),
                _ => ty
                    .wrap(digits.parse().ok().filter(|value| ty.is_integer() && ty.holds(*value))?),
            };
            Some(Operand::Const(ty, bits))
        })
    }
}
