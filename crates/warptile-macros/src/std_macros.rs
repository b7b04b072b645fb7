//! The standard macros with effects, which must not fire while a kernel is being specialised.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Macro, Token, parse_quote, parse_quote_spanned};

use crate::syntax::{Runtime, hidden, macro_name, method};

/// Each macro that always panics, with its message when it is given none.
const PANICS: &[(&str, &str)] = &[
    ("panic", "explicit panic"),
    ("unreachable", "internal error: entered unreachable code"),
    ("todo", "not yet implemented"),
    ("unimplemented", "not implemented"),
];

const PRINTS: &[&str] = &["print", "println", "eprint", "eprintln", "dbg"];

pub fn diverges(name: &str) -> bool {
    PANICS.iter().any(|(known, _)| *known == name)
}

/// The call that fails the current path, if `mac` always panics.
pub fn failure(runtime: &Runtime, mac: &Macro) -> Option<TokenStream> {
    let name = macro_name(mac);
    let (_, default) = PANICS.iter().find(|(known, _)| *known == name)?;
    let text = message(default, &mac.tokens, name != "panic");
    Some(runtime.call("fail", mac.path.span(), text))
}

/// An expression for the message, as the standard macros word it.
fn message(default: &str, format: &TokenStream, keep_default: bool) -> TokenStream {
    match (format.is_empty(), keep_default) {
        (true, _) => quote!(::std::string::String::from(#default)),
        (false, true) => quote!(::std::format!("{}: {}", #default, ::std::format_args!(#format))),
        (false, false) => quote!(::std::format!(#format)),
    }
}

/// What an assertion, a print or a list in `vec!` becomes.
pub fn expand(runtime: &Runtime, mac: &Macro) -> syn::Result<Option<Expr>> {
    let (name, span) = (macro_name(mac), mac.path.span());
    if name == "vec" {
        // As an array, its items are rewritten like any other code.
        let items = mac.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).ok();
        let list =
            |items| parse_quote_spanned!(span=> <[_]>::into_vec(::std::boxed::Box::new([#items])));
        return Ok(items.filter(|items| !items.is_empty()).map(list));
    }
    if PRINTS.contains(&name.as_str()) {
        let check = runtime.call("host_only", span, quote!(#name));
        return Ok(Some(parse_quote!({ #check; #runtime::verbatim!(#mac) })));
    }
    let always = name.strip_prefix("debug_").unwrap_or(&name);
    let operator = match always {
        "assert" => None,
        "assert_eq" => Some(quote_spanned!(span=> ==)),
        "assert_ne" => Some(quote_spanned!(span=> !=)),
        _ => return Ok(None),
    };
    let (condition, text) = mac.parse_body_with(|input: ParseStream| {
        let first: Expr = input.parse()?;
        let (mut condition, mut quoted) =
            (first.to_token_stream(), first.to_token_stream().to_string());
        if let Some(operator) = &operator {
            let second: Expr = input.parse::<Token![,]>().and_then(|_| input.parse())?;
            condition = quote!((#first) #operator (#second));
            quoted = format!("{quoted} {operator} {}", second.to_token_stream());
        }
        input.parse::<Option<Token![,]>>()?;
        Ok((
            condition,
            message(&format!("assertion failed: {quoted}"), &input.parse()?, operator.is_some()),
        ))
    })?;
    let holds = hidden("holds");
    let assertion = method(&holds, "__assert", span, quote!(|| #text));
    let check = quote!({ let #holds = #condition; #assertion });
    Ok(Some(match always == name {
        true => parse_quote!(#check),
        false => parse_quote!(if ::std::cfg!(debug_assertions) #check),
    }))
}
