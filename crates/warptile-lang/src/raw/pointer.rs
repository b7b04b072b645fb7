//! Tiles of pointers.

use warptile_tile_ir::{AtomicMode, Op, PointerClass, PointerType, Predicate, Type, Value};

use super::access::{reading, writing};
use super::{Access, Token, handle};
use crate::element::Num;
use crate::stage::{Handle, Traced, Tracer};
use crate::{Element, Index, Operand, Tile};

handle! {
    /// A tile of pointers to `T` in global memory. Making one is safe; using it is not.
    ///
    /// A pointer is **valid** if it is aligned, and points into a tensor of this launch, a global, or
    /// an allocation whose block has not ended. To be written through, it must not point into a
    /// `View`, a constant global, or another block's part of an `OutTile`.
    Ptr<T>
}

/// Room for `count` elements, which only this tile block may use. It lasts until the end of the
/// enclosing device `if`, loop pass or kernel, and starts uninitialised. It needs Tile IR 13.3.
///
/// It comes from the device's heap, and the kernel traps if that is exhausted. tileiras 13.4 gets
/// it wrong in a `for`, for `tf32`, and beside a scan or a reduction.
#[track_caller]
pub fn alloca<T: Element>(count: usize, alignment: usize) -> Ptr<T> {
    Ptr::emit(|_| Ok(Op::Alloca { global: false, count, alignment }))
}

/// Like [`alloca`], but other tile blocks may use it too.
#[track_caller]
pub fn alloca_global<T: Element>(count: usize, alignment: usize) -> Ptr<T> {
    Ptr::emit(|_| Ok(Op::Alloca { global: true, count, alignment }))
}

impl Tracer {
    pub(super) fn class_of(&self, pointer: Value) -> Option<PointerClass> {
        match self.element_type(pointer) {
            warptile_tile_ir::ElementType::Pointer(pointer) => pointer.class,
            _ => None,
        }
    }
}

impl<T: Element> Ptr<T> {
    /// Records an operation that gives one pointer.
    #[track_caller]
    pub(super) fn emit(op: impl FnOnce(&mut Tracer) -> Traced<Op>) -> Self {
        let ty = Type::scalar(PointerType::new(T::TYPE, None));
        Ptr::record(|tracer| op(tracer).map(|op| tracer.emit(op, ty)))
    }

    #[track_caller]
    fn retyped<U: Element>(
        self,
        class: impl FnOnce(Option<PointerClass>) -> Option<PointerClass>,
    ) -> Ptr<U> {
        Ptr::record(|tracer| {
            let source = tracer.value(self.handle)?;
            let pointer = PointerType::new(U::TYPE, class(tracer.class_of(source)));
            Ok(tracer.emit(Op::PtrToPtr { source }, Type::tile(pointer, tracer.shape(source))))
        })
    }

    /// The same addresses, as pointers to `U`.
    #[track_caller]
    pub fn cast<U: Element>(self) -> Ptr<U> {
        self.retyped(|class| class)
    }

    /// The same addresses, classified as pointing into memory of `class`. `Default` needs Tile IR
    /// 13.4, and the others 13.5.
    ///
    /// # Safety
    /// The memory must be of that class.
    #[track_caller]
    pub unsafe fn classified(self, class: PointerClass) -> Self {
        self.retyped(|_| Some(class))
    }

    /// Pointers with these addresses.
    #[track_caller]
    pub fn from_addr(addresses: Tile<u64>) -> Self {
        Ptr::record(|tracer| {
            let source = tracer.value(addresses.handle)?;
            let ty = Type::tile(PointerType::new(T::TYPE, None), tracer.shape(source));
            Ok(tracer.emit(Op::IntToPtr { source }, ty))
        })
    }

    /// The addresses.
    #[track_caller]
    pub fn addr(self) -> Tile<u64> {
        Tile::record(|tracer| {
            tracer
                .value(self.handle)
                .map(|source| tracer.retype(Op::PtrToInt { source }, source, Num::U64))
        })
    }

    /// Each pointer moved by `elements`. The two shapes broadcast, so one pointer and a tile of
    /// offsets give a tile of pointers.
    #[track_caller]
    pub fn offset<I: Index>(self, elements: I) -> Self {
        let (elements, num) = (elements.into_index(), Num::of::<I::Int>());
        Ptr::record(|tracer| {
            let [pointer, offset] = tracer.unify([self.handle, elements.handle])?;
            // Tile IR reads every offset as signed.
            let offset = if num.signed { offset } else { tracer.convert(offset, num, Num::I64) };
            Ok(tracer.emit_like(Op::Offset { pointer, offset }, pointer))
        })
    }

