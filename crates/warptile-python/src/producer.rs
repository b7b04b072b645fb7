//! Asking an array's library for its memory and for its current stream.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};
use warptile::driver::{Context, Stream};
use warptile::{DlDevice, DlPack};

use crate::capsule;
use crate::error::{failed, unusable, wrong_type};

/// The newest DLPack that we ask for.
const VERSION: (u32, u32) = (1, 1);

/// The handle of the per-thread default stream, which is another queue on each thread.
const PER_THREAD: usize = 2;

/// `DLPackExchangeAPIHeader`.
#[repr(C)]
struct Header {
    version: [u32; 2],
    older: *const Header,
}

/// `DLPackExchangeAPI`: C functions that do the work of `__dlpack__`, and order nothing.
#[repr(C)]
struct Exchange {
    header: Header,
    _allocate: *const c_void,
    export: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut c_void) -> c_int,
    _import: *const c_void,
    _describe: *const c_void,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

impl Exchange {
    /// The table of our major version that the type of `array` offers, if any.
    fn of(array: &Bound<'_, PyAny>) -> PyResult<Option<&'static Exchange>> {
        let table =
            array.get_type().getattr_opt(intern!(array.py(), "__dlpack_c_exchange_api__"))?;
        let capsule = table.and_then(|table| table.cast_into::<PyCapsule>().ok());
        let newest = capsule.and_then(|it| it.pointer_checked(Some(c"dlpack_exchange_api")).ok());
        let mut header: *const Header = newest.map_or(ptr::null(), |it| it.as_ptr().cast());
        // SAFETY: Each table starts with a header, and lives as long as the process.
        unsafe {
            while header.as_ref().is_some_and(|header| header.version[0] != VERSION.0) {
                header = (*header).older;
            }
            Ok(header.cast::<Exchange>().as_ref())
        }
    }
}

/// The stream on which a library is queuing its work.
pub(crate) struct CurrentStream {
    handle: usize,
    /// CuPy destroys a stream with its Python object. Other libraries keep theirs.
    owner: Option<Py<PyAny>>,
}

impl CurrentStream {
    pub fn is(&self, stream: &Stream) -> bool {
        // A null handle is the legacy stream, whose own handle is 1.
        self.handle.max(1) == stream.as_raw().addr()
    }

    /// Whether its library keeps it, so that to remember it keeps nothing alive.
    pub fn is_kept(&self) -> bool {
        self.owner.is_none()
    }

    fn clone_ref(&self, py: Python<'_>) -> CurrentStream {
        CurrentStream { owner: self.owner.as_ref().map(|owner| owner.clone_ref(py)), ..*self }
    }

    /// `context` is that of the GPU that the library was asked about.
    pub fn borrow(&self, py: Python<'_>, context: &Context) -> PyResult<Stream> {
        let CurrentStream { owner, .. } = self.clone_ref(py);
        // SAFETY: The stream is of that GPU's primary context, and `owner` or its library keeps it. A
        // library's current stream belongs to one thread, so no other starts a capture on it.
        unsafe { Stream::from_raw(context, ptr::without_provenance_mut(self.handle), owner) }
            .map_err(failed)
    }
}

/// An argument whose device is known, and whose memory may not have been asked for yet.
pub(crate) struct Array<'py> {
    name: &'static str,
    object: Bound<'py, PyAny>,
    exchange: Option<&'static Exchange>,
    exported: Option<DlPack>,
    pub device: DlDevice,
    /// `None` on the host, and where the library does not say, as JAX does not.
    pub stream: Option<CurrentStream>,
}

