//! Tensors, and copying them to and from the host.

mod copy;
#[cfg(feature = "cudarc")]
mod cudarc;
#[cfg(feature = "dlpack")]
mod dlpack;
mod error;
mod fill;
mod interop;
mod print;
mod storage;
mod views;

use std::marker::PhantomData;
use std::sync::Arc;

#[cfg(feature = "dlpack")]
pub use dlpack::{Borrowed, DlDevice, DlPack};
pub use error::TensorError;
use error::refuse;
use smallvec::SmallVec;
pub(crate) use storage::{Contents, Place, Storage, host_bytes};
use warptile_lang::__private::Arguments;
use warptile_lang::executor::TensorArg;

use crate::raw::Memory;
use crate::{
    Accumulator, Argument, Boxes, Device, Element, Partition, Result, Scatter, Shape, View,
};

/// A strided array of any rank in a device's memory.
///
/// Clones, slices and transposes are views: they share the memory, which is freed after the last of
/// them and after the kernels that use it.
pub struct Tensor<T> {
    /// It lies within its storage, no stride is negative, and its owner is a [`Place`].
    view: Arc<TensorArg>,
    element: PhantomData<T>,
}

/// The number of elements, if the sizes that are not zero have a product that fits.
fn count(shape: &[usize]) -> Option<usize> {
    let product =
        shape.iter().try_fold(1usize, |product, size| product.checked_mul((*size).max(1)));
    product
        .filter(|product| isize::try_from(*product).is_ok())
        .map(|product| if shape.contains(&0) { 0 } else { product })
}

/// The elements from a view's first to its last.
pub(crate) fn extent(shape: &[usize], strides: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape.iter().zip(strides).try_fold(1usize, |extent, (size, stride)| {
        extent.checked_add((size - 1).checked_mul(*stride)?)
    })
}

/// How far each element of a view is from its first, in row-major order.
pub(crate) fn offsets(shape: &[usize], strides: &[usize]) -> impl Iterator<Item = usize> {
    let (mut index, mut next) = (vec![0; shape.len()], 0);
    (0..shape.iter().product::<usize>()).map(move |_| {
        let offset = next;
        for axis in (0..shape.len()).rev() {
            if index[axis] + 1 < shape[axis] {
                (index[axis], next) = (index[axis] + 1, next + strides[axis]);
                break;
            }
            (index[axis], next) = (0, next - index[axis] * strides[axis]);
        }
        offset
    })
}

/// The bits of the element at `offset`, among elements of `size` bytes.
#[inline]
pub(crate) fn raw_element(bytes: &[u8], size: usize, offset: usize) -> u64 {
    let mut raw = [0; 8];
    raw[..size].copy_from_slice(&bytes[offset * size..][..size]);
    u64::from_le_bytes(raw)
}

/// A number for each axis.
type PerAxis = SmallVec<[usize; 4]>;

fn row_major(shape: &[usize]) -> PerAxis {
    let mut strides = PerAxis::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1));
    }
    strides
}

impl<T: Element> Tensor<T> {
    #[track_caller]
    pub(crate) fn allocate(device: &Device, shape: &[usize], contents: Contents) -> Result<Self> {
        let Some(bytes) = count(shape).and_then(|count| count.checked_mul(size_of::<T>())) else {
            return refuse(TensorError::TooLarge { shape: shape.to_vec() });
        };
        Self::new(Storage::new(device, bytes, contents)?, shape, &row_major(shape), 0)
    }

    /// The only way to make a tensor. `offset` counts elements. Launches are sound because of its checks.
    #[track_caller]
    fn new(
        storage: Arc<Storage>,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
    ) -> Result<Self> {
        if shape.len() != strides.len() || strides.iter().any(|stride| stride.cast_signed() < 0) {
            return refuse(TensorError::Strides { shape: shape.into(), strides: strides.into() });
        }
        // An axis of one element repeats nothing, so it does not count as broadcast.
        let mut steps = row_major(shape);
        for ((step, size), given) in steps.iter_mut().zip(shape).zip(strides) {
            *step = if *given == 0 && *size <= 1 { *step } else { *given };
        }
        let offset = match count(shape) {
            None => return refuse(TensorError::TooLarge { shape: shape.into() }),
            Some(0) => 0,
            Some(_) => offset,
        };
        let available = (storage.bytes / size_of::<T>()).saturating_sub(offset);
        if extent(shape, &steps).is_none_or(|extent| extent > available) {
            let (shape, strides) = (shape.into(), steps.into_vec());
            return refuse(TensorError::OutOfBounds { shape, strides, available });
        }
        let place = Box::new(Place { storage, offset: offset * size_of::<T>() });
        let view = TensorArg::new(T::TYPE, (shape, &steps), place.for_launch(), place);
        Ok(Tensor { view: Arc::new(view), element: PhantomData })
    }

    fn place(&self) -> &Place {
        Place::of(&self.view)
    }

    /// Whether the two share memory. Views that only interleave, such as two bands of columns, do not.
    pub fn overlaps<U: Element>(&self, other: &Tensor<U>) -> bool {
        self.view.overlaps(&other.view)
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.view.shape()
    }

