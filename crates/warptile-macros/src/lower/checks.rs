//! The statements that let the runtime refuse what closures alone would let through: a destructor
//! that a device jump skips, and host state that changes behind a shared reference.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, Pat, Stmt};

use super::Lower;
use crate::survey::{Check, OpaqueCall, Owner, Since};
use crate::syntax::{hidden, method};

/// The variable that says what controlled the code where `construct` started.
pub(super) fn control_name(construct: usize) -> Ident {
    hidden(&format!("control{construct}"))
}

fn owner_name(owner: &Owner) -> Ident {
    hidden(&format!("owner{}", owner.id))
}

/// A place as the user wrote it.
fn written(place: &Expr) -> String {
    place.to_token_stream().to_string().replace(' ', "").replace("__self", "self")
}

fn verbatim(tokens: TokenStream) -> Stmt {
    Stmt::Item(syn::Item::Verbatim(tokens))
}

impl<'a> Lower<'a> {
    /// Lowers `block`, with each statement's checks around it.
    pub(super) fn checked_block(&mut self, block: &mut Block) {
        let (mut additions, mut all_owners) = (Vec::new(), Vec::new());
        for stmt in &mut block.stmts {
            let owners = match stmt {
                Stmt::Local(local) => self.owners_in(&local.pat),
                _ => Vec::new(),
            };
            let checks = self.survey.checks(stmt).iter().map(|check| self.check(check));
            let before = checks.chain((!owners.is_empty()).then(|| self.open_drops())).collect();
            additions.push((before, self.watch(&owners)));
            all_owners.extend(owners);
            self.visit_stmt_mut(stmt);
            for opaque_call in self.survey.opaque_calls(stmt) {
                self.observe(opaque_call, stmt);
            }
        }
        for (stmt, (before, after)) in std::mem::take(&mut block.stmts).into_iter().zip(additions) {
            let added = |tokens: TokenStream| (!tokens.is_empty()).then(|| verbatim(tokens));
            block.stmts.extend(added(before).into_iter().chain([stmt]).chain(added(after)));
        }
        self.classify(&all_owners, block);
    }

