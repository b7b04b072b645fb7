use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use warptile_target::{Arch, CudaVersion};
use warptile_toolchain::{Assembler, DiskCache, Error, Failure, Options};

use crate::machine::{Machine, help, names};

fn run(machine: &Machine, body: &str, options: &Options) -> Result<Vec<u8>, Error> {
    let assembler = Assembler::at(machine.assembler("cuda", "13.4", body)).unwrap();
    let result = assembler.assemble(b"input", Arch::SM_90, options);
    assert_eq!(names(&machine.path("tmp")), [""; 0], "temporary files are left");
    result
}

fn failure(result: Result<Vec<u8>, Error>) -> Failure {
    match result {
        Err(Error::Assemble { failure, .. }) => failure,
        other => panic!("expected a failed run, found {other:?}"),
    }
}

/// Starts a child that holds a pipe open for a minute, and checks that `then` gets it ended.
fn fail_with_a_child(machine: &Machine, then: &str, options: &Options) -> Failure {
    let pipe = machine.path("pipe");
    assert!(std::process::Command::new("/usr/bin/mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(|| std::fs::read_to_string(pipe).unwrap());
    let body = format!("exec 3>\"$MACHINE/pipe\"; (sleep 60; echo survived >&3) &\n{then}");
    let failure = failure(run(machine, &body, options));
    assert_eq!(reader.join().unwrap(), "");
    failure
}

tests![
    the_version_comes_from_the_executable,
    what_is_not_an_assembler_is_named,
    the_input_and_arguments_reach_it,
    it_gets_a_private_folder_and_none_of_the_environment,
    each_exit_has_its_kind_and_keeps_its_words,
    a_flood_of_output_is_cut_and_blocks_nothing,
    a_timeout_ends_its_children,
    a_crash_ends_its_children,
    an_exit_with_an_error_ends_its_children,
    a_crash_or_a_hang_leaves_a_reproducer_that_repeats_it,
    a_cut_cubin_is_no_cubin,
    the_cache_is_keyed_on_the_input_target_options_and_tools,
    an_unusable_temporary_folder_is_named,
];

fn the_version_comes_from_the_executable(machine: &Machine) {
    let real = machine.assembler("cuda", "14.10", "");
    std::os::unix::fs::symlink(&real, machine.path("link")).unwrap();
    let assembler = Assembler::at(machine.path("link")).unwrap();
    assert_eq!((assembler.version(), assembler.build()), (CudaVersion::new(14, 10), "14.10.7"));
    assert_eq!(assembler.path(), real);
    assert_eq!(assembler.tool("ptxas"), Some(machine.path("cuda/bin/ptxas")));
    assert_eq!(assembler.tool("tileirdisasm"), None);
}

fn what_is_not_an_assembler_is_named(machine: &Machine) {
    std::fs::write(machine.path("text"), "").unwrap();
    for (path, reason) in [
        (machine.path("absent"), "No such file"),
        (machine.path("tmp"), "it is a folder"),
        (machine.path("text"), "Permission denied"),
        (machine.script("other", "echo hello"), "named no release of tileiras\nhello"),
        (machine.script("broken", "echo no libm >&2; exit 127"), "127)\nno libm"),
    ] {
        let error = Assembler::at(&path).unwrap_err();
        assert!(matches!(&error, Error::NotAnAssembler { path: at, .. } if *at == path));
        assert!(error.to_string().contains(reason), "{error}");
    }
}

fn the_input_and_arguments_reach_it(machine: &Machine) {
    let body = r#"{ printf '\177ELF '; cat "$1"; echo " $4 $5 $6"; } >"$3""#;
    let mut options = Options::default();
    assert_eq!(run(machine, body, &options).unwrap(), b"\x7fELF input --gpu-name sm_90 \n");
    (options.line_info, options.timeout) = (true, Duration::MAX);
    assert!(run(machine, body, &options).unwrap().ends_with(b"sm_90 --lineinfo\n"));
}

fn it_gets_a_private_folder_and_none_of_the_environment(machine: &Machine) {
    for name in ["CUDA_ROOT", "CUDA_HOME", "CUDA_PATH"] {
        machine.set(name, "leaked");
    }
    let body = r#"touch "$TMPDIR/litter"; { printf '\177ELF'; env; ls -ld "$TMPDIR"; } >"$3""#;
    let seen = String::from_utf8(run(machine, body, &Options::default()).unwrap()).unwrap();
    assert!(!seen.contains("leaked") && !seen.contains("WARPTILE_CACHE_DIR"), "{seen}");
    assert!(seen.contains("drwx------") && seen.contains("/tmp/warptile-"), "{seen}");
}

fn each_exit_has_its_kind_and_keeps_its_words(machine: &Machine) {
    for (code, words, expected) in [
        (0, "done", Failure::NoCubin),
        (1, "unable to read input file", Failure::CommandLine),
        (2, "invalid optimization level", Failure::Options),
        (3, "bad section", Failure::InvalidBytecode),
        (5, "Incompatibility with architecture", Failure::Incompatible),
        (5, "failed to compile", Failure::Backend),
        (42, "é", Failure::Crashed { status: ExitStatus::from_raw(42 << 8) }),
    ] {
        let body = format!("echo {words} >&2; exit {code}");
        let error = run(machine, &body, &Options::default()).unwrap_err();
        assert!(error.to_string().ends_with(&format!("\n{words}")), "{error}");
        assert!(!error.is_unusable() && !help(&error).is_empty());
        assert_eq!(failure(Err(error)), expected);
    }
}

fn a_flood_of_output_is_cut_and_blocks_nothing(machine: &Machine) {
    let result = run(machine, "yes | head -c 5000000; exit 5", &Options::default());
    let Err(Error::Assemble { output, .. }) = result else { panic!("it did not fail") };
    assert_eq!(output.len(), (1 << 20) - 1);
}

fn a_timeout_ends_its_children(machine: &Machine) {
    let mut options = Options::default();
    options.timeout = Duration::from_secs(2);
    let failure = fail_with_a_child(machine, "wait", &options);
    assert_eq!(failure, Failure::TimedOut { limit: options.timeout });
}

fn a_crash_ends_its_children(machine: &Machine) {
    let failure = fail_with_a_child(machine, "kill -KILL $$", &Options::default());
    assert_eq!(failure, Failure::Crashed { status: ExitStatus::from_raw(9) });
}

fn an_exit_with_an_error_ends_its_children(machine: &Machine) {
    assert_eq!(fail_with_a_child(machine, "exit 5", &Options::default()), Failure::Backend);
}

fn a_crash_or_a_hang_leaves_a_reproducer_that_repeats_it(machine: &Machine) {
    let saved = |body, options: &Options| match run(machine, body, options) {
        Err(ref error @ Error::Assemble { ref reproducer, .. }) => reproducer
            .clone()
            .inspect(|folder| assert!(error.to_string().contains(folder.to_str().unwrap()))),
        other => panic!("{other:?}"),
    };
    let folder = saved(r#"cat "$1"; echo " $5"; kill -KILL $$"#, &Options::default()).unwrap();
    assert_eq!(names(&folder), ["kernel.tilebc", "output.txt", "run.sh"]);
    let mut again = std::process::Command::new("/bin/sh");
    let again = again.arg(folder.join("run.sh")).env("PATH", "/usr/bin:/bin").output().unwrap();
    assert_eq!((&*again.stdout, again.status.signal()), (&b"input sm_90\n"[..], Some(9)));

    machine.set("WARPTILE_TOOL_TIMEOUT", "1");
    let hung = saved("echo stuck; sleep 60", &Options::from_env().unwrap()).unwrap();
    machine.set("WARPTILE_TOOL_TIMEOUT", "");
    assert_eq!(std::fs::read_to_string(hung.join("output.txt")).unwrap(), "stuck");
    assert_eq!(saved("exit 3", &Options::default()), None);

    let crashing = Assembler::at(machine.assembler("cuda", "13.4", "exit 99")).unwrap();
    (0..20).for_each(|input| drop(crashing.assemble(&[input], Arch::SM_90, &Options::default())));
    assert_eq!(names(&machine.path("cache/reproducers")).len(), 16);
}

fn a_cut_cubin_is_no_cubin(machine: &Machine) {
    // Any 64-bit ELF file will do, and its section table comes last, as a cubin's does.
    let whole = std::fs::read("/bin/sh").unwrap();
    for (length, is_whole) in [(whole.len(), true), (whole.len() - 1, false), (40, false)] {
        std::fs::write(machine.path("cubin"), &whole[..length]).unwrap();
        let result = run(machine, r#"cp "$MACHINE/cubin" "$3""#, &Options::default());
        assert!(if is_whole { result.is_ok() } else { failure(result) == Failure::NoCubin });
    }
}

fn the_cache_is_keyed_on_the_input_target_options_and_tools(machine: &Machine) {
    let body = r#"echo >>"$MACHINE/runs"; printf '\177ELF' >"$3""#;
    let assembler = Assembler::at(machine.assembler("cuda", "13.4", body)).unwrap();
    let runs = |input: &[u8], arch, options: &Options| {
        let cache = DiskCache::user().unwrap();
        assert_eq!(
            assembler.assemble_cached(input, arch, options, &cache, "k").unwrap(),
            b"\x7fELF"
        );
        machine.read("runs").len()
    };
    let (plain, mut lines, mut patient) =
        (Options::default(), Options::default(), Options::default());
    (lines.line_info, patient.timeout) = (true, Duration::MAX);
    assert_eq!(
        [&plain, &patient, &lines].map(|options| runs(b"a", Arch::SM_90, options)),
        [1, 1, 2]
    );
    assert_eq!([runs(b"b", Arch::SM_90, &plain), runs(b"a", Arch::SM_80, &plain)], [3, 4]);
    for (part, expected) in [("cuda/bin/ptxas", 5), ("cuda/lib/libnvvm.so.4", 6)] {
        machine.script(part, "updated");
        assert_eq!([(); 2].map(|()| runs(b"a", Arch::SM_90, &plain)), [expected; 2]);
    }
    machine.set("WARPTILE_CACHE_MIB", "0");
    assert_eq!(runs(b"a", Arch::SM_90, &plain), 7);
    machine.set("WARPTILE_CACHE_MIB", "");
}

fn an_unusable_temporary_folder_is_named(machine: &Machine) {
    machine.assembler(".", "13.4", "");
    machine.set("TMPDIR", machine.path("absent"));
    let error = Assembler::find(None).unwrap_err();
    assert!(matches!(&error, Error::Io { path, .. } if *path == machine.path("absent")));
}
