//! The standard macros with effects, which must not fire while a kernel is being specialised, and
//! `vec!`, whose items are kernel code.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Macro, Token, parse_quote, parse_quote_spanned};

use crate::shadowing::{known_name, require_ours};
use crate::syntax::{Runtime, hidden, method, peel};

/// Each macro that always panics, with its message when it is given none.
const PANICS: &[(&str, &str)] = &[
    ("panic", "explicit panic"),
    ("unreachable", "internal error: entered unreachable code"),
    ("todo", "not yet implemented"),
    ("unimplemented", "not implemented"),
];

const PRINTS: &[&str] = &["print", "println", "eprint", "eprintln", "dbg"];

pub fn diverges(mac: &Macro) -> bool {
    PANICS.iter().any(|(known, _)| *known == known_name(mac))
}

/// The call that fails the current path, if `mac` always panics.
pub fn failure(runtime: &Runtime, mac: &Macro) -> Option<TokenStream> {
    let name = known_name(mac);
    let (_, default) = PANICS.iter().find(|(known, _)| *known == name)?;
    let (check, text) =
        (require_ours(runtime, mac), message(default, &mac.tokens, name != "panic"));
    Some(runtime.call("fail", mac.path.span(), quote!({ #check #text })))
}

/// An expression for the message, as the standard macros word it.
fn message(default: &str, format: &TokenStream, keep_default: bool) -> TokenStream {
    match (format.is_empty(), keep_default) {
        (true, _) => quote!(::std::string::String::from(#default)),
        (false, true) => quote!(::std::format!("{}: {}", #default, ::std::format_args!(#format))),
        (false, false) => quote!(::std::format!(#format)),
    }
}

/// What an assertion, a print or a `vec!` becomes.
pub fn expand(runtime: &Runtime, mac: &Macro) -> syn::Result<Option<Expr>> {
    let name = known_name(mac);
    if name == "vec" {
        return Ok(open_list(mac));
    }
    if PRINTS.contains(&name.as_str()) {
        let check = runtime.call("host_only", mac.path.span(), quote!(#name));
        return Ok(Some(parse_quote!({ #check; #runtime::verbatim!(#mac) })));
    }
    let always = name.strip_prefix("debug_").unwrap_or(&name);
    let operator = match always {
        "assert" => None,
        "assert_eq" => Some(quote_spanned!(mac.path.span()=> ==)),
        "assert_ne" => Some(quote_spanned!(mac.path.span()=> !=)),
        _ => return Ok(None),
    };
    let check = assertion(runtime, mac, operator)?;
    Ok(Some(match always == name {
        true => parse_quote!(#check),
        false => parse_quote!(if ::std::cfg!(debug_assertions) #check),
    }))
}

fn assertion(
    runtime: &Runtime,
    mac: &Macro,
    operator: Option<TokenStream>,
) -> syn::Result<TokenStream> {
    let (condition, quoted, format) = mac.parse_body_with(|input: ParseStream| {
        let first: Expr = input.parse()?;
        let (mut condition, mut quoted) =
            (first.to_token_stream(), first.to_token_stream().to_string());
        if let Some(operator) = &operator {
            let second: Expr = input.parse::<Token![,]>().and_then(|_| input.parse())?;
            condition = quote!((#first) #operator (#second));
            quoted = format!("{quoted} {operator} {}", second.to_token_stream());
        }
        input.parse::<Option<Token![,]>>()?;
        Ok((condition, quoted, input.parse::<TokenStream>()?))
    })?;
    let text = message(&format!("assertion failed: {quoted}"), &format, operator.is_some());
    let (holds, span) = (hidden("holds"), mac.path.span());
    let check = if only_names_values(&format) {
        method(&holds, "__assert", span, quote!(|| #text))
    } else {
        // Whatever the message does, it does only on the path where the assertion fails.
        let fails = method(&holds, "__fails", span, quote!());
        quote_spanned!(span=> if #fails { ::std::panic!("{}", #text); })
    };
    let is_ours = require_ours(runtime, mac);
    Ok(quote!({ #is_ours let #holds = #condition; #check }))
}

/// Whether evaluating the arguments of a format can have no effect.
fn only_names_values(format: &TokenStream) -> bool {
    fn is_value(argument: &Expr) -> bool {
        match peel(argument) {
            Expr::Lit(_) | Expr::Path(_) => true,
            Expr::Field(field) => is_value(&field.base),
            Expr::Assign(named) => is_value(&named.right),
            _ => false,
        }
    }
    let arguments = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(format.clone());
    arguments.is_ok_and(|arguments| arguments.iter().all(is_value))
}

/// `vec![..]` as the call `__list(vec, [..])`, whose array the passes rewrite like any other code.
fn open_list(mac: &Macro) -> Option<Expr> {
    let (path, items, marker) = (&mac.path, &mac.tokens, hidden("list"));
    let array: Expr = syn::parse2(quote_spanned!(mac.delimiter.span().join()=> [#items])).ok()?;
    Some(parse_quote_spanned!(path.span()=> #marker(#path, #array)))
}

/// The macro call that [`open_list`] took apart. It calls the user's `vec!`, if there is one.
pub fn close_list(node: &Expr) -> Option<TokenStream> {
    let Expr::Call(call) = node else { return None };
    let is_list = matches!(&*call.func, Expr::Path(to) if to.path.is_ident(&hidden("list")));
    let (path, array) = (call.args.get(0).filter(|_| is_list)?, call.args.get(1)?);
    Some(quote_spanned!(path.span()=> #path! #array))
}
