//! Floating-point arithmetic, in every rounding mode.
//!
//! A type narrower than `f64` is computed in `f64`. Its products are exact there, and its sums are
//! rounded to odd, so the one rounding to the type itself gives the correctly rounded result.

use std::f64::consts::TAU;

use rustc_apfloat::Float as _;
use rustc_apfloat::ieee::Double;
use warptile_dtype::{FloatFormat, Round, ScalarType};
use warptile_ptx::{DataType, Form, Opcode, Operation, Rounding};

use super::{Function, function, mask};

/// A floating-point type, with what an instruction does to its operands and its result.
#[derive(Clone, Copy)]
pub(crate) struct Float {
    pub ty: DataType,
    pub bits: u32,
    format: FloatFormat,
    /// The least normal value.
    pub normal: f64,
    pub round: Round,
    /// `.ftz`
    flushes: bool,
    /// The range of `.sat`, `.relu` or `.satfinite`.
    range: Option<[f64; 2]>,
    /// `.sat` makes NaN zero.
    drops_nan: bool,
}

impl Float {
    pub fn new(ty: DataType) -> Option<Float> {
        let (scalar, least_exponent) = match ty {
            DataType::E4m3 => (ScalarType::F8E4M3FN, -6),
            DataType::E5m2 => (ScalarType::F8E5M2, -14),
            DataType::F16 => (ScalarType::F16, -14),
            DataType::Bf16 => (ScalarType::BF16, -126),
            DataType::Tf32 => (ScalarType::TF32, -126),
            DataType::F32 => (ScalarType::F32, -126),
            DataType::F64 => (ScalarType::F64, -1022),
            _ => return None,
        };
        let (format, normal) = (scalar.float_format()?, power_of_two(least_exponent));
        let (bits, round) = (ty.bits(), Round::NearestEven);
        Some(Float {
            ty,
            bits,
            format,
            normal,
            round,
            flushes: false,
            range: None,
            drops_nan: false,
        })
    }

    pub fn flushing(self, flushes: bool) -> Float {
        Float { flushes, ..self }
    }

    pub fn rounding(self, round: Round) -> Float {
        Float { round, ..self }
    }

    /// The type of `form`'s result, with its rounding and its clamping.
    pub fn as_result_of(self, form: Form) -> Float {
        let round = match form.get() {
            Some(Rounding::NearestAway) => Round::NearestAway,
            Some(Rounding::Zero) => Round::TowardZero,
            Some(Rounding::Down) => Round::Down,
            Some(Rounding::Up) => Round::Up,
            _ => Round::NearestEven,
        };
        let largest =
            || self.format.decode(self.format.encode_rounded(f64::MAX, Round::TowardZero));
        let (drops_nan, is_rectified) = (form.has(".sat"), form.has(".relu"));
        let most = if form.has(".satfinite") { largest() } else { f64::INFINITY };
        let range = match (drops_nan, is_rectified) {
            (true, _) => Some([0.0, 1.0]),
            (_, true) => Some([0.0, most]),
            _ => most.is_finite().then_some([-most, most]),
        };
        Float { round, range, drops_nan, ..self }
    }

    #[inline]
    fn flush(&self, value: f64) -> f64 {
        if self.flushes && value.abs() < self.normal { 0f64.copysign(value) } else { value }
    }

    #[inline]
    pub fn value(&self, bits: u64) -> f64 {
        self.flush(match self.ty {
            DataType::F32 => f32::from_bits(bits as u32).into(),
            DataType::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            DataType::F16 if bits & 0x7c00 != 0x7c00 => {
                // Its fields are put in an `f64`'s places, and the product corrects the bias.
                let normal = f64::from_bits((bits & 0x8000) << 48 | (bits & 0x7fff) << 42);
                if bits & 0x7c00 == 0 {
                    ((bits & 0x3ff) as f64 * power_of_two(-24)).copysign(normal)
                } else {
                    normal * power_of_two(1008)
                }
            }
            _ => self.format.decode(bits & mask(self.bits)),
        })
    }

    /// The bits of `value`, rounded. Every NaN but one of `.f64` becomes the canonical one.
    #[inline]
    pub fn bits(&self, value: f64) -> u64 {
        let value = match self.range {
            _ if value.is_nan() && self.drops_nan => 0.0,
            Some([least, _]) if value <= least => least,
            Some([_, most]) if value > most => most,
            _ => value,
        };
        let bits = match (self.ty, self.round) {
            (DataType::F32, Round::NearestEven) if !value.is_nan() => {
                (value as f32).to_bits().into()
            }
            (DataType::F32, Round::TowardZero)
                if (self.normal..=f32::MAX.into()).contains(&value.abs()) =>
            {
                (f64::from_bits(value.to_bits() & !mask(29)) as f32).to_bits().into()
            }
            _ => self.format.encode_rounded(value, self.round),
        };
        // A result is flushed even if only the subnormals' coarser steps would round it up to a normal.
        let is_tiny = || {
            let doubled =
                || self.format.decode(self.format.encode_rounded(2.0 * value, self.round));
            let flushed = self.value(bits).abs();
            flushed == 0.0 || flushed == self.normal && doubled().abs() < 2.0 * self.normal
        };
        if self.flushes && is_tiny() { bits & self.format.sign_bit() } else { bits }
    }

