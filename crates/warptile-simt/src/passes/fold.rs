//! Propagates constants and copies, and removes the branches and loops that are known not to run.
//!
//! Float arithmetic is left alone. The definitions that this makes unused are left for dead code
//! elimination.

use std::mem;

use super::rewrite::Substitutions;
use super::stable::Stable;
use crate::ir::extent;
use crate::{Action, Block, Kernel, Op, Operand, Statement, Var};

struct Folder<'a> {
    kernel: &'a Kernel,
    stable: Stable,
    known: Substitutions,
}

pub(super) fn run(kernel: &mut Kernel) {
    let (stable, known) = (Stable::of(kernel), Substitutions::new(kernel));
    let mut body = mem::take(&mut kernel.body);
    Folder { kernel, stable, known }.in_place(&mut body);
    kernel.body = body;
}

impl Folder<'_> {
    fn in_place(&mut self, block: &mut Block) {
        let statements = mem::replace(block, Block::with_capacity(block.len()));
        self.append(statements, block);
    }

    /// Appends what is left of `statements` to `out`, up to the first jump.
    fn append(&mut self, statements: Block, out: &mut Block) {
        for Statement { mut action, span } in statements {
            if out.last().is_some_and(|last| last.action.is_jump()) {
                return;
            }
            self.known.apply(&mut action);
            match action {
                Action::Scope(body) => self.append(body, out),
                Action::If { condition: Operand::Const(_, holds), then, otherwise } => {
                    self.append(if holds == 1 { then } else { otherwise }, out);
                }
                Action::For { start, end, .. } if extent(start, end) == Some(0) => {}
                Action::Assert { condition: Operand::Const(_, 1), .. } => {}
                _ => {
                    self.simplify(&mut action);
                    action.blocks_mut().for_each(|inner| self.in_place(inner));
                    out.push(Statement { action, span });
                }
            }
        }
    }

    fn simplify(&mut self, action: &mut Action) {
        match action {
            Action::Set { var, value } => self.note_copy(*var, *value),
            Action::Let { var, op, operands } => {
                let ty = self.kernel.type_of(*var);
                let value =
                    op.fold(ty, operands).or_else(|| op.identity(self.kernel, ty, operands));
                if let Some(value) = value {
                    *op = Op::Copy;
                    operands.splice(.., [value]);
                    self.note_copy(*var, value);
                }
            }
            _ => {}
        }
    }

    fn note_copy(&mut self, var: Var, value: Operand) {
        if self.stable.has(var) && self.stable.has(value) {
            self.known.insert(var, value);
        }
    }
}
