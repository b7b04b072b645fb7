//! The staging core: the recorder behind every handle, and device control flow.

mod branch;
mod close;
mod current;
mod drops;
mod outcome;
mod ranges;
mod record;
mod region;
mod scope;
mod shapes;
mod shared;
mod source;
mod state;
mod tensors;
mod visit;

pub use branch::branch;
pub use current::enter;
pub(crate) use current::{
    at_caller, attempt, in_kernel, pinned_to, record, refused, trace, with_tracer,
};
pub use drops::{Drops, HasNoDrop, ImplementsDrop, Owner, watched};
pub(crate) use outcome::{Recorded, Reliance};
pub(crate) use region::{Closed, Region};
pub(crate) use scope::counted;
pub use scope::{Flow, Gone, Scope, forever, leave_kernel, once, repeat};
pub(crate) use shared::is_frozen;
pub use shared::{
    Control, Lent, LentInPlace, LentOther, LentStaged, ReadInPlace, Static, depends_on_host_state,
    may_change, opaque_call, type_of,
};
pub use source::Excerpt;
pub use state::{Elements, OtherSubscript, State, Subscript, Var, VarRef};
pub(crate) use tensors::{Memory, TensorState};
pub use visit::{Staged, Visitor};
pub(crate) use visit::{handles_of, replace_handles};
use warptile_target::{Arch, Located};
use warptile_tile_ir::Value;

use self::drops::Owned;
use self::scope::Frame;
use self::source::Sources;
use crate::bounds::{Formulas, Id};
use crate::element::Num;
pub(crate) use crate::emit::At;
use crate::emit::Level;
use crate::error::KernelError;

/// A value of some kernel.
#[derive(Clone, Copy)]
pub(crate) struct Handle {
    /// The launch that it belongs to, or 0 if it was made outside any kernel.
    launch: u64,
    /// The value's index, or `None` if making it was refused.
    index: Option<u32>,
    origin: At,
    /// The type and the bits of a scalar that the host made, for a launch to pass.
    pub launch_value: Option<(Num, u64)>,
}

impl Handle {
    /// The handle of a run-time scalar argument. They are a kernel's first values.
    pub fn param(launch: u64, number: usize, origin: At) -> Handle {
        Handle { launch, index: Some(number as u32), origin, launch_value: None }
    }

    #[track_caller]
    pub fn launch_value(num: Num, bits: u64) -> Handle {
        let origin = std::panic::Location::caller();
        Handle { launch: 0, index: None, origin, launch_value: Some((num, bits)) }
    }
}

/// What is known of every element of a value, on every path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fact {
    Unknown,
    /// It has these bits.
    Const(u64),
    /// It is one integer, which has the bits of this formula's value.
    Range(Id),
}

/// Why an operation recorded nothing.
pub(crate) enum Stop {
    /// The box keeps every [`Traced`] small.
    Refused(Box<KernelError>),
    /// An earlier refusal is the cause, so there is nothing to add.
    Reported,
}

impl<E: Into<KernelError>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Refused(Box::new(error.into()))
    }
}

pub(crate) type Traced<T = Value> = Result<T, Stop>;

#[derive(Clone)]
struct Entry {
    fact: Fact,
    in_scope: bool,
}

/// Records one specialisation of one kernel.
///
/// After a refusal it goes on, to find the independent ones, but the IR is no longer kept whole.
pub(crate) struct Tracer {
    launch: u64,
    level: Level,
    pub memory: Memory,
    pub formulas: Formulas,
    /// The architecture that hints are for, if it is known.
    pub arch: Option<Arch>,
    /// The user's line behind what is being recorded.
    at: At,
    sources: Sources,
    /// Every value, by index.
    entries: Vec<Entry>,
    /// The index of each value in scope, oldest first.
    in_scope: Vec<usize>,
    /// What jumps can go to, outermost first. The first is the kernel.
    frames: Vec<Frame>,
    /// The variables in scope that need dropping, oldest first.
    owned: Vec<Option<Owned>>,
    /// It grows whenever something is recorded.
    recorded: usize,
    /// It grows whenever a kernel reaches the tracer, or enters a `#[device]` function.
    visits: usize,
    /// How many of the open regions may not run exactly once.
    conditional_depth: usize,
    /// Whether library code is running for the user's line, which then stays the current one.
    pinned: bool,
    /// Whether the kernel reads host state that may be different at its next launch.
    pub depends_on_host_state: bool,
    errors: Vec<Located<KernelError>>,
    /// A fault that is reported only if there is no other.
    suspected: Option<Located<KernelError>>,
}

impl Tracer {
    pub fn new(launch: u64, level: Level, arch: Option<Arch>, at: At) -> Tracer {
        let mut tracer = Tracer {
            launch,
            level,
            memory: Memory::default(),
            formulas: Formulas::default(),
            arch,
            at,
            sources: Sources::default(),
            entries: Vec::new(),
            in_scope: Vec::new(),
            frames: vec![Frame::kernel()],
            owned: Vec::new(),
            recorded: 0,
            visits: 0,
            conditional_depth: 0,
            pinned: false,
            depends_on_host_state: false,
            errors: Vec::new(),
            suspected: None,
        };
        tracer.locate_at(at);
        tracer
    }

    pub fn go_to(&mut self, at: At) -> &mut Tracer {
        self.visits += 1;
        if !self.pinned && !std::ptr::eq(at, self.at) {
            self.locate_at(at);
        }
        self
    }

    fn locate_at(&mut self, at: At) {
        self.at = at;
        self.level.emitter_mut().locate(at, self.sources.cached_span(at));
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
            launch_value: None,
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
        let index = handle.index.ok_or(Stop::Reported)? as usize;
        if self.entries[index].in_scope {
            return Ok(Value::from_index(index));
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
}
