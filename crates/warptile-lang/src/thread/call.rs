//! Calling any instruction, and printing.

use warptile_simt::PtxOperand as Fixed;
use warptile_simt::{Scalar as Number, Type};

use super::pointer::{Ptr, Space};
use super::record::{Typed, record, type_of};
use crate::emit::{InputShape as Shape, scalar_of};
use crate::raw::Print;
use crate::stage::{Handle, attempt, refused};
use crate::tile::AnyIndex;
use crate::{Element, Scalar, Staged, Tile, Visitor};

/// 128 bits, which instructions such as `mov.b128` make and take apart.
#[derive(Clone, Copy)]
pub struct B128(Handle);

impl Staged for B128 {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.handle(&mut self.0);
    }
}

/// An operand of an instruction.
///
/// | from | in PTX |
/// |---|---|
/// | a `Scalar`, a pointer, a `&TensorMap` | a register, or the address in it |
/// | `&mut` of a `Scalar`, or of an array or slice of them | registers that are read and written |
/// | a host number or `bool` | a constant |
/// | an array, a slice or a `Vec` of inputs | `{a, b}`, or `[map, {x, y}]` where a bracket is wanted |
/// | a `&str` such as `"%clock"` | a special register |
pub struct Input<'a>(Part<'a>);

enum Part<'a> {
    Value(Typed, Shape),
    Updated(&'a mut Handle, Type),
    Fixed(Fixed),
    List(Vec<Input<'a>>),
}

impl Input<'_> {
    /// `_`, for an operand that is not wanted.
    pub const SINK: Self = Input(Part::Fixed(Fixed::Sink));

    /// `!p`, or `-a` for `vmad`.
    pub fn negated<T: Element>(value: Scalar<T>) -> Self {
        Input(Part::Value((value.handle, type_of::<T>()), Shape::Negated))
    }

    /// Part of a register, for a video instruction: `a.b0` has the selector `"b0"`.
    pub fn selected<T: Element>(value: Scalar<T>, selector: &'static str) -> Self {
        Input(Part::Value((value.handle, type_of::<T>()), Shape::Selected(selector)))
    }

    pub(super) fn value(typed: Typed) -> Self {
        Input(Part::Value(typed, Shape::Value))
    }
}

