//! Reading debug information.

use std::collections::HashMap;
use std::sync::Arc;

use warptile_target::BytecodeVersion::V13_5;
use warptile_target::{Source, Span};
use warptile_tile_ir::{DebugFile, Location, Scope, ScopeId, SpanId};

use super::reader::{Reader, Table, Words};
use super::{Damage, Decoder, Result};
use crate::wire::DebugTag;

/// How long a chain of attributes may be in which each refers to a later one. It ends a cycle.
const MAX_FORWARD_REFERENCES: usize = 128;

#[derive(Clone, Copy)]
enum Item {
    Unread,
    /// The attribute that stands in for an empty table.
    Filler,
    /// An index into `files`.
    File(u32),
    Unit(u32),
    Scope(ScopeId),
    Location(SpanId),
}

#[derive(Default)]
pub struct DebugInfo<'a> {
    /// Where each function's run starts in `ids`.
    starts: Words<'a>,
    ids: Words<'a>,
    table: Table<'a>,
    items: Vec<Item>,
    files: Vec<DebugFile>,
    sources: HashMap<Arc<str>, Arc<Source>>,
    /// The place in `ids` of the next operation, if the current function has a run.
    next: Option<usize>,
}

impl DebugInfo<'_> {
    pub fn start_function(&mut self, input: &mut Reader) -> Result<()> {
        self.next = input.code("debug index", |index| match index.checked_sub(1) {
            None => Some(None),
            Some(function) => self.starts.get(function).map(|start| Some(start as usize)),
        })?;
        Ok(())
    }

    /// The location of the function or operation at `input`.
    pub fn next_location(&mut self, input: &Reader) -> Result<Option<SpanId>> {
        let Some(place) = self.next else { return Ok(None) };
        let Some(id) = self.ids.get(place) else {
            let what = "place in the list of debug locations";
            return Err(input.error(Damage::Invalid { what, value: place as i128 }));
        };
        self.next = Some(place + 1);
        let Some(index) = id.checked_sub(1) else { return Ok(None) };
        match usize::try_from(index).ok().and_then(|index| self.items.get(index)) {
            Some(Item::Location(location)) => Ok(Some(*location)),
            _ => Err(self.ids.invalid(place, "id of a location")),
        }
    }
}

impl<'a> Decoder<'a> {
    pub(super) fn debug_section(&mut self, mut section: Reader<'a>) -> Result<()> {
        let origin = section.offset();
        self.debug.starts = section.aligned_words(origin, 4)?;
        self.debug.ids = section.aligned_words(origin, 8)?;
        self.debug.table = Table::read(section, origin, 4)?;
        self.debug.items = vec![Item::Unread; self.debug.table.len()];
        (0..self.debug.items.len()).try_for_each(|index| self.item(index, 0).map(drop))
    }

    fn item(&mut self, index: usize, depth: usize) -> Result<Item> {
        if let (Item::Unread, Some(mut input)) =
            (self.debug.items[index], self.debug.table.get(index))
        {
            if depth == MAX_FORWARD_REFERENCES {
                let what = "a chain of forward references in the debug information";
                return Err(input.error(Damage::Limit { what, limit: depth }));
            }
            self.debug.items[index] = match input.rest() {
                [0] => Item::Filler,
                _ => self.new_item(&mut input, depth + 1)?,
            };
        }
        Ok(self.debug.items[index])
    }

    /// Follows an id to an attribute that `select` takes.
    fn refer<T>(
        &mut self,
        input: &mut Reader,
        depth: usize,
        what: &'static str,
        select: fn(Item) -> Option<T>,
    ) -> Result<T> {
        let start = *input;
        let id = input.code(what, |id| (1..=self.debug.items.len()).contains(&id).then_some(id))?;
        let wrong_kind = || start.error(Damage::Invalid { what, value: id as i128 });
        select(self.item(id - 1, depth)?).ok_or_else(wrong_kind)
    }

    fn file_index(&mut self, input: &mut Reader, depth: usize) -> Result<u32> {
        let select = |item| if let Item::File(file) = item { Some(file) } else { None };
        self.refer(input, depth, "id of a file", select)
    }

    fn use_file(&mut self, input: &Reader, index: u32) -> Result<DebugFile> {
        let file = self.debug.files[index as usize].clone();
        self.expand(input, file.name.len() + file.directory.len()).map(|()| file)
    }

    fn file(&mut self, input: &mut Reader, depth: usize) -> Result<DebugFile> {
        let index = self.file_index(input, depth)?;
        self.use_file(input, index)
    }

    fn unit(&mut self, input: &mut Reader, depth: usize) -> Result<DebugFile> {
        let select = |item| if let Item::Unit(file) = item { Some(file) } else { None };
        let index = self.refer(input, depth, "id of a compile unit", select)?;
        self.use_file(input, index)
    }

    fn scope(&mut self, input: &mut Reader, depth: usize) -> Result<ScopeId> {
        let select = |item| if let Item::Scope(scope) = item { Some(scope) } else { None };
        self.refer(input, depth, "id of a scope", select)
    }

    fn location(&mut self, input: &mut Reader, depth: usize) -> Result<Option<SpanId>> {
        if input.rest().first() == Some(&0) {
            return input.byte().map(|_unknown| None);
        }
        let select = |item| if let Item::Location(span) = item { Some(Some(span)) } else { None };
        self.refer(input, depth, "id of a location", select)
    }

    fn new_item(&mut self, input: &mut Reader, depth: usize) -> Result<Item> {
        let item = match input.code("debug tag", |code| DebugTag::from_code(code as u64))? {
            DebugTag::File => {
                let file = DebugFile { name: self.string(input)?, directory: self.string(input)? };
                self.debug.files.push(file);
                Item::File(self.debug.files.len() as u32 - 1)
            }
            DebugTag::CompileUnit => Item::Unit(self.file_index(input, depth)?),
            DebugTag::Subprogram => {
                let scope = Scope::Subprogram {
                    file: self.file(input, depth)?,
                    line: input.number("line")?,
                    name: self.string(input)?,
                    linkage_name: self.string(input)?,
                    unit: self.unit(input, depth)?,
                    scope_line: input.number("line")?,
                    flags: if self.version >= V13_5 { input.number("set of flags")? } else { 0 },
                };
                Item::Scope(self.builder.intern_scope(scope))
            }
            DebugTag::LexicalBlock => {
                let scope = Scope::Block {
                    parent: self.scope(input, depth)?,
                    file: self.file(input, depth)?,
                    line: input.number("line")?,
                    column: input.number("column")?,
                };
                Item::Scope(self.builder.intern_scope(scope))
            }
            DebugTag::Location => {
                let (scope, name) = (self.scope(input, depth)?, self.string(input)?);
                let source = self
                    .debug
                    .sources
                    .entry(name)
                    .or_insert_with_key(|name| Source::named(&**name));
                let span =
                    Span::new(source.clone(), input.number("line")?, input.number("column")?);
                Item::Location(self.builder.intern_location(Location::Scoped(span, scope)))
            }
            DebugTag::CallSite => {
                let (callee, caller) = (self.location(input, depth)?, self.location(input, depth)?);
                Item::Location(self.builder.intern_location(Location::CallSite { callee, caller }))
            }
        };
        input.finish("a debug attribute").map(|()| item)
    }
}
