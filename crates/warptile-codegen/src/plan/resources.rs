//! The model of a kernel's needs, from which its warps, registers and stages are chosen.

use std::collections::BTreeSet;

use super::pipeline::Pipeline;
use super::products::{Unit, WGMMA_ROW_BITS};
use super::{Analysis, Plan, WARPGROUP_BITS};
use crate::ir::{Access, Kind, PerNode, Value};
use crate::layout::{LANE_BITS, THREAD_BITS};

/// The registers of a multiprocessor.
const REGISTER_FILE: u32 = 1 << 16;
/// The most registers that `setmaxnreg` is asked for.
const MAX_REGISTERS: u32 = 240;
/// The registers that a thread needs besides its tiles'.
const OVERHEAD_REGISTERS: u32 = 36;
/// The most registers of tiles with which one warpgroup does the work that two could.
const LONE_GROUP_REGISTERS: u64 = 160;
/// The shared memory that the driver keeps for each block.
const RESERVED_BYTES: u32 = 1024;
/// More buffers than this hide no more latency, unless they are small.
pub const MAX_STAGES: u32 = 8;
const AMPLE_STAGES: u32 = 3;
const MAX_OCCUPANCY: u32 = 4;
/// As many loads as fill half of the 32 registers that ptxas aims for.
const MANY_LOADS: usize = 16;
/// The most registers of tiles that a thread of a full block holds with no spills.
pub const ROOMY_REGISTERS: u32 = MAX_REGISTERS - 32;

/// The most 32-bit words that the tiles in registers hold at one time.
pub struct Peak {
    pub words: u64,
    /// How many fewer they hold in the main loops, which are those with a product.
    pub slack: u64,
}

pub fn peak(kernel: &Analysis, pipeline: &Pipeline, live: &PerNode<bool>) -> Peak {
    let graph = kernel.graph;
    let mut changes = vec![0i64; graph.end().0 as usize + 1];
    // The assembler takes each element through a chain of such nodes before it starts the next.
    let is_streamed = |value: Value| {
        let takes_elements = |user: &Value| {
            let node = &graph[*user];
            node.parent == graph[value].parent
                && (matches!(node.kind, Kind::Map(_)) || node.has_effect())
        };
        kernel.uses.is_lazy[value]
            || matches!(graph[value].kind, Kind::Map(_))
                && kernel.uses.users[value].iter().all(takes_elements)
    };
    let streamed = PerNode(graph.values().map(is_streamed).collect());
    // The last node that reads each tile, found for its users before itself.
    let mut last: PerNode<[Value; 2]> = PerNode(graph.values().map(|value| [value; 2]).collect());
    for value in graph.values().rev().filter(|value| live[*value]) {
        let node = &graph[value];
        let owner = if let Kind::Carried { owner } = node.kind { owner } else { value };
        for &user in kernel.uses.users[value].iter().filter(|user| live[**user]) {
            let reader = if streamed[user] { last[user][1] } else { user };
            let loops = graph.ancestors(reader).take_while(|outer| *outer > owner);
            let outermost = loops.filter(|outer| graph[*outer].is_loop()).last();
            let end = outermost.map_or(reader, |outer| Value(graph[outer].end.0 - 1));
            let slot = &mut last[value][usize::from(!graph.contains(owner, reader))];
            *slot = end.max(*slot);
        }
        let is_held = !streamed[value] && pipeline.load(value).is_none();
        if is_held && !matches!(node.kind, Kind::Fold(_)) {
            // A variable starts with its loop, so it can take over the registers of its first value.
            // It is dead between its last read in a trip and the trip's end.
            let starts = [owner, if owner == value { value } else { graph[owner].end }];
            for (start, end) in
                starts.into_iter().zip(last[value]).filter(|(start, end)| start < end)
            {
                changes[start.0 as usize] += i64::from(node.bytes() / 4);
                changes[end.0 as usize] -= i64::from(node.bytes() / 4);
            }
        }
    }
    let totals = changes.iter().scan(0, |total, change| {
        *total += change;
        Some(*total as u64)
    });
    let totals = PerNode(totals.collect());
    let words = totals.0.iter().copied().max().unwrap_or(0);
    let products = graph.values().filter(|value| live[*value] && graph[*value].product().is_some());
    let main_loops = BTreeSet::from_iter(products.filter_map(|value| graph.innermost_loop(value)));
    let inside = main_loops.into_iter().flat_map(|main| graph.inside(main));
    Peak { words, slack: inside.map(|value| totals[value]).max().map_or(0, |most| words - most) }
}

