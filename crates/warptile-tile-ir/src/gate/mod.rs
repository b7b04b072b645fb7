//! Whether a target accepts a module, and what it would ignore.

mod aborts;
mod guards;
mod hints;

use std::fmt::Display;

use warptile_target::BytecodeVersion::{self, V13_3, V13_5};
use warptile_target::{ArchSet, Diagnostics, Feature, Located, Refusal, TileTarget, Warning};

use self::hints::Owner;
use crate::ScalarType::{BF16, F4E2M1FN, F8E4M3FN, F8E5M2, F8E5M3FNU, F8E8M0FNU};
use crate::verify::is_fold;
use crate::{
    Block, ElementType, Field, Inst, Kernel, Module, Op, PointerClass, Rounding, ScalarType,
    SpanId, Type, TypeId, Value, scalar_since,
};

impl Module {
    /// Reports everything here that `target` cannot compile, each at its source line: first the
    /// operations and options, and then each type once.
    pub fn check(&self, target: TileTarget) -> Result<(), Diagnostics<Refusal>> {
        let found = Gate::run(self, target).refusals.into_iter();
        Diagnostics::check(
            found.map(|(refusal, span)| Located::new(refusal, self.locate(span))).collect(),
        )
    }

    /// What `target` accepts and then ignores or compiles to slow code, each at its source line.
    pub fn warnings(&self, target: TileTarget) -> Vec<Located<Warning>> {
        let found = Gate::run(self, target).warnings.into_iter();
        found.map(|(warning, span)| Located::new(warning, self.locate(span))).collect()
    }
}

/// A part of a type that not every target has.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Scalar(ScalarType),
    Class(PointerClass),
}

/// The kinds of region around an operation.
#[derive(Clone, Copy, Default)]
struct Inside {
    a_loop: bool,
    a_fold: bool,
}

struct Gate<'a> {
    module: &'a Module,
    target: TileTarget,
    /// The source of what is being checked.
    span: Option<SpanId>,
    /// Each part of a type, with the place where it is best shown.
    parts: Vec<(Part, Option<SpanId>)>,
    /// Whether the refusal of an operation has named f8E5M3FNU already.
    has_refused_e5m3: bool,
    refusals: Vec<(Refusal, Option<SpanId>)>,
    warnings: Vec<(Warning, Option<SpanId>)>,
}

