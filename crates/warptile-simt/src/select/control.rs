//! Branches and loops.

use warptile_ptx::{Directive, Guard, RegisterId, RegisterType, ResolvedOperand, SymbolId};

use super::Selector;
use crate::{Action, Operand, Statement, Unroll, Var};

/// Where a loop's `continue` and `break` go. Each label is made when a jump first needs it.
#[derive(Default)]
pub(super) struct Loop {
    next: Option<SymbolId>,
    done: Option<SymbolId>,
}

/// If the statement is a `break` or a `continue` under an `if` and nothing else: the condition, the
/// value on which it jumps, and the jump.
fn conditional_jump<'a>(
    condition: Operand,
    then: &'a [Statement],
    otherwise: &'a [Statement],
) -> Option<(Operand, bool, &'a Action)> {
    let (([only], []) | ([], [only])) = (then, otherwise) else { return None };
    matches!(only.action, Action::Break | Action::Continue).then_some((
        condition,
        otherwise.is_empty(),
        &only.action,
    ))
}

impl<'a> Selector<'a> {
    pub(super) fn label(&mut self) -> SymbolId {
        let name = self.fresh_name("$L");
        self.ptx.label(&name)
    }

    pub(super) fn guard(&mut self, condition: Operand, when: bool) -> Option<Guard<RegisterId>> {
        Some(Guard { predicate: self.held(condition), when })
    }

    pub(super) fn jump(&mut self, guard: Option<Guard<RegisterId>>, to: SymbolId) {
        self.ptx.instruction(guard, "bra", vec![ResolvedOperand::Symbol(to)]);
    }

    /// Selects a `break` or a `continue`.
    pub(super) fn leave(&mut self, guard: Option<Guard<RegisterId>>, jump: &Action) {
        let mut innermost = self.loops.pop().expect("the verifier keeps jumps inside loops");
        let label =
            if let Action::Break = jump { &mut innermost.done } else { &mut innermost.next };
        let label = *label.get_or_insert_with(|| self.label());
        self.loops.push(innermost);
        self.jump(guard, label);
    }

    pub(super) fn branch(
        &mut self,
        condition: Operand,
        then: &'a [Statement],
        otherwise: &'a [Statement],
    ) {
        if let Some((condition, when, jump)) = conditional_jump(condition, then, otherwise) {
            let guard = self.guard(condition, when);
            return self.leave(guard, jump);
        }
        let (first, second) = if then.is_empty() { (otherwise, then) } else { (then, otherwise) };
        let (skip, middle) = (self.guard(condition, then.is_empty()), self.label());
        self.jump(skip, middle);
        self.block(first);
        let end = (!second.is_empty()).then(|| self.label());
        end.into_iter().for_each(|end| self.jump(None, end));
        self.ptx.place(middle);
        self.block(second);
        end.into_iter().for_each(|end| self.ptx.place(end));
    }

    /// Selects a loop's head and its body. Gives the head's label, and those that the body jumps to.
    fn iteration(
        &mut self,
        unroll: Unroll,
        body: &'a [Statement],
        labels: Loop,
    ) -> (SymbolId, Loop) {
        let (head, span) = (self.label(), self.span);
        self.ptx.place(head);
        if unroll == Unroll::Never {
            self.ptx.directive(Directive::Pragma(vec!["nounroll".to_owned()]));
        }
        self.loops.push(labels);
        self.block(body);
        self.locate(span);
        (head, self.loops.pop().unwrap_or_default())
    }

    pub(super) fn endless_loop(&mut self, unroll: Unroll, body: &'a [Statement]) {
        // A `break` at the very end needs no jump of its own: it decides whether to go back.
        let (body, exit) = match body.split_last().map(|(last, rest)| (&last.action, rest)) {
            Some((Action::Break, rest)) => (rest, Some((true.into(), true))),
            Some((Action::If { condition, then, otherwise }, rest))
                if let Some((condition, when, Action::Break)) =
                    conditional_jump(*condition, then, otherwise) =>
            {
                (rest, Some((condition, when)))
            }
            _ => (body, None),
        };
        let (head, Loop { next, mut done }) = self.iteration(unroll, body, Loop::default());
        match exit {
            Some((Operand::Const(_, holds), when)) if (holds == 1) == when => {}
            Some((condition, when)) => {
                let guard = self.guard(condition, !when);
                self.jump(guard, head);
            }
            None => {}
        }
        if exit.is_some() && next.is_some() {
            let done = *done.get_or_insert_with(|| self.label());
            self.jump(None, done);
        }
        next.into_iter().for_each(|next| self.ptx.place(next));
        if exit.is_none() || next.is_some() {
            self.jump(None, head);
        }
        done.into_iter().for_each(|done| self.ptx.place(done));
    }

    pub(super) fn counted_loop(
        &mut self,
        var: Var,
        [start, end]: [Operand; 2],
        unroll: Unroll,
        body: &'a [Statement],
    ) {
        let (ty, index) = (self.kernel.type_of(var).carrier(), self.register(var));
        let (first, mut last) = (self.value(start), self.value(end));
        // The bound is read once, and the body may assign its variable.
        if end.var().is_some_and(|end| self.assigned[end.index()]) {
            let copy = self.temporary(ty.register());
            self.copy(ty, copy, std::mem::replace(&mut last, copy.into()));
        }
        self.copy(ty, index, first);
        let (predicate, done) = (self.temporary(RegisterType::Pred), self.label());
        let test = |this: &mut Self, when: bool, to: SymbolId| {
            this.emit(
                &format!("setp.lt.{}", ty.typed()),
                [predicate.into(), index.into(), last.clone()],
            );
            this.jump(Some(Guard { predicate, when }), to);
        };
        test(self, false, done);
        let (head, labels) = self.iteration(unroll, body, Loop { next: None, done: Some(done) });
        labels.next.into_iter().for_each(|next| self.ptx.place(next));
        self.emit(&format!("add.{}", ty.typed()), [index.into(), index.into(), 1.into()]);
        test(self, true, head);
        self.ptx.place(done);
    }
}
