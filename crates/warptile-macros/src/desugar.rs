//! The first pass: rewrites that need no knowledge of names.
//!
//! Afterwards the only control flow that can be the device's is `if`, `for` and `loop`, and the body
//! of every arm and closure is a block.

use std::collections::HashSet;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, ExprIf, Pat, Stmt, Type, parse_quote, parse_quote_spanned};

use crate::syntax::{
    Errors, Runtime, attributes_of, has_let, hidden, is_assignment, is_literal, method, peel,
    placed, skip_static_code, take_outer,
};
use crate::{cfg, iterators, matches, ptx, shadowing, std_macros};

const NUMBER_TYPES: &[&str] =
    &["i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f32", "f64"];

pub fn run(runtime: &Runtime, body: &mut Expr) -> syn::Result<()> {
    let mut pass = Desugar { runtime, uninitialised: HashSet::new(), errors: Errors::default() };
    pass.visit_expr_mut(body);
    pass.errors.finish()
}

/// In an arm of an `if`, turns a host value into a tile if the condition was one.
pub fn lifter() -> Ident {
    hidden("lift")
}

struct Desugar<'a> {
    runtime: &'a Runtime,
    /// Names declared with no value, whose type a later assignment may have to give.
    uninitialised: HashSet<Ident>,
    errors: Errors,
}

/// What an arm of an `if` ends with.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Tail {
    Jump,
    Literal,
    Other,
}

fn block_tail(block: &Block) -> Tail {
    match block.stmts.last() {
        Some(Stmt::Expr(expr, None)) => tail(expr),
        Some(Stmt::Expr(expr, Some(_))) if tail(expr) == Tail::Jump => Tail::Jump,
        Some(Stmt::Macro(stmt)) if std_macros::diverges(&stmt.mac) => Tail::Jump,
        _ => Tail::Other,
    }
}

fn tail(expr: &Expr) -> Tail {
    match peel(expr) {
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => Tail::Jump,
        Expr::Macro(expr) if std_macros::diverges(&expr.mac) => Tail::Jump,
        Expr::Block(expr) if expr.label.is_none() => block_tail(&expr.block),
        Expr::If(ExprIf { then_branch, else_branch: Some((_, otherwise)), .. }) => {
            let (first, second) = (block_tail(then_branch), tail(otherwise));
            if first < second { second } else { first }
        }
        expr if is_literal(expr) => Tail::Literal,
        _ => Tail::Other,
    }
}

/// Applies `wrap` to each literal that `block` may end with, and with `into_ifs`, to those that
/// the arms of a last `if` end with.
fn wrap_literals(block: &mut Block, into_ifs: bool, wrap: &dyn Fn(&Expr) -> Expr) {
    fn in_expr(expr: &mut Expr, into_ifs: bool, wrap: &dyn Fn(&Expr) -> Expr) {
        match expr {
            _ if is_literal(expr) => *expr = wrap(expr),
            Expr::Block(inner) if inner.label.is_none() => {
                wrap_literals(&mut inner.block, into_ifs, wrap)
            }
            Expr::If(ExprIf { then_branch, else_branch: Some((_, otherwise)), .. }) if into_ifs => {
                wrap_literals(then_branch, into_ifs, wrap);
                in_expr(otherwise, into_ifs, wrap);
            }
            _ => {}
        }
    }
    if let Some(Stmt::Expr(last, None)) = block.stmts.last_mut() {
        in_expr(last, into_ifs, wrap);
    }
}

