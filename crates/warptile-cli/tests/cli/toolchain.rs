use crate::machine::Machine;

const INSTALLED: &str = "13.4  installed  ~/cache/toolchains/13.4.92/nvidia/cu13/bin/tileiras\n";

#[test]
fn what_is_installed_is_listed_and_not_fetched_again() {
    let machine = Machine::new();
    machine.assembler("wheels/nvidia/cu13", "13.4");
    let unpack = r#"while [ "$1" != --target ]; do shift; done; /bin/mv "${0%/*}/../wheels" "$2""#;
    machine.script("bin/python3", unpack);

    let first = machine.warptile("toolchain install 13.4");
    assert_eq!((first.code, &*first.stdout), (0, INSTALLED));
    assert_eq!(first.stderr, "installing tileiras 13.4 with pip\n");
    let again = machine.warptile("toolchain install");
    assert_eq!((again.code, &*again.stdout, &*again.stderr), (0, INSTALLED, ""));

    let list = machine.warptile("toolchain list");
    let all = format!("13.2  not installed\n13.3  not installed\n{INSTALLED}13.5  not installed\n");
    assert_eq!((list.code, list.stdout), (0, all));
}

#[test]
fn an_unknown_release_is_refused_with_the_choices() {
    let run = Machine::new().warptile("toolchain install 12.9");
    assert_eq!((run.code, &*run.stdout), (1, ""));
    assert!(
        run.stderr.contains("no assembler 12.9") && run.stderr.contains("13.2, 13.3"),
        "{run:?}"
    );
}

#[test]
fn no_python_says_what_to_install() {
    let run = Machine::new().warptile("toolchain install 13.4");
    assert_eq!((run.code, &*run.stdout), (1, ""));
    assert!(run.stderr.contains("install Python 3 with pip"), "{run:?}");
}
