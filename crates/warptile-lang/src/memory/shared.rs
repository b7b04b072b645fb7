//! Tensors that every block can write to. All their accesses are atomic, so they cannot race.

use std::marker::PhantomData;
use std::sync::MutexGuard;

use warptile_tile_ir::{
    AtomicMode, Comparison, ElementType, MemoryOrder, MemoryScope, Op, ScalarType, Type, Value,
};

use super::elements::Unit;
use super::indices::Typed;
use super::{TensorRef, sizes};
use crate::element::Num;
use crate::emit::Arithmetic;
use crate::stage::{Staged, Traced, Tracer, Visitor, attempt};
use crate::{Element, Indices, Int, KernelError, Number, Operand, Tile};

macro_rules! shared_tensors {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        ///
        /// As a kernel's parameter it takes `&mut tensor`, which must share no memory with another
        /// argument. Indices are as in [`View::gather`](crate::View::gather). They broadcast with the
        /// values, and whatever is outside the tensor is dropped.
        pub struct $name<T> {
            tensor: TensorRef,
            /// Not `Send`: a write from another thread would never be recorded.
            element: PhantomData<(T, MutexGuard<'static, ()>)>,
        }

        impl<T> $name<T> {
            pub(crate) fn new(tensor: TensorRef) -> Self {
                $name { tensor, element: PhantomData }
            }
        }

        impl<T> Staged for $name<T> {
            fn visit(&mut self, visitor: &mut Visitor<'_>) {
                visitor.host(&self.tensor.number);
            }
        }

        sizes!($name);
    )*};
}

shared_tensors! {
    /// A tensor that every block updates atomically. Updates happen in any order, even those of one
    /// block. Integers must have 32 or 64 bits.
    Accumulator

    /// A tensor that every block can store to, at places that it computes, and that none can read.
    ///
    /// One block's stores happen in program order. An element that one store names twice, or that
    /// several blocks name, ends with one of their values, and never with a mixture.
    Scatter
}

impl<T: Element> Scatter<T> {
    /// Stores each of `values` in the element that `index` names. To skip one, give it the index -1.
    #[track_caller]
    pub fn store(&mut self, index: impl Indices, values: impl Operand<T>) {
        let (index, values) = (index.list(), values.into_tile());
        attempt(|tracer| {
            let (tensor, values) = (self.tensor.resolve(tracer)?, tracer.value(values.handle)?);
            let index = tracer.element_indices(&index)?;
            tracer.scatter(tensor, &index, values)
        });
    }

    /// Stores `tile`, which has the tensor's rank, at an index that counts tiles of its shape.
    #[track_caller]
    pub fn store_tile(&mut self, index: impl Indices, tile: Tile<T>) {
        let (index, shape) = (index.list(), tile.dims());
        attempt(|tracer| {
            let (tensor, tile) = (self.tensor.resolve(tracer)?, tracer.value(tile.handle)?);
            let index = tracer.elements_of_tile(tensor, &shape, (&index, Unit::Tiles))?;
            tracer.scatter(tensor, &index, tile)
        });
    }
}

