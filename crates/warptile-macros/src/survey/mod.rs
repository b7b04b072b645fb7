//! The second pass: which variables each construct must carry, and where each jump goes.
//!
//! A construct becomes an `Fn` closure, so rustc refuses any mutation that this pass misses.

mod elements;
mod owners;
mod sharing;
mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Block, Expr, FnArg, ItemMacro, Label, Lifetime, Pat, Stmt};

pub use self::elements::Subscript;
pub use self::owners::Owner;
use self::sharing::{Access, Statement, Use};
pub use self::sharing::{Check, OpaqueCall, Since};
use crate::function::Role;
use crate::syntax::{Errors, is_mut_ref, peel};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An `if`, which the condition's type gives to the host or the device.
    Branch,
    DeviceLoop,
    /// A loop that unrolls, as the target of `break`.
    HostLoop,
    /// One pass of such a loop, as the target of `continue`.
    HostPass,
    LabelledBlock,
    /// A function or closure, as the target of `return`.
    Function,
    Kernel,
}

/// A variable that a construct carries.
#[derive(Clone)]
pub struct Carried {
    pub name: Ident,
    /// Whether it is a `&mut` to lend, and not a value to move in and back out.
    pub reborrow: bool,
    /// The only elements that can change, if it is a list and they are known.
    pub elements: Option<Vec<Subscript>>,
}

/// What a construct does with one variable.
#[derive(Default)]
struct Mention {
    /// Whether it plainly writes it.
    writes: bool,
    /// Whether it uses it in a way that could change any part.
    is_whole: bool,
    /// Each index through which it could change a part, with the variables in that index.
    elements: Vec<(Subscript, Vec<usize>)>,
}

pub struct Construct {
    pub kind: Kind,
    /// Whether its body becomes a closure, so that jumps to it go through the runtime.
    pub staged: bool,
    /// Whether a `break` or `return` targets it.
    pub is_broken_out_of: bool,
    pub carried: Vec<Carried>,
    /// The function's own macros that it must define again. A macro sees the variables around its
    /// definition, and not the copies that a closure is given.
    pub macros: Vec<ItemMacro>,
    /// Whether a [`Check`] asks what has come to control the code since it started.
    pub notes_control: bool,
    span: Span,
    label: Option<Lifetime>,
    /// The variables in scope where it starts.
    visible: Vec<usize>,
    closure_depth: usize,
    mentions: BTreeMap<usize, Mention>,
    /// How many macros were defined ahead of it, and which of those it calls.
    earlier_macros: usize,
    called_macros: BTreeSet<usize>,
    /// The constructs around it that jumps inside it go to.
    exits: BTreeSet<usize>,
}

impl Construct {
    /// Whether anything leaves it early, other than its own `continue`.
    pub fn breaks(&self) -> bool {
        self.is_broken_out_of || !self.exits.is_empty()
    }
}

/// Expressions are known by address: the tree does not move between this pass and the next.
#[derive(Default)]
pub struct Survey {
    pub constructs: Vec<Construct>,
    by_node: HashMap<(*const Expr, Kind), usize>,
    targets: HashMap<*const Expr, usize>,
    checks: HashMap<*const Stmt, Vec<Check>>,
    opaque_calls: HashMap<*const Stmt, Vec<OpaqueCall>>,
    owners: HashMap<*const Pat, Vec<Owner>>,
    left_temporaries: HashSet<*const Expr>,
}

impl Survey {
    pub fn construct(&self, node: &Expr, kind: Kind) -> Option<usize> {
        self.by_node.get(&(std::ptr::from_ref(node), kind)).copied()
    }

    pub fn target(&self, jump: &Expr) -> Option<usize> {
        self.targets.get(&std::ptr::from_ref(jump)).copied()
    }

    pub fn checks(&self, statement: &Stmt) -> &[Check] {
        self.checks.get(&std::ptr::from_ref(statement)).map_or(&[], Vec::as_slice)
    }

    pub fn opaque_calls(&self, statement: &Stmt) -> &[OpaqueCall] {
        self.opaque_calls.get(&std::ptr::from_ref(statement)).map_or(&[], Vec::as_slice)
    }

    pub fn owners(&self, pattern: &Pat) -> &[Owner] {
        self.owners.get(&std::ptr::from_ref(pattern)).map_or(&[], Vec::as_slice)
    }

    /// Whether `value` is a scrutinee or an iterator that a staged jump leaves behind.
    pub fn is_left_behind(&self, value: &Expr) -> bool {
        self.left_temporaries.contains(&std::ptr::from_ref(value))
    }
}

