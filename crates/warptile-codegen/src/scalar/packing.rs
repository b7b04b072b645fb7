//! Narrow elements in and out of registers, and registers from lane to lane.

use warptile_dtype::ScalarType;
use warptile_simt::{Op, Scalar};

use super::{Code, Elem, Key, Origin, Word, ZERO};

/// How many elements of a type share a register.
pub fn per_word(ty: ScalarType) -> usize {
    if ty == ScalarType::I1 { 1 } else { (4 / ty.bytes()).max(1) }
}

impl Code {
    /// The element in the low bits of a word.
    pub fn lowered(&mut self, elem: Elem) -> Word {
        match elem.shift {
            0 => elem.word,
            shift => self.binary(Op::Shr, elem.word, u32::from(shift)),
        }
    }

    /// The bytes of `a` and `b` that the digits of `selector` number.
    pub(super) fn permute(&mut self, a: Word, b: Word, selector: u32) -> Word {
        self.ptx("prmt.b32", Scalar::U32, &[a, b, selector.into()])
    }

    /// The low and the high half of a register, as `ty`.
    pub fn halves(&mut self, word: Word, ty: Scalar) -> [Word; 2] {
        let keys = [0, 1].map(|place| Key::Half(word, ty, place));
        if let [Some(low), Some(high)] = keys.each_ref().map(|key| self.known.get(key)) {
            return [*low, *high];
        }
        let parts = self.declare(ty, 2);
        let operands = vec![self.vector(&parts), self.register(word)];
        self.emit(&format!("mov.b{}", 2 * ty.bits()), operands);
        keys.into_iter().zip(&parts).for_each(|(key, part)| self.known.insert(key, (*part).into()));
        [parts[0].into(), parts[1].into()]
    }

    /// An element of 16 bits in a register of its own.
    pub fn half(&mut self, elem: Elem, ty: Scalar) -> Word {
        self.halves(elem.word, ty)[usize::from(elem.shift / 16)]
    }

    /// The element that a register of 16 bits holds.
    pub fn widened(&mut self, half: Word) -> Elem {
        let bits = self.bitcast(half, Scalar::U16);
        self.resize(bits, Scalar::U32).into()
    }

    /// Two elements of `width` bits as one of twice that.
    pub(super) fn join(&mut self, low: Elem, high: Elem, width: u8) -> Elem {
        if low.word == high.word
            && high.shift == low.shift + width
            && low.shift.is_multiple_of(2 * width)
        {
            return low;
        }
        if let (Word::Const(_, a), Word::Const(_, b)) = (low.word, high.word) {
            let [a, b] =
                [a >> low.shift, b >> high.shift].map(|bits| bits as u32 & ((1 << width) - 1));
            return Word::from(a | b << width).into();
        }
        let made = |code: &mut Code| match [low, high].map(|elem| code.origins.get(&elem).cloned())
        {
            [Some(Origin::Rounded(ty, a)), Some(Origin::Rounded(other, b))]
                if ty == other && ty.bits() == width.into() =>
            {
                code.round_pair(ty, a, b)
            }
            [
                Some(Origin::Paired { opcode, operands: lows, .. }),
                Some(Origin::Paired { opcode: other, operands: highs, .. }),
            ] if opcode == other && width == 16 => {
                let pair = |(low, high)| {
                    let joined = code.join(low, high, width).word;
                    code.held(joined)
                };
                let words: Vec<Word> = lows.into_iter().zip(highs).map(pair).collect();
                code.ptx(&opcode, Scalar::U32, &words)
            }
            _ => {
                let [a, b] = [low.shift / 8, high.shift / 8 + 4].map(u32::from);
                let selector = if width == 8 { a | b << 4 } else { (a | b << 8) * 0x11 + 0x1010 };
                code.permute(low.word, high.word, selector)
            }
        };
        self.once(Key::Joined(low, high, width), made).into()
    }

    /// The registers that hold `elems` side by side, from the low bits up.
    pub fn pack(&mut self, ty: ScalarType, elems: &[Elem]) -> Vec<Word> {
        let word = |group: &[Elem]| {
            let whole = match *group {
                [a, b, c, d] => {
                    let [low, high] = [(a, b), (c, d)].map(|(low, high)| self.join(low, high, 8));
                    self.join(low, high, 16)
                }
                [low, high] => self.join(low, high, 8 * ty.bytes() as u8),
                _ => group[0],
            };
            self.lowered(whole)
        };
        elems.chunks(per_word(ty)).map(word).collect()
    }

    /// The first `count` elements of packed registers.
    pub fn unpack<W: Copy + Into<Word>>(ty: ScalarType, words: &[W], count: usize) -> Vec<Elem> {
        let elem = |nth: usize| Elem {
            word: words[nth / per_word(ty)].into(),
            shift: (nth % per_word(ty) * ty.bytes() * 8) as u8,
        };
        (0..count).map(elem).collect()
    }

    /// How many registers `count` elements fill.
    pub fn words(ty: ScalarType, count: usize) -> usize {
        count.div_ceil(per_word(ty))
    }

    /// Another lane's `word`. `mode` is that of `shfl`, and says what `lane` means.
    pub fn shuffle(&mut self, mode: &str, word: Word, lane: Word) -> Word {
        match self.ty(word) {
            _ if word.var().is_none() => word,
            Scalar::Bool => {
                let number = self.select(word, 1u32, ZERO);
                let other = self.shuffle(mode, number, lane);
                self.test(Op::Ne, other, ZERO)
            }
            ty if ty.bits() == 64 => {
                let parts =
                    self.halves(word, Scalar::U32).map(|part| self.shuffle(mode, part, lane));
                let parts = self.vector(&parts);
                self.result_of("mov.b64", ty, vec![parts])
            }
            ty => {
                let inputs = vec![self.register(word), self.operand(lane), 31.into(), (-1).into()];
                self.result_of(&format!("shfl.sync.{mode}.b32"), ty, inputs)
            }
        }
    }
}
