//! `warptile ptx`, which needs no driver and no tools.

use std::process::Command;

const MODULE: &str = ".version 8.0\r\n.target sm_80\r\n.entry k() {\r\n.reg .b32 r;\r\nBODY\r\n}";

/// The exit code, stdout and stderr, with `body` in the kernel of `é file.ptx`.
fn ptx(body: &str, arguments: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("é file.ptx"), MODULE.replace("BODY", body)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
    let output = command.arg("ptx").args(arguments).current_dir(folder.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn check_is_silent_or_places_every_error() {
    assert_eq!(ptx("ret;", &["check", "é file.ptx"]), (0, String::new(), String::new()));
    let (code, stdout, stderr) =
        ptx("ad.s32 r, r, r;\r\n  not.b32 r, q;", &["check", "é file.ptx"]);
    assert_eq!((code, &*stdout), (1, ""));
    for part in ["é file.ptx:5:1: error:", "`add.s32`", "é file.ptx:6:14: error:", "2 errors"] {
        assert!(stderr.contains(part), "{stderr}");
    }
    let (code, _, stderr) = ptx("", &["check", "absent.ptx"]);
    assert!(code == 1 && stderr.contains("could not read absent.ptx"), "{stderr}");
}

#[test]
fn fmt_prints_what_parses() {
    let expected =
        ".version 8.0\n.target sm_80\n\n.entry k()\n{\n\t.reg .b32 r;\n\tnot.b32 r, r;\n}\n";
    assert_eq!(ptx("not.b32   r,r ;", &["fmt", "é file.ptx"]).1, expected);
    let (code, stdout, _) = ptx("not.b32 r r;", &["fmt", "é file.ptx"]);
    assert_eq!((code, &*stdout), (1, ""));
}

#[test]
fn list_filters_by_mnemonic_and_target() {
    assert_eq!(ptx("", &["list", "elect", "--target", "sm_90"]).1, "elect.sync\n");
    let (code, stdout, _) = ptx("", &["list", "elect", "--target", "sm_80"]);
    assert_eq!((code, &*stdout), (0, ""));
    assert_eq!(ptx("", &["list", "popc."]).1, "popc.b32\npopc.b64\n");
    assert_eq!(ptx("", &["list", "elcet"]).0, 1);
    assert_eq!(ptx("", &["list", "--target", "sm_91"]).0, 2);
}

#[test]
fn explain_gives_the_form_or_the_nearest() {
    let (code, stdout, _) = ptx("", &["explain", "wgmma.wait_group.aligned.sync"]);
    let expected = "wgmma.wait_group.sync.aligned pending;\n  pending: the constant 0 or more\n  \
                    targets: sm_90a\n  first version: PTX ISA 8.0\n  \
                    section: 9.7.17 Warpgroup-level matrix multiply\n";
    assert_eq!((code, &*stdout), (0, expected));
    assert!(ptx("", &["explain", "%clusterid.x"]).1.contains("PTX ISA 7.8"));
    assert!(ptx("", &["explain", "popc"]).2.contains("`warptile ptx list popc` prints the 2"));
    let (code, _, stderr) = ptx("", &["explain", "ld.glboal.f32"]);
    assert!(code == 1 && stderr.contains("`ld.global.f32`"), "{stderr}");
}
