//! Reading a module: the file, its globals and functions here, and their parts in the submodules.

mod attributes;
mod container;
mod debug;
mod error;
mod ops;
mod reader;
mod types;

use std::collections::HashMap;
use std::sync::Arc;

use warptile_target::BytecodeVersion::{self, V13_3, V13_5};
use warptile_target::{Diagnostics, Located, Source, Span};
use warptile_tile_ir::{Builder, Global, Module, SpanId, TypeId, Value, VerifyError, Visibility};

use self::container::Container;
use self::debug::DebugInfo;
pub use self::error::{Damage, DecodeError};
use self::reader::{Reader, Table};
use crate::wire::{AttributeTag, FunctionFlags, MAGIC, Section};

type Result<T, E = DecodeError> = std::result::Result<T, E>;

/// Strings, constants and types are stored once and used many times. Counted at each use, they
/// may come to this many bytes, plus `EXPANSION_PER_BYTE` for each byte of the file.
const EXPANSION_BASE: usize = 48 << 20;
const EXPANSION_PER_BYTE: usize = 16;

/// Whether `bytes` start as bytecode does, even if they end before the header is complete.
pub fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.first() == MAGIC.first()
}

/// Reads and verifies a module, and tells which layout it was in.
///
/// The bytes need not be trusted: time and memory grow linearly with their length. Damage stops
/// the reading with one error. The verifier's faults come together, each with its byte offset, and
/// with its place in the source if the file has debug information.
pub fn decode(bytes: &[u8]) -> Result<(Module, BytecodeVersion), Diagnostics<DecodeError>> {
    let unlocated = |error| Diagnostics::from(Located::new(error, None));
    let container = Container::read(bytes).map_err(unlocated)?;
    match Decoder::run(&container, None).map_err(unlocated)?.finish() {
        Ok(module) => Ok((module, container.version)),
        Err(faults) => Err(add_offsets(&container, &faults)),
    }
}

/// Finds the offset of each fault by reading again, with offsets in the place of source lines.
/// That way a sound file pays nothing for them.
#[cold]
fn add_offsets(
    container: &Container,
    faults: &Diagnostics<VerifyError>,
) -> Diagnostics<DecodeError> {
    let offsets = Some(Source::excerpt("", 1, "\n"));
    let again = Decoder::run(container, offsets).ok().and_then(|built| built.finish().err());
    let mut again = again.iter().flat_map(Diagnostics::all).peekable();
    // A fault of the debug information itself does not come up again.
    let debug = container.section(Section::DEBUG).map_or(0, |section| section.offset());
    let located = faults.all().iter().map(|fault| {
        let span = again.next_if(|same| same.cause() == fault.cause()).and_then(Located::span);
        let offset = span.map_or(debug, |span| span.line() as usize);
        let error = DecodeError::new(offset, Damage::Unverified(fault.cause().clone()));
        Located::new(error, fault.span().cloned())
    });
    Diagnostics::check(located.collect()).expect_err("there is a fault for each of `faults`")
}

struct Decoder<'a> {
    version: BytecodeVersion,
    builder: Builder,
    strings: Table<'a>,
    types: Table<'a>,
    constants: Table<'a>,
    /// What is read of each table so far, by index.
    known_strings: Vec<Option<Arc<str>>>,
    known_types: Vec<Option<TypeId>>,
    known_constants: HashMap<(usize, TypeId), Arc<[u64]>>,
    debug: DebugInfo<'a>,
    /// The values in scope, by their number on the wire.
    values: Vec<Value>,
    expansion: usize,
    expansion_limit: usize,
    /// If set, everything is located in this source, with its offset as its line.
    offsets: Option<Arc<Source>>,
}

