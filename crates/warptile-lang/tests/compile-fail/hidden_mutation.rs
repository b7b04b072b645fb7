use std::cell::Cell;

use warptile_lang::*;

#[kernel]
fn through_a_cell(_: &mut OutTile<f32>, n: Scalar<i32>) {
    let count = Cell::new(0);
    for _ in 0..n {
        count.set(count.get() + 1);
    }
}

#[kernel]
fn through_an_unseen_reference(_: &mut OutTile<f32>, n: Scalar<i32>) {
    let mut lists = vec![vec![n]];
    let list = lists.first_mut().unwrap();
    if n > 0 {
        list.push(n);
    }
}

#[device]
fn a_host_total(n: Scalar<i32>) {
    let mut total = 0;
    for i in 0..n {
        total += i;
    }
}

fn main() {}
