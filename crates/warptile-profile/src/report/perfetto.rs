//! Perfetto's own format: a list of `TracePacket`s in protobuf, with a track for each lane.
//!
//! The messages have Perfetto's names and field numbers, and only the fields that are used.

use std::io::{self, Write};

use prost::{Message, Oneof};
use warptile_iket::Payload;

use super::layout::{Item, Layout};

/// The values of [`TrackEvent::kind`].
const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const INSTANT: i32 = 3;

/// The value of [`TrackDescriptor::child_ordering`] that sorts children by their rank.
const BY_RANK: i32 = 3;
const ROOT_TRACK: u64 = 1;

/// Traces can be joined end to end, so each packet is written as a trace of its own.
#[derive(Message)]
struct Trace {
    #[prost(message, required, tag = "1")]
    packet: TracePacket,
}

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, optional, tag = "5")]
    parent_uuid: Option<u64>,
    #[prost(int32, tag = "11")]
    child_ordering: i32,
    #[prost(int32, tag = "12")]
    sibling_order_rank: i32,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, tag = "23")]
    name: String,
}

#[derive(Message)]
struct DebugAnnotation {
    #[prost(oneof = "Value", tags = "3, 4, 5, 6")]
    value: Option<Value>,
    #[prost(string, tag = "10")]
    name: String,
}

#[derive(Oneof)]
enum Value {
    #[prost(uint64, tag = "3")]
    Unsigned(u64),
    #[prost(int64, tag = "4")]
    Signed(i64),
    #[prost(double, tag = "5")]
    Double(f64),
    #[prost(string, tag = "6")]
    Text(String),
}

impl From<Payload> for Value {
    fn from(payload: Payload) -> Value {
        match (payload.integer(), payload.float()) {
            (Some(negative @ ..0), _) => Value::Signed(negative as i64),
            (_, Some(float)) => Value::Double(float),
            _ => Value::Unsigned(payload.bits()),
        }
    }
}

fn annotations(item: Item<'_>) -> Vec<DebugAnnotation> {
    let named = |name: &str, value| DebugAnnotation { name: name.to_owned(), value: Some(value) };
    let Some((warp, event)) = item.inside else {
        let shape = format!("grid {:?}, block {:?}", item.launch.grid, item.launch.block);
        return vec![named("shape", Value::Text(shape))];
    };
    let mut all = Vec::new();
    all.extend(event.payload.map(|payload| named("payload", payload.into())));
    all.extend(event.end_payload.map(|payload| named("end_payload", payload.into())));
    all.extend(event.is_open.then(|| named("end", Value::Text("not recorded".to_owned()))));
    let axes = ["block_x", "block_y", "block_z"].into_iter().zip(warp.block).zip(item.launch.grid);
    for ((name, at), _) in axes.filter(|(_, size)| *size > 1) {
        all.push(named(name, Value::Unsigned(at.into())));
    }
    all
}

struct Packets<'a, W>(&'a mut W);

impl<W: Write> Packets<'_, W> {
    fn write(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: 1, ..packet };
        self.0.write_all(&Trace { packet }.encode_to_vec())
    }

    fn track(&mut self, uuid: u64, name: &str, parent_uuid: Option<u64>) -> io::Result<()> {
        let (name, child_ordering, sibling_order_rank) = (name.to_owned(), BY_RANK, uuid as i32);
        let track = TrackDescriptor { uuid, name, parent_uuid, child_ordering, sibling_order_rank };
        self.write(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    fn event(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        let (timestamp, track_event) = (Some(time), Some(event));
        self.write(TracePacket { timestamp, track_event, ..TracePacket::default() })
    }

    fn item(&mut self, item: Item<'_>, track_uuid: u64, origin: u64) -> io::Result<()> {
        let (start, end) = item.times();
        let kind = if item.is_mark() { INSTANT } else { SLICE_BEGIN };
        let (name, debug_annotations) = (item.name().to_owned(), annotations(item));
        let first = TrackEvent { debug_annotations, kind, track_uuid, name };
        self.event(start.saturating_sub(origin), first)?;
        if item.is_mark() {
            return Ok(());
        }
        let last = TrackEvent { kind: SLICE_END, track_uuid, ..TrackEvent::default() };
        self.event(end.saturating_sub(origin), last)
    }
}

pub(super) fn write(layout: &Layout<'_>, out: &mut impl Write) -> io::Result<()> {
    let (mut packets, mut uuid) = (Packets(out), ROOT_TRACK);
    packets.track(ROOT_TRACK, "kernels", None)?;
    for rows in layout.rows.chunk_by(|a, b| a.group == b.group) {
        uuid += 1;
        let group = uuid;
        packets.track(group, &rows[0].group, Some(ROOT_TRACK))?;
        for (row, lane) in rows.iter().flat_map(|row| row.lanes.iter().map(move |lane| (row, lane)))
        {
            uuid += 1;
            // Perfetto shows sibling tracks of one name as one.
            packets.track(uuid, &row.label, Some(group))?;
            lane.iter().try_for_each(|item| packets.item(*item, uuid, layout.origin))?;
        }
    }
    Ok(())
}
