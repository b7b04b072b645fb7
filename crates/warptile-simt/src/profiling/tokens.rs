//! Where range tokens go. It follows copies, and takes no notice of the order of statements.

use rustc_hash::{FxHashMap, FxHashSet};
use warptile_target::Located;

use super::{Annotation, Intrinsic};
use crate::ir::walk;
use crate::{Action, Error, Kernel, Op, Operand, Var};

type Links = FxHashMap<Var, Vec<Var>>;

/// For each variable that a range end reads, the events whose tokens it may hold.
pub(super) struct Tokens(FxHashMap<Var, Vec<usize>>);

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

fn reached(links: &Links, from: impl IntoIterator<Item = Var>) -> FxHashSet<Var> {
    let (mut seen, mut next) = (FxHashSet::default(), Vec::from_iter(from));
    while let Some(var) = next.pop() {
        if seen.insert(var) {
            next.extend(links.get(&var).into_iter().flatten());
        }
    }
    seen
}

impl Tokens {
    /// `event` gives the place in the schema of a start's event.
    pub fn of(
        kernel: &Kernel,
        event: &dyn Fn(&Annotation) -> Option<usize>,
        faults: &mut Vec<Located<Error>>,
    ) -> Tokens {
        let (mut forward, mut backward) = (Links::default(), Links::default());
        let (mut starts, mut ends) =
            (std::collections::BTreeMap::<usize, Vec<Var>>::new(), FxHashMap::default());
        walk(&kernel.body, &mut |statement| {
            if let Some((to, from)) = copied(kernel, &statement.action) {
                for from in from.iter().filter_map(|from| from.var()) {
                    forward.entry(from).or_default().push(to);
                    backward.entry(to).or_default().push(from);
                }
            } else if let Action::Annotate(annotation) = &statement.action {
                if let Some((event, token)) = event(annotation).zip(annotation.result) {
                    starts.entry(event).or_default().push(token);
                }
                ends.extend(
                    token_of(annotation).and_then(Operand::var).map(|token| (token, Vec::new())),
                );
            }
        });
        let holders = reached(&forward, starts.values().flatten().copied());
        let sources = reached(&backward, holders.iter().chain(ends.keys()).copied());
        let params: FxHashSet<&Var> = kernel.params.iter().collect();
        let is_token = |operand: &Operand| match *operand {
            Operand::Var(var) => {
                !params.contains(&var) && kernel.type_of(var).carrier().bits() == 32
            }
            Operand::Const(..) => operand.integer() == Some(0),
        };
        walk(&kernel.body, &mut |statement| {
            let action = &statement.action;
            let is_held =
                |operand: &Operand| operand.var().is_some_and(|var| holders.contains(&var));
            let (is_forged, is_read) = match (action, copied(kernel, action)) {
                (_, Some((to, from))) => {
                    (sources.contains(&to) && !from.iter().all(is_token), false)
                }
                (Action::Annotate(annotation), _) => {
                    let is_forged = token_of(annotation).is_some_and(|token| !is_token(&token));
                    let is_other_copy = annotation.intrinsic == Intrinsic::Copy
                        && annotation.result.is_some_and(|result| sources.contains(&result));
                    (is_forged || is_other_copy, annotation.payload().as_ref().is_some_and(is_held))
                }
                (Action::Declare(_), _) => return,
                _ => {
                    let is_forged = action
                        .declared()
                        .iter()
                        .chain(&action.assigns())
                        .any(|var| sources.contains(var));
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
        for (event, tokens) in starts {
            for holder in reached(&forward, tokens) {
                ends.get_mut(&holder).into_iter().for_each(|events| events.push(event));
            }
        }
        Tokens(ends)
    }

    /// The places in the schema of the ranges that an annotation may end.
    pub fn ended_by(&self, end: &Annotation) -> &[usize] {
        token_of(end).and_then(|token| self.0.get(&token.var()?)).map_or(&[], Vec::as_slice)
    }
}
