//! The table.

use std::collections::BTreeMap;
use std::fmt;

use warptile_iket::Kind;

use crate::Trace;

/// How long each kernel and each of its ranges took. It displays as a table, with the notes below.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// By kernel: its launches, and then its events, the longest in total first.
    pub rows: Vec<SummaryRow>,
    /// What the figures leave out.
    pub notes: Vec<String>,
}

/// One kernel's launches or one of its events, over all warps. Times are in nanoseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SummaryRow {
    /// The kernel's symbol.
    pub kernel: String,
    /// The event's name and kind, or `None` for the launches.
    pub event: Option<(String, Kind)>,
    /// How many there were. A range that never ended is left out of every figure.
    pub count: usize,
    /// Their sum.
    pub total: u128,
    /// The shortest that half of them do not exceed.
    pub median: u64,
    /// The shortest that 99 in 100 do not exceed.
    pub p99: u64,
}

impl Trace {
    /// The count, total, median and 99th percentile of each kernel and each range.
    pub fn summary(&self) -> Summary {
        let (mut kernels, mut open) = (BTreeMap::<&str, BTreeMap<_, Vec<u64>>>::new(), 0);
        for launch in &self.launches {
            let spans = kernels.entry(&launch.kernel).or_default();
            spans.entry(None).or_default().push(launch.end.saturating_sub(launch.start));
            for event in launch.warps.iter().flat_map(|warp| &warp.events) {
                let times = spans.entry(Some((&*event.name, event.kind))).or_default();
                times.extend((!event.is_open).then(|| event.end.saturating_sub(event.start)));
                open += u128::from(event.is_open);
            }
        }
        let mut rows = Vec::new();
        for (kernel, spans) in kernels {
            let first = rows.len();
            rows.extend(spans.into_iter().map(|(event, mut times)| {
                times.sort_unstable();
                let count = times.len();
                let rank = |percent: usize| times.get((count * percent).div_ceil(100).max(1) - 1);
                let [median, p99] = [50, 99].map(|percent| rank(percent).copied().unwrap_or(0));
                let total = times.iter().copied().map(u128::from).sum();
                let event = event.map(|(name, kind)| (name.to_owned(), kind));
                SummaryRow { kernel: kernel.to_owned(), event, count, total, median, p99 }
            }));
            rows[first + 1..].sort_by_key(|row| std::cmp::Reverse(row.total));
        }

        let sum =
            |count: fn(&crate::Warp) -> u64| self.warps().map(|warp| u128::from(count(warp))).sum();
        let losses: [(u128, _); 3] = [
            (
                sum(|warp| warp.dropped),
                "events dropped because a warp's buffer was full (raise --events-per-warp, or --buffer-mib for a large grid)",
            ),
            (
                open,
                "ranges with no recorded end, which the timeline shows and the table leaves out",
            ),
            (sum(|warp| warp.unmatched), "pops and range ends with no start, which are left out"),
        ];
        let losses = losses.iter().filter(|(count, _)| *count > 0);
        let mut notes = self.notes.clone();
        notes.extend(losses.map(|(count, what)| format!("{what}: {count}")));
        if self.launches.is_empty() {
            notes.push("the program recorded no annotations, and no launch on a GPU".to_owned());
        } else if self.warps().next().is_none() {
            notes.push(
                "the program's kernels have no annotations, so the trace shows whole launches only"
                    .to_owned(),
            );
        } else if self
            .warps()
            .all(|warp| warp.events.is_empty() && warp.dropped == 0 && warp.unmatched == 0)
        {
            notes.push(
                "no warp reached any annotations, so the trace shows whole launches only"
                    .to_owned(),
            );
        }
        Summary { rows, notes }
    }
}

fn duration(nanoseconds: u128) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    match units.iter().find(|(size, _)| nanoseconds as f64 >= *size) {
        Some((size, unit)) => format!("{:.2} {unit}", nanoseconds as f64 / size),
        None => format!("{nanoseconds} ns"),
    }
}

/// A name cannot move the cursor, or start a line of its own.
fn visible(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

impl Summary {
    /// The table as text, from its heading on.
    pub(super) fn cells(&self) -> Vec<[String; 6]> {
        let heading = ["name", "kind", "count", "total", "median", "p99"].map(str::to_owned);
        let cells = |row: &SummaryRow| {
            let (name, kind) = match &row.event {
                Some((name, kind)) => (format!("  {}", visible(name)), kind.to_string()),
                None => (visible(&row.kernel), "launch".to_owned()),
            };
            let has_times = row.count > 0 && !matches!(row.event, Some((_, Kind::Mark)));
            let [total, median, p99] = [row.total, row.median.into(), row.p99.into()]
                .map(|time| if has_times { duration(time) } else { "-".to_owned() });
            [name, kind, row.count.to_string(), total, median, p99]
        };
        [heading].into_iter().chain(self.rows.iter().map(cells)).collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One very long symbol must not widen every line.
        const WIDEST: usize = 48;
        let lines = self.cells();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let [a, b, c, d, e, g] =
            std::array::from_fn(|column| width(column).unwrap_or(0).min(WIDEST));
        for [name, kind, count, total, median, p99] in
            lines.iter().filter(|_| !self.rows.is_empty())
        {
            writeln!(f, "{name:a$}  {kind:b$}  {count:>c$}  {total:>d$}  {median:>e$}  {p99:>g$}")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {}", visible(note)))
    }
}
