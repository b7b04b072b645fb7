//! A kernel's messages as C strings, which both outputs need.

use std::fmt::Write;

use crate::types::Class;
use crate::{Kernel, Operand, Scalar};

/// `text` between quotes, as C++ reads it. Octal escapes cannot run into what follows.
pub(crate) fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\?".contains(&byte) => out.push(byte.into()),
            _ => _ = write!(out, "\\{byte:03o}"),
        }
    }
    out + "\""
}

/// `text` with each NUL spelled out, since a C string would end there.
pub(crate) fn without_nul(text: &str) -> String {
    text.replace('\0', "\\0")
}

/// The `printf` format for a print whose integers have been widened to 64 bits.
pub(crate) fn printf_format(kernel: &Kernel, text: &str, values: &[Operand]) -> String {
    let text = without_nul(text).replace('%', "%%");
    let mut pieces = text.split("{}");
    let mut format = pieces.next().unwrap_or_default().to_owned();
    for (value, piece) in values.iter().zip(pieces) {
        let ty = kernel.type_of(*value).carrier();
        let conversion = match ty.class() {
            Class::Signed => "%lld",
            Class::Unsigned => "%llu",
            _ if ty == Scalar::F64 => "%.17g",
            _ => "%.9g",
        };
        format.extend([conversion, piece]);
    }
    format
}
