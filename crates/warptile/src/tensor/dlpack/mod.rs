//! Sharing tensors by way of DLPack, with PyTorch, JAX, CuPy, NumPy and others.
//!
//! A GPU's memory is never copied. Host memory is, since the interpreter must have its own.

#![expect(unsafe_code)]

mod abi;
mod export;
mod import;

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::{fmt, slice};

use self::abi::{DataType, Descriptor, Unversioned, Versioned};
pub use self::import::Borrowed;
use super::{PerAxis, TensorError, extent, refuse, row_major};
use crate::{Element, Result};

/// One owner's DLPack tensor: what a Python capsule holds. Dropping it calls its deleter.
pub struct DlPack(Managed);

#[derive(Clone, Copy, Debug)]
enum Managed {
    Versioned(NonNull<Versioned>),
    Unversioned(NonNull<Unversioned>),
}

/// Where a DLPack tensor's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DlDevice {
    /// On the host, pinned or not.
    Cpu,
    /// On the GPU with this number.
    Cuda(usize),
}

// SAFETY: DLPack lets any thread call the deleter, and this is the only owner.
unsafe impl Send for DlPack {}
// SAFETY: A shared value only reads fields that never change.
unsafe impl Sync for DlPack {}

impl DlPack {
    /// Takes over another library's tensor, from a capsule named `dltensor_versioned`.
    ///
    /// # Safety
    ///
    /// - `managed` points to a `DLManagedTensorVersioned` that is true to its memory, and that
    ///   nobody else will delete or change.
    /// - The producer has ordered its work before the stream of the device that imports it, as
    ///   `__dlpack__(stream=..)` does. Its later work on that memory does not race with ours.
    pub unsafe fn from_raw(managed: NonNull<c_void>) -> DlPack {
        DlPack(Managed::Versioned(managed.cast()))
    }

    /// Takes over another library's tensor, from a capsule named `dltensor`.
    ///
    /// # Safety
    ///
    /// That of [`from_raw`](Self::from_raw), but `managed` points to a `DLManagedTensor`.
    pub unsafe fn from_raw_unversioned(managed: NonNull<c_void>) -> DlPack {
        DlPack(Managed::Unversioned(managed.cast()))
    }

    /// A `DLManagedTensorVersioned`, whose deleter the receiver must call once.
    pub fn into_raw(self) -> NonNull<c_void> {
        match self.0 {
            Managed::Versioned(managed) => {
                _ = ManuallyDrop::new(self);
                managed.cast()
            }
            Managed::Unversioned(managed) => {
                // SAFETY: The struct lives until `self` is dropped.
                let tensor = unsafe { managed.as_ref() }.tensor;
                export::versioned(tensor, 0, self).cast()
            }
        }
    }

    /// A `DLManagedTensor`, whose deleter the receiver must call once. That struct cannot mark memory
    /// as read-only, so such a tensor is refused.
    #[track_caller]
    pub fn into_raw_unversioned(self) -> Result<NonNull<c_void>> {
        let tensor = *self.descriptor()?;
        if self.is_read_only() {
            return mismatch("it is read-only, which only DLPack 1 can say".to_owned());
        }
        Ok(export::unversioned(tensor, self).cast())
    }

    /// Where its memory is. Any device but the host and a CUDA GPU is refused.
    #[track_caller]
    pub fn device(&self) -> Result<DlDevice> {
        let Descriptor { device_type, device_id, .. } = *self.descriptor()?;
        match DlDevice::from_raw(device_type, device_id) {
            Some(device) => Ok(device),
            None => mismatch(format!("it is on device {device_id} of type {device_type}")),
        }
    }

    /// Whether its elements are `T`s.
    pub fn holds<T: Element>(&self) -> bool {
        self.descriptor().is_ok_and(|tensor| Some(tensor.element) == DataType::of::<T>())
    }

    /// The name that NumPy and PyTorch give its elements' type, such as `float32`.
    #[track_caller]
    pub fn dtype(&self) -> Result<String> {
        Ok(self.descriptor()?.element.to_string())
    }

    /// The same name for `T`, if DLPack has that type.
    pub fn dtype_of<T: Element>() -> Option<String> {
        DataType::of::<T>().map(|element| element.to_string())
    }

    /// Whether the producer forbids writes, or made a copy, so that it would never see them.
    pub fn is_read_only_or_copied(&self) -> bool {
        self.flags() & (abi::READ_ONLY | abi::IS_COPIED) != 0
    }

    /// The addresses from its first byte to the end of its last.
    #[track_caller]
    pub fn addresses(&self) -> Result<Range<usize>> {
        let mut layout = Layout::default();
        self.read_layout(&mut layout)?;
        Ok(layout.start.addr()..layout.start.addr() + layout.bytes)
    }

    fn is_read_only(&self) -> bool {
        self.flags() & abi::READ_ONLY != 0
    }

