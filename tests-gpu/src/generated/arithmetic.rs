//! Steps that work on single elements.

use warptile::ir::Rounding::*;
use warptile::ir::ScalarType::*;
use warptile::ir::{
    Builder, Comparison, NanOrdering, Op, Overflow, Predicate, Rounding, ScalarType, Signedness,
    Type, Value,
};

use super::Generated;
use super::writer::{ALL, ALL_FLOATS, Domain, FLOATS, INTEGERS, Tile, Writer};

/// The types whose every value is converted.
pub const SWEPT: [ScalarType; 5] = [F16, BF16, F8E4M3FN, F8E5M2, I16];

/// The bound for the functions of a maths library, and for approximate quotients and roots.
const LIBRARY_ULPS: u64 = 4;

/// The roundings that the verifier allows `ftof`.
fn roundings(from: ScalarType, to: ScalarType) -> Vec<Rounding> {
    let verifies = |rounding: &Rounding| {
        let mut builder = Builder::new("k");
        let [from, to] = [from, to].map(|ty| builder.intern(Type::scalar(ty)));
        let source = builder.arg(from);
        builder.push(Op::FToF { rounding: *rounding, source }, &[to]);
        builder.push(Op::Return { values: [].into() }, &[]);
        builder.finish().is_ok()
    };
    Rounding::ALL.iter().copied().filter(verifies).collect()
}

/// Whether tileiras 13.4 compiles a saturating `ftoi` between these types, and rightly.
fn can_saturate(from: ScalarType, to: ScalarType) -> bool {
    from.bits() > 8 && from != TF32 && to != I1
}

impl Writer {
    pub fn sweep(mut self, from: ScalarType) -> Generated {
        self.advance_output(self.block, 1);
        let mut patterns = 0..;
        let source =
            self.input_of(from, &[256], &mut |_| patterns.next().unwrap_or(0) & from.mask()).value;
        for to in ALL.iter().copied() {
            let signs = Signedness::ALL.iter().copied();
            let ops: Vec<Op> = match (from.is_float(), to.is_float()) {
                (true, true) => roundings(from, to)
                    .into_iter()
                    .map(|rounding| Op::FToF { rounding, source })
                    .collect(),
                (true, false) if can_saturate(from, to) => signs
                    .map(|signedness| Op::FToI {
                        saturating: true,
                        signedness,
                        rounding: NearestIntToZero,
                        source,
                    })
                    .collect(),
                (false, true) => signs
                    .map(|signedness| Op::IToF { signedness, rounding: NearestEven, source })
                    .collect(),
                (_, false) => Vec::new(),
            };
            ops.into_iter().for_each(|op| _ = self.exact(op, to, &[256]));
        }
        self.finish(1)
    }

    pub fn rounded_float(&mut self) {
        let x = self.pick(FLOATS, 0);
        let (lhs, source, flush_to_zero) = (x.value, x.value, x.ty == F32 && self.chance(30));
        let rounding = self.one_of(&[NearestEven, NearestEven, Zero, NegativeInf, PositiveInf]);
        let (propagate_nan, choice) = (self.rng.bool(), self.rng.u8(..14));
        let rhs = if choice < 9 { self.partner(x.ty, &x) } else { lhs };
        let op = match choice {
            0 => Op::AddF { flush_to_zero, rounding, lhs, rhs },
            1 => Op::SubF { flush_to_zero, rounding, lhs, rhs },
            2 => Op::MulF { flush_to_zero, rounding, lhs, rhs },
            3 => Op::DivF { flush_to_zero, rounding, lhs, rhs },
            4 | 5 => Op::Fma { flush_to_zero, rounding, lhs, rhs, acc: self.partner(x.ty, &x) },
            6 => Op::RemF { lhs, rhs },
            7 => Op::MaxF { propagate_nan, flush_to_zero, lhs, rhs },
            8 => Op::MinF { propagate_nan, flush_to_zero, lhs, rhs },
            9 => Op::Sqrt { flush_to_zero, rounding, source },
            10 => Op::AbsF { source },
            11 => Op::NegF { source },
            12 => Op::Ceil { source },
            _ => Op::Floor { source },
        };
        self.exact(op, x.ty, &x.shape);
    }

