//! Loaded code.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use crate::ffi::{RawFunction, RawModule};
use crate::{Context, Error, Status};

/// Code loaded into a context. It is cheap to clone.
///
/// Dropping the last clone or [`Function`] of it waits for all the context's work, since any stream
/// may still be running that code.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    context: Context,
    raw: RawModule,
}

/// A kernel, which keeps its module loaded. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Function {
    module: Module,
    pub(crate) raw: RawFunction,
}

impl Module {
    /// Loads a cubin, a fat binary or PTX text. It needs no alignment and no final NUL.
    ///
    /// # Safety
    ///
    /// A binary `image` must be whole and unaltered, as NVIDIA's tools wrote it. The driver is told
    /// no length and follows the offsets inside, so a cut or damaged one makes it read past the
    /// end. The image is not used after this returns.
    pub unsafe fn load(context: &Context, image: &[u8]) -> Result<Module, Error> {
        // Words align an ELF's headers, and the spare one ends PTX with a NUL.
        let mut words = vec![0u64; image.len() / 8 + 1];
        // SAFETY: `words` is a separate allocation, and longer than `image`.
        unsafe { ptr::copy_nonoverlapping(image.as_ptr(), words.as_mut_ptr().cast(), image.len()) };
        let mut raw = RawModule::NULL;
        // SAFETY: the caller vouches for the image, which the driver copies before it returns.
        context.enter(|api| unsafe { api.cuModuleLoadData(&mut raw, words.as_ptr().cast()) })?;
        Ok(Module(Arc::new(Loaded { context: context.clone(), raw })))
    }

    /// Finds the kernel whose symbol is `name`.
    pub fn function(&self, name: &str) -> Result<Function, Error> {
        let missing = || Error::NoSuchFunction { name: name.to_owned() };
        let symbol = CString::new(name).map_err(|_| missing())?;
        let Loaded { context, raw: module } = &*self.0;
        let mut raw = RawFunction::NULL;
        // SAFETY: `self` keeps the module loaded, and both pointers are to locals.
        let found = context
            .enter(|api| unsafe { api.cuModuleGetFunction(&mut raw, *module, symbol.as_ptr()) });
        match found {
            Err(error) if error.status() == Some(Status::NOT_FOUND) => Err(missing()),
            found => found.map(|()| Function { module: self.clone(), raw }),
        }
    }
}

impl Function {
    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.module.0.context
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: no function is left to launch, and after the wait none is running. If the wait
        // fails the module stays loaded.
        let _ = self.context.enter(|api| unsafe {
            api.cuCtxSynchronize().and_then(|()| api.cuModuleUnload(self.raw))
        });
    }
}