pub fn run(role: Role, params: &[FnArg], body: &Expr) -> syn::Result<Survey> {
    let mut pass = Surveyor::default();
    for param in params {
        if let FnArg::Typed(param) = param {
            pass.declare(&param.pat, is_mut_ref(&param.ty));
        }
    }
    let kind = if role == Role::Kernel { Kind::Kernel } else { Kind::Function };
    pass.within(body, kind, Span::call_site(), None, |pass| pass.visit_expr(body));
    pass.settle();
    pass.settle_owners();
    pass.settle_uses();
    pass.errors.finish()?;
    Ok(pass.survey)
}

struct Variable {
    name: Ident,
    is_declared_mut: bool,
    is_by_ref: bool,
    /// Whether it is declared `mut`, or assigned to as if it were.
    is_mut: bool,
    /// Whether it is known to hold a `&mut`.
    is_mut_ref: bool,
    closure_depth: usize,
    last_mention: Option<usize>,
}

impl Variable {
    fn new(name: Ident, closure_depth: usize) -> Variable {
        let (is_declared_mut, is_by_ref, is_mut, is_mut_ref, last_mention) = Default::default();
        Variable {
            name,
            is_declared_mut,
            is_by_ref,
            is_mut,
            is_mut_ref,
            closure_depth,
            last_mention,
        }
    }
}

struct Jump {
    span: Span,
    target: usize,
    /// The variables in scope there.
    scope: Vec<usize>,
    time: usize,
}

/// A `macro_rules!` inside the function.
struct LocalMacro {
    definition: ItemMacro,
    /// The variables that its body names.
    variables: Vec<usize>,
}

/// `tokens`, and the contents of each group in them at any depth.
fn token_lists(tokens: TokenStream) -> Vec<Vec<TokenTree>> {
    let own = Vec::from_iter(tokens);
    let inner = own.iter().flat_map(|token| match token {
        TokenTree::Group(group) => token_lists(group.stream()),
        _ => Vec::new(),
    });
    [own.clone()].into_iter().chain(inner).collect()
}

fn as_ident(token: &TokenTree) -> Option<&Ident> {
    if let TokenTree::Ident(name) = token { Some(name) } else { None }
}

#[derive(Default)]
struct Surveyor {
    survey: Survey,
    variables: Vec<Variable>,
    in_scope: Vec<usize>,
    open: Vec<usize>,
    closure_depth: usize,
    /// Counts mentions, to tell which come after a jump.
    time: usize,
    jumps: Vec<Jump>,
    macros: Vec<LocalMacro>,
    macros_in_scope: Vec<usize>,
    /// The variables of each pattern, and the variable that stands for each temporary.
    patterns: Vec<(*const Pat, Range<usize>)>,
    temporaries: Vec<(*const Expr, usize)>,
    /// What their parents have said of expressions that are still to be visited.
    only_read: HashSet<*const Expr>,
    accesses: HashMap<*const Expr, Access>,
    statement: Option<Statement>,
    uses: Vec<Use>,
    /// The uses that have been noted in this block, since its last jump.
    checked: HashSet<(Option<usize>, String, u8)>,
    /// Each `?`, and the constructs between it and its function.
    tries: Vec<(Span, Vec<usize>)>,
    errors: Errors,
}

