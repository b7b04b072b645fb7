use warptile::prelude::*;
use warptile::target::Arch;
use warptile::{Bundle, BundleError, Error, Result, TensorSpec};

use crate::machine::{Machine, dependent, fill, layer, prefetching};

tests![
    a_bundle_serves_each_target_with_no_assembler_and_carries_its_verdicts,
    a_bundle_serves_later_minor_architectures,
    a_miss_says_what_to_add_or_else_compiles,
    a_kernel_is_found_wherever_its_source_lies,
    an_entry_serves_every_launch_that_it_is_right_for,
    a_run_can_be_recorded_on_either_device,
    an_entry_that_counts_on_few_passes_serves_no_more,
    damage_is_refused,
    the_first_format_still_opens,
    the_second_format_still_opens,
];

fn build(targets: &[Arch]) -> Result<Bundle> {
    let spec = TensorSpec::new([1024]);
    Bundle::build(targets, |_| {
        [
            layer(spec.partition([8]), &spec, &spec),
            fill(spec.partition([8]), 1.0),
            fill(spec.partition([8]), 1.0),
        ]
    })
}

fn read(bytes: &[u8]) -> Result<Bundle> {
    // SAFETY: The mock runs nothing that is in a bundle.
    unsafe { Bundle::from_bytes(bytes) }
}

fn remove_the_assembler(machine: &Machine) {
    std::fs::remove_file(machine.path("tileiras")).unwrap();
    std::fs::remove_dir_all(machine.path("cache")).unwrap();
}

fn a_bundle_serves_each_target_with_no_assembler_and_carries_its_verdicts(
    machine: &Machine,
) -> Result<()> {
    let built = build(&[Arch::SM_90, Arch::SM_86])?;
    let bundle = read(&built.to_bytes())?;
    assert!(bundle == built && build(&[Arch::SM_86, Arch::SM_90])?.to_bytes() == built.to_bytes());
    assert_eq!((bundle.kernels().len(), machine.runs()), (4, 4));
    remove_the_assembler(machine);
    for device in [1, 0].map(|ordinal| machine.device(ordinal)) {
        device.add_bundle(&bundle);
        let (x, mut y) = (device.zeros([64])?, device.zeros([64])?);
        layer(y.partition([8]), &x, &x).launch(&device)?;
        assert_eq!(machine.launched(&device), ["layer"]);
        let refused = dependent(layer(y.partition([8]), &x, &x)).launch(&device).unwrap_err();
        assert!(
            format!("{refused:?}").contains("let weights = weights.load_like(y);"),
            "{refused:?}"
        );
        let overlapped = prefetching(layer(y.partition([8]), &x, &x)).launch(&device);
        assert_eq!(overlapped.is_ok(), device.arch() == Some(Arch::SM_90));
    }
    Ok(())
}

fn a_bundle_serves_later_minor_architectures(machine: &Machine) -> Result<()> {
    let spec = TensorSpec::new([8]);
    // A hint names the architecture that it was traced for.
    let bundle = Bundle::build(&[Arch::SM_80, Arch::SM_100], |_| {
        [fill(spec.partition([8]), 1.0), fill(spec.partition([8]), 1.0).occupancy(2)]
    })?;
    remove_the_assembler(machine);
    for (major, minor, is_served) in
        [(8, 6, true), (8, 9, true), (8, 7, false), (9, 0, false), (10, 3, false)]
    {
        machine.mock.set_compute_capability(major, minor);
        let device = machine.device(0);
        device.add_bundle(&bundle);
        let mut y = device.zeros([8])?;
        let plain = fill(y.partition([8]), 1.0).launch(&device);
        let hinted = fill(y.partition([8]), 1.0).occupancy(2).launch(&device);
        assert_eq!([plain.is_ok(), hinted.is_ok()], [is_served; 2], "sm_{major}{minor}");
    }
    Ok(())
}

fn a_miss_says_what_to_add_or_else_compiles(machine: &Machine) -> Result<()> {
    #[kernel]
    fn stranger(_: &mut OutTile<f32>) {}

    let (bundle, [hopper, ampere]) = (build(&[Arch::SM_90])?, [0, 1].map(|it| machine.device(it)));
    [&hopper, &ampere].into_iter().for_each(|device| device.add_bundle(&bundle));
    remove_the_assembler(machine);
    let (mut y, mut z) = (hopper.zeros([8])?, ampere.zeros([8])?);
    for (refused, remedy) in [
        (fill(y.partition([8]), 2.0).launch(&hopper), "the one there differs"),
        (stranger(y.partition([8])).launch(&hopper), "add this launch to the bundle\n"),
        (
            fill(z.partition([8]), 1.0).launch(&ampere),
            "add sm_86 to the bundle's targets, which are [sm_90]",
        ),
    ] {
        let error = refused.unwrap_err();
        let report = format!("{error:?}\n");
        assert!(matches!(error, Error::Bundle(BundleError::Missing { .. })));
        assert!(report.contains(remedy) && report.contains("CUTILE_TILEIRAS_PATH"), "{report}");
    }
    machine.assembler("");
    fill(y.partition([8]), 2.0).launch(&hopper)
}

fn a_kernel_is_found_wherever_its_source_lies(machine: &Machine) -> Result<()> {
    #[kernel]
    fn fill(y: &mut OutTile<f32>, value: f32) {
        y.store(value);
    }
    let device = machine.device(0);
    device.add_bundle(&build(&[Arch::SM_90])?);
    remove_the_assembler(machine);
    fill(device.zeros([8])?.partition([8]), 1.0).launch(&device)
}

