//! Finding each `unsafe` in a file. It reads tokens and not syntax, so it sees inside macros too.

use std::collections::BTreeSet;

use miette::{Result, miette};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A function or a trait, which states a contract.
    Function,
    /// A block, an attribute or a list of foreign items, which relies on one.
    Block,
    Impl,
}

pub struct Item {
    pub kind: Kind,
    pub line: usize,
    pub title: String,
    pub contract: Option<String>,
}

/// `tables` are the macros that make an unsafe function of each row, with that row's documentation.
/// Those that `text` defines are added, so a crate's files are scanned twice.
pub fn scan(text: &str, tables: &mut BTreeSet<String>) -> Result<Vec<Item>> {
    let tokens = text.parse().map_err(|error| miette!("{error}"))?;
    let mut file = File { lines: text.lines().map(str::trim).collect(), tables, found: Vec::new() };
    file.walk(tokens, "the file", None);
    Ok(file.found)
}

struct File<'a> {
    lines: Vec<&'a str>,
    tables: &'a mut BTreeSet<String>,
    found: Vec<Item>,
}

impl File<'_> {
    /// `tokens` are in the function `outer`, and in the definition of the macro `defining`.
    fn walk(&mut self, tokens: TokenStream, outer: &str, defining: Option<&str>) {
        let (tokens, mut within): (Vec<_>, _) = (tokens.into_iter().collect(), outer.to_owned());
        for (at, token) in tokens.iter().enumerate() {
            let before = |back| at.checked_sub(back).map(|at: usize| tokens[at].to_string());
            match token {
                TokenTree::Group(group) if before(3).is_some_and(|word| word == "macro_rules") => {
                    self.walk(group.stream(), &within, before(1).as_deref());
                }
                TokenTree::Group(group) => {
                    let called = before(2).filter(|_| before(1).is_some_and(|sign| sign == "!"));
                    if called.is_some_and(|name| self.tables.contains(&name)) {
                        self.rows(group.stream());
                    }
                    self.walk(group.stream(), &within, defining);
                }
                TokenTree::Ident(word) if word == "fn" => {
                    within = name(&tokens[at + 1..]).map_or(within, |name| format!("`{name}`"));
                }
                TokenTree::Ident(word) if word == "unsafe" => {
                    self.item(word.span().start().line, &tokens[at + 1..], &within, defining);
                }
                _ => {}
            }
        }
    }

    fn item(&mut self, line: usize, rest: &[TokenTree], within: &str, defining: Option<&str>) {
        let Some((kind, title)) = classify(rest, within, self.lines[line - 1]) else { return };
        let above = &self.lines[..line - 1];
        let stated = (kind == Kind::Function).then(|| safety_section(above)).flatten();
        let contract = stated.or_else(|| safety_comment(above));
        let forwards_docs = attached(above).iter().any(|line| line.starts_with("$(#[$"));
        match defining.filter(|_| kind == Kind::Function && contract.is_none() && forwards_docs) {
            Some(table) => _ = self.tables.insert(table.to_owned()),
            None => self.found.push(Item { kind, line, title, contract }),
        }
    }

    /// Each row starts with its function's name, and ends in a semicolon.
    fn rows(&mut self, tokens: TokenStream) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        for row in tokens.split(|token| token.to_string() == ";") {
            let Some(name) = row.iter().find(|token| matches!(token, TokenTree::Ident(_))) else {
                continue;
            };
            let (line, title) = (name.span().start().line, format!("`unsafe fn {name}`"));
            let contract = safety_section(&self.lines[..line - 1]);
            self.found.push(Item { kind: Kind::Function, line, title, contract });
        }
    }
}

/// The name that starts `tokens`, which in a macro may be a variable.
fn name(tokens: &[TokenTree]) -> Option<String> {
    match tokens {
        [TokenTree::Ident(name), ..] => Some(name.to_string()),
        [TokenTree::Punct(sign), TokenTree::Ident(name), ..] => Some(format!("{sign}{name}")),
        _ => None,
    }
}

