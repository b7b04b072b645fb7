//! The second pass: which variables each construct must carry, and where each jump goes.
//!
//! A construct becomes an `Fn` closure, so rustc refuses any mutation that this pass misses.

mod walk;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Block, Expr, FnArg, Label, Lifetime, Pat};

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
}

pub struct Construct {
    pub kind: Kind,
    /// Whether its body becomes a closure, so that jumps to it go through the runtime.
    pub staged: bool,
    /// Whether a `break` or `return` targets it.
    pub is_broken_out_of: bool,
    pub carried: Vec<Carried>,
    span: Span,
    label: Option<Lifetime>,
    /// The variables in scope where it starts.
    visible: Vec<usize>,
    closure_depth: usize,
    /// The variables that it mentions, and whether it plainly writes each.
    mentions: BTreeMap<usize, bool>,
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
}

impl Survey {
    pub fn construct(&self, node: &Expr, kind: Kind) -> Option<usize> {
        self.by_node.get(&(std::ptr::from_ref(node), kind)).copied()
    }

    pub fn target(&self, jump: &Expr) -> Option<usize> {
        self.targets.get(&std::ptr::from_ref(jump)).copied()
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
    pass.errors.finish()?;
    Ok(pass.survey)
}

struct Variable {
    name: Ident,
    is_mut: bool,
    /// Whether it is known to hold a `&mut`.
    is_mut_ref: bool,
    closure_depth: usize,
}

#[derive(Default)]
struct Surveyor {
    survey: Survey,
    variables: Vec<Variable>,
    in_scope: Vec<usize>,
    open: Vec<usize>,
    closure_depth: usize,
    /// Each jump's place, target and the variables in scope there.
    jumps: Vec<(Span, usize, Vec<usize>)>,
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
                self.in_scope.push(self.variables.len());
                self.variables.push(Variable {
                    name: ident.clone(),
                    is_mut: mutability.is_some() && by_ref.is_none(),
                    is_mut_ref: holds_mut_ref || mutability.is_some() && by_ref.is_some(),
                    closure_depth: self.closure_depth,
                });
                subpat.iter().for_each(|(_, inner)| self.declare(inner, false));
            }
            _ => visit::visit_pat(&mut Names(self), pattern),
        }
    }

    fn lookup(&self, scope: &[usize], name: &Ident) -> Option<usize> {
        scope.iter().copied().rfind(|variable| self.variables[*variable].name == *name)
    }

    fn mention(&mut self, name: &Ident, writes: bool) -> Option<usize> {
        let variable = self.lookup(&self.in_scope, name)?;
        for construct in &self.open {
            *self.survey.constructs[*construct].mentions.entry(variable).or_default() |= writes;
        }
        Some(variable)
    }

    fn mention_tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Ident(name) => _ = self.mention(&name, false),
                TokenTree::Group(group) => self.mention_tokens(group.stream()),
                _ => {}
            }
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
        let outer = self.in_scope.len();
        inside(self);
        self.in_scope.truncate(outer);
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
            span,
            label: label.map(|label| label.name.clone()),
            visible: self.in_scope.clone(),
            closure_depth: self.closure_depth,
            mentions: BTreeMap::new(),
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
        self.jumps.push((span, target, self.in_scope.clone()));
    }

    /// Decides what each construct carries, outermost first: a jump hands over all that its target
    /// carries, so whatever it crosses must carry that too.
    fn settle(&mut self) {
        let mut carried: Vec<BTreeSet<usize>> = Vec::new();
        let mut sites = Vec::new();
        for construct in &self.survey.constructs {
            let mut own = BTreeSet::new();
            if construct.staged && construct.kind != Kind::Kernel {
                own.extend(construct.mentions.iter().filter_map(|(id, writes)| {
                    let variable = &self.variables[*id];
                    // Merely reading a captured variable must not make the user's closure `FnMut`.
                    let may_change = *writes || variable.closure_depth == construct.closure_depth;
                    let is_mutable = variable.is_mut || variable.is_mut_ref;
                    (is_mutable && may_change && construct.visible.contains(id)).then_some(*id)
                }));
                own.extend(construct.exits.iter().flat_map(|target| &carried[*target]));
            }
            sites.push((construct.span, carried.len(), construct.visible.clone()));
            carried.push(own);
        }
        let mut shadowed = BTreeSet::new();
        for (span, construct, scope) in self.jumps.iter().chain(&sites) {
            for id in &carried[*construct] {
                let name = &self.variables[*id].name;
                if self.lookup(scope, name) != Some(*id) && shadowed.insert(*id) {
                    self.errors.add(*span, format!("this jump must hand over the outer `{name}`, which is shadowed here: rename one of the two"));
                }
            }
        }
        for (construct, ids) in self.survey.constructs.iter_mut().zip(carried) {
            let variables = ids.into_iter().map(|id| &self.variables[id]);
            construct.carried = variables
                .map(|variable| Carried { name: variable.name.clone(), reborrow: !variable.is_mut })
                .collect();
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
