//! What a patched site writes.

use super::number;
use super::schema::POP;
use crate::{Error, Mode, Payload, Schema};

/// One event of one warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The GPU's global timer, in nanoseconds.
    pub time: u64,
    /// The event's ID, or `None` for a pop.
    pub id: Option<u32>,
    /// What it carries.
    pub payload: Option<Payload>,
}

impl Schema {
    /// Decodes one warp's records, which lie end to end. Each is a head, and its payload if it has one.
    ///
    /// A record holds 32 bits of the time, which wrap every 4.3 seconds. Each is taken to be the
    /// first such time from the one before, and the first from `start`.
    pub fn decode(&self, bytes: &[u8], start: u64) -> Result<Vec<Record>, Error> {
        const ID_BITS: u64 = 31;
        let (mut records, mut offset, mut time) = (Vec::new(), 0, start & !ID_BITS);
        while offset < bytes.len() {
            let cut = || Error::Record { offset, reason: "is cut short".to_owned() };
            let field = |at, length| number(bytes, offset + at, length).ok_or_else(cut);
            let head = field(0, self.mode.head_bytes())?;
            let (low, id) = match self.mode {
                Mode::Native => ((head & !ID_BITS) as u32, (head & ID_BITS) as u32),
                Mode::Extended => (head as u32, (head >> 32) as u32),
            };
            let (id, mut length) = (Some(id).filter(|id| *id != POP), self.mode.head_bytes());
            let unknown = |id| Error::Record { offset, reason: format!("has the unknown ID {id}") };
            let event = id.map(|id| self.event(id).ok_or_else(|| unknown(id))).transpose()?;
            let mut payload = None;
            if let Some(ty) = event.and_then(|event| event.payload) {
                let (at, width) = (self.mode.payload_offset(ty), ty.register_bits() as usize / 8);
                payload = Some(Payload::new(ty, field(at, width)?));
                length = (at + width).next_power_of_two();
            }
            time = time.wrapping_add(low.wrapping_sub(time as u32).into());
            records.push(Record { time, id, payload });
            offset += length;
        }
        Ok(records)
    }
}
