//! Numbers of every scalar type, written so that each bit comes back.

use std::fmt;

use crate::ScalarType;

/// A decimal number, or the bits in hexadecimal where no decimal gives them, as for a NaN.
pub fn write(out: &mut fmt::Formatter, ty: ScalarType, bits: u64) -> fmt::Result {
    let Some(format) = ty.float_format() else {
        return if ty == ScalarType::I1 {
            write!(out, "{bits}")
        } else {
            write!(out, "{}", ty.sign_extend(bits))
        };
    };
    let value = format.decode(bits);
    let decimal =
        if ty == ScalarType::F64 { format!("{value:?}") } else { format!("{:?}", value as f32) };
    if read(ty, &decimal) == Some(bits) {
        out.write_str(&decimal)
    } else {
        write!(out, "{bits:#x}")
    }
}

/// The bits of `word`, unless it is no number or lies outside the range of `ty`.
pub fn read(ty: ScalarType, word: &str) -> Option<u64> {
    if let Some(digits) = word.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().filter(|bits| ty.holds(*bits));
    }
    let Some(format) = ty.float_format() else {
        let range = -(1 << (ty.bits() - 1))..=i128::from(ty.mask());
        return word.parse().ok().filter(|n| range.contains(n)).map(|n| n as u64 & ty.mask());
    };
    let value: f64 = word.parse().ok()?;
    // By way of an f64, an f32 would be rounded twice.
    let bits = match ty {
        ScalarType::F32 => word.parse::<f32>().ok()?.to_bits().into(),
        _ => format.encode(value),
    };
    let held = format.decode(bits);
    let in_range = if held.is_infinite() {
        word.trim_start_matches(['-', '+']) == "inf"
    } else {
        // The small floats saturate. Rounding alone loses no more than this.
        held == 0.0 || value.abs() <= 1.5 * held.abs() && value.signum() == held.signum()
    };
    (in_range && !value.is_nan()).then_some(bits)
}
