use warptile_lang::*;

#[kernel]
fn slices(y: &mut [f32]) {}

#[kernel]
fn mixed_types(y: &mut OutTile<bf16>, x: &View<f32>, width: usize) {
    y.store(x.load_like(y));
    let _ = y.load() * 2.0;
    let _ = x.size(0) < width;
}

#[kernel]
fn shapes_and_indices(y: &mut OutTile<f32>, x: &View<f32>) {
    let _ = x.tiles([x.size(0)]);
    let _ = x.tiles([4]).load(0);
    let _ = x[0];
    y[0] = scalar(1.0);
}

#[kernel]
fn a_number_as_a_condition(_: &mut OutTile<f32>, n: Scalar<i32>) {
    if n {}
}

fn no_attribute(x: Tile<f32>) -> Tile<bool> {
    x > 0.0
}

#[kernel]
fn scale(y: &mut OutTile<f32>, x: &View<f32>, by: Scalar<f32>) {
    y.store(x.load_like(y) * by);
}

fn main() {
    let (wide, narrow) = (TensorSpec::<f32>::new([8]), TensorSpec::<bf16>::new([8]));
    let _ = scale(&wide, &wide, 1.0);
    let _ = scale(wide.partition([4]), &narrow, 1.0);
    let _ = scale(wide.partition(4), &wide, 1);
}
