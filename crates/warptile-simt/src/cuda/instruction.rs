//! Instructions as inline assembly.

use warptile_ptx::Access;

use super::Writer;
use super::expression::{from_carrier, name, to_carrier};
use crate::ir::walk;
use crate::profiling::Assembly;
use crate::{Instruction, Kernel, Scalar, joined, quoted};

/// Instructions that write their registers some time after they return.
const ASYNCHRONOUS: [&str; 2] = ["wgmma.mma_async", "tcgen05.ld"];

/// Instructions that the compiler must not move a use of those registers across.
const FENCES: [&str; 3] = ["wgmma.fence", "wgmma.wait_group", "tcgen05.wait"];

/// For each variable, whether such an instruction writes it.
pub(super) fn asynchronous(kernel: &Kernel) -> Vec<bool> {
    let mut is_late = vec![false; kernel.types.len()];
    walk(&kernel.body, &mut |statement| {
        if statement.action.is_among(&ASYNCHRONOUS) {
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
        let opcode = instruction.form().name();
        let is_fence = FENCES.iter().any(|fence| opcode.starts_with(fence));
        let comes_first = opcode == FENCES[0];
        if comes_first {
            self.pin();
        }
        match before.is_empty() {
            true => self.line(&assembly),
            false => self.line(&format!("{{ {before}{assembly}{after} }}")),
        }
        if is_fence && !comes_first {
            self.pin();
        }
    }

    /// Makes the compiler think that the registers in flight change here.
    fn pin(&mut self) {
        for few in self.in_flight.clone().chunks(8) {
            let constraints = few.iter().map(|var| {
                let letter =
                    if self.kernel.type_of(*var) == crate::Scalar::F32.into() { 'f' } else { 'r' };
                format!("\"+{letter}\"({})", name(*var))
            });
            self.plain_line(&format!(
                "asm volatile(\"\" : {} :: \"memory\");",
                joined(constraints)
            ));
        }
    }
}

pub(super) fn assembly(Assembly { code, vars }: &Assembly, kernel: &Kernel) -> String {
    // NVRTC undoes the escape only in a statement that has operands.
    let percent = if vars.is_empty() { "%" } else { "%%" };
    let code = code.replace('%', percent).replace('$', "%");
    let operands = joined(vars.iter().map(|var| {
        let letter = if kernel.type_of(*var) == Scalar::U64.into() { 'l' } else { 'r' };
        format!("\"+{letter}\"({})", name(*var))
    }));
    let code = quoted(&code.split_whitespace().collect::<Vec<_>>().join(" "));
    format!("asm volatile({code} : {operands} : : \"memory\");")
}
