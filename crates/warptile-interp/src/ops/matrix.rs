//! Matrix products.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, LinalgScalar};
use warptile_tile_ir::{Inst, Op, ScalarType, Value};

use crate::machine::{Machine, Outcome};
use crate::number::{Float, Int};
use crate::tile::Tile;

/// Adds `lhs` times `rhs` to `sums`, for each matrix of the batch.
fn multiply<T: LinalgScalar>([m, k, n]: [usize; 3], lhs: &[T], rhs: &[T], sums: &mut [T]) {
    const FITS: &str = "the verifier matched the shapes";
    for ((a, b), c) in lhs.chunks(m * k).zip(rhs.chunks(k * n)).zip(sums.chunks_mut(m * n)) {
        let a = ArrayView2::from_shape((m, k), a).expect(FITS);
        let b = ArrayView2::from_shape((k, n), b).expect(FITS);
        let mut c = ArrayViewMut2::from_shape((m, n), c).expect(FITS);
        general_mat_mul(T::one(), &a, &b, T::one(), &mut c);
    }
}

impl Machine<'_, '_> {
    pub(super) fn matrix_product(&self, inst: &Inst) -> Outcome<Option<Tile>> {
        let (Op::MmaF { lhs, rhs, acc, .. } | Op::MmaI { lhs, rhs, acc, .. }) = inst.op else {
            return Ok(None);
        };
        let (&[.., m, k], &[.., n]) = (self.shape(lhs), self.shape(rhs)) else {
            unreachable!("the verifier required matrices")
        };
        let sum_type = self.scalar_type(acc);
        Ok(Some(if let Op::MmaI { lhs_signedness, rhs_signedness, .. } = inst.op {
            // f64 is exact here: a sum of 2^24 products of bytes has at most 40 bits.
            let values = |value, signedness| {
                let int = Int::new(ScalarType::I8, signedness);
                self.as_f64(value, &|bits| int.value(bits) as i16 as f64)
            };
            let mut sums = self.as_f64(acc, &|bits| bits as f64);
            multiply(
                [m, k, n],
                &values(lhs, lhs_signedness),
                &values(rhs, rhs_signedness),
                &mut sums,
            );
            Tile::collect(sums.into_iter().map(|sum| sum as i64 as u32))
        } else if sum_type == ScalarType::F32 {
            let values = |value| Float::new(self.scalar_type(value)).widen(self.tile(value));
            let mut sums = values(acc);
            multiply([m, k, n], &values(lhs), &values(rhs), &mut sums);
            bytemuck::cast_vec::<f32, u32>(sums).into()
        } else {
            let values = |value| {
                let float = Float::new(self.scalar_type(value));
                self.as_f64(value, &|bits| float.value(bits))
            };
            let (mut sums, float) = (values(acc), Float::new(sum_type));
            multiply([m, k, n], &values(lhs), &values(rhs), &mut sums);
            Tile::from_fn(sum_type, sums.len(), |at| float.round(sums[at]))
        }))
    }

    fn as_f64(&self, value: Value, decode: &dyn Fn(u64) -> f64) -> Vec<f64> {
        let tile = self.tile(value);
        (0..tile.len()).map(|at| decode(tile.bits(at))).collect()
    }
}
