//! Branches and loops, with unrolling.

use std::fmt::Write;

use warptile_ptx::RegisterType;

use super::{Known, Label, Writer, emit};
use crate::ir::extent;
use crate::{Action, LoopKind, Op, Operand, Statement, Unroll, Var};

impl<'a> Writer<'a> {
    pub(super) fn label(&mut self) -> Label {
        self.taken.push(false);
        Label(self.taken.len() - 1)
    }

    /// Places a label that only earlier jumps go to.
    pub(super) fn place(&mut self, label: Label) {
        if self.taken[label.0] {
            _ = writeln!(self.code, "{label}:");
        }
    }

    pub(super) fn jump(&mut self, guard: &str, to: Label) {
        self.taken[to.0] = true;
        emit!(self, "{guard}bra {to}");
    }

    pub(super) fn leave(&mut self, guard: &str, jump: &Action) {
        let labels = self.loops.last().expect("the verifier keeps jumps inside loops");
        self.jump(guard, labels[usize::from(matches!(jump, Action::Break))]);
    }

    pub(super) fn branch(
        &mut self,
        condition: Operand,
        then: &'a [Statement],
        otherwise: &'a [Statement],
    ) {
        if let Operand::Const(_, holds) = self.settled(condition) {
            return self.block(if holds == 1 { then } else { otherwise });
        }
        let condition = self.value(condition);
        let (mut run, mut skip) = (format!("@{condition} "), format!("@!{condition} "));
        let (first, second) = if then.is_empty() { (otherwise, then) } else { (then, otherwise) };
        if then.is_empty() {
            std::mem::swap(&mut run, &mut skip);
        }
        if let ([Statement { action: jump @ (Action::Break | Action::Continue), .. }], []) =
            (first, second)
        {
            return self.leave(&run, jump);
        }
        let [middle, end] = [self.label(), self.label()];
        self.jump(&skip, middle);
        self.block(first);
        if !second.is_empty() {
            self.jump("", end);
        }
        self.place(middle);
        self.block(second);
        self.place(end);
    }

    /// Starts a loop. One that is unrolled here must not be unrolled again by the assembler.
    fn head(&mut self, unroll: Unroll) -> Label {
        let head = self.label();
        _ = writeln!(self.code, "{head}:");
        if unroll != Unroll::Auto {
            emit!(self, ".pragma \"nounroll\"");
        }
        head
    }

    fn pass(&mut self, body: &'a [Statement], done: Label) {
        let (next, span) = (self.label(), self.span);
        self.loops.push([next, done]);
        self.block(body);
        self.loops.pop();
        self.place(next);
        self.locate(span);
    }

    pub(super) fn endless(&mut self, unroll: Unroll, body: &'a [Statement]) {
        let (done, head) = (self.label(), self.head(unroll));
        (0..factor(unroll)).for_each(|_| self.pass(body, done));
        self.jump("", head);
        self.place(done);
    }

    pub(super) fn counted(
        &mut self,
        var: Var,
        bounds: [Operand; 2],
        kind: LoopKind,
        unroll: Unroll,
        body: &'a [Statement],
    ) {
        let [start, end] = bounds.map(|bound| self.settled(bound));
        let (ty, done, count) = (self.kernel.type_of(var).carrier(), self.label(), factor(unroll));
        let passes = extent(start, end);
        if let Some(passes) = passes.filter(|passes| kind == LoopKind::Unrolled || *passes <= count)
        {
            for pass in 0..passes {
                let value = start.integer().unwrap_or(0) + i128::from(pass);
                self.settle(var, Operand::Const(ty, ty.wrap(value)));
                self.pass(body, done);
            }
            return self.place(done);
        }

        self.known[var.index()] = Known::Nothing;
        let (name, first, mut last) = (ty.typed(), self.value(start), self.value(end));
        if end.var().is_some_and(|end| self.assigned[end.index()]) {
            let copy = self.temporary(ty.register());
            self.copy(ty, &copy, &last);
            last = copy;
        }
        self.copy(ty, &var, &first);
        let more = self.temporary(RegisterType::Pred);
        let (again, stop) = (format!("@{more} "), format!("@!{more} "));
        let repeat = |this: &mut Self, count: u64, below: &str| {
            let after = this.label();
            emit!(this, "setp.lt.{name} {more}, {var}, {below}");
            this.jump(&stop, after);
            let head = this.head(unroll);
            for _ in 0..count {
                this.pass(body, done);
                emit!(this, "add.{name} {var}, {var}, 1");
            }
            emit!(this, "setp.lt.{name} {more}, {var}, {below}");
            this.jump(&again, head);
            this.place(after);
        };
        if passes.map_or(count == 1, |passes| passes % count == 0) {
            repeat(self, count, &last);
        } else {
            // Whole groups of passes first, and then the few that are left.
            let whole = self.temporary(ty.register());
            emit!(self, "max.{name} {whole}, {last}, {var}");
            emit!(self, "sub.{name} {whole}, {whole}, {var}");
            self.divide(&whole, Op::Rem, ty.unsigned(), &whole, count.into());
            emit!(self, "sub.{name} {whole}, {last}, {whole}");
            repeat(self, count, &whole);
            repeat(self, 1, &last);
        }
        self.place(done);
    }
}

fn factor(unroll: Unroll) -> u64 {
    if let Unroll::By(count) = unroll { count.into() } else { 1 }
}
