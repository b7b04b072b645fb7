//! Instructions as inline assembly.

use rustc_hash::FxHashSet;
use warptile_ptx::{Access, Instruction};

use super::Writer;
use super::expression::{from_carrier, name, to_carrier};
use crate::ir::walk;
use crate::{Action, Kernel, Var, joined};

/// Instructions that write their registers some time after they return.
const ASYNCHRONOUS: [&str; 2] = ["wgmma.mma_async", "tcgen05.ld"];

/// Instructions that the compiler must not move a use of those registers across.
const FENCES: [&str; 3] = ["wgmma.fence", "wgmma.wait_group", "tcgen05.wait"];

fn is_among(instruction: &Instruction, names: &[&str]) -> bool {
    names.iter().any(|name| instruction.form().name().starts_with(name))
}

pub(super) fn asynchronous(kernel: &Kernel) -> FxHashSet<Var> {
    let mut vars = FxHashSet::default();
    walk(&kernel.body, &mut |statement| {
        if matches!(&statement.action, Action::Ptx(instruction) if is_among(instruction, &ASYNCHRONOUS))
        {
            vars.extend(statement.action.assigns());
        }
    });
    vars
}

impl Writer<'_> {
    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        let registers = instruction.registers();
        let (mut before, mut after) = (String::new(), String::new());
        let assembly = instruction.inline_asm(|register| {
            let var = Var::of(register).expect("the verifier wants variables");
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
            let is_read = instruction.to_string().starts_with('@')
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
        let is_fence = is_among(instruction, &FENCES);
        let comes_first = instruction.form().name() == FENCES[0];
        if is_fence && comes_first {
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
