//! The tables in `docs/` are generated. `WARPTILE_BLESS=1` rewrites them.

use std::path::Path;

use warptile_target::{ArchSet, BytecodeVersion, CudaVersion, Feature};
use warptile_tile_ir::{FieldInfo, FieldKind, OpInfo, ResultCount};

const MARK: &str = "<!-- The rest of this page is generated. -->\n";

fn assert_current(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page);
    let text = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let expected = format!("{}{MARK}\n{generated}", text.split_once(MARK).unwrap().0);
    if std::env::var_os("WARPTILE_BLESS").is_some() {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(text == expected, "docs/{page} is stale: run this test with WARPTILE_BLESS=1");
}

fn since(version: BytecodeVersion) -> String {
    if version == BytecodeVersion::V13_1 { String::new() } else { format!(" ({version})") }
}

fn field(info: &FieldInfo) -> String {
    let kind = match info.kind {
        FieldKind::Enum(values) => values.name.to_owned(),
        other => format!("{other:?}").to_lowercase(),
    };
    format!("`{}`: {kind}{}{}", info.name, if info.optional { "?" } else { "" }, since(info.since))
}

#[test]
fn the_op_reference_is_current() {
    let mut ops =
        "## Operations\n\n| Operation | Opcode | Since | Results | Fields | Meaning |\n".to_owned();
    ops += "|---|---|---|---|---|---|\n";
    let mut options = std::collections::BTreeMap::new();
    for row in OpInfo::all() {
        let results = match row.results {
            ResultCount::Fixed(count) => count.to_string(),
            ResultCount::Counted => "counted".into(),
        };
        let fields = row.fields.iter().map(field).collect::<Vec<_>>().join(", ");
        let OpInfo { name, opcode, since, doc, .. } = row;
        ops += &format!("| `{name}` | {opcode} | {since} | {results} | {fields} |{doc} |\n");
        for info in row.fields {
            if let FieldKind::Enum(values) = info.kind {
                options.insert(values.name, values);
            }
        }
    }
    ops += "\n## Options\n\n| Option | Values, from code 0 |\n|---|---|\n";
    for (name, info) in options {
        let values = info
            .values
            .iter()
            .zip(info.since)
            .map(|(value, first)| format!("`{value}`{}", since(*first)));
        ops += &format!("| {name} | {} |\n", values.collect::<Vec<_>>().join(", "));
    }
    assert_current("ops.md", &ops);
}

#[test]
fn the_capability_table_is_current() {
    let releases = CudaVersion::ASSEMBLERS;
    let heads: String = releases.iter().map(|release| format!(" tileiras {release} |")).collect();
    let mut table =
        format!("| Feature | Covers |{heads}\n|{}\n", "---|".repeat(2 + releases.len()));
    for &feature in Feature::ALL {
        let numbers = |archs: ArchSet| {
            archs.archs().map(|arch| arch.number().to_string()).collect::<Vec<_>>()
        };
        table += &format!("| `{feature:?}` | {} |", feature.description());
        for &release in releases {
            table += &match feature.archs(release) {
                archs if archs.is_empty() => " none |".to_owned(),
                archs if feature != Feature::Kernel && archs == Feature::Kernel.archs(release) => {
                    " all |".to_owned()
                }
                archs => format!(" {} |", numbers(archs).join(", ")),
            };
        }
        table += "\n";
    }
    assert_current("gates.md", &table);
}

#[test]
fn each_version_has_its_number_of_opcodes() {
    // `entry`, `global` and `module` have opcodes too, but are stored as sections.
    let count = |version| 3 + OpInfo::all().iter().filter(|row| row.since <= version).count();
    let counts: Vec<usize> = BytecodeVersion::ALL.iter().copied().map(count).collect();
    assert_eq!(counts, [92, 93, 100, 105, 108]);
}
