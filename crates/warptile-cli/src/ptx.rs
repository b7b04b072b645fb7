//! `warptile ptx`: checks and prints PTX, and looks things up in the instruction table.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use miette::{Diagnostic, IntoDiagnostic, Report, Result, WrapErr, bail, miette};
use warptile_ptx::{
    Access, Error, Form, IsaVersion, Module, Parameter, ParameterKind, SpecialRegister, Target,
    TargetSet, nearest_spellings, spellings,
};
use warptile_target::Diagnostics;

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Report every error in a module, for its own `.target` and `.version`
    Check {
        /// PTX text
        file: PathBuf,
    },
    /// Print a module in the canonical layout
    Fmt {
        /// PTX text, which is left as it is
        file: PathBuf,
    },
    /// Print every spelling of every instruction, one to a line
    List {
        /// Only the spellings that start with this, such as `ld` or `cp.async.bulk`
        mnemonic: Option<String>,
        /// Only the spellings that this target has, such as sm_90a
        #[arg(long, value_name = "SM")]
        target: Option<Target>,
    },
    /// Show the operands, targets and first ISA version of a spelling or a special register
    Explain {
        /// An instruction with its modifiers, such as `add.rn.f32`, or a register such as `%laneid`
        spelling: String,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Check { file } => {
            warptile_ptx::check(&file.to_string_lossy(), &read(&file)?).map_err(report)
        }
        Command::Fmt { file } => {
            let (name, text) = (file.to_string_lossy(), read(&file)?);
            output::result(Module::parse(&name, &text).map_err(report)?.to_string().trim_end())
        }
        Command::List { mnemonic, target } => {
            list(mnemonic.as_deref().map(|text| text.trim_end_matches('.')), target)
        }
        Command::Explain { spelling } => output::result(explain(&spelling)?.trim_end()),
    }
}

fn read(file: &Path) -> Result<String> {
    let text = std::fs::read_to_string(file).into_diagnostic();
    text.wrap_err_with(|| format!("could not read {} as PTX text", file.display()))
}

/// A person sees each error in its source line. A program gets `FILE:LINE:COLUMN: error: ...`.
fn report(errors: Diagnostics<Error>) -> Report {
    if io::stderr().is_terminal() {
        return errors.into();
    }
    // Finding the nearest spellings is slow, and generated code repeats its mistakes.
    let mut helps = HashMap::new();
    let mut lines = String::new();
    for error in errors.all() {
        let (cause, place) = (error.cause(), error.span().map(ToString::to_string));
        let _ = writeln!(lines, "{}: error: {cause}", place.unwrap_or_default());
        let find = || cause.help().map(|help| format!("  help: {help}\n")).unwrap_or_default();
        match cause {
            Error::Spelling { opcode, .. } => lines += helps.entry(opcode).or_insert_with(find),
            _ => lines += &find(),
        }
    }
    output::note(lines.trim_end());
    let count = errors.all().len();
    miette!("{count} {}", if count == 1 { "error" } else { "errors" })
}

fn list(mnemonic: Option<&str>, target: Option<Target>) -> Result<()> {
    let found: Vec<String> = spellings(mnemonic, target).collect();
    match (mnemonic, target) {
        _ if !found.is_empty() => output::result(found.join("\n")),
        (Some(mnemonic), Some(target)) if spellings(Some(mnemonic), None).next().is_some() => {
            output::note(format_args!("{target} has no spelling of `{mnemonic}`"));
            Ok(())
        }
        (mnemonic, _) => {
            let mnemonic = mnemonic.unwrap_or_default();
            match nearest_spellings(mnemonic).first() {
                Some(nearest) => {
                    bail!("no spelling starts with `{mnemonic}`; the nearest is `{nearest}`")
                }
                None => bail!("no spelling starts with `{mnemonic}`"),
            }
        }
    }
}

fn explain(spelling: &str) -> Result<String> {
    let mut text = String::new();
    let name = spelling.split('.').next().unwrap_or(spelling);
    if let Some(special) = SpecialRegister::all().find(|special| special.name == name) {
        let lanes = if special.is_vector { ".v4" } else { "" };
        let _ = writeln!(text, "{name}: a read-only {lanes}{} register", special.ty);
        write_gate(&mut text, special.targets, special.version);
        return Ok(text);
    }
    let forms =
        Form::find(spelling).map_err(|error| match spellings(Some(spelling), None).count() {
            0 => Report::new(error),
            count => miette!(
                help = format!("`warptile ptx list {spelling}` prints the {count} that start so"),
                "`{spelling}` is only the start of a spelling"
            ),
        })?;
    for form in forms {
        let _ = writeln!(text, "{form};");
        form.parameters().iter().for_each(|parameter| write_parameter(&mut text, parameter));
        write_gate(&mut text, form.targets(), form.first_version());
        for target in form.targets().iter() {
            let usual = form.first_version().max(target.first_version());
            if let Some(later) = form.version_on(target).filter(|version| *version > usual) {
                let _ = writeln!(text, "  on {target}: PTX ISA {later}");
            }
        }
        let section = form.section();
        let _ = writeln!(text, "  section: {} {}\n", section.number, section.title);
    }
    Ok(text)
}

fn write_parameter(text: &mut String, parameter: &Parameter) {
    match parameter.kind() {
        ParameterKind::Pair(parts) | ParameterKind::Bracket(parts) => {
            parts.iter().for_each(|part| write_parameter(text, part));
        }
        _ => {
            let access = match parameter.access() {
                Access::Read => "",
                Access::Write => " (written)",
                Access::Update => " (read and written)",
            };
            let _ = writeln!(text, "  {}{access}: {}", parameter.name(), parameter.describe());
        }
    }
}

fn write_gate(text: &mut String, targets: TargetSet, version: IsaVersion) {
    let names: Vec<String> = targets.iter().map(|target| target.to_string()).collect();
    let earlier = if version == IsaVersion::OLDEST { " or earlier" } else { "" };
    let _ = writeln!(text, "  targets: {}", names.join(" "));
    let _ = writeln!(text, "  first version: PTX ISA {version}{earlier}");
}
