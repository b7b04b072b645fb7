//! Views, grids, guards and the order of memory accesses.

use warptile::prelude::*;
use warptile::{Error, Result, TensorError};

use crate::kernels::add::add;
use crate::{Case, Isolation, Need, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(every_rank_works),
        case!(strided_views_read_and_write_only_their_elements),
        case!(load_like_broadcasts_as_numpy_does),
        case!(a_broadcast_view_is_an_input_and_never_an_output),
        case!(load_like_refuses_a_smaller_input),
        case!(empty_tensors_read_as_padding),
        case!(each_tile_gets_one_block_in_any_order),
        case!(tile_indices_out_of_range_give_padding),
        case!(an_index_that_a_cast_makes_negative_is_guarded),
        case!(each_padding_fills_the_edge),
        case!(loads_and_stores_of_an_output_stay_in_order),
        case!(a_kernel_can_return_early),
        case!(parts_of_one_allocation_can_be_input_and_outputs),
        case!(tensors_can_be_dropped_under_a_running_kernel),
        case!(offsets_past_2_to_the_31_are_reached)
            .needs(Need::Memory(5))
            .isolated(Isolation::Serial),
        case!(an_axis_can_be_longer_than_2_to_the_31)
            .needs(Need::Memory(5))
            .isolated(Isolation::Serial),
        case!(a_grid_can_have_more_than_2_to_the_24_tiles)
            .needs(Need::Memory(1))
            .isolated(Isolation::Serial),
        case!(a_tensor_of_another_gpu_is_refused).needs(Need::TwoDevices),
    ]
}

fn counting(rig: &Rig, shape: &[usize]) -> Result<Tensor<i32>> {
    rig.tensor(shape, |at| at as i32)
}

#[kernel]
fn copy<T: Element>(to: &mut OutTile<T>, from: &View<T>) {
    to.store(from.load_like(to));
}

fn every_rank_works(rig: &Rig) -> Result<()> {
    for rank in [0, 1, 3, 4, 6] {
        let (shape, tile) = (&[3, 2, 5, 1, 3, 4][..rank], &[2, 1, 4, 2, 2, 4][..rank]);
        let (x, mut z) = (rig.tensor(shape, |at| at as i32 + 1)?, rig.device.zeros(shape)?);
        rig.run(|| add(z.partition(tile), &x, &x))?;
        assert_eq!(
            z.to_vec()?,
            (1..=z.len() as i32).map(|at| 2 * at).collect::<Vec<_>>(),
            "rank {rank}"
        );
    }
    Ok(())
}

fn strided_views_read_and_write_only_their_elements(rig: &Rig) -> Result<()> {
    let from =
        counting(rig, &[4, 9, 10])?.select(0, 2)?.slice(0, 1..8)?.step_by(1, 3)?.transpose()?;
    let whole = rig.tensor(&[6, 20], |_| -1)?;
    let mut to = whole.slice(0, 1..5)?.slice(1, 3..17)?.step_by(1, 2)?;
    rig.run(|| copy(to.partition([2, 4]), &from))?;
    let mut expected = vec![-1; 120];
    for (i, j) in (0..4).flat_map(|i| (0..7).map(move |j| (i, j))) {
        expected[(1 + i) * 20 + 3 + 2 * j] = (180 + (1 + j) * 10 + 3 * i) as i32;
    }
    assert_eq!(whole.to_vec()?, expected);

    let windows = counting(rig, &[6])?.as_strided([4, 3], [1, 1])?;
    let mut to = rig.device.zeros([4, 3])?;
    rig.run(|| copy(to.partition([4, 4]), &windows))?;
    assert_eq!(to.to_vec()?, [0, 1, 2, 1, 2, 3, 2, 3, 4, 3, 4, 5]);
    Ok(())
}

fn load_like_broadcasts_as_numpy_does(rig: &Rig) -> Result<()> {
    /// The sum shows that the copies end at the output's edge.
    #[kernel]
    fn spread(to: &mut OutTile<i32>, sums: &mut Accumulator<i32>, from: &View<i32>) {
        let tile = from.load_like(to);
        to.store(tile);
        sums.add([0], tile);
    }

    let shape = [3, 5, 6];
    for own in [&[][..], &[1], &[6], &[1, 6], &[5, 1], &[3, 1, 6], &[1, 1, 1], &shape] {
        let from = rig.tensor(own, |at| at as i32 + 1)?;
        let (mut to, mut sums) = (rig.device.zeros(shape)?, rig.device.zeros([1])?);
        rig.run(|| spread(to.partition([2, 4, 4]), &mut sums, &from))?;
        let expected = Vec::from_iter((0..90).map(|at| {
            let index = &[at / 30, at / 6 % 5, at % 6][3 - own.len()..];
            index.iter().zip(own).fold(0, |at, (index, size)| at * size + index % size) as i32 + 1
        }));
        assert_eq!(to.to_vec()?, expected, "{own:?}");
        assert_eq!(sums.to_vec()?, [expected.iter().sum::<i32>()], "{own:?}");
    }
    Ok(())
}

