//! Elementwise functions that neither IR has, built from those that both do.

use super::{Operand, Tile, scalar};
use crate::stage::at_caller;
use crate::{Element, Float, Int};

/// Minimax fits, lowest power first: `erf(x) / x - 1` in `x * x` below 1, and the base-2 logarithm of
/// `1 - erf(x)` in `x - 1` from there up to `limit`, where `erf` rounds to 1.
struct ErfFit {
    near: &'static [f64],
    far: &'static [f64],
    limit: f64,
}

#[rustfmt::skip]
const ERF_F32: ErfFit = ErfFit {
    near: &[
        0.128379166, -0.37612626, 0.112835996, -0.0268544331, 0.00518951239, -0.000802063849,
        7.88844118e-5,
    ],
    far: &[
        -2.66841674, -3.80722427, -1.21636248, -0.0598733909, 0.0142705692, -0.00263542146,
        0.000267960073,
    ],
    limit: 4.0,
};

#[rustfmt::skip]
const ERF_F64: ErfFit = ErfFit {
    near: &[
        0.12837916709551256, -0.3761263890318355, 0.1128379167094524, -0.026866170643274092,
        0.00522397760740672, -0.0008548325988925737, 0.00012055295298332266, -1.4924744253721584e-5,
        1.644751280936263e-6, -1.6209139948395612e-7, 1.3722826020973819e-8, -7.800917639267284e-10,
    ],
    far: &[
        -2.6684166967815997, -3.807225345853513, -1.2163466576912405, -0.05995998993018043,
        0.014475748917597647, -0.0028535024969536323, 0.00034235165935284616, 3.800283395589532e-5,
        -3.936662644129674e-5, 1.4129907269574643e-5, -3.255751948932205e-6, 4.293730893181667e-7,
        1.1114562556034384e-8, -1.9904942948925002e-8, 4.6050253141614226e-9,
        -5.220665986226161e-10, 2.5053716229485014e-11,
    ],
    limit: 6.0,
};

/// The polynomial with these coefficients, lowest power first. Each step is rounded once.
pub(crate) fn polynomial<T: Float>(x: Tile<T>, coefficients: &[f64]) -> Tile<T> {
    let descending = coefficients.iter().rev().map(|it| scalar(T::from_f64(*it)));
    descending.reduce(|sum, next| sum.mul_add(x, next)).expect("there is a coefficient")
}

/// `1 / n!` for each `n` from 0.
pub(crate) fn inverse_factorials() -> impl Iterator<Item = f64> {
    (1u32..).scan(1.0, |term, n| Some(std::mem::replace(term, *term / f64::from(n))))
}

fn is_double<T: Float>() -> bool {
    T::TYPE.bits() == 64
}

fn erf<T: Float>(x: Tile<T>) -> Tile<T> {
    let (fit, one) = (if is_double::<T>() { ERF_F64 } else { ERF_F32 }, T::from_f64(1.0));
    let near = polynomial(x * x, fit.near).mul_add(x, x);
    let far = scalar(one) - polynomial(x.abs().min(T::from_f64(fit.limit)) - one, fit.far).exp2();
    x.abs().ge(one).select(far.copysign(x), near)
}

fn sigmoid<T: Float>(x: Tile<T>) -> Tile<T> {
    ((-x).exp() + T::from_f64(1.0)).recip()
}

/// The quotient makes up for what the sum lost to rounding.
fn ln_1p<T: Float>(x: Tile<T>) -> Tile<T> {
    let one = T::from_f64(1.0);
    let sum = x + one;
    let is_itself = sum.eq(one) | x.eq(T::from_f64(f64::INFINITY));
    is_itself.select(x, sum.ln() * (x / (sum - one)))
}

/// Near zero the subtraction would cancel, so the series stands in for it.
fn exp_m1<T: Float>(x: Tile<T>) -> Tile<T> {
    let (terms, one) = (if is_double::<T>() { 18 } else { 10 }, T::from_f64(1.0));
    let series = polynomial(x, &Vec::from_iter(inverse_factorials().skip(1).take(terms)));
    x.abs().lt(one).select(series * x, x.exp() - one)
}

