//! `ptx!`: checks a spelling against the table, and takes the result's type from it.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Lit, LitStr, Token, Type, parse_quote};
use warptile_ptx::{Access, Form, Parameter, ParameterKind, RegisterType, nearest_spellings};

use crate::shadowing::require_ours;
use crate::syntax::Runtime;

/// The call, as code that the rest of a kernel's rewriting can see into.
pub fn expand_in_place(runtime: &Runtime, mac: &syn::Macro) -> syn::Result<Expr> {
    let (span, is_ours) = (mac.path.span(), require_ours(runtime, mac));
    let call = expand_at(runtime, span, mac.tokens.clone())?;
    let block = quote_spanned!(span=> { #is_ours #call });
    Ok(parse_quote!((#block)))
}

pub fn expand(runtime: &Runtime, tokens: TokenStream) -> syn::Result<TokenStream> {
    expand_at(runtime, Span::call_site(), tokens)
}

fn expand_at(runtime: &Runtime, span: Span, tokens: TokenStream) -> syn::Result<TokenStream> {
    let parser = |input: ParseStream| {
        let opcode = match input.peek(LitStr) {
            true => Expr::Lit(input.parse()?),
            false => input.parse()?,
        };
        let mut inputs = Vec::new();
        let mut results = None;
        while !input.is_empty() {
            if input.parse::<Option<Token![=>]>>()?.is_some() {
                results = Some(input.parse::<Type>()?);
                break;
            }
            input.parse::<Token![,]>()?;
            if !input.is_empty() && !input.peek(Token![=>]) {
                inputs.push(input.parse::<Expr>()?);
            }
        }
        Ok((opcode, inputs, results))
    };
    let (opcode, inputs, results) = parser.parse2(tokens)?;
    let root = runtime.root();
    let from_table = match &opcode {
        Expr::Lit(ExprLit { lit: Lit::Str(spelling), .. }) => {
            result_type(&root, spelling, inputs.len())?
        }
        _ => quote!(()),
    };
    let results = results.map_or(from_table, ToTokens::into_token_stream);
    let inputs = inputs.iter().map(|operand| input(&root, operand));
    let call = runtime.call("instruction", span, quote!(&#opcode, [#(#inputs),*]));
    Ok(quote_spanned!(span=> ::core::convert::identity::<#results>(#call)))
}

/// Written out, an array may mix types, and a whole number may be of any size.
fn input(root: &TokenStream, operand: &Expr) -> TokenStream {
    let list = |parts: &Punctuated<Expr, Token![,]>| {
        let parts = parts.iter().map(|part| input(root, part));
        quote!(#root::thread::Input::from([#(#parts),*]))
    };
    match operand {
        Expr::Array(array) => list(&array.elems),
        Expr::Infer(_) => quote!(#root::thread::Input::SINK),
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) if number.suffix().is_empty() => {
            quote!(<#root::thread::Input as ::core::convert::From<u64>>::from(#number))
        }
        _ => quote_spanned!(operand.span()=> #root::thread::Input::from(#operand)),
    }
}

fn result_type(root: &TokenStream, spelling: &LitStr, inputs: usize) -> syn::Result<TokenStream> {
    let opcode = spelling.value();
    let list = |items: Vec<String>| format!("`{}`", items.join("` or `"));
    let forms = Form::find(&opcode).map_err(|error| {
        let message = match nearest_spellings(&opcode) {
            nearest if nearest.is_empty() => error.to_string(),
            nearest => format!("{error}; did you mean {}?", list(nearest)),
        };
        syn::Error::new(spelling.span(), message)
    })?;
    let is_result = |parameter: &Parameter| {
        parameter.access() == Access::Write || matches!(parameter.kind(), ParameterKind::Sink)
    };
    let fitting = (forms.iter().map(Form::parameters))
        .find(|parameters| parameters.iter().filter(|p| !is_result(p)).count() == inputs);
    let parameters = fitting.ok_or_else(|| {
        let forms = list(forms.iter().map(Form::to_string).collect());
        let message = format!(
            "`{opcode}` does not take {inputs} inputs: write {forms}, without the destinations"
        );
        syn::Error::new(spelling.span(), message)
    })?;
    // PTX has no register type for bf16, so only the spelling tells it from 16 bits.
    let gives_bf16 = opcode
        .split('.')
        .find(|word| word.contains(|c: char| c.is_ascii_digit()) && !opcode.starts_with(word))
        == Some("bf16");
    let results: Vec<Parameter> = parameters.into_iter().filter(is_result).collect();
    Ok(tuple(root, &results, gives_bf16))
}

fn tuple(root: &TokenStream, results: &[Parameter], gives_bf16: bool) -> TokenStream {
    let one = |register: RegisterType| {
        let element = match register.name() {
            "b128" => return quote!(#root::thread::B128),
            "b16" if gives_bf16 => quote!(#root::bf16),
            "f16" => quote!(#root::f16),
            "pred" => quote!(bool),
            "f16x2" => quote!(u32),
            name => Ident::new(&name.replace('b', "u").replace('s', "i"), Span::call_site())
                .into_token_stream(),
        };
        quote!(#root::Scalar<#element>)
    };
    let types: Vec<TokenStream> = (results.iter())
        .filter_map(|result| match result.kind() {
            ParameterKind::Scalar(register) => Some(one(register)),
            ParameterKind::Vector(register, length) => {
                let element = one(register);
                Some(quote!([#element; #length]))
            }
            ParameterKind::Pair(parts) => Some(tuple(root, parts, gives_bf16)),
            _ => None,
        })
        .collect();
    if let [only] = &types[..] { only.clone() } else { quote!((#(#types),*)) }
}
