//! Global memory: buffers, globals and allocas, and the bytes of their elements.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use warptile_tile_ir::{ElementType, Module, ScalarType, SpanId, Type};

use crate::Use;
use crate::order::Shadow;

/// Memory that a kernel can point into. Elements are little-endian, and an i1 takes one byte.
///
/// Its start counts as aligned to 256 bytes, as a GPU allocation is.
#[derive(Debug)]
#[non_exhaustive]
pub enum Buffer<'a> {
    /// Memory that the kernel may only load from.
    ReadOnly(&'a [u8]),
    /// Memory that the kernel may also store to.
    Writable(&'a mut [u8]),
    /// Writable memory whose bytes are undefined until the kernel stores to them.
    Uninitialised(&'a mut [u8]),
}

/// The contents of one module's globals. The first launch gives them their declared values.
#[derive(Clone, Debug, Default)]
pub struct Globals(FxHashMap<String, Vec<u8>>);

impl Globals {
    fn layout(module: &Module, global: &warptile_tile_ir::Global) -> (ScalarType, usize) {
        let tile = module.ty(global.ty).as_tile().expect("the verifier required a tile");
        (tile.scalar().expect("the verifier required numbers"), tile.elements())
    }

    pub(crate) fn bytes(module: &Module) -> u64 {
        let layouts = module.globals().iter().map(|global| Globals::layout(module, global));
        layouts.map(|(ty, count)| bytes_of(ty, count) as u64).sum()
    }
}

/// A pointer's bits. Each allocation lies in the middle of a range of its own, so an address that
/// strays from one is not taken for an address in another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address(pub u64);

impl Address {
    /// How far an allocation's range goes on either side of its start.
    pub const REACH: u64 = 1 << 39;

    pub fn start_of(allocation: usize) -> Address {
        Address((allocation as u64 + 1) * 2 * Self::REACH)
    }

    pub fn allocation(self) -> usize {
        (self.0.wrapping_sub(Self::REACH) / (2 * Self::REACH)) as usize
    }

    pub fn offset(self) -> i64 {
        (self.0.wrapping_add(Self::REACH) % (2 * Self::REACH)) as i64 - Self::REACH as i64
    }
}

pub(crate) fn pointee(ty: &Type) -> ScalarType {
    match ty.as_tile().map(|tile| tile.element) {
        Some(ElementType::Pointer(pointer)) => pointer.pointee,
        _ => unreachable!("the verifier required pointers"),
    }
}

/// The bits that an element takes in memory.
pub(crate) fn width(ty: ScalarType) -> u64 {
    if ty == ScalarType::I1 { 8 } else { ty.bits().into() }
}

pub(crate) fn bytes_of(ty: ScalarType, count: usize) -> usize {
    (count as u64 * width(ty)).div_ceil(8) as usize
}

/// Elements that follow each other in a tile, and lie evenly spaced inside one allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    /// The place of the first in the tile.
    pub first: usize,
    pub count: usize,
    pub allocation: usize,
    /// The place of the first in the allocation, in bits.
    pub start: u64,
    /// In bits.
    pub stride: u64,
}

impl Run {
    pub fn places(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.count
    }

    /// Where its element number `nth` starts, in bits.
    pub fn bit(&self, nth: usize) -> u64 {
        self.start + nth as u64 * self.stride
    }

    /// The bytes that hold its element number `nth`.
    pub fn bytes(&self, nth: usize, width: u64) -> std::ops::Range<usize> {
        (self.bit(nth) / 8) as usize..(self.bit(nth) + width).div_ceil(8) as usize
    }
}

enum Bytes<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
    Owned(Vec<u8>),
}

/// A byte's entry in [`Allocation::marks`] before anything has written it.
pub(crate) const UNWRITTEN: u32 = 0;
/// A byte's entry once it holds a defined value. Any other entry is the mark of an undefined one.
pub(crate) const DEFINED: u32 = 1;

/// The span of an allocation that a launch has read, or written, and the first place that did.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub start: usize,
    pub end: usize,
    pub span: Option<SpanId>,
}

pub(crate) struct Allocation<'a> {
    bytes: Bytes<'a>,
    pub name: String,
    /// The most that is known to divide its start.
    pub alignment: u64,
    /// Absent if every byte is defined.
    pub marks: Option<Vec<u32>>,
    /// Absent if the kernel never writes here.
    pub shadow: Option<Shadow>,
    /// The only block that may access it.
    pub owner: Option<[u32; 3]>,
    /// Its reads, then its writes.
    pub touched: [Option<Touch>; 2],
    /// What kernels that may still be running do with it.
    pub producer: Vec<&'a Use>,
}