    pub fn approximate_float(&mut self) {
        let choice = self.rng.u8(..18);
        let x = self.pick(if choice < 14 { FLOATS } else { &[F32] }, 0);
        let (lhs, source, flush_to_zero) = (x.value, x.value, x.ty == F32 && self.chance(30));
        let (op, ulps) = match choice {
            0 => (Op::Exp { rounding: Full, source }, LIBRARY_ULPS),
            1 => (Op::Exp2 { flush_to_zero, source }, LIBRARY_ULPS),
            2 => (Op::Log { source }, LIBRARY_ULPS),
            3 => (Op::Log2 { source }, LIBRARY_ULPS),
            4 => (Op::Sin { source }, LIBRARY_ULPS),
            5 => (Op::Cos { source }, LIBRARY_ULPS),
            6 => (Op::Tan { source }, LIBRARY_ULPS),
            7 => (Op::Sinh { source }, LIBRARY_ULPS),
            8 => (Op::Cosh { source }, LIBRARY_ULPS),
            9 => (Op::Tanh { rounding: Full, source }, LIBRARY_ULPS),
            10 => (Op::Rsqrt { flush_to_zero, source }, LIBRARY_ULPS),
            11 => (Op::FPowF { lhs, rhs: self.partner(x.ty, &x) }, LIBRARY_ULPS),
            12 => (Op::Atan2 { lhs, rhs: self.partner(x.ty, &x) }, LIBRARY_ULPS),
            13 => {
                let ty = self.one_of(&[I8, I16, I32]);
                let lhs = self.input(x.ty, &x.shape, Domain::NearOne).value;
                (Op::FPowI { lhs, rhs: self.input(ty, &x.shape, Domain::Whole(-9, 9)).value }, 16)
            }
            14 => {
                let (rounding, rhs) = (self.one_of(&[Approx, Full]), self.partner(x.ty, &x));
                (Op::DivF { flush_to_zero, rounding, lhs, rhs }, LIBRARY_ULPS)
            }
            15 => (Op::Sqrt { flush_to_zero, rounding: Approx, source }, LIBRARY_ULPS),
            16 => (Op::Exp { rounding: Approx, source }, 128),
            _ => (Op::Tanh { rounding: Approx, source }, 1 << 13),
        };
        let result = self.like(op, x.value);
        self.observe(result, ulps);
    }

    pub fn compare_ints(
        &mut self,
        comparison: Comparison,
        lhs: Value,
        rhs: Value,
        shape: &[usize],
    ) -> Value {
        self.push(Op::CmpI { comparison, signedness: Signedness::Signed, lhs, rhs }, I1, shape)
    }

    pub fn integer(&mut self) {
        let choice = self.rng.u8(..16);
        // The only divisor that an i1 has is -1 or 1.
        let x = self.pick(if choice < 12 { INTEGERS } else { &INTEGERS[1..] }, 0);
        let (ty, shape, lhs, source) = (x.ty, &x.shape, x.value, x.value);
        let (signedness, overflow) = (self.one_of(Signedness::ALL), Overflow::None);
        let rhs = if choice < 2 { lhs } else { self.partner(ty, &x) };
        let op = match choice {
            0 => Op::AbsI { source },
            1 => Op::NegI { overflow, source },
            2 => Op::AddI { overflow, lhs, rhs },
            3 => Op::SubI { overflow, lhs, rhs },
            4 => Op::MulI { overflow, lhs, rhs },
            5 => Op::MaxI { signedness, lhs, rhs },
            6 => Op::MinI { signedness, lhs, rhs },
            7 => Op::AndI { lhs, rhs },
            8 => Op::OrI { lhs, rhs },
            9 => Op::XorI { lhs, rhs },
            10 | 11 => {
                let most = self.splat(ty, shape, i64::from(ty.bits()) - 1);
                let rhs = self.like(Op::AndI { lhs: rhs, rhs: most }, rhs);
                if choice == 10 {
                    Op::ShlI { overflow, lhs, rhs }
                } else {
                    Op::ShrI { signedness, lhs, rhs }
                }
            }
            12 => Op::MulHiI { lhs, rhs },
            _ => {
                // 0 and -1 become 2 and -3, so that every quotient is defined.
                let [one, two] = [1, 2].map(|number| self.splat(ty, shape, number));
                let next = self.like(Op::AddI { overflow, lhs: rhs, rhs: one }, rhs);
                let (comparison, unsigned) = (Comparison::LessThan, Signedness::Unsigned);
                let is_risky = Op::CmpI { comparison, signedness: unsigned, lhs: next, rhs: two };
                let condition = self.push(is_risky, I1, shape);
                let if_true = self.like(Op::XorI { lhs: rhs, rhs: two }, rhs);
                let rhs =
                    self.exact(Op::Select { condition, if_true, if_false: rhs }, ty, shape).value;
                let allowed = if signedness == unsigned { 2 } else { 3 };
                let rounding = self.one_of(&[Zero, PositiveInf, NegativeInf][..allowed]);
                if choice == 13 {
                    Op::RemI { signedness, lhs, rhs }
                } else {
                    Op::DivI { signedness, rounding, lhs, rhs }
                }
            }
        };
        self.exact(op, ty, shape);
    }

