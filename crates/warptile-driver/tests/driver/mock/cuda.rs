//! A stand-in for the CUDA driver, which the tests build as a shared library.
//!
//! It has two GPUs. It is as lazy as `cuda.h` allows: queued work runs only when something waits
//! for it. A call that needs a context is refused unless the handle's own is current.

#![allow(non_snake_case, unsafe_op_in_unsafe_fn)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

type Work = Box<dyn FnOnce(&mut State) + Send>;

/// Larger allocations get an address and no storage.
const STORED_BYTES: usize = 1 << 20;

struct State {
    log: String,
    failures: BTreeMap<String, u32>,
    queue: Vec<Work>,
    memory: BTreeMap<u64, Vec<u8>>,
    /// The context of each live stream, event, module and allocation.
    owners: BTreeMap<usize, usize>,
    /// The number of parameters of each function.
    arities: BTreeMap<usize, usize>,
    stamps: BTreeMap<usize, f32>,
    handles: usize,
    retains: usize,
    devices: i32,
    clock: f32,
}

static STATE: Mutex<State> = Mutex::new(State {
    log: String::new(),
    failures: BTreeMap::new(),
    queue: Vec::new(),
    memory: BTreeMap::new(),
    owners: BTreeMap::new(),
    arities: BTreeMap::new(),
    stamps: BTreeMap::new(),
    handles: 0,
    retains: 0,
    devices: 2,
    clock: 0.0,
});

thread_local!(static CURRENT: Cell<usize> = const { Cell::new(0) });

impl State {
    fn note(&mut self, line: impl std::fmt::Display) {
        self.log += &format!("{line}\n");
    }

    fn create(&mut self) -> Result<usize, u32> {
        if CURRENT.get() == 0 {
            return Err(201);
        }
        self.handles += 1;
        self.owners.insert(self.handles << 40, CURRENT.get());
        Ok(self.handles << 40)
    }

    fn check(&self, handle: usize) -> Result<(), u32> {
        match self.owners.get(&handle) {
            Some(owner) if *owner == CURRENT.get() => Ok(()),
            Some(_) => Err(201),
            None => Err(400),
        }
    }

    fn destroy(&mut self, handle: usize) -> Result<(), u32> {
        self.check(handle)?;
        self.owners.remove(&handle);
        Ok(())
    }

    fn allocate(&mut self, bytes: usize) -> Result<u64, u32> {
        if bytes == 0 {
            return Err(1);
        }
        let address = self.create()? as u64;
        self.memory.insert(address, vec![0xcd; bytes.min(STORED_BYTES)]);
        self.note(format_args!("allocate {bytes}"));
        Ok(address)
    }

    fn free(&mut self, address: u64) {
        self.owners.remove(&(address as usize));
        self.memory.remove(&address);
        self.note("free");
    }

    fn stored(&mut self, address: u64, bytes: usize) -> &mut [u8] {
        let block = self.memory.get_mut(&(address >> 40 << 40)).expect("used after its free");
        let start = (address as usize & ((1 << 40) - 1)).min(block.len());
        let end = (start + bytes).min(block.len());
        &mut block[start..end]
    }

    fn later(
        &mut self,
        stream: usize,
        work: impl FnOnce(&mut State) + Send + 'static,
    ) -> Result<(), u32> {
        self.check(stream)?;
        self.queue.push(Box::new(work));
        Ok(())
    }

    fn drain(&mut self) {
        std::mem::take(&mut self.queue).into_iter().for_each(|work| work(self));
    }
}

