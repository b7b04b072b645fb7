//! The IR alone. Adding a file to `cases/` pins its three outputs, and each pass has a file in `passes/`.

mod annotations;
mod damage;
mod evaluate;
mod math;
mod outputs;
mod passes;
mod random;
mod refusals;
mod vectors;
mod waiting;

use warptile_simt::Module;

/// Each case's name and text.
fn cases() -> Vec<(String, String)> {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/simt/cases")).unwrap();
    let read = |path: std::path::PathBuf| {
        (
            path.file_name().unwrap().to_str().unwrap().to_owned(),
            std::fs::read_to_string(path).unwrap(),
        )
    };
    folder.map(|entry| read(entry.unwrap().path())).collect()
}

/// A kernel with the statements of `body`, one to a line from line 3 on.
fn kernel(body: &str) -> Result<Module, warptile_simt::Faults> {
    let head = "kernel k(%p: global<f32>, %q: global<f32>, %n: i32, %u: u32, %c: bool) {";
    Module::parse("k.simt", &format!("simt 1\n{head}\n{}\n}}", body.replace(" / ", "\n")))
}
