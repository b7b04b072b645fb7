//! Pointers, and the arrays that a kernel declares.

use std::marker::PhantomData;

use warptile_simt::{Op, Scalar as Number, Type};

use super::call::sealed::{Handles, Results};
use super::record::{Typed, compute, record, type_of};
use super::{Input, instruction};
use crate::element::Num;
use crate::emit::{scalar_of, stored};
use crate::memory::TensorRef;
use crate::raw::Memory;
use crate::stage::{self, Handle};
use crate::tile::AnyIndex;
use crate::{Element, Index, Operand, Scalar, Staged, Tile, View, Visitor, scalar};

/// The memory that a [`Ptr`] points into.
pub trait Space: sealed::Space + 'static {
    /// The integer that holds an address.
    type Address: crate::Int;
}

pub(super) mod sealed {
    pub trait Space {
        const SPACE: warptile_simt::Space;
        /// What names it in a spelling.
        const MODIFIER: &str;
    }
}

macro_rules! spaces {
    ($($(#[$doc:meta])* $name:ident $modifier:literal $address:ty;)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl Space for $name {
            type Address = $address;
        }

        impl sealed::Space for $name {
            const SPACE: warptile_simt::Space = warptile_simt::Space::$name;
            const MODIFIER: &str = $modifier;
        }
    )*};
}

spaces! {
    /// The GPU's memory, where tensors are.
    Global ".global" u64;
    /// The block's shared memory.
    Shared ".shared" u32;
    /// The thread's own arrays.
    Local ".local" u64;
    /// Any of the others, told apart by the address.
    Generic "" u64;
}

/// A pointer to `T` in the memory `S`. Making and moving one is safe; using one is not.
pub struct Ptr<T, S = Global> {
    handle: Handle,
    pointee: PhantomData<fn() -> (T, S)>,
}

impl<T, S> Clone for Ptr<T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, S> Copy for Ptr<T, S> {}

impl<T, S> Staged for Ptr<T, S> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        visitor.handle(&mut self.handle);
    }
}

impl<T: Element, S: Space> Results for Ptr<T, S> {
    fn types(all: &mut Vec<Type>) {
        all.push(Self::ty());
    }

    fn take(handles: &mut Handles) -> Self {
        Self::new(handles.next())
    }
}

#[track_caller]
fn count(value: usize) -> Typed {
    (scalar(value as u64).handle, Number::U64.into())
}

#[track_caller]
fn load(pointer: Typed, num: Num, length: usize) -> Vec<Handle> {
    let mut handles = record(&[pointer], length, |threads, it| Ok(threads.load(it[0], length)));
    for handle in handles.iter_mut().filter(|_| num == Num::BOOL) {
        *handle = Tile::<u8>::new(*handle).cast::<bool>().handle;
    }
    handles
}

#[track_caller]
fn store(pointer: Typed, num: Num, values: &[Handle]) {
    let mut operands = vec![pointer];
    for value in values {
        let value =
            if num == Num::BOOL { Tile::<bool>::new(*value).cast::<u8>().handle } else { *value };
        operands.push((value, stored(num).into()));
    }
    record(&operands, 0, |threads, operands| {
        threads.store(operands[0], &operands[1..]);
        Ok(Vec::new())
    });
}

impl<T: Element, S: Space> Ptr<T, S> {
    fn new(handle: Handle) -> Self {
        Ptr { handle, pointee: PhantomData }
    }

    fn ty() -> Type {
        Type::Pointer(S::SPACE, stored(Num::of::<T>()))
    }

    pub(super) fn typed(self) -> Typed {
        (self.handle, Self::ty())
    }

    #[track_caller]
    fn computed(op: Op, operands: &[Typed]) -> Self {
        Self::new(compute(op, operands, Self::ty()))
    }

    /// The pointer at `address`.
    #[track_caller]
    pub fn from_address(address: impl Operand<S::Address>) -> Self {
        Self::computed(Op::Bitcast, &[(address.into_tile().handle, type_of::<S::Address>())])
    }

    /// Its address in its own space.
    #[track_caller]
    pub fn address(self) -> Scalar<S::Address> {
        Tile::new(compute(Op::Bitcast, &[self.typed()], type_of::<S::Address>()))
    }

    /// The pointer `elements` further on.
    #[track_caller]
    pub fn offset(self, elements: impl Index) -> Self {
        let AnyIndex(elements, num) = AnyIndex::new(elements);
        Self::computed(Op::Offset, &[self.typed(), (elements, scalar_of(num).into())])
    }

    /// The same address, as that of a `U`.
    #[track_caller]
    pub fn cast<U: Element>(self) -> Ptr<U, S> {
        Ptr::computed(Op::Bitcast, &[self.typed()])
    }

    /// The same place, in the generic space.
    #[track_caller]
    pub fn generic(self) -> Ptr<T, Generic> {
        match S::SPACE {
            warptile_simt::Space::Generic => Ptr::new(self.handle),
            _ => Ptr::computed(Op::Convert, &[self.typed()]),
        }
    }

    /// Tells a [vectorized](crate::Range::vectorized) loop what it cannot work out.
    ///
    /// # Safety
    /// The address must be a multiple of `bytes`, which is a power of two.
    #[track_caller]
    pub unsafe fn assume_aligned(self, bytes: usize) -> Self {
        Self::computed(Op::Aligned, &[self.typed(), count(bytes)])
    }

    /// The element that it points at.
    ///
    /// # Safety
    /// The element must be in bounds, aligned and written, with no write racing this read.
    #[track_caller]
    pub unsafe fn load(self) -> Scalar<T> {
        Tile::new(load(self.typed(), Num::of::<T>(), 1)[0])
    }

