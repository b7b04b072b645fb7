//! `match` on integers or `bool`, as a chain of `if`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprMatch, Lit, Pat, PatIdent, RangeLimits, parse_quote};

use crate::syntax::{Runtime, hidden, is_capitalised, placed};

/// The chain, if the patterns show that the scrutinee is an integer or a `bool`.
pub fn to_ifs(runtime: &Runtime, matching: &ExprMatch) -> Option<Expr> {
    let ExprMatch { match_token, expr, arms, .. } = matching;
    let (value, span) = (hidden("scrutinee"), match_token.span);
    let mut has_literal = false;
    let mut chain = None;
    for arm in arms.iter().rev() {
        let mut pattern =
            Pattern { value: &value, bindings: TokenStream::new(), has_literal: &mut has_literal };
        let test = pattern.test(&arm.pat)?;
        let (bindings, attrs, body) = (pattern.bindings, &arm.attrs, &arm.body);
        let body = if attrs.is_empty() { quote!(#body) } else { quote!(#(#attrs)* { #body }) };
        let guard = arm.guard.as_ref().map(|(_, guard)| quote!({ #bindings #guard }));
        let condition = match (test, guard) {
            (Some(test), Some(guard)) => Some(quote_spanned!(span=> #test && #guard)),
            // The patterns are exhaustive, so the last unguarded one takes whatever is left.
            (test, None) => test.filter(|_| chain.is_some()),
            (None, guard) => guard,
        };
        chain = match (condition, chain) {
            (None, _) => Some(quote!({ #bindings #body })),
            (Some(condition), Some(rest)) => {
                Some(quote_spanned!(span=> if (#condition) { #bindings #body } else #rest))
            }
            (Some(_), None) => None,
        };
    }
    let chain = chain.filter(|_| has_literal)?;
    // This copy is never run. It has rustc check that the patterns fit the type and cover it.
    let patterns = arms.iter().map(|arm| {
        let (pattern, guard) = (&arm.pat, arm.guard.as_ref().map(|_| quote!(if true)));
        let lints = arm.attrs.iter().filter(|attribute| attribute.path().is_ident("allow"));
        quote!(#(#lints)* #[allow(unused_variables)] #pattern #guard => {})
    });
    let probe = Ident::new("__probe", Span::mixed_site().located_at(expr.span()));
    let arms = placed(quote!({ #(#patterns)* }), matching.brace_token.span.join());
    let check = quote!(#runtime::check_patterns(&#value, |#probe| #match_token #probe #arms));
    let block = quote!({
        let #value = #expr;
        #runtime::verbatim!(#check);
        #chain
    });
    let block = placed(block, span);
    Some(parse_quote!(#block))
}

struct Pattern<'a> {
    value: &'a Ident,
    bindings: TokenStream,
    has_literal: &'a mut bool,
}

impl Pattern<'_> {
    /// `None` for a pattern that no integer has, and `Some(None)` for one that always matches.
    fn test(&mut self, pattern: &Pat) -> Option<Option<TokenStream>> {
        let (value, span) = (self.value, pattern.span());
        let equals = || Some(Some(quote_spanned!(span=> (#value == #pattern))));
        match pattern {
            Pat::Wild(_) => Some(None),
            Pat::Paren(inner) => self.test(&inner.pat),
            Pat::Lit(literal)
                if matches!(literal.lit, Lit::Int(_) | Lit::Bool(_) | Lit::Byte(_)) =>
            {
                *self.has_literal = true;
                equals()
            }
            Pat::Path(_) => equals(),
            Pat::Ident(PatIdent { ident, subpat: None, .. }) if is_capitalised(ident) => equals(),
            Pat::Ident(PatIdent { by_ref: None, mutability, ident, subpat, .. }) => {
                // A lower-case constant would make this pattern refutable, which rustc refuses.
                self.bindings
                    .extend(quote!(#[allow(unused_variables)] let #mutability #ident = #value;));
                subpat.as_ref().map_or(Some(None), |(_, inner)| self.test(inner))
            }
            Pat::Range(range) => {
                let mut bounds = range.start.iter().chain(&range.end);
                if bounds.any(|bound| matches!(&**bound, Expr::Lit(bound) if matches!(bound.lit, Lit::Char(_) | Lit::Float(_)))) {
                    return None;
                }
                *self.has_literal = true;
                let start =
                    range.start.as_ref().map(|start| quote_spanned!(span=> (#value >= #start)));
                let end = range.end.as_ref().map(|end| match range.limits {
                    RangeLimits::HalfOpen(_) => quote_spanned!(span=> (#value < #end)),
                    RangeLimits::Closed(_) => quote_spanned!(span=> (#value <= #end)),
                });
                Some(start.into_iter().chain(end).reduce(|a, b| quote_spanned!(span=> (#a & #b))))
            }
            Pat::Or(choices) => {
                let tests =
                    choices.cases.iter().map(|case| self.test(case)).collect::<Option<Vec<_>>>()?;
                let tests: Option<Vec<_>> = tests.into_iter().collect();
                Some(tests.and_then(|tests| {
                    tests.into_iter().reduce(|a, b| quote_spanned!(span=> (#a | #b)))
                }))
            }
            _ => None,
        }
    }
}