macro_rules! inputs {
    ($([$($generics:tt)*] |$name:ident: $from:ty| $part:expr;)*) => {$(
        impl<'a, $($generics)*> From<$from> for Input<'a> {
            fn from($name: $from) -> Self {
                Input($part)
            }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ty),*) => { inputs!($([] |number: $ty| Part::Fixed(Fixed::Integer(number as i64));)*); };
}

crate::element::for_each!(int: integers);
integers!(bool);
inputs! {
    [] |number: f32| Part::Fixed(number.into());
    [] |number: f64| Part::Fixed(number.into());
    [] |special: &str| Part::Fixed(Fixed::Symbol(special.to_owned()));
    [] |bits: B128| Part::Value((bits.0, Number::B128.into()), Shape::Value);
    [T: Element] |value: Scalar<T>| Part::Value((value.handle, type_of::<T>()), Shape::Value);
    [T: Element, S: Space] |pointer: Ptr<T, S>| Part::Value(pointer.typed(), Shape::Value);
    [T: Element] |value: &'a mut Scalar<T>| Part::Updated(&mut value.handle, type_of::<T>());
    [T: Element] |all: &'a mut [Scalar<T>]| Part::List(all.iter_mut().map(Input::from).collect());
    [T: Element, const N: usize] |all: &'a mut [Scalar<T>; N]| Input::from(&mut all[..]).0;
    [T: Into<Input<'a>> + Copy] |all: &[T]| Input::from(all.to_vec()).0;
    [T: Into<Input<'a>>, const N: usize] |all: [T; N]| Input::from(Vec::from(all)).0;
    [T: Into<Input<'a>>] |all: Vec<T>| Part::List(all.into_iter().map(Into::into).collect());
}

/// What an instruction can give: `()`, a `Scalar`, a pointer, a [`B128`], or an array or tuple of them.
pub trait Results: sealed::Results {}

impl<R: sealed::Results> Results for R {}

pub(super) mod sealed {
    /// The handles that are still to be given out.
    pub struct Handles(pub(in crate::thread) std::vec::IntoIter<super::Handle>);

    pub trait Results {
        fn types(all: &mut Vec<super::Type>);
        fn take(handles: &mut Handles) -> Self;
    }
}
use sealed::Handles;

impl Handles {
    pub(super) fn next(&mut self) -> Handle {
        self.0.next().expect("there is a handle for each type")
    }
}

impl<T: Element> sealed::Results for Scalar<T> {
    fn types(all: &mut Vec<Type>) {
        all.push(type_of::<T>());
    }

    fn take(handles: &mut Handles) -> Self {
        Tile::new(handles.next())
    }
}

impl sealed::Results for B128 {
    fn types(all: &mut Vec<Type>) {
        all.push(Number::B128.into());
    }

    fn take(handles: &mut Handles) -> Self {
        B128(handles.next())
    }
}

impl<R: sealed::Results, const N: usize> sealed::Results for [R; N] {
    fn types(all: &mut Vec<Type>) {
        (0..N).for_each(|_| R::types(all));
    }

    fn take(handles: &mut Handles) -> Self {
        std::array::from_fn(|_| R::take(handles))
    }
}

macro_rules! tuples {
    ($(($($name:ident),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($name: sealed::Results),*> sealed::Results for ($($name,)*) {
            fn types(all: &mut Vec<Type>) {
                $($name::types(all);)*
            }

            fn take(handles: &mut Handles) -> Self {
                ($($name::take(handles),)*)
            }
        }
    )*};
}
tuples!(()(A, B)(A, B, C));

/// Calls the instruction `opcode`. [`ptx!`](crate::ptx) is this, with the spelling checked at build time.
///
/// # Safety
/// The operands, and the threads that reach it, must be as PTX requires for the instruction.
#[track_caller]
pub unsafe fn instruction<R: Results, const N: usize>(opcode: &str, inputs: [Input<'_>; N]) -> R {
    let mut results = Vec::new();
    R::types(&mut results);
    R::take(&mut call(opcode, inputs.into(), results))
}

#[track_caller]
pub(super) fn call(opcode: &str, inputs: Vec<Input<'_>>, results: Vec<Type>) -> Handles {
    fn split<'a>(
        input: Input<'a>,
        values: &mut Vec<Typed>,
        updated: &mut Vec<&'a mut Handle>,
    ) -> Shape {
        match input.0 {
            Part::Value(typed, shape) => {
                values.push(typed);
                shape
            }
            Part::Updated(place, ty) => {
                values.push((*place, ty));
                updated.push(place);
                Shape::Updated
            }
            Part::Fixed(operand) => Shape::Fixed(operand),
            Part::List(parts) => {
                Shape::List(parts.into_iter().map(|part| split(part, values, updated)).collect())
            }
        }
    }
    let (mut values, mut updated, own) = (Vec::new(), Vec::new(), results.len());
    let inputs = inputs.into_iter().map(|input| split(input, &mut values, &mut updated));
    let inputs = Vec::from_iter(inputs);
    if attempt(|tracer| Ok(tracer.is_thread_level())) == Some(false) {
        let handles =
            attempt(|tracer| tracer.elementwise_instruction(opcode, (&inputs, &values), &results));
        return Handles(handles.unwrap_or_else(|| vec![refused(); own]).into_iter());
    }
    let mut handles = record(&values, own + updated.len(), |threads, values| {
        threads.call(opcode, &inputs, values, &results)
    });
    updated.into_iter().zip(handles.split_off(own)).for_each(|(place, new)| *place = new);
    Handles(handles.into_iter())
}

/// `count` registers that nothing has written, for an instruction that is told to ignore them: the
/// accumulator of a `wgmma` that does not accumulate, say.
///
/// # Safety
/// Nothing may depend on their values.
#[track_caller]
pub unsafe fn undefined<T: Element>(count: usize) -> Vec<Scalar<T>> {
    let types = vec![type_of::<T>(); count];
    record(&[], count, |threads, _| Ok(threads.undefined(&types)))
        .into_iter()
        .map(Tile::new)
        .collect()
}

/// Prints `text` on the host's standard output, with each `{}` replaced by the next of `values`.
///
/// It prints once for each thread that reaches it.
#[track_caller]
pub fn print(text: &str, values: &[&dyn Print]) {
    let typed = |AnyIndex(handle, num)| (handle, scalar_of(num).into());
    let values: Vec<Typed> = values.iter().map(|value| typed(value.erased())).collect();
    record(&values, 0, |threads, values| {
        threads.print(text, values);
        Ok(Vec::new())
    });
}
