//! Type rules for the operations that make, reshape and combine tiles.

use super::elementwise::has_arithmetic;
use super::{Site, Verdict, is_permutation, is_scalar, option};
use crate::ScalarType::{
    BF16, F4E2M1FN, F8E4M3FN, F8E5M2, F8E5M3FNU, F8E8M0FNU, F16, F32, F64, I4, I8, I32, TF32,
};
use crate::{Block, Literal, Op, ScalarType, Value};

/// The operand and accumulator types that `mmaf` multiplies.
const FLOAT_PRODUCTS: &[(ScalarType, ScalarType)] = &[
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
];

/// The operand types, scale types and block lengths that `mmaf_scaled` multiplies, always into f32.
const SCALED_PRODUCTS: &[(ScalarType, ScalarType, &[usize])] = &[
    (F8E4M3FN, F8E8M0FNU, &[32]),
    (F8E5M2, F8E8M0FNU, &[32]),
    (F4E2M1FN, F8E8M0FNU, &[16, 32]),
    (F4E2M1FN, F8E4M3FN, &[16]),
    (F4E2M1FN, F8E5M3FNU, &[16, 32]),
];

impl<'a> Site<'a> {
    pub(super) fn shaping(self) -> Verdict {
        match &self.inst.op {
            Op::Constant { elements } => {
                super::attributes::elements(self.ty(self.result()?), elements)
            }
            Op::Iota {} => {
                let (ty, shape) = self.numbers(self.result()?)?;
                let fits = matches!(shape, [size] if *size as u64 - 1 <= ty.mask());
                self.need(
                    !ty.is_float() && ty != I4 && fits,
                    "one axis of integers wide enough to count it",
                )
            }
            Op::Broadcast { source } => {
                let (from, to) = self.shapes(*source)?;
                let grows = from.iter().zip(to).all(|(from, to)| from == to || *from == 1);
                self.need(
                    from.len() == to.len() && grows,
                    "one rank, with only axes of size 1 growing",
                )
            }
            Op::Reshape { source } => {
                let (from, to) = self.shapes(*source)?;
                self.need(
                    from.iter().product::<usize>() == to.iter().product(),
                    "as many elements in as out",
                )
            }
            Op::Permute { permutation, source } => {
                let (from, to) = self.shapes(*source)?;
                let valid = from.len() >= 2 && is_permutation(permutation, from.len());
                option(valid, "permutation", "each axis once, of at least two")?;
                self.need(
                    permutation.iter().map(|axis| &from[*axis]).eq(to),
                    "a result of the permuted shape",
                )
            }
            Op::Cat { axis, lhs, rhs } => {
                let ((left, to), (right, _)) = (self.shapes(*lhs)?, self.shapes(*rhs)?);
                option(*axis < to.len(), "axis", "less than the rank")?;
                let joins = |at: usize| match at == *axis {
                    true => left[at] + right[at] == to[at],
                    false => left[at] == to[at] && right[at] == to[at],
                };
                let ranks = left.len() == to.len() && right.len() == to.len();
                self.need(
                    ranks && (0..to.len()).all(joins),
                    "shapes that add up along the axis and match elsewhere",
                )
            }
            Op::Extract { source, indices } => {
                let (from, to) = self.shapes(*source)?;
                self.part(
                    from,
                    to,
                    indices,
                    "a result that divides the source, and an i32 index for each axis",
                )
            }
            Op::Insert { source, destination, indices } => {
                let (part, whole) = self.shapes(*source)?;
                self.need(
                    self.ty(*destination) == self.ty(self.result()?),
                    "a result of the destination's type",
                )?;
                self.part(
                    whole,
                    part,
                    indices,
                    "a source that divides the destination, and an i32 index for each axis",
                )
            }
            Op::MmaFScaled { lhs, rhs, acc, lhs_scale, rhs_scale } => {
                self.product(
                    [*lhs, *rhs, *acc],
                    &[(F8E4M3FN, F32), (F8E5M2, F32), (F4E2M1FN, F32)],
                )?;
                self.scales([*lhs, *rhs], [*lhs_scale, *rhs_scale])
            }
            Op::MmaF { lhs, rhs, acc, .. } => self.product([*lhs, *rhs, *acc], FLOAT_PRODUCTS),
            Op::MmaI { lhs, rhs, acc, .. } => self.product([*lhs, *rhs, *acc], &[(I8, I32)]),
            Op::Reduce { axis, identities, sources, body }
            | Op::Scan { axis, identities, sources, body, .. } => {
                self.fold(*axis, identities, sources, body)
            }
            _ => Ok(()),
        }
    }

