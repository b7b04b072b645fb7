//! Generates `docs/ptx-coverage.md` from the table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use warptile_ptx::{Form, SpecialRegister, Target};

#[derive(Default)]
struct Tally {
    title: String,
    names: BTreeSet<&'static str>,
    spellings: BTreeSet<String>,
    forms: usize,
}

fn page() -> Result<String, std::fmt::Error> {
    let mut sections: BTreeMap<Vec<u32>, Tally> = BTreeMap::new();
    let mut on_target: Vec<(Target, usize)> = Target::all().map(|target| (target, 0)).collect();
    for form in Form::all() {
        let (section, targets) = (form.section(), form.targets());
        let order = section.number.split('.').map(|part| part.parse().unwrap()).collect();
        let tally = sections.entry(order).or_default();
        tally.title = format!("{} {}", section.number, section.title);
        tally.names.insert(form.name().split('.').next().unwrap());
        tally.spellings.insert(form.spelling());
        tally.forms += 1;
        on_target
            .iter_mut()
            .for_each(|(target, count)| *count += usize::from(targets.has(*target)));
    }
    let mut page = "# PTX coverage\n\nGenerated from the table by \
        `INSTA_UPDATE=always cargo test -p warptile-ptx`. [ptx.md](ptx.md) defines the terms.\n\n\
        | section of ISA 9.4 | spellings | forms | mnemonics |\n|---|--:|--:|---|\n"
        .to_owned();
    for Tally { title, names, spellings, forms } in sections.values() {
        let names = Vec::from_iter(names.iter().copied()).join(" ");
        writeln!(page, "| {title} | {} | {forms} | `{names}` |", spellings.len())?;
    }
    let (spellings, forms) = (warptile_ptx::spellings(None, None).count(), Form::all().count());
    writeln!(page, "| **all** | **{spellings}** | **{forms}** | |\n")?;
    writeln!(page, "There are {} special registers.\n", SpecialRegister::all().count())?;
    writeln!(page, "| target | first version | forms |\n|---|---|--:|")?;
    for (target, count) in on_target {
        writeln!(page, "| {target} | {} | {count} |", target.first_version())?;
    }
    Ok(page)
}

#[test]
fn the_coverage_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ptx-coverage.md");
    let page = page().unwrap();
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(path, &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap().replace("\r\n", "\n"), page);
}
