//! From what a caller passes to what a kernel receives.

use std::any::TypeId;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warptile_tile_ir::ScalarType;

use super::{Launch, TensorArg};
use crate::memory::{Role, TensorParam, TensorRef};
use crate::raw::Memory;
use crate::stage::{At, Handle};
use crate::{Element, Padding, Staged, Tile, View, Visitor};

/// What a launcher takes for a kernel parameter of type `P`.
///
/// | `P` | argument | a new value |
/// |---|---|---|
/// | `OutTile<T>` | a [`Partition`](crate::Partition) | reuses the kernel if it is aligned alike |
/// | `View<T>` | `&Tensor<T>` | likewise |
/// | [`raw::Memory<T>`](Memory) | `&mut Tensor<T>` | likewise |
/// | `Scalar<T>` | a `T` | reuses the kernel |
/// | a number, `bool`, or a type that derives `Staged` | itself | specialises again |
/// | a tuple, array, `Vec` or `Option` of these | the same of their arguments | as its parts do |
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be passed for a kernel parameter of type `{P}`",
    note = "pass `tensor.partition(..)` for an `OutTile`, `&tensor` for a `View`, and a number for a `Scalar`"
)]
pub trait Argument<P> {
    #[doc(hidden)]
    fn bind(self, args: &mut Arguments) -> P;
}

/// A kernel's name, and where it is defined.
#[derive(Clone, Copy)]
pub struct Definition {
    pub(super) name: &'static str,
    pub(super) at: At,
}

#[doc(hidden)]
#[track_caller]
pub fn definition(name: &'static str) -> Definition {
    Definition { name, at: Location::caller() }
}

/// The arguments of one launch.
pub struct Arguments {
    pub(super) kernel: Definition,
    /// Tells this launch's handles from every other's.
    pub(super) id: u64,
    pub(super) at: At,
    pub(super) scalars: Vec<(ScalarType, u64)>,
    pub(super) tensors: Vec<TensorParam>,
    /// The bytes of every host value.
    pub(super) host: Vec<u8>,
    pub(super) capturing_closure: Option<&'static str>,
    /// The parameter that is being bound.
    name: &'static str,
}

#[doc(hidden)]
impl Arguments {
    #[track_caller]
    pub fn new(kernel: Definition) -> Arguments {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arguments {
            kernel,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            at: Location::caller(),
            scalars: Vec::new(),
            tensors: Vec::new(),
            host: Vec::new(),
            capturing_closure: None,
            name: "",
        }
    }

    pub fn bind<P>(&mut self, name: &'static str, argument: impl Argument<P>) -> P {
        self.name = name;
        argument.bind(self)
    }

    /// Gives the closure's type, which is all that a kernel is keyed on.
    pub fn closure<F>(&mut self, name: &'static str, _: &F) -> PhantomData<F> {
        if size_of::<F>() > 0 {
            self.capturing_closure = Some(name);
        }
        PhantomData
    }

    pub fn host<T: Staged>(&mut self, mut value: T) -> T {
        value.visit(&mut Visitor::new(&mut self.host, &mut |_| {}));
        value
    }

    pub fn input<T: Element>(&mut self, tensor: Arc<dyn TensorArg>) -> View<T> {
        View::new(self.tensor(tensor, Role::Input))
    }

    pub fn raw<T: Element>(&mut self, tensor: Arc<dyn TensorArg>) -> Memory<T> {
        Memory { tensor: self.tensor(tensor, Role::Raw), element: PhantomData }
    }

    pub(super) fn tensor(&mut self, tensor: Arc<dyn TensorArg>, role: Role) -> TensorRef {
        self.tensors.push(TensorParam { name: self.name, tensor, role });
        TensorRef { launch: self.id, number: self.tensors.len() - 1, origin: self.at }
    }

    pub fn finish(self, identity: TypeId, body: impl FnOnce() + 'static) -> Launch {
        Launch { args: self, identity, hints: [None; 3], grid: None, body: Box::new(body) }
    }
}

impl<T: Element> Argument<Tile<T>> for T {
    fn bind(self, args: &mut Arguments) -> Tile<T> {
        args.scalars.push((T::TYPE, self.to_raw()));
        Tile::new(Handle::param(args.id, args.scalars.len() - 1, args.at))
    }
}

impl<T: Element> Argument<T> for T {
    fn bind(self, args: &mut Arguments) -> T {
        args.host(self.to_raw());
        self
    }
}

macro_rules! host_arguments {
    ($($ty:ty),*) => {$(
        impl Argument<$ty> for $ty {
            fn bind(self, args: &mut Arguments) -> $ty {
                args.host(self)
            }
        }
    )*};
}
host_arguments!((), char, String, Padding);

impl<P, A: Argument<P>, const N: usize> Argument<[P; N]> for [A; N] {
    fn bind(self, args: &mut Arguments) -> [P; N] {
        self.map(|item| item.bind(args))
    }
}

impl<P, A: Argument<P>> Argument<Vec<P>> for Vec<A> {
    fn bind(self, args: &mut Arguments) -> Vec<P> {
        args.host(self.len());
        self.into_iter().map(|item| item.bind(args)).collect()
    }
}

impl<P, A: Argument<P>> Argument<Option<P>> for Option<A> {
    fn bind(self, args: &mut Arguments) -> Option<P> {
        args.host(self.is_some());
        self.map(|item| item.bind(args))
    }
}

macro_rules! tuples {
    ($(($($argument:ident $param:ident $field:tt),*))*) => {$(
        impl<$($param, $argument: Argument<$param>),*> Argument<($($param,)*)> for ($($argument,)*) {
            fn bind(self, args: &mut Arguments) -> ($($param,)*) {
                ($(self.$field.bind(args),)*)
            }
        }
    )*};
}
tuples!((A P 0, B Q 1) (A P 0, B Q 1, C R 2) (A P 0, B Q 1, C R 2, D S 3));
