//! Outputs that are larger than a tile, and tensors that all blocks write to.

use warptile::prelude::*;
use warptile::{Result, raw};

use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_block_reaches_its_own_tiles_and_no_others),
        case!(outputs_of_different_ranks_share_a_grid),
        case!(a_whole_axis_may_be_empty),
        case!(tiles_can_be_handed_out_from_the_last),
        case!(interleaved_views_are_outputs_together),
        case!(colliding_stores_leave_one_value::<u8>),
        case!(colliding_stores_leave_one_value::<u64>),
        case!(extremes_accumulate::<i32>),
        case!(extremes_accumulate::<u32>),
        case!(extremes_accumulate::<i64>),
        case!(extremes_accumulate::<f32>),
        case!(extremes_accumulate::<f64>),
        case!(bits_accumulate),
        case!(tiles_accumulate_only_inside),
        case!(blocks_reserve_distinct_slots),
    ]
}

fn a_block_reaches_its_own_tiles_and_no_others(rig: &Rig) -> Result<()> {
    /// Adds to each element its tile's number, once for each pass that reaches it.
    #[kernel]
    fn number(y: &mut OutTile<i32>, x: &View<i32>, beyond: Scalar<i32>) {
        for i in -beyond..y.count(0) + beyond {
            for j in -beyond..y.count(1) + beyond {
                let mut tile = y.tile([i, j]);
                let [row, column] = tile.index();
                let is_inside = tile.is_inside();
                assert!(is_inside | (tile.load() == 0) & (x.load_like(&tile) == 0));
                tile.store(tile.load() + x.load_like(&tile) + row * 100 + column);
            }
        }
    }
    for beyond in [0, 2] {
        let (mut y, x) = (rig.tensor(&[13, 21], |_| 10_000)?, rig.tensor(&[13, 21], |_| 20_000)?);
        rig.run(|| number(y.partition([2, 8]).per_block(0, 3).whole(1), &x, beyond))?;
        let expected = (0..13 * 21).map(|at| 30_000 + at / 21 / 2 * 100 + at % 21 / 8);
        assert_eq!(y.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

fn outputs_of_different_ranks_share_a_grid(rig: &Rig) -> Result<()> {
    /// Doubles each column, and gives its old sum in two shapes.
    #[kernel]
    fn columns(x: &mut OutTile<i32>, flat: &mut OutTile<i32>, tall: &mut OutTile<i32>) {
        let [_, width] = x.shape();
        let mut sums = Tile::zeros([1, width]);
        for i in 0..x.count(0) {
            let values = x.tile([i, 0]).load();
            x.tile([i, 0]).store(values * 2);
            sums += values.sum(0);
        }
        flat.store(sums.reshape([width]));
        tall.store(sums.reshape([width, 1, 1]));
    }
    let mut x = rig.tensor(&[7, 11], |at| at as i32)?;
    let (mut flat, mut tall) = (rig.device.empty([11])?, rig.device.empty([11, 1, 1])?);
    rig.run(|| {
        columns(x.partition([4, 4]).whole(0), flat.partition([4]), tall.partition([4, 1, 1]))
    })?;
    let sums = Vec::from_iter((0..11).map(|column| 231 + 7 * column));
    assert_eq!([flat.to_vec()?, tall.to_vec()?], [sums.clone(), sums]);
    assert_eq!(x.to_vec()?, Vec::from_iter((0..77).map(|at| at * 2)));
    Ok(())
}

fn tiles_can_be_handed_out_from_the_last(rig: &Rig) -> Result<()> {
    #[kernel]
    fn turns(y: &mut OutTile<i32>) {
        y.store(raw::block_id()[0]);
    }

    let mut y = rig.device.zeros([3, 2, 2])?;
    for (group, expected) in
        [(1, [1, 7, 0, 6, 3, 9, 2, 8, 5, 11, 4, 10]), (2, [2, 8, 0, 6, 3, 9, 1, 7, 5, 11, 4, 10])]
    {
        rig.run(|| turns(y.partition([1; 3]).descending(1).grouped(group)))?;
        assert_eq!(y.to_vec()?, expected);
    }
    let refusal = turns(y.partition([1; 3]).descending(3)).launch(&rig.device).unwrap_err();
    assert!(refusal.to_string().contains("axis 3"), "{refusal}");
    Ok(())
}

fn a_whole_axis_may_be_empty(rig: &Rig) -> Result<()> {
    #[kernel]
    fn count(counts: &mut OutTile<i32>, rows: &mut OutTile<i32>) {
        rows.tile([0, 0]).store(1);
        counts.store(rows.count(1) + rows.tile([0, 0]).load().reshape([1]));
    }
    let (mut counts, mut rows) = (rig.tensor(&[3], |_| -1)?, rig.device.zeros([3, 0])?);
    rig.run(|| count(counts.partition([1]), rows.partition([1, 1]).whole(1)))?;
    assert_eq!(counts.to_vec()?, [0; 3]);
    Ok(())
}

fn interleaved_views_are_outputs_together(rig: &Rig) -> Result<()> {
    #[kernel]
    fn spread(left: &mut OutTile<i16>, right: &mut OutTile<i16>, middle: &View<i16>) {
        left.store(middle.load_like(left) + 1000);
        right.store(-middle.load_like(right));
    }
    for width in [5, 16] {
        let all = rig.tensor(&[9, 3 * width], |at| at as i16)?;
        let [left, middle, right] =
            [0, 1, 2].map(|band| all.slice(1, band * width..(band + 1) * width));
        let (mut left, middle, mut right) = (left?, middle?, right?);
        rig.run(|| spread(left.partition([4, 8]), right.partition([4, 8]), &middle))?;
        let expected = (0..27 * width).map(|at| match at / width % 3 {
            0 => (at + width + 1000) as i16,
            1 => at as i16,
            _ => -((at - width) as i16),
        });
        assert_eq!(all.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

fn colliding_stores_leave_one_value<T: Int>(rig: &Rig) -> Result<()> {
    /// Every byte of a value is the same, so a mixture would show.
    #[kernel]
    fn collide<T: Int>(to: &mut Scatter<T>) {
        let ([block, _, _], lanes) = (raw::block_id(), Tile::<i32>::iota(16));
        let values = ((block * 16 + lanes + 1) as u64 * (u64::MAX / 255)).cast::<T>();
        to.store([(lanes & 7) - 1], T::default());
        to.store([(lanes & 7) - 1], values);
    }
    let all = rig.device.zeros::<T>([8])?;
    let mut to = all.slice(0, 1..6)?;
    rig.run(|| collide(&mut to).grid([15, 1, 1]))?;
    for (at, found) in all.to_vec()?.into_iter().map(T::to_raw).enumerate() {
        let byte = found & 255;
        assert_eq!(found, (byte * (u64::MAX / 255)) & T::TYPE.mask());
        assert!(if (1..6).contains(&at) {
            byte > 0 && (byte - 1) % 8 == at as u64
        } else {
            byte == 0
        });
    }
    Ok(())
}

fn extremes_accumulate<T: Number>(rig: &Rig) -> Result<()> {
    #[kernel]
    fn extremes<T: Number>(ends: &mut Accumulator<T>, x: &View<f32>) {
        let [block, _, _] = raw::block_id();
        let values = x.tiles([1, 4]).load([block, 0]).cast::<T>();
        ends.max((0, Tile::<i32>::iota(4)), values);
        ends.min((1, Tile::<i32>::iota(4)), values);
    }
    let rows = [[3.0, -7.0, -2.0, 3e9], [9.0, -4.0, 6.0, f32::NAN], [5.0, -9.0, -8.0, 1.0]];
    let x = rig.device.tensor([3, 4], rows.as_flattened())?;
    let starts = [-100.0, 100.0].map(|start: f32| [start; 4]);
    let mut ends = rig.device.tensor([2, 4], starts.as_flattened())?.cast::<T>()?;
    let exact = |it: &Tensor<T>| it.cast::<f64>()?.to_vec();
    let (mut expected, values) = (exact(&ends)?, exact(&x.cast()?)?);
    rig.run(|| extremes(&mut ends, &x).grid([3, 1, 1]))?;
    for (at, value) in values.into_iter().enumerate() {
        expected[at % 4] = expected[at % 4].max(value);
        expected[4 + at % 4] = expected[4 + at % 4].min(value);
    }
    assert_eq!(exact(&ends)?, expected);
    Ok(())
}

fn bits_accumulate(rig: &Rig) -> Result<()> {
    #[kernel]
    fn flags(words: &mut Accumulator<u64>) {
        let [block, _, _] = raw::block_id();
        let bit = scalar(1u64) << (block * 20);
        words.and([0], !bit);
        words.or([1], bit);
        words.xor([2], bit | 2);
    }
    let (mut words, bits) = (rig.device.tensor([3], &[u64::MAX, 4, 1])?, 1 | 1 << 20 | 1 << 40);
    rig.run(|| flags(&mut words).grid([3, 1, 1]))?;
    assert_eq!(words.to_vec()?, [!bits, bits | 4, bits ^ 3]);
    Ok(())
}

fn tiles_accumulate_only_inside(rig: &Rig) -> Result<()> {
    #[kernel]
    fn add(sums: &mut Accumulator<f32>, places: &View<i64>) {
        let [block, _, _] = raw::block_id();
        let tile = Tile::<i32>::iota(8).reshape([2, 4]) as f32 + 1.0;
        sums.add_tile((places.gather([block]), 1), tile);
    }
    // The last three would wrap into the tensor if they were narrowed or multiplied first.
    let places = rig.device.tensor([7], &[1, 0, 1, -1, 1 << 32, 1 << 31, i64::MIN])?;
    let mut sums = rig.device.zeros([3, 6])?;
    rig.run(|| add(&mut sums, &places).grid([7, 1, 1]))?;
    let expected = [[1.0, 2.0], [5.0, 6.0], [2.0, 4.0]].map(|[a, b]| [0.0, 0.0, 0.0, 0.0, a, b]);
    assert_eq!(sums.to_vec()?, expected.as_flattened());
    Ok(())
}

fn blocks_reserve_distinct_slots(rig: &Rig) -> Result<()> {
    #[kernel]
    fn reserve(slots: &mut OutTile<i32>, counts: &mut Accumulator<i32>, experts: &View<i32>) {
        let experts = slots.is_inside().select(experts.load_like(slots), -1);
        slots.store(counts.fetch_add([experts], 1));
    }
    let experts = rig.tensor(&[300], |at| (at % 4) as i32)?;
    let (mut slots, mut counts) = (rig.device.empty([300])?, rig.device.zeros([3])?);
    rig.run(|| reserve(slots.partition([64]), &mut counts, &experts))?;
    for expert in 0..4 {
        let mut own = slots.slice(0, expert..)?.step_by(0, 4)?.to_vec()?;
        own.sort_unstable();
        assert_eq!(own, Vec::from_iter((0..75).map(|slot| if expert < 3 { slot } else { 0 })));
    }
    assert_eq!(counts.to_vec()?, [75; 3]);
    Ok(())
}
