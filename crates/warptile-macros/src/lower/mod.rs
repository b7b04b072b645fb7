//! The third pass: control flow as calls that take closures.
//!
//! A construct's carried variables move into its closure as a list and come back with the result.
//! That result is an `Err` when the path has jumped away or failed, and whatever is around it then
//! ends as well.

mod checks;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Lifetime, RangeLimits, ReturnType, Stmt};

use self::checks::control_name;
use crate::desugar::lifter;
use crate::survey::{Carried, Construct, Kind, Survey};
use crate::syntax::{Runtime, chosen_index_type, hidden, method, peel, placed, skip_static_code};
use crate::{iterators, std_macros};

pub fn run(runtime: &Runtime, survey: &Survey, output: &ReturnType, body: &mut Expr) {
    let returns_unit = matches!(output, ReturnType::Default);
    Lower { runtime, survey, ending: Ending::NoValue }.function(body, returns_unit);
}

/// How code at some place stops when its path has gone.
#[derive(Clone, Copy)]
enum Ending {
    /// It leaves the closure of the nearest construct.
    Region,
    /// It returns from a function with no result.
    Return,
    /// It cannot: its function owes a value that no path gives.
    NoValue,
}

struct Lower<'a> {
    runtime: &'a Runtime,
    survey: &'a Survey,
    ending: Ending,
}

fn region_label() -> Lifetime {
    Lifetime::new("'__region", Span::mixed_site())
}

fn scope_name(construct: usize) -> Ident {
    hidden(&format!("scope{construct}"))
}

/// The variable that says which elements of its carried variable `number` a construct can change.
fn elements_name(construct: usize, number: usize) -> Ident {
    hidden(&format!("elements{construct}_{number}"))
}

/// A variable's name as the user wrote it.
fn written_name(variable: &Carried) -> String {
    if variable.name == hidden("self") { "self".to_owned() } else { variable.name.to_string() }
}

