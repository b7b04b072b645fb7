//! Strided views of memory.

use warptile_tile_ir::{Op, TensorViewType, Type, Value};

use super::{Ptr, handle};
use crate::element::Num;
use crate::stage::{Handle, Traced, Tracer};
use crate::tile::AnyIndex;
use crate::{Element, KernelError, Scalar, Tile};

/// A size or a stride, in elements: a host `usize`, which is compiled in, or a device integer.
#[derive(Clone, Copy)]
pub struct Extent(Result<u64, (Handle, Num)>);

impl From<usize> for Extent {
    fn from(fixed: usize) -> Extent {
        Extent(Ok(fixed as u64))
    }
}

impl<I: crate::Int> From<Scalar<I>> for Extent {
    fn from(dynamic: Scalar<I>) -> Extent {
        Extent(Err((dynamic.handle, Num::of::<I>())))
    }
}

handle! {
    /// A strided array of any rank in global memory. Device control flow cannot change which.
    TensorView<T>
}

impl<T: Element> TensorView<T> {
    /// A view of the memory at `base`, which is one pointer.
    ///
    /// # Safety
    /// Every size and stride must be positive, and the last element's offset must fit an `i64`.
    #[track_caller]
    pub unsafe fn new(base: Ptr<T>, shape: &[Extent], strides: &[Extent]) -> Self {
        TensorView::record(|tracer| {
            let base = tracer.single(base.handle, "the base of a view")?;
            let fixed = |extents: &[Extent]| extents.iter().map(|extent| extent.0.ok()).collect();
            let mut ty = TensorViewType::new(T::TYPE, fixed(shape), fixed(strides));
            ty.class = tracer.class_of(base);
            let dynamic = shape.iter().chain(strides).filter_map(|extent| extent.0.err());
            let mut values = tracer.of_one_type(
                &dynamic.map(|(handle, num)| AnyIndex(handle, num)).collect::<Vec<_>>(),
                None,
            )?;
            let strides = values.split_off(ty.shape.iter().filter(|size| size.is_none()).count());
            Ok(tracer.emit(
                Op::MakeTensorView { base, shape: values.into(), strides: strides.into() },
                Type::TensorView(ty),
            ))
        })
    }

    /// The length of `axis`.
    #[track_caller]
    pub fn size(self, axis: usize) -> Scalar<i64> {
        Tile::record(|tracer| {
            let (source, ty) = self.resolve(tracer)?;
            tracer.one_of_shape(Op::GetTensorShape { source }, ty.shape.len(), axis)
        })
    }

    pub(super) fn resolve(self, tracer: &mut Tracer) -> Traced<(Value, TensorViewType)> {
        let value = tracer.value(self.handle)?;
        let ir = tracer.tile_ir();
        match ir.ty(ir.type_of(value)) {
            Type::TensorView(ty) => Ok((value, ty.clone())),
            _ => unreachable!("only tensor views get this handle"),
        }
    }
}

impl Tracer {
    /// `integers` as `i32`s if they all fit one, and otherwise as `i64`s. All but `tile` are scalars.
    pub(super) fn of_one_type(
        &mut self,
        integers: &[AnyIndex],
        tile: Option<usize>,
    ) -> Traced<Vec<Value>> {
        let is_narrow =
            integers.iter().all(|AnyIndex(_, num)| *num == Num::I32 || num.ty.bits() < 32);
        let values = integers.iter().enumerate().map(|(at, AnyIndex(handle, num))| {
            let value = if tile == Some(at) {
                self.value(*handle)
            } else {
                self.single(*handle, "an index, size or stride")
            }?;
            Ok(self.convert(value, *num, if is_narrow { Num::I32 } else { Num::I64 }))
        });
        values.collect()
    }

    /// One result of an operation that gives a number for each of `rank` axes.
    pub(super) fn one_of_shape(&mut self, op: Op, rank: usize, axis: usize) -> Traced {
        let ty = self.tile_ir().intern(Type::scalar(Num::I64.ty));
        self.push(op, &vec![ty; rank])
            .get(axis)
            .copied()
            .ok_or(KernelError::Axis { axis, rank }.into())
    }
}
