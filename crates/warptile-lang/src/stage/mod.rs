//! The staging core: the recorder behind every handle, and device control flow.

mod branch;
mod close;
mod current;
mod drops;
mod outcome;
mod region;
mod scope;
mod shared;
mod source;
mod state;
mod visit;

use std::panic::Location;
use std::sync::Arc;

pub use branch::branch;
pub use current::enter;
pub(crate) use current::{
    at_caller, attempt, in_kernel, pinned_to, record, refused, trace, with_tracer,
};
pub use drops::{Drops, HasNoDrop, ImplementsDrop, Owner, watched};
pub(crate) use region::{Closed, Region};
pub(crate) use scope::{Counter, counted};
pub use scope::{Flow, Gone, Scope, forever, leave_kernel, once, repeat};
pub(crate) use shared::is_frozen;
pub use shared::{Control, ReadInPlace, Static, depends_on_host_state, may_change, type_of};
pub use source::Excerpt;
pub use state::{Elements, OtherSubscript, State, Subscript, Var, VarRef};
pub use visit::{Staged, Visitor};
pub(crate) use visit::{handles_of, replace_handles};
use warptile_target::{Arch, Located};
use warptile_tile_ir::{Builder, ElementType, Op, ScalarType, SpanId, Type, TypeId, Value};

use self::drops::Owned;
use self::scope::Frame;
use self::source::Sources;
use crate::KernelError;
use crate::memory::{Bound, Memory};
use crate::thread::Threads;

pub(crate) type At = &'static Location<'static>;

/// The most values that one kernel may define. It stops a host loop that never ends.
pub(crate) const MAX_VALUES: usize = 1 << 21;

/// A value of some kernel.
#[derive(Clone, Copy)]
pub(crate) struct Handle {
    /// The launch that it belongs to, or 0 if it was made outside any kernel.
    launch: u64,
    /// The value's index, or `None` if making it was refused.
    index: Option<u32>,
    origin: At,
}

impl Handle {
    /// The handle of a run-time scalar argument. They are a kernel's first values.
    pub fn param(launch: u64, number: usize, origin: At) -> Handle {
        Handle { launch, index: Some(number as u32), origin }
    }
}

/// What is known of every element of a value, on every path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fact {
    Unknown,
    /// It has these bits.
    Const(u64),
    /// It equals the bound.
    Equals(Bound),
    /// It is at least 0 and at most the bound.
    AtMost(Bound),
    /// It is at least 0 and less than the bound.
    Below(Bound),
}

/// Why an operation recorded nothing.
pub(crate) enum Stop {
    /// An `Arc` keeps every [`Traced`] small, and is dropped out of line.
    Refused(Arc<KernelError>),
    /// An earlier refusal is the cause, so there is nothing to add.
    Reported,
}

impl<E: Into<KernelError>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Refused(Arc::new(error.into()))
    }
}

pub(crate) type Traced<T = Value> = Result<T, Stop>;

struct Entry {
    value: Value,
    fact: Fact,
    in_scope: bool,
}

/// Records one specialisation of one kernel.
///
/// After a refusal it goes on, to find the independent ones, but the IR is no longer kept whole.
pub(crate) struct Tracer {
    launch: u64,
    pub ir: Builder,
    pub memory: Memory,
    /// The architecture that hints are for, if it is known.
    pub arch: Option<Arch>,
    /// The user's line behind what is being recorded.
    at: At,
    sources: Sources,
    /// Every value, by index.
    entries: Vec<Entry>,
    /// The values in scope, oldest first.
    in_scope: Vec<Value>,
    /// What jumps can go to, outermost first. The first is the kernel.
    frames: Vec<Frame>,
    /// The variables in scope that need dropping, oldest first.
    owned: Vec<Option<Owned>>,
    /// How many operations have been recorded.
    recorded: usize,
    /// How many of the open regions may not run exactly once.
    conditional_depth: usize,
    /// How many of them are bodies of reductions or scans.
    pub fold_depth: usize,
    /// What is recorded beside the IR, if the kernel is thread-level.
    pub threads: Option<Threads>,
    /// Whether library code is running for the user's line, which then stays the current one.
    pinned: bool,
    /// Whether the kernel reads host state that may be different at its next launch.
    pub depends_on_host_state: bool,
    errors: Vec<Located<KernelError>>,
    /// A fault that is reported only if there is no other.
    suspected: Option<Located<KernelError>>,
}