impl<'a> Allocation<'a> {
    fn new(bytes: Bytes<'a>, name: String, alignment: u64) -> Self {
        let (marks, shadow, owner, touched, producer) = (None, None, None, [None; 2], Vec::new());
        let mut new =
            Allocation { bytes, name, alignment, marks, shadow, owner, touched, producer };
        new.shadow = (!new.is_read_only()).then(|| Shadow::new(new.bytes().len()));
        new
    }

    fn uninitialised(self) -> Self {
        Allocation { marks: Some(vec![UNWRITTEN; self.bytes().len()]), ..self }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::ReadOnly(bytes) => bytes,
            Bytes::Writable(bytes) => bytes,
            Bytes::Owned(bytes) => bytes,
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.bytes {
            Bytes::ReadOnly(_) => unreachable!("writes are checked first"),
            Bytes::Writable(bytes) => bytes,
            Bytes::Owned(bytes) => bytes,
        }
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.bytes, Bytes::ReadOnly(_))
    }

    /// Whether undefined values may be stored here, since the host never sees them.
    pub fn is_scratch(&self) -> bool {
        matches!(self.bytes, Bytes::Owned(_))
    }
}

pub(crate) struct Memory<'a> {
    allocations: Vec<Option<Box<Allocation<'a>>>>,
    buffer_count: usize,
    globals: FxHashMap<&'a str, Address>,
    /// The numbers of allocas that have ended, oldest first.
    ended: VecDeque<usize>,
    /// Grows whenever memory may have changed.
    pub version: u64,
}

impl<'a> Memory<'a> {
    /// How many allocas end before the number of one is used again.
    const QUARANTINE: usize = 1 << 16;

    pub fn new(
        buffers: &'a mut [Buffer<'_>],
        names: &[String],
        is_written: &[bool],
        producer: &'a [Use],
    ) -> Self {
        let allocations = buffers.iter_mut().enumerate().map(|(number, buffer)| {
            let name = names.get(number).cloned().unwrap_or_else(|| format!("buffer {number}"));
            let new = |bytes| Allocation::new(bytes, name, 256);
            let mut allocation = match buffer {
                Buffer::ReadOnly(bytes) => new(Bytes::ReadOnly(bytes)),
                Buffer::Writable(bytes) => new(Bytes::Writable(bytes)),
                Buffer::Uninitialised(bytes) => new(Bytes::Writable(bytes)).uninitialised(),
            };
            allocation.shadow.take_if(|_| !is_written[number]);
            allocation.producer.extend(producer.iter().filter(|used| used.buffer == number));
            Some(Box::new(allocation))
        });
        let (allocations, buffer_count) = (allocations.collect(), is_written.len());
        let (globals, ended) = Default::default();
        Memory { allocations, buffer_count, globals, ended, version: 0 }
    }

    pub fn add_globals(&mut self, module: &'a Module, kept: &'a mut Globals) {
        for global in module.globals() {
            let (ty, count) = Globals::layout(module, global);
            let bytes = kept.0.entry(global.name.to_string()).or_default();
            if bytes.len() != bytes_of(ty, count) {
                *bytes = vec![0; bytes_of(ty, count)];
                for (at, word) in global.elements.iter().cycle().take(count).enumerate() {
                    store(bytes, at as u64 * width(ty), width(ty), *word);
                }
            }
        }
        let first = self.allocations.len();
        for (nth, global) in module.globals().iter().enumerate() {
            self.globals.insert(&global.name, Address::start_of(first + nth));
            self.allocations.push(None);
        }
        for (name, bytes) in &mut kept.0 {
            let Some(address) = self.globals.get(name.as_str()) else { continue };
            let global = &module.globals()[address.allocation() - first];
            let bytes =
                if global.constant { Bytes::ReadOnly(bytes) } else { Bytes::Writable(bytes) };
            let alignment = global.alignment.max(Globals::layout(module, global).0.bytes() as u64);
            let name = format!("the global `{}`", global.name);
            self.allocations[address.allocation()] =
                Some(Box::new(Allocation::new(bytes, name, alignment)));
        }
    }

    fn add(&mut self, allocation: Allocation<'a>) -> Address {
        let reused = (self.ended.len() > Self::QUARANTINE).then(|| self.ended.pop_front());
        let number = reused.flatten().unwrap_or_else(|| {
            self.allocations.push(None);
            self.allocations.len() - 1
        });
        self.allocations[number] = Some(Box::new(allocation));
        Address::start_of(number)
    }

    pub fn alloca(&mut self, size: usize, alignment: u64, owner: Option<[u32; 3]>) -> Address {
        let room = Allocation::new(Bytes::Owned(vec![0xCD; size]), "an alloca".into(), alignment);
        self.add(Allocation { owner, ..room.uninitialised() })
    }

    pub fn free(&mut self, alloca: Address) {
        self.allocations[alloca.allocation()] = None;
        self.ended.push_back(alloca.allocation());
    }

    pub fn global(&self, name: &str) -> Address {
        self.globals[name]
    }

    /// The live allocation that `address` is in or near.
    pub fn around(&self, address: Address) -> Option<&Allocation<'a>> {
        self.allocations.get(address.allocation())?.as_deref()
    }

    pub fn of(&self, run: &Run) -> &Allocation<'a> {
        self.allocations[run.allocation].as_ref().expect("runs lie in live memory")
    }

    pub fn of_mut(&mut self, run: &Run) -> &mut Allocation<'a> {
        self.allocations[run.allocation].as_mut().expect("runs lie in live memory")
    }

    pub fn uses(&self, module: &Module) -> Vec<Use> {
        let mut uses = Vec::new();
        for (buffer, allocation) in
            self.allocations[..self.buffer_count].iter().flatten().enumerate()
        {
            for (touch, writes) in allocation.touched.into_iter().zip([false, true]) {
                uses.extend(touch.map(|Touch { start, end, span }| {
                    Use::new(buffer, start..end, writes, module.locate(span))
                }));
            }
        }
        uses
    }
}

