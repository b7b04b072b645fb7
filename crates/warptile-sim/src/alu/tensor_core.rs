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
const LOWEST: i32 = -400;

/// An element of a matrix, decoded once for all its products.
#[derive(Clone, Copy, Default)]
pub(crate) struct Term {
    value: f64,
    exponent: i32,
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

    fn term(self, bits: u64) -> Term {
        match self {
            Number::Int(int) => Term { value: int.value(bits) as f64, exponent: 0 },
            Number::Float(float) => {
                let value = float.value(bits);
                Term {
                    value,
                    exponent: if value == 0.0 {
                        LOWEST
                    } else {
                        exponent(value.abs().max(float.normal))
                    },
                }
            }
        }
    }
}

fn exponent(value: f64) -> i32 {
    (value.to_bits() >> 52 & 0x7ff) as i32 - 1023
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
        let (fraction, group) =
            if is_fp8 { (13, 32) } else { (25, 256 / bits[1].max(16) as usize) };
        let (saturates, is_xor) = (form.has(".satfinite"), form.get() == Some(Operation::Xor));
        Some(Product { numbers, bits, fraction, group, saturates, is_xor })
    }

    /// An element of A or of B, as `operand` is 1 or 2.
    pub fn term(&self, operand: usize, bits: u64, is_negated: bool) -> Term {
        let term = self.numbers[operand].term(bits);
        Term { value: if is_negated { -term.value } else { term.value }, ..term }
    }

    /// The bits of `c` plus the products of `row` and `column`.
    pub fn accumulate(&self, row: &[Term], column: &[Term], c: u64) -> u64 {
        let pairs = row.iter().zip(column).map(|(a, b)| (a.value, b.value));
        let mut sum = self.numbers[3].term(c);
        match self.numbers[0] {
            Number::Int(int) => {
                let term = |(a, b): (f64, f64)| if self.is_xor { (a - b).abs() } else { a * b };
                let total = (sum.value + pairs.map(term).sum::<f64>()) as i64;
                if self.saturates { int.clamp(total.into()) } else { total as u64 }
            }
            Number::Float(float) if float.bits == 64 => {
                float.bits(pairs.fold(sum.value, |sum, (a, b)| float.fma(a, b, sum)))
            }
            Number::Float(float) => {
                let mut bits = c;
                for (row, column) in row.chunks(self.group).zip(column.chunks(self.group)) {
                    bits = self.round(float, self.fused_sum(row, column, sum));
                    sum = self.numbers[0].term(bits);
                }
                bits
            }
        }
    }

    fn fused_sum(&self, row: &[Term], column: &[Term], c: Term) -> f64 {
        let (mut top, mut plain) = (c.exponent, c.value);
        for (a, b) in row.iter().zip(column) {
            (top, plain) = (top.max(a.exponent + b.exponent), plain + a.value * b.value);
        }
        if !plain.is_finite() {
            return plain;
        }
        let scale = power_of_two(self.fraction - top);
        let mut sum = (c.value * scale) as i64;
        for (a, b) in row.iter().zip(column) {
            sum += (a.value * b.value * scale) as i64;
        }
        sum as f64 / scale
    }

    fn round(&self, float: Float, sum: f64) -> u64 {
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
