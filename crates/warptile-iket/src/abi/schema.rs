//! A module's events, and their IDs.

use std::collections::HashMap;
use std::fmt;

use crate::{Error, PayloadType};

/// The longest name of an event, in bytes of UTF-8.
pub const MAX_NAME_BYTES: usize = 32;

/// The most names that a module can have.
pub const MAX_EVENTS: usize = 4032;

/// The ID of a pop, in both modes. It is never declared.
pub(crate) const POP: u32 = 31;

/// How an event is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// An instant.
    Mark,
    /// A range whose start gives a token for its end. Both ends have the event's ID.
    Token,
    /// A range that is pushed, and ended by the warp's next unmatched pop.
    Stack,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Kind::Mark => "mark",
            Kind::Token => "token range",
            Kind::Stack => "push/pop range",
        })
    }
}

/// How a module's records hold an event's ID. It displays as NVIDIA's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// NativeDump: in the five low bits of the time, for up to 30 names.
    Native,
    /// ExtendedNativeDump: in a word of its own.
    Extended,
}

impl Mode {
    /// The IDs that declared events can have.
    pub fn ids(self) -> std::ops::RangeInclusive<u32> {
        match self {
            Mode::Native => 1..=30,
            Mode::Extended => 64..=4095,
        }
    }

    /// Where a record's payload starts.
    pub(crate) fn payload_offset(self, ty: PayloadType) -> usize {
        self.head_bytes().max(ty.register_bits() as usize / 8)
    }

    pub(crate) fn head_bytes(self) -> usize {
        if self == Mode::Native { 4 } else { 8 }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Mode::Native { "NativeDump" } else { "ExtendedNativeDump" })
    }
}

/// What all the sites of one name have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The number that its records hold.
    pub id: u32,
    /// The name that a trace shows.
    pub name: String,
    /// How it is used.
    pub kind: Kind,
    /// What it carries.
    pub payload: Option<PayloadType>,
    /// The number that a trace knows its range by, or 0 for a mark.
    pub range_id: u32,
}

/// The events of one module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    pub(crate) mode: Mode,
    /// In order of ID.
    pub(crate) events: Vec<Declaration>,
}

impl Schema {
    /// How its records hold an ID.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Its events, in order of ID, which is the order of their first declarations.
    pub fn events(&self) -> &[Declaration] {
        &self.events
    }

    /// The event that has this ID.
    pub fn event(&self, id: u32) -> Option<&Declaration> {
        self.position(id).map(|at| &self.events[at])
    }

    pub(crate) fn position(&self, id: u32) -> Option<usize> {
        self.events.binary_search_by_key(&id, |event| event.id).ok()
    }
}

/// Collects a module's events. IDs are known only at the end, since their count sets the mode.
#[derive(Clone, Debug, Default)]
pub struct SchemaBuilder {
    events: Vec<Declaration>,
    by_name: HashMap<String, usize>,
    by_range: HashMap<u32, usize>,
}

impl SchemaBuilder {
    /// Declares one site's event, and gives its place in [`Schema::events`].
    ///
    /// A name may be declared any number of times, with the same kind and payload.
    pub fn declare(
        &mut self,
        name: &str,
        kind: Kind,
        payload: Option<PayloadType>,
    ) -> Result<usize, Error> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('\0') {
            return Err(Error::Name { name: name.to_owned() });
        }
        if let Some(ty) = payload.filter(|ty| !ty.is_supported()) {
            return Err(Error::PayloadType { found: ty.to_string() });
        }
        let name = name.to_owned();
        if let Some(&at) = self.by_name.get(&name) {
            let (before, now) = ((self.events[at].kind, self.events[at].payload), (kind, payload));
            return if before == now { Ok(at) } else { Err(Error::Schema { name, before, now }) };
        }
        let (at, range_id) = (self.events.len(), if kind == Kind::Mark { 0 } else { hash(&name) });
        if at == MAX_EVENTS {
            return Err(Error::TooManyEvents { name });
        }
        if kind != Kind::Mark {
            let other = self.by_range.get(&range_id).map(|other| self.events[*other].name.clone());
            if range_id == 0 || other.is_some() {
                return Err(Error::RangeId { name, other });
            }
            self.by_range.insert(range_id, at);
        }
        self.by_name.insert(name.clone(), at);
        self.events.push(Declaration { id: 0, name, kind, payload, range_id });
        Ok(at)
    }

    /// Refuses a symbol of the module, such as a kernel's, that NVIDIA's tools could take for metadata.
    pub fn check_symbol(symbol: &str) -> Result<(), Error> {
        match symbol.contains("__iket_") {
            true => Err(Error::Reserved { symbol: symbol.to_owned() }),
            false => Ok(()),
        }
    }

    /// Chooses the mode and numbers the events.
    pub fn finish(mut self) -> Schema {
        let fits = self.events.len() <= Mode::Native.ids().count();
        let mode = if fits { Mode::Native } else { Mode::Extended };
        self.events.iter_mut().zip(mode.ids()).for_each(|(event, id)| event.id = id);
        Schema { mode, events: self.events }
    }
}

/// 32-bit FNV-1a, of signed bytes as in CuTe DSL. That matters only outside ASCII.
fn hash(name: &str) -> u32 {
    name.bytes().fold(2_166_136_261, |hash, byte| {
        (hash ^ byte.cast_signed() as u32).wrapping_mul(16_777_619)
    })
}
