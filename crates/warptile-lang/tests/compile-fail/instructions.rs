use warptile_lang::{Scalar, kernel, ptx};

#[kernel(threads = 32)]
unsafe fn misspelt(a: Scalar<u32>) {
    let _ = ptx!("mul.wdie.u32", a, a);
}

#[kernel(threads = 32)]
unsafe fn with_a_destination(a: Scalar<u32>) {
    ptx!("popc.b32", a, a);
}

#[kernel(threads = 32)]
unsafe fn wrong_result(a: Scalar<u32>) {
    let _: Scalar<u32> = ptx!("mul.wide.u32", a, a);
}

#[kernel(threads = 32)]
fn not_unsafe() {}

fn outside_unsafe() {
    ptx!("trap");
}

fn main() {}
