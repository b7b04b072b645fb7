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
}

/// The layout of a floating-point type: a sign, an exponent and a mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    exponent_bits: u32,
    mantissa_bits: u32,
    specials: Specials,
}

/// `value * 2^exponent`, exactly, for the exponents of layouts narrower than `f64`.
fn scale(value: f64, exponent: i32) -> f64 {
    value * f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl FloatFormat {
    pub(crate) const fn new(bits: u32, exponent_bits: u32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits: bits - 1 - exponent_bits, specials }
    }

    /// Whether the layout has infinities.
    pub const fn has_infinity(self) -> bool {
        !matches!(self.specials, Specials::SaturatingNanOnly)
    }

    /// The bits of positive infinity, if the layout has it.
    pub const fn infinity(self) -> Option<u64> {
        if self.has_infinity() { Some(self.largest() + 1) } else { None }
    }

    /// The bit that holds the sign.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    const fn largest(self) -> u64 {
        if self.has_infinity() {
            self.sign_bit() - (1 << self.mantissa_bits) - 1
        } else {
            self.sign_bit() - 2
        }
    }

    const fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    const fn is_f64(self) -> bool {
        self.exponent_bits == 11
    }

    /// The exact value of `bits`.
    pub fn decode(self, bits: u64) -> f64 {
        if self.is_f64() {
            return f64::from_bits(bits);
        }
        let magnitude = bits & (self.sign_bit() - 1);
        let value = if Some(magnitude) == self.infinity() {
            f64::INFINITY
        } else if magnitude > self.largest() {
            f64::NAN
        } else {
            // Subnormals share the smallest normal exponent and lack the leading one.
            let binade = (magnitude >> self.mantissa_bits).saturating_sub(1);
            let significand = magnitude - (binade << self.mantissa_bits);
            scale(
                significand as f64,
                binade as i32 + self.min_exponent() - self.mantissa_bits as i32,
            )
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    /// The bits of the nearest value, ties to even. The 8-bit layouts clamp what is too large,
    /// infinities included, to their largest finite value.
    pub fn encode(self, value: f64) -> u64 {
        if self.is_f64() {
            return value.to_bits();
        }
        if value.is_nan() {
            return self.sign_bit() - 1;
        }
        let exponent =
            ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.min_exponent(), 512);
        let significand =
            scale(value.abs(), self.mantissa_bits as i32 - exponent).round_ties_even();
        // A significand that rounds up to the next power of two carries into the exponent.
        let binade = ((exponent - self.min_exponent()) as u64) << self.mantissa_bits;
        let limit = self.largest() + u64::from(self.specials == Specials::Ieee);
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        sign | binade.saturating_add(significand as u64).min(limit)
    }
}

#[cfg(test)]
mod tests {
    use crate::{ScalarType, bf16, f16};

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
                assert_eq!(format.encode(middle), low + low % 2, "{ty}");
                assert_eq!(format.encode(middle.next_down()), low, "{ty}");
                assert_eq!(format.encode(-middle.next_up()), (low + 1) | format.sign_bit(), "{ty}");
            }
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
    fn eight_bit_layouts_clamp() {
        for (ty, largest) in [(ScalarType::F8E4M3FN, 448.0), (ScalarType::F8E5M2, 57344.0)] {
            let format = ty.float_format().unwrap();
            assert_eq!(format.decode(format.encode(1e9)), largest);
            assert_eq!(format.decode(format.encode(f64::NEG_INFINITY)), -largest);
            assert!(format.decode(format.encode(f64::NAN)).is_nan());
        }
    }
}