    fn flags(&self) -> u64 {
        // SAFETY: Every version has the flags here.
        let flags = |managed: NonNull<Versioned>| unsafe { (*managed.as_ptr()).flags };
        if let Managed::Versioned(managed) = self.0 { flags(managed) } else { 0 }
    }

    /// Only a known major version is sure to have the fields after the flags.
    #[track_caller]
    fn descriptor(&self) -> Result<&Descriptor> {
        // SAFETY: Every version starts with its number, and the struct lives until `self` is dropped.
        unsafe {
            match self.0 {
                Managed::Unversioned(managed) => Ok(&managed.as_ref().tensor),
                Managed::Versioned(managed) => match (*managed.as_ptr()).version {
                    [major, _] if major == abi::VERSION[0] => Ok(&managed.as_ref().tensor),
                    [major, minor] => mismatch(format!("its version is {major}.{minor}")),
                },
            }
        }
    }

    /// It fills an empty `layout` in place: to move one would take longer than to work it out.
    #[track_caller]
    fn read_layout(&self, layout: &mut Layout) -> Result<()> {
        let Layout { shape, strides, .. } = layout;
        let tensor = self.descriptor()?;
        let Ok(rank) = usize::try_from(tensor.rank) else {
            return mismatch(format!("its rank is {}", tensor.rank));
        };
        let list = |start: *const i64| {
            // SAFETY: Each list that is not null has a number for each axis.
            (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, rank) })
        };
        let sizes = list(tensor.shape).unwrap_or_default();
        sizes.iter().flat_map(|size| usize::try_from(*size)).for_each(|size| shape.push(size));
        if shape.len() != rank {
            return mismatch(format!("its rank is {rank}, and its shape is {sizes:?}"));
        }
        let given = list(tensor.strides).unwrap_or_default();
        for (stride, size) in given.iter().zip(&*shape) {
            match usize::try_from(*stride) {
                Ok(stride) if *size > 1 && !shape.contains(&0) => strides.push(stride),
                Err(_) if *size > 1 && !shape.contains(&0) => {
                    return mismatch(format!("one of its strides {given:?} is negative"));
                }
                // A stride that is never stepped along may be anything.
                _ => strides.push(row_major(shape)[strides.len()]),
            }
        }
        if given.is_empty() {
            *strides = row_major(shape);
        }
        let DataType { bits, lanes, .. } = tensor.element;
        let element_bytes = (usize::from(bits) * usize::from(lanes)).div_ceil(8);
        let start = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
        let bytes = extent(shape, strides).and_then(|count| count.checked_mul(element_bytes));
        match bytes.filter(|bytes| start.addr().checked_add(*bytes).is_some()) {
            None => return refuse(TensorError::TooLarge { shape: shape.to_vec() }),
            Some(1..) if tensor.data.is_null() => return mismatch("it has no memory".to_owned()),
            // An empty tensor's address may be anything too.
            Some(0) => {}
            Some(bytes) => (layout.start, layout.bytes) = (start, bytes),
        }
        Ok(())
    }
}

/// Where a DLPack tensor's elements are.
#[derive(Default)]
struct Layout {
    shape: PerAxis,
    strides: PerAxis,
    start: *mut u8,
    /// From its first element to the end of its last.
    bytes: usize,
}

impl Drop for DlPack {
    fn drop(&mut self) {
        // SAFETY: Every version has the deleter here, and this is its one call.
        unsafe {
            match self.0 {
                Managed::Versioned(it) => _ = (*it.as_ptr()).deleter.inspect(|f| f(it.as_ptr())),
                Managed::Unversioned(it) => _ = (*it.as_ptr()).deleter.inspect(|f| f(it.as_ptr())),
            }
        }
    }
}

impl fmt::Debug for DlPack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DlPack({:?})", self.0)
    }
}

impl DlDevice {
    /// The device that `__dlpack_device__` names by this type and number, if warptile can use it.
    pub fn from_raw(device_type: i32, id: i32) -> Option<DlDevice> {
        match device_type {
            abi::CPU | abi::CUDA_HOST => Some(DlDevice::Cpu),
            abi::CUDA | abi::CUDA_MANAGED => usize::try_from(id).ok().map(DlDevice::Cuda),
            _ => None,
        }
    }

    /// Its type and number, as `__dlpack_device__` gives them.
    pub fn into_raw(self) -> (i32, i32) {
        match self {
            DlDevice::Cpu => (abi::CPU, 0),
            DlDevice::Cuda(ordinal) => (abi::CUDA, ordinal as i32),
        }
    }

    /// Where the tensors of `device` are.
    pub fn of(device: &crate::Device) -> DlDevice {
        device.stream().map_or(DlDevice::Cpu, |stream| DlDevice::Cuda(stream.context().ordinal()))
    }
}

impl fmt::Display for DlDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DlDevice::Cpu => f.write_str("cpu"),
            DlDevice::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

#[track_caller]
fn mismatch<T>(reason: String) -> Result<T> {
    refuse(TensorError::DlPack { reason })
}
