//! Probes: small kernels that each run one PTX instruction on edge and random operands.
//!
//! This crate's program runs every probe on a Hopper GPU and on the simulator, and compares the two.
//! `gpu-test` does so for a sample. With no GPU, the simulator is held to `tests/recorded.txt`, which
//! has digests of what an H200 gave for that sample.

mod copies;
mod forms;
mod gpu;
mod tolerance;
mod values;

use std::ops::Range;

use rayon::prelude::*;
use warptile_ptx::Module;
use warptile_sim::{Buffer, Launch, MapElement, Program, TensorMap, address};

pub use self::gpu::run_on_gpu;
use self::tolerance::Tolerance;

/// The newest ISA that a CUDA 13.0 driver compiles.
const HEADER: &str = ".version 9.0\n.target sm_90a\n.address_size 64\n";

/// A group of probes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Scalar and packed arithmetic, conversions, and a warp's exchanges.
    Arithmetic,
    /// The video instructions.
    Video,
    /// Atomics, and loads and stores of fragments.
    Memory,
    /// `mma`.
    Mma,
    /// `wgmma`, with its descriptors and swizzles.
    Wgmma,
    /// TMA.
    Copies,
}

/// Chooses probes by name.
pub type Filter<'a> = &'a dyn Fn(&str) -> bool;

impl Family {
    /// Every family.
    pub const ALL: [Family; 6] =
        [Self::Arithmetic, Self::Video, Self::Memory, Self::Mma, Self::Wgmma, Self::Copies];

    /// Its probes whose names `is_wanted`.
    pub fn probes(self, is_wanted: Filter<'_>) -> Vec<Probe> {
        match self {
            Family::Copies => {
                copies::probes().into_iter().filter(|it| is_wanted(&it.name)).collect()
            }
            _ => forms::probes(self, is_wanted),
        }
    }
}

/// Whether a probe is in the sample, which favours those that show a layout.
pub fn is_sampled(name: &str) -> bool {
    let one_in = match name.split('.').next() {
        Some("ldmatrix" | "stmatrix" | "movmatrix") => 1,
        Some("tma") => 3,
        Some("mma" | "wgmma" | "wmma") => 6,
        _ => 20,
    };
    (digest(name.as_bytes()) >> 32).is_multiple_of(one_in)
}

/// A kernel of one block, and the one buffer that it works on.
pub struct Probe {
    /// The instruction's spelling, with a number that tells its probes apart.
    pub name: String,
    /// The statements that follow the kernel's prologue.
    pub body: String,
    threads: u32,
    /// What the buffer starts with.
    pub data: Vec<u8>,
    /// The part of the buffer that holds the results.
    pub results: Range<usize>,
    /// How many of the buffer's first bytes are copied to `%shared` before the body, and back after it.
    staged: usize,
    /// A tensor map of the buffer.
    map: Option<Map>,
    tolerance: Option<Tolerance>,
}

/// A [`TensorMap`] that owns its lists. Its tensor starts `offset` bytes into the buffer.
struct Map {
    offset: usize,
    element: MapElement,
    sizes: Vec<u32>,
    strides: Vec<u64>,
    tile: Vec<u32>,
    swizzle: u32,
}