impl<'py> Array<'py> {
    /// What was found out about an `earlier` argument of the same class is not asked again.
    pub fn new(
        name: &'static str,
        object: &Bound<'py, PyAny>,
        earlier: Option<&Array<'py>>,
    ) -> PyResult<Array<'py>> {
        let py = object.py();
        let kin = earlier.filter(|it| it.object.get_type_ptr() == object.get_type_ptr());
        let exchange = kin.map_or_else(|| Exchange::of(object), |kin| Ok(kin.exchange))?;
        let refused = |error: PyErr| unusable(name, error.value(py));
        let exported =
            exchange.map(|it| export_through(it, object)).transpose().map_err(refused)?;
        let device = match &exported {
            Some(tensor) => tensor.device().map_err(|error| unusable(name, error))?,
            None => {
                let Some(ask) = object.getattr_opt(intern!(py, "__dlpack_device__"))? else {
                    return Err(wrong_type(name, "a DLPack tensor", object.get_type().name()?));
                };
                let (kind, id) = ask.call0().and_then(|it| it.extract()).map_err(refused)?;
                DlDevice::from_raw(kind, id).ok_or_else(|| {
                    unusable(name, format!("it is on device {id} of DLPack's type {kind}"))
                })?
            }
        };
        let stream = match (device, kin) {
            (DlDevice::Cpu, _) => None,
            (_, Some(kin)) if kin.device == device => {
                kin.stream.as_ref().map(|it| it.clone_ref(py))
            }
            _ => current_stream(object, exchange, device)?,
        };
        Ok(Array { name, object: object.clone(), exchange, exported, device, stream })
    }

    /// Its memory, for work on `stream`, which is made to follow the library's work so far.
    pub fn export(&mut self, stream: Option<&Stream>) -> PyResult<DlPack> {
        let py = self.object.py();
        if let Some(tensor) = self.exported.take() {
            let pair = stream.zip(self.stream.as_ref()).filter(|(ours, theirs)| !theirs.is(ours));
            if let Some((ours, theirs)) = pair {
                ours.follow(&theirs.borrow(py, ours.context())?).map_err(failed)?;
            }
            return Ok(tensor);
        }
        let (keywords, version) = (PyDict::new(py), intern!(py, "max_version"));
        keywords.set_item(intern!(py, "stream"), stream.map(|stream| stream.as_raw().addr()))?;
        keywords.set_item(version, VERSION)?;
        let ask = || self.object.call_method(intern!(py, "__dlpack__"), (), Some(&keywords));
        // A library from before DLPack 1 does not know that keyword.
        let capsule = ask().or_else(|error| match error.is_instance_of::<PyTypeError>(py) {
            true => keywords.del_item(version).and_then(|()| ask()),
            false => Err(error),
        });
        // SAFETY: The library was told our stream, and answers for its own capsule.
        let tensor = capsule.and_then(|capsule| unsafe { capsule::take(&capsule) });
        tensor.map_err(|error| unusable(self.name, error.value(py)))
    }
}

fn export_through(exchange: &Exchange, array: &Bound<'_, PyAny>) -> PyResult<DlPack> {
    let mut managed = ptr::null_mut();
    // SAFETY: The table is that of this object's type. `Array::export` orders the library's work
    // before the tensor is used.
    unsafe {
        let status = (exchange.export)(array.as_ptr(), &mut managed);
        let managed = NonNull::new(managed).filter(|_| status == 0);
        managed.map(|managed| DlPack::from_raw(managed)).ok_or_else(|| PyErr::fetch(array.py()))
    }
}

fn current_stream(
    array: &Bound<'_, PyAny>,
    exchange: Option<&Exchange>,
    device: DlDevice,
) -> PyResult<Option<CurrentStream>> {
    let (py, (kind, id)) = (array.py(), device.into_raw());
    let stream = if array.get_type().module()? == "cupy" {
        let stream = py.import("cupy.cuda")?.call_method1("get_current_stream", (id,))?;
        CurrentStream { handle: stream.getattr("ptr")?.extract()?, owner: Some(stream.unbind()) }
    } else if let Some(exchange) = exchange {
        let mut handle = ptr::null_mut();
        // SAFETY: The pointer is to a local, which is written before the call returns.
        if unsafe { (exchange.current_stream)(kind, id, &mut handle) } != 0 {
            return Err(PyErr::fetch(py));
        }
        CurrentStream { handle: handle.addr(), owner: None }
    } else {
        return Ok(None);
    };
    // The legacy stream is ordered both ways with each thread's default one.
    let handle = if stream.handle == PER_THREAD { 0 } else { stream.handle };
    Ok(Some(CurrentStream { handle, ..stream }))
}
