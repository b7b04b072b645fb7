//! Each barrier, wait and fence of the Hopper kernels is deleted in turn, and the simulator must
//! report the kernel. Each test lists what goes unreported, and says why that is not needed.

use std::collections::BTreeMap;

use warptile::executor::{Code, Param, Plan};
use warptile::prelude::*;
use warptile::sim::{self, Buffer, MapElement, Program, Report, Summary, TensorMap};
use warptile::target::Arch;
use warptile::{Launch, Result};
use warptile_kernels::{Attention, Gemm, Gpu};
use warptile_ptx::{Module, Target};

/// With so few multiprocessors, each block takes several tiles.
const GPU: Option<Gpu> = Some(Gpu { arch: Arch::SM_90, multiprocessors: 2 });

/// The instructions that only synchronise start with one of these.
const SYNCHRONISING: [&str; 9] = [
    "bar.",
    "barrier.",
    "fence.",
    "mbarrier.arrive",
    "mbarrier.try_wait",
    "wgmma.fence",
    "wgmma.commit_group",
    "wgmma.wait_group",
    "cp.async.bulk.",
];

/// A launch whose tensors are contiguous and have 16-bit elements.
struct Call {
    plan: Plan,
    module: warptile::simt::Module,
}

impl Call {
    fn new(launch: Launch) -> Call {
        let mut plan = launch.plan().unwrap();
        let (Code::Threads { module, .. }, _) = plan.trace(None).unwrap() else {
            panic!("the Hopper kernel was not chosen")
        };
        Call { plan, module }
    }

    fn map(&self, number: usize) -> Vec<u8> {
        let boxes = &self.plan.maps()[number];
        let inside_out = |list: &[usize]| Vec::from_iter(list.iter().rev().map(|it| *it as u32));
        let (tensor, _) = self.plan.tensor(boxes.tensor);
        let strides = inside_out(tensor.strides());
        let map = TensorMap {
            address: sim::address(boxes.tensor, 0),
            element: MapElement::U16,
            sizes: &inside_out(tensor.shape()),
            strides: &Vec::from_iter(strides[1..].iter().map(|it| 2 * u64::from(*it))),
            tile: &inside_out(&boxes.shape),
            swizzle: boxes.swizzle.bytes() as u32,
        };
        map.encode().to_vec()
    }

    fn run(&self, ptx: &str) -> Result<Summary, Report> {
        let (module, kernel) =
            (Module::parse("kernel.ptx", ptx).unwrap(), &self.module.kernels()[0]);
        let program = Program::new(&module, kernel.name())?;
        let arg = |(given, param): (Param, &sim::Param)| match given {
            Param::Scalar(bits) => bits.to_le_bytes()[..param.bytes as usize].to_vec(),
            Param::Address(tensor) => sim::address(tensor, 0).to_le_bytes().to_vec(),
            Param::Map(number) => self.map(number),
        };
        let args = Vec::from_iter(self.plan.params().zip(program.params()).map(arg));
        let zeros = |shape: &[usize]| vec![0; 2 * shape.iter().product::<usize>()];
        let mut memory = Vec::from_iter(self.plan.launch().tensors().map(|it| zeros(it.1.shape())));
        let buffers = memory.iter_mut().zip(self.plan.launch().tensors());
        let mut buffers = Vec::from_iter(buffers.map(|(bytes, (.., is_written))| {
            if is_written { Buffer::Writable(bytes) } else { Buffer::ReadOnly(bytes) }
        }));
        sim::Launch::new(&program, self.plan.grid(), kernel.bounds().threads.unwrap(), &args)
            .shared_bytes(kernel.dynamic_shared_bytes() as u32 + self.plan.extra_shared())
            .examine(&mut buffers)
    }
}

