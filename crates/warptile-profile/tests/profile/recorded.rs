//! Capture files, made from buffers that are filled as a kernel would fill them.

use warptile_iket::capture::{Limits, Origin, Shape, Writer};
use warptile_iket::{Kind, PayloadType, SchemaBuilder};

pub const STEP: u64 = 1;
pub const WAIT: u64 = 2;
pub const TICK: u64 = 3;
pub const END: u64 = 1 << 15;
pub const POP: u64 = 31 | END;

/// A record's time, tag and payload.
pub type Record = (u64, u64, u64);

/// One launch of blocks of one warp. Warp `n` runs on SM `n % 132`, for 1000 ns past its last event.
pub fn capture(mark: &str, start: u64, capacity: u64, warps: &[Vec<Record>]) -> Vec<u8> {
    let (mut events, mut limits) = (SchemaBuilder::default(), Limits::default());
    events.declare("step", Kind::Stack, Some(PayloadType::I32)).unwrap();
    events.declare("wait", Kind::Token, None).unwrap();
    events.declare(mark, Kind::Mark, Some(PayloadType::U64)).unwrap();
    limits.events_per_warp = capacity;
    let (grid, block) = ([warps.len() as u32, 1, 1], [32, 1, 1]);
    let shape = Shape::new(grid, block, limits).unwrap();
    let mut cells = vec![[0xDEAD_u64; 2]; shape.bytes() / 16];
    for (warp, records) in warps.iter().enumerate() {
        let end = records.last().map_or(start, |(time, ..)| *time) + 1000;
        let head = [[0, records.len() as u64], [start, end], [warp as u64 % 132, 0]];
        let body =
            records.iter().map(|(time, tag, payload)| [(time % (1 << 48)) | (tag << 48), *payload]);
        let column = cells[warp..].iter_mut().step_by(warps.len());
        column
            .zip(head.into_iter().chain(body.take(capacity as usize)))
            .for_each(|(cell, contents)| *cell = contents);
    }
    let buffer: Vec<u8> = cells.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut file = Vec::new();
    let origin = Origin::new("kernel", 0, grid, block);
    Writer::new(&mut file).unwrap().launch(&origin, &events.finish(), shape, &buffer).unwrap();
    file
}
