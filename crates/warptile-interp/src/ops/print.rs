//! `print_tko`.

use fish_printf::{Arg, printf_c_locale};
use warptile_tile_ir::{Inst, ScalarType, Value};

use crate::machine::{Machine, Outcome};
use crate::number::Float;
use crate::{FailureKind, layout};

/// The most digits in a width or a precision.
const MAX_DIGITS: usize = 4;

/// Appends one element as a C conversion such as `%5d` prints it, if it suits the type.
fn element(text: &mut String, conversion: &str, ty: ScalarType, bits: u64) -> Option<()> {
    let arg = match (conversion.chars().last()?, ty.is_float()) {
        ('e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'a' | 'A', true) => {
            Arg::Float(Float::new(ty).value(bits))
        }
        ('d' | 'i', false) if ty != ScalarType::I1 => Arg::SInt(ty.sign_extend(bits), 64),
        // As in C, a narrow integer is first promoted to `int`.
        ('u' | 'o' | 'x' | 'X', false) if matches!(ty.bits(), 2..32) => {
            Arg::UInt((ty.sign_extend(bits) as u32).into())
        }
        ('d' | 'i' | 'u' | 'o' | 'x' | 'X' | 'c' | 'p', false) => Arg::UInt(bits),
        _ => return None,
    };
    let is_short =
        conversion.split(|c: char| !c.is_ascii_digit()).all(|run| run.len() <= MAX_DIGITS);
    is_short.then(|| printf_c_locale(text, conversion, &mut [arg]).ok())?.map(drop)
}

impl Machine<'_> {
    #[inline(never)]
    pub(super) fn print(
        &mut self,
        inst: &Inst,
        mut format: &str,
        values: &[Value],
        token: Option<Value>,
    ) -> Outcome {
        let (mut text, mut values) = (String::new(), values.iter());
        while let Some(start) = format.find('%') {
            let length = format[start + 1..].find(|c| "diuoxXeEfFgGaAcspn%".contains(c));
            let end = start + 2 + length.expect("the verifier required each conversion to end");
            text.push_str(&format[..start]);
            match &format[start..end] {
                escape if escape.ends_with('%') => text.push('%'),
                conversion => {
                    let value = *values.next().expect("the verifier counted the values");
                    self.print_tile(&mut text, conversion, value).ok_or_else(|| {
                        let (conversion, ty) = (conversion.to_owned(), self.ty(value).to_string());
                        self.fail(inst, FailureKind::Format { conversion, ty })
                    })?;
                }
            }
            format = &format[end..];
        }
        (self.output)(&(text + format));
        self.give_token(inst, self.token(token));
        Ok(())
    }

    /// Appends a tile as nested lists.
    fn print_tile(&self, text: &mut String, conversion: &str, value: Value) -> Option<()> {
        let shape = self.shape(value);
        let strides = layout::strides(shape);
        let lists_that_start_at = |at: usize| {
            strides
                .iter()
                .zip(shape)
                .filter(|(stride, size)| at.is_multiple_of(*stride * *size))
                .count()
        };
        for (at, bits) in self.tile(value).words.iter().enumerate() {
            text.push_str(if at == 0 { "" } else { ", " });
            text.push_str(&"[".repeat(lists_that_start_at(at)));
            element(text, conversion, self.scalar_type(value), *bits)?;
            text.push_str(&"]".repeat(lists_that_start_at(at + 1)));
        }
        Some(())
    }
}
