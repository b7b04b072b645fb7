//! The hints that a kernel gets where the user gave none.

use warptile_lang::*;
use warptile_target::{Arch, CudaVersion, TileTarget};
use warptile_tile_ir::{Hint, HintGroup, Op};

use crate::matrix;

#[kernel]
fn product<T: MmaInto<U>, U: Number>(c: &mut OutTile<U>, a: &View<T>) {
    let ([rows, columns], mut sums) = (c.shape(), a.load_like(c).cast());
    let [i, j] = c.index();
    for k in 0..a.tiles([rows, 32]).count(1) {
        sums = mma(a.tiles([rows, 32]).load([i, k]), a.tiles([32, columns]).load([k, j]), sums);
    }
    c.store(sums);
}

fn product_of<T: MmaInto<U>, U: Number>(tile: [usize; 2]) -> Launch {
    product::<T, U>(TensorSpec::new([512; 2]).partition(tile), &TensorSpec::new([512; 2]))
}

/// The kernel's hints, and then each access's. The target must take them all.
fn hints(launch: Launch, arch: Arch, assembler: CudaVersion) -> Vec<Vec<Hint>> {
    let target = TileTarget::new(arch, assembler).unwrap();
    let module = launch.trace_for(arch).unwrap().with_default_hints(target);
    assert!(module.check(target).is_ok() && module.warnings(target).is_empty(), "{target}");
    let listed = |groups: &[HintGroup]| {
        let entries = groups.iter().flat_map(|group| group.entries.iter());
        entries.map(|(name, value)| Hint::from_entry(name, value).unwrap()).collect()
    };
    let mut all = vec![listed(module.kernels()[0].hints())];
    module.kernels()[0].body().walk(&mut |inst| {
        if let Op::LoadViewTko { hints, .. } | Op::StoreViewTko { hints, .. } = &inst.op {
            all.push(listed(hints.as_deref().unwrap_or_default()));
        }
    });
    all
}

#[test]
fn an_accumulator_that_would_spill_gets_8_warps() {
    let (large, eight, pair) = ([128, 256], Hint::WorkerWarps(8), Hint::ClusterSize(2));
    let cases: [(Launch, Arch, &[Hint]); 12] = [
        (product_of::<bf16, f32>(large), Arch::SM_90, &[eight]),
        (product_of::<i8, i32>([256, 128]), Arch::SM_90, &[eight]),
        (product_of::<f64, f64>([128, 128]), Arch::SM_90, &[eight]),
        (product_of::<bf16, f32>(large).occupancy(1), Arch::SM_90, &[Hint::Occupancy(1), eight]),
        (product_of::<bf16, f32>(large).worker_warps(4), Arch::SM_90, &[Hint::WorkerWarps(4)]),
        (product_of::<bf16, f32>([128, 128]), Arch::SM_90, &[]),
        (product_of::<f16, f16>(large), Arch::SM_90, &[]),
        (product_of::<bf16, f32>(large), Arch::SM_100, &[]),
        (product_of::<bf16, f32>(large), Arch::SM_80, &[eight]),
        (product_of::<bf16, f32>(large), Arch::SM_120, &[eight]),
        (product_of::<bf16, f32>(large).cluster_size(2), Arch::SM_90, &[pair]),
        (product_of::<bf16, f32>([256; 2]).cluster_size(2), Arch::SM_90, &[pair, eight]),
    ];
    for (launch, arch, expected) in cases {
        assert_eq!(hints(launch, arch, CudaVersion::V13_4), [expected, &[], &[], &[], &[]]);
    }
    assert_eq!(hints(product_of::<bf16, f32>(large), Arch::SM_80, CudaVersion::V13_2)[0], []);
}

#[test]
fn a_kernel_with_no_mma_avoids_tma_unless_it_asks() {
    #[kernel]
    fn sum(y: &mut OutTile<f32>, x: &View<f32>) {
        let (tiles, mut total) = (x.tiles([1, 64]), y.load());
        for row in 0..tiles.count(0) {
            total += tiles.latency(3).load((row, 0)) + tiles.tma(true).load((row, 0));
        }
        y.store(total);
    }

    let launch = || sum(matrix().partition([1, 64]), &matrix());
    let (off, on, slow) = (Hint::AllowTma(false), Hint::AllowTma(true), Hint::Latency(3));
    for (arch, assembler) in [(Arch::SM_90, CudaVersion::V13_4), (Arch::SM_120, CudaVersion::V13_2)]
    {
        assert_eq!(
            hints(launch(), arch, assembler),
            [&[][..], &[off], &[slow, off], &[on], &[off]]
        );
    }
    assert_eq!(
        hints(launch(), Arch::SM_80, CudaVersion::V13_4),
        [&[][..], &[], &[slow], &[on], &[]]
    );
}
