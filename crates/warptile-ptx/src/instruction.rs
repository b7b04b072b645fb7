//! Builds instructions from typed operands.

use std::fmt;

use crate::error::quoted;
use crate::split::cut;
use crate::table::TABLE;
use crate::{Access, Error, Form, IsaVersion, RegisterType, Target, check, syntax};

/// A register with its declared type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    /// Its name in PTX, such as `%r1`.
    pub name: String,
    /// The type that it is declared with.
    pub ty: RegisterType,
}

impl Register {
    /// The register `name`, declared as `ty`.
    pub fn new(name: impl Into<String>, ty: RegisterType) -> Register {
        Register { name: name.into(), ty }
    }
}

/// An operand of an [`Instruction`]. Registers and numbers convert into it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Operand {
    /// `%r1`
    Register(Register),
    /// `!%p1`, or `-%r1` for `vmad`.
    Negated(Register),
    /// Part of a register, for a video instruction: `%r1.b0` has the selector `b0`.
    Selected(Register, String),
    /// An integer constant.
    Integer(i64),
    /// A constant that is written exactly, as `0f3F800000`.
    F32(f32),
    /// A constant that is written exactly, as `0d3FF0000000000000`.
    F64(f64),
    /// `_`
    Sink,
    /// A special register such as `%tid.x`, or a variable, label or function, whose declaration
    /// is taken on trust.
    Symbol(String),
    /// A register or a symbol plus a number of bytes.
    Offset(Box<Operand>, i64),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `d|p`
    Pair(Box<[Operand; 2]>),
    /// `[a]` or `[map, {x, y}]`
    Bracket(Vec<Operand>),
    /// The results or the arguments of a call: `(a, b)`.
    List(Vec<Operand>),
}

macro_rules! operand_from {
    ($($from:ty => $variant:ident,)*) => {$(
        impl From<$from> for Operand {
            fn from(value: $from) -> Operand {
                Operand::$variant(value.to_owned().into())
            }
        }
    )*};
}

operand_from! {
    &Register => Register, i32 => Integer, u32 => Integer, i64 => Integer, f32 => F32, f64 => F64,
}

impl From<Register> for Operand {
    fn from(register: Register) -> Operand {
        Operand::Register(register)
    }
}

/// Gives the text of a leaf: a register, or with `None` a symbol.
pub(crate) type Naming<'a> = dyn FnMut(&str, Option<RegisterType>) -> String + 'a;

impl Operand {
    /// The address `[base+offset]`.
    pub fn address(base: impl Into<Operand>, offset: i64) -> Operand {
        let base = base.into();
        Operand::Bracket(vec![if offset == 0 {
            base
        } else {
            Operand::Offset(base.into(), offset)
        }])
    }

    /// The vector `{a, b}`.
    pub fn vector(elements: impl IntoIterator<Item = impl Into<Operand>>) -> Operand {
        Operand::Vector(elements.into_iter().map(Into::into).collect())
    }

    /// The paired destinations `first|second`.
    pub fn pair(first: impl Into<Operand>, second: impl Into<Operand>) -> Operand {
        Operand::Pair(Box::new([first.into(), second.into()]))
    }

    pub(crate) fn text(&self, name: &mut Naming<'_>) -> String {
        let mut join = |parts: &[Operand], separator| {
            parts.iter().map(|part| part.text(name)).collect::<Vec<_>>().join(separator)
        };
        match self {
            Operand::Vector(parts) => format!("{{{}}}", join(parts, ", ")),
            Operand::Pair(parts) => join(&**parts, "|"),
            Operand::Bracket(parts) => format!("[{}]", join(parts, ", ")),
            Operand::List(parts) => format!("({})", join(parts, ", ")),
            Operand::Register(register) => name(&register.name, Some(register.ty)),
            Operand::Negated(register) => {
                let sign = if register.ty == RegisterType::Pred { '!' } else { '-' };
                format!("{sign}{}", name(&register.name, Some(register.ty)))
            }
            Operand::Selected(register, selector) => {
                format!("{}.{selector}", name(&register.name, Some(register.ty)))
            }
            Operand::Integer(value) => value.to_string(),
            Operand::F32(value) => format!("0f{:08X}", value.to_bits()),
            Operand::F64(value) => format!("0d{:016X}", value.to_bits()),
            Operand::Sink => "_".to_owned(),
            Operand::Symbol(symbol) => name(symbol, None),
            Operand::Offset(base, offset) => format!("{}+{offset}", base.text(name)),
        }
    }

    /// Calls `visit` on each part that has no parts of its own.
    pub(crate) fn leaves<'a>(&'a self, visit: &mut dyn FnMut(&'a Operand)) {
        match self {
            Operand::Vector(parts) | Operand::Bracket(parts) | Operand::List(parts) => {
                parts.iter().for_each(|part| part.leaves(visit));
            }
            Operand::Pair(parts) => parts.iter().for_each(|part| part.leaves(visit)),
            Operand::Offset(base, _) => base.leaves(visit),
            leaf => visit(leaf),
        }
    }

