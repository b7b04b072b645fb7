//! The timeline: one page, with its script and its data inside.

use std::io::{self, Write};

use serde::Serialize;
use warptile_iket::Payload;

use super::layout::{Item, Layout};
use super::{Numbering, Summary};

const PAGE: &str = include_str!("timeline.html");
const SCRIPT: &str = include_str!("timeline.js");

#[derive(Serialize)]
struct Data<'a> {
    version: u32,
    rows: Vec<Row<'a>>,
    /// Each name, and whether it is a mark's.
    names: Vec<(&'a str, bool)>,
    /// A kernel, and where in the grid something ran.
    owners: Vec<(usize, String)>,
    details: Vec<String>,
    table: Vec<[String; 6]>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Row<'a> {
    group: &'a str,
    label: &'a str,
    /// Five numbers an item: the time since the last one's end, its length, name, owner and detail.
    lanes: Vec<Vec<u64>>,
}

fn detail((payload, end_payload, is_open): (Option<Payload>, Option<Payload>, bool)) -> String {
    let line = |what: &str, payload: Payload| format!("{what} {payload} ({})", payload.ty());
    let lines = [
        payload.map(|payload| line("payload", payload)),
        end_payload.map(|payload| line("end payload", payload)),
        is_open.then(|| "no end was recorded".to_owned()),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn owner(item: Item<'_>) -> String {
    match item.inside {
        Some((warp, _)) => {
            let dropped = if warp.dropped > 0 {
                format!(", {} events dropped", warp.dropped)
            } else {
                String::new()
            };
            format!("block {:?}, warp {}{dropped}", warp.block, warp.index)
        }
        None => format!("grid {:?}, block {:?}", item.launch.grid, item.launch.block),
    }
}

pub(super) fn write(
    layout: &Layout<'_>,
    summary: &Summary,
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut names, mut details, mut owners) = (Numbering::new(), Numbering::new(), Vec::new());
    let mut rows = Vec::new();
    for row in &layout.rows {
        let mut lanes = Vec::new();
        for items in &row.lanes {
            let (lane, mut last) =
                (lanes.push_mut(Vec::with_capacity(items.len() * 5)), layout.origin);
            let warp_of = |item: &Item| item.inside.map(|(warp, _)| std::ptr::from_ref(warp));
            for items in items.chunk_by(|a, b| a.inside.is_some() && warp_of(a) == warp_of(b)) {
                owners.push((names.number((&*items[0].launch.kernel, false)), owner(items[0])));
                for item in items {
                    let (start, end) = item.times();
                    let carried = item
                        .inside
                        .map(|(_, event)| (event.payload, event.end_payload, event.is_open));
                    let name = names.number((item.name(), item.is_mark()));
                    let indices =
                        [name, owners.len() - 1, details.number(carried.unwrap_or_default())];
                    lane.extend([start.saturating_sub(last), end.saturating_sub(start)]);
                    lane.extend(indices.map(|index| index as u64));
                    last = end;
                }
            }
        }
        rows.push(Row { group: &row.group, label: &row.label, lanes });
    }
    let details = details.all.into_iter().map(detail).collect();
    let (table, notes) = (summary.cells(), &summary.notes);
    let data = Data { version: 1, rows, names: names.all, owners, details, table, notes };
    // Only `<` can end a script, and in JSON it is always inside a string.
    let json = serde_json::to_string(&data)?.replace('<', "\\u003c");
    write!(
        out,
        "{PAGE}<script id=\"data\" type=\"application/json\">{json}</script>\n<script>\n{SCRIPT}</script>\n"
    )
}
