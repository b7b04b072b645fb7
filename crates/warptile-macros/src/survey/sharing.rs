//! Where code may reach host state that can change behind a shared reference.
//!
//! A closure's `Fn + Sync` bound does not stop an atomic, a lock or a static from changing. So each
//! statement first shows the runtime the types of the places through which that could happen.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, Stmt, UnOp};

use super::{Kind, Surveyor};
use crate::syntax::{is_capitalised, peel};

/// The methods of the standard cells, atomics and locks that leave them as they are.
const READS: &[&str] =
    &["borrow", "get", "is_empty", "len", "load", "read", "try_read", "with", "with_borrow"];

/// How the names start of those that change them.
const CHANGES: &[&str] = &[
    "borrow_mut",
    "call_once",
    "compare_",
    "fetch_",
    "get_or_",
    "lock",
    "recv",
    "replace",
    "send",
    "set",
    "store",
    "swap",
    "take",
    "try_",
    "update",
    "with_borrow_mut",
    "write",
];

/// What an expression does with a place.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// It takes the value as a number, or goes on to a field.
    Operand,
    Read,
    /// It hands on a copy, or moves it.
    Pass,
    /// It hands on a reference, which could be used for anything.
    Lend,
    Change,
}

/// Since when a place has been reachable. Only control flow that began later matters.
#[derive(Clone, Copy)]
pub enum Since {
    KernelStart,
    /// The start of this construct.
    Construct(usize),
    /// The statement itself, unless the place turns out to hold a reference.
    Statement,
}

/// What a statement tells the runtime before it runs.
pub enum Check {
    /// It may change what is behind `place`.
    MayChange { place: Expr, since: Since },
    /// It reads a constant or a static. `is_passed` says that it does so by value.
    ReadsStatic { place: Expr, is_passed: bool },
    /// It reads a `static mut`.
    ReadsMutableStatic,
}

/// A statement that only calls a function, and lends it `place`. If the call records nothing and gives
/// nothing, all that it can have done is change host state.
pub struct OpaqueCall {
    pub place: Expr,
    pub since: Since,
}

/// The statement that is being surveyed, as things stood ahead of it.
#[derive(Clone)]
pub(super) struct Statement {
    pub node: *const Stmt,
    pub variables: usize,
    pub open: Vec<usize>,
}

/// A use of a variable, whose check depends on which constructs turn out to be staged.
pub(super) struct Use {
    statement: Statement,
    place: Expr,
    variable: usize,
    access: Access,
    is_opaque_call: bool,
}

/// The variable or static that `expr` is, or is a field of.
fn root(expr: &Expr) -> Option<&syn::ExprPath> {
    match peel(expr) {
        Expr::Path(path) => Some(path),
        Expr::Field(field) => root(&field.base),
        _ => None,
    }
}

/// What `expr` is reached through: a place with a [`root`], or whatever else comes first.
fn base(expr: &Expr, through_methods: bool) -> &Expr {
    match peel(expr) {
        Expr::Index(syn::ExprIndex { expr: inner, .. })
        | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. })
        | Expr::Reference(syn::ExprReference { expr: inner, .. }) => base(inner, through_methods),
        Expr::Field(field) if root(expr).is_none() => base(&field.base, through_methods),
        Expr::MethodCall(call) if through_methods => base(&call.receiver, true),
        other => other,
    }
}

fn is_upper_case(name: &Ident) -> bool {
    is_capitalised(name) && !name.to_string().contains(char::is_lowercase)
}

/// Whether `path`, which is no variable, may be a static. An item of a type is not.
fn may_be_static(path: &syn::ExprPath, access: Access) -> bool {
    let names = Vec::from_iter(path.path.segments.iter().map(|segment| &segment.ident));
    let Some((last, parents)) = names.split_last() else { return false };
    let is_receiver = matches!(access, Access::Read | Access::Change) && !is_capitalised(last);
    path.qself.is_none()
        && !parents.iter().any(|parent| is_capitalised(parent))
        && (is_upper_case(last) || is_receiver)
}

