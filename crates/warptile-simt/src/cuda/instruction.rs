//! Instructions as inline assembly.

use warptile_ptx::{Access, Effects};

use super::Writer;
use super::expression::{from_carrier, name, to_carrier};
use crate::ir::walk;
use crate::{Instruction, Kernel, Scalar, joined};

/// For each variable, whether an instruction writes it some time after the instruction returns.
pub(super) fn asynchronous(kernel: &Kernel) -> Vec<bool> {
    let mut is_late = vec![false; kernel.types.len()];
    walk(&kernel.body, &mut |statement| {
        if statement.action.has_effects(Effects::LATE_RESULT) {
            statement.action.assigns().iter().for_each(|var| is_late[var.index()] = true);
        }
    });
    is_late
}

impl Writer<'_> {
    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        let registers = instruction.registers();
        let (mut before, mut after) = (String::new(), String::new());
        let assembly = instruction.inline_asm(|register| {
            let var = register.var;
            let ty = self.kernel.type_of(var);
            if ty.scalar().is_some_and(|scalar| scalar.bits() >= 16) {
                return name(var);
            }
            let (carrier, value) = (register.ty.cuda_type(), to_carrier(ty, &name(var)));
            if registers.iter().all(|(other, access)| *other != register || *access == Access::Read)
            {
                return if ty.scalar().is_some() { format!("({carrier}){value}") } else { value };
            }
            let bridge = name(var) + "_bits";
            let is_read = instruction.guard().is_some()
                || registers
                    .iter()
                    .any(|(other, access)| *other == register && *access != Access::Write);
            before += &format!(
                "{carrier} {bridge}{}; ",
                if is_read { format!(" = {value}") } else { String::new() }
            );
            after += &format!(" {} = {};", name(var), from_carrier(ty, &bridge));
            bridge
        });
        // The compiler must not move a use of the registers in flight across a fence or a wait.
        let effects = instruction.effects();
        if effects.contains(Effects::REGISTER_FENCE) {
            self.pin();
        }
        match before.is_empty() {
            true => self.line(&assembly),
            false => self.line(&format!("{{ {before}{assembly}{after} }}")),
        }
        if effects.contains(Effects::REGISTER_WAIT) {
            self.pin();
        }
    }

    /// Makes the compiler think that the registers in flight change here.
    fn pin(&mut self) {
        for few in self.in_flight.clone().chunks(8) {
            let constraints = few.iter().map(|var| {
                let letter =
                    if self.kernel.type_of(*var) == Scalar::F32.into() { 'f' } else { 'r' };
                format!("\"+{letter}\"({})", name(*var))
            });
            self.plain_line(&format!(
                "asm volatile(\"\" : {} :: \"memory\");",
                joined(constraints)
            ));
        }
    }
}
