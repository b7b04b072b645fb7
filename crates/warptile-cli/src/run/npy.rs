//! NumPy's `.npy` files, as plain bytes behind a header that is kept as it came.
//!
//! The crates that read them refuse the type `f1`, under which ml_dtypes saves one of its floats.

use std::fs;
use std::path::Path;

use miette::{IntoDiagnostic, Result, bail, miette};
use warptile_tile_ir::ScalarType;

pub struct Array {
    file: Vec<u8>,
    data_start: usize,
    /// NumPy's letter for the kind of element.
    pub kind: char,
    /// The bytes of an element.
    pub size: usize,
    pub shape: Vec<usize>,
    is_big_endian: bool,
}

/// What follows `'key':` in the header's dictionary.
fn field<'a>(header: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = header.split_once(key)?;
    Some(rest.get(1..)?.trim_start().strip_prefix(':')?.trim_start())
}

/// The header's type, whether it has Fortran's order, its shape, and where the data starts.
fn header(file: &[u8]) -> Option<(&str, bool, Vec<usize>, usize)> {
    let (length, start) = match file.strip_prefix(b"\x93NUMPY")? {
        [1, _, low, high, ..] => (u16::from_le_bytes([*low, *high]).into(), 10),
        [2 | 3, _, a, b, c, d, ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, 12),
        _ => return None,
    };
    let header = str::from_utf8(file[start..].get(..length)?).ok()?;
    // A record's type is a list, and gives an empty string.
    let descr = field(header, "descr")?.strip_prefix(['\'', '"']).unwrap_or_default();
    let (sizes, _) = field(header, "shape")?.strip_prefix('(')?.split_once(')')?;
    let sizes = sizes.split(',').map(str::trim).filter(|size| !size.is_empty());
    Some((
        descr.split(['\'', '"']).next()?,
        field(header, "fortran_order")?.starts_with("True"),
        sizes.map(|size| size.parse().ok()).collect::<Option<_>>()?,
        start + length,
    ))
}

impl Array {
    pub fn read(path: &Path) -> Result<Array> {
        if !path.is_file() {
            bail!("it is not a plain file");
        }
        let file = fs::read(path).into_diagnostic()?;
        let (descr, is_fortran, shape, data_start) = header(&file).ok_or_else(|| {
            miette!(help = "save the array with numpy.save", "it is not a .npy file")
        })?;
        let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
        let (Some(kind @ ('b' | 'i' | 'u' | 'f' | 'V')), Ok(size @ (1 | 2 | 4 | 8))) =
            (letters.next(), letters.as_str().parse())
        else {
            bail!(
                help = "convert it with astype",
                "its elements are not plain numbers of up to 8 bytes"
            );
        };
        if is_fortran && shape.iter().filter(|size| **size > 1).count() > 1 {
            bail!(
                help = "save numpy.ascontiguousarray(array), or array.T to keep the same bytes",
                "it is in Fortran order, so it is unclear which layout the kernel's strides describe"
            );
        }
        let held = file.len() - data_start;
        if shape.iter().try_fold(size, |bytes: usize, size| bytes.checked_mul(*size)) != Some(held)
        {
            bail!(
                help = "save it again",
                "it has {held} bytes of data, which do not make the shape {shape:?}"
            );
        }
        let is_big_endian = descr.starts_with('>');
        let mut array = Array { file, data_start, kind, size, shape, is_big_endian };
        array.swap_if_big_endian();
        Ok(array)
    }

    fn swap_if_big_endian(&mut self) {
        if self.is_big_endian {
            self.file[self.data_start..].chunks_mut(self.size).for_each(<[u8]>::reverse);
        }
    }

    /// The elements, little-endian.
    pub fn data(&mut self) -> &mut [u8] {
        &mut self.file[self.data_start..]
    }

    pub fn into_file(mut self) -> Vec<u8> {
        self.swap_if_big_endian();
        self.file
    }

    pub fn check_holds(&self, ty: ScalarType) -> Result<()> {
        use ScalarType::{F4E2M1FN, F8E5M2, F16, F32, F64, I1, I8, TF32};
        let bits = ty.bytes() * 8;
        let (kinds, remedy) = match ty {
            I1 | I8 => ("biu", "bool, int8 or uint8".to_owned()),
            F16 | F32 | F64 | TF32 => ("f", format!("float{bits}")),
            F4E2M1FN => ("iu", "uint8, with two elements in each byte".to_owned()),
            _ if !ty.is_float() => ("iu", format!("int{bits} or uint{bits}")),
            _ => (
                if ty == F8E5M2 { "iuVf" } else { "iuV" },
                format!("ml_dtypes' type, or its bits as uint{bits}"),
            ),
        };
        if self.size == ty.bytes() && kinds.contains(self.kind) {
            return Ok(());
        }
        let bits = self.size * 8;
        let held = match self.kind {
            'b' => "bool".to_owned(),
            'i' => format!("int{bits}"),
            'u' => format!("uint{bits}"),
            'f' => format!("float{bits}"),
            _ => format!("void{bits}"),
        };
        Err(miette!(help = format!("save it as {remedy}"), "it holds {held}, not {ty}"))
    }
}
