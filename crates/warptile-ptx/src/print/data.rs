//! Spells statements from their data.

use std::fmt::{self, Display, Write};

use crate::operand::{LANES, Names};
use crate::{
    Attribute, Directive, Function, FunctionKind, Initializer, Loc, Module, RegisterId,
    ResolvedOperand, Space, SymbolId, SymbolKind, Variable,
};

/// Writes `items` with commas between them.
fn list<T>(
    items: impl IntoIterator<Item = T>,
    out: &mut dyn Write,
    mut write: impl FnMut(T, &mut dyn Write) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        out.write_str(if index == 0 { "" } else { ", " })?;
        write(item, out)
    })
}

fn plain(item: impl Display, out: &mut dyn Write) -> fmt::Result {
    write!(out, "{item}")
}

/// Writes `text` in quotes. ptxas takes only ASCII, and ends a string at any quote.
fn string(text: &str, out: &mut dyn Write) -> fmt::Result {
    out.write_char('"')?;
    text.bytes().try_for_each(|byte| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => out.write_char(byte.into()),
        _ => write!(out, "\\{byte:03o}"),
    })?;
    out.write_char('"')
}

fn attributes(all: &[Attribute], out: &mut dyn Write) -> fmt::Result {
    if all.is_empty() {
        return Ok(());
    }
    out.write_str(" .attribute(")?;
    list(all, out, |attribute, out| match attribute {
        Attribute::Managed => out.write_str(".managed"),
        Attribute::Unified(high, low) => write!(out, ".unified({high}, {low})"),
    })?;
    out.write_char(')')
}

fn alignment(bytes: Option<u64>, out: &mut dyn Write) -> fmt::Result {
    bytes.map_or(Ok(()), |bytes| write!(out, " .align {bytes}"))
}

/// Writes everything before a variable's name.
fn variable_type(variable: &Variable, out: &mut dyn Write) -> fmt::Result {
    variable.linkage.map_or(Ok(()), |linkage| write!(out, "{} ", linkage.keyword()))?;
    out.write_str(if variable.is_hidden { ".hidden " } else { "" })?;
    match variable.space {
        Some(space) => write!(out, ".{space}")?,
        None => out.write_str(".reg")?,
    }
    attributes(&variable.attributes, out)?;
    alignment(variable.alignment, out)?;
    if variable.lanes > 1 {
        write!(out, " .v{}", variable.lanes)?;
    }
    write!(out, " .{}", variable.ty.name())?;
    let Some(pointee) = variable.pointee else { return Ok(()) };
    out.write_str(" .ptr")?;
    if pointee.space != Space::Generic {
        write!(out, " .{}", pointee.space)?;
    }
    alignment(pointee.alignment, out)
}

impl Display for Loc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl Names<RegisterId, SymbolId> for Module {
    fn register(&self, register: &RegisterId, out: &mut dyn Write) -> fmt::Result {
        let declaration = self.symbol(register.declaration);
        out.write_str(&declaration.name)?;
        if declaration.variable().is_some_and(|variable| variable.count.is_some()) {
            write!(out, "{}", register.number)?;
        }
        register.lane.map_or(Ok(()), |lane| write!(out, ".{}", LANES[usize::from(lane % 4)]))
    }

    fn symbol(&self, symbol: &SymbolId, out: &mut dyn Write) -> fmt::Result {
        out.write_str(&self.symbol(*symbol).name)
    }
}

impl Module {
    pub(crate) fn operand_text(&self, operand: &ResolvedOperand) -> String {
        let mut text = String::new();
        _ = operand.write(self, &mut text);
        text
    }

    fn write_names(&self, symbols: &[SymbolId], out: &mut dyn Write) -> fmt::Result {
        list(symbols, out, |id, out| out.write_str(&self.symbol(*id).name))
    }

    pub(super) fn write_declaration(&self, all: &[SymbolId], out: &mut dyn Write) -> fmt::Result {
        // `x<0>` declares nothing.
        if all.is_empty() {
            Ok(())
        } else {
            self.write_variables(all, out).and(out.write_char(';'))
        }
    }

