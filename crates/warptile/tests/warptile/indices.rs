//! A guard is left out only where it is not needed, and sizes that change no code compile nothing.

use fastrand::Rng;
use warptile::ir::Op;
use warptile::prelude::*;
use warptile::target::{Arch, CudaVersion, TileTarget};
use warptile::{Launch, Result, TensorSpec};

/// A random expression over `leaves`, on the device or on the host.
macro_rules! expression {
    ($name:ident, $ty:ty, $constant:expr, $less:expr, $through:ident) => {
        fn $name(rng: &mut Rng, leaves: &[$ty], depth: u32) -> $ty {
            if depth == 0 || rng.u8(..5) == 0 {
                let constant = $constant([0, 1, 2, 3, -1, 1 << 30][rng.usize(..6)]);
                return leaves.get(rng.usize(..=leaves.len())).copied().unwrap_or(constant);
            }
            let [a, b] = [0, 1].map(|_| $name(rng, leaves, depth - 1));
            match rng.u8(..16) {
                0..3 => a.wrapping_add(b),
                3..6 => a.wrapping_sub(b),
                6 => a.wrapping_mul(b),
                7 => a.min(b),
                8 => a.max(b),
                9 => a / b.max($constant(1)),
                10 => a % b.max($constant(2)),
                11 => (a & b) >> 1,
                12 => $less(a, b, a << 1),
                13 => $through!($through!(a, u32).min($through!(b, u32).wrapping_sub(1)), i32),
                14 => $through!($through!(a, i8), i32),
                _ => $through!($through!(a, u64).wrapping_sub($through!(b, u64)), i32),
            }
        }
    };
}
macro_rules! cast {
    ($value:expr, $ty:ty) => {
        $value.cast::<$ty>()
    };
}
macro_rules! host_cast {
    ($value:expr, $ty:ty) => {
        ($value as $ty)
    };
}
expression!(on_device, Tile<i32>, scalar, |a: Tile<i32>, b, c| a.lt(b).select(c, b), cast);
expression!(on_host, i32, i32::from, |a, b, c| if a < b { c } else { b }, host_cast);

/// The most passes of a random loop.
const PASSES: i32 = 6;

#[kernel]
fn random_index(y: &mut OutTile<i32>, x: &View<i32>, n: Scalar<i32>, seed: u64) {
    let draw =
        |part, leaves: &[_], depth| on_device(&mut Rng::with_seed(seed * 3 + part), leaves, depth);
    let ([block], mut sum) = (y.index(), scalar(0));
    let leaves = [block, x.size(0), n];
    let start = draw(0, &leaves, 1).clamp(-PASSES, PASSES);
    for i in start..draw(1, &leaves, 1).min(PASSES) {
        sum += x.tiles([1]).load([draw(2, &[block, x.size(0), n, i, i], 2)]).reshape([]);
    }
    y.store(sum);
}

fn guards(launch: Launch) -> usize {
    let (module, mut count) = (launch.trace().unwrap(), 0);
    module.kernels()[0]
        .body()
        .walk(&mut |inst| count += usize::from(matches!(inst.op, Op::If { .. })));
    count
}

/// The interpreter reports an unguarded index that is out of range, and a launch that shares a kernel
/// which it would not have traced itself.
#[test]
fn random_indices_are_guarded_wherever_they_must_be() -> Result<()> {
    let seeds = if std::env::var_os("WARPTILE_TEST_FULL").is_some_and(|value| value == "1") {
        4000
    } else {
        100
    };
    let (device, mut proved) = (Device::interpreter(), 0);
    for seed in 0..seeds {
        let draw = |part, leaves: &[_], depth| {
            on_host(&mut Rng::with_seed(seed * 3 + part), leaves, depth)
        };
        let rng = &mut Rng::with_seed(seed);
        for _ in 0..8 {
            let (blocks, size) = (rng.i32(1..4), rng.choice([1, 2, 5, 9, 200]).unwrap());
            let n = rng.choice([0, 1, 2, 4, -1, i32::MAX, i32::MIN]).unwrap();
            let x = device.tensor([size as usize], &Vec::from_iter(1..=size))?;
            let mut y = device.zeros([blocks as usize])?;
            proved += usize::from(guards(random_index(y.partition([1]), &x, n, seed)) == 0);
            random_index(y.partition([1]), &x, n, seed).launch(&device)?;
            let expected = (0..blocks).map(|block| {
                let leaves = [block, size, n];
                let passes =
                    draw(0, &leaves, 1).clamp(-PASSES, PASSES)..draw(1, &leaves, 1).min(PASSES);
                let indices = passes.map(|i| draw(2, &[block, size, n, i, i], 2));
                indices.filter(|it| (0..size).contains(it)).map(|it| it + 1).sum::<i32>()
            });
            assert_eq!(y.to_vec()?, Vec::from_iter(expected), "seed {seed}, size {size}, n {n}");
        }
    }
    assert!(proved as u64 > seeds * 2, "only {proved} launches had no guard");
    Ok(())
}

