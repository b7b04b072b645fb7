//! Sharing streams and memory with cudarc, with no copy.
//!
//! cudarc orders a slice's uses with events, but only while the slice's `CudaContext` counts a
//! stream of its own making. It counts neither the default stream nor a borrowed one, so wherever
//! we rely on those events with such a stream, we hold a counted one beside it.

use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceRepr,
    DeviceSlice, DriverError,
};

use crate::buffer::Origin;
use crate::{Access, Buffer, Context, Driver, Error, Status, Stream, lock};

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Error {
        Error::Call { call: "cudarc", status: Status::from_code(error.0 as u32) }
    }
}

impl Stream {
    /// cudarc's stream as one of ours: the same queue, which this keeps alive. It must be of a
    /// primary context, as those from `CudaContext::new` are.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Stream, Error> {
        let context = Context::primary(&Driver::load()?, stream.context().ordinal())?;
        if context.as_raw() != stream.context().cu_ctx().cast() {
            return Err(Error::WrongContext { what: "stream" });
        }
        // SAFETY: the stream is of this context, and the clone keeps it alive. cudarc leaves it to
        // its caller not to start a capture under another thread's work.
        unsafe { Stream::from_raw(&context, stream.cu_stream().cast(), stream.clone()) }
    }

    /// This stream as one of cudarc's: the same queue. cudarc cannot say when it is done with a
    /// stream that it borrowed, so this one is never destroyed.
    pub fn to_cudarc(&self) -> Result<Arc<CudaStream>, Error> {
        self.enter("lending the stream", |_, _| Ok(()))?;
        // cudarc leaves its context current, and this puts back the thread's own.
        let context = self.context().with_current(|| shared_context(self))??;
        if self.context().as_raw() != context.cu_ctx().cast() {
            return Err(Error::WrongContext { what: "stream" });
        }
        self.0.is_shared.store(true, Ordering::Relaxed);
        mem::forget(self.clone());
        // SAFETY: the stream is of this context, and now lives as long as the process.
        Ok(unsafe { context.wrap_borrowed_stream(self.as_raw().cast()) })
    }
}

/// The one `CudaContext` of all the streams that we lend on `stream`'s GPU. It always orders uses.
fn shared_context(stream: &Stream) -> Result<Arc<CudaContext>, DriverError> {
    static SHARED: Mutex<Vec<Arc<CudaStream>>> = Mutex::new(Vec::new());
    let (mut counted, ordinal) = (lock(&SHARED), stream.context().ordinal());
    if let Some(known) = counted.iter().find(|known| known.context().ordinal() == ordinal) {
        return Ok(known.context().clone());
    }
    let context = CudaContext::new(ordinal)?;
    // `new_stream` would wait for the whole GPU, and the default stream is refused during a capture.
    // SAFETY: the stream outlives the wrapper, which a fork does not keep.
    counted.push(unsafe { context.wrap_borrowed_stream(stream.as_raw().cast()) }.fork()?);
    Ok(context)
}

/// Keeps cudarc ordering the uses of `stream`'s slices while the result lives. Our context must be
/// current, both now and when the result is dropped.
fn keep_ordering(stream: &CudaStream) -> Result<Option<Arc<CudaStream>>, DriverError> {
    stream.cu_stream().is_null().then(|| stream.fork()).transpose()
}

impl Buffer {
    /// Takes over cudarc's memory. Its queued work comes before any of ours.
    pub fn from_cudarc<T>(slice: CudaSlice<T>) -> Result<Buffer, Error> {
        let (stream, len) = (Stream::from_cudarc(slice.stream())?, slice.num_bytes());
        // Leaking makes the slice's stream follow its other uses. cudarc frees as this crate does.
        let address = stream.enter("taking over memory", |_, _| {
            let _ordering = keep_ordering(slice.stream())?;
            Ok(slice.leak())
        })?;
        let origin = if address == 0 { Origin::Elsewhere } else { Origin::Own };
        Ok(Buffer::wrap(&stream, address, len, Access::Write, origin))
    }

    /// Hands the memory over to cudarc, as whole `T`s that belong to `stream`.
    ///
    /// Only the last clone of a buffer that owns its memory can, so an error leaves the memory with
    /// the other clones. [`lend_to_cudarc`](Self::lend_to_cudarc) takes any buffer.
    pub fn into_cudarc<T: DeviceRepr + bytemuck::Pod>(
        mut self,
        stream: &Arc<CudaStream>,
    ) -> Result<CudaSlice<T>, Error> {
        let (ours, len) =
            (Stream::from_cudarc(stream)?, elements::<T>(self.address(), self.len())?);
        ours.prepare(&self, Access::Write)?;
        let (address, is_empty) = (self.address(), self.is_empty());
        match Arc::get_mut(&mut self.0).map(|allocation| &mut allocation.origin) {
            _ if is_empty => return Ok(ours.context().with_current(|| stream.null())??),
            Some(origin @ Origin::Own) => *origin = Origin::Elsewhere,
            _ => {
                let what = "handing over memory that is shared or borrowed";
                let reason = "drop its other views and graphs first, or lend it".to_owned();
                return Err(Error::Unsupported { what, reason });
            }
        }
        // SAFETY: the range is a whole allocation that nobody else will free, the stream follows its
        // every use, and any bytes are a `T`.
        ours.context().with_current(|| unsafe { adopt(stream, address, len) })
    }