/// The range of a device loop, with its adapters, as the runtime's type.
fn device_iterator(runtime: &Runtime, iterator: &Expr) -> TokenStream {
    match peel(iterator) {
        Expr::Range(syn::ExprRange { start, limits, end, .. }) => {
            let inclusive = matches!(limits, RangeLimits::Closed(_));
            runtime.call("range", limits.span(), quote!(#start, #end, #inclusive))
        }
        Expr::MethodCall(call)
            if let (Some(ty), Expr::Range(range)) =
                (chosen_index_type(call), peel(&call.receiver)) =>
        {
            let syn::ExprRange { start, limits, end, .. } = range;
            let inclusive = matches!(limits, RangeLimits::Closed(_));
            let made = runtime.call("range_in", ty.span(), quote!(#start, #end, #inclusive));
            let root = runtime.root();
            quote!(::core::convert::identity::<#root::Range<#ty>>(#made))
        }
        Expr::MethodCall(syn::ExprMethodCall { receiver, method: name, args, .. }) => {
            let receiver = device_iterator(runtime, receiver);
            method(receiver, &name.to_string(), name.span(), args.to_token_stream())
        }
        other => other.into_token_stream(),
    }
}

impl Lower<'_> {
    fn staged(&self, node: &Expr, kind: Kind) -> Option<usize> {
        self.survey.construct(node, kind).filter(|id| self.survey.constructs[*id].staged)
    }

    fn with_ending<R>(&mut self, ending: Ending, inside: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(&mut self.ending, ending);
        let result = inside(self);
        self.ending = outer;
        result
    }

    /// Runs `inside` as the body of `construct`, which is a closure if it is given.
    fn inside(&mut self, construct: Option<usize>, inside: impl FnOnce(&mut Self)) {
        self.with_ending(construct.map_or(self.ending, |_| Ending::Region), inside);
    }

    /// Evaluates `gone`, which tells the runtime why, and stops.
    fn stop(&self, gone: impl ToTokens, span: Span) -> TokenStream {
        let label = region_label();
        match self.ending {
            Ending::Region => quote!((break #label ::core::result::Result::Err(#gone))),
            Ending::Return => quote!({ let _ = #gone; return; }),
            Ending::NoValue => self.runtime.call("never_returns", span, gone.into_token_stream()),
        }
    }

    /// The carried variables of `construct`, nested in `node`, with `each` for each name and value.
    fn list(
        &self,
        construct: usize,
        node: &str,
        each: impl Fn(TokenStream, &Carried) -> TokenStream,
    ) -> TokenStream {
        let (runtime, node) = (self.runtime, Ident::new(node, Span::call_site()));
        let carried = self.survey.constructs[construct].carried.iter().enumerate();
        carried.rfold(quote!(()), |rest, (number, variable)| {
            let part = match variable.elements {
                Some(_) => elements_name(construct, number).into_token_stream(),
                None => written_name(variable).into_token_stream(),
            };
            let fields = each(part, variable);
            quote!(#runtime::#node(#fields, #rest))
        })
    }

    fn closure(&self, construct: usize, params: TokenStream, body: impl ToTokens) -> TokenStream {
        let taken = self.list(construct, "Var", |_, Carried { name, .. }| quote!(_, mut #name));
        let returned =
            self.list(construct, "Var", |text, Carried { name, .. }| quote!(#text, #name));
        let (label, flow) = (region_label(), hidden("flow"));
        let macros = &self.survey.constructs[construct].macros;
        quote!(|#params #taken| {
            #(#[allow(unused_macros)] #macros)*
            let #flow = #label: { ::core::result::Result::Ok(#body) };
            (#flow, #returned)
        })
    }

    /// Calls the runtime through `call`, which is given the carried variables, and takes them back.
    fn drive(
        &self,
        construct: usize,
        span: Span,
        call: impl FnOnce(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let call = call(self.list(construct, "Var", |text, Carried { name, reborrow, .. }| {
            if *reborrow { quote!(#text, &mut *#name) } else { quote!(#text, #name) }
        }));
        let places =
            self.list(
                construct,
                "Var",
                |_, Carried { name, reborrow, .. }| {
                    if *reborrow { quote!(_, _) } else { quote!(_, #name) }
                },
            );
        let [flow, value, gone] = ["flow", "value", "gone"].map(hidden);
        let stop = self.stop(&gone, span);
        let (runtime, control) = (self.runtime, control_name(construct));
        let Construct { carried, notes_control, .. } = &self.survey.constructs[construct];
        let control = notes_control.then(|| quote!(let #control = #runtime::Control::now();));
        let elements = carried.iter().enumerate().filter_map(|(number, variable)| {
            let positions = variable.elements.as_ref()?.iter().map(|it| it.position(runtime));
            let (name, text) = (elements_name(construct, number), written_name(variable));
            Some(quote!(let #name = #runtime::Elements(#text, [#(#positions),*]);))
        });
        quote!({
            #control
            #(#elements)*
            let #flow;
            (#flow, #places) = #call;
            match #flow {
                ::core::result::Result::Ok(#value) => #value,
                ::core::result::Result::Err(#gone) => #stop,
            }
        })
    }

    /// `body`, as something that jumps can leave, if `construct` is given.
    fn once(&self, construct: Option<usize>, span: Span, body: impl ToTokens) -> TokenStream {
        let Some(construct) = construct else { return body.into_token_stream() };
        let scope = scope_name(construct);
        let body = self.closure(construct, quote!(#scope,), body);
        self.drive(construct, span, |state| self.runtime.call("once", span, quote!(#state, #body)))
    }

    fn function(&mut self, body: &mut Expr, returns_unit: bool) {
        let (construct, span) = (self.staged(body, Kind::Function), body.span());
        self.with_ending(if returns_unit { Ending::Return } else { Ending::NoValue }, |pass| {
            pass.inside(construct, |pass| pass.visit_expr_mut(body));
            if construct.is_some() {
                *body = Expr::Verbatim(pass.once(construct, span, &*body));
            }
        });
    }

    fn branch(&mut self, construct: usize, branch: &mut syn::ExprIf) -> TokenStream {
        self.visit_expr_mut(&mut branch.cond);
        self.inside(Some(construct), |pass| {
            pass.visit_block_mut(&mut branch.then_branch);
            branch.else_branch.iter_mut().for_each(|(_, arm)| pass.visit_expr_mut(arm));
        });
        let syn::ExprIf { if_token, cond, then_branch, else_branch, .. } = branch;
        let then = self.closure(construct, quote!(), then_branch);
        let otherwise = else_branch.as_ref().map_or(quote!(()), |(_, arm)| arm.to_token_stream());
        let otherwise = self.closure(construct, quote!(), otherwise);
        let (condition, lifter) = (hidden("condition"), lifter());
        let call = self.drive(construct, if_token.span, |state| {
            method(&condition, "__branch", if_token.span, quote!(#state, #then, #otherwise))
        });
        quote!({
            let #condition = #cond;
            let #lifter = #condition.__lifter();
            #call
        })
    }

    fn device_loop(&mut self, construct: usize, node: &mut Expr) -> Option<TokenStream> {
        let (runtime, scope) = (self.runtime, scope_name(construct));
        let breaks = self.survey.constructs[construct].breaks();
        match node {
            Expr::ForLoop(syn::ExprForLoop { for_token, pat, expr, body, .. }) => {
                self.visit_expr_mut(expr);
                self.inside(Some(construct), |pass| pass.visit_block_mut(body));
                let ([range, counter], span) = (["range", "counter"].map(hidden), for_token.span);
                let each = iterators::of_for_each(expr);
                let iterator =
                    each.map_or_else(|| device_iterator(runtime, expr), Expr::to_token_stream);
                let params =
                    if each.is_some() { quote!(#counter,) } else { quote!(#scope, #counter,) };
                let body = self.closure(construct, params, quote!({ let #pat = #counter; #body }));
                let call = self.drive(construct, span, |state| match each {
                    Some(_) => method(&range, "__for_each", span, quote!(#state, #body)),
                    None => runtime.call("for_range", span, quote!(#range, #breaks, #state, #body)),
                });
                Some(quote!({ let #range = #iterator; #call }))
            }
            Expr::Loop(syn::ExprLoop { loop_token, body, .. }) => {
                self.inside(Some(construct), |pass| pass.visit_block_mut(body));
                let body = self.closure(construct, quote!(#scope,), body);
                let is_left = self.survey.constructs[construct].is_broken_out_of;
                let call = self.drive(construct, loop_token.span, |state| {
                    let function = if is_left { "repeat" } else { "forever" };
                    runtime.call(function, loop_token.span, quote!(#state, #body))
                });
                Some(if is_left { call } else { quote!({ match #call {} }) })
            }
            _ => None,
        }
    }

    fn host_loop(&mut self, node: &mut Expr) -> TokenStream {
        let [whole, each] = [Kind::HostLoop, Kind::HostPass].map(|kind| self.staged(node, kind));
        let span = node.span();
        let (owners, is_left_behind) = match &*node {
            Expr::ForLoop(it) => (self.owners_in(&it.pat), self.survey.is_left_behind(&it.expr)),
            Expr::While(it) => (self.owners_in_condition(&it.cond), false),
            _ => Default::default(),
        };
        if let Expr::ForLoop(syn::ExprForLoop { expr: head, body, .. })
        | Expr::While(syn::ExprWhile { cond: head, body, .. }) = node
        {
            self.inside(whole, |pass| {
                pass.visit_expr_mut(head);
                if is_left_behind {
                    let iterator = quote_spanned!(head.span()=> IntoIterator::into_iter(#head));
                    **head = Expr::Verbatim(pass.watched(quote!(::core::iter::#iterator)));
                }
                pass.inside(each, |pass| pass.visit_block_mut(body));
                body.stmts = vec![Stmt::Expr(Expr::Verbatim(pass.once(each, span, &*body)), None)];
                pass.adopt(&owners, body);
            });
        }
        self.once(whole, span, node)
    }

    /// Lowers a `match`, an `if let` or a `let` in a condition, which are all the host's.
    fn host_patterns(&mut self, node: &mut Expr) {
        let (owners, scrutinee) = match &*node {
            Expr::Match(it) => {
                (it.arms.iter().map(|arm| self.owners_in(&arm.pat)).collect(), Some(&it.expr))
            }
            Expr::If(it) => (vec![self.owners_in_condition(&it.cond)], None),
            Expr::Let(it) => (Vec::new(), Some(&it.expr)),
            _ => Default::default(),
        };
        let is_left_behind = scrutinee.is_some_and(|value| self.survey.is_left_behind(value));
        visit_mut::visit_expr_mut(self, node);
        if let Expr::Match(syn::ExprMatch { expr, .. }) | Expr::Let(syn::ExprLet { expr, .. }) =
            node
            && is_left_behind
        {
            let watched = self.watched(&expr);
            **expr = Expr::Verbatim(quote!(#watched.value));
        }
        let blocks = match node {
            Expr::Match(it) => {
                Vec::from_iter(it.arms.iter_mut().filter_map(|arm| match &mut *arm.body {
                    Expr::Block(body) => Some(&mut body.block),
                    _ => None,
                }))
            }
            Expr::If(it) => vec![&mut it.then_branch],
            _ => Vec::new(),
        };
        owners.iter().zip(blocks).for_each(|(owners, block)| self.adopt(owners, block));
    }

    fn jump(&mut self, target: usize, node: &Expr) -> TokenStream {
        let kind = self.survey.constructs[target].kind;
        let (value, span) = match node {
            Expr::Break(jump) => (jump.expr.as_ref(), jump.break_token.span),
            Expr::Return(jump) => (jump.expr.as_ref(), jump.return_token.span),
            _ => (None, node.span()),
        };
        let (value, result) =
            (value.map_or(quote!(()), ToTokens::to_token_stream), hidden("result"));
        let state = self.list(
            target,
            "VarRef",
            |text, Carried { name, .. }| quote_spanned!(span=> #text, &mut #name),
        );
        let again = kind == Kind::DeviceLoop && matches!(node, Expr::Continue(_));
        let scope = scope_name(target);
        let gone = match kind {
            Kind::Kernel => self.runtime.call("leave_kernel", span, value),
            _ if again => method(scope, "again", span, state),
            _ => {
                let leave = method(scope, "leave", span, quote!(#result, #state));
                quote!({ let #result = #value; #leave })
            }
        };
        self.stop(gone, span)
    }
}

impl VisitMut for Lower<'_> {
    skip_static_code!(mut);

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        self.checked_block(block);
    }

    fn visit_stmt_mut(&mut self, stmt: &mut Stmt) {
        if let Stmt::Macro(call) = stmt
            && let Some(failure) = std_macros::failure(self.runtime, &call.mac)
        {
            let (attrs, stop) = (&call.attrs, self.stop(failure, call.mac.path.span()));
            *stmt = Stmt::Expr(Expr::Verbatim(quote!(#(#attrs)* { #stop })), call.semi_token);
        } else {
            visit_mut::visit_stmt_mut(self, stmt);
        }
    }

    fn visit_expr_mut(&mut self, node: &mut Expr) {
        let [branch, device_loop, block] = [Kind::Branch, Kind::DeviceLoop, Kind::LabelledBlock]
            .map(|kind| self.staged(node, kind));
        let target = self.survey.target(node).filter(|id| self.survey.constructs[*id].staged);
        let lowered = match (&mut *node, branch.or(device_loop).or(block)) {
            (Expr::If(branch), Some(construct)) => Some(self.branch(construct, branch)),
            (Expr::Block(labelled), Some(construct)) => {
                self.inside(block, |pass| pass.visit_block_mut(&mut labelled.block));
                Some(self.once(Some(construct), labelled.label.span(), &labelled.block))
            }
            (_, Some(construct)) => self.device_loop(construct, node),
            (Expr::ForLoop(_) | Expr::While(_), None) => Some(self.host_loop(node)),
            (Expr::Match(_) | Expr::If(_) | Expr::Let(_), None) => {
                self.host_patterns(node);
                None
            }
            (Expr::Closure(closure), None) => {
                self.function(&mut closure.body, false);
                None
            }
            (Expr::Macro(call), None) => std_macros::failure(self.runtime, &call.mac)
                .map(|failure| self.stop(failure, call.mac.path.span())),
            _ => {
                visit_mut::visit_expr_mut(self, node);
                target
                    .map(|target| self.jump(target, node))
                    .or_else(|| std_macros::close_list(node))
            }
        };
        if let Some(tokens) = lowered {
            *node = Expr::Verbatim(placed(tokens, node.span()));
        }
    }
}
