//! The same function bodies, compiled as plain Rust and as kernels, must give equal results.
//!
//! This package is built without overflow checks, so plain Rust behaves as in a release build.

mod arithmetic;
mod control;
mod panics;

use std::cell::Cell;
use std::panic;
use std::sync::Once;

use warptile::driver::Status;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::Team;
use warptile::{Error, Result};

use crate::threads::{ANY, Function, Route, both_ways};
use crate::{Case, Isolation, Rig};

pub fn cases() -> Vec<Case> {
    [arithmetic::cases(), control::cases(), panics::cases()].into_iter().flatten().collect()
}

/// Defines the items twice: in `plain`, where a `Scalar<T>` is a `T`, and in `staged`.
macro_rules! both {
    ($(#[device] { $($code:tt)* })* $(#[derive(Staged)] { $($data:tt)* })*) => {
        #[allow(unused, clippy::all)]
        mod plain {
            pub type Scalar<T> = T;

            pub fn scalar<T>(value: T) -> T {
                value
            }

            pub fn unroll<I>(iterator: I) -> I {
                iterator
            }

            $($($code)*)*
            $($($data)*)*
        }

        #[allow(clippy::all)]
        mod staged {
            use warptile::prelude::*;

            $crate::differential::each_item!([device] $($($code)*)*);
            $crate::differential::each_item!([derive(Staged)] $($($data)*)*);
        }
    };
}

macro_rules! each_item {
    ($attribute:tt $($item:item)*) => { $(#$attribute $item)* };
}

/// The cases for each named function of two arguments, on every pair from two lists.
macro_rules! compare {
    ($lanes:expr, $a:expr, $b:expr; $($name:ident)*) => {
        [$($crate::differential::agree(stringify!($name), $lanes, &$a, &$b, plain::$name, staged::$name)),*]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    };
}
use {both, compare, each_item};

/// Whether a function is given one pair at a time, or a tile of them.
#[derive(Clone, Copy)]
enum Lanes {
    One = 1,
    Many = 64,
}

type Subject<A, B, R> = fn(Tile<A>, Tile<B>) -> Tile<R>;

#[kernel]
fn each<A: Element, B: Element, R: Element>(
    out: &mut OutTile<R>,
    a: &View<A>,
    b: &View<B>,
    function: Function<Subject<A, B, R>>,
) {
    let shape: Vec<usize> = out.dims().into_iter().filter(|size| *size > 1).collect();
    out.store(function.0(a.load_like(out).reshape(&shape), b.load_like(out).reshape(&shape)));
}

/// # Safety
/// The tensors are contiguous, and of one length.
#[kernel(threads = 64)]
unsafe fn each_in_threads<A: Element, B: Element, R: Element>(
    out: &Memory<R>,
    a: &View<A>,
    b: &View<B>,
    function: Function<Subject<A, B, R>>,
) {
    for i in (0..out.size(0)).parallel(Team::Grid).no_unroll() {
        out.as_ptr().write(i, function.0(a.as_ptr().read(i), b.as_ptr().read(i)));
    }
}

/// The tensors for `pairs`. They are filled up with real inputs, since padding could be divided by.
fn tensors<A: Element, B: Element, R: Element>(
    rig: &Rig,
    lanes: Lanes,
    pairs: &[(A, B)],
) -> Result<(Tensor<A>, Tensor<B>, Tensor<R>)> {
    let shape = [pairs.len().next_multiple_of(lanes as usize)];
    let a = rig.tensor(&shape, |at| pairs[at % pairs.len()].0)?;
    let b = rig.tensor(&shape, |at| pairs[at % pairs.len()].1)?;
    Ok((a, b, rig.tensor(&shape, |_| R::from_raw(0x5555_5555_5555_5555))?))
}

fn run_in_tiles<A: Element, B: Element, R: Element>(
    rig: &Rig,
    lanes: Lanes,
    pairs: &[(A, B)],
    staged: Subject<A, B, R>,
) -> Result<Vec<R>> {
    let ((a, b, mut out), staged) = (tensors(rig, lanes, pairs)?, Function::new(staged));
    rig.run(|| each(out.partition([lanes as usize]), &a, &b, staged))?;
    out.to_vec()
}

pub(crate) fn run_in_threads<A: Element, B: Element, R: Element>(
    route: &Route,
    pairs: &[(A, B)],
    staged: Subject<A, B, R>,
) -> Result<Vec<R>> {
    let ((a, b, mut out), staged) = (tensors(route.rig, Lanes::One, pairs)?, Function::new(staged));
    // SAFETY: The tensors are new, and of one length.
    route.run(&mut || unsafe { each_in_threads(&mut out, &a, &b, staged) }.grid([8, 1, 1]))?;
    out.to_vec()
}

type Runner<'a, A, B, R> = &'a dyn Fn(&[(A, B)]) -> Result<Vec<R>>;

/// A case for each level and each way to compile, in which `check` is given a way to run `staged`.
fn at_both_levels<A: Element, B: Element, R: Element>(
    name: &str,
    lanes: Lanes,
    staged: Subject<A, B, R>,
    check: impl Fn(Runner<A, B, R>) -> Result<()> + Clone + Send + 'static,
) -> [Case; 3] {
    let (name, in_tiles) = (format!("differential::{name}"), check.clone());
    let [ptx, nvrtc] =
        both_ways(&name, ANY, move |route| check(&|pairs| run_in_threads(route, pairs, staged)));
    let tiles = Case::new(format!("{name}::tiles"), move |rig| {
        in_tiles(&|pairs| run_in_tiles(rig, lanes, pairs, staged))
    });
    [tiles, ptx, nvrtc]
}

/// The result, or the panic's message, with nothing printed.
fn run_plain<R>(function: impl FnOnce() -> R) -> Result<R, String> {
    thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !QUIET.get() {
                usual(info)
            }
        }));
    });
    QUIET.set(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(function));
    QUIET.set(false);
    outcome.map_err(|payload| match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(payload) => payload.downcast_ref::<&str>().map_or("", |text| text).to_owned(),
    })
}

