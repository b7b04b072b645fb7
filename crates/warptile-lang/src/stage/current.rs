//! The thread's current tracer, and how handles reach it at the user's line.

use std::cell::RefCell;
use std::mem;
use std::panic::{self, AssertUnwindSafe, Location};

use super::outcome::Abandoned;
use super::{At, Excerpt, Handle, Stop, Traced, Tracer};
use crate::error::KernelError;

thread_local!(static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) });

/// Runs `inside` on the current tracer, at the caller's line. Gives `None` outside a kernel.
#[track_caller]
pub(crate) fn with_tracer<R>(inside: impl FnOnce(&mut Tracer) -> R) -> Option<R> {
    let at = Location::caller();
    TRACER.with_borrow_mut(|current| current.as_mut().map(|tracer| inside(tracer.go_to(at))))
}

/// Like [`with_tracer`], for control flow, which has no meaning outside a kernel.
#[track_caller]
pub(crate) fn in_kernel<R>(inside: impl FnOnce(&mut Tracer) -> R) -> R {
    with_tracer(inside).expect("device control flow ran outside a kernel")
}

/// Runs `inside`, and reports its refusal if it has one.
#[track_caller]
pub(crate) fn attempt<R>(inside: impl FnOnce(&mut Tracer) -> Traced<R>) -> Option<R> {
    with_tracer(|tracer| inside(tracer).map_err(|stop| tracer.report(stop)).ok()).flatten()
}

/// Records an operation. If it is refused, the handle is one that later operations pass over.
#[track_caller]
pub(crate) fn record(inside: impl FnOnce(&mut Tracer) -> Traced) -> Handle {
    let outside = Handle { launch: 0, index: None, origin: Location::caller(), launch_value: None };
    let recorded = with_tracer(|tracer| {
        let value = inside(tracer).map_err(|stop| tracer.report(stop)).ok();
        tracer.handle(value)
    });
    recorded.unwrap_or(outside)
}

/// Runs library code as if all of it stood at the caller's line.
#[track_caller]
pub(crate) fn at_caller<R>(inside: impl FnOnce() -> R) -> R {
    pinned_to(Location::caller(), inside)
}

pub(crate) fn pinned_to<R>(at: At, inside: impl FnOnce() -> R) -> R {
    let was_pinned = pin(at, true);
    let result = inside();
    pin(at, was_pinned);
    result
}

/// Gives whether the tracer was pinned.
fn pin(at: At, pinned: bool) -> bool {
    with_tracer(|tracer| mem::replace(&mut tracer.go_to(at).pinned, pinned)) == Some(true)
}

/// A handle for what an earlier refusal kept from being made.
#[track_caller]
pub(crate) fn refused() -> Handle {
    record(|_| Err(Stop::Reported))
}

/// Makes a function's text known, as it starts to run.
pub fn enter(excerpt: &'static Excerpt) {
    TRACER.with_borrow_mut(|current| {
        if let Some(tracer) = current {
            tracer.visits += 1;
            tracer.sources.add(excerpt);
        }
    });
}

/// Runs `body` with `tracer` current, and gives the tracer back.
pub(crate) fn trace(tracer: Tracer, body: impl FnOnce()) -> Tracer {
    let outer = TRACER.replace(Some(tracer));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let mut tracer = TRACER.replace(outer).expect("only this function takes the tracer");
    if let Err(payload) = outcome
        && !payload.is::<Abandoned>()
        && tracer.errors.is_empty()
    {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        tracer
            .report(KernelError::Panicked { message: text.unwrap_or_default().to_owned() }.into());
    }
    tracer
}
