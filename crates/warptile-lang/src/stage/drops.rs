//! Refusing a device jump that would skip a destructor.
//!
//! A host value is dropped once, while the kernel is traced, on the path that reaches the end of its
//! scope. A device jump out of that scope is another path, on which the destructor would be missing.
//! That is harmless for a `Vec`, so two things tell whether it matters:
//!
//! - The type implements `Drop`, and is not the standard library's. This finds a guard that the
//!   other path goes on to consume or disarm.
//! - The drop records something when it does run. This finds a guard inside any other type.

use std::any::type_name;
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;

use super::{At, Tracer, with_tracer};
use crate::error::KernelError;

/// A variable in scope whose type needs dropping.
pub(super) struct Owned {
    name: &'static str,
    declared_at: At,
    /// How many frames were open there.
    frames: usize,
    has_users_destructor: bool,
    /// The first device jump that left it behind.
    left_at: Option<At>,
}

impl Tracer {
    /// Notes a device jump, at the current line, out of all that was declared inside `frame`.
    pub(super) fn leave_owners(&mut self, frame: usize) {
        for number in 0..self.owned.len() {
            let Some(owned) = self.owned[number].as_mut().filter(|it| it.frames > frame) else {
                continue;
            };
            owned.left_at.get_or_insert(self.at);
            if owned.has_users_destructor {
                let Owned { name, declared_at, .. } = *owned;
                self.refuse_jump(name, declared_at);
            }
        }
    }

    fn refuse_jump(&mut self, name: &'static str, declared_at: At) {
        let what = if name.is_empty() { "a temporary".to_owned() } else { format!("`{name}`") };
        let note = Some((declared_at, "it is in scope from here"));
        self.report_with_note(KernelError::SkippedDrop { what }, note);
    }
}

/// The type `T` of a variable. `D` is [`Own`] of the part of it that implements `Drop`, or `()`.
#[doc(hidden)]
pub struct Owner<T, D>(PhantomData<fn(T, D)>);

#[doc(hidden)]
pub struct Own<T>(PhantomData<T>);

impl<T, D> Clone for Owner<T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, D> Copy for Owner<T, D> {}

impl<T, D> Owner<T, D> {
    pub fn of(_: PhantomData<T>) -> Self {
        Owner(PhantomData)
    }
}

#[doc(hidden)]
pub trait Destructor {
    fn is_users() -> bool;
}

impl Destructor for () {
    fn is_users() -> bool {
        false
    }
}

impl<T> Destructor for Own<T> {
    fn is_users() -> bool {
        !["alloc::", "core::", "std::"].iter().any(|root| type_name::<T>().starts_with(root))
    }
}

// Method resolution takes the first `__classify` that applies, which settles `D`: an inherent one,
// then a trait's on the value, and last a trait's on a reference.
macro_rules! containers {
    ($([$($generics:tt)*] $container:ty),*) => {$(
        #[expect(drop_bounds, reason = "it asks for the impl, and not for `needs_drop`")]
        impl<T: Drop, $($generics)*> Owner<$container, Own<T>> {
            pub fn __classify(self) {}
        }
    )*};
}
containers!([] Option<T>, [] Box<T>, [] Vec<T>, [const N: usize] [T; N]);

#[doc(hidden)]
pub trait ImplementsDrop: Sized {
    fn __classify(self) {}
}

#[expect(drop_bounds, reason = "it asks for the impl, and not for `needs_drop`")]
impl<T: Drop> ImplementsDrop for Owner<T, Own<T>> {}

#[doc(hidden)]
pub trait HasNoDrop: Sized {
    fn __classify(self) {}
}

impl<T> HasNoDrop for &Owner<T, ()> {}

/// Dropped just after some variables, to see whether their destructors recorded anything.
#[doc(hidden)]
#[derive(Default)]
pub struct Drops {
    /// The first of them that a jump left behind, and how much was recorded ahead of its drop.
    left: Cell<Option<(Owned, usize)>>,
}

/// Dropped just ahead of one variable. Until then, the tracer knows that it is in scope.
#[doc(hidden)]
pub struct Watch<'a> {
    drops: &'a Drops,
    number: Option<usize>,
}

impl Drops {
    #[track_caller]
    pub fn watch<T, D: Destructor>(&self, name: &'static str, _: Owner<T, D>) -> Watch<'_> {
        let number = match std::mem::needs_drop::<T>() {
            true => declare(name, D::is_users()),
            false => None,
        };
        Watch { drops: self, number }
    }
}

#[track_caller]
fn declare(name: &'static str, has_users_destructor: bool) -> Option<usize> {
    let declared_at = Location::caller();
    with_tracer(|tracer| {
        let frames = tracer.frames.len();
        tracer.owned.push(Some(Owned {
            name,
            declared_at,
            frames,
            has_users_destructor,
            left_at: None,
        }));
        tracer.owned.len() - 1
    })
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let Some(number) = self.number else { return };
        with_tracer(|tracer| {
            let left = tracer.owned[number].take().filter(|owned| owned.left_at.is_some());
            while tracer.owned.pop_if(|owned| owned.is_none()).is_some() {}
            self.drops.left.set(self.drops.left.take().or(left.map(|it| (it, tracer.recorded))));
        });
    }
}

impl Drop for Drops {
    fn drop(&mut self) {
        let Some((Owned { name, declared_at, left_at: Some(jump), .. }, before)) = self.left.take()
        else {
            return;
        };
        with_tracer(|tracer| {
            if tracer.recorded > before {
                tracer.go_to(jump).refuse_jump(name, declared_at);
            }
        });
    }
}

/// A scrutinee or an iterator. Fields are dropped in order, so the watch goes first.
#[doc(hidden)]
pub struct Watched<'a, T> {
    _watch: Watch<'a>,
    pub value: T,
}

#[doc(hidden)]
#[track_caller]
pub fn watched<T>(drops: &Drops, value: T) -> Watched<'_, T> {
    Watched { _watch: drops.watch("", Owner::<T, ()>::of(PhantomData)), value }
}

impl<I: Iterator> Iterator for Watched<'_, I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.value.next()
    }
}
