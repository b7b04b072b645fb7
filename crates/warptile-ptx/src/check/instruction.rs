//! Finds the form that an instruction has, or says what keeps it from having one.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use super::Checker;
use super::scope::{Role, Symbol};
use crate::error::{choice, quoted};
use crate::parameter::Shape;
use crate::syntax::{Fault, Instruction, Operand, OperandKind};
use crate::table::TABLE;
use crate::{Error, Form, Parameter, RegisterType, Space, Target};

/// Real modules have a few hundred opcodes. Remembering many more costs more than it saves.
const MOST_REMEMBERED: usize = 3000;

/// A form of an opcode, with what checking needs worked out once.
pub(super) struct Candidate {
    form: Form,
    parameters: Rc<[Parameter]>,
    is_surely_admitted: bool,
}

impl<'a> Checker<'a> {
    /// Gives the instruction's form, or reports why it has none.
    pub(super) fn instruction(&mut self, instruction: &'a Instruction<'a>) -> Option<Form> {
        if let Some(guard) = instruction.guard {
            self.guard(guard, &instruction.operands);
        }
        let opcode: &str = &instruction.opcode;
        let mut known = std::mem::take(&mut self.candidates);
        let (has_room, passing) = (known.len() < MOST_REMEMBERED, &mut None);
        let candidates = match known.entry(opcode) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if has_room => entry.insert(self.candidates_of(opcode)),
            Entry::Vacant(_) => passing.insert(self.candidates_of(opcode)),
        };
        let form = match candidates {
            Ok(candidates) => self.choose(instruction, candidates),
            Err(error) => {
                self.report(instruction.text, error.clone());
                instruction.operands.iter().for_each(|operand| _ = self.names(operand));
                None
            }
        };
        self.candidates = known;
        form
    }

    fn candidates_of(&mut self, opcode: &str) -> Result<Vec<Candidate>, Error> {
        let prepare = |form: Form| {
            let key = (std::ptr::from_ref(form.row), TABLE.shaping(&form.words));
            let shared = self.parameters.entry(key).or_insert_with(|| form.parameters().into());
            let parameters = Rc::clone(shared);
            Candidate {
                form,
                parameters,
                is_surely_admitted: !form.may_be_barred(self.target, self.version),
            }
        };
        Ok(Form::find(opcode)?.into_iter().map(prepare).collect())
    }

    fn admit_form(&self, opcode: &str, candidate: &Candidate) -> Result<(), Error> {
        match candidate.is_surely_admitted {
            true => Ok(()),
            false => self.admit(opcode, candidate.form.gate(self.target.unwrap_or(Target::OLDEST))),
        }
    }

    fn guard(&mut self, guard: &'a str, operands: &[Operand<'a>]) {
        for operand in operands {
            if let OperandKind::Bracket(parts) = &operand.kind
                && let OperandKind::Name { name, .. } | OperandKind::Offset(name) = parts[0].kind
                && let Some(Symbol::Variable { space: Space::Param, role: Role::Declared, .. }) =
                    self.scopes.find(name)
            {
                let problem = format!("an access to the call's `{}` has a guard", quoted(name));
                self.invalid(guard, problem, "guard only the `call`");
            }
        }
        let name = guard.rsplit(['!', ' ', '\t', '\n', '/']).next().unwrap_or(guard);
        match self.scopes.find(name) {
            Some(Symbol::Register { ty: RegisterType::Pred, .. } | Symbol::Unknown) => {}
            None => self.report(name, Error::Undeclared { name: quoted(name) }),
            Some(_) => {
                let problem = format!("the guard `{}` is not a predicate", quoted(name));
                self.invalid(name, problem, "use a `.reg .pred`, which `setp` can set");
            }
        }
    }

    fn choose(
        &mut self,
        instruction: &'a Instruction<'a>,
        candidates: &[Candidate],
    ) -> Option<Form> {
        let (opcode, operands) = (&*instruction.opcode, &instruction.operands);
        if let [Parameter { shape: Shape::Call, .. }] = &*candidates[0].parameters {
            self.call(instruction);
            return Some(candidates[0].form);
        }
        let counted = || candidates.iter().filter(|c| c.parameters.len() == operands.len());
        let mut refusal = None;
        for candidate in counted() {
            if candidate.parameters.iter().zip(operands).all(|(p, o)| self.fits(p, o).is_ok()) {
                match self.admit_form(opcode, candidate) {
                    Ok(()) => return Some(candidate.form),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        if let Some(error) = refusal {
            self.report(instruction.text, error);
            return None;
        }
        let is_known: Vec<bool> = operands.iter().map(|operand| self.names(operand)).collect();
        let misfits = |candidate: &Candidate| -> Vec<Fault<'a>> {
            let pairs = candidate.parameters.iter().zip(operands).zip(&is_known);
            let judged = pairs.filter(|(_, known)| **known).map(|((p, o), _)| self.fits(p, o));
            let faults = judged.filter_map(Result::err).map(|(parameter, operand)| {
                let error = Error::Operand {
                    opcode: opcode.to_owned(),
                    operand: parameter.name,
                    expected: parameter.describe(),
                    found: self.describe(operand),
                    usage: format!("`{}`", candidate.form),
                };
                Fault::new(operand.text, error)
            });
            faults.collect()
        };
        // Among forms that are as far off, the one with braces in the same places was meant.
        let misplaced_braces = |candidate: &Candidate| {
            let differs = |(p, o): &(&Parameter, &Operand)| {
                matches!(p.shape, Shape::Vector(..)) != matches!(o.kind, OperandKind::Vector(_))
            };
            candidate.parameters.iter().zip(operands).filter(differs).count()
        };
        let judged = counted().map(|candidate| (misfits(candidate), candidate));
        match judged.min_by_key(|(faults, c)| (faults.len(), misplaced_braces(c))) {
            Some((mut faults, candidate)) => {
                faults.extend(
                    self.admit_form(opcode, candidate)
                        .err()
                        .map(|e| Fault::new(instruction.text, e)),
                );
                self.faults.append(&mut faults);
            }
            None => {
                let lengths = candidates.iter().map(|c| c.parameters.len());
                let counts = (0..=lengths.clone().max().unwrap_or(0))
                    .filter(|count| lengths.clone().any(|length| length == *count));
                let error = Error::OperandCount {
                    opcode: opcode.to_owned(),
                    expected: choice(counts),
                    found: operands.len(),
                    usage: choice(candidates.iter().take(4).map(|c| format!("`{}`", c.form))),
                };
                self.report(instruction.text, error);
            }
        }
        None
    }

    /// Reports the names in `operand` that are not declared, or are special registers that the
    /// target lacks. True if there are none.
    pub(super) fn names(&mut self, operand: &'a Operand<'a>) -> bool {
        let before = self.faults.len();
        match &operand.kind {
            OperandKind::Name { name, .. } | OperandKind::Offset(name) => self.name(name),
            OperandKind::Element(name, index) => {
                self.name(name);
                self.names(index);
            }
            OperandKind::Constant(_) | OperandKind::Sink => {}
            OperandKind::Vector(parts)
            | OperandKind::List(parts)
            | OperandKind::Pair(parts)
            | OperandKind::Bracket(parts) => parts.iter().for_each(|part| _ = self.names(part)),
        }
        self.faults.len() == before
    }

    fn name(&mut self, text: &'a str) {
        let name = text.split('.').next().unwrap_or(text);
        let error = match (self.scopes.find(name), TABLE.special(name)) {
            (Some(_), _) => None,
            (None, Some(special)) => self.admit(name, special.gate()).err(),
            (None, None) => Some(Error::Undeclared { name: quoted(name) }),
        };
        self.faults.extend(error.map(|error| Fault::new(text, error)));
    }
}