    pub(super) fn owners_in(&self, pattern: &Pat) -> Vec<&'a Owner> {
        self.survey.owners(pattern).iter().collect()
    }

    /// The owners that the `let`s of a condition bind.
    pub(super) fn owners_in_condition(&self, condition: &Expr) -> Vec<&'a Owner> {
        match condition {
            Expr::Let(binding) => self.owners_in(&binding.pat),
            Expr::Binary(syn::ExprBinary { left, right, .. }) => {
                [left, right].into_iter().flat_map(|side| self.owners_in_condition(side)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Moves `owners`, which a pattern binds for `block`, into it, where they can be watched.
    pub(super) fn adopt(&self, owners: &[&Owner], block: &mut Block) {
        if owners.is_empty() {
            return;
        }
        let moves = owners.iter().map(|Owner { name, is_mut, .. }| {
            let mutability = is_mut.then(|| quote!(mut));
            quote!(#[allow(clippy::redundant_locals)] let #mutability #name = #name;)
        });
        let (drops, watches) = (self.open_drops(), self.watch(owners));
        block.stmts.insert(0, verbatim(quote!(#drops #(#moves)* #watches)));
        self.classify(owners, block);
    }

    /// A scrutinee's or an iterator's value, with a watch that is dropped just ahead of it.
    pub(super) fn watched(&self, value: impl ToTokens) -> TokenStream {
        let runtime = self.runtime;
        runtime.call("watched", value.span(), quote!(&#runtime::Drops::default(), #value))
    }

    /// Declared ahead of some variables, so it is dropped just after them.
    fn open_drops(&self) -> TokenStream {
        let (runtime, drops) = (self.runtime, hidden("drops"));
        quote!(let #drops = #runtime::Drops::default();)
    }

    /// Declared after `owners`, so they are dropped just ahead of them.
    fn watch(&self, owners: &[&Owner]) -> TokenStream {
        let watches = owners.iter().map(|owner| {
            let (runtime, name, typed) = (self.runtime, &owner.name, owner_name(owner));
            let destructor = if owner.is_settled { quote!(()) } else { quote!(_) };
            let (ty, text, watch) = (self.type_of(name), name.to_string(), hidden("watch"));
            let start = method(hidden("drops"), "watch", name.span(), quote!(#text, #typed));
            quote!(let #typed = #runtime::Owner::<_, #destructor>::of(#ty); let #watch = #start;)
        });
        watches.collect()
    }

    /// Has rustc find which of `owners` have a type that implements `Drop`. The answer travels back
    /// to each watch by inference, from the end of the block, where the types are known.
    fn classify(&self, owners: &[&Owner], block: &mut Block) {
        let runtime = self.runtime;
        let unsettled = owners.iter().filter(|owner| !owner.is_settled);
        let names = Vec::from_iter(unsettled.map(|owner| owner_name(owner)));
        if names.is_empty() {
            return;
        }
        let dead = quote!({ #runtime::never(); #(#names.__classify();)* #runtime::never() });
        let is_tail = |last: &mut Stmt| {
            matches!(
                last,
                Stmt::Expr(_, None) | Stmt::Macro(syn::StmtMacro { semi_token: None, .. })
            )
        };
        let tail = block.stmts.pop_if(is_tail);
        block.stmts.push(Stmt::Expr(Expr::Verbatim(quote!(if true { #tail } else #dead)), None));
        if tail.is_none() {
            // A block that ends in a jump may have any type.
            block.stmts.push(verbatim(quote!(;)));
        }
    }

    /// A `PhantomData` of the type of `place`, which is neither evaluated nor borrowed.
    fn type_of(&self, place: impl ToTokens) -> TokenStream {
        let runtime = self.runtime;
        quote!(if false {
            #runtime::never();
            #runtime::type_of(&#place)
        } else {
            ::core::marker::PhantomData
        })
    }

    /// Has the runtime look at the call that `stmt` is, before and after.
    fn observe(&self, OpaqueCall { place, since }: &OpaqueCall, stmt: &mut Stmt) {
        let Stmt::Expr(call, semicolon) = stmt else { return };
        let (runtime, ty, is_discarded) = (self.runtime, self.type_of(place), semicolon.is_some());
        let (text, since) = (written(place), self.control(*since));
        let lent =
            quote!(#text, #runtime::Lent(#ty).__referent().__opaque(), #since, #is_discarded);
        let opaque_call = runtime.call("opaque_call", place.span(), lent);
        *call = Expr::Verbatim(method(opaque_call, "finish", place.span(), call.to_token_stream()));
    }

    fn control(&self, since: Since) -> TokenStream {
        let runtime = self.runtime;
        match since {
            Since::KernelStart => quote!(#runtime::Control::KERNEL_START),
            Since::Construct(construct) => control_name(construct).into_token_stream(),
            Since::Statement => quote!(#runtime::Control::now()),
        }
    }

    fn check(&self, check: &Check) -> TokenStream {
        let runtime = self.runtime;
        let call = match check {
            Check::MayChange { place, since } => {
                let (text, ty, since) = (written(place), self.type_of(place), self.control(*since));
                runtime.call("may_change", place.span(), quote!(#text, #ty, #since))
            }
            Check::ReadsStatic { place, is_passed } => {
                let ty = self.type_of(place);
                match is_passed {
                    true => quote!(#runtime::Static(#ty).read_as_value()),
                    false => quote!(#runtime::Static(#ty).__read()),
                }
            }
            Check::ReadsMutableStatic => quote!(#runtime::depends_on_host_state()),
        };
        quote!(#[allow(static_mut_refs)] { #call; })
    }
}
