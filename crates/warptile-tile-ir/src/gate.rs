//! Whether a target accepts a module.

use warptile_target::{Diagnostics, Feature, Located, Refusal, TileTarget};

use crate::{
    Block, ElementType, Field, Hint, HintGroup, Inst, Interner, Kernel, Module, Op, ScalarType,
    SpanId, Type, Value,
};

impl Module {
    /// Reports everything here that `target` cannot compile, each at its source line.
    pub fn check(&self, target: TileTarget) -> Result<(), Diagnostics<Refusal>> {
        let mut found = Vec::new();
        for kernel in self.kernels() {
            let types_seen = Interner::default();
            let mut gate = Gate { module: self, kernel, target, types_seen, found: &mut found };
            gate.hints(kernel.hints(), kernel.span());
            gate.block(kernel.body(), false);
            // A parameter's type is best shown where it is used, so it comes last.
            kernel.body().args.iter().for_each(|param| gate.value(*param, kernel.span()));
        }
        Diagnostics::check(found)
    }
}

fn type_feature(scalar: ScalarType) -> Option<Feature> {
    match scalar {
        ScalarType::F8E4M3FN | ScalarType::F8E5M2 => Some(Feature::Fp8),
        _ => None,
    }
}

fn hint_feature(hint: Hint) -> Option<Feature> {
    match hint {
        Hint::ClusterSize(2..) => Some(Feature::Clusters),
        Hint::WorkerWarps(_) => Some(Feature::WorkerWarps),
        _ => None,
    }
}

struct Gate<'a> {
    module: &'a Module,
    kernel: &'a Kernel,
    target: TileTarget,
    /// A type is refused once, where it first appears.
    types_seen: Interner<ScalarType>,
    found: &'a mut Vec<Located<Refusal>>,
}

impl Gate<'_> {
    fn report(&mut self, verdict: Result<(), Refusal>, span: Option<SpanId>) {
        if let Err(refusal) = verdict {
            self.found.push(Located::new(refusal, self.module.locate(span)));
        }
    }

    fn block(&mut self, block: &Block, in_loop: bool) {
        for inst in &block.ops {
            self.op(inst, in_loop);
            let in_loop = in_loop || matches!(inst.op, Op::Loop { .. });
            inst.op.for_each_region(|region| self.block(region, in_loop));
        }
    }

    fn op(&mut self, Inst { op, results, span }: &Inst, in_loop: bool) {
        let (name, target) = (op.info().name, self.target);
        self.report(
            target.require_bytecode(op.info().since, format_args!("cuda_tile.{name}")),
            *span,
        );
        op.with_fields(|fields| {
            for (info, field) in fields.iter().filter(|(_, field)| !field.is_default()) {
                let what = format_args!("cuda_tile.{name} with `{}`", info.name);
                self.report(target.require_bytecode(info.since, what), *span);
                if let Field::Hints(groups) = field {
                    self.hints(groups, *span);
                }
            }
        });
        if in_loop && matches!(op, Op::Return { .. }) {
            self.report(target.require(Feature::ReturnInLoop, "`return` inside `loop`"), *span);
        }
        // Pointers and views lead to a tile, whose line says more than the parameter list does.
        for result in results.iter() {
            let ty = self.module.ty(self.kernel.type_of(result));
            if ty.as_tile().is_some_and(|tile| tile.scalar().is_some()) {
                self.value(result, *span);
            }
        }
    }

    fn value(&mut self, value: Value, span: Option<SpanId>) {
        let Type::Tile(tile) = self.module.ty(self.kernel.type_of(value)) else { return };
        let scalar = match tile.element {
            ElementType::Scalar(scalar) => scalar,
            ElementType::Pointer(pointer) => pointer.pointee,
        };
        if let Some(feature) = type_feature(scalar)
            && self.types_seen.insert(scalar)
        {
            self.report(self.target.require(feature, scalar), span);
        }
    }

    fn hints(&mut self, groups: &[HintGroup], span: Option<SpanId>) {
        for group in groups {
            if group.arch.is_none() {
                let what = "a hint for no named architecture";
                self.report(self.target.require(Feature::DefaultHints, what), span);
            }
            if group.arch.is_some_and(|arch| arch != self.target.arch()) {
                continue;
            }
            for hint in &group.hints {
                if let Some(feature) = hint_feature(*hint) {
                    let what = format_args!("the hint `{}`", hint.name());
                    self.report(self.target.require(feature, what), span);
                }
            }
        }
    }
}
