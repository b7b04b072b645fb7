//! Reductions and scans. Both combine pairs along one index bit after another.

use warptile_simt::Op;

use super::{Emitter, Held, Tile};
use crate::ir::{Float, Fold, FoldKind, Function, Integer, Kind, Value};
use crate::layout::{LANE_BITS, Layout, Linear, each_bit, union};
use crate::scalar::{Elem, FALSE, TRUE, Word, ZERO};

/// Up to this many partial results are combined by each thread alone, and more by its warp.
const FEW_PARTIALS: usize = 8;

/// One element of each of a fold's operands.
type Row = Vec<Elem>;

/// A thread's share of a fold's operands.
#[derive(Clone)]
struct Rows {
    layout: Layout,
    rows: Vec<Row>,
}

impl Rows {
    fn at(&self, index: u32) -> &Row {
        &self.rows[self.layout.register(index)]
    }

    fn tile(&self, operand: usize) -> Tile {
        Tile::new(self.layout, self.rows.iter().map(|row| row[operand]).collect::<Vec<_>>())
    }

    fn of(layout: Layout, tiles: &[Vec<Elem>]) -> Rows {
        Rows {
            layout,
            rows: (0..layout.len())
                .map(|nth| tiles.iter().map(|tile| tile[nth]).collect())
                .collect(),
        }
    }
}

struct Folder<'e, 'a> {
    emitter: &'e mut Emitter<'a>,
    node: Value,
    fold: &'a Fold,
    is_reversed: bool,
}

impl Folder<'_, '_> {
    fn combine(&mut self, earlier: &Row, later: &Row) -> Row {
        let (mark, this) = (self.emitter.memo.mark(), &mut *self.emitter);
        for (arguments, elems) in self.fold.arguments.iter().zip(earlier.iter().zip(later)) {
            for (argument, elem) in arguments.iter().zip([elems.0, elems.1]) {
                this.held[*argument] = Held::Registers(Tile::new(Layout::private(0), [*elem]));
            }
        }
        this.nodes(this.graph.body(self.node));
        let row = self.fold.yields.iter().map(|value| this.scalar(*value)).collect();
        this.memo.rewind(mark);
        row
    }

    fn choose(&mut self, condition: Word, a: &Row, b: &Row) -> Row {
        a.iter().zip(b).map(|(a, b)| self.emitter.code.choose(condition, *a, *b)).collect()
    }

    /// Whether the body is known not to care which of its arguments is which.
    fn is_commutative(&self) -> bool {
        use Integer::*;
        self.fold.yields.iter().zip(&self.fold.arguments).all(|(value, [a, b])| {
            let node = &self.emitter.graph[*value];
            let commutes = match node.kind {
                Kind::Map(Function::Integer(op)) => {
                    matches!(op, Add | Mul | And | Or | Xor | Min(_) | Max(_))
                }
                Kind::Map(Function::Float(op)) => {
                    matches!(op, Float::Extremum { .. } | Float::Math { op: Op::Add | Op::Mul, .. })
                }
                _ => false,
            };
            commutes && (node.operands == [*a, *b] || node.operands == [*b, *a])
        })
    }

    /// Whether this thread's elements are the later of each pair along the thread bit `place`.
    fn is_later(&mut self, place: usize) -> Word {
        let is_set = self.emitter.code.has_any(self.emitter.setup.thread, 1 << place);
        if self.is_reversed { self.emitter.code.not(is_set) } else { is_set }
    }

    /// The earlier and the later of each pair along `bit`, which is a register's or a lane's.
    fn pairs(&mut self, rows: &Rows, bit: u32, is_ordered: bool) -> Vec<[Row; 2]> {
        let Some(place) = rows.layout.thread_of(bit) else {
            let sides = if self.is_reversed { [bit, 0] } else { [0, bit] };
            return rows
                .layout
                .without(bit)
                .indices()
                .map(|index| sides.map(|side| rows.at(index | side).clone()))
                .collect();
        };
        let is_later = if is_ordered { self.is_later(place) } else { FALSE };
        let pair = |own: &Row| {
            let fetch = |elem: &Elem| Elem {
                word: self.emitter.code.shuffle("bfly", elem.word, (1u32 << place).into()),
                ..*elem
            };
            let other: Row = own.iter().map(fetch).collect();
            [self.choose(is_later, &other, own), self.choose(is_later, own, &other)]
        };
        rows.rows.iter().map(pair).collect()
    }

    fn totals(&mut self, layout: Layout, bit: u32, pairs: &[[Row; 2]]) -> Rows {
        // Two lanes must get the same sum, which they would not if each fused its own product into it.
        let may_fuse = self.emitter.code.may_fuse;
        self.emitter.code.may_fuse &= layout.registers & bit != 0;
        let rows = pairs.iter().map(|[earlier, later]| self.combine(earlier, later)).collect();
        self.emitter.code.may_fuse = may_fuse;
        Rows { layout: layout.without(bit), rows }
    }