impl<'a> Decoder<'a> {
    fn run(container: &Container<'a>, offsets: Option<Arc<Source>>) -> Result<Builder> {
        container.required(Section::STRINGS, "string")?;
        let strings = container.table(Section::STRINGS)?;
        let types = container.table(Section::TYPES)?;
        let mut decoder = Decoder {
            version: container.version,
            builder: Builder::empty(),
            strings,
            types,
            constants: container.table(Section::CONSTANTS)?,
            known_strings: vec![None; strings.len()],
            known_types: vec![None; types.len()],
            known_constants: HashMap::new(),
            debug: DebugInfo::default(),
            values: Vec::new(),
            expansion: 0,
            expansion_limit: (container.length.saturating_mul(EXPANSION_PER_BYTE))
                .saturating_add(EXPANSION_BASE),
            offsets,
        };
        if let Some(section) = container.section(Section::DEBUG) {
            decoder.debug_section(section)?;
        }
        if let Some(mut section) = container.section(Section::PRODUCER) {
            let producer = decoder.string(&mut section)?;
            decoder.builder.set_producer(&*producer);
            section.finish("the producer")?;
        }
        if let Some(mut section) = container.section(Section::GLOBALS) {
            (0..section.count(4)?).try_for_each(|_| decoder.global(&mut section))?;
            section.finish("the globals")?;
        }
        let mut section = container.required(Section::FUNCTIONS, "function")?;
        (0..section.count(5)?).try_for_each(|_| decoder.function(&mut section))?;
        section.finish("the functions")?;
        Ok(decoder.builder)
    }

    /// Counts one use, at `input`, of something that takes `bytes`.
    fn expand(&mut self, input: &Reader, bytes: usize) -> Result<()> {
        self.expansion = self.expansion.saturating_add(bytes);
        if self.expansion <= self.expansion_limit {
            return Ok(());
        }
        let what = "the size in bytes of constants, strings and types, counted at each use,";
        Err(input.error(Damage::Limit { what, limit: self.expansion_limit }))
    }

    /// The location of what starts at `input`, which the file says is `stated`.
    fn locate(&mut self, input: &Reader, stated: Option<SpanId>) -> Option<SpanId> {
        let Some(source) = &self.offsets else { return stated };
        let line = input.offset().try_into().unwrap_or(u32::MAX);
        Some(self.builder.intern_span(Span::new(source.clone(), line, 0)))
    }

    fn string(&mut self, input: &mut Reader) -> Result<Arc<str>> {
        let start = *input;
        let (index, item) = input.code("string index", |n| Some((n, self.strings.get(n)?)))?;
        self.expand(&start, item.rest().len())?;
        if let Some(known) = &self.known_strings[index] {
            return Ok(known.clone());
        }
        let text = str::from_utf8(item.rest())
            .map_err(|error| DecodeError::new(item.offset() + error.valid_up_to(), Damage::Utf8))?;
        Ok(self.known_strings[index].insert(text.into()).clone())
    }

    fn global(&mut self, input: &mut Reader) -> Result<()> {
        let span = self.locate(input, None);
        let (name, ty) = (self.string(input)?, self.value_type(input)?);
        let mut global = Global::new(name, ty, self.elements(input, ty)?);
        (global.alignment, global.span) = (input.uint()?, span);
        if self.version >= V13_3 {
            global.visibility = input.code("visibility", |n| Visibility::ALL.get(n).copied())?;
            global.constant = input.boolean("constant flag")?;
        }
        self.builder.add_global(global);
        Ok(())
    }

    fn function(&mut self, input: &mut Reader) -> Result<()> {
        let start = *input;
        let name = self.string(input)?;
        self.builder.next_kernel(&*name);
        self.values.clear();
        self.parameters(input)?;

        let at_flags = *input;
        let flags = input
            .code("set of function flags", |n| FunctionFlags::from_bits(n.try_into().ok()?))?;
        let has_hints = flags.contains(FunctionFlags::HAS_HINTS);
        if !flags.contains(FunctionFlags::KERNEL) || (has_hints && self.version >= V13_5) {
            return Err(at_flags.error(Damage::Unsupported("device or external functions")));
        }
        self.debug.start_function(input)?;
        let stated = self.debug.next_location(input)?;
        let mut hints = Box::default();
        if has_hints || self.version >= V13_5 {
            attributes::expect_tag(input, AttributeTag::Hints)?;
            hints = self.hints(input, 0)?;
        }
        let span = self.locate(&start, stated);
        self.builder.describe_kernel(hints, span);
        if self.version >= V13_5 {
            attributes::expect_tag(input, AttributeTag::Array)?;
            let dictionaries = (0..input.count(2)?).map(|_| self.tagged_dictionary(input, 0));
            let dictionaries = dictionaries.collect::<Result<_>>()?;
            self.builder.describe_params(dictionaries);
        }

        let mut body = input.sized()?;
        let mut scratch = ops::Scratch::default();
        while !body.rest().is_empty() {
            self.op(&mut body, &mut scratch, 0)?;
        }
        Ok(())
    }
}
