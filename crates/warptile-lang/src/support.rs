//! What the macros' output calls. None of it is for use by hand.

use warptile_tile_ir::Comparison;

use crate::element::{Num, for_each};
use crate::mistakes::Truth;
use crate::stage::{Flow, Gone, Staged, State, attempt, branch, with_tracer};
use crate::{Element, KernelError, Operand, Tile};

#[doc(hidden)]
pub mod __private {
    pub use warptile_macros::device_expression;
    pub use warptile_tile_ir::Comparison;

    pub use super::{
        Cast, Pair, check_patterns, fail, host_only, literal, never, never_returns, unreached,
    };
    pub use crate::__verbatim as verbatim;
    pub use crate::iterate::Ends;
    pub use crate::launch::{Arguments, Pattern, definition};
    pub use crate::range::{for_range, range, range_in};
    pub use crate::stage::{
        Control, Drops, Elements, Excerpt, Lent, Owner, Static, Subscript, Var, VarRef,
        depends_on_host_state, enter, forever, leave_kernel, may_change, once, opaque_call, repeat,
        type_of, watched,
    };
    pub use crate::thread::instruction;

    /// The macros that are rewritten, for rustc to compare with what their names mean to the user.
    pub mod macros {
        pub use std::{
            assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, panic,
            todo, unimplemented, unreachable,
        };

        pub use crate::ptx;
    }

    /// The host's side of each construct. A tile's inherent methods win over these.
    pub mod prelude {
        pub use super::super::{
            HostCast as _, HostCondition as _, HostPair as _, TileOnRight as _,
        };
        pub use crate::iterate::{DeviceStart as _, HostEnds as _, HostForEach as _};
        pub use crate::stage::{
            HasNoDrop as _, ImplementsDrop as _, LentInPlace as _, LentOther as _, LentStaged as _,
            OtherSubscript as _, ReadInPlace as _,
        };
    }
}

/// Hides code from the macros' rewriting.
#[doc(hidden)]
#[macro_export]
macro_rules! __verbatim {
    ($code:expr) => {
        $code
    };
}

// Conditions

pub struct KeepOnHost;
pub struct ToTile;

impl KeepOnHost {
    pub fn lift<T>(&self, value: T) -> T {
        value
    }
}

impl ToTile {
    #[track_caller]
    pub fn lift<T: Element>(&self, value: impl Operand<T>) -> Tile<T> {
        value.into_tile()
    }
}

pub trait HostCondition: Sized {
    fn __holds(self) -> bool;

    fn __lifter(&self) -> KeepOnHost {
        KeepOnHost
    }

    fn __branch<S, V>(
        self,
        state: S,
        then: impl FnOnce(S) -> (Flow<V>, S),
        otherwise: impl FnOnce(S) -> (Flow<V>, S),
    ) -> (Flow<V>, S) {
        if self.__holds() { then(state) } else { otherwise(state) }
    }

    fn __fails(self) -> bool {
        !self.__holds()
    }

    #[track_caller]
    fn __assert(self, message: impl FnOnce() -> String) {
        if !self.__holds() {
            fail(message());
        }
    }
}

impl HostCondition for bool {
    fn __holds(self) -> bool {
        self
    }
}

#[doc(hidden)]
impl<T> Tile<T> {
    pub fn __lifter(&self) -> ToTile {
        ToTile
    }

    #[track_caller]
    pub fn __branch<S: State, V: Staged>(
        self,
        state: S,
        then: impl Fn(S) -> (Flow<V>, S) + Sync,
        otherwise: impl Fn(S) -> (Flow<V>, S) + Sync,
    ) -> (Flow<V>, S)
    where
        T: Truth,
    {
        branch(self.handle, state, [&then, &otherwise])
    }

    /// Whether any element is false.
    #[track_caller]
    pub fn __fails(self) -> Tile<bool>
    where
        T: Truth,
    {
        let fails = !Tile::<bool>::new(self.handle);
        match fails.dims().into_iter().product() {
            1 => fails,
            count => fails.reshape([count]).any(0),
        }
    }

    #[track_caller]
    pub fn __assert(self, message: impl FnOnce() -> String)
    where
        T: Truth,
    {
        let message = message();
        attempt(|tracer| tracer.value(self.handle).map(|holds| tracer.assert(holds, &message)));
    }
}

/// A panic: the device's if the device decides whether it is reached, and otherwise a refusal.
#[track_caller]
pub fn fail(message: String) -> Gone {
    let recorded = with_tracer(|tracer| {
        if !tracer.is_conditional() {
            tracer.abandon(KernelError::Panicked { message: message.clone() });
        }
        let never = tracer.constant(Num::BOOL.ty, 0, &[]);
        tracer.assert(never, &message);
    });
    assert!(recorded.is_some(), "{message}");
    Gone
}

