//! What the passes share: paths into the runtime, and questions about syntax.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::visit::Visit;
use syn::{BinOp, Expr, Lit, UnOp};

/// The crate that generated code calls. As tokens, it is that crate's `__private` module.
pub struct Runtime(String);

impl Runtime {
    /// The crate that the user's package is, or depends on, under the name that it has there.
    pub fn find() -> Runtime {
        // `warptile-lang` comes first, for a library that has `warptile` only for its tests.
        Runtime(match (crate_name("warptile-lang"), crate_name("warptile")) {
            (_, Ok(FoundCrate::Itself)) | (Err(_), Err(_)) => "warptile".to_owned(),
            (Ok(FoundCrate::Itself), _) => "warptile_lang".to_owned(),
            (Ok(FoundCrate::Name(name)), _) | (_, Ok(FoundCrate::Name(name))) => name,
        })
    }

    pub fn root(&self) -> TokenStream {
        let root = Ident::new(&self.0, Span::call_site());
        quote!(::#root)
    }

    /// A call that `#[track_caller]` sees at `span`.
    pub fn call(&self, name: &str, span: Span, args: TokenStream) -> TokenStream {
        let (root, name) = (Ident::new(&self.0, span), Ident::new(name, span));
        quote::quote_spanned!(span=> ::#root::__private::#name(#args))
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let root = self.root();
        tokens.extend(quote!(#root::__private));
    }
}

/// A method call that `#[track_caller]` sees at `span`.
pub fn method(receiver: impl ToTokens, name: &str, span: Span, args: TokenStream) -> TokenStream {
    let name = Ident::new(name, span);
    quote::quote_spanned!(span=> #receiver.#name(#args))
}

/// `tokens`, with their outermost brackets at `span`.
///
/// An expression that starts or ends with a macro's token is located at the macro's attribute, and
/// so is each operator that has it as an operand.
pub fn placed(tokens: TokenStream, span: Span) -> TokenStream {
    let place = |mut token| {
        if let TokenTree::Group(group) = &mut token {
            group.set_span(span);
        }
        token
    };
    tokens.into_iter().map(place).collect()
}

/// A local name that the user's code cannot see.
pub fn hidden(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

/// Collects errors, so that one run reports them all.
#[derive(Default)]
pub struct Errors(Option<syn::Error>);

impl Errors {
    pub fn push(&mut self, error: syn::Error) {
        match &mut self.0 {
            Some(first) => first.combine(error),
            None => self.0 = Some(error),
        }
    }

    pub fn add(&mut self, span: Span, message: impl std::fmt::Display) {
        self.push(syn::Error::new(span, message));
    }

    pub fn finish(self) -> syn::Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

/// `expr` without parentheses, or the invisible ones around a macro's argument.
pub fn peel(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => peel(&inner.expr),
        Expr::Group(inner) => peel(&inner.expr),
        _ => expr,
    }
}

/// Whether `expr` is a number or a `bool`, written out.
pub fn is_literal(expr: &Expr) -> bool {
    match peel(expr) {
        Expr::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_)),
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_literal(&unary.expr),
        _ => false,
    }
}

pub fn is_mut_ref(ty: &syn::Type) -> bool {
    matches!(ty, syn::Type::Reference(to) if to.mutability.is_some())
}

/// Whether `op` is `+=` or one of its kin.
pub fn is_assignment(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

/// Whether a condition binds a pattern, which makes it the host's.
pub fn has_let(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(binary) => has_let(&binary.left) || has_let(&binary.right),
        _ => false,
    }
}

/// Whether `expr` has a `return` or a `?` that leaves the function around it.
pub fn has_return(expr: &Expr) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_item(&mut self, _: &syn::Item) {}

        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Return(_) | Expr::Try(_) => self.0 = true,
                Expr::Closure(_) => {}
                _ => syn::visit::visit_expr(self, expr),
            }
        }
    }
    let mut search = Search(false);
    search.visit_expr(expr);
    search.0
}

/// The methods of a range that keep its `for` a device loop.
pub const ADAPTERS: &[&str] =
    &["rev", "step_by", "unrolled", "unroll_by", "no_unroll", "parallel", "vectorized"];

/// The type that a range's method chooses for the loop's variable.
pub fn chosen_index_type(call: &syn::ExprMethodCall) -> Option<Ident> {
    let ty = ["i32", "u32"].into_iter().find(|ty| call.method == format!("in_{ty}"))?;
    Some(Ident::new(ty, call.method.span()))
}

/// The range or grid under any adapters, if `iterator` makes its `for` a device loop.
pub fn device_range(iterator: &Expr) -> Option<&Expr> {
    let is_grid = |function: &Expr| matches!(function, Expr::Path(to) if to.path.segments.last().is_some_and(|last| last.ident == "loop_grid"));
    match peel(iterator) {
        range @ Expr::Range(_) => Some(range),
        grid @ Expr::Call(call) if is_grid(&call.func) => Some(grid),
        each if crate::iterators::of_for_each(each).is_some() => Some(each),
        Expr::MethodCall(call)
            if ADAPTERS.iter().any(|name| call.method == name)
                || chosen_index_type(call).is_some() =>
        {
            device_range(&call.receiver)
        }
        _ => None,
    }
}

/// Whether a name is spelt like a constant, a static, a unit struct or a variant, and not a variable.
pub fn is_capitalised(name: &Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

/// The attributes of an expression, the inner ones of its block included.
pub fn attributes_of(expr: &mut Expr) -> Option<&mut Vec<syn::Attribute>> {
    macro_rules! of {
        ($($variant:ident)*) => {
            match expr {
                $(Expr::$variant(inner) => Some(&mut inner.attrs),)*
                _ => None,
            }
        };
    }
    of!(Array Assign Async Await Binary Block Break Call Cast Closure Const Continue Field ForLoop
        Group If Index Infer Let Lit Loop Macro Match MethodCall Paren Path Range RawAddr Reference
        Repeat Return Struct Try TryBlock Tuple Unary Unsafe While Yield)
}

/// Takes `attributes`, as outer ones, for a block or an item that stands around their owner.
pub fn take_outer(attributes: &mut Vec<syn::Attribute>) -> Vec<syn::Attribute> {
    attributes.iter_mut().for_each(|attribute| attribute.style = syn::AttrStyle::Outer);
    std::mem::take(attributes)
}

/// Keeps a visitor out of what is not run as the function runs: items, types and constants.
macro_rules! skip_static_code {
    (mut) => {
        skip_static_code!(
            visit_item_mut: &mut syn::Item,
            visit_type_mut: &mut syn::Type,
            visit_pat_mut: &mut syn::Pat,
            visit_attribute_mut: &mut syn::Attribute,
            visit_expr_const_mut: &mut syn::ExprConst,
            visit_generic_argument_mut: &mut syn::GenericArgument
        );

        fn visit_expr_repeat_mut(&mut self, repeat: &mut syn::ExprRepeat) {
            self.visit_expr_mut(&mut repeat.expr);
        }
    };
    ($($method:ident: $node:ty),*) => {$(
        fn $method(&mut self, _: $node) {}
    )*};
}
pub(crate) use skip_static_code;