/// Exports each function. A failure set for `*` stops every call before it does anything, as the
/// stub does. One set by name is returned after the work, as an earlier call's error can be.
macro_rules! exports {
    ($state:ident; $($(#[$meta:meta])* $name:ident($($arg:ident: $type:ty),*) $body:block)*) => {$(
        $(#[$meta])*
        #[unsafe(no_mangle)]
        pub unsafe extern "system" fn $name($($arg: $type),*) -> u32 {
            let $state = &mut *STATE.lock().unwrap();
            if let Some(status) = $state.failures.get("*") {
                return *status;
            }
            let result = (|| -> Result<(), u32> { $body; Ok(()) })();
            result.err().or($state.failures.get(stringify!($name)).copied()).unwrap_or(0)
        }
    )*};
}

exports! { s;
    cuInit(flags: u32) {
        assert_eq!(flags, 0);
        if let Ok(status) = std::env::var("MOCK_CUDA_INIT") {
            return Err(status.parse().unwrap());
        }
    }
    cuDriverGetVersion(out: *mut i32) {
        *out = std::env::var("MOCK_CUDA_VERSION").map_or(13010, |text| text.parse().unwrap());
    }
    cuDeviceGetCount(out: *mut i32) { *out = s.devices }
    cuDeviceGet(out: *mut i32, ordinal: i32) { *out = ordinal }
    cuDeviceGetName(out: *mut u8, capacity: i32, device: i32) {
        let name = ["Mock Hopper\0", "Mock Ampère\0"][device as usize];
        let out = std::slice::from_raw_parts_mut(out, capacity as usize);
        out[..name.len()].copy_from_slice(name.as_bytes());
    }
    cuDeviceGetAttribute(out: *mut i32, attribute: u32, device: i32) {
        let values = match attribute {
            16 => [132, 84],
            75 => [9, 8],
            76 => [0, 6],
            115 => [1, 0],
            _ => return Err(1),
        };
        *out = values[device as usize];
    }
    cuDeviceTotalMem_v2(out: *mut usize, device: i32) { *out = [80, 24][device as usize] << 30 }

    cuDevicePrimaryCtxRetain(out: *mut usize, device: i32) {
        s.retains += 1;
        *out = 0x100 + device as usize;
    }
    cuDevicePrimaryCtxRelease_v2(device: i32) {
        s.retains -= 1;
        s.note(format_args!("release {device}"));
    }
    cuCtxGetCurrent(out: *mut usize) { *out = CURRENT.get() }
    cuCtxSetCurrent(context: usize) { CURRENT.set(context) }
    cuCtxSynchronize() { s.drain() }

    cuStreamCreate(out: *mut usize, flags: u32) {
        assert_eq!(flags, 1, "streams are non-blocking");
        *out = s.create()?;
    }
    #[cfg(not(incomplete))]
    cuStreamSynchronize(stream: usize) { s.check(stream)?; s.drain() }
    cuStreamDestroy_v2(stream: usize) { s.destroy(stream)? }

    cuMemAlloc_v2(out: *mut u64, bytes: usize) { *out = s.allocate(bytes)? }
    cuMemFree_v2(address: u64) { s.check(address as usize)?; s.free(address) }
    cuMemAllocAsync(out: *mut u64, bytes: usize, stream: usize) {
        s.check(stream)?;
        if CURRENT.get() != 0x100 {
            return Err(801);
        }
        *out = s.allocate(bytes)?;
    }
    cuMemFreeAsync(address: u64, stream: usize) { s.later(stream, move |s| s.free(address))? }
    cuMemsetD8Async(address: u64, byte: u8, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            s.stored(address, bytes).fill(byte);
            s.note(format_args!("fill {bytes} with {byte}"));
        })?
    }
    cuMemcpyHtoDAsync_v2(to: u64, from: usize, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            let stored = s.stored(to, bytes);
            stored.copy_from_slice(std::slice::from_raw_parts(from as *const u8, stored.len()));
            s.note(format_args!("write {bytes} at {}", to & ((1 << 40) - 1)));
        })?
    }
    cuMemcpyDtoHAsync_v2(to: usize, from: u64, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            let stored = s.stored(from, bytes);
            std::slice::from_raw_parts_mut(to as *mut u8, stored.len()).copy_from_slice(stored);
        })?
    }

    cuModuleLoadData(out: *mut usize, image: *const c_char) {
        assert_eq!(image as usize % 8, 0, "images are aligned");
        if CStr::from_ptr(image) != c"an image" {
            return Err(200);
        }
        *out = s.create()?;
    }
    // The module has a kernel `takes_N` of N parameters, for every N.
    cuModuleGetFunction(out: *mut usize, module: usize, name: *const c_char) {
        s.check(module)?;
        let arity = CStr::from_ptr(name).to_str().unwrap().strip_prefix("takes_").ok_or(500u32)?;
        let arity: usize = arity.parse().unwrap();
        *out = module + arity;
        s.arities.insert(*out, arity);
    }
    cuModuleUnload(module: usize) { s.destroy(module)?; s.note("unload") }
    // The config is read as words, at the offsets that `cuda.h` gives.
    cuLaunchKernelEx(config: *const u8, function: usize, params: *const *const u64, extra: usize) {
        let words: [u32; 7] = config.cast::<[u32; 7]>().read();
        let [stream, attributes] = config.byte_add(32).cast::<[usize; 2]>().read();
        assert_eq!((attributes, config.byte_add(48).cast::<u32>().read(), extra), (0, 0, 0));
        s.check(function >> 40 << 40)?;
        let params: Vec<u64> = (0..s.arities[&function]).map(|i| **params.add(i)).collect();
        s.later(stream, move |s| {
            s.clock += 1.5;
            s.note(format_args!("run {words:?} {params:?}"));
        })?
    }

    cuEventCreate(out: *mut usize, flags: u32) { assert_eq!(flags, 0); *out = s.create()? }
    cuEventRecord(event: usize, stream: usize) {
        s.check(event)?;
        s.later(stream, move |s| drop(s.stamps.insert(event, s.clock)))?
    }
    cuEventSynchronize(event: usize) { s.check(event)?; s.drain() }
    #[cfg(not(incomplete))]
    cuEventElapsedTime_v2(out: *mut f32, start: usize, end: usize) {
        *out = s.stamps.get(&end).ok_or(400u32)? - s.stamps.get(&start).ok_or(400u32)?;
    }
    cuEventDestroy_v2(event: usize) { s.destroy(event)? }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_fail(call: *const c_char, status: u32) {
    STATE.lock().unwrap().failures.insert(CStr::from_ptr(call).to_str().unwrap().into(), status);
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_hide_devices() {
    STATE.lock().unwrap().devices = 0;
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_live_handles() -> usize {
    let state = STATE.lock().unwrap();
    state.owners.len() + state.retains
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_swap_current(context: usize) -> usize {
    CURRENT.replace(context)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_take_log(out: *mut u8, capacity: usize) -> usize {
    let log = std::mem::take(&mut STATE.lock().unwrap().log);
    std::slice::from_raw_parts_mut(out, capacity)[..log.len()].copy_from_slice(log.as_bytes());
    log.len()
}
