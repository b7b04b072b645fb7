//! Conditional compilation, which is settled before anything is rewritten.
//!
//! rustc hands an attribute macro its item with the inner `#[cfg]`s still in it, and a macro cannot
//! evaluate one. So an item that has any is given back to rustc first, with the macro's attribute
//! and one `#[cfg_attr]` for each predicate. The second expansion sees which of those remain.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, Parser};
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Expr, Item, Stmt};

use crate::syntax::{Errors, attributes_of};

/// The attribute that lists, by number, the predicates that hold.
const HOLDS: &str = "__warptile_holds";

pub enum Configured {
    /// The item without the code that is configured out.
    Item(Box<Item>),
    /// What asks rustc about the item's predicates.
    Query(TokenStream),
}

/// `attribute` is the macro that is being expanded, as it would be written.
pub fn configure(attribute: TokenStream, tokens: TokenStream) -> syn::Result<Configured> {
    let (mut answers, mut predicates) = (None::<Vec<String>>, Vec::new());
    let tokens = map_attributes(tokens, &mut |attribute| {
        collect_predicates(attribute.clone(), &mut predicates);
        let Some(numbers) = arguments(&attribute, HOLDS) else { return vec![attribute] };
        answers.get_or_insert_default().extend(numbers.iter().map(ToString::to_string));
        Vec::new()
    });
    if answers.is_none() && !predicates.is_empty() {
        let (holds, numbers) = (quote::format_ident!("{HOLDS}"), 0..predicates.len());
        let numbers = numbers.map(proc_macro2::Literal::usize_unsuffixed);
        return Ok(Configured::Query(quote! {
            #[#attribute] #[#holds()] #(#[cfg_attr(#predicates, #holds(#numbers))])* #tokens
        }));
    }
    let numbers = answers.iter().flatten().filter_map(|number| number.parse::<usize>().ok());
    let holding: Vec<String> = numbers.map(|number| predicates[number].to_string()).collect();
    let holds = |predicate: &TokenStream| holding.contains(&predicate.to_string());
    let mut item = syn::parse2(map_attributes(tokens, &mut |it| evaluate(it, &holds)))?;
    let mut pass = Prune::default();
    visit_mut::visit_item_mut(&mut pass, &mut item);
    pass.0.finish()?;
    Ok(Configured::Item(Box::new(item)))
}

/// Removes what is configured out of an expression that was parsed from a macro's arguments.
pub fn prune(expr: &mut Expr) -> syn::Result<()> {
    let mut pass = Prune::default();
    pass.visit_expr_mut(expr);
    pass.0.finish()
}

/// Replaces each attribute, at any depth, with those that `map` gives for its contents.
fn map_attributes(
    tokens: TokenStream,
    map: &mut dyn FnMut(TokenStream) -> Vec<TokenStream>,
) -> TokenStream {
    let is =
        |token: &TokenTree, sign| matches!(token, TokenTree::Punct(it) if it.as_char() == sign);
    let mut output = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = token else {
            output.push(token);
            continue;
        };
        let regroup = |contents| {
            let mut new = Group::new(group.delimiter(), contents);
            new.set_span(group.span());
            TokenTree::from(new)
        };
        let signs = match &output[..] {
            _ if group.delimiter() != Delimiter::Bracket => 0,
            [.., hash] if is(hash, '#') => 1,
            [.., hash, bang] if is(hash, '#') && is(bang, '!') => 2,
            _ => 0,
        };
        // An attribute in a `macro_rules!` may not be whole yet.
        if signs == 0 || group.stream().to_string().contains('$') {
            output.push(regroup(map_attributes(group.stream(), map)));
            continue;
        }
        let signs = output.split_off(output.len() - signs);
        for contents in map(group.stream()) {
            output.extend(signs.iter().cloned().chain([regroup(contents)]));
        }
    }
    output.into_iter().collect()
}

/// The arguments of `attribute`, if it is `name(..)`.
fn arguments(attribute: &TokenStream, name: &str) -> Option<Vec<TokenStream>> {
    let list = syn::MetaList::parse.parse2(attribute.clone()).ok()?;
    let tokens = Vec::from_iter(list.path.is_ident(name).then_some(list.tokens)?);
    let parts = tokens.split(|it| matches!(it, TokenTree::Punct(sign) if sign.as_char() == ','));
    Some(parts.filter(|it| !it.is_empty()).map(|it| it.iter().cloned().collect()).collect())
}

