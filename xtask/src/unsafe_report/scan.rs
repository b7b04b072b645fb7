//! Finding each `unsafe` in a file. It reads tokens and not syntax, so it sees inside macros too.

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

pub fn scan(text: &str) -> Result<Vec<Item>> {
    let tokens = text.parse().map_err(|error| miette!("{error}"))?;
    let mut found = Vec::new();
    walk(tokens, "the file", &text.lines().map(str::trim).collect::<Vec<_>>(), &mut found);
    Ok(found)
}

fn walk(tokens: TokenStream, outer: &str, lines: &[&str], found: &mut Vec<Item>) {
    let (tokens, mut within): (Vec<TokenTree>, _) =
        (tokens.into_iter().collect(), outer.to_owned());
    for (at, token) in tokens.iter().enumerate() {
        let rest = &tokens[at + 1..];
        match token {
            TokenTree::Group(group) => walk(group.stream(), &within, lines, found),
            TokenTree::Ident(word) if word == "fn" => {
                within = name(rest).map_or(within, |name| format!("`{name}`"));
            }
            TokenTree::Ident(word) if word == "unsafe" => {
                let line = word.span().start().line;
                let Some((kind, title)) = classify(rest, &within, lines[line - 1]) else {
                    continue;
                };
                let above = &lines[..line - 1];
                let stated = (kind == Kind::Function).then(|| safety_section(above)).flatten();
                found.push(Item {
                    kind,
                    line,
                    title,
                    contract: stated.or_else(|| safety_comment(above)),
                });
            }
            _ => {}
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

/// The text under `# Safety`, in the documentation that ends `above`.
fn safety_section(above: &[&str]) -> Option<String> {
    // Attributes, of any number of lines, may lie between.
    let is_outside = |line: &&&str| {
        line.is_empty() || !line.starts_with("//") && line.ends_with([';', '{', '}'])
    };
    let own =
        &above[above.len() - above.iter().rev().take_while(|line| !is_outside(line)).count()..];
    let docs = own.iter().filter_map(|line| line.strip_prefix("///")).map(str::trim);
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
        "#;
        let found = scan(&source.replace('\n', "\r\n")).unwrap();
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
        ];
        assert_eq!(found, expected);
    }
}
