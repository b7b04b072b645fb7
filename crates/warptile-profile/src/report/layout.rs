//! Where each launch and event goes on a timeline.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use warptile_iket::Kind;

use crate::{Event, Launch, Trace, Warp};

/// A launch, or an event with its warp.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub launch: &'a Launch,
    pub inside: Option<(&'a Warp, &'a Event)>,
}

impl<'a> Item<'a> {
    pub fn name(self) -> &'a str {
        self.inside.map_or(&self.launch.kernel, |(_, event)| &event.name)
    }

    pub fn times(self) -> (u64, u64) {
        self.inside
            .map_or((self.launch.start, self.launch.end), |(_, event)| (event.start, event.end))
    }

    pub fn is_mark(self) -> bool {
        self.inside.is_some_and(|(_, event)| event.kind == Kind::Mark)
    }
}

/// A GPU's launches, or one warp's place on an SM, which one block after another takes.
pub(super) struct Row<'a> {
    pub group: String,
    pub label: String,
    /// Each in order of time, with nothing that overlaps.
    pub lanes: Vec<Vec<Item<'a>>>,
}

pub(super) struct Layout<'a> {
    pub rows: Vec<Row<'a>>,
    /// When the first launch started.
    pub origin: u64,
}

/// Puts each item in the first lane that is free at its start, so a nested one is below its parent.
fn stack<T>(mut items: Vec<T>, times: impl Fn(&T) -> (u64, u64)) -> Vec<Vec<T>> {
    items.sort_by_key(|item| (times(item).0, Reverse(times(item).1)));
    let (mut lanes, mut busy, mut free) =
        (Vec::<Vec<T>>::new(), BinaryHeap::new(), BinaryHeap::new());
    for item in items {
        let (start, end) = times(&item);
        while let Some(&Reverse((_, lane))) =
            busy.peek().filter(|Reverse((until, _))| *until <= start)
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let Reverse(lane) = free.pop().unwrap_or(Reverse(lanes.len()));
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        lanes[lane].push(item);
        busy.push(Reverse((end, lane)));
    }
    lanes
}

impl<'a> Row<'a> {
    fn new(group: String, label: String, items: Vec<Item<'a>>) -> Row<'a> {
        let (marks, ranges) = items.into_iter().partition(|item| item.is_mark());
        let lanes = [ranges, marks].into_iter().flat_map(|items| stack(items, |item| item.times()));
        Row { group, label, lanes: lanes.collect() }
    }
}

impl<'a> Layout<'a> {
    pub fn of(trace: &'a Trace) -> Layout<'a> {
        let mut launches = BTreeMap::<u32, Vec<Item>>::new();
        let mut blocks = BTreeMap::<(u32, u32), Vec<_>>::new();
        for launch in &trace.launches {
            launches.entry(launch.gpu).or_default().push(Item { launch, inside: None });
            for warps in launch.warps.chunk_by(|a, b| (a.block, a.sm) == (b.block, b.sm)) {
                let widen = |(start, end): (u64, u64), warp: &Warp| {
                    (start.min(warp.start), end.max(warp.end))
                };
                let times = warps.iter().fold((u64::MAX, 0), widen);
                blocks.entry((launch.gpu, warps[0].sm)).or_default().push((launch, warps, times));
            }
        }
        let has_several_gpus = launches.len() > 1;
        let whole = |(gpu, items)| Row::new(format!("GPU {gpu}"), "launches".to_owned(), items);
        let mut rows: Vec<Row> = launches.into_iter().map(whole).collect();
        for ((gpu, sm), blocks) in blocks {
            let group =
                if has_several_gpus { format!("GPU {gpu} SM {sm}") } else { format!("SM {sm}") };
            let slots = stack(blocks, |(.., times)| *times);
            for (slot, blocks) in slots.iter().enumerate() {
                let mut by_index = BTreeMap::<u32, Vec<Item>>::new();
                for &(launch, warps, _) in blocks {
                    for warp in warps.iter().filter(|warp| !warp.events.is_empty()) {
                        let items = warp
                            .events
                            .iter()
                            .map(|event| Item { launch, inside: Some((warp, event)) });
                        by_index.entry(warp.index).or_default().extend(items);
                    }
                }
                let slot = if slots.len() > 1 { format!("slot {slot} ") } else { String::new() };
                let row =
                    |(index, items)| Row::new(group.clone(), format!("{slot}warp {index}"), items);
                rows.extend(by_index.into_iter().map(row));
            }
        }
        Layout { rows, origin: trace.launches.iter().map(|launch| launch.start).min().unwrap_or(0) }
    }
}
