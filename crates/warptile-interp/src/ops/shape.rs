//! Making tiles, and moving their elements about.

use warptile_tile_ir::{Inst, Op, Value};

use crate::machine::{Machine, Outcome};
use crate::tile::{Tile, Words};
use crate::{FailureKind, layout};

pub(super) fn is_shaping(op: &Op) -> bool {
    matches!(
        op,
        Op::Constant { .. }
            | Op::Iota {}
            | Op::Broadcast { .. }
            | Op::Permute { .. }
            | Op::Extract { .. }
            | Op::Insert { .. }
            | Op::Cat { .. }
            | Op::Pack { .. }
            | Op::Unpack { .. }
    )
}

/// A tile of `shape` whose elements lie in `source` from `start` on, `strides` apart.
fn gather(source: &Tile, start: usize, shape: &[usize], strides: &[usize]) -> Tile {
    let (Some(&width), Some(&stride)) = (shape.last(), strides.last()) else {
        return source.clone();
    };
    let rows = layout::row_starts(shape, strides);
    source.rearranged(&|source| {
        let mut words = Vec::with_capacity(rows.len() * width);
        for row in rows.iter().map(|row| &source[start + row..]) {
            match stride {
                0 => words.resize(words.len() + width, row[0]),
                1 => words.extend_from_slice(&row[..width]),
                _ => words.extend((0..width).map(|column| row[column * stride])),
            }
        }
        words.into()
    })
}

/// The bits of elements that are `from` bits wide, low first, as elements that are `to` bits wide.
fn regroup(source: &Tile, from: usize, to: usize) -> Tile {
    let count = source.len() * from / to;
    let parts = |at: usize| at * to / from..((at + 1) * to).div_ceil(from);
    let words = Words::from_fn(count, &|at| {
        let joined = parts(at).enumerate().map(|(nth, part)| source.words[part] << (nth * from));
        joined.sum::<u64>() >> (at * to % from) & u64::MAX >> (64 - to)
    });
    let worst = |marks: &[u64]| {
        Words::from_fn(count, &|at| marks[parts(at)].iter().fold(0, |a, b| a.max(*b)))
    };
    Tile::new(words, source.marks.as_deref().map(worst))
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn shaping(&self, inst: &Inst) -> Outcome<Tile> {
        let result = self.tile_type(inst.results.at(0));
        Ok(match &inst.op {
            Op::Constant { elements } => match **elements {
                [bits] => Words::splat(bits, result.elements()).into(),
                _ => Words::from(elements.to_vec()).into(),
            },
            Op::Iota {} => Words::from(Vec::from_iter(0..result.elements() as u64)).into(),
            Op::Broadcast { source } if self.tile(*source).len() == 1 => {
                self.tile(*source).spread(result.elements())
            }
            Op::Broadcast { source } => {
                let from = self.shape(*source);
                let strides = layout::strides(from).into_iter().zip(from);
                let strides: Vec<usize> =
                    strides.map(|(stride, size)| if *size == 1 { 0 } else { stride }).collect();
                gather(self.tile(*source), 0, &result.shape, &strides)
            }
            Op::Permute { permutation, source } => {
                let from = layout::strides(self.shape(*source));
                let strides: Vec<usize> = permutation.iter().map(|axis| from[*axis]).collect();
                gather(self.tile(*source), 0, &result.shape, &strides)
            }
            Op::Extract { source, indices } => {
                let (start, strides) =
                    self.part(inst, self.shape(*source), &result.shape, indices)?;
                gather(self.tile(*source), start, &result.shape, &strides)
            }
            Op::Insert { source, destination, indices } => {
                let part = self.shape(*source);
                let (start, strides) = self.part(inst, &result.shape, part, indices)?;
                let (rows, width) =
                    (layout::row_starts(part, &strides), *part.last().unwrap_or(&1));
                self.tile(*destination).merged(self.tile(*source), &|whole, part| {
                    let mut words = whole.to_vec();
                    for (row, new) in rows.iter().zip(part.chunks(width)) {
                        words[start + row..][..width].copy_from_slice(new);
                    }
                    words.into()
                })
            }
            Op::Cat { axis, lhs, rhs } => {
                let run = |value| self.shape(value)[*axis..].iter().product();
                self.tile(*lhs).merged(self.tile(*rhs), &|left, right| {
                    let mut words = Vec::with_capacity(left.len() + right.len());
                    for (left, right) in left.chunks(run(*lhs)).zip(right.chunks(run(*rhs))) {
                        words.extend_from_slice(left);
                        words.extend_from_slice(right);
                    }
                    words.into()
                })
            }
            Op::Pack { source } | Op::Unpack { source } => {
                let bits = |value| self.scalar_type(value).bits() as usize;
                regroup(self.tile(*source), bits(*source), bits(inst.results.at(0)))
            }
            _ => unreachable!("only shaping operations come here"),
        })
    }

    /// Where the part at `indices` starts in the whole, and the whole's strides.
    fn part(
        &self,
        inst: &Inst,
        whole: &[usize],
        part: &[usize],
        indices: &[Value],
    ) -> Outcome<(usize, Vec<usize>)> {
        let (mut start, strides) = (0, layout::strides(whole));
        for (axis, index) in indices.iter().enumerate() {
            let index = self.defined(inst, *index, "used as an index")?;
            let count = (whole[axis] / part[axis]) as u64;
            if index >= count {
                return Err(self.fail(inst, FailureKind::PartIndex { axis, index, count }));
            }
            start += index as usize * part[axis] * strides[axis];
        }
        Ok((start, strides))
    }
}
