use warptile::prelude::*;
use warptile::raw;
use warptile::target::Arch;
use warptile::{Backend, Bundle, Reason, Result, TensorSpec};

use crate::machine::{Machine, fill};

tests![
    the_first_rule_that_applies_chooses,
    the_native_one_takes_over_from_an_assembler_that_crashes,
    an_alloca_goes_to_the_assembler_only_by_name,
    a_native_bundle_serves_later_gpus,
    hopper_has_the_native_one_by_default,
    a_stored_native_bundle_still_opens,
];

fn the_first_rule_that_applies_chooses(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let choice = |device: &warptile::Device| {
        device.backend().map(|it| it.map(|it| (it.backend, it.reason)).unwrap())
    };
    assert_eq!(choice(&device)?, (Backend::Tileiras, Reason::AssemblerPath));
    machine.set("WARPTILE_BACKEND", "native");
    assert_eq!(choice(&device)?, (Backend::Native, Reason::Variable));
    assert_eq!(
        choice(&device.with_backend(Backend::Tileiras))?,
        (Backend::Tileiras, Reason::Program)
    );

    // Each back end has a kernel of its own for the same launch.
    let mut y = device.zeros([8])?;
    fill(y.partition([8]), 1.0).launch(&device)?;
    assert_eq!(machine.runs(), 0);
    fill(y.partition([8]), 1.0).backend(Backend::Tileiras).launch(&device)?;
    assert_eq!((machine.runs(), machine.launched(&device).len()), (1, 2));

    machine.set("WARPTILE_BACKEND", "ptxas");
    assert_eq!(choice(&device).unwrap_err().to_string(), "\"ptxas\" is not a back end");
    Ok(())
}

fn the_native_one_takes_over_from_an_assembler_that_crashes(machine: &Machine) -> Result<()> {
    machine.assembler("kill -SEGV $$");
    let device = machine.device(0);
    fill(device.zeros([8])?.partition([8]), 1.0).launch(&device)?;
    assert_eq!((machine.runs(), machine.launched(&device)), (1, vec!["fill".to_owned()]));
    Ok(())
}

fn an_alloca_goes_to_the_assembler_only_by_name(machine: &Machine) -> Result<()> {
    #[kernel]
    fn aligned(y: &mut OutTile<f32>) {
        assert!(raw::alloca::<f32>(8, 16).addr() % 16 == 0);
        y.store(1.0);
    }
    let device = machine.device(0);
    assert_eq!(device.backend()?.map(|it| it.backend), Some(Backend::Tileiras));
    let mut y = device.zeros([8])?;
    aligned(y.partition([8])).launch(&device)?;
    assert_eq!((machine.runs(), machine.launched(&device)), (0, vec!["aligned".to_owned()]));
    aligned(y.partition([8])).backend(Backend::Tileiras).launch(&device)?;
    assert_eq!(machine.runs(), 1);
    Ok(())
}

fn a_native_bundle_serves_later_gpus(machine: &Machine) -> Result<()> {
    let launch = || fill(TensorSpec::new([8]).partition([8]), 1.0).backend(Backend::Native);
    let built = Bundle::build(&[Arch::SM_80], |_| [launch()])?;
    // SAFETY: The mock runs nothing that is in a bundle.
    let bundle = unsafe { Bundle::from_bytes(&built.to_bytes()) }?;
    assert!(bundle == built);
    for device in [0, 1].map(|ordinal| machine.device(ordinal)) {
        device.add_bundle(&bundle);
        fill(device.zeros([8])?.partition([8]), 1.0).launch(&device)?;
        assert_eq!(machine.launched(&device), ["fill"]);
    }
    assert_eq!(machine.runs(), 0, "a miss would have gone to the assembler");
    Ok(())
}

fn hopper_has_the_native_one_by_default(machine: &Machine) -> Result<()> {
    machine.set("CUTILE_TILEIRAS_PATH", "");
    let selection = warptile::Selection::new(None, Arch::SM_90)?;
    assert_eq!((selection.backend, selection.reason), (Backend::Native, Reason::Hopper));
    Ok(())
}

/// The file holds a persistent product with three tensor maps. It must never be made again.
fn a_stored_native_bundle_still_opens(_: &Machine) -> Result<()> {
    let stored = include_bytes!("format-2.native.bundle");
    // SAFETY: Nothing that is in it is run.
    let bundle = unsafe { Bundle::from_bytes(stored) }?;
    assert_eq!(Vec::from_iter(bundle.kernels()), [("product_kernel", Arch::SM_90)]);
    assert!(bundle.to_bytes() == stored, "a field was lost");
    Ok(())
}
