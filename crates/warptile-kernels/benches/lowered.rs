//! The native back end's own passes, from Tile IR to PTX, on the library's tile attention.

use criterion::Criterion;
use warptile::codegen::{Options, lower};
use warptile::prelude::*;
use warptile_kernels::Attention;

fn main() -> miette::Result<()> {
    let (mut criterion, device) =
        (Criterion::default().configure_from_args(), Device::interpreter());
    let (x, mut out) = (device.zeros::<bf16>([1, 2, 1024, 128])?, device.zeros([1, 2, 1024, 128])?);
    let target = "sm_90a".parse()?;
    for (name, is_causal) in [("attention", false), ("causal attention", true)] {
        // SAFETY: It is only traced.
        let launch =
            unsafe { Attention::new(&x, &x, &x).causal(is_causal).into_launch(None, &mut out) }?;
        let module = launch.trace()?;
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                let lowered = lower(&module, &module.kernels()[0], target, Options::default());
                lowered.unwrap().module.ptx(target).unwrap().text().len()
            });
        });
    }
    criterion.final_summary();
    Ok(())
}
