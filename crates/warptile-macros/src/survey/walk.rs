//! What each kind of expression declares, mentions, writes and jumps to.

use syn::visit::{self, Visit};
use syn::{Block, Expr, Item, Pat, Stmt, Type};

use super::sharing::Access;
use super::{Kind, Surveyor};
use crate::syntax::{device_range, has_let, is_assignment, peel, skip_static_code};

fn borrows_mutably(expr: &Expr) -> bool {
    matches!(peel(expr), Expr::Reference(borrow) if borrow.mutability.is_some())
}

impl Visit<'_> for Surveyor {
    skip_static_code!(
        visit_type: &Type,
        visit_pat: &Pat,
        visit_expr_const: &syn::ExprConst,
        visit_generic_argument: &syn::GenericArgument
    );

    fn visit_block(&mut self, block: &Block) {
        let (mut checked, jumps) = (std::mem::take(&mut self.checked), self.jumps.len());
        self.scoped(|pass| visit::visit_block(pass, block));
        if self.jumps.len() > jumps {
            checked.clear();
        }
        self.checked = checked;
    }

    fn visit_stmt(&mut self, stmt: &Stmt) {
        let outer = self.enter_statement(stmt);
        visit::visit_stmt(self, stmt);
        self.statement = outer;
    }

    fn visit_item(&mut self, item: &Item) {
        if let Item::Macro(definition @ syn::ItemMacro { ident: Some(_), .. }) = item {
            self.define_macro(definition);
        }
    }

    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(init) = &local.init {
            self.note_access(&init.expr, Access::Pass);
            self.visit_local_init(init);
        }
        self.declare_owners(
            &local.pat,
            local.init.as_ref().is_some_and(|init| borrows_mutably(&init.expr)),
        );
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.scoped(|pass| {
            pass.declare_owners(&arm.pat, false);
            visit::visit_arm(pass, arm);
        });
    }

    fn visit_macro(&mut self, mac: &syn::Macro) {
        mac.path.get_ident().into_iter().for_each(|name| self.call_macro(name, &mut Vec::new()));
        self.mention_tokens(mac.tokens.clone());
    }

    fn visit_expr(&mut self, node: &Expr) {
        self.note_accesses(node);
        self.note_reads(node);
        match node {
            Expr::Index(element) if let Expr::Path(list) = peel(&element.expr) => {
                self.note_accesses(peel(&element.expr));
                self.note_name(node, list, Some(&element.index));
                self.visit_expr(&element.index);
            }
            Expr::Match(matching) => self.scoped(|pass| {
                pass.note_access(&matching.expr, Access::Lend);
                pass.visit_expr(&matching.expr);
                pass.declare_temporary(&matching.expr);
                matching.arms.iter().for_each(|arm| pass.visit_arm(arm));
            }),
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
                            pass.note_access(expr, Access::Pass);
                            pass.visit_expr(expr);
                            pass.declare_temporary(expr);
                            pass.declare_owners(pat, lends);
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
    /// Notes `node`, which is `path` or its element at `index`.
    fn note_name(&mut self, node: &Expr, path: &syn::ExprPath, index: Option<&Expr>) {
        if let Some(variable) = path.path.get_ident().and_then(|name| self.mention(name, false)) {
            self.note_part(node, variable, index);
        }
    }

    /// Notes what an expression that opens no construct does to names and to control.
    fn note(&mut self, node: &Expr) {
        match node {
            Expr::Path(path) => self.note_name(node, path, None),
            Expr::Let(binding) => {
                self.declare_temporary(&binding.expr);
                self.declare_owners(&binding.pat, false);
            }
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
