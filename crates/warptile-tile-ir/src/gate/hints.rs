//! Hints. tileiras 13.2 refuses a wrong one, even for another architecture. Later ones drop it.

use std::fmt::Display;

use warptile_target::{Arch, ArchSet, CudaVersion, Feature};

use super::Gate;
use crate::{Attribute, Hint, HintGroup};

/// What a hint advises on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Kernel,
    View,
    Pointer,
}

impl Owner {
    fn takes(self, hint: Hint) -> bool {
        match hint {
            Hint::ClusterSize(_) | Hint::Occupancy(_) | Hint::WorkerWarps(_) => {
                self == Owner::Kernel
            }
            Hint::Latency(_) => self != Owner::Kernel,
            Hint::AllowTma(_) => self == Owner::View,
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Owner::Kernel => {
                "a kernel takes the integers `num_cta_in_cga`, `occupancy` and `num_worker_warps_per_cta`"
            }
            Owner::View => {
                "a view's access takes the integer `latency` and the boolean `allow_tma`"
            }
            Owner::Pointer => "an access through pointers takes only the integer `latency`",
        }
    }
}

impl Gate<'_> {
    pub(super) fn hints(&mut self, groups: &[HintGroup], owner: Owner) {
        for HintGroup { target, entries } in groups {
            let arch = ArchSet::all().archs().find(|arch| arch.to_string() == **target);
            let is_usable = if **target == *HintGroup::ANY_TARGET {
                self.require(Feature::DefaultHints, "a hint for no named architecture")
            } else if arch.is_none() {
                let remedy = format_args!("name `{}` or {}", HintGroup::ANY_TARGET, ArchSet::all());
                self.dropped(&format_args!("a hint for {}", target.escape_debug()), &remedy);
                false
            } else {
                true
            };
            if is_usable {
                entries.iter().for_each(|(name, value)| self.hint(arch, name, value, owner));
            }
        }
    }

    fn hint(&mut self, arch: Option<Arch>, name: &str, value: &Attribute, owner: Owner) {
        let what = format!("the hint `{}`", name.escape_debug());
        let Some(hint) = Hint::from_entry(name, value).filter(|hint| owner.takes(*hint)) else {
            return self.dropped(&what, &owner.remedy());
        };
        let is_foreign = arch.filter(|arch| *arch != self.target.arch());
        match (hint, hint.check(), is_foreign) {
            (Hint::WorkerWarps(1 | 2 | 16), ..)
                if self.target.assembler() >= CudaVersion::V13_5 => {}
            (_, Err(error), _) => {
                self.dropped(
                    &format_args!("{what} of {}", error.value),
                    &format_args!("use {}", error.allowed),
                );
            }
            (Hint::WorkerWarps(_), _, Some(arch)) => {
                self.require(Feature::WorkerWarps, format_args!("a hint for {arch}"));
            }
            (Hint::ClusterSize(2..), _, Some(arch)) if !ArchSet::WITH_CLUSTERS.has(arch) => {
                self.dropped(&format_args!("{what} for {arch}"), &"leave it out");
            }
            (Hint::WorkerWarps(_), _, None) => _ = self.require(Feature::WorkerWarps, what),
            (Hint::ClusterSize(2..), _, None) if self.require(Feature::Clusters, &what) => {
                self.warn_without_clusters(&what);
            }
            _ => {}
        }
    }

    fn dropped(&mut self, what: &dyn Display, remedy: &dyn Display) {
        if self.require(Feature::UnknownHints, what) {
            self.warn(what, remedy);
        }
    }
}
