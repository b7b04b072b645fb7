//! Joining the accesses of a loop's passes into vector ones.
//!
//! The loads move before the first pass and the stores after the last. The passes between them run
//! in order, so variables that they carry keep their meaning.

use rustc_hash::FxHashMap;
use warptile_target::Span;

use super::Simplifier;
use crate::ir::{extent, walk};
use crate::ops::Rule;
use crate::{
    Action, Error, Kernel, LoopKind, Op, Operand, PtxOperand, Space, Statement, Type, Var,
};

const VECTOR_BYTES: u64 = 16;

/// For each variable, how many low bits are known to be zero: in a vectorized loop, on its first pass.
pub(super) struct Alignments {
    zeros: Vec<u32>,
    assigned: Vec<bool>,
}

impl Alignments {
    pub fn of(kernel: &Kernel) -> Alignments {
        let natural = |ty: &Type| ty.pointer().map_or(0, |(_, element)| element.bytes().ilog2());
        let zeros = kernel.types.iter().map(natural).collect();
        let mut known = Alignments { zeros, assigned: kernel.assigned() };
        walk(&kernel.body, &mut |statement| {
            let (var, zeros) = match statement.action {
                Action::For { var, start, kind: LoopKind::Vectorized, .. } => {
                    (var, known.zeros(start))
                }
                Action::Let { var, op, ref operands } if !known.assigned[var.index()] => {
                    (var, known.result(kernel, op, kernel.type_of(var), operands))
                }
                _ => return,
            };
            known.zeros[var.index()] = known.zeros[var.index()].max(zeros.min(64));
        });
        known
    }

    fn zeros(&self, operand: Operand) -> u32 {
        match operand {
            Operand::Var(var) => self.zeros[var.index()],
            Operand::Const(_, bits) => bits.trailing_zeros(),
        }
    }

    fn result(&self, kernel: &Kernel, op: Op, ty: Type, operands: &[Operand]) -> u32 {
        let zeros = |at: usize| self.zeros(operands[at]);
        let is_whole = |ty: Type| ty.carrier().is_integer();
        let constant = || operands[1].integer().map_or(0, |amount| amount.clamp(0, 64) as u32);
        match op {
            _ if !is_whole(ty) || operands.is_empty() => 0,
            Op::Copy | Op::Neg | Op::Abs => zeros(0),
            Op::Convert | Op::Bitcast if is_whole(kernel.type_of(operands[0])) => zeros(0),
            Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Min | Op::Max | Op::Rem => {
                zeros(0).min(zeros(1))
            }
            Op::Select => zeros(1).min(zeros(2)),
            Op::And | Op::Aligned => zeros(0).max(zeros(1)),
            Op::Mul => zeros(0) + zeros(1),
            Op::Shl => zeros(0) + constant(),
            Op::Offset => {
                zeros(0).min(zeros(1) + ty.pointer().map_or(0, |(_, of)| of.bytes().ilog2()))
            }
            _ if matches!(op.rule(), Rule::Array(_)) => zeros(1),
            _ => 0,
        }
    }
}

type Refusal<'a> = (&'a Option<Span>, String, &'static str);

/// What a pass over the body found.
#[derive(Default)]
struct Survey {
    /// The variables that the loop declares or assigns, and how much each grows from one pass to the
    /// next, where that is constant.
    steps: FxHashMap<Var, Option<i128>>,
    /// The places in the body of the accesses to join, each with its vectors' length.
    accesses: Vec<(usize, usize)>,
}

impl Survey {
    fn step(&self, operand: Operand) -> Option<i128> {
        operand.var().and_then(|var| self.steps.get(&var).copied()).unwrap_or(Some(0))
    }

