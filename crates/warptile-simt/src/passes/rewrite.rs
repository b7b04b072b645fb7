//! What passes share: replacing statements, copying them, and adding instructions.

use std::mem;

use rustc_hash::FxHashMap;

use crate::ir::Slot;
use crate::{
    Action, Block, Builder, Instruction, Kernel, Op, Operand, PtxOperand, Scalar, Statement, Var,
};

/// Runs `edit` with a builder that holds `kernel`, and whose current block is the kernel's body.
pub(super) fn with_builder<T>(kernel: &mut Kernel, edit: impl FnOnce(&mut Builder) -> T) -> T {
    let mut ir = Builder::resuming(mem::take(kernel));
    let result = edit(&mut ir);
    *kernel = ir.kernel;
    result
}

/// Replaces each statement that `is_wanted` with whatever `rule` appends, inner statements first.
///
/// What the rule appends gets the statement's source location, and is not looked at again.
pub(super) fn rewrite(
    kernel: &mut Kernel,
    is_wanted: impl Fn(&Kernel, &Action) -> bool,
    mut rule: impl FnMut(&mut Builder, Action),
) {
    with_builder(kernel, |ir| {
        let mut body = mem::take(&mut ir.kernel.body);
        rewrite_block(ir, &mut body, &is_wanted, &mut rule);
        ir.kernel.body = body;
    });
}

fn rewrite_block(
    ir: &mut Builder,
    block: &mut Block,
    is_wanted: &impl Fn(&Kernel, &Action) -> bool,
    rule: &mut impl FnMut(&mut Builder, Action),
) {
    for inner in block.iter_mut().flat_map(|statement| statement.action.blocks_mut()) {
        rewrite_block(ir, inner, is_wanted, rule);
    }
    if !block.iter().any(|statement| is_wanted(&ir.kernel, &statement.action)) {
        return;
    }
    let statements = mem::take(block);
    *block = ir.block(|ir| {
        for statement in statements {
            if is_wanted(&ir.kernel, &statement.action) {
                ir.set_span(statement.span);
                rule(ir, statement.action);
            } else {
                ir.kernel.body.push(statement);
            }
        }
    });
}

/// Makes one copy of some statements, in which each variable that they declare is a new one.
#[derive(Default)]
pub(super) struct Copier(FxHashMap<Var, Var>);

impl Copier {
    /// Starts a copy in which `var` is declared as the result of `op`.
    pub fn defining(ir: &mut Builder, var: Var, op: Op, operands: Vec<Operand>) -> Copier {
        let copy = ir.compute(ir.type_of(var), op, operands);
        Copier([(var, copy)].into_iter().collect())
    }

    /// What stands for `var` in the copy.
    pub fn var(&self, var: Var) -> Var {
        self.0.get(&var).copied().unwrap_or(var)
    }

    pub fn copy(&mut self, ir: &mut Builder, statement: &Statement) -> Statement {
        let mut copy = statement.clone();
        self.rename(ir, &mut copy.action);
        copy
    }

    fn rename(&mut self, ir: &mut Builder, action: &mut Action) {
        for var in action.declared() {
            self.0.insert(*var, ir.variable(ir.type_of(*var)));
        }
        action.rename(|var| self.var(var));
        action.blocks_mut().flatten().for_each(|inner| self.rename(ir, &mut inner.action));
    }
}

/// For each variable, a constant or another variable that can be read in its place.
pub(super) struct Substitutions(Vec<Option<Operand>>);

impl Substitutions {
    pub fn new(kernel: &Kernel) -> Substitutions {
        Substitutions(vec![None; kernel.types.len()])
    }

    pub fn insert(&mut self, var: Var, value: Operand) {
        self.0[var.index()] = Some(value);
    }

    /// Replaces what `action` reads. Where only a variable can stand, a constant is not put.
    pub fn apply(&self, action: &mut Action) {
        action.for_each_slot(|slot| match slot {
            Slot::Operand(operand) => {
                *operand = operand.var().and_then(|var| self.0[var.index()]).unwrap_or(*operand);
            }
            Slot::Read(var) => *var = self.0[var.index()].and_then(Operand::var).unwrap_or(*var),
            Slot::Written(_) => {}
        });
    }
}

impl Builder {
    /// Declares `var` as a copy of `value`.
    pub(super) fn define(&mut self, var: Var, value: impl Into<Operand>) {
        self.push(Action::Let { var, op: Op::Copy, operands: vec![value.into()] });
    }

    /// The result of `op`, of its first operand's type, with no statement where none is needed.
    ///
    /// The result may be one of the operands, so it must be used before that is assigned.
    pub(super) fn arithmetic(&mut self, op: Op, lhs: Operand, rhs: Operand) -> Operand {
        let (ty, operands) = (self.type_of(lhs), [lhs, rhs]);
        let identity = op.identity(&self.kernel, ty, &operands);
        identity.unwrap_or_else(|| self.evaluate(ty, op, &operands))
    }

    /// Appends `if !condition { break }`.
    pub(super) fn break_unless(&mut self, condition: Operand) {
        let otherwise = self.block(|ir| ir.push(Action::Break));
        self.push(Action::If { condition, then: Block::new(), otherwise });
    }

    /// `value` as a register of an instruction.
    pub(super) fn input(&mut self, value: Operand) -> PtxOperand {
        let var = self.hold(value);
        self.register(var).into()
    }

    /// Appends an instruction that is known to exist.
    pub(super) fn instruction(&mut self, opcode: &str, operands: Vec<PtxOperand>) {
        let instruction = Instruction::with_registers(opcode, operands);
        self.push(Action::Ptx(instruction.expect("passes use only forms that the table has")));
    }

    /// The result of an instruction whose first operand is its only destination.
    pub(super) fn result_of(&mut self, opcode: &str, ty: Scalar, inputs: &[Operand]) -> Operand {
        let mut operands: Vec<PtxOperand> = inputs.iter().map(|one| self.input(*one)).collect();
        let result = self.declare(&[ty.into()])[0];
        operands.insert(0, self.register(result).into());
        self.instruction(opcode, operands);
        result.into()
    }
}
