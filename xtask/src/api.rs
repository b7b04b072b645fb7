//! The snapshot of each library's public API.
//!
//! It is read from rustdoc's pages, as its JSON is unstable. So it is exactly what the
//! documentation shows: items that macros make are there, and hidden ones are not.

use std::collections::BTreeSet;
use std::path::Path;

use miette::{IntoDiagnostic, Result, ensure};

use crate::shell::{self, cargo, crates, read, root, target_dir};

pub fn run(write: bool) -> Result<()> {
    // The command has the library's name, so only libraries are documented.
    shell::run(
        cargo("doc --workspace --lib --all-features --no-deps --locked")
            .env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    let mut changes = Vec::new();
    for name in crates()? {
        if !root().join("crates").join(&name).join("src/lib.rs").exists() {
            continue;
        }
        let (library, mut lines) = (name.replace('-', "_"), BTreeSet::new());
        module(&target_dir()?.join("doc").join(&library), &library, "", &mut lines)?;
        ensure!(!lines.is_empty(), "rustdoc's pages for {name} show no item");
        let path = root().join(format!("api/{name}.txt"));
        if write {
            shell::write(&path, &lines.iter().map(|line| format!("{line}\n")).collect::<String>())?;
        }
        let stored: BTreeSet<_> = read(&path)?.lines().map(str::to_owned).collect();
        changes.extend(stored.difference(&lines).map(|line| format!("- {name}: {line}")));
        changes.extend(lines.difference(&stored).map(|line| format!("+ {name}: {line}")));
    }
    ensure!(
        changes.is_empty(),
        help = "if that is meant, run `cargo xtask api --write`. A released line must stay",
        "the public API has changed:\n{}",
        changes.join("\n")
    );
    Ok(())
}

/// Adds the lines of the module whose pages are in `folder`. Each starts with its item's path.
fn module(folder: &Path, library: &str, prefix: &str, lines: &mut BTreeSet<String>) -> Result<()> {
    // A private module has a folder of redirections, with no index.
    let Ok(index) = read(&folder.join("index.html")) else { return Ok(()) };
    let reexports = between(&index, "id=\"reexports\"", "</dl>").next().unwrap_or_default();
    for reexport in between(reexports, "<code>", "</code>") {
        lines.insert(format!("{prefix}*: {}", text(reexport)));
    }
    for entry in std::fs::read_dir(folder).into_diagnostic()?.flatten() {
        let file = entry.file_name().display().to_string();
        if entry.path().is_dir() {
            module(&entry.path(), library, &format!("{prefix}{file}::"), lines)?;
        } else if let [_kind, name, "html"] = file.split('.').collect::<Vec<_>>()[..] {
            let facts = item(&read(&entry.path())?, library);
            lines.extend(facts.iter().map(|fact| format!("{prefix}{name}: {fact}")));
        }
    }
    Ok(())
}

/// What one item's page declares.
fn item(page: &str, library: &str) -> Vec<String> {
    let Some(declaration) = between(page, "<pre class=\"rust item-decl\">", "</pre>").next() else {
        return Vec::new();
    };
    let heading =
        between(page, "<span class=\"sub-heading\">", "</span>").next().unwrap_or_default();
    if !heading.contains(&format!("../src/{library}/")) {
        return vec!["re-exported".to_owned()];
    }
    let page = page.split("id=\"blanket-implementations\"").next().unwrap_or_default();
    let (own, automatic) =
        page.split_once("id=\"synthetic-implementations\"").unwrap_or((page, ""));
    let headers = |html| between(html, "<h3 class=\"code-header\">", "</h3>").map(text);

    let (declaration, mut facts) = (text(declaration), Vec::new());
    // An enum's variants and a trait's items get lines of their own below.
    let has_parts = declaration.contains("pub enum ") || declaration.contains(" trait ");
    facts.push(match declaration.split_once(" {").filter(|_| has_parts) {
        Some((head, _)) => head.to_owned(),
        None => declaration,
    });
    facts.extend(headers(own).filter(|header| !header.contains("StructuralPartialEq")));
    facts.extend(headers(automatic).filter(|it| it.contains("!Send") || it.contains("!Sync")));
    for field in between(own, "<span id=\"variant.", "</span>") {
        let variant = field.split('.').next().unwrap_or_default();
        let typed = between(field, "<code>", "</code>").map(text);
        facts.extend(typed.map(|typed| format!("{variant} {{ {typed} }}")));
    }
    let inherent = ["trait-implementations", "deref-methods", "foreign-impls", "implementors"]
        .iter()
        .fold(own, |html, id| html.split(&format!("id=\"{id}")).next().unwrap_or(html));
    let (required, provided) =
        inherent.split_once("id=\"provided-methods\"").unwrap_or((inherent, ""));
    let members = |html| between(html, "<h4 class=\"code-header\">", "</h4>").map(text);
    facts.extend(members(required).chain(members(provided).map(|it| format!("provided {it}"))));
    facts
}

fn between<'a>(html: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    html.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// The text of `html` on one line, with no tags, no tooltips and no folds.
fn text(html: &str) -> String {
    let html = html.replace("<div", " <div").replace("</div>", " ");
    let mut plain = String::new();
    for (place, part) in html.split('<').enumerate() {
        let after_tag = if place == 0 { part } else { part.split_once('>').map_or("", |it| it.1) };
        if !after_tag.starts_with("Show ") && after_tag != "ⓘ" {
            plain += after_tag;
        }
    }
    let plain = plain.split_whitespace().collect::<Vec<_>>().join(" ");
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
    // Where rustdoc wraps a long line is no part of the API.
    let wraps = [("( ", "("), (", )", ")"), (", }", " }")];
    let plain =
        entities.iter().chain(&wraps).fold(plain, |text, (from, to)| text.replace(from, to));
    plain.trim_end_matches(',').to_owned()
}