/// Counts the guards of a loop over the tiles of a vector of 16, in each of 4 blocks.
macro_rules! guards_of {
    (|$block:ident, $count:ident, $n:ident = $value:literal| for $k:pat in ($range:expr) { $index:expr }) => {{
        #[kernel]
        #[allow(unused_variables)]
        fn subject(y: &mut OutTile<f32>, x: &View<f32>, $n: Scalar<i32>) {
            let (tiles, [$block]) = (x.tiles([8]), y.index());
            let $count = tiles.count(0);
            for $k in $range {
                y.store(tiles.load([$index]));
            }
        }
        guards(subject(TensorSpec::new([32]).partition([8]), &TensorSpec::new([125]), $value))
    }};
}

#[test]
fn affine_indices_need_no_guard() {
    let proved = [
        guards_of!(|i, count, n = 0| for k in (0..count) { k + n }),
        guards_of!(|i, count, n = 4| for k in (0..n) { i * n + k }),
        guards_of!(|i, count, n = 0| for k in (0..count) { count - 1 - k }),
        guards_of!(|i, count, n = 0| for k in (0..=i) { i - k }),
        guards_of!(|i, count, n = 0| for k in (0..=i as u32) { i as u32 - k }),
        guards_of!(|i, count, n = 9| for k in (0..n.min(count - i * 4)) { i * 4 + k }),
        guards_of!(|i, count, n = 5| for k in ((i * n - 7).max(0) / 2..((i + 1) * n).min(count)) { k }),
        guards_of!(|i, count, n = 3| for k in ((i..count * n).step_by(4)) { k / n }),
        guards_of!(|i, count, n = 0| for k in (0..99) { (k + i) % count }),
        guards_of!(|i, count, n = 0| for [a, b] in (loop_grid([4, 4])) { a * 4 + b }),
    ];
    assert_eq!(proved, [0; 10]);
    let needed = [
        guards_of!(|i, count, n = 1| for k in (0..count) { k + n }),
        guards_of!(|i, count, n = 5| for k in (0..n) { i * n + k }),
        guards_of!(|i, count, n = 0| for k in (0..=i) { i - k - 1 }),
    ];
    assert_eq!(needed, [1; 3]);
}

#[test]
fn a_guard_in_a_loop_of_products_draws_a_warning() {
    #[kernel]
    fn product(c: &mut OutTile<f32>, a: &View<f16>, offset: Scalar<i32>, is_clamped: bool) {
        let (tiles, mut acc) = (a.tiles([16, 16]), Tile::zeros([16, 16]));
        for k in 0..tiles.count(1) {
            let index = [scalar(0), k + offset];
            let a = if is_clamped { tiles.load_clamped(index) } else { tiles.load(index) };
            acc = mma(a, a, acc);
        }
        c.store(acc + tiles.load([0, 9]).cast::<f32>());
    }
    let target = TileTarget::new(Arch::SM_90, CudaVersion::V13_4).unwrap();
    let warnings = |offset, is_clamped| {
        let c = TensorSpec::new([16, 16]).partition([16, 16]);
        product(c, &TensorSpec::new([16, 64]), offset, is_clamped).trace().unwrap().warnings(target)
    };
    assert!(warnings(0, false).is_empty() && warnings(1, true).is_empty());
    let [warning] = &warnings(1, false)[..] else { panic!("one load is guarded in the loop") };
    assert!(warning.span().is_some() && warning.to_string().contains("index is checked in a loop"));
}

#[test]
fn a_new_prompt_length_compiles_nothing() -> Result<()> {
    #[kernel]
    fn embed(y: &mut OutTile<f32>, norms: &mut OutTile<f32>, table: &View<f32>, ids: &View<i32>) {
        let [_, j] = y.index();
        let row = table.tiles([1, 64]).load([ids.load_like(norms).reshape([]), j]);
        y.store(row);
        norms.store((row * row).sum(1).reshape([1]));
    }
    let device = Device::interpreter();
    let (table, ids) = (device.zeros([10, 64])?, device.zeros([40])?);
    for length in [8, 7, 1, 16, 33] {
        let (mut y, mut norms) = (device.zeros([length, 64])?, device.zeros([length])?);
        let ids = ids.slice(0, 40 - length..)?;
        embed(y.partition([1, 64]), norms.partition([1]), &table, &ids).launch(&device)?;
    }
    assert_eq!(device.cached_kernels(), 1);
    Ok(())
}
