//! Integer arithmetic. Narrow integers are worked in 32 bits.

use warptile_dtype::ScalarType::{self, I1, I64};
use warptile_simt::{Op, Scalar};
use warptile_tile_ir::Comparison;

use super::{Code, Elem, Origin, Word, ZERO, carrier};
use crate::ir::{Integer, Sign};

pub(super) fn comparison_op(comparison: Comparison) -> Op {
    match comparison {
        Comparison::Equal => Op::Eq,
        Comparison::NotEqual => Op::Ne,
        Comparison::LessThan => Op::Lt,
        Comparison::LessThanOrEqual => Op::Le,
        Comparison::GreaterThan => Op::Gt,
        _ => Op::Ge,
    }
}

impl Sign {
    /// The letter that starts the name of such a type in PTX.
    pub fn letter(self) -> char {
        if self == Sign::Signed { 's' } else { 'u' }
    }
}

impl Code {
    /// An integer's value in 32 or 64 bits.
    pub fn extended(&mut self, elem: Elem, ty: ScalarType, sign: Sign) -> Word {
        let (bits, first) = (ty.bits(), u32::from(elem.shift / 8));
        match (bits, sign, elem.word) {
            (32.., ..) => elem.word,
            (1, Sign::Signed, _) => self.select(elem.word, u32::MAX, ZERO),
            (1, ..) => self.select(elem.word, 1u32, ZERO),
            (_, Sign::Signed, Word::Const(_, known)) => {
                (ty.sign_extend(known >> elem.shift) as u32).into()
            }
            // A digit of 8 or more fills a byte with another's sign.
            (8, Sign::Signed, _) => self.permute(elem.word, ZERO, first * 0x1111 + 0x8880),
            (16, Sign::Signed, _) => self.permute(elem.word, ZERO, first * 0x1111 + 0x9910),
            (_, Sign::Signed, _) => {
                let top = self.binary(Op::Shl, elem.word, 32 - bits - u32::from(elem.shift));
                self.signed(Op::Shr, top, (32 - bits).into())
            }
            (8, _, Word::Var(_)) if first > 0 => self.permute(elem.word, ZERO, 0x4440 + first),
            _ => {
                let low = self.lowered(elem);
                self.binary(Op::And, low, ty.mask() as u32)
            }
        }
    }

    /// The element of type `ty` that has the low bits of `word`.
    pub fn truncated(&mut self, word: Word, ty: ScalarType) -> Elem {
        let word = self.resize(word, if ty == I64 { Scalar::U64 } else { Scalar::U32 });
        if ty == I1 { self.has_any(word, 1).into() } else { word.into() }
    }

    /// An operation that reads words as signed.
    pub(super) fn signed(&mut self, op: Op, a: Word, b: Word) -> Word {
        let own = self.ty(a);
        let (signed, bits) =
            (if own == Scalar::U64 { Scalar::I64 } else { Scalar::I32 }, own.bits());
        let compares = matches!(op, Op::Lt | Op::Le | Op::Gt | Op::Ge | Op::Eq | Op::Ne);
        let (ty, folded) = if compares { (Scalar::Bool, Scalar::Bool) } else { (own, signed) };
        if let (Word::Const(_, a), Word::Const(_, b)) = (a, b) {
            let known = [a, b].map(|bits| Word::Const(signed, bits));
            if let Some(Word::Const(_, result)) = self.ir.simplify(folded.into(), op, &known) {
                return Word::Const(ty, result);
            }
        }
        let b = if op == Op::Shr { self.resize(b, Scalar::U32) } else { b };
        let (prefix, a) = (if compares { "setp." } else { "" }, self.held(a));
        self.ptx(&format!("{prefix}{}.s{bits}", op.name()), ty, &[a, b])
    }

    /// The 32 bits that `word` is an extension of.
    fn unextended(&self, word: Word, sign: Sign) -> Option<Word> {
        match (word, self.origins.get(&word.into())) {
            (Word::Const(_, known), _) if known >> (32 - u32::from(sign == Sign::Signed)) == 0 => {
                Some((known as u32).into())
            }
            (_, Some(Origin::Extended(source, own))) if *own == sign => Some(*source),
            _ => None,
        }
    }

    fn product(&mut self, a: Word, b: Word) -> Word {
        let narrow = |sign| Some((sign, [self.unextended(a, sign)?, self.unextended(b, sign)?]));
        match narrow(Sign::Unsigned).or_else(|| narrow(Sign::Signed)) {
            Some((sign, factors)) if self.ty(a) == Scalar::U64 && a.var().is_some() => {
                self.ptx(&format!("mul.wide.{}32", sign.letter()), Scalar::U64, &factors)
            }
            _ => self.binary(Op::Mul, a, b),
        }
    }

    fn resized(&mut self, elem: Elem, [from, to]: [ScalarType; 2], sign: Sign) -> Elem {
        if to.bits() <= from.bits() && carrier(from) == carrier(to) {
            return elem;
        }
        let word = if to.bits() < from.bits() {
            self.lowered(elem)
        } else {
            self.extended(elem, from, sign)
        };
        if to != I64 {
            return self.truncated(word, to);
        }
        let wide = match (sign, word) {
            (Sign::Unsigned, _) => self.resize(word, Scalar::U64),
            (_, Word::Const(_, known)) => (known as i32 as u64).into(),
            _ => self.ptx("cvt.s64.s32", Scalar::U64, &[word]),
        };
        self.origins.insert(wide.into(), Origin::Extended(word, sign));
        wide.into()
    }

    pub fn integer(&mut self, op: Integer, [from, to]: [ScalarType; 2], a: Elem, b: Elem) -> Elem {
        use Integer::*;
        // The low bits of some results depend only on the low bits of their operands.
        let (op, sign) = match op {
            Resize(sign) => return self.resized(a, [from, to], sign),
            Add => (Op::Add, None),
            Sub => (Op::Sub, None),
            Mul => (Op::Mul, None),
            And => (Op::And, None),
            Or => (Op::Or, None),
            Xor => (Op::Xor, None),
            MulHigh => (Op::MulHigh, Some(Sign::Unsigned)),
            Shl => (Op::Shl, Some(Sign::Unsigned)),
            Shr(sign) => (Op::Shr, Some(sign)),
            Div(sign) => (Op::Div, Some(sign)),
            Rem(sign) => (Op::Rem, Some(sign)),
            Min(sign) => (Op::Min, Some(sign)),
            Max(sign) => (Op::Max, Some(sign)),
            Compare(comparison, sign) => (comparison_op(comparison), Some(sign)),
        };
        if matches!(op, Op::And | Op::Or | Op::Xor) && a.shift == b.shift {
            return Elem { word: self.binary(op, a.word, b.word), ..a };
        }
        let [a, mut b] = [a, b].map(|elem| match sign {
            None if from != I1 => self.lowered(elem),
            _ => self.extended(elem, from, sign.unwrap_or(Sign::Unsigned)),
        });
        if let (Op::Shl | Op::Shr, Word::Const(ty, amount)) = (op, b) {
            b = Word::Const(ty, amount % u64::from(ty.bits()));
        }
        let word = match op {
            _ if sign == Some(Sign::Signed) => self.signed(op, a, b),
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge => self.test(op, a, b),
            Op::Mul => self.product(a, b),
            Op::MulHigh if from.bits() < 32 => {
                let whole = self.binary(Op::Mul, a, b);
                self.binary(Op::Shr, whole, from.bits())
            }
            _ => self.binary(op, a, b),
        };
        if self.ty(word) == Scalar::Bool { word.into() } else { self.truncated(word, to) }
    }
}
