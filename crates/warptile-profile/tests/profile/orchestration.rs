//! Shell scripts stand in for programs and for run-iket.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use warptile_profile::{ProfileError, Profiled, Profiler, Trace};

use crate::recorded::{TICK, capture};

struct Machine(tempfile::TempDir);

const WRITE_JSON: &str = r#"mkdir "$2" && cp "$HERE/json" "$2/iket_pid_1.trace.json""#;
const WRITE_CAPTURE: &str = r#"cp "$HERE/capture" "$WARPTILE_CAPTURE_DIR/$$.capture""#;

impl Machine {
    fn new() -> Machine {
        let machine = Machine(crate::scratch());
        fs::write(machine.path("json"), crate::run_iket::JSON).unwrap();
        fs::write(machine.path("capture"), capture("tick", 0, 8, &[vec![(32, TICK, 5)]])).unwrap();
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn listing(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path("out"))
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).env("HERE", self.0.path());
        command
    }

    fn own(&self, script: &str) -> Result<Profiled, ProfileError> {
        Profiler::new(self.path("out")).run(self.shell(script))
    }

    fn with_tool(&self, body: &str) -> Profiler {
        // Another process writes it: a file that any thread of this one has open cannot be run.
        let write = r#"printf '#!/bin/sh\n%s\n' "$0" >"$HERE/tool" && chmod +x "$HERE/tool""#;
        assert!(self.shell(write).arg(body).status().unwrap().success());
        let mut profiler = Profiler::new(self.path("out"));
        profiler.run_iket = Some(self.path("tool"));
        profiler
    }

    fn tool(&self, body: &str) -> Result<Profiled, ProfileError> {
        self.with_tool(body).run(self.shell("a 'b'; $c"))
    }
}

#[test]
fn every_process_of_a_program_is_in_the_report() {
    let machine = Machine::new();
    let profiled = machine.own(&format!("cd /; {WRITE_CAPTURE}; sh -c '{WRITE_CAPTURE}'")).unwrap();
    assert_eq!(profiled.trace.launches.len(), 2);
    assert_eq!(machine.listing(), ["raw", "summary.txt", "timeline.html", "trace.pftrace"]);
    assert_eq!(machine.read("out/summary.txt"), profiled.summary.to_string());

    let again = machine.own("true").unwrap();
    assert!(
        again.trace == Trace::default() && again.summary.to_string().contains("no annotations")
    );
    assert_eq!(fs::read_dir(machine.path("out/raw")).unwrap().count(), 1);
}

#[test]
fn a_program_that_fails_is_an_error_with_what_it_captured() {
    let machine = Machine::new();
    let error = machine.own(&format!("{WRITE_CAPTURE}; exit 3")).unwrap_err();
    assert_eq!(error.to_string(), "`sh` failed (exit status: 3)");
    assert_eq!(error.partial().unwrap().trace.launches.len(), 1);
    assert!(machine.own("kill -9 $$").unwrap_err().partial().is_none());
    assert!(machine.read("out/summary.txt").contains("tick"));
    let missing = Profiler::new(machine.path("out")).run(Command::new("/none"));
    assert!(matches!(missing, Err(ProfileError::Start { .. })));
}

#[test]
fn the_tool_gets_a_new_folder_and_the_command_as_it_is() {
    let machine = Machine::new();
    fs::create_dir(machine.path("out"))
        .and_then(|()| fs::write(machine.path("out/mine"), "mine"))
        .unwrap();
    let profiled = machine
        .tool(&format!(r#"printf '%s\n' "$@" >"$HERE/args"; rm -rf "$2"; {WRITE_JSON}"#))
        .unwrap();
    assert_eq!(profiled.trace.warps().count(), 4);
    let args = machine.read("args");
    let args: Vec<&str> = args.lines().collect();
    assert_eq!(args[0], "--output-dir");
    assert!(args[1].starts_with('/') && args[1].contains("/out/.running-"), "{args:?}");
    assert_eq!(args[2..], ["profile", "--postprocess", "json", "--", "sh", "-c", "a 'b'; $c"]);
    assert_eq!(machine.listing(), ["mine", "raw", "summary.txt", "timeline.html", "trace.pftrace"]);
}

#[test]
fn a_tool_that_fails_or_writes_nothing_leaves_the_last_report() {
    let machine = Machine::new();
    let table = machine.tool(WRITE_JSON).unwrap().summary.to_string();
    assert!(matches!(
        machine.tool(&format!("{WRITE_JSON}; exit 2")),
        Err(ProfileError::Failed { partial: None, .. })
    ));
    assert!(matches!(machine.tool("true"), Err(ProfileError::NoTrace { .. })));
    assert!(matches!(
        machine.tool(r#"mkdir "$2"; read answer || true"#),
        Err(ProfileError::NoTrace { .. })
    ));
    let damaged =
        machine.tool(r#"mkdir "$2"; echo '{"launches": [' >"$2/a.trace.json""#).unwrap_err();
    assert!(damaged.to_string().contains("raw/a.trace.json is damaged"), "{damaged}");
    fs::remove_file(machine.path("tool")).unwrap();
    let mut profiler = Profiler::new(machine.path("out"));
    profiler.run_iket = Some(machine.path("tool"));
    assert!(matches!(profiler.run(machine.shell("")), Err(ProfileError::NoRunIket { .. })));
    assert_eq!((machine.read("out/summary.txt"), machine.listing().len()), (table, 4));
}

#[test]
fn a_tool_that_hangs_is_ended_with_its_children() {
    for is_interrupted in [false, true] {
        let machine = Machine::new();
        assert!(machine.shell(r#"mkfifo "$HERE/pipe""#).status().unwrap().success());
        let mut profiler = machine.with_tool(r#"trap '' TERM; sleep 100 >"$HERE/pipe" & wait"#);
        profiler.timeout = (!is_interrupted).then_some(Duration::from_secs(1));
        let start = Instant::now();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| profiler.run(machine.shell("")));
            // It opens once the child has started, and ends once the child has.
            let pipe = fs::File::open(machine.path("pipe")).unwrap();
            profiler.interrupt.store(is_interrupted, Ordering::Relaxed);
            assert_eq!(std::io::read_to_string(pipe).unwrap(), "");
            assert!(
                matches!(run.join().unwrap(), Err(ProfileError::Stopped { after, .. }) if after == profiler.timeout)
            );
        });
        assert!(start.elapsed() < Duration::from_secs(90) && machine.listing().is_empty());
    }
}

#[test]
fn nothing_runs_inside_a_profiler_or_over_a_users_files() {
    let machine = Machine::new();
    let mut command = machine.shell(r#"touch "$HERE/ran""#);
    command.env("IKET_INJECTION_CONFIG", "config.json");
    assert!(matches!(
        Profiler::new(machine.path("out")).run(command),
        Err(ProfileError::Nested { .. })
    ));
    fs::create_dir_all(machine.path("out/raw")).unwrap();
    assert!(matches!(machine.own(r#"touch "$HERE/ran""#), Err(ProfileError::Occupied { .. })));
    assert!(!machine.path("ran").exists());
}
