//! `ptx!` in a tile kernel, where an instruction applies to each element.

use warptile_simt::{Builder, PtxOperand, Scalar, Type};
use warptile_tile_ir::{self as tile, Literal, Op, ScalarType};

use super::record::Typed;
use crate::KernelError;
use crate::emit::InputShape;
use crate::stage::{Handle, Traced, Tracer};

/// The most tiles that one instruction takes.
const MAX_TILES: usize = 8;

/// The element type that a register of `ty` holds, if the back end has such a register.
fn element(ty: Type) -> Option<ScalarType> {
    use ScalarType::{BF16, F16, F32, F64, I1, I16, I32, I64};
    let holds = |element: &ScalarType| {
        [false, true].into_iter().any(|signed| Scalar::of(*element, signed) == ty.scalar())
    };
    [I1, I16, I32, I64, F16, BF16, F32, F64].into_iter().find(holds)
}

fn literal(operand: &PtxOperand) -> Option<Literal> {
    let (ty, bits) = match *operand {
        PtxOperand::Integer(number) => (ScalarType::I64, number as u64),
        PtxOperand::F32(number) => (ScalarType::F32, number.to_bits().into()),
        PtxOperand::F64(number) => (ScalarType::F64, number.to_bits()),
        _ => return None,
    };
    Some(Literal { ty, bits })
}

impl Tracer {
    pub(super) fn elementwise_instruction(
        &mut self,
        opcode: &str,
        (inputs, tiles): (&[InputShape], &[Typed]),
        results: &[Type],
    ) -> Traced<Vec<Handle>> {
        let refusal = || KernelError::NotElementwise { opcode: opcode.to_owned() };
        if tiles.is_empty() || results.is_empty() {
            return Err(KernelError::ThreadLevelOnly.into());
        }
        // One element's instruction is checked as a thread's would be.
        let (mut one, mut constants) = (Builder::new("element"), Vec::new());
        let types = Vec::from_iter(tiles.iter().map(|(_, ty)| *ty));
        let mut registers = one.declare(&types).into_iter();
        let mut operand = |input: &InputShape| match input {
            InputShape::Value => registers.next().map(|var| one.register(var).into()),
            InputShape::Fixed(operand) => {
                constants.push(literal(operand)?);
                Some(operand.clone())
            }
            _ => None,
        };
        let operands: Vec<PtxOperand> =
            inputs.iter().map(&mut operand).collect::<Option<_>>().ok_or_else(refusal)?;
        let written = one.declare(results);
        let instruction = one.resolve(opcode, &written, &operands).map_err(KernelError::from)?;
        let elements: Option<Vec<ScalarType>> =
            results.iter().chain(&types).map(|ty| element(*ty)).collect();
        let is_pure = instruction.form().effects().is_empty() && tiles.len() <= MAX_TILES;
        let elements = elements.filter(|_| is_pure).ok_or_else(refusal)?;

        let values =
            tiles.iter().map(|(handle, _)| self.value(*handle)).collect::<Traced<Vec<_>>>()?;
        let shape =
            values.iter().try_fold(Vec::new(), |shape, value| self.shape_with(shape, *value))?;
        let tiles = values.into_iter().map(|value| self.broadcast("`ptx!`", value, &shape));
        let op = Op::Ptx {
            opcode: opcode.into(),
            is_tile: inputs.iter().map(|input| matches!(input, InputShape::Value)).collect(),
            constants: constants.into(),
            tiles: tiles.collect::<Traced<_>>()?,
        };
        let intern =
            |element: &ScalarType| self.tile_ir().intern(tile::Type::tile(*element, &shape[..]));
        let types = Vec::from_iter(elements[..results.len()].iter().map(intern));
        Ok(self.push(op, &types).into_iter().map(|value| self.handle(Some(value))).collect())
    }
}
