//! Calling an instruction like a function: the table says where results and brackets go.

use warptile_ptx::{Access, Form, Parameter, ParameterKind};

use crate::{Action, Builder, Error, Instruction, PtxOperand as Operand, Var};

impl Builder {
    /// The form of `opcode` that writes `results` from `inputs`.
    ///
    /// `inputs` are its other operands, in order. An address needs no brackets, and a
    /// [vector](Operand::Vector) serves as the parts of a bracket.
    pub fn resolve(
        &self,
        opcode: &str,
        results: &[Var],
        inputs: &[Operand],
    ) -> Result<Instruction, Error> {
        let forms = Form::find(opcode)?;
        let mut refusal = None;
        for parameters in forms.iter().map(Form::parameters) {
            if parameters.iter().any(|p| matches!(p.kind(), ParameterKind::Destination)) {
                return Err(Error::Symbol { opcode: opcode.to_owned() });
            }
            let mut results = results.iter().map(|var| Operand::from(self.register(*var)));
            let mut inputs = inputs.iter();
            let operands: Option<Vec<Operand>> = (parameters.iter())
                .map(|parameter| match (parameter.access(), parameter.kind()) {
                    (Access::Write, _) | (_, ParameterKind::Sink) => {
                        destination(parameter, &mut results)
                    }
                    _ => inputs.next().map(|input| shaped(parameter, input)),
                })
                .collect();
            if let (Some(operands), None, None) = (operands, results.next(), inputs.next()) {
                match Instruction::with_registers(opcode, operands) {
                    Ok(instruction) => return Ok(instruction),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        Err(refusal.map_or_else(
            || Error::NoSuchForm {
                opcode: opcode.to_owned(),
                inputs: inputs.len(),
                results: results.len(),
                forms: crate::joined(forms.iter().map(|form| format!("`{form}`"))),
            },
            Error::Ptx,
        ))
    }

    /// Appends the instruction that [`resolve`](Self::resolve) gives.
    pub fn call(&mut self, opcode: &str, results: &[Var], inputs: &[Operand]) {
        match self.resolve(opcode, results, inputs) {
            Ok(instruction) => self.push(Action::Ptx(instruction)),
            Err(error) => self.fault(error),
        }
    }
}

fn destination(
    parameter: &Parameter,
    results: &mut dyn Iterator<Item = Operand>,
) -> Option<Operand> {
    match parameter.kind() {
        ParameterKind::Sink => Some(Operand::Sink),
        ParameterKind::Vector(_, length) => {
            (0..length).map(|_| results.next()).collect::<Option<_>>().map(Operand::Vector)
        }
        ParameterKind::Pair([first, second]) => {
            Some(Operand::pair(destination(first, results)?, destination(second, results)?))
        }
        _ => results.next(),
    }
}

fn shaped(parameter: &Parameter, input: &Operand) -> Operand {
    match (parameter.kind(), input) {
        (ParameterKind::Bracket(_), Operand::Vector(parts)) => Operand::Bracket(parts.clone()),
        (_, Operand::Vector(_) | Operand::Bracket(_)) => input.clone(),
        (ParameterKind::Bracket(_), _) => Operand::Bracket(vec![input.clone()]),
        (ParameterKind::Vector(_, 1), _) => Operand::Vector(vec![input.clone()]),
        _ => input.clone(),
    }
}

/// Calls `visit` on each variable of `instruction`, with the innermost parameter that it is for.
pub(crate) fn each_operand(instruction: &Instruction, visit: &mut dyn FnMut(&Parameter, Var)) {
    fn inside(parameter: &Parameter, operand: &Operand, visit: &mut dyn FnMut(&Parameter, Var)) {
        let parts = match operand {
            Operand::Register(one) | Operand::Negated(one) | Operand::Selected(one, _) => {
                return visit(parameter, one.var);
            }
            Operand::Vector(parts) | Operand::Bracket(parts) => &parts[..],
            Operand::Pair(parts) => &parts[..],
            Operand::Offset(base, _) => std::slice::from_ref(&**base),
            _ => &[],
        };
        for (place, part) in parts.iter().enumerate() {
            match parameter.kind() {
                ParameterKind::Pair(inner) | ParameterKind::Bracket(inner) => {
                    inside(inner.get(place).unwrap_or(parameter), part, visit);
                }
                _ => inside(parameter, part, visit),
            }
        }
    }
    for (parameter, operand) in instruction.parameters().iter().zip(instruction.operands()) {
        inside(parameter, operand, visit);
    }
}
