//! PTX targets, and sets of them.

use std::fmt;
use std::ops::{BitAnd, BitOr};
use std::str::FromStr;

use warptile_target::Arch;

use crate::error::choice;
use crate::{Error, IsaVersion};

/// Each target's number, its suffix, and the first version that knows it.
#[rustfmt::skip]
const TARGETS: [(u32, &str, (u8, u8)); 26] = [
    (75, "", (6, 3)), (80, "", (7, 0)), (86, "", (7, 1)),
    (87, "", (7, 4)), (88, "", (9, 0)), (89, "", (7, 8)),
    (90, "", (7, 8)), (90, "a", (8, 0)),
    (100, "", (8, 6)), (100, "f", (8, 8)), (100, "a", (8, 6)),
    (103, "", (8, 8)), (103, "f", (8, 8)), (103, "a", (8, 8)),
    (107, "", (9, 4)), (107, "f", (9, 4)), (107, "a", (9, 4)),
    (110, "", (9, 0)), (110, "f", (9, 0)), (110, "a", (9, 0)),
    (120, "", (8, 7)), (120, "f", (8, 8)), (120, "a", (8, 7)),
    (121, "", (8, 8)), (121, "f", (8, 8)), (121, "a", (8, 8)),
];

/// What a module's `.target` names: `sm_90`, `sm_100f` or `sm_100a`.
///
/// Targets are not ordered by ability: ask a [`TargetSet`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target(u8);

impl Target {
    pub(crate) const OLDEST: Target = Target(0);

    /// Every target, in numeric order.
    pub fn all() -> impl Iterator<Item = Target> + Clone {
        (0..TARGETS.len() as u8).map(Target)
    }

    /// The target without a suffix, whose code also runs on later architectures.
    pub fn portable(arch: Arch) -> Option<Target> {
        Self::all().find(|target| target.arch() == arch)
    }

    /// The target that allows all that `arch` can do: `sm_90a` for `sm_90`.
    pub fn specific(arch: Arch) -> Option<Target> {
        Self::all().filter(|target| target.arch() == arch).last()
    }

    /// The architecture, without the suffix.
    pub fn arch(self) -> Arch {
        Arch::from_compute_capability(self.number() / 10, self.number() % 10)
    }

    /// The first version in which `.target` may name this.
    pub fn first_version(self) -> IsaVersion {
        let (major, minor) = TARGETS[usize::from(self.0)].2;
        IsaVersion::of(major, minor)
    }

    fn number(self) -> u32 {
        TARGETS[usize::from(self.0)].0
    }

    fn suffix(self) -> &'static str {
        TARGETS[usize::from(self.0)].1
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}{}", self.number(), self.suffix()))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Target, Error> {
        let name = text.strip_prefix("sm_").or(text.strip_prefix("compute_")).unwrap_or("");
        let digits = name.trim_end_matches(['a', 'f']);
        let wanted = (digits.parse().ok(), &name[digits.len()..]);
        Target::all()
            .find(|target| (Some(target.number()), target.suffix()) == wanted)
            .ok_or_else(|| Error::UnknownTarget { text: text.to_owned() })
    }
}

/// A set of [`Target`]s. It displays as a choice: `sm_90 or later`, `sm_100a or sm_110a`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TargetSet(u32);

impl TargetSet {
    /// Every target.
    pub const ALL: Self = Self((1 << TARGETS.len()) - 1);
    /// No target.
    pub const NONE: Self = Self(0);

    /// Whether `target` is in the set.
    pub fn has(self, target: Target) -> bool {
        self.0 & 1 << target.0 != 0
    }

    /// The members, in numeric order.
    pub fn iter(self) -> impl Iterator<Item = Target> {
        Target::all().filter(move |target| self.has(*target))
    }

    fn such_that(test: impl Fn(Target) -> bool) -> Self {
        Self(Target::all().filter(|target| test(*target)).map(|target| 1 << target.0).sum())
    }

    /// Reads the table's notation, which `isa/README.md` describes: `sm_90a,sm_100f+`.
    pub(crate) fn from_notation(text: &str) -> Option<Self> {
        text.split(',').try_fold(Self::NONE, |set, item| {
            let first: Target = item.trim_end_matches('+').parse().ok()?;
            let suffixed = |t: Target| t.number() >= first.number() && !t.suffix().is_empty();
            let members = Self::such_that(|t| match (first.suffix(), item.ends_with('+')) {
                ("", true) => t.number() >= first.number(),
                (_, true) => suffixed(t),
                ("f", false) => suffixed(t) && t.number() / 10 == first.number() / 10,
                _ => t == first,
            });
            Some(set | members)
        })
    }
}

impl BitAnd for TargetSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for TargetSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for TargetSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.iter().next() {
            None => f.write_str("no target"),
            Some(first) if *self == Self::such_that(|target| target.number() >= first.number()) => {
                write!(f, "{first} or later")
            }
            Some(_) => f.write_str(&choice(self.iter())),
        }
    }
}

impl fmt::Debug for TargetSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
