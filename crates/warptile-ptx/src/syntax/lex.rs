//! Cuts PTX text into tokens.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An identifier with any dotted parts: `%r1`, `%tid.x`, `ld.shared::cta.u32`.
    Word,
    /// One dotted part on its own: `.reg`.
    Dotted,
    Number,
    String,
    Symbol,
    Comment,
    /// A character that PTX does not use, or a string or comment that never ends.
    Stray,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    pub starts_line: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

fn continues_word(byte: u8) -> bool {
    const IN_WORDS: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
            byte += 1;
        }
        table
    };
    IN_WORDS[usize::from(byte)]
}

/// Whether `text` can name a register, a variable or a label.
pub(crate) fn is_identifier(text: &str) -> bool {
    let token = Lexer::new(text).token();
    token.kind == Kind::Word && token.text == text && text != "_" && !text.contains('.')
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Lexer { text, at: 0 }
    }

    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    fn skip_while(&mut self, test: impl Fn(u8) -> bool) {
        self.at += self.text.as_bytes()[self.at..].iter().take_while(|byte| test(**byte)).count();
    }

    // Inlined so that the parser gets the fields one by one, and not as a copy that stalls.
    #[inline(always)]
    pub fn token(&mut self) -> Token<'a> {
        let mut starts_line = self.at == 0;
        while matches!(self.byte(0), b' ' | b'\t'..=b'\r') {
            starts_line |= matches!(self.byte(0), b'\n' | b'\r');
            self.at += 1;
        }
        let start = self.at;
        let kind = match self.byte(0) {
            b',' | b';' | b'[' | b']' | b'{' | b'}' => self.take(1, Kind::Symbol),
            _ => self.scan(),
        };
        Token { kind, text: &self.text[start..self.at], start, starts_line }
    }

    fn scan(&mut self) -> Kind {
        match (self.byte(0), self.byte(1)) {
            (b'%', next) if !continues_word(next) => self.take(1, Kind::Symbol),
            (b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'%', _) => {
                self.at += 1;
                self.skip_while(continues_word);
                while self.byte(0) == b'.' && continues_word(self.byte(1)) {
                    self.dotted_part();
                }
                Kind::Word
            }
            (b'0'..=b'9', _) => self.number(),
            // `.5` is a number, and `.2d` a modifier.
            (b'.', b'0'..=b'9') if !matches!(self.byte(2), b'd' | b'p') => self.number(),
            (b'.', next) if continues_word(next) => self.dotted_part(),
            (b'/', b'/') => {
                self.skip_while(|byte| byte != b'\n');
                Kind::Comment
            }
            (b'#', _) if self.is_line_marker() => {
                self.skip_while(|byte| byte != b'\n');
                Kind::Comment
            }
            (b'/', b'*') => match self.text[self.at + 2..].find("*/") {
                Some(length) => self.take(length + 4, Kind::Comment),
                None => self.take(self.text.len() - self.at, Kind::Stray),
            },
            (b'"', _) => {
                self.at += 1;
                self.skip_while(|byte| byte != b'"' && byte != b'\n');
                if self.byte(0) == b'"' { self.take(1, Kind::String) } else { Kind::Stray }
            }
            (b'<', b'<' | b'=') | (b'>', b'>') | (b'>' | b'=' | b'!', b'=') => {
                self.take(2, Kind::Symbol)
            }
            (b'&', b'&') | (b'|', b'|') => self.take(2, Kind::Symbol),
            (byte, _) if b"()+-@!|:<>=*/~&^?".contains(&byte) => self.take(1, Kind::Symbol),
            _ => match self.text[self.at..].chars().next() {
                Some(stray) => self.take(stray.len_utf8(), Kind::Stray),
                None => Kind::End,
            },
        }
    }

    /// Whether a preprocessor's `#line 5 "a.cu"` or `# 5 "a.cu"` starts here. ptxas passes over them.
    fn is_line_marker(&self) -> bool {
        let rest = &self.text[self.at + 1..];
        let rest = rest.strip_prefix("line").unwrap_or(rest).trim_start_matches([' ', '\t']);
        let after_number = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        after_number.len() < rest.len()
            && after_number.trim_start_matches([' ', '\t']).starts_with('"')
    }

    fn take(&mut self, length: usize, kind: Kind) -> Kind {
        self.at += length;
        kind
    }

    /// A part may hold `::`, and a ratio as in `.sp::2:4`.
    fn dotted_part(&mut self) -> Kind {
        self.at += 1;
        self.skip_while(continues_word);
        while self.byte(0) == b':' && (self.byte(1) == b':' || self.byte(1).is_ascii_digit()) {
            self.at += 2;
            self.skip_while(continues_word);
        }
        Kind::Dotted
    }

    fn number(&mut self) -> Kind {
        let is_decimal = !matches!(self.byte(1) | 0x20, b'x' | b'f' | b'd');
        self.skip_while(|byte| continues_word(byte) || byte == b'.');
        let at_exponent = self.text.as_bytes()[self.at - 1] | 0x20 == b'e';
        if is_decimal && at_exponent && matches!(self.byte(0), b'+' | b'-') {
            self.at += 1;
            self.skip_while(continues_word);
        }
        Kind::Number
    }
}