macro_rules! through_f32 {
    ($($(#[$doc:meta])* $function:ident;)*) => {
        impl<T: Float> Tile<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $function(self) -> Self {
                at_caller(|| match T::TYPE.bits() {
                    16 => $function(self.cast::<f32>()).cast(),
                    _ => $function(self),
                })
            }
        )*}
    };
}

through_f32! {
    /// The error function.
    erf;
    /// The logistic function, `1 / (1 + e^-x)`.
    sigmoid;
    /// `ln(1 + x)`, which stays accurate near zero.
    #[doc(alias = "log1p")]
    ln_1p;
    /// `e^x - 1`, which stays accurate near zero.
    #[doc(alias = "expm1")]
    exp_m1;
}

fn copysign<T: Element, Bits: Int>(magnitude: Tile<T>, sign: Tile<T>) -> Tile<T> {
    let rest = scalar(Bits::from_raw(Bits::TYPE.mask() >> 1));
    (magnitude.bitcast::<Bits>() & rest | sign.bitcast::<Bits>() & !rest).bitcast()
}

impl<T: Float> Tile<T> {
    /// The magnitude of each element, with the sign of `sign`.
    #[track_caller]
    pub fn copysign(self, sign: impl Operand<T>) -> Self {
        at_caller(|| match T::TYPE.bits() {
            16 => copysign::<T, u16>(self, sign.into_tile()),
            32 => copysign::<T, u32>(self, sign.into_tile()),
            _ => copysign::<T, u64>(self, sign.into_tile()),
        })
    }

    /// Rounds toward zero, to a whole number.
    #[track_caller]
    pub fn trunc(self) -> Self {
        self.abs().floor().copysign(self)
    }

    /// Rounds to the nearest whole number, with halves going away from zero.
    #[track_caller]
    pub fn round(self) -> Self {
        let whole = self.abs().floor();
        let goes_up = (self.abs() - whole).ge(T::from_f64(0.5));
        goes_up.select(whole + T::from_f64(1.0), whole).copysign(self)
    }

    /// Rounds to the nearest whole number, with halves going to the even one.
    #[track_caller]
    #[doc(alias = "rint")]
    pub fn round_ties_even(self) -> Self {
        let (half, away) = (T::from_f64(0.5), self.abs().round());
        let is_odd_tie = (away - self.abs()).eq(half) & (away * half).floor().ne(away * half);
        is_odd_tie.select(away - T::from_f64(1.0), away).copysign(self)
    }
}

/// Sums the bits in pairs, then in fours, then in bytes, and adds up the bytes with one product.
fn count_ones(x: Tile<u32>) -> Tile<u32> {
    let x = x - (x >> 1 & 0x5555_5555);
    let x = (x & 0x3333_3333) + (x >> 2 & 0x3333_3333);
    (((x + (x >> 4)) & 0x0f0f_0f0f) * 0x0101_0101) >> 24
}

impl<T: Int> Tile<T> {
    /// How many bits of each element are 1.
    #[track_caller]
    #[doc(alias = "popcount", alias = "popc")]
    pub fn count_ones(self) -> Tile<u32> {
        at_caller(|| match T::TYPE.bits() {
            64 => count_ones(self.cast()) + count_ones((self >> 32).cast()),
            _ => count_ones(self.cast::<u32>() & T::TYPE.mask() as u32),
        })
    }

    /// How many bits of each element are 0.
    #[track_caller]
    pub fn count_zeros(self) -> Tile<u32> {
        (!self).count_ones()
    }

    /// How many zeros are above each element's highest 1.
    #[track_caller]
    #[doc(alias = "clz")]
    pub fn leading_zeros(self) -> Tile<u32> {
        let shifts = (0..T::TYPE.bits().ilog2()).map(|step| 1 << step);
        at_caller(|| shifts.fold(self, |filled, by: u32| filled | filled >> by).count_zeros())
    }

    /// How many zeros are below each element's lowest 1.
    #[track_caller]
    #[doc(alias = "ctz", alias = "ffs")]
    pub fn trailing_zeros(self) -> Tile<u32> {
        (!self & (self - T::from_raw(1))).count_ones()
    }
}