#[track_caller]
pub fn never_returns(_: Gone) -> ! {
    with_tracer(|tracer| tracer.abandon(KernelError::NeverReturns));
    unreachable!("outside a kernel a path is gone only by a jump, and its target takes it")
}

/// What follows a call is checked for its types, but is not run and borrows nothing.
pub fn never() -> ! {
    unreachable!("the macros call this only under a false condition")
}

pub fn unreached(never: std::convert::Infallible) -> ! {
    match never {}
}

#[track_caller]
pub fn host_only(name: &'static str) {
    with_tracer(|tracer| {
        if tracer.is_conditional() {
            tracer.abandon(KernelError::HostEffect { name });
        }
    });
}

// Literals and patterns

/// A host number, or a tile of it.
#[diagnostic::on_unimplemented(message = "a literal cannot stand for a `{Self}`")]
pub trait FromLiteral {
    type Literal;

    #[track_caller]
    fn from_literal(literal: Self::Literal) -> Self;
}

macro_rules! host_literals {
    ($($ty:ty),*) => {$(
        impl FromLiteral for $ty {
            type Literal = $ty;

            fn from_literal(literal: $ty) -> $ty {
                literal
            }
        }
    )*};
}
for_each!(element: host_literals);
host_literals!(i128, u128);

impl<T: Element> FromLiteral for Tile<T> {
    type Literal = T;

    fn from_literal(literal: T) -> Tile<T> {
        crate::scalar(literal)
    }
}

#[track_caller]
pub fn literal<T: FromLiteral>(literal: T::Literal) -> T {
    T::from_literal(literal)
}

pub fn check_patterns<T: FromLiteral>(_scrutinee: &T, _patterns: impl FnOnce(T::Literal)) {}

// Comparisons

pub struct Pair<'a, L: ?Sized, R: ?Sized>(pub &'a L, pub &'a R);

impl<T: Element, R> Pair<'_, Tile<T>, R> {
    #[track_caller]
    pub fn __equate(self, comparison: Comparison) -> Tile<bool>
    where
        R: Operand<T>,
    {
        self.0.compare(comparison, *self.1)
    }

    #[track_caller]
    pub fn __order(self, comparison: Comparison) -> Tile<bool>
    where
        R: Operand<T>,
    {
        self.__equate(comparison)
    }
}

pub trait TileOnRight<L, T: Element>: Sized {
    #[track_caller]
    fn __equate(self, comparison: Comparison) -> Tile<bool>
    where
        L: Operand<T>;

    #[track_caller]
    fn __order(self, comparison: Comparison) -> Tile<bool>
    where
        L: Operand<T>,
    {
        self.__equate(comparison)
    }
}

impl<L, T: Element> TileOnRight<L, T> for Pair<'_, L, Tile<T>> {
    fn __equate(self, comparison: Comparison) -> Tile<bool>
    where
        L: Operand<T>,
    {
        self.0.into_tile().compare(comparison, *self.1)
    }
}

pub trait HostPair<L: ?Sized, R: ?Sized> {
    fn __equate(self, comparison: Comparison) -> bool
    where
        L: PartialEq<R>;
    fn __order(self, comparison: Comparison) -> bool
    where
        L: PartialOrd<R>;
}

impl<L: ?Sized, R: ?Sized> HostPair<L, R> for &Pair<'_, L, R> {
    fn __equate(self, comparison: Comparison) -> bool
    where
        L: PartialEq<R>,
    {
        if comparison == Comparison::Equal { self.0 == self.1 } else { self.0 != self.1 }
    }

    fn __order(self, comparison: Comparison) -> bool
    where
        L: PartialOrd<R>,
    {
        match comparison {
            Comparison::LessThan => self.0 < self.1,
            Comparison::LessThanOrEqual => self.0 <= self.1,
            Comparison::GreaterThan => self.0 > self.1,
            _ => self.0 >= self.1,
        }
    }
}

// Casts

pub struct Cast<V>(pub V);

impl<T: Element> Cast<Tile<T>> {
    #[track_caller]
    pub fn __cast<U: Element>(self, _on_host: impl FnOnce(u8) -> U) -> Tile<U> {
        self.0.cast()
    }
}

pub trait HostCast<V> {
    fn __cast<U>(self, on_host: impl FnOnce(V) -> U) -> U;
}

impl<V> HostCast<V> for Cast<V> {
    fn __cast<U>(self, on_host: impl FnOnce(V) -> U) -> U {
        on_host(self.0)
    }
}
