//! Loaded code.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use crate::abi::*;
use crate::{Access, Buffer, Context, Error, Function, Status, Stream};

/// The most that is kept of what the driver's compiler says.
const LOG_BYTES: usize = 64 << 10;

/// Code loaded into a context. It is cheap to clone.
///
/// Dropping the last clone or [`Function`] of it waits for all the context's work, since any stream
/// may still be running that code. During a capture, that is put off until the capture ends.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    context: Context,
    raw: CUmodule,
}

impl Module {
    /// Loads a cubin or a fat binary. It needs no alignment.
    ///
    /// # Safety
    ///
    /// `image` is whole and unaltered, as NVIDIA's tools wrote it. The driver is told no length and
    /// follows the offsets inside, so a cut or damaged one makes it read past the end. The image is
    /// not used after this returns.
    ///
    /// ```compile_fail,E0133
    /// # use warptile_driver::{Context, Module};
    /// fn load(context: &Context, cubin: &[u8]) {
    ///     Module::load(context, &cubin[..100]);
    /// }
    /// ```
    pub unsafe fn load(context: &Context, image: &[u8]) -> Result<Module, Error> {
        // Words align an ELF's headers. The driver takes anything else for text, up to a NUL.
        let mut words = vec![0u64; image.len() / 8 + 1];
        // SAFETY: `words` is a separate allocation, and longer than `image`.
        unsafe { ptr::copy_nonoverlapping(image.as_ptr(), words.as_mut_ptr().cast(), image.len()) };
        let mut raw = CUmodule::NULL;
        // SAFETY: the caller vouches for the image, which the driver copies before it returns.
        context.enter(|api| unsafe { api.cuModuleLoadData(&mut raw, words.as_ptr().cast()) })?;
        Ok(Module(Arc::new(Loaded { context: context.clone(), raw })))
    }

    /// Compiles PTX with the driver's own compiler, and loads it. A refusal is an [`Error::Jit`]
    /// that holds the compiler's log.
    pub fn from_ptx(context: &Context, ptx: &str) -> Result<Module, Error> {
        // The space keeps any text from starting like a binary, whose offsets the driver would follow.
        let text = CString::new(format!(" {ptx}")).map_err(|error| Error::Jit {
            status: Status::INVALID_PTX,
            log: format!("byte {} of the text is a NUL", error.nul_position() - 1),
        })?;
        let (mut raw, mut log) = (CUmodule::NULL, vec![0u8; LOG_BYTES]);
        let mut options = [
            CU_JIT_ERROR_LOG_BUFFER,
            CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            CU_JIT_GENERATE_LINE_INFO,
        ];
        let number = ptr::without_provenance_mut;
        let mut values = [log.as_mut_ptr().cast(), number(LOG_BYTES), number(1)];
        // SAFETY: the text ends in a NUL, both lists have three entries, and the driver is told the
        // log's capacity. It keeps none of them.
        let loaded = context.enter(|api| unsafe {
            let image = text.as_ptr().cast();
            api.cuModuleLoadDataEx(&mut raw, image, 3, options.as_mut_ptr(), values.as_mut_ptr())
        });
        let log = String::from_utf8_lossy(log.split(|byte| *byte == 0).next().unwrap_or_default());
        match loaded {
            Ok(()) => Ok(Module(Arc::new(Loaded { context: context.clone(), raw }))),
            Err(Error::Call { status, .. }) if !log.is_empty() => {
                Err(Error::Jit { status, log: log.trim_end().to_owned() })
            }
            Err(error) => Err(error),
        }
    }

    /// The `CUmodule`. It is valid while this value, or a function of it, lives.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.raw.0
    }

    /// The context that it is loaded into.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Finds the kernel whose symbol is `name`.
    ///
    /// A driver older than CUDA 13.2 shows the number of parameters only by refusing to describe
    /// one more, which `compute-sanitizer` reports as a failed call.
    /// [`function_with_arity`](Self::function_with_arity) avoids that.
    pub fn function(&self, name: &str) -> Result<Function, Error> {
        Function::describe(self, self.find(name)?, name, None)
    }

    /// Finds the kernel whose symbol is `name`, and which is known to have `arity` parameters.
    ///
    /// # Safety
    ///
    /// The kernel has no more than `arity` parameters, or a launch would read past its arguments.
    pub unsafe fn function_with_arity(&self, name: &str, arity: usize) -> Result<Function, Error> {
        Function::describe(self, self.find(name)?, name, Some(arity))
    }

    fn find(&self, name: &str) -> Result<CUfunction, Error> {
        let mut raw = CUfunction::NULL;
        let missing = || Error::NoSuchFunction { name: name.to_owned() };
        // SAFETY: `self` keeps the module loaded, and both pointers are to locals.
        self.look_up(name, missing, |api, symbol| unsafe {
            api.cuModuleGetFunction(&mut raw, self.0.raw, symbol)
        })?;
        Ok(raw)
    }

    /// The memory of the variable whose symbol is `name`, which keeps the module loaded.
    ///
    /// Kernels reach the variable through no argument, so only those on `stream` are ordered with
    /// the buffer's uses.
    pub fn global(&self, name: &str, stream: &Stream) -> Result<Buffer, Error> {
        stream.context().require_same(self.context(), "module")?;
        let (mut address, mut len) = (0, 0);
        let missing = || Error::NoSuchGlobal { name: name.to_owned() };
        // SAFETY: `self` keeps the module loaded, and the pointers are to locals.
        self.look_up(name, missing, |api, symbol| unsafe {
            api.cuModuleGetGlobal_v2(&mut address, &mut len, self.0.raw, symbol)
        })?;
        // SAFETY: the variable lives as long as the module. Only a launch, whose caller answers for
        // its races, can reach it in another way.
        unsafe { Buffer::from_raw(stream, address, len, Access::Write, self.clone()) }
    }

    fn look_up(
        &self,
        name: &str,
        missing: impl Fn() -> Error,
        call: impl FnOnce(&crate::ffi::Api, *const c_char) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let symbol = CString::new(name).map_err(|_| missing())?;
        match self.context().enter(|api| call(api, symbol.as_ptr())) {
            Err(error) if error.status() == Some(Status::NOT_FOUND) => Err(missing()),
            found => found,
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let raw = self.raw;
        // SAFETY: no function is left to launch, and after the wait none is running. If the wait
        // fails the module stays loaded.
        self.context.release_outside_captures(move |api| unsafe {
            api.cuCtxSynchronize().and_then(|()| api.cuModuleUnload(raw))
        });
    }
}
