//! The capsules in which Python passes DLPack tensors.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warptile::DlPack;

/// A capsule of one of DLPack's two structs.
struct Kind {
    name: &'static CStr,
    /// Its name once a consumer has taken the tensor over.
    used: &'static CStr,
    adopt: unsafe fn(NonNull<c_void>) -> DlPack,
}

const VERSIONED: Kind =
    Kind { name: c"dltensor_versioned", used: c"used_dltensor_versioned", adopt: DlPack::from_raw };
const UNVERSIONED: Kind =
    Kind { name: c"dltensor", used: c"used_dltensor", adopt: DlPack::from_raw_unversioned };

/// Takes over the tensor that `__dlpack__` gave.
///
/// # Safety
///
/// The producer keeps DLPack's rules, and has ordered its work as [`DlPack::from_raw`] asks.
pub(crate) unsafe fn take(capsule: &Bound<'_, PyAny>) -> PyResult<DlPack> {
    let capsule = capsule.cast::<PyCapsule>()?;
    let kind = if capsule.is_valid_checked(Some(VERSIONED.name)) { VERSIONED } else { UNVERSIONED };
    let managed = capsule.pointer_checked(Some(kind.name))?;
    // SAFETY: The capsule is valid, and the name is static. That name says which struct it holds, and
    // the new one tells its destructor that the tensor is ours.
    unsafe {
        ffi::PyCapsule_SetName(capsule.as_ptr(), kind.used.as_ptr());
        Ok((kind.adopt)(managed))
    }
}

/// A capsule that owns `tensor` until a consumer takes it over.
pub(crate) fn give(
    py: Python<'_>,
    tensor: DlPack,
    is_versioned: bool,
) -> PyResult<Bound<'_, PyCapsule>> {
    let (kind, managed) = match is_versioned {
        true => (VERSIONED, Ok(tensor.into_raw())),
        false => (UNVERSIONED, tensor.into_raw_unversioned()),
    };
    let managed = managed.map_err(|error| PyBufferError::new_err(error.to_string()))?;
    // SAFETY: The name fits the struct, which lives until the destructor or a consumer deletes it.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, managed, kind.name, Some(destroy)) }
}

/// # Safety
///
/// `capsule` came from [`give`], and Python is destroying it.
unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
    for Kind { name, adopt, .. } in [VERSIONED, UNVERSIONED] {
        // SAFETY: A capsule that still has its first name still owns its tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0 {
                let managed = NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr()));
                drop(managed.map(|managed| adopt(managed)));
            }
        }
    }
}
