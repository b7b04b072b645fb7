//! Giving tensors to another library.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use warptile_driver::{Access, Buffer, Stream};

use super::abi::{self, DataType, Descriptor, Unversioned, Versioned};
use super::{DlDevice, DlPack, Managed, mismatch};
use crate::tensor::row_major;
use crate::{Element, Result, Tensor};

/// A struct of DLPack's, followed by what keeps its pointers valid.
#[repr(C)]
struct Export<M> {
    managed: M,
    owner: Box<dyn Any + Send>,
}

/// Its address is the context of every struct that starts an [`Export`].
static OURS: u8 = 0;

/// # Safety
///
/// `managed` came from [`leak`], and is not used again.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: It is the first field of a box that was leaked.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

fn leak<M>(managed: M, owner: impl Any + Send) -> NonNull<M> {
    NonNull::from(Box::leak(Box::new(Export { managed, owner: Box::new(owner) }))).cast()
}

fn context() -> *mut c_void {
    ptr::from_ref(&OURS).cast_mut().cast()
}

pub fn versioned(tensor: Descriptor, flags: u64, owner: impl Any + Send) -> NonNull<Versioned> {
    let (version, context) = (abi::VERSION, context());
    leak(Versioned { version, context, deleter: Some(delete), flags, tensor }, owner)
}

pub fn unversioned(tensor: Descriptor, owner: impl Any + Send) -> NonNull<Unversioned> {
    leak(Unversioned { tensor, context: context(), deleter: Some(delete) }, owner)
}

/// A GPU's memory that another library is using.
pub struct Lent {
    pub buffer: Buffer,
    /// In bytes.
    pub offset: usize,
    consumer: Stream,
    access: Access,
}

impl Drop for Lent {
    fn drop(&mut self) {
        // The consumer's work may still be queued, and the release must follow it.
        if self.consumer.prepare(&self.buffer, self.access).is_err() {
            std::mem::forget(self.buffer.clone());
        }
    }
}

impl DlPack {
    /// The memory of a GPU that it describes, if it is one of our own exports.
    pub(super) fn lent(&self) -> Option<&Lent> {
        let Managed::Versioned(managed) = self.0 else { return None };
        // SAFETY: Every version has the context here. Only the start of an `Export` has ours.
        let export = unsafe {
            ((*managed.as_ptr()).context == context())
                .then(|| managed.cast::<Export<Versioned>>().as_ref())
        };
        export?.owner.downcast_ref::<(Vec<i64>, Lent)>().map(|(_, lent)| lent)
    }
}

impl<T: Element> Tensor<T> {
    /// Lends the tensor to a library whose work goes to `consumer`, which is made to follow the
    /// tensor's work so far. Our next use of the tensor, and its release, follow that stream in turn.
    #[track_caller]
    pub fn to_dlpack(&self, consumer: &Stream) -> Result<DlPack> {
        let (buffer, offset) = self.require_gpu("to_dlpack")?;
        if buffer.is_on_loan() {
            return mismatch(
                "the memory is borrowed, and the export could outlast that".to_owned(),
            );
        }
        let access = if buffer.is_writable() { Access::Write } else { Access::Read };
        consumer.prepare(buffer, access)?;
        let flags = if access == Access::Read { abi::READ_ONLY } else { 0 };
        let data = ptr::without_provenance_mut(buffer.address() as usize + offset);
        let lent = Lent { buffer: buffer.clone(), offset, consumer: consumer.clone(), access };
        self.export(data, self.strides(), flags, lent)
    }

    /// Answers the array API's `__dlpack__(stream=..)`. A tensor of the interpreter is copied.
    ///
    /// The consumer's stream is made to follow the tensor's work so far, and is not used again. `None`
    /// and 1 mean the legacy default stream, 2 the per-thread one, and -1 that nothing is ordered.
    ///
    /// # Safety
    ///
    /// Any other number but 0 is a live stream of the tensor's GPU. If that is not the stream of the
    /// tensor's device, the consumer's work ends before our next use of the tensor, and before it
    /// calls the deleter.
    #[track_caller]
    pub unsafe fn to_dlpack_for(&self, stream: Option<isize>) -> Result<DlPack> {
        let Some(own) = self.device().stream() else {
            if let Some(stream) = stream.filter(|stream| *stream != -1) {
                return mismatch(format!("it is on the host, which has no stream {stream}"));
            }
            let mut elements = self.to_vec()?;
            let (data, strides) = (elements.as_mut_ptr().cast(), row_major(self.shape()));
            return self.export(data, &strides, abi::IS_COPIED, elements);
        };
        let exported = self.to_dlpack(own)?;
        let consumer = match stream {
            Some(-1) => return Ok(exported),
            Some(0) => return mismatch("the array API forbids the stream number 0".to_owned()),
            // Each thread's default stream follows the legacy one.
            None | Some(1 | 2) => ptr::null_mut(),
            Some(handle) => ptr::without_provenance_mut(handle.cast_unsigned()),
        };
        // SAFETY: The caller vouches for the handle, which is not kept.
        unsafe { Stream::from_raw(own.context(), consumer, ()) }?.follow(own)?;
        Ok(exported)
    }

    #[track_caller]
    fn export(
        &self,
        data: *mut c_void,
        strides: &[usize],
        flags: u64,
        memory: impl Any + Send,
    ) -> Result<DlPack> {
        let Some(element) = DataType::of::<T>() else {
            return mismatch(format!("it has no type for {}", T::TYPE));
        };
        let numbers: Vec<i64> = self.shape().iter().chain(strides).map(|n| *n as i64).collect();
        let (device_type, device_id) = DlDevice::of(self.device()).into_raw();
        let tensor = Descriptor {
            data,
            device_type,
            device_id,
            rank: strides.len() as i32,
            element,
            shape: numbers.as_ptr(),
            strides: numbers[strides.len()..].as_ptr(),
            // Several consumers ignore it, so `data` is the first element.
            byte_offset: 0,
        };
        Ok(DlPack(Managed::Versioned(versioned(tensor, flags, (numbers, memory)))))
    }
}
