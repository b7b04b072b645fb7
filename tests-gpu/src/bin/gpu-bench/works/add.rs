//! An elementwise sum.

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile_tests_gpu::kernels::add::add;
use warptile_tests_gpu::random::normal;

use super::{Contender, Work, backends, bytes};

const LENGTH: usize = 1 << 28;

pub fn works() -> Vec<Work> {
    vec![Work::new("add-f32", bytes(12 * LENGTH), prepare)]
}

fn prepare(device: &Device) -> Result<Vec<Contender>> {
    let [left, right] = [1, 2].map(|seed| normal::<f32>(seed, 1 << 22).repeat(LENGTH >> 22));
    let (x, y) = (device.tensor([LENGTH], &left)?, device.tensor([LENGTH], &right)?);
    let contender = |(who, backend)| {
        let (x, y, z) = (x.clone(), y.clone(), device.zeros([LENGTH])?);
        let mut output = z.clone();
        let mut ours = Contender::launching(who, "1024", device, move || {
            add(output.partition([1024]), &x, &y).backend(backend)
        });
        (ours.run)()?;
        let sums = left.iter().zip(&right).map(|(x, y)| x + y);
        ensure!(z.to_vec()?.into_iter().eq(sums), "{who}'s sums are wrong");
        Ok(ours)
    };
    backends(device).into_iter().map(contender).collect()
}
