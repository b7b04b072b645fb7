//! An instruction that the kernel's author chose, on one element.

use warptile_dtype::ScalarType;
use warptile_simt::{PtxOperand, Scalar, Type};

use super::{Code, Elem, Word, carrier};
use crate::ir::{Input, Instruction, Sign};

/// The register that holds an element alone.
fn register(ty: ScalarType) -> Scalar {
    Scalar::of(ty, false).filter(|_| ty.bits() == 16).unwrap_or(carrier(ty))
}

impl Code {
    /// An element in a register of its own type.
    pub fn typed(&mut self, elem: Elem, ty: ScalarType, sign: Sign) -> Word {
        let own = Scalar::of(ty, sign == Sign::Signed).unwrap_or(carrier(ty));
        match ty.bits() {
            16 if ty.is_float() => self.half(elem, own),
            8 | 16 => {
                let low = self.lowered(elem);
                self.resize(low, own)
            }
            _ => self.bitcast(elem.word, own),
        }
    }

    /// Its result of that `number`.
    pub fn instruction(
        &mut self,
        instruction: &Instruction,
        number: usize,
        elems: &[Elem],
    ) -> Elem {
        let mut elems = elems.iter();
        let operand = |input: &Input| match *input {
            Input::Tile(ty) => {
                let word =
                    self.typed(*elems.next().expect("each tile has one"), ty, Sign::Unsigned);
                self.register(word)
            }
            Input::Constant(ScalarType::F32, bits) => f32::from_bits(bits as u32).into(),
            Input::Constant(ScalarType::F64, bits) => f64::from_bits(bits).into(),
            Input::Constant(_, bits) => PtxOperand::Integer(bits as i64),
        };
        let inputs: Vec<PtxOperand> = instruction.inputs.iter().map(operand).collect();
        let types: Vec<Type> = instruction.results.iter().map(|ty| register(*ty).into()).collect();
        let results = self.ir.declare(&types);
        self.ir.call(&instruction.opcode, &results, &inputs);
        let word = Word::from(results[number]);
        if instruction.results[number].bits() == 16 { self.widened(word) } else { word.into() }
    }
}
