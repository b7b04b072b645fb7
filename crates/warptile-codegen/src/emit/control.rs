//! Variables, branches and loops. All a role's threads take the same way through them.

use warptile_simt::{Action, Block, Intrinsic, LoopKind, Op, Unroll};

use super::Emitter;
use crate::Choice;
use crate::ir::{Function, Integer, Jump, Kind, Sign, Value};
use crate::layout::Layout;
use crate::scalar::{Code, Word, carrier};

impl Emitter<'_> {
    pub(super) fn scope(&mut self, inside: impl FnOnce(&mut Self)) -> Block {
        let (scope, mark) = (self.code.open(), self.memo.mark());
        inside(self);
        self.memo.rewind(mark);
        self.code.close(scope)
    }

    /// Calls `arm` with `true` and then with `false`, for the two sides of a branch.
    pub(super) fn branch(&mut self, condition: Word, mut arm: impl FnMut(&mut Self, bool)) {
        let entry = self.hazards.path;
        let then = self.scope(|this| arm(this, true));
        let first = std::mem::replace(&mut self.hazards.path, entry);
        let otherwise = self.scope(|this| arm(this, false));
        self.hazards.merge(first);
        self.code.ir.push(Action::If { condition, then, otherwise });
    }

    pub(super) fn declare(&mut self, value: Value) {
        let ty = self.graph[value].ty;
        let vars = self.code.declare(carrier(ty), Code::words(ty, self.role.layouts[value].len()));
        self.variables.insert(value, vars);
    }

    pub(super) fn assign(&mut self, variables: &[Value], values: &[Value]) {
        let mut moves = Vec::new();
        for (variable, value) in
            variables.iter().zip(values).filter(|(own, _)| self.role.live[**own])
        {
            let tile = self.tile(*value, self.role.layouts[*variable]);
            let words = self.code.pack(self.graph[*variable].ty, &tile.elems);
            moves.extend(self.variables[variable].iter().copied().zip(words));
        }
        for (var, word) in moves.into_iter().filter(|(var, word)| word.var() != Some(*var)) {
            self.code.ir.set(var, word);
        }
    }

    /// The live variables of a branch or a loop.
    pub(super) fn variables_of(&self, owner: Value) -> Vec<Value> {
        let before = (0..owner.0)
            .rev()
            .map(Value)
            .skip_while(|value| matches!(self.graph[*value].kind, Kind::Assign(_)));
        let own = before.take_while(|value| self.graph[*value].kind == Kind::Carried { owner });
        own.filter(|value| self.role.live[*value]).collect()
    }

    /// Makes `value` stand for what the registers of `variable` hold now.
    pub(super) fn read_variable(&mut self, value: Value, variable: Value, copies: bool) {
        let read = |var: &_| if copies { self.code.snapshot(*var) } else { Word::from(*var) };
        let (words, layout): (Vec<Word>, _) =
            (self.variables[&variable].iter().map(read).collect(), self.role.layouts[variable]);
        self.hold(value, layout, Code::unpack(self.graph[value].ty, &words, layout.len()));
    }

    pub(super) fn conditional(&mut self, value: Value, middle: Value) {
        let (graph, condition) = (self.graph, self.scalar(self.graph[value].operands[0]).word);
        let is_shared = !graph.is_private(value);
        if is_shared {
            self.hold_turn(false);
        }
        let turn = self.turn.take();
        self.branch(condition, |this, holds| {
            let (start, end) =
                if holds { (Value(value.0 + 1), middle) } else { (middle, graph[value].end) };
            this.nodes(graph.between(start, end));
            if is_shared {
                this.land(0);
            }
        });
        self.turn = turn;
        self.variables_of(value).into_iter().for_each(|own| self.read_variable(own, own, true));
    }

    /// Reads a loop's counter and its variables.
    pub(super) fn start_trip(&mut self, owner: Value, count: Option<Word>) {
        if let Some(count) = count {
            self.hold(Value(owner.0 + 1), Layout::private(0), vec![count.into()]);
        }
        for variable in self.variables_of(owner) {
            self.read_variable(variable, variable, !self.is_home(variable));
        }
    }

    fn repeat_in_order(&mut self, value: Value, trips: Option<Word>) {
        let (graph, crossing) = (self.graph, self.crossing(value));
        let counter = trips.map(|trips| self.code.ir.variable(self.code.ty(trips)));
        // A product that crosses to the next trip keeps the turn for that trip's first.
        self.hold_turn(crossing.is_some());
        let body = self.loop_body(|this| {
            this.start_trip(value, counter.map(Word::from));
            this.arrive_in_flight(crossing.as_ref());
            this.nodes(graph.body(value));
            this.hold_turn(crossing.is_some());
            let turn = this.turn.take();
            this.leave_in_flight(crossing.as_ref());
            this.turn = turn;
        });
        let has_products = graph.inside(value).any(|inner| graph[inner].product().is_some());
        let unroll = if has_products { Unroll::Never } else { Unroll::Auto };
        let action = match counter.zip(trips) {
            Some((var, end)) => {
                let start = Word::Const(self.code.ty(end), 0);
                Action::For { var, start, end, kind: LoopKind::Serial, unroll, body }
            }
            None => Action::Loop { unroll, body },
        };
        self.code.ir.push(action);
        self.arrive_in_flight(crossing.as_ref());
        self.land(0);
    }

    pub(super) fn repeat(&mut self, value: Value) {
        self.hoist(value);
        self.find_homes(value);
        let trips = self.graph[value].operands.first().map(|trips| self.scalar(*trips).word);
        let turn = self.takes_turns(value).then_some(false);
        if turn.is_some() {
            self.remark(value, Choice::Turns);
        }
        let outer = std::mem::replace(&mut self.turn, turn);
        match self.rotation(value).zip(trips) {
            Some((rotation, trips)) => self.repeat_rotated(value, &rotation, trips),
            None => self.repeat_in_order(value, trips),
        }
        self.turn = outer;
        self.unstage(value);
        self.variables_of(value).into_iter().for_each(|own| self.read_variable(own, own, true));
    }

    pub(super) fn jump(&mut self, jump: Jump) {
        self.hazards.jump();
        match jump {
            Jump::Break => self.code.ir.push(Action::Break),
            Jump::Return if !self.plan.schedule.is_persistent => {
                self.free_slot();
                self.finish();
                self.code.ir.push(Action::Return);
            }
            _ => self.code.ir.push(Action::Continue),
        }
    }

    pub(super) fn annotate(
        &mut self,
        value: Value,
        intrinsic: Intrinsic,
        name: Option<&str>,
        sign: Sign,
    ) {
        let operands = &self.graph[value].operands;
        let typed = |operand: &Value| {
            let elem = self.scalar(*operand);
            self.code.typed(
                elem,
                self.graph[*operand].ty,
                if operands.last() == Some(operand) { sign } else { Sign::Unsigned },
            )
        };
        let operands: Vec<Word> = operands.iter().map(typed).collect();
        self.code.locate(&self.graph[value].span);
        if let Some(token) = self.code.ir.annotate(intrinsic, name, &operands) {
            self.hold(value, Layout::private(0), vec![Word::from(token).into()]);
        }
    }

    /// One thread reports each failure, and none goes on to what the assertion guards.
    pub(super) fn assert(&mut self, value: Value, message: &str) {
        let (condition, layout) = (self.graph[value].operands[0], self.role.sources[&(value, 0)]);
        let check = |this: &mut Self| {
            let holds = this.every(condition, layout);
            let is_owner = this.is_owner(&layout);
            let is_silent = this.code.not(is_owner);
            let condition = this.code.binary(Op::Or, holds, is_silent);
            this.code.locate(&this.graph[value].span);
            this.code.ir.push(Action::Assert { condition, message: message.to_owned() });
            this.barrier();
        };
        // Where one part of the condition is the same in all threads, it may settle the matter.
        let parts = match &self.graph[condition].kind {
            Kind::Map(Function::Integer(Integer::Or))
                if self.plan.kernel.uses.is_lazy[condition] =>
            {
                &self.graph[condition].operands[..]
            }
            _ => &[],
        };
        let is_uniform =
            |part: &&Value| layout.bits() & !self.setup.steady[**part] & !layout.registers == 0;
        match [&condition].into_iter().chain(parts).find(is_uniform) {
            Some(&part) => {
                let holds = self.every(part, layout);
                self.branch(holds, |this, holds| _ = (!holds).then(|| check(this)));
            }
            None => check(self),
        }
    }
}
