//! Kernels that are compiled ahead of time.

mod format;
mod outline;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use warptile_lang::executor::Code;
use warptile_target::{Arch, ArchSet, Backend};
use warptile_toolchain::{Assembler, Digest};

use self::outline::Outline;
use crate::compile::{Compiled, fingerprint_of, in_parallel};
use crate::{Device, Error, Launch, Result};

/// The fingerprint of a kernel's IR, and the number of its architecture.
type Key = (Digest, u32);

/// The native back end's kernels have keys of their own.
fn key(code: Digest, is_native: bool, arch: Arch) -> Key {
    (if is_native { Digest::of(&[&code.0, b"native"]) } else { code }, arch.number())
}

type Kernels = BTreeMap<Key, Entry>;

#[derive(Clone, PartialEq, Eq)]
struct Entry {
    compiled: Compiled,
    /// Without one, it serves only the launches that trace to the same IR.
    outline: Option<Outline>,
}

/// Compiled kernels for a list of GPUs, with which a program runs where only the driver is
/// installed. It is cheap to clone.
///
/// A launch finds its kernel by the IR that it traces to, so a kernel whose source has changed is a
/// miss, and never runs stale. Failing that, it takes the most specialised tile kernel that differs
/// only in assuming less about alignment and indices. [`Device::add_bundle`](crate::Device::add_bundle) puts one to use.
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
            its source, types, host values, tiles or hints, or it assumes an alignment or sizes \
            that these tensors lack"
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
    /// Compiles what `launches` gives for each of `targets`, on all the host's cores. It needs
    /// no GPU, so the arguments are usually [`TensorSpec`](crate::TensorSpec)s.
    ///
    /// Each launch stands for all those that would share its kernel. A tile kernel goes to the
    /// back end that a launch on this machine would, and the native one's are kept as PTX.
    pub fn build<L: IntoIterator<Item = Launch>>(
        targets: &[Arch],
        mut launches: impl FnMut(Arch) -> L,
    ) -> Result<Bundle> {
        let mut traced = Vec::new();
        for &arch in targets {
            for launch in launches(arch) {
                let chosen = launch.chosen_backend();
                traced.push((launch.plan()?.trace(Some(arch))?.0, arch, chosen));
            }
        }
        Bundle::compile(traced)
    }

    /// Compiles, for each of `targets`, the kernels that any thread launches on `device` while `run`
    /// runs. That includes those of libraries. The interpreter will do, so it needs no GPU.
    ///
    /// A library chooses its kernels by the device: [`Device::interpreter_as_hopper`] gets Hopper's.
    /// Launches inside [`Device::capture`] are recorded and not run, which suits large tensors.
    pub fn record(
        device: &Device,
        targets: &[Arch],
        run: impl FnOnce() -> Result<()>,
    ) -> Result<Bundle> {
        Bundle::try_record(device, targets, run)
    }

    /// [`record`](Self::record), for a closure that has an error type of its own.
    pub fn try_record<E: From<Error>>(
        device: &Device,
        targets: &[Arch],
        run: impl FnOnce() -> Result<(), E>,
    ) -> Result<Bundle, E> {
        let log = device.log_kernels();
        run()?;
        let launched = log.take();
        let for_target = |&arch| {
            launched
                .iter()
                .map(move |it| (moved(it, device.arch(), arch), arch, device.chosen_backend()))
        };
        Ok(Bundle::compile(targets.iter().flat_map(for_target).collect())?)
    }

    fn compile(traced: Vec<(Code, Arch, Option<Backend>)>) -> Result<Bundle> {
        let (mut jobs, mut keys, mut assemblers) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        for (code, arch, chosen) in traced {
            let digest = fingerprint_of(&code);
            let assembler: &Arc<OnceLock<_>> = assemblers.entry(arch.number()).or_default();
            if keys.insert((digest, chosen, arch.number())) {
                jobs.push((digest, code, arch, chosen, assembler.clone()));
            }
        }
        let compiled = in_parallel(jobs, |(digest, code, arch, chosen, found)| {
            let assembler = || Ok(found.get_or_init(|| Assembler::find(Some(arch))).clone()?);
            let compiled = Compiled::new(&code, arch, chosen, &assembler, None)?;
            Ok((
                key(digest, compiled.is_native, arch),
                Entry { compiled, outline: Outline::of(&code) },
            ))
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
        self.0.iter().map(move |((_, number), entry)| (&*entry.compiled.symbol, arch(*number)))
    }

    /// The kernels of `bundles` that do what `code` does, and that a GPU of `arch` can run, best
    /// first. `code` was traced for `arch`. If a back end is `named`, the other's do not count.
    pub(crate) fn find<'a>(
        bundles: &'a [Bundle],
        code: &'a Code,
        arch: Arch,
        named: Option<Backend>,
    ) -> impl Iterator<Item = (&'a Compiled, Arch)> {
        // PTX serves later GPUs too, except for Hopper's.
        let serves =
            |own: &Arch| *own == arch || own.number() < arch.number() && *own != Arch::SM_90;
        let native = ArchSet::all().archs().filter(serves).map(|own| (own, true));
        let mut choices: Vec<_> =
            native.chain(arch.runs_cubins_of().map(|own| (own, false))).collect();
        choices.retain(|(_, is_native)| match code {
            Code::Tiles(_) => named.is_none_or(|named| *is_native == (named == Backend::Native)),
            Code::Threads { .. } => !is_native,
        });
        choices.sort_by_key(|(own, _)| std::cmp::Reverse(own.number()));
        choices.into_iter().filter_map(move |(target, is_native)| {
            let code = moved(code, Some(arch), target);
            let key = key(fingerprint_of(&code), is_native, target);
            let exact = bundles.iter().find_map(|bundle| bundle.0.get(&key));
            Some((
                &exact.or_else(|| more_general(bundles, &code, target, is_native))?.compiled,
                target,
            ))
        })
    }
}

