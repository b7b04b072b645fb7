//! The arithmetic of Hopper's tensor cores.
//!
//! A group of exact products and the accumulator are aligned to the largest of their exponents, cut
//! to a fixed number of fraction bits, added exactly, and rounded once. This is the model that
//! MMA-Sim (arXiv 2511.10909) measured.

use warptile_dtype::Round;
use warptile_ptx::{DataType, Form, Opcode, Operation};

use super::float::power_of_two;
use super::{Float, Int};

/// The exponent of zero, which never decides an alignment.
const LOWEST: i16 = -400;
/// How many columns are summed side by side. Every shape's N is a multiple of it.
const COLUMNS: usize = 8;

/// A or B, row by row, decoded once for all its products.
pub(crate) struct Matrix {
    values: Vec<f64>,
    exponents: Vec<i16>,
    columns: usize,
    number: Number,
    sign: f64,
}

impl Matrix {
    #[inline]
    pub fn set(&mut self, [row, column]: [usize; 2], bits: u64) {
        let (at, (value, exponent)) = (row * self.columns + column, self.number.decode(bits));
        (self.values[at], self.exponents[at]) = (value * self.sign, exponent);
    }
}

#[derive(Clone, Copy)]
enum Number {
    Float(Float),
    Int(Int),
}

impl Number {
    fn new(ty: DataType) -> Option<Number> {
        Float::new(ty).map(Number::Float).or_else(|| Int::new(ty).map(Number::Int))
    }

    /// The value of `bits`, and the exponent by which it is aligned.
    #[inline]
    fn decode(&self, bits: u64) -> (f64, i16) {
        match self {
            Number::Int(int) => (int.value(bits) as i64 as f64, 0),
            Number::Float(float) => {
                let value = float.value(bits);
                let exponent = |value: f64| (value.to_bits() >> 52 & 0x7ff) as i16 - 1023;
                let own = exponent(value).max(exponent(float.normal)).min(128);
                (value, if value == 0.0 { LOWEST } else { own })
            }
        }
    }
}

/// What one matrix instruction computes for each element of its result.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    /// The types of D, A, B and C.
    numbers: [Number; 4],
    pub bits: [u32; 4],
    /// The fraction bits that survive the alignment.
    fraction: i32,
    group: usize,
    /// Whether it is an `mma` of FP8. That is two products of `f16`, which take the low and the high
    /// halves of each register and start from zero. C is then added with an ordinary rounding.
    is_widened: bool,
    saturates: bool,
    is_xor: bool,
}

impl Product {
    /// `types` are those of D, A, B and C.
    pub fn new(form: Form, types: [DataType; 4]) -> Option<Product> {
        let [d, a, b, c] = types.map(Number::new);
        let (mut numbers, bits) = ([d?, a?, b?, c?], types.map(DataType::bits));
        if let Number::Float(float) = &mut numbers[0] {
            *float = match float.ty {
                DataType::F32 => float.rounding(Round::TowardZero),
                _ => float.as_result_of(form),
            };
        }
        // Only `wgmma` has FP8 units. `mma` widens its operands to f16.
        let is_fp8 = bits[1] == 8 && form.opcode() == Opcode::WgmmaMmaAsync;
        let (fraction, group) = match (form.opcode(), types[1]) {
            _ if is_fp8 => (13, 32),
            // ptxas makes it of two products of half the depth.
            (Opcode::WmmaMma, DataType::Tf32) => (25, 4),
            _ => (25, 256 / bits[1].max(16) as usize),
        };
        let (saturates, is_xor) = (form.has(".satfinite"), form.get() == Some(Operation::Xor));
        let is_widened = bits[1] == 8 && !is_fp8 && matches!(numbers[1], Number::Float(_));
        Some(Product { numbers, bits, fraction, group, is_widened, saturates, is_xor })
    }

    /// A or B, as `operand` is 1 or 2, filled with zeros.
    pub fn matrix(&self, operand: usize, [rows, columns]: [usize; 2], is_negated: bool) -> Matrix {
        let (number, sign) = (self.numbers[operand], if is_negated { -1.0 } else { 1.0 });
        let (values, exponents) = (vec![0.0; rows * columns], vec![LOWEST; rows * columns]);
        Matrix { values, exponents, columns, number, sign }
    }

