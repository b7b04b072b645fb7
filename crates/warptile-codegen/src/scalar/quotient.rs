//! `f32` quotients from a refined reciprocal. Each comes with whether it is sure to be the nearest.

use warptile_simt::{Op, Scalar};

use super::{Code, Word};

/// From here up a dividend's remainder is not subnormal, and nor is a quotient on its way.
const LEAST: f32 = 1.0 / (1u128 << 100) as f32;

impl Code {
    fn sign(&mut self, op: Op, word: Word) -> Word {
        self.op(Scalar::F32, op, &[word])
    }

    fn unfused_product(&mut self, a: Word, b: impl Into<Word>) -> Word {
        self.ptx("mul.rn.f32", Scalar::F32, &[a, b.into()])
    }

    /// The hardware's reciprocal, the quotient, and whether nothing on the way to that was too small
    /// or was not finite.
    fn refined(&mut self, a: Word, b: Word) -> [Word; 3] {
        let fma = |code: &mut Code, words: [Word; 3]| code.op(Scalar::F32, Op::MulAdd, &words);
        let rough = self.ptx("rcp.approx.ftz.f32", Scalar::F32, &[b]);
        let [minus_a, minus_b] = [a, b].map(|word| self.sign(Op::Neg, word));
        let error = fma(self, [minus_b, rough, 1f32.into()]);
        let reciprocal = fma(self, [rough, error, rough]);
        let first = self.unfused_product(a, reciprocal);
        // With the signs this way round, a zero keeps its own if the divisor is positive.
        let (excess, minus) = (fma(self, [b, first, minus_a]), self.sign(Op::Neg, reciprocal));
        let quotient = fma(self, [excess, minus, first]);
        let [dividend, result] =
            [(a, LEAST), (quotient, 2.0 * f32::MIN_POSITIVE)].map(|(word, least)| {
                let size = self.sign(Op::Abs, word);
                self.test(Op::Ge, size, least)
            });
        [rough, quotient, self.binary(Op::And, dividend, result)]
    }

    /// For a divisor that many elements share, so that the work on it costs little.
    pub fn usual_quotient(&mut self, a: Word, b: Word) -> (Word, Word) {
        let [_, quotient, is_normal] = self.refined(a, b);
        let [above, below] =
            [(Op::Ge, LEAST), (Op::Le, 1.0 / LEAST)].map(|(op, end)| self.test(op, b, end));
        let (is_zero, is_tame) = (self.test(Op::Eq, a, 0f32), self.binary(Op::And, above, below));
        let keeps_zero = self.binary(Op::And, is_zero, is_tame);
        (quotient, self.binary(Op::Or, is_normal, keeps_zero))
    }

    /// It also takes huge and infinite divisors, such as a sigmoid's.
    pub fn wide_quotient(&mut self, a: Word, b: Word) -> (Word, Word) {
        // A quarter of any number has a normal reciprocal, or is too small to have one.
        let [small_a, small_b] = [a, b].map(|word| self.unfused_product(word, 0.25f32));
        let [rough, quotient, is_normal] = self.refined(small_a, small_b);
        let estimate = self.unfused_product(a, rough);
        let [no_dividend, no_reciprocal, is_zero] =
            [a, rough, estimate].map(|word| self.test(Op::Eq, word, 0f32));
        let has_zero = self.binary(Op::Or, no_dividend, no_reciprocal);
        let is_zero = self.binary(Op::And, has_zero, is_zero);
        (self.select(is_normal, quotient, estimate), self.binary(Op::Or, is_normal, is_zero))
    }
}