    /// The shapes of `source` and of the result, which hold the same type of element.
    fn shapes(self, source: Value) -> Verdict<(&'a [usize], &'a [usize])> {
        let (from, to) = (self.tile(source)?, self.tile(self.result()?)?);
        self.need(from.element == to.element, "one element type")?;
        Ok((&from.shape, &to.shape))
    }

    fn part(
        self,
        whole: &[usize],
        part: &[usize],
        indices: &'a [Value],
        needs: &'static str,
    ) -> Verdict {
        let fits =
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| part <= whole);
        let indexed =
            indices.len() == part.len() && self.types(indices).all(|ty| is_scalar(ty, I32));
        self.need(fits && indexed, needs)
    }

    fn scales(self, [lhs, rhs]: [Value; 2], [lhs_scale, rhs_scale]: [Value; 2]) -> Verdict {
        let ((operand, left), (scale, left_scales)) =
            (self.numbers(lhs)?, self.numbers(lhs_scale)?);
        let (mut left, mut right) = (left.to_vec(), self.tile(rhs)?.shape.clone());
        let (k, blocks) = (left.len() - 1, left_scales.last().copied().unwrap_or(1));
        let length = left[k] / blocks;
        (left[k], right[k - 1]) = (blocks, blocks);
        self.need(
            left_scales == left && self.numbers(rhs_scale)? == (scale, &right),
            "scales of one type, shaped as the operands but for one scale to each block along K",
        )?;
        let is_known = SCALED_PRODUCTS
            .iter()
            .any(|row| (row.0, row.1) == (operand, scale) && row.2.contains(&length));
        self.need(is_known, "f8E8M0FNU scales for blocks of 32, or f4E2M1FN operands with f8E4M3FN scales for blocks of 16, or with f8E8M0FNU or f8E5M3FNU scales for 16 or 32")
    }

    fn product(self, [lhs, rhs, acc]: [Value; 3], types: &[(ScalarType, ScalarType)]) -> Verdict {
        let ((a, left), (b, right), (c, sums)) =
            (self.numbers(lhs)?, self.numbers(rhs)?, self.numbers(acc)?);
        self.need(self.ty(acc) == self.ty(self.result()?), "a result of the accumulator's type")?;
        self.need(
            a == b && types.contains(&(a, c)),
            "operand and accumulator types that it multiplies",
        )?;
        let multiplies = crate::is_matrix_product([left, right, sums]);
        self.need(multiplies, "shapes MxK, KxN and MxN, with or without one batch axis")
    }

    fn fold(
        self,
        axis: usize,
        identities: &[Literal],
        sources: &[Value],
        body: &'a Block,
    ) -> Verdict {
        let count = sources.len();
        let counts = [identities.len(), self.result_types().len()] == [count; 2]
            && body.args.len() == 2 * count;
        self.need(
            count > 0 && counts,
            "an identity, a result and two body arguments for each source",
        )?;
        let shape = &self.tile(sources[0])?.shape;
        option(axis < shape.len(), "axis", "less than the rank")?;
        let mut folded = shape.clone();
        if matches!(self.inst.op, Op::Reduce { .. }) {
            folded.remove(axis);
        }
        for (at, (source, result)) in sources.iter().zip(self.inst.results.iter()).enumerate() {
            let (ty, own_shape) = self.numbers(*source)?;
            // The assembler's own verifier lets these through, and its code generator then fails.
            self.need(
                (!ty.is_float() && ty != I4) || has_arithmetic(ty),
                "tf32, i4 and 8-bit floats widened first",
            )?;
            self.need(
                own_shape == shape && self.numbers(result)? == (ty, &folded),
                "sources of one shape, and results to match",
            )?;
            let pair = &body.args[2 * at..][..2];
            self.need(
                self.types(pair).all(|arg| is_scalar(arg, ty)),
                "body arguments that are scalars of each source's type",
            )?;
            option(
                identities[at].ty == ty && ty.holds(identities[at].bits),
                "identities",
                "of the sources' types",
            )?;
        }
        Ok(())
    }
}
