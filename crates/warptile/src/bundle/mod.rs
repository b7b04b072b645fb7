//! Kernels that are compiled ahead of time.

mod format;

use std::fmt;
use std::sync::{Arc, OnceLock};

use warptile_target::Arch;
use warptile_toolchain::{Assembler, Digest};

use crate::compile::{Compiled, Job, fingerprint_of, in_parallel};
use crate::{Error, Launch, Result};

/// The fingerprint of a kernel's IR, and the number of its architecture.
type Key = (Digest, u32);

/// In order of key, and each once.
type Kernels = Vec<(Key, Compiled)>;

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
        _ if targets.contains(&arch) => "add this launch to the bundle: the one there differs in \
            its source, types, host values, tiles or hints, or in its tensors' alignment or sizes"
            .to_owned(),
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
        let mut targets: Vec<Arch> = Vec::new();
        for (_, arch) in named {
            if let Err(place) = targets.binary_search_by_key(&arch.number(), |arch| arch.number()) {
                targets.insert(place, arch);
            }
        }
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
        Bundle::build_lists(targets, &mut |arch| launches(arch).into_iter().collect())
    }

    #[inline]
    fn build_lists(
        targets: &[Arch],
        launches: &mut dyn FnMut(Arch) -> Vec<Launch>,
    ) -> Result<Bundle> {
        let (mut traced, mut order) = (Vec::new(), Vec::<(Key, usize)>::new());
        for &arch in targets {
            let assembler = Arc::new(OnceLock::new());
            for launch in launches(arch) {
                let (code, _) = launch.plan()?.trace(Some(arch))?;
                let key = (fingerprint_of(&code), arch.number());
                if let Err(place) = order.binary_search_by_key(&key, |(key, _)| *key) {
                    order.insert(place, (key, traced.len()));
                    traced.push((code, assembler.clone(), arch, None));
                }
            }
        }
        let jobs = traced.iter_mut().map(|(code, found, arch, compiled)| -> Job {
            Box::new(|| {
                let assembler =
                    || Ok(found.get_or_init(|| Assembler::find(Some(*arch))).clone()?);
                *compiled = Some(Compiled::new(code, *arch, &assembler, None));
            })
        });
        in_parallel(jobs.collect());
        let mut done = Vec::new();
        for (.., compiled) in traced {
            done.push(compiled.transpose()?);
        }
        let take = |(key, nth): (Key, usize)| (key, done[nth].take().expect("every job has run"));
        let kernels = order.into_iter().map(take).collect();
        Ok(Bundle(Arc::new(kernels)))
    }

    /// The bundle as a file, for `include_bytes!`. Every later release of warptile reads it.
    #[inline]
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
    #[inline]
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Bundle> {
        Ok(Bundle(Arc::new(format::read(bytes)?)))
    }

    /// The symbol and the target of each kernel.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = (&str, Arch)> {
        let arch = |number| Arch::from_compute_capability(0, number);
        self.0.iter().map(move |((_, number), kernel)| (&*kernel.symbol, arch(*number)))
    }

    pub(crate) fn get(&self, code: &Digest, arch: Arch) -> Option<&Compiled> {
        let place = self.0.binary_search_by_key(&(*code, arch.number()), |(key, _)| *key);
        Some(&self.0[place.ok()?].1)
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bundle ")?;
        f.debug_list().entries(self.kernels()).finish()
    }
}
