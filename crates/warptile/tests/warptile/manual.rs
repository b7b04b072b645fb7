//! The manual holds together: its links lead somewhere, and its Rust is compiled.

use std::fs;
use std::path::{Path, PathBuf};

/// Only Python can run its code, so that is quoted from packages which are tested.
const PYTHON_PAGE: &str = "docs/python.md";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(page)).unwrap()
}

/// Each page of `docs/`, from the root.
fn pages() -> impl Iterator<Item = String> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"))
}

/// The text outside fenced code.
fn prose(page: impl AsRef<Path>) -> String {
    read(page).split("```").step_by(2).collect()
}

fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages().chain(["README.md".to_owned()]) {
        let text: String = prose(&page).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let from = root().join(&page);
            let to = if file.is_empty() { from } else { from.with_file_name(file) };
            let is_it = |line: &str| line.starts_with('#') && anchor(line) == heading;
            if !to.exists() || !heading.is_empty() && !prose(&to).lines().any(is_it) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    let missing: Vec<_> = pages().filter(|page| !readme.contains(&format!("]({page}"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    let library = ["warptile", "warptile-kernels", "warptile-ptx"]
        .map(|name| read(format!("crates/{name}/src/lib.rs")))
        .concat();
    for page in pages().filter(|page| page != PYTHON_PAGE).chain(["README.md".to_owned()]) {
        let text = read(&page);
        assert!(!text.contains("```rust,ignore"), "{page} has Rust that is not compiled");
        let is_included = library.contains(&format!("../{page}\")]"));
        assert!(is_included || !text.contains("```rust"), "add {page} to `mod manual`");
    }
}

#[test]
fn the_code_for_python_is_quoted_from_tested_packages() {
    let sources = [
        "examples/pytorch/src/lib.rs",
        "examples/pytorch/python/fused_ops/torch.py",
        "tests-gpu/python/src/lib.rs",
    ];
    let sources = sources.map(read).concat();
    for page in [PYTHON_PAGE, "crates/warptile-python/README.md"] {
        for block in read(page).split("```").skip(1).step_by(2) {
            let code = block.strip_prefix("rust").or(block.strip_prefix("python"));
            assert!(sources.contains(code.unwrap_or_default().trim()), "{page} misquotes {block}");
        }
    }
}
