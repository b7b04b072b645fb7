//! Checks a call against the function's declaration.

use super::Checker;
use super::scope::Symbol;
use crate::Space;
use crate::error::quoted;
use crate::syntax::{Declaration, FunctionKind, Instruction, Operand, OperandKind};

const USAGE: &str = "write `call (results), function, (arguments);`, and after a register's \
                     arguments the label of a `.callprototype` or `.calltargets`";

/// Takes a list in parentheses off the front of `operands`, if one is there.
fn take_list<'a>(operands: &mut &'a [Operand<'a>]) -> &'a [Operand<'a>] {
    match operands.split_first() {
        Some((Operand { kind: OperandKind::List(items), .. }, rest)) => {
            *operands = rest;
            items
        }
        _ => &[],
    }
}

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, call: &'a Instruction<'a>) {
        let unknown = call.operands.iter().filter(|operand| !self.names(operand)).count();
        if unknown > 0 {
            return;
        }
        let mut rest = &*call.operands;
        let results = take_list(&mut rest);
        let callee = rest.split_off_first();
        let arguments = take_list(&mut rest);
        let symbol = |operand: &Operand| self.scopes.find(operand.text);
        let function = match (callee.and_then(symbol), rest, rest.first().and_then(symbol)) {
            (Some(Symbol::Function(function)), [], _) if function.kind == FunctionKind::Func => {
                function
            }
            (Some(Symbol::Register { .. }), [_], Some(Symbol::Function(prototype)))
                if prototype.kind == FunctionKind::Prototype =>
            {
                prototype
            }
            (Some(Symbol::Unknown), [], _) => return,
            (
                Some(Symbol::Register { .. }),
                [_],
                Some(Symbol::CallTargets | Symbol::Variable { .. } | Symbol::Unknown),
            ) => return,
            _ => return self.invalid(call.text, "this call names no `.func`".to_owned(), USAGE),
        };
        let parameters = function.parameters.as_deref().unwrap_or_default();
        self.pass(call, "results", results, &function.results);
        self.pass(call, "arguments", arguments, parameters);
    }

    fn pass(
        &mut self,
        call: &'a Instruction<'a>,
        what: &str,
        given: &'a [Operand<'a>],
        declared: &[Declaration<'a>],
    ) {
        const REMEDY: &str = "follow the function's declaration";
        let size = |declaration: &Declaration| declaration.bytes(&declaration.variables[0]);
        // A last parameter of open length may be left out.
        let required =
            declared.len() - usize::from(declared.last().is_some_and(|d| size(d).is_none()));
        if !(required..=declared.len()).contains(&given.len()) {
            let problem =
                format!("the function has {} {what}, not {}", declared.len(), given.len());
            return self.invalid(call.text, problem, REMEDY);
        }
        for (operand, declaration) in given.iter().zip(declared) {
            let bytes = match self.scopes.find(operand.text) {
                Some(Symbol::Register { ty, lanes }) => {
                    Some(u64::from(ty.bits() / 8) * u64::from(lanes))
                }
                Some(Symbol::Variable { space: Space::Param, bytes, .. }) => bytes,
                _ => None,
            };
            if let Some((found, wanted)) = bytes.zip(size(declaration)).filter(|(a, b)| a != b) {
                let problem = format!("`{}` has {found} bytes, not {wanted}", quoted(operand.text));
                self.invalid(operand.text, problem, REMEDY);
            }
        }
    }
}
