//! Unrolls each `vectorized` loop, and joins the accesses of its iterations into vector ones.
//!
//! The loads move before the first iteration and the stores after the last. The iterations between
//! them run in order, so variables that they carry keep their meaning.

use rustc_hash::FxHashMap;
use warptile_ptx::Effects;
use warptile_target::{Located, Span};

use super::rewrite::{Copier, rewrite};
use crate::ir::{extent, walk};
use crate::ops::Rule;
use crate::{
    Action, Builder, Error, Faults, Kernel, LoopKind, Op, Operand, Scalar, Space, Statement, Type,
    Var,
};

const VECTOR_BYTES: u64 = 16;

fn is_vectorized(action: &Action) -> bool {
    matches!(action, Action::For { kind: LoopKind::Vectorized, .. })
}

/// Why loops that ask to be vectorized cannot be.
pub(crate) fn faults(kernel: &Kernel) -> Vec<Located<Error>> {
    surveys(kernel).into_iter().filter_map(|(_, survey)| survey.err()).collect()
}

/// The variable of each vectorized loop, and what was found in its body.
fn surveys(kernel: &Kernel) -> Vec<(Var, Result<Survey, Located<Error>>)> {
    let (mut found, mut alignments) = (Vec::new(), None);
    walk(&kernel.body, &mut |statement| {
        if let Action::For { var, start, end, kind: LoopKind::Vectorized, body, .. } =
            &statement.action
        {
            let alignments = alignments.get_or_insert_with(|| Alignments::of(kernel));
            let trips = extent(*start, *end).unwrap_or(0);
            found.push((*var, Survey::of(kernel, alignments, *var, trips, body)));
        }
    });
    found
}

pub(super) fn run(kernel: &mut Kernel) -> Result<(), Faults> {
    let surveys = surveys(kernel).into_iter().map(|(var, survey)| Ok((var, survey?)));
    let surveys: FxHashMap<Var, Survey> = surveys.collect::<Result<_, Located<Error>>>()?;
    rewrite(
        kernel,
        |_, action| is_vectorized(action),
        |ir, action| {
            let Action::For { var, start, end, unroll, body, .. } = action else { return };
            match extent(start, end) {
                Some(trips @ 1..) => vectorize(ir, &surveys[&var], var, start, trips, &body),
                // The loop stays, since the events of its annotations have been numbered.
                _ => ir.push(Action::For { var, start, end, kind: LoopKind::Serial, unroll, body }),
            }
        },
    );
    Ok(())
}

/// For each variable, how many low bits are known to be zero: in a vectorized loop, in its first iteration.
struct Alignments {
    zeros: Vec<u32>,
    assigned: Vec<bool>,
}

