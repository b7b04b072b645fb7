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
    let message = "shape [3, 2] with strides [1, 3] cannot be viewed as [6]";
    assert_refused(x.transpose()?.reshape([6]), message);
    let message = "shape [4] with strides [1] reaches past the end of the allocation";
    assert_refused(x.select(0, 1)?.as_strided([4], [1]), message);
    assert_refused(x.slice(0, 2..)?.as_strided([4], [1]), message);
    assert_refused(x.squeeze(0), "axis 0 of shape [2, 3] cannot be squeezed");
    assert_refused(x.unsqueeze(3), "there is no axis 3 in shape [2, 3]");
    assert_refused(x.clone().assign(&x.transpose()?), "shape [3, 2] cannot be broadcast to [2, 3]");
    assert!(x.broadcast([4, 2, 3])?.fill(1.0).unwrap_err().to_string().contains("may overlap"));
    assert!(x.as_strided([3, 3], [big / 2, big / 2]).is_err());
    Ok(())
}

#[test]
fn a_huge_step_keeps_the_first_element() -> warptile::Result<()> {
    let x = Device::interpreter().tensor([2, 2], &[1, 2, 3, 4])?;
    assert_eq!(x.step_by(0, usize::MAX)?.to_vec()?, [1, 2]);
    Ok(())
}

/// A random view of the bytes of `all`, each of which holds its own offset.
fn random_view(rng: &mut fastrand::Rng, all: &Tensor<u16>) -> warptile::Result<Tensor<u16>> {
    let mut view =
        all.reshape(rng.choice([&[6, 4, 10][..], &[24, 10], &[5, 2, 3, 8], &[240]]).unwrap())?;
    for axis in 0..view.shape().len() {
        let (size, is_cut) = (view.shape()[axis], rng.bool());
        let start = if is_cut { rng.usize(..size) } else { 0 };
        let end = if is_cut { rng.usize(start + 1..=size) } else { size };
        view = view.slice(axis, start..end)?.step_by(axis, rng.choice([1, 1, 2, 3]).unwrap())?;
    }
    if view.shape().len() > 1 && rng.u8(..4) == 0 { view.transpose() } else { Ok(view) }
}

#[test]
fn overlap_and_reshape_are_exact() -> warptile::Result<()> {
    let all = Device::interpreter().tensor([240], &Vec::from_iter(0..240))?;
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let (first, second) = (random_view(rng, &all)?, random_view(rng, &all)?);
        let (offsets, others) = (first.to_vec()?, second.to_vec()?);
        let is_shared = offsets.iter().any(|offset| others.contains(offset));
        assert_eq!(first.overlaps(&second), is_shared, "{first:?} and {second:?}");

        let divisors = Vec::from_iter((1..=first.len()).filter(|it| first.len() % it == 0));
        let inner = rng.choice(divisors).unwrap();
        let step =
            |by: usize| offsets.get(by).map_or(0, |it| i32::from(*it) - i32::from(offsets[0]));
        let is_even = offsets.iter().enumerate().all(|(at, offset)| {
            let walked = (at / inner) as i32 * step(inner) + (at % inner) as i32 * step(1);
            i32::from(*offset) == i32::from(offsets[0]) + walked
        });
        match first.reshape([first.len() / inner, 1, inner]) {
            Ok(reshaped) => assert_eq!(reshaped.to_vec()?, offsets),
            Err(_) => assert!(!is_even, "{first:?} has rows of {inner}"),
        }
    }
    Ok(())
}

#[test]
fn large_interleaved_views_are_told_apart() -> warptile::Result<()> {
    let cache = Device::interpreter().zeros::<u8>([20_000, 2, 16, 24])?;
    let (keys, values) = (cache.select(1, 0)?, cache.select(1, 1)?);
    assert!(!keys.overlaps(&values) && !keys.slice(2, ..8)?.overlaps(&cache.slice(3, 8..)?));
    assert!(values.slice(0, 19_999..)?.overlaps(&cache.slice(3, 23..)?));
    Ok(())
}

/// The texts are what NumPy's `print` gives, but for Rust's spelling of `bool`.
#[test]
fn values_print_as_in_numpy() -> warptile::Result<()> {
    let device = Device::interpreter();
    let floats = |values: &[f32]| device.tensor([values.len()], values).map(|it| it.to_string());
    assert_eq!(floats(&[1.0, -2.5, 0.1])?, "[ 1.  -2.5  0.1]");
    assert_eq!(floats(&[1.0, f32::NAN, f32::NEG_INFINITY])?, "[  1.  nan -inf]");
    assert_eq!(floats(&[1e-5, 125.0])?, "[1.00e-05 1.25e+02]");
    assert_eq!(floats(&[])?, "[]");
    assert_eq!(format!("{:.2}", device.tensor([2], &[1.0 / 3.0, 2.0])?), "[0.33 2.  ]");
    assert_eq!(device.tensor([2], &[true, false])?.to_string(), "[ true false]");
    let numbers = device.tensor([2000], &Vec::from_iter(0..2000))?;
    let cube = numbers.slice(0, 4..12)?.reshape([2, 2, 2])?;
    assert_eq!(cube.to_string(), "[[[ 4  5]\n  [ 6  7]]\n\n [[ 8  9]\n  [10 11]]]");
    assert_eq!(numbers.to_string(), "[   0    1    2 ... 1997 1998 1999]");
    let long = numbers.reshape([1000, 2])?.to_string();
    assert_eq!(
        long,
        "[[   0    1]\n [   2    3]\n [   4    5]\n ...\n [1994 1995]\n [1996 1997]\n [1998 1999]]"
    );
    assert!(numbers.slice(0, ..26)?.to_string().ends_with(" 22 23\n 24 25]"));
    assert_eq!(format!("{:?}", numbers.select(0, 7)?), "Tensor<i32>[] on CPU interpreter\n7");
    Ok(())
}
