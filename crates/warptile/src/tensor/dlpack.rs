//! Sharing tensors by way of DLPack 1, with PyTorch, CuPy and others. Nothing here copies.

#![expect(unsafe_code)]

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::{fmt, slice};

use warptile_driver::{Access, Buffer, Stream};
use warptile_dtype::ScalarType;

use super::{Tensor, TensorError, extent, refuse, row_major};
use crate::{Device, Element, Result};

const VERSION: [u32; 2] = [1, 1];
const CUDA: i32 = 2;
const CUDA_MANAGED: i32 = 13;
const READ_ONLY: u64 = 1;

/// `DLManagedTensorVersioned`, with its `DLTensor` spelt out.
#[repr(C)]
struct Managed {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
    flags: u64,
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    element: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    fn of<T: Element>() -> Option<DataType> {
        use ScalarType::*;
        let code = match T::TYPE {
            I8 | I16 | I32 | I64 => u8::from(!T::SIGNED),
            F16 | F32 | TF32 | F64 => 2,
            BF16 => 4,
            I1 => 6,
            F8E4M3FN => 10,
            F8E5M2 => 12,
            F8E8M0FNU => 14,
            _ => return None,
        };
        Some(DataType { code, bits: size_of::<T>() as u8 * 8, lanes: 1 })
    }
}

/// One owner's `DLManagedTensorVersioned`: what a Python capsule named `dltensor_versioned` holds.
/// Dropping it calls its deleter.
pub struct DlPack(NonNull<Managed>);

// SAFETY: DLPack lets any thread call the deleter, and this is the only owner.
unsafe impl Send for DlPack {}
// SAFETY: A shared value only reads fields that never change.
unsafe impl Sync for DlPack {}

impl DlPack {
    /// Takes over another library's tensor.
    ///
    /// # Safety
    ///
    /// - `managed` points to a `DLManagedTensorVersioned` that is true to its memory, and that
    ///   nobody else will delete or change. The unversioned struct of a capsule named `dltensor`
    ///   is not one.
    /// - The producer has ordered its work before the stream of the device that imports it, as
    ///   `__dlpack__(stream=..)` does. Its later work on that memory does not race with ours.
    pub unsafe fn from_raw(managed: NonNull<c_void>) -> DlPack {
        DlPack(managed.cast())
    }

    /// The `DLManagedTensorVersioned`, whose deleter the receiver must call once.
    pub fn into_raw(self) -> NonNull<c_void> {
        ManuallyDrop::new(self).0.cast()
    }

    /// Only a known major version is sure to have the fields after the deleter.
    fn get(&self) -> Result<&Managed, [u32; 2]> {
        // SAFETY: Every version starts with its number.
        let version = unsafe { (*self.0.as_ptr()).version };
        // SAFETY: The struct is of our major version, and lives until `self` is dropped.
        if version[0] == VERSION[0] { Ok(unsafe { self.0.as_ref() }) } else { Err(version) }
    }
}

impl Drop for DlPack {
    fn drop(&mut self) {
        // SAFETY: Every version has the deleter here, and this is its one call.
        unsafe { (*self.0.as_ptr()).deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

impl fmt::Debug for DlPack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DlPack({:p})", self.0)
    }
}

/// What one of our own exports owns. Its context is [`OURS`].
#[repr(C)]
struct Export {
    managed: Managed,
    /// The sizes and the strides.
    numbers: Vec<i64>,
    buffer: Buffer,
    offset: usize,
    consumer: Stream,
    access: Access,
}

static OURS: u8 = 0;

/// # Safety
///
/// `managed` came from [`Tensor::to_dlpack`], and is not used again.
unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: It is the first field of a box that was leaked.
    let export = unsafe { Box::from_raw(managed.cast::<Export>()) };
    // The consumer's work may still be queued, and the release must follow it.
    if export.consumer.prepare(&export.buffer, export.access).is_err() {
        std::mem::forget(export.buffer.clone());
    }
}

#[track_caller]
fn mismatch<T>(reason: String) -> Result<T> {
    refuse(TensorError::DlPack { reason })
}

