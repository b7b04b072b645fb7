//! Where range tokens go. It follows copies, and takes no notice of the order of statements.

use warptile_target::Located;

use super::{Annotation, Intrinsic};
use crate::graph::Graph;
use crate::ir::walk;
use crate::{Action, Error, Kernel, Op, Operand, Var};

/// For each variable that a range end reads, the events whose tokens it may hold.
pub(crate) struct Tokens(Vec<Vec<usize>>);

/// The variable that a statement copies into, and what it may copy.
fn copied<'a>(kernel: &Kernel, action: &'a Action) -> Option<(Var, &'a [Operand])> {
    let (var, from) = match action {
        Action::Set { var, value } => (*var, std::slice::from_ref(value)),
        Action::Let { var, op: Op::Copy | Op::Bitcast, operands } => (*var, &operands[..]),
        Action::Let { var, op: Op::Select, operands } => (*var, &operands[1..]),
        Action::Annotate(Annotation { intrinsic: Intrinsic::Copy, result, operands, .. }) => {
            ((*result)?, &operands[..])
        }
        _ => return None,
    };
    kernel
        .type_of(var)
        .scalar()
        .is_some_and(|ty| ty.is_integer() && ty.bits() == 32)
        .then_some((var, from))
}

fn token_of(end: &Annotation) -> Option<Operand> {
    end.operands.first().copied().filter(|_| end.intrinsic == Intrinsic::End)
}

impl Tokens {
    /// `event` gives the place in the schema of a start's event.
    pub fn of(
        kernel: &Kernel,
        event: &dyn Fn(&Annotation) -> Option<usize>,
        faults: &mut Vec<Located<Error>>,
    ) -> Tokens {
        let vars = kernel.types.len();
        let (mut forward, mut backward) = (Graph::new(vars), Graph::new(vars));
        let (mut starts, mut is_ended) = (Vec::<Vec<usize>>::new(), vec![false; vars]);
        walk(&kernel.body, &mut |statement| {
            if let Some((to, from)) = copied(kernel, &statement.action) {
                for from in from.iter().filter_map(|from| from.var()) {
                    forward.link(from.index(), to.index());
                    backward.link(to.index(), from.index());
                }
            } else if let Action::Annotate(annotation) = &statement.action {
                if let Some((event, token)) = event(annotation).zip(annotation.result) {
                    starts.resize(starts.len().max(event + 1), Vec::new());
                    starts[event].push(token.index());
                }
                if let Some(Operand::Var(token)) = token_of(annotation) {
                    is_ended[token.index()] = true;
                }
            }
        });
        let is_holder = forward.reached(starts.concat());
        let tokens = (0..vars).filter(|var| is_holder[*var] || is_ended[*var]).collect();
        let is_source = backward.reached(tokens);
        let mut is_param = vec![false; vars];
        kernel.params.iter().for_each(|param| is_param[param.index()] = true);
        let is_token = |operand: &Operand| match *operand {
            Operand::Var(var) => {
                !is_param[var.index()] && kernel.type_of(var).carrier().bits() == 32
            }
            Operand::Const(..) => operand.integer() == Some(0),
        };
        walk(&kernel.body, &mut |statement| {
            let action = &statement.action;
            let is_held =
                |operand: &Operand| operand.var().is_some_and(|var| is_holder[var.index()]);
            let (is_forged, is_read) = match (action, copied(kernel, action)) {
                (_, Some((to, from))) => {
                    (is_source[to.index()] && !from.iter().all(is_token), false)
                }
                (Action::Annotate(annotation), _) => {
                    let is_forged = token_of(annotation).is_some_and(|token| !is_token(&token));
                    let is_other_copy = annotation.intrinsic == Intrinsic::Copy
                        && annotation.result.is_some_and(|result| is_source[result.index()]);
                    (is_forged || is_other_copy, annotation.payload().as_ref().is_some_and(is_held))
                }
                (Action::Declare(_), _) => return,
                _ => {
                    let is_forged = action.writes().iter().any(|var| is_source[var.index()]);
                    (is_forged, action.reads().iter().any(is_held))
                }
            };
            let fault = match (is_forged, is_read) {
                (_, true) => "is read here by something other than a copy or a range's end",
                (true, _) => "gets a value here that is not a range's start, another token or 0",
                _ => return,
            };
            faults.push(Located::new(Error::Token { fault }, statement.span.clone()));
        });
        // Each variable notes the last event to reach it, so that no search costs more than it finds.
        let (mut ends, mut latest) = (vec![Vec::new(); vars], vec![None; vars]);
        for (event, mut next) in starts.into_iter().enumerate() {
            while let Some(var) = next.pop() {
                if latest[var].replace(event) != Some(event) {
                    ends[var].extend(is_ended[var].then_some(event));
                    next.extend(forward.next(var));
                }
            }
        }
        Tokens(ends)
    }

    /// The places in the schema of the ranges that an annotation may end.
    pub fn ended_by(&self, end: &Annotation) -> &[usize] {
        token_of(end).and_then(Operand::var).map_or(&[], |token| &self.0[token.index()])
    }
}
