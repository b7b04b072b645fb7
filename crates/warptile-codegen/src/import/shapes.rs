//! Making tiles, moving their elements about, and multiplying matrices.

use warptile_dtype::ScalarType::{self, F16, F32, F64, I4, I8, I16, I32, I64};
use warptile_tile_ir::{self as tile, Comparison, Inst, Op};

use super::{Importer, axes, sign};
use crate::ir::{Integer, Kind, Product, Sign, Value};
use crate::layout::{each_bit, low_bits, union};

fn integer_of(width: u32) -> ScalarType {
    [I4, I8, I16, I32].into_iter().find(|ty| ty.bits() == width).unwrap_or(I64)
}

impl Importer<'_> {
    pub(super) fn shaping(&mut self, inst: &Inst) -> Option<Value> {
        let result = inst.results.iter().next()?;
        let (ty, bits, own) = (self.element(result), self.bits(result), axes(self.shape(result)));
        Some(match &inst.op {
            Op::Constant { elements } if elements.iter().all(|one| *one == elements[0]) => {
                self.ir.constant(ty, bits, elements[0])
            }
            Op::Constant { elements } => {
                self.ir.pure(Kind::Table(elements.clone()), ty, bits, vec![])
            }
            Op::Iota {} => {
                let places = self.ir.place(low_bits(bits), bits);
                self.ir.resize(places, Sign::Unsigned, ty)
            }
            Op::Reshape { source } => self.get(*source),
            Op::Broadcast { source } => {
                let kept = own.iter().zip(self.shape(*source)).filter(|(_, size)| **size > 1);
                self.ir.along(self.get(*source), union(kept.map(|(axis, _)| *axis)), bits)
            }
            Op::Permute { permutation, source } => {
                let from = axes(self.shape(*source));
                let map = permutation.iter().rev().flat_map(|axis| each_bit(from[*axis])).collect();
                self.ir.spread(self.get(*source), &map)
            }
            Op::Cat { axis, lhs, rhs } => {
                let top = each_bit(own[*axis]).next_back()?;
                let [first, second] =
                    [lhs, rhs].map(|half| self.ir.along(self.get(*half), !top, bits));
                let side = self.ir.place(top, bits);
                let is_second = self.ir.is_nonzero(side);
                self.ir.select(is_second, second, first)
            }
            Op::Extract { source, indices } => {
                let (kept, offset) = self.part(*source, result, indices);
                self.ir.extract(self.get(*source), kept, offset)
            }
            Op::Insert { source, destination, indices } => {
                let (kept, offset) = self.part(*destination, *source, indices);
                let places = self.ir.place(low_bits(bits), bits);
                let corners = self.ir.with_constant(Integer::And, places, u64::from(!kept));
                let is_new = self.ir.compare(Comparison::Equal, Sign::Unsigned, corners, offset);
                let new = self.ir.along(self.get(*source), kept, bits);
                self.ir.select(is_new, new, self.get(*destination))
            }
            Op::Pack { source } | Op::Unpack { source } => self.regroup(self.get(*source), ty, 1),
            Op::MmaF { fast_acc, lhs, rhs, acc } => {
                let product = Product { is_fast: *fast_acc, ..self.sides(*lhs, *rhs) };
                self.product(product, [*lhs, *rhs, *acc].map(|value| self.get(value)))
            }
            Op::MmaI { lhs_signedness, rhs_signedness, lhs, rhs, acc } => {
                let signs = [sign(*lhs_signedness), sign(*rhs_signedness)];
                let product = Product { signs, ..self.sides(*lhs, *rhs) };
                self.product(product, [*lhs, *rhs, *acc].map(|value| self.get(value)))
            }
            Op::MmaFScaled { lhs, rhs, acc, lhs_scale, rhs_scale } => {
                let product = self.sides(*lhs, *rhs);
                let left = self.scaled(*lhs, *lhs_scale, 0);
                let right = self.scaled(*rhs, *rhs_scale, product.n);
                let acc = self.converted(self.get(*acc), F64);
                let sum = self.product(product, [left, right, acc]);
                self.converted(sum, ty)
            }
            _ => return None,
        })
    }

    /// The index bits of `whole` that run within a `part`, and the index where that part starts.
    fn part(
        &mut self,
        whole: tile::Value,
        part: tile::Value,
        indices: &[tile::Value],
    ) -> (u32, Value) {
        let (mut kept, mut offset) = (0, self.ir.constant(I32, 0, 0));
        for ((axis, size), index) in
            axes(self.shape(whole)).into_iter().zip(self.shape(part)).zip(indices)
        {
            kept |= union(each_bit(axis).take(size.ilog2() as usize));
            if let Some(step) = each_bit(axis & !kept).next() {
                let index = self.ir.resize(self.get(*index), Sign::Unsigned, I32);
                let start = self.ir.with_constant(Integer::Mul, index, step.into());
                offset = self.ir.integer(Integer::Add, offset, start);
            }
        }
        (kept, offset)
    }

    /// The same bits as elements of type `to`. The pieces of a wide element are the narrow elements
    /// that differ in the index bits from `first` up, low piece first.
    pub(super) fn regroup(&mut self, source: Value, to: ScalarType, first: u32) -> Value {
        let (from_width, to_width) = (self.ir.ty(source).bits(), to.bits());
        let mut tile = self.ir.bitcast(source, integer_of(from_width));
        if from_width > to_width {
            let pieces = first * (from_width / to_width - 1);
            let bits = self.ir.bits(source) + pieces.count_ones();
            let (copies, piece) = (self.ir.along(tile, !pieces, bits), self.ir.place(pieces, bits));
            let shift = self.ir.with_constant(Integer::Mul, piece, to_width.into());
            let shift = self.ir.resize(shift, Sign::Unsigned, self.ir.ty(tile));
            let moved = self.ir.integer(Integer::Shr(Sign::Unsigned), copies, shift);
            tile = self.ir.resize(moved, Sign::Unsigned, integer_of(to_width));
        }
        while self.ir.ty(tile).bits() < to_width {
            let (width, kept) = (self.ir.ty(tile).bits(), low_bits(self.ir.bits(tile)) & !first);
            let [low, high] = [0, first].map(|offset| {
                let offset = self.ir.constant(I32, 0, offset.into());
                let half = self.ir.extract(tile, kept, offset);
                self.ir.resize(half, Sign::Unsigned, integer_of(2 * width))
            });
            let high = self.ir.with_constant(Integer::Shl, high, width.into());
            tile = self.ir.integer(Integer::Or, low, high);
        }
        self.ir.bitcast(tile, to)
    }

    fn sides(&self, lhs: tile::Value, rhs: tile::Value) -> Product {
        let (&[.., m, k], &[.., n]) = (self.shape(lhs), self.shape(rhs)) else {
            unreachable!("the verifier required matrices")
        };
        let [m, n, k] = [m, n, k].map(usize::ilog2);
        Product { batch: self.bits(lhs) - m - k, m, n, k, signs: [Sign::Signed; 2], is_fast: false }
    }

    /// An `f16` accumulator is summed in `f32`, and rounded once.
    fn product(&mut self, product: Product, [lhs, rhs, acc]: [Value; 3]) -> Value {
        let (ty, bits) = (self.ir.ty(acc), self.ir.bits(acc));
        let wide = if ty == F16 { F32 } else { ty };
        let acc = self.converted(acc, wide);
        let sum = self.ir.pure(Kind::Product(product), wide, bits, vec![lhs, rhs, acc]);
        self.converted(sum, ty)
    }

    /// A factor times its scales, exactly. Its index bits along K start at bit number `first`.
    fn scaled(&mut self, factor: tile::Value, scales: tile::Value, first: u32) -> Value {
        let bits = self.bits(factor);
        let shared = low_bits(bits - self.bits(scales)) << first;
        let [factor, scales] = [factor, scales].map(|value| self.converted(self.get(value), F64));
        let scales = self.ir.along(scales, !shared, bits);
        self.float_product(factor, scales)
    }
}
