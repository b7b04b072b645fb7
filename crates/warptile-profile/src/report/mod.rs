//! Showing a trace: as a table, as a timeline, and to Perfetto.

mod html;
mod layout;
mod perfetto;
mod summary;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub use summary::{Summary, SummaryRow};

use self::layout::Layout;
use crate::{Trace, TraceError};

impl Trace {
    /// The files that [`write_report`](Self::write_report) writes.
    pub const REPORT_FILES: [&str; 3] = ["timeline.html", "trace.pftrace", "summary.txt"];

    /// Writes the timeline, the Perfetto trace and the table into `folder`, and gives the table.
    pub fn write_report(&self, folder: impl AsRef<Path>) -> Result<Summary, TraceError> {
        let (folder, layout, summary) = (folder.as_ref(), Layout::of(self), self.summary());
        fs::create_dir_all(folder).map_err(TraceError::io("make the folder", folder))?;
        let write = |name: &str, contents: &dyn Fn(&mut BufWriter<File>) -> io::Result<()>| {
            let path = folder.join(name);
            let written = File::create(&path).map(BufWriter::new).and_then(|mut out| {
                contents(&mut out)?;
                out.flush()
            });
            written.map_err(TraceError::io("write", &path))
        };
        let [timeline, perfetto, table] = Trace::REPORT_FILES;
        write(timeline, &|out| html::write(&layout, &summary, out))?;
        write(perfetto, &|out| perfetto::write(&layout, out))?;
        write(table, &|out| write!(out, "{summary}"))?;
        Ok(summary)
    }
}

/// Numbers things in order of first use.
struct Numbering<T> {
    numbers: std::collections::HashMap<T, usize>,
    all: Vec<T>,
}

impl<T: Copy + Eq + std::hash::Hash> Numbering<T> {
    fn new() -> Self {
        Numbering { numbers: Default::default(), all: Vec::new() }
    }

    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with(|| {
            self.all.push(item);
            self.all.len() - 1
        })
    }
}
