//! Reading a capture file, and pairing the ends of its ranges.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use byteorder::{LE, ReadBytesExt};
use warptile_iket::Site;
use warptile_iket::capture::{ENDS, LAUNCH, MAGIC, NOTE, TIME_BITS, VERSION};
use warptile_iket::{Kind, Payload, PayloadType};

use super::{Event, Launch, Trace, TraceError, Warp};

const KINDS: [Kind; 3] = [Kind::Mark, Kind::Token, Kind::Stack];

type Declared = HashMap<u32, (Arc<str>, Kind, Option<PayloadType>)>;

/// The ranges that have not ended, as places among a warp's events, by the ID that ends them.
type OpenRanges = HashMap<u32, Vec<usize>>;

pub(super) fn read(name: &str, file: &[u8]) -> Result<Trace, TraceError> {
    let damaged = |reason| TraceError::Damaged { name: name.to_owned(), reason };
    let (mut trace, mut rest) = (Trace::default(), &file[MAGIC.len()..]);
    match rest.read_u32::<LE>() {
        Ok(VERSION) => {}
        Ok(found) if found > VERSION => {
            return Err(TraceError::TooNew { name: name.to_owned(), found });
        }
        _ => return Err(damaged("it has no version".to_owned())),
    }
    while !rest.is_empty() {
        let at = file.len() - rest.len();
        let Ok((kind, mut body)) = chunk(&mut rest) else {
            let lost = file.len() - at;
            trace.notes.push(format!(
                "{name} is cut short, as when a program is killed: its last {lost} bytes were left out"
            ));
            break;
        };
        let outcome = match kind {
            LAUNCH => launch(&mut body).map(|launch| trace.launches.push(launch)),
            NOTE => body.read_to_string(trace.notes.push_mut(String::new())).map(drop),
            _ => Err(invalid(format!("its kind, {kind}, is not known"))),
        };
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                damaged(format!("the chunk at byte {at} ends too soon"))
            }
            _ => damaged(format!("in the chunk at byte {at}, {error}")),
        })?;
    }
    Ok(trace)
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

fn take<'a>(rest: &mut &'a [u8], length: u64) -> io::Result<&'a [u8]> {
    let taken = usize::try_from(length).ok().and_then(|length| rest.split_off(..length));
    taken.ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn chunk<'a>(rest: &mut &'a [u8]) -> io::Result<(u32, &'a [u8])> {
    let (kind, length) = (rest.read_u32::<LE>()?, rest.read_u64::<LE>()?);
    Ok((kind, take(rest, length)?))
}

fn words<const N: usize>(rest: &mut &[u8]) -> io::Result<[u32; N]> {
    let mut words = [0; N];
    rest.read_u32_into::<LE>(&mut words).map(|()| words)
}

fn cell(rest: &mut &[u8]) -> io::Result<[u64; 2]> {
    Ok([rest.read_u64::<LE>()?, rest.read_u64::<LE>()?])
}

fn text(rest: &mut &[u8]) -> io::Result<String> {
    let [length] = words(rest)?;
    io::read_to_string(take(rest, length.into())?)
}

fn launch(rest: &mut &[u8]) -> io::Result<Launch> {
    let (kernel, [gpu], grid, block) = (text(rest)?, words(rest)?, words(rest)?, words(rest)?);
    let ([start, end], [count]) = (cell(rest)?, words(rest)?);
    let mut declared = Declared::new();
    for _ in 0..count {
        let ([id, kind, payload], name) = (words(rest)?, text(rest)?);
        let ty = PayloadType::from_code(payload);
        let kind = KINDS.get(kind as usize).filter(|_| ty.is_some() || payload == 0);
        let kind = kind.ok_or_else(|| invalid(format!("{name:?} has an unknown kind or type")))?;
        declared.insert(id, (name.into(), *kind, ty));
    }
    let size = |shape: [u32; 3]| shape.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    let (per_block, [width, height, _]) = (size(block).div_ceil(32), grid.map(u64::from));
    let mut warps = Vec::new();
    for number in 0..if count == 0 { 0 } else { size(grid).saturating_mul(per_block) } {
        let (flat, index) = (number / per_block, (number % per_block) as u32);
        let block =
            [flat % width, flat / width % height, flat / width / height].map(|at| at as u32);
        warps.push(Warp { block, index, ..warp(rest, &declared)? });
    }
    if !rest.is_empty() {
        return Err(invalid(format!("{} bytes follow the last warp", rest.len())));
    }
    let mut launch = Launch { kernel, gpu, grid, block, start, end, warps };
    launch.settle();
    Ok(launch)
}

fn warp(rest: &mut &[u8], declared: &Declared) -> io::Result<Warp> {
    let ([kept], [total, end], [start, sm]) = (words(rest)?, cell(rest)?, cell(rest)?);
    let dropped = total.checked_sub(kept.into());
    let dropped =
        dropped.ok_or_else(|| invalid(format!("a warp keeps {kept} of {total} events")))?;
    let mut warp = Warp { sm: sm as u32, start, end, dropped, ..Warp::default() };
    let (mut open, mut time) = (OpenRanges::new(), start);
    for _ in 0..kept {
        let [head, bits] = cell(rest)?;
        // The difference is right across a wrap. Lanes that diverge may be a tick out of order.
        let step = (head.wrapping_sub(time) << (64 - TIME_BITS)).cast_signed() >> (64 - TIME_BITS);
        time = time.saturating_add(step.max(0) as u64);
        let tag = (head >> TIME_BITS) as u32;
        let (id, event) = (tag & !ENDS, declared.get(&(tag & !ENDS)));
        let payload = event.and_then(|(.., ty)| Some(Payload::new((*ty)?, bits)));
        match event {
            Some((name, kind, _)) if tag & ENDS == 0 => {
                let (name, kind, is_open) = (name.clone(), *kind, *kind != Kind::Mark);
                if is_open {
                    let closer = if kind == Kind::Stack { Site::POP.id() } else { id };
                    open.entry(closer).or_default().push(warp.events.len());
                }
                let (start, end) = (time, time);
                warp.events.push(Event {
                    name,
                    kind,
                    start,
                    end,
                    payload,
                    end_payload: None,
                    is_open,
                });
            }
            None if id != Site::POP.id() => {
                return Err(invalid(format!("a record has the unknown ID {id}")));
            }
            _ => match open.get_mut(&id).and_then(Vec::pop).map(|at| &mut warp.events[at]) {
                Some(range) => {
                    (range.end, range.end_payload, range.is_open) = (time, payload, false)
                }
                None => warp.unmatched += 1,
            },
        }
    }
    // Once the buffer is full, nothing is known of when a range ended.
    let last_seen = if dropped > 0 { time } else { end.max(time) };
    open.values().flatten().for_each(|at| warp.events[*at].end = last_seen);
    Ok(warp)
}
