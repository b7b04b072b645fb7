//! The operations that only threads have.

use rustc_hash::FxHashSet;
use warptile_simt::{Action, Intrinsic, Op, PtxOperand, Type, Var};
use warptile_tile_ir::Value;

use super::{ThreadEmitter, Typed};
use crate::error::KernelError;

/// An input of an instruction, with its values taken out. They are given apart, in order.
pub(crate) enum InputShape {
    Value,
    Negated,
    Selected(&'static str),
    /// A value that the instruction also writes.
    Updated,
    Fixed(PtxOperand),
    List(Vec<InputShape>),
}

impl ThreadEmitter {
    fn define_all(&mut self, vars: impl IntoIterator<Item = Var>) -> Vec<Value> {
        vars.into_iter().map(|var| self.define_owned(var)).collect()
    }

    fn variable(&mut self, (value, ty): Typed) -> Var {
        let operand = self.read(value, ty);
        self.ir.hold(operand)
    }

    pub fn operation(&mut self, op: Op, operands: &[Typed], result: Type) -> Value {
        let operands = self.read_all(operands);
        let var = self.ir.compute(result, op, operands);
        self.define(var.into())
    }

    /// Values that nothing has written.
    pub fn undefined(&mut self, types: &[Type]) -> Vec<Value> {
        let vars = self.ir.declare(types);
        self.define_all(vars)
    }

    pub fn load(&mut self, pointer: Typed, count: usize) -> Vec<Value> {
        let pointer = self.variable(pointer);
        let vars = self.ir.load(pointer, count);
        self.define_all(vars)
    }

    pub fn store(&mut self, pointer: Typed, values: &[Typed]) {
        let (pointer, values) = (self.variable(pointer), self.read_all(values));
        self.ir.store(pointer, values);
    }

    pub fn print(&mut self, text: &str, values: &[Typed]) {
        let values = self.read_all(values);
        self.ir.push(Action::Print { text: text.to_owned(), values });
    }

    /// Gives the token, if it is a range's start.
    pub fn annotate(
        &mut self,
        intrinsic: Intrinsic,
        name: Option<&str>,
        operands: &[Typed],
    ) -> Vec<Value> {
        let operands = self.read_all(operands);
        let token = self.ir.annotate(intrinsic, name, &operands);
        self.define_all(token)
    }

    /// Gives the instruction's results, and then the new value of each input that it updates.
    pub fn call(
        &mut self,
        opcode: &str,
        inputs: &[InputShape],
        values: &[Typed],
        results: &[Type],
    ) -> Result<Vec<Value>, KernelError> {
        let (mut values, mut updated) = (values.iter().copied(), Vec::new());
        let inputs =
            Vec::from_iter(inputs.iter().map(|it| self.input(it, &mut values, &mut updated)));
        let mut results = self.ir.declare(results);
        let action = Action::Ptx(self.ir.resolve(opcode, &results, &inputs)?);
        results.append(&mut updated);
        let allowed = FxHashSet::from_iter(&results);
        if !action.assigns().iter().all(|var| allowed.contains(var)) {
            return Err(KernelError::Updated { opcode: opcode.to_owned() });
        }
        self.ir.push(action);
        Ok(self.define_all(results))
    }

    fn input(
        &mut self,
        shape: &InputShape,
        values: &mut dyn Iterator<Item = Typed>,
        updated: &mut Vec<Var>,
    ) -> PtxOperand {
        let (value, ty) = match shape {
            InputShape::Fixed(operand) => return operand.clone(),
            InputShape::List(parts) => {
                return PtxOperand::Vector(
                    parts.iter().map(|part| self.input(part, values, updated)).collect(),
                );
            }
            _ => values.next().expect("there is a value for each shape"),
        };
        let var = match shape {
            InputShape::Updated => *updated.push_mut(self.take_over(value, ty)),
            _ => self.variable((value, ty)),
        };
        let register = self.ir.register(var);
        match shape {
            InputShape::Negated => PtxOperand::Negated(register),
            InputShape::Selected(selector) => {
                PtxOperand::Selected(register, (*selector).to_owned())
            }
            _ => register.into(),
        }
    }
}
