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
use warptile::{Error, Result};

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

/// A case for each named function of two arguments, on every pair from two lists.
macro_rules! compare {
    ($lanes:expr, $a:expr, $b:expr; $($name:ident)*) => {
        vec![$($crate::differential::agree(stringify!($name), $lanes, &$a, &$b, plain::$name, staged::$name)),*]
    };
}
use {both, compare, each_item};

/// Whether a function is given one pair at a time, or a tile of them.
#[derive(Clone, Copy)]
enum Lanes {
    One = 1,
    Many = 64,
}

#[kernel]
fn each<A: Element, B: Element, R: Element>(
    out: &mut OutTile<R>,
    a: &View<A>,
    b: &View<B>,
    function: impl Fn(Tile<A>, Tile<B>) -> Tile<R>,
) {
    let shape: Vec<usize> = out.dims().into_iter().filter(|size| *size > 1).collect();
    out.store(function(a.load_like(out).reshape(&shape), b.load_like(out).reshape(&shape)));
}

fn run_staged<A: Element, B: Element, R: Element>(
    rig: &Rig,
    lanes: Lanes,
    pairs: &[(A, B)],
    staged: impl Fn(Tile<A>, Tile<B>) -> Tile<R> + Copy + 'static,
) -> Result<Vec<R>> {
    // The last tile is filled with real inputs, since a zero from padding could be divided by.
    let shape = [pairs.len().next_multiple_of(lanes as usize)];
    let a = rig.tensor(&shape, |at| pairs[at % pairs.len()].0)?;
    let b = rig.tensor(&shape, |at| pairs[at % pairs.len()].1)?;
    let mut out = rig.tensor(&shape, |_| R::from_raw(0x5555_5555_5555_5555))?;
    rig.run(|| each(out.partition([lanes as usize]), &a, &b, staged))?;
    out.to_vec()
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
    staged: impl Fn(Tile<A>, Tile<B>) -> Tile<R> + Copy + Send + 'static,
) -> Case {
    let pairs: Vec<(A, B)> = a.iter().flat_map(|a| b.iter().map(|b| (*a, *b))).collect();
    Case::new(format!("differential::{name}"), move |rig| {
        let outcomes =
            pairs.into_iter().filter_map(|(a, b)| Some(((a, b), run_plain(|| plain(a, b)).ok()?)));
        let (pairs, expected): (Vec<_>, Vec<_>) = outcomes.unzip();
        assert!(!pairs.is_empty(), "every input panics");
        let found = run_staged(rig, lanes, &pairs, staged)?;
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
    staged: impl Fn(Tile<A>, Tile<B>) -> Tile<R> + Copy + Send + 'static,
) -> Case {
    let case = Case::new(format!("differential::panics::{name}"), move |rig| {
        let message = run_plain(|| plain(pair.0, pair.1)).expect_err("Rust does not panic");
        // Rust goes on to show both sides of a comparison, which only the device knows.
        let message = message.lines().next().unwrap_or_default();
        match run_staged(rig, Lanes::One, &[pair], staged).expect_err("the kernel does not fail") {
            Error::Interpreter(report) => {
                assert!(report.to_string().contains(message), "{report}, not {message}")
            }
            Error::Driver(error) => {
                assert_eq!(error.status(), Some(Status::LAUNCH_FAILED), "{error}");
                println!("{}{message}", crate::EXPECTED_OUTPUT);
            }
            other => return Err(other),
        }
        Ok(())
    });
    case.isolated(Isolation::Process)
}
