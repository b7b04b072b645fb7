//! Splits a GEMM along K over every GPU, as a row-parallel layer does, and sums the parts with NCCL.
//!
//! It needs `libnccl.so.2` where the system's loader looks. It has run on one GPU only.

use std::error::Error;

use cudarc::nccl::result::NcclError;
use cudarc::nccl::{Comm, ReduceOp, group_end, group_start};
use warptile::driver::{self, Driver};
use warptile::prelude::*;

const M: usize = 512;
const N: usize = 768;
const K: usize = 4096;

/// Small whole numbers, so that the product is exact in any order.
fn element(row: usize, k: usize) -> f32 {
    ((row * 3 + k) % 7) as f32 - 3.0
}

fn main() -> Result<(), Box<dyn Error>> {
    let count = Driver::load()?.device_count()?;
    let devices = (0..count).map(Device::cuda).collect::<Result<Vec<_>, _>>()?;
    // NCCL gets each device's own stream, so it follows the GEMM with no wait on the host.
    let streams = devices.iter().flat_map(Device::stream).map(driver::Stream::to_cudarc);
    let comms = Comm::from_devices(streams.collect::<Result<_, _>>()?).map_err(describe)?;

    let mut parts = Vec::new();
    for (rank, device) in devices.iter().enumerate() {
        let own = K * rank / count..K * (rank + 1) / count;
        let columns_of = |rows: usize| {
            let values = (0..rows).flat_map(|row| own.clone().map(move |k| element(row, k)));
            device.tensor([rows, own.len()], &Vec::from_iter(values.map(bf16::from_f32)))
        };
        let mut part = device.zeros::<f32>([M, N])?;
        warptile_kernels::gemm(&mut part, &columns_of(M)?, &columns_of(N)?.transpose()?)?;
        parts.push(part);
    }

    let loans = parts.iter().zip(&comms).map(|(part, comm)| part.lend_to_cudarc(&comm.stream()));
    let mut loans = loans.collect::<Result<Vec<_>, _>>()?;
    // One thread drives every GPU, so the calls must be one group.
    group_start().map_err(describe)?;
    for (loan, comm) in loans.iter_mut().zip(&comms) {
        comm.all_reduce_in_place(&mut loan.view_mut()?, &ReduceOp::Sum).map_err(describe)?;
    }
    group_end().map_err(describe)?;
    drop(loans);

    let exact = |at: usize| (0..K).map(|k| element(at / N, k) * element(at % N, k)).sum::<f32>();
    for part in &parts {
        let product = part.to_vec()?;
        assert!((0..M * N).step_by(97).all(|at| product[at] == exact(at)));
        println!("{} has the whole product", part.device());
    }
    Ok(())
}

fn describe(error: NcclError) -> String {
    format!("NCCL failed with {:?}", error.0)
}
