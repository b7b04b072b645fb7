//! Seeing inside the variables that device control flow carries.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use warptile_tile_ir::{Padding, Value};

use super::shared::holds_shared_state;
use super::{Handle, State, Tracer};
use crate::element::for_each;
use crate::error::KernelError;

/// A value that can change inside a device `if` or loop, or be the result of one.
///
/// The tiles in it are carried by the device. Everything else in it is a host value, which must
/// stay as it is. Derive this for your own types.
#[diagnostic::on_unimplemented(
    message = "device control flow cannot carry a `{Self}`",
    note = "add `#[derive(Staged)]` to the type, or declare the variable without `mut`"
)]
pub trait Staged {
    /// Shows every part of `self` to `visitor`, always in the same order.
    fn visit(&mut self, visitor: &mut Visitor<'_>);

    /// Shows at least what `self[position]` can change, for each of `positions`.
    #[doc(hidden)]
    fn visit_elements(&mut self, _positions: &[usize], visitor: &mut Visitor<'_>) {
        self.visit(visitor);
    }
}

/// Collects the parts of a [`Staged`] value.
pub struct Visitor<'a> {
    host: &'a mut Vec<u8>,
    on_handle: &'a mut dyn FnMut(&mut Handle),
    /// The name of each type that it was shown a shared reference to, if they are wanted.
    referents: Option<&'a mut Vec<&'static str>>,
}

/// Keeps the bytes that it is fed, so that values compare exactly and not by hash.
struct Recorder<'a>(&'a mut Vec<u8>);

impl Hasher for Recorder<'_> {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}

impl<'a> Visitor<'a> {
    pub(crate) fn new(host: &'a mut Vec<u8>, on_handle: &'a mut dyn FnMut(&mut Handle)) -> Self {
        Visitor { host, on_handle, referents: None }
    }

    pub(crate) fn noting_referents(self, referents: &'a mut Vec<&'static str>) -> Self {
        Visitor { referents: Some(referents), ..self }
    }

    /// Its address stands for what it refers to, which is right unless that has interior mutability.
    fn reference<T: ?Sized>(&mut self, reference: &T) {
        self.host(&std::ptr::from_ref(reference));
        self.referents.iter_mut().for_each(|all| all.push(std::any::type_name::<T>()));
    }

    /// Shows a host value. Two are the same if they feed a hasher the same bytes.
    pub fn host<T: Hash + ?Sized>(&mut self, value: &T) {
        value.hash(&mut Recorder(self.host));
    }

    pub(crate) fn handle(&mut self, handle: &mut Handle) {
        self.host.push(0);
        (self.on_handle)(handle);
    }
}

pub(super) fn erased(value: &mut Option<impl Staged>) -> Option<&mut dyn Staged> {
    value.as_mut().map(|value| value as &mut dyn Staged)
}

pub(crate) fn handles_of(value: &mut dyn Staged) -> Vec<Handle> {
    let mut handles = Vec::new();
    value.visit(&mut Visitor::new(&mut Vec::new(), &mut |handle| handles.push(*handle)));
    handles
}

pub(crate) fn replace_handles(value: &mut dyn Staged, handles: &mut dyn Iterator<Item = Handle>) {
    replace_visited(&mut |visitor| value.visit(visitor), handles);
}

