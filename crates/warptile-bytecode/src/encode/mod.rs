//! Writing a module: the file and its functions here, and their parts in the submodules.

mod attributes;
mod bytes;
mod debug;
mod ops;
mod types;

use std::fmt::Display;

use warptile_target::BytecodeVersion::{V13_3, V13_5};
use warptile_target::{BytecodeVersion, Diagnostics, Located};
use warptile_tile_ir::{Global, Kernel, Module, Scope, SpanId};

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

    /// An operation of warptile's own.
    #[error("Tile IR has no `{op}`")]
    #[diagnostic(help("encode what `Module::legalised` gives"))]
    NotLegalised { op: &'static str },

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
    let mut strings = Table::default();
    let debug = DebugInfo::new(module, version, &mut strings);
    let mut encoder = Encoder {
        module,
        version,
        strings,
        constants: Table::default(),
        types: Table::default(),
        type_indices: vec![None; module.type_count()],
        debug,
        span: None,
        refused: Vec::new(),
    };
    let mut file = Bytes(MAGIC.to_vec());
    let release = version.release();
    file.0.extend([release.major as u8, release.minor as u8, 0, 0]);
    file.section(Section::FUNCTIONS, &mut |out| {
        out.index(module.kernels().len());
        module.kernels().iter().for_each(|kernel| encoder.function(out, kernel));
    });
    if !module.globals().is_empty() {
        file.section(Section::GLOBALS, &mut |out| {
            out.index(module.globals().len());
            module.globals().iter().for_each(|global| encoder.global(out, global));
        });
    }
    encoder.span = None;
    if let Some(producer) = module.producer() {
        encoder.require(V13_3, "a module's producer");
        file.section(Section::PRODUCER, &mut |out| encoder.string(out, producer));
    }
    if module.scopes().any(|(_, scope)| matches!(scope, Scope::Subprogram { flags: 1.., .. })) {
        encoder.require(V13_5, "a subprogram with flags");
    }
    file.section(Section::CONSTANTS, &mut |out| out.table(8, &encoder.constants));
    file.section(Section::DEBUG, &mut |out| encoder.debug.write(out));
    file.section(Section::TYPES, &mut |out| out.table(4, &encoder.types));
    file.section(Section::STRINGS, &mut |out| out.table(4, &encoder.strings));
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
        let is_13_5 = self.version >= V13_5;
        flags.set(FunctionFlags::HAS_HINTS, !is_13_5 && !kernel.hints().is_empty());
        out.byte(flags.bits());
        out.index(self.debug.function(self.module, kernel, &mut self.strings));
        if is_13_5 || flags.contains(FunctionFlags::HAS_HINTS) {
            out.byte(AttributeTag::Hints as u8);
            self.hints(out, kernel.hints());
        }
        let attributes = kernel.param_attributes();
        if is_13_5 {
            out.byte(AttributeTag::Array as u8);
            out.index(attributes.len());
            attributes.iter().for_each(|entries| self.dictionary(out, entries));
        } else if attributes.iter().any(|entries| !entries.is_empty()) {
            self.require(V13_5, "a parameter's attribute");
        }
        let mut body = self.body(kernel);
        out.index(body.0.len());
        out.0.append(&mut body.0);
    }

    fn global(&mut self, out: &mut Bytes, global: &Global) {
        self.span = global.span;
        self.string(out, &global.name);
        out.index(self.type_index(global.ty));
        self.elements(out, global.ty, &global.elements);
        out.uint(global.alignment);
        self.require(global.visibility.since(), format_args!("a {} global", global.visibility));
        if global.constant {
            self.require(V13_3, "a constant global");
        }
        if self.version >= V13_3 {
            out.0.extend([global.visibility as u8, global.constant.into()]);
        }
    }

    fn string(&mut self, out: &mut Bytes, text: &str) {
        out.index(self.strings.intern(text.as_bytes()));
    }

    #[cold]
    fn refuse(&mut self, error: EncodeError) {
        self.refused.push(Located::new(error, self.module.locate(self.span)));
    }

    /// Refuses `what`, which bytecode holds from `needed` on, unless the version is that new.
    #[inline]
    fn require(&mut self, needed: BytecodeVersion, what: impl Display) {
        if needed > self.version {
            self.refuse(EncodeError::TooNew {
                what: what.to_string(),
                needed,
                selected: self.version,
            });
        }
    }

    /// Takes words, since printing the thing itself would compile `Debug` for most of the IR.
    fn unknown(&mut self, what: &str) {
        self.refuse(EncodeError::Unknown { what: what.to_owned() });
    }
}