macro_rules! updates {
    ($($kind:ident { $($(#[$doc:meta])* $method:ident $mode:ident;)* })*) => {$(
        impl<T: $kind> Accumulator<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(&mut self, index: impl Indices, values: impl Operand<T>) {
                _ = self.update(AtomicMode::$mode, index, values);
            }
        )*}
    )*};
}

updates! {
    Number {
        /// Adds each of `values` to the element that `index` names.
        ///
        /// Floats are added in any order, so the last bits differ between runs, and `f32` flushes
        /// subnormals to zero.
        #[doc(alias = "atomic_add", alias = "atomicAdd", alias = "scatter_add")]
        add Add;
        /// Raises each element that `index` names to its value. Floats must be `f32` or `f64`. A
        /// value that is NaN is skipped, and an element that starts as NaN may stay so.
        #[doc(alias = "atomicMax")]
        max Max;
        /// Like [`max`](Self::max), but it lowers each element.
        #[doc(alias = "atomicMin")]
        min Min;
    }
    Int {
        /// Applies `&=` to each element that `index` names.
        and And;
        /// Applies `|=` to each element that `index` names.
        or Or;
        /// Applies `^=` to each element that `index` names.
        xor Xor;
    }
}

impl<T: Number> Accumulator<T> {
    /// Adds `tile`, which has the tensor's rank, at an index that counts tiles of its shape.
    #[track_caller]
    pub fn add_tile(&mut self, index: impl Indices, tile: Tile<T>) {
        let (index, shape) = (index.list(), tile.dims());
        attempt(|tracer| {
            let (tensor, tile) = (self.tensor.resolve(tracer)?, tracer.value(tile.handle)?);
            let index = tracer.elements_of_tile(tensor, &shape, (&index, Unit::Tiles))?;
            tracer.update(tensor, &index, (AtomicMode::Add, Num::of::<T>()), tile)
        });
    }

    /// Like [`add`](Self::add), and gives what each element held just before, or zero outside the
    /// tensor. Blocks can use that to reserve slots, which they get in any order.
    #[track_caller]
    pub fn fetch_add(&mut self, index: impl Indices, values: impl Operand<T>) -> Tile<T> {
        let (before, is_inside) = self.update(AtomicMode::Add, index, values);
        is_inside.select(before, T::default())
    }

    /// Gives the old values, and where they are defined.
    #[track_caller]
    fn update(
        &mut self,
        mode: AtomicMode,
        index: impl Indices,
        values: impl Operand<T>,
    ) -> (Tile<T>, Tile<bool>) {
        let (index, values) = (index.list(), values.into_tile());
        let results = attempt(|tracer| {
            let (tensor, values) = (self.tensor.resolve(tracer)?, tracer.value(values.handle)?);
            let index = tracer.element_indices(&index)?;
            let results = tracer.update(tensor, &index, (mode, Num::of::<T>()), values)?;
            Ok(results.map(|value| tracer.handle(Some(value))))
        });
        let [before, mask] = results.unwrap_or([crate::stage::refused(); 2]);
        (Tile::new(before), Tile::new(mask))
    }
}

impl Tracer {
    fn scatter(&mut self, tensor: usize, index: &[Typed], values: Value) -> Traced<()> {
        let (pointer, mask) = self.locate_elements(tensor, index, values)?;
        let op = Op::StorePtrTko {
            order: MemoryOrder::Relaxed,
            scope: Some(MemoryScope::Device),
            hints: None,
            pointer,
            tile: self.expand_like(values, pointer),
            mask: Some(mask),
            token: Some(self.memory.tokens[tensor]),
        };
        self.memory.tokens[tensor] = self.emit(op, Type::Token);
        Ok(())
    }

    /// Gives the old values, and the mask. `mode` is that of a signed integer.
    fn update(
        &mut self,
        tensor: usize,
        index: &[Typed],
        (mode, num): (AtomicMode, Num),
        values: Value,
    ) -> Traced<[Value; 2]> {
        let (pointer, mask) = self.locate_elements(tensor, index, values)?;
        let values = self.expand_like(values, pointer);
        let mode = match (mode, num.ty.is_float(), num.signed) {
            (AtomicMode::Add, true, _) => AtomicMode::AddF,
            _ if num.ty.bits() < 32 => return Err(KernelError::NoAtomic { element: num.ty }.into()),
            (_, true, _) => {
                self.update_extreme(tensor, (mode, num), [pointer, values, mask]);
                return Ok([values, mask]);
            }
            (AtomicMode::Max, _, false) => AtomicMode::UMax,
            (AtomicMode::Min, _, false) => AtomicMode::UMin,
            _ => mode,
        };
        Ok([self.atomic(tensor, mode, [pointer, values, mask]), mask])
    }

    /// GPUs have no atomic maximum of floats. But a positive float's bits compare as a signed integer
    /// does, and a negative float's compare in reverse as an unsigned one does.
    fn update_extreme(
        &mut self,
        tensor: usize,
        (mode, num): (AtomicMode, Num),
        operands: [Value; 3],
    ) {
        let [pointer, values, mask] = operands;
        let int = if num.ty == ScalarType::F32 { Num::I32 } else { Num::I64 };
        let ty = Type::tile(ElementType::pointer(int.ty), self.shape(pointer));
        let pointer = self.emit(Op::PtrToPtr { source: pointer }, ty);
        let bits = self.compute(num, Arithmetic::Bitcast(values, int));
        let is_number = self.compare(Comparison::Equal, num, values, values);
        let (mask, zero) = (self.and(Some(mask), is_number), self.constant_like(bits, 0));
        let reversed = if mode == AtomicMode::Max { AtomicMode::UMin } else { AtomicMode::UMax };
        for (mode, sign) in
            [(mode, Comparison::GreaterThanOrEqual), (reversed, Comparison::LessThan)]
        {
            let has_sign = self.compare(sign, int, bits, zero);
            let mask = self.and(Some(mask), has_sign);
            self.atomic(tensor, mode, [pointer, bits, mask]);
        }
    }

    /// Updates have no order, so the tensor's token stays as it is.
    fn atomic(&mut self, tensor: usize, mode: AtomicMode, operands: [Value; 3]) -> Value {
        let ([pointer, tile, mask], token) = (operands, Some(self.memory.tokens[tensor]));
        let (order, scope, mask) = (MemoryOrder::Relaxed, MemoryScope::Device, Some(mask));
        let types = [self.tile_ir().type_of(tile), self.tile_ir().intern(Type::Token)];
        self.push(Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token }, &types)[0]
    }
}
