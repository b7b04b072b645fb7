//! Checks a module: its header, its declarations, and each instruction against the table.

mod call;
mod instruction;
mod operand;
mod scope;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::error::quoted;
use crate::syntax::{
    Declaration, Directive, Fault, Function, FunctionKind, Instruction, Statement,
};
use crate::table::{Gate, Row, TABLE, Words};
use crate::{Error, Form, IsaVersion, Parameter, RegisterType, Space, Target, TargetSet};
use instruction::Candidate;
use scope::{Role, Scopes, Symbol};

/// The architectures before `sm_75`, which ptxas no longer compiles for but still reads.
const OLD_TARGETS: &str = "10 11 12 13 20 21 30 32 35 37 50 52 53 60 61 62 70 72";
const TARGET_OPTIONS: [&str; 4] =
    ["debug", "texmode_unified", "texmode_independent", "map_f64_to_f32"];

#[derive(Default)]
struct Checker<'a> {
    /// Either is `None` when the header does not give it. Nothing is then refused on its account.
    target: Option<Target>,
    version: Option<IsaVersion>,
    has_wide_addresses: bool,
    scopes: Scopes<'a>,
    candidates: FxHashMap<&'a str, Result<Vec<Candidate>, Error>>,
    /// Forms of one row share their parameters, unless a modifier that shapes them differs.
    parameters: FxHashMap<(*const Row, Words), Rc<[Parameter]>>,
    faults: Vec<Fault<'a>>,
}

/// Every fault in the statements of the module whose text is `text`.
pub(crate) fn module<'a>(text: &'a str, statements: &'a [Statement<'a>]) -> Vec<Fault<'a>> {
    let mut checker = Checker::default();
    let mut code = statements.iter().filter(|s| !matches!(s, Statement::Comment { .. }));
    for name in [".version", ".target"] {
        if !matches!(code.next(), Some(Statement::Directive(first)) if first.name == name) {
            let problem = format!("the module does not start with `{name}` in its place");
            let remedy = "start with lines such as `.version 9.0` and `.target sm_90`";
            checker.faults.push(Fault::invalid(text, problem, remedy));
            break;
        }
    }
    checker.statements(statements, false);
    checker.faults
}

