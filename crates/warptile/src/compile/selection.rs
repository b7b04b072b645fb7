//! Which back end compiles a tile kernel.

use std::{env, fmt};

use warptile_target::{Arch, Backend};
use warptile_tile_ir::{Module, Op};
use warptile_toolchain::Assembler;

use crate::{Error, Result};

/// Why a back end was chosen. The first of these that applies decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The program chose it, for a launch or for a device.
    Program,
    /// `WARPTILE_BACKEND` names it.
    Variable,
    /// The kernel has an `alloca`, whose address tileiras hands to the warps with a race.
    Alloca,
    /// `CUTILE_TILEIRAS_PATH` is set.
    AssemblerPath,
    /// The GPU is a Hopper, on which the native back end is the faster.
    Hopper,
    /// A tileiras that knows the GPU is installed.
    Installed,
    /// No such tileiras is installed.
    NoAssembler,
}

/// The back end that compiles tile kernels, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The one that is tried first.
    pub backend: Backend,
    /// What decided.
    pub reason: Reason,
    /// The architecture that it compiles for.
    pub arch: Arch,
}

impl Selection {
    /// The selection for a GPU of `arch`, where the program has `chosen` a back end or has not.
    pub fn new(chosen: Option<Backend>, arch: Arch) -> Result<Selection> {
        Selection::given(chosen, arch, &|| Ok(Assembler::find(Some(arch))?))
    }

    pub(crate) fn given(
        chosen: Option<Backend>,
        arch: Arch,
        assembler: &dyn Fn() -> Result<Assembler>,
    ) -> Result<Selection> {
        let (backend, reason) = match Selection::named(chosen)? {
            Some(named) => named,
            None if variable("CUTILE_TILEIRAS_PATH").is_some() => {
                (Backend::Tileiras, Reason::AssemblerPath)
            }
            None if arch == Arch::SM_90 => (Backend::Native, Reason::Hopper),
            None => match assembler() {
                Ok(_) => (Backend::Tileiras, Reason::Installed),
                Err(error) if lacks_assembler(&error) => (Backend::Native, Reason::NoAssembler),
                Err(error) => return Err(error),
            },
        };
        Ok(Selection { backend, reason, arch })
    }

    /// The selection for the kernel in `module`.
    pub(crate) fn for_kernel(
        module: &Module,
        chosen: Option<Backend>,
        arch: Arch,
        assembler: &dyn Fn() -> Result<Assembler>,
    ) -> Result<Selection> {
        let mut has_alloca = false;
        let body = module.kernels()[0].body();
        body.walk(&mut |inst| has_alloca |= matches!(inst.op, Op::Alloca { .. }));
        if has_alloca && Selection::named(chosen)?.is_none() {
            return Ok(Selection { backend: Backend::Native, reason: Reason::Alloca, arch });
        }
        Selection::given(chosen, arch, assembler)
    }

    /// The back end that was asked for by name, if one was.
    pub(crate) fn named(chosen: Option<Backend>) -> Result<Option<(Backend, Reason)>> {
        Ok(match (chosen, variable("WARPTILE_BACKEND")) {
            (Some(backend), _) => Some((backend, Reason::Program)),
            (None, Some(name)) => Some((name.parse()?, Reason::Variable)),
            (None, None) => None,
        })
    }

    /// Gives a kernel to the back end, and to the other if that refuses it and was only
    /// preferred. If both refuse, the error is the first one's.
    pub(crate) fn compile<T>(self, with: impl Fn(Backend) -> Result<T>) -> Result<T> {
        with(self.backend).or_else(|error| {
            let is_refusal = match &error {
                Error::Toolchain(failed) => {
                    matches!(failed, warptile_toolchain::Error::Assemble { .. })
                }
                other => matches!(other, Error::Native(_) | Error::Target(_) | Error::Encode(_)),
            };
            let is_required =
                matches!(self.reason, Reason::Program | Reason::Variable | Reason::Alloca);
            if !is_refusal || is_required {
                return Err(error);
            }
            tracing::info!("{} cannot compile this kernel: {error}", self.backend);
            with(self.backend.other()).map_err(|_| error)
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|value| value.to_string_lossy().into_owned())
}

fn lacks_assembler(error: &Error) -> bool {
    matches!(error, Error::Toolchain(cause)
        if cause.is_unusable() || matches!(cause, warptile_toolchain::Error::Refused(_)))
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.reason {
            Reason::Program => "the program chose it",
            Reason::Variable => "WARPTILE_BACKEND names it",
            Reason::Alloca => "the kernel has an alloca",
            Reason::AssemblerPath => "CUTILE_TILEIRAS_PATH is set",
            Reason::Hopper => "it is the default on Hopper",
            Reason::Installed => "it is installed",
            Reason::NoAssembler => "no tileiras that knows this GPU is installed",
        };
        write!(f, "{}, since {reason}", self.backend)
    }
}
