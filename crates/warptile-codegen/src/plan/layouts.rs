//! Gives each tile in registers a layout.
//!
//! Going forward, a tile takes the *natural* layout of what it is made from: tensor cores force
//! one, and loads prefer one. Going backward, a tile with none takes the layout that a user
//! *demands*. Where the two differ, the user converts it, before any loop that it is not made in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Analysis;
use super::pipeline::{Pipeline, Transfer};
use super::products::{C, Method, Source};
use crate::ir::{FoldKind, Kind, PerNode, Value};
use crate::layout::{LANE_BITS, Layout, Linear, each_bit};

/// The bytes of a sector, which is the least that memory moves.
const SECTOR_BYTES: usize = 32;
const LINE_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Preferred,
    Forced,
}

type Natural = Option<(Strength, Layout)>;

/// A tile that is converted before a loop.
#[derive(Clone, Debug, PartialEq)]
pub enum Hoisted {
    Layout(Value, Layout),
    /// The factor of this number, of this product.
    Factor(Value, usize),
}

/// A group of threads, and the part of the kernel that it runs.
pub struct Role {
    pub thread_bits: usize,
    pub is_producer: bool,
    pub live: PerNode<bool>,
    /// The layout that each node works in.
    pub layouts: PerNode<Layout>,
    /// For a node that reads an operand in a layout that its own does not settle, that layout.
    pub sources: FxHashMap<(Value, usize), Layout>,
    pub hoisted: FxHashMap<Value, Vec<Hoisted>>,
}

struct Assigner<'a> {
    kernel: &'a Analysis<'a>,
    pipeline: &'a Pipeline,
    products: &'a FxHashMap<Value, Method>,
    role: Role,
    /// For each size of tile, the index bits of a thread's vector. Tiles of one size then agree.
    vectors: FxHashMap<u32, usize>,
    naturals: PerNode<Natural>,
    is_settled: PerNode<bool>,
    /// The layouts that each tile is read in, each with its reader.
    demands: PerNode<Vec<(Layout, Value)>>,
}

impl Role {
    pub fn new(
        kernel: &Analysis,
        pipeline: &Pipeline,
        products: &FxHashMap<Value, Method>,
        live: PerNode<bool>,
        thread_bits: usize,
        is_producer: bool,
    ) -> Role {
        let graph = kernel.graph;
        let values: Vec<Value> = graph.values().filter(|value| live[*value]).collect();
        let (layouts, sources, hoisted) =
            (graph.per_node(Layout::default()), Default::default(), Default::default());
        let mut assigner = Assigner {
            kernel,
            pipeline,
            products,
            role: Role { thread_bits, is_producer, live, layouts, sources, hoisted },
            vectors: FxHashMap::default(),
            naturals: graph.per_node(None),
            is_settled: graph.per_node(false),
            demands: graph.per_node(Vec::new()),
        };
        assigner.choose_vectors(&values);
        // A second pass carries layouts around loops, and a third into the variables that they feed.
        for &value in values.iter().cycle().take(3 * values.len()) {
            assigner.naturals[value] = assigner.natural(value).filter(|_| graph[value].bits > 0);
        }
        values
            .iter()
            .rev()
            .filter(|value| !kernel.uses.is_lazy[**value])
            .for_each(|value| assigner.assign(*value));
        assigner.hoist(&values);
        assigner.role
    }
}

