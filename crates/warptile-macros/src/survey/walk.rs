//! What each kind of expression declares, mentions, writes and jumps to.

use syn::visit::{self, Visit};
use syn::{Block, Expr, Pat, Type};

use super::{Kind, Surveyor};
use crate::syntax::{device_range, has_let, is_assignment, peel, skip_static_code};

fn borrows_mutably(expr: &Expr) -> bool {
    matches!(peel(expr), Expr::Reference(borrow) if borrow.mutability.is_some())
}

impl Visit<'_> for Surveyor {
    skip_static_code!(
        visit_item: &syn::Item,
        visit_type: &Type,
        visit_pat: &Pat,
        visit_expr_const: &syn::ExprConst,
        visit_generic_argument: &syn::GenericArgument
    );

    fn visit_block(&mut self, block: &Block) {
        self.scoped(|pass| visit::visit_block(pass, block));
    }

    fn visit_local(&mut self, local: &syn::Local) {
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.declare(
            &local.pat,
            local.init.as_ref().is_some_and(|init| borrows_mutably(&init.expr)),
        );
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.scoped(|pass| {
            pass.declare(&arm.pat, false);
            visit::visit_arm(pass, arm);
        });
    }

    fn visit_macro(&mut self, mac: &syn::Macro) {
        self.mention_tokens(mac.tokens.clone());
    }

    fn visit_expr(&mut self, node: &Expr) {
        match node {
            Expr::If(branch) if has_let(&branch.cond) => {
                self.scoped(|pass| {
                    pass.visit_expr(&branch.cond);
                    pass.visit_block(&branch.then_branch);
                });
                branch.else_branch.iter().for_each(|(_, arm)| self.visit_expr(arm));
            }
            Expr::If(branch) => {
                self.visit_expr(&branch.cond);
                self.within(node, Kind::Branch, branch.if_token.span, None, |pass| {
                    pass.visit_block(&branch.then_branch);
                    branch.else_branch.iter().for_each(|(_, arm)| pass.visit_expr(arm));
                });
            }
            Expr::ForLoop(syn::ExprForLoop { label, for_token, pat, expr, body, .. }) => {
                match device_range(expr) {
                    Some(range) => {
                        if matches!(range, Expr::Range(range) if range.start.is_none() || range.end.is_none())
                        {
                            self.errors.add(
                                for_token.span,
                                "a device loop's range needs both ends, such as `0..i32::MAX`",
                            );
                        }
                        self.visit_expr(expr);
                        self.within(
                            node,
                            Kind::DeviceLoop,
                            for_token.span,
                            label.as_ref(),
                            |pass| {
                                pass.declare(pat, false);
                                pass.visit_block(body);
                            },
                        );
                    }
                    None => {
                        let lends = borrows_mutably(expr)
                            || matches!(peel(expr), Expr::MethodCall(call) if call.method == "iter_mut");
                        let head = |pass: &mut Self| {
                            pass.visit_expr(expr);
                            pass.declare(pat, lends);
                        };
                        self.host_loop(node, for_token.span, label.as_ref(), head, body);
                    }
                }
            }
            Expr::While(syn::ExprWhile { label, while_token, cond, body, .. }) => {
                self.host_loop(
                    node,
                    while_token.span,
                    label.as_ref(),
                    |pass| pass.visit_expr(cond),
                    body,
                );
            }
            Expr::Loop(syn::ExprLoop { label, loop_token, body, .. }) => {
                self.within(node, Kind::DeviceLoop, loop_token.span, label.as_ref(), |pass| {
                    pass.visit_block(body)
                });
            }
            Expr::Block(syn::ExprBlock { label: Some(label), block, .. }) => {
                self.within(node, Kind::LabelledBlock, label.name.span(), Some(label), |pass| {
                    pass.visit_block(block)
                });
            }
            Expr::Closure(closure) => self.scoped(|pass| {
                pass.closure_depth += 1;
                closure.inputs.iter().for_each(|input| pass.declare(input, false));
                let body = &*closure.body;
                pass.within(body, Kind::Function, closure.or1_token.span, None, |pass| {
                    pass.visit_expr(body)
                });
                pass.closure_depth -= 1;
            }),
            _ => {
                visit::visit_expr(self, node);
                self.note(node);
            }
        }
    }
}

impl Surveyor {
    /// Notes what an expression that opens no construct does to names and to control.
    fn note(&mut self, node: &Expr) {
        match node {
            Expr::Path(path) => _ = path.path.get_ident().map(|name| self.mention(name, false)),
            Expr::Let(binding) => self.declare(&binding.pat, false),
            Expr::Assign(assign) => self.write(&assign.left, false),
            Expr::Binary(binary) if is_assignment(&binary.op) => self.write(&binary.left, false),
            Expr::Reference(borrow) if borrow.mutability.is_some() => {
                self.write(&borrow.expr, false)
            }
            Expr::Break(jump) => {
                let kinds = [Kind::DeviceLoop, Kind::HostLoop, Kind::LabelledBlock];
                self.jump(node, jump.break_token.span, jump.label.as_ref(), &kinds);
            }
            Expr::Continue(jump) => {
                self.jump(
                    node,
                    jump.continue_token.span,
                    jump.label.as_ref(),
                    &[Kind::DeviceLoop, Kind::HostPass],
                );
            }
            Expr::Return(jump) => {
                self.jump(node, jump.return_token.span, None, &[Kind::Function, Kind::Kernel])
            }
            Expr::Try(attempt) => self.tries.push((attempt.question_token.span, self.enclosing())),
            _ => {}
        }
    }
}
