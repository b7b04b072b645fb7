//! What a target lacks is refused at the user's line, and no assembler runs.

#![cfg(unix)]

use warptile::prelude::*;
use warptile::raw::{self, Access, Global, Memory, PointerClass, Reduction, Rounding, TensorView};
use warptile::target::{Arch, BytecodeVersion, CudaVersion, TileTarget};
use warptile::{Error, Launch, TensorSpec, f4e2m1fn, f8e5m3fnu};

use crate::compiling::Recorder;

fn matrix() -> TensorSpec<f32> {
    TensorSpec::new([64, 64])
}

#[track_caller]
fn assert_gated(launch: Launch, release: &str, message: &str, line: u32) {
    let recorder = Recorder::new(release);
    let error = recorder.compile(launch, Arch::SM_120);
    assert!(matches!(error, Error::Target(_)), "{error:?}");
    assert_eq!(error.to_string(), message);
    assert_eq!(error.span().map(|span| (span.file(), span.line())), Some((file!(), line)));
    assert_eq!(recorder.given(), None, "the assembler ran");
}

#[test]
fn insert_refuses_13_3_before_tileiras_with_source_span() {
    const LINE: u32 = line!() + 3;
    #[kernel]
    fn patch(out: &mut OutTile<f32>) {
        let patched = raw::insert(Tile::zeros([8, 8]), out.load(), [1, 1]);
        out.store(patched);
    }
    let message =
        "cuda_tile.insert requires Tile IR 13.4 or newer; selected Tile IR 13.3, target sm_120";
    assert_gated(patch(matrix().partition([64, 64])), "13.3", message, LINE);
}

#[test]
fn scale_format_refuses_sm_120_even_with_13_4() {
    const LINE: u32 = line!() + 5;
    #[kernel]
    fn scaled(out: &mut OutTile<f32>, bytes: &View<u8>, scales: &View<f8e5m3fnu>) {
        let x = raw::unpack::<f4e2m1fn>(bytes.tiles([2048]).load([0])).reshape([64, 64]);
        let scales = scales.tiles([64, 2]).load([0, 0]);
        let product = raw::mmaf_scaled(x, x, out.load(), scales, scales.transpose());
        out.store(product);
    }
    let launch = || {
        scaled(matrix().partition([64, 64]), &TensorSpec::new([2048]), &TensorSpec::new([64, 2]))
    };
    let message = "cuda_tile.mmaf_scaled with f8E5M3FNU scales requires sm_107; selected Tile IR 13.4, target sm_120";
    assert_gated(launch(), "13.4", message, LINE);
    launch()
        .trace()
        .unwrap()
        .check(TileTarget::new(Arch::SM_107, CudaVersion::V13_4).unwrap())
        .unwrap();
}

#[test]
fn every_refusal_comes_in_one_run_and_follows_the_chosen_bytecode() {
    const LINE: u32 = line!() + 3;
    #[kernel]
    unsafe fn modern(x: &Memory<f32>) {
        let tile = raw::exp(Tile::<f32>::zeros([4]), Rounding::Approx);
        let _ = raw::ftoi_saturating::<i32>(tile, Rounding::NearestIntToZero);
        let _ = raw::alloca::<f32>(4, 16);
        let _ = Global::new("table", &[1.0f32]).constant().ptr();
        // SAFETY: The kernel is only traced.
        let _ = unsafe {
            x.view().partition([4, 4]).load([0, 0], Access::unordered().in_bounds([true; 2]))
        };
        // SAFETY: Likewise.
        let _ = unsafe { x.ptr().classified(PointerClass::Default) };
    }
    // SAFETY: The kernel is only traced.
    let module = unsafe { modern(&mut matrix()) }.grid([1; 3]).trace().unwrap();
    let newest = TileTarget::new(Arch::SM_120, CudaVersion::V13_4).unwrap();
    let lines = |version| -> Vec<u32> {
        let Err(refusals) = module.check(newest.with_bytecode(version).unwrap()) else {
            return Vec::new();
        };
        let mut lines: Vec<u32> =
            refusals.all().iter().map(|refusal| refusal.span().unwrap().line() - LINE).collect();
        lines.sort_unstable();
        lines
    };
    let counts = [BytecodeVersion::V13_2, BytecodeVersion::V13_3, BytecodeVersion::V13_4]
        .map(|version| lines(version).len());
    assert_eq!(counts, [6, 3, 0]);
    assert_eq!(lines(BytecodeVersion::V13_2)[..4], [0, 1, 2, 3]);
}

#[test]
fn multimem_operations_need_13_5_and_an_architecture_that_has_them() {
    #[kernel]
    unsafe fn all_reduce(x: &Memory<f32>) {
        // SAFETY: The kernel is only traced.
        unsafe {
            let base = x.ptr().classified(PointerClass::Multicast);
            let tiles = TensorView::new(base, &[256.into()], &[1.into()]).partition([128]);
            let (sum, loaded) =
                tiles.multimem_load_reduce(Reduction::Add, [0], Access::unordered());
            let stored = tiles.multimem_store([0], sum, Access::after(loaded));
            tiles.multimem_reduce(Reduction::Add, [1], sum, Access::after(stored));
        }
    }
    // SAFETY: The kernel is only traced.
    let module = unsafe { all_reduce(&mut matrix()) }.grid([1; 3]).trace().unwrap();
    let allows = |arch, release| module.check(TileTarget::new(arch, release).unwrap()).is_ok();
    assert!(allows(Arch::SM_100, CudaVersion::V13_5));
    assert!(!allows(Arch::SM_100, CudaVersion::V13_4) && !allows(Arch::SM_120, CudaVersion::V13_5));
}
