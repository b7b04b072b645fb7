//! Code for one thread's elements. Nothing here knows of tiles.

mod convert;
mod float;
mod instruction;
mod integer;
mod packing;
mod quotient;
mod soft;

use rustc_hash::FxHashMap;
use warptile_dtype::ScalarType;
use warptile_ptx::Guard;
use warptile_simt::{
    self as simt, Action, Block, Builder, Instruction, Op, PtxOperand, Scalar, Var,
};
use warptile_target::{Located, Span};

use crate::Error;
use crate::ir::{Function, Sign};
use crate::scoped::{Mark, Scoped};

/// A register or a constant.
pub type Word = simt::Operand;

pub const TRUE: Word = Word::Const(Scalar::Bool, 1);
pub const FALSE: Word = Word::Const(Scalar::Bool, 0);
pub const ZERO: Word = Word::Const(Scalar::U32, 0);

/// One element. One of under 32 bits lies `shift` bits up in a `u32`, whose other bits are anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Elem {
    pub word: Word,
    pub shift: u8,
}

impl From<Word> for Elem {
    fn from(word: Word) -> Elem {
        Elem { word, shift: 0 }
    }
}

/// The type of the register that holds an element.
pub fn carrier(ty: ScalarType) -> Scalar {
    match ty {
        ScalarType::I1 => Scalar::Bool,
        ScalarType::F32 => Scalar::F32,
        ScalarType::F64 => Scalar::F64,
        ScalarType::I64 => Scalar::U64,
        _ => Scalar::U32,
    }
}

pub fn constant(ty: ScalarType, bits: u64) -> Elem {
    Word::Const(carrier(ty), bits).into()
}

/// How an element was made, where a later instruction can do better by starting from there.
#[derive(Clone, Debug)]
enum Origin {
    /// Rounded from an `f32` by an instruction that can round two.
    Rounded(ScalarType, Word),
    /// By an instruction that works on both halves of its registers, at the end of a chain of `depth`.
    Paired { opcode: String, operands: Vec<Elem>, depth: u8 },
    /// By subtracting the second `f32` from the first.
    Difference(Word, Word),
    /// Extended from 32 bits.
    Extended(Word, Sign),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Op(Op, Scalar, [Option<Word>; 3]),
    Instruction(String, [Option<Word>; 3]),
    Half(Word, Scalar, usize),
    Joined(Elem, Elem, u8),
}

/// A thread-level kernel in the making. What has no effect is computed once in each scope.
///
/// So its words must never change. A variable that does is read with [`snapshot`](Self::snapshot).
pub struct Code {
    pub ir: Builder,
    pub arch: u32,
    /// Whether an add may be fused with a multiply.
    pub may_fuse: bool,
    pub faults: Vec<Located<Error>>,
    pub span: Option<Span>,
    known: Scoped<Key, Word>,
    origins: FxHashMap<Elem, Origin>,
}

/// A block that is open.
pub struct Scope(simt::Outer, Mark, Option<Span>);

fn listed(words: &[Word]) -> [Option<Word>; 3] {
    [0, 1, 2].map(|place| words.get(place).copied())
}

impl Code {
    pub fn new(ir: Builder, arch: u32) -> Code {
        let (faults, span, known, origins) = Default::default();
        Code { ir, arch, may_fuse: true, faults, span, known, origins }
    }

    pub fn locate(&mut self, span: &Option<Span>) {
        self.span.clone_from(span);
        self.ir.set_span(span.clone());
    }

    pub fn fail(&mut self, error: Error) {
        self.faults.push(Located::new(error, self.span.clone()));
    }

    pub fn open(&mut self) -> Scope {
        Scope(self.ir.open(), self.known.mark(), self.span.clone())
    }

    pub fn close(&mut self, Scope(outer, mark, span): Scope) -> Block {
        self.known.rewind(mark);
        self.span = span;
        self.ir.close(outer)
    }

