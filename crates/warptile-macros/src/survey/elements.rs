//! Which elements of a list a construct can change.
//!
//! A construct that only has `v[i]` carries that one element. If it carried all of `v`, an `if` for
//! each element would take time that grows with the square of the length.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{BinOp, Expr, UnOp};

use super::{Construct, Mention, Surveyor};
use crate::syntax::{Runtime, is_assignment, peel};

/// The methods of a list that cannot change it.
const READS: &[&str] = &["len", "is_empty", "iter", "get", "first", "last"];

/// An index that can be computed ahead of its use, since it has no effect.
#[derive(Clone)]
pub enum Subscript {
    Leaf(Box<Expr>),
    Binary(Box<Subscript>, BinOp, Box<Subscript>),
}

impl Subscript {
    /// Code for its value as a `Position`, whose arithmetic cannot panic.
    pub fn position(&self, runtime: &Runtime) -> TokenStream {
        match self {
            Subscript::Leaf(leaf) => quote!(#runtime::Subscript(&#leaf).__position()),
            Subscript::Binary(left, op, right) => {
                let (left, right) = (left.position(runtime), right.position(runtime));
                quote!((#left #op #right))
            }
        }
    }
}

impl Surveyor {
    /// Notes the lists and elements among the operands of `node` that it can only read.
    pub(super) fn note_reads(&mut self, node: &Expr) {
        let is_element = |operand: &&Expr| matches!(peel(operand), Expr::Index(_));
        let operands = match node {
            Expr::Reference(borrow) if borrow.mutability.is_none() => vec![&*borrow.expr],
            Expr::MethodCall(call) if READS.iter().any(|name| call.method == name) => {
                vec![&*call.receiver]
            }
            Expr::Binary(binary) if !is_assignment(&binary.op) => {
                [&*binary.left, &*binary.right].into_iter().filter(is_element).collect()
            }
            Expr::Binary(syn::ExprBinary { right, .. })
            | Expr::Assign(syn::ExprAssign { right, .. }) => {
                [&**right].into_iter().filter(is_element).collect()
            }
            _ => Vec::new(),
        };
        self.only_read.extend(operands.into_iter().map(|it| std::ptr::from_ref(peel(it))));
    }

    /// Notes that `node`, which is `variable` or its element at `index`, is used.
    pub(super) fn note_part(&mut self, node: &Expr, variable: usize, index: Option<&Expr>) {
        if self.only_read.contains(&std::ptr::from_ref(node)) {
            return;
        }
        let mut operands = Vec::new();
        let subscript = index.and_then(|index| self.subscript(index, &mut operands));
        self.each_mention(variable, |mention| match &subscript {
            Some(subscript) => mention.elements.push((subscript.clone(), operands.clone())),
            None => mention.is_whole = true,
        });
    }

    /// Adds the variables that it is made of to `operands`.
    fn subscript(&self, index: &Expr, operands: &mut Vec<usize>) -> Option<Subscript> {
        let mut leaf = |operand| match self.subscript(operand, operands)? {
            Subscript::Leaf(_) => Some(()),
            Subscript::Binary(..) => None,
        };
        match peel(index) {
            Expr::Lit(_) => {}
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => leaf(expr)?,
            Expr::MethodCall(cast) if cast.method == "__cast" => match &*cast.receiver {
                Expr::Call(call) => leaf(call.args.first()?)?,
                _ => return None,
            },
            Expr::Path(path) => operands.push(self.lookup(&self.in_scope, path.path.get_ident()?)?),
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
                use BinOp::{Add, Div, Mul, Rem, Sub};
                matches!(op, Add(_) | Sub(_) | Mul(_) | Div(_) | Rem(_)).then_some(())?;
                let [left, right] = [left, right].map(|side| self.subscript(side, operands));
                return Some(Subscript::Binary(left?.into(), *op, right?.into()));
            }
            _ => return None,
        }
        Some(Subscript::Leaf(index.clone().into()))
    }

    /// The elements that `construct` can change, if they are known where it starts.
    pub(super) fn elements(&self, construct: &Construct, of: usize) -> Option<Vec<Subscript>> {
        let unmentioned = Mention::default();
        let mention = construct.mentions.get(&of).unwrap_or(&unmentioned);
        let is_fixed = |id: &usize| {
            let variable = &self.variables[*id];
            !variable.is_mut
                && !variable.is_mut_ref
                && self.lookup(&construct.visible, &variable.name) == Some(*id)
        };
        let known = (mention.elements.iter())
            .map(|(subscript, operands)| operands.iter().all(is_fixed).then(|| subscript.clone()));
        known.collect::<Option<_>>().filter(|_| !mention.is_whole)
    }
}
