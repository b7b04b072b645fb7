//! Working out one strip of a tile, by following the operations that made the whole.

use warptile_dtype::ScalarType::{I32, I64};

use super::{Miner, Picks, STRIP_BITS, Site, fixed};
use crate::ir::{Access, Axis, Effect, Integer, Kind, Product, Promise, Sign, Value, Window};
use crate::layout::{compress, each_bit, low_bits, union};

/// The longest chain of operations that is followed back from a strip.
const MAX_DEPTH: usize = 200;

impl Miner<'_> {
    /// The index where this trip's strip starts.
    pub(super) fn start(&mut self, picks: &Picks) -> Value {
        let (counter, zero) =
            (self.counter.expect("the loop is open"), self.ir.constant(I32, 0, 0));
        (0..).zip(picks).fold(zero, |start, (place, pick)| {
            let moved = self.ir.with_constant(Integer::Shr(Sign::Unsigned), counter, place);
            let bit = self.ir.with_constant(Integer::And, moved, 1);
            let step = self.ir.with_constant(Integer::Mul, bit, u64::from(*pick));
            self.ir.integer(Integer::Add, start, step)
        })
    }

    pub(super) fn strips(&mut self, values: &[Value], picks: &Picks) -> Option<Vec<Value>> {
        values.iter().map(|value| self.strip(*value, picks)).collect()
    }

    /// All of `value`, which is a copy if it lies in a loop that is being copied.
    pub(super) fn whole(&mut self, value: Value) -> Option<Value> {
        self.strip(value, &vec![0; self.site.picks.len()])
    }

    /// The elements of `value` whose picked index bits are the counter's, unless that needs all of a large tile.
    pub(super) fn strip(&mut self, value: Value, picks: &Picks) -> Option<Value> {
        let (graph, key) = (self.site.graph, (value, picks.clone()));
        if let Some(made) = self.made.get(&key) {
            return *made;
        }
        if fixed(picks) == 0 && !self.is_copied(value) {
            return Some(value);
        }
        self.require_input(&key)?;
        self.depth += 1;
        let afresh = (self.depth <= MAX_DEPTH).then(|| self.afresh(value, picks)).flatten();
        self.depth -= 1;
        let node = &graph[value];
        // A factor that spills is slow, but one that overflows shared memory cannot run.
        let may_hold = node.bits <= STRIP_BITS || graph[self.site.sink].product().is_some();
        let made = afresh.or_else(|| {
            let whole = (may_hold && fixed(picks) != 0).then(|| self.whole(value))??;
            let (kept, start) = (node.mask() & !fixed(picks), self.start(picks));
            Some(self.ir.extract(whole, kept, start))
        });
        self.made.insert(key, made);
        made
    }

    /// Computes the strip as the whole tile would have been.
    fn afresh(&mut self, value: Value, picks: &Picks) -> Option<Value> {
        let node = &self.site.graph[value];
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
            Kind::Product(product) if node.bits > STRIP_BITS || self.is_copied(value) => {
                self.product(value, *product, picks)?
            }
            Kind::Output(number) => self.folded(node.operands[0], picks)?[*number],
            Kind::Carried { owner } => self.variable(*owner, (value, picks.clone()))?,
            Kind::Table(_) | Kind::Extract(_) | Kind::Global(_) if fixed(picks) == 0 => {
                let operands = self.strips(&node.operands, picks)?;
                self.ir.pure(node.kind.clone(), node.ty, bits, operands)
            }
            Kind::BlockId(_) | Kind::BlockCount(_) => {
                self.ir.pure(node.kind.clone(), node.ty, bits, Vec::new())
            }
            _ => return None,
        })
    }

    /// A strip of a product takes some rows of the left factor, and some columns of the right.
    fn product(&mut self, value: Value, whole: Product, picks: &Picks) -> Option<Value> {
        let (node, Product { batch, m, n, k, .. }) = (&self.site.graph[value], whole);
        let left = picks.iter().map(|pick| pick >> n << k).collect();
        let right = picks.iter().map(|pick| pick >> (m + n) << (k + n) | pick & low_bits(n));
        let operands = vec![
            self.strip(node.operands[0], &left)?,
            self.strip(node.operands[1], &right.collect())?,
            self.strip(node.operands[2], picks)?,
        ];
        let [batch, m, n] = [(batch, m + n), (m, n), (n, 0)]
            .map(|(side, first)| (!fixed(picks) >> first & low_bits(side)).count_ones());
        self.ir.span = node.span.clone();
        let part = Kind::Product(Product { batch, m, n, ..whole });
        Some(self.ir.pure(part, node.ty, batch + m + n, operands))
    }

    /// Whether memory still holds, while the loop runs, what `load` found there.
    fn may_load_again(&self, load: Value, access: &Access, picks: &Picks) -> bool {
        let Site { graph, sink, picks: stored, last_write } = self.site;
        // A store in place changes only the strip that its trip has just read.
        let is_spared = graph[sink]
            .access()
            .is_none_or(|store| store.pointer == access.pointer && picks == stored);
        let is_undisturbed = last_write < Some(load) && graph[load].parent == graph[sink].parent;
        access.is_weak_load() && (!graph[load].order.precedes_writes || is_undisturbed && is_spared)
    }

    pub(super) fn access(&mut self, value: Value, access: &Access, picks: &Picks) -> Option<Value> {
        let (node, kept, none) = (&self.site.graph[value], !fixed(picks), vec![0; picks.len()]);
        let mut strip = |tile: Option<Value>, picks| {
            tile.map_or(Some(None), |it| self.strip(it, picks).map(Some))
        };
        let (mask, data) = (strip(access.mask, picks)?, strip(access.data, picks)?);
        let interior = strip(access.interior, &none)?;
        let pointer = self.strip(access.pointer, picks)?;
        let axes = access.axes.iter().map(|axis| compress(*axis, kept)).collect();
        let window = access.window.as_ref().and_then(|window| self.window(window, picks));
        let origins = Vec::from_iter(window.iter().flat_map(|it| &it.axes).map(|it| it.origin));
        self.ir.span = node.span.clone();
        let strip = Access { axes, pointer, mask, data, interior, window, ..access.clone() };
        let made = self.ir.access(strip, node.ty);
        self.ir.graph.nodes[made].order = node.order;
        if access.effect == Effect::Store {
            // TMA may want them, and unlike a whole tile's they are no part of the pointers.
            self.ir.graph.nodes[made].operands.extend(origins);
        }
        Some(made)
    }

    /// The part of `whole` that the strip covers, if that is a box.
    fn window(&mut self, whole: &Window, picks: &Picks) -> Option<Window> {
        let (kept, mut axes) = (!fixed(picks), Vec::new());
        for Axis { bits, size, stride, origin } in whole.axes.iter().copied() {
            if compress(kept, bits) != low_bits((bits & kept).count_ones()) {
                return None;
            }
            let start = self.start(&picks.iter().map(|pick| compress(*pick, bits)).collect());
            let (origin, start) = (self.whole(origin)?, self.ir.resize(start, Sign::Unsigned, I64));
            axes.push(Axis {
                bits: compress(bits, kept),
                size: self.whole(size)?,
                stride: self.whole(stride)?,
                origin: self.ir.integer(Integer::Add, origin, start),
            });
        }
        let enabled = whole.enabled.map_or(Some(None), |enabled| self.whole(enabled).map(Some))?;
        Some(Window { base: self.whole(whole.base)?, axes, enabled })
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
