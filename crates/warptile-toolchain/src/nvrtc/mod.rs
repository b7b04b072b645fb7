//! NVRTC, NVIDIA's compiler for CUDA C++, loaded at run time.

#![expect(unsafe_code)]

mod search;

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, ptr};

use libloading::Library;
use warptile_target::CudaVersion;

use crate::{DiskCache, Error, Options, tool};

type Program = *mut c_void;
type Strings = *const *const c_char;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Contents = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// A loaded NVRTC. It runs in this process, so it has no time limit. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Nvrtc(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    path: PathBuf,
    version: CudaVersion,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (Size, Contents),
    ptx: (Size, Contents),
    cubin: (Size, Contents),
}

impl Nvrtc {
    /// Loads the library at `path`. It stays loaded until the process ends.
    ///
    /// # Safety
    ///
    /// The file is NVIDIA's NVRTC, and the `nvrtc-builtins` beside it are too. Loading them runs their
    /// code, and their functions are called with the signatures of `nvrtc.h`.
    pub unsafe fn at(path: impl Into<PathBuf>) -> Result<Nvrtc, Error> {
        let path = path.into();
        // SAFETY: The caller vouches for the files. Each type below is that of `nvrtc.h`, and the
        // libraries are never unloaded, so the pointers stay valid.
        let loaded = (|| unsafe {
            // NVRTC opens its builtins by name, and finds those of a wheel only if they are loaded.
            let beside = path
                .parent()
                .and_then(|folder| fs::read_dir(folder).ok())
                .into_iter()
                .flatten()
                .flatten();
            for file in
                beside.filter(|file| file.file_name().to_string_lossy().contains("nvrtc-builtins"))
            {
                std::mem::forget(Library::new(file.path()));
            }
            let library = Box::leak(Box::new(Library::new(&path)?));
            let (mut major, mut minor) = (0, 0);
            library.get::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            );
            let pair = |name: &str| {
                Ok::<(Size, Contents), libloading::Error>((
                    *library.get(&*format!("{name}Size"))?,
                    *library.get(name)?,
                ))
            };
            Ok::<_, libloading::Error>(Loaded {
                path: path.clone(),
                version: CudaVersion::new(major as u32, minor as u32),
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: pair("nvrtcGetProgramLog")?,
                ptx: pair("nvrtcGetPTX")?,
                cubin: pair("nvrtcGetCUBIN")?,
            })
        })();
        let reason = match loaded {
            Ok(loaded) if loaded.version >= CudaVersion::new(13, 0) => {
                return Ok(Nvrtc(Arc::new(loaded)));
            }
            Ok(loaded) => format!("it is release {}", loaded.version),
            Err(error) => std::error::Error::source(&error).unwrap_or(&error).to_string(),
        };
        Err(Error::NoNvrtc { reason: format!("{}: {reason}", path.display()) })
    }

    /// The CUDA release, such as 13.4.
    pub fn version(&self) -> CudaVersion {
        self.0.version
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Compiles `source` to PTX for `target`, such as `sm_90a`.
    pub fn ptx(&self, source: &str, target: &str, options: &Options) -> Result<String, Error> {
        let text = self.run(source, &target.replacen("sm_", "compute_", 1), options, self.0.ptx)?;
        Ok(String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned())
    }

    /// Compiles `source` to a cubin for `target`, such as `sm_90a`.
    pub fn cubin(&self, source: &str, target: &str, options: &Options) -> Result<Vec<u8>, Error> {
        self.run(source, target, options, self.0.cubin)
    }

    /// Like [`cubin`](Self::cubin), by way of `cache`. `name` only labels the entry.
    pub fn cubin_cached(
        &self,
        source: &str,
        target: &str,
        options: &Options,
        cache: &DiskCache,
        name: &str,
    ) -> Result<Vec<u8>, Error> {
        let tool = format!("NVRTC {}", self.0.version);
        let key = tool::key(&tool, self.path(), &arguments(target, options).join(" "), source);
        let make = || self.cubin(source, target, options);
        cache.get_or_make(&key, &format!("{name} for {target} by {tool}"), options.timeout, make)
    }

    fn run(
        &self,
        source: &str,
        target: &str,
        options: &Options,
        wanted: (Size, Contents),
    ) -> Result<Vec<u8>, Error> {
        let (api, version) = (&*self.0, self.0.version);
        let _span = tracing::info_span!("nvrtc", target, %version, bytes = source.len()).entered();
        let refuse = |outcome: String, output: String| Error::Compile {
            tool: "NVRTC",
            version,
            target: target.to_owned(),
            outcome,
            output,
            reproducer: None,
        };
        let texts =
            [source.to_owned()].into_iter().chain(arguments(target, options)).map(CString::new);
        let texts: Vec<CString> = texts
            .collect::<Result<_, _>>()
            .map_err(|_| refuse("its input has a NUL".to_owned(), String::new()))?;
        let pointers: Vec<*const c_char> = texts.iter().map(|text| text.as_ptr()).collect();
        let mut program = ptr::null_mut();
        // SAFETY: Every text ends in a NUL and outlives the calls, and the count is the list's. The
        // program is used only between its creation and its end, and each buffer has the size that
        // NVRTC named for it.
        let (status, log, output) = unsafe {
            let created = (api.create)(
                &mut program,
                pointers[0],
                c"kernel.cu".as_ptr(),
                0,
                ptr::null(),
                ptr::null(),
            );
            if created != 0 {
                return Err(refuse(
                    format!("it could not start (status {created})"),
                    String::new(),
                ));
            }
            let status =
                (api.compile)(program, pointers.len() as c_int - 1, pointers[1..].as_ptr());
            let [log, output] = [api.log, wanted].map(|(size, contents)| {
                let mut length = 0;
                size(program, &mut length);
                let mut bytes = vec![0; length];
                if length > 0 {
                    contents(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (api.destroy)(&mut program);
            (status, log, output)
        };
        let log = String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned();
        if status != 0 || output.is_empty() {
            return Err(refuse(format!("it gave status {status}"), log));
        }
        if !log.is_empty() {
            tracing::warn!("{log}");
        }
        Ok(output)
    }
}

fn arguments(target: &str, options: &Options) -> Vec<String> {
    // 177 and 550 are about unused variables, which generated code is full of.
    let mut args = vec![format!("--gpu-architecture={target}")];
    args.extend(["--device-int128", "--diag-suppress=177,550"].map(String::from));
    args.extend(options.line_info.then(|| "--generate-line-info".to_owned()));
    args
}
