//! Surface and texture instructions, on an array that the test makes through the driver's C API.

use std::ffi::c_void;

use warptile::Result;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::thread_id;

use super::{Route, on};
use crate::Case;

const WIDTH: usize = 32;

pub fn cases() -> Vec<Case> {
    on! { ANY: surfaces_and_textures; }
}

/// A surface and a texture over one new row of `u32`. They last until the process ends.
fn handles(device: &Device) -> [u64; 2] {
    type Words = *const u64;
    let Some(stream) = device.stream() else { return [0; 2] };
    let (mut array, mut surface, mut texture) = (0, 0, 0);
    // SAFETY: The driver is loaded already, and the signatures are those of `cuda.h`. Each
    // description is at least as long as its struct, with zeros for all that is left out.
    let statuses = unsafe {
        let cuda =
            libloading::Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" })
                .unwrap();
        let set_context =
            cuda.get::<unsafe extern "C" fn(*mut c_void) -> i32>("cuCtxSetCurrent").unwrap();
        let create = |name| cuda.get::<unsafe extern "C" fn(*mut u64, Words) -> i32>(name).unwrap();
        let create_texture = cuda
            .get::<unsafe extern "C" fn(*mut u64, Words, Words, Words) -> i32>("cuTexObjectCreate")
            .unwrap();
        // One channel of `u32`, with surface access.
        let shape = [WIDTH as u64, 0, 0, 3 | 1 << 32, 2];
        let made = [
            set_context(stream.context().as_raw()),
            create("cuArray3DCreate_v2")(&mut array, shape.as_ptr()),
        ];
        let (mut resource, mut sampling) = ([0; 18], [0; 13]);
        // The array, read as integers.
        (resource[1], sampling[2]) = (array, 1);
        let views = [
            create("cuSurfObjectCreate")(&mut surface, resource.as_ptr()),
            create_texture(&mut texture, resource.as_ptr(), sampling.as_ptr(), std::ptr::null()),
        ];
        [made, views]
    };
    assert_eq!(statuses, [[0; 2]; 2]);
    [surface, texture]
}

/// Reads what the last launch wrote, and then writes `seed + x`.
///
/// # Safety
/// The handles are live, and `out` has four elements for each thread.
#[kernel(threads = WIDTH as u32)]
unsafe fn exchange(out: &Memory<u32>, [surface, texture]: [Scalar<u64>; 2], seed: Scalar<u32>) {
    let x = thread_id();
    let [fetched, ..] = ptx!("tex.1d.v4.u32.f32", [texture, [WIDTH as f32 - 0.5 - x as f32]]);
    let [loaded] = ptx!("suld.b.1d.b32.trap", [surface, [x * 4]] => [Scalar<u32>; 1]);
    let widths = [ptx!("txq.width.b32", texture), ptx!("suq.width.b32", surface)];
    out.as_ptr().offset(x * 4).store_vector([fetched, loaded, widths[0], widths[1]]);
    if seed != 0 {
        ptx!("sust.b.1d.b32.trap", [surface, [x * 4]], seed + x as u32);
    }
}

fn surfaces_and_textures(route: &Route) -> Result<()> {
    let (handles, mut out) = (handles(&route.rig.device), route.rig.device.zeros([WIDTH, 4])?);
    for seed in [100, 0] {
        // SAFETY: The handles are live, and `out` has a row for each thread.
        route.run(&mut || unsafe { exchange(&mut out, handles, seed) }.grid([1; 3]))?;
    }
    let width = WIDTH as u32;
    assert!(out.to_vec()?.into_iter().eq((0..width).flat_map(|x| [
        99 + width - x,
        100 + x,
        width,
        width
    ])));
    Ok(())
}
