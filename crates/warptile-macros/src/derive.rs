//! `#[derive(Staged)]` and `#[derive(Argument)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Fields, parse_quote};

use crate::syntax::{Runtime, hidden};

pub fn staged(runtime: &Runtime, input: DeriveInput) -> syn::Result<TokenStream> {
    let (root, name) = (runtime.root(), &input.ident);
    let [visitor, args] = ["visitor", "args"].map(hidden);
    let variants: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            let variants = data.variants.iter();
            variants
                .map(|syn::Variant { ident, fields, .. }| (quote!(Self::#ident), fields))
                .collect()
        }
        Data::Union(data) => {
            return Err(syn::Error::new(data.union_token.span, "a union cannot be `Staged`"));
        }
    };

    let mut generics = input.generics.clone();
    let is_generic = generics.type_params().next().is_some();
    let bounds = &mut generics.make_where_clause().predicates;
    let mut arms = Vec::new();
    for (number, (path, fields)) in variants.iter().enumerate() {
        // The fields are bounded, not the parameters: `Tile<T>` is `Staged` for any element `T`.
        for syn::Field { ty, .. } in fields.iter().filter(|_| is_generic) {
            bounds.push(parse_quote!(#ty: #root::Staged));
        }
        let members = fields.members();
        let values: Vec<_> = (0..fields.len()).map(|at| hidden(&format!("field{at}"))).collect();
        arms.push(quote!(#path { #(#members: ref mut #values),* } => {
            #visitor.host(&#number);
            #(#root::Staged::visit(#values, #visitor);)*
        }));
    }

    let (params, type_args, where_clause) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #params #root::Staged for #name #type_args #where_clause {
            fn visit(&mut self, #visitor: &mut #root::Visitor<'_>) {
                match *self { #(#arms)* }
            }
        }

        #[automatically_derived]
        impl #params #root::Argument<Self> for #name #type_args #where_clause {
            fn bind(self, #args: &mut #runtime::Arguments) -> Self {
                #args.host(self)
            }
        }
    })
}

/// Defines the struct of arguments, which has a type parameter for each field.
pub fn argument(runtime: &Runtime, input: DeriveInput) -> syn::Result<TokenStream> {
    let DeriveInput { vis, ident: name, generics, data, .. } = &input;
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = data else {
        let message = "`Argument` is derived for a struct with named fields: \
                       for host values and scalars alone, derive `Staged`";
        return Err(syn::Error::new(name.span(), message));
    };
    let (root, args, twin) = (runtime.root(), hidden("args"), format_ident!("{name}Args"));
    let (mut all_generics, mut params, mut declared, mut bound) =
        (generics.clone(), vec![], vec![], vec![]);
    for (number, syn::Field { vis, ident: field, ty, .. }) in fields.named.iter().enumerate() {
        let param = format_ident!("Arg{number}");
        let text = field.as_ref().map(|it| it.unraw().to_string());
        all_generics.params.push(parse_quote!(#param: #root::Argument<#ty>));
        declared.push(quote!(#[doc = "The argument for this field."] #vis #field: #param));
        bound.push(quote!(#field: #args.bind::<#ty>(&#runtime::Pattern::Name(#text), self.#field)));
        params.push(param);
    }
    let (impl_params, _, where_clause) = all_generics.split_for_impl();
    let (type_args, doc) = (generics.split_for_impl().1, format!("The arguments for a `{name}`."));
    Ok(quote! {
        #[doc = #doc]
        #vis struct #twin<#(#params),*> { #(#declared),* }

        #[automatically_derived]
        impl #impl_params #root::Argument<#name #type_args> for #twin<#(#params),*> #where_clause {
            fn bind(self, #args: &mut #runtime::Arguments) -> #name #type_args {
                #name { #(#bound),* }
            }
        }
    })
}
