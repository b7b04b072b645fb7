//! Turning an instruction's operands into flat lists of inputs and outputs.

use warptile_ptx::{
    Access, Operand, Parameter, ParameterKind, RegisterType, ResolvedInstruction, ResolvedOperand,
    Space, SymbolId, Typed,
};
use warptile_target::Span;

use super::loader::{Loader, float_bits};
use super::*;
use crate::alu::mask;
use crate::memory::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};

/// What the simulator stands for where a kernel asks about the GPU: an H100's numbers.
pub(crate) const MULTIPROCESSORS: u64 = 132;
const WARPS_PER_MULTIPROCESSOR: u64 = 64;

/// One instruction that is being decoded. A method gives `None` for what is not simulated.
pub(super) struct Operands<'a, 'm> {
    pub loader: &'a mut Loader<'m>,
    pub instruction: &'a ResolvedInstruction,
    pub span: Option<Span>,
    /// The targets of a branch, which are placed once the whole function is.
    pub labels: Vec<SymbolId>,
}

/// The generic address of `space`'s address 0.
pub(super) fn window(space: Space) -> u64 {
    match space {
        Space::Shared => SHARED_WINDOW,
        Space::Local => LOCAL_WINDOW,
        Space::Param => PARAM_WINDOW,
        _ => 0,
    }
}

impl<'a> Operands<'a, '_> {
    fn all(&self) -> impl Iterator<Item = (&'a Parameter, &'a ResolvedOperand)> + use<'a> {
        self.instruction.parameters().iter().zip(self.instruction.operands())
    }

    pub fn has(&self, name: &str) -> bool {
        self.instruction.operand(name).is_some()
    }

    /// The inputs of the operands that the table calls `names`. Each that the form lacks is 0.
    pub fn named(&mut self, names: &[&str]) -> Option<Vec<Input>> {
        let mut inputs = Vec::new();
        for name in names {
            match self.all().find(|(parameter, _)| parameter.name() == *name) {
                Some((parameter, operand)) => {
                    self.flatten(operand, parameter.kind(), &mut inputs)?
                }
                None => inputs.push(Input::constant(0)),
            }
        }
        Some(inputs)
    }

    /// The inputs of all the operands that are only read.
    pub fn sources(&mut self) -> Option<Vec<Input>> {
        let mut inputs = Vec::new();
        for (parameter, operand) in self.all().filter(|(it, _)| it.access() == Access::Read) {
            self.flatten(operand, parameter.kind(), &mut inputs)?;
        }
        Some(inputs)
    }

    /// The outputs of all the operands that are written.
    pub fn results(&self) -> Vec<Output> {
        let mut outputs = Vec::new();
        for (_, operand) in self.all().filter(|(it, _)| it.access() != Access::Read) {
            operand.walk(&mut |part| match part.register() {
                Some(register) => {
                    let (first, bits) =
                        (self.loader.registers[register.index()], register.ty().bits());
                    let numbers = first..first + bits.div_ceil(64) * u32::from(register.lanes());
                    outputs.extend(numbers.map(|register| Output { register, mask: mask(bits) }));
                }
                None if part.parts().is_empty() => outputs.push(Output { register: SINK, mask: 0 }),
                None => {}
            });
        }
        outputs
    }

    /// The state space of address number `nth`. A function's own parameters lie in local memory.
    pub fn space(&mut self, nth: usize) -> Space {
        let mut addresses = self.all().filter_map(|(parameter, operand)| match parameter.kind() {
            ParameterKind::Bracket(parts) => Some((parts[0].kind(), operand)),
            _ => None,
        });
        let Some((ParameterKind::Address(space), operand)) = addresses.nth(nth) else {
            return Space::Generic;
        };
        let mut own = None;
        operand
            .walk(&mut |part| own = own.or(part.symbol().and_then(|id| self.loader.address(*id))));
        if space == Space::Param { own.map_or(space, |(_, own)| own) } else { space }
    }

    pub fn flatten(
        &mut self,
        operand: &ResolvedOperand,
        kind: ParameterKind<'_>,
        inputs: &mut Vec<Input>,
    ) -> Option<()> {
        let ty = match kind {
            ParameterKind::Scalar(ty) | ParameterKind::Vector(ty, _) => ty,
            _ => RegisterType::B64,
        };
        let input = match operand {
            Operand::Register(register) | Operand::Selected(register, _) => {
                inputs.extend(self.loader.words(*register).map(|(input, _)| input));
                return Some(());
            }
            Operand::Bracket(parts) => {
                let ParameterKind::Bracket(own) = kind else { return None };
                return parts
                    .iter()
                    .zip(own)
                    .try_for_each(|(part, own)| self.flatten(part, own.kind(), inputs));
            }
            Operand::Vector(_) | Operand::Unified(_) => {
                return operand
                    .parts()
                    .iter()
                    .try_for_each(|part| self.flatten(part, kind, inputs));
            }
            Operand::Offset(base, bytes) => {
                self.flatten(base, kind, inputs)?;
                let base = inputs.pop()?;
                Input { offset: base.offset.wrapping_add_signed(*bytes), ..base }
            }
            Operand::Special(special) if special.register.is_vector && special.lane.is_none() => {
                return (0..4).try_for_each(|axis| {
                    special_input(&special.register.name, axis).map(|it| inputs.push(it))
                });
            }
            Operand::Special(special) if special.register.name == "%reserved_smem_offset_1" => {
                self.loader.reserved_shared()
            }
            Operand::Special(special) => {
                special_input(&special.register.name, special.lane.unwrap_or(0).into())?
            }
            Operand::Negated(register) if register.ty() == RegisterType::Pred => {
                Base::Not(self.loader.registers[register.index()]).into()
            }
            // `vmad` applies its own signs.
            Operand::Negated(register) => {
                Base::Register(self.loader.registers[register.index()]).into()
            }
            Operand::Inverted(inner) if inner.register().is_some() => {
                return self.flatten(inner, kind, inputs);
            }
            Operand::Integer(value) if ty == RegisterType::Pred => {
                Input::constant((*value != 0).into())
            }
            Operand::Integer(value) => Input::constant(*value as u64),
            Operand::F32(value) if ty != RegisterType::F64 => {
                Input::constant(value.to_bits().into())
            }
            Operand::F32(value) => Input::constant(float_bits((*value).into(), ty)),
            Operand::F64(value) => Input::constant(float_bits(*value, ty)),
            Operand::Symbol(id) => self.symbol(*id, 0, kind)?,
            Operand::Element(id, index) => match **index {
                Operand::Integer(index) => self.symbol(*id, index, kind)?,
                _ => return None,
            },
            _ => return None,
        };
        inputs.push(input);
        if ty == RegisterType::B128 {
            inputs.push(Input::constant(0));
        }
        Some(())
    }

    /// The address of element `index` of a variable, which is generic where the instruction takes one.
    fn symbol(&mut self, id: SymbolId, index: i64, kind: ParameterKind<'_>) -> Option<Input> {
        let (address, space) = self.loader.address(id)?;
        let size = self.loader.module.symbol(id).variable().map_or(0, |it| it.element_bytes());
        let start =
            if matches!(kind, ParameterKind::Address(Space::Generic)) { window(space) } else { 0 };
        let offset =
            address.offset.wrapping_add(start).wrapping_add(size.wrapping_mul(index as u64));
        Some(Input { offset, ..address })
    }

    /// The arguments or the results of a call.
    pub fn slots(&mut self, list: &[ResolvedOperand]) -> Option<Vec<Slot>> {
        let slot = |operand: &ResolvedOperand| match operand {
            Operand::Symbol(id) => self.loader.frame_slot(*id),
            Operand::Register(register) => {
                Some(Slot::Values(self.loader.words(*register).collect()))
            }
            Operand::Sink => Some(Slot::Values(Vec::new())),
            constant => {
                let mut inputs = Vec::new();
                self.flatten(constant, ParameterKind::Constant, &mut inputs)?;
                Some(Slot::Values(vec![(inputs.pop()?, 8)]))
            }
        };
        list.iter().map(slot).collect()
    }
}

