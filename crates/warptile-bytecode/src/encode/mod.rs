//! Writing a module: the file and its functions here, and their parts in the submodules.

mod attributes;
mod bytes;
mod debug;
mod ops;
mod types;

use warptile_target::{BytecodeVersion, Diagnostics, Located};
use warptile_tile_ir::{Kernel, Module, SpanId};

use self::bytes::{Bytes, Table};
use self::debug::DebugInfo;
use crate::wire::{AttributeTag, END_OF_FILE, FunctionFlags, MAGIC, Section};

/// Something that a bytecode version cannot say.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its fields are")]
pub enum EncodeError {
    /// An operation or option from a later version.
    #[error("{what} requires Tile IR {needed} or newer; selected Tile IR {selected}")]
    #[diagnostic(help("select bytecode {needed}"))]
    TooNew { what: String, needed: BytecodeVersion, selected: BytecodeVersion },

    /// Part of the IR that is newer than this crate.
    #[error("this warptile-bytecode has no encoding for {what}")]
    #[diagnostic(help("update it to the version of warptile-tile-ir"))]
    Unknown { what: String },
}

/// Writes `module` in the layout of `version`, with its source locations as debug information.
///
/// A `"` or `%` in a file's name is written as `_`, since the assembler does not escape them.
pub fn encode(
    module: &Module,
    version: BytecodeVersion,
) -> Result<Vec<u8>, Diagnostics<EncodeError>> {
    let mut encoder = Encoder {
        module,
        version,
        strings: Table::default(),
        constants: Table::default(),
        types: Table::default(),
        type_indices: vec![None; module.type_count()],
        debug: DebugInfo::default(),
        span: None,
        refused: Vec::new(),
    };
    let mut file = Bytes(MAGIC.to_vec());
    let release = version.release();
    file.0.extend([release.major as u8, release.minor as u8, 0, 0]);
    file.section(Section::FUNCTIONS, |out| {
        out.index(module.kernels().len());
        module.kernels().iter().for_each(|kernel| encoder.function(out, kernel));
    });
    file.section(Section::CONSTANTS, |out| out.table(8, &encoder.constants));
    file.section(Section::DEBUG, |out| encoder.debug.write(out));
    file.section(Section::TYPES, |out| out.table(4, &encoder.types));
    file.section(Section::STRINGS, |out| out.table(4, &encoder.strings));
    file.byte(END_OF_FILE);
    Diagnostics::check(encoder.refused)?;
    Ok(file.0)
}

struct Encoder<'a> {
    module: &'a Module,
    version: BytecodeVersion,
    strings: Table,
    constants: Table,
    types: Table,
    /// Where each of the module's types stands in `types`, once it is used.
    type_indices: Vec<Option<usize>>,
    debug: DebugInfo,
    /// The source of what is being written.
    span: Option<SpanId>,
    refused: Vec<Located<EncodeError>>,
}

impl Encoder<'_> {
    fn function(&mut self, out: &mut Bytes, kernel: &Kernel) {
        self.span = kernel.span();
        self.string(out, kernel.name());
        out.index(self.function_type(kernel));
        let mut flags = FunctionFlags::KERNEL;
        flags.set(FunctionFlags::HAS_HINTS, !kernel.hints().is_empty());
        out.byte(flags.bits());
        out.index(self.debug.function(self.module, kernel, &mut self.strings));
        if flags.contains(FunctionFlags::HAS_HINTS) {
            out.byte(AttributeTag::Hints as u8);
            self.hints(out, kernel.hints());
        }
        let mut body = self.body(kernel);
        out.index(body.0.len());
        out.0.append(&mut body.0);
    }

    fn string(&mut self, out: &mut Bytes, text: &str) {
        out.index(self.strings.intern(text.as_bytes()));
    }

    #[cold]
    fn refuse(&mut self, error: EncodeError) {
        self.refused.push(Located::new(error, self.module.locate(self.span)));
    }

    fn too_new(&mut self, what: String, needed: BytecodeVersion) {
        self.refuse(EncodeError::TooNew { what, needed, selected: self.version });
    }

    fn unknown(&mut self, what: impl std::fmt::Debug) {
        self.refuse(EncodeError::Unknown { what: format!("{what:?}") });
    }
}
