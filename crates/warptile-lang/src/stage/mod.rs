//! The staging core: the recorder behind every handle, and device control flow.

mod branch;
mod close;
mod scope;
mod source;
mod visit;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};

pub use branch::branch;
pub(crate) use scope::{Counter, counted};
pub use scope::{Flow, Gone, Scope, forever, leave_kernel, once, repeat};
pub use source::Excerpt;
pub use visit::{Staged, State, Var, VarRef, Visitor};
pub(crate) use visit::{handles_of, replace_handles};
use warptile_target::{Arch, Diagnostics, Located};
use warptile_tile_ir::{
    Block, Builder, ElementType, Hints, MAX_NESTING, Module, Op, ScalarType, SpanId, Type, TypeId,
    Value,
};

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
    Refused(KernelError),
    /// An earlier refusal is the cause, so there is nothing to add.
    Reported,
}

impl<E: Into<KernelError>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Refused(error.into())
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
    /// The open regions, and how many of them may not run exactly once.
    depth: usize,
    conditional_depth: usize,
    /// How many of them are bodies of reductions or scans.
    pub fold_depth: usize,
    /// What is recorded beside the IR, if the kernel is thread-level.
    pub threads: Option<Threads>,
    /// Whether library code is running for the user's line, which then stays the current one.
    pinned: bool,
    errors: Vec<Located<KernelError>>,
}

