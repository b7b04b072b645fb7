//! A device range as an iterator: `map`, `fold`, `sum`, `product` and `for_each`.
//!
//! The macros turn `a..b` ahead of those into [`Ends`], which gives a device range if either end is a
//! tile, and otherwise the standard one.

use std::ops;

use crate::range::{Items, for_range, range};
use crate::stage::{At, Flow, Staged, State, Var, with_tracer};
use crate::{Int, Number, Operand, Range, Tile, scalar};

#[doc(hidden)]
pub struct Ends<L, R>(pub L, pub R);

macro_rules! device_ranges {
    ($($visibility:vis $method:ident $is_inclusive:literal),*) => {$(
        #[track_caller]
        $visibility fn $method(self) -> Range<T> {
            range(self.0, self.1, $is_inclusive)
        }
    )*};
}

impl<T: Int, L: Operand<T>> Ends<L, Tile<T>> {
    device_ranges!(pub __exclusive false, pub __inclusive true);
}

#[doc(hidden)]
pub trait DeviceStart<T> {
    fn __exclusive(self) -> Range<T>;
    fn __inclusive(self) -> Range<T>;
}

impl<T: Int> DeviceStart<T> for Ends<Tile<T>, T> {
    device_ranges!(__exclusive false, __inclusive true);
}

#[doc(hidden)]
pub trait HostEnds<T> {
    fn __exclusive(self) -> ops::Range<T>;
    fn __inclusive(self) -> ops::RangeInclusive<T>;
}

impl<T> HostEnds<T> for Ends<T, T> {
    fn __exclusive(self) -> ops::Range<T> {
        self.0..self.1
    }

    fn __inclusive(self) -> ops::RangeInclusive<T> {
        self.0..=self.1
    }
}

/// The items of a range, put through a function.
pub struct Mapped<I, F>(I, F);

impl<T, I: Items<T>, U, F: Fn(I::Item) -> U> Items<T> for Mapped<I, F> {
    type Item = U;

    fn item(&self, count: Tile<T>, at: At) -> U {
        self.1(self.0.item(count, at))
    }
}

/// A tile of numbers.
#[diagnostic::on_unimplemented(
    message = "a device range cannot add up items of type `{Self}`",
    note = "map each item to a tile, or use `fold`"
)]
pub trait Term: Staged + Copy {
    /// What it holds.
    type Number: Number;

    /// Itself.
    fn tile(self) -> Tile<Self::Number>;

    /// `tile` itself.
    fn of(tile: Tile<Self::Number>) -> Self;
}

impl<T: Number> Term for Tile<T> {
    type Number = T;

    fn tile(self) -> Self {
        self
    }

    fn of(tile: Self) -> Self {
        tile
    }
}

impl<T: Int, I: Items<T>> Range<T, I> {
    /// Puts each item through `function`, in the loop.
    pub fn map<U, F: Fn(I::Item) -> U + Sync>(self, function: F) -> Range<T, Mapped<I, F>> {
        self.with_items(|items| Mapped(items, function))
    }

    /// A device loop that carries `initial` through `step`. Its tiles must keep their shapes.
    #[track_caller]
    pub fn fold<S: Staged>(self, initial: S, step: impl Fn(S, I::Item) -> S + Sync) -> S {
        let state = Var("accumulator", initial, ());
        let (_, Var(_, last, ())) =
            for_range(self, false, state, |_, item, Var(name, value, ())| {
                (Ok(()), Var(name, step(value, item), ()))
            });
        last
    }

    /// The sum of the items, in order.
    #[track_caller]
    pub fn sum<S: Term>(self) -> S
    where
        I: Items<T, Item = S>,
    {
        self.combine(0, ops::Add::add)
    }

    /// The product of the items, in order.
    #[track_caller]
    pub fn product<S: Term>(self) -> S
    where
        I: Items<T, Item = S>,
    {
        self.combine(1, ops::Mul::mul)
    }

    /// A device loop that calls `body`. Only a closure that is written in place can change variables.
    #[track_caller]
    pub fn for_each(self, body: impl Fn(I::Item) + Sync) {
        self.fold((), |(), item| body(item));
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __for_each<S: State>(
        self,
        state: S,
        body: impl Fn(I::Item, S) -> (Flow<()>, S) + Sync,
    ) -> (Flow<()>, S) {
        for_range(self, false, state, |_, item, state| body(item, state))
    }

    #[track_caller]
    fn combine<S: Term>(self, identity: u8, operation: Operator<S::Number>) -> S
    where
        I: Items<T, Item = S>,
    {
        let at = std::panic::Location::caller();
        let identity = scalar(identity).cast::<S::Number>().broadcast(self.shape_of_items());
        S::of(self.fold(identity, |total, item| {
            crate::stage::pinned_to(at, || operation(total, item.tile()))
        }))
    }

    /// A loop needs the shape of what it carries before its body, so one item is traced and dropped.
    #[track_caller]
    fn shape_of_items<S: Term>(&self) -> Vec<usize>
    where
        I: Items<T, Item = S>,
    {
        let trial = with_tracer(|tracer| {
            (!tracer.is_thread_level()).then(|| (tracer.open(), tracer.memory.tokens.clone()))
        });
        let Some((region, tokens)) = trial.flatten() else { return Vec::new() };
        let item = self.items().item(scalar(T::default()), std::panic::Location::caller());
        let shape = item.tile().dims();
        with_tracer(|tracer| (_, tracer.memory.tokens) = (tracer.close(region), tokens));
        shape
    }
}

type Operator<T> = fn(Tile<T>, Tile<T>) -> Tile<T>;

/// `for_each` on a host iterator, with the variables that a device loop would carry.
#[doc(hidden)]
pub trait HostForEach: Iterator + Sized {
    fn __for_each<S>(
        self,
        mut state: S,
        mut body: impl FnMut(Self::Item, S) -> (Flow<()>, S),
    ) -> (Flow<()>, S) {
        for item in self {
            state = match body(item, state) {
                (Ok(()), state) => state,
                gone => return gone,
            };
        }
        (Ok(()), state)
    }
}

impl<I: Iterator> HostForEach for I {}