    /// Writes variables that share their type.
    pub(super) fn write_variables(&self, all: &[SymbolId], out: &mut dyn Write) -> fmt::Result {
        let symbols = all.iter().map(|id| self.symbol(*id));
        let named = symbols.filter_map(|symbol| Some((&symbol.name, symbol.variable()?)));
        list(named.enumerate(), out, |(index, (name, variable)), out| {
            if index == 0 {
                variable_type(variable, out)?;
                out.write_char(' ')?;
            }
            out.write_str(name)?;
            variable.count.map_or(Ok(()), |count| write!(out, "<{count}>"))?;
            variable.dimensions.iter().try_for_each(|length| match length {
                Some(length) => write!(out, "[{length}]"),
                None => out.write_str("[]"),
            })?;
            let Some(initializer) = &variable.initializer else { return Ok(()) };
            out.write_str(" = ")?;
            self.write_initializer(initializer, out)
        })
    }

    fn write_initializer(&self, initializer: &Initializer, out: &mut dyn Write) -> fmt::Result {
        match initializer {
            Initializer::Integer(value) => plain(value, out),
            Initializer::F32(value) => ResolvedOperand::F32(*value).write(self, out),
            Initializer::F64(value) => ResolvedOperand::F64(*value).write(self, out),
            Initializer::Field(field) => write!(out, "{} = {}", field[0], field[1]),
            Initializer::Address { symbol, offset, is_generic } => {
                let name = &self.symbol(*symbol).name;
                if *is_generic {
                    write!(out, "generic({name})")?
                } else {
                    out.write_str(name)?
                }
                if *offset == 0 { Ok(()) } else { write!(out, "+{offset}") }
            }
            Initializer::Masked(mask, whole) => {
                write!(out, "0x{mask:X}(")?;
                self.write_initializer(whole, out)?;
                out.write_char(')')
            }
            Initializer::List(items) => {
                out.write_char('{')?;
                list(items, out, |item, out| self.write_initializer(item, out))?;
                out.write_char('}')
            }
        }
    }

    /// Writes everything before a function's parameters.
    pub(super) fn write_head(&self, name: &str, of: &Function, out: &mut dyn Write) -> fmt::Result {
        of.linkage.map_or(Ok(()), |linkage| write!(out, "{} ", linkage.keyword()))?;
        match of.kind {
            FunctionKind::Entry => out.write_str(".entry")?,
            FunctionKind::Func => out.write_str(".func")?,
            FunctionKind::Prototype => write!(out, "{name}: .callprototype")?,
        }
        attributes(&of.attributes, out)?;
        if !of.results.is_empty() {
            out.write_str(" (")?;
            list(&of.results, out, |result, out| self.write_variables(&[*result], out))?;
            out.write_char(')')?;
        }
        write!(out, " {}", if of.kind == FunctionKind::Prototype { "_" } else { name })
    }

    pub(super) fn write_targets(&self, label: SymbolId, out: &mut dyn Write) -> fmt::Result {
        let (keyword, listed) = match &self.symbol(label).kind {
            SymbolKind::BranchTargets(labels) => (".branchtargets", labels),
            SymbolKind::CallTargets(functions) => (".calltargets", functions),
            _ => return Ok(()),
        };
        write!(out, "{}: {keyword} ", self.symbol(label).name)?;
        self.write_names(listed, out)?;
        out.write_char(';')
    }

    pub(super) fn write_directive(
        &self,
        directive: &Directive,
        out: &mut dyn Write,
    ) -> fmt::Result {
        match directive {
            Directive::Version(version) => write!(out, ".version {version}"),
            Directive::Target(target, options) => {
                out.write_str(".target ")?;
                let target = target.map(|target| target.to_string());
                list(target.as_deref().iter().chain(options), out, plain)
            }
            Directive::AddressSize => out.write_str(".address_size 64"),
            Directive::File(number, path, stamp) => {
                write!(out, ".file {number} ")?;
                string(path, out)?;
                stamp.iter().try_for_each(|value| write!(out, ", {value}"))
            }
            Directive::Loc(loc, None) => write!(out, ".loc {loc}"),
            Directive::Loc(loc, Some(at)) => {
                write!(
                    out,
                    ".loc {loc}, function_name {}, inlined_at {}",
                    at.function_name, at.call
                )
            }
            Directive::Pragma(strings) => {
                out.write_str(".pragma ")?;
                list(strings, out, |text, out| string(text, out))?;
                out.write_char(';')
            }
            Directive::Alias(alias, function) => {
                out.write_str(".alias ")?;
                self.write_names(&[*alias, *function], out)?;
                out.write_char(';')
            }
            Directive::Function(directive, values) => {
                write!(out, "{}{}", directive.keyword(), if values.is_empty() { "" } else { " " })?;
                list(values, out, plain)
            }
            Directive::Debug(text) => out.write_str(text),
        }
    }
}
