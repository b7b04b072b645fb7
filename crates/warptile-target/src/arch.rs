//! GPU architectures, and sets of them.

use std::fmt;
use std::str::FromStr;

/// The most shared memory that a kernel can declare with a fixed size, on any architecture.
pub const MAX_STATIC_SHARED_BYTES: u32 = 48 * 1024;

/// A GPU architecture, such as `sm_90`.
///
/// Any compute capability can be named, so a GPU newer than this crate is refused by name.
/// Architectures are not ordered by ability: ask an [`ArchSet`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Arch(u32);

macro_rules! architectures {
    ($($bit:literal $name:ident $number:literal $family:literal,)*) => {
        impl Arch {
            $(
                #[doc = concat!("`sm_", $number, "`, of the ", $family, " family.")]
                pub const $name: Arch = Arch($number);
            )*
        }

        bitflags::bitflags! {
            /// A set of the architectures that Tile IR can target.
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            pub struct ArchSet: u32 {
                $(
                    #[doc = concat!("The set that holds only `sm_", $number, "`.")]
                    const $name = 1 << $bit;
                )*
            }
        }

        const KNOWN: &[(Arch, ArchSet)] = &[$((Arch::$name, ArchSet::$name)),*];
    };
}

architectures! {
    0 SM_80 80 "Ampere",
    1 SM_86 86 "Ampere",
    2 SM_87 87 "Ampere",
    3 SM_88 88 "Ampere",
    4 SM_89 89 "Ada",
    5 SM_90 90 "Hopper",
    6 SM_100 100 "Blackwell",
    7 SM_103 103 "Blackwell",
    8 SM_107 107 "SM107",
    9 SM_110 110 "Blackwell",
    10 SM_120 120 "Blackwell",
    11 SM_121 121 "Blackwell",
}

impl Arch {
    /// The architecture of a device with compute capability `major.minor`.
    pub const fn from_compute_capability(major: u32, minor: u32) -> Arch {
        Arch(major.saturating_mul(10).saturating_add(minor))
    }

    /// The number in the name: 90 for `sm_90`.
    pub const fn number(self) -> u32 {
        self.0
    }

    /// The architectures whose cubins a GPU of this one runs, newest first.
    ///
    /// A cubin runs on later minor versions of its architecture, but not on Tegra's (sm_87 and
    /// sm_88). From sm_90 on, kernels are compiled for targets such as `sm_90a`, which are exact.
    pub fn runs_cubins_of(self) -> impl Iterator<Item = Arch> {
        let earlier: &[Arch] = match self {
            Arch::SM_86 => &[Arch::SM_80],
            Arch::SM_89 => &[Arch::SM_86, Arch::SM_80],
            _ => &[],
        };
        std::iter::once(self).chain(earlier.iter().copied())
    }

    /// The most shared memory that one block can have, static and dynamic together. It is `None`
    /// for an architecture whose limit is not known.
    pub const fn max_shared_bytes(self) -> Option<u32> {
        let kib = match self.0 {
            75 => 64,
            80 | 87 => 163,
            86 | 89 | 120 | 121 => 99,
            90 | 100 | 103 | 110 => 227,
            _ => return None,
        };
        Some(kib * 1024)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}", self.0))
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that does not name an architecture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("`{0}` is not a GPU architecture")]
#[diagnostic(help("write `sm_` and the compute capability with no suffix, such as sm_90"))]
pub struct ParseArchError(String);

impl FromStr for Arch {
    type Err = ParseArchError;

    fn from_str(text: &str) -> Result<Arch, ParseArchError> {
        let number = text.strip_prefix("sm_").and_then(|digits| digits.parse().ok());
        number.map(Arch).ok_or_else(|| ParseArchError(text.to_owned()))
    }
}

impl ArchSet {
    /// The architectures that have thread block clusters and programmatic dependent launch.
    pub const WITH_CLUSTERS: ArchSet = ArchSet::all().difference(
        ArchSet::SM_80
            .union(ArchSet::SM_86)
            .union(ArchSet::SM_87)
            .union(ArchSet::SM_88)
            .union(ArchSet::SM_89),
    );

    /// Whether `arch` is in the set.
    pub fn has(self, arch: Arch) -> bool {
        self.archs().any(|member| member == arch)
    }

    /// The members, in numeric order.
    pub fn archs(self) -> impl Iterator<Item = Arch> {
        KNOWN.iter().filter(move |(_, bit)| self.contains(*bit)).map(|(arch, _)| *arch)
    }
}

/// Reads as a choice: `sm_100, sm_103 or sm_107`.
impl fmt::Display for ArchSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.archs().map(|arch| arch.to_string()).collect();
        match names.as_slice() {
            [] => f.write_str("no architecture"),
            [only] => f.write_str(only),
            [rest @ .., last] => write!(f, "{} or {last}", rest.join(", ")),
        }
    }
}
