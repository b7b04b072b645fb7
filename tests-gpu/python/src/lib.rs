//! The extension module through which `warptile-python` is tested and timed.

use warptile::prelude::*;
use warptile_python::{Result, ensure, function};

#[kernel]
fn scale_tiles<T: Float>(y: &mut OutTile<T>, x: &View<T>, by: Scalar<f64>) {
    y.store(x.load_like(y) * by.cast::<T>());
}

/// Writes `x * by` to the vector `y`.
#[function(T = [bf16, f32, f64])]
fn scale<T: Float>(y: &mut Tensor<T>, x: &Tensor<T>, by: f64) -> Result<()> {
    ensure!(x.shape() == y.shape(), "`x` has shape {:?}, and `y` {:?}", x.shape(), y.shape());
    Ok(scale_tiles(y.partition([1024]), x, by).launch(x.device())?)
}

#[kernel]
fn add_tiles<T: Number>(z: &mut OutTile<T>, x: &View<T>, y: Option<View<T>>) {
    let sum = x.load_like(z);
    z.store(if let Some(y) = &y { sum + y.load_like(z) } else { sum });
}

fn tile_for(shape: &[usize]) -> Vec<usize> {
    if shape.len() == 1 { vec![1024] } else { vec![8; shape.len()] }
}

/// Writes `x + y`, or `x` alone, to `z`.
#[function(T = [f16, bf16, f32, i32])]
#[pyo3(signature = (z, x, y = None))]
fn add<T: Number>(z: &mut Tensor<T>, x: &Tensor<T>, y: Option<&Tensor<T>>) -> warptile::Result<()> {
    let tile = tile_for(z.shape());
    add_tiles(z.partition(tile), x, y).launch(x.device())
}

/// Returns `x + x` in a tensor of its own, and the number of elements.
#[function]
fn doubled(x: &Tensor<f32>) -> Result<(Tensor<f32>, usize)> {
    let mut z = x.device().zeros(x.shape())?;
    add_tiles(z.partition(tile_for(x.shape())), x, Some(x)).launch(x.device())?;
    Ok((z, x.len()))
}

/// Returns a tensor that belongs to no library, since there is no tensor argument.
#[function]
fn counting(count: u8) -> Result<Tensor<u8>> {
    Ok(Device::interpreter().tensor([count.into()], &Vec::from_iter(0..count))?)
}

#[kernel]
fn misshapen_tiles(y: &mut OutTile<f32>) {
    y.store(Tile::zeros([4]) + Tile::<f32>::zeros([8]));
}

/// Goes wrong in the way that `how` names.
#[function]
fn fail(x: &Tensor<f32>, how: &str) -> Result<()> {
    let mut own = x.device().zeros([8])?;
    let launch = match how {
        "refusal" => misshapen_tiles(own.partition([8])),
        "write" => add_tiles(x.clone().partition([8]), &own, None::<&Tensor<f32>>),
        _ => panic!("there is no {how}"),
    };
    Ok(launch.launch(x.device())?)
}

/// Waits until the file at `path` exists, for ten seconds at most, and tells whether it does.
#[function]
fn wait_for_file(path: std::path::PathBuf) -> Result<bool> {
    std::fs::write(path.with_extension("waiting"), "").ok();
    let pause = || std::thread::sleep(std::time::Duration::from_millis(10));
    Ok((0..1000).inspect(|_| pause()).any(|_| path.exists()))
}

warptile_python::module!(warptile_tests: scale, add, doubled, counting, fail, wait_for_file);
