#![doc = include_str!("../README.md")]

mod call;
mod capsule;
mod error;
mod output;
mod producer;

pub use miette::{Report, Result, bail, ensure};
pub use output::Output;
pub use pyo3;
/// Turns a Rust function that takes tensors into a Python function.
///
/// | parameter | takes |
/// |---|---|
/// | `&Tensor<T>` | any DLPack tensor, which the function can only read |
/// | `&mut Tensor<T>` | one that is writable, and shares no memory with another argument |
/// | an `Option` of either | the same, or `None` |
/// | any other type | what pyo3 converts to that type |
///
/// The function returns a `Result` of an [`Output`], whose error is a [`Report`] or any
/// `miette::Diagnostic`. That error, or a panic, becomes a `RuntimeError`.
///
/// Each type parameter is given its choices, as in `#[function(T = [f16, f32])]`, and the first
/// tensor of `T`s picks among them. Attributes such as `#[pyo3(signature = ..)]` go on to pyo3.
///
/// The tensors are borrowed for the call, and their device is the caller's current stream. The GIL
/// is released while the function runs.
pub use warptile_macros::python_function as function;

/// Defines the extension module `name`, with these [`function`]s: `module!(name: first, second)`.
#[macro_export]
macro_rules! module {
    ($name:ident: $($function:path),* $(,)?) => {
        #[$crate::pyo3::pymodule]
        #[pyo3(crate = "::warptile_python::pyo3")]
        fn $name(
            module: &$crate::pyo3::Bound<'_, $crate::pyo3::types::PyModule>,
        ) -> $crate::pyo3::PyResult<()> {
            use $crate::pyo3::types::PyModuleMethods;
            $(module.add_function($crate::pyo3::wrap_pyfunction!($function, module)?)?;)*
            Ok(())
        }
    };
}

/// What the code that [`function`] generates calls.
#[doc(hidden)]
pub mod __private {
    pub use warptile::DlPack;

    pub use crate::call::{Argument, Call, Tensors};
    pub use crate::error::failed;
}
