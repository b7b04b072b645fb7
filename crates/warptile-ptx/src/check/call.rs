//! Checks a call against the function's declaration.

use super::instruction::{Faults, Statement};
use super::{At, invalid};
use crate::error::quoted;
use crate::{FunctionKind, Operand, Space, SymbolId, SymbolKind, Typed, Variable};

const USAGE: &str = "write `call (results), function, (arguments);`, and after a register's \
                     arguments the label of a `.callprototype` or `.calltargets`";

impl<R: Typed, S> Statement<'_, R, S> {
    pub(super) fn check_call(&self, faults: &mut Faults) {
        if self.operands.iter().any(|operand| self.is_undeclared(operand)) {
            return;
        }
        let list = |index: usize| {
            matches!(self.operands.get(index), Some(Operand::List(_))).then_some(index)
        };
        let results = list(0);
        let callee = usize::from(results.is_some());
        let arguments = list(callee + 1);
        let rest = self.operands.get(arguments.unwrap_or(callee) + 1..).unwrap_or_default();
        let (named, wanted) = match (self.operands.get(callee), rest) {
            (Some(Operand::Symbol(function)), []) => (Some(function), FunctionKind::Func),
            (Some(Operand::Register(_)), [Operand::Symbol(label)]) => {
                (Some(label), FunctionKind::Prototype)
            }
            _ => (None, FunctionKind::Func),
        };
        match (named.map(|symbol| self.kind(symbol)), wanted) {
            (Some(SymbolKind::Function(function)), _) if function.kind == wanted => {
                self.check_list("results", results, &function.results, faults);
                self.check_list("arguments", arguments, &function.parameters, faults);
            }
            (Some(SymbolKind::Undeclared), _)
            | (
                Some(SymbolKind::CallTargets(_) | SymbolKind::Variable(_)),
                FunctionKind::Prototype,
            ) => {}
            _ => faults.push((At::Opcode, invalid("this call names no `.func`", USAGE))),
        }
    }

    /// Checks the operand at `index`, which lists the call's results or its arguments.
    fn check_list(
        &self,
        what: &str,
        index: Option<usize>,
        declared: &[SymbolId],
        faults: &mut Faults,
    ) {
        const REMEDY: &str = "follow the function's declaration";
        let given = index.map_or(&[][..], |index| self.operands[index].parts());
        let size = |id: &SymbolId| self.symbols[id.index()].variable().and_then(Variable::bytes);
        // A last parameter of open length may be left out.
        let required =
            declared.len() - usize::from(declared.last().is_some_and(|last| size(last).is_none()));
        if !(required..=declared.len()).contains(&given.len()) {
            let problem =
                format!("the function has {} {what}, not {}", declared.len(), given.len());
            return faults.push((At::Opcode, invalid(problem, REMEDY)));
        }
        for (part, (operand, parameter)) in given.iter().zip(declared).enumerate() {
            let bytes = match operand {
                Operand::Register(one) => {
                    Some(u64::from(one.ty().bits() / 8 * u32::from(one.lanes())))
                }
                Operand::Symbol(symbol) => match self.kind(symbol) {
                    SymbolKind::Variable(one) if one.space == Some(Space::Param) => one.bytes(),
                    _ => None,
                },
                _ => None,
            };
            if let Some((found, wanted)) = bytes.zip(size(parameter)).filter(|(a, b)| a != b) {
                let at = At::Operand(index.unwrap_or_default(), Some(part));
                let name = quoted(&(self.quote)(at));
                faults.push((
                    at,
                    invalid(format!("`{name}` has {found} bytes, not {wanted}"), REMEDY),
                ));
            }
        }
    }
}
