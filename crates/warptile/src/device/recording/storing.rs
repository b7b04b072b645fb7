//! The thread that reads each launch's buffer back and writes it out, so that no launch waits.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use warptile_driver::{Access, Buffer, Stream};
use warptile_iket::Schema;
use warptile_iket::capture::{Limits, Origin, Shape, Writer};

use super::RecordingError;
use crate::device::cuda::lock;

/// Past either of these, a launch waits for earlier ones to be stored.
const MAX_WAITING: usize = 4096;
const SHARE_OF_GPU_MEMORY: u64 = 8;

/// What a launch's buffer holds.
pub(super) struct Contents {
    pub origin: Origin,
    /// With none, it holds the times before and after the launch.
    pub events: Option<(Arc<Schema>, Shape)>,
}

impl Contents {
    pub fn bytes(&self) -> usize {
        self.events.as_ref().map_or(16, |(_, shape)| shape.bytes())
    }
}

enum Message {
    Store(Arc<Contents>, Lease),
    /// It is dropped when all before it are written.
    Flush(Passed),
    Stop,
}

/// Ends a wait when it is dropped.
struct Passed(Arc<OnceLock<()>>);

impl Drop for Passed {
    fn drop(&mut self) {
        _ = self.0.set(());
    }
}

pub(in crate::device) struct Recorder {
    pub(super) limits: Limits,
    is_live: AtomicBool,
    messages: SyncSender<Message>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    pool: Mutex<Pool>,
    returned: Condvar,
    failure: OnceLock<RecordingError>,
}

#[derive(Default)]
struct Pool {
    free: Vec<Buffer>,
    lent_bytes: usize,
}

/// A buffer that goes back to the pool.
pub(super) struct Lease {
    pub buffer: Buffer,
    shared: Arc<Shared>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = lock(&self.shared.pool);
        pool.lent_bytes -= self.buffer.len();
        pool.free.push(self.buffer.clone());
        self.shared.returned.notify_all();
    }
}

impl Recorder {
    /// A failure is kept for the next launch or flush.
    pub(super) fn start(out: io::Result<Box<dyn Write + Send>>, limits: Limits) -> Arc<Recorder> {
        let ((messages, inbox), shared) = (sync_channel(MAX_WAITING), Arc::<Shared>::default());
        let started = out.and_then(Writer::new).and_then(|writer| {
            let storer =
                Storer { writer, shared: shared.clone(), streams: Vec::new(), bytes: Vec::new() };
            std::thread::Builder::new()
                .name("warptile capture".to_owned())
                .spawn(|| storer.run(inbox))
        });
        started.err().into_iter().for_each(|error| _ = shared.failure.set(error.into()));
        Arc::new(Recorder { limits, is_live: AtomicBool::new(true), messages, shared })
    }

    pub fn is_live(&self) -> bool {
        self.is_live.load(Ordering::Relaxed)
    }

    pub(super) fn check(&self) -> Result<(), RecordingError> {
        self.shared.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn lease(&self, stream: &Stream, bytes: usize) -> crate::Result<Lease> {
        let budget = (stream.context().device().memory / SHARE_OF_GPU_MEMORY) as usize;
        let is_full = |pool: &mut Pool| pool.lent_bytes > 0 && pool.lent_bytes + bytes > budget;
        let waited = self.shared.returned.wait_while(lock(&self.shared.pool), is_full);
        let mut pool = waited.unwrap_or_else(PoisonError::into_inner);
        let fits = |buffer: &Buffer| {
            buffer.len() == bytes && buffer.stream().context() == stream.context()
        };
        let buffer = match pool.free.iter().rposition(fits) {
            Some(at) => pool.free.swap_remove(at),
            None => {
                if pool.free.iter().map(Buffer::len).sum::<usize>() + pool.lent_bytes + bytes
                    > budget
                {
                    pool.free.clear();
                }
                Buffer::new(stream, bytes)?
            }
        };
        pool.lent_bytes += bytes;
        Ok(Lease { buffer, shared: self.shared.clone() })
    }

    /// Stores `lease` once the work that has been queued on it is done.
    pub(super) fn store(&self, contents: Arc<Contents>, lease: Lease) {
        _ = self.messages.send(Message::Store(contents, lease));
    }

    pub(super) fn flush(&self) -> Result<(), RecordingError> {
        let passed = Arc::new(OnceLock::new());
        drop(self.messages.send(Message::Flush(Passed(passed.clone()))));
        passed.wait();
        self.check()
    }

    pub(super) fn stop(&self) {
        self.is_live.store(false, Ordering::Relaxed);
        _ = self.messages.send(Message::Stop);
        _ = self.flush();
        lock(&self.shared.pool).free.clear();
    }
}

struct Storer {
    writer: Writer<Box<dyn Write + Send>>,
    shared: Arc<Shared>,
    /// One for each GPU.
    streams: Vec<Stream>,
    bytes: Vec<u8>,
}

impl Storer {
    fn run(mut self, inbox: Receiver<Message>) {
        for message in &inbox {
            match message {
                Message::Store(contents, lease) if self.shared.failure.get().is_none() => {
                    let failure = self.store(&contents, &lease.buffer).err();
                    failure.into_iter().for_each(|error| _ = self.shared.failure.set(error.into()));
                }
                Message::Store(..) => {}
                Message::Flush(end) => drop(end),
                Message::Stop => break,
            }
        }
        // The file is closed before whoever waits for the stop goes on.
        drop(self);
    }

    fn store(&mut self, contents: &Contents, buffer: &Buffer) -> io::Result<()> {
        let Contents { origin, events } = contents;
        match (self.read(events.as_ref().map(|(_, shape)| *shape), buffer), events) {
            (Err(error), _) => {
                self.writer.note(&format!("a launch of `{}` was lost: {error}", origin.kernel()))
            }
            (Ok(()), Some((schema, shape))) => {
                self.writer.launch(origin, schema, *shape, &self.bytes)
            }
            (Ok(()), None) => {
                let times = self.bytes.as_chunks().0;
                self.writer.whole_launch(origin, [times[0], times[1]].map(u64::from_le_bytes))
            }
        }
    }

    fn read(
        &mut self,
        shape: Option<Shape>,
        buffer: &Buffer,
    ) -> Result<(), warptile_driver::Error> {
        let context = buffer.stream().context();
        let stream = match self.streams.iter().position(|stream| stream.context() == context) {
            Some(at) => &self.streams[at],
            None => {
                context.relax_capture_mode()?;
                self.streams.push_mut(Stream::new(context)?)
            }
        };
        let mut read = |length: usize| {
            if self.bytes.len() < length {
                self.bytes = vec![0; length];
            }
            stream.read(buffer, 0, &mut self.bytes[..length])?;
            Ok::<_, warptile_driver::Error>(
                shape.map(|shape| shape.used_bytes(&self.bytes[..shape.row_bytes()])),
            )
        };
        read(shape.map_or(buffer.len(), Shape::row_bytes))?.map(read).transpose()?;
        // Otherwise its next launch would wait for whatever this thread is reading by then.
        buffer.stream().prepare(buffer, Access::Write)
    }
}
