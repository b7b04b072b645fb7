//! Reductions and scans.

use warptile_tile_ir::{Block, Direction, Inst, Literal, Op, Value};

use super::control::Exit;
use super::{WithBinary, float, integer};
use crate::machine::{Machine, Outcome};
use crate::tile::{Tile, Word};

/// Where the next element and the accumulator stand in each pair of a body's arguments.
/// NVIDIA's description has them the other way round, but a scan on a GPU has them so.
const ACCUMULATOR: usize = 0;
const ELEMENT: usize = 1;

/// The lines of a tile that run along the folded axis.
#[derive(Clone, Copy)]
struct Lines {
    count: usize,
    length: usize,
    stride: usize,
    /// `None` for a reduction, which keeps only each line's last accumulator.
    scan: Option<Direction>,
}

impl Lines {
    /// The places of one line's elements, in the order that they are folded, each with the place
    /// in the result that takes the accumulator after it.
    fn places(self, line: usize) -> impl Iterator<Item = (usize, usize)> {
        let start = line / self.stride * self.stride * self.length + line % self.stride;
        (0..self.length).map(move |step| {
            let is_reversed = self.scan == Some(Direction::Reverse);
            let at = start + self.stride * if is_reversed { self.length - 1 - step } else { step };
            (at, if self.scan.is_some() { at } else { line })
        })
    }

    fn result_len(self) -> usize {
        if self.scan.is_some() { self.count * self.length } else { self.count }
    }
}

/// A fold whose body is one operation on its two arguments, run with no trip through the machine.
struct PlainFold<'a> {
    lines: Lines,
    source: &'a Tile,
    identity: u64,
    element_is_lhs: bool,
}

impl PlainFold<'_> {
    fn run<W: Word>(self, apply: &dyn Fn(W, W) -> W) -> Tile {
        let (source, identity) = (W::of(self.source), W::truncate(self.identity));
        let mut result = vec![identity; self.lines.result_len()];
        for line in 0..self.lines.count {
            let mut accumulator = identity;
            for (from, to) in self.lines.places(line) {
                accumulator = match self.element_is_lhs {
                    true => apply(source[from], accumulator),
                    false => apply(accumulator, source[from]),
                };
                result[to] = accumulator;
            }
        }
        result.into()
    }
}

impl WithBinary for PlainFold<'_> {
    type Output = Tile;

    fn with<W: Word>(self, apply: impl Fn(W, W) -> W) -> Tile {
        self.run(&apply)
    }
}

impl<'a> Machine<'a, '_> {
    pub(super) fn fold(
        &mut self,
        inst: &Inst,
        axis: usize,
        scan: Option<Direction>,
        identities: &[Literal],
        sources: &[Value],
        body: &'a Block,
    ) -> Outcome {
        let shape = self.shape(sources[0]);
        let (length, stride) = (shape[axis], shape[axis + 1..].iter().product());
        let lines = Lines { count: self.tile(sources[0]).len() / length, length, stride, scan };
        if let Some(tile) = self.plain_fold(lines, identities[0], sources[0], body) {
            self.set(inst.results.at(0), tile);
            return Ok(());
        }

        let mut results = vec![vec![0; lines.result_len()]; sources.len()];
        let mut accumulators = Vec::new();
        for line in 0..lines.count {
            accumulators.clear();
            accumulators.extend(identities.iter().map(|identity| identity.bits));
            for (from, to) in lines.places(line) {
                for (nth, pair) in body.args.chunks(2).enumerate() {
                    let (ty, element) = (identities[nth].ty, self.tile(sources[nth]).bits(from));
                    self.set(pair[ELEMENT], Tile::splat(ty, 1, element));
                    self.set(pair[ACCUMULATOR], Tile::splat(ty, 1, accumulators[nth]));
                }
                let Exit::Yield(values) = self.region(body)? else {
                    unreachable!("the verifier lets only `yield` end a fold's body")
                };
                for (nth, value) in values.iter().enumerate() {
                    accumulators[nth] = self.scalar(*value);
                    results[nth][to] = accumulators[nth];
                }
            }
        }
        for ((result, bits), identity) in inst.results.iter().zip(results).zip(identities) {
            self.set(result, Tile::from_fn(identity.ty, bits.len(), |at| bits[at]));
        }
        Ok(())
    }

    fn plain_fold(
        &self,
        lines: Lines,
        identity: Literal,
        source: Value,
        body: &Block,
    ) -> Option<Tile> {
        let [combine, Inst { op: Op::Yield { values }, .. }] = body.ops.as_slice() else {
            return None;
        };
        if body.args.len() != 2 || !combine.results.iter().eq(values.iter().copied()) {
            return None;
        }
        let (element, accumulator) = (body.args[ELEMENT], body.args[ACCUMULATOR]);
        let fold = |operands| {
            let element_is_lhs = operands == (element, accumulator);
            let fold = PlainFold {
                lines,
                source: self.tile(source),
                identity: identity.bits,
                element_is_lhs,
            };
            (element_is_lhs || operands == (accumulator, element)).then_some(fold)
        };
        match float::binary_operands(&combine.op) {
            Some((mode, lhs, rhs)) if mode == float::Mode::default() => {
                Some(float::binary(&combine.op, identity.ty, fold((lhs, rhs))?))
            }
            _ => {
                let fold = fold(integer::total_operands(&combine.op)?)?;
                Some(integer::binary(&combine.op, identity.ty, fold))
            }
        }
    }
}
