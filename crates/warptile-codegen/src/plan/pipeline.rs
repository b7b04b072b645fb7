//! Which loads run ahead of the kernel, in a producer's threads.
//!
//! A *ring* is a queue of buffers in shared memory, each with a full and an empty barrier. Loads
//! that are used together share a buffer, and are called a *stage*. The producer and the consumers
//! both meet the stages in program order, so a ring needs no other bookkeeping, whatever loops and
//! branches lie around its loads.

use rustc_hash::FxHashMap;

use super::boxes::Boxes;
use super::buffers::Swizzled;
use super::{Analysis, live};
use crate::explain::Obstacle;
use crate::ir::{Kind, PerNode, Value};

/// The most loads that are considered. A real kernel's rings hold a handful.
const MAX_LOADS: usize = 48;
/// A smaller tile is not worth two barriers.
const MIN_BYTES: u32 = 128;

#[derive(Clone, Debug)]
pub enum Transfer {
    Tma(Boxes),
    /// `cp.async`.
    Async,
    /// Through the producer's registers.
    Plain,
}

#[derive(Clone, Debug)]
pub struct Load {
    pub value: Value,
    pub buffer: Swizzled,
    /// Its place in the stage's buffer.
    pub offset: u32,
    pub transfer: Transfer,
}

#[derive(Debug)]
pub struct Stage {
    pub loads: Vec<Load>,
    /// The first and the last node of its block that reads it, or whose body does.
    pub readers: [Value; 2],
    pub ring: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    pub bytes: u32,
    pub alignment: u32,
    /// Whether its stages use TMA, `cp.async` and plain stores.
    pub transfers: [bool; 3],
    /// Whether it is filled in a loop, and so needs several buffers.
    pub is_deep: bool,
}

#[derive(Default)]
pub struct Pipeline {
    pub stages: Vec<Stage>,
    pub rings: Vec<Ring>,
    /// Why a load near a product is not in a ring, or not copied in a faster way.
    pub obstacles: FxHashMap<Value, Obstacle>,
    /// The stage of each load, and its place in it.
    places: FxHashMap<Value, (usize, usize)>,
}

impl Pipeline {
    pub fn new(kernel: &Analysis) -> Pipeline {
        let mut pipeline = Pipeline::default();
        let needed = live::consumer(kernel, &pipeline);
        let (mut loads, mut sliced) = (Vec::new(), kernel.graph.per_node(false));
        for value in candidates(kernel, &needed).into_iter().take(MAX_LOADS) {
            match runs_ahead(kernel, value, &needed) {
                Ok((readers, slice)) => {
                    let others =
                        kernel.graph.values().filter(|other| *other != value && slice[*other]);
                    others.for_each(|other| sliced[other] = true);
                    loads.push((value, readers));
                }
                Err(obstacle) => _ = pipeline.obstacles.insert(value, obstacle),
            }
        }
        loads.retain(|(value, _)| !sliced[*value]);
        let is_repeated =
            loads.iter().any(|(value, _)| kernel.graph.innermost_loop(*value).is_some());
        if is_repeated || kernel.has_tensor_maps() {
            loads.into_iter().for_each(|(value, readers)| pipeline.add(kernel, value, readers));
            pipeline.assign_rings(kernel);
        }
        pipeline
    }

    pub fn stage_of(&self, value: Value) -> Option<usize> {
        self.places.get(&value).map(|(stage, _)| *stage)
    }

    pub fn load(&self, value: Value) -> Option<&Load> {
        self.places.get(&value).map(|(stage, place)| &self.stages[*stage].loads[*place])
    }

    /// Whether one thread can be the whole producer.
    pub fn is_all_tma(&self, kernel: &Analysis, live: &PerNode<bool>) -> bool {
        let is_copied =
            |value| matches!(self.load(value), Some(Load { transfer: Transfer::Tma(_), .. }));
        kernel
            .graph
            .values()
            .all(|value| !live[value] || kernel.graph[value].bits == 0 || is_copied(value))
    }

    fn add(&mut self, kernel: &Analysis, value: Value, readers: [Value; 2]) {
        let (node, shape) = (&kernel.graph[value], kernel.shape(value));
        let buffer = Swizzled::new(node.bits, node.ty.bytes() as u32, shape.inner);
        let transfer = kernel.boxes(value, shape.inner, &buffer).map_or_else(
            |obstacle| {
                let is_padded = node.access().is_some_and(|access| access.data.is_some());
                let is_async = node.ty.bytes() << shape.unmasked >= 4 && !is_padded;
                let worst = if is_async || is_padded { obstacle } else { Obstacle::Misaligned };
                self.obstacles.insert(value, worst);
                if is_async
                    && (shape.masked == shape.unmasked || node.ty.bytes() << shape.masked >= 4)
                {
                    Transfer::Async
                } else {
                    Transfer::Plain
                }
            },
            Transfer::Tma,
        );
        let load = Load { value, buffer, offset: 0, transfer };
        // No reader may wait for the stage before its last load is reached.
        let fits = |stage: &Stage| stage.readers[1] == readers[1] && stage.readers[0] > value;
        match self.stages.iter_mut().find(|stage| fits(stage)) {
            Some(stage) => {
                stage.readers[0] = stage.readers[0].min(readers[0]);
                stage.loads.push(load);
            }
            None => self.stages.push(Stage { loads: vec![load], readers, ring: 0 }),
        }
    }

