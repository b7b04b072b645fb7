//! Making tiles, and moving their elements about.

use warptile_tile_ir::{Inst, Op, Value};

use crate::machine::{Machine, Outcome};
use crate::tile::{Tile, Word, with_word};
use crate::{FailureKind, layout};

/// A tile of `shape` whose elements lie in `source` from `start` on, `strides` apart.
fn gather(source: &Tile, start: usize, shape: &[usize], strides: &[usize]) -> Tile {
    let (Some(&width), Some(&stride)) = (shape.last(), strides.last()) else {
        return source.clone();
    };
    let rows = layout::row_starts(shape, strides);
    with_word!(source.word_bytes(), W => {
        let mut words = Vec::with_capacity(rows.len() * width);
        for row in rows.iter().map(|row| &W::of(source)[start + row..]) {
            match stride {
                0 => words.extend(std::iter::repeat_n(row[0], width)),
                1 => words.extend_from_slice(&row[..width]),
                _ => words.extend((0..width).map(|column| row[column * stride])),
            }
        }
        words.into()
    })
}

impl Machine<'_, '_> {
    pub(super) fn shaping(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let result = || self.tile_type(inst.results.at(0));
        Ok(Some(match &inst.op {
            Op::Constant { elements } => {
                let ty = result();
                match **elements {
                    [bits] => Tile::splat(ty.element, ty.elements(), bits),
                    _ => Tile::from_fn(ty.element, elements.len(), |at| elements[at]),
                }
            }
            Op::Iota {} => Tile::from_fn(result().element, result().elements(), |at| at as u64),
            Op::Reshape { source } => self.tile(*source).clone(),
            Op::Broadcast { source } => {
                let from = self.shape(*source);
                let strides = layout::strides(from).into_iter().zip(from);
                let strides: Vec<usize> =
                    strides.map(|(stride, size)| if *size == 1 { 0 } else { stride }).collect();
                gather(self.tile(*source), 0, &result().shape, &strides)
            }
            Op::Permute { permutation, source } => {
                let from = layout::strides(self.shape(*source));
                let strides: Vec<usize> = permutation.iter().map(|axis| from[*axis]).collect();
                gather(self.tile(*source), 0, &result().shape, &strides)
            }
            Op::Extract { source, indices } => self.extract(inst, *source, indices)?,
            Op::Cat { axis, lhs, rhs } => {
                let run = |value| self.shape(value)[*axis..].iter().product();
                let (left, right) = (self.tile(*lhs), self.tile(*rhs));
                with_word!(left.word_bytes(), W => {
                    let pairs = W::of(left).chunks(run(*lhs)).zip(W::of(right).chunks(run(*rhs)));
                    pairs.flat_map(<[&[W]; 2]>::from).collect::<Vec<_>>().concat().into()
                })
            }
            _ => return Ok(None),
        }))
    }

    fn extract(&self, inst: &Inst, source: Value, indices: &[Value]) -> Outcome<Tile> {
        let (from, to) = (self.shape(source), self.shape(inst.results.at(0)));
        let strides = layout::strides(from);
        let mut start = 0;
        for (axis, index) in indices.iter().enumerate() {
            let (index, count) = (self.scalar(*index), (from[axis] / to[axis]) as u64);
            if index >= count {
                return Err(self.fail(inst, FailureKind::ExtractIndex { axis, index, count }));
            }
            start += index as usize * to[axis] * strides[axis];
        }
        Ok(gather(self.tile(source), start, to, &strides))
    }
}