    pub fn block(&mut self, inside: impl FnOnce(&mut Code)) -> Block {
        let scope = self.open();
        inside(self);
        self.close(scope)
    }

    pub fn when(&mut self, condition: Word, inside: impl FnOnce(&mut Code)) {
        let then = self.block(inside);
        self.ir.push(Action::If { condition, then, otherwise: Block::new() });
    }

    pub fn ty(&self, word: Word) -> Scalar {
        self.ir.type_of(word).carrier()
    }

    fn once(&mut self, key: Key, make: impl FnOnce(&mut Code) -> Word) -> Word {
        self.known.get(&key).copied().unwrap_or_else(|| {
            let word = make(self);
            self.known.insert(key, word);
            word
        })
    }

    pub fn op(&mut self, ty: Scalar, op: Op, operands: &[Word]) -> Word {
        self.ir.simplify(ty.into(), op, operands).unwrap_or_else(|| {
            let key = Key::Op(op, ty, listed(operands));
            self.once(key, |code| code.ir.compute(ty, op, operands).into())
        })
    }

    /// An operation whose result has its operands' type.
    pub fn binary(&mut self, op: Op, a: Word, b: impl Into<Word>) -> Word {
        self.op(self.ty(a), op, &[a, b.into()])
    }

    pub fn test(&mut self, op: Op, a: Word, b: impl Into<Word>) -> Word {
        self.op(Scalar::Bool, op, &[a, b.into()])
    }

    pub fn not(&mut self, condition: Word) -> Word {
        self.op(Scalar::Bool, Op::Not, &[condition])
    }

    pub fn select(&mut self, condition: Word, a: impl Into<Word>, b: impl Into<Word>) -> Word {
        let (a, b) = (a.into(), b.into());
        match self.ty(a) {
            _ if a == b => a,
            Scalar::Bool => {
                let other = self.not(condition);
                let [a, b] =
                    [(condition, a), (other, b)].map(|(when, it)| self.binary(Op::And, when, it));
                self.binary(Op::Or, a, b)
            }
            ty => self.op(ty, Op::Select, &[condition, a, b]),
        }
    }

    pub fn bitcast(&mut self, word: Word, to: Scalar) -> Word {
        self.op(to, Op::Bitcast, &[word])
    }

    /// An unsigned integer at another width.
    pub fn resize(&mut self, word: Word, to: Scalar) -> Word {
        self.op(to, Op::Convert, &[word])
    }

    /// The linear map with these `columns`, applied to a `u32`.
    pub fn linear(&mut self, input: Word, columns: &[u32]) -> Word {
        // The input bits that move equally far are moved together.
        let mut moves = std::collections::BTreeMap::<i32, u32>::new();
        for (from, column) in (0..).zip(columns) {
            for to in crate::layout::each_bit(*column) {
                *moves.entry(to.ilog2() as i32 - from).or_default() |= 1 << from;
            }
        }
        moves.into_iter().fold(ZERO, |sum, (distance, mask)| {
            let kept = self.binary(Op::And, input, mask);
            let op = if distance < 0 { Op::Shr } else { Op::Shl };
            let moved = self.binary(op, kept, distance.unsigned_abs());
            self.binary(Op::Xor, sum, moved)
        })
    }

    /// Whether a `u32` has any bit of `mask`.
    pub fn has_any(&mut self, word: Word, mask: u32) -> Word {
        let kept = self.binary(Op::And, word, mask);
        self.test(Op::Ne, kept, ZERO)
    }

    pub fn declare(&mut self, ty: Scalar, count: usize) -> Vec<Var> {
        self.ir.declare(&vec![ty.into(); count])
    }

    /// A new variable that starts as `word`.
    pub fn variable(&mut self, word: impl Into<Word>) -> Var {
        let word = word.into();
        self.ir.compute(self.ty(word), Op::Copy, [word])
    }

    /// What a variable holds now.
    pub fn snapshot(&mut self, var: Var) -> Word {
        self.variable(var).into()
    }