/// What the tokens after an `unsafe` are. The type of a function pointer is nothing.
fn classify(rest: &[TokenTree], within: &str, line: &str) -> Option<(Kind, String)> {
    let word = |token: &TokenTree| token.to_string();
    match rest {
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Brace => {
            Some((Kind::Block, format!("a block in {within}")))
        }
        [TokenTree::Group(_), ..] => Some((Kind::Block, format!("`{line}`"))),
        [TokenTree::Literal(_), rest @ ..] => classify(rest, within, line),
        [first, rest @ ..] => match &*word(first) {
            "extern" => classify(rest, within, line),
            "fn" | "trait" | "static" => {
                Some((Kind::Function, format!("`unsafe {} {}`", word(first), name(rest)?)))
            }
            "impl" => Some((Kind::Impl, format!("`{}`", line.trim_end_matches(['{', '}', ' '])))),
            _ => None,
        },
        [] => None,
    }
}

/// The documentation and attributes that end `above`.
fn attached<'a>(above: &'a [&'a str]) -> &'a [&'a str] {
    let is_outside =
        |line: &&str| line.is_empty() || !line.starts_with("//") && line.ends_with([';', '{', '}']);
    &above[above.iter().rposition(is_outside).map_or(0, |at| at + 1)..]
}

/// The text under `# Safety`, in the documentation that ends `above`.
fn safety_section(above: &[&str]) -> Option<String> {
    let docs = attached(above).iter().filter_map(|line| line.strip_prefix("///")).map(str::trim);
    let section = docs.skip_while(|line| *line != "# Safety").skip(1);
    sentence(section.take_while(|line| !line.starts_with('#') && !line.starts_with("```")))
}

/// The `// SAFETY:` comment of the statement that `above` leads up to.
fn safety_comment(above: &[&str]) -> Option<String> {
    let is_outside = |line: &str| {
        !line.starts_with("//")
            && (line.is_empty()
                || line.ends_with([';', '}'])
                || line.contains("unsafe ")
                || line.contains("fn "))
    };
    let mut own = above.iter().rev().take_while(|line| !is_outside(line));
    let start =
        own.position(|line| line.starts_with("// SAFETY:")).map(|back| above.len() - 1 - back)?;
    let comment = above[start..].iter().map_while(|line| line.strip_prefix("//"));
    sentence(comment.map(|line| line.trim().trim_start_matches("SAFETY:").trim()))
}

/// Joins lines of Markdown into one, keeping a list's items apart and dropping links' targets.
fn sentence<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut text = String::new();
    for line in lines.filter(|line| !line.is_empty()) {
        text += if line.starts_with("- ") { "\n  " } else { " " };
        text += line;
    }
    while let Some((start, length)) =
        text.find("](").and_then(|at| Some((at, text[at..].find(')')?)))
    {
        text.replace_range(start + 1..=start + length, "");
    }
    let text = text.replace("[`", "`").replace("`]", "`");
    Some(text.trim_start_matches(' ').to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_found_with_its_own_contract_or_with_none() {
        let source = r#"
            /// # Safety
            ///
            /// `x` is [`Valid`](crate::Valid).
            ///
            /// # Panics
            /// Never.
            #[inline]
            pub unsafe extern "C" fn stated(x: unsafe extern "C" fn(u8)) {
                // SAFETY: the first
                // reason.
                let pair = call(|| {
                    unsafe { x(1) }
                });
                unsafe { x(2) };
                println!("unsafe {{ }}"); // unsafe { }
            }
            /// Nothing is promised.
            unsafe fn unstated() {}
            // SAFETY: it is empty.
            unsafe impl Send for A {}
            unsafe impl Sync for A {}
            macro_rules! m { ($f:ident) => { unsafe fn $f() {} } }
            macro_rules! table {
                ($($(#[$doc:meta])* $f:ident;)*) => {$(
                    $(#[$doc])*
                    unsafe fn $f() {}
                )*};
            }
            table! {
                /// # Safety
                /// The row's own.
                first;
                second;
            }
        "#;
        let found = scan(&source.replace('\n', "\r\n"), &mut BTreeSet::new()).unwrap();
        let found: Vec<_> =
            found.iter().map(|it| (it.line, &*it.title, it.contract.as_deref())).collect();
        let expected = [
            (9, "`unsafe fn stated`", Some("`x` is `Valid`.")),
            (13, "a block in `stated`", Some("the first reason.")),
            (15, "a block in `stated`", None),
            (19, "`unsafe fn unstated`", None),
            (21, "`unsafe impl Send for A`", Some("it is empty.")),
            (22, "`unsafe impl Sync for A`", None),
            (23, "`unsafe fn $f`", None),
            (33, "`unsafe fn first`", Some("The row's own.")),
            (34, "`unsafe fn second`", None),
        ];
        assert_eq!(found, expected);
    }
}
