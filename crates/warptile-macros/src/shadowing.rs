//! Telling the macros that a kernel rewrites, such as `assert!`, from the user's of the same name.
//!
//! A path says whose macro it names, and so does a definition or an import inside the function.
//! Otherwise the name is taken to be ours, and rustc is made to check that.

use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Block, Macro, UseTree};

use crate::syntax::Runtime;

/// The crates whose macros are rewritten.
const OURS: &[&str] = &["std", "core", "alloc", "warptile", "warptile_lang"];

/// The name of a macro of the standard library or of warptile. Any other has an empty one.
pub fn known_name(mac: &Macro) -> String {
    match Vec::from_iter(mac.path.segments.iter().map(|segment| &segment.ident))[..] {
        [name] => name.to_string(),
        [root, .., name] if OURS.iter().any(|ours| root == ours) => name.to_string(),
        _ => String::new(),
    }
}

/// Items that make rustc refuse the name of `mac`, as ambiguous, unless it means our macro.
///
/// A name from a glob import may hide an outer macro only if the two are the same macro.
pub fn require_ours(runtime: &Runtime, mac: &Macro) -> TokenStream {
    let path = &mac.path;
    quote!({ use #runtime::macros::*; use #path as _; })
}

/// Respells each call of a macro that `block` itself defines or imports as `r#name!`, which is the
/// same macro to rustc and has no [`known_name`] here.
pub fn mark_local_macros(block: &mut Block) -> syn::Result<()> {
    let mut has_any = false;
    let marked = mark(block.to_token_stream(), &[], &mut has_any);
    if has_any {
        *block = syn::parse2(marked)?;
    }
    Ok(())
}

fn mark(tokens: TokenStream, outer: &[Ident], has_any: &mut bool) -> TokenStream {
    let (tokens, mut local) = (Vec::from_iter(tokens), outer.to_vec());
    let is_sign = |at: usize, sign| matches!(tokens.get(at), Some(TokenTree::Punct(it)) if it.as_char() == sign);
    let is_word =
        |at: usize, word| matches!(tokens.get(at), Some(TokenTree::Ident(it)) if it == word);
    // An import holds in its whole block, and a definition from where it stands.
    for start in (0..tokens.len()).filter(|at| is_word(*at, "use")) {
        let tree = (start + 1..tokens.len()).take_while(|at| !is_sign(*at, ';'));
        let tree = tree.skip_while(|at| is_sign(*at, ':')).map(|at| tokens[at].clone());
        match syn::parse2(tree.collect()) {
            Ok(UseTree::Path(path)) if OURS.iter().any(|ours| path.ident == ours) => {}
            Ok(tree) => imported_names(&tree, &mut local),
            Err(_) => {}
        }
    }
    let marked = tokens.iter().enumerate().map(|(at, token)| match token {
        TokenTree::Group(group) => {
            let mut marked = Group::new(group.delimiter(), mark(group.stream(), &local, has_any));
            marked.set_span(group.span());
            marked.into()
        }
        TokenTree::Ident(name) if at >= 2 && is_word(at - 2, "macro_rules") => {
            local.push(name.clone());
            token.clone()
        }
        TokenTree::Ident(name)
            if local.contains(name)
                && is_sign(at + 1, '!')
                && !is_sign(at + 2, '=')
                && !(at >= 2 && is_sign(at - 1, ':') && is_sign(at - 2, ':')) =>
        {
            *has_any = true;
            Ident::new_raw(&name.unraw().to_string(), name.span()).into()
        }
        _ => token.clone(),
    });
    marked.collect()
}

fn imported_names(tree: &UseTree, names: &mut Vec<Ident>) {
    match tree {
        UseTree::Path(path) => imported_names(&path.tree, names),
        UseTree::Group(group) => group.items.iter().for_each(|tree| imported_names(tree, names)),
        UseTree::Name(syn::UseName { ident: name })
        | UseTree::Rename(syn::UseRename { rename: name, .. }) => names.push(name.clone()),
        UseTree::Glob(_) => {}
    }
}
