#![doc = include_str!("../README.md")]

/// The slices do not hold matrices of the sizes that were given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "with M, K and N of {sizes:?}, give slices of M x K, K x N and M x N elements, not {lengths:?}"
)]
pub struct WrongLengths {
    sizes: [usize; 3],
    lengths: [usize; 3],
}

macro_rules! product {
    ($name:ident, $float:ty, $gemm:ident) => {
        /// Adds `lhs` times `rhs` to `sums`. All are row-major, and `sizes` is M, K and N.
        pub fn $name(
            sizes @ [m, k, n]: [usize; 3],
            lhs: &[$float],
            rhs: &[$float],
            sums: &mut [$float],
        ) -> Result<(), WrongLengths> {
            let lengths = [lhs.len(), rhs.len(), sums.len()];
            if [m.checked_mul(k), k.checked_mul(n), m.checked_mul(n)] != lengths.map(Some) {
                return Err(WrongLengths { sizes, lengths });
            }
            if sizes.contains(&0) {
                return Ok(());
            }
            let (a, b, c) = (lhs.as_ptr(), rhs.as_ptr(), sums.as_mut_ptr());
            let (left_row, row) = (k.cast_signed(), n.cast_signed());
            // SAFETY: Each slice holds just its matrix, and none is empty, so each row's length fits
            // an `isize`. The sums do not overlap, and are borrowed exclusively.
            unsafe {
                matrixmultiply::$gemm(m, k, n, 1.0, a, left_row, 1, b, row, 1, 1.0, c, row, 1)
            };
            Ok(())
        }
    };
}

product!(add_product_f32, f32, sgemm);
product!(add_product_f64, f64, dgemm);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ragged_products_are_added() {
        for sizes @ [m, k, n] in [[1, 1, 1], [5, 300, 19], [33, 2, 7], [3, 0, 2], [0, 4, 4]] {
            let whole = |count| Vec::from_iter((0..count).map(|at| (at * at % 7) as f64 - 3.0));
            let (lhs, rhs, mut sums) = (whole(m * k), whole(k * n), whole(m * n));
            let exact = Vec::from_iter((0..m * n).map(|at| {
                (0..k).fold(sums[at], |sum, p| sum + lhs[at / n * k + p] * rhs[p * n + at % n])
            }));
            let narrow = |values: &[f64]| Vec::from_iter(values.iter().map(|it| *it as f32));
            let mut singles = narrow(&sums);
            add_product_f32(sizes, &narrow(&lhs), &narrow(&rhs), &mut singles).unwrap();
            add_product_f64(sizes, &lhs, &rhs, &mut sums).unwrap();
            assert_eq!((singles, sums), (narrow(&exact), exact));
        }
    }

    #[test]
    fn wrong_lengths_are_refused_and_nothing_is_written() {
        // The last sizes' products all wrap around to 4.
        for sizes in [[2, 3, 2], [4, 1, 1], [1, 4, 1], [2, 2, 3], [usize::MAX - 1; 3]] {
            let mut sums = [0.0; 4];
            let found = add_product_f32(sizes, &[1.0; 4], &[1.0; 4], &mut sums);
            assert_eq!((found, sums), (Err(WrongLengths { sizes, lengths: [4; 3] }), [0.0; 4]));
        }
    }
}
