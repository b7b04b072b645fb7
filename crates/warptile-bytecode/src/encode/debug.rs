//! Writing source locations.

use warptile_target::{BytecodeVersion, Span};
use warptile_tile_ir::{Block, DebugFile, Kernel, Location, Module, Scope, SpanId};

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

fn plain_file(span: &Span) -> DebugFile {
    DebugFile { name: file_name(span).into(), directory: "".into() }
}

fn first_span(block: &Block) -> Option<SpanId> {
    block.ops.iter().find_map(|inst| {
        let mut regions = Vec::new();
        inst.op.for_each_region(|region| regions.push(region));
        inst.span.or_else(|| regions.into_iter().find_map(first_span))
    })
}

/// A location's attribute id, and the one function in which that holds, or 0 if it holds in all.
#[derive(Clone, Copy, Default)]
struct Written {
    id: usize,
    function: usize,
}

pub struct DebugInfo {
    version: BytecodeVersion,
    attributes: Table,
    item: Bytes,
    /// For each function, its own location and then one for each operation, in pre-order.
    ids: Vec<usize>,
    /// Where each function's run starts in `ids`.
    starts: Vec<usize>,
    /// The attribute of each of the module's scopes and locations.
    scopes: Vec<usize>,
    locations: Vec<Written>,
    /// The scope of the current function's plain locations, and the name of that scope's file.
    scope: usize,
    path: Option<usize>,
    /// The file of the last plain location, which the next one mostly shares, and its name's index.
    last_file: Option<(String, usize)>,
}

impl DebugInfo {
    pub fn new(module: &Module, version: BytecodeVersion, strings: &mut Table) -> DebugInfo {
        let mut info = DebugInfo {
            version,
            attributes: Table::default(),
            item: Bytes::default(),
            ids: Vec::with_capacity(120),
            starts: Vec::new(),
            scopes: Vec::new(),
            locations: vec![Written::default(); module.locations().len()],
            scope: UNKNOWN,
            path: None,
            last_file: None,
        };
        for (_, scope) in module.scopes() {
            let id = info.scope(scope, strings);
            info.scopes.push(id);
        }
        info
    }

    /// Starts a function's run, and gives its debug index.
    pub fn function(&mut self, module: &Module, kernel: &Kernel, strings: &mut Table) -> usize {
        // Operations can have locations only inside a function that has one.
        let has_any = !self.locations.is_empty();
        let first = kernel.span().or_else(|| has_any.then(|| first_span(kernel.body()))?);
        match first.map(|id| (id, module.location(id))) {
            None => {}
            Some((_, Location::Scoped(_, scope))) => {
                (self.scope, self.path) = (self.scopes[scope.index()], None);
            }
            Some((id, _)) => {
                let (span, name) = (module.span(id), kernel.name());
                let file = plain_file(span);
                self.path = Some(strings.intern(file.name.as_bytes()));
                let subprogram = Scope::Subprogram {
                    unit: file.clone(),
                    file,
                    line: span.line(),
                    name: name.into(),
                    linkage_name: name.into(),
                    scope_line: span.line(),
                    flags: 0,
                };
                self.scope = self.scope(&subprogram, strings);
            }
        }
        self.starts.push(self.ids.len());
        self.op(module, first, strings);
        self.starts.len()
    }

    #[inline]
    pub fn op(&mut self, module: &Module, span: Option<SpanId>, strings: &mut Table) {
        let written = self.written(span).unwrap_or_else(|id| self.location(module, id, strings));
        self.ids.push(written.id);
    }

    /// The attribute of `span`, or the location that must be written first.
    fn written(&self, span: Option<SpanId>) -> Result<Written, SpanId> {
        let Some(id) = span else { return Ok(Written::default()) };
        let written = self.locations[id.index()];
        let holds = written.id != UNKNOWN && [0, self.starts.len()].contains(&written.function);
        if holds { Ok(written) } else { Err(id) }
    }

