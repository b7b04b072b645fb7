//! Strip mining: a tile that is too large for the registers is made and used one strip at a time.
//!
//! Each store, assertion and reduction of such a tile becomes a loop, whose body works the strip out
//! afresh from memory. A softmax over a long row thus reads the row three times, and holds none of it.
//! The whole tile is left with no user, and so is never computed.

use rustc_hash::FxHashMap;
use warptile_dtype::ScalarType::I32;
use warptile_tile_ir::Comparison;

use crate::explain::{Choice, Remark};
use crate::import::Builder;
use crate::ir::{Access, Effect, Fold, FoldKind, Graph, Integer, Kind, Promise, Sign, Value};
use crate::layout::{Linear, compress, each_bit, low_bits, union};

/// The index bits of a strip, which gives each of 512 threads 32 elements.
const STRIP_BITS: u32 = 14;
/// The longest chain of operations that is followed back from a strip.
const MAX_DEPTH: usize = 200;

/// For each bit of the loop's counter, the index bit of a tile that it stands for, or zero.
type Picks = Vec<u32>;

fn fixed(picks: &Picks) -> u32 {
    union(picks.iter().copied())
}

/// `graph` with a loop wherever one can stand for a large tile, and each loop with a remark on it.
pub fn mined(graph: &Graph) -> (Graph, Vec<(Value, Remark)>) {
    let mut ir = Builder::extending(graph.clone());
    let (mut inserted, mut replaced, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    let mut last_write = None;
    for sink in graph.values() {
        let node = &graph[sink];
        let bits = node.operands.first().map_or(0, |operand| graph[*operand].bits);
        let is_sink = match &node.kind {
            Kind::Access(access) => access.effect == Effect::Store,
            Kind::Fold(fold) => fold.kind == FoldKind::Reduce,
            kind => matches!(kind, Kind::Assert(_)),
        };
        if is_sink && bits > STRIP_BITS {
            let (start, picks) = (ir.graph.end(), each_bit(picked_bits(bits)).collect());
            let mark = ir.resume(node.parent, node.span.clone());
            let (made, counter) = Default::default();
            let mut miner = Miner { graph, ir: &mut ir, sink, last_write, counter, made, depth: 0 };
            let outcome = miner.replace(&picks);
            ir.forget(mark);
            match outcome {
                Some((owner, results)) => {
                    inserted.push((sink, start..ir.graph.end()));
                    replaced.extend(results);
                    if node.has_effect() {
                        ir.erase(sink);
                    }
                    let choice = Choice::Strips { count: 1 << picks.len() };
                    remarks
                        .push((owner, Remark { span: node.span.clone(), choice, obstacle: None }));
                }
                None => ir.graph.nodes.0.truncate(start.0 as usize),
            }
        }
        if is_write(graph, sink) {
            last_write = Some(sink);
        }
    }
    let (mined, places) = ir.graph.spliced(graph.end(), &inserted, &replaced);
    (mined, remarks.into_iter().map(|(owner, remark)| (places[owner], remark)).collect())
}

/// The index bits of a sink that its loop counts through.
fn picked_bits(bits: u32) -> u32 {
    low_bits(bits) & !low_bits(STRIP_BITS)
}

fn is_write(graph: &Graph, value: Value) -> bool {
    graph[value].access().is_some_and(|access| !access.is_weak_load())
}

/// Makes the loop for one sink.
struct Miner<'a> {
    graph: &'a Graph,
    ir: &'a mut Builder,
    sink: Value,
    /// The last write before the sink.
    last_write: Option<Value>,
    counter: Option<Value>,
    made: FxHashMap<(Value, Picks), Option<Value>>,
    depth: usize,
}