fn replace_visited(
    visit: &mut dyn FnMut(&mut Visitor<'_>),
    handles: &mut dyn Iterator<Item = Handle>,
) {
    visit(&mut Visitor::new(&mut Vec::new(), &mut |handle| {
        *handle = handles.next().unwrap_or(*handle)
    }));
}

macro_rules! staged {
    ($([$($generics:tt)*] $ty:ty: |$this:ident, $visitor:ident| $body:expr $(, |$positions:ident| $some:expr)?;)*) => {$(
        impl<$($generics)*> Staged for $ty {
            fn visit(&mut self, $visitor: &mut Visitor<'_>) {
                let $this = self;
                $body
            }

            $(fn visit_elements(&mut self, $positions: &[usize], $visitor: &mut Visitor<'_>) {
                let $this = self;
                $some
            })?
        }
    )*};
}
macro_rules! elements {
    ($($ty:ty),*) => { staged!($([] $ty: |this, visitor| visitor.host(&warptile_dtype::Element::to_raw(*this));)*); };
}
macro_rules! hashed {
    ($($ty:ty),*) => { staged!($([] $ty: |this, visitor| visitor.host(this);)*); };
}
macro_rules! tuples {
    ($(($($name:ident $field:tt),*))*) => {
        staged!($([$($name: Staged),*] ($($name,)*): |this, visitor| { $(this.$field.visit(visitor);)* };)*);
    };
}

for_each!(element: elements);
hashed!((), char, i128, u128, String, Padding, std::convert::Infallible);
tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
staged! {
    [T: ?Sized] PhantomData<T>: |_marker, _visitor| ();
    [T: ?Sized] &T: |this, visitor| visitor.reference(*this);
    [T: Staged + ?Sized] &mut T: |this, visitor| {
        visitor.host(&std::ptr::from_mut(*this));
        T::visit(this, visitor);
    }, |positions| T::visit_elements(this, positions, visitor);
    [T: Staged + ?Sized] Box<T>: |this, visitor| T::visit(this, visitor),
        |positions| T::visit_elements(this, positions, visitor);
    [T: Staged] [T]: |this, visitor| {
        visitor.host(&this.len());
        this.iter_mut().for_each(|item| item.visit(visitor));
    }, |positions| for position in positions {
        this.get_mut(*position).into_iter().for_each(|item| item.visit(visitor));
    };
    [T: Staged, const N: usize] [T; N]: |this, visitor| <[T]>::visit(this, visitor),
        |positions| <[T]>::visit_elements(this, positions, visitor);
    [T: Staged] Vec<T>: |this, visitor| <[T]>::visit(this, visitor),
        |positions| <[T]>::visit_elements(this, positions, visitor);
    [T: Staged] VecDeque<T>: |this, visitor| <[T]>::visit(this.make_contiguous(), visitor),
        |positions| <[T]>::visit_elements(this.make_contiguous(), positions, visitor);
    [T: Staged] Option<T>: |this, visitor| <[T]>::visit(this.as_mut_slice(), visitor);
}

/// A construct's variables, and then its result if there is one, at one moment.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    /// Each one's name and host bytes. The bytes also say how many handles it has.
    hosts: Vec<(Option<&'static str>, Vec<u8>)>,
    pub handles: Vec<Handle>,
    /// For each handle, its place in `hosts`.
    owners: Vec<usize>,
    /// The first part that refers to a cell, an atomic or a lock, whose changes its bytes miss.
    shared: Option<usize>,
}

impl Snapshot {
    pub fn of(state: &mut dyn State, result: Option<&mut dyn Staged>) -> Snapshot {
        let mut snapshot = Snapshot::default();
        state.each(&mut |name, visit| snapshot.add(Some(name), visit));
        if let Some(result) = result {
            snapshot.add(None, &mut |visitor| result.visit(visitor));
        }
        snapshot
    }

    fn add(&mut self, name: Option<&'static str>, visit: &mut dyn FnMut(&mut Visitor<'_>)) {
        let (mut host, mut referents) = (Vec::new(), Vec::new());
        let on_handle = &mut |handle: &mut Handle| self.handles.push(*handle);
        visit(&mut Visitor::new(&mut host, on_handle).noting_referents(&mut referents));
        if name.is_some() && referents.into_iter().any(holds_shared_state) {
            self.shared.get_or_insert(self.hosts.len());
        }
        self.owners.resize(self.handles.len(), self.hosts.len());
        self.hosts.push((name, host));
    }

    /// Puts `handles` in the places that a snapshot of the same things would read.
    pub fn write(handles: &[Handle], state: &mut dyn State, result: Option<&mut dyn Staged>) {
        let mut handles = handles.iter().copied();
        state.each(&mut |_, visit| replace_visited(visit, &mut handles));
        if let Some(result) = result {
            replace_handles(result, &mut handles);
        }
    }

    fn describe(&self, part: usize) -> String {
        self.hosts[part].0.map_or("the result".to_owned(), |name| format!("`{name}`"))
    }

    /// Refuses any host value that differs between the parts that both snapshots have.
    pub fn check_hosts(&self, other: &Snapshot, tracer: &mut Tracer) {
        if let Some(part) =
            self.hosts.iter().zip(&other.hosts).position(|(own, other)| own != other)
        {
            tracer.report(KernelError::HostChanged { what: self.describe(part) }.into());
        }
        if let Some(part) = self.shared {
            tracer.suspect(KernelError::SharedChanged { what: self.describe(part) });
        }
    }

    /// Refuses two values for handle number `slot` unless they have one shape.
    pub fn check_shapes(&self, slot: usize, [first, second]: [Value; 2], tracer: &mut Tracer) {
        if !tracer.level.emitter().are_alike([first, second]) {
            let (first, second) = (tracer.shape(first).to_vec(), tracer.shape(second).to_vec());
            let what = self.describe(self.owners[slot]);
            tracer.report(KernelError::ShapeChanged { what, first, second }.into());
        }
    }

    /// The value of each handle that has one, and then the memory tokens.
    ///
    /// Fewer than that means that an error has been reported.
    pub fn values(&self, tracer: &mut Tracer) -> Vec<Value> {
        let mut values: Vec<Value> =
            self.handles.iter().filter_map(|handle| tracer.value(*handle).ok()).collect();
        values.extend(&tracer.memory.tokens);
        values
    }

    /// Handles for what [`values`](Self::values) would give, with the tokens made current.
    /// With no values, as after an error, handles that later operations pass over.
    pub fn adopt(&self, values: Option<&[Value]>, tracer: &mut Tracer) -> Vec<Handle> {
        let Some(values) = values else {
            let keep = |handle: &Handle| {
                let known = handle.index.and_then(|index| tracer.entries.get(index as usize));
                if known.is_some_and(|entry| entry.in_scope) {
                    *handle
                } else {
                    tracer.handle(None)
                }
            };
            return self.handles.iter().map(keep).collect();
        };
        let (tiles, tokens) = values.split_at(self.handles.len());
        tracer.memory.tokens = tokens.to_vec();
        let adopted = self.handles.iter().zip(tiles).map(|(old, value)| {
            let new = tracer.handle(Some(*value));
            if new.index == old.index { *old } else { new }
        });
        adopted.collect()
    }
}
