//! Reductions and scans in strips.

use warptile_dtype::ScalarType::I32;
use warptile_tile_ir::Comparison;

use super::{Miner, Picks, STRIP_BITS, Site, fixed};
use crate::ir::{Fold, FoldKind, Graph, Integer, Kind, Sign, Value};
use crate::layout::{Linear, compress, each_bit, low_bits};

fn fold_of(graph: &Graph, owner: Value) -> &Fold {
    let Kind::Fold(fold) = &graph[owner].kind else { unreachable!("only a fold has outputs") };
    fold
}

impl Miner<'_> {
    /// The strips of the results of the fold `owner`.
    pub(super) fn folded(&mut self, owner: Value, picks: &Picks) -> Option<Vec<Value>> {
        let (whole, fold) = (&self.site.graph[owner], fold_of(self.site.graph, owner));
        let across = if fold.kind == FoldKind::Reduce { !fold.axis } else { !0 };
        let places = Linear::from_iter(each_bit(whole.mask() & across));
        let inner = Vec::from_iter(picks.iter().map(|pick| places.apply(*pick)));
        let kept = whole.mask() & !fixed(&inner);
        // The results are remembered together, since a scan's variables must be updated once.
        let outputs = (whole.end.0..).take(whole.operands.len()).map(Value);
        let results = match fold.kind {
            _ if kept.count_ones() > STRIP_BITS + 1 && !self.is_copied(owner) => return None,
            FoldKind::Scan { is_reversed } if fold.axis & !kept != 0 => {
                self.running(owner, picks, is_reversed)?
            }
            _ => {
                let sources = self.strips(&whole.operands, &inner)?;
                self.fold(owner, fold.kind, sources, compress(fold.axis, kept))?
            }
        };
        for (output, result) in outputs.zip(&results) {
            self.made.insert((output, picks.clone()), Some(*result));
        }
        Some(results)
    }

    /// The results of a fold that has the body of `owner`.
    fn fold(
        &mut self,
        owner: Value,
        kind: FoldKind,
        sources: Vec<Value>,
        axis: u32,
    ) -> Option<Vec<Value>> {
        let (graph, bits) = (self.site.graph, self.ir.bits(sources[0]));
        if graph.inside(owner).any(|value| graph[value].has_effect()) {
            return None;
        }
        let read = graph.inside(owner).flat_map(|value| &graph[value].operands);
        let outer = read.chain(&fold_of(graph, owner).yields).filter(|value| **value < owner);
        let outer: Vec<(Value, Value)> =
            outer.map(|value| Some((*value, self.whole(*value)?))).collect::<Option<_>>()?;
        let copy = self.ir.duplicate(owner, &outer);
        let node = &mut self.ir.graph.nodes[copy];
        let Kind::Fold(fold) = &mut node.kind else { unreachable!("it is a copy of a fold") };
        (fold.kind, fold.axis, node.bits, node.operands) = (kind, axis, bits, sources.clone());
        let bits = if kind == FoldKind::Reduce { bits - axis.count_ones() } else { bits };
        let outputs = sources.iter().enumerate().map(|(number, source)| {
            self.ir.push(Kind::Output(number), self.ir.ty(*source), bits, vec![copy])
        });
        Some(outputs.collect())
    }

    /// What the fold `owner` makes of each element that it `met` and the one that is `new`.
    fn combine(&mut self, owner: Value, met: &[Value], new: &[Value]) -> Option<Vec<Value>> {
        let bits = self.ir.bits(met[0]) + 1;
        let side = self.ir.place(1, bits);
        let is_new = self.ir.is_nonzero(side);
        let pairs = met.iter().zip(new).map(|(met, new)| {
            let [met, new] = [met, new].map(|half| self.ir.along(*half, !1, bits));
            self.ir.select(is_new, new, met)
        });
        let pairs = pairs.collect();
        self.fold(owner, FoldKind::Reduce, pairs, 1)
    }

    /// Whether each element of a tile of `bits` has the index bits of `wanted` in `mask`.
    fn has_place(&mut self, bits: u32, mask: u32, wanted: Value) -> Value {
        let places = self.ir.place(low_bits(bits), bits);
        let places = self.ir.with_constant(Integer::And, places, mask.into());
        self.ir.compare(Comparison::Equal, Sign::Unsigned, places, wanted)
    }

    /// Reduces the sink's strip, and gives `totals` with that folded into the rows which it belongs to.
    pub(super) fn accumulate(&mut self, fold: &Fold, totals: &[Value]) -> Option<Vec<Value>> {
        let Site { graph, sink, picks, .. } = self.site;
        let sources = self.strips(&graph[sink].operands, picks)?;
        let parts = match compress(fold.axis, !fixed(picks)) {
            0 => sources,
            axis => self.fold(sink, fold.kind, sources, axis)?,
        };
        let along = Vec::from_iter(picks.iter().map(|pick| pick & fold.axis));
        let across = Vec::from_iter(picks.iter().map(|pick| compress(*pick, !fold.axis)));
        let (bits, rows) = (self.ir.bits(totals[0]), fixed(&across));
        let parts = Vec::from_iter(parts.into_iter().map(|part| self.ir.along(part, !rows, bits)));
        let sums = match self.needs.is_reversed {
            true => self.combine(sink, &parts, totals)?,
            false => self.combine(sink, totals, &parts)?,
        };

        let (has_begun, first_row) = (self.has_begun(&along), self.start(&across));
        let is_own = self.has_place(bits, rows, first_row);
        let updated = (0..totals.len()).map(|nth| {
            let new = self.ir.select(has_begun, sums[nth], parts[nth]);
            self.ir.select(is_own, new, totals[nth])
        });
        Some(updated.collect())
    }

    /// Whether an earlier trip had a strip that differs from this one only `along` an axis.
    fn has_begun(&mut self, along: &Picks) -> Value {
        let (start, first) = (self.start(along), fixed(along) * u32::from(self.needs.is_reversed));
        let done = self.ir.with_constant(Integer::Xor, start, first.into());
        self.ir.is_nonzero(done)
    }

    /// For each needed scan, a zero for each row of its strip of each operand.
    pub(super) fn first_carries(&mut self) -> Vec<Vec<Value>> {
        let (graph, ir) = (self.site.graph, &mut *self.ir);
        let zeros = self.needs.scans.iter().map(|(owner, picks)| {
            let rows = graph[*owner].mask() & !fixed(picks) & !fold_of(graph, *owner).axis;
            let zero = |source: &Value| ir.constant(graph[*source].ty, rows.count_ones(), 0);
            graph[*owner].operands.iter().map(zero).collect()
        });
        zeros.collect()
    }

    /// The strips of a scan whose rows are longer than a strip. A trip folds the last trip's final
    /// element into its first one.
    fn running(&mut self, owner: Value, picks: &Picks, is_reversed: bool) -> Option<Vec<Value>> {
        let (whole, fold) = (&self.site.graph[owner], fold_of(self.site.graph, owner));
        // Successive trips must take successive parts of a row.
        let along = Vec::from_iter(picks.iter().map(|pick| pick & fold.axis));
        let count = fixed(&along).count_ones() as usize;
        let top = each_bit(fold.axis).skip(fold.axis.count_ones() as usize - count);
        let goes_alike = self.needs.scans.is_empty() || self.needs.is_reversed == is_reversed;
        if !top.eq(along[..count].iter().copied()) || !goes_alike || !self.open.is_empty() {
            return None;
        }
        let key = (owner, picks.clone());
        let Some(number) = self.needs.scans.iter().position(|scan| *scan == key) else {
            self.needs.scans.push(key);
            (self.needs.is_reversed, self.is_stale) = (is_reversed, true);
            return None;
        };

        let (carries, sources) =
            (self.carries[number].clone(), self.strips(&whole.operands, picks)?);
        let (axis, bits) = (compress(fold.axis, !fixed(picks)), self.ir.bits(sources[0]));
        let ends = if is_reversed { [axis, 0] } else { [0, axis] };
        let [first, last] = ends.map(|end| self.ir.constant(I32, 0, end.into()));
        let rows = low_bits(bits) & !axis;
        let heads = Vec::from_iter(sources.iter().map(|tile| self.ir.extract(*tile, rows, first)));
        let heads = self.combine(owner, &carries, &heads)?;
        let (is_head, has_begun) = (self.has_place(bits, axis, first), self.has_begun(&along));
        let is_joined = self.ir.integer(Integer::And, is_head, has_begun);
        let joined = heads.into_iter().zip(sources).map(|(head, source)| {
            let head = self.ir.along(head, rows, bits);
            self.ir.select(is_joined, head, source)
        });
        let joined = joined.collect();
        let results = if axis == 0 { joined } else { self.fold(owner, fold.kind, joined, axis)? };
        let tails = results.iter().map(|tile| self.ir.extract(*tile, rows, last));
        self.updates.extend(carries.into_iter().zip(tails));
        Some(results)
    }
}
