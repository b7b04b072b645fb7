//! The simulator against the GPU, on a sample of the probes.

use warptile::target::Arch;
use warptile_probes::{Family, disagreements, is_sampled, run_on_gpu};

use crate::{Case, Need};

pub(crate) fn cases() -> Vec<Case> {
    let case = |family: Family| {
        Case::new(format!("probes::{family:?}").to_lowercase(), move |rig| {
            let probes = family.probes(&is_sampled);
            let context = rig.device.stream().expect("the case needs a GPU").context();
            assert_eq!(disagreements(&probes, &run_on_gpu(context, &probes)?), [""; 0]);
            Ok(())
        })
        .needs(Need::Exactly(Arch::SM_90))
    };
    Family::ALL.map(case).into()
}
