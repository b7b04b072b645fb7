//! Softmax, RMSNorm, RoPE and SwiGLU, against plain loops.

use warptile::prelude::*;
use warptile_kernels::{self as kernels, Norm, Order, Result};

use super::{assert_only_the_view_was_written, case, is_near, padded, widened};
use crate::random::normal;
use crate::{Case, Rig};

/// What RMSNorm adds to the mean.
pub const EPSILON: f32 = 1e-5;

/// The softmax of one row.
pub fn softmax(row: &[f32]) -> Vec<f32> {
    let top = row.iter().copied().fold(f32::MIN, f32::max);
    let total = row.iter().map(|score| f64::from(score - top).exp()).sum::<f64>() as f32;
    row.iter().map(|score| (score - top).exp() / total).collect()
}

/// The RMSNorm of one row.
pub fn rms_norm(row: &[f32], weights: &[f32]) -> Vec<f32> {
    let squares = row.iter().map(|x| f64::from(x * x)).sum::<f64>() as f32;
    let root = (squares / row.len() as f32 + EPSILON).sqrt();
    row.iter().zip(weights).map(|(x, weight)| x / root * weight).collect()
}

/// One token's heads, each as wide as `cos_sin`.
pub(super) fn rope(heads: &[f32], cos_sin: &[f32]) -> Vec<f32> {
    let half = cos_sin.len() / 2;
    let rotated = |at: usize| {
        let (cos, sin) = (cos_sin[at % half], cos_sin[half + at % half]);
        heads[at] * cos
            + sin * if at % cos_sin.len() < half { -heads[at + half] } else { heads[at - half] }
    };
    (0..heads.len()).map(rotated).collect()
}

pub(super) fn swiglu(gate: &[f32], up: &[f32]) -> Vec<f32> {
    gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect()
}

/// With a `misfit`, rows are not aligned, so a GPU too takes the tile kernels.
fn along_rows<T: Float>(rig: &Rig, [rows, columns]: [usize; 2], misfit: usize) -> Result<()> {
    let [x, other] = [1, 2].map(|seed| normal::<T>(seed, rows * columns));
    let matrix = |values: &[T]| padded(rig, &[rows, columns], &[0, 1], misfit, values);
    let ([on_device, _], [other_on_device, _]) = (matrix(&x)?, matrix(&other)?);
    let (vector, mut y) = (rig.device.tensor([columns], &other[..columns])?, matrix(&x)?);
    let (x, other) = (widened(&x), widened(&other));
    let check = |y: &[Tensor<T>; 2], exact: Vec<f32>, kernel: &str| {
        let found = widened(&y[0].to_vec()?);
        let mut pairs = found.chunks(columns).zip(exact.chunks(columns));
        assert!(pairs.all(|(found, exact)| is_near(found, exact, 0.01)), "{kernel} is wrong");
        assert_only_the_view_was_written(y)
    };

    kernels::softmax(&mut y[0], &on_device, Order::SERIAL)?;
    check(&y, x.chunks(columns).flat_map(softmax).collect(), "softmax")?;
    kernels::rms_norm(&mut y[0], &on_device, &vector, EPSILON, Order::SERIAL)?;
    check(&y, x.chunks(columns).flat_map(|row| rms_norm(row, &other)).collect(), "rms_norm")?;
    kernels::swiglu(&mut y[0], &on_device, &other_on_device, Order::SERIAL)?;
    Ok(check(&y, swiglu(&x, &other), "swiglu")?)
}

/// The layer norm of one row, with `weights` as its bias too.
fn layer_norm(row: &[f32], weights: &[f32]) -> Vec<f32> {
    let mean = row.iter().map(|x| f64::from(*x)).sum::<f64>() / row.len() as f64;
    let centred = Vec::from_iter(row.iter().map(|x| (f64::from(*x) - mean) as f32));
    rms_norm(&centred, weights).iter().zip(weights).map(|(x, bias)| x + bias).collect()
}

