//! Host state that can change behind a shared reference: cells, atomics, locks and channels.
//!
//! Under device control flow it must not change, since host code runs once whatever the device does.
//! And a kernel that reads such state from outside itself may trace differently at each launch.
//!
//! Stable Rust has no trait for "holds no `UnsafeCell`", so types are told apart by their names.

use std::any::type_name;
use std::marker::PhantomData;

use super::scope::Frame;
use super::{Tracer, with_tracer};
use crate::KernelError;

/// How the names start of the standard types that change behind a shared reference.
const SHARED: &[&str] = &[
    "Atomic",
    "Cell",
    "Condvar",
    "LocalKey",
    "Mutex",
    "Once",
    "Receiver",
    "RefCell",
    "RwLock",
    "Sender",
    "SyncSender",
    "UnsafeCell",
];

/// The crates whose other types hide no such state.
const KNOWN_CRATES: &[&str] = &["alloc", "core", "half", "std", "warptile_dtype", "warptile_lang"];

/// The crate and the last segment of each path in the name of a type.
fn paths(ty: &str) -> impl Iterator<Item = (&str, &str)> {
    let paths = ty.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    paths.filter_map(|path| Some((path.split_once("::")?.0, path.rsplit_once("::")?.1)))
}

/// Whether the type of this name is known to hold shared state.
pub(super) fn holds_shared_state(ty: &str) -> bool {
    paths(ty).any(|(root, name)| {
        matches!(root, "core" | "std")
            && SHARED.iter().any(|start| name.starts_with(start))
            && !name.ends_with("Guard")
    })
}

/// Whether a value of the type of this name is known never to change behind a shared reference.
pub(crate) fn is_frozen(ty: &str) -> bool {
    !holds_shared_state(ty)
        && !ty.contains("dyn ")
        && paths(ty).all(|(root, _)| KNOWN_CRATES.contains(&root))
}

/// How much device control flow was open at some point of a kernel.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Control {
    conditional_depth: usize,
    frames: usize,
}

impl Control {
    /// Nothing follows a kernel's own `return`, so the kernel's frame does not count.
    pub const KERNEL_START: Control = Control { conditional_depth: 0, frames: 1 };

    pub fn now() -> Control {
        with_tracer(|tracer| tracer.control()).unwrap_or(Control::KERNEL_START)
    }
}

impl Tracer {
    fn control(&self) -> Control {
        Control { conditional_depth: self.conditional_depth, frames: self.frames.len() }
    }

    /// Whether the device decides how often the current code runs, for each time that it got there.
    fn is_conditional_since(&self, since: Control) -> bool {
        self.conditional_depth > since.conditional_depth
            || self.frames.iter().skip(since.frames).any(Frame::was_left)
    }

    /// Refuses `what`, unless the kernel turns out to have a more definite fault.
    pub(super) fn refuse_shared(&mut self, what: String) {
        let error = self.locate(KernelError::SharedChanged { what });
        self.suspected.get_or_insert(error);
    }
}

#[doc(hidden)]
pub fn type_of<T: ?Sized>(_: &T) -> PhantomData<T> {
    PhantomData
}

/// Says that what is behind `place`, a `T` that has been reachable `since`, may be about to change.
#[doc(hidden)]
#[track_caller]
pub fn may_change<T: ?Sized>(place: &str, _: PhantomData<T>, since: Control) {
    refuse_change(place, type_name::<T>(), since);
}

#[track_caller]
fn refuse_change(place: &str, ty: &str, since: Control) {
    // What a pointer leads to may be older than the pointer.
    let is_pointer = ["&", "alloc::rc::", "alloc::sync::"].iter().any(|it| ty.starts_with(it));
    let since = if is_pointer { Control::KERNEL_START } else { since };
    with_tracer(|tracer| {
        if tracer.is_conditional_since(since) && holds_shared_state(ty) {
            tracer.refuse_shared(format!("`{place}`"));
        }
    });
}

/// Says that the kernel must be traced again at each launch.
#[doc(hidden)]
pub fn depends_on_host_state() {
    with_tracer(|tracer| tracer.depends_on_host_state = true);
}

/// The type of a static or a constant that a kernel reads. The macros cannot tell the two apart.
#[doc(hidden)]
pub struct Static<T: ?Sized>(pub PhantomData<T>);

impl<T: ?Sized> Static<T> {
    /// A value that can be copied holds no cell itself, though it may refer to one.
    pub fn read_as_value(&self) {
        let ty = type_name::<T>();
        if holds_shared_state(ty) || ty.contains('&') && !is_frozen(ty) {
            depends_on_host_state();
        }
    }
}

impl<T: Copy> Static<T> {
    pub fn __read(&self) {
        self.read_as_value();
    }
}

/// Applies to the types that the inherent `__read` does not.
#[doc(hidden)]
pub trait ReadInPlace {
    fn __read(&self);
}

impl<T: ?Sized> ReadInPlace for Static<T> {
    fn __read(&self) {
        if !is_frozen(type_name::<T>()) {
            depends_on_host_state();
        }
    }
}
