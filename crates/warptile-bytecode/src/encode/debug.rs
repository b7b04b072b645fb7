//! Writing source locations.

use rustc_hash::FxHashMap;
use warptile_tile_ir::{Kernel, Module, SpanId};

use super::{Bytes, Table};
use crate::wire::DebugTag;

/// The attribute id of a location that is not known. Real ones count from 1.
const UNKNOWN: usize = 0;

#[derive(Default)]
pub struct DebugInfo {
    attributes: Table,
    /// For each function, its own location and then one for each operation, in pre-order.
    ids: Vec<usize>,
    /// Where each function's run starts in `ids`.
    starts: Vec<usize>,
    /// The current function's subprogram, and the locations made in it.
    scope: usize,
    locations: FxHashMap<SpanId, usize>,
}

impl DebugInfo {
    /// Starts a function's run, and gives its debug index.
    pub fn function(&mut self, module: &Module, kernel: &Kernel, strings: &mut Table) -> usize {
        // Operations can have locations only inside a function that has one.
        let mut first = kernel.span();
        if first.is_none() {
            kernel.body().walk(&mut |inst| first = first.or(inst.span));
        }
        if let Some(span) = first.map(|id| module.span(id)) {
            let [path, directory, name] =
                [span.file(), "", kernel.name()].map(|text| strings.intern(text.as_bytes()));
            let file = self.attribute(DebugTag::File, &[path, directory]);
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
        let file = strings.intern(span.file().as_bytes());
        let fields = [self.scope, file, span.line() as usize, span.column() as usize];
        let location = self.attribute(DebugTag::Location, &fields);
        self.locations.insert(id, location);
        location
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
