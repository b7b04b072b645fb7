//! The matrix-vector product and the steps that fuse into it, against plain loops.

use warptile::prelude::*;
use warptile_kernels::{Matvec, Order, Result};

use super::rows::{EPSILON, rms_norm, rope, swiglu};
use super::{assert_only_the_view_was_written, case, is_near, padded, widened};
use crate::random::normal;
use crate::{Case, Rig};

pub(super) fn matvec(weights: &[f32], x: &[f32]) -> Vec<f32> {
    weights
        .chunks(x.len())
        .map(|row| row.iter().zip(x).map(|(weight, x)| weight * x).sum())
        .collect()
}

/// The product has four heads of queries, two of keys and one of values. With a `misfit`, rows are
/// not aligned, so a GPU too takes the tile kernel.
fn every_ending<T: Float>(rig: &Rig, [size, k]: [usize; 2], misfit: usize) -> Result<()> {
    let n = 7 * size;
    let [all, x, scales, start] =
        [(1, n * k), (2, k), (3, k), (4, n)].map(|(seed, count)| normal::<T>(seed, count));
    let vector = |values: &[T]| rig.device.tensor([values.len()], values);
    let ([weights, _], cos_sin) = (padded(rig, &[n, k], &[0, 1], misfit, &all)?, normal(5, size));
    let on_device = [vector(&x)?, vector(&scales)?, vector(&start)?];
    let [all, x, scales, start] = [all, x, scales, start].map(|values| widened(&values));
    let output = |length| padded(rig, &[length], &[0], misfit, &vec![T::from_f64(0.0); length]);
    let check = |y: &[Tensor<T>; 2], exact: &[f32], ending: &str| {
        assert!(is_near(&widened(&y[0].to_vec()?), exact, 0.01), "{ending} is wrong");
        assert_only_the_view_was_written(y)
    };

    let plain = Matvec::new(&weights, &on_device[0]);
    let normalised = plain.normalised(&on_device[1], EPSILON);
    for (product, sums) in
        [(plain, matvec(&all, &x)), (normalised, matvec(&all, &rms_norm(&x, &scales)))]
    {
        let mut y = output(n)?;
        product.run(&mut y[0], None, Order::SERIAL)?;
        check(&y, &sums, "the product")?;
        product.run(&mut y[0], Some(&on_device[2]), Order::SERIAL)?;
        check(&y, &Vec::from_iter(sums.iter().zip(&start).map(|(a, b)| a + b)), "the residual")?;

        let mut y = output(n / 2)?;
        product.run_gated(&mut y[0], Order::SERIAL)?;
        check(&y, &swiglu(&sums[..n / 2], &sums[n / 2..]), "the gate")?;

        let [mut q, mut k, mut v] = [output(4 * size)?, output(2 * size)?, output(size)?];
        let table = rig.device.tensor([2, size / 2], &cos_sin)?;
        product.run_heads([&mut q[0], &mut k[0], &mut v[0]], &table, Order::SERIAL)?;
        check(&q, &rope(&sums[..4 * size], &cos_sin), "a query")?;
        check(&k, &rope(&sums[4 * size..6 * size], &cos_sin), "a key")?;
        check(&v, &sums[6 * size..], "a value")?;
    }
    Ok(())
}

fn empty_products_are_zero(rig: &Rig) -> Result<()> {
    for [n, k] in [[0, 8], [4, 0]] {
        let (weights, x) = (rig.device.zeros([n, k])?, rig.device.zeros([k])?);
        let mut y = rig.device.tensor([n], &vec![bf16::ONE; n])?;
        Matvec::new(&weights, &x).run(&mut y, None, Order::SERIAL)?;
        assert_eq!(y.to_vec()?, vec![bf16::ZERO; n]);
    }
    Ok(())
}

fn a_gate_needs_two_halves(rig: &Rig) -> Result<()> {
    let (weights, x) = (rig.device.zeros::<f32>([5, 2])?, rig.device.zeros([2])?);
    let refusal = Matvec::new(&weights, &x).run_gated(&mut rig.device.zeros([2])?, Order::SERIAL);
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "`Matvec` needs `weights` to have an even number of rows, not 5"
    );
    Ok(())
}

pub(super) fn cases() -> Vec<Case> {
    fn endings<T: Float>([size, k]: [usize; 2], misfit: usize) -> Case {
        let name = format!("matvec::{}::{}x{k}_misfit_{misfit}", T::TYPE, 7 * size);
        case(&name, move |rig| every_ending::<T>(rig, [size, k], misfit))
    }
    vec![
        endings::<bf16>([2, 8], 0),
        endings::<bf16>([6, 4104], 0),
        endings::<f16>([10, 1000], 0),
        endings::<f32>([6, 1100], 1),
        case("matvec::empty_products_are_zero", empty_products_are_zero),
        case("matvec::a_gate_needs_two_halves", a_gate_needs_two_halves),
    ]
}
