//! Arrays, addresses, loads and stores.

use warptile_ptx::RegisterType;

use super::{Known, Writer, emit, literal, raw};
use crate::{Op, Operand, Scalar, Space, Var};

/// The most registers in one access. Narrower elements are packed into words.
const MAX_LANES: usize = 4;

fn braced(registers: &[String]) -> String {
    if let [only] = registers { only.clone() } else { format!("{{{}}}", registers.join(", ")) }
}

impl Writer<'_> {
    /// What `var` points at, if that is a known element of an array that is held in registers.
    pub(super) fn element(&self, var: Var, op: Op, operands: &[Operand]) -> Option<Known> {
        if op == Op::Registers {
            return (!self.in_memory[var.index()]).then_some(Known::Element(var, 0));
        }
        let Known::Element(array, index) = self.known[operands.first()?.var()?.index()] else {
            return None;
        };
        let by = match op {
            Op::Offset => operands[1].integer()?,
            Op::Copy | Op::Aligned => 0,
            _ => return None,
        };
        (!self.assigned[var.index()]).then_some(Known::Element(array, index + by))
    }

    /// The registers that stand for `count` elements from `pointer` on.
    fn registers_at(&self, pointer: Var, count: usize) -> Option<Vec<String>> {
        let Known::Element(array, first) = self.known[pointer.index()] else { return None };
        let (end, length) = (first + count as i128, self.layout.array(array).length);
        let names = (first..end).map(|index| format!("%a{}_{index}", array.index()));
        (first >= 0 && end <= length.into()).then(|| names.collect())
    }

    pub(super) fn allocate(&mut self, var: Var) {
        let (array, number) = (self.layout.array(var), var.index());
        match array.storage {
            Op::Registers => emit!(self, "mov.u64 {var}, $array{number}"),
            Op::Shared => emit!(self, "mov.u32 {var}, $array{number}"),
            _ => emit!(self, "mov.u32 {var}, {}$dynamic+{}", self.kernel.name, array.offset),
        }
    }

    fn pointee(&self, pointer: Var) -> (Space, Scalar) {
        self.kernel.type_of(pointer).pointer().expect("the verifier wants a pointer")
    }

    pub(super) fn offset(&mut self, var: Var, base: Operand, by: Operand) {
        let (address, size) = (self.kernel.type_of(var).carrier(), self.pointee(var).1.bytes());
        let (index, base) = (self.kernel.type_of(by).carrier(), self.value(base));
        if let Some(by) = by.integer() {
            let bytes = literal(address, address.wrap(by * i128::from(size)));
            return emit!(self, "add.{address} {var}, {base}, {bytes}");
        }
        let half = if index.bits() < address.bits() { "wide" } else { "lo" };
        emit!(self, "mad.{half}.{} {var}, {}, {size}, {base}", index.typed(), self.value(by));
    }

    /// The modifiers of an access, and the words that it moves if its elements must be packed.
    fn access(&mut self, pointer: Var, count: usize) -> (String, Vec<String>) {
        let (space, element) = self.pointee(pointer);
        let words = if count > MAX_LANES { count * element.bytes() as usize / 4 } else { 0 };
        let (lanes, ty) = if words > 0 { (words, Scalar::U32) } else { (count, element) };
        let space = if space == Space::Generic { String::new() } else { format!(".{space}") };
        let vector = if lanes > 1 { format!(".v{lanes}") } else { String::new() };
        let words = (0..words).map(|_| self.temporary(RegisterType::B32)).collect();
        (format!("{space}{vector}.{}", raw(ty)), words)
    }

    pub(super) fn load(&mut self, vars: &[Var], pointer: Var) {
        vars.iter().for_each(|var| self.known[var.index()] = Known::Nothing);
        if let Some(registers) = self.registers_at(pointer, vars.len()) {
            let element = self.pointee(pointer).1;
            return vars
                .iter()
                .zip(registers)
                .for_each(|(var, from)| self.copy(element, var, &from));
        }
        let names: Vec<String> = vars.iter().map(Var::to_string).collect();
        let (modifiers, words) = self.access(pointer, vars.len());
        let loaded = braced(if words.is_empty() { &names } else { &words });
        emit!(self, "ld{modifiers} {loaded}, [{}]", self.value(pointer));
        for (word, parts) in words.iter().zip(names.chunks(names.len() / words.len().max(1))) {
            emit!(self, "mov.b32 {}, {word}", braced(parts));
        }
    }

    pub(super) fn store(&mut self, pointer: Var, values: &[Operand]) {
        if let Some(registers) = self.registers_at(pointer, values.len()) {
            for (register, value) in registers.iter().zip(values) {
                let value = self.value(*value);
                self.copy(self.pointee(pointer).1, register, &value);
            }
            return;
        }
        let names: Vec<String> = values.iter().map(|value| self.held(*value)).collect();
        let (modifiers, words) = self.access(pointer, values.len());
        for (word, parts) in words.iter().zip(names.chunks(names.len() / words.len().max(1))) {
            emit!(self, "mov.b32 {word}, {}", braced(parts));
        }
        let stored = braced(if words.is_empty() { &names } else { &words });
        emit!(self, "st{modifiers} [{}], {stored}", self.value(pointer));
    }
}
