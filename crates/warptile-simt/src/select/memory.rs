//! Addresses, loads and stores.

use warptile_ptx::{RegisterId, RegisterType, ResolvedOperand};

use super::{Selector, literal, raw};
use crate::{Op, Operand, Scalar, Space, Var};

/// The most registers in one access. More elements than that are narrow, and are packed into words.
const MAX_LANES: usize = 4;

fn braced(registers: &[RegisterId]) -> ResolvedOperand {
    match registers {
        [only] => (*only).into(),
        _ => ResolvedOperand::vector(registers.iter().copied()),
    }
}

/// A load or a store, but for its direction.
struct Access {
    modifiers: String,
    address: ResolvedOperand,
    /// The words that it moves if its elements are packed, and otherwise none.
    words: Vec<RegisterId>,
}

impl Access {
    /// Each word with the elements that it holds.
    fn packing(&self, elements: &[RegisterId]) -> Vec<[ResolvedOperand; 2]> {
        let groups = elements.chunks(elements.len() / self.words.len().max(1));
        self.words.iter().zip(groups).map(|(word, group)| [(*word).into(), braced(group)]).collect()
    }

    fn data(&self, elements: &[RegisterId]) -> ResolvedOperand {
        braced(if self.words.is_empty() { elements } else { &self.words })
    }
}

impl Selector<'_> {
    pub(super) fn array_address(&mut self, var: Var) {
        let (to, array) = (self.register(var).into(), self.layout.array(var));
        let symbol = ResolvedOperand::Symbol(self.arrays[&var]);
        match array.storage {
            Op::Registers => self.emit("mov.u64", [to, symbol]),
            Op::Shared | Op::LargeShared => self.emit("mov.u32", [to, symbol]),
            _ => self
                .emit("mov.u32", [to, ResolvedOperand::Offset(symbol.into(), array.offset as i64)]),
        }
    }

    fn pointee(&self, pointer: Var) -> (Space, Scalar) {
        self.kernel.type_of(pointer).pointer().expect("the verifier wants a pointer")
    }

    pub(super) fn offset(&mut self, var: Var, base: Operand, by: Operand) {
        let (address, size) = (self.kernel.type_of(var).carrier(), self.pointee(var).1.bytes());
        let (index, to, base) =
            (self.kernel.type_of(by).carrier(), self.value(var), self.value(base));
        if let Some(by) = by.integer() {
            let bytes = literal(address, address.wrap(by * i128::from(size)));
            return self.emit(&["add.", address.typed()].concat(), [to, base, bytes]);
        }
        let name = if index.bits() < address.bits() { "mad.wide." } else { "mad.lo." };
        let by = self.value(by);
        self.emit(&[name, index.typed()].concat(), [to, by, size.into(), base]);
    }

    pub(super) fn change_space(
        &mut self,
        to: RegisterId,
        pointer: Operand,
        from: Space,
        space: Space,
    ) {
        let pointer = self.value(pointer);
        match (from, space) {
            (Space::Shared, _) => {
                self.emit("cvt.u64.u32", [to.into(), pointer]);
                self.emit("cvta.shared.u64", [to.into(), to.into()]);
            }
            (_, Space::Shared) => {
                let wide = self.temporary(RegisterType::B64);
                self.emit("cvta.to.shared.u64", [wide.into(), pointer]);
                self.emit("cvt.u32.u64", [to.into(), wide.into()]);
            }
            (_, Space::Generic) => self.emit(&format!("cvta.{from}.u64"), [to.into(), pointer]),
            _ => self.emit(&format!("cvta.to.{space}.u64"), [to.into(), pointer]),
        }
    }

    fn access(&mut self, pointer: Var, count: usize) -> Access {
        let (space, element) = self.pointee(pointer);
        let words = if count > MAX_LANES { count * element.bytes() as usize / 4 } else { 0 };
        let (lanes, ty) = if words > 0 { (words, Scalar::U32) } else { (count, element) };
        let space = if space == Space::Generic { String::new() } else { format!(".{space}") };
        let vector = if lanes > 1 { format!(".v{lanes}") } else { String::new() };
        Access {
            modifiers: format!("{space}{vector}.{}", raw(ty)),
            address: ResolvedOperand::address(self.register(pointer), 0),
            words: (0..words).map(|_| self.temporary(RegisterType::B32)).collect(),
        }
    }

    pub(super) fn load(&mut self, vars: &[Var], pointer: Var) {
        let elements: Vec<RegisterId> = vars.iter().map(|var| self.register(*var)).collect();
        let access = self.access(pointer, elements.len());
        self.emit(
            &format!("ld{}", access.modifiers),
            [access.data(&elements), access.address.clone()],
        );
        for [word, group] in access.packing(&elements) {
            self.emit("mov.b32", [group, word]);
        }
    }

    pub(super) fn store(&mut self, pointer: Var, values: &[Operand]) {
        let elements: Vec<RegisterId> = values.iter().map(|value| self.held(*value)).collect();
        let access = self.access(pointer, elements.len());
        access.packing(&elements).into_iter().for_each(|operands| self.emit("mov.b32", operands));
        self.emit(
            &format!("st{}", access.modifiers),
            [access.address.clone(), access.data(&elements)],
        );
    }
}
