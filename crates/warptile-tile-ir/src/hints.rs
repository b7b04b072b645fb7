//! Advice to the assembler.

use std::sync::Arc;

use warptile_target::Arch;

use crate::{Attribute, Block, Dictionary, Literal, Module, Op, ScalarType};

/// Advice to the assembler. It changes speed and never results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Hint {
    /// For a kernel: how many thread blocks form one tile block.
    ClusterSize(u32),
    /// For a kernel: how many blocks should fit on a multiprocessor at once.
    Occupancy(u32),
    /// For a kernel: how many warps of a block compute.
    WorkerWarps(u32),
    /// For a load or store: how slow it is expected to be, from 1 to 10.
    Latency(u32),
    /// For a load or store: whether the tensor memory accelerator may carry it out.
    AllowTma(bool),
}

impl Hint {
    /// The name in Tile IR.
    pub const fn name(self) -> &'static str {
        match self {
            Hint::ClusterSize(_) => "num_cta_in_cga",
            Hint::Occupancy(_) => "occupancy",
            Hint::WorkerWarps(_) => "num_worker_warps_per_cta",
            Hint::Latency(_) => "latency",
            Hint::AllowTma(_) => "allow_tma",
        }
    }

    /// The hint that an entry of a [`HintGroup`] states, if its name and type of value are known.
    pub fn from_entry(name: &str, value: &Attribute) -> Option<Hint> {
        let named = |hint: &Hint| hint.name() == name;
        match *value {
            Attribute::Bool(on) => Some(Hint::AllowTma(on)).filter(named),
            Attribute::Literal(Literal { ty: ScalarType::I1, bits }) => {
                Some(Hint::AllowTma(bits != 0)).filter(named)
            }
            Attribute::Literal(Literal { ty, bits }) if !ty.is_float() => {
                let n = u32::try_from(bits).unwrap_or(u32::MAX);
                [Hint::ClusterSize(n), Hint::Occupancy(n), Hint::WorkerWarps(n), Hint::Latency(n)]
                    .into_iter()
                    .find(named)
            }
            _ => None,
        }
    }

    fn value(self) -> Attribute {
        match self {
            Hint::ClusterSize(n) | Hint::Occupancy(n) | Hint::WorkerWarps(n) | Hint::Latency(n) => {
                Attribute::Literal(Literal { ty: ScalarType::I32, bits: n.into() })
            }
            Hint::AllowTma(on) => Attribute::Bool(on),
        }
    }

    /// Refuses a value that the assembler would drop without a word.
    pub fn check(self) -> Result<(), HintError> {
        let (value, valid, allowed) = match self {
            Hint::ClusterSize(n) => (n, n.is_power_of_two() && n <= 16, "1, 2, 4, 8 or 16"),
            Hint::Occupancy(n) => (n, (1..=32).contains(&n), "1 to 32"),
            Hint::WorkerWarps(n) => (n, n == 4 || n == 8, "4 or 8"),
            Hint::Latency(n) => (n, (1..=10).contains(&n), "1 to 10"),
            Hint::AllowTma(_) => return Ok(()),
        };
        if valid { Ok(()) } else { Err(HintError { name: self.name(), value, allowed }) }
    }
}

/// A hint whose value is out of range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("the hint `{name}` cannot be {value}")]
#[diagnostic(help("use {allowed}"))]
pub struct HintError {
    name: &'static str,
    pub(crate) value: u32,
    pub(crate) allowed: &'static str,
}

/// The hints for one architecture. Names and values that no assembler knows are kept as they came.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HintGroup {
    /// An architecture's name, or [`ANY_TARGET`](Self::ANY_TARGET).
    pub target: Arc<str>,
    /// The hints, by name.
    pub entries: Dictionary,
}

impl HintGroup {
    /// The target whose hints apply wherever no other group gives them.
    pub const ANY_TARGET: &str = "default";

    /// `hints` for `arch`, or with `None` for any architecture.
    pub fn new(arch: Option<Arch>, hints: impl IntoIterator<Item = Hint>) -> HintGroup {
        HintGroup {
            target: arch.map_or(Self::ANY_TARGET.into(), |arch| arch.to_string().into()),
            entries: hints.into_iter().map(|hint| (hint.name().into(), hint.value())).collect(),
        }
    }

    /// Whether its hints hold on `arch`, or with `None` on every architecture.
    pub(crate) fn applies_to(&self, arch: Option<Arch>) -> bool {
        *self.target == *Self::ANY_TARGET || arch.is_some_and(|it| *self.target == it.to_string())
    }

    /// `groups` with `hint` in force on `arch`, in place of any other value of it.
    pub(crate) fn overriding(groups: &[HintGroup], hint: Hint, arch: Option<Arch>) -> Hints {
        let (mut groups, added) = (groups.to_vec(), HintGroup::new(arch, [hint]));
        let is_affected = |group: &&mut HintGroup| arch.is_none() || group.applies_to(arch);
        for HintGroup { entries, .. } in groups.iter_mut().filter(is_affected) {
            let others = entries.iter().filter(|(name, _)| **name != *hint.name());
            *entries = others.chain(added.entries.iter()).cloned().collect();
        }
        if !groups.iter().any(|group| group.applies_to(arch)) {
            groups.push(added);
        }
        groups.into()
    }
}

/// The hints of a kernel, a load or a store.
pub type Hints = Box<[HintGroup]>;

impl Module {
    /// The same module, whose hints for `from` are for `to` instead. `None` names the hints for any
    /// architecture.
    pub fn with_hints_moved(&self, from: Option<Arch>, to: Arch) -> Module {
        fn each_in(block: &mut Block, visit: &impl Fn(&mut Hints)) {
            for inst in &mut block.ops {
                match &mut inst.op {
                    Op::LoadPtrTko { hints, .. }
                    | Op::StorePtrTko { hints, .. }
                    | Op::LoadViewTko { hints, .. }
                    | Op::LoadViewMasked { hints, .. }
                    | Op::StoreViewTko { hints, .. } => hints.iter_mut().for_each(visit),
                    op => op.for_each_region_mut(&mut |region| each_in(region, visit)),
                }
            }
        }
        let (mut module, from) = (self.clone(), HintGroup::new(from, []).target);
        let retarget = |hints: &mut Hints| {
            let groups = hints.iter_mut().filter(|group| group.target == from);
            groups.for_each(|group| group.target = to.to_string().into());
        };
        for kernel in &mut module.kernels {
            retarget(&mut kernel.hints);
            each_in(&mut kernel.body, &retarget);
        }
        module
    }
}