    /// `a * b + c`, ready for [`bits`](Self::bits) to round.
    pub fn fma(self, a: f64, b: f64, c: f64) -> f64 {
        match (self.ty, self.round) {
            (DataType::F64, Round::NearestEven) => a.mul_add(b, c),
            (DataType::F64, _) => {
                from_soft(soft(a).mul_add_r(soft(b), soft(c), self.soft_round()).value)
            }
            _ => self.odd_sum(a * b, c),
        }
    }

    fn odd_sum(self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        if sum == 0.0 && self.round == Round::Down {
            return -(-a - b);
        }
        let error = (a - (sum - (sum - a))) + (b - (sum - a));
        match sum.is_finite() && error != 0.0 && sum.to_bits() & 1 == 0 {
            true if error > 0.0 => sum.next_up(),
            true => sum.next_down(),
            false => sum,
        }
    }

    fn product(self, a: f64, b: f64) -> f64 {
        if self.is_directed_double() {
            from_soft(soft(a).mul_r(soft(b), self.soft_round()).value)
        } else {
            a * b
        }
    }

    fn quotient(self, a: f64, b: f64) -> f64 {
        if self.is_directed_double() {
            from_soft(soft(a).div_r(soft(b), self.soft_round()).value)
        } else {
            a / b
        }
    }

    fn root(self, a: f64) -> f64 {
        let root = a.sqrt();
        if !self.is_directed_double() || !root.is_normal() {
            return root;
        }
        // Scaling keeps the residual of a tiny value from underflowing.
        let scale = if a < 1.0 { power_of_two(256) } else { 1.0 };
        let excess = (root * scale).mul_add(root * scale, -a * scale * scale);
        match self.round {
            Round::Up if excess < 0.0 => root.next_up(),
            Round::Down | Round::TowardZero if excess > 0.0 => root.next_down(),
            _ => root,
        }
    }

    /// An integer of up to 64 bits, ready for [`bits`](Self::bits) to round.
    pub fn integer(self, value: i128) -> f64 {
        if self.ty == DataType::F64 {
            return from_soft(Double::from_i128_r(value, self.soft_round()).value);
        }
        let nearest = value as f64;
        self.rounding(Round::NearestEven).odd_sum(nearest, (value - nearest as i128) as f64)
    }

    fn is_directed_double(self) -> bool {
        self.ty == DataType::F64 && self.round != Round::NearestEven
    }

