//! Compiles the mock driver.

use std::process::Command;

/// The bytes of the shared library, built with these extra arguments to rustc.
pub fn library(arguments: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (source, output) = (folder.path().join("cuda.rs"), folder.path().join("library"));
    std::fs::write(&source, include_str!("../libcuda/cuda.rs")).unwrap();
    std::fs::write(folder.path().join("gpu.rs"), include_str!("../libcuda/gpu.rs")).unwrap();
    let built = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=debuginfo"])
        .args(arguments)
        .arg(source)
        .arg("-o")
        .arg(&output)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    std::fs::read(output).unwrap()
}
