//! Ranges ahead of `fold`, `sum`, `product` and `for_each`, which are the device's if an end is a tile.

use quote::quote;
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, RangeLimits, parse_quote, parse_quote_spanned};

use crate::syntax::{ADAPTERS, Runtime, has_return, hidden, is_literal, method, peel};

const CONSUMERS: &[&str] = &["fold", "sum", "product", "for_each"];

/// What `call` becomes, if it consumes a range.
pub fn expand(runtime: &Runtime, call: &ExprMethodCall) -> Option<Expr> {
    if !CONSUMERS.iter().any(|name| call.method == name) {
        return None;
    }
    let receiver = dispatched(runtime, &call.receiver)?;
    match call.args.first().map(peel) {
        // As a loop, its body can change variables and store to outputs.
        Some(Expr::Closure(closure))
            if call.method == "for_each"
                && closure.inputs.len() == 1
                && closure.capture.is_none()
                && !has_return(&closure.body) =>
        {
            let (pattern, body) = (&closure.inputs[0], &closure.body);
            let [marker, item] = ["each", "item"].map(hidden);
            Some(parse_quote_spanned!(call.method.span()=>
                for #item in #marker(#receiver) { let #pattern = #item; #body }
            ))
        }
        _ => Some(ExprMethodCall { receiver: receiver.into(), ..call.clone() }.into()),
    }
}

/// The iterator of a `for` that was a `for_each`. Its type says who runs the loop.
pub fn of_for_each(iterator: &Expr) -> Option<&Expr> {
    let Expr::Call(call) = iterator else { return None };
    let is_marked = matches!(&*call.func, Expr::Path(to) if to.path.is_ident(&hidden("each")));
    call.args.first().filter(|_| is_marked)
}

/// `iterator`, with the range under its adapters as a call that dispatches on the types of its ends.
fn dispatched(runtime: &Runtime, iterator: &Expr) -> Option<Expr> {
    match peel(iterator) {
        Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. })
            if !is_literal(start) || !is_literal(end) =>
        {
            let is_closed = matches!(limits, RangeLimits::Closed(_));
            let name = if is_closed { "__inclusive" } else { "__exclusive" };
            let ends = runtime.call("Ends", limits.span(), quote!(#start, #end));
            let range = method(ends, name, limits.span(), quote!());
            Some(parse_quote!(#range))
        }
        Expr::MethodCall(call)
            if call.method == "map" || ADAPTERS.iter().any(|name| call.method == name) =>
        {
            let receiver = dispatched(runtime, &call.receiver)?.into();
            Some(ExprMethodCall { receiver, ..call.clone() }.into())
        }
        _ => None,
    }
}