/// The spelling of each line of the kernel's source that can be deleted with no report.
fn survivors(launch: Launch) -> Vec<String> {
    let call = Call::new(launch);
    let ptx = call.module.ptx(Target::specific(Arch::SM_90).unwrap()).unwrap().module().to_string();
    assert_eq!(call.run(&ptx).unwrap().warnings, []);
    let (lines, mut loc) = (Vec::from_iter(ptx.lines().map(str::trim)), "");
    let mut sites = BTreeMap::<_, Vec<(usize, String)>>::new();
    for (nth, line) in lines.iter().enumerate() {
        let mut words = line.split([' ', ',', ';']).filter(|it| !it.starts_with('@'));
        let spelling = words.next().unwrap_or_default();
        if spelling == ".loc" {
            loc = line;
        }
        if SYNCHRONISING.iter().any(|it| spelling.starts_with(it)) && !spelling.contains("tensor") {
            let done = words.next().filter(|_| spelling.contains("try_wait"));
            let replacement = done.map_or(String::new(), |it| format!("setp.eq.u32 {it}, 0, 0;"));
            // An unrolled line's copies go together. Each use of a pipeline's methods goes alone.
            let site = (spelling, loc, spelling.starts_with("mbarrier").then_some(nth));
            sites.entry(site).or_default().push((nth, replacement));
        }
    }
    assert!(sites.len() > 10, "{sites:?}");
    let survivors = sites.iter().filter(|(_, changes)| {
        let mut lines = lines.clone();
        changes.iter().for_each(|(nth, replacement)| lines[*nth] = replacement);
        let outcome = call.run(&lines.join("\n"));
        outcome.is_ok_and(|summary| summary.warnings.is_empty())
    });
    survivors.map(|((spelling, ..), _)| spelling.to_string()).collect()
}

#[test]
fn the_gemm_needs_its_synchronisation() -> Result<()> {
    let zeros = |shape: [usize; 2]| Device::interpreter().zeros::<bf16>(shape);
    let (a, b, mut c) = (zeros([250, 328])?, zeros([328, 600])?, zeros([250, 600])?);
    // SAFETY: It runs on the simulator.
    let launch = unsafe { Gemm::new(&a, &b).into_launch(GPU, &mut c) }.unwrap();
    // The `stmatrix.sync` that follows this barrier also waits for the whole warp.
    assert_eq!(survivors(launch), ["bar.warp.sync"]);
    Ok(())
}

#[test]
fn the_split_gemm_needs_its_synchronisation() -> Result<()> {
    let zeros = |shape: [usize; 2]| Device::interpreter().zeros::<bf16>(shape);
    let gpu = Some(Gpu { arch: Arch::SM_90, multiprocessors: 4 });
    let unreported = [
        // One warpgroup has this barrier only in case its warps finish a product at different times.
        (64, "bar.sync"),
        // Two have nothing in flight after their loop.
        (128, "wgmma.wait_group.sync.aligned"),
    ];
    for (n, unneeded) in unreported {
        let (a, b, mut c) = (zeros([8, 9000])?, zeros([n, 9000])?.transpose()?, zeros([8, n])?);
        // SAFETY: It runs on the simulator.
        let launch = unsafe { Gemm::new(&a, &b).into_launch(gpu, &mut c) }.unwrap();
        assert_eq!(survivors(launch), [unneeded]);
    }
    Ok(())
}

#[test]
fn attention_needs_its_synchronisation() -> Result<()> {
    let zeros = |rows: usize| Device::interpreter().zeros::<bf16>([1, 2, rows, 64]);
    let (q, k, mut out) = (zeros(200)?, zeros(300)?, zeros(200)?);
    // SAFETY: It runs on the simulator.
    let launch = unsafe { Attention::new(&q, &k, &k).into_launch(GPU, &mut out) }.unwrap();
    let unneeded = [
        // The warpgroups take turns only for speed.
        "bar.sync",
        "bar.sync",
        // As in the GEMM.
        "bar.warp.sync",
        // A tile's first keys are claimed after the last values, which were released later.
        "mbarrier.try_wait.parity.acquire.cta.shared::cta.b64",
    ];
    assert_eq!(survivors(launch), unneeded);
    Ok(())
}
