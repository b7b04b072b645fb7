//! Whether a target accepts a module.

use std::fmt::Display;

use warptile_target::{ArchSet, CudaVersion, Diagnostics, Feature, Located, Refusal, TileTarget};

use crate::verify::{is_fold, regions};
use crate::{
    Block, ElementType, Field, Hint, HintGroup, Inst, Interner, Kernel, Module, Op, ScalarType,
    SpanId, TileType, Type, Value,
};

impl Module {
    /// Reports everything here that `target` cannot compile, each at its source line.
    pub fn check(&self, target: TileTarget) -> Result<(), Diagnostics<Refusal>> {
        let mut found = Vec::new();
        for kernel in self.kernels() {
            let types_seen = Interner::default();
            let mut gate = Gate { module: self, kernel, target, types_seen, found: &mut found };
            gate.hints(kernel.hints(), kernel.span());
            gate.block(kernel.body(), Inside::default());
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

/// The kinds of region around an operation.
#[derive(Clone, Copy, Default)]
struct Inside {
    a_loop: bool,
    a_fold: bool,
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

    /// Refuses `what` on any assembler before `needed`, whatever the architecture.
    fn mended_in(&mut self, needed: CudaVersion, what: impl Display, span: Option<SpanId>) {
        let (assembler, arch) = (self.target.assembler(), self.target.arch());
        if assembler < needed {
            let what = what.to_string();
            self.report(Err(Refusal::AssemblerTooOld { what, needed, assembler, arch }), span);
        }
    }

    fn block(&mut self, block: &Block, inside: Inside) {
        for inst in &block.ops {
            self.op(inst, inside);
            self.assembler_faults(inst, inside);
            let inside = Inside {
                a_loop: inside.a_loop || matches!(inst.op, Op::Loop { .. }),
                a_fold: inside.a_fold || is_fold(&inst.op),
            };
            regions(&inst.op).into_iter().for_each(|region| self.block(region, inside));
        }
    }

    /// Valid operations that one release fails on.
    fn assembler_faults(&mut self, Inst { op, span, .. }: &Inst, inside: Inside) {
        match op {
            Op::If { .. } | Op::DivI { .. } | Op::MakeTensorView { .. }
                if inside.a_fold && self.target.assembler() == CudaVersion::V13_3 =>
            {
                let what = format_args!("cuda_tile.{} in a reduction or a scan", op.info().name);
                self.mended_in(CudaVersion::V13_4, what, *span);
            }
            Op::FToI { saturating: true, source, .. } => {
                let source = self.module.ty(self.kernel.type_of(*source));
                if let Some(ty) = source.as_tile().and_then(TileType::scalar)
                    && ty.bits() == 8
                {
                    let what = format_args!("a saturating cuda_tile.ftoi from {ty}");
                    self.mended_in(CudaVersion::V13_5, what, *span);
                }
            }
            _ => {}
        }
    }

    fn op(&mut self, Inst { op, results, span }: &Inst, inside: Inside) {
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
        if inside.a_loop && matches!(op, Op::Return { .. }) {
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
            struct Group {
                arch: Option<warptile_target::Arch>,
                hints: Vec<Hint>,
            }
            let hints =
                group.entries.iter().filter_map(|(name, value)| Hint::from_entry(name, value));
            let group = Group { arch: group.target.parse().ok(), hints: hints.collect() };
            if group.arch.is_none() {
                let what = "a hint for no named architecture";
                self.report(self.target.require(Feature::DefaultHints, what), span);
            }
            if let Some(arch) = group.arch.filter(|arch| *arch != self.target.arch()) {
                // 13.2 checks even the hints that it will not use.
                let is_known = |hint: &Hint| match hint {
                    Hint::ClusterSize(2..) => arch.number() >= 90,
                    Hint::WorkerWarps(_) => false,
                    _ => true,
                };
                if !(ArchSet::all().has(arch) && group.hints.iter().all(is_known)) {
                    self.mended_in(CudaVersion::V13_3, format_args!("a hint for {arch}"), span);
                }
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