/// The places that `statement` lends, if it is only a call.
fn lent_places(statement: &Stmt) -> Vec<&Expr> {
    let Stmt::Expr(expr, _) = statement else { return Vec::new() };
    let (receiver, arguments) = match peel(expr) {
        Expr::MethodCall(call) => (Some(&*call.receiver), &call.args),
        Expr::Call(call) => (None, &call.args),
        _ => return Vec::new(),
    };
    let borrows = arguments.iter().filter(|it| matches!(peel(it), Expr::Reference(_)));
    receiver.into_iter().chain(borrows).map(|place| base(place, false)).collect()
}

impl Surveyor {
    /// Starts on `stmt`, and gives the statement that it is in.
    pub(super) fn enter_statement(&mut self, stmt: &Stmt) -> Option<Statement> {
        let (variables, open) = (self.variables.len(), self.open.clone());
        let statement = Statement { node: stmt, variables, open };
        for place in lent_places(stmt) {
            let Some(path) = root(place) else { continue };
            let place = place.clone();
            match path.path.get_ident().and_then(|name| self.lookup(&self.in_scope, name)) {
                Some(variable) => {
                    let (statement, access) = (statement.clone(), Access::Lend);
                    self.uses.push(Use {
                        statement,
                        place,
                        variable,
                        access,
                        is_opaque_call: true,
                    });
                }
                None if may_be_static(path, Access::Lend) => {
                    let opaque_calls = self.survey.opaque_calls.entry(statement.node).or_default();
                    opaque_calls.push(OpaqueCall { place, since: Since::KernelStart });
                }
                None => {}
            }
        }
        self.statement.replace(statement)
    }