    fn soft_round(self) -> rustc_apfloat::Round {
        match self.round {
            Round::TowardZero => rustc_apfloat::Round::TowardZero,
            Round::Down => rustc_apfloat::Round::TowardNegative,
            Round::Up => rustc_apfloat::Round::TowardPositive,
            _ => rustc_apfloat::Round::NearestTiesToEven,
        }
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn from_soft(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

pub(super) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The greater or the lesser. A NaN loses, and -0 is less than +0.
fn extreme(is_max: bool, a: f64, b: f64) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_gt() == is_max { a } else { b }
}

pub(super) fn arithmetic(form: Form, float: Float) -> Option<Function> {
    use Opcode::*;
    if form.has(".oob") || float.bits < 16 {
        return None;
    }
    let it = float.flushing(form.has(".ftz")).as_result_of(form);
    let (sign, is_approximate) = (it.format.sign_bit(), form.has(".approx"));
    let unary = |body: fn(f64) -> f64| function(move |[a, ..]| it.bits(body(it.value(a))));
    let binary = |body: fn(Float, f64, f64) -> f64| {
        function(move |[a, b, ..]| it.bits(body(it, it.value(a), it.value(b))))
    };
    let is_plain = !it.flushes && it.range.is_none() && it.round == Round::NearestEven;
    let is_native = is_plain && it.ty == DataType::F32;
    let flushed = move |a: u64| if it.value(a) == 0.0 { a & sign } else { a };
    Some(match form.opcode() {
        Add if is_native => native(|a, b, _| a + b),
        Sub if is_native => native(|a, b, _| a - b),
        Mul if is_native => native(|a, b, _| a * b),
        Fma | Mad if is_native => native(f32::mul_add),
        Add => binary(|it, a, b| it.fma(a, 1.0, b)),
        Sub => binary(|it, a, b| it.fma(b, -1.0, a)),
        Mul => binary(Float::product),
        Fma | Mad => {
            function(move |[a, b, c, ..]| it.bits(it.fma(it.value(a), it.value(b), it.value(c))))
        }
        // It multiplies by a reciprocal, which is flushed if the divisor is huge.
        Div if is_approximate => {
            binary(|it, a, b| if b.abs() * it.normal > 1.0 { a * 0f64.copysign(b) } else { a / b })
        }
        Div | DivFull => binary(Float::quotient),
        Rcp if it.ty == DataType::F64 && !is_approximate => {
            // With a rounding mode, `.ftz` is accepted and does nothing.
            let it = it.flushing(false);
            function(move |[a, ..]| it.bits(it.quotient(1.0, it.value(a))))
        }
        Rcp | Rsqrt if it.ty == DataType::F64 && form.has(".ftz") => {
            let (body, upper): (fn(f64) -> f64, _) =
                (if form.opcode() == Rcp { f64::recip } else { |a| a.sqrt().recip() }, !mask(32));
            function(move |[a, ..]| it.bits(body(it.value(a & upper))) & upper)
        }
        Rcp => function(move |[a, ..]| it.bits(it.quotient(1.0, it.value(a)))),
        Sqrt => function(move |[a, ..]| it.bits(it.root(it.value(a)))),
        Rsqrt => unary(|a| a.sqrt().recip()),
        Sin if form.has(".2pi") => unary(|a| (a * TAU).sin()),
        Cos if form.has(".2pi") => unary(|a| (a * TAU).cos()),
        Sin => unary(f64::sin),
        Cos => unary(f64::cos),
        Lg2 => unary(f64::log2),
        Ex2 => unary(f64::exp2),
        Tanh => unary(f64::tanh),
        Abs => function(move |[a, ..]| flushed(a) & !sign),
        Neg => function(move |[a, ..]| flushed(a) ^ sign),
        Copysign => function(move |[a, b, ..]| a & sign | b & !sign),
        Min | Max => min_max(form, it),
        Testp => classify(form, it)?,
        _ => return None,
    })
}

/// The commonest forms are the host's own, apart from which NaN they give.
fn native(body: impl Fn(f32, f32, f32) -> f32 + Send + Sync + 'static) -> Function {
    function(move |[a, b, c, ..]| {
        let value =
            body(f32::from_bits(a as u32), f32::from_bits(b as u32), f32::from_bits(c as u32));
        if value.is_nan() { mask(31) } else { value.to_bits().into() }
    })
}

fn min_max(form: Form, it: Float) -> Function {
    let (is_max, count) = (form.opcode() == Opcode::Max, form.parameters().len() - 1);
    let [keeps_nan, takes_magnitudes, xors_sign] =
        [".NaN", ".abs", ".xorsign"].map(|word| form.has(word));
    function(move |inputs| {
        let values = inputs[..count].iter().map(|input| it.value(*input));
        let values = values.map(|value| if takes_magnitudes { value.abs() } else { value });
        let pick = |a: f64, b: f64| {
            if keeps_nan && (a.is_nan() || b.is_nan()) { f64::NAN } else { extreme(is_max, a, b) }
        };
        let value = values.reduce(pick).unwrap_or(f64::NAN);
        let is_negated = xors_sign && (inputs[0] ^ inputs[1]) & it.format.sign_bit() != 0;
        it.bits(if is_negated { -value } else { value })
    })
}

fn classify(form: Form, it: Float) -> Option<Function> {
    // The ISA counts zero as normal.
    let test: fn(f64, bool) -> bool = match form.modifiers().next()? {
        ".finite" => |value, _| value.is_finite(),
        ".infinite" => |value, _| value.is_infinite(),
        ".number" => |value, _| !value.is_nan(),
        ".notanumber" => |value, _| value.is_nan(),
        ".normal" => |value, is_subnormal| value.is_finite() && !is_subnormal,
        _ => |_, is_subnormal| is_subnormal,
    };
    Some(function(move |[a, ..]| {
        let value = it.value(a);
        test(value, value != 0.0 && value.abs() < it.normal).into()
    }))
}

pub(super) fn reduction(operation: Operation, it: Float) -> Option<Function> {
    let body: fn(Float, f64, f64) -> f64 = match operation {
        Operation::Add => |it, a, b| it.fma(a, 1.0, b),
        Operation::Min => |_, a, b| extreme(false, a, b),
        Operation::Max => |_, a, b| extreme(true, a, b),
        _ => return None,
    };
    Some(function(move |[old, b, ..]| it.bits(body(it, it.value(old), it.value(b)))))
}