impl Alignments {
    fn of(kernel: &Kernel) -> Alignments {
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
        let is_whole = |ty: Type| ty.lanes().is_none() && ty.carrier().is_integer();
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

fn refusal(span: &Option<Span>, reason: impl Into<String>, remedy: &'static str) -> Located<Error> {
    Located::new(Error::NotVectorized { reason: reason.into(), remedy }, span.clone())
}

/// What was found in a loop's body.
#[derive(Default)]
struct Survey {
    /// The variables that the loop declares or assigns, and how much each grows from one iteration to
    /// the next, where that is constant.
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

/// The pointer of an access to memory that other threads can see, its space and its element.
fn shared_access(kernel: &Kernel, action: &Action) -> Option<(Var, Space, Scalar)> {
    let (Action::Load { pointer, .. } | Action::Store { pointer, .. }) = *action else {
        return None;
    };
    let (space, element) = kernel.type_of(pointer).pointer()?;
    (space != Space::Local).then_some((pointer, space, element))
}

/// Why a statement keeps accesses from being moved across it.
fn obstacle(kernel: &Kernel, action: &Action, is_nested: bool) -> Option<&'static str> {
    let harmless = Effects::COLLECTIVE | Effects::CARRY | Effects::STATE;
    match action {
        _ if action.is_jump() => Some("it has a jump"),
        Action::Ptx(_) if action.assigns().is_empty() || action.has_effects(!harmless) => {
            Some("this instruction may touch or order memory")
        }
        _ if is_nested && shared_access(kernel, action).is_some() => {
            Some("this access is under an `if` or in an inner loop")
        }
        _ => None,
    }
}

impl Survey {
    fn of(
        kernel: &Kernel,
        alignments: &Alignments,
        var: Var,
        trips: u64,
        body: &[Statement],
    ) -> Result<Survey, Located<Error>> {
        let (mut survey, mut first_obstacle) = (Survey::default(), None);
        for outer in body {
            walk(std::slice::from_ref(outer), &mut |statement| {
                statement
                    .action
                    .writes()
                    .iter()
                    .for_each(|var| _ = survey.steps.insert(*var, None));
                let reason = obstacle(kernel, &statement.action, !std::ptr::eq(statement, outer));
                first_obstacle = first_obstacle.or(reason.map(|reason| (&statement.span, reason)));
            });
        }
        if let Some((span, reason)) = first_obstacle {
            return Err(refusal(span, reason, "move it out of the vectorized loop"));
        }
        survey.steps.insert(var, Some(1));
        let mut stored = Vec::new();
        for (place, statement @ Statement { action, span }) in body.iter().enumerate() {
            if let Action::Let { var, op, operands } = action
                && !alignments.assigned[var.index()]
                && let Some(step) = survey.result(kernel, *op, kernel.type_of(*var), operands)
            {
                survey.steps.insert(*var, Some(step));
            }
            let Some((pointer, space, element)) = shared_access(kernel, action) else { continue };
            let is_load = matches!(action, Action::Load { .. });
            let may_alias =
                |other: &Space| [space, Space::Generic].contains(other) || space == Space::Generic;
            if is_load && stored.iter().any(may_alias) {
                let reason = "this load follows a store that may write what it reads";
                return Err(refusal(span, reason, "do all the loads before the first store"));
            }
            stored.extend((!is_load && !stored.contains(&space)).then_some(space));
            if !is_load || survey.step(pointer.into()) != Some(0) {
                survey.require_contiguous(kernel, statement, pointer)?;
                let known = 1 << alignments.zeros(pointer.into()).min(8);
                survey.accesses.push((place, vector_length(trips, element, known, span)?));
            }
        }
        Ok(survey)
    }

    fn require_contiguous(
        &self,
        kernel: &Kernel,
        Statement { action, span }: &Statement,
        pointer: Var,
    ) -> Result<(), Located<Error>> {
        let loaded = action.declared().iter().map(|var| Operand::Var(*var));
        let moved: Vec<Operand> = loaded.chain(action.reads().into_iter().skip(1)).collect();
        if moved.len() > 1 || kernel.type_of(moved[0]).lanes().is_some() {
            return Err(refusal(
                span,
                "this access is a vector already",
                "unroll the loop instead",
            ));
        }
        let reason = match self.step(pointer.into()) {
            Some(1) => return Ok(()),
            Some(step) => format!("this access moves by {step} elements a pass, not by 1"),
            None => "this address is not known to move by 1 element a pass".to_owned(),
        };
        Err(refusal(
            span,
            reason,
            "index with the loop's variable plus something that does not change",
        ))
    }
}

/// How many elements to move at once, from an address that is aligned to `known` bytes.
fn vector_length(
    trips: u64,
    element: Scalar,
    known: u64,
    span: &Option<Span>,
) -> Result<usize, Located<Error>> {
    let bytes = u64::from(element.bytes());
    let length = (1 << trips.trailing_zeros().min(4)).min(VECTOR_BYTES / bytes);
    if length == 1 && trips > 1 && bytes < VECTOR_BYTES {
        let reason = format!("its extent, {trips}, is odd");
        return Err(refusal(span, reason, "use a multiple of the vector's length"));
    }
    let needed = length * bytes;
    if known < needed {
        let reason = format!(
            "this address is known to be aligned to {known} bytes, and a vector needs {needed}"
        );
        let remedy = "start from a multiple of the vector's length, or promise the alignment";
        return Err(refusal(span, reason, remedy));
    }
    Ok(length as usize)
}

fn vectorize(
    ir: &mut Builder,
    survey: &Survey,
    var: Var,
    start: Operand,
    trips: u64,
    body: &[Statement],
) {
    let (ty, at) = (ir.type_of(var).carrier(), ir.span.clone());
    let begin = |ir: &mut Builder, trip: u64| {
        ir.set_span(at.clone());
        let value = ty.wrap(start.integer().unwrap_or(0) + i128::from(trip));
        Copier::defining(ir, var, Op::Copy, vec![Operand::Const(ty, value)])
    };
    // The first iteration's addresses are those of the vectors.
    let mut first = begin(ir, 0);
    for statement in body {
        if matches!(statement.action, Action::Let { var, .. } if survey.step(var.into()).is_some())
        {
            let copy = first.copy(ir, statement);
            ir.kernel.body.push(copy);
        }
    }
    // For each statement of the body that is joined, the variable that each iteration loads or stores.
    let (mut lanes, mut stores) = (vec![Vec::new(); body.len()], Vec::new());
    for (place, length) in survey.accesses.iter().copied() {
        let Statement { action, span } = &body[place];
        let (base, _, element) = shared_access(&ir.kernel, action).expect("it was surveyed");
        ir.set_span(span.clone());
        for offset in (0..trips).step_by(length) {
            let pointer = ir.offset(first.var(base), offset as u32);
            lanes[place].extend(match action {
                Action::Load { .. } => ir.load(pointer, length),
                _ => stores
                    .push_mut((span, pointer, ir.declare(&vec![element.into(); length])))
                    .2
                    .clone(),
            });
        }
    }
    for trip in 0..trips {
        let mut copier = begin(ir, trip);
        for (statement, lanes) in body.iter().zip(&lanes) {
            let Statement { action, span } = copier.copy(ir, statement);
            ir.set_span(span);
            match (action, lanes.get(trip as usize)) {
                (Action::Load { vars, .. }, Some(lane)) => ir.define(vars[0], *lane),
                (Action::Store { values, .. }, Some(lane)) => ir.set(*lane, values[0]),
                (action, _) => ir.push(action),
            }
        }
    }
    for (span, pointer, vars) in stores {
        ir.set_span(span.clone());
        ir.store(pointer, vars.into_iter().map(Operand::Var).collect::<Vec<_>>());
    }
}
