//! The macros of the warptile kernel language. Use them through `warptile` or `warptile-lang`,
//! where they are documented.
//!
//! They know nothing of types. They rewrite the syntax that Rust does not let a library overload
//! into calls that dispatch on type. After `cfg` has removed what is configured out, there are three
//! passes: `desugar` reduces the syntax to a few constructs, `survey` finds what each construct
//! mentions and where each jump goes, and `lower` turns the constructs into closures.

#![forbid(unsafe_code)]

mod cfg;
mod derive;
mod desugar;
mod function;
mod iterators;
mod launcher;
mod lower;
mod matches;
mod ptx;
mod python;
mod shadowing;
mod std_macros;
mod survey;
mod syntax;
mod user_macros;

use proc_macro2::TokenStream;
use quote::quote;
use syn::Item;
use syn::parse::Nothing;

use crate::cfg::Configured;
use crate::syntax::Runtime;

/// Turns a function into a kernel.
#[proc_macro_attribute]
pub fn kernel(
    hints: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let (runtime, hints) = (Runtime::find(), TokenStream::from(hints));
    let root = runtime.root();
    finish(configured(quote!(#root::kernel(#hints)), item.into(), |item| match item {
        Item::Fn(function) => launcher::expand(&runtime, hints, function),
        other => Err(syn::Error::new_spanned(other, "`#[kernel]` goes on a function")),
    }))
}

/// Marks a function, an `impl`, a trait or a `macro_rules!` as a helper of kernels.
#[proc_macro_attribute]
pub fn device(
    options: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let runtime = Runtime::find();
    let root = runtime.root();
    finish(syn::parse::<Nothing>(options).and_then(|_| {
        configured(quote!(#root::device), item.into(), |it| function::expand_helpers(&runtime, it))
    }))
}

/// Calls a PTX instruction from a thread-level kernel.
#[proc_macro]
pub fn ptx(call: proc_macro::TokenStream) -> proc_macro::TokenStream {
    finish(ptx::expand(&Runtime::find(), call.into()))
}

/// Lets device control flow carry a struct or an enum, and a kernel take it.
#[proc_macro_derive(Staged)]
pub fn derive_staged(item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    finish(syn::parse(item).and_then(|item| derive::staged(&Runtime::find(), item)))
}

/// Lets a kernel take a struct whose fields are parameters.
#[proc_macro_derive(Argument)]
pub fn derive_argument(item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    finish(syn::parse(item).and_then(|item| derive::argument(&Runtime::find(), item)))
}

/// Rewrites one block. A `#[device]` macro expands to this.
#[doc(hidden)]
#[proc_macro]
pub fn device_expression(block: proc_macro::TokenStream) -> proc_macro::TokenStream {
    finish(syn::parse(block).and_then(|block| user_macros::expand(&Runtime::find(), block)))
}

/// Use it as `warptile_python::function`.
#[proc_macro_attribute]
pub fn python_function(
    choices: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    finish(syn::parse(item).and_then(|function| python::expand(choices.into(), function)))
}

fn configured(
    attribute: TokenStream,
    item: TokenStream,
    expand: impl FnOnce(Item) -> syn::Result<TokenStream>,
) -> syn::Result<TokenStream> {
    match cfg::configure(attribute, item)? {
        Configured::Item(item) => expand(*item),
        Configured::Query(tokens) => Ok(tokens),
    }
}

fn finish(expansion: syn::Result<TokenStream>) -> proc_macro::TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