    /// Lends the bytes `range` to cudarc, as whole `T`s for work on `stream`.
    pub fn lend_to_cudarc<T: DeviceRepr + bytemuck::Pod>(
        &self,
        range: Range<usize>,
        stream: &Arc<CudaStream>,
    ) -> Result<Lent<T>, Error> {
        let address = self.locate(range.start, range.len())?;
        let (ours, len) = (Stream::from_cudarc(stream)?, elements::<T>(address, range.len())?);
        if self.is_on_loan() {
            let reason = "it could outlast the loan; use the owner's own handle".to_owned();
            return Err(Error::Unsupported { what: "lending borrowed memory", reason });
        }
        ours.prepare(self, Access::Read)?;
        ours.context().with_current(|| {
            let ordering = keep_ordering(stream)?;
            // SAFETY: the loan holds the buffer, never frees the slice, and gives out only views of
            // it. Any bytes are a `T`.
            let slice = ManuallyDrop::new(unsafe { adopt(stream, address, len) });
            Ok(Lent { slice, ordering, stream: ours.clone(), buffer: self.clone() })
        })?
    }

    /// Borrows cudarc's memory for reading while `work` runs. A clone or a graph that is left over
    /// refuses further use.
    pub fn borrow_cudarc<T, R>(
        view: &CudaView<'_, T>,
        work: impl FnOnce(&Buffer) -> R,
    ) -> Result<R, Error> {
        let (ours, len) = (Stream::from_cudarc(view.stream())?, view.num_bytes());
        ours.context().with_current(|| {
            let _ordering = keep_ordering(view.stream())?;
            let (address, _record) = view.device_ptr(view.stream());
            // SAFETY: cudarc has ordered its stream after the view's writes, and `_record` orders its
            // later uses after that stream.
            unsafe { Buffer::borrow_raw(&ours, address, len, Access::Read, work) }
        })?
    }

    /// Like [`borrow_cudarc`](Self::borrow_cudarc), for writing too.
    pub fn borrow_cudarc_mut<T: bytemuck::Pod, R>(
        view: &mut CudaViewMut<'_, T>,
        work: impl FnOnce(&Buffer) -> R,
    ) -> Result<R, Error> {
        let (stream, len) = (view.stream().clone(), view.num_bytes());
        let ours = Stream::from_cudarc(&stream)?;
        ours.context().with_current(|| {
            let _ordering = keep_ordering(&stream)?;
            let (address, _record) = view.device_ptr_mut(&stream);
            // SAFETY: cudarc has ordered its stream after the view's uses, and `_record` orders its
            // later ones after that stream. Any bytes are a `T`.
            unsafe { Buffer::borrow_raw(&ours, address, len, Access::Write, work) }
        })?
    }
}

/// How many `T`s fit in `bytes`, if `address` suits them.
fn elements<T>(address: u64, bytes: usize) -> Result<usize, Error> {
    let count = bytes.checked_div(size_of::<T>());
    count.filter(|_| address.is_multiple_of(align_of::<T>() as u64)).ok_or_else(|| {
        let reason = format!("it is not aligned for `{}`", std::any::type_name::<T>());
        Error::Unsupported { what: "sharing this buffer", reason }
    })
}

/// A slice whose uses on any of cudarc's streams follow what `stream` holds now.
///
/// # Safety
///
/// The range holds `len` valid `T`s while the slice is used, and may be freed if the slice is dropped.
unsafe fn adopt<T>(stream: &Arc<CudaStream>, address: u64, len: usize) -> CudaSlice<T> {
    // SAFETY: the caller's contract is the same.
    let mut slice = unsafe { stream.upgrade_device_ptr(address, len) };
    drop(slice.device_ptr_mut(stream));
    slice
}

/// A buffer that is lent to cudarc. Its views go to cuBLAS, NCCL, copies and kernels.
///
/// Work on a view follows the buffer's work from before the view was taken. The buffer's later work
/// follows the lending stream, and cudarc's other streams too once this is dropped.
#[derive(Debug)]
pub struct Lent<T> {
    slice: ManuallyDrop<CudaSlice<T>>,
    /// What [`keep_ordering`] gave.
    ordering: Option<Arc<CudaStream>>,
    stream: Stream,
    buffer: Buffer,
}

impl<T> Lent<T> {
    /// The memory, for reading.
    pub fn view(&mut self) -> Result<CudaView<'_, T>, Error> {
        self.prepare(Access::Read)?;
        Ok(self.slice.as_view())
    }

    /// The memory, for writing.
    pub fn view_mut(&mut self) -> Result<CudaViewMut<'_, T>, Error> {
        self.prepare(Access::Write)?;
        Ok(self.slice.as_view_mut())
    }

    fn prepare(&mut self, access: Access) -> Result<(), Error> {
        self.stream.prepare(&self.buffer, access)?;
        let stream = self.slice.stream().clone();
        self.stream.context().with_current(|| drop(self.slice.device_ptr_mut(&stream)))
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again. Leaking makes the slice's stream follow its other uses.
        let slice = unsafe { ManuallyDrop::take(&mut self.slice) };
        let slice = ManuallyDrop::new(slice);
        let leaked = self.stream.context().with_current(|| {
            let _ordering = self.ordering.take();
            ManuallyDrop::into_inner(slice).leak()
        });
        let access = if self.buffer.is_writable() { Access::Write } else { Access::Read };
        // cudarc records no event for work on the default streams of a `CudaContext` that counts none.
        // SAFETY: the legacy stream, which follows the per-thread ones, is never destroyed or captured.
        let default = unsafe { Stream::from_raw(self.stream.context(), ptr::null_mut(), ()) };
        let followed = leaked.and(default).and_then(|default| self.stream.follow(&default));
        if followed.and_then(|()| self.stream.prepare(&self.buffer, access)).is_err() {
            // cudarc's work may still be using it.
            mem::forget(self.buffer.clone());
        }
    }
}
