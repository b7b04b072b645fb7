//! Steps that move elements about, or combine them.

use warptile::ir::ScalarType::*;
use warptile::ir::{
    Block, Comparison, Direction, Literal, Op, Overflow, Rounding, ScalarType, Signedness, Value,
};

use super::writer::{ALL, Domain, FLOATS, INTEGERS, Tile, Writer, whole};

impl Writer {
    pub fn rearrangement(&mut self) {
        let choice = self.rng.u8(..8);
        let x = self.pick(ALL, if choice == 0 { 2 } else { 1 });
        let (source, mut shape) = (x.value, x.shape.clone());
        let axis = self.rng.usize(..shape.len());
        let op = match choice {
            0 => {
                let mut permutation = Vec::from_iter(0..shape.len());
                self.rng.shuffle(&mut permutation);
                shape = permutation.iter().map(|axis| x.shape[*axis]).collect();
                Op::Permute { permutation: permutation.into(), source }
            }
            1 => {
                let rows = 1 << self.rng.u32(..=x.count().ilog2());
                shape = vec![rows, x.count() / rows];
                Op::Reshape { source }
            }
            2 => {
                shape.insert(axis, 1);
                let source = self.push(Op::Reshape { source }, x.ty, &shape);
                shape[axis] = 2;
                Op::Broadcast { source }
            }
            3 => {
                shape[axis] *= 2;
                Op::Cat { axis, lhs: source, rhs: self.partner(x.ty, &x) }
            }
            4 | 5 => {
                let part =
                    Vec::from_iter(shape.iter().map(|size| 1 << self.rng.u32(..=size.ilog2())));
                let indices =
                    shape.iter().zip(&part).map(|(size, part)| self.index(size / part)).collect();
                if choice == 4 {
                    shape = part;
                    Op::Extract { source, indices }
                } else {
                    Op::Insert {
                        source: self.input(x.ty, &part, Domain::Any).value,
                        destination: source,
                        indices,
                    }
                }
            }
            6 => Op::Constant {
                elements: (0..x.count()).map(|_| self.bits(x.ty, Domain::Any)).collect(),
            },
            _ => return self.packing(),
        };
        self.exact(op, x.ty, &shape);
    }

    /// An i32 below `count`, which is constant or depends on the block.
    pub fn index(&mut self, count: usize) -> Value {
        let number = self.rng.usize(..count) as i64;
        let constant = self.scalar(number);
        if self.rng.bool() {
            return constant;
        }
        let lhs = self
            .like(Op::AddI { overflow: Overflow::None, lhs: self.block, rhs: constant }, constant);
        let rhs = self.scalar(count as i64);
        self.like(Op::RemI { signedness: Signedness::Unsigned, lhs, rhs }, lhs)
    }

    fn packing(&mut self) {
        let (ty, count) =
            (self.one_of(&[I4, I16, I32, I64, F16, BF16, F32, F64]), 8 << self.rng.u8(..3));
        let bytes = count * ty.bits() as usize / 8;
        let x = self.input(if ty == I4 { I8 } else { ty }, &[count], Domain::Any);
        let mut source = self.without_nan(&x);
        if ty == I4 {
            source = self.push(Op::TruncI { overflow: Overflow::None, source }, I4, &[count]);
        }
        let source = self.exact(Op::Pack { source }, I8, &[bytes]).value;
        let (to, signedness) =
            (self.one_of(&[I4, I16, I32, F16, F32]), self.one_of(Signedness::ALL));
        let shape = [bytes * 8 / to.bits() as usize];
        let source = self.push(Op::Unpack { source }, to, &shape);
        let result =
            if to == I4 { self.push(Op::ExtI { signedness, source }, I8, &shape) } else { source };
        self.observe(result, 0);
    }

    pub fn product(&mut self) {
        let (ty, sum) = self.one_of(&[
            (I8, I32),
            (I8, I32),
            (F8E4M3FN, F16),
            (F8E4M3FN, F32),
            (F8E5M2, F16),
            (F8E5M2, F32),
            (F16, F16),
            (F16, F32),
            (BF16, F32),
            (TF32, F32),
            (F32, F32),
            (F64, F64),
        ]);
        let [m, k, n] = [(); 3].map(|()| self.one_of(&[4, 8, 16, 16, 32]));
        // The assembler gets the thinnest product of tf32 wrong.
        let k = if ty == TF32 { k.max(8) } else { k };
        let batch = if self.chance(20) { &[2][..] } else { &[] };
        // Small whole numbers sum exactly in any order, and positive ones never cancel.
        let (domain, ulps) = match ty {
            I8 => (Domain::Any, 0),
            _ if self.chance(60) => (Domain::Whole(-4, 4), 0),
            F8E4M3FN | F8E5M2 if sum == F32 => (Domain::NearOne, 1 << 13),
            _ => (Domain::NearOne, 16),
        };
        let mut matrix =
            |ty, size: [usize; 2]| self.input(ty, &[batch, &size].concat(), domain).value;
        let (lhs, rhs) = (matrix(ty, [m, k]), matrix(ty, [k, n]));
        let [lhs_signedness, rhs_signedness] = [(); 2].map(|()| self.one_of(Signedness::ALL));
        // Whether a sum of integers saturates or wraps depends on the shape.
        let domain = if ty == I8 { Domain::Whole(-1 << 30, 1 << 30) } else { domain };
        let acc = self.input(sum, &[batch, &[m, n]].concat(), domain).value;
        let op = match ty {
            I8 => Op::MmaI { lhs_signedness, rhs_signedness, lhs, rhs, acc },
            _ => Op::MmaF { fast_acc: self.chance(20), lhs, rhs, acc },
        };
        let result = self.like(op, acc);
        self.observe(result, ulps);
    }