impl<'a> Gate<'a> {
    fn run(module: &'a Module, target: TileTarget) -> Gate<'a> {
        let (parts, has_refused_e5m3, refusals, warnings) = Default::default();
        let mut gate =
            Gate { module, target, span: None, parts, has_refused_e5m3, refusals, warnings };
        if module.producer().is_some() {
            gate.since(V13_3, "a module's producer");
        }
        module.kernels().iter().for_each(|kernel| gate.kernel(kernel));
        for global in module.globals() {
            gate.span = global.span;
            gate.since(global.visibility.since(), format_args!("a {} global", global.visibility));
            if global.constant {
                gate.since(V13_3, "a constant global");
            }
            gate.note(global.ty);
        }
        for (part, span) in std::mem::take(&mut gate.parts) {
            gate.span = span;
            if !(gate.has_refused_e5m3 && part == Part::Scalar(F8E5M3FNU)) {
                gate.part(part);
            }
        }
        gate
    }

    fn passes(&mut self, verdict: Result<(), Refusal>) -> bool {
        verdict.map_err(|refusal| self.refusals.push((refusal, self.span))).is_ok()
    }

    fn since(&mut self, needed: BytecodeVersion, what: impl Display) -> bool {
        self.passes(self.target.require_bytecode(needed, what))
    }

    fn require(&mut self, feature: Feature, what: impl Display) -> bool {
        self.passes(self.target.require(feature, what))
    }

    fn warn(&mut self, what: &dyn Display, remedy: &dyn Display) {
        self.warnings.push((self.target.ignores(what, remedy), self.span));
    }

    /// Warns about `what` on an architecture that has no clusters.
    fn warn_without_clusters(&mut self, what: &dyn Display) {
        if !ArchSet::WITH_CLUSTERS.has(self.target.arch()) {
            self.warn(
                what,
                &format_args!("compile for {}, or leave it out", ArchSet::WITH_CLUSTERS),
            );
        }
    }

    fn kernel(&mut self, kernel: &Kernel) {
        self.span = kernel.span();
        self.hints(kernel.hints(), Owner::Kernel);
        if kernel.param_attributes().iter().any(|entries| !entries.is_empty()) {
            self.since(V13_5, "a parameter's attribute");
        }
        self.block(kernel, kernel.body(), Inside::default());
        self.aborts(kernel);
        self.guards(kernel.body(), false);
        // Pointers and views lead to a tile, whose line says more than theirs, so they come last.
        kernel.body().walk(&mut |inst| {
            self.span = inst.span;
            let results = inst.results.iter().map(|result| kernel.type_of(result));
            results.for_each(|ty| self.note(ty));
        });
        self.span = kernel.span();
        kernel.body().args.iter().for_each(|param| self.note(kernel.type_of(*param)));
    }

    fn block(&mut self, kernel: &Kernel, block: &Block, inside: Inside) {
        for inst in &block.ops {
            self.span = inst.span;
            if self.is_writable(&inst.op) {
                self.op(kernel, inst, inside);
            }
            for ty in inst.results.iter().map(|result| kernel.type_of(result)) {
                if self.module.ty(ty).as_tile().is_some_and(|tile| tile.scalar().is_some()) {
                    self.note(ty);
                }
            }
            let inside = Inside {
                a_loop: inside.a_loop || matches!(inst.op, Op::Loop { .. }),
                a_fold: inside.a_fold || is_fold(&inst.op),
            };
            inst.op.regions().into_iter().for_each(|region| self.block(kernel, region, inside));
        }
    }

    /// Whether the bytecode version can hold `op` with its options.
    fn is_writable(&mut self, op: &Op) -> bool {
        let row = op.info();
        self.since(row.since, format_args!("cuda_tile.{}", row.name))
            && op.with_fields(|fields| {
                let mut holds = true;
                for (info, field) in fields {
                    let needed = info.version_for(field);
                    if needed > self.target.bytecode() {
                        holds &= self.since(needed, row.with_option(info, field));
                    }
                    if let Field::Hints(groups) = field {
                        let is_view =
                            matches!(op, Op::LoadViewTko { .. } | Op::StoreViewTko { .. });
                        self.hints(groups, if is_view { Owner::View } else { Owner::Pointer });
                    }
                }
                holds
            })
    }

    fn op(&mut self, kernel: &Kernel, inst: &Inst, inside: Inside) {
        let (module, name) = (self.module, inst.op.info().name);
        let element = |value: Value| {
            module.ty(kernel.type_of(value)).as_tile().and_then(|tile| tile.scalar())
        };
        match inst.op {
            Op::Ptx { ref opcode, .. } => {
                let refusal = Refusal::NativeOnly { what: format!("`ptx!({opcode:?})` on tiles") };
                self.refusals.push((refusal, self.span));
            }
            Op::Return { .. } if inside.a_loop => {
                self.require(Feature::ReturnInLoop, "`return` inside `loop`");
            }
            Op::If { .. } | Op::DivI { .. } | Op::MakeTensorView { .. } if inside.a_fold => {
                self.require(
                    Feature::BranchInFold,
                    format_args!("cuda_tile.{name} in a reduction or a scan"),
                );
            }
            Op::FToI { saturating: true, source, .. } => {
                if let Some(ty) = element(source).filter(|ty| ty.bits() <= 8) {
                    self.require(
                        Feature::SaturatingFp8,
                        format_args!("a saturating cuda_tile.ftoi from {ty}"),
                    );
                }
            }
            Op::FToF { source, .. } if element(inst.results.at(0)) == Some(F8E8M0FNU) => {
                match element(source) {
                    Some(from @ (ScalarType::F64 | F8E4M3FN | F8E5M2)) => self.require(
                        Feature::AnyToE8M0,
                        format_args!("cuda_tile.ftof from {from} to f8E8M0FNU"),
                    ),
                    _ => self.require(Feature::ToE8M0, "cuda_tile.ftof to f8E8M0FNU"),
                };
            }
            Op::FToF { rounding, .. } if rounding != Rounding::NearestEven => {
                self.require(
                    Feature::DirectedRounding,
                    format_args!("cuda_tile.ftof with `{rounding}`"),
                );
            }
            Op::MmaFScaled { lhs_scale, .. } if element(lhs_scale) == Some(F8E5M3FNU) => {
                let what = "cuda_tile.mmaf_scaled with f8E5M3FNU scales";
                if !(self.since(scalar_since(F8E5M3FNU), what) && self.require(Feature::E5M3, what))
                {
                    self.has_refused_e5m3 = true;
                }
            }
            Op::MmaFScaled { .. } => _ = self.require(Feature::ScaledMma, "cuda_tile.mmaf_scaled"),
            Op::AtomicRmwTko { tile, .. } | Op::AtomicRedViewTko { tile, .. }
                if element(tile) == Some(BF16) =>
            {
                self.require(Feature::Bf16Atomics, format_args!("cuda_tile.{name} on bf16"));
            }
            Op::GdcLaunchDependentsTko { .. } | Op::GdcWaitTko { .. } => {
                self.warn_without_clusters(&format_args!("cuda_tile.{name}"));
            }
            _ => {}
        }
    }

    /// Remembers where each part of `ty` first appears.
    fn note(&mut self, ty: TypeId) {
        let (scalar, class) = match self.module.ty(ty) {
            Type::Tile(tile) => match tile.element {
                ElementType::Scalar(scalar) => (scalar, None),
                ElementType::Pointer(pointer) => (pointer.pointee, pointer.class),
            },
            // Every view starts as a pointer of the same element type and class.
            _ => return,
        };
        for part in [Part::Scalar(scalar)].into_iter().chain(class.map(Part::Class)) {
            if self.parts.iter().all(|(seen, _)| *seen != part) {
                self.parts.push((part, self.span));
            }
        }
    }

    fn part(&mut self, part: Part) {
        let (what, since) = match part {
            Part::Scalar(scalar) => (scalar.to_string(), scalar_since(scalar)),
            Part::Class(class) => (format!("a pointer of class `{class}`"), class.since()),
        };
        let feature = match part {
            Part::Scalar(F8E4M3FN | F8E5M2) => Feature::Fp8,
            Part::Scalar(F8E8M0FNU) => Feature::E8M0,
            Part::Scalar(F4E2M1FN) => Feature::Fp4,
            Part::Scalar(F8E5M3FNU) => Feature::E5M3,
            Part::Class(PointerClass::Unicast | PointerClass::Multicast) => Feature::Multicast,
            _ => Feature::Kernel,
        };
        if self.since(since, &what) {
            self.require(feature, what);
        }
    }
}
