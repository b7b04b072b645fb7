//! What a function can return.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warptile::{DlDevice, DlPack, Element, Tensor};

use crate::capsule;

/// What a [`function`](crate::function) can return: nothing, a number, a `String`, a `Tensor`, or an
/// `Option`, a `Vec` or a short tuple of those.
///
/// A tensor becomes an array of the same library as the call's first tensor argument. It must be
/// the function's own, and not a view of an argument.
pub trait Output: Send {
    /// The Python value. `like` is the call's first tensor argument, if it has one.
    fn into_python<'py>(
        self,
        py: Python<'py>,
        like: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>>;
}

/// Implements [`Output`] by converting what `$body` gives.
macro_rules! output {
    ([$($generics:tt)*] $type:ty, |$value:pat_param, $py:ident, $like:pat_param| $body:expr) => {
        impl<$($generics)*> Output for $type {
            fn into_python<'py>(
                self,
                $py: Python<'py>,
                $like: Option<&Bound<'py, PyAny>>,
            ) -> PyResult<Bound<'py, PyAny>> {
                let $value = self;
                $body.into_bound_py_any($py)
            }
        }
    };
    ($($type:ty),*) => { $(output!([] $type, |value, py, _| value);)* };
}

output!(bool, i32, i64, u32, u64, usize, f32, f64, String);
output!([](), |(), py, _| py.None());
output!([A: Output] Option<A>, |a, py, like| a.map(|a| a.into_python(py, like)).transpose()?);
output!([A: Output] Vec<A>, |all, py, like| {
    all.into_iter().map(|a| a.into_python(py, like)).collect::<PyResult<Vec<_>>>()?
});
output!([A: Output, B: Output] (A, B), |(a, b), py, like| {
    (a.into_python(py, like)?, b.into_python(py, like)?)
});
output!([A: Output, B: Output, C: Output] (A, B, C), |(a, b, c), py, like| {
    (a.into_python(py, like)?, b.into_python(py, like)?, c.into_python(py, like)?)
});
output!([T: Element] Tensor<T>, |tensor, py, like| {
    let device = DlDevice::of(tensor.device());
    // SAFETY: A consumer of `__dlpack__` passes a live stream, and keeps the tensor while it uses it.
    let export = Box::new(move |stream| unsafe { tensor.to_dlpack_for(stream) });
    let exported = Exported { device, export }.into_bound_py_any(py)?;
    match like.map(importer).transpose()?.flatten() {
        Some(from_dlpack) => from_dlpack.call1((exported,))?,
        None => exported,
    }
});

/// The `from_dlpack` of the library that `array`, or a class that it derives from, belongs to.
fn importer<'py>(array: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Some(namespace) = array.getattr_opt("__array_namespace__")? {
        return namespace.call0()?.getattr_opt("from_dlpack");
    }
    for class in array.get_type().mro() {
        let module: String = class.getattr("__module__")?.extract()?;
        let library = array.py().import(module.split('.').next().unwrap_or_default())?;
        if let Some(found) = library.getattr_opt("from_dlpack")? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// A warptile tensor, which any library's `from_dlpack` takes.
#[pyclass(name = "Tensor", module = "warptile", frozen)]
struct Exported {
    device: DlDevice,
    export: Box<dyn Fn(Option<isize>) -> warptile::Result<DlPack> + Send + Sync>,
}

#[pymethods]
impl Exported {
    fn __dlpack_device__(&self) -> (i32, i32) {
        self.device.into_raw()
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let (device, is_copied) = (self.device, self.device == DlDevice::Cpu);
        if dl_device.is_some_and(|wanted| wanted != device.into_raw()) {
            return Err(PyBufferError::new_err(format!("the tensor cannot leave {device}")));
        }
        if copy.is_some_and(|wanted| wanted != is_copied) {
            let rule = if is_copied { "always" } else { "never" };
            return Err(PyBufferError::new_err(format!("a tensor on {device} is {rule} copied")));
        }
        let tensor = (self.export)(stream).map_err(|it| PyBufferError::new_err(it.to_string()))?;
        capsule::give(py, tensor, max_version.is_some_and(|(major, _)| major >= 1))
    }
}
