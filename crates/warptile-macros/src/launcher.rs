//! `#[kernel]`: the typed launcher that takes a kernel's name.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Expr, FnArg, GenericParam, Generics, ItemFn, Pat, PatType, ReturnType, Type, TypeParamBound,
    WherePredicate, parse_quote,
};

use crate::function::{self, Role};
use crate::syntax::{Runtime, hidden, take_outer};

const HINTS: &[&str] =
    &["occupancy", "worker_warps", "cluster_size", THREADS, "cluster", "max_registers"];

/// The option that makes a kernel thread-level.
const THREADS: &str = "threads";

pub fn expand(runtime: &Runtime, hints: TokenStream, mut body: ItemFn) -> syn::Result<TokenStream> {
    let (names, hints): (Vec<Ident>, Vec<TokenStream>) = parse_hints(hints)?.into_iter().unzip();
    let is_thread_level = names.iter().any(|name| name == THREADS);
    if is_thread_level && body.sig.unsafety.is_none() {
        let message =
            "a thread-level kernel is an `unsafe fn`: nothing checks its accesses or its barriers";
        return Err(syn::Error::new(body.sig.fn_token.span, message));
    }
    if let ReturnType::Type(_, ty) = &body.sig.output {
        return Err(syn::Error::new(
            ty.span(),
            "a kernel returns nothing: store its results through a `&mut OutTile`",
        ));
    }
    let unsafety = body.sig.unsafety;
    let (root, name) = (runtime.root(), body.sig.ident.clone());
    let visibility = std::mem::replace(&mut body.vis, syn::Visibility::Inherited);
    let attrs = take_outer(&mut body.attrs);

    // Nearly every line of such a kernel is unsafe, so its contract speaks for the whole body.
    body.attrs.extend(is_thread_level.then(|| parse_quote!(#[allow(unsafe_op_in_unsafe_fn)])));

    let args = hidden("args");
    let (mut params, mut bindings, mut passed, mut closures) = (vec![], vec![], vec![], vec![]);
    for (position, input) in body.sig.inputs.iter_mut().enumerate() {
        let FnArg::Typed(PatType { pat, ty, .. }) = input else {
            return Err(syn::Error::new(
                input.span(),
                "a kernel is a free function: pass `self` as an ordinary parameter",
            ));
        };
        let param = match &**pat {
            Pat::Ident(named) => named.ident.clone(),
            _ => hidden(&format!("arg{position}")),
        };
        let pattern = pattern_of(runtime, pat);
        let (borrow, ty) = strip_reference(ty);
        if matches!(ty, Type::Slice(_)) {
            let message = "a kernel reads a tensor through `&View<T>`, and writes one through \
                           `&mut OutTile<T>`. For host values, take a `Vec` or an array";
            return Err(syn::Error::new_spanned(ty, message));
        }
        if is_closure(ty, &body.sig.generics) {
            let bound = matches!(ty, Type::ImplTrait(_)).then(|| quote!(+ 'static));
            params.push(quote!(mut #param: #ty #bound));
            closures.push(quote!(#args.closure(&#pattern, &#param)));
        } else {
            if let Type::ImplTrait(syn::TypeImplTrait { bounds, .. }) = ty {
                let generic = format_ident!("Arg{position}");
                body.sig.generics.params.push(parse_quote!(#generic: #bounds));
                *ty = parse_quote!(#generic);
            }
            params.push(quote!(#param: impl #root::Argument<#ty>));
            bindings.push(quote!(let mut #param = #args.bind::<#ty>(&#pattern, #param);));
        }
        passed.push(quote!(#borrow #param));
    }

    let mut generics = body.sig.generics.clone();
    generics.type_params_mut().for_each(|param| param.bounds.push(parse_quote!('static)));
    let where_clause = &generics.where_clause;
    let (declared, named): (Vec<_>, Vec<_>) = (generics.params.iter())
        .filter_map(|param| match param {
            GenericParam::Type(syn::TypeParam { ident, .. }) => {
                Some((quote!(#ident: ?Sized), ident))
            }
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
                Some((quote!(const #ident: #ty), ident))
            }
            GenericParam::Lifetime(_) => None,
        })
        .unzip();

    body.sig.ident = Ident::new("__body", name.span());
    function::rewrite(runtime, Role::Kernel, &mut body.attrs, &body.sig, &mut body.block)?;
    let text = name.unraw().to_string();
    let start = runtime.call("definition", name.span(), quote!(#text));
    let [definition, identity] = ["definition", "identity"].map(hidden);
    Ok(quote! {
        #(#attrs)*
        #[track_caller]
        #[allow(unused_mut, clippy::multiple_bound_locations, clippy::undocumented_unsafe_blocks)]
        #visibility #unsafety fn #name #generics(#(#params),*) -> #root::Launch #where_clause {
            #body
            fn __instance<#(#declared),*>() {}
            // A closure does not track its caller, so this names the kernel and not the launch.
            let #definition = || #start;
            let mut #args = #runtime::Arguments::new(#definition());
            #(#bindings)*
            let #identity = ::core::any::Any::type_id(&(__instance::<#(#named),*>, #(#closures),*));
            #args.finish(#identity, move || #unsafety { __body::<#(#named),*>(#(#passed),*) }) #(#hints)*
        }
    })
}

/// `name = value, ..`, as calls on the launch.
fn parse_hints(tokens: TokenStream) -> syn::Result<Vec<(Ident, TokenStream)>> {
    let mut calls = Vec::new();
    let parser = syn::meta::parser(|meta| {
        let Some(name) = meta.path.get_ident().filter(|name| HINTS.iter().any(|hint| name == hint))
        else {
            return Err(meta.error(format!("a kernel's options are {}", HINTS.join(", "))));
        };
        let value: Expr = meta.value()?.parse()?;
        calls.push((name.clone(), quote!(.#name(#value))));
        Ok(())
    });
    parser.parse2(tokens)?;
    Ok(calls)
}

/// The names in a parameter's pattern, for messages about its tensors.
fn pattern_of(runtime: &Runtime, pat: &Pat) -> TokenStream {
    let named = |name: String| quote!(#runtime::Pattern::Name(#name));
    let parts = match pat {
        Pat::Ident(binding) => return named(binding.ident.unraw().to_string()),
        Pat::Paren(syn::PatParen { pat, .. }) | Pat::Reference(syn::PatReference { pat, .. }) => {
            return pattern_of(runtime, pat);
        }
        Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => elems,
        _ => return named("_".to_owned()),
    };
    let is_rest = |part: &Pat| match part {
        Pat::Ident(syn::PatIdent { subpat: Some((_, inner)), .. }) => {
            matches!(**inner, Pat::Rest(_))
        }
        _ => matches!(part, Pat::Rest(_)),
    };
    let before = parts.iter().take_while(|part| !is_rest(part)).count();
    let mut parts = parts.iter().map(|part| pattern_of(runtime, part));
    let first = Vec::from_iter(parts.by_ref().take(before));
    let rest = parts.next().unwrap_or_else(|| named("_".to_owned()));
    quote!(#runtime::Pattern::Parts(&[#(#first),*], &#rest, &[#(#parts),*]))
}

/// The borrow that a parameter asks for, and the type under it.
fn strip_reference(ty: &mut Type) -> (TokenStream, &mut Type) {
    match ty {
        Type::Group(inner) => strip_reference(&mut inner.elem),
        Type::Reference(syn::TypeReference { mutability, elem, .. }) => {
            (quote!(&#mutability), elem)
        }
        _ => (quote!(), ty),
    }
}

/// Whether `ty` is known by an `Fn` bound. The launcher keeps that bound, so that rustc infers the
/// types of a closure's parameters.
fn is_closure(ty: &Type, generics: &Generics) -> bool {
    let is_fn = |bound: &TypeParamBound| {
        matches!(bound, TypeParamBound::Trait(bound) if bound.path.segments.last().is_some_and(|last| {
            matches!(last.arguments, syn::PathArguments::Parenthesized(_))
        }))
    };
    let is_named = |ty: &Type, name: &Ident| matches!(ty, Type::Path(ty) if ty.path.is_ident(name));
    if let Type::ImplTrait(anonymous) = ty {
        return anonymous.bounds.iter().any(is_fn);
    }
    generics.type_params().filter(|param| is_named(ty, &param.ident)).any(|param| {
        let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let later = predicates.filter_map(|predicate| match predicate {
            WherePredicate::Type(on) if is_named(&on.bounded_ty, &param.ident) => Some(&on.bounds),
            _ => None,
        });
        later.flatten().chain(&param.bounds).any(is_fn)
    })
}
