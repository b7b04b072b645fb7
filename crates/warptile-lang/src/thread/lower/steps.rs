//! The operations that only threads have.

use warptile_simt::{Action, Op as Simt, Operand, PtxOperand as Ptx, Type, Var};
use warptile_tile_ir::{Inst, Op, Value};

use super::{Lowered, Lowering};
use crate::KernelError;
use crate::thread::call::Shape;
use crate::thread::step::{Action as Recorded, Step};

type Operands<'a> = dyn Iterator<Item = (Value, Type)> + 'a;

impl Lowering<'_> {
    pub(super) fn thread_step(&mut self, step: &Step, inst: &Inst) -> Lowered<()> {
        let Op::JoinTokens { tokens } = &inst.op else { unreachable!("only that carries a step") };
        let mut operands = tokens[1..].iter().copied().zip(step.operands.iter().copied());
        let mut all = |this: &mut Self| {
            operands
                .by_ref()
                .map(|(value, ty)| this.get_as(value, ty))
                .collect::<Lowered<Vec<Operand>>>()
        };
        let results = match &step.action {
            Recorded::Compute(op) => {
                let operands = all(self)?;
                let result = match op {
                    Simt::Copy => operands[0],
                    _ => self.ir.compute(step.results[0], *op, operands).into(),
                };
                self.bind(inst.results.at(0), result);
                return Ok(());
            }
            Recorded::Declare => self.ir.declare(&step.results),
            Recorded::Load => {
                let pointer = all(self)?[0];
                let pointer = self.ir.hold(pointer);
                self.ir.load(pointer, step.results.len())
            }
            Recorded::Store => {
                let operands = all(self)?;
                let pointer = self.ir.hold(operands[0]);
                self.ir.store(pointer, &operands[1..]);
                Vec::new()
            }
            Recorded::Print(text) => {
                let values = all(self)?;
                self.ir.push(Action::Print { text: text.clone(), values });
                Vec::new()
            }
            Recorded::Call { opcode, inputs } => {
                self.call(opcode, inputs, &mut operands, &step.results)?
            }
            Recorded::Annotate(intrinsic, name) => {
                let operands = all(self)?;
                Vec::from_iter(self.ir.annotate(*intrinsic, name.as_deref(), &operands))
            }
            Recorded::Direct(..) => Vec::new(),
        };
        inst.results.iter().zip(results).for_each(|(value, var)| self.bind_owned(value, var));
        Ok(())
    }

    fn call(
        &mut self,
        opcode: &str,
        inputs: &[Shape],
        operands: &mut Operands<'_>,
        types: &[Type],
    ) -> Lowered<Vec<Var>> {
        let mut updated = Vec::new();
        let inputs = inputs
            .iter()
            .map(|shape| self.input(shape, operands, &mut updated))
            .collect::<Lowered<Vec<_>>>()?;
        let mut results = self.ir.declare(&types[..types.len() - updated.len()]);
        let instruction = self.ir.resolve(opcode, &results, &inputs).map_err(KernelError::from)?;
        results.extend(updated);
        let action = Action::Ptx(instruction);
        let allowed: rustc_hash::FxHashSet<Var> = results.iter().copied().collect();
        if !action.assigns().iter().all(|var| allowed.contains(var)) {
            return Err(Some(KernelError::Updated { opcode: opcode.to_owned() }));
        }
        self.ir.push(action);
        Ok(results)
    }

    fn input(
        &mut self,
        shape: &Shape,
        operands: &mut Operands<'_>,
        updated: &mut Vec<Var>,
    ) -> Lowered<Ptx> {
        let (value, ty) = match shape {
            Shape::Fixed(operand) => return Ok(operand.clone()),
            Shape::List(parts) => {
                return parts
                    .iter()
                    .map(|part| self.input(part, operands, updated))
                    .collect::<Lowered<_>>()
                    .map(Ptx::Vector);
            }
            _ => operands.next().expect("a step has an operand for each value"),
        };
        let var = match shape {
            Shape::Updated => *updated.push_mut(self.assignable(value, ty)?),
            _ => self.get_as(value, ty).map(|operand| self.ir.hold(operand))?,
        };
        let register = self.ir.register(var);
        Ok(match shape {
            Shape::Negated => Ptx::Negated(register),
            Shape::Selected(selector) => Ptx::Selected(register, (*selector).to_owned()),
            _ => register.into(),
        })
    }
}
