//! Perfetto's own format: a list of `TracePacket`s in protobuf, with a track for each lane.

use std::io::{self, Write};

use super::layout::{Item, Layout};
use crate::Payload;

/// The numbers of the fields that are used, from Perfetto's `.proto` files.
mod field {
    pub const PACKET: u64 = 1;

    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE: u64 = 10;
    pub const TRACK_EVENT: u64 = 11;
    pub const TRACK_DESCRIPTOR: u64 = 60;

    pub const UUID: u64 = 1;
    pub const TRACK_NAME: u64 = 2;
    pub const PARENT: u64 = 5;
    pub const CHILD_ORDERING: u64 = 11;
    pub const RANK: u64 = 12;

    pub const ANNOTATION: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const TRACK: u64 = 11;
    pub const EVENT_NAME: u64 = 23;

    pub const UNSIGNED: u64 = 3;
    pub const SIGNED: u64 = 4;
    pub const DOUBLE: u64 = 5;
    pub const STRING: u64 = 6;
    pub const ANNOTATION_NAME: u64 = 10;
}

const BEGIN: u64 = 1;
const END: u64 = 2;
const INSTANT: u64 = 3;
const BY_RANK: u64 = 3;
const ROOT: u64 = 1;

#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(&mut self, field: u64, value: u64) -> &mut Self {
        self.varint(field << 3).varint(value)
    }

    fn text(&mut self, field: u64, text: &str) -> &mut Self {
        self.varint(field << 3 | 2).varint(text.len() as u64).0.extend(text.as_bytes());
        self
    }

    fn nested(&mut self, field: u64, inside: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.varint(field << 3 | 2).0.len();
        let end = inside(self).0.len();
        // The length goes before the contents.
        self.varint((end - start) as u64);
        let length_bytes = self.0.len() - end;
        self.0[start..].rotate_right(length_bytes);
        self
    }

    fn packet(&mut self, inside: impl FnOnce(&mut Self) -> &mut Self) {
        self.nested(field::PACKET, |packet| inside(packet.number(field::SEQUENCE, 1)));
    }

    fn track(&mut self, uuid: u64, name: &str, parent: Option<u64>) {
        self.packet(|packet| {
            packet.nested(field::TRACK_DESCRIPTOR, |track| {
                track
                    .number(field::UUID, uuid)
                    .text(field::TRACK_NAME, name)
                    .number(field::RANK, uuid);
                parent.into_iter().for_each(|parent| _ = track.number(field::PARENT, parent));
                track.number(field::CHILD_ORDERING, BY_RANK)
            })
        });
    }

    fn event(
        &mut self,
        time: u64,
        track: u64,
        kind: u64,
        rest: impl FnOnce(&mut Self) -> &mut Self,
    ) {
        self.packet(|packet| {
            packet.number(field::TIMESTAMP, time).nested(field::TRACK_EVENT, |event| {
                rest(event.number(field::TYPE, kind).number(field::TRACK, track))
            })
        });
    }

    fn annotate(&mut self, name: &str, value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.nested(field::ANNOTATION, |annotation| {
            value(annotation.text(field::ANNOTATION_NAME, name))
        })
    }

    fn payload(&mut self, payload: Payload) -> &mut Self {
        match (payload.integer(), payload.float()) {
            (Some(negative @ ..0), _) => self.number(field::SIGNED, negative as u64),
            (_, Some(float)) => {
                self.varint(field::DOUBLE << 3 | 1).0.extend(float.to_le_bytes());
                self
            }
            _ => self.number(field::UNSIGNED, payload.bits()),
        }
    }

    fn describe(&mut self, item: Item<'_>) -> &mut Self {
        self.text(field::EVENT_NAME, item.name());
        let Some((warp, event)) = item.inside else {
            let shape = format!("grid {:?}, block {:?}", item.launch.grid, item.launch.block);
            return self.annotate("shape", |value| value.text(field::STRING, &shape));
        };
        for (name, payload) in [("payload", event.payload), ("end_payload", event.end_payload)] {
            payload
                .into_iter()
                .for_each(|payload| _ = self.annotate(name, |value| value.payload(payload)));
        }
        if event.is_open {
            self.annotate("end", |value| value.text(field::STRING, "not recorded"));
        }
        let axes =
            ["block_x", "block_y", "block_z"].into_iter().zip(warp.block).zip(item.launch.grid);
        for ((name, at), _) in axes.filter(|(_, size)| *size > 1) {
            self.annotate(name, |value| value.number(field::UNSIGNED, at.into()));
        }
        self
    }
}

pub(super) fn write(layout: &Layout<'_>, out: &mut impl Write) -> io::Result<()> {
    let (mut message, mut uuid) = (Message::default(), ROOT);
    message.track(ROOT, "kernels", None);
    for rows in layout.rows.chunk_by(|a, b| a.group == b.group) {
        uuid += 1;
        let group = uuid;
        message.track(group, &rows[0].group, Some(ROOT));
        for (row, lane) in rows.iter().flat_map(|row| row.lanes.iter().map(move |lane| (row, lane)))
        {
            uuid += 1;
            // Perfetto shows sibling tracks of one name as one.
            message.track(uuid, &row.label, Some(group));
            for &item in lane {
                let (start, end) = item.times();
                let [start, end] = [start, end].map(|time| time.saturating_sub(layout.origin));
                let kind = if item.is_mark() { INSTANT } else { BEGIN };
                message.event(start, uuid, kind, |event| event.describe(item));
                if kind == BEGIN {
                    message.event(end, uuid, END, |event| event);
                }
                out.write_all(&message.0)?;
                message.0.clear();
            }
        }
    }
    out.write_all(&message.0)
}