/// The forms that work in place, on a tensor that is laid out in that `order`. Its mean is far from 0.
fn in_place(rig: &Rig, shape: &[usize], order: &[usize]) -> Result<()> {
    let columns = shape[shape.len() - 1];
    let noise = crate::random::normal_bulk::<f32>(1, shape.iter().product());
    let x = Vec::from_iter(
        noise.iter().enumerate().map(|(at, it)| it + 300.0 + (at % columns * 4 / columns) as f32),
    );
    let (weights, stored) = (rig.device.tensor([columns], &noise[..columns])?, |values| {
        padded(rig, shape, order, 0, values)
    });
    let check = |y: &[Tensor<f32>; 2], from: &[f32], exact: fn(&[f32], &[f32]) -> Vec<f32>| {
        let found = y[0].to_vec()?;
        let mut rows = found.chunks(columns).zip(from.chunks(columns));
        assert!(rows.all(|(found, row)| is_near(found, &exact(row, &noise), 1e-3)));
        assert_only_the_view_was_written(y)
    };
    let (layer, mut y) = (Norm::layer(&weights, EPSILON).bias(&weights), stored(&x)?);
    kernels::softmax_in_place(&mut y[0], Order::SERIAL)?;
    check(&y, &x, |row, _| softmax(row))?;
    y = stored(&x)?;
    layer.run_in_place(&mut y[0], Order::SERIAL)?;
    check(&y, &x, layer_norm)?;
    let (mut residual, sum) =
        (stored(&noise)?, Vec::from_iter(x.iter().zip(&noise).map(|(x, it)| x + it)));
    Norm::rms(&weights, EPSILON).run_with_residual(
        &mut y[0],
        &mut residual[0],
        &rig.device.tensor(shape, &x)?,
        Order::SERIAL,
    )?;
    assert_eq!(residual[0].to_vec()?, sum);
    Ok(check(&y, &sum, rms_norm)?)
}

fn empty_tensors_launch_nothing(rig: &Rig) -> Result<()> {
    for shape in [[0, 3, 9000], [2, 3, 0]] {
        let (mut x, weights) = (rig.device.zeros::<bf16>(shape)?, rig.device.zeros([shape[2]])?);
        kernels::softmax_in_place(&mut x, Order::SERIAL)?;
        kernels::rms_norm(&mut rig.device.zeros(shape)?, &x, &weights, EPSILON, Order::SERIAL)?;
    }
    Ok(())
}

fn rope_rotates_each_pair(rig: &Rig, [tokens, heads, size]: [usize; 3]) -> Result<()> {
    let (x, cos_sin) = (normal::<bf16>(1, tokens * heads * size), normal::<f32>(2, tokens * size));
    let stored = || padded(rig, &[tokens, heads, size], &[1, 0, 2], 0, &x);
    let mut y = stored()?;
    kernels::rope(
        &mut y[0],
        &stored()?[0],
        &rig.device.tensor([tokens, 2, size / 2], &cos_sin)?,
        Order::SERIAL,
    )?;
    let x = widened(&x);
    let exact = x
        .chunks(heads * size)
        .zip(cos_sin.chunks(size))
        .flat_map(|(heads, cos_sin)| rope(heads, cos_sin));
    assert!(is_near(&widened(&y[0].to_vec()?), &exact.collect::<Vec<_>>(), 0.005));
    Ok(assert_only_the_view_was_written(&y)?)
}

fn shapes_that_do_not_fit_are_refused(rig: &Rig) -> Result<()> {
    let (mut y, x) = (rig.device.zeros::<f32>([2, 3])?, rig.device.zeros([3, 2])?);
    let error = kernels::softmax(&mut y, &x, Order::SERIAL).unwrap_err();
    assert_eq!(error.to_string(), "`softmax` needs `y` to have shape [3, 2], not [2, 3]");
    Ok(())
}

pub(super) fn cases() -> Vec<Case> {
    fn rows<T: Float>(shape: [usize; 2], misfit: usize) -> Case {
        let name = format!("rows::{}::{}x{}_misfit_{misfit}", T::TYPE, shape[0], shape[1]);
        case(&name, move |rig| along_rows::<T>(rig, shape, misfit))
    }
    vec![
        rows::<bf16>([1, 1], 0),
        rows::<bf16>([3, 8], 0),
        rows::<bf16>([5, 4096], 0),
        rows::<f16>([7, 1000], 0),
        rows::<f16>([7, 1000], 1),
        rows::<f32>([2, 20_001], 0),
        case("rows::in_place::vector", |rig| in_place(rig, &[300], &[0])),
        case("rows::in_place::permuted", |rig| in_place(rig, &[2, 3, 5, 70], &[1, 2, 0, 3])),
        case("rows::in_place::wide", |rig| in_place(rig, &[2, 1, 9000], &[0, 1, 2])),
        case("rows::in_place::widest", |rig| in_place(rig, &[2_100_001], &[0])),
        case("rows::empty_tensors_launch_nothing", empty_tensors_launch_nothing),
        case("rope::1x1x2", |rig| rope_rotates_each_pair(rig, [1, 1, 2])),
        case("rope::5x3x80", |rig| rope_rotates_each_pair(rig, [5, 3, 80])),
        case("shapes_that_do_not_fit_are_refused", shapes_that_do_not_fit_are_refused),
    ]
}
