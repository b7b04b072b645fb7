//! The usual CUDA roots are always searched, so a test that counts assemblers sets the override.

use crate::machine::{Machine, Run};

/// A run that can see only a whole assembler of `release`.
fn doctor(release: &str, environment: &[(&str, &str)]) -> Run {
    let machine = Machine::new();
    let mut command = machine.command("doctor");
    command.env("CUTILE_TILEIRAS_PATH", machine.assembler("cuda", release));
    machine.run(command.envs(environment.iter().copied()))
}

#[test]
fn a_healthy_machine_is_described() {
    let run = doctor("13.3", &[]);
    let lines = [
        "Driver\n  version   CUDA 13.1\n",
        "GPU 0\n  device    Mock Hopper, sm_90, 132 SMs, 80.0 GiB\n",
        "  back end  tileiras, since CUTILE_TILEIRAS_PATH is set\n",
        "  uses      tileiras 13.3.7, Tile IR 13.3, target sm_90\n  allows    Kernel, Fp8, ",
        "GPU 1\n  device    Mock Ampère, sm_86, 84 SMs, 24.0 GiB\n",
        "  lacks     Fp8, ",
        "ReturnInLoop (needs tileiras 13.4)",
        "Assembler\n  version   tileiras 13.3.7\n  path      ~/cuda/bin/tileiras\n",
        "  tools     ptxas\n  bytecode  Tile IR 13.3\n  targets   sm_80, sm_86, ",
        "Cache\n  folder    ~/cache\n",
    ];
    run.expect(0, &lines);
    assert_eq!(run.stderr, "");
}

#[test]
fn having_no_gpu_is_no_problem() {
    let stub = doctor("13.4", &[("MOCK_CUDA_INIT", "34")]);
    stub.expect(0, &["missing   the CUDA library that was loaded is the toolkit's stub", "580"]);
    let none = doctor("13.4", &[("MOCK_CUDA_INIT", "100")]);
    none.expect(0, &["missing   the CUDA driver sees no GPU", "CPU interpreter only"]);
}

#[test]
fn a_library_that_cannot_be_loaded_says_what_to_install() {
    let machine = Machine::new();
    std::fs::write(machine.path("libcuda.so.1"), "").unwrap();
    let run = machine.warptile("doctor");
    run.expect(
        0,
        &["missing   no CUDA driver could be loaded", "to mend   install NVIDIA's driver"],
    );
}

#[test]
fn a_broken_or_old_driver_fails_the_check() {
    let mismatched = doctor("13.4", &[("MOCK_CUDA_INIT", "803")]);
    mismatched.expect(1, &["problem   the CUDA library does not match", "to mend   reboot"]);
    assert!(mismatched.stderr.contains("found 1 problem"), "{mismatched:?}");
    let old = doctor("13.4", &[("MOCK_CUDA_VERSION", "12080")]);
    let remedy = "release 580 (CUDA 13.0) or newer, or set WARPTILE_BACKEND=native";
    old.expect(1, &["CUDA 12.8", "cannot load what the tileiras back end compiles", remedy]);
}

#[test]
fn the_native_back_end_needs_only_release_550() {
    let native =
        |version| doctor("13.2", &[("WARPTILE_BACKEND", "native"), ("MOCK_CUDA_VERSION", version)]);
    let lines = "  back end  native, since WARPTILE_BACKEND names it\n  \
                 needs     no assembler, only NVIDIA's driver, release 550 (CUDA 12.4) or newer\n  \
                 uses      PTX for sm_90a\n";
    native("12040").expect(0, &[lines, "PTX for sm_86\n"]);
    native("12030").expect(1, &["cannot load what the native back end compiles"]);
    let misspelt = doctor("13.4", &[("WARPTILE_BACKEND", "nativ")]);
    misspelt.expect(1, &["\"nativ\" is not a back end", "choose `native` or `tileiras`"]);
}

#[test]
fn an_assembler_too_old_for_a_gpu_fails_the_check() {
    let parts = ["sm_90 requires tileiras 13.3", "toolchain install", "13.2, target sm_86"];
    doctor("13.2", &[]).expect(1, &parts);
}

#[test]
fn a_damaged_assembler_fails_the_check() {
    let machine = Machine::new();
    machine.script("bin/tileiras", "echo first; echo second; exit 1");
    machine.assembler("cuda", "13.4");
    std::fs::remove_file(machine.path("cuda/bin/ptxas")).unwrap();
    let run = machine.run(machine.command("doctor").env("CUDA_HOME", machine.path("cuda")));
    let broken = ["~/bin/tileiras is not a working tileiras", "\n            second\n"];
    run.expect(1, &broken);
    run.expect(1, &["problem   this installation has no ptxas"]);
}

#[test]
fn a_gpu_with_no_assembler_gets_the_native_back_end() {
    let has_toolkit = ["/usr/local/cuda", "/opt/cuda"]
        .iter()
        .any(|root| std::path::Path::new(root).join("bin/tileiras").exists());
    let choice = "back end  native, since no tileiras that knows this GPU is installed";
    let run = Machine::new().warptile("doctor");
    assert_eq!(run.code == 0 && run.stdout.contains(choice), !has_toolkit, "{run:?}");
}
