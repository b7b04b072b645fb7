//! What is applied to a product before it is rounded.

use std::cell::RefCell;
use std::collections::HashMap;

use warptile::prelude::*;
use warptile::thread::lane_id;

use crate::Result;
use crate::error::{Check, require_apart};
use crate::row_partition::at;
use crate::views::{ending_in, last};

/// A function of the accumulator, element by element.
pub trait Activation: Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + 'static {}

impl<F: Fn(Tile<f32>) -> Tile<f32> + Copy + Sync + 'static> Activation for F {}

/// A tensor of `bf16`, `f16` or `f32`. A reference to any of those converts to it.
#[derive(Clone, Debug)]
pub struct FloatTensor(Typed);

#[derive(Clone, Debug)]
enum Typed {
    Bf16(Tensor<bf16>),
    F16(Tensor<f16>),
    F32(Tensor<f32>),
}

/// Evaluates `$body` on the tensor that `$any` holds, whatever its type.
macro_rules! with_tensor {
    ($any:expr, |$tensor:ident| $body:expr) => {
        match &$any.0 {
            Typed::Bf16($tensor) => $body,
            Typed::F16($tensor) => $body,
            Typed::F32($tensor) => $body,
        }
    };
}

macro_rules! conversions {
    ($($element:ty => $variant:ident),*) => {$(
        impl From<&Tensor<$element>> for FloatTensor {
            fn from(tensor: &Tensor<$element>) -> FloatTensor {
                FloatTensor(Typed::$variant(tensor.clone()))
            }
        }
    )*};
}
conversions!(bf16 => Bf16, f16 => F16, f32 => F32);

/// What a tensor does to the accumulator, in the order of doing it.
#[derive(Clone, Copy, Debug, PartialEq, Staged)]
pub enum Role {
    Scale,
    Bias,
    Residual,
}

/// A launch's scale, and its tensors with their roles and whether they vary along M and N.
pub type Terms<S, V> = (Option<S>, Vec<(V, Role, [bool; 2])>);

/// A [`FloatTensor`] in a kernel. Exactly one is present.
pub type FloatView = (Option<View<bf16>>, Option<View<f16>>, Option<View<f32>>);
type FloatArgument<'a> =
    (Option<&'a Tensor<bf16>>, Option<&'a Tensor<f16>>, Option<&'a Tensor<f32>>);

/// Evaluates `$body` on the view that a [`FloatView`] holds, and widens the result.
macro_rules! with_view {
    ($any:expr, |$view:ident| $body:expr) => {
        match $any {
            (Some($view), ..) => $body.cast::<f32>(),
            (_, Some($view), _) => $body.cast::<f32>(),
            (.., Some($view)) => $body.cast::<f32>(),
            _ => unreachable!("one view is present"),
        }
    };
}
pub(super) use with_view;

/// The values that an epilogue takes at run time.
#[derive(Clone, Debug, Default)]
pub struct Epilogue {
    pub alpha: Option<f32>,
    pub tensors: Vec<(FloatTensor, Role)>,
}

impl Epilogue {
    /// Checks each tensor against `c`, and gives it that rank.
    #[track_caller]
    pub fn fit<U: Element>(&mut self, c: &Tensor<U>) -> Result<()> {
        for (any, role) in &mut self.tensors {
            let name = ["scales", "bias", "residual"][*role as usize];
            let shape = with_tensor!(any, |tensor| tensor.shape());
            let mut pairs = shape.iter().rev().zip(c.shape().iter().rev());
            let fits =
                shape.len() <= c.shape().len() && pairs.all(|(own, its)| own == its || *own == 1);
            Check("gemm").that(
                fits,
                name,
                format_args!("a shape that broadcasts to {:?}", c.shape()),
                shape,
            )?;
            with_tensor!(any, |tensor| require_apart(("c", c), [(name, tensor)]))?;
            for _ in shape.len()..c.shape().len() {
                *any = with_tensor!(any, |tensor| (&tensor.unsqueeze(0)?).into());
            }
        }
        Ok(())
    }

    /// The same for the transposed product.
    pub fn transposed(&self) -> Result<Epilogue> {
        let tensors = self.tensors.iter().map(|(any, role)| {
            Ok((with_tensor!(any, |tensor| (&tensor.transpose()?).into()), *role))
        });
        Ok(Epilogue { alpha: self.alpha, tensors: tensors.collect::<Result<_>>()? })
    }

    pub fn terms(&self) -> Terms<f32, FloatArgument<'_>> {
        let tensors = self.tensors.iter().map(|(any, role)| {
            let argument = match &any.0 {
                Typed::Bf16(tensor) => (Some(tensor), None, None),
                Typed::F16(tensor) => (None, Some(tensor), None),
                Typed::F32(tensor) => (None, None, Some(tensor)),
            };
            (
                argument,
                *role,
                last(with_tensor!(any, |tensor| tensor.shape())).map(|size: usize| size > 1),
            )
        });
        (self.alpha, tensors.collect())
    }
}