    /// Stages share a ring if they are alike and lie in loops that are apart.
    fn assign_rings(&mut self, kernel: &Analysis) {
        let (graph, mut users): (_, Vec<Vec<Option<Value>>>) = (kernel.graph, Vec::new());
        for (number, stage) in self.stages.iter_mut().enumerate() {
            let own = graph.innermost_loop(stage.loads[0].value);
            let mut ring =
                Ring { bytes: 0, alignment: 1, transfers: [false; 3], is_deep: own.is_some() };
            for (place, load) in stage.loads.iter_mut().enumerate() {
                load.offset = ring.bytes.next_multiple_of(load.buffer.alignment());
                ring.bytes = load.offset + load.buffer.bytes();
                ring.alignment = ring.alignment.max(load.buffer.alignment());
                ring.transfers[match load.transfer {
                    Transfer::Tma(_) => 0,
                    Transfer::Async => 1,
                    Transfer::Plain => 2,
                }] = true;
                self.places.insert(load.value, (number, place));
            }
            ring.bytes = ring.bytes.next_multiple_of(ring.alignment);
            let is_apart = |other: &Option<Value>| {
                own.zip(*other).is_some_and(|(own, other)| own >= graph[other].end)
            };
            let mut rings = self.rings.iter().zip(&users);
            let shared =
                rings.position(|(other, loops)| *other == ring && loops.iter().all(is_apart));
            stage.ring = shared.unwrap_or_else(|| {
                self.rings.push(ring);
                users.push(Vec::new());
                users.len() - 1
            });
            users[stage.ring].push(own);
        }
    }
}

/// The loads that are a product's factor, or lie in a loop with a product.
fn candidates(kernel: &Analysis, needed: &PerNode<bool>) -> Vec<Value> {
    let graph = kernel.graph;
    if kernel.arch() < 80 || kernel.uses.has_alloca || kernel.uses.has_calls {
        return Vec::new();
    }
    let mut wanted = graph.per_node(false);
    for value in graph.values().filter(|value| needed[*value] && graph[*value].product().is_some())
    {
        let factors = graph[value].operands[..2].iter().map(|factor| graph.unspread(*factor).0);
        factors.chain(graph.innermost_loop(value)).for_each(|near| wanted[near] = true);
    }
    let is_candidate = |&value: &Value| {
        let node = &graph[value];
        let is_near =
            || wanted[value] || graph.innermost_loop(value).is_some_and(|own| wanted[own]);
        let is_load = node.access().is_some_and(|access| access.is_weak_load());
        needed[value] && is_load && node.bytes() >= MIN_BYTES && is_near()
    };
    graph.values().filter(is_candidate).collect()
}

/// The first and the last reader of a load, and the slice that the producer needs to issue it.
fn runs_ahead(
    kernel: &Analysis,
    load: Value,
    needed: &PerNode<bool>,
) -> Result<([Value; 2], PerNode<bool>), Obstacle> {
    let graph = kernel.graph;
    let inputs = graph[load].operands.iter().chain(&graph[load].parent).copied();
    let mut slice = live::closure(kernel, inputs, |_| None);
    let needs_itself = std::mem::replace(&mut slice[load], true);
    for node in graph.values().filter(|value| slice[*value]).map(|value| &graph[value]) {
        match &node.kind {
            Kind::Access(access) if !access.is_weak_load() => return Err(Obstacle::Ordered),
            Kind::Access(_) if node.order.follows_writes || node.order.precedes_writes => {
                return Err(Obstacle::Ordered);
            }
            Kind::Product(_) | Kind::Fold(_) => return Err(Obstacle::DependsOnResults),
            _ => {}
        }
    }
    // The producer never reads a buffer back.
    if needs_itself {
        return Err(Obstacle::DependsOnItself);
    }
    let in_block = |reader: Value| {
        let mut around = std::iter::once(reader).chain(graph.ancestors(reader));
        around.find(|outer| graph[*outer].parent == graph[load].parent)
    };
    let readers = kernel.uses.readers(load).into_iter().filter(|reader| needed[*reader]);
    let readers: Vec<Value> = readers.filter_map(in_block).collect();
    let (Some(&first), Some(&last)) = (readers.first(), readers.last()) else {
        return Err(Obstacle::EarlyExit);
    };
    let escapes = |value: Value| match graph[value].kind {
        Kind::Jump(crate::ir::Jump::Return) => true,
        Kind::Jump(_) => graph.innermost_loop(value).is_some_and(|own| own < load),
        _ => false,
    };
    match (load.0..graph[last].end.0).map(Value).any(escapes) {
        true => Err(Obstacle::EarlyExit),
        false => Ok(([first, last], slice)),
    }
}
