//! Matrix products.

use miette::{Result, ensure};
use warptile::prelude::*;
use warptile_tests_gpu::kernels::gemm::gemm;
use warptile_tests_gpu::random::normal;

use super::{Contender, Work, flops};

pub fn works() -> Vec<Work> {
    vec![
        Work::new("gemm-bf16-4096", flops(2 << 36), prepare_gemm::<4096>),
        Work::new("gemm-bf16-8192", flops(2 << 39), prepare_gemm::<8192>),
    ]
}

/// The tile, the occupancy, the cluster size and the worker warps.
const GEMM_SETTINGS: &[([usize; 2], u32, u32, u32)] =
    &[([128, 128], 2, 1, 4), ([128, 256], 1, 1, 8), ([256, 128], 1, 1, 8), ([256, 256], 1, 2, 8)];

fn prepare_gemm<const SIZE: usize>(device: &Device) -> Result<Vec<Contender>> {
    let [left, right] = [3, 4].map(|seed| normal::<bf16>(seed, SIZE * SIZE));
    let (a, b) = (device.tensor([SIZE; 2], &left)?, device.tensor([SIZE; 2], &right)?);
    let mut c = device.zeros([SIZE; 2])?;
    // One element from each 128 x 128 block, so every tile of every setting has one.
    let mut rng = fastrand::Rng::with_seed(5);
    let corners = (0..SIZE).step_by(128).flat_map(|i| (0..SIZE).step_by(128).map(move |j| (i, j)));
    let probes = corners.map(|(i, j)| {
        let (i, j) = (i + rng.usize(..128), j + rng.usize(..128));
        (
            i * SIZE + j,
            (0..SIZE).map(|k| left[i * SIZE + k].to_f64() * right[k * SIZE + j].to_f64()).sum(),
        )
    });
    let probes: Vec<(usize, f64)> = probes.collect();

    let mut contenders = Vec::new();
    for &(tile, occupancy, cluster, warps) in GEMM_SETTINGS {
        let setting = format!(
            "{}x{}x64, occupancy {occupancy}, cluster {cluster}, {warps} warps",
            tile[0], tile[1]
        );
        let (a, b, mut output) = (a.clone(), b.clone(), c.clone());
        let mut launch = move || {
            let product = gemm(output.partition(tile).grouped(8), &a, &b, 64, |acc| acc);
            product.occupancy(occupancy).cluster_size(cluster).worker_warps(warps)
        };
        c.copy_from(&vec![bf16::NAN; SIZE * SIZE])?;
        launch().launch(device)?;
        let found = c.to_vec()?;
        let is_close = |(at, exact): &(usize, f64)| {
            (found[*at].to_f64() - exact).abs() < exact.abs() / 256.0 + 0.01
        };
        ensure!(
            found.iter().all(|value| value.is_finite()) && probes.iter().all(is_close),
            "the product is wrong with {setting}"
        );
        contenders.push(Contender::launching("warptile-tile", setting, device, launch));
    }
    Ok(contenders)
}
