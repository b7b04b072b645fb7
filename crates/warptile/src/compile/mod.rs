//! From IR to what a GPU loads.

pub(crate) mod native;
#[cfg(feature = "nvrtc")]
mod nvrtc;
mod placeholders;
mod selection;
mod threads;

use std::path::{Path, PathBuf};
use std::{fs, thread};

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use warptile_codegen::TensorMap;
use warptile_lang::executor::Code;
use warptile_target::{Arch, Backend, BytecodeVersion, CudaVersion, Overlap, TileTarget};
use warptile_tile_ir::{Module, text};
use warptile_toolchain::{Assembler, Digest, DiskCache, Options};

pub use self::selection::{Reason, Selection};
use crate::Result;

/// Compiles `module` to a cubin, or finds it in the [disk cache](DiskCache::user). It needs no GPU.
///
/// `target` comes from [`Assembler::target`]. Whatever it does not allow is refused at its source
/// line, before the assembler runs. What the assembler would drop without a word is a `tracing`
/// warning, and [`Module::warnings`] lists it too. The module is [legalised](Module::legalised),
/// and gets the [default hints](Module::with_default_hints).
pub fn compile(module: &Module, assembler: &Assembler, target: TileTarget) -> Result<Vec<u8>> {
    let name = module.kernels().first().map_or("module", |kernel| kernel.name());
    let dump = Dump::new(name, target.arch(), || fingerprint(module));
    let module = &module.legalised(Some(target.arch())).with_default_hints(target);
    dump.write("tile", || text::print(module, target.bytecode()).to_string());
    tracing::debug_span!("check").in_scope(|| module.check(target))?;
    for warning in module.warnings(target) {
        tracing::warn!(at = warning.span().map(tracing::field::display), "{warning}");
    }
    let bytecode = tracing::debug_span!("encode")
        .in_scope(|| warptile_bytecode::encode(module, target.bytecode()))?;
    dump.write("tilebc", || &bytecode);
    let (options, cache) = (Options::from_env()?, DiskCache::user()?);
    let cubin = assembler.assemble_cached(&bytecode, target.arch(), &options, &cache, name)?;
    dump.write("cubin", || &cubin);
    Ok(cubin)
}

/// What a GPU loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Image {
    /// The whole output of an assembler that reported success.
    Cubin(Vec<u8>),
    /// Text for the driver's own compiler.
    Ptx(String),
}

/// A GPU, and the release of its driver.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    pub arch: Arch,
    pub driver: CudaVersion,
}

/// A kernel that is ready to load, with all that its launches need. A bundle stores just this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Compiled {
    pub symbol: String,
    /// The number of its parameters.
    pub arity: usize,
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub overlap: Overlap,
    /// Whether the native back end made it.
    pub is_native: bool,
    /// If its blocks are persistent, how many a multiprocessor holds. The grid then follows the
    /// launch's own parameters.
    pub persistent: Option<u32>,
    /// The tensor maps that come last among its parameters, if the native back end asked for them.
    pub maps: Vec<TensorMap>,
    pub image: Image,
}

impl Compiled {
    /// Compiles what tracing gave. `host` is what will load it, if that is known.
    pub fn new(
        code: &Code,
        arch: Arch,
        chosen: Option<Backend>,
        assembler: &dyn Fn() -> Result<Assembler>,
        host: Option<Host>,
    ) -> Result<Compiled> {
        // The assembler fixes a tile kernel's real threads, shared memory and cluster in the cubin.
        let plain = |arity, image| Compiled {
            symbol: code.symbol().to_owned(),
            arity,
            block: [1; 3],
            shared_bytes: 0,
            cluster: None,
            overlap: code.overlap(),
            is_native: false,
            persistent: None,
            maps: Vec::new(),
            image,
        };
        match code {
            Code::Tiles(module) => {
                Selection::for_kernel(module, chosen, arch, assembler)?.compile(|backend| {
                    native::check_annotations(module)?;
                    if backend == Backend::Native {
                        return Ok(native::compile(module, arch, host, Default::default())?.0);
                    }
                    let (assembler, arity) = (assembler()?, module.kernels()[0].body().args.len());
                    let image = Image::Cubin(compile(module, &assembler, assembler.target(arch)?)?);
                    Ok(plain(arity, image))
                })
            }
            Code::Threads { module, through_nvrtc } => {
                let kernel = &module.kernels()[0];
                let image =
                    threads::image(module, arch, *through_nvrtc, host.map(|host| host.driver))?;
                placeholders::report_vanished(module, &image);
                Ok(Compiled {
                    block: kernel.bounds().threads.unwrap_or([1; 3]),
                    shared_bytes: kernel.dynamic_shared_bytes().try_into().unwrap_or(u32::MAX),
                    cluster: kernel.bounds().cluster,
                    ..plain(kernel.params().len() + module.instrumentation().added_params(), image)
                })
            }
        }
    }
}

/// Names what a kernel does, at either level.
pub(crate) fn fingerprint_of(code: &Code) -> Digest {
    match code {
        Code::Tiles(module) => fingerprint(module),
        Code::Threads { module, through_nvrtc } => threads::fingerprint(module, *through_nvrtc),
    }
}

/// Names what a module does. It depends on no assembler, build or source path. It is that of the
/// legalised module, so a stored kernel is not used once a new rule would change it.
fn fingerprint(module: &Module) -> Digest {
    // The version is only a line of the text.
    let module = module.legalised(None).without_locations();
    let code = text::print(&module, BytecodeVersion::V13_4).to_string();
    Digest::of(&[code.as_bytes()])
}

/// Writes each stage of one kernel into the folder that `WARPTILE_DUMP` names, if it names one.
pub(crate) struct Dump(Option<PathBuf>);

impl Dump {
    pub fn new(name: &str, target: impl std::fmt::Display, code: impl FnOnce() -> Digest) -> Dump {
        let folder = std::env::var_os("WARPTILE_DUMP").filter(|folder| !folder.is_empty());
        Dump(folder.map(|folder| {
            let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
            let name: String = name.chars().take(100).map(plain).collect();
            PathBuf::from(folder).join(format!("{name}-{target}-{:.8}", code()))
        }))
    }

    pub fn write<B: AsRef<[u8]>>(&self, extension: &str, contents: impl FnOnce() -> B) {
        if let Some(stem) = &self.0 {
            Dump::save(&stem.with_added_extension(extension), contents().as_ref());
        }
    }

    fn save(path: &Path, contents: &[u8]) {
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        if let Err(error) = made.and_then(|()| fs::write(path, contents)) {
            tracing::warn!("could not write {}: {error}", path.display());
        }
    }
}

/// Maps `items` on all the host's cores, with the caller's `tracing` subscriber.
///
/// The pool is not rayon's global one: the jobs sleep while a tool runs, and the caller may be one
/// of the global pool's own threads.
pub(crate) fn in_parallel<T: Send, R: Send>(items: Vec<T>, job: impl Fn(T) -> R + Sync) -> Vec<R> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let pool = (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build());
    let Some(Ok(pool)) = pool else { return items.into_iter().map(job).collect() };
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    let job = |item| tracing::dispatcher::with_default(&dispatch, || job(item));
    pool.install(|| items.into_par_iter().with_max_len(1).map(job).collect())
}
