//! Respaces the text of a statement. Literals and the order of modifiers stay as they were written.

use std::fmt::{self, Write};
use std::iter::Peekable;

use crate::syntax::lex::{Kind, Lexer, Token};

/// Writes `text` line by line, without the spaces and the CR at each line's end.
pub(super) fn verbatim(text: &str, out: &mut dyn Write) -> fmt::Result {
    text.lines().enumerate().try_for_each(|(index, line)| {
        out.write_str(if index == 0 { "" } else { "\n" })?;
        out.write_str(line.trim_end())
    })
}

/// Writes the tokens of `text` with the usual spaces between them, and without its comments.
///
/// With `join_dotted`, dotted parts that touch stay together, as those of a section's name must.
pub(super) fn statement(text: &str, join_dotted: bool, out: &mut dyn Write) -> fmt::Result {
    let mut lexer = Lexer::new(text);
    let tokens = std::iter::repeat_with(|| lexer.token()).take_while(|t| t.kind != Kind::End);
    let mut tokens = tokens.filter(|token| token.kind != Kind::Comment).peekable();
    keyword(&mut tokens, out)?;
    let mut previous = None;
    for token in tokens {
        let is_tight = match previous.replace(token) {
            Some(before) => is_tight(before, token, join_dotted),
            None => token.text == ";",
        };
        out.write_str(if is_tight { "" } else { " " })?;
        out.write_str(token.text)?;
    }
    Ok(())
}

/// Writes any guard or label, and then the opcode or the first keyword.
fn keyword<'a>(
    tokens: &mut Peekable<impl Iterator<Item = Token<'a>>>,
    out: &mut dyn Write,
) -> fmt::Result {
    let mut copy = |test: &dyn Fn(&Token) -> bool, before: &str, after: &str| {
        let token = tokens.next_if(test);
        token.map(|token| write!(out, "{before}{}{after}", token.text)).transpose()
    };
    if copy(&|token| token.text == "@", "", "")?.is_some() {
        copy(&|token| token.text == "!", "", "")?;
        copy(&|_| true, "", " ")?;
    }
    if copy(&|token| token.kind == Kind::Word, "", "")?.is_none() {
        copy(&|_| true, "", "")?;
    } else if copy(&|token| token.text == ":", "", "")?.is_some() {
        copy(&|_| true, " ", "")?;
    } else {
        while copy(&|token| token.kind == Kind::Dotted, "", "")?.is_some() {}
    }
    Ok(())
}

/// Whether no space goes between two tokens.
fn is_tight(before: Token<'_>, token: Token<'_>, join_dotted: bool) -> bool {
    let is_call = token.text == "("
        && (matches!(before.kind, Kind::Word | Kind::Number)
            || matches!(before.text, ".attribute" | ".unified"));
    let is_index = token.text == "[" && before.text != ",";
    let is_name = join_dotted && token.kind == Kind::Dotted && before.end() == token.start;
    let is_sign = matches!(token.text, "+" | "-") && before.kind != Kind::Symbol;
    is_call
        || is_index
        || is_name
        || is_sign
        || matches!(before.text, "(" | "[" | "{" | "<" | "+" | "-" | "!" | "~" | "|")
        || matches!(token.text, "," | ";" | ":" | ")" | "]" | "}" | "<" | ">" | "|")
        || token.text == ".unified"
}
