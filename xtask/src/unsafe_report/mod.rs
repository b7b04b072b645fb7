//! The list of all unsafe code in the crates, with its contracts.

mod scan;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, ensure};

use self::scan::{Kind, scan};
use crate::shell::{crates, root};

const PAGE: &str = "docs/unsafe.md";
const INTRODUCTION: &str = "\
# Unsafe code

Every unsafe function, block and impl that the crates ship, with its contract. [Safety](safety.md) explains
the rules that they share. `cargo xtask unsafe-report --write` writes this page from the source.
";

/// Every other crate must forbid unsafe code.
const MAY_BE_UNSAFE: &[&str] = &[
    "warptile",
    "warptile-cli",
    "warptile-driver",
    "warptile-kernels",
    "warptile-lang",
    "warptile-python",
    "warptile-toolchain",
];

#[derive(clap::Args)]
pub struct Options {
    /// Rewrites docs/unsafe.md, and does not print the list.
    #[arg(long)]
    write: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let (page, faults) = report()?;
    if options.write {
        fs::write(root().join(PAGE), &page).into_diagnostic()?;
    } else {
        // A reader that has left, such as `head`, is no error.
        _ = std::io::Write::write_all(&mut std::io::stdout(), page.as_bytes());
    }
    judge(&page, &faults)
}

/// Fails if anything lacks its contract, or the page is stale.
pub fn check() -> Result<()> {
    report().and_then(|(page, faults)| judge(&page, &faults))
}

fn judge(page: &str, faults: &[String]) -> Result<()> {
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    let stored = fs::read_to_string(root().join(PAGE)).unwrap_or_default();
    ensure!(
        stored.lines().eq(page.lines()),
        help = "run `cargo xtask unsafe-report --write`, and review what changes",
        "{PAGE} is stale"
    );
    Ok(())
}

/// The page, and what is wrong with the source.
fn report() -> Result<(String, Vec<String>)> {
    let mut summary = "\n| crate | functions | blocks | impls |\n|---|--:|--:|--:|\n".to_owned();
    let (mut details, mut faults) = (String::new(), Vec::new());
    for name in crates()? {
        let folder = root().join("crates").join(&name);
        let (mut counts, mut forbids, mut section) = ([0; 3], false, String::new());
        let build_script = Some(folder.join("build.rs")).filter(|path| path.exists());
        let (mut files, mut tables) = (Vec::new(), BTreeSet::new());
        for path in sources(&folder.join("src"))?.into_iter().chain(build_script) {
            let text = fs::read_to_string(&path).into_diagnostic()?;
            scan(&text, &mut tables)
                .wrap_err_with(|| format!("could not read {}", path.display()))?;
            files.push((path, text));
        }
        for (path, text) in files {
            let file =
                path.strip_prefix(&folder).into_diagnostic()?.to_string_lossy().replace('\\', "/");
            forbids |= matches!(&*file, "src/lib.rs" | "src/main.rs")
                && text.lines().any(|line| line == "#![forbid(unsafe_code)]");
            let found = scan(&text, &mut tables)?;
            if !found.is_empty() {
                _ = writeln!(section, "\n### [{file}](../crates/{name}/{file})\n");
            }
            for item in found {
                counts[item.kind as usize] += 1;
                let entry =
                    format!("- {}: {}\n", item.title, item.contract.as_deref().unwrap_or("?"));
                section += &entry.replace(" \n", "\n");
                let wanted = match item.kind {
                    Kind::Function => "a `# Safety` section",
                    Kind::Block | Kind::Impl => "a `// SAFETY:` comment",
                };
                let lack =
                    format!("crates/{name}/{file}:{}: {} lacks {wanted}", item.line, item.title);
                faults.extend(item.contract.is_none().then_some(lack));
            }
        }
        if !forbids && !MAY_BE_UNSAFE.contains(&&*name) {
            faults.push(format!("{name} lacks `#![forbid(unsafe_code)]`"));
        }
        if section.is_empty() {
            _ = writeln!(
                summary,
                "| `{name}` | {} | | |",
                if forbids { "forbidden" } else { "none" }
            );
        } else {
            let [functions, blocks, impls] = counts;
            _ = writeln!(summary, "| [`{name}`](#{name}) | {functions} | {blocks} | {impls} |");
            _ = write!(details, "\n## {name}\n{section}");
        }
    }
    Ok((format!("{INTRODUCTION}{summary}{details}"), faults))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed
        .into_diagnostic()
        .wrap_err_with(|| format!("could not list {}", folder.display()))?;
    paths.sort();
    Ok(paths)
}

fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in entries(folder)? {
        if path.is_dir() {
            files.extend(sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    Ok(files)
}
