//! Strip mining: a tile that is too large is made and used one strip at a time.
//!
//! Each store, assertion and reduction of such a tile, and each product of such factors, is a *sink*.
//! It becomes a loop, whose body works the strip out afresh from memory. A softmax over a long row
//! thus reads the row three times, and holds none of it. The whole tile is left with no user, and so
//! is never computed.

mod folds;
mod loops;
mod strips;

use rustc_hash::FxHashMap;
use warptile_dtype::ScalarType::I32;

use crate::explain::{Choice, Remark};
use crate::import::Builder;
use crate::ir::{Effect, FoldKind, Graph, Integer, Kind, Product, Value};
use crate::layout::{each_bit, low_bits, union};
use crate::scoped::Scoped;

/// The index bits of a strip, which gives each of 512 threads 32 elements.
const STRIP_BITS: u32 = 14;
/// The most bytes of a product's two factors in one trip. Every GPU has room for them.
const FACTOR_BYTES: u32 = 32 << 10;
/// How often one sink's loop is made again for what it [needs](Needs).
const MAX_ATTEMPTS: usize = 64;

/// For each bit of the loop's counter, the index bit of a tile that it stands for, or zero.
type Picks = Vec<u32>;

/// A tile, and which of its elements a trip wants.
type Strip = (Value, Picks);

fn fixed(picks: &Picks) -> u32 {
    union(picks.iter().copied())
}

/// Which nodes are sinks.
#[derive(Clone, Copy, PartialEq)]
pub enum Sinks {
    /// Stores, assertions and reductions, which are cut for the registers' sake.
    Tiles,
    /// Products, which are cut along K so that their factors fit in shared memory.
    Products,
}

/// A kernel, and a remark on each loop that it has gained.
#[derive(Clone)]
pub struct Mined {
    pub graph: Graph,
    pub remarks: Vec<(Value, Remark)>,
}

impl Mined {
    /// The same kernel with a loop wherever one can stand for a sink, if any can.
    pub fn cut(&self, sinks: Sinks) -> Option<Mined> {
        let (graph, mut remarks) = (&self.graph, self.remarks.clone());
        let mut ir = Builder::extending(graph.clone());
        let (mut inserted, mut replaced, mut last_write) = (Vec::new(), Vec::new(), None);
        // Square strips of a product load the least, but a fold wants whole rows.
        let has = |test: fn(&Kind) -> bool| graph.values().any(|value| test(&graph[value].kind));
        let is_square = has(|kind| matches!(kind, Kind::Product(_)))
            && !has(|kind| matches!(kind, Kind::Fold(_)));
        for sink in graph.values() {
            let (node, start) = (&graph[sink], ir.graph.end());
            let picks = match sinks {
                Sinks::Tiles => across_tile(graph, sink, is_square),
                Sinks::Products => along_depth(graph, sink),
            };
            let site = Site { graph, sink, picks: &picks, last_write };
            let outcome = (!picks.is_empty()).then(|| site.mine(&mut ir)).flatten();
            if let Some((owner, results)) = outcome {
                inserted.push((sink, start..ir.graph.end()));
                replaced.extend(results);
                if node.has_effect() || sinks == Sinks::Products {
                    ir.erase(sink);
                }
                let choice = Choice::Strips { count: 1 << picks.len() };
                remarks.push((owner, Remark { span: node.span.clone(), choice, obstacle: None }));
            }
            if node.access().is_some_and(|access| !access.is_weak_load()) {
                last_write = Some(sink);
            }
        }
        (!inserted.is_empty()).then(|| {
            let (graph, places) = ir.graph.spliced(graph.end(), &inserted, &replaced);
            remarks.iter_mut().for_each(|(owner, _)| *owner = places[*owner]);
            Mined { graph, remarks }
        })
    }
}

/// The index bits that the loop for a store, an assertion or a reduction counts through.
fn across_tile(graph: &Graph, sink: Value, is_square: bool) -> Picks {
    let node = &graph[sink];
    let Some(whole) = node.operands.first().map(|tile| graph[*tile].mask()) else { return vec![] };
    let mut axes = match &node.kind {
        Kind::Access(access) if access.effect == Effect::Store && is_square => access.axes.clone(),
        Kind::Access(access) if access.effect == Effect::Store => vec![whole],
        Kind::Fold(fold) if fold.kind == FoldKind::Reduce => vec![whole],
        Kind::Assert(_) => vec![whole],
        _ => return Vec::new(),
    };
    for _ in STRIP_BITS..whole.count_ones() {
        let longest = axes.iter_mut().rev().max_by_key(|axis| axis.count_ones());
        longest.into_iter().for_each(|axis| *axis &= *axis >> 1);
    }
    each_bit(whole & !union(axes)).collect()
}

/// The index bits of its left factor that the loop for a product counts through.
fn along_depth(graph: &Graph, sink: Value) -> Picks {
    let Some(Product { k, .. }) = graph[sink].product() else { return Vec::new() };
    let bytes: u32 = graph[sink].operands[..2].iter().map(|factor| graph[*factor].bytes()).sum();
    let cuts = bytes.div_ceil(FACTOR_BYTES).next_power_of_two().ilog2();
    each_bit(low_bits(k) & !low_bits(k.saturating_sub(cuts))).collect()
}