    fn moved(&mut self, rows: &Rows, layout: Layout) -> Rows {
        let operands = self.emitter.graph[self.node].operands.iter().enumerate();
        let gather = |(place, operand): (usize, &Value)| {
            self.emitter.gather(rows.tile(place), self.emitter.graph[*operand].ty, layout, ZERO)
        };
        Rows::of(layout, &operands.map(gather).collect::<Vec<_>>())
    }

    /// A layout in which no bit of `axis` is a warp's.
    fn within_warps(layout: Layout, axis: u32) -> Layout {
        let mut bits = each_bit(axis & !union(layout.lanes().iter().copied()));
        let mut threads = layout.threads;
        threads[LANE_BITS..].iter_mut().for_each(|column| *column &= !axis);
        if layout.len() << (axis & !layout.registers).count_ones() > FEW_PARTIALS {
            for column in threads[..LANE_BITS].iter_mut().filter(|column| **column == 0) {
                *column = bits.next().unwrap_or(0);
            }
        }
        Layout { threads, registers: layout.bits() & !union(threads) }
    }

    fn reduce(&mut self, mut rows: Rows) -> Rows {
        let (axis, is_ordered) = (self.fold.axis, !self.is_commutative());
        loop {
            let lanes = union(rows.layout.lanes().iter().copied());
            for bit in each_bit(axis & rows.layout.registers).chain(each_bit(axis & lanes)) {
                let pairs = self.pairs(&rows, bit, is_ordered);
                rows = self.totals(rows.layout, bit, &pairs);
            }
            match axis & rows.layout.bits() {
                0 => return rows,
                left => {
                    let mut divided = rows.layout.reduced(left);
                    divided.registers |= left;
                    rows = self.moved(&rows, Self::within_warps(divided, left));
                }
            }
        }
    }

    /// Whether the element at `index` has another before it along `axis`.
    fn has_earlier(&mut self, layout: &Layout, axis: u32, index: u32) -> Word {
        let first = if self.is_reversed { u32::MAX } else { 0 };
        if (index ^ first) & axis & layout.registers != 0 {
            return TRUE;
        }
        let mask = union(each_bit(axis).filter_map(|bit| Some(1 << layout.thread_of(bit)?)));
        let own = self.emitter.code.binary(Op::And, self.emitter.setup.thread, mask);
        self.emitter.code.test(Op::Ne, own, first & mask)
    }

    /// `row` after `prefix`, if there is one.
    fn extend(&mut self, has_prefix: Word, prefix: &Row, row: &Row) -> Row {
        if has_prefix == FALSE {
            return row.clone();
        }
        let both = self.combine(prefix, row);
        self.choose(has_prefix, &both, row)
    }

    /// For each element, the total of all before it along `axis`. For the first it is anything.
    fn prefixes(&mut self, rows: &Rows, axis: u32) -> Rows {
        let (layout, Some(bit)) = (rows.layout, each_bit(axis).next()) else { return rows.clone() };
        let place = layout.thread_of(bit);
        if place.is_some_and(|place| place >= LANE_BITS) {
            let near = self.moved(rows, Self::within_warps(layout, axis));
            let prefixes = self.prefixes(&near, axis);
            return self.moved(&prefixes, layout);
        }
        let pairs = self.pairs(rows, bit, true);
        let totals = self.totals(layout, bit, &pairs);
        let outer = self.prefixes(&totals, axis & !bit);
        let prefix = |index: u32| {
            let is_later = match place {
                Some(place) => self.is_later(place),
                None => ((index & bit != 0) != self.is_reversed).into(),
            };
            if is_later == FALSE {
                return outer.at(index).clone();
            }
            let has_earlier = self.has_earlier(&layout, axis & !bit, index);
            let later =
                self.extend(has_earlier, outer.at(index), &pairs[outer.layout.register(index)][0]);
            self.choose(is_later, &later, outer.at(index))
        };
        Rows { layout, rows: layout.indices().map(prefix).collect() }
    }

    fn scan(&mut self, rows: &Rows) -> Rows {
        let (layout, prefixes) = (rows.layout, self.prefixes(rows, self.fold.axis));
        let total = |index: u32| {
            let has_earlier = self.has_earlier(&layout, self.fold.axis, index);
            self.extend(has_earlier, prefixes.at(index), rows.at(index))
        };
        Rows { layout, rows: layout.indices().map(total).collect() }
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn fold(&mut self, value: Value, fold: &'a Fold) {
        let (node, layout) = (&self.graph[value], self.role.layouts[value]);
        self.hoist(value);
        let tiles: Vec<Vec<Elem>> = node
            .operands
            .iter()
            .map(|operand| self.tile(*operand, layout).elems.to_vec())
            .collect();
        let (rows, is_reversed) =
            (Rows::of(layout, &tiles), fold.kind == FoldKind::Scan { is_reversed: true });
        let mut folder = Folder { emitter: self, node: value, fold, is_reversed };
        let results = match fold.kind {
            FoldKind::Reduce => {
                let totals = folder.reduce(rows);
                Rows {
                    layout: totals.layout.through(&Linear::keeping(!fold.axis, node.bits)),
                    ..totals
                }
            }
            FoldKind::Scan { .. } => folder.scan(&rows),
        };
        self.outputs.insert(value, (0..tiles.len()).map(|operand| results.tile(operand)).collect());
    }
}
