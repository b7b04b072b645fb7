//! Renders an instruction as a CUDA C++ `asm` statement.

use std::fmt::{self, Write};

use crate::operand::Names;
use crate::{Access, Effects, Instruction, RegisterType, Special, Typed};

impl RegisterType {
    /// The C++ type of the variable that carries a register of this type into an `asm` statement.
    ///
    /// CUDA has no constraint for predicates or for 8-bit registers, so these ride in wider ones.
    pub fn cuda_type(self) -> &'static str {
        self.carrier().1
    }

    fn carrier(self) -> (char, &'static str) {
        match (self, self.bits()) {
            (Self::F32, _) => ('f', "float"),
            (Self::F64, _) => ('d', "double"),
            (_, 8 | 16) => ('h', "unsigned short"),
            (_, 64) => ('l', "unsigned long long"),
            (_, 128) => ('q', "unsigned __int128"),
            _ => ('r', "unsigned"),
        }
    }
}

/// Names each register by its place among the operands of the `asm` statement.
struct Bindings<'a, R>(&'a [(&'a R, Access)]);

impl<R: Typed> Names<R, String> for Bindings<'_, R> {
    fn register(&self, register: &R, out: &mut dyn Write) -> fmt::Result {
        let index = self.0.iter().position(|(bound, _)| *bound == register).ok_or(fmt::Error)?;
        write!(out, "{}{index}", if register.ty().bits() <= 8 { "bridge$" } else { "%" })
    }

    fn symbol(&self, symbol: &String, out: &mut dyn Write) -> fmt::Result {
        out.write_str(&symbol.replace('%', "%%"))
    }

    fn special(&self, special: Special, out: &mut dyn Write) -> fmt::Result {
        write!(out, "%{special}")
    }
}

impl<R: Typed> Instruction<R> {
    /// The instruction as one CUDA C++ `asm volatile` statement.
    ///
    /// `variable` gives the C++ expression for each register, of the type
    /// [`RegisterType::cuda_type`]. A predicate is 0 or 1.
    ///
    /// ```
    /// use warptile_ptx::{Instruction, Register, RegisterType};
    ///
    /// let less = Register::new("less", RegisterType::Pred);
    /// let x = Register::new("x", RegisterType::F32);
    /// let test = Instruction::new("setp.lt.f32", [less.into(), x.into(), 1f32.into()])?;
    /// assert_eq!(
    ///     test.inline_asm(|register| register.name.clone()),
    ///     concat!(
    ///         r#"asm volatile("{ .reg .pred bridge$0; setp.lt.f32 bridge$0, %1, 0f3F800000; "#,
    ///         r#"selp.b32 %0, 1, 0, bridge$0; }" : "=r"(less) : "f"(x));"#,
    ///     ),
    /// );
    /// # Ok::<(), warptile_ptx::Error>(())
    /// ```
    pub fn inline_asm(&self, mut variable: impl FnMut(&R) -> String) -> String {
        let bindings = self.bindings();
        let (mut before, mut after) = (String::new(), String::new());
        let (mut outputs, mut inputs) = (Vec::new(), Vec::new());
        for (index, (register, access)) in bindings.iter().enumerate() {
            let (list, sign) = match access {
                Access::Read => (&mut inputs, ""),
                Access::Write => (&mut outputs, "="),
                Access::Update => (&mut outputs, "+"),
            };
            list.push(format!("\"{sign}{}\"({})", register.ty().carrier().0, variable(register)));
            let (bridge, carrier) = (format!("bridge${index}"), format!("%{index}"));
            let (enter, leave) = match register.ty().bits() {
                1 => (
                    format!("setp.ne.b32 {bridge}, {carrier}, 0; "),
                    format!(" selp.b32 {carrier}, 1, 0, {bridge};"),
                ),
                8 => (
                    format!("cvt.u8.u16 {bridge}, {carrier}; "),
                    format!(" cvt.u16.u8 {carrier}, {bridge};"),
                ),
                _ => continue,
            };
            before += &format!(".reg {} {bridge}; ", register.ty());
            before += if *access == Access::Write { "" } else { &enter };
            after += if *access == Access::Read { "" } else { &leave };
        }
        let mut code = String::new();
        _ = self.write(&Bindings(&bindings), &mut code);
        if !before.is_empty() {
            code = format!("{{ {before}{code}{after} }}");
        }
        // Volatile statements keep their order among themselves, which is all that these two need.
        let spares_memory = (Effects::COLLECTIVE | Effects::CARRY).contains(self.form.effects());
        let clobbers = if spares_memory { "" } else { " : \"memory\"" };
        let list = |items: Vec<String>| format!(" : {}", items.join(", ")).trim_end().to_owned();
        format!("asm volatile(\"{code}\"{}{}{clobbers});", list(outputs), list(inputs))
    }

    /// Each register once, the outputs first.
    fn bindings(&self) -> Vec<(&R, Access)> {
        let mut bindings: Vec<(&R, Access)> = Vec::new();
        for (register, mut access) in self.registers() {
            // Where the guard is false, a destination keeps the value that it had.
            if self.guard.is_some() && access == Access::Write {
                access = Access::Update;
            }
            match bindings.iter_mut().find(|(known, _)| *known == register) {
                Some((_, first)) if *first != access => *first = Access::Update,
                Some(_) => {}
                None => bindings.push((register, access)),
            }
        }
        let (mut outputs, inputs): (Vec<_>, _) =
            bindings.into_iter().partition(|(_, access)| *access != Access::Read);
        outputs.extend(inputs);
        outputs
    }
}
