//! The files under `tests/data`, and a module to put single lines in.

use std::fs;
use std::path::Path;

/// The line of [`kernel`] on which its body starts.
pub const BODY: u32 = 6;

/// A module for sm_90 and ISA 8.3, with eight registers of each usual kind.
pub fn kernel(body: &str) -> String {
    format!(
        ".version 8.3\n.target sm_90\n.address_size 64\n.entry k() {{\n\
         .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>; .reg .b64 %rd<8>; .reg .f32 %f<8>;\n\
         {body}\n}}\n"
    )
}

/// Each of `lines` in a module for sm_100, with whether it is valid: it starts with `+` or `-`.
pub fn marked(lines: &str) -> impl Iterator<Item = (String, bool)> {
    lines.lines().map(|line| {
        let module = kernel(&format!(".reg .b8 %b0; .reg .f64 %fd0; {}", &line[1..]));
        (module.replace("8.3\n.target sm_90", "9.4\n.target sm_100"), line.starts_with('+'))
    })
}

/// Each module of `lines`, with whether it is valid: its line starts with `+` or `-`.
///
/// `\n` and `\r` stand for line ends. A module with no `.version` of its own gets a header for sm_90a.
pub fn marked_modules(lines: &str) -> impl Iterator<Item = (String, bool)> {
    lines.lines().map(|line| {
        let (text, header) = (&line[2..], ".version 9.4\n.target sm_90a\n.address_size 64\n");
        let whole =
            if text.contains(".version") { text.to_owned() } else { format!("{header}{text}\n") };
        (whole.replace("\\n", "\n").replace("\\r", "\r"), line.starts_with('+'))
    })
}

/// The name without its extension, and the text, of each file in a folder.
pub fn files(folder: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(folder);
    let read = |path: &Path| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (name, fs::read_to_string(path).unwrap())
    };
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|e| read(&e.unwrap().path())).collect();
    files.sort();
    assert!(!files.is_empty());
    files
}
