//! Writing a capture file. `docs/profiling.md` gives the format, which every later release reads.

use std::io::{self, Write};

use super::{CELL_BYTES, Shape, TIME_BITS};
use crate::abi::number;
use crate::{PayloadType, Schema};

/// The bytes that a capture file starts with.
pub const MAGIC: &[u8] = b"warptile capture";
/// The version of the format, which follows [`MAGIC`].
pub const VERSION: u32 = 1;

/// The kind of a chunk that holds a launch.
pub const LAUNCH: u32 = 1;
/// The kind of a chunk that holds a note.
pub const NOTE: u32 = 2;

/// What was launched, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    kernel: String,
    numbers: [u32; 7],
}

impl Origin {
    /// A launch of `kernel` on the GPU that has the number `gpu`.
    pub fn new(kernel: &str, gpu: u32, grid: [u32; 3], block: [u32; 3]) -> Origin {
        let numbers = [gpu, grid[0], grid[1], grid[2], block[0], block[1], block[2]];
        Origin { kernel: kernel.to_owned(), numbers }
    }

    /// The kernel's symbol.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }
}

/// Writes a capture file. Each chunk is flushed, so a process that is killed leaves what it had.
#[derive(Debug)]
pub struct Writer<W>(W);

#[derive(Default)]
struct Chunk(Vec<u8>);

impl Chunk {
    fn words(&mut self, words: &[u32]) {
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    fn text(&mut self, text: &str) {
        self.words(&[text.len() as u32]);
        self.0.extend(text.bytes());
    }

    fn warps(&mut self, shape: Shape, buffer: &[u8]) {
        let (cells, warps) = (buffer.as_chunks::<CELL_BYTES>().0, shape.row_bytes() / CELL_BYTES);
        let mut records = Vec::new();
        for warp in 0..warps {
            let cell = |row: usize| cells[row * warps + warp];
            let field = |row, at, bytes| number(&cell(row), at, bytes).unwrap_or(0);
            let (start, [with_lane_0, without]) = (field(1, 0, 8), shape.kept(&cell(0)));
            let is_mixed = !with_lane_0.is_empty() && !without.is_empty();
            records.clear();
            records.extend(with_lane_0.chain(without).map(cell));
            if is_mixed {
                // The others wait after they read the timer, so within a tick lane 0 came first.
                records.sort_by_key(|record| {
                    number(record, 0, 8).map(|head| head.wrapping_sub(start) << (64 - TIME_BITS))
                });
            }
            self.words(&[records.len() as u32]);
            let head = [
                field(0, 8, 8).saturating_add(field(0, 0, 8)),
                field(1, 8, 8),
                start,
                field(2, 0, 4),
            ];
            self.0.extend(head.iter().flat_map(|word| word.to_le_bytes()));
            self.0.extend(records.as_flattened());
        }
    }

    fn launch(origin: &Origin, times: [u64; 2], schema: Option<&Schema>) -> Chunk {
        let (mut chunk, events) = (Chunk::default(), schema.map_or(&[][..], Schema::events));
        chunk.text(&origin.kernel);
        chunk.words(&origin.numbers);
        chunk.0.extend(times.iter().flat_map(|time| time.to_le_bytes()));
        chunk.words(&[events.len() as u32]);
        for event in events {
            chunk.words(&[event.id, event.kind as u32, event.payload.map_or(0, PayloadType::code)]);
            chunk.text(&event.name);
        }
        chunk
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file.
    pub fn new(mut out: W) -> io::Result<Writer<W>> {
        out.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat())?;
        Ok(Writer(out))
    }

    /// Adds a launch of which only the global timer before and after is known.
    pub fn whole_launch(&mut self, origin: &Origin, times: [u64; 2]) -> io::Result<()> {
        self.chunk(LAUNCH, Chunk::launch(origin, times, None))
    }

    /// Adds a launch that recorded events. `buffer` holds [`Shape::used_bytes`], or more.
    pub fn launch(
        &mut self,
        origin: &Origin,
        schema: &Schema,
        shape: Shape,
        buffer: &[u8],
    ) -> io::Result<()> {
        if buffer.get(..shape.row_bytes()).is_none_or(|row| shape.used_bytes(row) > buffer.len()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the buffer is cut short"));
        }
        let mut chunk = Chunk::launch(origin, [0; 2], Some(schema));
        chunk.warps(shape, buffer);
        self.chunk(LAUNCH, chunk)
    }

    /// Adds something that a reader of the trace should know.
    pub fn note(&mut self, text: &str) -> io::Result<()> {
        self.chunk(NOTE, Chunk(text.into()))
    }

    fn chunk(&mut self, kind: u32, Chunk(body): Chunk) -> io::Result<()> {
        self.0
            .write_all(&[&kind.to_le_bytes()[..], &(body.len() as u64).to_le_bytes()].concat())?;
        self.0.write_all(&body)?;
        self.0.flush()
    }
}
