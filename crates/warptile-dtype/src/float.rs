//! Exact conversion between `f64` and every binary floating-point layout.

/// What a layout does with its largest exponent, and with values too large for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Specials {
    /// Infinities and NaNs. Overflow gives an infinity.
    Ieee,
    /// Infinities and NaNs, but conversion clamps to the largest finite value, as the GPU's does.
    SaturatingIeee,
    /// No infinity, and one NaN with every bit set. Conversion clamps.
    SaturatingNanOnly,
    /// No infinity and no NaN. Conversion clamps, and NaN becomes the largest value.
    Finite,
}

/// Which neighbour stands for a value that a layout cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Round {
    /// The nearer, and on a tie the one with an even significand.
    NearestEven,
    /// The nearer, and on a tie the one farther from zero.
    NearestAway,
    /// The one nearer to zero.
    TowardZero,
    /// The lesser.
    Down,
    /// The greater.
    Up,
}

/// The layout of a floating-point type: a sign, an exponent and a mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    is_signed: bool,
    exponent_bits: u32,
    mantissa_bits: u32,
    /// Unused bits below the mantissa.
    pub(crate) spare_bits: u32,
    specials: Specials,
}

/// `value * 2^exponent`, exactly, for the exponents of layouts narrower than `f64`.
fn scale(value: f64, exponent: i32) -> f64 {
    value * f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl FloatFormat {
    pub(crate) const fn new(bits: u32, widths: [u32; 3], specials: Specials) -> Self {
        let [sign_bits, exponent_bits, mantissa_bits] = widths;
        let spare_bits = bits - sign_bits - exponent_bits - mantissa_bits;
        Self { is_signed: sign_bits == 1, exponent_bits, mantissa_bits, spare_bits, specials }
    }

    /// Whether the layout has infinities.
    pub const fn has_infinity(self) -> bool {
        matches!(self.specials, Specials::Ieee | Specials::SaturatingIeee)
    }

    /// Whether the layout has a NaN.
    pub const fn has_nan(self) -> bool {
        !matches!(self.specials, Specials::Finite)
    }

    /// Whether the layout has a zero. One with no mantissa holds only powers of two.
    pub const fn has_zero(self) -> bool {
        self.mantissa_bits > 0
    }

    /// The bits of positive infinity, if the layout has it.
    pub const fn infinity(self) -> Option<u64> {
        if self.has_infinity() { Some((self.largest() + 1) << self.spare_bits) } else { None }
    }

    /// The bit that holds the sign, or 0 if the layout has no negative values.
    pub const fn sign_bit(self) -> u64 {
        (self.is_signed as u64) << (self.exponent_bits + self.mantissa_bits + self.spare_bits)
    }

    /// The exponent and mantissa with every bit set.
    const fn all_ones(self) -> u64 {
        (1 << (self.exponent_bits + self.mantissa_bits)) - 1
    }

    const fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee | Specials::SaturatingIeee => {
                self.all_ones() - (1 << self.mantissa_bits)
            }
            Specials::SaturatingNanOnly => self.all_ones() - 1,
            Specials::Finite => self.all_ones(),
        }
    }

    /// A layout with no zero has no subnormals either: its codes start one binade lower, at the
    /// code that would have been 1.
    const fn skipped_codes(self) -> u64 {
        !self.has_zero() as u64
    }

    const fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1)) - self.skipped_codes() as i32
    }

    const fn is_f64(self) -> bool {
        self.exponent_bits == 11
    }

    /// The exact value of `bits`.
    pub fn decode(self, bits: u64) -> f64 {
        if self.is_f64() {
            return f64::from_bits(bits);
        }
        let magnitude = (bits >> self.spare_bits) & self.all_ones();
        let value = if Some(magnitude << self.spare_bits) == self.infinity() {
            f64::INFINITY
        } else if magnitude > self.largest() {
            f64::NAN
        } else {
            // Subnormals share the smallest normal exponent and lack the leading one.
            let magnitude = magnitude + self.skipped_codes();
            let binade = (magnitude >> self.mantissa_bits).saturating_sub(1);
            let significand = magnitude - (binade << self.mantissa_bits);
            scale(
                significand as f64,
                binade as i32 + self.min_exponent() - self.mantissa_bits as i32,
            )
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    /// The bits of the nearest value, ties to an even significand. Layouts of 8 bits or fewer clamp
    /// what is too large, infinities included, to their largest finite value. Those with no sign
    /// take the magnitude.
    pub fn encode(self, value: f64) -> u64 {
        self.encode_rounded(value, Round::NearestEven)
    }

    /// Like [`encode`](Self::encode), but rounding as told. A finite value that is rounded towards
    /// zero stays finite.
    pub fn encode_rounded(self, value: f64, round: Round) -> u64 {
        if self.is_f64() {
            return value.to_bits();
        }
        if value.is_nan() {
            return self.all_ones() << self.spare_bits;
        }
        let exponent =
            ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.min_exponent(), 512);
        let exact = scale(value.abs(), self.mantissa_bits as i32 - exponent);
        let (significand, can_overflow) = match (round, value < 0.0 && self.is_signed) {
            (Round::NearestEven, _) => (exact.round_ties_even(), true),
            (Round::NearestAway, _) => (exact.round(), true),
            (Round::Up, false) | (Round::Down, true) => (exact.ceil(), true),
            _ => (exact.floor(), value.is_infinite()),
        };
        // A significand that rounds up to the next power of two carries into the exponent.
        let binade = ((exponent - self.min_exponent()) as u64) << self.mantissa_bits;
        let code = binade.saturating_add(significand as u64).saturating_sub(self.skipped_codes());
        let limit = self.largest() + u64::from(can_overflow && self.specials == Specials::Ieee);
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        sign | code.min(limit) << self.spare_bits
    }
}

