//! Reading the JSON that `run-iket` writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use warptile_iket::{Kind, Payload, PayloadType};

use super::{Event, Launch, Trace, Warp};

const PUSH_POP: u32 = 2;

/// An empty list may be left out, or be `null`.
type List<T> = Option<Vec<T>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    string_table: List<String>,
    location_table: List<Location>,
    launches: List<Launched>,
    graph_launches: Option<BTreeMap<String, Vec<Launched>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    sm_id: u32,
    cta_id: [u32; 3],
    warp_id: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Launched {
    kernel_name: String,
    context_id: Option<u32>,
    grid_dim_x: u32,
    grid_dim_y: u32,
    grid_dim_z: u32,
    block_dim_x: u32,
    block_dim_y: u32,
    block_dim_z: u32,
    ranges: List<Range>,
    markers: List<Marker>,
    warp_lifetimes: List<Lifetime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Range {
    range_name_idx: usize,
    range_type: u32,
    start_ts: u64,
    end_ts: u64,
    warp_loc_idxs: Vec<usize>,
    internal_events: List<Endpoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    payload_type: Option<u32>,
    payload_val: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marker {
    marker_name_idx: usize,
    timestamp: u64,
    loc_idx: usize,
    payload_type: Option<u32>,
    payload_val: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lifetime {
    start_ts: u64,
    end_ts: u64,
    loc_idx: usize,
}

pub(super) fn read(json: &[u8]) -> Result<Trace, String> {
    let file: File = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    if file.launches.is_none() && file.graph_launches.is_none() && file.string_table.is_none() {
        return Err("it has no `launches`, as run-iket's `.trace.json` has".to_owned());
    }
    let names: Vec<Arc<str>> = file.string_table.into_iter().flatten().map(Arc::from).collect();
    let (places, mut trace) = (file.location_table.unwrap_or_default(), Trace::default());
    let in_graphs = file.graph_launches.into_iter().flatten().flat_map(|(_, launches)| launches);
    let mut timeless = 0;
    for (number, launched) in file.launches.into_iter().flatten().chain(in_graphs).enumerate() {
        let launch = convert(launched, &names, &places);
        match launch.map_err(|reason| format!("in launch {number}, {reason}"))? {
            launch if launch.warps.is_empty() => timeless += 1,
            launch => trace.launches.push(launch),
        }
    }
    trace.notes.extend(
        (timeless > 0).then(|| format!("launches that run-iket gave no times for: {timeless}")),
    );
    Ok(trace)
}

fn payload(code: Option<u32>, bits: Option<u64>) -> Result<Option<Payload>, String> {
    let Some(code) = code.filter(|code| *code != 0) else { return Ok(None) };
    let ty =
        PayloadType::from_code(code).ok_or_else(|| format!("payload type {code} is not known"))?;
    Ok(Some(Payload::new(ty, bits.unwrap_or(0))))
}

fn convert(launched: Launched, names: &[Arc<str>], places: &[Location]) -> Result<Launch, String> {
    let name = |at: usize| {
        names.get(at).cloned().ok_or_else(|| format!("`stringTable` has no entry {at}"))
    };
    let mut warps = BTreeMap::<usize, Warp>::new();
    let mut add = |at: usize, [start, end]: [u64; 2], event: Option<Event>| {
        let place = places.get(at).ok_or_else(|| format!("`locationTable` has no entry {at}"))?;
        if end < start {
            return Err(format!("something ends at {end}, before it starts at {start}"));
        }
        let (sm, block, index) = (place.sm_id, place.cta_id, place.warp_id);
        let warp =
            warps.entry(at).or_insert(Warp { sm, block, index, start, end, ..Warp::default() });
        warp.events.extend(event);
        Ok(())
    };
    for Lifetime { start_ts, end_ts, loc_idx } in launched.warp_lifetimes.into_iter().flatten() {
        add(loc_idx, [start_ts, end_ts.max(start_ts)], None)?;
    }
    for range in launched.ranges.into_iter().flatten() {
        let carried = |at: usize| {
            let end = range.internal_events.as_ref().and_then(|ends| ends.get(at));
            end.map_or(Ok(None), |end| payload(end.payload_type, end.payload_val))
        };
        let event = Event {
            name: name(range.range_name_idx)?,
            kind: if range.range_type == PUSH_POP { Kind::Stack } else { Kind::Token },
            start: range.start_ts,
            end: range.end_ts,
            payload: carried(0)?,
            end_payload: carried(1)?,
            is_open: false,
        };
        let place = range.warp_loc_idxs.first().ok_or("a range has no `warpLocIdxs`")?;
        add(*place, [event.start, event.end], Some(event))?;
    }
    for marker in launched.markers.into_iter().flatten() {
        let (name, start, end) =
            (name(marker.marker_name_idx)?, marker.timestamp, marker.timestamp);
        let payload = payload(marker.payload_type, marker.payload_val)?;
        let event = Event {
            name,
            kind: Kind::Mark,
            start,
            end,
            payload,
            end_payload: None,
            is_open: false,
        };
        add(marker.loc_idx, [start, end], Some(event))?;
    }
    let mut launch = Launch {
        kernel: launched.kernel_name,
        gpu: launched.context_id.unwrap_or(0).saturating_sub(1),
        grid: [launched.grid_dim_x, launched.grid_dim_y, launched.grid_dim_z],
        block: [launched.block_dim_x, launched.block_dim_y, launched.block_dim_z],
        start: 0,
        end: 0,
        warps: warps.into_values().collect(),
    };
    launch.settle();
    Ok(launch)
}