impl Probe {
    /// The kernel's text. The body has `%data`, `%shared` and `%t`, which is the thread's number.
    fn entry(&self, name: &str) -> String {
        let Probe { body, threads, staged, .. } = self;
        let copy = |load: &str, store: &str| {
            match staged {
            0 => String::new(),
            _ => format!(
                "{{ .reg .pred %more; .reg .b32 %at, %near, %word; .reg .b64 %far; shl.b32 %at, %t, 2;
                next: add.u32 %near, %shared, %at; mad.wide.u32 %far, %at, 1, %data; {load}; {store};
                add.u32 %at, %at, {threads} * 4; setp.lt.u32 %more, %at, {staged}; @%more bra next; }}"
            ),
        }
        };
        let stage_in = copy("ld.global.b32 %word, [%far]", "st.shared.b32 [%near], %word");
        let stage_out = copy("ld.shared.b32 %word, [%near]", "st.global.b32 [%far], %word");
        let (cells, stage_out) =
            ((*staged).max(16), if self.results.start < *staged { &*stage_out } else { "" });
        format!(
            ".visible .entry {name}(.param .u64 data, .param .align 64 .b8 map[128]) .maxntid {threads} {{
            .reg .b32 %t, %shared; .reg .b64 %data; .shared .align 1024 .b8 cells[{cells}];
            mov.u32 %t, %tid.x; mov.u32 %shared, cells; ld.param.u64 %data, [data];
            {stage_in} fence.proxy.async; bar.sync 0;
            {body}
            bar.sync 0; {stage_out} }}\n"
        )
    }

    /// A module with a kernel for each of `probes`, which are called `k0`, `k1` and so on.
    pub fn module(probes: &[Probe]) -> String {
        let entries = probes.iter().enumerate().map(|(nth, probe)| probe.entry(&format!("k{nth}")));
        HEADER.to_owned() + &String::from_iter(entries)
    }

    /// The results on the simulator, or why there are none.
    pub fn simulate(&self) -> Result<Vec<u8>, String> {
        let text = Probe::module(std::slice::from_ref(self));
        let module = Module::parse("probe.ptx", &text).map_err(|error| error.to_string())?;
        module.check().map_err(|error| error.to_string())?;
        let program = Program::new(&module, "k0").map_err(|error| error.to_string())?;
        let map = self.map.as_ref().map_or([0; 128], |map| {
            let Map { offset, element, ref sizes, ref strides, ref tile, swizzle } = *map;
            TensorMap { address: address(0, offset), element, sizes, strides, tile, swizzle }
                .encode()
        });
        let (args, mut data) =
            ([address(0, 0).to_le_bytes().to_vec(), map.to_vec()], self.data.clone());
        let launch = Launch::new(&program, [1; 3], [self.threads, 1, 1], &args);
        launch.run(&mut [Buffer::Writable(&mut data)]).map_err(|report| report.to_string())?;
        Ok(data[self.results.clone()].to_vec())
    }

    /// Whether the ISA only bounds its error, so that the simulator need not give the GPU's bits.
    pub fn is_approximate(&self) -> bool {
        self.tolerance.as_ref().is_some_and(|it| !it.is_exact())
    }

    /// How the simulator's results differ from those that a GPU gave, if they do.
    pub fn disagreement(&self, on_gpu: &[u8]) -> Option<String> {
        let simulated = match self.simulate() {
            Ok(simulated) => simulated,
            Err(error) => return Some(format!("{}: {error}", self.name)),
        };
        let words = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
        };
        let (simulated, on_gpu) = (words(&simulated), words(on_gpu));
        let agrees = |nth: &usize| match &self.tolerance {
            Some(tolerance) => tolerance.allows(simulated[*nth], on_gpu[*nth]),
            None => simulated[*nth] == on_gpu[*nth],
        };
        let wrong = Vec::from_iter((0..on_gpu.len()).filter(|nth| !agrees(nth)));
        let (first, inputs) =
            (*wrong.first()?, words(&self.data[self.staged..self.results.start.max(self.staged)]));
        let thread = first % self.threads as usize;
        let operands = inputs.iter().skip(thread).step_by(self.threads as usize).take(5);
        Some(format!(
            "{}: {} words differ. Word {first} is {:#x}, and on the GPU {:#x}, from {:x?}",
            self.name,
            wrong.len(),
            simulated[first],
            on_gpu[first],
            Vec::from_iter(operands)
        ))
    }
}

/// Each way in which the simulator differs from `on_gpu`, which has the results of each of `probes`.
pub fn disagreements(probes: &[Probe], on_gpu: &[Vec<u8>]) -> Vec<String> {
    probes
        .par_iter()
        .zip(on_gpu)
        .filter_map(|(probe, results)| probe.disagreement(results))
        .collect()
}

/// FNV-1a, which unlike the standard library's hash never changes.
pub fn digest(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}
