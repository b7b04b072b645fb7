//! What a user sees of a located diagnostic.

use std::sync::Arc;

use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme};
use warptile_target::{Diagnostics, Located, Source, Span};

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("it broke")]
#[diagnostic(help("mend it"))]
struct Broke;

fn render(diagnostic: &dyn Diagnostic) -> String {
    let mut text = String::new();
    let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false);
    handler.render_report(&mut text, diagnostic).unwrap();
    text
}

fn shown(source: Arc<Source>, line: u32, column: u32) -> String {
    render(&Located::new(Broke, Span::new(source, line, column)))
}

/// The characters that stand above the carets.
fn underlined(rendered: &str) -> String {
    let lines: Vec<&str> = rendered.lines().collect();
    let marks = lines.iter().position(|line| line.contains('^')).expect(rendered);
    let pairs = lines[marks - 1].chars().zip(lines[marks].chars());
    pairs.filter(|(_, mark)| *mark == '^').map(|(above, _)| above).collect()
}

#[test]
fn an_excerpt_keeps_its_line_numbers() {
    let source = Source::excerpt("src/k.rs", 40, "fn k() {\n    a.load(i);\n}\n");
    let expected = "  x it broke
    ,-[src/k.rs:41:7]
 40 | fn k() {
 41 |     a.load(i);
    :       ^^^^
 42 | }
    `----
  help: mend it
";
    assert_eq!(shown(source, 41, 7), expected);
}

#[test]
fn crlf_shows_as_lf_does() {
    let text = "fn k() {\n\n    a + b\n}\n";
    let [unix, windows] = [text.to_owned(), text.replace('\n', "\r\n")]
        .map(|text| shown(Source::excerpt("k.rs", 1, text), 3, 7));
    assert_eq!(underlined(&unix), "+");
    assert_eq!(windows, unix);
}

#[test]
fn tabs_and_accents_count_as_one_column_each() {
    for (text, column, word) in
        [("\t\tlet x = tile;", 11, "tile"), ("let été = déjà + 1;", 11, "déjà"), ("a × b", 3, "×")]
    {
        assert_eq!(underlined(&shown(Source::excerpt("k.rs", 1, text), 1, column)), word);
    }
}

#[test]
fn a_place_with_no_text_is_named_in_the_help() {
    let excerpt = || Source::excerpt("k.rs", 40, "short\n");
    for (source, line, column, place) in [
        (Source::named("no such/file.rs"), 3, 9, "no such/file.rs:3:9"),
        (excerpt(), 39, 1, "k.rs:39:1"),
        (excerpt(), 41, 1, "k.rs:41:1"),
        (excerpt(), 40, 99, "k.rs:40:99"),
        (excerpt(), 40, 0, "k.rs:40:0"),
    ] {
        assert_eq!(
            shown(source, line, column),
            format!("  x it broke\n  help: at {place}: mend it\n")
        );
    }
    assert_eq!(render(&Located::new(Broke, None)), "  x it broke\n  help: mend it\n");
}

#[test]
fn text_is_read_from_a_file_that_is_still_there() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("l'été \u{e0} moi.rs");
    std::fs::write(&file, "one\r\n\ttwo three\r\n").unwrap();
    assert_eq!(underlined(&shown(Source::named(file.to_str().unwrap()), 2, 6)), "three");

    let here = Span::from(std::panic::Location::caller());
    assert_eq!(underlined(&render(&Located::new(Broke, here))), "std");
}

#[test]
fn notes_and_further_faults_show_their_own_lines() {
    let at = |file, text| Span::new(Source::excerpt(file, 7, text), 7, 1);
    let first =
        Located::new(Broke, at("use.rs", "used")).with_note(at("def.rs", "defined"), "made here");
    let all = Diagnostics::check(vec![first, Located::new(Broke, at("more.rs", "again"))]);
    let text = render(&all.unwrap_err());
    let parts = [
        "use.rs:7:1",
        "7 | used",
        "made here",
        "def.rs:7:1",
        "7 | defined",
        "more.rs:7:1",
        "7 | again",
    ];
    assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    assert!(Diagnostics::<Broke>::check(Vec::new()).is_ok());
}