thread_local! {
    static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

/// Runs `inside` on the current tracer, at the caller's line. Gives `None` outside a kernel.
#[track_caller]
pub(crate) fn with_tracer<R>(inside: impl FnOnce(&mut Tracer) -> R) -> Option<R> {
    let at = Location::caller();
    TRACER.with_borrow_mut(|tracer| tracer.as_mut().map(|tracer| inside(tracer.go_to(at))))
}

/// Like [`with_tracer`], for control flow, which has no meaning outside a kernel.
#[track_caller]
pub(crate) fn in_kernel<R>(inside: impl FnOnce(&mut Tracer) -> R) -> R {
    with_tracer(inside).expect("device control flow ran outside a kernel")
}

/// Runs `inside`, and reports its refusal if it has one.
#[track_caller]
pub(crate) fn attempt<R>(inside: impl FnOnce(&mut Tracer) -> Traced<R>) -> Option<R> {
    with_tracer(|tracer| inside(tracer).map_err(|stop| tracer.report(stop)).ok()).flatten()
}

/// Records an operation. If it is refused, the handle is one that later operations pass over.
#[track_caller]
pub(crate) fn record(inside: impl FnOnce(&mut Tracer) -> Traced) -> Handle {
    let outside = Handle { launch: 0, index: None, origin: Location::caller() };
    let recorded = with_tracer(|tracer| {
        let value = inside(tracer).map_err(|stop| tracer.report(stop)).ok();
        tracer.handle(value)
    });
    recorded.unwrap_or(outside)
}

/// Runs library code as if all of it stood at the caller's line.
#[track_caller]
pub(crate) fn at_caller<R>(inside: impl FnOnce() -> R) -> R {
    pinned_to(Location::caller(), inside)
}

pub(crate) fn pinned_to<R>(at: At, inside: impl FnOnce() -> R) -> R {
    let was_pinned = with_tracer(|tracer| std::mem::replace(&mut tracer.go_to(at).pinned, true));
    let result = inside();
    with_tracer(|tracer| tracer.pinned = was_pinned == Some(true));
    result
}

/// A handle for what an earlier refusal kept from being made.
#[track_caller]
pub(crate) fn refused() -> Handle {
    record(|_| Err(Stop::Reported))
}

/// Makes a function's text known, as it starts to run.
pub fn enter(excerpt: &'static Excerpt) {
    TRACER
        .with_borrow_mut(|tracer| tracer.iter_mut().for_each(|tracer| tracer.sources.add(excerpt)));
}

/// Unwinds out of a kernel that cannot go on, with no message: its error is already recorded.
struct Abandoned;

/// Runs `body` with `tracer` current, and gives the tracer back.
pub(crate) fn trace(tracer: Tracer, body: impl FnOnce()) -> Tracer {
    let outer = TRACER.replace(Some(tracer));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let mut tracer = TRACER.replace(outer).expect("only this function takes the tracer");
    if let Err(payload) = outcome
        && !payload.is::<Abandoned>()
        && tracer.errors.is_empty()
    {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        tracer
            .report(KernelError::Panicked { message: text.unwrap_or_default().to_owned() }.into());
    }
    tracer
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
            depth: 0,
            conditional_depth: 0,
            fold_depth: 0,
            threads: None,
            pinned: false,
            errors: Vec::new(),
        };
        tracer.go_to(at);
        tracer
    }

    /// Ends the kernel that was defined at `at`, and verifies it.
    pub fn finish(
        mut self,
        hints: Hints,
        at: At,
    ) -> Result<(Module, Memory), Diagnostics<KernelError>> {
        if self.errors.is_empty() {
            self.go_to(at);
            if !is_terminated(self.ir.current()) {
                self.push(Op::Return { values: [].into() }, &[]);
            }
            let span = self.span();
            self.ir.describe_kernel(hints, Some(span));
            match self.ir.finish() {
                Ok(module) => return Ok((module, self.memory)),
                Err(faults) => self.errors.extend(faults.all().iter().map(|fault| {
                    Located::new(fault.cause().clone().into(), fault.span().cloned())
                })),
            }
            // One operator can record several operations with the same fault.
            self.errors.dedup();
        }
        Err(Diagnostics::check(self.errors).expect_err("there is at least one error"))
    }

    pub fn go_to(&mut self, at: At) -> &mut Tracer {
        if !self.pinned {
            self.at = at;
            let span = self.span();
            self.ir.set_span(Some(span));
        }
        self
    }

    /// Ends the thread-level kernel that was defined at `at`, and verifies it.
    pub fn finish_threads(
        mut self,
        symbol: String,
        at: At,
    ) -> Result<(warptile_simt::Module, Memory), Diagnostics<KernelError>> {
        Diagnostics::check(std::mem::take(&mut self.errors))?;
        let (body, threads) = (self.ir.close(), self.threads.expect("the kernel is thread-level"));
        let spans = (self.sources.spans(), self.sources.span(at));
        Ok((threads.lower(symbol, &self.ir, &body, self.entries.len(), spans)?, self.memory))
    }

    pub fn report(&mut self, stop: Stop) {
        if let Stop::Refused(error) = stop {
            self.report_with_note(error, None);
        }
    }

    fn report_with_note(&mut self, error: KernelError, note: Option<(At, &str)>) {
        let span = self.sources.span(self.at);
        // An unrolled loop would repeat its line's error on every pass.
        if self.errors.iter().any(|known| known.span() == Some(&span)) {
            return;
        }
        let error = Located::new(error, span);
        self.errors.push(match note {
            Some((at, note)) => error.with_note(self.sources.span(at), note),
            None => error,
        });
    }

    /// Reports `error` unless an earlier one may be its cause, and stops specialising.
    pub fn abandon(&mut self, error: KernelError) -> ! {
        if !cfg!(panic = "unwind") {
            panic!("{error} at {}", self.at);
        }
        if self.errors.is_empty() {
            self.report(error.into());
        }
        panic::resume_unwind(Box::new(Abandoned))
    }

    fn failed(&self) -> bool {
        !self.errors.is_empty()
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

    /// Starts a region. `conditional` says that it may not run exactly once.
    pub fn open(&mut self, conditional: bool) -> Region {
        if self.depth == MAX_NESTING {
            self.abandon(KernelError::TooDeep);
        }
        self.depth += 1;
        self.conditional_depth += usize::from(conditional);
        self.ir.open(Block::default());
        Region { conditional, outer_values: self.in_scope.len(), first_index: self.entries.len() }
    }

    /// Ends a region, and takes its values out of scope.
    pub fn close(&mut self, region: Region) -> Closed {
        self.depth -= 1;
        self.conditional_depth -= usize::from(region.conditional);
        let values = self.in_scope.split_off(region.outer_values);
        values.iter().for_each(|value| self.entries[value.index()].in_scope = false);
        Closed { block: self.ir.close(), values }
    }

    /// Runs a closed region's operations here instead, with its values back in scope.
    fn inline(&mut self, region: Closed) {
        self.ir.splice(region.block.ops);
        region.values.iter().for_each(|value| self.entries[value.index()].in_scope = true);
        self.in_scope.extend(region.values);
    }

    /// Appends operations to a block that was closed.
    fn append<R>(&mut self, block: &mut Block, inside: impl FnOnce(&mut Tracer) -> R) -> R {
        let region = self.open(false);
        self.ir.close();
        self.ir.open(std::mem::take(block));
        let result = inside(self);
        *block = self.close(region).block;
        result
    }

    /// Ends `block` with `terminator`, unless a jump already has.
    pub fn terminate(&mut self, block: &mut Block, terminator: Op) {
        if !is_terminated(block) {
            self.append(block, |tracer| tracer.push(terminator, &[]));
        }
    }
}

fn is_terminated(block: &Block) -> bool {
    block
        .ops
        .last()
        .is_some_and(|last| last.op.info().effect == warptile_tile_ir::Effect::Terminator)
}

/// An open region.
#[must_use]
pub(crate) struct Region {
    conditional: bool,
    outer_values: usize,
    /// Values with a lower index were defined outside it.
    first_index: usize,
}

/// A closed region.
pub(crate) struct Closed {
    pub block: Block,
    values: Vec<Value>,
}
