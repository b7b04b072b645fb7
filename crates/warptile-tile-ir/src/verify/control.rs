//! Rules for control flow.

use super::{Fault, Site, Verdict, is_scalar, option};
use crate::ScalarType::{I1, I32};
use crate::{ElementType, Inst, Op, Predicate, Type, Value};

/// How many values a C-style format prints, unless a conversion in it never ends.
fn conversions(format: &str) -> Option<usize> {
    let (mut count, mut rest) = (0, format.chars());
    while rest.any(|c| c == '%') {
        count += usize::from(rest.find(|c| "diuoxXeEfFgGaAcspn%".contains(*c))? != '%');
    }
    Some(count)
}

fn divisor(divisor: u64) -> Verdict {
    option(
        divisor.is_power_of_two() && divisor <= 1 << 62,
        "predicate",
        "a power of two up to 2^62",
    )
}

impl<'a> Site<'a> {
    pub(super) fn control(self) -> Verdict {
        match &self.inst.op {
            Op::If { condition, then_block, else_block } => {
                self.need(is_scalar(self.ty(*condition), I1), "a scalar i1 condition")?;
                self.need(
                    then_block.args.is_empty() && else_block.args.is_empty(),
                    "blocks with no arguments",
                )?;
                self.carries(self.result_types())
            }
            Op::For { lower, upper, step, initial, body, .. } => {
                self.integer_scalars([*lower, *upper, *step])?;
                let given = std::iter::once(self.ty(*lower)).chain(self.types(initial));
                self.need(
                    given.eq(self.types(&body.args)),
                    "a body that takes the counter and the carried values",
                )?;
                self.need(
                    self.types(initial).eq(self.result_types()),
                    "a result for each carried value",
                )?;
                self.carries(self.result_types())
            }
            Op::Loop { initial, body } => {
                self.need(
                    self.types(initial).eq(self.types(&body.args)),
                    "a body that takes the carried values",
                )?;
                self.carries(self.types(initial).chain(self.result_types()))
            }
            Op::Yield { values } => {
                match self.verifier.around.last().map(|inst| (inst, &inst.op)) {
                    Some((parent, Op::If { .. })) => self.hands(values, parent.results.iter()),
                    Some((_, Op::Reduce { body, .. } | Op::Scan { body, .. })) => {
                        self.hands(values, body.args.iter().copied().step_by(2))
                    }
                    _ => Err(Fault::Terminator("must be directly inside `if`, `reduce` or `scan`")
                        .into()),
                }
            }
            Op::Break { values } => {
                match self.jump_target() {
                    Some(target @ Inst { op: Op::Loop { .. }, .. }) => {
                        self.hands(values, target.results.iter())
                    }
                    _ => Err(Fault::Terminator("must be inside `loop`, with only `if` in between")
                        .into()),
                }
            }
            Op::Continue { values } => {
                match self.jump_target().map(|inst| &inst.op) {
                    Some(Op::Loop { initial, .. } | Op::For { initial, .. }) => {
                        self.hands(values, initial.iter().copied())
                    }
                    _ => Err(Fault::Terminator("must be inside a loop, with only `if` in between")
                        .into()),
                }
            }
            Op::Return { values } => {
                let can_leave = |inst: &&Inst| matches!(inst.op, Op::If { .. } | Op::Loop { .. });
                if !self.verifier.around.iter().all(can_leave) {
                    return Err(
                        Fault::Terminator("cannot be inside `for`, `reduce` or `scan`").into()
                    );
                }
                self.need(values.is_empty(), "no operands, since kernels return nothing")
            }
            Op::Assert { condition, .. } => {
                self.need(self.numbers(*condition)?.0 == I1, "an i1 tile")
            }
            Op::PrintTko { format, values, token } => {
                values.iter().try_for_each(|value| self.tile(*value).map(drop))?;
                let fits = conversions(format) == Some(values.len());
                option(
                    fits,
                    "format",
                    "text with one `%` conversion for each value, and `%%` for `%`",
                )?;
                self.tokens(&[*token, Some(self.result()?)])
            }
            Op::Annotate { operands, .. } => {
                let are_scalars =
                    operands.iter().all(|it| matches!(self.numbers(*it), Ok((_, []))));
                let gives_tokens = self.result_types().all(|ty| is_scalar(ty, I32));
                self.need(are_scalars && gives_tokens, "a scalar as its payload")
            }
            Op::Ptx { is_tile, constants, tiles, .. } => {
                let first = tiles.first().ok_or_else(|| self.mismatch("a tile"))?;
                let shape = self.numbers(*first)?.1;
                let mut all = tiles.iter().copied().chain(self.inst.results.iter());
                let fits = all.all(|it| self.numbers(it).is_ok_and(|(_, own)| own == shape))
                    && is_tile.iter().filter(|it| **it).count() == tiles.len()
                    && is_tile.len() == tiles.len() + constants.len();
                self.need(fits, "tiles of one shape, and a flag for each input")
            }
            Op::Assume { predicate, source } => self.assumption(predicate, *source),
            Op::GetTileBlockId {} | Op::GetNumTileBlocks {} => {
                self.need(self.result_types().all(|ty| is_scalar(ty, I32)), "three i32 scalars")
            }
            _ => Ok(()),
        }
    }