fn lift(expr: &Expr, span: Span) -> Expr {
    let call = method(lifter(), "lift", span, expr.to_token_stream());
    parse_quote!(#call)
}

impl Desugar<'_> {
    /// A literal that becomes a tile if its neighbours are tiles.
    fn adapt(&self, literal: &Expr) -> Expr {
        Expr::Verbatim(self.runtime.call("literal", literal.span(), literal.to_token_stream()))
    }

    /// Rewrites that leave code which must itself be rewritten.
    fn expand(&mut self, expr: &Expr) -> Option<Expr> {
        match expr {
            Expr::While(syn::ExprWhile { label, while_token, cond, body, .. })
                if !has_let(cond) =>
            {
                Some(
                    parse_quote_spanned!(while_token.span=> #label loop { if (#cond) {} else { break; } #body }),
                )
            }
            // rustc ignores the invisible group around a macro's argument when it comes back from here.
            Expr::Group(syn::ExprGroup { expr, .. }) => {
                Some(parse_quote_spanned!(expr.span()=> (#expr)))
            }
            Expr::MethodCall(call) => iterators::expand(self.runtime, call),
            Expr::Match(matching) => matches::to_ifs(self.runtime, matching),
            Expr::Macro(call) => {
                let expanded = match shadowing::known_name(&call.mac).as_str() {
                    "ptx" => ptx::expand_in_place(self.runtime, &call.mac).map(Some),
                    _ => std_macros::expand(self.runtime, &call.mac),
                };
                let pruned = expanded.and_then(|mut expanded| {
                    expanded.iter_mut().try_for_each(cfg::prune).map(|()| expanded)
                });
                pruned.unwrap_or_else(|error| {
                    self.errors.push(error);
                    None
                })
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) if !has_let(expr) => {
                let (span, evaluated) = (op.span(), || lift(right, op.span()).into_token_stream());
                let (then, otherwise) = match op {
                    BinOp::And(_) => {
                        (evaluated(), self.runtime.call("literal", span, quote!(false)))
                    }
                    BinOp::Or(_) => (self.runtime.call("literal", span, quote!(true)), evaluated()),
                    _ => return None,
                };
                Some(parse_quote_spanned!(span=> (if (#left) { #then } else { #otherwise })))
            }
            _ => None,
        }
    }

    /// Lets `if c { x } else { 0 }` and `if c { 1 } else { 2 }` give tiles.
    fn adapt_arms(&self, expr: &mut Expr) {
        let ends_with = tail(expr);
        let Expr::If(ExprIf { cond, then_branch, else_branch: Some((_, otherwise)), .. }) = expr
        else {
            return;
        };
        let mut else_block: Block = parse_quote!({});
        else_block.stmts.push(Stmt::Expr(std::mem::replace(otherwise, Expr::PLACEHOLDER), None));
        for arm in [then_branch, &mut else_block] {
            match ends_with {
                Tail::Other => wrap_literals(arm, true, &|literal| self.adapt(literal)),
                Tail::Literal if !has_let(cond) => {
                    wrap_literals(arm, false, &|literal| lift(literal, literal.span()))
                }
                _ => {}
            }
        }
        if let Some(Stmt::Expr(arm, _)) = else_block.stmts.pop() {
            **otherwise = arm;
        }
    }

    /// Operators that Rust fixes the meaning of, as calls that dispatch on type.
    fn overload(&self, expr: &Expr) -> Option<TokenStream> {
        let runtime = self.runtime;
        match expr {
            // As for numbers, the right side comes first: its `if` may have to carry the left.
            Expr::Binary(syn::ExprBinary { left, op, right, .. })
                if is_assignment(op) && has_if(right) =>
            {
                let value = Ident::new("__operand", op.span());
                Some(quote_spanned!(op.span()=> match (#right,) { (#value,) => #left #op #value }))
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
                let (name, comparison) = match op {
                    BinOp::Eq(_) => ("__equate", quote!(Equal)),
                    BinOp::Ne(_) => ("__equate", quote!(NotEqual)),
                    BinOp::Lt(_) => ("__order", quote!(LessThan)),
                    BinOp::Le(_) => ("__order", quote!(LessThanOrEqual)),
                    BinOp::Gt(_) => ("__order", quote!(GreaterThan)),
                    BinOp::Ge(_) => ("__order", quote!(GreaterThanOrEqual)),
                    _ => return None,
                };
                let pair = runtime.call("Pair", left.span(), quote!(&(#left), &(#right)));
                Some(method(pair, name, op.span(), quote!(#runtime::Comparison::#comparison)))
            }
            // A literal takes its type from the cast, so it stays as it is.
            Expr::Cast(syn::ExprCast { expr, as_token, ty, .. })
                if is_number_type(ty) && !is_literal(expr) =>
            {
                let cast = runtime.call("Cast", expr.span(), expr.to_token_stream());
                let value = hidden("value");
                Some(method(cast, "__cast", as_token.span, quote!(|#value| #value as #ty)))
            }
            _ => None,
        }
    }

    fn adapt_operands(&self, expr: &mut Expr) {
        match expr {
            Expr::Array(array) if !array.elems.iter().all(is_literal) => {
                for element in array.elems.iter_mut().filter(|element| is_literal(element)) {
                    *element = self.adapt(element);
                }
            }
            Expr::Assign(assign) if is_literal(&assign.right) => {
                let untyped = match &*assign.left {
                    Expr::Path(place) => {
                        place.path.get_ident().is_some_and(|name| self.uninitialised.contains(name))
                    }
                    place => matches!(place, Expr::Infer(_)),
                };
                if !untyped {
                    *assign.right = self.adapt(&assign.right);
                }
            }
            _ => {}
        }
    }
}

/// Makes `expr` a block, so that the last pass has a place for statements ahead of it.
fn make_block(expr: &mut Expr) {
    if !matches!(expr, Expr::Block(block) if block.label.is_none()) {
        // As a statement, `if c { a } else { b } - 1` would end ahead of its operator.
        if !matches!(expr, Expr::If(_) | Expr::Match(_) | Expr::Block(_)) {
            let (attrs, paren_token) = (Vec::new(), syn::token::Paren(expr.span()));
            let inner = Box::new(std::mem::replace(expr, Expr::PLACEHOLDER));
            *expr = syn::ExprParen { attrs, paren_token, expr: inner }.into();
        }
        let braces = placed(quote!({}), expr.span());
        let mut block: syn::ExprBlock = parse_quote!(#braces);
        block.block.stmts.push(Stmt::Expr(std::mem::replace(expr, Expr::PLACEHOLDER), None));
        *expr = block.into();
    }
}

/// Moves the attributes of a statement that may be rewritten to a block around it.
fn hoist_attributes(expr: &mut Expr) {
    let is_rewritten = match expr {
        Expr::Block(block) => block.label.is_some(),
        Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) | Expr::Macro(_) => true,
        Expr::If(_) | Expr::Match(_) | Expr::ForLoop(_) | Expr::Loop(_) | Expr::While(_) => true,
        _ => false,
    };
    if let Some(own) = attributes_of(expr).filter(|own| is_rewritten && !own.is_empty()) {
        let attributes = take_outer(own);
        make_block(expr);
        attributes_of(expr).into_iter().for_each(|outer| outer.clone_from(&attributes));
    }
}

fn has_if(expr: &Expr) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_expr_if(&mut self, _: &ExprIf) {
            self.0 = true;
        }
    }
    let mut search = Search(false);
    search.visit_expr(expr);
    search.0
}

fn is_number_type(ty: &Type) -> bool {
    match ty {
        Type::Group(inner) => is_number_type(&inner.elem),
        Type::Path(ty) => NUMBER_TYPES.iter().any(|name| ty.path.is_ident(name)),
        _ => false,
    }
}

impl VisitMut for Desugar<'_> {
    skip_static_code!(mut);

    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::Local(syn::Local { pat: Pat::Ident(name), init: None, .. }) => {
                self.uninitialised.insert(name.ident.clone());
            }
            Stmt::Macro(call) => {
                let expr = Expr::Macro(syn::ExprMacro { attrs: Vec::new(), mac: call.mac.clone() });
                if let Some(expanded) = self.expand(&expr) {
                    let attrs = &call.attrs;
                    *stmt = Stmt::Expr(parse_quote!(#(#attrs)* { #expanded }), call.semi_token);
                }
            }
            Stmt::Expr(expr, _) => hoist_attributes(expr),
            _ => {}
        }
        visit_mut::visit_stmt_mut(self, stmt);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(expanded) = self.expand(expr) {
            *expr = expanded;
        }
        let always_jumps = matches!(expr, Expr::If(_)) && tail(expr) == Tail::Jump;
        self.adapt_arms(expr);
        self.adapt_operands(expr);
        visit_mut::visit_expr_mut(self, expr);
        match expr {
            Expr::Closure(closure) => make_block(&mut closure.body),
            Expr::If(ExprIf { else_branch: Some((_, arm)), .. }) => make_block(arm),
            Expr::Match(matching) => {
                matching.arms.iter_mut().for_each(|arm| make_block(&mut arm.body))
            }
            _ => {}
        }
        if let Some(call) = self.overload(expr) {
            *expr = parse_quote!(#call);
        } else if always_jumps {
            // Nothing else would say what type its arms give.
            let runtime = self.runtime;
            *expr = parse_quote!({ #runtime::unreached(#expr) });
        }
    }
}