#[kernel]
fn add_rows(y: &mut OutTile<f32>, x: &View<f32>) {
    y.store(y.load() + x.tiles([1, 64]).load(y.index::<2>()));
}

/// A bundle of `add_rows`, for each pair of shapes of its output and its input.
fn rows_bundle(shapes: &[[[usize; 2]; 2]]) -> Result<Bundle> {
    let launch =
        |[y, x]: &[_; 2]| add_rows(TensorSpec::new(y).partition([1, 64]), &TensorSpec::new(x));
    read(&Bundle::build(&[Arch::SM_90], |_| shapes.iter().map(launch))?.to_bytes())
}

fn an_entry_serves_every_launch_that_it_is_right_for(machine: &Machine) -> Result<()> {
    let (aligned, ragged, short) = ([[8, 4096]; 2], [[8, 4095]; 2], [[8, 4096], [3, 4096]]);
    let bundles = [rows_bundle(&[aligned])?, rows_bundle(&[ragged])?, rows_bundle(&[short])?];
    remove_the_assembler(machine);
    for (bundle, served) in bundles.iter().zip([[1, 0, 0], [1, 1, 0], [1, 0, 1]]) {
        let device = machine.device(0);
        device.add_bundle(bundle);
        for ([y, x], is_served) in
            [[[7, 4096]; 2], [[1, 33]; 2], [[5, 64], [2, 64]]].iter().zip(served)
        {
            let launched =
                add_rows(device.zeros(y)?.partition([1, 64]), &device.zeros(x)?).launch(&device);
            assert_eq!(launched.is_ok(), is_served == 1, "{y:?} and {x:?}, of {served:?}");
        }
    }
    Ok(())
}

fn a_run_can_be_recorded_on_either_device(machine: &Machine) -> Result<()> {
    let run = |device: &Device, rows| {
        let mut y = device.full([rows, 64], 1.0)?;
        add_rows(y.partition([1, 64]), &y.cast()?).occupancy(2).launch(device)
    };
    let targets = [Arch::SM_90, Arch::SM_86];
    let (cpu, gpu) = (Device::interpreter(), machine.device(0));
    // Kernels that are cached already count too.
    (0..3).try_for_each(|_| run(&gpu, 8))?;
    let bundle = Bundle::record(&cpu, &targets, || run(&cpu, 8))?;
    assert!(bundle == Bundle::record(&gpu, &targets, || run(&gpu, 8))?);
    assert_eq!(bundle.kernels().len(), 6);
    drop(gpu);
    remove_the_assembler(machine);
    for device in [0, 1].map(|ordinal| machine.device(ordinal)) {
        device.add_bundle(&bundle);
        run(&device, 7)?;
    }
    Ok(())
}

/// A short integer product cannot overflow, so it is compiled without the steps that make sums wrap.
fn an_entry_that_counts_on_few_passes_serves_no_more(machine: &Machine) -> Result<()> {
    #[kernel]
    fn square(c: &mut OutTile<i32>, a: &View<i8>) {
        let tiles = a.tiles([32, 32]);
        let load = |k| tiles.load((0, k));
        c.store(
            (0..tiles.count(1)).fold(Tile::zeros([32, 32]), |acc, k| mma(load(k), load(k), acc)),
        );
    }
    let (c, a) = (TensorSpec::new([32, 32]), TensorSpec::new([32, 64]));
    let bundle = Bundle::build(&[Arch::SM_90], |_| [square(c.partition([32, 32]), &a)])?;
    remove_the_assembler(machine);
    let device = machine.device(0);
    device.add_bundle(&bundle);
    for (depth, is_served) in [(128, true), (1 << 17, false)] {
        let launch =
            square(device.zeros([32, 32])?.partition([32, 32]), &device.zeros([32, depth])?);
        assert_eq!(launch.launch(&device).is_ok(), is_served);
    }
    Ok(())
}

fn damage_is_refused(_: &Machine) -> Result<()> {
    let whole = build(&[Arch::SM_90])?.to_bytes();
    let refusal = |bytes: &[u8]| match read(bytes) {
        Err(Error::Bundle(error)) => error,
        other => panic!("{other:?}"),
    };
    for at in 20..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        assert!(matches!(
            [&whole[..at], &flipped].map(refusal),
            [BundleError::Damaged, BundleError::Damaged]
        ));
    }
    assert!(matches!(refusal(&[&whole[..], b"\n"].concat()), BundleError::Damaged));
    assert!(matches!(
        [&b""[..], b"\x7fELF"].map(refusal),
        [BundleError::NotABundle, BundleError::NotABundle]
    ));
    assert!(matches!(refusal(b"warptile bundle\0\x63\0\0\0"), BundleError::TooNew { found: 99 }));
    Ok(())
}

/// The file is what `build` gave for sm_90, with the fake assembler. It must never be made again.
fn the_first_format_still_opens(_: &Machine) -> Result<()> {
    let bundle = read(include_bytes!("format-1.bundle"))?;
    let mut kernels: Vec<_> = bundle.kernels().collect();
    kernels.sort_by_key(|(name, _)| *name);
    assert_eq!(kernels, [("fill_kernel", Arch::SM_90), ("layer_kernel", Arch::SM_90)]);
    Ok(())
}

/// The file is what `rows_bundle` gave for one pair of ragged shapes. It must never be made again.
fn the_second_format_still_opens(_: &Machine) -> Result<()> {
    let bundle = read(include_bytes!("format-2.bundle"))?;
    assert_eq!(Vec::from_iter(bundle.kernels()), [("add_rows_kernel", Arch::SM_90)]);
    Ok(())
}
