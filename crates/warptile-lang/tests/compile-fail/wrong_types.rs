use warptile_lang::*;

fn compared_without_the_macro(a: Tile<f32>, b: Tile<f32>) -> bool {
    a == b
}

#[device]
fn not_exhaustive(n: Scalar<u8>) -> Scalar<u8> {
    match n {
        0 => n,
        1..=100 => n + 1,
    }
}

#[kernel]
fn writes_an_input(x: &View<f32>) {
    x.store(1.0);
}

fn main() {}
