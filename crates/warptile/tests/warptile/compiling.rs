//! The gate comes before the assembler, and the user's lines reach it.

#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;

use warptile::prelude::*;
use warptile::target::Arch;
use warptile::toolchain::Assembler;
use warptile::{Launch, TensorSpec, f8e4m3fn};

/// An assembler that only keeps what it is given, and then fails.
pub struct Recorder {
    folder: tempfile::TempDir,
    assembler: Assembler,
}

impl Recorder {
    pub fn new(release: &str) -> Recorder {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tileiras");
        let script = format!(
            "#!/bin/sh\n\
             [ \"$1\" = --version ] && echo 'Tile IR assembler. Cuda compilation tools, release {release}, V{release}.1' && exit\n\
             for word; do [ -s \"$word\" ] && /bin/cp \"$word\" \"${{0%/*}}/given\"; done\n\
             exit 5\n"
        );
        // A child writes it: a descriptor open here could leak into another test's child process,
        // and keep the script from starting.
        let mut write = std::process::Command::new("sh");
        assert!(
            write
                .args(["-c", "printf %s \"$1\" > \"$0\""])
                .arg(&path)
                .arg(script)
                .status()
                .unwrap()
                .success()
        );
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        Recorder { assembler: Assembler::at(path).unwrap(), folder }
    }

    pub fn compile(&self, launch: Launch, arch: Arch) -> warptile::Error {
        let module = launch.trace_for(arch).unwrap();
        warptile::compile(&module, &self.assembler, self.assembler.target(arch).unwrap())
            .unwrap_err()
    }

    /// The bytecode, if the assembler ran.
    pub fn given(&self) -> Option<Vec<u8>> {
        std::fs::read(self.folder.path().join("given")).ok()
    }
}

#[kernel]
fn quantise(out: &mut OutTile<f32>) {
    let narrow = out.load().cast::<f8e4m3fn>();
    out.store(narrow as f32);
}
const NARROWING_LINE: u32 = line!() - 3;

fn launch() -> Launch {
    quantise(TensorSpec::new([64]).partition([64]))
}

#[test]
fn a_type_that_the_target_lacks_is_refused_before_the_assembler_runs() {
    let recorder = Recorder::new("13.4");
    let error = recorder.compile(launch(), Arch::SM_80);
    assert!(error.to_string().starts_with("f8E4M3FN requires sm_90, "), "{error}");
    assert_eq!(
        error.span().map(|span| (span.file(), span.line())),
        Some((file!(), NARROWING_LINE))
    );
    assert_eq!(recorder.given(), None);
}

#[test]
fn the_bytecode_follows_the_assembler_and_names_the_source() {
    for (release, minor) in [("13.2", 2), ("13.3", 3), ("13.4", 4)] {
        let recorder = Recorder::new(release);
        assert!(matches!(recorder.compile(launch(), Arch::SM_120), warptile::Error::Toolchain(_)));
        let bytecode = recorder.given().unwrap();
        assert_eq!(bytecode[8..10], [13, minor]);
        assert!(bytecode.windows(file!().len()).any(|bytes| bytes == file!().as_bytes()));
    }
}

#[test]
fn an_assembler_too_old_for_the_gpu_says_what_to_install() {
    let error =
        warptile::Error::from(Recorder::new("13.2").assembler.target(Arch::SM_90).unwrap_err());
    assert!(format!("{error:?}").contains("`warptile toolchain install 13.3`"), "{error:?}");
}
