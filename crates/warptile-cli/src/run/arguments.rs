//! Matching a command line's arguments to a kernel's parameters.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use miette::{Context, IntoDiagnostic, Result, bail, miette};
use warptile_interp::Arg;
use warptile_tile_ir::{ElementType, Kernel, Module, ScalarType};

use super::npy::Array;

#[derive(Default)]
pub struct Bound {
    pub args: Vec<Arg>,
    /// Each with its file's name. A file that is given twice is one array.
    pub arrays: Vec<(OsString, Array)>,
    /// Where each array came from.
    paths: Vec<PathBuf>,
}

pub fn bind(module: &Module, kernel: &Kernel, given: &[PathBuf]) -> Result<Bound> {
    let element =
        |param| module.ty(kernel.type_of(param)).as_tile().expect("parameters are scalars").element;
    let params = Vec::from_iter(kernel.body().args.iter().copied().map(element));
    let named = require_count(kernel.name(), &params, given)?;
    let mut bound = Bound::default();
    for (nth, (param, text)) in params.iter().zip(given).enumerate() {
        let arg = match param {
            ElementType::Pointer(pointer) => bound.pointer(pointer.pointee, text),
            ElementType::Scalar(ty) => number(*ty, &text.to_string_lossy()).map(Arg::Scalar),
            _ => Err(miette!("no argument has this type")),
        };
        bound.args.push(
            arg.wrap_err_with(|| format!("{} cannot take `{}`", named(nth), text.display()))?,
        );
    }
    Ok(bound)
}

/// Refuses `given` unless it has an argument for each of `params`. It gives a way to name a parameter.
pub fn require_count<'a>(
    kernel: &str,
    params: &'a [impl Display],
    given: &[PathBuf],
) -> Result<impl Fn(usize) -> String + 'a> {
    let named = move |nth: usize| format!("parameter {nth} ({})", params[nth]);
    if given.len() != params.len() {
        let list =
            Vec::from_iter(params.iter().enumerate().map(|(nth, ty)| format!("{nth}: {ty}")));
        let culprit = match given.get(params.len()) {
            Some(extra) => {
                format!("there is no parameter {} for `{}`", params.len(), extra.display())
            }
            None => format!("{} has no argument", named(given.len())),
        };
        bail!(
            help =
                format!("after `--`, give one argument for each parameter: ({})", list.join(", ")),
            "{culprit}: `{kernel}` takes {} arguments, but was given {}",
            params.len(),
            given.len()
        );
    }
    Ok(named)
}

impl Bound {
    /// What reports call the arrays.
    pub fn names(&self) -> Vec<String> {
        self.arrays.iter().map(|(name, _)| name.display().to_string()).collect()
    }

    fn pointer(&mut self, pointee: ScalarType, path: &Path) -> Result<Arg> {
        if !path.exists() && path.to_string_lossy().parse::<f64>().is_ok() {
            bail!(help = "give it a .npy file", "it is a pointer, and this is a number");
        }
        let buffer = self.array(path)?;
        self.arrays[buffer].1.check_holds(pointee)?;
        Ok(Arg::Pointer { buffer, offset: 0 })
    }

    /// The number of the array in the file at `path`, which is read if it is new.
    pub fn array(&mut self, path: &Path) -> Result<usize> {
        let (whole, name) =
            (fs::canonicalize(path).into_diagnostic()?, path.file_name().unwrap_or_default());
        let buffer =
            self.paths.iter().position(|known| *known == whole).unwrap_or(self.paths.len());
        if buffer == self.paths.len() {
            if self.arrays.iter().any(|(known, _)| known == name) {
                bail!(
                    help = "rename one",
                    "another array has the same file name, so their results would collide"
                );
            }
            self.arrays.push((name.to_owned(), Array::read(&whole)?));
            self.paths.push(whole);
        }
        Ok(buffer)
    }
}

/// The bits of `text` as a number of type `ty`. An integer may be signed or unsigned.
pub fn number(ty: ScalarType, text: &str) -> Result<u64> {
    let Some(format) = ty.float_format() else {
        let (least, most) =
            (if ty.bits() == 1 { 0 } else { -(1 << (ty.bits() - 1)) }, i128::from(ty.mask()));
        let value = match (ty, text.to_lowercase().as_str()) {
            (ScalarType::I1, "true") => Ok(1),
            (ScalarType::I1, "false") => Ok(0),
            (_, text) => {
                text.strip_prefix("0x").map_or(text.parse(), |hex| i128::from_str_radix(hex, 16))
            }
        };
        let value = value.ok().filter(|value| (least..=most).contains(value));
        return Ok(value.ok_or_else(|| miette!("it needs a whole number from {least} to {most}"))?
            as u64
            & ty.mask());
    };
    // Through f64, as a Python float is passed.
    let value: f64 = text.parse().map_err(|_| miette!("it needs a number, such as 1.5 or -inf"))?;
    if value.is_finite() && format.decode(format.encode(value)).is_infinite() {
        bail!("it is too large for {ty}");
    }
    Ok(format.encode(value))
}
