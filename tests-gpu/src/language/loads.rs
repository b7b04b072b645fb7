//! Loads at computed places, and from tensors that repeat.

use warptile::Result;
use warptile::prelude::*;

use crate::{Case, Rig, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(an_offset_index_is_right_whichever_kernel_it_gets),
        case!(loads_agree_for_any_index::<i8>),
        case!(loads_agree_for_any_index::<i32>),
        case!(loads_agree_for_any_index::<u32>),
        case!(loads_agree_for_any_index::<i64>),
        case!(loads_agree_for_any_index::<u64>),
        case!(a_gather_takes_its_fill_from_a_tile),
        case!(an_input_with_stride_0_repeats_up_to_its_edge),
        case!(a_load_may_give_its_own_next_index_beside_a_product),
    ]
}

fn an_offset_index_is_right_whichever_kernel_it_gets(rig: &Rig) -> Result<()> {
    #[kernel]
    fn window(y: &mut OutTile<i32>, x: &View<i32>, first: Scalar<i32>) {
        y.store((0..3).rev().fold(Tile::zeros([4]), |sum, k| sum + x.tiles([4]).load([first + k])));
        for k in 0..3 {
            y.store(y.load() + x.tiles([4]).load([first + k]));
        }
    }
    let (all, mut y) = (rig.tensor(&[64], |at| at as i32 + 1)?, rig.device.zeros([4])?);
    let x = all.slice(0, 20..40)?;
    // Repeats take the shortest way to a kernel, which must notice the new scalar.
    for first in [0, 0, 0, 2, 3, 3, 3, 1, -1, i32::MAX - 1, 0] {
        rig.run(|| window(y.partition([4]), &x, first))?;
        let tiles = (0..3).map(|k| first.wrapping_add(k)).filter(|it| (0..5).contains(it));
        let expected =
            (0..4).map(|at| tiles.clone().map(|tile| 2 * (21 + tile * 4 + at)).sum::<i32>());
        assert_eq!(y.to_vec()?, Vec::from_iter(expected), "from {first}");
    }
    Ok(())
}

fn loads_agree_for_any_index<I: Int>(rig: &Rig) -> Result<()> {
    #[kernel]
    fn each<I: Int>(y: [OutTile<f32>; 3], x: &View<f32>, places: &View<I>) {
        let [mut clamped, mut offset, mut inside] = y;
        let [row, _] = clamped.index();
        let (index, tiles) = ((1, places.gather([row])), x.tiles([1, 4]).padding(Padding::NegInf));
        clamped.store(tiles.load_clamped(index));
        offset.store(tiles.load_at(index));
        inside.store(tiles.is_inside(index).cast());
    }
    let places = [
        0,
        1,
        2,
        3,
        9,
        10,
        -1,
        -3,
        -4,
        -5,
        127,
        1 << 30,
        (1 << 31) - 1,
        1 << 31,
        (1 << 32) - 2,
        1 << 32,
        i64::MAX,
        i64::MIN,
    ];
    let places = places.map(|it| I::from_raw(it as u64 & I::TYPE.mask()));
    let x = rig.tensor(&[3, 16], |at| at as f32)?.slice(1, 3..13)?;
    let (index, y) = (rig.device.tensor([18], &places)?, rig.device.empty([3, 18, 4])?);
    let mut outputs = [y.select(0, 0)?, y.select(0, 1)?, y.select(0, 2)?];
    rig.run(|| each(outputs.each_mut().map(|it| it.partition([1, 4])), &x, &index))?;
    let element =
        |at: i128| if (0..10).contains(&at) { 19.0 + at as f32 } else { f32::NEG_INFINITY };
    for (at, found) in y.to_vec()?.into_iter().enumerate() {
        let (bits, lane) = (places[at / 4 % 18].to_raw(), at as i128 % 4);
        let place = if I::SIGNED { I::TYPE.sign_extend(bits).into() } else { i128::from(bits) };
        let is_inside = element(place * 4 + lane).is_finite();
        let expected =
            [element(place.clamp(0, 2) * 4 + lane), element(place + lane), is_inside.into()];
        assert_eq!(found, expected[at / 72], "output {} at {place}", at / 72);
    }
    Ok(())
}

fn a_gather_takes_its_fill_from_a_tile(rig: &Rig) -> Result<()> {
    #[kernel]
    fn next(y: &mut OutTile<i32>, x: &View<i32>) {
        y.store(x.gather_or([Tile::<i32>::iota(4) + 1], -Tile::iota(4)));
    }
    let (x, mut y) = (rig.device.tensor([3], &[5, 6, 7])?, rig.device.empty([4])?);
    rig.run(|| next(y.partition([4]), &x))?;
    assert_eq!(y.to_vec()?, [6, 7, -2, -3]);
    Ok(())
}

fn an_input_with_stride_0_repeats_up_to_its_edge(rig: &Rig) -> Result<()> {
    #[kernel]
    fn both(loaded: &mut OutTile<f32>, gathered: &mut OutTile<f32>, x: &View<f32>) {
        let (tiles, [i, j]) = (x.tiles([4, 8]).padding(Padding::PosInf), loaded.index());
        loaded.store(tiles.load([i, j]));
        gathered.store(tiles.load_at([i * 4, j * 8]));
    }
    for shape in [&[11][..], &[5, 1], &[]] {
        let x = rig.tensor(shape, |at| at as f32 + 1.0)?.broadcast([5, 11])?;
        let (mut loaded, mut gathered) = (rig.device.empty([12, 24])?, rig.device.empty([12, 24])?);
        rig.run(|| both(loaded.partition([4, 8]), gathered.partition([4, 8]), &x))?;
        let expected = Vec::from_iter((0..12 * 24).map(|at| match (at / 24, at % 24) {
            (row @ ..5, column @ ..11) => [0, column, row][shape.len()] as f32 + 1.0,
            _ => f32::INFINITY,
        }));
        assert_eq!([loaded.to_vec()?, gathered.to_vec()?], [expected.clone(), expected]);
    }
    Ok(())
}

fn a_load_may_give_its_own_next_index_beside_a_product(rig: &Rig) -> Result<()> {
    #[kernel]
    fn follow(y: &mut OutTile<f32>, x: &View<f16>, next: &View<i32>) {
        let (x, mut acc) = (x.tiles([64, 64]), Tile::<f32>::zeros([64, 64]));
        let mut links = Tile::<i32>::iota(64);
        for k in 0..x.count(1) {
            let factor = x.load((0, k));
            acc = mma(factor, factor.transpose(), acc);
            links = next.gather([links]);
        }
        y.store(acc + links.cast::<f32>());
    }

    let next = |at: usize| (at * 5 + 3) % 64;
    let (x, links) =
        (rig.tensor(&[64, 192], |_| f16::ONE)?, rig.tensor(&[64], |at| next(at) as i32)?);
    let mut y = rig.device.zeros([64, 64])?;
    rig.run(|| follow(y.partition([64, 64]), &x, &links))?;
    let expected = (0..64 * 64).map(|at| (192 + next(next(next(at % 64)))) as f32);
    assert!(y.to_vec()?.into_iter().eq(expected));
    Ok(())
}
