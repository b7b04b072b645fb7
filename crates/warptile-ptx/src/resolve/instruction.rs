//! Resolves the names in an instruction.

use super::Resolver;
use crate::check::{At, invalid};
use crate::error::quoted;
use crate::operand::lane_named;
use crate::syntax::{self, Number, OperandKind};
use crate::{Guard, Instruction, Operand, RegisterId, ResolvedOperand, Special, StatementKind};

impl<'a> Resolver<'a, '_> {
    /// Gives the instruction, or reports why it has no form.
    pub(super) fn instruction(
        &mut self,
        parsed: &syntax::Instruction<'a>,
    ) -> Option<StatementKind> {
        let faults_before = self.builder.module.faults.len();
        let guard = parsed.guard.and_then(|(name, when)| self.guard(name, when));
        let operands = self.operands(&parsed.operands);
        let text_at = |at: At| match at {
            At::Opcode => parsed.start,
            At::Guard => parsed.guard.map_or(parsed.start, |(name, _)| name),
            At::Operand(index, part) => {
                let whole = &parsed.operands[index];
                part.and_then(|part| whole.parts().get(part)).unwrap_or(whole).text
            }
        };
        let quote = |at| text_at(at).to_owned();
        match self.builder.checked(guard.as_ref(), &parsed.opcode, &operands, &quote) {
            Ok((form, parameters)) => {
                (self.builder.module.faults.len() == faults_before).then_some(
                    StatementKind::Instruction(Instruction { form, parameters, guard, operands }),
                )
            }
            Err(faults) => {
                faults.into_iter().for_each(|(at, error)| self.report(text_at(at), error));
                None
            }
        }
    }

    fn guard(&mut self, name: &'a str, when: bool) -> Option<Guard<RegisterId>> {
        let faults_before = self.builder.module.faults.len();
        if let Operand::Register(predicate) = self.name(name) {
            return Some(Guard { predicate, when });
        }
        if self.builder.module.faults.len() == faults_before {
            let problem = format!("the guard `{}` is not a predicate register", quoted(name));
            self.report(name, invalid(problem, "use a `.reg .pred`, which `setp` can set"));
        }
        None
    }

    fn operands(&mut self, parsed: &[syntax::Operand<'a>]) -> Vec<ResolvedOperand> {
        parsed.iter().map(|operand| self.operand(operand)).collect()
    }

    fn operand(&mut self, parsed: &syntax::Operand<'a>) -> ResolvedOperand {
        match &parsed.kind {
            OperandKind::Name { name, sign: None } => self.name(name),
            OperandKind::Name { name, sign: Some(sign) } => self.negated(name, *sign, parsed.text),
            OperandKind::Offset(name, bytes) => Operand::Offset(self.name(name).into(), *bytes),
            OperandKind::Element(name, index) => {
                let array = self.builder.scopes.find(name).map(|(array, _)| array);
                let array = array.unwrap_or_else(|| self.undeclared(name, name));
                Operand::Element(array, self.operand(index).into())
            }
            OperandKind::Constant(Number::Integer { value, .. }) => Operand::Integer(*value),
            OperandKind::Constant(Number::Single(value)) => Operand::F32(*value),
            OperandKind::Constant(Number::Double(value)) => Operand::F64(*value),
            OperandKind::Sink => Operand::Sink,
            OperandKind::Vector(parts) => Operand::Vector(self.operands(parts)),
            OperandKind::List(parts) => Operand::List(self.operands(parts)),
            OperandKind::Pair(parts) => {
                Operand::pair(self.operand(&parts[0]), self.operand(&parts[1]))
            }
            OperandKind::Bracket { parts, is_unified } => {
                let bracket = Operand::Bracket(self.operands(parts));
                if *is_unified { Operand::Unified(bracket.into()) } else { bracket }
            }
        }
    }

    fn negated(&mut self, name: &'a str, sign: char, whole: &'a str) -> ResolvedOperand {
        let named = self.name(name);
        if named.symbol().is_none() && named.sign() != sign {
            let problem = format!("`{}` cannot be negated with `{sign}`", quoted(name));
            self.report(whole, invalid(problem, "use `!` for a predicate, and `-` in `vmad`"));
            return named;
        }
        match named {
            Operand::Register(register) => Operand::Negated(register),
            other => Operand::Inverted(other.into()),
        }
    }

    /// What a name stands for, with any lane or selector after a dot.
    fn name(&mut self, text: &'a str) -> ResolvedOperand {
        let dot = text.bytes().position(|byte| byte == b'.');
        let (name, selector) = dot.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
        let Some(found) = self.builder.scopes.find(name) else {
            let name = if Special::named(name).is_some() && dot.is_some() { text } else { name };
            let special = Special::named(text).map(Operand::Special);
            return special.unwrap_or_else(|| Operand::Symbol(self.undeclared(name, text)));
        };
        match (self.builder.register_id(found), selector) {
            (Some(register), None) => Operand::Register(register),
            (Some(register), Some(selector)) => {
                let lane = lane_named(selector).and_then(|lane| register.lane(lane));
                lane.map_or_else(|| Operand::Selected(register, selector.into()), Operand::Register)
            }
            (None, None) => Operand::Symbol(found.0),
            (None, Some(_)) => Operand::Symbol(self.undeclared(text, text)),
        }
    }
}
