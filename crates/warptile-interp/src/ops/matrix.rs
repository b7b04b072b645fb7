//! Matrix products.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, LinalgScalar};
use warptile_tile_ir::{Op, ScalarType, Value};

use crate::code::Step;
use crate::machine::Machine;
use crate::number::{Float, Int, double_bits, from_singles};
use crate::tile::{Tile, Words};
use crate::{Origin, undefined};

/// Adds `a` times `b` to `sums`, for each matrix of the batch.
fn add_products<T: LinalgScalar>([m, k, n]: [usize; 3], a: &[T], b: &[T], sums: &mut [T]) {
    const WHOLE: &str = "the verifier required shapes that agree";
    for ((a, b), sums) in a.chunks(m * k).zip(b.chunks(k * n)).zip(sums.chunks_mut(m * n)) {
        let a = ArrayView2::from_shape((m, k), a).expect(WHOLE);
        let b = ArrayView2::from_shape((k, n), b).expect(WHOLE);
        let mut sums = ArrayViewMut2::from_shape((m, n), sums).expect(WHOLE);
        general_mat_mul(T::one(), &a, &b, T::one(), &mut sums);
    }
}

/// An undefined operand spoils its whole row or column of the result. A float may be NaN, but an
/// integer does no harm where all that it is multiplied by is zero.
fn marks([m, k, n]: [usize; 3], [lhs, rhs, acc]: [&Tile; 3], is_float: bool) -> Option<Words> {
    if lhs.marks.is_none() && rhs.marks.is_none() {
        return acc.marks.clone();
    }
    let mut marks = acc.marks.as_deref().map_or_else(|| vec![0; acc.len()], <[u64]>::to_vec);
    for (batch, marks) in marks.chunks_mut(m * n).enumerate() {
        let (mut rows, mut columns) = (vec![0; m], vec![0; n]);
        for inner in 0..k {
            let left = |row| (batch * m + row) * k + inner;
            let right = |column| (batch * k + inner) * n + column;
            let is_zero = |tile: &Tile, at| !is_float && tile.mark(at) == 0 && tile.words[at] == 0;
            if !(0..n).all(|column| is_zero(rhs, right(column))) {
                (0..m).for_each(|row| rows[row] = lhs.mark(left(row)).max(rows[row]));
            }
            if !(0..m).all(|row| is_zero(lhs, left(row))) {
                (0..n).for_each(|at| columns[at] = rhs.mark(right(at)).max(columns[at]));
            }
        }
        for (marks, row) in marks.chunks_mut(n).zip(rows) {
            marks
                .iter_mut()
                .zip(&columns)
                .for_each(|(mark, column)| *mark = row.max(*column).max(*mark));
        }
    }
    Some(marks.into())
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn matrix_product(&self, step: &Step) -> Tile {
        let (lhs, rhs, acc) = (step.operands[0], step.operands[1], step.operands[2]);
        let (&[.., m, k], &[.., n]) = (self.shape(lhs), self.shape(rhs)) else {
            unreachable!("the verifier required matrices")
        };
        let (sizes, ty, sum_type) = ([m, k, n], self.scalar_type(lhs), self.scalar_type(acc));
        let mut tiles = [self.tile(lhs).clone(), self.tile(rhs).clone(), self.tile(acc).clone()];
        let doubles = |tile: &Tile, value: &dyn Fn(u64) -> f64| {
            Vec::from_iter(tile.words.iter().map(|bits| value(*bits)))
        };
        let words = match step.inst.op {
            Op::MmaI { lhs_signedness, rhs_signedness, .. } => {
                // f64 is exact here: a sum of 2^24 products of bytes has at most 40 bits.
                let values = |tile, signedness| {
                    doubles(tile, &|bits| (Int::new(ty, signedness).value(bits) as i16).into())
                };
                let (a, b) = (values(&tiles[0], lhs_signedness), values(&tiles[1], rhs_signedness));
                let mut sums = doubles(&tiles[2], &|bits| (bits as i32).into());
                add_products(sizes, &a, &b, &mut sums);
                // A sum that is too large wraps.
                Words::from_fn(sums.len(), &|at| (sums[at] as i64 as u32).into())
            }
            Op::MmaF { .. } if ty != ScalarType::F64 => {
                let values = |tile: &Tile| Float::new(ty).widen(&tile.words);
                let (a, b) = (values(&tiles[0]), values(&tiles[1]));
                let mut sums = Float::new(sum_type).widen(&tiles[2].words);
                add_products(sizes, &a, &b, &mut sums);
                let sums = from_singles(&sums);
                if sum_type == ScalarType::F32 { sums } else { Float::new(sum_type).nearest(&sums) }
            }
            _ => {
                let mut ty = ty;
                if let Op::MmaFScaled { lhs_scale, rhs_scale, .. } = step.inst.op {
                    tiles[0] = self.scaled(step, lhs, lhs_scale, 1);
                    tiles[1] = self.scaled(step, rhs, rhs_scale, n);
                    ty = ScalarType::F64;
                }
                let (float, sum) = (Float::new(ty), Float::new(sum_type));
                let values = |tile| doubles(tile, &|bits| float.value(bits));
                let (a, b) = (values(&tiles[0]), values(&tiles[1]));
                let mut sums = doubles(&tiles[2], &|bits| sum.value(bits));
                add_products(sizes, &a, &b, &mut sums);
                Words::from_fn(sums.len(), &|at| {
                    sum.round(sums[at], warptile_dtype::Round::NearestEven)
                })
            }
        };
        Tile::new(words, marks(sizes, tiles.each_ref(), ty.is_float()))
    }

    /// An operand times its scales, as f64s. Neighbours along K lie `stride` apart.
    fn scaled(&self, step: &Step, operand: Value, scales: Value, stride: usize) -> Tile {
        let (float, scale) =
            (Float::new(self.scalar_type(operand)), Float::new(self.scalar_type(scales)));
        let (operand, scales) = (self.tile(operand), self.tile(scales));
        let length = operand.len() / scales.len();
        let block = |at: usize| at / stride / length * stride + at % stride;
        let factor = |at: usize| scale.value(scales.words[block(at)]);
        let words = Words::from_fn(operand.len(), &|at| {
            double_bits(float.value(operand.words[at]) * factor(at))
        });
        let negative = undefined::mark(step.inst, Origin::NegativeScale);
        let marks = Words::from_fn(operand.len(), &|at| {
            let inherited = operand.mark(at).max(scales.mark(block(at)));
            if inherited == 0 && factor(at) < 0.0 { negative } else { inherited }
        });
        Tile::new(words, Some(marks))
    }
}