/// The form that a lone instruction has, given its registers and the other names that it uses.
pub(crate) fn lone<'a>(
    instruction: &'a Instruction<'a>,
    registers: &[(&'a str, RegisterType)],
    others: &[&'a str],
    selected: Option<(Target, IsaVersion)>,
) -> Result<Form, Error> {
    let (target, version) = selected.unzip();
    let mut checker = Checker { target, version, has_wide_addresses: true, ..Checker::default() };
    others.iter().for_each(|name| checker.scopes.declare(name, None, Symbol::Unknown));
    for &(name, ty) in registers {
        match checker.scopes.find(name) {
            None => checker.scopes.declare(name, None, Symbol::Register { ty, lanes: 1 }),
            Some(Symbol::Register { ty: first, .. }) if first == ty => {}
            Some(_) => return Err(Error::Duplicate { name: name.to_owned() }),
        }
    }
    let form = checker.instruction(instruction);
    match (checker.faults.into_iter().next(), form) {
        (None, Some(form)) => Ok(form),
        (fault, _) => Err(*fault.expect("an instruction has a form or a fault").error),
    }
}

impl<'a> Checker<'a> {
    fn report(&mut self, at: &'a str, error: Error) {
        self.faults.push(Fault::new(at, error));
    }

    fn invalid(&mut self, at: &'a str, problem: String, remedy: &'static str) {
        self.faults.push(Fault::invalid(at, problem, remedy));
    }

    fn admit(&self, what: &str, gate: Gate) -> Result<(), Error> {
        let gate = Gate { targets: self.target.map_or(TargetSet::ALL, |_| gate.targets), ..gate };
        let version = self.version.unwrap_or(IsaVersion::NEWEST);
        gate.admit(what, self.target.unwrap_or(Target::OLDEST), version)
    }

    fn declare(&mut self, name: &'a str, count: Option<u64>, symbol: Symbol<'a>) {
        let is_open = |symbol| match symbol {
            Symbol::Function(function) => function.body.is_none(),
            Symbol::Variable { is_extern, .. } => is_extern,
            _ => false,
        };
        let same_kind = |old| std::mem::discriminant(&old) == std::mem::discriminant(&symbol);
        match self.scopes.clash(name, count) {
            Some(old) if same_kind(old) && is_open(symbol) => {}
            Some(old) if !(same_kind(old) && is_open(old)) => {
                self.report(name, Error::Duplicate { name: quoted(name) });
            }
            _ => self.scopes.declare(name, count, symbol),
        }
    }

    fn statements(&mut self, statements: &'a [Statement<'a>], in_function: bool) {
        for statement in statements {
            if let Statement::Label(name) = statement {
                self.declare(name, None, Symbol::Label);
            }
        }
        for statement in statements {
            match statement {
                Statement::Instruction(instruction) => _ = self.instruction(instruction),
                Statement::Directive(directive) => self.directive(directive),
                Statement::Declaration(declaration) => {
                    self.declaration(declaration, Role::Declared)
                }
                Statement::Function(function) => self.function(function, in_function),
                Statement::Block(body) => {
                    let outer = self.scopes.enter();
                    self.statements(body, true);
                    self.scopes.leave(outer);
                }
                _ => {}
            }
        }
    }

    fn directive(&mut self, directive: &'a Directive<'a>) {
        let Directive { label, name, ref words, .. } = *directive;
        if name == ".loc" {
            return;
        }
        self.keyword(name);
        for word in words {
            match (name, *word) {
                (".version", _) if self.version.is_some() => {
                    self.invalid(name, "a second `.version`".to_owned(), "keep only the first");
                }
                (".version", _) => match word.parse() {
                    Ok(version) => self.version = Some(version),
                    Err(error) => self.report(word, error),
                },
                (".target", _) => self.select(word),
                (".address_size", "32" | "64") => self.has_wide_addresses = *word == "64",
                (".address_size", _) => {
                    self.invalid(word, format!("addresses of {word} bits"), "write 64");
                }
                (_, word) => self.listed(name, word),
            }
        }
        if let Some(label) = label {
            let is_branch = name == ".branchtargets";
            self.declare(
                label,
                None,
                if is_branch { Symbol::BranchTargets } else { Symbol::CallTargets },
            );
        }
    }

    /// Refuses a directive or a type that the target or the version lacks.
    fn keyword(&mut self, name: &'a str) {
        if let Some(Err(error)) = TABLE.directives.get(name).map(|gate| self.admit(name, *gate)) {
            self.report(name, error);
        }
    }

    fn listed(&mut self, directive: &str, name: &'a str) {
        match (directive, self.scopes.find(name)) {
            (_, None) => self.report(name, Error::Undeclared { name: quoted(name) }),
            (".branchtargets", Some(Symbol::Label)) => {}
            (".alias" | ".calltargets", Some(Symbol::Function(_))) => {}
            _ => {
                let problem = format!("`{directive}` cannot list `{}`", quoted(name));
                self.invalid(name, problem, "list labels for a branch, and functions otherwise");
            }
        }
    }

    fn select(&mut self, word: &'a str) {
        self.candidates.clear();
        let number = word.strip_prefix("sm_").or(word.strip_prefix("compute_"));
        match word.parse::<Target>() {
            Ok(target) => {
                self.target = Some(target);
                let (needed, selected) = (target.first_version(), self.version);
                if let Some(selected) = selected.filter(|selected| *selected < needed) {
                    self.report(
                        word,
                        Error::VersionTooOld { what: word.to_owned(), needed, selected },
                    );
                }
            }
            Err(_) if OLD_TARGETS.split(' ').any(|old| Some(old) == number) => {
                self.target = Some(Target::OLDEST);
            }
            Err(_) if TARGET_OPTIONS.contains(&word) => {}
            Err(error) => self.report(word, error),
        }
    }

    fn function(&mut self, function: &'a Function<'a>, in_function: bool) {
        if in_function && function.body.is_some() {
            let problem = format!("`{}` is defined inside a function", quoted(function.name));
            self.invalid(function.name, problem, "close the function before it with `}`");
        }
        self.declare(function.name, None, Symbol::Function(function));
        for attribute in &function.attributes {
            self.directive(attribute);
            let for_calls = attribute.name == ".noreturn" || attribute.name.starts_with(".abi");
            if attribute.name != ".pragma" && for_calls == (function.kind == FunctionKind::Entry) {
                let wanted = if for_calls { ".func" } else { ".entry" };
                let problem = format!("`{}` is only for a `{wanted}`", attribute.name);
                self.invalid(attribute.name, problem, "remove it");
            }
        }
        let outer = self.scopes.enter();
        function.results.iter().for_each(|result| self.declaration(result, Role::Result));
        function.parameters.iter().flatten().for_each(|input| self.declaration(input, Role::Input));
        self.statements(function.body.as_deref().unwrap_or_default(), true);
        self.scopes.leave(outer);
    }

    fn declaration(&mut self, declaration: &'a Declaration<'a>, role: Role) {
        let Declaration { text, is_extern, space, ty, lanes, alignment, .. } = *declaration;
        if let Some(alignment) = alignment.filter(|alignment| !alignment.is_power_of_two()) {
            self.invalid(text, format!("an alignment of {alignment}"), "use a power of two");
        }
        self.keyword(ty);
        let register = RegisterType::named(&ty[1..]);
        let is_handle = matches!(ty, ".texref" | ".samplerref" | ".surfref") && space.is_some();
        let is_valid = match register {
            Some(RegisterType::Pred) => space.is_none() && lanes == 1,
            _ => register.is_some() || is_handle,
        };
        if !is_valid {
            let problem = format!("`{}` is not a type for this declaration", quoted(ty));
            self.invalid(ty, problem, "use a `.b`, `.u`, `.s` or `.f` type, or `.reg .pred`");
        }
        for variable in &declaration.variables {
            let bytes = declaration.bytes(variable);
            let symbol = match (space, register) {
                _ if !is_valid => Symbol::Unknown,
                (None, Some(ty)) => Symbol::Register { ty, lanes },
                (Some(space), Some(_)) => Symbol::Variable { space, bytes, role, is_extern },
                (_, None) => Symbol::Handle,
            };
            if variable.name != "_" {
                self.declare(variable.name, variable.count, symbol);
            }
            let name = variable.name;
            let mut refuse = |problem: &str, remedy| {
                self.invalid(name, format!("`{}` {problem}", quoted(name)), remedy);
            };
            let capacity = variable.elements.map(|count| count.saturating_mul(lanes.into()));
            match &variable.initializer {
                _ if space.is_none() && variable.elements != Some(1) => {
                    refuse("is an array of registers", "declare numbered registers: `%r<4>`");
                }
                None if capacity.is_none() && !is_extern && role != Role::Input => {
                    refuse("has no length", "give it a length or values, or make it `.extern`");
                }
                None => {}
                Some(_) if is_extern || !matches!(space, Some(Space::Global | Space::Const)) => {
                    refuse("cannot have values", "define it in `.global` or `.const` memory");
                }
                Some(values) if !is_handle && capacity.is_some_and(|room| values.values > room) => {
                    refuse("has more values than room", "lengthen it, or leave its length open");
                }
                Some(values) => {
                    for name in &values.symbols {
                        if self.scopes.find(name).is_none() {
                            self.report(name, Error::Undeclared { name: quoted(name) });
                        }
                    }
                }
            }
        }
    }
}