    /// The step between neighbours along each axis, in elements.
    pub fn strides(&self) -> &[usize] {
        self.view.strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether any axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Whether the elements are in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut axes = self.shape().iter().zip(self.strides()).zip(row_major(self.shape()));
        self.is_empty() || axes.all(|((size, stride), dense)| *size == 1 || *stride == dense)
    }

    /// The device whose memory it is in.
    pub fn device(&self) -> &Device {
        &self.place().storage.device
    }

    /// The tensor as a kernel's output, cut into tiles of shape `tile`. Each gets one block.
    #[track_caller]
    #[inline]
    pub fn partition(&mut self, tile: impl Shape) -> Partition<T> {
        Partition::new(self.view.clone(), tile.as_ref())
    }

    /// The tensor as a thread-level kernel's tensor map, whose boxes have `shape`.
    #[track_caller]
    pub fn boxes(&self, shape: impl AsRef<[usize]>) -> Boxes<T> {
        Boxes::new(self.view.clone(), shape.as_ref(), false)
    }

    /// The same, for a kernel that stores boxes.
    #[track_caller]
    pub fn boxes_mut(&mut self, shape: impl AsRef<[usize]>) -> Boxes<T> {
        Boxes::new(self.view.clone(), shape.as_ref(), true)
    }

    /// The elements in row-major order. It waits for the kernels that were launched before.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut bytes = host_bytes(self.spanned_bytes())?;
        self.place().storage.read(self.place().offset, &mut bytes)?;
        self.gather(&bytes)
    }

    /// [`to_vec`](Self::to_vec) for async code. The copy is queued now, and owns the memory that it
    /// writes to, so the future may be dropped or forgotten.
    #[track_caller]
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let (tensor, Place { storage, offset }) = (self.clone(), self.place());
        let on_gpu = storage.buffer().zip(self.device().staging());
        let queued = on_gpu.ok_or_else(|| self.to_vec()).map(|(buffer, staging)| {
            self.device().require_live("a copy to the host")?;
            let bytes = staging.take(buffer.stream().context(), self.spanned_bytes())?;
            Ok::<_, crate::Error>(buffer.stream().read_async(buffer, *offset, bytes))
        });
        async move {
            let bytes = match queued {
                Ok(copy) => copy?.await?,
                Err(on_host) => return on_host,
            };
            let elements = tensor.gather(&bytes);
            if let Some(staging) = tensor.device().staging() {
                staging.give_back(bytes);
            }
            elements
        }
    }

    /// The bytes from its first element to the end of its last.
    fn spanned_bytes(&self) -> usize {
        extent(self.shape(), self.strides()).unwrap_or(0) * size_of::<T>()
    }

    /// Picks its elements out of a copy of the bytes that it spans.
    #[track_caller]
    fn gather(&self, bytes: &[u8]) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        if elements.try_reserve_exact(self.len()).is_err() {
            return refuse(TensorError::OutOfMemory {
                bytes: self.len().saturating_mul(size_of::<T>()),
            });
        }
        let element = |offset| T::from_raw(raw_element(bytes, size_of::<T>(), offset));
        elements.extend(offsets(self.shape(), self.strides()).map(element));
        Ok(elements)
    }

    /// Overwrites this view with `elements`, which are in row-major order.
    #[track_caller]
    pub fn copy_from(&mut self, elements: &[T]) -> Result<()> {
        if elements.len() != self.len() {
            return refuse(TensorError::Length {
                given: elements.len(),
                shape: self.shape().to_vec(),
            });
        }
        if !self.is_contiguous() {
            return self.assign(&self.device().tensor(self.shape(), elements)?);
        }
        self.place().storage.write(self.place().offset, bytemuck::cast_slice(elements))
    }

    #[cfg(feature = "cudarc")]
    #[track_caller]
    fn require_contiguous(&self, operation: &'static str) -> Result<()> {
        if self.is_contiguous() {
            return Ok(());
        }
        refuse(TensorError::NotContiguous {
            operation,
            shape: self.shape().to_vec(),
            strides: self.strides().to_vec(),
        })
    }
}

impl<T> Clone for Tensor<T> {
    fn clone(&self) -> Self {
        Tensor { view: self.view.clone(), element: PhantomData }
    }
}

impl<T: Element> Argument<View<T>> for &Tensor<T> {
    #[inline]
    fn bind(self, args: &mut Arguments) -> View<T> {
        args.input(self.view.clone())
    }
}

impl<T: Element> Argument<Memory<T>> for &mut Tensor<T> {
    #[inline]
    fn bind(self, args: &mut Arguments) -> Memory<T> {
        args.raw(self.view.clone())
    }
}

impl<T: Element> Argument<Accumulator<T>> for &mut Tensor<T> {
    #[inline]
    fn bind(self, args: &mut Arguments) -> Accumulator<T> {
        args.accumulator(self.view.clone())
    }
}

impl<T: Element> Argument<Scatter<T>> for &mut Tensor<T> {
    #[inline]
    fn bind(self, args: &mut Arguments) -> Scatter<T> {
        args.scatter(self.view.clone())
    }
}