/// A sink, and what its loop counts through.
#[derive(Clone, Copy)]
struct Site<'a> {
    graph: &'a Graph,
    sink: Value,
    picks: &'a Picks,
    /// The last write before the sink.
    last_write: Option<Value>,
}

/// The loop for a sink, and each result of the sink paired with what takes its place.
type Replacement = (Value, Vec<(Value, Value)>);

/// What must stand before a loop, and is only found while its body is made.
#[derive(Default)]
struct Needs {
    /// For each loop that is copied, the strips of its variables and of the tiles from before it.
    inputs: FxHashMap<Value, Vec<Strip>>,
    /// The scans that run on from one strip to the next, and whether they go backwards.
    scans: Vec<Strip>,
    is_reversed: bool,
}

impl Site<'_> {
    fn mine(self, ir: &mut Builder) -> Option<Replacement> {
        let (node, start, mut needs) = (&self.graph[self.sink], ir.graph.end(), Needs::default());
        for _ in 0..MAX_ATTEMPTS {
            let mark = ir.resume(node.parent, node.span.clone());
            let mut miner = Miner::new(self, ir, &mut needs);
            let (outcome, is_stale) = (miner.replace(), miner.is_stale);
            ir.forget(mark);
            if outcome.is_some() && !is_stale {
                return outcome;
            }
            ir.graph.nodes.0.truncate(start.0 as usize);
            if !is_stale {
                break;
            }
        }
        None
    }
}

/// One attempt at the loop for a sink.
struct Miner<'a> {
    site: Site<'a>,
    ir: &'a mut Builder,
    needs: &'a mut Needs,
    /// Whether the needs have grown, so that this attempt is void.
    is_stale: bool,
    counter: Option<Value>,
    made: Scoped<Strip, Option<Value>>,
    depth: usize,
    /// The loops whose copies are being made, from the outermost.
    open: Vec<Value>,
    /// The variables of each of the needed scans.
    carries: Vec<Vec<Value>>,
    /// Variables of the sink's loop, each with its value for the next trip.
    updates: Vec<(Value, Value)>,
}

impl<'a> Miner<'a> {
    fn new(site: Site<'a>, ir: &'a mut Builder, needs: &'a mut Needs) -> Miner<'a> {
        let (is_stale, counter, made, depth, open, carries, updates) = Default::default();
        Miner { site, ir, needs, is_stale, counter, made, depth, open, carries, updates }
    }

    fn replace(&mut self) -> Option<Replacement> {
        let Site { graph, sink, picks, .. } = self.site;
        let node = &graph[sink];
        let (outputs, mut initial) = match node.kind {
            Kind::Fold(_) => {
                let outputs = Vec::from_iter((node.end.0..).take(node.operands.len()).map(Value));
                if graph[outputs[0]].bits > STRIP_BITS {
                    return None;
                }
                let zeros = outputs.iter().map(|output| self.ir.like(*output, 0)).collect();
                (outputs, zeros)
            }
            Kind::Product(_) => (vec![sink], vec![node.operands[2]]),
            _ => Default::default(),
        };
        let carries = self.first_carries();
        let trips = self.ir.constant(I32, 0, 1 << picks.len());
        let totals = Vec::from_iter(initial.iter().map(|first| self.ir.variable(*first)));
        for zeros in &carries {
            self.carries.push(zeros.iter().map(|zero| self.ir.variable(*zero)).collect());
        }
        initial.extend(carries.concat());
        let variables = [totals.clone(), self.carries.concat()].concat();
        self.ir.assign(&variables, &initial);

        let owner = self.ir.own(Kind::For, vec![trips], &variables);
        let mark = self.ir.open(owner);
        let trip = self.ir.push(Kind::Argument, I32, 0, Vec::new());
        let flipped = if self.needs.is_reversed { low_bits(picks.len() as u32) } else { 0 };
        self.counter = Some(self.ir.with_constant(Integer::Xor, trip, flipped.into()));
        let next = match &node.kind {
            Kind::Access(access) => self.access(sink, access, picks).map(|_| Vec::new())?,
            Kind::Fold(fold) => self.accumulate(fold, &totals)?,
            Kind::Product(product) => {
                let rows = picks.iter().map(|pick| pick << product.n).collect();
                let left = self.strip(node.operands[0], picks)?;
                let right = self.strip(node.operands[1], &rows)?;
                let part = Kind::Product(Product { k: product.k - picks.len() as u32, ..*product });
                self.ir.span = node.span.clone();
                vec![self.ir.pure(part, node.ty, node.bits, vec![left, right, totals[0]])]
            }
            assertion => {
                let condition = self.strip(node.operands[0], picks)?;
                self.ir.statement(assertion.clone(), vec![condition]);
                Vec::new()
            }
        };
        let updates = totals.iter().copied().zip(next).chain(self.updates.drain(..));
        let (variables, values): (Vec<Value>, Vec<Value>) = updates.unzip();
        self.ir.assign(&variables, &values);
        self.ir.close(owner, mark);
        Some((owner, outputs.into_iter().zip(totals).collect()))
    }
}
