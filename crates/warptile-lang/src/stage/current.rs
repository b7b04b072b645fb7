//! The thread's current tracer, and how handles reach it at the user's line.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::panic::{self, AssertUnwindSafe, Location};

use super::outcome::Abandoned;
use super::{At, Excerpt, Handle, Stop, Traced, Tracer};
use crate::KernelError;

thread_local! {
    /// It is empty whenever a thread ends, so it needs no destructor.
    static TRACER: ManuallyDrop<RefCell<Option<Tracer>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

fn with_current(inside: impl FnOnce(&mut Option<Tracer>)) {
    TRACER.with(|current| inside(&mut current.borrow_mut()));
}

/// A closure behind a pointer. A `dyn FnMut` would have each compiled again as its `FnOnce`.
trait Erased<R> {
    fn run(&mut self, tracer: &mut Tracer) -> R;
}

impl<R, F: FnMut(&mut Tracer) -> R> Erased<R> for F {
    fn run(&mut self, tracer: &mut Tracer) -> R {
        self(tracer)
    }
}

/// Runs `inside` on the current tracer, at the caller's line. Gives `None` outside a kernel.
#[track_caller]
pub(crate) fn with_tracer<R>(inside: impl FnOnce(&mut Tracer) -> R) -> Option<R> {
    let (mut inside, mut result) = (Some(inside), None);
    lend_tracer(Location::caller(), &mut |tracer: &mut Tracer| {
        result = inside.take().map(|run| run(tracer))
    });
    result
}

/// Not generic, so that the access to the thread's storage is compiled once.
#[inline(never)]
fn lend_tracer(at: At, inside: &mut dyn Erased<()>) {
    with_current(|tracer| tracer.iter_mut().for_each(|tracer| inside.run(tracer.go_to(at))));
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
    let mut inside = Some(inside);
    record_erased(&mut |tracer: &mut Tracer| {
        inside.take().map_or(Err(Stop::Reported), |run| run(tracer))
    })
}

#[track_caller]
#[inline(never)]
fn record_erased(inside: &mut dyn Erased<Traced>) -> Handle {
    let outside = Handle { launch: 0, index: None, origin: Location::caller() };
    let recorded = with_tracer(|tracer| {
        let value = inside.run(tracer).map_err(|stop| tracer.report(stop)).ok();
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
    with_current(|tracer| tracer.iter_mut().for_each(|tracer| tracer.sources.add(excerpt)));
}

/// Runs `body` with `tracer` current, and gives the tracer back.
pub(crate) fn trace(tracer: Tracer, body: impl FnOnce()) -> Tracer {
    let mut other = Some(tracer);
    with_current(|current| mem::swap(current, &mut other));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    with_current(|current| mem::swap(current, &mut other));
    let mut tracer = other.expect("only this function takes the tracer");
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
