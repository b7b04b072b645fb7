//! A selected target, and its refusals.

use std::fmt;

use crate::{Arch, ArchSet, BytecodeVersion, CudaVersion, Feature};

/// An architecture, the assembler that compiles for it, and the bytecode version that it is given.
///
/// The assembler is always one that knows the architecture and reads the bytecode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TileTarget {
    arch: Arch,
    assembler: CudaVersion,
    bytecode: BytecodeVersion,
}

impl TileTarget {
    /// Selects `arch` and `assembler`, with the newest bytecode that the assembler reads.
    pub fn new(arch: Arch, assembler: CudaVersion) -> Result<Self, Refusal> {
        let Some(needed) = Feature::Kernel.first_assembler(arch) else {
            return Err(Refusal::UnknownArch { arch });
        };
        match BytecodeVersion::newest_for(assembler) {
            Some(bytecode) if needed <= assembler => Ok(Self { arch, assembler, bytecode }),
            _ => Err(Refusal::AssemblerTooOld { what: arch.to_string(), needed, assembler, arch }),
        }
    }

    /// Selects another bytecode version.
    pub fn with_bytecode(self, bytecode: BytecodeVersion) -> Result<Self, Refusal> {
        if bytecode.release() > self.assembler {
            return Err(
                self.assembler_too_old(&format_args!("Tile IR {bytecode}"), bytecode.release())
            );
        }
        Ok(Self { bytecode, ..self })
    }

    /// The architecture.
    pub fn arch(self) -> Arch {
        self.arch
    }

    /// The release of `tileiras`.
    pub fn assembler(self) -> CudaVersion {
        self.assembler
    }

    /// The version of the bytecode.
    pub fn bytecode(self) -> BytecodeVersion {
        self.bytecode
    }

    /// Whether the assembler accepts `feature` on this architecture.
    pub fn allows(self, feature: Feature) -> bool {
        feature.archs(self.assembler).has(self.arch)
    }

    /// Refuses `what`, which uses `feature`, unless the target allows it.
    pub fn require(self, feature: Feature, what: impl fmt::Display) -> Result<(), Refusal> {
        if self.allows(feature) { Ok(()) } else { Err(self.refusal(feature, &what)) }
    }

    #[cold]
    fn refusal(self, feature: Feature, what: &dyn fmt::Display) -> Refusal {
        let mut newer = CudaVersion::ASSEMBLERS.iter().filter(|known| **known > self.assembler);
        if let Some(needed) = newer.find(|known| feature.archs(**known).has(self.arch)) {
            return self.assembler_too_old(what, *needed);
        }
        let needed = (CudaVersion::ASSEMBLERS.iter())
            .map(|known| feature.archs(self.assembler.max(*known)))
            .find(|archs| !archs.is_empty())
            .unwrap_or(ArchSet::empty());
        Refusal::WrongArch { what: what.to_string(), needed, target: self }
    }

    /// Refuses `what`, which bytecode holds from `needed` on, unless the target's is that new.
    pub fn require_bytecode(
        self,
        needed: BytecodeVersion,
        what: impl fmt::Display,
    ) -> Result<(), Refusal> {
        if self.bytecode >= needed {
            return Ok(());
        }
        Err(Refusal::BytecodeTooOld { what: what.to_string(), needed, target: self })
    }

    fn assembler_too_old(self, what: &dyn fmt::Display, needed: CudaVersion) -> Refusal {
        let Self { arch, assembler, .. } = self;
        Refusal::AssemblerTooOld { what: what.to_string(), needed, assembler, arch }
    }
}

impl fmt::Display for TileTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tile IR {}, target {}", self.bytecode, self.arch)
    }
}

/// Why a target cannot compile something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum Refusal {
    /// No known assembler compiles Tile IR for this architecture.
    #[error("Tile IR cannot target {arch}")]
    #[diagnostic(help("use a GPU of architecture {}, or the interpreter", ArchSet::all()))]
    UnknownArch { arch: Arch },

    /// Tile IR has no way to say this.
    #[error("tileiras cannot compile {what}")]
    #[diagnostic(help("use the native back end"))]
    NativeOnly { what: String },

    /// A newer assembler would accept this on the same architecture.
    #[error(
        "{what} requires tileiras {needed} or newer; selected tileiras {assembler}, target {arch}"
    )]
    #[diagnostic(help("install one with `warptile toolchain install {needed}`"))]
    AssemblerTooOld { what: String, needed: CudaVersion, assembler: CudaVersion, arch: Arch },

    /// The selected bytecode has no way to say this.
    #[error("{what} requires Tile IR {needed} or newer; selected {target}")]
    #[diagnostic(help(
        "select bytecode {needed}; `warptile toolchain install {needed}` gets its assembler"
    ))]
    BytecodeTooOld { what: String, needed: BytecodeVersion, target: TileTarget },

    /// The selected assembler has a fault that makes it abort on this. `working` compiles it.
    #[error("{what} aborts tileiras {assembler} for {arch}")]
    #[diagnostic(help(
        "{remedy}, or select tileiras {working}, which `warptile toolchain install {working}` gets"
    ))]
    AssemblerFault {
        what: String,
        remedy: &'static str,
        assembler: CudaVersion,
        arch: Arch,
        working: CudaVersion,
    },

    /// No assembler accepts this on the selected architecture.
    #[error("{what} requires {needed}; selected {target}")]
    #[diagnostic(help("compile for {needed}, or write the kernel without it"))]
    WrongArch { what: String, needed: ArchSet, target: TileTarget },
}

/// Something that the assembler accepts, and then ignores or compiles to slow code without a word.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[error("{finding}; selected {target}")]
#[diagnostic(severity(Warning), help("{remedy}"))]
pub struct Warning {
    finding: String,
    remedy: String,
    target: TileTarget,
}

impl TileTarget {
    /// A warning that this target ignores `what`.
    pub fn ignores(self, what: impl fmt::Display, remedy: impl fmt::Display) -> Warning {
        self.warns(format_args!("{what} has no effect"), remedy)
    }

    /// Any other warning about this target.
    pub fn warns(self, finding: impl fmt::Display, remedy: impl fmt::Display) -> Warning {
        Warning { finding: finding.to_string(), remedy: remedy.to_string(), target: self }
    }
}