fn load_like_refuses_a_smaller_input(rig: &Rig) -> Result<()> {
    let mut to = rig.device.zeros::<i32>([4, 8])?;
    for shape in [&[4, 7][..], &[2, 8], &[4], &[0, 8], &[1, 4, 8]] {
        // A kernel for inputs that fit must not serve this one.
        let (fitting, from) = (counting(rig, &[4, 8])?, counting(rig, shape)?);
        (0..3).try_for_each(|_| rig.run(|| copy(to.partition([4, 8]), &fitting)))?;
        let error = copy(to.partition([4, 8]), &from).launch(&rig.device).unwrap_err();
        let shapes = format!("fill `to`, of shape [4, 8], from `from`, of shape {shape:?}");
        let text = format!("{error:?}");
        assert!(text.contains(&shapes) && text.contains("`from.tiles(..).load(..)`"), "{text}");
    }
    Ok(())
}

fn empty_tensors_read_as_padding(rig: &Rig) -> Result<()> {
    #[kernel]
    fn padded(to: &mut OutTile<i32>, from: &View<i32>) {
        to.store(from.tiles(to.dims()).load(to.index::<2>()));
    }

    let (mut empty, mut full) = (rig.device.zeros::<i32>([3, 0])?, counting(rig, &[3, 2])?);
    rig.run(|| copy(empty.partition([2, 2]), &full))?;
    assert!(empty.to_vec()?.is_empty());
    rig.run(|| padded(full.partition([2, 2]), &empty))?;
    assert_eq!(full.to_vec()?, [0; 6]);
    Ok(())
}

#[kernel]
fn add_own_place(out: &mut OutTile<i32>) {
    let [i, j, k] = out.index();
    out.store(out.load() + (i * out.size(1) + j) * out.size(2) + k + 1);
}

fn each_tile_gets_one_block_in_any_order(rig: &Rig) -> Result<()> {
    for (shape, group) in
        [([3, 7, 5], 1), ([3, 7, 5], 2), ([1, 9, 4], 8), ([2, 3, 4], usize::MAX), ([2, 3, 4], 0)]
    {
        let mut out = rig.device.zeros(shape)?;
        rig.run(|| add_own_place(out.partition([1, 1, 1]).grouped(group)))?;
        assert_eq!(
            out.to_vec()?,
            (1..=out.len() as i32).collect::<Vec<_>>(),
            "{shape:?} by {group}"
        );
    }
    Ok(())
}

#[kernel]
fn gather<I: Int>(out: &mut OutTile<i32>, table: &View<i32>, rows: &View<I>) {
    let [i, _] = out.index();
    let row = rows.tiles([1]).load([i]);
    out.store(table.tiles(out.shape::<2>()).load((row, 0)));
}

fn tile_indices_out_of_range_give_padding(rig: &Rig) -> Result<()> {
    let table = rig.tensor(&[3, 2], |at| at as i32 + 1)?;
    let mut out = counting(rig, &[6, 2])?;
    let rows = rig.device.tensor([6], &[2, -1, 3, 0, i32::MAX, i32::MIN])?;
    rig.run(|| gather(out.partition([1, 2]), &table, &rows))?;
    assert_eq!(out.to_vec()?, [5, 6, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0]);
    // These would be in range if they were cut to 32 bits.
    let rows = rig.device.tensor([6], &[1, 1 << 32, (1 << 32) + 1, i64::MIN, -1, 2])?;
    rig.run(|| gather(out.partition([1, 2]), &table, &rows))?;
    assert_eq!(out.to_vec()?, [3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 5, 6]);
    Ok(())
}

fn an_index_that_a_cast_makes_negative_is_guarded(rig: &Rig) -> Result<()> {
    #[kernel]
    fn sum_as_signed(out: &mut OutTile<i32>, x: &View<i32>) {
        let mut sum = Tile::zeros([1]);
        for i in 0..200u8 {
            sum += x.tiles([1]).load([i as i8]);
        }
        out.store(sum);
    }
    let (x, mut out) = (rig.tensor(&[512], |_| 1)?.slice(0, 256..)?, rig.device.zeros([1])?);
    rig.run(|| sum_as_signed(out.partition([1]), &x))?;
    assert_eq!(out.to_vec()?, [128]);
    Ok(())
}

