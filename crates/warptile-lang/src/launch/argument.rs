//! From what a caller passes to what a kernel receives.

use std::any::TypeId;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::threads::ThreadOptions;
use super::{BoxLayout, Launch, Pattern};
use crate::arguments::{Role, TensorArg, TensorParam};
use crate::element::Num;
use crate::memory::TensorRef;
use crate::raw::Memory;
use crate::stage::{At, Handle};
use crate::{Accumulator, Element, Padding, Scatter, Staged, Tile, View, Visitor};

/// What a launcher takes for a kernel parameter of type `P`.
///
/// | `P` | argument | a new value |
/// |---|---|---|
/// | `OutTile<T>` | a [`Partition`](crate::Partition) | reuses the kernel if it is aligned alike |
/// | `View<T>` | `&Tensor<T>` | likewise |
/// | [`Accumulator<T>`], [`Scatter<T>`], [`raw::Memory<T>`](Memory) | `&mut Tensor<T>` | likewise |
/// | [`TensorMap<T>`](crate::thread::TensorMap) | [`Boxes`](crate::Boxes) | likewise, if its boxes are alike |
/// | `Scalar<T>` | a `T` | reuses the kernel |
/// | a number or `bool` | itself | specialises again |
/// | a type that derives `Staged` | itself, with [`scalar(..)`](crate::scalar) for each `Scalar` in it | as its parts do |
/// | a struct `S` that derives [`Argument`](macro@crate::Argument) | an `SArgs`, with an argument for each field | as its parts do |
/// | a tuple, array, `Vec` or `Option` of these | the same of their arguments | as its parts do |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel parameter of type `{P}`",
    label = "check this argument's place, and its element type",
    note = "`&mut OutTile<T>` takes `tensor.partition(..)`, `&View<T>` takes `&tensor`, \
            `&mut Accumulator<T>` and `&mut Scatter<T>` take `&mut tensor`, and `Scalar<T>` takes a `T`",
    note = "only the host launches a kernel: a function that kernels call is `#[device]`"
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
#[inline]
pub fn definition(name: &'static str) -> Definition {
    Definition { name, at: Location::caller() }
}

/// The arguments of one launch. They are behind one pointer, since a launch is moved several times.
/// Only a drop takes it, to leave it for the thread's next launch.
pub struct Arguments(Option<Box<Lists>>);

pub struct Lists {
    pub(super) kernel: Definition,
    /// Tells this launch's handles from every other's.
    pub(super) id: u64,
    pub(super) at: At,
    pub(super) capturing_closure: Option<&'static str>,
    /// The parameter that is being bound.
    pattern: &'static Pattern,
    pub(super) scalars: Vec<(Num, u64)>,
    pub(super) tensors: Vec<TensorParam>,
    /// The bytes of every host value. A plan adds the rest of the key.
    pub(super) key: Vec<u8>,
    /// The types that host values refer to. The key has only their addresses.
    pub(super) referents: Vec<&'static str>,
    /// How much of the key is host values, once a plan has added the rest.
    pub(super) host_bytes: Option<usize>,
    /// The parameters that a dependent launch may use before its wait.
    pub(super) independent: Vec<&'static str>,
    pub(super) maps: Vec<BoxLayout>,
    pub(super) threads: Option<ThreadOptions>,
    /// Ids that are set aside for the launches that use these lists.
    ids: Range<u64>,
}

thread_local!(static SPARE: Cell<Option<Box<Lists>>> = const { Cell::new(None) });

impl Deref for Arguments {
    type Target = Lists;

    #[inline]
    fn deref(&self) -> &Lists {
        self.0.as_ref().expect("only a drop takes the lists")
    }
}

impl DerefMut for Arguments {
    #[inline]
    fn deref_mut(&mut self) -> &mut Lists {
        self.0.as_mut().expect("only a drop takes the lists")
    }
}

impl Drop for Arguments {
    #[inline]
    fn drop(&mut self) {
        let Some(mut lists) = self.0.take() else { return };
        lists.scalars.clear();
        lists.tensors.clear();
        lists.key.clear();
        lists.referents.clear();
        lists.independent.clear();
        lists.maps.clear();
        (lists.threads, lists.capturing_closure, lists.host_bytes) = (None, None, None);
        _ = SPARE.try_with(|spare| spare.set(Some(lists)));
    }
}

