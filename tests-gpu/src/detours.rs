//! The faults in `assembler-faults`, as their files have them and as a safe kernel would reach them.

use warptile::driver::{self, LaunchConfig};
use warptile::prelude::*;
use warptile::target::Arch;
use warptile::toolchain::Assembler;
use warptile::{Backend, Result, codegen, f8e4m3fn, f8e5m2, tf32};

use crate::differential::same;
use crate::tensors::PADDINGS;
use crate::tiles::apply;
use crate::{Case, Isolation, Need, Rig, case};

macro_rules! reproducers {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../assembler-faults/", $name, ".tile")))),*]
    };
}

/// The files for which legalising has a rule.
const REPRODUCERS: [(&str, &str); 19] = reproducers! {
    "alloca-in-a-for" "broadcast-carried-value" "folded-conversion" "lost-carried-value"
    "misaligned-small-tile" "pipelined-booleans" "pipelined-padding"
    "ragged-tma-store" "repeated-small-load" "saturating-integer-product" "saturating-to-i1" "shared-tiles"
    "short-unsigned-loop" "starved-registers" "tf32-alloca" "tf32-padding" "thin-tf32-product"
    "unfinished-tma-store" "unsigned-absolute-value"
};

pub fn cases() -> Vec<Case> {
    let case = |((name, text), backend): ((&str, &'static str), Backend)| {
        Case::new(format!("detours::file::{name}::{backend}"), move |rig| {
            gives_its_right_result(rig, text, backend)
        })
        .needs(if backend == Backend::Native { Need::Gpu(Arch::SM_90) } else { Need::Tileiras })
        .isolated(Isolation::Process)
    };
    let native = REPRODUCERS.into_iter().chain(reproducers!("alloca-and-scan"));
    let files = REPRODUCERS.into_iter().map(|file| (file, Backend::Tileiras));
    let files = files.chain(native.map(|file| (file, Backend::Native))).map(case);
    let kernels = [
        case!(a_size_that_is_spelt_by_hand_is_positive),
        case!(a_large_constant_saturates_in_fp8),
        case!(an_integer_product_wraps_at_every_size),
        case!(a_small_tile_can_be_reshaped_in_a_loop),
        case!(a_loop_can_carry_moved_loaded_and_equal_tiles),
        case!(a_cluster_size_changes_no_result),
        case!(the_least_integer_has_a_positive_size),
        case!(tf32_is_padded_like_any_float),
        case!(a_thin_product_of_tf32_is_exact),
        case!(loops_near_the_ends_of_i32_make_their_own_passes),
    ];
    files.chain(kernels).collect()
}

fn gives_its_right_result(rig: &Rig, text: &str, backend: Backend) -> Result<()> {
    let (module, _) = warptile::ir::text::parse("", text).expect("the file is valid");
    let (arch, stream) = rig.device.arch().zip(rig.device.stream()).expect("it is a GPU");
    let loaded = match backend {
        Backend::Tileiras => {
            let assembler = Assembler::find(Some(arch))?;
            let cubin = warptile::compile(&module, &assembler, assembler.target(arch)?)?;
            // SAFETY: The image is the whole output of an assembler that reported success.
            unsafe { driver::Module::load(stream.context(), &cubin) }?
        }
        Backend::Native => {
            let mut options = codegen::Options::default();
            options.convention = codegen::Convention::Standard;
            let target = options.convention.target(arch).expect("PTX knows this GPU");
            let lowered = codegen::lower(&module, &module.kernels()[0], target, options)?;
            driver::Module::from_ptx(stream.context(), lowered.module.ptx(target)?.text())?
        }
    };
    let data = rig.device.zeros::<i32>([64])?;
    let args = [driver::Arg::write(data.buffer().expect("it is on a GPU").0), 2i32.into()];
    // SAFETY: Each file takes these two arguments, and another test runs it on the interpreter,
    // which finds no stray access.
    unsafe {
        let function = loaded.function_with_arity("k", 2)?;
        stream.launch(&function, &LaunchConfig::new([1; 3], [1; 3]), &args)?;
    }
    let found = &data.to_vec()?[..4];
    assert!(text.contains(&format!("// Right: {found:?}")), "it gives {found:?}");
    Ok(())
}

fn a_size_that_is_spelt_by_hand_is_positive(rig: &Rig) -> Result<()> {
    #[kernel]
    fn branching(y: &mut OutTile<f32>, x: Scalar<i32>) {
        y.store(if x < 0 { -x } else { x } as u32 as f32);
    }

    let mut y = rig.device.zeros([1])?;
    rig.run(|| branching(y.partition([1]), i32::MIN))?;
    assert_eq!(y.to_vec()?, [2f32.powi(31)]);
    let (x, exact) = (rig.device.tensor([2], &[i32::MIN, -7])?, [2f32.powi(31), 7.0]);
    assert_eq!(apply(rig, &x, &[2], |x| x.max(-x).cast::<u32>().cast::<f32>())?, exact);
    let by_sign = |x: Tile<i32>| ((x ^ x >> 31) - (x >> 31)).cast::<u32>().cast::<i64>();
    assert_eq!(apply(rig, &x, &[2], move |x| by_sign(x).cast::<f32>())?, exact);
    let x = rig.device.tensor([2], &[i16::MIN, -7])?;
    assert_eq!(apply(rig, &x, &[2], |x| x.max(-x).cast::<u16>().cast::<f32>())?, [32768.0, 7.0]);
    Ok(())
}

fn a_large_constant_saturates_in_fp8(rig: &Rig) -> Result<()> {
    let x = rig.device.zeros::<f32>([1])?;
    let found = apply(rig, &x, &[1], |x| x + scalar(1e6f32).cast::<f8e5m2>().cast::<f32>())?;
    assert_eq!(found, [57344.0]);
    let found = apply(rig, &x, &[1], |x| x + scalar(-1000).cast::<f8e4m3fn>().cast::<f32>())?;
    assert_eq!(found, [-448.0]);
    Ok(())
}

fn an_integer_product_wraps_at_every_size(rig: &Rig) -> Result<()> {
    #[kernel]
    fn add_products(c: &mut OutTile<i32>, a: &View<u8>, starts_at_zero: bool) {
        let [rows, _] = c.shape();
        let (a, mut acc) =
            (a.tiles([rows, 64]), if starts_at_zero { Tile::zeros(c.dims()) } else { c.load() });
        for k in 0..a.count(1) {
            acc = mma(a.load((0, k)), a.load((0, k)).transpose(), acc);
        }
        c.store(acc);
    }

    // From zero, the longest product that cannot overflow, and one that does.
    for (start, depth) in [(i32::MAX, 64), (0, 32_768), (0, 33_088)] {
        let a = rig.tensor(&[64, depth], |_| u8::MAX)?;
        for tile in [8, 64] {
            let mut c = rig.tensor(&[tile, tile], |_| start)?;
            rig.run(|| add_products(c.partition([tile; 2]), &a, start == 0))?;
            let exact = start.wrapping_add((depth as i32).wrapping_mul(255 * 255));
            assert_eq!(c.to_vec()?, vec![exact; tile * tile], "{start} and {depth} in {tile}");
        }
    }
    Ok(())
}

fn a_small_tile_can_be_reshaped_in_a_loop(rig: &Rig) -> Result<()> {
    #[kernel]
    fn shuffle(y: &mut OutTile<u16>, x: &View<u16>) {
        let mut t = x.load_like(y);
        for _ in 0..x.size(0) {
            t = (t + t.argmax(1) as u16).transpose().reshape([4, 32]);
        }
        y.store(t.extract([4, 16], [0, 1]).cat(t.extract([4, 16], [0, 0]), 1));
    }

    let (x, mut y) = (rig.tensor(&[8, 64], |_| 5)?, rig.device.zeros([8, 64])?);
    rig.run(|| shuffle(y.partition([4, 32]), &x))?;
    assert_eq!(y.to_vec()?, [5; 512]);
    Ok(())
}

fn a_loop_can_carry_moved_loaded_and_equal_tiles(rig: &Rig) -> Result<()> {
    #[kernel]
    fn carry(y: &mut OutTile<i32>, x: &View<i32>, passes: Scalar<i32>) {
        let (mut moved, mut last, mut same) = (x.load_like(y), y.load(), Tile::full([16, 16], 7));
        for pass in 0..passes {
            moved = moved.transpose();
            last = x.tiles([16, 16]).load((pass, 0));
            same = last;
        }
        y.store(moved * 1_000_000 + last * 1000 + same);
    }

    let x = rig.tensor(&[48, 16], |at| at as i32)?;
    for passes in 0..4 {
        let mut y = rig.device.zeros([16, 16])?;
        rig.run(|| carry(y.partition([16, 16]), &x, passes))?;
        let exact = (0..256).map(|at| {
            let moved = if passes % 2 == 0 { at } else { at % 16 * 16 + at / 16 };
            moved * 1_000_000 + if passes == 0 { 7 } else { ((passes - 1) * 256 + at) * 1001 }
        });
        assert_eq!(y.to_vec()?, Vec::from_iter(exact), "{passes} passes");
    }
    Ok(())
}

fn a_cluster_size_changes_no_result(rig: &Rig) -> Result<()> {
    #[kernel]
    fn running(y: &mut OutTile<i32>) {
        y.store(y.load().cumsum(1));
    }

    for blocks in [2, 16] {
        let mut y = rig.tensor(&[128, 128], |_| 1)?;
        rig.run(|| running(y.partition([64, 64])).cluster_size(blocks))?;
        assert!(y.to_vec()?.into_iter().zip(0..).all(|(sum, at)| sum == at % 64 + 1));

        let a = rig.tensor(&[300, 300], |at| f16::from_f32((at / 300 % 3) as f32))?;
        let (b, mut c) = (a.transpose()?, rig.device.zeros::<f32>([300, 300])?);
        let gemm = crate::kernels::gemm::gemm;
        rig.run(|| gemm(c.partition([256, 128]), &a, &b, 64, |acc| acc).cluster_size(blocks))?;
        let exact = (0..300 * 300).map(|at| (300 * (at / 300 % 3) * (at % 3)) as f32);
        assert!(c.to_vec()?.into_iter().eq(exact));
    }
    Ok(())
}

fn the_least_integer_has_a_positive_size(rig: &Rig) -> Result<()> {
    macro_rules! check {
        ($signed:ty as $($by_way_of:ty),*) => {
            let values = [<$signed>::MIN, <$signed>::MIN + 1, -7, -1, 0, 1, 8, <$signed>::MAX];
            let x = rig.device.tensor([8], &values)?;
            let found = apply(rig, &x, &[8], |x| x.abs()$(.cast::<$by_way_of>())*.cast::<f32>())?;
            assert_eq!(found, values.map(|value| value.unsigned_abs() as f32));
        };
    }
    check!(i8 as u8);
    check!(i16 as u16);
    check!(i16 as u16, i32);
    check!(i32 as u32);
    check!(i32 as u32, i64);
    check!(i64 as u64);
    Ok(())
}

fn tf32_is_padded_like_any_float(rig: &Rig) -> Result<()> {
    /// The last tile of `x` is wholly outside it.
    #[kernel]
    fn padded(y: &mut OutTile<tf32>, x: &View<tf32>, padding: Padding) {
        y.store(x.tiles(y.dims()).padding(padding).load(y.index::<2>()));
    }

    let value = |at: usize| {
        [-0.0, f32::INFINITY, -1025.0, 0.5f32.powi(126)][at % 4] * (1 + at / 4 % 2) as f32
    };
    for ([rows, columns], tile) in [([1, 1], [1, 2]), ([20, 12], [32, 16])] {
        let x = rig.tensor(&[rows, columns], |at| tf32::from_f32(value(at)))?;
        let mut y = rig.device.zeros([tile[0] * 2, tile[1]])?;
        for (padding, fill) in PADDINGS {
            rig.run(|| padded(y.partition(tile), &x, padding))?;
            for (at, found) in y.to_vec()?.into_iter().enumerate() {
                let (i, j) = (at / tile[1], at % tile[1]);
                let expected = if i < rows && j < columns { value(i * columns + j) } else { fill };
                assert!(same(found.to_f32(), expected), "{padding} at {at} is {found:?}");
            }
        }
    }
    Ok(())
}

fn a_thin_product_of_tf32_is_exact(rig: &Rig) -> Result<()> {
    for depth in [1, 4, 8] {
        let (left, right) = (|at: usize| (at % 13) as f32, |at: usize| (at % 7) as f32 - 3.0);
        let a = rig.tensor(&[16, 11], |at| tf32::from_f32(left(at)))?;
        let b = rig.tensor(&[11, 32], |at| tf32::from_f32(right(at)))?;
        let mut c = rig.device.zeros::<f32>([16, 32])?;
        rig.run(|| crate::kernels::gemm::gemm(c.partition([16, 32]), &a, &b, depth, |sums| sums))?;
        let exact =
            |at: usize| (0..11).map(|k| left(at / 32 * 11 + k) * right(k * 32 + at % 32)).sum();
        assert_eq!(c.to_vec()?, Vec::<f32>::from_iter((0..16 * 32).map(exact)), "depth {depth}");
    }
    Ok(())
}

fn loops_near_the_ends_of_i32_make_their_own_passes(rig: &Rig) -> Result<()> {
    #[kernel]
    fn passes(out: &mut OutTile<i32>, x: &View<i32>, start: Scalar<i32>, end: Scalar<i32>) {
        let mut sums = Tile::zeros([4]);
        for at in start..end {
            sums += x.tiles([4]).load([at & 7]);
        }
        for at in 0..end.min(3) {
            sums += x.tiles([4]).load([at]) * 100;
        }
        out.store(sums);
    }
    let (x, mut out) = (rig.tensor(&[32], |_| 1)?, rig.device.zeros([4])?);
    let (least, greatest) = (i32::MIN, i32::MAX);
    for (start, end, expected) in [
        (0, least, 0),
        (least, least + 2, 2),
        (greatest - 2, greatest, 302),
        (greatest, 1, 100),
        (-3, 2, 205),
    ] {
        rig.run(|| passes(out.partition([4]), &x, start, end))?;
        assert_eq!(out.to_vec()?, [expected; 4], "{start}..{end}");
    }
    Ok(())
}