    /// Notes how `node` accesses the places among its operands, and checks it if it is one itself.
    pub(super) fn note_accesses(&mut self, node: &Expr) {
        match node {
            Expr::MethodCall(call) => {
                let name = call.method.to_string();
                let access = match CHANGES.iter().any(|start| name.starts_with(start)) {
                    _ if READS.contains(&name.as_str()) => Access::Read,
                    true => Access::Change,
                    false => Access::Lend,
                };
                // In `cells.get(0).unwrap().set(1)`, the first method does not tell.
                self.note_access(base(&call.receiver, access == Access::Change), access);
                call.args.iter().for_each(|argument| self.note_access(argument, Access::Pass));
            }
            Expr::Call(call) => {
                let segments = root(&call.func).into_iter().flat_map(|to| &to.path.segments);
                let is_operator = segments.into_iter().any(|part| part.ident == "__private");
                for argument in &call.args {
                    match (is_operator, peel(argument)) {
                        (true, Expr::Reference(it)) => self.note_access(&it.expr, Access::Operand),
                        (true, _) => {}
                        (false, _) => self.note_access(argument, Access::Pass),
                    }
                }
            }
            Expr::Reference(borrow) => self.note_access(base(&borrow.expr, false), Access::Lend),
            Expr::Index(_) | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
                self.note_access(base(node, false), Access::Read)
            }
            Expr::Field(field) => self.note_access(&field.base, Access::Operand),
            // Naming a static is unsafe, or a raw borrow, only if it is a `static mut`.
            Expr::RawAddr(borrow) => self.note_mutable_static(&borrow.expr),
            Expr::Unsafe(unsafely) => {
                if let [Stmt::Expr(only, None)] = &unsafely.block.stmts[..] {
                    self.note_mutable_static(only);
                }
            }
            _ => {}
        }
        if let Some(access) = self.accesses.remove(&std::ptr::from_ref(node)) {
            self.note_use(node, access);
        }
    }

    /// The first word on a place stands, since it comes from the outermost expression.
    pub(super) fn note_access(&mut self, place: &Expr, access: Access) {
        self.accesses.entry(std::ptr::from_ref(peel(place))).or_insert(access);
    }

    fn note_mutable_static(&mut self, place: &Expr) {
        if root(base(place, true)).is_some_and(|path| may_be_static(path, Access::Pass)) {
            self.check(Check::ReadsMutableStatic);
        }
    }

    /// Notes each `name.method` in the arguments of a macro that is not understood.
    pub(super) fn note_uses_in_tokens(&mut self, tokens: &[TokenTree]) {
        for (at, window) in tokens.windows(3).enumerate() {
            let is_inner = |before: &TokenTree| matches!(before, TokenTree::Punct(sign) if ":.$".contains(sign.as_char()));
            if let [TokenTree::Ident(name), TokenTree::Punct(dot), TokenTree::Ident(method)] =
                window
                && dot.as_char() == '.'
                && !tokens[..at].last().is_some_and(is_inner)
                && (is_upper_case(name) || self.lookup(&self.in_scope, name).is_some())
            {
                let is_read = READS.iter().any(|read| method == read);
                let access = if is_read { Access::Read } else { Access::Lend };
                self.note_use(&syn::parse_quote!(#name), access);
            }
        }
    }

    fn note_use(&mut self, place: &Expr, access: Access) {
        let Some(statement) = self.statement.clone().filter(|_| access != Access::Operand) else {
            return;
        };
        let anywhere = || Check::MayChange { place: place.clone(), since: Since::KernelStart };
        let Some(path) = root(place) else {
            // A function with no arguments can only lend what is older than the kernel.
            if access == Access::Change && matches!(place, Expr::Call(it) if it.args.is_empty()) {
                self.check(anywhere());
            }
            return;
        };
        let variable = path.path.get_ident().and_then(|name| self.lookup(&self.in_scope, name));
        let text: TokenStream = place.to_token_stream();
        if !self.checked.insert((variable, text.to_string(), access as u8)) {
            return;
        }
        match variable {
            Some(variable) if variable < statement.variables && access != Access::Read => {
                let place = place.clone();
                self.uses.push(Use { statement, place, variable, access, is_opaque_call: false });
            }
            Some(_) => {}
            None if path.path.is_ident("self") && access == Access::Change => {
                self.check(anywhere())
            }
            None if path.path.is_ident("self") => {}
            None if may_be_static(path, access) => {
                let is_passed = access == Access::Pass;
                self.check(Check::ReadsStatic { place: place.clone(), is_passed });
                if access != Access::Read {
                    self.check(anywhere());
                }
            }
            None => {}
        }
    }

    fn check(&mut self, check: Check) {
        if let Some(statement) = &self.statement {
            self.survey.checks.entry(statement.node).or_default().push(check);
        }
    }

    pub(super) fn settle_uses(&mut self) {
        for Use { statement, place, variable, access, is_opaque_call } in
            std::mem::take(&mut self.uses)
        {
            let constructs = &mut self.survey.constructs;
            let crossed = statement.open.iter().copied().filter(|id| {
                constructs[*id].kind != Kind::Kernel && constructs[*id].visible.contains(&variable)
            });
            let crossed = Vec::from_iter(crossed);
            let declared_at = self.variables[variable].closure_depth;
            let is_captured = crossed.iter().any(|id| constructs[*id].closure_depth > declared_at);
            let is_field = matches!(place, Expr::Field(_));
            let since = match crossed.into_iter().find(|id| constructs[*id].staged) {
                _ if is_captured || is_field && access == Access::Change => Since::KernelStart,
                Some(id) => {
                    constructs[id].notes_control = true;
                    Since::Construct(id)
                }
                None if access == Access::Change => Since::Statement,
                None => continue,
            };
            if !is_opaque_call {
                let checks = self.survey.checks.entry(statement.node).or_default();
                checks.push(Check::MayChange { place, since });
            } else if !self.variables[variable].is_mut_ref {
                self.survey
                    .opaque_calls
                    .entry(statement.node)
                    .or_default()
                    .push(OpaqueCall { place, since });
            }
        }
    }
}
