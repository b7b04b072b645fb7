//! Why PTX is refused.

use std::fmt::{Display, Write};

use crate::{IsaVersion, Target, TargetSet};

/// A fault in PTX text, or in an instruction being built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The text is not PTX.
    #[error("expected {expected}, found {found}")]
    Syntax { expected: &'static str, found: String },

    /// Lines end with a carriage return alone, so a `//` comment runs on over the code after it.
    #[error("this comment hides the lines after it, which end with a carriage return (CR) alone")]
    #[diagnostic(help("save the file with LF or CRLF line ends, as ptxas needs"))]
    LineEnds,

    /// The text is larger or deeper than any real module.
    #[error("more than {limit} {what}")]
    #[diagnostic(help("split or flatten the module"))]
    Limit { what: &'static str, limit: usize },

    /// `.version` names no version.
    #[error("`{text}` is not a PTX ISA version")]
    #[diagnostic(help("the newest known version is {}", IsaVersion::NEWEST))]
    UnknownVersion { text: String },

    /// `.target` names no target.
    #[error("`{text}` is not a PTX target")]
    #[diagnostic(help("use {}", choice(Target::all())))]
    UnknownTarget { text: String },

    /// The opcode is no spelling of any instruction.
    #[error("`{opcode}` is not an instruction: {reason}")]
    #[diagnostic(help("{}", suggest(opcode)))]
    Spelling { opcode: String, reason: String },

    /// No form of the spelling has this many operands.
    #[error("`{opcode}` takes {expected} operands, not {found}")]
    #[diagnostic(help("write {usage}"))]
    OperandCount { opcode: String, expected: String, found: usize, usage: String },

    /// An operand is of the wrong kind, type or value.
    #[error("operand `{operand}` of `{opcode}` must be {expected}, not {found}")]
    #[diagnostic(help("write {usage}"))]
    Operand {
        opcode: String,
        operand: &'static str,
        expected: String,
        found: String,
        usage: String,
    },

    /// Another target would allow this.
    #[error("`{what}` requires {needed}; selected {selected}")]
    #[diagnostic(help("change `.target`, or do without it"))]
    WrongTarget { what: String, needed: TargetSet, selected: Target },

    /// A later version would allow this.
    #[error("`{what}` requires PTX ISA {needed} or later; selected {selected}")]
    #[diagnostic(help("write `.version {needed}`"))]
    VersionTooOld { what: String, needed: IsaVersion, selected: IsaVersion },

    /// A name is used where no declaration of it is in scope.
    #[error("`{name}` is not declared")]
    #[diagnostic(help("declare it before this line, in this block or one around it"))]
    Undeclared { name: String },

    /// A block declares a name twice.
    #[error("`{name}` is already declared")]
    #[diagnostic(help("rename one of the two"))]
    Duplicate { name: String },

    /// A declaration, a directive, a guard or a call breaks a rule of the ISA.
    #[error("{problem}")]
    #[diagnostic(help("{remedy}"))]
    Invalid { problem: String, remedy: &'static str },
}

/// The search runs only when the help is shown.
fn suggest(opcode: &str) -> String {
    if let nearest @ [_, ..] = crate::nearest_spellings(opcode).as_slice() {
        return format!("did you mean {}?", choice(nearest.iter().map(|s| format!("`{s}`"))));
    }
    "`warptile ptx list` shows every spelling".to_owned()
}

/// Joins items as `a, b or c`.
pub(crate) fn choice(items: impl IntoIterator<Item = impl Display>) -> String {
    let (mut out, mut items) = (String::new(), items.into_iter().enumerate().peekable());
    while let Some((number, item)) = items.next() {
        let separator = match (number, items.peek()) {
            (0, _) => "",
            (_, Some(_)) => ", ",
            (_, None) => " or ",
        };
        _ = write!(out, "{separator}{item}");
    }
    out
}

/// As much of the user's text as a message should quote.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(300) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