    /// Writes the element that it points at.
    ///
    /// # Safety
    /// The element must be in bounds, aligned and not in a `View`, with no access racing this write.
    #[track_caller]
    pub unsafe fn store(self, value: impl Operand<T>) {
        store(self.typed(), Num::of::<T>(), &[value.into_tile().handle]);
    }

    /// The element at `index`.
    ///
    /// # Safety
    /// As for [`load`](Self::load), of that element.
    #[track_caller]
    pub unsafe fn read(self, index: impl Index) -> Scalar<T> {
        self.offset(index).load()
    }

    /// Writes the element at `index`.
    ///
    /// # Safety
    /// As for [`store`](Self::store), of that element.
    #[track_caller]
    pub unsafe fn write(self, index: impl Index, value: impl Operand<T>) {
        self.offset(index).store(value);
    }

    /// `N` elements in one access: a power of two, of 16 bytes at most.
    ///
    /// # Safety
    /// As for [`load`](Self::load), of each. The address must be aligned to their size together.
    #[track_caller]
    pub unsafe fn load_vector<const N: usize>(self) -> [Scalar<T>; N] {
        let handles = load(self.typed(), Num::of::<T>(), N);
        std::array::from_fn(|lane| Tile::new(handles[lane]))
    }

    /// Writes `N` elements in one access: a power of two, of 16 bytes at most.
    ///
    /// # Safety
    /// As for [`store`](Self::store), of each. The address must be aligned to their size together.
    #[track_caller]
    pub unsafe fn store_vector<const N: usize>(self, values: [Scalar<T>; N]) {
        store(self.typed(), Num::of::<T>(), &values.map(|value| value.handle));
    }
}

impl<T: Element> Ptr<T, Generic> {
    /// The same place, in the space that it is in.
    ///
    /// # Safety
    /// It must point into `S`, which is not `Generic`.
    #[track_caller]
    pub unsafe fn narrow<S: Space>(self) -> Ptr<T, S> {
        Ptr::computed(Op::Convert, &[self.typed()])
    }
}

impl<T: Element> Ptr<T, Shared> {
    /// The same place in the block of the cluster that has `rank`. It needs sm_90.
    ///
    /// # Safety
    /// `rank` must be below the number of blocks in the cluster.
    #[track_caller]
    pub unsafe fn in_block(self, rank: impl Index) -> Remote<T> {
        let rank = rank.into_index().cast::<u32>();
        Remote {
            address: instruction("mapa.shared::cluster.u32", [self.into(), rank.into()]),
            element: PhantomData,
        }
    }
}

/// A place in the shared memory of any block of the cluster.
#[derive(Clone, Copy)]
pub struct Remote<T> {
    address: Scalar<u32>,
    element: PhantomData<T>,
}

impl<T> Staged for Remote<T> {
    fn visit(&mut self, visitor: &mut Visitor<'_>) {
        self.address.visit(visitor);
    }
}

impl<T> From<Remote<T>> for Input<'_> {
    fn from(remote: Remote<T>) -> Self {
        remote.address.into()
    }
}

impl<T: crate::Number> Remote<T> {
    /// The element there.
    ///
    /// # Safety
    /// As for [`Ptr::load`]. The other block must have started and not yet ended.
    #[track_caller]
    pub unsafe fn load(self) -> Scalar<T> {
        instruction(&format!("ld.shared::cluster.b{}", T::TYPE.bits()), [self.into()])
    }

    /// Writes the element there.
    ///
    /// # Safety
    /// As for [`Ptr::store`]. The other block must have started and not yet ended.
    #[track_caller]
    pub unsafe fn store(self, value: impl Operand<T>) {
        instruction(
            &format!("st.shared::cluster.b{}", T::TYPE.bits()),
            [self.into(), value.into_tile().into()],
        )
    }
}

#[track_caller]
fn base<T: Element>(tensor: TensorRef) -> Ptr<T> {
    Ptr::new(stage::record(|tracer| {
        let base = tensor.resolve(tracer).map(|tensor| tracer.memory.base(tensor))?;
        tracer.with_threads(|threads| threads.reinterpret(base, Ptr::<T>::ty()))
    }))
}

impl<T: Element> View<T> {
    /// A thread's pointer to the first element. It must only be read through.
    #[track_caller]
    pub fn as_ptr(&self) -> Ptr<T> {
        base(self.tensor)
    }
}

impl<T: Element> Memory<T> {
    /// A thread's pointer to the first element.
    #[track_caller]
    pub fn as_ptr(&self) -> Ptr<T> {
        base(self.tensor)
    }
}

/// A new array in the block's static shared memory, which holds 48 KiB in all.
///
/// `align` is in bytes. Each call that is traced makes one array, whose elements start undefined.
#[track_caller]
#[doc(alias = "__shared__")]
pub fn shared<T: Element>(length: usize, align: usize) -> Ptr<T, Shared> {
    Ptr::computed(Op::Shared, &[count(length), count(align)])
}

/// The same in dynamic shared memory, which can be as large as the GPU allows. The launch asks for
/// what the arrays need. Make the last one empty to size it at each launch, with
/// [`extra_shared`](crate::Launch::extra_shared).
#[track_caller]
pub fn dynamic_shared<T: Element>(length: usize, align: usize) -> Ptr<T, Shared> {
    Ptr::computed(Op::DynamicShared, &[count(length), count(align)])
}

/// A new array of the thread's own, whose elements start undefined.
///
/// It stays in registers if every index is a constant once loops are unrolled, and otherwise goes to
/// local memory. Where indices are host values, a plain array of `Scalar`s does as well.
#[track_caller]
pub fn registers<T: Element>(length: usize) -> Ptr<T, Local> {
    Ptr::computed(Op::Registers, &[count(length), count(16)])
}