impl Tracer {
    pub fn new(launch: u64, symbol: String, memory: Memory, arch: Option<Arch>, at: At) -> Tracer {
        let mut tracer = Tracer {
            launch,
            ir: Builder::new(symbol),
            memory,
            arch,
            at,
            sources: Sources::default(),
            entries: Vec::new(),
            in_scope: Vec::new(),
            frames: vec![Frame::kernel()],
            owned: Vec::new(),
            recorded: 0,
            conditional_depth: 0,
            fold_depth: 0,
            threads: None,
            pinned: false,
            depends_on_host_state: false,
            errors: Vec::new(),
            suspected: None,
        };
        tracer.go_to(at);
        tracer
    }

    pub fn go_to(&mut self, at: At) -> &mut Tracer {
        if !self.pinned {
            self.at = at;
            let span = self.span();
            self.ir.set_span(Some(span));
        }
        self
    }

    /// Whether the device decides how often the current code runs.
    pub fn is_conditional(&self) -> bool {
        self.conditional_depth > 0 || self.frames.iter().any(Frame::was_left)
    }

    pub fn handle(&self, value: Option<Value>) -> Handle {
        Handle {
            launch: self.launch,
            index: value.map(|value| value.index() as u32),
            origin: self.at,
        }
    }

    /// Refuses something that another launch made at `origin`.
    pub fn check_owner(&mut self, launch: u64, origin: At) -> Traced<()> {
        if launch == self.launch {
            return Ok(());
        }
        self.report_with_note(KernelError::EscapedKernel, Some((origin, "it was made here")));
        Err(Stop::Reported)
    }

    /// The value behind `handle`, which must be in scope.
    pub fn value(&mut self, handle: Handle) -> Traced {
        self.check_owner(handle.launch, handle.origin)?;
        let entry = &self.entries[handle.index.ok_or(Stop::Reported)? as usize];
        if entry.in_scope {
            return Ok(entry.value);
        }
        self.report_with_note(
            KernelError::EscapedRegion,
            Some((handle.origin, "it was made here")),
        );
        Err(Stop::Reported)
    }

    pub fn fact(&self, value: Value) -> Fact {
        self.entries[value.index()].fact
    }

    pub fn with_fact(&mut self, value: Value, fact: Fact) -> Value {
        self.entries[value.index()].fact = fact;
        value
    }

    /// The shape of a tile. Any other value has none.
    pub fn shape(&self, value: Value) -> &[usize] {
        self.ir.ty(self.ir.type_of(value)).as_tile().map_or(&[], |tile| &tile.shape)
    }

    /// What a tile holds. A token or a view that is folded like one is taken for a `bool`, and the
    /// verifier refuses what comes of it.
    pub fn element_type(&self, value: Value) -> ElementType {
        self.ir
            .ty(self.ir.type_of(value))
            .as_tile()
            .map_or(ScalarType::I1.into(), |tile| tile.element)
    }

    pub fn element(&self, value: Value) -> ScalarType {
        match self.element_type(value) {
            ElementType::Scalar(scalar) => scalar,
            _ => ScalarType::I1,
        }
    }

    /// The user's line behind what is being recorded.
    pub fn span(&mut self) -> SpanId {
        self.sources.id(&mut self.ir, self.at)
    }

    fn define(&mut self, value: Value) -> Value {
        if self.entries.len() == MAX_VALUES {
            self.abandon(KernelError::TooLarge);
        }
        self.entries.push(Entry { value, fact: Fact::Unknown, in_scope: true });
        self.in_scope.push(value);
        value
    }

    /// A value that nothing defines, to stand for something that the IR has no place for.
    pub fn marker(&mut self) -> Value {
        let token = self.ir.intern(Type::Token);
        let marker = self.ir.value(token);
        self.define(marker)
    }

    /// Adds an argument to the current block.
    pub fn arg(&mut self, ty: TypeId) -> Value {
        let value = self.ir.arg(ty);
        self.define(value)
    }

    /// Appends `op`, with a result of each type.
    pub fn push(&mut self, op: Op, types: &[TypeId]) -> Vec<Value> {
        self.recorded += 1;
        self.ir.push(op, types).iter().map(|result| self.define(result)).collect()
    }

    /// Appends `op`, with one result.
    pub fn emit(&mut self, op: Op, ty: Type) -> Value {
        let ty = self.ir.intern(ty);
        self.push(op, &[ty])[0]
    }

    /// Appends `op`, with one result of the same type as `like`.
    pub fn emit_like(&mut self, op: Op, like: Value) -> Value {
        self.push(op, &[self.ir.type_of(like)])[0]
    }
}
