//! Instructions whose operands have been checked against the table.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::check::{self, At, Header, Statement};
use crate::error::quoted;
use crate::operand::{Names, OwnNames};
use crate::{
    Access, Effects, Error, Form, IsaVersion, Operand, Parameter, Register, Special, Target, Typed,
    syntax,
};

/// The predicate that decides whether an instruction runs: `@%p1` or `@!%p1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard<R = Register> {
    /// The predicate register.
    pub predicate: R,
    /// The value that it must have.
    pub when: bool,
}

/// An instruction whose operands fit one of its spelling's forms. It displays as a line of PTX.
///
/// `R` and `S` name its registers and symbols, as they do in an [`Operand`].
///
/// ```
/// use warptile_ptx::{Instruction, Operand, Register, RegisterType};
///
/// let value = Register::new("%f1", RegisterType::F32);
/// let pointer = Register::new("%rd1", RegisterType::B64);
/// let load = Instruction::new("ld.f32.global", [value.into(), Operand::address(pointer, 8)])?;
/// assert_eq!(load.to_string(), "ld.global.f32 %f1, [%rd1+8];");
/// # Ok::<(), warptile_ptx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Instruction<R = Register, S = String> {
    pub(crate) form: Form,
    /// The form's parameters, which the instructions of one form share.
    pub(crate) parameters: Arc<[Parameter]>,
    pub(crate) guard: Option<Guard<R>>,
    pub(crate) operands: Vec<Operand<R, S>>,
}

impl Instruction {
    /// Finds the form of `opcode` that takes these operands, on any target.
    pub fn new(opcode: &str, operands: impl Into<Vec<Operand>>) -> Result<Instruction, Error> {
        let operands = operands.into();
        let (mut types, mut outcome) = (FxHashMap::default(), Ok(()));
        for operand in &operands {
            operand.walk(&mut |part| match part.register() {
                Some(Register { name, ty }) if *types.entry(name).or_insert(ty) != ty => {
                    outcome = Err(Error::Duplicate { name: quoted(name) });
                }
                _ => {}
            });
        }
        types.keys().try_for_each(|name| require_identifier(name)).and(outcome)?;
        Instruction::with_registers(opcode, operands)
    }

    /// Runs the instruction only where `predicate` has the value `when`.
    pub fn guarded(self, predicate: &Register, when: bool) -> Result<Instruction, Error> {
        require_identifier(&predicate.name)?;
        self.with_guard(Guard { predicate: predicate.clone(), when })
    }
}

impl<R: Typed + Display> Instruction<R> {
    /// As [`Instruction::new`], for the registers of a compiler's own IR.
    pub fn with_registers(opcode: &str, mut operands: Vec<Operand<R>>) -> Result<Self, Error> {
        let mut outcome = Ok(());
        for operand in &mut operands {
            operand.walk_mut(&mut |part| match part {
                Operand::Symbol(name) if let Some(special) = Special::named(name) => {
                    *part = Operand::Special(special);
                }
                Operand::Symbol(name) | Operand::Element(name, _) | Operand::Selected(_, name) => {
                    outcome = outcome.clone().and(require_identifier(name));
                }
                _ => {}
            });
        }
        outcome?;
        let (form, parameters) = check_alone(opcode, None, &operands, Header::default())?;
        Ok(Instruction { form, parameters, guard: None, operands })
    }

    /// As [`Instruction::guarded`], for the registers of a compiler's own IR.
    pub fn with_guard(self, guard: Guard<R>) -> Result<Self, Error> {
        check::guard_type(&guard.predicate, || guard.predicate.to_string())?;
        Ok(Instruction { guard: Some(guard), ..self })
    }

    /// Refuses the instruction unless a module with this `.target` and `.version` may hold it.
    pub fn require(&self, target: Target, version: IsaVersion) -> Result<(), Error> {
        let header = Header { target: Some(target), version: Some(version) };
        check_alone(&self.form.spelling(), self.guard.as_ref(), &self.operands, header).map(drop)
    }

    /// The first version in which `target` has the instruction and its special registers.
    pub fn first_version(&self, target: Target) -> Result<IsaVersion, Error> {
        let (mut version, mut has_specials) = (self.form.version_on(target), true);
        self.walk(&mut |operand| {
            if let Operand::Special(Special { register, .. }) = operand {
                has_specials &= register.targets.has(target);
                version = version.map(|version| version.max(register.version));
            }
        });
        if let Some(version) = version.filter(|_| has_specials) {
            return Ok(version);
        }
        // Another form of the same spelling may take these operands on this target.
        self.require(target, IsaVersion::NEWEST)?;
        let serves = |version: &IsaVersion| self.require(target, *version).is_ok();
        Ok(IsaVersion::all().find(serves).unwrap_or(IsaVersion::NEWEST))
    }
}

