//! Reductions and scans.
//!
//! Elements are combined as a balanced tree of neighbours, which keeps their order and loses about
//! as little precision as a GPU does. The body runs on a whole level of the tree at once.
//! As on a GPU, the identity is never used.

use warptile_tile_ir::{Direction, Op};

use super::Stop;
use crate::code::{Region, Step};
use crate::machine::{Machine, Outcome};
use crate::tile::{Tile, Words};

/// The lines of a tile that run along the folded axis.
struct Lines {
    /// The product of the sizes before the axis.
    outer: usize,
    length: usize,
    /// The product of the sizes after it.
    inner: usize,
    is_reversed: bool,
}

impl Lines {
    /// The places in the tile of each line's elements `first`, `first + gap` and so on, `count` in all.
    fn places(&self, first: usize, gap: usize, count: usize) -> Vec<usize> {
        let mut places = Vec::with_capacity(self.outer * count * self.inner);
        for line in 0..self.outer {
            for nth in (0..count).map(|nth| first + nth * gap) {
                let nth = if self.is_reversed { self.length - 1 - nth } else { nth };
                let start = (line * self.length + nth) * self.inner;
                places.extend(start..start + self.inner);
            }
        }
        places
    }
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn fold(&mut self, step: &'a Step<'a>) -> Outcome {
        let (axis, scan) = match step.inst.op {
            Op::Reduce { axis, .. } => (axis, None),
            Op::Scan { axis, direction, .. } => (axis, Some(direction)),
            _ => unreachable!("only folds come here"),
        };
        let (shape, body) = (self.shape(step.operands[0]), &step.regions[0]);
        let (outer, length) = (shape[..axis].iter().product(), shape[axis]);
        let inner = shape[axis + 1..].iter().product();
        let lines = Lines { outer, length, inner, is_reversed: scan == Some(Direction::Reverse) };
        let mut tiles: Vec<Tile> = step.operands.iter().map(|it| self.tile(*it).clone()).collect();

        // Going up leaves the total of each aligned run at its end, and coming down fills the gaps.
        let gaps = (0..length.ilog2()).map(|level| 1 << level);
        let up = gaps.clone().map(|gap| (gap - 1, gap, length / gap / 2));
        let down = gaps.rev().skip(1).map(|gap| (2 * gap - 1, gap, length / gap / 2 - 1));
        for (first, gap, count) in up.chain(down.filter(|_| scan.is_some())) {
            let earlier = lines.places(first, 2 * gap, count);
            let earlier = tiles.iter().map(|tile| tile.pick(&earlier)).collect();
            self.combine(body, earlier, &mut tiles, &lines.places(first + gap, 2 * gap, count))?;
        }
        for (result, tile) in step.inst.results.iter().zip(tiles) {
            let totals = || tile.pick(&lines.places(length - 1, 0, 1));
            self.set(result, if scan.is_some() { tile.clone() } else { totals() });
        }
        Ok(())
    }

    /// Replaces the elements at `places` with what `body` makes of the `earlier` ones and them.
    fn combine(
        &mut self,
        body: &'a Region<'a>,
        earlier: Vec<Tile>,
        tiles: &mut [Tile],
        places: &[usize],
    ) -> Outcome {
        let is_elementwise =
            |step: &Step| match &step.inst.op {
                Op::If { .. } | Op::MmaF { .. } | Op::MmaI { .. } => false,
                op if super::shape::is_shaping(op) && !matches!(op, Op::Constant { .. }) => false,
                _ => step.inst.results.iter().all(|result| {
                    self.ty(result).as_tile().is_some_and(|tile| tile.elements() == 1)
                }),
            };
        let at_once = if body.steps.iter().all(is_elementwise) { places.len() } else { 1 };
        for (nth, places) in places.chunks(at_once).enumerate() {
            // NVIDIA's description has the earlier value second in each pair, but a GPU has it first.
            for ((pair, earlier), tile) in body.args.chunks(2).zip(&earlier).zip(&*tiles) {
                let alone = || earlier.rearranged(&|words| Words::One(words[nth]));
                self.set(pair[0], if at_once > 1 { earlier.clone() } else { alone() });
                self.set(pair[1], tile.pick(places));
            }
            self.call(body);
            let Stop::Ended(values) = self.resume()? else {
                unreachable!("the verifier allows no loop in a fold")
            };
            for (tile, value) in tiles.iter_mut().zip(values) {
                tile.put(places, &self.tile(*value).spread(places.len()));
            }
        }
        Ok(())
    }
}