/// The bits of a consumer warp's number.
pub fn warp_bits(
    kernel: &Analysis,
    pipeline: &Pipeline,
    live: &PerNode<bool>,
    words: u64,
) -> usize {
    let graph = kernel.graph;
    let most = THREAD_BITS - LANE_BITS - usize::from(!pipeline.stages.is_empty());
    let values = || graph.values().filter(|value| live[*value]);
    let products = || values().filter_map(|value| Some((value, graph[value].product()?)));
    let per_thread = |warp_bits: usize| words >> (LANE_BITS + warp_bits);

    let asked = kernel.options.warps.map(|warps| (warps.max(1).ilog2() as usize).min(most));
    // Tensor cores leave no choice that is nearly as good.
    if let Some(bits) = asked.filter(|bits| products().next().is_none() && per_thread(*bits) <= 96)
    {
        return bits;
    }

    let rows = products().filter_map(|(value, product)| {
        let is_swapped = kernel.suits_wgmma(pipeline, value)?;
        Some(product.batch + if is_swapped { product.n } else { product.m })
    });
    if let Some(fewest) = rows.min() {
        // Two blocks of one warpgroup each overlap one's products with the other's results.
        let buffers = pipeline
            .rings
            .iter()
            .map(|ring| ring.bytes * if ring.is_deep { AMPLE_STAGES } else { 1 });
        let limit = kernel.target.arch().max_shared_bytes().unwrap_or(0);
        let fits_twice = buffers.sum::<u32>() <= limit * 7 / 16
            && per_thread(2) <= LONE_GROUP_REGISTERS
            && products().all(|(_, product)| product.m.max(product.n) <= 7)
            && products().all(|(value, _)| !kernel.promotes(value));
        let needs_two = fewest as usize > WGMMA_ROW_BITS && !fits_twice
            || per_thread(2) > ROOMY_REGISTERS.into();
        return WARPGROUP_BITS - LANE_BITS + usize::from(needs_two);
    }
    let largest = values().map(|value| graph[value].bits).max().unwrap_or(0) as usize;
    if let Some(fewest) = products().map(|(_, product)| product.batch + product.m).min() {
        // Warps that each have whole rows pass results from product to product with no barrier.
        let own_rows = fewest.saturating_sub(4) as usize;
        if own_rows < 2 && kernel.is_chained(live) && per_thread(own_rows) <= LONE_GROUP_REGISTERS {
            return own_rows;
        }
        let limit =
            if products().any(|(value, _)| kernel.mma_form(value).is_some()) { 112 } else { 64 };
        return (2 + usize::from(per_thread(2) > limit)).min(largest.saturating_sub(LANE_BITS + 1));
    }
    // Each thread has a few vectors of the largest tile, while the tiles still fit its registers.
    let spread =
        largest.saturating_sub(LANE_BITS + 5).max(2).min(largest.saturating_sub(LANE_BITS + 1));
    let fits = |bits: &usize| {
        per_thread(*bits)
            <= match bits {
                ..3 => 64,
                3 => 128,
                _ => 96,
            }
    };
    // A block that only rearranges a large tile waits at its barriers with nothing to compute, so it is
    // kept small, and many share a multiprocessor.
    let only_moves = values().all(|value| {
        let node = &graph[value];
        kernel.uses.is_lazy[value]
            || node.bits == 0
            || !matches!(node.kind, Kind::Map(_) | Kind::Fold(_))
    });
    let permutes = values().any(|value| {
        matches!(&graph[value].kind, Kind::Spread(map) if map.ignored() == 0 && !map.0.is_sorted())
    });
    let least = if spread >= 4 && only_moves && permutes { 2 } else { spread.min(4) };
    (least..most).find(fits).unwrap_or(most)
}

/// How a pipelined kernel shares a multiprocessor.
#[derive(Clone, Debug)]
pub struct Budget {
    /// The blocks on a multiprocessor.
    pub occupancy: u32,
    /// The buffers of each ring.
    pub stages: Vec<u32>,
    /// The registers of a thread at launch.
    pub registers: u32,
    /// The registers of a consumer's thread and of a producer's, if they trade them.
    pub traded: Option<[u32; 2]>,
}