    /// Promises and assertions that hold.
    pub fn promise(&mut self) {
        let (ty, shape) = (self.one_of(&[I16, I32, I64]), &self.new_shape(1));
        let source = self.input(ty, shape, Domain::Whole(0, 100)).value;
        let predicate = Predicate::Bounded { lower: Some(0), upper: Some(100) };
        let (lhs, rhs) =
            (self.like(Op::Assume { predicate, source }, source), self.splat(ty, shape, 4));
        let overflow = self.one_of(Overflow::ALL);
        let op = match self.rng.u8(..3) {
            0 => Op::AddI { overflow, lhs, rhs },
            1 => Op::ShlI { overflow, lhs, rhs },
            _ => {
                let source = self.like(Op::MulI { overflow, lhs, rhs }, lhs);
                Op::Assume { predicate: Predicate::DivBy(4), source }
            }
        };
        let result = self.exact(op, ty, shape);
        if self.chance(30) {
            let condition =
                self.compare_ints(Comparison::LessThanOrEqual, lhs, result.value, shape);
            self.builder.push(Op::Assert { message: "it grew".into(), condition }, &[]);
        }
    }

    pub fn comparison(&mut self) {
        let x = self.pick(&[INTEGERS, FLOATS].concat(), 0);
        let (comparison, lhs, rhs) =
            (self.one_of(Comparison::ALL), x.value, self.partner(x.ty, &x));
        let op = match x.ty.is_float() {
            true => Op::CmpF { comparison, ordering: self.one_of(NanOrdering::ALL), lhs, rhs },
            false => Op::CmpI { comparison, signedness: self.one_of(Signedness::ALL), lhs, rhs },
        };
        let condition = self.exact(op, I1, &x.shape).value;
        if self.rng.bool() {
            self.exact(Op::Select { condition, if_true: rhs, if_false: lhs }, x.ty, &x.shape);
        }
    }

    pub fn conversion(&mut self) {
        let (x, to) = (self.pick(ALL, 0), self.one_of(ALL));
        // The assembler converts a constant to FP8 in another way than any other value.
        let is_to_fp8 = to.is_float() && to.bits() == 8;
        let source =
            if is_to_fp8 { self.input(x.ty, &x.shape, Domain::Any).value } else { x.value };
        let signedness = self.one_of(Signedness::ALL);
        let op = match (x.ty.is_float(), to.is_float()) {
            _ if x.ty == to => return self.bitcast(),
            (true, true) => Op::FToF { rounding: self.one_of(&roundings(x.ty, to)), source },
            (false, true) => Op::IToF { signedness, rounding: NearestEven, source },
            (true, false) if !can_saturate(x.ty, to) || self.chance(20) => {
                let to = if to == I1 { I8 } else { to };
                let (ty, rounding) = (self.one_of(ALL_FLOATS), NearestIntToZero);
                let domain = self.one_of(&[Domain::NearOne, Domain::Whole(0, 100)]);
                let source = self.input(ty, &x.shape, domain).value;
                self.exact(
                    Op::FToI { saturating: false, signedness, rounding, source },
                    to,
                    &x.shape,
                );
                return;
            }
            (true, false) => {
                Op::FToI { saturating: true, signedness, rounding: NearestIntToZero, source }
            }
            _ if x.ty.bits() < to.bits() => Op::ExtI { signedness, source },
            _ => Op::TruncI { overflow: Overflow::None, source },
        };
        self.exact(op, to, &x.shape);
    }

    /// A tile whose bits are the same on both devices.
    pub fn without_nan(&mut self, x: &Tile) -> Value {
        if !x.ty.is_float() {
            return x.value;
        }
        let (comparison, ordering) = (Comparison::Equal, NanOrdering::Ordered);
        let condition =
            self.push(Op::CmpF { comparison, ordering, lhs: x.value, rhs: x.value }, I1, &x.shape);
        let if_false = self.splat(x.ty, &x.shape, 3);
        self.like(Op::Select { condition, if_true: x.value, if_false }, x.value)
    }

    fn bitcast(&mut self) {
        let x = self.pick(&[&INTEGERS[1..], FLOATS].concat(), 0);
        let others =
            ALL.iter().copied().filter(|ty| ty.bits() == x.ty.bits() && ![TF32, x.ty].contains(ty));
        let (to, source) = (self.one_of(&Vec::from_iter(others)), self.without_nan(&x));
        self.exact(Op::Bitcast { source }, to, &x.shape);
    }
}
