//! The arithmetic of a matrix product. Each sum runs along K in order, with no fused steps, so
//! every host gives the same bits.

use std::array::from_fn;
use std::ops::{AddAssign, Mul};

use multiversion::multiversion;

/// The sums that stay in registers while K is walked.
const ROWS: usize = 4;
const COLUMNS: usize = 16;

/// Adds `lhs` times `rhs` to `sums`, for each matrix of the batch. `sizes` is M, K and N.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn multiply_singles(sizes: [usize; 3], lhs: &[f32], rhs: &[f32], sums: &mut [f32]) {
    multiply(sizes, lhs, rhs, sums);
}

/// Like [`multiply_singles`].
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn multiply_doubles(sizes: [usize; 3], lhs: &[f64], rhs: &[f64], sums: &mut [f64]) {
    multiply(sizes, lhs, rhs, sums);
}

trait Real: Copy + AddAssign + Mul<Output = Self> {}
impl Real for f32 {}
impl Real for f64 {}

// These are inlined so that each caller's vector instructions apply to them.

#[inline(always)]
fn multiply<T: Real>([m, k, n]: [usize; 3], lhs: &[T], rhs: &[T], sums: &mut [T]) {
    for ((a, b), c) in lhs.chunks(m * k).zip(rhs.chunks(k * n)).zip(sums.chunks_mut(m * n)) {
        if m % ROWS == 0 && n % COLUMNS == 0 {
            in_blocks::<T, ROWS, COLUMNS>([k, n], a, b, c);
        } else {
            by_rows([k, n], a, b, c);
        }
    }
}

#[inline(always)]
fn by_rows<T: Real>([k, n]: [usize; 2], a: &[T], b: &[T], c: &mut [T]) {
    for (a, c) in a.chunks_exact(k).zip(c.chunks_exact_mut(n)) {
        for (a, b) in a.iter().zip(b.chunks_exact(n)) {
            for (sum, b) in c.iter_mut().zip(b) {
                *sum += *a * *b;
            }
        }
    }
}

#[inline(always)]
fn in_blocks<T: Real, const R: usize, const C: usize>(
    [k, n]: [usize; 2],
    a: &[T],
    b: &[T],
    c: &mut [T],
) {
    for column in (0..n).step_by(C) {
        let part = |row: &[T]| *row[column..].first_chunk::<C>().expect("C divides N");
        let panel = Vec::from_iter(b.chunks_exact(n).map(part));
        let panel = &panel[..k];
        for (a, c) in a.chunks_exact(R * k).zip(c.chunks_exact_mut(R * n)) {
            let a: [&[T]; R] = from_fn(|row| &a[row * k..][..k]);
            let mut sums: [[T; C]; R] = from_fn(|row| part(&c[row * n..]));
            for inner in 0..k {
                for row in 0..R {
                    for at in 0..C {
                        sums[row][at] += a[row][inner] * panel[inner][at];
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                c[row * n + column..][..C].copy_from_slice(sums);
            }
        }
    }
}
