//! What happened in a program's kernels, whichever tool saw it.

mod capture;
mod run_iket;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use warptile_iket::capture::{MAGIC, VERSION};
use warptile_iket::{Kind, Payload};

/// Launches, warps and events. Times are the GPU's global timer, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// In the order that they were read.
    pub launches: Vec<Launch>,
    /// What is missing from it, and why.
    pub notes: Vec<String>,
}

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's symbol.
    pub kernel: String,
    /// The GPU's number. From `run-iket`, it is the context's, counted from 0.
    pub gpu: u32,
    /// Its blocks.
    pub grid: [u32; 3],
    /// The threads of a block.
    pub block: [u32; 3],
    /// When it started.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// In order of block and index. A kernel with no annotations has none.
    pub warps: Vec<Warp>,
}

/// One warp of a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warp {
    /// The multiprocessor that it ran on.
    pub sm: u32,
    /// Its block's place in the grid.
    pub block: [u32; 3],
    /// Its place in the block.
    pub index: u32,
    /// When it started.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// In order of start.
    pub events: Vec<Event>,
    /// The marks and the ends of ranges that did not fit in its buffer.
    pub dropped: u64,
    /// Its pops and range ends that had no start. They are not among the events.
    pub unmatched: u64,
}

/// A mark or a range.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its name.
    pub name: Arc<str>,
    /// Its kind.
    pub kind: Kind,
    /// When it started.
    pub start: u64,
    /// When it ended, which for a mark is when it started.
    pub end: u64,
    /// What a mark or a range's start carried.
    pub payload: Option<Payload>,
    /// What a token range's end carried.
    pub end_payload: Option<Payload>,
    /// Whether no end was recorded. Then `end` is as far as the warp was seen.
    pub is_open: bool,
}

/// Why a trace cannot be read or written.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum TraceError {
    #[error("could not {action} {}", path.display())]
    #[diagnostic(help("check the path, its permissions and the free space"))]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    #[error("{name} is not a trace")]
    #[diagnostic(help(
        "give a `.capture` file from `warptile profile`, or run-iket's `.trace.json`"
    ))]
    NotATrace { name: String },

    #[error("{name} has format {found}, and this warptile reads up to {VERSION}")]
    #[diagnostic(help("update warptile"))]
    TooNew { name: String, found: u32 },

    #[error("{name} is damaged: {reason}")]
    #[diagnostic(help("profile the program again, and copy the file whole and unchanged"))]
    Damaged { name: String, reason: String },
}

impl TraceError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> TraceError {
        move |source| TraceError::Io { action, path: path.to_owned(), source }
    }
}

impl Trace {
    /// Reads a capture file or `run-iket`'s JSON. `name` is what errors call it.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Trace, TraceError> {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match bytes.starts_with(MAGIC) {
            true => capture::read(name, bytes),
            false if text.trim_ascii_start().starts_with(b"{") => run_iket::read(text)
                .map_err(|reason| TraceError::Damaged { name: name.to_owned(), reason }),
            false => Err(TraceError::NotATrace { name: name.to_owned() }),
        }
    }

    /// Reads files of either kind, such as those of a program's processes, into one trace.
    pub fn open(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Trace, TraceError> {
        let mut all = Trace::default();
        for file in files {
            let path = file.as_ref();
            let bytes = fs::read(path).map_err(TraceError::io("read", path))?;
            let Trace { launches, notes } = Trace::parse(&path.display().to_string(), &bytes)?;
            all.launches.extend(launches);
            all.notes.extend(notes);
        }
        Ok(all)
    }

    /// The warps of every launch.
    pub fn warps(&self) -> impl Iterator<Item = &Warp> {
        self.launches.iter().flat_map(|launch| &launch.warps)
    }
}

impl Launch {
    /// Puts the warps and events in order, and makes each lifetime cover what it holds.
    fn settle(&mut self) {
        for warp in &mut self.warps {
            warp.events.sort_by_key(|event| event.start);
            let lasts = warp.events.iter().map(|event| event.end);
            warp.start =
                warp.events.first().map_or(warp.start, |first| first.start.min(warp.start));
            warp.end = lasts.fold(warp.end.max(warp.start), u64::max);
        }
        self.warps.sort_by_key(|Warp { block: [x, y, z], index, .. }| (*z, *y, *x, *index));
        self.start = self.warps.iter().map(|warp| warp.start).min().unwrap_or(self.start);
        self.end = self.warps.iter().map(|warp| warp.end).fold(self.end.max(self.start), u64::max);
    }
}