impl Miner<'_> {
    /// Adds and gives the loop, and pairs each result of the sink with what takes its place.
    fn replace(&mut self, picks: &Picks) -> Option<(Value, Vec<(Value, Value)>)> {
        let (graph, node) = (self.graph, &self.graph[self.sink]);
        let outputs = match node.kind {
            Kind::Fold(_) => (node.end.0..).take(node.operands.len()).map(Value).collect(),
            _ => Vec::new(),
        };
        if outputs.iter().any(|output| graph[*output].bits > STRIP_BITS) {
            return None;
        }
        let zeros = Vec::from_iter(outputs.iter().map(|output| self.ir.like(*output, 0)));
        let trips = self.ir.constant(I32, 0, 1 << picks.len());
        let totals = Vec::from_iter(zeros.iter().map(|zero| self.ir.variable(*zero)));
        self.ir.assign(&totals, &zeros);
        let owner = self.ir.own(Kind::For, vec![trips], &totals);
        let mark = self.ir.open(owner);
        self.counter = Some(self.ir.push(Kind::Argument, I32, 0, Vec::new()));
        match &node.kind {
            Kind::Access(access) => _ = self.access(self.sink, access, picks)?,
            Kind::Fold(fold) => self.accumulate(fold, picks, &totals)?,
            assertion => {
                let condition = self.strip(node.operands[0], picks)?;
                self.ir.statement(assertion.clone(), vec![condition]);
            }
        }
        self.ir.close(owner, mark);
        Some((owner, outputs.into_iter().zip(totals).collect()))
    }

    /// The index where this trip's strip starts.
    fn start(&mut self, picks: &Picks) -> Value {
        let (counter, zero) =
            (self.counter.expect("the loop is open"), self.ir.constant(I32, 0, 0));
        (0..).zip(picks).fold(zero, |start, (place, pick)| {
            let moved = self.ir.with_constant(Integer::Shr(Sign::Unsigned), counter, place);
            let bit = self.ir.with_constant(Integer::And, moved, 1);
            let step = self.ir.with_constant(Integer::Mul, bit, u64::from(*pick));
            self.ir.integer(Integer::Add, start, step)
        })
    }

    fn strips(&mut self, values: &[Value], picks: &Picks) -> Option<Vec<Value>> {
        values.iter().map(|value| self.strip(*value, picks)).collect()
    }

    /// The elements of `value` whose picked index bits are the counter's, unless that needs all of a large tile.
    fn strip(&mut self, value: Value, picks: &Picks) -> Option<Value> {
        let key = (value, picks.clone());
        if fixed(picks) == 0 {
            return Some(value);
        }
        if let Some(made) = self.made.get(&key) {
            return *made;
        }
        let node = &self.graph[value];
        self.depth += 1;
        let afresh = (self.depth <= MAX_DEPTH).then(|| self.afresh(value, picks)).flatten();
        self.depth -= 1;
        let made = afresh.or_else(|| {
            let (kept, start) = (node.mask() & !fixed(picks), self.start(picks));
            let (kind, bits) = (Kind::Extract(each_bit(kept).collect()), kept.count_ones());
            (node.bits <= STRIP_BITS).then(|| self.ir.pure(kind, node.ty, bits, vec![value, start]))
        });
        self.made.insert(key, made);
        made
    }

    /// Computes the strip as the whole tile would have been.
    fn afresh(&mut self, value: Value, picks: &Picks) -> Option<Value> {
        let (graph, node) = (self.graph, &self.graph[value]);
        let kept = node.mask() & !fixed(picks);
        let bits = kept.count_ones();
        Some(match &node.kind {
            Kind::Constant(constant) => self.ir.constant(node.ty, bits, *constant),
            Kind::Iota => {
                let (start, own) = (self.start(picks), Vec::from_iter(each_bit(kept)));
                own.chunk_by(|low, high| low * 2 == *high).fold(start, |sum, run| {
                    let places = self.ir.place(compress(union(run.iter().copied()), kept), bits);
                    let steps = self.ir.with_constant(Integer::Mul, places, run[0].into());
                    self.ir.integer(Integer::Add, sum, steps)
                })
            }
            Kind::Spread(map) => {
                let inner = Vec::from_iter(picks.iter().map(|pick| map.apply(*pick)));
                let map = each_bit(kept).map(|bit| compress(map.apply(bit), !fixed(&inner)));
                let (map, source) = (map.collect(), self.strip(node.operands[0], &inner)?);
                self.ir.spread(source, &map)
            }
            Kind::Map(function) => {
                let operands = self.strips(&node.operands, picks)?;
                self.ir.span = node.span.clone();
                self.ir.map(*function, node.ty, &operands)
            }
            Kind::Assume(promise) => {
                let (promise, source) =
                    (within(*promise, kept), self.strip(node.operands[0], picks)?);
                self.ir.pure(Kind::Assume(promise), node.ty, bits, vec![source])
            }
            Kind::Access(access) if self.may_load_again(value, access, picks) => {
                self.access(value, access, picks)?
            }
            // Whole rows of a fold can be done in the strip that wants them.
            Kind::Output(number) => {
                let (owner, whole) = (node.operands[0], &graph[node.operands[0]]);
                let Kind::Fold(fold) = &whole.kind else { unreachable!("only a fold has outputs") };
                let across = if fold.kind == FoldKind::Reduce { !fold.axis } else { !0 };
                let places = Linear::from_iter(each_bit(whole.mask() & across));
                let inner = Vec::from_iter(picks.iter().map(|pick| places.apply(*pick)));
                let kept = whole.mask() & !fixed(&inner);
                if fold.axis & !kept != 0 || kept.count_ones() > STRIP_BITS + 1 {
                    return None;
                }
                let sources = self.strips(&whole.operands, &inner)?;
                self.fold(owner, sources, compress(fold.axis, kept))?[*number]
            }
            _ => return None,
        })
    }

    /// Whether memory still holds, while the loop runs, what `load` found there.
    fn may_load_again(&self, load: Value, access: &Access, picks: &Picks) -> bool {
        let (graph, sink) = (self.graph, &self.graph[self.sink]);
        // A store in place changes only the strip that its trip has just read.
        let is_spared = sink.access().is_none_or(|store| {
            store.pointer == access.pointer
                && picks.iter().copied().eq(each_bit(picked_bits(sink.bits)))
        });
        let is_undisturbed = self.last_write < Some(load) && graph[load].parent == sink.parent;
        access.is_weak_load() && (!graph[load].order.precedes_writes || is_undisturbed && is_spared)
    }

    fn access(&mut self, value: Value, access: &Access, picks: &Picks) -> Option<Value> {
        let (node, kept) = (&self.graph[value], !fixed(picks));
        let mut strip =
            |tile: Option<Value>| tile.map_or(Some(None), |it| self.strip(it, picks).map(Some));
        let (mask, data) = (strip(access.mask)?, strip(access.data)?);
        let pointer = self.strip(access.pointer, picks)?;
        let axes = access.axes.iter().map(|axis| compress(*axis, kept)).collect();
        self.ir.span = node.span.clone();
        let strip = Access { axes, pointer, mask, data, window: None, ..access.clone() };
        let made = self.ir.access(strip, node.ty);
        self.ir.graph.nodes[made].order = node.order;
        Some(made)
    }

    /// The results of the fold `owner` for other `sources`.
    fn fold(&mut self, owner: Value, sources: Vec<Value>, axis: u32) -> Option<Vec<Value>> {
        let (graph, bits) = (self.graph, self.ir.bits(sources[0]));
        if graph.inside(owner).any(|value| graph[value].has_effect()) {
            return None;
        }
        let copy = self.ir.duplicate(owner);
        let node = &mut self.ir.graph.nodes[copy];
        let Kind::Fold(fold) = &mut node.kind else { unreachable!("it is a copy of a fold") };
        (fold.axis, node.bits, node.operands) = (axis, bits, sources.clone());
        let bits = if fold.kind == FoldKind::Reduce { bits - axis.count_ones() } else { bits };
        let outputs = sources.iter().enumerate().map(|(number, source)| {
            self.ir.push(Kind::Output(number), self.ir.ty(*source), bits, vec![copy])
        });
        Some(outputs.collect())
    }

    /// Reduces the strip, and folds that into the rows of `totals` which it belongs to.
    fn accumulate(&mut self, fold: &Fold, picks: &Picks, totals: &[Value]) -> Option<()> {
        let (node, kept) = (&self.graph[self.sink], !fixed(picks));
        let sources = self.strips(&node.operands, picks)?;
        let parts = match compress(fold.axis, kept) {
            0 => sources,
            axis => self.fold(self.sink, sources, axis)?,
        };
        let along = Vec::from_iter(picks.iter().map(|pick| pick & fold.axis));
        let across = Vec::from_iter(picks.iter().map(|pick| compress(*pick, !fold.axis)));
        let (bits, rows) = (self.ir.bits(totals[0]), fixed(&across));
        let parts = Vec::from_iter(parts.into_iter().map(|part| self.ir.along(part, !rows, bits)));

        let side = self.ir.place(1, bits + 1);
        let is_part = self.ir.is_nonzero(side);
        let pairs = totals.iter().zip(&parts).map(|(total, part)| {
            let [total, part] = [total, part].map(|half| self.ir.along(*half, !1, bits + 1));
            self.ir.select(is_part, part, total)
        });
        let pairs = pairs.collect();
        let sums = self.fold(self.sink, pairs, 1)?;

        let (done, first_row) = (self.start(&along), self.start(&across));
        let (has_begun, places) = (self.ir.is_nonzero(done), self.ir.place(low_bits(bits), bits));
        let corners = self.ir.with_constant(Integer::And, places, rows.into());
        let is_own = self.ir.compare(Comparison::Equal, Sign::Unsigned, corners, first_row);
        let updated = Vec::from_iter((0..totals.len()).map(|nth| {
            let new = self.ir.select(has_begun, sums[nth], parts[nth]);
            self.ir.select(is_own, new, totals[nth])
        }));
        self.ir.assign(totals, &updated);
        Some(())
    }
}

/// What `promise` says of a strip that has the `kept` index bits.
fn within(promise: Promise, kept: u32) -> Promise {
    match promise {
        Promise::Aligned { mut alignment, run, step } => {
            let whole = union(each_bit(run).take_while(|bit| kept & bit != 0));
            if whole != run {
                alignment = alignment.min(step.trailing_zeros() + whole.count_ones());
            }
            Promise::Aligned { alignment, run: compress(whole, kept), step }
        }
        Promise::Constant(mask) => Promise::Constant(compress(mask, kept)),
        Promise::Within(..) => promise,
    }
}
