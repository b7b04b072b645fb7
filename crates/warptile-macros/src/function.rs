//! Rewriting one function's body.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Block, Expr, ImplItem, Item, Signature, Stmt, TraitItem, parse_quote};

use crate::syntax::{Errors, Runtime, hidden, is_mut_ref};
use crate::{desugar, lower, shadowing, survey, user_macros};

/// What a function's `return` ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Kernel,
    Helper,
}

pub fn expand_helpers(runtime: &Runtime, mut item: Item) -> syn::Result<TokenStream> {
    let mut errors = Errors::default();
    let mut helper = |attrs: &mut Vec<Attribute>, signature: &Signature, body: &mut Block| {
        rewrite(runtime, Role::Helper, attrs, signature, body)
            .unwrap_or_else(|error| errors.push(error));
    };
    match &mut item {
        Item::Fn(function) => helper(&mut function.attrs, &function.sig, &mut function.block),
        Item::Impl(block) => {
            for item in &mut block.items {
                if let ImplItem::Fn(method) = item
                    && method.sig.constness.is_none()
                {
                    helper(&mut method.attrs, &method.sig, &mut method.block);
                }
            }
        }
        Item::Trait(block) => {
            for item in &mut block.items {
                if let TraitItem::Fn(method) = item
                    && let Some(body) = &mut method.default
                {
                    helper(&mut method.attrs, &method.sig, body);
                }
            }
        }
        Item::Macro(definition) if definition.mac.path.is_ident("macro_rules") => {
            user_macros::mark(runtime, definition)
        }
        _ => errors.add(
            item.span(),
            "`#[device]` goes on a function, an `impl`, a trait or a `macro_rules!`",
        ),
    }
    errors.finish()?;
    Ok(item.into_token_stream())
}

pub fn rewrite(
    runtime: &Runtime,
    role: Role,
    attrs: &mut Vec<Attribute>,
    signature: &Signature,
    block: &mut Block,
) -> syn::Result<()> {
    if let Some(span) =
        signature.asyncness.map(|word| word.span).or(signature.constness.map(|word| word.span))
    {
        return Err(syn::Error::new(span, "kernel code runs as a plain function: remove this"));
    }
    let source = source(runtime, block);
    shadowing::mark_local_macros(block)?;
    let mut params: Vec<_> = signature.inputs.iter().cloned().collect();
    let receiver = rename_mutable_self(&mut params, block);

    let mut body =
        Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block: block.clone() });
    desugar::run(runtime, &mut body)?;
    let survey = survey::run(role, &params, &body)?;
    lower::run(runtime, &survey, &signature.output, &mut body);

    let code = quote!({
        use #runtime::prelude::*;
        #runtime::enter(#source);
        #receiver
        #body
    });
    block.stmts = vec![Stmt::Expr(Expr::Verbatim(code), None)];
    // Threading variables through closures, and jumps through values, trips these.
    attrs.push(parse_quote!(#[allow(
        unused_assignments, unused_braces, unused_imports, unused_labels, unused_mut, unused_parens,
        unreachable_code, clippy::diverging_sub_expression, clippy::never_loop,
    )]));
    Ok(())
}

/// The body's text, so that a diagnostic can show it with no file on disk.
fn source(runtime: &Runtime, block: &Block) -> TokenStream {
    let span = block.brace_token.span.join().unwrap();
    let text =
        " ".repeat(span.column().saturating_sub(1)) + &span.source_text().unwrap_or_default();
    let (file, line) = (span.file(), span.line() as u32);
    quote!(&#runtime::Excerpt { file: #file, line: #line, text: #text })
}

/// No pattern can bind `self`, so a `self` that control flow must carry moves to a plain name.
fn rename_mutable_self(params: &mut [syn::FnArg], block: &mut Block) -> Option<TokenStream> {
    let param = params.first_mut()?;
    let syn::FnArg::Receiver(receiver) = param.clone() else { return None };
    let is_mut_ref = is_mut_ref(&receiver.ty);
    if !is_mut_ref && receiver.mutability.is_none() {
        return None;
    }
    let (name, this) = (hidden("self"), receiver.self_token);
    *param =
        if is_mut_ref { parse_quote!(#name: &mut Self) } else { parse_quote!(mut #name: Self) };
    RenameSelf.visit_block_mut(block);
    Some(quote!(let mut #name = #this;))
}

struct RenameSelf;

impl RenameSelf {
    fn renamed(this: &Ident) -> Ident {
        let name = hidden("self");
        Ident::new(&name.to_string(), name.span().located_at(this.span()))
    }

    fn tokens(tokens: TokenStream) -> TokenStream {
        let mut tokens = tokens.into_iter().peekable();
        std::iter::from_fn(|| {
            let token = tokens.next()?;
            let starts_path =
                matches!(tokens.peek(), Some(TokenTree::Punct(next)) if next.as_char() == ':');
            Some(match token {
                TokenTree::Ident(word) if word == "self" && !starts_path => {
                    Self::renamed(&word).into()
                }
                TokenTree::Group(group) => {
                    let mut renamed = Group::new(group.delimiter(), Self::tokens(group.stream()));
                    renamed.set_span(group.span());
                    renamed.into()
                }
                other => other,
            })
        })
        .collect()
    }
}

impl VisitMut for RenameSelf {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_path_mut(&mut self, expr: &mut syn::ExprPath) {
        if let Some(this) = expr.path.get_ident().filter(|word| *word == "self") {
            expr.path = Self::renamed(this).into();
        }
    }

    fn visit_macro_mut(&mut self, mac: &mut syn::Macro) {
        mac.tokens = Self::tokens(std::mem::take(&mut mac.tokens));
    }
}