    pub(crate) fn register(&self) -> Option<&Register> {
        match self {
            Operand::Register(register)
            | Operand::Negated(register)
            | Operand::Selected(register, _) => Some(register),
            _ => None,
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&mut |name, _| name.to_owned()))
    }
}

/// An instruction whose operands fit one of its spelling's forms. It displays as a line of PTX.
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
pub struct Instruction {
    pub(crate) form: Form,
    pub(crate) guard: Option<Operand>,
    pub(crate) operands: Vec<Operand>,
}

impl Instruction {
    /// Finds the form of `opcode` that takes these operands, on any target.
    pub fn new(opcode: &str, operands: impl Into<Vec<Operand>>) -> Result<Instruction, Error> {
        let form = Form::find(opcode)?[0];
        Instruction { form, guard: None, operands: operands.into() }.resolved(None)
    }

    /// Runs the instruction only where `predicate` has the value `when`.
    pub fn guarded(self, predicate: &Register, when: bool) -> Result<Instruction, Error> {
        let guard = if when { Operand::Register } else { Operand::Negated }(predicate.clone());
        Instruction { guard: Some(guard), ..self }.resolved(None)
    }

    /// Refuses the instruction unless a module with this `.target` and `.version` may hold it.
    pub fn require(&self, target: Target, version: IsaVersion) -> Result<(), Error> {
        self.clone().resolved(Some((target, version))).map(drop)
    }

    /// Its form.
    pub fn form(&self) -> Form {
        self.form
    }

    /// Its operands.
    pub fn operands(&self) -> &[Operand] {
        &self.operands
    }

    /// Gives each register the name that `new` has for it, if it has one.
    pub fn rename_registers(&mut self, new: &dyn Fn(&Register) -> Option<String>) {
        let mut next: Vec<&mut Operand> =
            self.guard.iter_mut().chain(self.operands.iter_mut()).collect();
        while let Some(operand) = next.pop() {
            match operand {
                Operand::Register(register)
                | Operand::Negated(register)
                | Operand::Selected(register, _) => {
                    new(register).into_iter().for_each(|name| register.name = name);
                }
                Operand::Offset(base, _) => next.push(base),
                Operand::Pair(parts) => next.extend(parts.iter_mut()),
                Operand::Vector(parts) | Operand::Bracket(parts) | Operand::List(parts) => {
                    next.extend(parts)
                }
                _ => {}
            }
        }
    }

    /// Its registers in the order written, each with whether the instruction writes it.
    pub fn registers(&self) -> Vec<(&Register, Access)> {
        let parameters = self.form.parameters();
        let mut found = Vec::new();
        found.extend(self.guard.iter().filter_map(|g| Some((g.register()?, Access::Read))));
        for (index, operand) in self.operands.iter().enumerate() {
            let access = match operand {
                Operand::List(_) if index == 0 => Access::Write,
                _ => parameters.get(index).map_or(Access::Read, |p| p.access),
            };
            operand.leaves(&mut |leaf| found.extend(leaf.register().map(|r| (r, access))));
        }
        found
    }

    /// The checker judges the printed line, so that it and the builder cannot disagree.
    fn resolved(self, selected: Option<(Target, IsaVersion)>) -> Result<Instruction, Error> {
        let mut leaves = Vec::new();
        self.guard
            .iter()
            .chain(&self.operands)
            .for_each(|o| o.leaves(&mut |leaf| leaves.push(leaf)));
        let (mut registers, mut symbols) = (Vec::new(), Vec::new());
        for leaf in leaves {
            match leaf {
                Operand::Symbol(symbol) => {
                    let (name, lane) = cut(symbol, ".").unwrap_or((symbol, "x"));
                    require_identifier(name).and(require_identifier(lane))?;
                    symbols.extend(TABLE.special(name).is_none().then_some(name));
                }
                Operand::Selected(_, selector) => require_identifier(selector)?,
                _ => {}
            }
            if let Some(register) = leaf.register() {
                require_identifier(&register.name)?;
                registers.push((register.name.as_str(), register.ty));
            }
        }
        let line = self.to_string();
        let parsed = syntax::parse_instruction(&line).map_err(|fault| *fault.error)?;
        let form = check::lone(&parsed, &registers, &symbols, selected)?;
        Ok(Instruction { form, ..self })
    }

    pub(crate) fn text(&self, name: &mut Naming<'_>) -> String {
        let guard = self.guard.as_ref().map(|guard| format!("@{} ", guard.text(name)));
        let mut line = guard.unwrap_or_default() + &self.form.spelling();
        for (index, operand) in self.operands.iter().enumerate() {
            line += if index == 0 { " " } else { ", " };
            line += &operand.text(name);
        }
        line + ";"
    }
}

fn require_identifier(name: &str) -> Result<(), Error> {
    match syntax::is_identifier(name) {
        true => Ok(()),
        false => Err(Error::Syntax { expected: "a name", found: format!("{:?}", quoted(name)) }),
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&mut |name, _| name.to_owned()))
    }
}
