//! Operations that take or give indices of elements, against plain Rust.

use warptile::prelude::*;
use warptile::{Result, raw, tf32};

use crate::tiles::apply;
use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_gather_gives_zero_for_any_index_outside::<i8>),
        case!(a_gather_gives_zero_for_any_index_outside::<i32>),
        case!(a_gather_gives_zero_for_any_index_outside::<u32>),
        case!(a_gather_gives_zero_for_any_index_outside::<i64>),
        case!(a_gather_of_tf32_pads_with_zero),
        case!(a_gather_takes_tensors_of_no_axes_and_no_elements),
        case!(sums_from_every_block_arrive_and_stay_inside::<i32>),
        case!(sums_from_every_block_arrive_and_stay_inside::<u64>),
        case!(sums_from_every_block_arrive_and_stay_inside::<f16>),
        case!(sums_from_every_block_arrive_and_stay_inside::<f32>),
        case!(sums_from_every_block_arrive_and_stay_inside::<f64>),
        case!(a_tile_knows_what_is_inside),
        case!(argmax_and_argmin_give_the_first_number),
    ]
}

#[kernel]
fn crossings<I: Int>(out: &mut OutTile<i16>, x: &View<i16>, index: &View<I>) {
    let index = index.tiles([16]).load([0]);
    out.store(x.gather([index.reshape([16, 1]), index]));
}

fn a_gather_gives_zero_for_any_index_outside<I: Int>(rig: &Rig) -> Result<()> {
    // These wrap into the tensor if an index is narrowed, or multiplied, before it is compared.
    let wild = [1 << 31, (1 << 31) - 1, (1 << 32) + 1, 1 << 28, i64::MIN, i64::MAX, -1, -128];
    let index = [[4, 0, 2, 2, 5, 6, 7, 1], wild].concat();
    let index: Vec<I> = index.iter().map(|at| I::from_raw(*at as u64 & I::TYPE.mask())).collect();
    let whole = rig.tensor(&[9, 16], |at| at as i16 + 1)?;
    let x = whole.slice(0, 1..8)?.slice(1, 3..8)?.transpose()?;
    let (places, mut out) = (rig.device.tensor([16], &index)?, rig.tensor(&[16, 16], |_| -1)?);
    rig.run(|| crossings(out.partition([16, 16]), &x, &places))?;
    for (at, found) in out.to_vec()?.into_iter().enumerate() {
        let (i, j) = (index[at / 16].to_raw(), index[at % 16].to_raw());
        let expected = if i < 5 && j < 7 { (j + 1) * 16 + i + 4 } else { 0 };
        assert_eq!(found, expected as i16, "at [{i}, {j}]");
    }
    Ok(())
}

fn a_gather_of_tf32_pads_with_zero(rig: &Rig) -> Result<()> {
    #[kernel]
    fn backwards(out: &mut OutTile<f32>, x: &View<tf32>) {
        out.store(x.gather([2 - Tile::<i32>::iota(4)]).cast());
    }
    let x = rig.tensor(&[3], |at| tf32::from_f32(at as f32 + 0.5))?;
    let mut out = rig.device.zeros([4])?;
    rig.run(|| backwards(out.partition([4]), &x))?;
    assert_eq!(out.to_vec()?, [2.5, 1.5, 0.5, 0.0]);
    Ok(())
}

fn a_gather_takes_tensors_of_no_axes_and_no_elements(rig: &Rig) -> Result<()> {
    #[kernel]
    fn both(out: &mut OutTile<i32>, one: &View<i32>, none: &View<i32>) {
        out.store(one.gather(()) + none.gather([Tile::<i32>::iota(2)]));
    }
    let (one, none) = (rig.device.tensor([], &[7])?, rig.device.zeros([0])?);
    let mut out = rig.device.zeros([2])?;
    rig.run(|| both(out.partition([2]), &one, &none))?;
    assert_eq!(out.to_vec()?, [7, 7]);
    Ok(())
}

fn sums_from_every_block_arrive_and_stay_inside<T: Number>(rig: &Rig) -> Result<()> {
    /// Counts each value in row 0, and adds to each bin of row 1 twice a block.
    #[kernel]
    fn histogram<T: Number>(bins: &mut Accumulator<T>, values: &View<i32>) {
        let [block, _, _] = raw::block_id();
        let one = scalar(1).cast::<T>();
        bins.add((0, values.tiles([64]).load([block])), one);
        for _ in 0..2 {
            bins.add((1, Tile::<i32>::iota(16)), one);
        }
    }
    let value = |at: usize| (at * at % 17) as i32 - 3;
    let (values, whole) = (rig.tensor(&[640], value)?, rig.device.zeros::<T>([4, 16])?);
    let mut bins = whole.slice(0, 1..3)?.slice(1, ..11)?;
    rig.run(|| histogram(&mut bins, &values).grid([10, 1, 1]))?;
    for (at, found) in whole.to_vec()?.into_iter().enumerate() {
        let expected = match (at / 16, at % 16) {
            (1, bin @ ..11) => (0..640).filter(|at| value(*at) == bin as i32).count() as u64,
            (2, ..11) => 20,
            _ => 0,
        };
        let bits = T::TYPE.float_format().map_or(expected, |format| format.encode(expected as f64));
        assert_eq!(found.to_raw(), bits, "at {at}");
    }
    Ok(())
}

fn a_tile_knows_what_is_inside(rig: &Rig) -> Result<()> {
    #[kernel]
    fn count(out: &mut OutTile<i32>) {
        out.store((out.is_inside() as i32).sum(0).sum(1));
    }
    let mut out = rig.device.zeros([3, 5])?;
    rig.run(|| count(out.partition([2, 4])))?;
    assert_eq!(out.to_vec()?, [8, 8, 8, 8, 2, 8, 8, 8, 8, 2, 4, 4, 4, 4, 1]);
    Ok(())
}

fn argmax_and_argmin_give_the_first_number(rig: &Rig) -> Result<()> {
    let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
    let rows = [[1.0, 3.0, 3.0, 1.0], [nan, low, nan, low], [nan; 4], [nan, 2.0, -1.0, 5.0]];
    let x = rig.device.tensor([4, 4], rows.as_flattened())?;
    assert_eq!(apply(rig, &x, &[4, 1], |x| x.argmax(1))?, [1, 1, 0, 3]);
    assert_eq!(apply(rig, &x, &[1, 4], |x| x.argmin(0))?, [0, 1, 3, 1]);
    let x = rig.device.tensor([4], &[1, u32::MAX, 0, 0])?;
    assert_eq!(apply(rig, &x, &[2], |x| x.argmax(0).cat(x.argmin(0), 0))?, [1, 2]);
    Ok(())
}
