//! Rust's errors as Python's exceptions.

use std::any::Any;
use std::fmt::Display;

use miette::Report;
use pyo3::PyErr;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use warptile::target::Plain;

/// The exception for a function's own error, with its source line and its remedy.
pub fn failed(error: impl Into<Report>) -> PyErr {
    PyRuntimeError::new_err(Plain(error.into().as_ref()).to_string())
}

/// pyo3's own exception for a panic is one that `except Exception` does not catch.
pub(crate) fn panicked(payload: &(dyn Any + Send)) -> PyErr {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    PyRuntimeError::new_err(format!("the Rust function panicked: {}", text.unwrap_or("no message")))
}

pub(crate) fn wrong_type(name: &str, expected: impl Display, found: impl Display) -> PyErr {
    PyTypeError::new_err(format!("`{name}` must be {expected}, not {found}"))
}

pub(crate) fn unusable(name: &str, reason: impl Display) -> PyErr {
    PyValueError::new_err(format!("`{name}` cannot be used: {reason}"))
}
