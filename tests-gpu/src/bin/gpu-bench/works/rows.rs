//! Softmax and RMSNorm, which a plain copy bounds.

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile_kernels::{self as kernels, Order};
use warptile_tests_gpu::random::normal_bulk;
use warptile_tests_gpu::tuned::rows::{EPSILON, rms_norm, softmax};
use warptile_tests_gpu::tuned::{is_near, widened};

use super::{Contender, Work, bytes, versions};

const ROWS: usize = 65_536;
const COLUMNS: usize = 4096;

/// It takes the output, the input and the weights.
type Kernel = fn(&mut Tensor<bf16>, &Tensor<bf16>, &Tensor<bf16>) -> kernels::Result<()>;

pub fn works() -> Vec<Work> {
    let amount = bytes(4 * ROWS * COLUMNS);
    let softmaxes: [Kernel; 2] = [
        |y, x, _| kernels::softmax(y, x, Order::SERIAL),
        |y, x, _| kernels::Softmax::new(x).portable().run(y, Order::SERIAL),
    ];
    let norm: Kernel = |y, x, weights| kernels::rms_norm(y, x, weights, EPSILON, Order::SERIAL);
    vec![
        Work::new("softmax-bf16", amount, move |device| {
            prepare(device, &softmaxes, |row, _| softmax(row))
        }),
        Work::new("rmsnorm-bf16", amount, move |device| prepare(device, &[norm], rms_norm)),
    ]
}

/// `kernels` are the library's choice, and then the tile kernel if that is another.
fn prepare(
    device: &Device,
    kernels: &[Kernel],
    reference: fn(&[f32], &[f32]) -> Vec<f32>,
) -> Result<Vec<Contender>> {
    let (x, weights) = (normal_bulk::<bf16>(1, ROWS * COLUMNS), normal_bulk::<bf16>(2, COLUMNS));
    let inputs = [device.tensor([ROWS, COLUMNS], &x)?, device.tensor([COLUMNS], &weights)?];
    let mut contenders = Vec::new();
    for (who, device) in versions(device) {
        let Some(&kernel) = kernels.get(usize::from(who != "warptile")) else { break };
        let y = device.zeros::<bf16>([ROWS, COLUMNS])?;
        let (inputs, mut output) = (inputs.clone(), y.clone());
        let mut contender =
            Contender::new(who, "", move || kernel(&mut output, &inputs[0], &inputs[1]));
        y.buffer().expect("it is on a GPU").0.fill(0xff)?;
        (contender.run)()?;
        let found = y.to_vec()?;
        let mut probes = found.chunks(COLUMNS).zip(x.chunks(COLUMNS)).step_by(257);
        let is_right = probes.all(|(found, row)| {
            is_near(&widened(found), &reference(&widened(row), &widened(&weights)), 0.01)
        });
        ensure!(is_right && found.iter().all(|value| value.is_finite()), "{who}'s rows are wrong");
        contenders.push(contender);
    }
    Ok(contenders)
}
