//! A file of Tile IR, as text or as bytecode.

use std::fs;
use std::path::{Path, PathBuf};

use miette::{Context, IntoDiagnostic, Result};
use warptile_bytecode::{decode, encode, is_bytecode};
use warptile_target::{BytecodeVersion, CudaVersion, TileTarget};
use warptile_tile_ir::{Module, text};

use crate::output;

pub struct TileFile {
    path: PathBuf,
    /// The file's text, unless it is bytecode.
    text: Option<String>,
    pub module: Module,
    pub version: BytecodeVersion,
}

impl TileFile {
    /// Reads and verifies the file.
    pub fn read(path: PathBuf) -> Result<TileFile> {
        let name = path.display().to_string();
        let failed = || format!("could not read {name}");
        let bytes = fs::read(&path).into_diagnostic().wrap_err_with(failed)?;
        if is_bytecode(&bytes) || path.extension().is_some_and(|it| it == "tilebc") {
            let (module, version) = decode(&bytes).wrap_err_with(failed)?;
            return Ok(TileFile { path, text: None, module, version });
        }
        let neither = || format!("{name} is neither Tile IR bytecode nor text saved as UTF-8");
        let text = String::from_utf8(bytes).into_diagnostic().wrap_err_with(neither)?;
        let (module, version) = text::parse(&name, &text)?;
        Ok(TileFile { path, text: Some(text), module, version })
    }

    /// The module with its operations located in the text, if the file is text.
    pub fn in_place(&self) -> Result<Option<Module>> {
        let parse = |text| text::parse_in_place(&self.path.display().to_string(), text);
        Ok(self.text.as_deref().map(parse).transpose()?.map(|(module, _)| module))
    }

    /// Prints what `target` would drop without a word, and refuses what it cannot compile.
    pub fn check(&self, target: TileTarget) -> Result<()> {
        let in_place = self.in_place()?;
        let module = in_place.as_ref().unwrap_or(&self.module);
        for warning in module.warnings(target) {
            output::note(format_args!("{:?}", miette::Report::new(warning)));
        }
        Ok(module.check(target)?)
    }

    /// The module as it goes to the assembler, once `target` has passed it.
    pub fn legalised(&self, target: TileTarget) -> Result<Module> {
        self.check(target)?;
        Ok(self.module.legalised(Some(target.arch())))
    }

    pub fn encode(&self, version: BytecodeVersion) -> Result<Vec<u8>> {
        encode(&self.module, version).or_else(|refusals| {
            let in_text = self.in_place()?.and_then(|module| encode(&module, version).err());
            Err(in_text.unwrap_or(refusals).into())
        })
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let failed = || format!("could not write {}", path.display());
    fs::write(path, bytes).into_diagnostic().wrap_err_with(failed)
}

/// Reads the argument of `--bytecode-version`.
pub fn bytecode_version(text: &str) -> Result<BytecodeVersion, String> {
    text.parse::<CudaVersion>().ok().and_then(BytecodeVersion::from_release).ok_or_else(|| {
        let known: Vec<String> = BytecodeVersion::ALL.iter().map(ToString::to_string).collect();
        format!("choose one of {}", known.join(", "))
    })
}
