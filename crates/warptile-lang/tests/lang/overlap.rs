//! The check of a programmatic dependent launch.

use warptile_lang::raw::{self, Access, AtomicMode, Global, Memory, Ptr, Token};
use warptile_lang::{Launch, OutTile, Scalar, Tile, View, kernel, pdl};

use crate::{line_at, vector};

/// Each refusal's message and source line.
fn refusals(launch: Launch, independent: &[&'static str]) -> Vec<(String, String)> {
    // SAFETY: The kernel is only traced.
    let launch = unsafe {
        independent
            .iter()
            .fold(launch.programmatic_dependent_launch(), |it, name| it.independent(name))
    };
    let Err(errors) = launch.trace() else { return Vec::new() };
    errors.all().iter().map(|error| (error.to_string(), line_at(error.span().unwrap()))).collect()
}

fn early(op: &str, of: &str, line: &str) -> (String, String) {
    (format!("this `{op}` of {of} is not ordered after the wait"), line.to_owned())
}

#[test]
fn a_kernel_with_no_wait_is_refused_only_when_it_opts_in() {
    #[kernel]
    fn signals(y: &mut OutTile<f32>) {
        pdl::launch_dependents();
        y.store(1.0);
    }
    signals(vector().partition([8])).trace().unwrap();
    let message = "a programmatic dependent launch needs a wait, and this kernel has none";
    let line = "fn signals(y: &mut OutTile<f32>) {";
    assert_eq!(refusals(signals(vector().partition([8])), &["y"]), [(message.into(), line.into())]);
}

#[test]
fn reads_and_writes_before_the_wait_need_their_argument_marked() {
    #[kernel]
    fn hasty(y: &mut OutTile<f32>, _by: Scalar<f32>, w: &View<f32>, x: &View<f32>) {
        let weights = w.load_like(y);
        y.store(0.0);
        pdl::wait();
        y.store(x.load_like(y) * weights + w.load_like(y));
    }
    let launch = || hasty(vector().partition([8]), 1.0, &vector(), &vector());
    let read = early("load_view_tko", "`w`", "let weights = w.load_like(y);");
    let write = early("store_view_tko", "`y`", "y.store(0.0);");
    assert_eq!(refusals(launch(), &["x"]), [read, write.clone()]);
    assert_eq!(refusals(launch(), &["w"]), [write]);
    assert_eq!(refusals(launch(), &["w", "y"]), []);
    assert_eq!(refusals(launch(), &["v"])[0].0, "the kernel has no tensor parameter named `v`");
}

#[test]
fn source_order_counts_for_nothing_and_a_token_for_all() {
    #[kernel]
    fn forgetful(y: &mut OutTile<f32>, x: &View<f32>, follows: bool) {
        let waited = raw::gdc_wait_tko(None);
        y.raw().follow(waited);
        if follows {
            x.raw().follow(raw::memory_fence_alias_tko(Token::join(&[Token::new(), waited])));
        }
        let loaded = x.load_like(y);
        y.store(loaded);
    }
    let launch = |follows| forgetful(vector().partition([8]), &vector(), follows);
    assert_eq!(
        refusals(launch(false), &[]),
        [early("load_view_tko", "`x`", "let loaded = x.load_like(y);")]
    );
    assert_eq!(refusals(launch(true), &[]), []);
}

#[test]
fn every_path_must_pass_the_wait() {
    #[kernel]
    fn paths(y: &mut OutTile<f32>, n: Scalar<i32>, shape: u32) {
        if shape == 0 {
            if n > 0 {
                pdl::wait();
            }
        } else if shape == 1 {
            for _ in 0..n {
                pdl::wait();
            }
        } else if shape == 2 {
            loop {
                if n > 0 {
                    break;
                }
                pdl::wait();
            }
        } else if shape == 3 {
            if n > 0 { pdl::wait() } else { pdl::wait() }
        } else if shape == 4 {
            loop {
                pdl::wait();
                if n > 0 {
                    break;
                }
            }
        } else {
            pdl::wait();
            for _ in 0..n {
                y.store(y.load() + 1.0);
            }
        }
        y.store(1.0);
    }
    let refused = |shape| !refusals(paths(vector().partition([8]), 0, shape), &[]).is_empty();
    assert_eq!([0, 1, 2, 3, 4, 5].map(refused), [true, true, true, false, false, false]);
}

#[test]
fn a_token_that_a_later_pass_loses_is_early() {
    #[kernel]
    unsafe fn resets(x: &Memory<f32>, n: Scalar<i32>) {
        let mut token = raw::gdc_wait_tko(None);
        for _ in 0..n {
            unsafe { x.ptr().store(1.0, Access::after(token)) };
            token = Token::new();
        }
    }
    // SAFETY: The kernel is only traced.
    let launch = unsafe { resets(&mut vector(), 2) }.grid([1; 3]);
    let line = "unsafe { x.ptr().store(1.0, Access::after(token)) };";
    assert_eq!(refusals(launch, &[]), [early("store_ptr_tko", "`x`", line)]);
}

#[test]
fn a_pointer_counts_for_every_argument_that_it_may_come_from() {
    #[kernel]
    unsafe fn walks(a: &Memory<f32>, b: &Memory<f32>, n: Scalar<i32>) {
        let mut next = a.ptr();
        for _ in 0..n {
            _ = unsafe { next.cast::<i32>().atomic_rmw(AtomicMode::Add, 1, Access::unordered()) };
            next = b.ptr().offset(n);
        }
        pdl::wait();
    }
    // SAFETY: The kernel is only traced.
    let launch = || unsafe { walks(&mut vector(), &mut vector(), 2) }.grid([1; 3]);
    assert_eq!(refusals(launch(), &["a"])[0].0, early("atomic_rmw_tko", "`b`", "").0);
    assert_eq!(
        [&[][..], &["b"], &["a", "b"]].map(|marked| refusals(launch(), marked).len()),
        [2, 1, 0]
    );
}

#[test]
fn only_constants_and_the_kernels_own_memory_need_no_wait() {
    #[kernel]
    unsafe fn reads(x: &Memory<f32>, from: u32) {
        let pointer = if from == 0 {
            raw::alloca::<f32>(4, 16)
        } else if from == 1 {
            Global::new("table", &[1.0]).constant().ptr()
        } else if from == 2 {
            Global::new("state", &[1.0]).ptr()
        } else {
            Ptr::from_addr(x.ptr().addr())
        };
        let _: (Tile<f32>, Token) = unsafe { pointer.load(0.0, Access::unordered()) };
        pdl::wait();
    }
    // SAFETY: The kernel is only traced.
    let first = |from| refusals(unsafe { reads(&mut vector(), from) }.grid([1; 3]), &["x"]).pop();
    let refused = Some(early("load_ptr_tko", "memory that is no argument's", "").0);
    assert_eq!(
        [0, 1, 2, 3].map(|from| first(from).map(|it| it.0)),
        [None, None, refused.clone(), refused]
    );
}
