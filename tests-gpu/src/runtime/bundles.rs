//! Running where only the driver is installed.

use warptile::prelude::*;
use warptile::target::Arch;
use warptile::toolchain::Assembler;
use warptile::{Bundle, BundleError, Error, Result, TensorSpec};

use super::{ANY_GPU, accumulate};
use crate::{Case, Isolation, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![case!(a_bundle_runs_with_no_assembler).needs(ANY_GPU).isolated(Isolation::Process)]
}

fn a_bundle_runs_with_no_assembler(rig: &Rig) -> Result<()> {
    let (device, spec) = (&rig.device, TensorSpec::new([1024]));
    let targets = [device.arch().expect("it is a GPU"), Arch::SM_120];
    let bytes = Bundle::build(&targets, |_| [accumulate(spec.partition([256]), &spec)])?.to_bytes();
    // SAFETY: The case has a process of its own, whose only other threads are the idle driver's.
    unsafe { std::env::set_var("CUTILE_TILEIRAS_PATH", "no assembler is here") };
    assert!(Assembler::find(None).is_err());

    // SAFETY: The bytes were just written.
    device.add_bundle(&unsafe { Bundle::from_bytes(&bytes) }?);
    let (x, mut total): (_, Tensor<i32>) =
        (rig.tensor(&[4096], |at| at as i32)?, device.zeros([4096])?);
    accumulate(total.partition([256]), &x).launch(device)?;
    assert_eq!(total.to_vec()?, x.to_vec()?);
    let missing =
        accumulate(total.partition([128]), &x).backend(warptile::Backend::Tileiras).launch(device);
    assert!(matches!(missing, Err(Error::Bundle(BundleError::Missing { .. }))), "{missing:?}");
    Ok(())
}
