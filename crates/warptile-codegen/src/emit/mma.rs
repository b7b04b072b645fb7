//! Matrix products: where their factors come from, and those that `wgmma` does not do.

use warptile_dtype::ScalarType::{self, F8E4M3FN, F8E5M2, F32, I8, I32};
use warptile_simt::{Action, LoopKind, Op, Scalar, Unroll};
use warptile_tile_ir::Rounding;

use super::hazards::Lease;
use super::shared::Buffer;
use super::{Emitter, Held, Threads};
use crate::Choice;
use crate::ir::{Float, Integer, Sign, Value};
use crate::layout::{Layout, spanned, union};
use crate::plan::products::{
    A, B, Bit, C, Method, Mma, Source, Unit, combinations, nth, of, packed_bits,
};
use crate::scalar::{Code, Elem, Word, carrier};

/// A longer run of multiply-adds becomes a loop.
const MAX_UNROLLED_BITS: u32 = 11;

/// The name of a factor's type in a tensor core's instruction.
pub fn factor_name(ty: ScalarType, sign: Sign) -> String {
    match ty {
        I8 => format!("{}8", sign.letter()),
        F8E4M3FN => "e4m3".to_owned(),
        F8E5M2 => "e5m2".to_owned(),
        _ => ty.to_string(),
    }
}

pub fn sum_name(ty: ScalarType) -> &'static str {
    if ty == I32 { "s32" } else { ty.name() }
}

/// The bits of a side from `first` on.
pub fn above(side: &[Bit], first: usize) -> &[Bit] {
    side.get(first..).unwrap_or_default()
}

