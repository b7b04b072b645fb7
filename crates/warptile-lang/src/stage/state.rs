//! The variables of one construct, as the macros list them.

use std::ops;

use super::{Staged, Visitor};

/// Each variable's name, with a function that shows its carried parts to a visitor.
type Each<'a> = dyn FnMut(&'static str, &mut dyn FnMut(&mut Visitor<'_>)) + 'a;

#[doc(hidden)]
#[diagnostic::on_unimplemented(message = "device control flow cannot carry one of these variables")]
pub trait State {
    fn each(&mut self, each: &mut Each<'_>);
}

/// A variable's [`Part`], its value, and the other variables.
#[doc(hidden)]
pub struct Var<P, T, Rest>(pub P, pub T, pub Rest);

#[doc(hidden)]
pub struct VarRef<'a, P, T, Rest>(pub P, pub &'a mut T, pub Rest);

impl State for () {
    fn each(&mut self, _: &mut Each<'_>) {}
}

impl<P: Part, T: Staged, Rest: State> State for Var<P, T, Rest> {
    fn each(&mut self, each: &mut Each<'_>) {
        show(&self.0, &mut self.1, each);
        self.2.each(each);
    }
}

impl<P: Part, T: Staged, Rest: State> State for VarRef<'_, P, T, Rest> {
    fn each(&mut self, each: &mut Each<'_>) {
        show(&self.0, self.1, each);
        self.2.each(each);
    }
}

fn show(part: &dyn Part, value: &mut dyn Staged, each: &mut Each<'_>) {
    let (name, positions) = part.describe();
    let positions = positions.and_then(|all| all.iter().map(|it| it.0).collect::<Option<Vec<_>>>());
    each(name, &mut |visitor| match &positions {
        Some(positions) => value.visit_elements(positions, visitor),
        None => value.visit(visitor),
    });
}

/// What a construct can change of a variable. A bare name stands for all of it.
#[doc(hidden)]
pub trait Part {
    fn describe(&self) -> (&'static str, Option<&[Position]>);
}

impl Part for &'static str {
    fn describe(&self) -> (&'static str, Option<&[Position]>) {
        (self, None)
    }
}

/// A variable's name, and the only elements of it that a construct can change.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Elements<const N: usize>(pub &'static str, pub [Position; N]);

impl<const N: usize> Part for Elements<N> {
    fn describe(&self) -> (&'static str, Option<&[Position]>) {
        (self.0, Some(&self.1))
    }
}

/// An index, unless it is not a `usize` or its arithmetic failed.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Position(Option<usize>);

macro_rules! checked {
    ($($operator:ident $method:ident $checked:ident),*) => {$(
        impl ops::$operator for Position {
            type Output = Position;

            fn $method(self, other: Position) -> Position {
                Position(self.0.zip(other.0).and_then(|(own, other)| own.$checked(other)))
            }
        }
    )*};
}
checked!(Add add checked_add, Sub sub checked_sub, Mul mul checked_mul, Div div checked_div, Rem rem checked_rem);

/// An operand of an index.
#[doc(hidden)]
pub struct Subscript<'a, T: ?Sized>(pub &'a T);

impl Subscript<'_, usize> {
    pub fn __position(&self) -> Position {
        Position(Some(*self.0))
    }
}

/// Applies to the types that the inherent `__position` does not.
#[doc(hidden)]
pub trait OtherSubscript {
    fn __position(&self) -> Position {
        Position(None)
    }
}

impl<T: ?Sized> OtherSubscript for Subscript<'_, T> {}
