//! Views agree with plain indexing, and bad ones are refused.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warptile::prelude::*;

use crate::assert_refused;

#[kernel]
fn copy(to: &mut OutTile<u16>, from: &View<u16>) {
    to.store(from.load_like(to));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_view_copies_to_any_view(
        axes in prop::collection::vec((0..6usize, 0..3usize, 1..4usize, 0..3u32), 3),
        order in Just(vec![0usize, 1, 2]).prop_shuffle(),
    ) {
        let device = Device::interpreter();
        let numbers: Vec<u16> = (0..8000).collect();
        let (whole, blank) = (device.tensor([20; 3], &numbers)?, device.zeros([20; 3])?);
        let view = |mut tensor: Tensor<u16>| {
            for (axis, (size, start, step, _)) in axes.iter().enumerate() {
                tensor = tensor.slice(axis, *start..start + size * step)?.step_by(axis, *step)?;
            }
            tensor.permute(&order)
        };
        let (from, mut to) = (view(whole)?, view(blank.clone())?);
        let mut expected = vec![0];
        for axis in &order {
            let (size, start, step, _) = axes[*axis];
            let offsets = (0..size).map(|at| (start + at * step) * [400, 20, 1][*axis]);
            expected = expected.iter().flat_map(|base| offsets.clone().map(move |offset| base + offset as u16)).collect();
        }
        prop_assert_eq!(&from.to_vec()?, &expected);

        let tile: Vec<usize> = axes.iter().map(|(.., log)| 1 << log).collect();
        copy(to.partition(tile), &from).launch(&device)?;
        let written = numbers.iter().map(|at| if expected.contains(at) { *at } else { 0 });
        prop_assert!(blank.to_vec()?.into_iter().eq(written));
    }
}

#[test]
fn bad_shapes_and_views_are_refused() -> warptile::Result<()> {
    let (device, big) = (Device::interpreter(), usize::MAX);
    let x = device.zeros::<f32>([2, 3])?;
    assert_refused(
        device.tensor([2, 2], &[1, 2, 3]),
        "3 elements do not fill a tensor of shape [2, 2]",
    );
    assert_refused(
        device.zeros::<u8>([big, 0]),
        &format!("a tensor of shape [{big}, 0] is too large to address"),
    );
    assert_refused(
        device.zeros::<u8>([1 << 62]),
        "the host could not allocate 4611686018427387904 bytes",
    );
    assert_refused(x.slice(2, ..), "there is no axis 2 in shape [2, 3]");
    assert_refused(x.slice(1, 2..4), "2..4 is not within axis 1 of shape [2, 3]");
    assert_refused(x.select(0, big), &format!("{big}..{big} is not within axis 0 of shape [2, 3]"));
    assert_refused(x.step_by(1, 0), "a view cannot take steps of 0");
    assert_refused(x.broadcast([4, 3]), "shape [2, 3] cannot be broadcast to [4, 3]");
    assert_refused(x.permute([1, 1]), "[1, 1] is not an order of the axes of shape [2, 3]");
    assert_refused(x.select(0, 0)?.transpose(), "there is no axis 1 in shape [3]");
    assert_refused(x.reshape([4]), "6 elements do not fill a tensor of shape [4]");
    let message = "`reshape` needs a contiguous tensor, but shape [3, 2] has strides [1, 3]";
    assert_refused(x.transpose()?.reshape([6]), message);
    let message = "shape [4] with strides [1] reaches past the end of the allocation";
    assert_refused(x.select(0, 1)?.as_strided([4], [1]), message);
    assert_refused(x.slice(0, 2..)?.as_strided([4], [1]), message);
    assert!(x.as_strided([3, 3], [big / 2, big / 2]).is_err());
    Ok(())
}

#[test]
fn a_huge_step_keeps_the_first_element() -> warptile::Result<()> {
    let x = Device::interpreter().tensor([2, 2], &[1, 2, 3, 4])?;
    assert_eq!(x.step_by(0, usize::MAX)?.to_vec()?, [1, 2]);
    Ok(())
}
