use warptile_lang::*;

#[kernel(occupation = 2)]
fn misspelt_hint(_: &mut OutTile<f32>) {}

#[kernel]
fn result(out: &mut OutTile<f32>) -> Tile<f32> {
    out.load()
}

#[device]
fn open_range() {
    for _ in 0.. {}
}

#[device]
fn shadowed(n: Scalar<i32>) {
    let mut sum = n;
    loop {
        sum += 1;
        let sum = sum * 2;
        if sum > 9 {
            break;
        }
    }
}

#[device]
fn question(n: Scalar<i32>, limit: Option<i32>) -> Option<()> {
    if n > 0 {
        limit?;
    }
    None
}

fn main() {}
