//! A stand-in for the CUDA driver, which tests load through the real loader.
//!
//! `libcuda/cuda.rs` is the library's source, and describes what it does. Each [`Mock`] is a copy
//! of that library, and so has a state of its own.

mod compile;

use std::ffi::{CString, c_char};
use std::path::PathBuf;
use std::sync::LazyLock;

use libloading::{Library, Symbol};
use tempfile::TempDir;
use warptile_driver::{Context, Driver, Error, Function, Module, Stream};

/// The bytes of the library, for a test that puts it where a program looks for the driver.
pub fn library() -> &'static [u8] {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| compile::library(&[]));
    &LIBRARY
}

/// A loaded copy of the library, with the controls that only the mock has.
pub struct Mock {
    library: Library,
    path: PathBuf,
    _folder: TempDir,
}

impl Mock {
    /// A driver of CUDA 13.1, with an sm_90 GPU and an sm_86 GPU.
    #[expect(clippy::new_without_default, reason = "it compiles and loads a library")]
    pub fn new() -> Mock {
        Mock::open(library())
    }

    /// A driver that cannot wait for a stream, time events, describe a kernel or extend a launch.
    pub fn incomplete() -> Mock {
        static LIBRARY: LazyLock<Vec<u8>> =
            LazyLock::new(|| compile::library(&["--cfg=incomplete"]));
        Mock::open(&LIBRARY)
    }

    /// A driver that counts a kernel's parameters.
    pub fn newer() -> Mock {
        Mock::open(&compile::library(&["--cfg=newer"]))
    }

    fn open(bytes: &[u8]) -> Mock {
        // The system's temporary folder may forbid running code.
        let folder =
            tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let path = folder.path().join(libloading::library_filename("pilote simulé"));
        std::fs::write(&path, bytes).unwrap();
        // SAFETY: the mock has no initialisers of its own.
        Mock { library: unsafe { Library::new(&path) }.unwrap(), path, _folder: folder }
    }

    /// Starts the driver.
    pub fn load(&self) -> Result<Driver, Error> {
        // SAFETY: the mock follows `cuda.h`.
        unsafe { Driver::load_from(&self.path) }
    }

    /// A stream on GPU `ordinal`. Only GPU 0 has memory pools.
    pub fn stream(&self, ordinal: usize) -> Stream {
        Stream::new(&Context::primary(&self.load().unwrap(), ordinal).unwrap()).unwrap()
    }

    /// Makes `call` return `status` from now on; `*` is every call.
    pub fn fail(&self, call: &str, status: u32) {
        let call = CString::new(call).unwrap();
        self.control::<extern "C" fn(*const c_char, u32)>("mock_fail")(call.as_ptr(), status);
    }

    /// Makes the driver see no GPU.
    pub fn hide_devices(&self) {
        self.control::<extern "C" fn()>("mock_hide_devices")();
    }

    /// Makes every wait block, or lets them go on.
    pub fn hold(&self, is_held: bool) {
        self.control::<extern "C" fn(bool)>("mock_hold")(is_held);
    }

    /// How many events have been created, whether or not they still exist.
    pub fn events_made(&self) -> usize {
        self.control::<extern "C" fn() -> usize>("mock_events_made")()
    }

    /// How many handles, allocations and shares in a context have not been released.
    pub fn live_handles(&self) -> usize {
        self.control::<extern "C" fn() -> usize>("mock_live_handles")()
    }

    /// Sets this thread's current context, as another library would, and returns the last one.
    pub fn swap_current(&self, context: usize) -> usize {
        self.control::<extern "C" fn(usize) -> usize>("mock_swap_current")(context)
    }

    /// Gives GPU 0 this compute capability, in the contexts that are made from now on.
    pub fn set_compute_capability(&self, major: i32, minor: i32) {
        self.control::<extern "C" fn(i32, i32)>("mock_set_capability")(major, minor);
    }

    /// Runs `during` while another library captures a graph in the global mode, and tells whether
    /// that capture survived.
    pub fn capture_globally(&self, during: impl FnOnce()) -> bool {
        let capture = self.control::<extern "C" fn(bool) -> bool>("mock_capture_globally");
        capture(true);
        during();
        capture(false)
    }

    /// What the GPU has done since the last call.
    pub fn log(&self) -> Vec<String> {
        let take = self.control::<extern "C" fn(*mut u8, usize) -> usize>("mock_take_log");
        let mut text = vec![0; 1 << 20];
        let length = take(text.as_mut_ptr(), text.len());
        str::from_utf8(&text[..length]).unwrap().lines().map(String::from).collect()
    }

    fn control<T>(&self, name: &str) -> Symbol<'_, T> {
        // SAFETY: each caller above gives the type that `cuda.rs` declares.
        unsafe { self.library.get(name) }.unwrap()
    }
}

/// A module that has all the kernels that the mock knows.
pub fn module(context: &Context) -> Module {
    // SAFETY: the mock reads an image up to its NUL. This one is misaligned, and has none.
    unsafe { Module::load(context, &b"-an image-"[1..9]) }.unwrap()
}

/// A kernel of `arity` parameters, which touches no memory.
pub fn kernel(stream: &Stream, arity: usize) -> Function {
    named(stream, &format!("takes_{arity}"), arity)
}

/// The mock's kernel `name`, which has `arity` parameters.
pub fn named(stream: &Stream, name: &str, arity: usize) -> Function {
    // SAFETY: each test gives the count that the mock does.
    unsafe { module(stream.context()).function_with_arity(name, arity) }.unwrap()
}
