//! Structs as arguments, ranges as iterators, and the user's own macros.

use warptile::Result;
use warptile::prelude::*;

use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_struct_carries_launch_values),
        case!(a_struct_carries_tensors),
        case!(a_device_range_is_an_iterator),
        case!(a_host_range_stays_on_the_host),
        case!(a_device_macro_holds_kernel_code),
    ]
}

#[derive(Clone, Copy, Staged)]
struct Line {
    slope: Scalar<f32>,
    offset: Option<Scalar<f32>>,
}

fn a_struct_carries_launch_values(rig: &Rig) -> Result<()> {
    #[kernel]
    fn apply(y: &mut OutTile<f32>, first: Scalar<f32>, line: Line, last: Scalar<f32>) {
        y.store((y.load() + first) * line.slope + line.offset.unwrap_or(scalar(0.0)) + last);
    }
    let mut y = rig.device.tensor([1], &[3.0])?;
    for (slope, offset, expected) in
        [(2.0, Some(1.0), 19.0), (0.5, Some(4.0), 24.0), (3.0, None, 85.0)]
    {
        let line = Line { slope: scalar(slope), offset: offset.map(scalar) };
        rig.run(|| apply(y.partition([1]), 1.0, line, 10.0))?;
        assert_eq!(y.to_vec()?, [expected]);
    }
    Ok(())
}

fn a_struct_carries_tensors(rig: &Rig) -> Result<()> {
    #[derive(Argument)]
    struct Layer<T: Number> {
        out: OutTile<T>,
        weights: View<T>,
        bias: Option<View<T>>,
        scale: Scalar<T>,
    }
    #[kernel]
    fn apply<T: Number>(layer: &mut Layer<T>) {
        let bias = layer.bias.map_or(scalar(T::default()), |bias| bias.load_like(&layer.out));
        layer.out.store(layer.weights.load_like(&layer.out) * layer.scale + bias);
    }
    let (weights, mut y) = (rig.device.tensor([3], &[1, 2, 3])?, rig.device.empty([3])?);
    rig.run(|| {
        apply::<i32>(LayerArgs {
            out: y.partition([2]),
            weights: &weights,
            bias: Some(&weights),
            scale: 10,
        })
    })?;
    assert_eq!(y.to_vec()?, [11, 22, 33]);
    Ok(())
}

fn a_device_range_is_an_iterator(rig: &Rig) -> Result<()> {
    #[kernel]
    fn each(y: &mut OutTile<i32>, x: &View<i32>, n: Scalar<i32>) {
        let (rows, mut odd) = (x.tiles([1, 2]), scalar(0));
        let digits = (1..=n).rev().fold(scalar(0), |digits, i| digits * 10 + i);
        let sum: Tile<i32> = (0..n).map(|i| rows.load([i, 0])).sum();
        let product = (n..6).step_by(2).product();
        (0..n).for_each(|i| {
            if i % 2 == 1 {
                odd += i;
            }
        });
        y.tile([0, 0]).store(sum);
        let others = [digits, product, odd];
        (1..others.len() + 1).for_each(|row| y.tile([row, 0]).store(others[row - 1]));
    }
    let (x, mut y) = (rig.tensor(&[5, 2], |at| at as i32)?, rig.device.empty([4, 2])?);
    for (n, expected) in [
        (3, [6, 9, 321, 321, 15, 15, 1, 1]),
        (0, [0; 8]),
        (6, [20, 25, 654321, 654321, 1, 1, 9, 9]),
    ] {
        rig.run(|| each(y.partition([1, 2]).whole(0), &x, n))?;
        assert_eq!(y.to_vec()?, expected);
    }
    Ok(())
}

fn a_host_range_stays_on_the_host(rig: &Rig) -> Result<()> {
    #[kernel]
    fn squares(y: &mut OutTile<i32>, n: usize) {
        let (mut all, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        (0..n).map(|i| i * i).for_each(|square: usize| {
            seen.insert(square % 3);
            all.push(square as i32);
        });
        let total = (0..n).map(|i| all[i]).sum::<i32>() + (1..=n).fold(0, |count, _| count + 1);
        y.store(Tile::from_slice(&all) + total * seen.len() as i32);
    }
    let mut y = rig.device.empty([4])?;
    rig.run(|| squares(y.partition([4]), 4))?;
    assert_eq!(y.to_vec()?, [36, 37, 40, 45]);
    Ok(())
}

#[device]
macro_rules! larger {
    ($a:expr, $b:expr) => {
        if $a > $b { $a } else { $b }
    };
    ($a:expr, $($rest:expr),+) => {
        larger!($a, larger!($($rest),+))
    };
}

fn a_device_macro_holds_kernel_code(rig: &Rig) -> Result<()> {
    #[kernel]
    fn greatest(y: &mut OutTile<f32>, n: Scalar<i32>) {
        #[device]
        macro_rules! twice {
            ($a:expr) => {
                $a + $a
            };
        }
        let width = larger!(1usize, 2usize);
        y.store(Tile::full([width], twice!(larger!(n, -n, scalar(2)) as f32)));
    }
    let mut y = rig.device.empty([2])?;
    for (n, expected) in [(1, 4.0), (5, 10.0), (-7, 14.0)] {
        rig.run(|| greatest(y.partition([2]), n))?;
        assert_eq!(y.to_vec()?, [expected; 2]);
    }
    Ok(())
}