    fn jump_target(self) -> Option<&'a Inst> {
        self.verifier.around.iter().copied().rfind(|inst| !matches!(inst.op, Op::If { .. }))
    }

    fn hands(self, values: &'a [Value], receivers: impl Iterator<Item = Value>) -> Verdict {
        let expected = receivers.map(|receiver| self.ty(receiver));
        self.need(self.types(values).eq(expected), "operands of the types that its target takes")
    }

    fn carries(self, mut types: impl Iterator<Item = &'a Type>) -> Verdict {
        self.need(
            types.all(|ty| matches!(ty, Type::Tile(_) | Type::Token)),
            "tiles and tokens, since views cannot be carried",
        )
    }

    fn assumption(self, predicate: &Predicate, source: Value) -> Verdict {
        self.need(self.ty(source) == self.ty(self.result()?), "a result of the operand's type")?;
        if let (Predicate::DivBy(by), Type::TensorView(_)) = (predicate, self.ty(source)) {
            return divisor(*by);
        }
        let tile = self.tile(source)?;
        let is_run = |length: i64, size: usize| (0..=size as i64).contains(&length);
        match (predicate, tile.element) {
            (_, ElementType::Scalar(ty)) if ty.is_float() => {
                Err(self.mismatch("integers or pointers"))
            }
            (Predicate::DivBy(by), _) => divisor(*by),
            (&Predicate::DivByEvery { divisor: by, every, along }, _) => {
                let size = usize::try_from(along).ok().and_then(|axis| tile.shape.get(axis));
                option(
                    size.is_some_and(|size| is_run(every, *size)),
                    "predicate",
                    "a run within one of the tile's axes",
                )?;
                divisor(by)
            }
            (Predicate::SameElements(runs), _) => {
                let fit = runs.iter().zip(&tile.shape).all(|(run, size)| is_run(*run, *size));
                option(
                    fit && runs.len() == tile.shape.len(),
                    "predicate",
                    "a run within each of the tile's axes",
                )
            }
            (&Predicate::Bounded { lower, upper }, ElementType::Scalar(ty)) => {
                let fit = [lower, upper]
                    .into_iter()
                    .flatten()
                    .all(|bound| ty.sign_extend(bound.cast_unsigned()) == bound);
                let ordered = lower.zip(upper).is_none_or(|(lower, upper)| lower <= upper);
                option(fit && ordered, "predicate", "ordered bounds that the type can hold")
            }
            (Predicate::Bounded { .. }, ElementType::Pointer(_)) => Err(self.mismatch("integers")),
        }
    }
}