impl Surveyor {
    /// Brings a pattern's names into scope. `holds_mut_ref` speaks of the pattern as a whole.
    fn declare(&mut self, pattern: &Pat, holds_mut_ref: bool) {
        struct Names<'a>(&'a mut Surveyor);
        impl Visit<'_> for Names<'_> {
            fn visit_pat_ident(&mut self, name: &syn::PatIdent) {
                self.0.declare(&Pat::Ident(name.clone()), false);
            }
        }
        match pattern {
            Pat::Type(typed) => self.declare(&typed.pat, holds_mut_ref || is_mut_ref(&typed.ty)),
            Pat::Ident(syn::PatIdent { by_ref, mutability, ident, subpat, .. }) => {
                let is_mut = mutability.is_some() && by_ref.is_none();
                self.bring_into_scope(Variable {
                    is_declared_mut: is_mut,
                    is_by_ref: by_ref.is_some(),
                    is_mut,
                    is_mut_ref: holds_mut_ref || mutability.is_some() && by_ref.is_some(),
                    ..Variable::new(ident.clone(), self.closure_depth)
                });
                subpat.iter().for_each(|(_, inner)| self.declare(inner, false));
            }
            _ => visit::visit_pat(&mut Names(self), pattern),
        }
    }

    fn bring_into_scope(&mut self, variable: Variable) {
        self.in_scope.push(self.variables.len());
        self.variables.push(variable);
    }

    fn lookup(&self, scope: &[usize], name: &Ident) -> Option<usize> {
        scope.iter().copied().rfind(|variable| self.variables[*variable].name == *name)
    }

    fn mention(&mut self, name: &Ident, writes: bool) -> Option<usize> {
        let variable = self.lookup(&self.in_scope, name)?;
        self.each_mention(variable, |mention| mention.writes |= writes);
        Some(variable)
    }

    /// Has each open construct mention `variable`.
    fn each_mention(&mut self, variable: usize, note: impl Fn(&mut Mention)) {
        self.time += 1;
        self.variables[variable].last_mention = Some(self.time);
        for construct in &self.open {
            note(self.survey.constructs[*construct].mentions.entry(variable).or_default());
        }
    }

    /// Notes the arguments of a macro that is not understood.
    fn mention_tokens(&mut self, tokens: TokenStream) {
        for tokens in token_lists(tokens) {
            self.note_uses_in_tokens(&tokens);
            for name in tokens.iter().filter_map(as_ident) {
                if let Some(variable) = self.lookup(&self.in_scope, name) {
                    self.each_mention(variable, |mention| mention.is_whole = true);
                }
                self.call_macro(name, &mut Vec::new());
            }
        }
    }

    fn define_macro(&mut self, definition: &ItemMacro) {
        let tokens = token_lists(definition.mac.tokens.clone()).concat();
        let is_dollar =
            |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == '$');
        let names = tokens.windows(2).filter(|pair| !is_dollar(&pair[0])).map(|pair| &pair[1]);
        let variables = names.filter_map(|name| self.lookup(&self.in_scope, as_ident(name)?));
        let (definition, variables) = (definition.clone(), variables.collect());
        self.macros_in_scope.push(self.macros.len());
        self.macros.push(LocalMacro { definition, variables });
    }

    /// Mentions what the function's own macro of this name does, unless it is one of `callers`.
    fn call_macro(&mut self, name: &Ident, callers: &mut Vec<usize>) {
        let is_named = |id: &usize| self.macros[*id].definition.ident == Some(name.unraw());
        let id = self.macros_in_scope.iter().copied().rfind(is_named);
        let Some(id) = id.filter(|id| !callers.contains(id)) else { return };
        callers.push(id);
        for variable in self.macros[id].variables.clone() {
            self.each_mention(variable, |mention| mention.is_whole = true);
        }
        for construct in &self.open {
            let construct = &mut self.survey.constructs[*construct];
            construct.called_macros.extend((id < construct.earlier_macros).then_some(id));
        }
        for tokens in token_lists(self.macros[id].definition.mac.tokens.clone()) {
            self.note_uses_in_tokens(&tokens);
            tokens.iter().filter_map(as_ident).for_each(|name| self.call_macro(name, callers));
        }
    }

    /// Notes a write to `place`, or with `through`, to something inside it.
    fn write(&mut self, place: &Expr, through: bool) {
        match peel(place) {
            Expr::Path(path) => {
                let Some(variable) =
                    path.path.get_ident().and_then(|name| self.mention(name, true))
                else {
                    return;
                };
                // Without `mut`, a write through a name shows that it is a `&mut`. A write to the
                // name itself is a mistake, and moving the value back out has rustc say so.
                let variable = &mut self.variables[variable];
                if through { variable.is_mut_ref = true } else { variable.is_mut = true }
            }
            Expr::Field(field) => self.write(&field.base, true),
            Expr::Index(index) => self.write(&index.expr, true),
            Expr::Unary(deref) => self.write(&deref.expr, true),
            Expr::Tuple(places) => places.elems.iter().for_each(|place| self.write(place, through)),
            Expr::Array(places) => places.elems.iter().for_each(|place| self.write(place, through)),
            _ => {}
        }
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let (variables, macros) = (self.in_scope.len(), self.macros_in_scope.len());
        inside(self);
        self.in_scope.truncate(variables);
        self.macros_in_scope.truncate(macros);
    }

    fn within(
        &mut self,
        node: &Expr,
        kind: Kind,
        span: Span,
        label: Option<&Label>,
        inside: impl FnOnce(&mut Self),
    ) {
        let id = self.survey.constructs.len();
        self.survey.by_node.insert((std::ptr::from_ref(node), kind), id);
        self.survey.constructs.push(Construct {
            kind,
            staged: matches!(kind, Kind::Branch | Kind::DeviceLoop),
            is_broken_out_of: false,
            carried: Vec::new(),
            macros: Vec::new(),
            notes_control: false,
            span,
            label: label.map(|label| label.name.clone()),
            visible: self.in_scope.clone(),
            closure_depth: self.closure_depth,
            mentions: BTreeMap::new(),
            earlier_macros: self.macros.len(),
            called_macros: BTreeSet::new(),
            exits: BTreeSet::new(),
        });
        self.open.push(id);
        self.scoped(inside);
        self.open.pop();
        // No native jump can leave a closure.
        if self.survey.constructs[id].staged {
            for target in self.survey.constructs[id].exits.clone() {
                self.survey.constructs[target].staged = true;
            }
        }
    }

    fn host_loop(
        &mut self,
        node: &Expr,
        span: Span,
        label: Option<&Label>,
        head: impl FnOnce(&mut Self),
        body: &Block,
    ) {
        self.within(node, Kind::HostLoop, span, label, |pass| {
            head(pass);
            pass.within(node, Kind::HostPass, span, label, |pass| pass.visit_block(body));
        });
    }

    /// The open constructs, from the innermost out to the current function.
    fn enclosing(&self) -> Vec<usize> {
        let is_function =
            |id: &usize| matches!(self.survey.constructs[*id].kind, Kind::Function | Kind::Kernel);
        let function = self.open.iter().rposition(is_function).unwrap_or(0);
        self.open[function..].iter().rev().copied().collect()
    }

    fn jump(&mut self, node: &Expr, span: Span, label: Option<&Lifetime>, kinds: &[Kind]) {
        let enclosing = self.enclosing();
        let constructs = &mut self.survey.constructs;
        let Some(depth) = enclosing.iter().position(|id| {
            let construct = &constructs[*id];
            let named = label.map_or(construct.kind != Kind::LabelledBlock, |label| {
                construct.label.as_ref() == Some(label)
            });
            named && kinds.contains(&construct.kind)
        }) else {
            return;
        };
        let target = enclosing[depth];
        constructs[target].is_broken_out_of |= !matches!(node, Expr::Continue(_));
        for crossed in &enclosing[..depth] {
            constructs[*crossed].exits.insert(target);
        }
        self.survey.targets.insert(std::ptr::from_ref(node), target);
        self.jumps.push(Jump { span, target, scope: self.in_scope.clone(), time: self.time });
    }

    /// Decides what each construct carries, outermost first: a jump hands over all that its target
    /// carries, so whatever it crosses must carry that too.
    fn settle(&mut self) {
        let mut carried: Vec<BTreeSet<usize>> = Vec::new();
        let mut sites = Vec::new();
        for construct in &self.survey.constructs {
            let mut own = BTreeSet::new();
            if construct.staged && construct.kind != Kind::Kernel {
                own.extend(construct.mentions.iter().filter_map(|(id, mention)| {
                    let variable = &self.variables[*id];
                    // Merely reading a captured variable must not make the user's closure `FnMut`.
                    let may_change =
                        mention.writes || variable.closure_depth == construct.closure_depth;
                    let is_mutable = variable.is_mut || variable.is_mut_ref;
                    (is_mutable && may_change && construct.visible.contains(id)).then_some(*id)
                }));
                own.extend(construct.exits.iter().flat_map(|target| &carried[*target]));
            }
            sites.push((construct.span, carried.len(), &construct.visible));
            carried.push(own);
        }
        let mut shadowed = BTreeSet::new();
        let jumps = self.jumps.iter().map(|jump| (jump.span, jump.target, &jump.scope));
        for (span, construct, scope) in jumps.chain(sites) {
            for id in &carried[construct] {
                let name = &self.variables[*id].name;
                if self.lookup(scope, name) != Some(*id) && shadowed.insert(*id) {
                    self.errors.add(span, format!("this jump must hand over the outer `{name}`, which is shadowed here: rename one of the two"));
                }
            }
        }
        for (number, ids) in carried.into_iter().enumerate() {
            let construct = &self.survey.constructs[number];
            let macros = construct.called_macros.iter().map(|id| &self.macros[*id]);
            let macros = Vec::from_iter(macros.filter(|_| !ids.is_empty()));
            for id in macros.iter().flat_map(|called| &called.variables) {
                let name = &self.variables[*id].name;
                if self.lookup(&construct.visible, name) != Some(*id) && shadowed.insert(*id) {
                    self.errors.add(construct.span, format!("a macro in here names the outer `{name}`, which is shadowed: rename one of the two"));
                }
            }
            let macros = macros.into_iter().map(|called| called.definition.clone()).collect();
            let carried = ids.into_iter().map(|id| Carried {
                name: self.variables[id].name.clone(),
                reborrow: !self.variables[id].is_mut,
                elements: self.elements(construct, id),
            });
            let (carried, construct) = (carried.collect(), &mut self.survey.constructs[number]);
            (construct.carried, construct.macros) = (carried, macros);
        }
        for (span, crossed) in &self.tries {
            if crossed.iter().any(|id| self.survey.constructs[*id].staged) {
                self.errors.add(
                    *span,
                    "`?` cannot be in an `if`, a loop or a function that returns from one: use `let .. else`",
                );
            }
        }
    }
}
