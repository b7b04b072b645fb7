//! The mock's state: handles, memory, and a queue of work for each stream.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};

pub type Work = Arc<dyn Fn(&mut State) + Send + Sync>;
pub type Outcome<T = ()> = Result<T, u32>;

/// Larger allocations get an address and no storage.
const STORED_BYTES: usize = 1 << 20;
/// A handle is a multiple of this. Functions and addresses lie between.
const SPACING: usize = 1 << 40;

#[derive(Default)]
pub struct Queue {
    work: VecDeque<Work>,
    done: usize,
    pub capture: Option<Vec<Work>>,
    pub is_spoilt: bool,
}

pub struct Kernel {
    pub name: String,
    /// The size of each parameter. A real cubin's are not known.
    pub params: Option<Vec<usize>>,
    pub target: i32,
    pub attributes: BTreeMap<u32, i32>,
}

pub struct State {
    pub log: String,
    pub failures: BTreeMap<String, u32>,
    /// The status of each context that a kernel has faulted.
    pub faults: BTreeMap<usize, u32>,
    pub queues: BTreeMap<usize, Queue>,
    pub memory: BTreeMap<u64, Vec<u8>>,
    pub pinned: BTreeMap<usize, Vec<u128>>,
    /// The context of each live stream, event, module, graph and allocation.
    pub owners: BTreeMap<usize, usize>,
    /// The target of each module, and whether it is a real cubin.
    pub modules: BTreeMap<usize, (i32, bool)>,
    pub kernels: BTreeMap<usize, Kernel>,
    pub graphs: BTreeMap<usize, Vec<Work>>,
    /// The stream of each event's mark, and how much of its work comes first.
    pub marks: BTreeMap<usize, (usize, usize)>,
    pub stamps: BTreeMap<usize, f32>,
    pub events_made: usize,
    pub handles: usize,
    pub retains: usize,
    pub devices: i32,
    /// The compute capability of GPU 0.
    pub capability: (i32, i32),
    /// While another library captures in the global mode: whether its capture is still valid.
    pub global_capture: Option<bool>,
    pub clock: f32,
    /// Whether waits block, as they do behind a long kernel.
    pub is_held: bool,
}

pub static RELEASED: Condvar = Condvar::new();
pub static STATE: Mutex<State> = Mutex::new(State {
    log: String::new(),
    failures: BTreeMap::new(),
    faults: BTreeMap::new(),
    queues: BTreeMap::new(),
    memory: BTreeMap::new(),
    pinned: BTreeMap::new(),
    owners: BTreeMap::new(),
    modules: BTreeMap::new(),
    kernels: BTreeMap::new(),
    graphs: BTreeMap::new(),
    marks: BTreeMap::new(),
    stamps: BTreeMap::new(),
    events_made: 0,
    handles: 0,
    retains: 0,
    devices: 2,
    capability: (9, 0),
    global_capture: None,
    clock: 0.0,
    is_held: false,
});

thread_local!(pub static CURRENT: Cell<usize> = const { Cell::new(0) });
thread_local!(pub static CAPTURE_MODE: Cell<u32> = const { Cell::new(0) });

impl State {
    pub fn note(&mut self, line: impl std::fmt::Display) {
        self.log += &format!("{line}\n");
    }

    pub fn create(&mut self) -> Outcome<usize> {
        if CURRENT.get() == 0 {
            return Err(201);
        }
        self.handles += 1;
        self.owners.insert(self.handles * SPACING, CURRENT.get());
        Ok(self.handles * SPACING)
    }

    pub fn check(&self, handle: usize) -> Outcome {
        match self.owners.get(&(handle - handle % SPACING)) {
            Some(owner) if *owner == CURRENT.get() => Ok(()),
            Some(_) => Err(201),
            None => Err(400),
        }
    }

    pub fn destroy(&mut self, handle: usize) -> Outcome {
        self.check(handle)?;
        self.owners.remove(&handle);
        Ok(())
    }

    pub fn allocate(&mut self, bytes: usize) -> Outcome<u64> {
        if bytes == 0 {
            return Err(1);
        }
        let address = self.create()? as u64;
        self.memory.insert(address, vec![0xcd; bytes.min(STORED_BYTES)]);
        self.note(format_args!("allocate {bytes}"));
        Ok(address)
    }

    pub fn free(&mut self, address: u64) {
        self.owners.remove(&(address as usize));
        self.memory.remove(&address).expect("freed twice");
        self.note("free");
    }

    pub fn stored(&mut self, address: u64, bytes: usize) -> &mut [u8] {
        let offset = address as usize % SPACING;
        let block = self.memory.get_mut(&(address - offset as u64)).expect("used after its free");
        let start = offset.min(block.len());
        let end = (start + bytes).min(block.len());
        &mut block[start..end]
    }

    /// A stream's queue. Handles 0 and 1 are the current context's legacy stream.
    pub fn queue(&mut self, stream: usize) -> Outcome<(usize, &mut Queue)> {
        let stream = if stream > 1 { self.check(stream).map(|()| stream)? } else { CURRENT.get() };
        Ok((stream, self.queues.entry(stream).or_default()))
    }

    /// The end of a stream's work so far. Asking spoils a capture.
    pub fn mark(&mut self, stream: usize) -> Outcome<(usize, usize)> {
        let (stream, queue) = self.queue(stream)?;
        queue.is_spoilt |= queue.capture.is_some();
        if queue.is_spoilt { Err(900) } else { Ok((stream, queue.done + queue.work.len())) }
    }

    pub fn later(
        &mut self,
        stream: usize,
        work: impl Fn(&mut State) + Send + Sync + 'static,
    ) -> Outcome {
        let (_, queue) = self.queue(stream)?;
        match &mut queue.capture {
            Some(recorded) => recorded.push(Arc::new(work)),
            None => queue.work.push_back(Arc::new(work)),
        }
        Ok(())
    }

    /// Runs one stream up to a mark, and the others only as far as it waits for them.
    pub fn reach(&mut self, (stream, mark): (usize, usize)) {
        while let Some(queue) = self.queues.get_mut(&stream).filter(|queue| queue.done < mark) {
            queue.done += 1;
            queue.work.pop_front().unwrap()(self);
        }
    }

    /// Runs every stream of the current context, the newest first. It spoils every capture.
    pub fn drain(&mut self) -> Outcome {
        let ours = |stream: &usize| *stream == CURRENT.get() || self.check(*stream).is_ok();
        let streams: Vec<usize> = self.queues.keys().rev().copied().filter(ours).collect();
        for stream in streams {
            let mark = self.mark(if stream == CURRENT.get() { 1 } else { stream })?;
            self.reach(mark);
        }
        Ok(())
    }
}
