//! Printing a tensor's values in NumPy's layout.

use std::fmt::{self, Write};

use warptile_dtype::ScalarType;

use super::Tensor;
use crate::{Element, Result};

/// A tensor with more elements shows only the ends of each axis.
const MOST_ELEMENTS: usize = 1000;

/// How many indices each end shows.
const EDGE: usize = 3;

const LINE_WIDTH: usize = 75;

/// The most digits after the point, unless the format states a precision.
const PRECISION: usize = 8;

/// Shows the values as NumPy's `print` does. It waits for the kernels that were launched before.
impl<T: Element> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_cut = |size: usize| self.len() > MOST_ELEMENTS && size > 2 * EDGE;
        let axes = Vec::from_iter(self.shape().iter().map(|size| (*size, is_cut(*size))));
        let elements = match self.shown(&axes) {
            Ok(elements) if elements.is_empty() => return f.write_str("[]"),
            Ok(elements) => elements,
            Err(error) => return write!(f, "<{error}>"),
        };
        let mut cells = cells(&elements, f.precision().unwrap_or(PRECISION)).into_iter();
        let mut text = String::new();
        write_axes(&mut text, &axes, 0, &mut cells)?;
        f.write_str(&text)
    }
}

/// Shows the type, the shape and the device, and then the values.
impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        writeln!(f, "Tensor<{name}>{:?} on {}", self.shape(), self.device())?;
        fmt::Display::fmt(self, f)
    }
}

impl<T: Element> Tensor<T> {
    /// The elements that are printed, given each axis's size and whether it is cut.
    fn shown(&self, axes: &[(usize, bool)]) -> Result<Vec<T>> {
        if axes.iter().all(|(_, is_cut)| !is_cut) {
            return self.to_vec();
        }
        let ((size, is_cut), mut elements) = (axes[0], Vec::new());
        let skipped = if is_cut { EDGE..size - EDGE } else { 0..0 };
        for index in (0..skipped.start).chain(skipped.end..size) {
            elements.extend(self.select(0, index)?.shown(&axes[1..])?);
        }
        Ok(elements)
    }
}

fn write_axes(
    text: &mut String,
    axes: &[(usize, bool)],
    depth: usize,
    cells: &mut impl Iterator<Item = String>,
) -> fmt::Result {
    let Some((&(size, is_cut), inner)) = axes.split_first() else {
        return text.write_str(&cells.next().unwrap_or_default());
    };
    text.push('[');
    for place in 0..if is_cut { 2 * EDGE + 1 } else { size } {
        let mut item = String::new();
        match is_cut && place == EDGE {
            true => item.push_str("..."),
            false => write_axes(&mut item, inner, depth + 1, cells)?,
        }
        // A row starts after its brackets, and leaves room for as many to close it.
        let column = text.rfind('\n').map_or(depth + text.len(), |start| text.len() - start - 1);
        let is_full = column + 1 + item.len() + depth + 1 > LINE_WIDTH;
        match inner.len().max(is_full.into()) {
            _ if place == 0 => {}
            0 => text.push(' '),
            breaks => {
                text.truncate(text.trim_end().len());
                write!(text, "{}{}", "\n".repeat(breaks), " ".repeat(depth + 1))?;
            }
        }
        text.push_str(&item);
    }
    text.write_char(']')
}

/// Each element as text. All have one width, and their points line up.
fn cells<T: Element>(elements: &[T], precision: usize) -> Vec<String> {
    let bits = elements.iter().map(|element| element.to_raw());
    let parts: Vec<(String, String)> = match T::TYPE.float_format() {
        Some(format) => {
            let reads_back = |value: f64, own: f64| format.decode(format.encode(value)) == own;
            floats(&Vec::from_iter(bits.map(|it| format.decode(it))), precision, reads_back)
        }
        None => Vec::from_iter(bits.map(|bits| match T::TYPE {
            ScalarType::I1 => ((bits != 0).to_string(), String::new()),
            ty if T::SIGNED => (ty.sign_extend(bits).to_string(), String::new()),
            _ => (bits.to_string(), String::new()),
        })),
    };
    // A word such as `inf` has no point, and ends where the numbers do.
    let has_points = parts.iter().any(|(_, rest)| !rest.is_empty());
    let is_word = |rest: &str| has_points && rest.is_empty();
    let after = parts.iter().map(|(_, rest)| rest.len()).max().unwrap_or(0);
    let widths =
        parts.iter().map(|(whole, rest)| whole.len() + if is_word(rest) { 0 } else { after });
    let width = widths.max().unwrap_or(0);
    let cell = |(whole, rest): &(String, String)| match is_word(rest) {
        true => format!("{whole:>width$}"),
        false => format!("{:>width$}", format!("{whole}{rest:after$}")),
    };
    parts.iter().map(cell).collect()
}

/// What comes before each value's point, and the rest. Each has the fewest digits that read back as it.
fn floats(
    values: &[f64],
    precision: usize,
    reads_back: impl Fn(f64, f64) -> bool,
) -> Vec<(String, String)> {
    let sizes = values.iter().map(|it| it.abs()).filter(|it| it.is_finite() && *it > 0.0);
    let (least, greatest) = (sizes.clone().fold(f64::MAX, f64::min), sizes.fold(0.0, f64::max));
    let has_exponents = greatest >= 1e8 || least < 1e-4 || greatest / least > 1e3;
    let written = |value: f64, digits: usize| match has_exponents {
        true => format!("{value:.digits$e}"),
        false => format!("{value:.digits$}"),
    };
    let digits = |value: f64| {
        let parsed = |digits| written(value, digits).parse().unwrap_or(value);
        let is_enough = |digits: &usize| {
            reads_back(parsed(*digits), value) || parsed(*digits) == parsed(precision)
        };
        (0..precision).find(is_enough).unwrap_or(precision)
    };
    let most = values.iter().filter(|it| it.is_finite()).map(|it| digits(*it)).max().unwrap_or(0);
    let parts = values.iter().map(|&value| {
        if !value.is_finite() {
            return (value.to_string().to_lowercase(), String::new());
        }
        let text = written(value, if has_exponents { most } else { digits(value) });
        let (number, exponent) = text.split_once('e').unwrap_or((&text, ""));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let exponent = exponent.parse().map_or(String::new(), |it: i32| format!("e{it:+03}"));
        (whole.to_owned(), format!(".{fraction}{exponent}"))
    });
    parts.collect()
}
