//! Whether a kernel waits for the one before it, as programmatic dependent launch requires.

use warptile_ptx::{Effects, ParameterKind, Space as PtxSpace};
use warptile_target::{EarlyAccess, Overlap, Span};

use crate::call::each_operand;
use crate::ir::walk;
use crate::{Action, Instruction, Kernel, Op, Operand, Space, Statement, Type, Var};

/// Stands among a variable's sources for a value that no parameter accounts for.
const UNKNOWN: usize = usize::MAX;

struct Search<'a> {
    kernel: &'a Kernel,
    sources: Vec<Vec<usize>>,
    waits: bool,
    early: Vec<EarlyAccess>,
    /// For each loop around the current statement, whether every `break` so far follows a wait.
    breaks: Vec<bool>,
}

impl Kernel {
    /// Finds the accesses to global memory that a wait does not dominate. A non-coherent load is
    /// always among them, since the assembler may move it above any wait.
    pub fn overlap(&self) -> Overlap {
        let (early, breaks) = Default::default();
        let mut search =
            Search { kernel: self, sources: sources(self), waits: false, early, breaks };
        search.block(&self.body, false);
        Overlap::new(search.waits, search.early, self.span.clone())
    }
}

/// For each variable, the parameters that it may be an address into, in order.
fn sources(kernel: &Kernel) -> Vec<Vec<usize>> {
    let mut users = vec![Vec::new(); kernel.types.len()];
    let is_address = |param: &(usize, &Var)| kernel.type_of(*param.1).scalar().is_none();
    let mut pending: Vec<(Var, usize)> = kernel
        .params
        .iter()
        .enumerate()
        .filter(is_address)
        .map(|(place, var)| (*var, place))
        .collect();
    walk(&kernel.body, &mut |Statement { action, .. }| {
        let written = action.writes();
        let flowing = match action {
            // An index says nothing of which buffer is meant.
            Action::Let { op: Op::Offset, operands, .. } => operands[..1].to_vec(),
            Action::Let { .. } | Action::Set { .. } => action.reads(),
            Action::Declare(_) => return,
            _ => return pending.extend(written.iter().map(|var| (*var, UNKNOWN))),
        };
        let is_made_up = matches!(action, Action::Let { op: Op::Bitcast, var, operands }
            if kernel.type_of(*var).scalar().is_none() && kernel.type_of(operands[0]).scalar().is_some());
        pending.extend(written.iter().filter(|_| is_made_up).map(|var| (*var, UNKNOWN)));
        for from in flowing.into_iter().filter_map(Operand::var) {
            users[from.index()].extend(&written);
        }
    });
    let mut sources = vec![Vec::new(); kernel.types.len()];
    while let Some((var, source)) = pending.pop() {
        if let Err(place) = sources[var.index()].binary_search(&source) {
            sources[var.index()].insert(place, source);
            pending.extend(users[var.index()].iter().map(|user: &Var| (*user, source)));
        }
    }
    sources
}

impl Search<'_> {
    /// Takes and gives whether every path to here has waited. That holds where no path leads.
    fn block(&mut self, block: &[Statement], waited: bool) -> bool {
        block.iter().fold(waited, |waited, statement| self.statement(statement, waited))
    }

    fn statement(&mut self, Statement { action, span }: &Statement, waited: bool) -> bool {
        match action {
            Action::Load { pointer, .. } | Action::Store { pointer, .. } if !waited => {
                if let Type::Pointer(Space::Global | Space::Generic, _) =
                    self.kernel.type_of(*pointer)
                {
                    self.report(*pointer, false, span);
                }
                false
            }
            Action::Ptx(instruction) => self.instruction(instruction, waited, span),
            Action::If { then, otherwise, .. } => {
                self.block(then, waited) & self.block(otherwise, waited)
            }
            Action::For { body, .. } | Action::Loop { body, .. } => {
                self.breaks.push(true);
                self.block(body, waited);
                let broke_after = self.breaks.pop() == Some(true);
                waited || broke_after && matches!(action, Action::Loop { .. })
            }
            Action::Scope(body) => self.block(body, waited),
            Action::Break => {
                self.breaks.last_mut().into_iter().for_each(|all| *all &= waited);
                true
            }
            Action::Continue | Action::Return => true,
            _ => waited,
        }
    }

    fn instruction(
        &mut self,
        instruction: &Instruction,
        waited: bool,
        span: &Option<Span>,
    ) -> bool {
        let effects = instruction.effects();
        if effects.contains(Effects::GRID_WAIT) {
            self.waits = true;
            return waited || instruction.guard().is_none();
        }
        let is_non_coherent = effects.contains(Effects::NON_COHERENT);
        let is_access = effects.intersects(Effects::READS | Effects::WRITES | Effects::ORDERS);
        if is_access && (!waited || is_non_coherent) {
            let is_image = effects.contains(Effects::IMAGE);
            let mut handles = Vec::new();
            each_operand(instruction, &mut |parameter, var| {
                let is_global = matches!(
                    parameter.kind(),
                    ParameterKind::Address(PtxSpace::Global | PtxSpace::Generic)
                );
                if is_global
                    || self.kernel.type_of(var) == Type::TensorMap
                    || is_image && handles.is_empty()
                {
                    handles.push(var);
                }
            });
            handles.into_iter().for_each(|var| self.report(var, is_non_coherent, span));
        }
        waited
    }

    fn report(&mut self, address: Var, is_non_coherent: bool, span: &Option<Span>) {
        let sources = &self.sources[address.index()];
        let op = if is_non_coherent { "non-coherent load" } else { "access" };
        let access = |param| EarlyAccess::new(op, param, span.clone());
        if sources.is_empty() || sources.contains(&UNKNOWN) {
            self.early.push(access(None));
        } else {
            self.early.extend(sources.iter().copied().map(Some).map(access));
        }
    }
}
