//! `warptile_python::function`: wraps a function that takes tensors in one that pyo3 can call.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, FnArg, GenericArgument, ItemFn, Pat, PathArguments, Result, Token, Type};

/// `T = [f16, f32]`.
struct Choices {
    parameter: Ident,
    types: Vec<Type>,
}

impl Parse for Choices {
    fn parse(input: ParseStream) -> Result<Choices> {
        let parameter = input.parse()?;
        input.parse::<Token![=]>()?;
        let list;
        syn::bracketed!(list in input);
        let types = list.parse_terminated(Type::parse, Token![,])?;
        Ok(Choices { parameter, types: types.into_iter().collect() })
    }
}

/// A parameter that is a reference to a `Tensor`, or an `Option` of one.
struct TensorParam<'a> {
    name: &'a Ident,
    element: &'a Type,
    is_written: bool,
    is_optional: bool,
}

impl<'a> TensorParam<'a> {
    fn of(name: &'a Ident, ty: &'a Type) -> Option<TensorParam<'a>> {
        let optional = argument_of("Option", ty);
        let Type::Reference(reference) = optional.unwrap_or(ty) else { return None };
        let element = argument_of("Tensor", &reference.elem)?;
        let (is_written, is_optional) = (reference.mutability.is_some(), optional.is_some());
        Some(TensorParam { name, element, is_written, is_optional })
    }
}

/// The `T` of `wrapper<T>`.
fn argument_of<'a>(wrapper: &str, ty: &'a Type) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == wrapper)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    if let GenericArgument::Type(argument) = list.args.first()? { Some(argument) } else { None }
}

pub fn expand(options: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    let choices = Punctuated::<Choices, Token![,]>::parse_terminated.parse2(options)?;
    let attributes = std::mem::take(&mut function.attrs);
    let visibility = std::mem::replace(&mut function.vis, syn::Visibility::Inherited);
    let (pyo3, private) = (quote!(::warptile_python::pyo3), quote!(::warptile_python::__private));
    let [py, call, borrowed] =
        ["warptile_py", "call", "borrowed"].map(|name| Ident::new(name, Span::mixed_site()));
    let object = quote!(#pyo3::Bound<'py, #pyo3::PyAny>);

    let (mut parameters, mut arguments, mut tensors) = (Vec::new(), Vec::new(), Vec::new());
    for input in &function.sig.inputs {
        let (name, ty) = match input {
            FnArg::Typed(typed) if let Pat::Ident(pattern) = &*typed.pat => {
                (&pattern.ident, &*typed.ty)
            }
            _ => return Err(Error::new_spanned(input, "Python needs a name for each parameter")),
        };
        let Some(tensor) = TensorParam::of(name, ty) else {
            parameters.push(quote!(#name: #ty));
            arguments.push(quote!(#name));
            continue;
        };
        let index = tensors.len();
        let (ty, argument) = match (tensor.is_optional, tensor.is_written) {
            (false, false) => (quote!(&#object), quote!(&#borrowed.required(#index)?)),
            (false, true) => (quote!(&#object), quote!(&mut #borrowed.required(#index)?)),
            (true, false) => {
                (quote!(Option<&#object>), quote!(#borrowed.optional(#index)?.as_ref()))
            }
            (true, true) => {
                (quote!(Option<&#object>), quote!(#borrowed.optional(#index)?.as_mut()))
            }
        };
        parameters.push(quote!(#name: #ty));
        arguments.push(argument);
        tensors.push(tensor);
    }

    let name = &function.sig.ident;
    let generics = Vec::from_iter(function.sig.generics.type_params().map(|it| &it.ident));
    let mut body = quote! {
        #call.run(move |#borrowed| #name::<#(#generics),*>(#(#arguments),*).map_err(#private::failed))
    };
    // Each type parameter wraps the body in a choice among its types, under its own name.
    for generic in generics.iter().rev() {
        let Some(Choices { types, .. }) = choices.iter().find(|it| it.parameter == **generic)
        else {
            let message = format!("list its types, as in `#[function({generic} = [f16, f32])]`");
            return Err(Error::new_spanned(generic, message));
        };
        let decides = |it: &TensorParam| {
            !it.is_optional && **generic == it.element.to_token_stream().to_string()
        };
        let Some(index) = tensors.iter().position(decides) else {
            let message = format!("a parameter must be a `&Tensor<{generic}>`, to choose its type");
            return Err(Error::new_spanned(generic, message));
        };
        body = quote! {
            #(if #call.holds::<#types>(#index) { type #generic = #types; #body } else)* {
                Err(#call.wrong_element(#index, &[#(#private::DlPack::dtype_of::<#types>()),*]))
            }
        };
    }
    let given = tensors.iter().map(|TensorParam { name, is_written, is_optional, .. }| {
        let text = syn::ext::IdentExt::unraw(*name).to_string();
        let object = if *is_optional { quote!(#name) } else { quote!(Some(#name)) };
        quote!(#private::Argument { name: #text, object: #object, is_written: #is_written })
    });
    Ok(quote! {
        #[#pyo3::pyfunction]
        #[pyo3(crate = "::warptile_python::pyo3")]
        #[allow(clippy::too_many_arguments, reason = "pyo3's token is one more than the user wrote")]
        #(#attributes)*
        #visibility fn #name<'py>(#py: #pyo3::Python<'py>, #(#parameters),*) -> #pyo3::PyResult<#object> {
            #function
            let #call = #private::Call::new(#py, &[#(#given),*])?;
            #body
        }
    })
}