fn special_input(name: &str, axis: usize) -> Option<Input> {
    use Special::*;
    let special = match name {
        _ if axis == 3 => return Some(Input::constant(0)),
        "%nsmid" => return Some(Input::constant(MULTIPROCESSORS)),
        "%nwarpid" => return Some(Input::constant(WARPS_PER_MULTIPROCESSOR)),
        "%gridid" => return Some(Input::constant(1)),
        "%tid" => Tid,
        "%ntid" => Ntid,
        "%ctaid" => Ctaid,
        "%nctaid" => Nctaid,
        "%clusterid" => Clusterid,
        "%nclusterid" => Nclusterid,
        "%cluster_ctaid" => ClusterCtaid,
        "%cluster_nctaid" => ClusterNctaid,
        "%cluster_ctarank" => ClusterCtarank,
        "%cluster_nctarank" => ClusterNctarank,
        "%is_explicit_cluster" => IsExplicitCluster,
        "%laneid" => Laneid,
        "%lanemask_lt" => Lanemask([true, false, false]),
        "%lanemask_le" => Lanemask([true, true, false]),
        "%lanemask_eq" => Lanemask([false, true, false]),
        "%lanemask_ge" => Lanemask([false, true, true]),
        "%lanemask_gt" => Lanemask([false, false, true]),
        "%warpid" => Warpid,
        "%smid" => Smid,
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => Clock(0),
        "%clock_hi" | "%globaltimer_hi" => Clock(32),
        "%dynamic_smem_size" => DynamicSmemSize,
        "%total_smem_size" | "%aggr_smem_size" => TotalSmemSize,
        _ => return None,
    };
    Some(Base::Special(special, axis).into())
}