/// Checks an instruction that is in no module, and so takes its symbols on trust.
fn check_alone<R: Typed + Display>(
    opcode: &str,
    guard: Option<&Guard<R>>,
    operands: &[Operand<R>],
    header: Header,
) -> Result<(Form, Arc<[Parameter]>), Error> {
    let quote = &|at: At| at.operand(operands).map(Operand::to_string).unwrap_or_default();
    let statement =
        Statement { opcode, guard, operands, header, symbols: &[], id: |_| None, quote };
    statement.check().map_err(|mut faults| faults.swap_remove(0).1)
}

pub(crate) fn require_identifier(name: &str) -> Result<(), Error> {
    match syntax::is_identifier(name) {
        true => Ok(()),
        false => Err(Error::Syntax { expected: "a name", found: format!("{:?}", quoted(name)) }),
    }
}

impl<R: Typed, S> Instruction<R, S> {
    /// Its form, which has its opcode and its modifiers.
    pub fn form(&self) -> Form {
        self.form
    }

    /// Its guard.
    pub fn guard(&self) -> Option<&Guard<R>> {
        self.guard.as_ref()
    }

    /// Its operands.
    pub fn operands(&self) -> &[Operand<R, S>] {
        &self.operands
    }

    /// What its form asks of each operand. A `call` has one parameter for all its operands.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The operand that the table calls `name`, such as `policy`, if this form has it.
    pub fn operand(&self, name: &str) -> Option<&Operand<R, S>> {
        self.operands.get(self.parameters.iter().position(|parameter| parameter.name == name)?)
    }

    /// What it does besides computing its results. Reading a clock counts.
    pub fn effects(&self) -> Effects {
        let mut effects = self.form.effects();
        self.walk(&mut |operand| match operand {
            Operand::Special(special) if special.register.is_varying => effects |= Effects::STATE,
            _ => {}
        });
        effects
    }

    /// Calls `visit` on each operand, and on every operand inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Operand<R, S>)) {
        self.operands.iter().for_each(|operand| operand.walk(visit));
    }

    /// What the instruction does with the registers of the operand at `index`.
    fn access(&self, index: usize) -> Access {
        match &self.operands[index] {
            Operand::List(_) if index == 0 => Access::Write,
            _ => self.parameters.get(index).map_or(Access::Read, |parameter| parameter.access),
        }
    }

    /// Its registers in the order written, each with whether the instruction writes it.
    pub fn registers(&self) -> Vec<(&R, Access)> {
        let mut found = Vec::new();
        self.for_each_register(|register, access| found.push((register, access)));
        found
    }

    /// Calls `visit` on what [`registers`](Self::registers) would give.
    pub fn for_each_register<'a>(&'a self, mut visit: impl FnMut(&'a R, Access)) {
        self.guard.iter().for_each(|guard| visit(&guard.predicate, Access::Read));
        for (index, operand) in self.operands.iter().enumerate() {
            let access = self.access(index);
            operand.walk(&mut |part| part.register().into_iter().for_each(|r| visit(r, access)));
        }
    }

    /// Lets `replace` change each register to another of the same type.
    pub fn replace_registers(&mut self, mut replace: impl FnMut(&mut R, Access)) {
        self.guard.iter_mut().for_each(|guard| replace(&mut guard.predicate, Access::Read));
        for index in 0..self.operands.len() {
            let access = self.access(index);
            self.operands[index].walk_mut(&mut |part| {
                part.register_mut().into_iter().for_each(|register| replace(register, access));
            });
        }
    }

    /// The same instruction with other names, for registers and symbols of the same types.
    pub fn map<R2, S2>(
        &self,
        mut register: impl FnMut(&R) -> R2,
        mut symbol: impl FnMut(&S) -> S2,
    ) -> Instruction<R2, S2> {
        let guard = (self.guard.as_ref())
            .map(|guard| Guard { predicate: register(&guard.predicate), when: guard.when });
        let operands = self.operands.iter().map(|o| o.map(&mut register, &mut symbol)).collect();
        Instruction { form: self.form, parameters: self.parameters.clone(), guard, operands }
    }

    /// The same instruction, run by every thread that reaches it.
    pub fn unguarded(self) -> Self {
        Instruction { guard: None, ..self }
    }

    pub(crate) fn write(&self, names: &dyn Names<R, S>, out: &mut dyn Write) -> fmt::Result {
        if let Some(Guard { predicate, when }) = &self.guard {
            out.write_str(if *when { "@" } else { "@!" })?;
            names.register(predicate, out)?;
            out.write_char(' ')?;
        }
        out.write_str(self.form.name())?;
        self.form.modifiers().try_for_each(|modifier| out.write_str(modifier))?;
        for (index, operand) in self.operands.iter().enumerate() {
            out.write_str(if index == 0 { " " } else { ", " })?;
            operand.write(names, out)?;
        }
        out.write_char(';')
    }
}

impl<R: Typed + Display, S: Display> Display for Instruction<R, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(&OwnNames, f)
    }
}
