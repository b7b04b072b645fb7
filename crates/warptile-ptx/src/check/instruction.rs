//! Finds the form that an instruction has, or says what keeps it from having one.

use std::sync::Arc;

use super::candidates::{Candidate, candidates};
use super::{At, Header, invalid};
use crate::error::{choice, quoted};
use crate::parameter::Shape;
use crate::{
    Error, Form, Guard, Operand, Parameter, RegisterType, Role, Space, Symbol, SymbolId,
    SymbolKind, Typed,
};

pub(crate) type Faults = Vec<(At, Error)>;

/// An instruction's form and its parameters, or every fault.
pub(crate) type Verdict = Result<(Form, Arc<[Parameter]>), Faults>;

/// An instruction that is not yet known to have a form, in its surroundings.
pub(crate) struct Statement<'a, R, S> {
    pub opcode: &'a str,
    pub guard: Option<&'a Guard<R>>,
    pub operands: &'a [Operand<R, S>],
    pub header: Header,
    pub symbols: &'a [Symbol],
    /// Finds a symbol among `symbols`. One that is not there is taken on trust.
    pub id: fn(&S) -> Option<SymbolId>,
    /// Gives the text of a part, for a message.
    pub quote: &'a dyn Fn(At) -> String,
}

pub(crate) fn guard_type(guard: &impl Typed, name: impl Fn() -> String) -> Result<(), Error> {
    if (guard.ty(), guard.lanes()) == (RegisterType::Pred, 1) {
        return Ok(());
    }
    let problem = format!("the guard `{}` is not a predicate", quoted(&name()));
    Err(invalid(problem, "use a `.reg .pred`, which `setp` can set"))
}

impl<'a, R: Typed, S> Statement<'a, R, S> {
    /// A refusal may have no fault if an operand names something undeclared, which has its own error.
    pub fn check(&self) -> Verdict {
        let mut faults = Faults::new();
        self.check_guard(&mut faults);
        self.check_special_registers(&mut faults);
        let candidates = candidates(self.opcode).map_err(|error| {
            faults.push((At::Opcode, error));
            std::mem::take(&mut faults)
        })?;
        match self.choose(&candidates, &mut faults) {
            Some(chosen) if faults.is_empty() => Ok((chosen.form, chosen.parameters.clone())),
            _ => Err(faults),
        }
    }

    pub(super) fn kind(&self, symbol: &S) -> &'a SymbolKind {
        (self.id)(symbol).map_or(&SymbolKind::Undeclared, |id| &self.symbols[id.index()].kind)
    }

    fn check_guard(&self, faults: &mut Faults) {
        let Some(guard) = self.guard else { return };
        let typed = guard_type(&guard.predicate, || (self.quote)(At::Guard));
        faults.extend(typed.err().map(|error| (At::Guard, error)));
        let addresses = self.operands.iter().filter(|o| matches!(o, Operand::Bracket(_)));
        for address in addresses {
            address.walk(&mut |part| {
                if let Some(id) = part.symbol().and_then(self.id)
                    && let Symbol { name, kind: SymbolKind::Variable(variable), .. } =
                        &self.symbols[id.index()]
                    && (variable.space, variable.role) == (Some(Space::Param), Role::Declared)
                {
                    let problem = format!("an access to the call's `{}` has a guard", quoted(name));
                    faults.push((At::Guard, invalid(problem, "guard only the `call`")));
                }
            });
        }
    }

    fn check_special_registers(&self, faults: &mut Faults) {
        for (index, operand) in self.operands.iter().enumerate() {
            operand.walk(&mut |part| {
                if let Operand::Special(special) = part {
                    let admitted =
                        self.header.admit(&special.register.name, special.register.gate());
                    faults.extend(admitted.err().map(|error| (At::Operand(index, None), error)));
                }
            });
        }
    }

    /// Whether the operand names something that has been reported as undeclared.
    pub(super) fn is_undeclared(&self, operand: &Operand<R, S>) -> bool {
        let id = operand.symbol().and_then(self.id);
        id.is_some_and(|id| matches!(self.symbols[id.index()].kind, SymbolKind::Undeclared))
            || operand.parts().iter().any(|part| self.is_undeclared(part))
    }

    fn choose<'c>(&self, all: &'c [Candidate], faults: &mut Faults) -> Option<&'c Candidate> {
        if let [Parameter { shape: Shape::Call, .. }] = &*all[0].parameters {
            self.check_call(faults);
            return Some(&all[0]);
        }
        let counted = || all.iter().filter(|c| c.parameters.len() == self.operands.len());
        let mut refusal = None;
        for candidate in counted() {
            let mut pairs = candidate.parameters.iter().zip(self.operands);
            if pairs.all(|(parameter, operand)| self.fits(parameter, operand).is_ok()) {
                match candidate.admit(self.opcode, self.header) {
                    Ok(()) => return Some(candidate),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        let judged = counted().map(|candidate| (self.misfits(candidate), candidate));
        // Among forms that are as far off, the one with braces in the same places was meant.
        let nearest = judged.min_by_key(|(misfits, c)| (misfits.len(), self.misplaced_braces(c)));
        match (refusal, nearest) {
            (Some(error), _) => faults.push((At::Opcode, error)),
            (None, Some((misfits, candidate))) => {
                faults.extend(misfits);
                let admitted = candidate.admit(self.opcode, self.header);
                faults.extend(admitted.err().map(|error| (At::Opcode, error)));
            }
            (None, None) => faults.push((At::Opcode, self.wrong_count(all))),
        }
        None
    }

    fn misfits(&self, candidate: &Candidate) -> Faults {
        let pairs = candidate.parameters.iter().zip(self.operands).enumerate();
        let known = pairs.filter(|(_, (_, operand))| !self.is_undeclared(operand));
        let faults = known.filter_map(|(index, (parameter, operand))| {
            let (parameter, part) = self.fits(parameter, operand).err()?;
            let at = At::Operand(index, part);
            let error = Error::Operand {
                opcode: self.opcode.to_owned(),
                operand: parameter.name,
                expected: parameter.describe(),
                found: self.describe(at),
                usage: format!("`{}`", candidate.form),
            };
            Some((at, error))
        });
        faults.collect()
    }

    fn misplaced_braces(&self, candidate: &Candidate) -> usize {
        let differs = |(parameter, operand): &(&Parameter, &Operand<R, S>)| {
            matches!(parameter.shape, Shape::Vector(..)) != matches!(operand, Operand::Vector(_))
        };
        candidate.parameters.iter().zip(self.operands).filter(differs).count()
    }

    fn wrong_count(&self, candidates: &[Candidate]) -> Error {
        let mut counts: Vec<usize> = candidates.iter().map(|c| c.parameters.len()).collect();
        counts.sort_unstable();
        counts.dedup();
        Error::OperandCount {
            opcode: self.opcode.to_owned(),
            expected: choice(counts),
            found: self.operands.len(),
            usage: choice(candidates.iter().take(4).map(|c| format!("`{}`", c.form))),
        }
    }
}
