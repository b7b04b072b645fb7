use std::fs;

use warptile_target::CudaVersion;
use warptile_toolchain::{Assembler, Error, cache_dir, install, installed};

use crate::machine::{Machine, help, names};

const VERSION: CudaVersion = CudaVersion::V13_3;

/// A pip that logs its arguments and requirements, unpacks an assembler of `release`, and then runs `then`.
fn pip(machine: &Machine, release: &str, then: &str) {
    machine.assembler("wheels/nvidia/cu13", release, "");
    let unpack = r#"echo "$@" >>"$MACHINE/calls"
        while [ "$1" != --requirement ]; do shift; done
        cat "$2" >"$MACHINE/requirements"
        while [ "$1" != --target ]; do shift; done
        cp -R "$MACHINE/wheels" "$2""#;
    machine.script("bin/python3", &format!("{unpack}\n{then}"));
}

fn toolchains(machine: &Machine) -> Vec<String> {
    names(&machine.path("cache/toolchains"))
}

tests![
    pinned_wheels_are_fetched_once,
    every_release_has_hashes,
    nothing_is_imported_from_the_working_folder,
    concurrent_installs_share_one_fetch,
    a_failed_fetch_leaves_nothing_and_keeps_its_words,
    packages_of_another_release_are_not_kept,
    a_damaged_or_interrupted_install_is_replaced,
    what_is_missing_is_named,
    the_cache_defaults_to_the_platforms,
];

fn pinned_wheels_are_fetched_once(machine: &Machine) {
    pip(machine, "13.3", "");
    assert_eq!((installed(), Assembler::installed(VERSION)), (vec![], None));
    assert!(!machine.path("cache").exists() && !machine.path("calls").exists());

    let assembler = install(VERSION).unwrap();
    assert_eq!(install(VERSION).unwrap(), assembler);
    assert_eq!(Assembler::find(None).unwrap(), assembler);
    assert_eq!(installed(), [assembler]);
    assert_eq!(toolchains(machine), ["13.3.36", "13.3.36.lock"]);
    let calls = machine.read("calls");
    assert!(calls.contains(" --require-hashes ") && calls.contains(" --no-deps "), "{calls}");
    assert_eq!(calls.lines().count(), 1);
    assert_eq!(
        requirements(machine),
        ["nvidia-cuda-tileiras==13.3.36", "nvidia-cuda-nvcc==13.3.73", "nvidia-nvvm==13.3.73"]
    );
}

/// The packages that pip was last asked for. Each must come with a hash.
fn requirements(machine: &Machine) -> Vec<String> {
    let lines = machine.read("requirements").replace("\\\n", "");
    assert!(lines.lines().all(|line| line.contains(" --hash=sha256:")), "{lines}");
    lines.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

fn every_release_has_hashes(machine: &Machine) {
    pip(machine, "13.3", "exit 1");
    for version in CudaVersion::ASSEMBLERS {
        assert!(matches!(install(*version), Err(Error::Pip { .. })));
        assert_eq!(requirements(machine).len(), 3);
    }
    #[cfg(feature = "nvrtc")]
    for version in CudaVersion::ASSEMBLERS.iter().chain(&[CudaVersion::new(13, 0)]) {
        assert!(matches!(warptile_toolchain::Nvrtc::install(*version), Err(Error::Pip { .. })));
        assert!(requirements(machine)[0].starts_with(&format!("nvidia-cuda-nvrtc=={version}.")));
    }
}

fn nothing_is_imported_from_the_working_folder(machine: &Machine) {
    // The real Python runs a pip that only says where it lies.
    for (folder, name) in [("site", "the installed pip"), ("work", "the working folder")] {
        fs::create_dir(machine.path(folder)).unwrap();
        fs::write(machine.path(folder).join("pip.py"), format!("raise SystemExit('{name}')"))
            .unwrap();
    }
    let python =
        format!("PATH='{}' PYTHONPATH=\"$MACHINE/site\" exec python3 \"$@\"", env!("PATH"));
    machine.script("bin/python3", &python);
    let before = std::env::current_dir().unwrap();
    std::env::set_current_dir(machine.path("work")).unwrap();
    let error = install(VERSION).unwrap_err().to_string();
    std::env::set_current_dir(before).unwrap();
    assert!(error.ends_with("\nthe installed pip"), "{error}");
}

fn concurrent_installs_share_one_fetch(machine: &Machine) {
    pip(machine, "13.3", "sleep 1");
    let threads = [(); 8].map(|()| std::thread::spawn(|| install(VERSION)));
    for result in threads.map(|thread| thread.join().unwrap()) {
        assert_eq!(Some(result.unwrap()), Assembler::installed(VERSION));
    }
    assert_eq!(machine.read("calls").lines().count(), 1);
}

fn a_failed_fetch_leaves_nothing_and_keeps_its_words(machine: &Machine) {
    pip(machine, "13.3", "echo no route to the index >&2; exit 1");
    let error = install(VERSION).unwrap_err();
    assert_eq!(
        error.to_string(),
        "pip could not install NVIDIA's packages of CUDA 13.3\nno route to the index"
    );
    assert_eq!(toolchains(machine), ["13.3.36.lock"]);
}

fn packages_of_another_release_are_not_kept(machine: &Machine) {
    pip(machine, "13.2", "");
    assert!(install(VERSION).unwrap_err().to_string().ends_with("release 13.2, not 13.3"));
    assert_eq!(toolchains(machine), ["13.3.36.lock"]);
}

fn a_damaged_or_interrupted_install_is_replaced(machine: &Machine) {
    pip(machine, "13.3", "");
    let ptxas = install(VERSION).unwrap().tool("ptxas").unwrap();
    fs::remove_file(&ptxas).unwrap();
    machine.script("cache/toolchains/13.3.36.partial/old/half", "");
    assert_eq!(Assembler::installed(VERSION), None);
    assert_eq!(install(VERSION).unwrap().tool("ptxas"), Some(ptxas));
    assert_eq!(toolchains(machine), ["13.3.36", "13.3.36.lock"]);
}

fn what_is_missing_is_named(machine: &Machine) {
    let error = install(CudaVersion::new(12, 9)).unwrap_err();
    assert_eq!(help(&error), "choose one of 13.2, 13.3, 13.4, 13.5; 13.4 is recommended");
    let error = install(VERSION).unwrap_err();
    assert!(matches!(error, Error::NoPython { .. }) && help(&error).contains("Python 3"));

    machine.set("WARPTILE_CACHE_DIR", machine.script("a file", ""));
    let error = install(VERSION).unwrap_err();
    assert!(matches!(error, Error::Io { .. }) && error.to_string().contains("a file"));
}

fn the_cache_defaults_to_the_platforms(machine: &Machine) {
    machine.set("WARPTILE_CACHE_DIR", "");
    machine.set("HOME", machine.path("home"));
    machine.set("XDG_CACHE_HOME", "");
    let folder = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    assert_eq!(cache_dir().unwrap(), machine.path("home").join(folder).join("warptile"));
}
