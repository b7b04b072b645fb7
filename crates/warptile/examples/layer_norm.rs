//! Takes the gradients of a layer norm, and checks them against finite differences.

use warptile::prelude::*;

#[path = "kernels/layer_norm.rs"]
mod kernel;

const ROWS: usize = 5;
const WIDTH: usize = 12;

fn ramp(count: usize, step: f64) -> Vec<f64> {
    (0..count).map(|at| (at as f64 * step).sin()).collect()
}

/// The forward pass, with its results weighted by `dy` and summed.
fn loss([x, gamma, beta]: &[Vec<f64>; 3], dy: &[f64]) -> f64 {
    let row = |(x, dy): (&[f64], &[f64])| {
        let mean = x.iter().sum::<f64>() / WIDTH as f64;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / WIDTH as f64;
        let y = |at: usize| (x[at] - mean) / (variance + 1e-5).sqrt() * gamma[at] + beta[at];
        (0..WIDTH).map(|at| y(at) * dy[at]).sum::<f64>()
    };
    x.chunks(WIDTH).zip(dy.chunks(WIDTH)).map(row).sum()
}

fn main() -> warptile::Result<()> {
    let device = Device::best()?;
    let inputs = [ramp(ROWS * WIDTH, 0.7), ramp(WIDTH, 1.3), ramp(WIDTH, 0.2)];
    let slopes = ramp(ROWS * WIDTH, 2.1);
    let upload = |shape: &[usize], values: &[f64]| {
        device.tensor(shape, &values.iter().map(|value| *value as f32).collect::<Vec<_>>())
    };
    let (x, gamma) = (upload(&[ROWS, WIDTH], &inputs[0])?, upload(&[WIDTH], &inputs[1])?);
    let (dy, mut dx) = (upload(x.shape(), &slopes)?, device.zeros(x.shape())?);
    let (mut dgamma, mut dbeta) = (device.zeros([WIDTH])?, device.zeros([WIDTH])?);

    let tiles = dx.partition([2, 16]);
    kernel::layer_norm_backward(tiles, &mut dgamma, &mut dbeta, &dy, &x, &gamma, 1e-5)
        .launch(&device)?;

    for (input, gradient) in [dx, dgamma, dbeta].iter().enumerate() {
        for (at, found) in gradient.to_vec()?.into_iter().enumerate() {
            let mut nudged = inputs.clone();
            nudged[input][at] += 1e-7;
            let expected = (loss(&nudged, &slopes) - loss(&inputs, &slopes)) / 1e-7;
            assert!((f64::from(found) - expected).abs() < 1e-4, "{found}, not {expected}");
        }
    }
    println!("all three gradients are right on {device}");
    Ok(())
}
