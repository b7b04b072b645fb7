//! What a traced kernel takes for granted about its launch, apart from what it does.
//!
//! Two specialisations of a kernel often differ only there: one knows that a tensor is aligned, or
//! that an index is in range, and the other does not. The one that assumes less can stand in for both.

use crate::{Block, Effect, Kernel, MemoryOrder, Module, Op, Predicate, Value};

/// Something that a kernel takes for granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assumption {
    /// A parameter is a multiple of a number.
    Divisible {
        /// The parameter's position.
        param: u32,
        /// The base-2 logarithm of the number.
        log2: u32,
    },
    /// The index of a load from a view is in range. It holds the number of such loads before it.
    InRange(u32),
}

impl Module {
    /// The same module without the `assume`s that give `results`, which are at the top level of its
    /// first kernel.
    #[must_use]
    pub fn without_assumptions(mut self, results: &[Value]) -> Module {
        if let Some(kernel) = self.kernels.first_mut().filter(|_| !results.is_empty()) {
            forget(kernel, |result| results.contains(&result));
        }
        self
    }

    /// The outline of a traced module's first kernel, and in order, what the kernel assumes beyond it.
    ///
    /// If two modules print the same outline, and one's assumptions are among the other's, then it
    /// gives the other's results wherever that may run. The outline itself is only for comparing.
    pub fn outline(&self) -> (Module, Vec<Assumption>) {
        let (mut module, mut assumptions) = (self.without_locations(), Vec::new());
        let Some(kernel) = module.kernels.first_mut() else { return (module, assumptions) };
        let mut params: Vec<Option<u32>> = vec![None; kernel.value_count()];
        (0..).zip(&kernel.body.args).for_each(|(param, arg)| params[arg.index()] = Some(param));
        let mut is_divisibility = vec![false; params.len()];
        for inst in &kernel.body.ops {
            let Op::Assume { predicate, source } = &inst.op else { continue };
            let (result, param) = (inst.results.at(0).index(), params[source.index()]);
            params[result] = param;
            if let (Predicate::DivBy(by), Some(param)) = (predicate, param) {
                is_divisibility[result] = true;
                assumptions.push(Assumption::Divisible { param, log2: by.ilog2() });
            }
        }
        forget(kernel, |result| is_divisibility[result.index()]);
        let mut is_used = vec![false; params.len()];
        kernel.body.walk(&mut |inst| inst.op.for_each_operand(|it| is_used[it.index()] = true));
        level_loads(&mut kernel.body, &is_used, &mut 0, &mut assumptions);
        remove_unused(&mut kernel.body, &mut vec![false; params.len()]);
        assumptions.sort_unstable();
        (module, assumptions)
    }
}

/// Removes the chosen `assume`s of the kernel's top level. Their users take their operands.
fn forget(kernel: &mut Kernel, is_chosen: impl Fn(Value) -> bool) {
    fn substitute(block: &mut Block, sources: &[Value]) {
        for inst in &mut block.ops {
            inst.op.for_each_operand_mut(&mut |value| *value = sources[value.index()]);
            inst.op.for_each_region_mut(&mut |region| substitute(region, sources));
        }
    }
    let mut sources = Vec::from_iter((0..kernel.value_count()).map(Value::new));
    kernel.body.ops.retain(|inst| match inst.op {
        Op::Assume { source, .. } if is_chosen(inst.results.at(0)) => {
            sources[inst.results.at(0).index()] = sources[source.index()];
            false
        }
        _ => true,
    });
    substitute(&mut kernel.body, &sources);
}

/// Writes guarded and unguarded loads alike, and notes the unguarded ones.
fn level_loads(block: &mut Block, is_used: &[bool], count: &mut u32, found: &mut Vec<Assumption>) {
    for inst in &mut block.ops {
        let is_load = matches!(inst.op, Op::LoadViewMasked { .. } | Op::LoadViewTko { .. });
        match is_load.then(|| inst.op.clone()) {
            Some(Op::LoadViewMasked { hints, view, indices, token, .. }) => {
                inst.op = Op::LoadViewMasked { hints, view, indices, mask: view, token };
            }
            Some(Op::LoadViewTko {
                order: MemoryOrder::Weak,
                hints,
                in_bounds,
                view,
                indices,
                token,
                ..
            }) if !is_used[inst.results.at(1).index()] && !in_bounds.contains(&true) => {
                inst.op = Op::LoadViewMasked { hints, view, indices, mask: view, token };
                inst.results = inst.results.at(0).into();
                found.push(Assumption::InRange(*count));
            }
            _ => {
                inst.op.for_each_region_mut(&mut |it| level_loads(it, is_used, count, found));
                continue;
            }
        }
        *count += 1;
    }
}

/// Removes the arithmetic that nothing reads, such as that of the guards. An `assume` stays, since
/// legalising may rely on one that nothing reads.
fn remove_unused(block: &mut Block, is_used: &mut [bool]) {
    block.ops.reverse();
    block.ops.retain_mut(|inst| {
        let is_kept = inst.op.info().effect != Effect::Pure
            || matches!(inst.op, Op::Assume { .. })
            || !inst.op.regions().is_empty()
            || inst.results.iter().any(|result| is_used[result.index()]);
        if is_kept {
            inst.op.for_each_operand(|operand| is_used[operand.index()] = true);
            inst.op.for_each_region_mut(&mut |region| remove_unused(region, is_used));
        }
        is_kept
    });
    block.ops.reverse();
}
