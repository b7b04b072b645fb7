//! Thread-level kernels. Each case runs twice: as PTX, and as CUDA C++ through NVRTC.
//!
//! With no GPU a case runs on the simulator, and the real compilers must take its kernel for each target.

mod examples;
mod images;
mod instructions;
mod loops;
mod math;
mod memory;

use std::sync::LazyLock;

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::simt::{Lines, Module, Target};
use warptile::target::ArchSet;
use warptile::thread::thread_id_u32;
use warptile::toolchain::{Nvrtc, Options, Ptxas};
use warptile::{Launch, Result};

use crate::{Case, Need, Rig};

pub fn cases() -> Vec<Case> {
    let lists = [
        examples::cases,
        images::cases,
        instructions::cases,
        loops::cases,
        math::cases,
        memory::cases,
    ];
    lists.iter().flat_map(|cases| cases()).collect()
}

pub(crate) const ANY: ArchSet = ArchSet::all();
pub(crate) const CLUSTERS: ArchSet = ArchSet::WITH_CLUSTERS;
pub(crate) const HOPPER: ArchSet = ArchSet::SM_90;

const TARGETS: [&str; 4] = ["sm_80", "sm_90a", "sm_100a", "sm_120"];

/// A rig, with one of the two ways to compile.
pub(crate) struct Route<'a> {
    pub rig: &'a Rig,
    through_nvrtc: bool,
    archs: ArchSet,
}

/// The two cases for `test`, whose kernel runs on `archs`.
pub(crate) fn both_ways(
    name: &str,
    archs: ArchSet,
    test: impl Fn(&Route) -> Result<()> + Clone + Send + 'static,
) -> [Case; 2] {
    [("ptx", false), ("nvrtc", true)].map(|(way, through_nvrtc)| {
        let test = test.clone();
        let case = Case::new(format!("{name}::{way}"), move |rig| {
            test(&Route { rig, through_nvrtc, archs })
        });
        case.needs(Need::Threads { archs, through_nvrtc })
    })
}

/// Both cases for each function, under this module's name.
macro_rules! on {
    ($($archs:ident: $($function:expr),*;)*) => {{
        let module = module_path!().split_once("::").map_or("", |(_, module)| module);
        let name = |function: &str| format!("{module}::{}", function.replace(' ', ""));
        [$($(super::both_ways(&name(stringify!($function)), super::$archs, $function as fn(&Route) -> Result<()>)),*),*]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    }};
}
use on;

impl Route<'_> {
    /// `launch`, compiled this way.
    pub fn launch(&self, launch: Launch) -> Result<()> {
        if self.through_nvrtc { launch.through_nvrtc() } else { launch }.launch(&self.rig.device)
    }

    /// Runs the launch that `make` gives, and waits for it.
    pub fn run(&self, make: &mut dyn FnMut() -> Launch) -> Result<()> {
        if self.rig.is_assembling() {
            self.assemble(&make().trace_threads()?)?;
        }
        self.launch(make())?;
        self.rig.device.synchronize()
    }

    fn assemble(&self, module: &Module) -> Result<()> {
        static PTXAS: LazyLock<Ptxas> =
            LazyLock::new(|| Ptxas::find(warptile::toolchain::RECOMMENDED).unwrap());
        static NVRTC: LazyLock<Nvrtc> = LazyLock::new(|| Nvrtc::find().unwrap());
        let text = module.to_string();
        assert_eq!(Module::parse("kernel.simt", &text)?.to_string(), text);
        for name in TARGETS {
            let target: Target = name.parse().unwrap();
            if !self.archs.has(target.arch()) {
                assert!(module.check(target).is_err(), "the case could run on {name} too");
            } else if self.through_nvrtc {
                NVRTC.cubin(&module.cuda(target, Lines::Directives)?, name, &Options::default())?;
            } else {
                let assembled =
                    PTXAS.assemble(module.ptx(target)?.text(), name, &Options::default())?;
                // Multicast draws advice on sm_120. Anything else, such as a serialised `wgmma`, is a fault.
                let mut warnings = assembled.warnings.iter();
                assert_eq!(warnings.find(|warning| !warning.contains("Advisory")), None);
            }
        }
        Ok(())
    }

    /// Runs `function` in each of a block's `threads`, which must each give what `expected` does.
    pub fn each_thread(
        &self,
        threads: u32,
        function: unsafe fn(Scalar<u32>) -> Vec<Scalar<u32>>,
        expected: impl Fn(u32) -> Vec<u32>,
    ) -> Result<()> {
        let (width, function) = (expected(0).len(), Function::new(function));
        let mut out = self.rig.tensor(&[threads as usize, width], |_| 0x5555_5555)?;
        // SAFETY: The function is a test's own, and `out` has a row for each thread.
        self.run(&mut || unsafe { call(&mut out, function, width) }.threads(threads).grid([1; 3]))?;
        for (thread, found) in (0..).zip(out.to_vec()?.chunks(width)) {
            assert_eq!(found, expected(thread), "in thread {thread}");
        }
        Ok(())
    }
}

/// A function pointer as a kernel's argument. Unlike a closure, it needs no kernel of its own.
#[derive(Clone, Copy, Staged)]
pub(crate) struct Function<F: 'static>(pub &'static F);

impl<F> Function<F> {
    pub fn new(function: F) -> Self {
        Function(Box::leak(Box::new(function)))
    }
}

type PerThread = unsafe fn(Scalar<u32>) -> Vec<Scalar<u32>>;

/// # Safety
/// `out` has a row of `width` for each thread of the one block, and `function` is sound there.
#[kernel(threads = 32)]
unsafe fn call(out: &Memory<u32>, function: Function<PerThread>, width: usize) {
    let results = function.0(thread_id_u32());
    assert_eq!(results.len(), width);
    for (column, result) in (0..).zip(results) {
        out.as_ptr().write(thread_id_u32() * width as u32 + column, result);
    }
}