impl<'a> Emitter<'a> {
    pub(super) fn method(&self, value: Value) -> &'a Method {
        &self.plan.products[&value]
    }

    /// How a product reads the integers of its method's two factors.
    pub(super) fn signs(&self, value: Value) -> [Sign; 2] {
        let [left, right] =
            self.graph[value].product().map_or([Sign::Signed; 2], |product| product.signs);
        if self.method(value).is_swapped { [right, left] } else { [left, right] }
    }

    /// Writes a factor to a buffer of its own, if its method wants that.
    fn stage(&mut self, value: Value, place: usize) -> Option<Lease> {
        let method = self.method(value);
        let (Source::Staged(swizzled), factor) = (&method.sources[place], method.factors[place])
        else {
            return None;
        };
        let tile = self.tile(factor, self.role.sources[&(value, place)]);
        let lease = self.lease(swizzled.bytes(), swizzled.alignment());
        self.write_tile(&Buffer::new(lease.base, swizzled.map()), self.graph[factor].ty, &tile);
        if let Unit::Warpgroup { .. } = method.unit {
            self.code.emit("fence.proxy.async.shared::cta", Vec::new());
        }
        Some(lease)
    }

    /// Stages a factor before the loop `owner`.
    pub(super) fn stage_early(&mut self, owner: Value, value: Value, place: usize) {
        if let Some(lease) = self.stage(value, place) {
            self.barrier();
            self.flights.staged.push((owner, (value, place), lease));
        }
    }

    pub(super) fn unstage(&mut self, owner: Value) {
        while let Some((.., lease)) = self.flights.staged.pop_if(|(own, ..)| *own == owner) {
            self.end_lease(lease);
        }
    }

    pub(super) fn product(&mut self, value: Value) {
        let (method, mut leases) = (self.method(value), Vec::new());
        let bases = [A, B].map(|place| {
            let early = self.flights.staged.iter().find(|(_, own, _)| *own == (value, place));
            match (
                &method.sources[place],
                &self.held[self.graph.unspread(method.factors[place]).0],
                early,
            ) {
                (Source::Ring(_), Held::Shared(buffer), _) => Some(buffer.base),
                (.., Some((.., lease))) => Some(lease.base),
                _ => {
                    leases.push(self.stage(value, place)?);
                    leases.last().map(|lease| lease.base)
                }
            }
        });
        if !leases.is_empty() {
            self.barrier();
        }
        match method.unit {
            Unit::Scalar => self.scalar_product(value, bases),
            Unit::Warp(form) => self.warp_product(value, form),
            Unit::Warpgroup { column_bits, promotes } => {
                self.warpgroup_product(value, bases, column_bits, promotes)
            }
        }
        if !leases.is_empty() {
            self.land(0);
        }
        leases.into_iter().rev().for_each(|lease| self.end_lease(lease));
    }

    /// The registers of one instruction's share of a factor. `bits` tell them apart, and `ty` is
    /// the type that the instruction takes.
    pub(super) fn fragment(
        &mut self,
        value: Value,
        matrix: usize,
        ty: ScalarType,
        first: u32,
        bits: &[Bit],
    ) -> Vec<Word> {
        let method = self.method(value);
        let (Source::Registers(layout), factor) = (&method.sources[matrix], method.factors[matrix])
        else {
            unreachable!("a fragment is read from registers")
        };
        let (own, matrices) = (self.graph[factor].ty, of(matrix, bits));
        // One `ldmatrix` should fill these registers, in this order.
        let (load, map) = self.graph.unspread(factor);
        let (seen, start) =
            (Layout::new(self.graph[load].bits, layout.through(&map).threads), map.apply(first));
        if let (Held::Shared(buffer), None) =
            (self.held[load].clone(), self.memo.get(&(load, seen.threads, start)))
        {
            let preferred: Vec<u32> = matrices.iter().map(|bit| map.apply(*bit)).collect();
            let elems = self.read_around(&buffer, own, &seen, start, &preferred);
            self.remember(load, &seen.threads, elems);
        }
        let all = [of(matrix, &method.sides.k[..packed_bits(ty)]), matrices].concat();
        let elem = |index| {
            let elem = self.element(factor, &layout.threads, first | index);
            self.code.float_to_float(elem, [own, ty], Rounding::NearestEven)
        };
        let elems: Vec<Elem> = spanned(&all).map(elem).collect();
        self.code.pack(ty, &elems)
    }

    fn warp_product(&mut self, value: Value, Mma { ty, row_bits, depth_bits, .. }: Mma) {
        let (node, Method { acc, sides, .. }) = (&self.graph[value], self.method(value));
        self.remark(value, Choice::Mma);
        let [left, right] = self.signs(value).map(|sign| factor_name(ty, sign));
        let (sum, shape) = (sum_name(node.ty), format!("m{}n8k{}", 1 << row_bits, 1 << depth_bits));
        let opcode = format!("mma.sync.aligned.{shape}.row.col.{sum}.{left}.{right}.{sum}");

        let rows: Vec<Bit> = (3..row_bits).map(|place| nth(&sides.m, place)).collect();
        let deep = &sides.k[packed_bits(ty) + 2..depth_bits];
        let (left_bits, sum_bits) =
            ([&rows, deep].concat(), of(C, &[&[nth(&sides.n, 0)], &rows[..]].concat()));
        let blocks =
            [above(&sides.m, row_bits), above(&sides.n, 3), &sides.batch, &sides.k[depth_bits..]]
                .concat();
        let mut sums = self.tile(node.operands[C], *acc).elems.to_vec();
        for first in combinations(&blocks) {
            let left = self.fragment(value, A, ty, first[A], &left_bits);
            let right = self.fragment(value, B, ty, first[B], deep);
            let places: Vec<usize> =
                spanned(&sum_bits).map(|index| acc.register(first[C] | index)).collect();
            let old: Vec<Word> = places.iter().map(|place| sums[*place].word).collect();
            let new = self.code.declare(carrier(node.ty), places.len());
            let operands = vec![
                self.code.vector(&new),
                self.code.vector(&left),
                self.code.vector(&right),
                self.code.vector(&old),
            ];
            self.code.locate(&node.span);
            self.code.emit(&opcode, operands);
            places.iter().zip(new).for_each(|(place, var)| sums[*place] = Word::from(var).into());
        }
        self.hold(value, *acc, sums);
    }

    /// A factor's element as the type of the sum.
    fn term(
        &mut self,
        value: Value,
        matrix: usize,
        buffer: Option<&Buffer>,
        threads: &Threads,
        index: u32,
    ) -> Elem {
        let factor = self.method(value).factors[matrix];
        let (types, key) =
            ([self.graph[factor].ty, self.graph[value].ty], (factor, *threads, index));
        if let (Some(buffer), None) = (buffer, self.memo.get(&key)) {
            let elems = self.read_around(
                buffer,
                types[0],
                &Layout::new(self.graph[factor].bits, *threads),
                index,
                &[],
            );
            self.remember(factor, threads, elems);
        }
        let elem = match buffer {
            Some(_) => *self.memo.get(&key).expect("it has just been read"),
            None => self.element(factor, threads, index),
        };
        match types[1] {
            I32 => self.code.integer(Integer::Resize(self.signs(value)[matrix]), types, elem, elem),
            _ => self.code.float_to_float(elem, types, Rounding::NearestEven),
        }
    }

    fn multiply_add(
        &mut self,
        value: Value,
        buffers: &[Option<Buffer>; 2],
        depth: &[Bit],
        sums: &mut [Elem],
    ) {
        let (ty, Method { acc, sides, teams, .. }) = (self.graph[value].ty, self.method(value));
        let threads = [A, B].map(|matrix| Layout::new(0, of(matrix, teams)).threads);
        for index in combinations(&[&sides.n, &sides.m, depth, &sides.batch].concat()) {
            let [a, b] = [A, B].map(|side| {
                self.term(value, side, buffers[side].as_ref(), &threads[side], index[side])
            });
            let sum = &mut sums[acc.register(index[C])];
            *sum = match ty {
                I32 => {
                    let product = self.code.binary(Op::Mul, a.word, b.word);
                    self.code.binary(Op::Add, sum.word, product).into()
                }
                _ => {
                    let fma = Float::Math {
                        op: Op::MulAdd,
                        rounding: Rounding::NearestEven,
                        flushes: false,
                    };
                    self.code.float(fma, ty, &[a, b, *sum])
                }
            };
        }
    }

    fn scalar_product(&mut self, value: Value, bases: [Option<Word>; 2]) {
        let (node, Method { acc, sides, sources, .. }) = (&self.graph[value], self.method(value));
        self.remark(value, Choice::Fma);
        let buffers =
            [A, B].map(|matrix| Some(Buffer::new(bases[matrix]?, sources[matrix].buffer()?.map())));
        let mut sums = self.tile(node.operands[C], *acc).elems.to_vec();
        // The unrolled part must cover whole vectors of both factors.
        let least = sources
            .iter()
            .filter_map(|source| Some((16 / source.buffer()?.element_bytes).ilog2()))
            .max();
        let unrolled =
            MAX_UNROLLED_BITS.saturating_sub(acc.len().ilog2()).max(least.unwrap_or(0)) as usize;
        if unrolled >= sides.k.len() || buffers.iter().any(Option::is_none) {
            self.multiply_add(value, &buffers, &sides.k, &mut sums);
            return self.hold(value, *acc, sums);
        }
        let (inner, outer) = sides.k.split_at(unrolled);
        let vars: Vec<_> = sums.iter().map(|sum| self.code.variable(sum.word)).collect();
        let (var, outside) = (self.code.ir.variable(Scalar::U32), std::mem::take(&mut self.memo));
        let body = self.scope(|this| {
            let skewed = [A, B].map(|matrix| {
                let buffer = buffers[matrix].clone()?;
                let columns: Vec<u32> =
                    outer.iter().map(|bit| buffer.map.apply(bit[matrix])).collect();
                Some(Buffer {
                    skew: (this.code.linear(var.into(), &columns), union(columns)),
                    ..buffer
                })
            });
            let mut sums: Vec<Elem> =
                vars.iter().map(|var| this.code.snapshot(*var).into()).collect();
            this.multiply_add(value, &skewed, inner, &mut sums);
            vars.iter().zip(sums).for_each(|(var, sum)| this.code.ir.set(*var, sum.word));
        });
        self.memo = outside;
        let (start, end) = (0u32.into(), (1u32 << outer.len()).into());
        self.code.ir.push(Action::For {
            var,
            start,
            end,
            kind: LoopKind::Serial,
            unroll: Unroll::Never,
            body,
        });
        let words: Vec<Word> = vars.iter().map(|var| self.code.snapshot(*var)).collect();
        self.hold(value, *acc, Code::unpack(F32, &words, words.len()));
    }
}
