//! Branches and loops. What they carry is assigned to variables at each jump.

use warptile_simt::{Action, Error, LoopKind, Op as Simt, Operand, Type, Unroll, Var};
use warptile_tile_ir::{Block, Inst, Op, Value};

use super::{Lowered, Lowering};
use crate::thread::step;

/// The variables that one kind of jump assigns. The first such jump gives them their types.
#[derive(Default)]
pub(super) struct Join(Option<Vec<Var>>);

const CONTINUE: usize = 0;
const BREAK: usize = 1;

impl<'a> Lowering<'a> {
    pub(super) fn control(&mut self, inst: &'a Inst) -> Lowered<()> {
        let results = self.without_tokens(inst.results.iter());
        match &inst.op {
            Op::If { condition, then_block, else_block } => {
                let condition = self.get(*condition)?;
                self.branches.push(Join::default());
                let [then, otherwise] = [then_block, else_block].map(|arm| self.block(arm));
                let vars = self.branches.pop().and_then(|join| join.0).unwrap_or_default();
                self.finish(vars, &results, true, Action::If { condition, then, otherwise });
            }
            Op::For { unsigned, lower, upper, initial, body, .. } => {
                let ty = self.with_sign(*lower, !unsigned);
                let (start, end) = (self.get_as(*lower, ty)?, self.get_as(*upper, ty)?);
                let (kind, unroll, _) = self.directive(body)?;
                let vars = self.carried(initial)?;
                let var = self.ir.variable(ty);
                self.bind(body.args[0], var.into());
                let (body, _) = self.loop_body(&vars, &body.args[1..], body);
                self.finish(
                    vars,
                    &results,
                    false,
                    Action::For { var, start, end, kind, unroll, body },
                );
            }
            Op::Loop { initial, body } => {
                let unroll = self.unrolling_of_loop(body)?;
                let carried = self.carried(initial)?;
                let (body, vars) = self.loop_body(&carried, &body.args, body);
                self.finish(vars, &results, true, Action::Loop { unroll, body });
            }
            Op::Yield { values } => {
                let join = self.branches.pop().unwrap_or_default();
                let (join, outcome) = self.hand_over(join, values);
                self.branches.push(join);
                outcome?;
            }
            Op::Continue { values } => self.jump(CONTINUE, values, Action::Continue)?,
            Op::Break { values } => self.jump(BREAK, values, Action::Break)?,
            Op::Return { .. } => self.ir.push(Action::Return),
            _ => self.scalar(inst)?,
        }
        Ok(())
    }

    fn without_tokens(&self, values: impl IntoIterator<Item = Value>) -> Vec<Value> {
        values.into_iter().filter(|value| !self.is_token(*value)).collect()
    }

    fn block(&mut self, block: &'a Block) -> warptile_simt::Block {
        let outer = self.ir.open();
        self.operations(block);
        self.ir.close(outer)
    }

    /// Appends a construct, after which `vars` hold its results.
    fn finish(&mut self, vars: Vec<Var>, results: &[Value], are_new: bool, construct: Action) {
        results.iter().zip(&vars).for_each(|(result, var)| self.bind_owned(*result, *var));
        if are_new && !vars.is_empty() {
            self.ir.push(Action::Declare(vars));
        }
        self.ir.push(construct);
    }

    fn carried(&mut self, initial: &[Value]) -> Lowered<Vec<Var>> {
        let initial = self.without_tokens(initial.iter().copied());
        initial
            .into_iter()
            .map(|value| self.assignable(value, self.ir.type_of(self.get(value)?)))
            .collect()
    }

    /// Also gives the variables that its `break`s assign.
    fn loop_body(
        &mut self,
        vars: &[Var],
        args: &[Value],
        body: &'a Block,
    ) -> (warptile_simt::Block, Vec<Var>) {
        self.loops.push([Join(Some(vars.to_vec())), Join::default()]);
        let args = self.without_tokens(args.iter().copied());
        args.into_iter().zip(vars).for_each(|(arg, var)| self.bind_owned(arg, *var));
        let mut block = self.block(body);
        block.pop_if(|last| matches!(last.action, Action::Continue));
        (block, self.loops.pop().and_then(|[_, breaks]| breaks.0).unwrap_or_default())
    }

    /// What a loop's range said of it, and its passes if the host knows them.
    fn directive(&mut self, body: &Block) -> Lowered<(LoopKind, Unroll, Option<i128>)> {
        for inst in &body.ops {
            if let (Some(step), Op::JoinTokens { tokens }) = (self.step(&inst.op), &inst.op)
                && let step::Action::Direct(kind, unroll) = step.action
            {
                let mut bound = |at: usize| match self.get(tokens[at])?.var() {
                    Some(_) => Ok(None),
                    None => self.get_as(tokens[at], step.operands[0]).map(Operand::integer),
                };
                let passes = bound(1)?.zip(bound(2)?).map(|(start, end)| end - start);
                return Ok((kind, unroll, passes));
            }
        }
        Ok(Default::default())
    }

    /// A `for` that can be left early has been recorded as a `loop` with a count of its own.
    fn unrolling_of_loop(&mut self, body: &Block) -> Lowered<Unroll> {
        let refusal = match self.directive(body)? {
            (LoopKind::Serial, unroll, _) => return Ok(unroll),
            (LoopKind::Unrolled, _, Some(passes)) => {
                return Ok(Unroll::By(passes.clamp(1, u32::MAX.into()) as u32));
            }
            (LoopKind::Unrolled, ..) => Error::UnknownExtent { kind: "an unrolled" },
            _ => Error::Jump {
                jump: "break` or `return",
                place: "to leave a parallel or vectorized loop",
            },
        };
        Err(Some(refusal.into()))
    }

    fn jump(&mut self, which: usize, values: &[Value], action: Action) -> Lowered<()> {
        let innermost = self.loops.len() - 1;
        let join = std::mem::take(&mut self.loops[innermost][which]);
        let (join, outcome) = self.hand_over(join, values);
        self.loops[innermost][which] = join;
        self.ir.push(action);
        outcome
    }

    fn hand_over(&mut self, join: Join, values: &[Value]) -> (Join, Lowered<()>) {
        let values = self.without_tokens(values.iter().copied());
        let vars = join.0.unwrap_or_else(|| {
            let types: Vec<Type> = values.iter().map(|value| self.natural_type(*value)).collect();
            types.into_iter().map(|ty| self.ir.variable(ty)).collect()
        });
        let outcome = self.assign_at_once(&vars, &values);
        (Join(Some(vars)), outcome)
    }

    fn natural_type(&self, value: Value) -> Type {
        self.get(value).map_or_else(|_| self.plain_type(value), |operand| self.ir.type_of(operand))
    }

    fn assign_at_once(&mut self, vars: &[Var], values: &[Value]) -> Lowered<()> {
        let targets: rustc_hash::FxHashSet<Var> = vars.iter().copied().collect();
        let mut moves = Vec::new();
        for (var, value) in vars.iter().zip(values) {
            let ty = self.ir.type_of(*var);
            match self.get_as(*value, ty)? {
                Operand::Var(from) if from == *var => {}
                // An earlier assignment could overwrite it.
                Operand::Var(from) if targets.contains(&from) => {
                    moves.push((*var, self.ir.compute(ty, Simt::Copy, [from.into()]).into()));
                }
                operand => moves.push((*var, operand)),
            }
        }
        moves.into_iter().for_each(|(var, operand)| self.ir.set(var, operand));
        Ok(())
    }
}
