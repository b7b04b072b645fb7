//! `#[derive(Staged)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Fields, parse_quote};

use crate::syntax::{Runtime, hidden};

pub fn expand(runtime: &Runtime, input: DeriveInput) -> syn::Result<TokenStream> {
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
