use warptile_target::{Arch, CudaVersion};
use warptile_toolchain::{Assembler, Error};

use crate::machine::{Machine, help};

fn found(arch: Option<Arch>) -> CudaVersion {
    Assembler::find(arch).unwrap().version()
}

tests![
    the_order_is_the_cache_then_path_then_the_roots,
    one_that_is_too_old_or_broken_is_passed_over,
    none_says_what_to_install_and_what_was_broken,
    only_old_ones_says_what_to_install,
    installing_does_not_mend_an_unknown_architecture,
    the_override_is_final,
];

fn the_order_is_the_cache_then_path_then_the_roots(machine: &Machine) {
    let cached = |build| format!("cache/toolchains/{build}/nvidia/cu13");
    let expected = [
        machine.assembler(&cached("13.4.92"), "13.4", ""),
        machine.assembler(&cached("13.5.37"), "13.5", ""),
        machine.assembler(&cached("13.2.86"), "13.2", ""),
        machine.assembler(".", "13.5", ""),
        machine.assembler("root", "13.3", ""),
        machine.assembler("home", "13.5", ""),
    ];
    machine.set("CUDA_ROOT", machine.path("root"));
    machine.set("CUDA_HOME", machine.path("home"));
    machine.set("CUDA_PATH", machine.path("root/../home"));
    let paths: Vec<_> = Assembler::search().map(|it| it.unwrap().path().to_owned()).collect();
    assert_eq!(paths, expected);
    assert_eq!(found(Some(Arch::SM_90)), CudaVersion::V13_4);
}

fn one_that_is_too_old_or_broken_is_passed_over(machine: &Machine) {
    machine.assembler(".", "13.2", "");
    machine.script("root/bin/tileiras", "exit 1");
    machine.assembler("home", "13.3", "");
    machine.set("CUDA_ROOT", machine.path("root"));
    machine.set("CUDA_HOME", machine.path("home"));
    assert_eq!([None, Some(Arch::SM_80)].map(found), [CudaVersion::V13_2; 2]);
    assert_eq!(found(Some(Arch::SM_90)), CudaVersion::V13_3);
}

fn none_says_what_to_install_and_what_was_broken(machine: &Machine) {
    machine.script("bin/tileiras", "exit 1");
    let error = Assembler::find(None).unwrap_err();
    assert!(matches!(&error, Error::NotFound { skipped } if skipped.len() == 1));
    assert!(error.is_unusable() && help(&error).contains("`warptile toolchain install 13.4`"));
}

fn only_old_ones_says_what_to_install(machine: &Machine) {
    machine.assembler(".", "13.1", "");
    let error = Assembler::find(None).unwrap_err();
    assert!(matches!(error, Error::Obsolete { .. }) && error.is_unusable());

    machine.assembler("home", "13.2", "");
    machine.set("CUDA_HOME", machine.path("home"));
    let error = Assembler::find(Some(Arch::SM_90)).unwrap_err();
    let expected = "sm_90 requires tileiras 13.3 or newer; selected tileiras 13.2";
    assert!(error.to_string().starts_with(expected), "{error}");
    assert!(error.is_unusable() && help(&error).contains("`warptile toolchain install 13.3`"));
}

fn installing_does_not_mend_an_unknown_architecture(_machine: &Machine) {
    let error = Assembler::find(Some(Arch::from_compute_capability(7, 5))).unwrap_err();
    assert_eq!(error.to_string(), "Tile IR cannot target sm_75");
    assert!(!error.is_unusable());
}

fn the_override_is_final(machine: &Machine) {
    machine.assembler(".", "13.4", "");
    machine.set("CUTILE_TILEIRAS_PATH", machine.assembler("mine", "13.2", ""));
    assert_eq!((found(None), Assembler::search().count()), (CudaVersion::V13_2, 1));
    let error = Assembler::find(Some(Arch::SM_90)).unwrap_err();
    assert!(error.to_string().contains("sm_90 requires tileiras 13.3"), "{error}");
    assert!(error.is_unusable() && help(&error).contains("unset it"));

    machine.set("CUTILE_TILEIRAS_PATH", machine.path("absent"));
    let error = Assembler::find(None).unwrap_err();
    assert!(error.to_string().starts_with("CUTILE_TILEIRAS_PATH names"), "{error}");
    assert!(!error.is_unusable());
}
