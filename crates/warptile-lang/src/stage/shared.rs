//! Host state that can change behind a shared reference: cells, atomics, locks and channels.
//!
//! Under device control flow it must not change, since host code runs once whatever the device does.
//! And a kernel that reads such state from outside itself may trace differently at each launch.
//!
//! Stable Rust has no trait for "holds no `UnsafeCell`", so types are told apart by their names.

use std::any::type_name;
use std::marker::PhantomData;

use super::scope::Frame;
use super::{Staged, Tracer, with_tracer};
use crate::error::KernelError;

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
            tracer.suspect(KernelError::SharedChanged { what: format!("`{place}`") });
        }
    });
}

/// The type of a place that a call borrows.
#[doc(hidden)]
pub struct Lent<T: ?Sized>(pub PhantomData<T>);

impl<T: ?Sized> Lent<&T> {
    pub fn __referent(self) -> Lent<T> {
        Lent(PhantomData)
    }
}

/// Applies to the types that the inherent `__referent` does not.
#[doc(hidden)]
pub trait LentInPlace: Sized {
    fn __referent(self) -> Self {
        self
    }
}

impl<T: ?Sized> LentInPlace for Lent<T> {}

// Method resolution takes the first `__opaque` that applies: the inherent one, then a trait's on the
// value, and last a trait's on a reference. It gives the type's name if that may hide shared state.
impl<T: Copy> Lent<T> {
    pub fn __opaque(self) -> Option<&'static str> {
        None
    }
}

#[doc(hidden)]
pub trait LentStaged: Sized {
    fn __opaque(self) -> Option<&'static str> {
        None
    }
}

impl<T: Staged> LentStaged for Lent<T> {}

#[doc(hidden)]
pub trait LentOther {
    fn __opaque(self) -> Option<&'static str>;
}

impl<T: ?Sized> LentOther for &Lent<T> {
    fn __opaque(self) -> Option<&'static str> {
        Some(type_name::<T>())
    }
}

/// A call, under device control flow, that borrows a value of one of the user's types.
///
/// Its fields cannot be seen. But if the call gives nothing, records nothing and enters no `#[device]`
/// function, then it is only there to change the host's state.
#[doc(hidden)]
pub struct OpaqueCall {
    place: &'static str,
    is_discarded: bool,
    /// How often the tracer had been reached before the call, if the call is such a one.
    visits: Option<usize>,
}

#[doc(hidden)]
#[track_caller]
pub fn opaque_call(
    place: &'static str,
    ty: Option<&str>,
    since: Control,
    is_discarded: bool,
) -> OpaqueCall {
    let start = |tracer: &mut Tracer| tracer.is_conditional_since(since).then_some(tracer.visits);
    let visits =
        if ty.is_some_and(|ty| !is_frozen(ty)) { with_tracer(start).flatten() } else { None };
    OpaqueCall { place, is_discarded, visits }
}

impl OpaqueCall {
    #[track_caller]
    pub fn finish<R>(self, result: R) -> R {
        if let Some(before) = self.visits.filter(|_| self.is_discarded || size_of::<R>() == 0) {
            with_tracer(|tracer| {
                if tracer.visits == before + 1 {
                    tracer.suspect(KernelError::HostCall { name: self.place });
                }
            });
        }
        result
    }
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