impl<T: Element> Tensor<T> {
    /// Lends the tensor to a library whose work goes to `consumer`, which is made to follow the
    /// tensor's work so far. Our next use of the tensor, and its release, follow that stream in turn.
    #[track_caller]
    pub fn to_dlpack(&self, consumer: &Stream) -> Result<DlPack> {
        let (buffer, offset) = self.require_gpu("to_dlpack")?;
        let Some(element) = DataType::of::<T>() else {
            return mismatch(format!("it has no type for {}", T::TYPE));
        };
        if buffer.is_on_loan() {
            return mismatch(
                "the memory is borrowed, and the export could outlast that".to_owned(),
            );
        }
        let access = if buffer.is_writable() { Access::Write } else { Access::Read };
        consumer.prepare(buffer, access)?;
        let numbers: Vec<i64> =
            self.shape().iter().chain(self.strides()).map(|n| *n as i64).collect();
        let managed = Managed {
            version: VERSION,
            context: ptr::from_ref(&OURS).cast_mut().cast(),
            deleter: Some(delete),
            flags: if access == Access::Read { READ_ONLY } else { 0 },
            // Several consumers ignore `byte_offset`.
            data: ptr::without_provenance_mut(buffer.address() as usize + offset),
            device_type: CUDA,
            device_id: consumer.context().ordinal() as i32,
            rank: self.shape().len() as i32,
            element,
            shape: numbers.as_ptr(),
            strides: numbers[self.shape().len()..].as_ptr(),
            byte_offset: 0,
        };
        let (buffer, consumer) = (buffer.clone(), consumer.clone());
        let export = Box::new(Export { managed, numbers, buffer, offset, consumer, access });
        Ok(DlPack(NonNull::from(Box::leak(export)).cast()))
    }

    /// Takes in another library's tensor, which must be of `T`s on `device`'s GPU. It is given back
    /// after the last view of it is dropped, which waits for the work that uses it.
    #[track_caller]
    pub fn from_dlpack(device: &Device, tensor: DlPack) -> Result<Self> {
        let managed = match tensor.get() {
            Ok(managed) => managed,
            Err([major, minor]) => return mismatch(format!("its version is {major}.{minor}")),
        };
        let Managed { device_type, device_id, element, .. } = *managed;
        let stream = device.stream().filter(|stream| {
            matches!(device_type, CUDA | CUDA_MANAGED)
                && usize::try_from(device_id) == Ok(stream.context().ordinal())
        });
        let Some(stream) = stream else {
            return mismatch(format!(
                "it is on device {device_id} of type {device_type}, not {device}"
            ));
        };
        if Some(element) != DataType::of::<T>() {
            let name = std::any::type_name::<T>();
            return mismatch(format!("its elements are {element:?}, not `{name}`"));
        }
        let (shape, strides) = layout(managed)?;
        if ptr::addr_eq(managed.context, &OURS) {
            // SAFETY: Only `to_dlpack` gives that context, to the first field of an `Export`.
            let Export { buffer, offset, .. } = unsafe { tensor.0.cast().as_ref() };
            return Self::over(device, buffer.clone(), shape, strides, offset / size_of::<T>());
        }
        let bytes = extent(&shape, &strides).and_then(|count| count.checked_mul(size_of::<T>()));
        let Some(bytes) = bytes else { return refuse(TensorError::TooLarge { shape }) };
        let address = (managed.data.addr() as u64).wrapping_add(managed.byte_offset);
        let allowed = if managed.flags & READ_ONLY == 0 { Access::Write } else { Access::Read };
        // SAFETY: Whoever made `tensor` vouched for its memory and for the order of its work.
        let buffer = unsafe { Buffer::from_raw(stream, address, bytes, allowed, tensor) }?;
        Self::over(device, buffer, shape, strides, 0)
    }
}

/// The sizes and the strides. A stride that is never stepped along may be anything.
#[track_caller]
fn layout(managed: &Managed) -> Result<(Vec<usize>, Vec<usize>)> {
    let Ok(rank) = usize::try_from(managed.rank) else {
        return mismatch(format!("its rank is {}", managed.rank));
    };
    let list = |start: *const i64| {
        // SAFETY: Each list that is not null has a number for each axis.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, rank) })
    };
    let sizes = list(managed.shape).unwrap_or_default();
    let shape: Vec<usize> = sizes.iter().flat_map(|size| usize::try_from(*size)).collect();
    if shape.len() != rank {
        return mismatch(format!("its rank is {rank}, and its shape is {sizes:?}"));
    }
    let (mut strides, given) = (row_major(&shape), list(managed.strides).unwrap_or_default());
    for (axis, stride) in given.iter().enumerate() {
        match usize::try_from(*stride) {
            _ if shape[axis] <= 1 || shape.contains(&0) => {}
            Ok(stride @ 1..) => strides[axis] = stride,
            _ => return mismatch(format!("its strides {given:?} are not all positive")),
        }
    }
    Ok((shape, strides))
}
