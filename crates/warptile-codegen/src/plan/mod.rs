//! The decisions that come before any code: what is computed where, by whom, and in which layout.

pub mod accesses;
pub mod boxes;
pub mod buffers;
mod layouts;
mod live;
pub mod pipeline;
pub mod products;
pub mod resources;
pub mod schedule;
mod uses;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use warptile_ptx::Target;

use self::boxes::BulkStore;
pub use self::layouts::{Hoisted, Role};
use self::pipeline::{Pipeline, Transfer};
use self::products::{Method, Unit};
use self::schedule::Schedule;
use self::uses::Uses;
use crate::facts::{self, Facts};
use crate::ir::{Graph, PerNode, Value};
use crate::layout::LANE_BITS;
use crate::{Options, TensorMap};

/// The bits of a thread's number in a warpgroup.
pub const WARPGROUP_BITS: usize = 7;

/// A kernel, with what is known of it before anything is chosen.
pub struct Analysis<'a> {
    pub graph: &'a Graph,
    pub facts: PerNode<Facts>,
    pub uses: Uses,
    pub target: Target,
    pub options: Options,
}

impl<'a> Analysis<'a> {
    pub fn new(graph: &'a Graph, target: Target, options: Options) -> Analysis<'a> {
        Analysis { graph, facts: facts::analyse(graph), uses: Uses::new(graph), target, options }
    }

    pub fn arch(&self) -> u32 {
        self.target.arch().number()
    }
}

/// Which accesses may run beside the kernel's work. Their buffers take shared memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Asynchronous {
    LoadsAndStores,
    Loads,
    Nothing,
}

pub struct Plan<'a> {
    pub kernel: &'a Analysis<'a>,
    pub pipeline: Pipeline,
    pub products: FxHashMap<Value, Method>,
    /// The threads that do the kernel's work.
    pub consumer: Role,
    /// The threads that fill the pipeline, if there is one.
    pub producer: Option<Role>,
    /// The most registers that the tiles which are alive together need, in each consumer thread.
    pub tile_registers: u32,
    /// The [words](resources::Peak) that tiles need only outside the main loops.
    slack: u64,
    pub schedule: Schedule,
    /// The stores that TMA does.
    pub stores: BTreeMap<Value, BulkStore>,
    pub maps: Vec<TensorMap>,
}

impl<'a> Plan<'a> {
    pub fn new(kernel: &'a Analysis<'a>, asynchronous: Asynchronous) -> Plan<'a> {
        let pipeline = match asynchronous {
            Asynchronous::Nothing => Pipeline::default(),
            _ => Pipeline::new(kernel),
        };
        let live = live::consumer(kernel, &pipeline);
        let resources::Peak { words, slack } = resources::peak(kernel, &pipeline, &live);
        let thread_bits = LANE_BITS + resources::warp_bits(kernel, &pipeline, &live, words);
        let mut tile_registers = (words >> thread_bits) as u32;
        let products = products::choose(kernel, &pipeline, &live, thread_bits, &mut tile_registers);
        let consumer = Role::new(kernel, &pipeline, &products, live, thread_bits, false);
        let producer = (!pipeline.stages.is_empty()).then(|| {
            let live = live::producer(kernel, &pipeline);
            let thread_bits = if pipeline.is_all_tma(kernel, &live) { 0 } else { WARPGROUP_BITS };
            Role::new(kernel, &pipeline, &products, live, thread_bits, true)
        });
        let schedule =
            producer.as_ref().map_or_else(Schedule::default, |_| Schedule::new(kernel, &pipeline));
        let may_store = producer.is_some() && asynchronous == Asynchronous::LoadsAndStores;
        let accesses = kernel.graph.values().filter(|value| consumer.live[*value] && may_store);
        let stores: BTreeMap<Value, BulkStore> = accesses
            .filter_map(|value| {
                Some((value, kernel.bulk_store(value, &consumer.layouts[value], thread_bits)?))
            })
            .collect();
        let loads = pipeline.stages.iter().flat_map(|stage| &stage.loads);
        let loads = loads.filter_map(|load| {
            if let Transfer::Tma(boxes) = &load.transfer { Some(boxes) } else { None }
        });
        let mut maps = Vec::new();
        for boxes in loads.chain(stores.values().map(|store| &store.boxes)) {
            if !maps.contains(&boxes.map) {
                maps.push(boxes.map.clone());
            }
        }
        Plan {
            kernel,
            pipeline,
            products,
            consumer,
            producer,
            tile_registers,
            slack,
            schedule,
            stores,
            maps,
        }
    }

    /// The plan with only one product's factors in shared memory at a time. It is slower, since a factor
    /// that a loop does not change is written again on each trip.
    pub fn staging_at_each_use(mut self) -> Plan<'a> {
        for hoisted in self.consumer.hoisted.values_mut() {
            hoisted.retain(|it| !matches!(it, Hoisted::Factor(..)));
        }
        self
    }

    pub fn has_wgmma(&self) -> bool {
        self.products.values().any(|method| matches!(method.unit, Unit::Warpgroup { .. }))
    }
}