/// Each padding, and what it fills with.
pub const PADDINGS: [(Padding, f32); 5] = [
    (Padding::Zero, 0.0),
    (Padding::NegZero, -0.0),
    (Padding::Nan, f32::NAN),
    (Padding::PosInf, f32::INFINITY),
    (Padding::NegInf, f32::NEG_INFINITY),
];

fn each_padding_fills_the_edge(rig: &Rig) -> Result<()> {
    #[kernel]
    fn padded(out: &mut OutTile<f32>, x: &View<f32>, padding: Padding, tma: bool) {
        out.store(x.tiles([8, 8]).padding(padding).tma(tma).latency(3).load(out.index::<2>()));
    }
    let (x, mut out) = (rig.tensor(&[5, 4], |_| 1.0f32)?, rig.device.zeros([16, 8])?);
    for ((padding, fill), tma) in
        PADDINGS.into_iter().flat_map(|pair| [(pair, true), (pair, false)])
    {
        rig.run(|| padded(out.partition([8, 8]), &x, padding, tma))?;
        for (at, found) in out.to_vec()?.into_iter().enumerate() {
            let expected = if at / 8 < 5 && at % 8 < 4 { 1.0 } else { fill };
            assert!(crate::differential::same(found, expected), "{padding} at {at} is {found}");
        }
    }
    Ok(())
}

fn loads_and_stores_of_an_output_stay_in_order(rig: &Rig) -> Result<()> {
    /// Each pass reads what other threads wrote in the pass before.
    #[kernel]
    fn churn(out: &mut OutTile<i32>, passes: Scalar<i32>) {
        for pass in 0..passes {
            out.store(out.load().transpose() + 1);
            if pass % 2 == 1 {
                out.store(out.load() * 3);
            }
        }
        let before = out.load();
        out.store(-1);
        out.store(before - out.load());
    }
    let mut out = counting(rig, &[64, 64])?;
    rig.run(|| churn(out.partition([64, 64]), 5))?;
    let expected = (0..4096).map(|at| ((at % 64 * 64 + at / 64 + 2) * 3 + 2) * 3 + 1 + 1);
    assert_eq!(out.to_vec()?, expected.collect::<Vec<_>>());
    Ok(())
}

fn a_kernel_can_return_early(rig: &Rig) -> Result<()> {
    #[kernel]
    fn leave(out: &mut OutTile<i32>) {
        let [i] = out.index();
        if i == 0 {
            return;
        }
        for pass in 1..4 {
            out.store(pass);
            if pass == i {
                return;
            }
        }
        out.store(100);
    }
    let mut out = rig.tensor(&[5], |_| -1)?;
    rig.run(|| leave(out.partition([1])))?;
    assert_eq!(out.to_vec()?, [-1, 1, 2, 3, 100]);
    Ok(())
}

fn parts_of_one_allocation_can_be_input_and_outputs(rig: &Rig) -> Result<()> {
    #[kernel]
    fn split(doubled: &mut OutTile<i32>, sums: &mut OutTile<i32>, x: &View<i32>) {
        let x = x.load_like(doubled);
        doubled.store(x * 2);
        sums.store(x.sum(0));
    }
    let whole = counting(rig, &[10])?;
    let (x, mut doubled, mut sums) =
        (whole.slice(0, ..4)?, whole.slice(0, 4..8)?, whole.slice(0, 8..)?);
    rig.run(|| split(doubled.partition([2]), sums.partition([1]), &x))?;
    assert_eq!(whole.to_vec()?, [0, 1, 2, 3, 0, 2, 4, 6, 1, 5]);
    Ok(())
}

fn tensors_can_be_dropped_under_a_running_kernel(rig: &Rig) -> Result<()> {
    let mut sum = rig.tensor(&[1 << 18], |_| 1)?;
    for _ in 0..10 {
        let mut next = rig.device.zeros(sum.shape())?;
        add(next.partition([1024]), &sum, &sum).launch(&rig.device)?;
        sum = next;
    }
    assert_eq!(sum.to_vec()?, vec![1024; 1 << 18]);
    Ok(())
}

