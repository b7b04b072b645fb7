use std::fs;

use crate::machine::Machine;

const CAPTURE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../warptile-iket/tests/data/format-1.capture");

#[test]
fn the_table_follows_the_programs_output_and_its_failure_is_ours() {
    let machine = Machine::new();
    let program = format!(
        "echo $WARPTILE_CAPTURE_EVENTS $1; /bin/cp '{CAPTURE}' \"$WARPTILE_CAPTURE_DIR\"; exit $1"
    );
    machine.script("bin/program", &program);
    for code in [0, 1] {
        let mut command =
            machine.command(&format!("profile -o out --events-per-warp 9 -- program {code}"));
        machine
            .run(command.current_dir(machine.path("")))
            .expect(code, &[&format!("9 {code}\nname "), "  step  push/pop range"]);
    }
    assert!(machine.path("out/timeline.html").is_file());
}

#[test]
fn a_program_with_no_annotations_is_told_so() {
    let machine = Machine::new();
    machine.script("bin/program", "");
    machine
        .run(machine.command("profile -o out -- program").current_dir(machine.path("")))
        .expect(0, &["no annotations"]);
}

#[test]
fn run_iket_is_found_on_the_path_and_timed() {
    let machine = Machine::new();
    let profile = |options: &str| {
        machine.run(
            machine
                .command(&format!("profile --run-iket {options} -o out -- program"))
                .current_dir(machine.path("")),
        )
    };
    assert!(profile("").stderr.contains("pip install nvidia-cutlass-dsl==4.6.0"));
    machine.script("bin/run-iket", "exec /bin/sleep 100");
    let hung = profile("--timeout 0.2");
    assert!(hung.code == 1 && hung.stderr.contains("`run-iket` timed out after 200ms"), "{hung:?}");
    assert_eq!([profile("--timeout 0").code, profile("--events-per-warp 9").code], [2, 2]);
}

#[test]
fn only_a_whole_run_iket_environment_changes_a_build() {
    let machine = Machine::new();
    fs::write(machine.path("k.simt"), "simt 1\nkernel k() {\niket.mark \"m\"\n}\n").unwrap();
    let compile = |variable| {
        let mut command = machine.command("compile k.simt --target sm_90 --emit ptx -o k.ptx");
        machine.run(command.current_dir(machine.path("")).env(variable, "/some/file"))
    };
    compile("CUDA_INJECTION64_PATH").expect(0, &[]);
    assert!(!fs::read_to_string(machine.path("k.ptx")).unwrap().contains("iket"));
    let half = compile("SMODEL_INJECTION_CONFIG");
    assert!(half.code == 1 && half.stderr.contains("CUDA_INJECTION64_PATH is not"), "{half:?}");
}
