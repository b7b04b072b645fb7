//! Taking in or borrowing another library's tensors.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use warptile_driver::{Access, Buffer, Error as DriverError, Loan};

use super::{DlDevice, DlPack, Layout, mismatch};
use crate::tensor::{Storage, host_bytes, offsets};
use crate::{Device, Element, Result, Tensor};

/// The borrowing of a [`DlPack`], which ends when this is dropped. That never waits for the GPU.
///
/// On a GPU, a view or a graph that is left over then refuses further use. On the interpreter,
/// the elements of a tensor that was borrowed for writing are then copied back.
#[must_use = "the borrow ends when this is dropped"]
pub struct Borrowed<'a> {
    _loan: Option<Loan>,
    written: Option<Box<HostCopy>>,
    tensor: PhantomData<&'a DlPack>,
}

struct HostCopy {
    storage: Arc<Storage>,
    original: Layout,
    element_bytes: usize,
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let Some(HostCopy { storage, original, element_bytes }) = self.written.as_deref() else {
            return;
        };
        let copy = storage.host();
        // The gaps between its elements may belong to other tensors.
        for at in offsets(&original.shape, &original.strides).map(|at| at * element_bytes) {
            let element = &copy[at..][..*element_bytes];
            // SAFETY: The element is in the producer's writable memory, which the borrow keeps alive.
            unsafe { original.start.add(at).copy_from(element.as_ptr(), element.len()) };
        }
    }
}

impl<T: Element> Tensor<T> {
    /// Takes in another library's tensor, which must be of `T`s on `device`'s GPU. It is given back
    /// after the last view of it is dropped, which waits for the work that uses it.
    /// [`borrow_dlpack`](Self::borrow_dlpack) does not wait.
    #[track_caller]
    pub fn from_dlpack(device: &Device, tensor: DlPack) -> Result<Self> {
        let mut layout = Layout::default();
        Self::require_fit(device, &tensor)?;
        tensor.read_layout(&mut layout)?;
        let Layout { shape, strides, start, bytes } = layout;
        let Some(stream) = device.stream() else {
            return mismatch("host memory can only be borrowed, with `borrow_dlpack`".to_owned());
        };
        if let Some(lent) = tensor.lent() {
            let offset = lent.offset / size_of::<T>();
            return Self::over(device, lent.buffer.clone(), &shape, &strides, offset);
        }
        let allowed = if tensor.is_read_only() { Access::Read } else { Access::Write };
        // SAFETY: Whoever made `tensor` vouched for its memory and for the order of its work.
        let buffer =
            unsafe { Buffer::from_raw(stream, start.addr() as u64, bytes, allowed, tensor) }?;
        Self::over(device, buffer, &shape, &strides, 0)
    }

    /// Borrows another library's tensor of `T`s, for work that does up to `allowed` to it. It must be on
    /// `device`'s GPU, or for the interpreter on the host, from where it is copied.
    ///
    /// # Safety
    ///
    /// The borrow is dropped, and not forgotten. The producer's later work on the memory, with its
    /// release, follows what `device`'s stream holds by then, as it does if that is the producer's own.
    #[track_caller]
    pub unsafe fn borrow_dlpack<'a>(
        device: &Device,
        tensor: &'a DlPack,
        allowed: Access,
    ) -> Result<(Self, Borrowed<'a>)> {
        let mut layout = Layout::default();
        Self::require_fit(device, tensor)?;
        tensor.read_layout(&mut layout)?;
        if allowed == Access::Write && tensor.is_read_only() {
            return Err(DriverError::ReadOnly.into());
        }
        let borrowed = |_loan, written| Borrowed { _loan, written, tensor: PhantomData };
        if let Some(stream) = device.stream() {
            let Layout { ref shape, ref strides, start, bytes } = layout;
            // SAFETY: Whoever made `tensor` vouched for its memory and for its earlier work, and the
            // caller vouches for what comes later.
            let loan = unsafe { Loan::new(stream, start.addr() as u64, bytes, allowed) }?;
            let view = Self::over(device, loan.buffer().clone(), shape, strides, 0)?;
            return Ok((view, borrowed(Some(loan), None)));
        }
        let mut copy = host_bytes(layout.bytes)?;
        // SAFETY: Whoever made `tensor` vouched for these bytes, and the copy is as long.
        unsafe { ptr::copy_nonoverlapping(layout.start, copy.as_mut_ptr(), layout.bytes) };
        let storage = Storage::on_host(device, copy, allowed == Access::Read);
        let view = Self::new(storage.clone(), &layout.shape, &layout.strides, 0)?;
        let copy = HostCopy { storage, original: layout, element_bytes: size_of::<T>() };
        Ok((view, borrowed(None, (allowed == Access::Write).then(|| Box::new(copy)))))
    }

    /// Refuses `tensor` unless it is of `T`s and `device` can reach it.
    #[track_caller]
    fn require_fit(device: &Device, tensor: &DlPack) -> Result<()> {
        let place = tensor.device()?;
        if place != DlDevice::of(device) {
            return mismatch(format!("it is on {place}, not {device}"));
        }
        if !tensor.holds::<T>() {
            let name = std::any::type_name::<T>();
            return mismatch(format!("its elements are {}, not `{name}`", tensor.dtype()?));
        }
        Ok(())
    }
}