    /// `word` in a register.
    pub fn held(&mut self, word: Word) -> Word {
        match word {
            Word::Var(_) => word,
            Word::Const(ty, _) => {
                self.once(Key::Op(Op::Copy, ty, listed(&[word])), |code| code.variable(word).into())
            }
        }
    }

    pub fn register(&mut self, word: impl Into<Word>) -> PtxOperand {
        let var = self.held(word.into()).var().expect("it is held");
        self.ir.register(var).into()
    }

    /// `word` as a register, or as an immediate if it is an integer constant.
    pub fn operand(&mut self, word: Word) -> PtxOperand {
        word.integer().map_or_else(|| self.register(word), |known| (known as i64).into())
    }

    pub fn vector<W: Copy + Into<Word>>(&mut self, words: &[W]) -> PtxOperand {
        PtxOperand::Vector(words.iter().map(|word| self.register(*word)).collect())
    }

    pub fn address(&mut self, base: Word, offset: impl Into<i64>) -> PtxOperand {
        PtxOperand::address(self.register(base), offset.into())
    }

    /// Appends an instruction that runs where `guard` holds.
    pub fn guarded(&mut self, guard: Word, opcode: &str, operands: Vec<PtxOperand>) {
        let instruction = Instruction::with_registers(opcode, operands);
        let instruction = match guard {
            TRUE => instruction,
            Word::Const(..) => return,
            Word::Var(var) => instruction.and_then(|instruction| {
                instruction.with_guard(Guard { predicate: self.ir.register(var), when: true })
            }),
        };
        match instruction {
            Ok(instruction) => self.ir.push(Action::Ptx(instruction)),
            Err(error) => self.fail(simt::Error::from(error).into()),
        }
    }

    pub fn emit(&mut self, opcode: &str, operands: Vec<PtxOperand>) {
        self.guarded(TRUE, opcode, operands);
    }

    /// The result of an instruction that may have effects.
    pub fn result_of(&mut self, opcode: &str, ty: Scalar, inputs: Vec<PtxOperand>) -> Word {
        let result = self.declare(ty, 1)[0];
        let operands = [self.register(result)].into_iter().chain(inputs).collect();
        self.emit(opcode, operands);
        result.into()
    }

    /// The result of an instruction that has none.
    pub fn ptx(&mut self, opcode: &str, ty: Scalar, inputs: &[Word]) -> Word {
        self.once(Key::Instruction(opcode.to_owned(), listed(inputs)), |code| {
            let inputs = inputs.iter().map(|input| code.operand(*input)).collect();
            code.result_of(opcode, ty, inputs)
        })
    }

    /// Applies `function` to elements, of which the last has the type `from`.
    pub fn apply(
        &mut self,
        function: Function,
        [from, to]: [ScalarType; 2],
        operands: &[Elem],
    ) -> Elem {
        let first = operands[0];
        match function {
            Function::Integer(op) => {
                self.integer(op, [from, to], first, operands[operands.len() - 1])
            }
            Function::Float(op) => self.float(op, from, operands),
            Function::Instruction { .. } => unreachable!("only the graph knows the instruction"),
            Function::Select => self.choose(first.word, operands[1], operands[2]),
            Function::Bitcast => Elem { word: self.bitcast(first.word, carrier(to)), ..first },
            Function::FloatToFloat(rounding) => self.float_to_float(first, [from, to], rounding),
            Function::FloatToInteger(sign) => self.float_to_integer(first, [from, to], sign),
            Function::IntegerToFloat(sign) => self.integer_to_float(first, [from, to], sign),
        }
    }

    pub fn choose(&mut self, condition: Word, a: Elem, b: Elem) -> Elem {
        match condition {
            TRUE => a,
            FALSE => b,
            _ if a.shift == b.shift => Elem { word: self.select(condition, a.word, b.word), ..a },
            _ => {
                let [a, b] = [a, b].map(|elem| self.lowered(elem));
                self.select(condition, a, b).into()
            }
        }
    }
}
