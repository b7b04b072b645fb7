//! The macros of the warptile kernel language. Use them through `warptile` or `warptile-lang`,
//! where they are documented.
//!
//! They know nothing of types. They rewrite the syntax that Rust does not let a library overload
//! into calls that dispatch on type, in three passes: `desugar` reduces it to a few constructs,
//! `survey` finds what each construct mentions and where each jump goes, and `lower` turns the
//! constructs into closures.

#![forbid(unsafe_code)]

mod derive;
mod desugar;
mod function;
mod launcher;
mod lower;
mod matches;
mod ptx;
mod std_macros;
mod survey;
mod syntax;

use proc_macro::TokenStream;
use syn::parse::{Nothing, Parser};

use crate::syntax::Runtime;

/// A macro cannot tell which crate it was reached through, so each comes once for each.
macro_rules! entry_points {
    ($($root:literal: $kernel:ident, $device:ident, $ptx:ident, $derive:ident $derive_name:ident;)*) => {$(
        #[doc = concat!("Turns a function into a kernel, for code that depends on `", $root, "`.")]
        #[proc_macro_attribute]
        pub fn $kernel(hints: TokenStream, item: TokenStream) -> TokenStream {
            let runtime = Runtime::new($root);
            finish(syn::parse(item).and_then(|item| launcher::expand(&runtime, hints.into(), item)))
        }

        #[doc = concat!("Marks helpers of kernels, for code that depends on `", $root, "`.")]
        #[proc_macro_attribute]
        pub fn $device(options: TokenStream, item: TokenStream) -> TokenStream {
            let item = <Nothing as syn::parse::Parse>::parse.parse(options).and_then(|_| syn::parse(item));
            finish(item.and_then(|item| function::expand_helpers(&Runtime::new($root), item)))
        }

        #[doc = concat!("Calls an instruction, for code that depends on `", $root, "`.")]
        #[proc_macro]
        pub fn $ptx(call: TokenStream) -> TokenStream {
            finish(ptx::expand(&Runtime::new($root), call.into()))
        }

        #[doc = concat!("Derives `Staged`, for code that depends on `", $root, "`.")]
        #[proc_macro_derive($derive_name)]
        pub fn $derive(item: TokenStream) -> TokenStream {
            finish(syn::parse(item).and_then(|item| derive::expand(&Runtime::new($root), item)))
        }
    )*};
}

entry_points! {
    "warptile_lang": kernel, device, ptx, derive_staged Staged;
    "warptile": warptile_kernel, warptile_device, warptile_ptx, warptile_derive_staged WarptileStaged;
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
