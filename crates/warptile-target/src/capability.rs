//! The capability table: the architectures on which each assembler accepts each feature.
//!
//! Support follows the assembler, whatever the version of the file it is given. Which opcodes and
//! types a file can hold follows the file's version, and stands in the op table of Tile IR.

use crate::{Arch, ArchSet, CudaVersion};

const NONE: ArchSet = ArchSet::empty();
const ALL: ArchSet = ArchSet::all();
const SM_107: ArchSet = ArchSet::SM_107;
const FROM_100: ArchSet = ArchSet::SM_100
    .union(ArchSet::SM_103)
    .union(SM_107)
    .union(ArchSet::SM_110)
    .union(ArchSet::SM_120)
    .union(ArchSet::SM_121);
const FROM_90: ArchSet = FROM_100.union(ArchSet::SM_90);
const FROM_89: ArchSet = FROM_90.union(ArchSet::SM_89);
const MULTICAST: ArchSet = ArchSet::SM_100.union(ArchSet::SM_103).union(SM_107);
const NOT_107: ArchSet = ALL.difference(SM_107);
const NOT_90_107: ArchSet = NOT_107.difference(ArchSet::SM_90);

macro_rules! capabilities {
    ($(#[doc = $doc:literal] $name:ident $columns:tt)*) => {
        /// Something that only some assemblers or architectures accept.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Feature {
            $(#[doc = $doc] $name,)*
        }

        impl Feature {
            /// Every feature, in the table's order.
            pub const ALL: &[Feature] = &[$(Feature::$name),*];

            /// What the feature is, as a sentence of Markdown.
            pub fn description(self) -> &'static str {
                match self { $(Feature::$name => $doc.trim_ascii(),)* }
            }

            fn columns(self) -> [ArchSet; CudaVersion::ASSEMBLERS.len()] {
                match self {
                    $(Feature::$name => $columns,)*
                }
            }
        }
    };
}

capabilities! {
    //                 13.2        13.3      13.4      13.5
    /// Compiling any kernel. This row bounds every other.
    Kernel            [NOT_90_107, NOT_107,  ALL,      ALL]
    /// The types f8E4M3FN and f8E5M2.
    Fp8               [FROM_100,   FROM_90,  FROM_90,  FROM_89]
    /// The type f8E8M0FNU.
    E8M0              [FROM_100,   FROM_100, FROM_100, FROM_100]
    /// The type f4E2M1FN.
    Fp4               [NONE,       FROM_100, FROM_100, FROM_100]
    /// The type f8E5M3FNU, also as the scales of `mmaf_scaled`.
    E5M3              [NONE,       NONE,     SM_107,   SM_107]
    /// `mmaf_scaled`.
    ScaledMma         [NONE,       FROM_100, FROM_100, FROM_100]
    /// `ftof` to f8E8M0FNU.
    ToE8M0            [NONE,       FROM_100, FROM_100, FROM_100]
    /// `ftof` to f8E8M0FNU from f64, f8E4M3FN or f8E5M2.
    AnyToE8M0         [NONE,       NONE,     FROM_100, FROM_100]
    /// Any other `ftof` that does not round to nearest even.
    DirectedRounding  [NONE,       NONE,     ALL,      ALL]
    /// A saturating `ftoi` from a float of 8 bits or fewer.
    SaturatingFp8     [NONE,       NONE,     NONE,     ALL]
    /// Atomic addition of bf16.
    Bf16Atomics       [NONE,       FROM_89,  FROM_89,  FROM_89]
    /// Unicast and multicast pointers, and the multimem operations.
    Multicast         [NONE,       NONE,     NONE,     MULTICAST]
    /// `if`, `divi` or `make_tensor_view` in the body of a reduction or a scan.
    BranchInFold      [ALL,        NONE,     ALL,      ALL]
    /// A cluster of more than one thread block.
    Clusters          [FROM_100,   ALL,      ALL,      ALL]
    /// The hint for the number of worker warps.
    WorkerWarps       [NONE,       ALL,      ALL,      ALL]
    /// Hints that name no architecture.
    DefaultHints      [NONE,       ALL,      ALL,      ALL]
    /// Hints with unknown names or targets, or with values out of range.
    UnknownHints      [NONE,       ALL,      ALL,      ALL]
    /// `return` inside `loop`.
    ReturnInLoop      [NONE,       NONE,     ALL,      ALL]
}

impl Feature {
    /// The architectures on which `assembler` accepts this feature.
    pub fn archs(self, assembler: CudaVersion) -> ArchSet {
        let column = CudaVersion::ASSEMBLERS.iter().rposition(|known| *known <= assembler);
        column.map_or(NONE, |column| self.columns()[column] & Feature::Kernel.columns()[column])
    }

    /// The oldest assembler that accepts this feature on `arch`.
    pub fn first_assembler(self, arch: Arch) -> Option<CudaVersion> {
        CudaVersion::ASSEMBLERS.iter().copied().find(|assembler| self.archs(*assembler).has(arch))
    }
}
