//! A stand-in for the CUDA driver, which the tests build as a shared library.
//!
//! It has two GPUs. It is as lazy as `cuda.h` allows: queued work runs only when something waits
//! for it, so a missing wait gives a wrong result. A call that needs a context is refused unless
//! the handle's own is current.
//!
//! A module is the text `an image`, PTX that names its `.target`, or any ELF file. Its kernels are:
//!
//! | name | parameters | does |
//! |---|---|---|
//! | `takes_N` | N of 8 bytes | nothing |
//! | `sized_A_B_..` | of A, B, .. bytes | nothing |
//! | `sum` | two pointers | adds the second's first byte, and 1, to the first's |
//! | `fault` | none | an illegal access |
//! | any other, in an ELF file | as many of 8 bytes as are asked about | nothing |
//!
//! Each takes 1.5 ms, or 6 ms if its name starts with `slow`.

#![allow(non_snake_case, unsafe_op_in_unsafe_fn)]

mod gpu;

use std::ffi::{CStr, c_char};
use std::slice::{from_raw_parts, from_raw_parts_mut};

use gpu::{CAPTURE_MODE, CURRENT, Kernel, Outcome, RELEASED, STATE, State};

const STATIC_SHARED: i32 = 1024;

/// Exports each function. A failure set for `*` stops every call before it does anything, as the
/// stub does. One set by name is returned after the work, as an earlier call's error can be.
macro_rules! exports {
    ($state:ident; $($(#[$meta:meta])* $name:ident($($arg:ident: $type:ty),*) $body:block)*) => {$(
        $(#[$meta])*
        #[unsafe(no_mangle)]
        pub unsafe extern "system" fn $name($($arg: $type),*) -> u32 {
            let name = stringify!($name);
            // A copy to pageable memory waits too. The first argument is where it goes.
            let first = [$(format!("{:?}", $arg)),*].into_iter().next().and_then(|it: String| it.parse().ok());
            let is_blocked = |state: &mut State| {
                let is_pageable = !first.is_some_and(|to| state.pinned.contains_key(&to));
                state.is_held && (name.ends_with("Synchronize") || name.contains("DtoH") && is_pageable)
            };
            let $state = &mut *RELEASED.wait_while(STATE.lock().unwrap(), is_blocked).unwrap();
            let fault = |state: &State| {
                state.faults.get(&CURRENT.get()).copied().filter(|_| !name.ends_with("Current"))
            };
            if let Some(status) = $state.failures.get("*").copied().or(fault($state)) {
                return status;
            }
            if name.ends_with("Synchronize") && CAPTURE_MODE.get() == 0 && $state.global_capture.is_some() {
                $state.global_capture = Some(false);
                return 900;
            }
            let result = (|| -> Outcome { $body; Ok(()) })();
            result.err().or(fault($state)).or($state.failures.get(name).copied()).unwrap_or(0)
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
        from_raw_parts_mut(out, capacity as usize)[..name.len()].copy_from_slice(name.as_bytes());
    }
    cuDeviceGetAttribute(out: *mut i32, attribute: u32, device: i32) {
        let values = match attribute {
            1..=3 => [1024; 2],
            4 => [64; 2],
            5 => [i32::MAX; 2],
            6 | 7 => [65_535; 2],
            16 => [132, 84],
            75 => [s.capability.0, 8],
            76 => [s.capability.1, 6],
            97 => [227 << 10, 99 << 10],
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
        if s.retains == 0 {
            s.note(format_args!("release {device}"));
        }
    }
    cuCtxGetCurrent(out: *mut usize) { *out = CURRENT.get() }
    cuCtxSetCurrent(context: usize) { CURRENT.set(context) }
    cuCtxSynchronize() { s.drain()? }

    cuStreamCreate(out: *mut usize, flags: u32) {
        assert_eq!(flags, 1, "streams are non-blocking");
        *out = s.create()?;
    }
    #[cfg(not(incomplete))]
    cuStreamSynchronize(stream: usize) { let mark = s.mark(stream)?; s.reach(mark) }
    cuStreamWaitEvent(stream: usize, event: usize, _flags: u32) {
        if let Some(mark) = s.marks.get(&event).copied() {
            s.later(stream, move |s| s.reach(mark))?
        }
    }
    cuStreamDestroy_v2(stream: usize) { s.destroy(stream)? }

    cuEventCreate(out: *mut usize, _flags: u32) { s.events_made += 1; *out = s.create()? }
    cuEventRecord(event: usize, stream: usize) {
        s.check(event)?;
        s.later(stream, move |s| drop(s.stamps.insert(event, s.clock)))?;
        let mark = s.mark(stream)?;
        s.marks.insert(event, mark);
    }
    cuEventQuery(event: usize) {
        s.check(event)?;
        if s.marks.contains_key(&event) && !s.stamps.contains_key(&event) {
            return Err(600);
        }
    }
    cuEventSynchronize(event: usize) {
        s.check(event)?;
        s.marks.get(&event).copied().into_iter().for_each(|mark| s.reach(mark));
    }
    #[cfg(not(incomplete))]
    cuEventElapsedTime_v2(out: *mut f32, start: usize, end: usize) {
        *out = s.stamps.get(&end).ok_or(400u32)? - s.stamps.get(&start).ok_or(400u32)?;
    }
    cuEventDestroy_v2(event: usize) { s.destroy(event)? }

    cuMemAlloc_v2(out: *mut u64, bytes: usize) { *out = s.allocate(bytes)? }
    cuMemFree_v2(address: u64) { s.check(address as usize)?; s.free(address) }
    cuMemAllocAsync(out: *mut u64, bytes: usize, stream: usize) {
        s.mark(stream)?;
        if CURRENT.get() != 0x100 {
            return Err(801);
        }
        *out = s.allocate(bytes)?;
    }
    cuMemFreeAsync(address: u64, stream: usize) {
        s.mark(stream)?;
        s.later(stream, move |s| s.free(address))?
    }
    // It reports success for 13 bytes, and gives none.
    cuMemHostAlloc(out: *mut usize, bytes: usize, _flags: u32) {
        if bytes > 1 << 30 {
            return Err(2);
        } else if bytes != 13 {
            let block = vec![u128::MAX; bytes.div_ceil(16)];
            *out = block.as_ptr() as usize;
            s.pinned.insert(*out, block);
        }
    }
    cuMemFreeHost(pointer: usize) {
        s.pinned.remove(&pointer).expect("freed twice");
        s.note("free pinned");
    }
    cuMemsetD8Async(address: u64, byte: u8, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            s.stored(address, bytes).fill(byte);
            s.note(format_args!("fill {bytes} with {byte}"));
        })?
    }
    cuMemcpyHtoDAsync_v2(to: u64, from: usize, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            let stored = s.stored(to, bytes);
            stored.copy_from_slice(from_raw_parts(from as *const u8, stored.len()));
            s.note(format_args!("write {bytes} at {}", to & ((1 << 40) - 1)));
        })?
    }
    cuMemcpyDtoHAsync_v2(to: usize, from: u64, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            let stored = s.stored(from, bytes);
            from_raw_parts_mut(to as *mut u8, stored.len()).copy_from_slice(stored);
        })?
    }
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: usize) {
        s.later(stream, move |s| {
            let copied = s.stored(from, bytes).to_vec();
            s.stored(to, bytes).copy_from_slice(&copied);
            s.note(format_args!("copy {bytes}"));
        })?
    }

    cuModuleLoadData(out: *mut usize, image: *const c_char) {
        assert_eq!(image as usize % 8, 0, "images are aligned");
        let is_elf = CStr::from_ptr(image).to_bytes().starts_with(b"\x7fELF");
        if CStr::from_ptr(image) != c"an image" && !is_elf {
            return Err(200);
        }
        *out = s.create()?;
        s.modules.insert(*out, (if CURRENT.get() == 0x100 { 90 } else { 86 }, is_elf));
    }
    cuModuleLoadDataEx(
        out: *mut usize, image: *const c_char, count: u32, options: *const u32, values: *const usize
    ) {
        let text = CStr::from_ptr(image).to_str().unwrap();
        assert!(!text.starts_with("\x7fELF"), "text was taken for a binary");
        assert_eq!(from_raw_parts(options, count as usize)[..2], [5, 6]);
        let Some((_, target)) = text.split_once(".target sm_") else {
            let said = b"line 1; fatal: no .target\n\0";
            from_raw_parts_mut(*values as *mut u8, *values.add(1))[..said.len()].copy_from_slice(said);
            return Err(218);
        };
        let digits = target.split(|letter: char| !letter.is_ascii_digit()).next().unwrap();
        *out = s.create()?;
        s.modules.insert(*out, (digits.parse().unwrap(), false));
    }
    cuModuleGetFunction(out: *mut usize, module: usize, name: *const c_char) {
        s.check(module)?;
        let (name, (target, is_elf)) = (CStr::from_ptr(name).to_str().unwrap(), s.modules[&module]);
        let params = match name.trim_end_matches("_kernel").split_once('_').unwrap_or((name, "")) {
            ("takes", count) => Some(vec![8; count.parse().unwrap()]),
            ("sized", sizes) => Some(sizes.split('_').map(|size| size.parse().unwrap()).collect()),
            ("sum", "") => Some(vec![8, 8]),
            ("fault", "") => Some(vec![]),
            _ if is_elf || name == "warptile_stamp" || name.ends_with("_kernel") => None,
            _ => return Err(500),
        };
        *out = module + s.kernels.len() + 1;
        s.kernels.insert(*out, Kernel { name: name.into(), params, target, attributes: [].into() });
    }
    cuModuleGetGlobal_v2(out: *mut u64, bytes: *mut usize, module: usize, name: *const c_char) {
        s.check(module)?;
        if CStr::from_ptr(name) != c"counter" {
            return Err(500);
        }
        (*out, *bytes) = (module as u64, 4);
        s.memory.entry(*out).or_insert(vec![42, 0, 0, 0]);
    }
    cuModuleUnload(module: usize) {
        s.destroy(module)?;
        s.memory.remove(&(module as u64));
        s.note("unload");
    }

    #[cfg(not(incomplete))]
    cuFuncGetAttribute(out: *mut i32, attribute: u32, function: usize) {
        s.check(function)?;
        let target = s.kernels[&function].target;
        *out = [512, STATIC_SHARED, 16, 24, 40, target, target.max(90)][attribute as usize];
    }
    cuFuncSetAttribute(function: usize, attribute: u32, value: i32) {
        s.check(function)?;
        s.kernels.get_mut(&function).unwrap().attributes.insert(attribute, value);
        s.note(format_args!("set {attribute} to {value}"));
    }
    #[cfg(not(incomplete))]
    cuFuncGetParamInfo(function: usize, index: usize, offset: *mut usize, size: *mut usize) {
        s.check(function)?;
        let Some(params) = &s.kernels[&function].params else {
            (*offset, *size) = (index * 8, 8);
            return Ok(());
        };
        let Some(own) = params.get(index) else {
            s.note("asked past the last parameter");
            return Err(1);
        };
        let end = params[..=index].iter().fold(0usize, |at, size| at.next_multiple_of(*size) + size);
        (*offset, *size) = (end - own, *own);
    }
    #[cfg(newer)]
    cuFuncGetParamCount(function: usize, out: *mut usize) {
        *out = s.kernels[&function].params.as_ref().unwrap().len();
    }

    #[cfg(not(incomplete))]
    cuLaunchKernelEx(config: *const u8, function: usize, params: *const *const u8, extra: usize) {
        // The config is read as words, at the offsets that `cuda.h` gives.
        let shape = config.cast::<[u32; 7]>().read();
        let [stream, attributes] = config.byte_add(32).cast::<[usize; 2]>().read();
        let count = config.byte_add(48).cast::<u32>().read() as usize;
        assert_eq!((attributes == 0, extra), (count == 0, 0));
        let bytes = (0..count).map(|index| from_raw_parts((attributes + index * 72) as *const u8, 72));
        let attributes = bytes.map(|bytes| format!(" with {}", hex(bytes))).collect();
        launch(s, function, shape, stream, params, attributes)?
    }
    cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared: u32,
        stream: usize, params: *const *const u8, _extra: usize
    ) {
        launch(s, function, [x, y, z, i, j, k, shared], stream, params, " in the old way".into())?
    }

    cuStreamBeginCapture_v2(stream: usize, _mode: u32) { s.queue(stream)?.1.capture = Some(vec![]) }
    cuThreadExchangeStreamCaptureMode(mode: *mut u32) { *mode = CAPTURE_MODE.replace(*mode) }
    cuStreamIsCapturing(stream: usize, out: *mut u32) {
        *out = s.queue(stream)?.1.capture.is_some().into();
    }
    cuStreamEndCapture(stream: usize, out: *mut usize) {
        let (_, queue) = s.queue(stream)?;
        let recorded = queue.capture.take().ok_or(401u32)?;
        if std::mem::take(&mut queue.is_spoilt) {
            return Err(901);
        }
        *out = s.create()?;
        s.graphs.insert(*out, recorded);
    }
    cuGraphInstantiateWithFlags(out: *mut usize, graph: usize, _flags: u64) {
        *out = s.create()?;
        s.graphs.insert(*out, s.graphs[&graph].clone());
    }
    cuGraphLaunch(graph: usize, stream: usize) {
        s.check(graph)?;
        let recorded = s.graphs[&graph].clone();
        s.later(stream, move |s| recorded.iter().for_each(|work| work(s)))?
    }
    cuGraphDestroy(graph: usize) { s.destroy(graph)? }
    cuGraphExecDestroy(graph: usize) { s.destroy(graph)? }

    // The map is the numbers that it was made from, as text.
    cuTensorMapEncodeTiled(
        out: *mut u8, element: u32, rank: u32, address: u64, sizes: *const u64, strides: *const u64,
        tile: *const u32, steps: *const u32, interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) {
        assert_eq!(out as usize % 128, 0, "maps are aligned");
        let rank = rank as usize;
        let text = format!(
            "{element} {} {:?} {:?} {:?} {:?} {interleave} {swizzle} {promotion} {fill}",
            address & ((1 << 40) - 1),
            from_raw_parts(sizes, rank),
            from_raw_parts(strides, rank - 1),
            from_raw_parts(tile, rank),
            from_raw_parts(steps, rank),
        );
        from_raw_parts_mut(out, 128).copy_from_slice(format!("{text:128}").as_bytes());
        // On Blackwell the driver sets bit 85, however small the tensor is.
        if s.capability.0 >= 10 {
            *out.add(10) |= 1 << 5;
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

unsafe fn launch(
    s: &mut State,
    function: usize,
    shape: [u32; 7],
    stream: usize,
    params: *const *const u8,
    note: String,
) -> Outcome {
    // `cuda.h` does not say which status a launch gets when another context is current.
    s.check(function).map_err(|_| 400u32)?;
    let Kernel { name, params: sizes, attributes, .. } = &s.kernels[&function];
    if shape[6] as i32 > attributes.get(&8).copied().unwrap_or((48 << 10) - STATIC_SHARED) {
        return Err(1);
    }
    let values = sizes.iter().flatten().enumerate();
    let values: Vec<_> = values.map(|(at, size)| from_raw_parts(*params.add(at), *size)).collect();
    let word = |bytes: &&[u8]| bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    let show = |bytes: &&[u8]| if bytes.len() > 8 { hex(bytes) } else { word(bytes).to_string() };
    let (words, shown): (Vec<u64>, Vec<String>) =
        values.iter().map(|it| (word(it), show(it))).unzip();
    let line = match (name.as_str(), sizes) {
        ("sum", _) | (_, None) => format!("{name}{note}"),
        _ => format!("run {shape:?} [{}]{note}", shown.join(", ")),
    };
    let (name, context) = (name.clone(), CURRENT.get());
    s.later(stream, move |s| {
        assert!(
            s.owners.contains_key(&(function >> 40 << 40)),
            "ran after its module was unloaded"
        );
        match name.as_str() {
            "fault" => drop(s.faults.insert(context, 700)),
            "sum" => {
                let more = s.stored(words[1], 1)[0].wrapping_add(1);
                let total = &mut s.stored(words[0], 1)[0];
                *total = total.wrapping_add(more);
            }
            _ => {}
        }
        s.clock += if name.starts_with("slow") { 6.0 } else { 1.5 };
        s.note(&line);
    })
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
pub extern "C" fn mock_set_capability(major: i32, minor: i32) {
    STATE.lock().unwrap().capability = (major, minor);
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_capture_globally(is_open: bool) -> bool {
    std::mem::replace(&mut STATE.lock().unwrap().global_capture, is_open.then_some(true)) == Some(true)
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_hold(is_held: bool) {
    STATE.lock().unwrap().is_held = is_held;
    RELEASED.notify_all();
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_live_handles() -> usize {
    let state = STATE.lock().unwrap();
    state.owners.len() + state.pinned.len() + state.retains
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_events_made() -> usize {
    STATE.lock().unwrap().events_made
}

#[unsafe(no_mangle)]
pub extern "C" fn mock_swap_current(context: usize) -> usize {
    CURRENT.replace(context)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mock_take_log(out: *mut u8, capacity: usize) -> usize {
    let log = std::mem::take(&mut STATE.lock().unwrap().log);
    from_raw_parts_mut(out, capacity)[..log.len()].copy_from_slice(log.as_bytes());
    log.len()
}
