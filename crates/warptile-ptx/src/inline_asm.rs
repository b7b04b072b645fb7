//! Renders an instruction as a CUDA C++ `asm` statement.

use crate::{Access, Instruction, Register, RegisterType};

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

impl Instruction {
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
    pub fn inline_asm(&self, mut variable: impl FnMut(&Register) -> String) -> String {
        let bindings = self.bindings();
        let (mut before, mut after) = (String::new(), String::new());
        let (mut outputs, mut inputs) = (Vec::new(), Vec::new());
        for (index, (register, access)) in bindings.iter().enumerate() {
            let (list, sign) = match access {
                Access::Read => (&mut inputs, ""),
                Access::Write => (&mut outputs, "="),
                Access::Update => (&mut outputs, "+"),
            };
            list.push(format!("\"{sign}{}\"({})", register.ty.carrier().0, variable(register)));
            let (bridge, carrier) = (format!("bridge${index}"), format!("%{index}"));
            let (enter, leave) = match register.ty.bits() {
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
            before += &format!(".reg {} {bridge}; ", register.ty);
            before += if *access == Access::Write { "" } else { &enter };
            after += if *access == Access::Read { "" } else { &leave };
        }
        let mut code = self.text(&mut |name, ty| match bindings
            .iter()
            .position(|(register, _)| ty.is_some() && register.name == name)
        {
            Some(index) if bindings[index].0.ty.bits() <= 8 => format!("bridge${index}"),
            Some(index) => format!("%{index}"),
            None => name.replace('%', "%%"),
        });
        if !before.is_empty() {
            code = format!("{{ {before}{code}{after} }}");
        }
        let clobbers = if self.is_pure() { "" } else { " : \"memory\"" };
        let list = |items: Vec<String>| format!(" : {}", items.join(", ")).trim_end().to_owned();
        format!("asm volatile(\"{code}\"{}{}{clobbers});", list(outputs), list(inputs))
    }

    /// Each register once, the outputs first.
    fn bindings(&self) -> Vec<(&Register, Access)> {
        let mut bindings: Vec<(&Register, Access)> = Vec::new();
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

    /// Whether it neither touches memory nor orders other accesses.
    fn is_pure(&self) -> bool {
        let (family, _) = self.form.origin();
        let has_address = self.operands.iter().any(|o| matches!(o, crate::Operand::Bracket(_)));
        let computes = ["integer", "float", "compare", "logic", "move", "convert", "mma", "video"];
        computes.contains(&family) && !has_address
    }
}
