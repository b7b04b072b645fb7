use std::fs::File;

use crate::machine::Machine;

#[test]
fn wrong_usage_exits_with_2() {
    let machine = Machine::new();
    for arguments in ["", "nothing", "toolchain", "toolchain install latest", "doctor --fast"] {
        let run = machine.warptile(arguments);
        assert_eq!((run.code, &*run.stdout), (2, ""), "{arguments}");
        assert!(run.stderr.contains("--help"), "{run:?}");
    }
}

#[test]
fn help_and_version_are_results() {
    let machine = Machine::new();
    machine.warptile("--help").expect(0, &["doctor", "toolchain"]);
    machine.warptile("--version").expect(0, &[concat!("warptile ", env!("CARGO_PKG_VERSION"))]);
}

#[test]
fn diagnostics_are_plain_and_unwrapped_off_a_terminal() {
    let machine = Machine::new();
    let words = "a long line of pip's ".repeat(40) + "own";
    machine.script("bin/python3", &format!("echo \"{words}\" >&2; exit 1"));
    let mut command = machine.command("toolchain install 13.4");
    let run = machine.run(command.env("TERM", "xterm-256color").env("COLUMNS", "40"));
    assert_eq!(run.code, 1);
    assert!(run.stderr.contains(&words) && !run.stderr.contains('\x1b'), "{run:?}");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let machine = Machine::new();
    let (_, writer) = std::io::pipe().unwrap();
    let closed = machine.run(machine.command("toolchain list").stdout(writer));
    assert_eq!((closed.code, &*closed.stderr), (0, ""));

    let full = File::options().write(true).open("/dev/full").unwrap();
    let run = machine.run(machine.command("toolchain list").stdout(full));
    assert_eq!(run.code, 1);
    assert!(run.stderr.contains("could not write to standard output"), "{run:?}");
}