impl Assigner<'_> {
    fn choose_vectors(&mut self, values: &[Value]) {
        let mut widths: FxHashMap<u32, Vec<(usize, usize)>> = FxHashMap::default();
        for &value in values.iter().filter(|value| self.pipeline.load(**value).is_none()) {
            let node = &self.kernel.graph[value];
            if node.access().is_some() {
                let most = (SECTOR_BYTES / node.ty.bytes()).ilog2() as usize;
                widths
                    .entry(node.bits)
                    .or_default()
                    .push((self.kernel.shape(value).unmasked, most));
            }
        }
        for (bits, widths) in widths {
            let scalars = widths.iter().filter(|(own, _)| *own == 0).count();
            let widest = widths.iter().map(|(own, _)| *own).max().unwrap_or(0);
            let limit = widths.iter().map(|(_, most)| *most).min().unwrap_or(0);
            self.vectors
                .insert(bits, if 2 * scalars > widths.len() { 0 } else { widest.min(limit) });
        }
    }

    fn blocked(&self, order: &[u32], vector: usize, warps: &[u32]) -> Layout {
        let Some(warp_bits) = self.role.thread_bits.checked_sub(LANE_BITS) else {
            return Layout::private(order.len() as u32);
        };
        let vector = vector.min(order.len().saturating_sub(self.role.thread_bits));
        Layout::blocked(order, vector, warp_bits, &warps[..warp_bits.min(warps.len())])
    }

    fn vector(&self, value: Value) -> usize {
        self.vectors.get(&self.kernel.graph[value].bits).copied().unwrap_or(2)
    }

    /// A layout for a tile that nothing has an opinion on.
    fn plain(&self, value: Value) -> Layout {
        self.blocked(
            &Vec::from_iter(each_bit(self.kernel.graph[value].mask())),
            self.vector(value),
            &[],
        )
    }

    fn coalesced(&self, value: Value, warps: &[u32]) -> Layout {
        self.blocked(&self.kernel.shape(value).order, self.vector(value), warps)
    }

    fn strongest<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> Natural {
        let naturals = values.into_iter().filter_map(|value| self.naturals[*value]);
        let rank =
            |(strength, layout): &(Strength, Layout)| (std::cmp::Reverse(*strength), layout.len());
        naturals.min_by_key(rank)
    }

    /// The layout in which a node reads `values`, when it can work in any.
    fn working(&self, node: Value, values: &[Value]) -> Layout {
        match self.strongest(values) {
            _ if self.kernel.graph.is_private(node) => {
                Layout::private(self.kernel.graph[values[0]].bits)
            }
            Some((_, layout)) => layout,
            None => self.plain(values[0]),
        }
    }

    fn natural(&self, value: Value) -> Natural {
        let (graph, node) = (self.kernel.graph, &self.kernel.graph[value]);
        match &node.kind {
            _ if self.pipeline.load(value).is_some() => None,
            Kind::Product(_) => Some((Strength::Forced, self.products[&value].acc)),
            Kind::Access(access) if access.is_weak_load() => {
                let is_large = node.bits as usize > self.role.thread_bits;
                is_large.then(|| (Strength::Preferred, self.coalesced(value, &[])))
            }
            Kind::Access(_) => Some((Strength::Forced, self.for_writing(value))),
            Kind::Map(_) | Kind::Assume(_) | Kind::Carried { .. } => self.strongest(&node.operands),
            Kind::Spread(map) | Kind::Extract(map) if map.ignored() == 0 => {
                let (strength, source) = self.naturals[node.operands[0]]?;
                let layout = source.through(&map.inverse(graph[node.operands[0]].bits));
                let copies = |layout: &Layout| layout.copies(self.role.thread_bits);
                (copies(&layout) == copies(&source)).then_some((strength, layout))
            }
            Kind::Output(_) => {
                let fold = node.operands[0];
                Some((
                    Strength::Forced,
                    self.folded(fold, self.working(fold, &graph[fold].operands)),
                ))
            }
            _ => None,
        }
    }

    /// The layout of a fold's results, from that of its operands.
    fn folded(&self, value: Value, layout: Layout) -> Layout {
        let node = &self.kernel.graph[value];
        match &node.kind {
            Kind::Fold(fold) if fold.kind == FoldKind::Reduce => {
                layout.reduced(fold.axis).through(&Linear::keeping(!fold.axis, node.bits))
            }
            _ => layout,
        }
    }

    /// A write keeps its data's layout unless that would waste most of each sector.
    fn for_writing(&self, value: Value) -> Layout {
        let (node, shape) = (&self.kernel.graph[value], self.kernel.shape(value));
        // A thread with more neighbours than it can store at once would write each sector in pieces.
        let vector =
            self.vector(value).min(if shape.is_dense { shape.unmasked } else { usize::MAX });
        match self.strongest(&node.access().and_then(|access| access.data)) {
            Some((_, own))
                if own.len() <= 2
                    || shape.covers(&own, SECTOR_BYTES)
                    || !self.pipeline.stages.is_empty()
                        && self.kernel.bulk_store(value, &own, self.role.thread_bits).is_some() =>
            {
                own
            }
            Some((_, own)) => {
                // Beyond a line of memory the lanes keep their bits, so fewer elements change threads at once.
                let mut order = shape.order;
                let line = order.len().min((LINE_BYTES / node.ty.bytes()).ilog2() as usize);
                order[line..].sort_by_key(|bit| !own.lanes().contains(bit));
                self.blocked(&order, vector, own.warps())
            }
            None => self.blocked(&shape.order, vector, &[]),
        }
    }

    /// The demand that is met most often, as far as the depth of loops tells.
    fn demanded(&self, value: Value) -> Option<Layout> {
        let graph = self.kernel.graph;
        let depth =
            |user: Value| graph.ancestors(user).filter(|outer| graph[*outer].is_loop()).count();
        let is_natural =
            |layout: &Layout| self.naturals[value].is_some_and(|(_, own)| own == *layout);
        let shared = self.demands[value].iter().filter(|(_, user)| !graph.is_private(*user));
        shared
            .max_by_key(|(layout, user)| (is_natural(layout), depth(*user)))
            .map(|(layout, _)| *layout)
    }

    fn choose(&self, value: Value) -> Layout {
        let (graph, node) = (self.kernel.graph, &self.kernel.graph[value]);
        if node.bits == 0 || graph.is_private(value) {
            return Layout::private(node.bits);
        }
        let (natural, demanded) = (self.naturals[value], self.demanded(value));
        match (&node.kind, natural) {
            (Kind::Fold(_), _) => self.working(value, &node.operands),
            (Kind::Access(_), _) if self.pipeline.load(value).is_some() => {
                let shape = self.kernel.shape(value);
                Layout::blocked(
                    &shape.order,
                    shape.unmasked,
                    self.role.thread_bits.saturating_sub(LANE_BITS),
                    &[],
                )
            }
            (_, Some((Strength::Forced, layout))) => layout,
            (Kind::Access(_), _) => {
                let suits = |layout: &Layout| {
                    natural.is_none() || self.kernel.shape(value).covers(layout, SECTOR_BYTES / 2)
                };
                demanded.filter(suits).unwrap_or_else(|| self.coalesced(value, &[]))
            }
            // The narrower side of a conversion is the cheaper one to move.
            (Kind::Map(_), Some((_, layout))) => match node.operands[..] {
                [source] if graph[source].ty.bits() <= node.ty.bits() => demanded.unwrap_or(layout),
                _ => layout,
            },
            (_, Some((_, layout))) => layout,
            (_, None) => demanded.unwrap_or_else(|| self.plain(value)),
        }
    }

    fn settle(&mut self, value: Value) -> Layout {
        if !std::mem::replace(&mut self.is_settled[value], true) {
            self.role.layouts[value] = self.choose(value);
        }
        self.role.layouts[value]
    }

    /// Notes that `user` reads `value` in `layout`, and so reads whatever that is lazily made from.
    fn demand(&mut self, value: Value, layout: Layout, user: Value) {
        let (mut work, mut seen) = (vec![(value, layout)], FxHashSet::default());
        while let Some((value, layout)) = work.pop() {
            let node = &self.kernel.graph[value];
            match &node.kind {
                _ if node.bits == 0 || !seen.insert((value, layout)) => {}
                _ if !self.kernel.uses.is_lazy[value] => self.demands[value].push((layout, user)),
                Kind::Spread(map) => work.push((node.operands[0], layout.through(map))),
                _ => work.extend(node.operands.iter().map(|operand| (*operand, layout))),
            }
        }
    }

    fn read(&mut self, user: Value, place: usize, value: Value, layout: Layout) {
        self.role.sources.insert((user, place), layout);
        self.demand(value, layout, user);
    }

    fn assign(&mut self, value: Value) {
        let (layout, node) = (self.settle(value), &self.kernel.graph[value]);
        match &node.kind {
            Kind::Carried { .. } | Kind::Output(_) => {}
            Kind::Assign(variables) => {
                for (variable, operand) in variables.iter().zip(&node.operands) {
                    if self.role.live[*variable] {
                        let layout = self.settle(*variable);
                        self.demand(*operand, layout, value);
                    }
                }
            }
            Kind::Extract(_) | Kind::Assert(_) | Kind::Print(_) => {
                for (place, operand) in node.operands.iter().enumerate() {
                    self.read(value, place, *operand, self.working(value, &[*operand]));
                }
            }
            Kind::Product(_) => {
                let method = &self.products[&value];
                self.demand(node.operands[C], layout, value);
                for (place, (factor, source)) in
                    method.factors.iter().zip(&method.sources).enumerate()
                {
                    match source {
                        Source::Registers(layout) => self.demand(*factor, *layout, value),
                        Source::Ring(_) => {}
                        Source::Staged(buffer) => {
                            let mut order: Vec<u32> =
                                each_bit(self.kernel.graph[*factor].mask()).collect();
                            order.sort_by_key(|bit| buffer.offsets.apply(*bit));
                            let rows = self.blocked(
                                &order,
                                (16 / buffer.element_bytes).ilog2() as usize,
                                &[],
                            );
                            let layout = self.naturals[*factor].map_or(rows, |(_, layout)| layout);
                            self.read(value, place, *factor, layout);
                        }
                    }
                }
            }
            _ => match self.pipeline.load(value).map(|load| &load.transfer) {
                Some(Transfer::Tma(_)) => {}
                Some(_) if !self.role.is_producer => {}
                _ => node.operands.iter().for_each(|operand| self.demand(*operand, layout, value)),
            },
        }
    }

    /// The outermost loop or fold around `user` in which `value` does not change.
    fn invariant_in(&self, value: Value, user: Value) -> Option<Value> {
        let graph = self.kernel.graph;
        let made = if let Kind::Carried { owner } = graph[value].kind { owner } else { value };
        let around = graph.ancestors(user).take_while(|outer| *outer > made);
        around
            .filter(|outer| graph[*outer].is_loop() || matches!(graph[*outer].kind, Kind::Fold(_)))
            .last()
    }

    fn hoist(&mut self, values: &[Value]) {
        let mut found = Vec::new();
        for &value in values.iter().filter(|value| self.pipeline.load(**value).is_none()) {
            let others = self.demands[value]
                .iter()
                .filter(|(layout, _)| *layout != self.role.layouts[value]);
            found.extend(others.map(|(layout, user)| {
                (self.invariant_in(value, *user), Hoisted::Layout(value, *layout))
            }));
            let Some(method) = self.products.get(&value) else { continue };
            for (place, factor) in method.factors.iter().enumerate() {
                if let Source::Staged(_) = method.sources[place] {
                    let source = self.kernel.graph.unspread(*factor).0;
                    found.push((self.invariant_in(source, value), Hoisted::Factor(value, place)));
                }
            }
        }
        for (before, hoisted) in
            found.into_iter().filter_map(|(before, hoisted)| Some((before?, hoisted)))
        {
            self.role.hoisted.entry(before).or_default().push(hoisted);
        }
    }
}