    /// Call sites nest without limit, so those that wait for their parts are kept in a list.
    fn location(&mut self, module: &Module, mut id: SpanId, strings: &mut Table) -> Written {
        let mut waiting = Vec::new();
        loop {
            let written = match module.location(id) {
                Location::CallSite { callee, caller } => {
                    match (self.written(*callee), self.written(*caller)) {
                        (Ok(callee), Ok(caller)) => Written {
                            id: self.attribute(DebugTag::CallSite, &[callee.id, caller.id]),
                            function: callee.function.max(caller.function),
                        },
                        (Err(part), _) | (_, Err(part)) => {
                            waiting.push(std::mem::replace(&mut id, part));
                            continue;
                        }
                    }
                }
                Location::Scoped(span, scope) => {
                    let path = strings.intern(span.file().as_bytes());
                    Written { id: self.place(self.scopes[scope.index()], path, span), function: 0 }
                }
                _ => Written {
                    id: self.plain(module.span(id), strings),
                    function: self.starts.len(),
                },
            };
            self.locations[id.index()] = written;
            match waiting.pop() {
                Some(outer) => id = outer,
                None => return written,
            }
        }
    }

    fn plain(&mut self, span: &Span, strings: &mut Table) -> usize {
        let path = match &self.last_file {
            Some((name, path)) if name == span.file() => *path,
            _ => {
                self.last_file
                    .insert((span.file().into(), strings.intern(file_name(span).as_bytes())))
                    .1
            }
        };
        // A cubin's line table takes the file from the scope, whatever the location says.
        let scope = if Some(path) == self.path {
            self.scope
        } else {
            let file = self.file(&plain_file(span), strings);
            let (line, column) = (span.line() as usize, span.column() as usize);
            self.attribute(DebugTag::LexicalBlock, &[self.scope, file, line, column])
        };
        self.place(scope, path, span)
    }

    /// The module has each location once, so these need no looking up.
    fn place(&mut self, scope: usize, path: usize, span: &Span) -> usize {
        self.set_item(
            DebugTag::Location,
            &[scope, path, span.line() as usize, span.column() as usize],
        );
        self.attributes.push(&self.item.0) + 1
    }

    fn scope(&mut self, scope: &Scope, strings: &mut Table) -> usize {
        match scope {
            Scope::Subprogram { file, line, name, linkage_name, unit, scope_line, flags } => {
                let [name, symbol] =
                    [name, linkage_name].map(|text| strings.intern(text.as_bytes()));
                let [file, unit] = [file, unit].map(|file| self.file(file, strings));
                let unit = self.attribute(DebugTag::CompileUnit, &[unit]);
                let [line, scope_line, flags] = [line, scope_line, flags].map(|n| *n as usize);
                let fields = [file, line, name, symbol, unit, scope_line, flags];
                let lacks_flags = usize::from(self.version < BytecodeVersion::V13_5);
                self.attribute(DebugTag::Subprogram, &fields[..fields.len() - lacks_flags])
            }
            Scope::Block { parent, file, line, column } => {
                let (parent, file) = (self.scopes[parent.index()], self.file(file, strings));
                self.attribute(
                    DebugTag::LexicalBlock,
                    &[parent, file, *line as usize, *column as usize],
                )
            }
            _ => UNKNOWN,
        }
    }

    fn file(&mut self, file: &DebugFile, strings: &mut Table) -> usize {
        let fields = [&file.name, &file.directory].map(|text| strings.intern(text.as_bytes()));
        self.attribute(DebugTag::File, &fields)
    }

    fn attribute(&mut self, tag: DebugTag, fields: &[usize]) -> usize {
        self.set_item(tag, fields);
        self.attributes.intern(&self.item.0) + 1
    }

    fn set_item(&mut self, tag: DebugTag, fields: &[usize]) {
        self.item.0.clear();
        self.item.byte(tag as u8);
        fields.iter().for_each(|field| self.item.index(*field));
    }

    pub fn write(&mut self, out: &mut Bytes) {
        out.aligned_list(4, self.starts.iter().copied());
        out.aligned_list(8, self.ids.iter().copied());
        // The assembler cannot read an empty table.
        if self.attributes.len() == 0 {
            self.attributes.intern(&[0]);
        }
        out.table(4, &self.attributes);
    }
}
