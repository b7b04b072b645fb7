//! An instruction of each form, for manuals and for certification.

use crate::parameter::{Shape, Traits, Value};
use crate::{Form, Instruction, Operand, Parameter, Register, RegisterType, Space};

impl Form {
    /// An instruction of this form.
    ///
    /// Its registers are distinct and named for their types: `%f32_0`, `%f32_1`. It may also name
    /// the label `done`, the `.branchtargets` list `cases`, the `.param` variable `argument`, and the function `callee`, which has
    /// no parameters.
    pub fn example(&self) -> Instruction {
        let mut count = 0;
        let parameters = self.parameters();
        let operands = parameters.iter().map(|p| operand(p, &mut count)).collect();
        Instruction { form: *self, parameters: parameters.into(), guard: None, operands }
    }
}

fn register(ty: RegisterType, count: &mut usize) -> Register {
    *count += 1;
    Register::new(format!("%{}_{}", ty.name(), *count - 1), ty)
}

fn scalar(value: Value, count: &mut usize) -> Operand {
    let usual = value.ty.register();
    let mut types = [usual].into_iter().chain(RegisterType::ALL.iter().copied());
    match types.find(|ty| value.takes(*ty)) {
        Some(ty) => register(ty, count).into(),
        None if value.traits.contains(Traits::DISCARD) => Operand::Sink,
        None => Operand::Integer(value.ranges.first().map_or(0, |range| range.first)),
    }
}

fn operand(parameter: &Parameter, count: &mut usize) -> Operand {
    let symbol = |name: &str| Operand::Symbol(name.to_owned());
    match &parameter.shape {
        Shape::Value(value) => scalar(*value, count),
        Shape::Vector(value, length) => {
            Operand::vector((0..*length).map(|_| scalar(*value, count)))
        }
        Shape::Pair(parts) => Operand::pair(operand(&parts[0], count), operand(&parts[1], count)),
        Shape::Bracket(parts) => {
            Operand::Bracket(parts.iter().map(|p| operand(p, count)).collect())
        }
        Shape::Address(_, traits) if traits.contains(Traits::NAMED) => symbol("argument"),
        Shape::Address(Space::Shared | Space::Tensor, traits)
            if !traits.contains(Traits::DOUBLE) =>
        {
            register(RegisterType::B32, count).into()
        }
        Shape::Address(..) => register(RegisterType::B64, count).into(),
        Shape::Label => symbol("done"),
        Shape::Labels => symbol("cases"),
        Shape::Call => symbol("callee"),
    }
}