impl Lists {
    #[cold]
    fn new(kernel: Definition) -> Box<Lists> {
        let (scalars, tensors, key, independent, maps, threads, ids) = Default::default();
        let (id, at, capturing_closure, pattern) = (0, kernel.at, None, &Pattern::Name(""));
        Box::new(Lists {
            kernel,
            id,
            at,
            capturing_closure,
            pattern,
            scalars,
            tensors,
            key,
            referents: Vec::new(),
            host_bytes: None,
            independent,
            maps,
            threads,
            ids,
        })
    }
}

#[doc(hidden)]
impl Arguments {
    #[track_caller]
    #[inline]
    pub fn new(kernel: Definition) -> Arguments {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        const IDS_AT_ONCE: u64 = 1 << 10;
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut lists = spare.unwrap_or_else(|| Lists::new(kernel));
        lists.id = lists.ids.next().unwrap_or_else(|| {
            let first = NEXT_ID.fetch_add(IDS_AT_ONCE, Ordering::Relaxed);
            lists.ids = first + 1..first + IDS_AT_ONCE;
            first
        });
        (lists.kernel, lists.at) = (kernel, Location::caller());
        Arguments(Some(lists))
    }

    #[inline]
    pub fn bind<P>(&mut self, pattern: &'static Pattern, argument: impl Argument<P>) -> P {
        self.pattern = pattern;
        argument.bind(self)
    }

    /// Gives the closure's type, which is all that a kernel is keyed on.
    pub fn closure<F>(&mut self, pattern: &Pattern, _: &F) -> PhantomData<F> {
        if size_of::<F>() > 0 {
            self.capturing_closure = Some(pattern.name());
        }
        PhantomData
    }

    /// Adds the host values in `value` to the key, and makes its scalars parameters.
    pub fn host<T: Staged>(&mut self, mut value: T) -> T {
        let Lists { key, referents, scalars, id, at, .. } = &mut **self;
        let pass = &mut |handle: &mut Handle| {
            if let Some(scalar) = handle.launch_value {
                scalars.push(scalar);
                *handle = Handle::param(*id, scalars.len() - 1, at);
            }
        };
        value.visit(&mut Visitor::new(key, pass).noting_referents(referents));
        value
    }

    #[inline]
    pub fn input<T: Element>(&mut self, tensor: Arc<TensorArg>) -> View<T> {
        View::new(self.tensor(tensor, Role::Input))
    }

    #[inline]
    pub fn accumulator<T: Element>(&mut self, tensor: Arc<TensorArg>) -> Accumulator<T> {
        Accumulator::new(self.tensor(tensor, Role::Shared))
    }

    #[inline]
    pub fn scatter<T: Element>(&mut self, tensor: Arc<TensorArg>) -> Scatter<T> {
        Scatter::new(self.tensor(tensor, Role::Shared))
    }

    #[inline]
    pub fn raw<T: Element>(&mut self, tensor: Arc<TensorArg>) -> Memory<T> {
        Memory { tensor: self.tensor(tensor, Role::Raw), element: PhantomData }
    }

    /// Inlined, it builds the entry in its place. A copy would stall on the stores just made.
    #[inline]
    pub(super) fn tensor(&mut self, tensor: Arc<TensorArg>, role: Role) -> TensorRef {
        let Lists { tensors, pattern, id, at, .. } = &mut **self;
        tensors.extend(std::iter::once_with(|| TensorParam { name: pattern.name(), tensor, role }));
        TensorRef { launch: *id, number: tensors.len() - 1, origin: at }
    }

    #[inline]
    pub fn finish(self, identity: TypeId, body: impl FnOnce() + 'static) -> Launch {
        let body: Option<Box<dyn FnOnce()>> = Some(Box::new(body));
        Launch {
            args: self,
            identity,
            hints: [None; 3],
            grid: None,
            is_dependent: false,
            backend: None,
            body,
        }
    }
}

impl<T: Element> Argument<Tile<T>> for T {
    fn bind(self, args: &mut Arguments) -> Tile<T> {
        args.scalars.push((Num::of::<T>(), self.to_raw()));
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
        let (whole, mut index) = (args.pattern, 0);
        self.map(|item| {
            index += 1;
            args.bind(whole.part(index - 1, N), item)
        })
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
                let (whole, count) = (args.pattern, [$($field),*].len());
                ($(args.bind(whole.part($field, count), self.$field),)*)
            }
        }
    )*};
}
tuples!((A P 0, B Q 1) (A P 0, B Q 1, C R 2) (A P 0, B Q 1, C R 2, D S 3));