    /// Turns `sums` from a row of C into that of D. `picks` has the row of B that each element of A's
    /// row multiplies, which for a dense A is that of its own column.
    pub fn accumulate(
        &self,
        a: &Matrix,
        row: usize,
        picks: &[usize],
        b: &Matrix,
        sums: &mut [u64],
    ) {
        let is_widened = self.is_widened;
        let group = if is_widened { a.columns / 2 } else { self.group };
        for (nth, sums) in sums.as_chunks_mut::<COLUMNS>().0.iter_mut().enumerate() {
            let terms = |range: std::ops::Range<usize>| {
                range.map(move |k| {
                    let k = if is_widened { k % group / 2 * 4 + k / group * 2 + k % 2 } else { k };
                    let (left, right) = (row * a.columns + k, picks[k] * b.columns + nth * COLUMNS);
                    let values = b.values[right..].first_chunk().expect("B has whole chunks");
                    let exponents = b.exponents[right..].first_chunk().expect("B has whole chunks");
                    Term { value: a.values[left], exponent: a.exponents[left], values, exponents }
                })
            };
            let mut number = &self.numbers[3];
            match &self.numbers[0] {
                Number::Float(float) if float.bits < 64 => {
                    let held_back = is_widened.then(|| std::mem::take(sums));
                    // A `wmma` from an `f32` to an `f16` is summed in the former, and then converted.
                    let wide = match self.numbers[3] {
                        Number::Float(own) if own.bits > float.bits => {
                            Some(own.rounding(Round::TowardZero))
                        }
                        _ => None,
                    };
                    for first in (0..a.columns).step_by(group) {
                        let terms = terms(first..a.columns.min(first + group));
                        self.fuse(wide.as_ref().unwrap_or(float), number, terms, sums);
                        number = &self.numbers[0];
                    }
                    if let Some(wide) = wide {
                        *sums = sums.map(|sum| float.bits(wide.value(sum)));
                    }
                    let nearest = float.rounding(Round::NearestEven);
                    for (sum, c) in sums.iter_mut().zip(held_back.into_iter().flatten()) {
                        let c = self.numbers[3].decode(c).0;
                        *sum = nearest.bits(nearest.fma(float.value(*sum), 1.0, c));
                    }
                }
                _ => self.chain(terms(0..a.columns), sums),
            }
        }
    }

    /// Integers and `.f64` add their products one by one.
    fn chain<'a>(&self, terms: impl Iterator<Item = Term<'a>>, sums: &mut [u64; COLUMNS]) {
        let mut totals = sums.map(|bits| self.numbers[3].decode(bits).0);
        for Term { value: a, values, .. } in terms {
            let pairs = totals.iter_mut().zip(values);
            match self.numbers[0] {
                Number::Float(float) => pairs.for_each(|(sum, b)| *sum = float.fma(a, *b, *sum)),
                _ if self.is_xor => pairs.for_each(|(sum, b)| *sum += (a - b).abs()),
                _ => pairs.for_each(|(sum, b)| *sum += a * b),
            }
        }
        *sums = totals.map(|total| match self.numbers[0] {
            Number::Float(float) => float.bits(total),
            Number::Int(int) if self.saturates => int.clamp((total as i64).into()),
            Number::Int(_) => total as i64 as u64,
        });
    }

    /// Adds one group of products to `sums`, which are of the type `from`.
    fn fuse<'a>(
        &self,
        to: &Float,
        from: &Number,
        terms: impl Iterator<Item = Term<'a>> + Clone,
        sums: &mut [u64; COLUMNS],
    ) {
        let (mut totals, mut tops, mut scales) = ([0.0; COLUMNS], [0; COLUMNS], [0.0; COLUMNS]);
        for n in 0..COLUMNS {
            (totals[n], tops[n]) = from.decode(sums[n]);
        }
        for term in terms.clone() {
            (0..COLUMNS).for_each(|n| tops[n] = tops[n].max(term.exponent + term.exponents[n]));
        }
        for n in 0..COLUMNS {
            scales[n] = power_of_two(self.fraction - i32::from(tops[n]));
            totals[n] = add_truncated(WHOLE, totals[n] * scales[n]);
        }
        for Term { value, values, .. } in terms {
            (0..COLUMNS)
                .for_each(|n| totals[n] = add_truncated(totals[n], value * values[n] * scales[n]));
        }
        for n in 0..COLUMNS {
            sums[n] = self.round(to, (totals[n] - WHOLE) / scales[n]);
        }
    }

    #[inline]
    fn round(&self, float: &Float, sum: f64) -> u64 {
        match float.ty {
            DataType::F32 if sum.abs() >= power_of_two(128) => {
                float.bits(f64::INFINITY.copysign(sum))
            }
            DataType::F32 if !sum.is_nan() => {
                float.bits(sum) & u64::MAX << (23 - self.fraction).max(0)
            }
            _ => float.bits(sum),
        }
    }
}

/// An element of A, and the elements of B that it multiplies.
struct Term<'a> {
    value: f64,
    exponent: i16,
    values: &'a [f64; COLUMNS],
    exponents: &'a [i16; COLUMNS],
}

/// Near this number an `f64` has no fraction bits.
const WHOLE: f64 = (3u64 << 51) as f64;

/// Adds the whole part of `term` to a `total` that is near [`WHOLE`]. A term has at most 24 bits, so
/// taking just under a half from it makes the sum's own rounding cut it, and the loop vectorises.
#[inline]
fn add_truncated(total: f64, term: f64) -> f64 {
    total + (term - (0.5 - 1.0 / (1u64 << 26) as f64).copysign(term))
}
