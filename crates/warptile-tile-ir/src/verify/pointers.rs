//! Type rules for pointers, and for the accesses through them.

use super::{Fault, Site, Verdict, one_of, option};
use crate::MemoryOrder::{AcqRel, Acquire, Relaxed, Release};
use crate::ScalarType::{BF16, F16, F32, F64, I1, I32, I64};
use crate::{AtomicMode, ElementType, Op, ScalarType, Type, Value};

impl<'a> Site<'a> {
    pub(super) fn pointers(self) -> Verdict {
        let results = self.inst.results;
        match self.inst.op {
            Op::Alloca { count, alignment, .. } => {
                let (pointee, shape) = self.addresses(results.at(0))?;
                self.need(shape.is_empty(), "one pointer as its result")?;
                option(i64::try_from(count).is_ok(), "count", "less than 2^63")?;
                let aligns = alignment.is_power_of_two() && alignment >= pointee.bytes();
                option(aligns, "alignment", "a power of two, and no less than an element's size")
            }
            Op::GetGlobal { ref name } => {
                let place = self.verifier.names.number_of(&&**name);
                let Some(global) = place.and_then(|place| self.verifier.globals.get(place)) else {
                    return Err(Fault::UnknownGlobal(name.to_string()).into());
                };
                let held = self.verifier.module.types.get(global.ty.index());
                let held = held.and_then(Type::as_tile).and_then(|tile| tile.scalar());
                let (pointee, shape) = self.addresses(results.at(0))?;
                let fits = shape.is_empty() && held.is_none_or(|held| held == pointee);
                self.need(fits, "one pointer to the global's element type")
            }
            Op::Offset { pointer, offset } => {
                let ((_, shape), (ty, offsets)) = (self.addresses(pointer)?, self.numbers(offset)?);
                let fits = !ty.is_float()
                    && shape == offsets
                    && self.ty(pointer) == self.ty(results.at(0));
                self.need(
                    fits,
                    "pointers and integers of one shape, and a result like the pointers",
                )
            }
            Op::IntToPtr { source } => self.addresses_as_numbers(results.at(0), source),
            Op::PtrToInt { source } => self.addresses_as_numbers(source, results.at(0)),
            Op::PtrToPtr { source } => {
                let same = self.addresses(source)?.1 == self.addresses(results.at(0))?.1;
                self.need(same, "a result of the operand's shape")
            }
            Op::LoadPtrTko { order, scope, pointer, mask, padding, token, .. } => {
                super::memory::ordering(order, scope, Acquire)?;
                self.through(pointer, mask, &[Some(results.at(0)), padding], token).map(drop)
            }
            Op::StorePtrTko { order, scope, pointer, tile, mask, token, .. } => {
                super::memory::ordering(order, scope, Release)?;
                self.through(pointer, mask, &[Some(tile)], token).map(drop)
            }
            Op::AtomicCasTko { order, pointer, expected, new, mask, token, .. } => {
                one_of("order", order, &[Relaxed, Acquire, Release, AcqRel])?;
                let ty = self.through(
                    pointer,
                    mask,
                    &[Some(expected), Some(new), Some(results.at(0))],
                    token,
                )?;
                self.atomic(AtomicMode::Exchange, ty)
            }
            Op::AtomicRmwTko { order, mode, pointer, tile, mask, token, .. } => {
                one_of("order", order, &[Relaxed, Acquire, Release, AcqRel])?;
                self.atomic(
                    mode,
                    self.through(pointer, mask, &[Some(tile), Some(results.at(0))], token)?,
                )
            }
            _ => Ok(()),
        }
    }

    pub(super) fn atomic(self, mode: AtomicMode, ty: ScalarType) -> Verdict {
        match mode {
            AtomicMode::AddF => {
                self.need([F16, BF16, F32, F64].contains(&ty), "f16, bf16, f32 or f64")
            }
            AtomicMode::Exchange => {
                self.need([I32, I64, F32, F64].contains(&ty), "i32, i64, f32 or f64")
            }
            _ => self.need([I32, I64].contains(&ty), "i32 or i64"),
        }
    }

    /// The pointee and shape of a tile of pointers.
    fn addresses(self, value: Value) -> Verdict<(ScalarType, &'a [usize])> {
        let tile = self.tile(value)?;
        match tile.element {
            ElementType::Pointer(pointer) => Ok((pointer.pointee, &tile.shape)),
            ElementType::Scalar(_) => Err(self.mismatch("pointers")),
        }
    }

    fn addresses_as_numbers(self, pointers: Value, numbers: Value) -> Verdict {
        let expected = (I64, self.addresses(pointers)?.1);
        self.need(self.numbers(numbers)? == expected, "pointers and i64 of one shape")
    }

    /// Checks an access that moves `tiles` and ends in a token, and gives its type of element.
    fn through(
        self,
        pointer: Value,
        mask: Option<Value>,
        tiles: &[Option<Value>],
        token: Option<Value>,
    ) -> Verdict<ScalarType> {
        let (pointee, shape) = self.addresses(pointer)?;
        let is_multicast = matches!(self.tile(pointer)?.element, ElementType::Pointer(to) if to.class == Some(crate::PointerClass::Multicast));
        self.need(!is_multicast, "pointers that are not multicast")?;
        for tile in tiles.iter().copied().flatten() {
            self.need(
                self.numbers(tile)? == (pointee, shape),
                "tiles of the pointers' shape and pointee",
            )?;
        }
        if let Some(mask) = mask {
            self.need(self.numbers(mask)? == (I1, shape), "an i1 mask of the pointers' shape")?;
        }
        self.tokens(&[token, self.inst.results.iter().last()]).map(|()| pointee)
    }
}