#[cfg(test)]
mod tests {
    use crate::{Round, ScalarType, bf16, f16};

    #[test]
    fn sixteen_bit_layouts_decode_as_the_half_crate_does() {
        let (half, brain) = (ScalarType::F16.float_format(), ScalarType::BF16.float_format());
        for bits in 0..=u16::MAX {
            for (format, expected) in
                [(half, f16::from_bits(bits).to_f64()), (brain, bf16::from_bits(bits).to_f64())]
            {
                let value = format.unwrap().decode(bits.into());
                assert!(
                    value.to_bits() == expected.to_bits() || value.is_nan() && expected.is_nan()
                );
            }
        }
    }

    #[test]
    fn every_midpoint_rounds_to_even_and_its_neighbours_to_nearest() {
        for ty in ScalarType::ALL.iter().filter(|ty| ty.bits() <= 16) {
            let Some(format) = ty.float_format() else { continue };
            for low in 0..format.largest() {
                let middle = format.decode(low).midpoint(format.decode(low + 1));
                assert_eq!(format.encode(format.decode(low)), low, "{ty}");
                let even = if format.has_zero() { low + low % 2 } else { low + 1 };
                assert_eq!(format.encode(middle), even, "{ty}");
                assert_eq!(format.encode(middle.next_down()), low, "{ty}");
                assert_eq!(format.encode(-middle.next_up()), (low + 1) | format.sign_bit(), "{ty}");
            }
        }
    }

    #[test]
    fn every_gap_rounds_to_the_side_that_is_asked_for() {
        use Round::{Down, NearestAway, TowardZero, Up};
        for ty in ScalarType::ALL.iter().filter(|ty| ty.bits() - ty.spare_bits() <= 19) {
            let Some(format) = ty.float_format() else { continue };
            let code = |number: u64| number << ty.spare_bits();
            let rounded =
                |value| [TowardZero, Down, Up].map(|round| format.encode_rounded(value, round));
            for (low, high) in (0..format.largest()).map(|low| (code(low), code(low + 1))) {
                let (below, above) = (format.decode(low), format.decode(high));
                assert_eq!(rounded(below), [low; 3], "{ty}");
                assert_eq!(rounded(below.next_up()), [low, low, high], "{ty}");
                assert_eq!(format.encode_rounded(below.midpoint(above), NearestAway), high, "{ty}");
                let negative = if format.is_signed { [low, high, low] } else { [low, low, high] };
                let negative = negative.map(|bits| bits | format.sign_bit());
                assert_eq!(rounded(-above.next_down()), negative, "{ty}");
            }
            let largest = code(format.largest());
            let beyond = format.infinity().filter(|_| ty.bits() > 8).unwrap_or(largest);
            assert_eq!(rounded(1e300), [largest, largest, beyond], "{ty}");
            assert_eq!(rounded(f64::INFINITY), [beyond; 3], "{ty}");
        }
    }

    #[test]
    fn f32_rounds_as_rust_does() {
        let format = ScalarType::F32.float_format().unwrap();
        for value in [0.1, -0.0, 1e-45, 7e-46, 1e-320, 3.402_823_5e38, 3.5e38, 1e300, f64::INFINITY]
        {
            assert_eq!(format.encode(value), u64::from((value as f32).to_bits()), "{value}");
        }
    }

    #[test]
    fn scales_and_nibbles_have_their_published_values() {
        let values = |ty: ScalarType, bits: &[u64]| -> Vec<f64> {
            bits.iter().map(|bits| ty.float_format().unwrap().decode(*bits)).collect()
        };
        let nibbles = values(ScalarType::F4E2M1FN, &[0, 1, 2, 3, 4, 5, 6, 7, 15]);
        assert_eq!(nibbles, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -6.0]);
        let powers = values(ScalarType::F8E8M0FNU, &[0, 127, 254]);
        assert_eq!(powers, [2f64.powi(-127), 1.0, 2f64.powi(127)]);
        let scales = values(ScalarType::F8E5M3FNU, &[0, 1, 0x78, 0xFE]);
        assert_eq!(scales, [0.0, 2f64.powi(-17), 1.0, 114_688.0]);
        for ty in [ScalarType::F8E8M0FNU, ScalarType::F8E5M3FNU] {
            assert!(values(ty, &[0xFF])[0].is_nan());
            assert_eq!(ty.float_format().unwrap().encode(0.0), 0);
        }
    }

    #[test]
    fn tf32_is_an_f32_with_ten_bits_of_mantissa() {
        let format = ScalarType::TF32.float_format().unwrap();
        let step = 2f32.powi(-10);
        for (value, nearest) in [
            (1.0 + step / 2.0, 1.0),
            (-1.0 - 1.5 * step, -1.0 - 2.0 * step),
            (f32::MAX, f32::INFINITY),
        ] {
            assert_eq!(format.encode(value.into()), u64::from(f32::to_bits(nearest)));
            assert_eq!(format.decode(f32::to_bits(nearest).into()), f64::from(nearest));
        }
    }

    #[test]
    fn eight_bit_layouts_clamp() {
        for (ty, largest) in [(ScalarType::F8E4M3FN, 448.0), (ScalarType::F8E5M2, 57344.0)] {
            let format = ty.float_format().unwrap();
            assert_eq!(format.decode(format.encode(1e9)), largest);
            assert_eq!(format.decode(format.encode(f64::NEG_INFINITY)), -largest);
            assert!(format.decode(format.encode(f64::NAN)).is_nan());
        }
    }
}
