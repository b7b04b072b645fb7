//! Cuts text into tokens, on demand.

use std::borrow::Cow;
use std::str::FromStr;

use super::error::{Result, SpannedError};
use super::{ParseError, is_word};

/// The place of the next token. Blanks and comments before it are already skipped.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    /// Whether a line ended since the last token.
    fresh_line: bool,
}

/// The start of `text`, for a message.
pub fn brief(text: &str) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(40).collect();
    start.escape_debug().chain(chars.next().map(|_| '…')).collect()
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Lexer { text, offset: 0, fresh_line: true };
        lexer.advance(0);
        lexer
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// The first byte of the next token.
    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    /// Whether the next token stands on the line of the last one.
    pub fn on_same_line(&self) -> bool {
        !self.fresh_line && self.peek().is_some()
    }

    /// The first token from here on that starts a line with `symbol`, or else the end.
    pub fn at_line_starting_with(mut self, symbol: char) -> Self {
        let lines = self.rest().split_inclusive(['\n', '\r']);
        let before =
            lines.take_while(|line| !line.trim_start_matches([' ', '\t']).starts_with(symbol));
        self.advance(before.map(str::len).sum());
        self
    }

    fn advance(&mut self, length: usize) {
        self.offset += length;
        self.fresh_line = false;
        loop {
            let rest = self.rest();
            self.offset += match rest.as_bytes() {
                [b' ' | b'\t', ..] => 1,
                [b'\n' | b'\r', ..] => {
                    self.fresh_line = true;
                    1
                }
                [b'/', b'/', ..] => rest.find(['\n', '\r']).unwrap_or(rest.len()),
                _ => return,
            };
        }
    }

    /// `mistake`, at the next token.
    #[cold]
    pub fn error(&self, mistake: ParseError) -> SpannedError {
        Box::new((self.offset, mistake))
    }

    #[cold]
    pub fn expected(&self, expected: impl Into<String>) -> SpannedError {
        let found = match (self.peek_word(), self.rest().chars().next()) {
            (_, None) => "the end of the file".to_owned(),
            ("", Some(symbol)) => format!("`{}`", symbol.escape_debug()),
            (word, _) => format!("`{}`", brief(word)),
        };
        self.error(ParseError::Expected { expected: expected.into(), found })
    }

    pub fn eat(&mut self, symbol: u8) -> bool {
        let found = self.peek() == Some(symbol);
        if found {
            self.advance(1);
        }
        found
    }

    pub fn expect(&mut self, symbol: u8) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(format!("`{}`", symbol as char))) }
    }

    /// The name, keyword or number that comes next, or nothing.
    pub fn peek_word(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.bytes().position(|byte| !is_word(byte)).unwrap_or(rest.len())]
    }

    /// A word, as whatever `meaning` finds that it stands for.
    pub fn word<T>(
        &mut self,
        expected: &str,
        meaning: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let word = self.peek_word();
        let known = Some(word).filter(|word| !word.is_empty()).and_then(meaning);
        let known = known.ok_or_else(|| self.expected(expected))?;
        self.advance(word.len());
        Ok(known)
    }

    pub fn eat_word(&mut self, keyword: &str) -> bool {
        let found = self.rest().starts_with(keyword) && self.peek_word() == keyword;
        if found {
            self.advance(keyword.len());
        }
        found
    }

    pub fn expect_word(&mut self, keyword: &str) -> Result<()> {
        if self.eat_word(keyword) { Ok(()) } else { Err(self.expected(format!("`{keyword}`"))) }
    }

    pub fn number<T: FromStr>(&mut self, expected: &str) -> Result<T> {
        self.word(expected, |word| word.parse().ok())
    }

    /// One size at the front of a shape such as `4x?xf32`, with its `x`.
    pub fn size(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !(byte.is_ascii_digit() || byte == b'?'))?;
        (length > 0 && rest[length..].starts_with('x')).then(|| {
            self.advance(length + 1);
            &rest[..length]
        })
    }

    /// A word, or a string for one that is not plain.
    pub fn name(&mut self) -> Result<Cow<'a, str>> {
        if self.peek() == Some(b'"') {
            self.string().map(Cow::Owned)
        } else {
            self.word("a name", Some).map(Cow::Borrowed)
        }
    }

    /// A string on one line, with Rust's escapes.
    pub fn string(&mut self) -> Result<String> {
        let Some(mut rest) = self.rest().strip_prefix('"') else {
            return Err(self.expected("a string"));
        };
        let mut text = String::new();
        loop {
            let plain = rest.find(['"', '\\', '\n', '\r']).unwrap_or(rest.len());
            text.push_str(&rest[..plain]);
            rest = &rest[plain..];
            let offset = self.text.len() - rest.len();
            match rest.as_bytes().first() {
                Some(b'"') => {
                    self.advance(offset + 1 - self.offset);
                    return Ok(text);
                }
                Some(b'\\') => {
                    let (escaped, after) = unescape(&rest[1..])
                        .ok_or_else(|| Box::new((offset, ParseError::Escape)))?;
                    text.push(escaped);
                    rest = after;
                }
                _ => return Err(self.error(ParseError::OpenString)),
            }
        }
    }
}

/// The character that follows a backslash, and the text after it.
fn unescape(text: &str) -> Option<(char, &str)> {
    if let Some(digits) = text.strip_prefix("u{") {
        let (digits, rest) = digits.split_once('}')?;
        return Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest));
    }
    let escaped = match text.chars().next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        same @ ('"' | '\'' | '\\') => same,
        _ => return None,
    };
    Some((escaped, &text[1..]))
}