    /// The pointers, with a promise that the assembler may optimise on.
    ///
    /// # Safety
    /// `predicate` must hold of every address, in bytes, each time that this runs.
    #[track_caller]
    pub unsafe fn assume(self, predicate: Predicate) -> Self {
        Ptr::record(|tracer| {
            tracer
                .value(self.handle)
                .map(|source| tracer.emit_like(Op::Assume { predicate, source }, source))
        })
    }

    /// The pointers, the operands broadcast to their shape, the mask, and the type that they load.
    fn operands<const N: usize>(
        self,
        tracer: &mut Tracer,
        tiles: [Handle; N],
        access: &mut Access,
    ) -> Traced<(Value, [Value; N], Option<Value>, Type)> {
        let pointer = tracer.value(self.handle)?;
        let shape = tracer.shape(pointer).to_vec();
        let mut values = [pointer; N];
        for (value, tile) in values.iter_mut().zip(tiles) {
            let own = tracer.value(tile)?;
            *value = tracer.broadcast("an access through pointers", own, &shape)?;
        }
        Ok((pointer, values, access.take_mask(tracer, &shape)?, Type::tile(T::TYPE, shape)))
    }

    /// Loads through each pointer. Where the access's mask is false, it gives `otherwise`.
    ///
    /// # Safety
    /// Each pointer that is not masked off must be [valid](Ptr), and point at an initialised element.
    /// The load must not [race](super#memory-order) with a write.
    #[track_caller]
    pub unsafe fn load(self, otherwise: impl Operand<T>, mut access: Access) -> (Tile<T>, Token) {
        let otherwise = otherwise.into_tile();
        reading(|tracer| {
            let (pointer, [padding], mask, ty) =
                self.operands(tracer, [otherwise.handle], &mut access)?;
            let ((order, scope), hints) = (access.take_order(), access.take_hints(tracer, false)?);
            let (padding, token) = (mask.and(Some(padding)), access.finish(tracer)?);
            Ok((Op::LoadPtrTko { order, scope, hints, pointer, mask, padding, token }, ty))
        })
    }

    /// Stores `tile` through the pointers.
    ///
    /// # Safety
    /// Each pointer that is not masked off must be [valid](Ptr) for writing. The store must not
    /// [race](super#memory-order) with another access, nor may two of the pointers be equal.
    #[track_caller]
    pub unsafe fn store(self, tile: impl Operand<T>, mut access: Access) -> Token {
        let tile = tile.into_tile();
        writing(|tracer| {
            let (pointer, [tile], mask, _) = self.operands(tracer, [tile.handle], &mut access)?;
            let ((order, scope), hints) = (access.take_order(), access.take_hints(tracer, false)?);
            Ok(Op::StorePtrTko {
                order,
                scope,
                hints,
                pointer,
                tile,
                mask,
                token: access.finish(tracer)?,
            })
        })
    }

    /// Combines `tile` with memory atomically, and gives the old values. Those that are masked off
    /// are undefined.
    ///
    /// # Safety
    /// Each pointer that is not masked off must be [valid](Ptr) for writing, and point at an
    /// initialised element. Any concurrent access to it must be atomic, in a scope that holds both.
    #[track_caller]
    pub unsafe fn atomic_rmw(
        self,
        mode: AtomicMode,
        tile: impl Operand<T>,
        mut access: Access,
    ) -> (Tile<T>, Token) {
        let tile = tile.into_tile();
        reading(|tracer| {
            let (pointer, [tile], mask, ty) = self.operands(tracer, [tile.handle], &mut access)?;
            let ((order, scope), token) = (access.take_atomic_order(), access.finish(tracer)?);
            Ok((Op::AtomicRmwTko { order, scope, mode, pointer, tile, mask, token }, ty))
        })
    }

    /// Atomically stores `new` where memory holds the bits of `expected`, and gives the old values.
    ///
    /// # Safety
    /// As for [`atomic_rmw`](Self::atomic_rmw).
    #[track_caller]
    pub unsafe fn atomic_cas(
        self,
        expected: impl Operand<T>,
        new: impl Operand<T>,
        mut access: Access,
    ) -> (Tile<T>, Token) {
        let tiles = [expected.into_tile().handle, new.into_tile().handle];
        reading(|tracer| {
            let (pointer, [expected, new], mask, ty) = self.operands(tracer, tiles, &mut access)?;
            let ((order, scope), token) = (access.take_atomic_order(), access.finish(tracer)?);
            Ok((Op::AtomicCasTko { order, scope, pointer, expected, new, mask, token }, ty))
        })
    }
}