/// `activation(acc * alpha * scales + bias) + residual`. `load` gives what tensor number `i` holds
/// in the place of `acc`.
pub fn apply(
    acc: Tile<f32>,
    (alpha, tensors): &Terms<Scalar<f32>, FloatView>,
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
    load: impl Fn(usize) -> Tile<f32>,
) -> Tile<f32> {
    let each =
        |role: Role| (0..tensors.len()).filter(move |number| tensors[*number].1 == role).map(&load);
    let scaled = alpha.iter().copied().chain(each(Role::Scale)).fold(acc, |acc, scale| acc * scale);
    let activated = activation(each(Role::Bias).fold(scaled, |acc, bias| acc + bias));
    each(Role::Residual).fold(activated, |acc, residual| acc + residual)
}

/// The element of `view` at `index`, or the nearest one if that is past an edge. That also broadcasts the
/// axes of size 1.
///
/// # Safety
/// `view` is not empty, and has the rank of `index`, in which nothing is negative.
pub unsafe fn read(view: &FloatView, index: &[Scalar<i32>]) -> Scalar<f32> {
    with_view!(view, |view| {
        let inside = index.iter().enumerate().map(|(axis, place)| place.min(view.size(axis) - 1));
        // SAFETY: Each index is within its axis.
        unsafe { at(&view.raw(), &Vec::from_iter(inside)).load() }
    })
}

/// [`apply`] for a thread's sums from a `wgmma`. Its warp's rows start at `origin`.
///
/// # Safety
/// The tensors of `terms` are not empty, and have the rank of `origin` unless there are none.
#[allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, the contract covers the whole body")]
pub unsafe fn apply_in_registers(
    acc: &[Scalar<f32>],
    origin: &[Scalar<i32>],
    terms: &Terms<Scalar<f32>, FloatView>,
    activation: impl Fn(Tile<f32>) -> Tile<f32>,
) -> Vec<Scalar<f32>> {
    // A value that does not vary along an axis, such as a bias, is loaded once for all along it.
    let loaded = RefCell::new(HashMap::new());
    let load = |number: usize, place: [usize; 2]| {
        let (view, _, varies) = &terms.1[number];
        let [down, across] = [0, 1].map(|axis| if varies[axis] { place[axis] as i32 } else { 0 });
        *loaded.borrow_mut().entry((number, down, across)).or_insert_with(|| {
            let [row, column] = last(origin);
            let index = ending_in(
                origin,
                [row + (lane_id() >> 2) + down, column + (lane_id() & 3) * 2 + across],
            );
            read(view, &index)
        })
    };
    let each = acc.iter().enumerate().map(|(at, sum)| {
        apply(*sum, terms, &activation, |number| {
            load(number, [at / 2 % 2 * 8, at / 4 * 8 + at % 2])
        })
    });
    each.collect()
}
