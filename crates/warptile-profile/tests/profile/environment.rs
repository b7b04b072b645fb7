use std::fs;
use std::path::PathBuf;

use warptile_profile::{Environment, Release};

const INJECTION: &str = "CUDA_INJECTION64_PATH";
const OLD: &str = "SMODEL_INJECTION_CONFIG";
const NEW: &str = "IKET_INJECTION_CONFIG";
const FOLDER: &str = "WARPTILE_CAPTURE_DIR";

struct Machine(tempfile::TempDir);

impl Machine {
    fn file(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(&path, contents))
            .unwrap();
        path
    }

    fn library(&self, version: &str, name: &str) -> PathBuf {
        self.file(
            &format!("{version}/nvidia_cutlass_dsl_libs_base-{version}.dist-info/RECORD"),
            "",
        );
        self.file(
            &format!(
                "{version}/nvidia_cutlass_dsl/dsl_packages/iket/profiler/lib{name}_injection.so"
            ),
            "",
        )
    }
}

fn read(variables: &[(&str, &PathBuf)]) -> Result<Environment, String> {
    let get =
        |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
    Environment::of(&get).map_err(|error| error.to_string())
}

#[test]
fn both_passes_of_both_releases_are_recognised() {
    let machine = Machine(crate::scratch());
    let capture = serde_json::json!({"toolName": "iket", "toolConfig": {"appInstrument": machine.file("manifest", "")}});
    for config in [r#"{"toolName": "tracker", "toolConfig": {}}"#, &capture.to_string()] {
        let config = machine.file("config.json", config);
        let (old, new) = (machine.library("4.6.0", "smodel"), machine.library("4.8.1", "iket"));
        assert_eq!(
            read(&[(INJECTION, &old), (OLD, &config)]),
            Ok(Environment::RunIket(Release::V4_6_0))
        );
        assert_eq!(
            read(&[(INJECTION, &new), (NEW, &config)]),
            Ok(Environment::RunIket(Release::V4_8_1))
        );
    }
}

#[test]
fn an_injection_path_alone_is_some_other_tool() {
    let (nsight, empty) = ("/opt/nsight/libToolsInjection64.so".into(), PathBuf::new());
    assert_eq!(read(&[]), Ok(Environment::Plain));
    assert_eq!(read(&[(INJECTION, &nsight)]), Ok(Environment::Plain));
    assert_eq!(
        read(&[(INJECTION, &nsight), (OLD, &empty), (FOLDER, &empty)]),
        Ok(Environment::Plain)
    );
}

#[test]
fn each_mismatch_is_named() {
    let machine = Machine(crate::scratch());
    let (library, config) =
        (machine.library("4.6.0", "smodel"), machine.file("good", r#"{"toolName": "tracker"}"#));
    let refused = |variables: &[_], part: &str| {
        let message = read(variables).unwrap_err();
        assert!(message.contains(part), "{message}");
    };
    refused(
        &[(NEW, &config)],
        "IKET_INJECTION_CONFIG is set, as run-iket sets it, but CUDA_INJECTION64_PATH is not",
    );
    refused(&[(INJECTION, &library), (OLD, &config), (NEW, &config)], "are both set");
    refused(
        &[(INJECTION, &library), (OLD, &config), (FOLDER, &config)],
        "and WARPTILE_CAPTURE_DIR are both set",
    );
    refused(&[(INJECTION, &library), (NEW, &config)], "not that release's libiket_injection.so");
    refused(&[(FOLDER, &config)], "not a folder");
    let with_library = |library: PathBuf, part: &str| {
        assert!(read(&[(INJECTION, &library), (OLD, &config)]).unwrap_err().contains(part))
    };
    with_library(machine.library("4.7.1", "smodel"), "is from release 4.7.1");
    with_library(machine.file("libsmodel_injection.so", ""), "not inside an installed");
    with_library("/none/libsmodel_injection.so".into(), "does not exist");
    for (contents, part) in [
        (None, "cannot be read"),
        (Some("{"), "is not JSON"),
        (Some("[]"), "not a JSON object with a toolName"),
        (Some(&*"[".repeat(100_000)), "recursion limit"),
        (Some(r#"{"toolName": "other"}"#), r#"toolName is "other""#),
        (Some(r#"{"toolName": "iket"}"#), "has no appInstrument"),
        (
            Some(r#"{"toolName": "iket", "toolConfig": {"appInstrument": "/none"}}"#),
            "/none, does not exist",
        ),
    ] {
        let config = contents.map_or("/none".into(), |contents| machine.file("bad", contents));
        let message = read(&[(INJECTION, &library), (OLD, &config)]).unwrap_err();
        assert!(message.starts_with(OLD) && message.contains(part), "{message}");
    }
    let (folder, many) = (machine.0.path().to_owned(), "many".into());
    assert!(
        read(&[(FOLDER, &folder), ("WARPTILE_CAPTURE_EVENTS", &many)])
            .unwrap_err()
            .contains("whole number")
    );
}