/// `code`, which was traced for `from`, as if it had been traced for `to`.
fn moved(code: &Code, from: Option<Arch>, to: Arch) -> Code {
    match code {
        Code::Tiles(module) if from != Some(to) => {
            Code::Tiles(module.with_hints_moved(from, to).into())
        }
        _ => code.clone(),
    }
}

/// The most specialised of the kernels for `target` that can stand in for `code`.
fn more_general<'a>(
    bundles: &'a [Bundle],
    code: &Code,
    target: Arch,
    is_native: bool,
) -> Option<&'a Entry> {
    let wanted = Outline::of(code)?;
    let entries = bundles.iter().flat_map(|bundle| bundle.0.iter());
    let serving = entries.filter_map(|((_, number), entry)| {
        let outline = entry.outline.as_ref().filter(|_| entry.compiled.is_native == is_native)?;
        (*number == target.number() && outline.serves(&wanted)).then_some((outline, entry))
    });
    serving.max_by_key(|(outline, _)| outline.specialisation()).map(|(_, entry)| entry)
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bundle ")?;
        f.debug_list().entries(self.kernels()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::Image;
    use crate::{OutTile, TensorSpec, View, kernel};

    #[kernel]
    fn copy(y: &mut OutTile<f32>, x: &View<f32>) {
        y.store(x.tiles([64]).load(y.index::<1>()));
    }

    fn traced([y, x]: [usize; 2]) -> Code {
        let launch = copy(TensorSpec::new([y]).partition([64]), &TensorSpec::new([x]));
        launch.plan().unwrap().trace(None).unwrap().0
    }

    #[test]
    fn the_most_specialised_entry_is_taken() {
        let entry = |(name, sizes): (&str, _)| {
            let code = traced(sizes);
            let compiled = Compiled {
                symbol: name.to_owned(),
                arity: 0,
                block: [1; 3],
                shared_bytes: 0,
                cluster: None,
                overlap: code.overlap(),
                is_native: false,
                persistent: None,
                maps: Vec::new(),
                image: Image::Ptx(String::new()),
            };
            ((fingerprint_of(&code), 90), Entry { compiled, outline: Outline::of(&code) })
        };
        let entries = [("guarded", [256, 64]), ("ragged", [255, 255]), ("half ragged", [255, 256])];
        let bundles = [Bundle(Arc::new(entries.map(entry).into()))];
        let found = more_general(&bundles, &traced([256, 256]), Arch::SM_90, false);
        assert_eq!(found.unwrap().compiled.symbol, "half ragged");
    }
}