fn collect_predicates(attribute: TokenStream, predicates: &mut Vec<TokenStream>) {
    let arguments = arguments(&attribute, "cfg").or_else(|| arguments(&attribute, "cfg_attr"));
    let mut arguments = arguments.into_iter().flatten();
    predicates.extend(arguments.next());
    arguments.for_each(|inner| collect_predicates(inner, predicates));
}

/// What `attribute` amounts to. The only `cfg` that this leaves is a false one.
fn evaluate(attribute: TokenStream, holds: &dyn Fn(&TokenStream) -> bool) -> Vec<TokenStream> {
    if let Some([predicate]) = arguments(&attribute, "cfg").as_deref() {
        return if holds(predicate) { Vec::new() } else { vec![attribute] };
    }
    match arguments(&attribute, "cfg_attr").as_deref() {
        Some([predicate, inner @ ..]) if holds(predicate) => {
            inner.iter().flat_map(|inner| evaluate(inner.clone(), holds)).collect()
        }
        Some([_, ..]) => Vec::new(),
        _ => vec![attribute],
    }
}

fn false_cfg(attributes: &[Attribute]) -> Option<&Attribute> {
    attributes.iter().find(|attribute| attribute.path().is_ident("cfg"))
}

/// Whether a node has no false `cfg` ahead of it.
fn is_kept(node: &impl ToTokens) -> bool {
    let leading = |input: syn::parse::ParseStream| {
        let attributes = Attribute::parse_outer(input)?;
        input.parse::<TokenStream>().map(|_| attributes)
    };
    false_cfg(&leading.parse2(node.to_token_stream()).unwrap_or_default()).is_none()
}

fn keeps_expr(expr: &mut Expr) -> bool {
    attributes_of(expr).is_none_or(|attributes| false_cfg(attributes).is_none())
}

fn retain<T, P>(list: &mut Punctuated<T, P>, mut keep: impl FnMut(&mut T) -> bool) {
    let pairs = std::mem::take(list).into_pairs();
    *list = pairs.filter_map(|mut pair| keep(pair.value_mut()).then_some(pair)).collect();
}

/// Removes each node with a false `cfg` from the list that it is in.
#[derive(Default)]
struct Prune(Errors);

impl VisitMut for Prune {
    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.retain_mut(|stmt| match stmt {
            Stmt::Local(syn::Local { attrs, .. }) | Stmt::Macro(syn::StmtMacro { attrs, .. }) => {
                false_cfg(attrs).is_none()
            }
            Stmt::Item(item) => is_kept(item),
            Stmt::Expr(expr, _) => keeps_expr(expr),
        });
        visit_mut::visit_block_mut(self, block);
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(attribute) = attributes_of(expr).and_then(|all| false_cfg(all)) {
            let message = "removing an expression is not supported in this position";
            self.0.push(syn::Error::new_spanned(attribute, message));
        }
        match expr {
            Expr::Array(syn::ExprArray { elems: list, .. })
            | Expr::Tuple(syn::ExprTuple { elems: list, .. })
            | Expr::Call(syn::ExprCall { args: list, .. })
            | Expr::MethodCall(syn::ExprMethodCall { args: list, .. }) => retain(list, keeps_expr),
            Expr::Struct(literal) => retain(&mut literal.fields, |field| is_kept(field)),
            Expr::Closure(closure) => retain(&mut closure.inputs, |input| is_kept(input)),
            Expr::Match(matching) => matching.arms.retain(|arm| false_cfg(&arm.attrs).is_none()),
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_pat_struct_mut(&mut self, pattern: &mut syn::PatStruct) {
        retain(&mut pattern.fields, |field| is_kept(field));
        visit_mut::visit_pat_struct_mut(self, pattern);
    }

    fn visit_signature_mut(&mut self, signature: &mut syn::Signature) {
        retain(&mut signature.inputs, |input| is_kept(input));
        retain(&mut signature.generics.params, |param| is_kept(param));
        visit_mut::visit_signature_mut(self, signature);
    }

    fn visit_item_impl_mut(&mut self, block: &mut syn::ItemImpl) {
        block.items.retain(is_kept);
        visit_mut::visit_item_impl_mut(self, block);
    }

    fn visit_item_trait_mut(&mut self, block: &mut syn::ItemTrait) {
        block.items.retain(is_kept);
        visit_mut::visit_item_trait_mut(self, block);
    }
}