    fn result(&self, kernel: &Kernel, op: Op, ty: Type, operands: &[Operand]) -> Option<i128> {
        let steps: Vec<i128> = operands.iter().map(|o| self.step(*o)).collect::<Option<_>>()?;
        let from = operands.first().map_or(ty, |first| kernel.type_of(*first));
        let counts = |ty: Type| ty.scalar().is_some_and(|ty| ty.is_integer() && ty.bits() >= 32);
        match op {
            _ if steps.iter().all(|step| *step == 0) => Some(0),
            _ if !counts(ty) && ty.pointer().is_none() => None,
            Op::Copy => Some(steps[0]),
            Op::Convert | Op::Bitcast if counts(from) && counts(ty) => Some(steps[0]),
            Op::Add | Op::Offset => steps[0].checked_add(steps[1]),
            Op::Sub => steps[0].checked_sub(steps[1]),
            Op::Mul if steps[0] == 0 => steps[1].checked_mul(operands[0].integer()?),
            Op::Mul => steps[0].checked_mul(operands[1].integer()?),
            Op::Shl => steps[0].checked_mul(1 << (operands[1].integer()? & 63)),
            _ => None,
        }
    }
}

impl Simplifier {
    fn survey<'a>(
        &self,
        var: Var,
        count: u64,
        body: &'a [Statement],
    ) -> Result<Survey, Refusal<'a>> {
        let (kernel, mut survey) = (&self.ir.kernel, Survey::default());
        let alignments = self.alignments.as_ref().expect("the kernel has a vectorized loop");
        let shared_pointer = |action: &Action| match *action {
            Action::Load { pointer, .. } | Action::Store { pointer, .. } => {
                let (space, element) = kernel.type_of(pointer).pointer()?;
                (space != Space::Local).then_some((pointer, space, u64::from(element.bytes())))
            }
            _ => None,
        };
        let mut refusal = None;
        for outer in body {
            walk(std::slice::from_ref(outer), &mut |statement| {
                let Statement { action, span } = statement;
                action.writes().iter().for_each(|var| _ = survey.steps.insert(*var, None));
                let reason = match action {
                    Action::Break | Action::Continue | Action::Return => "it has a jump",
                    Action::Ptx(instruction)
                        if action.assigns().is_empty()
                            || instruction
                                .operands()
                                .iter()
                                .any(|o| matches!(o, PtxOperand::Bracket(_))) =>
                    {
                        "this instruction may touch or order memory"
                    }
                    _ if shared_pointer(action).is_some() && !std::ptr::eq(statement, outer) => {
                        "this access is under an `if` or in an inner loop"
                    }
                    _ => return,
                };
                refusal.get_or_insert((
                    span,
                    reason.to_owned(),
                    "move it out of the vectorized loop",
                ));
            });
        }
        refusal.map_or(Ok(()), Err)?;
        survey.steps.insert(var, Some(1));
        let mut stored = Vec::new();
        for (place, Statement { action, span }) in body.iter().enumerate() {
            if let Action::Let { var, op, operands } = action
                && !alignments.assigned[var.index()]
                && let Some(step) = survey.result(kernel, *op, kernel.type_of(*var), operands)
            {
                survey.steps.insert(*var, Some(step));
            }
            let Some((pointer, space, bytes)) = shared_pointer(action) else { continue };
            let refuse = |reason: String, remedy| Err((span, reason, remedy));
            let (is_load, elements) = match action {
                Action::Load { vars, .. } => (true, vars.len()),
                _ => (false, action.reads().len() - 1),
            };
            let may_alias =
                |other: &Space| [space, Space::Generic].contains(other) || space == Space::Generic;
            if is_load && stored.iter().any(may_alias) {
                let reason = "this load follows a store that may write what it reads";
                return refuse(reason.to_owned(), "do all the loads before the first store");
            }
            stored.extend((!is_load && !stored.contains(&space)).then_some(space));
            let contiguous = "index with the loop's variable plus something that does not change";
            match survey.step(pointer.into()) {
                Some(0) if is_load => continue,
                _ if elements > 1 => {
                    return refuse(
                        "this access is a vector already".to_owned(),
                        "unroll the loop instead",
                    );
                }
                Some(1) => {}
                Some(step) => {
                    return refuse(
                        format!("this access moves by {step} elements a pass, not by 1"),
                        contiguous,
                    );
                }
                None => {
                    return refuse(
                        "this address is not known to move by 1 element a pass".to_owned(),
                        contiguous,
                    );
                }
            }
            let length = (1 << count.trailing_zeros().min(4)).min(VECTOR_BYTES / bytes);
            let known = 1u64 << alignments.zeros(pointer.into()).min(8);
            if length == 1 && count > 1 && bytes < VECTOR_BYTES {
                return refuse(
                    format!("its extent, {count}, is odd"),
                    "use a multiple of the vector's length",
                );
            }
            if known < length * bytes {
                let needed = length * bytes;
                let reason = format!(
                    "this address is known to be aligned to {known} bytes, and a vector needs {needed}"
                );
                return refuse(
                    reason,
                    "start from a multiple of the vector's length, or promise the alignment",
                );
            }
            survey.accesses.push((place, length as usize));
        }
        Ok(survey)
    }

    pub(super) fn vectorize(&mut self, var: Var, start: Operand, end: Operand, body: &[Statement]) {
        let (count, ty) = (extent(start, end).unwrap_or(0), self.ir.type_of(var).carrier());
        let survey = match self.survey(var, count, body) {
            Ok(_) if count == 0 => return,
            Ok(survey) => survey,
            Err((span, reason, remedy)) => {
                self.ir.set_span(span.clone());
                return self.ir.fault(Error::NotVectorized { reason, remedy });
            }
        };
        let at = self.ir.span.clone();
        let start_pass = |this: &mut Self, pass: usize| {
            let value = Operand::Const(ty, ty.wrap(start.integer().unwrap_or(0) + pass as i128));
            this.ir.set_span(at.clone());
            this.define(var, Op::Copy, &[value]);
        };
        let whole = self.scoped(|this| {
            start_pass(this, 0);
            let is_address = |s: &&Statement| matches!(s.action, Action::Let { var, .. } if survey.step(var.into()).is_some());
            body.iter().filter(is_address).for_each(|statement| this.statement(statement));
            let (mut lanes, mut stores) = (vec![Vec::new(); body.len()], Vec::new());
            for (place, length) in survey.accesses.iter().copied() {
                let Statement { action, span } = &body[place];
                let reads = action.reads();
                this.ir.set_span(span.clone());
                for first in (0..count).step_by(length) {
                    let pointer = this.ir.binary(Op::Offset, reads[0], first as u32);
                    let vars = match reads.get(1) {
                        None => this.ir.load(pointer, length),
                        Some(value) => {
                            let vars = this.ir.declare(&vec![this.ir.type_of(*value); length]);
                            stores.push((span, pointer, vars.clone()));
                            vars
                        }
                    };
                    lanes[place].extend(vars);
                }
            }
            for pass in 0..count as usize {
                let statements = this.scoped(|this| {
                    start_pass(this, pass);
                    for (place, statement) in body.iter().enumerate() {
                        this.ir.set_span(statement.span.clone());
                        match (&statement.action, lanes[place].get(pass).copied()) {
                            (Action::Load { vars, .. }, Some(lane)) => {
                                this.define(vars[0], Op::Copy, &[lane.into()]);
                            }
                            (Action::Store { values, .. }, Some(lane)) => this.ir.set(lane, values[0]),
                            _ => this.statement(statement),
                        }
                    }
                });
                this.ir.push(Action::Scope(statements));
            }
            for (span, pointer, vars) in stores {
                this.ir.set_span(span.clone());
                this.ir.store(pointer, vars.into_iter().map(Operand::Var).collect::<Vec<_>>());
            }
        });
        self.ir.push(Action::Scope(whole));
    }
}
