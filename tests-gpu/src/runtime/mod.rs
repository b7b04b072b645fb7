//! The runtime: streams, futures, graphs, dependent launches, bundles and other libraries.

mod bundles;
mod dependent;
mod driver;
mod faults;
mod graphs;
mod interop;
mod leaks;
mod streams;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use warptile::Result;
use warptile::driver::{Buffer, Function, Module, Stream};
use warptile::prelude::*;
use warptile::target::Arch;

use crate::{Case, Need, Rig};

const ANY_GPU: Need = Need::Gpu(Arch::SM_80);
const HOPPER: Need = Need::Gpu(Arch::SM_90);

/// Passes of [`slow_increment`] that take a GPU about 50 microseconds.
const A_WHILE: i32 = 5000;

pub fn cases() -> Vec<Case> {
    let groups = [
        bundles::cases,
        dependent::cases,
        driver::cases,
        faults::cases,
        graphs::cases,
        interop::cases,
        leaks::cases,
        streams::cases,
    ];
    groups.iter().flat_map(|cases| cases()).collect()
}

/// Gives 1, after `passes` steps that no compiler can skip: none can see that they never reach 0.
#[device]
fn one_after(passes: Scalar<i32>) -> Scalar<i32> {
    let mut state = scalar(1u32);
    for _ in 0..passes {
        state ^= state << 13;
        state ^= state >> 17;
    }
    (state != 0) as i32
}

#[kernel]
fn slow_increment(x: &mut OutTile<i32>, passes: Scalar<i32>) {
    let one = one_after(passes);
    x.store(x.load() + one);
}

#[kernel]
fn accumulate(total: &mut OutTile<i32>, x: &View<i32>) {
    total.store(total.load() + x.load_like(total));
}

/// How long a kernel must be to show a missing order. The interpreter has none to miss.
fn passes(rig: &Rig, whiles: i32) -> i32 {
    if rig.device.arch().is_some() { whiles * A_WHILE } else { 1 }
}

fn stream(rig: &Rig) -> &Stream {
    rig.device.stream().expect("the case needs a GPU")
}

/// The kernel `name` of `arity` parameters, from PTX for `target`.
fn ptx_kernel(rig: &Rig, target: &str, text: &str, name: &str, arity: usize) -> Result<Function> {
    let text = format!(".version 8.0\n.target {target}\n.address_size 64\n{text}");
    let module = Module::from_ptx(stream(rig).context(), &text)?;
    // SAFETY: Each case counts the parameters of the text beside it.
    Ok(unsafe { module.function_with_arity(name, arity) }?)
}

fn words(buffer: &Buffer) -> Result<Vec<u32>> {
    Tensor::from_buffer(buffer, [buffer.len() / 4])?.to_vec()
}

/// The least executor: it sleeps until it is woken.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (waker, mut future) = (Arc::new(Unpark(thread::current())).into(), pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