/// Equal bits, or both NaN.
pub(crate) fn same<R: Element>(a: R, b: R) -> bool {
    a.to_raw() == b.to_raw() || a.partial_cmp(&a).is_none() && b.partial_cmp(&b).is_none()
}

/// The kernel gives what Rust gives, on each pair that does not make Rust panic.
fn agree<A: Element, B: Element, R: Element>(
    name: &str,
    lanes: Lanes,
    a: &[A],
    b: &[B],
    plain: fn(A, B) -> R,
    staged: Subject<A, B, R>,
) -> [Case; 3] {
    let pairs: Vec<(A, B)> = a.iter().flat_map(|a| b.iter().map(|b| (*a, *b))).collect();
    at_both_levels(name, lanes, staged, move |run| {
        let outcomes =
            pairs.iter().filter_map(|&(a, b)| Some(((a, b), run_plain(|| plain(a, b)).ok()?)));
        let (pairs, expected): (Vec<_>, Vec<_>) = outcomes.unzip();
        assert!(!pairs.is_empty(), "every input panics");
        let found = run(&pairs)?;
        for ((pair, expected), found) in pairs.iter().zip(expected).zip(found) {
            assert!(
                same(expected, found),
                "for {pair:?}, Rust gives {expected:?} and the kernel {found:?}"
            );
        }
        Ok(())
    })
}

/// The kernel fails on a pair that makes Rust panic, and with Rust's message.
fn both_panic<A: Element, B: Element, R: Element>(
    name: &str,
    pair: (A, B),
    plain: fn(A, B) -> R,
    staged: Subject<A, B, R>,
) -> [Case; 3] {
    let cases = at_both_levels(&format!("panics::{name}"), Lanes::One, staged, move |run| {
        let message = run_plain(|| plain(pair.0, pair.1)).expect_err("Rust does not panic");
        // Rust goes on to show both sides of a comparison, which only the device knows.
        let message = message.lines().next().unwrap_or_default();
        match run(&[pair]).expect_err("the kernel does not fail") {
            error @ (Error::Interpreter(_) | Error::Simulator(_)) => {
                assert!(error.to_string().contains(message), "{error}, not {message}")
            }
            Error::Driver(error) => {
                let failed = [Status::LAUNCH_FAILED, Status::ASSERT].map(Some);
                assert!(failed.contains(&error.status()), "{error}");
                println!("{}{message}", crate::EXPECTED_OUTPUT);
            }
            other => return Err(other),
        }
        Ok(())
    });
    cases.map(|case| case.isolated(Isolation::Process))
}
