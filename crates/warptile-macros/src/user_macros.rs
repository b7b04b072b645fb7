//! `#[device]` on a `macro_rules!`, whose expansions are then kernel code.
//!
//! An attribute runs before the macros in its function are expanded, so it cannot see into them. Each
//! rule is therefore made to expand to `device_expression!`, which rewrites what it is given.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::quote;
use syn::{Block, ItemMacro, parse_quote};

use crate::function::{self, Role};
use crate::syntax::{Runtime, has_return};

/// Wraps what follows each `=>` of the definition.
pub fn mark(runtime: &Runtime, definition: &mut ItemMacro) {
    let mut follows_arrow = false;
    let rules = std::mem::take(&mut definition.mac.tokens).into_iter().map(|token| {
        let is_arrow = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '>');
        match (std::mem::replace(&mut follows_arrow, is_arrow), token) {
            (true, TokenTree::Group(rule)) => {
                let mut code = Group::new(proc_macro2::Delimiter::Brace, rule.stream());
                code.set_span(rule.span());
                Group::new(rule.delimiter(), quote!(#runtime::device_expression!(#code))).into()
            }
            (_, other) => other,
        }
    });
    definition.mac.tokens = rules.collect();
}

pub fn expand(runtime: &Runtime, mut block: Block) -> syn::Result<TokenStream> {
    if has_return(&parse_quote!(#block)) {
        let message = "a `#[device]` macro cannot leave the function that calls it: \
                       let it give a `bool`, and `return` there";
        return Err(syn::Error::new(block.brace_token.span.join(), message));
    }
    let (mut attrs, signature) = (Vec::new(), parse_quote!(fn expansion() -> _));
    function::rewrite(runtime, Role::Helper, &mut attrs, &signature, &mut block)?;
    Ok(quote!(match () { #(#attrs)* () => #block }))
}