    pub fn fold(&mut self) {
        let (choice, is_scan) = (self.rng.u8(..8), self.chance(40));
        let mut x = self.pick(if choice < 5 { &INTEGERS[1..] } else { FLOATS }, 1);
        let (ty, overflow, signedness) = (x.ty, Overflow::None, Signedness::Signed);
        let (least, mut ulps) = (ty.mask() / 2 + 1, 0);
        if choice == 4 && !is_scan {
            return self.place_of_greatest(&x);
        }
        if matches!(choice, 4 | 6 | 7) {
            let domain = if choice == 7 { Domain::NearOne } else { Domain::Whole(-1, 1) };
            (x, ulps) = (self.input(ty, &x.shape, domain), 8 * u64::from(choice == 7));
        }
        let (scalar, flush_to_zero) = (self.tile_type(ty, &[]), false);
        self.builder.open(Block::default());
        let (lhs, rhs) = (self.builder.arg(scalar), self.builder.arg(scalar));
        let (op, identity) = match choice {
            0 => (Op::AddI { overflow, lhs, rhs }, 0),
            1 => (Op::MulI { overflow, lhs, rhs }, 1),
            2 => (Op::MaxI { signedness, lhs, rhs }, least),
            3 => (Op::XorI { lhs, rhs }, 0),
            // The last that is not zero, which shows the order of a scan's operands.
            4 => {
                let zero = self.splat(ty, &[], 0);
                let condition = self.compare_ints(Comparison::Equal, rhs, zero, &[]);
                (Op::Select { condition, if_true: lhs, if_false: rhs }, 0)
            }
            5 => {
                let infinity = ty.float_format().and_then(|format| format.infinity());
                (
                    Op::MinF { propagate_nan: self.rng.bool(), flush_to_zero, lhs, rhs },
                    infinity.unwrap_or(0),
                )
            }
            _ => (Op::AddF { flush_to_zero, rounding: Rounding::NearestEven, lhs, rhs }, 0),
        };
        let values = [self.like(op, lhs)].into();
        let result = self.close_fold(is_scan, &[x], &[identity], values)[0];
        self.observe(result, ulps);
    }

    /// A reduction of two tiles at once.
    fn place_of_greatest(&mut self, x: &Tile) {
        let source = self.push(Op::Iota {}, I32, &[x.count()]);
        let value = self.push(Op::Reshape { source }, I32, &x.shape);
        let [number, place] = [x.ty, I32].map(|ty| self.tile_type(ty, &[]));
        self.builder.open(Block::default());
        let [a, b, i, j] = [number, number, place, place].map(|ty| self.builder.arg(ty));
        let [is_equal, if_true, if_false] = [
            (Comparison::Equal, a, b),
            (Comparison::LessThan, i, j),
            (Comparison::GreaterThan, a, b),
        ]
        .map(|(comparison, lhs, rhs)| self.compare_ints(comparison, lhs, rhs, &[]));
        let condition = self.like(Op::Select { condition: is_equal, if_true, if_false }, is_equal);
        let values = [(a, b), (i, j)].map(|(if_true, if_false)| {
            self.like(Op::Select { condition, if_true, if_false }, if_true)
        });
        let sources = [x.clone(), Tile { value, ty: I32, shape: x.shape.clone() }];
        let identities = [x.ty.mask() / 2 + 1, whole(I32, i32::MAX.into())];
        let results = self.close_fold(false, &sources, &identities, values.into());
        results.into_iter().for_each(|result| _ = self.observe(result, 0));
    }

    fn close_fold(
        &mut self,
        is_scan: bool,
        tiles: &[Tile],
        identities: &[u64],
        values: Box<[Value]>,
    ) -> Vec<Value> {
        self.builder.push(Op::Yield { values }, &[]);
        let (body, mut shape) = (Box::new(self.builder.close()), tiles[0].shape.clone());
        let types: Vec<ScalarType> = tiles.iter().map(|tile| tile.ty).collect();
        let identities = types
            .iter()
            .zip(identities)
            .map(|(ty, bits)| Literal { ty: *ty, bits: *bits })
            .collect();
        let (axis, sources) =
            (self.rng.usize(..shape.len()), tiles.iter().map(|tile| tile.value).collect());
        let op = if is_scan {
            Op::Scan { axis, direction: self.one_of(Direction::ALL), identities, sources, body }
        } else {
            shape.remove(axis);
            Op::Reduce { axis, identities, sources, body }
        };
        let types = Vec::from_iter(types.into_iter().map(|ty| self.tile_type(ty, &shape)));
        self.builder.push(op, &types).iter().collect()
    }
}