fn offsets_past_2_to_the_31_are_reached(rig: &Rig) -> Result<()> {
    let whole = rig.device.zeros::<u8>([70_000, 65_536])?;
    let mut strip = whole.slice(1, 65_520..)?;
    let marks = rig.tensor(strip.shape(), |at| (at % 251) as u8)?;
    let mut back = rig.device.zeros(strip.shape())?;
    rig.run(|| copy(strip.partition([256, 16]), &marks))?;
    rig.run(|| copy(back.partition([256, 16]), &strip))?;
    let expected = marks.to_vec()?;
    assert!(back.to_vec()? == expected);
    for row in [0, 32_767, 32_768, 65_536, 69_999] {
        assert_eq!(strip.select(0, row)?.to_vec()?, expected[row * 16..][..16], "row {row}");
    }
    Ok(())
}

fn an_axis_can_be_longer_than_2_to_the_31(rig: &Rig) -> Result<()> {
    #[kernel]
    fn from_end(out: &mut OutTile<u8>) {
        let ([width], [i]) = (out.shape(), out.index());
        let first = out.size_i64(0) - i as i64 * width as i64;
        out.store(
            (first % 251) as u8
                - Tile::<u8>::iota(128).broadcast([width / 128, 128]).reshape([width]),
        );
    }
    let (length, width) = ((1 << 32) + 100_003, 1 << 14);
    let (mut out, mut again) =
        (rig.device.zeros::<u8>([length])?, rig.device.zeros::<u8>([width])?);
    rig.run(|| from_end(out.partition([width])))?;
    let expected =
        |at: usize| (((length - at / width * width) % 251) as u8).wrapping_sub((at % 128) as u8);
    for start in [0, (1 << 31) - 50, (1 << 32) - 50, length - 100] {
        assert_eq!(
            out.slice(0, start..start + 100)?.to_vec()?,
            (start..start + 100).map(expected).collect::<Vec<_>>()
        );
    }

    #[kernel]
    fn last_tile(out: &mut OutTile<u8>, x: &View<u8>) {
        let tiles = x.tiles(out.dims());
        out.store(tiles.load([tiles.count(0) - 1]));
    }
    rig.run(|| last_tile(again.partition([width]), &out))?;
    let tail = (length / width * width..).map(|at| if at < length { expected(at) } else { 0 });
    assert!(again.to_vec()?.into_iter().eq(tail.take(width)));
    Ok(())
}

fn a_grid_can_have_more_than_2_to_the_24_tiles(rig: &Rig) -> Result<()> {
    let mut out = rig.device.zeros([1, 4099, 4097])?;
    rig.run(|| add_own_place(out.partition([1, 1, 1]).grouped(8)))?;
    assert!(out.to_vec()?.into_iter().eq(1..=4099 * 4097));
    Ok(())
}

fn a_tensor_of_another_gpu_is_refused(rig: &Rig) -> Result<()> {
    let other = rig.second_device.as_ref().expect("the case needs two devices");
    let (here, mut there) = (counting(rig, &[4])?, other.zeros([4])?);
    let error = copy(there.partition([4]), &here).launch(other).unwrap_err();
    assert!(
        matches!(error, Error::Tensor(error) if matches!(error.cause(), TensorError::OtherDevice { name: "from", .. }))
    );
    copy(there.partition([4]), &other.tensor([4], &here.to_vec()?)?).launch(other)?;
    assert_eq!(there.to_vec()?, [0, 1, 2, 3]);
    Ok(())
}

fn a_broadcast_view_is_an_input_and_never_an_output(rig: &Rig) -> Result<()> {
    let mut y = rig.device.zeros([5, 64])?;
    for (shape, exact) in [([1, 64], (|at| at % 64) as fn(i32) -> i32), ([5, 1], |at| at / 64)] {
        let mut x = counting(rig, &shape)?.broadcast([5, 64])?;
        rig.run(|| copy(y.partition([4, 64]), &x))?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..320).map(exact)));
        let refused = copy(x.partition([4, 64]), &y).launch(&rig.device).unwrap_err();
        assert!(refused.to_string().contains("may overlap"), "{refused}");
    }
    // A product would load through a tensor map if it could.
    let a = rig.tensor(&[64], |at| f16::from_f32(at as f32))?.broadcast([128, 64])?;
    let (b, mut c) = (rig.tensor(&[64, 128], |_| f16::ONE)?, rig.device.zeros::<f32>([128, 128])?);
    rig.run(|| crate::kernels::gemm::gemm(c.partition([128, 128]), &a, &b, 64, |acc| acc))?;
    assert_eq!(c.to_vec()?, [2016.0; 128 * 128]);
    Ok(())
}
