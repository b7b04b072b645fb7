//! Type rules for the operations that make, reshape and combine tiles.

use super::elementwise::has_arithmetic;
use super::{Fault, Site, Verdict, is_permutation, option};
use crate::ScalarType::{BF16, F8E4M3FN, F8E5M2, F16, F32, F64, I8, I32};
use crate::{Block, Literal, Op, ScalarType, Type, Value};

/// The operand and accumulator types that `mmaf` multiplies.
const FLOAT_PRODUCTS: &[(ScalarType, ScalarType)] = &[
    (F8E4M3FN, F16),
    (F8E4M3FN, F32),
    (F8E5M2, F16),
    (F8E5M2, F32),
    (F16, F16),
    (F16, F32),
    (BF16, F32),
    (ScalarType::TF32, F32),
    (F32, F32),
    (F64, F64),
];

impl<'a> Site<'a> {
    pub(super) fn shaping(self) -> Verdict {
        match &self.inst.op {
            Op::Constant { elements } => {
                let (ty, shape) = self.numbers(self.result()?)?;
                let counted = elements.len() == 1 || elements.len() == shape.iter().product();
                let fit = elements.iter().all(|bits| *bits <= ty.mask());
                option(
                    counted && fit,
                    "elements",
                    "one value or one for each element, within the type's width",
                )
            }
            Op::Iota {} => {
                let (ty, shape) = self.numbers(self.result()?)?;
                let fits = matches!(shape, [size] if *size as u64 - 1 <= ty.mask());
                self.need(!ty.is_float() && fits, "one axis of integers wide enough to count it")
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
                let fits =
                    from.len() == to.len() && from.iter().zip(to).all(|(from, to)| to <= from);
                let indexed = indices.len() == to.len()
                    && self.types(indices).all(|ty| *ty == Type::scalar(I32));
                self.need(
                    fits && indexed,
                    "a result that divides the source, and an i32 index for each axis",
                )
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
    fn shapes(self, source: Value) -> Result<(&'a [usize], &'a [usize]), Fault> {
        let (from, to) = (self.tile(source)?, self.tile(self.result()?)?);
        self.need(from.element == to.element, "one element type")?;
        Ok((&from.shape, &to.shape))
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
            self.need(!ty.is_float() || has_arithmetic(ty), "8-bit floats widened first")?;
            self.need(
                own_shape == shape && self.numbers(result)? == (ty, &folded),
                "sources of one shape, and results to match",
            )?;
            let pair = &body.args[2 * at..][..2];
            self.need(
                self.types(pair).all(|arg| *arg == Type::scalar(ty)),
                "body arguments that are scalars of each source's type",
            )?;
            option(
                identities[at].ty == ty && identities[at].bits <= ty.mask(),
                "identities",
                "of the sources' types",
            )?;
        }
        Ok(())
    }
}
