//! A machine with the mock's two GPUs, a fake assembler and an empty cache.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;
use warptile::prelude::*;
use warptile_mock_driver::Mock;

pub struct Machine {
    pub mock: Mock,
    folder: TempDir,
}

#[kernel]
pub fn layer(y: &mut OutTile<f32>, x: &View<f32>, weights: &View<f32>) {
    let weights = weights.load_like(y);
    pdl::wait();
    y.store(x.load_like(y) * weights);
}

#[kernel]
pub fn fill(y: &mut OutTile<f32>, value: f32) {
    y.store(value);
}

impl Machine {
    /// # Safety
    ///
    /// No other thread may use the environment during this call, or during any call to `set`.
    pub unsafe fn new() -> Machine {
        let folder =
            tempfile::Builder::new().prefix("à moi ").tempdir_in(env!("CARGO_TARGET_TMPDIR"));
        let machine = Machine { mock: Mock::new(), folder: folder.unwrap() };
        machine.set("WARPTILE_CACHE_DIR", machine.path("cache"));
        machine.set("CUTILE_TILEIRAS_PATH", machine.path("tileiras"));
        for name in
            ["WARPTILE_BACKEND", "WARPTILE_CACHE_MIB", "WARPTILE_DUMP", "WARPTILE_TOOL_TIMEOUT"]
        {
            machine.set(name, "");
        }
        machine.assembler("");
        machine
    }

    pub fn set(&self, name: &str, value: impl AsRef<OsStr>) {
        // SAFETY: The caller of `new` keeps other threads away from the environment.
        unsafe { std::env::set_var(name, value) };
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes an assembler that counts the run, runs `body` in this folder, and then succeeds.
    pub fn assembler(&self, body: &str) {
        let script = format!(
            "#!/bin/sh\nPATH=/usr/bin:/bin\n\
             [ \"$1\" = --version ] && exec echo Tile IR assembler, release 13.4, V13.4.7\n\
             printf '\\177ELF %s' \"$5\" >\"$3\"; cd \"${{0%/*}}\"; echo >>runs\n{body}\n"
        );
        fs::write(self.path("tileiras"), script).unwrap();
        fs::set_permissions(self.path("tileiras"), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// How many kernels the assembler has been given.
    pub fn runs(&self) -> usize {
        fs::read(self.path("runs")).map_or(0, |lines| lines.len())
    }

    /// A new stream of the sm_90 GPU, or for 1 of the sm_86 GPU.
    pub fn device(&self, ordinal: usize) -> Device {
        Device::from_stream(self.mock.stream(ordinal))
    }

    /// The kernels that `device` has run since the last call. A dependent one ends in `!`.
    pub fn launched(&self, device: &Device) -> Vec<String> {
        device.synchronize().unwrap();
        let attribute = format!(" with {:0<144}", "060000000000000001");
        let kernels = self.mock.log().into_iter().filter(|line| line.contains("_kernel"));
        kernels.map(|line| line.replace("_kernel", "").replace(&attribute, "!")).collect()
    }
}

pub fn dependent(launch: warptile::Launch) -> warptile::Launch {
    // SAFETY: The mock's kernels touch no memory.
    unsafe { launch.programmatic_dependent_launch() }
}

pub fn prefetching(launch: warptile::Launch) -> warptile::Launch {
    // SAFETY: The mock's kernels touch no memory.
    unsafe { dependent(launch).independent("weights") }
}