impl Plan<'_> {
    /// The most 32-bit words that the block's tiles hold at one time.
    pub fn tile_words(&self) -> u32 {
        self.tile_registers << self.consumer.thread_bits
    }

    /// Whether the tiles leave too few registers for anything else. An epilogue may fill them all, since
    /// its few spills cost less than a main loop for each strip.
    pub fn overflows(&self) -> bool {
        let (words, file) = (u64::from(self.tile_words()), u64::from(REGISTER_FILE));
        words > file.min(file / 4 * 3 + self.slack)
    }

    /// Whether a thread has so many loads in its loops that ptxas, left to choose how many registers to
    /// use, would wait for each few before it starts the next. Outside loops, more blocks hide that better.
    pub fn has_many_loads(&self) -> bool {
        let (graph, role) = (self.kernel.graph, &self.consumer);
        let is_load = |value: &Value| {
            graph[*value].access().is_some_and(Access::is_weak_load)
                && graph.ancestors(*value).any(|outer| graph[outer].is_loop())
        };
        let loads = graph.values().filter(|value| role.live[*value]).filter(is_load).map(|load| {
            let (shape, layout) = (self.kernel.shape(load), &role.layouts[load]);
            layout.len() >> shape.vector(layout, shape.unmasked).len()
        });
        loads.sum::<usize>() >= MANY_LOADS
    }

    /// The threads of a block.
    pub fn threads(&self) -> u32 {
        let producer = match &self.producer {
            Some(role) if role.thread_bits == 0 && !self.trades_registers() => 1 << LANE_BITS,
            Some(_) => 1 << WARPGROUP_BITS,
            None => 0,
        };
        (1 << self.consumer.thread_bits) + producer
    }

    fn trades_registers(&self) -> bool {
        let form = warptile_ptx::Form::find("setmaxnreg.inc.sync.aligned.u32");
        let has_it = form.is_ok_and(|forms| forms[0].targets().has(self.kernel.target));
        has_it && self.consumer.thread_bits >= WARPGROUP_BITS
    }

    fn budget_at(
        &self,
        occupancy: u32,
        other_bytes: u32,
        limit: u32,
        lagging: &[usize],
    ) -> Option<Budget> {
        let rings = &self.pipeline.rings;
        let bytes = |is_deep: bool| -> u32 {
            rings.iter().filter(|ring| ring.is_deep == is_deep).map(|ring| ring.bytes).sum()
        };
        let (deep, single) = (bytes(true), bytes(false));
        let available = (limit + RESERVED_BYTES) / occupancy - RESERVED_BYTES;
        let room = available.checked_sub(other_bytes + single)?;
        let most =
            self.kernel.options.stages.map_or(MAX_STAGES, |stages| stages.clamp(2, MAX_STAGES));
        let count = room.checked_div(deep).unwrap_or(most).min(most);
        let mut stages: Vec<u32> =
            rings.iter().map(|ring| if ring.is_deep { count } else { 1 }).collect();
        // A second buffer lets the next tile's first loads start early.
        let singles =
            (0..rings.len()).filter(|ring| self.schedule.is_persistent && !rings[*ring].is_deep);
        let mut spare = room - count * deep;
        for ring in (0..rings.len())
            .filter(|ring| lagging.contains(ring) && count < AMPLE_STAGES)
            .chain(singles)
        {
            if let Some(left) = spare.checked_sub(rings[ring].bytes) {
                (spare, stages[ring]) = (left, stages[ring] + 1);
            }
        }

        // A multiprocessor's four quarters each hold whole warps.
        let warps = ((self.threads() * occupancy) >> LANE_BITS).next_multiple_of(4);
        let registers = (REGISTER_FILE / (warps << LANE_BITS)).min(255) & !7;
        let groups = 1 << self.consumer.thread_bits.saturating_sub(WARPGROUP_BITS);
        let needed = match rings
            .iter()
            .map(|ring| ring.transfers)
            .fold([false; 2], |[a, p], own| [a | own[1], p | own[2]])
        {
            [_, true] => 72,
            [true, _] => 56,
            _ => 24,
        };
        let traded = (self.trades_registers() && registers > needed).then(|| {
            // A producer that works out addresses can use what the consumers have no need of.
            let enough = match needed {
                ..=24 => MAX_REGISTERS,
                _ => (self.tile_registers + 2 * OVERHEAD_REGISTERS - 16).min(MAX_REGISTERS),
            };
            let consumer = ((registers * (groups + 1) - needed) / groups).min(enough) & !7;
            [consumer, ((registers * (groups + 1) - consumer * groups) & !7).min(registers)]
        });
        let traded = traded.filter(|[consumer, _]| *consumer > registers);
        // The assembler wants each instruction to fit in the registers that a thread starts with.
        let widest = self.products.values().map(|method| match method.unit {
            Unit::Warpgroup { column_bits, .. } => (1 << column_bits) / 2 + 32,
            _ => 0,
        });
        (count >= 2 && registers >= widest.max().unwrap_or(0)).then_some(Budget {
            occupancy,
            stages,
            registers,
            traded,
        })
    }

    /// The most blocks that still have the registers and the buffers that they need. `other_bytes`
    /// is a block's shared memory outside its rings, and the `lagging` rings want a buffer more.
    pub fn budget(&self, other_bytes: u32, limit: u32, lagging: &[usize]) -> Option<Budget> {
        let is_ample = |budget: &Budget| {
            let registers = budget.traded.map_or(budget.registers, |[consumer, _]| consumer);
            // One warpgroup alone leaves the tensor cores idle whenever it does anything else.
            let is_lone = self.has_wgmma()
                && self.consumer.thread_bits == WARPGROUP_BITS
                && budget.occupancy == 2;
            let least = AMPLE_STAGES - u32::from(is_lone && self.products.len() > 1);
            let rings = self.pipeline.rings.iter().zip(&budget.stages);
            registers >= self.tile_registers + OVERHEAD_REGISTERS
                && rings.into_iter().all(|(ring, stages)| !ring.is_deep || *stages >= least)
        };
        let at = |occupancy| self.budget_at(occupancy, other_bytes, limit, lagging);
        let most = self.kernel.options.occupancy.unwrap_or(MAX_OCCUPANCY).min(MAX_OCCUPANCY);
        (2..=most).rev().filter_map(at).find(is_ample).or_else(|| at(1))
    }
}
