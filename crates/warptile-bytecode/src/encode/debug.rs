//! Writing source locations.

use rustc_hash::FxHashMap;
use warptile_target::Span;
use warptile_tile_ir::{Block, Kernel, Module, SpanId};

use super::{Bytes, Table};
use crate::wire::DebugTag;

/// The attribute id of a location that is not known. Real ones count from 1.
const UNKNOWN: usize = 0;

/// A file's name as the assembler can take it. With line information it goes into a PTX string,
/// which can hold no quote and cannot be empty. An assertion puts it in a `printf` format.
fn file_name(span: &Span) -> String {
    match span.file() {
        "" => "<unnamed>".to_owned(),
        name => name.replace(['"', '%'], "_"),
    }
}

fn first_span(block: &Block) -> Option<SpanId> {
    block.ops.iter().find_map(|inst| {
        let mut regions = Vec::new();
        inst.op.for_each_region(|region| regions.push(region));
        inst.span.or_else(|| regions.into_iter().find_map(first_span))
    })
}

#[derive(Default)]
pub struct DebugInfo {
    attributes: Table,
    /// For each function, its own location and then one for each operation, in pre-order.
    ids: Vec<usize>,
    /// Where each function's run starts in `ids`.
    starts: Vec<usize>,
    /// The current function's subprogram, the name of its file, and the locations made in it.
    scope: usize,
    path: usize,
    locations: FxHashMap<SpanId, usize>,
}

impl DebugInfo {
    /// Starts a function's run, and gives its debug index.
    pub fn function(&mut self, module: &Module, kernel: &Kernel, strings: &mut Table) -> usize {
        // Operations can have locations only inside a function that has one.
        let first = kernel.span().or_else(|| first_span(kernel.body()));
        if let Some(span) = first.map(|id| module.span(id)) {
            let name = strings.intern(kernel.name().as_bytes());
            self.path = strings.intern(file_name(span).as_bytes());
            let file = self.file(self.path, strings);
            let unit = self.attribute(DebugTag::CompileUnit, &[file]);
            let line = span.line() as usize;
            self.scope =
                self.attribute(DebugTag::Subprogram, &[file, line, name, name, unit, line]);
        }
        self.locations.clear();
        self.starts.push(self.ids.len());
        self.op(module, first, strings);
        self.starts.len()
    }

    pub fn op(&mut self, module: &Module, span: Option<SpanId>, strings: &mut Table) {
        let id = span.map_or(UNKNOWN, |span| self.location(module, span, strings));
        self.ids.push(id);
    }

    fn location(&mut self, module: &Module, id: SpanId, strings: &mut Table) -> usize {
        if let Some(known) = self.locations.get(&id) {
            return *known;
        }
        let span = module.span(id);
        let path = strings.intern(file_name(span).as_bytes());
        let (line, column) = (span.line() as usize, span.column() as usize);
        // A cubin's line table takes the file from the scope, whatever the location says.
        let scope = if path == self.path {
            self.scope
        } else {
            let file = self.file(path, strings);
            self.attribute(DebugTag::LexicalBlock, &[self.scope, file, line, column])
        };
        let location = self.attribute(DebugTag::Location, &[scope, path, line, column]);
        self.locations.insert(id, location);
        location
    }

    fn file(&mut self, path: usize, strings: &mut Table) -> usize {
        let directory = strings.intern(b"");
        self.attribute(DebugTag::File, &[path, directory])
    }

    fn attribute(&mut self, tag: DebugTag, fields: &[usize]) -> usize {
        let mut item = Bytes(vec![tag as u8]);
        fields.iter().for_each(|field| item.index(*field));
        self.attributes.intern(&item.0) + 1
    }

    pub fn write(&mut self, out: &mut Bytes) {
        out.aligned_list(4, self.starts.iter().copied());
        out.aligned_list(8, self.ids.iter().copied());
        // The assembler cannot read an empty table.
        if self.attributes.is_empty() {
            self.attributes.intern(&[0]);
        }
        out.table(4, &self.attributes);
    }
}
