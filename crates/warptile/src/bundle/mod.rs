//! Kernels that are compiled ahead of time.

mod format;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use warptile_lang::executor::Code;
use warptile_target::Arch;
use warptile_toolchain::{Assembler, Digest};

use crate::compile::{Compiled, fingerprint_of, in_parallel};
use crate::{Error, Launch, Result};

/// The fingerprint of a kernel's IR, and the number of its architecture.
type Key = (Digest, u32);

type Kernels = BTreeMap<Key, Compiled>;

/// Compiled kernels for a list of GPUs, with which a program runs where only the driver is
/// installed. It is cheap to clone.
///
/// A launch finds its kernel by the IR that it traces to, so a kernel whose source has changed is a
/// miss, and never runs stale. [`Device::add_bundle`](crate::Device::add_bundle) puts one to use.
#[derive(Clone, PartialEq, Eq)]
pub struct Bundle(Arc<Kernels>);

/// Why a bundle cannot be read, or does not serve a launch.
#[derive(Clone, Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum BundleError {
    #[error("this is not a warptile bundle")]
    #[diagnostic(help("give the bytes that `Bundle::to_bytes` made"))]
    NotABundle,

    #[error("the bundle has format {found}, and this warptile reads up to {}", format::VERSION)]
    #[diagnostic(help("update warptile, or build the bundle again with this one"))]
    TooNew { found: u32 },

    #[error("the bundle is cut short or altered")]
    #[diagnostic(help(
        "build it again, and copy it as a binary file: no line end may be converted"
    ))]
    Damaged,

    /// `targets` are those that the device's bundles have this kernel's name for.
    #[error(
        "no bundle holds this specialisation of `{kernel}` for {arch}, and it cannot be compiled"
    )]
    #[diagnostic(help("{}", remedy(*arch, targets)))]
    Missing {
        kernel: String,
        arch: Arch,
        targets: Vec<Arch>,
        #[source]
        cause: Box<warptile_toolchain::Error>,
    },
}

fn remedy(arch: Arch, targets: &[Arch]) -> String {
    match targets {
        [] => "add this launch to the bundle".to_owned(),
        _ if arch.runs_cubins_of().any(|it| targets.contains(&it)) => {
            "add this launch to the bundle: the one there differs in \
            its source, types, host values, tiles or hints, or in its tensors' alignment or sizes"
                .to_owned()
        }
        _ => format!("add {arch} to the bundle's targets, which are {targets:?}"),
    }
}

impl BundleError {
    pub(crate) fn missing(
        symbol: &str,
        arch: Arch,
        bundles: &[Bundle],
        cause: warptile_toolchain::Error,
    ) -> Error {
        let named = bundles.iter().flat_map(Bundle::kernels).filter(|(name, _)| *name == symbol);
        let mut targets: Vec<Arch> = named.map(|(_, arch)| arch).collect();
        targets.sort_by_key(|arch| arch.number());
        targets.dedup();
        BundleError::Missing { kernel: symbol.to_owned(), arch, targets, cause: cause.into() }
            .into()
    }
}

impl Bundle {
    /// Compiles what `launches` gives for each of `targets`, on all the host's cores. It needs an
    /// assembler and no GPU, so the arguments are usually [`TensorSpec`](crate::TensorSpec)s.
    ///
    /// Each launch stands for all those that would share its kernel.
    pub fn build<L: IntoIterator<Item = Launch>>(
        targets: &[Arch],
        mut launches: impl FnMut(Arch) -> L,
    ) -> Result<Bundle> {
        let (mut traced, mut keys) = (Vec::new(), BTreeSet::new());
        for &arch in targets {
            let assembler = Arc::new(OnceLock::new());
            for launch in launches(arch) {
                let (code, _) = launch.plan()?.trace(Some(arch))?;
                let key = (fingerprint_of(&code), arch.number());
                if keys.insert(key) {
                    traced.push((key, code, arch, assembler.clone()));
                }
            }
        }
        let compiled = in_parallel(traced, |(key, code, arch, found)| {
            let assembler = || Ok(found.get_or_init(|| Assembler::find(Some(arch))).clone()?);
            Ok((key, Compiled::new(&code, arch, &assembler, None)?))
        });
        Ok(Bundle(Arc::new(compiled.into_iter().collect::<Result<_>>()?)))
    }

    /// The bundle as a file, for `include_bytes!`. Every later release of warptile reads it.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::write(&self.0)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Bytes that are cut or damaged are refused.
    ///
    /// # Safety
    ///
    /// Nobody has altered `bytes` on purpose. A bundle is machine code that safe launches will run,
    /// and its checksum does not stop a forger.
    #[expect(unsafe_code)]
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Bundle> {
        Ok(Bundle(Arc::new(format::read(bytes)?)))
    }

    /// The symbol and the target of each kernel.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = (&str, Arch)> {
        let arch = |number| Arch::from_compute_capability(0, number);
        self.0.iter().map(move |((_, number), kernel)| (&*kernel.symbol, arch(*number)))
    }

    /// The kernels of `bundles` that do what `code` does, and whose cubins a GPU of `arch` can run,
    /// best first. `code` was traced for `arch`.
    pub(crate) fn find<'a>(
        bundles: &'a [Bundle],
        code: &'a Code,
        arch: Arch,
    ) -> impl Iterator<Item = (&'a Compiled, Arch)> {
        arch.runs_cubins_of().filter_map(move |target| {
            let fingerprint = match code {
                Code::Tiles(module) if target != arch => {
                    fingerprint_of(&Code::Tiles(module.with_hints_moved(arch, target).into()))
                }
                _ => fingerprint_of(code),
            };
            let key = (fingerprint, target.number());
            Some((bundles.iter().find_map(|bundle| bundle.0.get(&key))?, target))
        })
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bundle ")?;
        f.debug_list().entries(self.kernels()).finish()
    }
}