/// The element of `width` bits that starts at `bit`.
#[inline]
pub(crate) fn load(bytes: &[u8], bit: u64, width: u64) -> u64 {
    let bytes = &bytes[(bit / 8) as usize..];
    match width {
        4 => u64::from(bytes[0] >> (bit % 8) & 0xF),
        8 => bytes[0].into(),
        16 => widen::<2>(&bytes.as_chunks().0[0]),
        32 => widen::<4>(&bytes.as_chunks().0[0]),
        _ => widen::<8>(&bytes.as_chunks().0[0]),
    }
}

#[inline]
pub(crate) fn store(bytes: &mut [u8], bit: u64, width: u64, word: u64) {
    let (bytes, word_bytes) = (&mut bytes[(bit / 8) as usize..], word.to_le_bytes());
    match width {
        4 => bytes[0] = bytes[0] & 0xF0 >> (bit % 8) | word_bytes[0] << (bit % 8),
        8 => bytes[0] = word_bytes[0],
        16 => bytes[..2].copy_from_slice(&word_bytes[..2]),
        32 => bytes[..4].copy_from_slice(&word_bytes[..4]),
        _ => bytes[..8].copy_from_slice(&word_bytes),
    }
}

#[inline]
fn widen<const N: usize>(bytes: &[u8; N]) -> u64 {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

pub(crate) fn load_run(bytes: &[u8], run: &Run, width: u64, words: &mut [u64]) {
    fn dense<const N: usize>(bytes: &[u8], words: &mut [u64]) {
        words.iter_mut().zip(bytes.as_chunks::<N>().0).for_each(|(word, at)| *word = widen(at));
    }
    let from = &bytes[(run.start / 8) as usize..];
    match (width, run.stride) {
        (8, 8) => dense::<1>(from, words),
        (16, 16) => dense::<2>(from, words),
        (32, 32) => dense::<4>(from, words),
        _ => (0..).zip(words).for_each(|(nth, word)| *word = load(bytes, run.bit(nth), width)),
    }
}

pub(crate) fn store_run(bytes: &mut [u8], run: &Run, width: u64, words: &[u64]) {
    fn dense<const N: usize>(bytes: &mut [u8], words: &[u64]) {
        for (word, at) in words.iter().zip(bytes.as_chunks_mut::<N>().0) {
            at.copy_from_slice(&word.to_le_bytes()[..N]);
        }
    }
    let to = &mut bytes[(run.start / 8) as usize..];
    match (width, run.stride) {
        (8, 8) => dense::<1>(to, words),
        (16, 16) => dense::<2>(to, words),
        (32, 32) => dense::<4>(to, words),
        _ => (0..).zip(words).for_each(|(nth, word)| store(bytes, run.bit(nth), width, *word)),
    }
}
