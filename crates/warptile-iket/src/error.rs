//! Why events or a cubin are refused.

use warptile_target::Arch;

use crate::{Kind, MAX_EVENTS, MAX_NAME_BYTES, PayloadType};

/// Something that the ABI cannot encode, or that does not follow it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum Error {
    #[error("{name:?} cannot name an event: {}", name_fault(name))]
    #[diagnostic(help("use 1 to {MAX_NAME_BYTES} bytes of UTF-8, with no NUL"))]
    Name { name: String },

    #[error("a payload cannot be {found}")]
    #[diagnostic(help("convert it to a bool, an integer of 8 to 64 bits, an f32 or an f64"))]
    PayloadType { found: String },

    #[error("{name:?} is {} here, and was {} before", describe(*now), describe(*before))]
    #[diagnostic(help("a name has one kind and one payload type in a module: use another name"))]
    Schema { name: String, before: (Kind, Option<PayloadType>), now: (Kind, Option<PayloadType>) },

    #[error("the range {name:?} starts with {}, and ends here with {}", carrying(*start), carrying(*end))]
    #[diagnostic(help("give both ends a payload of one type, or give neither any"))]
    Ends { name: String, start: Option<PayloadType>, end: Option<PayloadType> },

    #[error("{name:?} is one more than the {MAX_EVENTS} event names that a module can have")]
    #[diagnostic(help("use one name with a payload, in place of many numbered names"))]
    TooManyEvents { name: String },

    #[error("the range {name:?} has the same ID as {}", other.as_ref().map_or("a mark".into(), |other| format!("the range {other:?}")))]
    #[diagnostic(help("a range's ID is a hash of its name: rename it"))]
    RangeId { name: String, other: Option<String> },

    #[error("the symbol `{symbol}` conflicts with IKET's metadata")]
    #[diagnostic(help("names that hold `__iket_` are reserved: rename it"))]
    Reserved { symbol: String },

    #[error("IKET requires sm_90 or later; selected {selected}")]
    #[diagnostic(help(
        "use warptile's own capture, which is `warptile profile` with no `--run-iket`"
    ))]
    Architecture { selected: Arch },

    #[error("this is not a whole cubin: {reason}")]
    #[diagnostic(help("give the ELF file that ptxas or NVRTC wrote"))]
    NotACubin { reason: &'static str },

    #[error("the metadata `{}` is not valid: {reason}", symbol.escape_debug())]
    #[diagnostic(help("build the cubin again, with one producer's metadata"))]
    Metadata { symbol: String, reason: String },

    #[error("the record at byte {offset} {reason}")]
    #[diagnostic(help(
        "give one warp's records, whole, and the schema of the cubin that wrote them"
    ))]
    Record { offset: usize, reason: String },
}

fn name_fault(name: &str) -> String {
    match name.len() {
        0 => "it is empty".to_owned(),
        _ if name.contains('\0') => "it has a NUL".to_owned(),
        bytes => format!("it has {bytes} bytes"),
    }
}

fn carrying(payload: Option<PayloadType>) -> String {
    payload.map_or("no payload".to_owned(), |ty| format!("a payload of {ty}"))
}

fn describe((kind, payload): (Kind, Option<PayloadType>)) -> String {
    format!("a {kind} with {}", carrying(payload))
}
