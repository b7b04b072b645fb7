//! Loops, and everything else that a jump can go to.
//!
//! Both IRs can only jump to the innermost loop. A function or labelled block that the device leaves
//! early becomes a loop that runs once, and a jump further out breaks from each loop in turn.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};

use warptile_tile_ir::{Comparison, Value};

use super::visit::{Snapshot, erased};
use super::{Handle, Region, Staged, State, Tracer, in_kernel, with_tracer};
use crate::emit::{Arithmetic, Binary, Counter, Edge, Loop};

/// Says that a path has jumped away or failed, so nothing after it is recorded.
#[doc(hidden)]
pub struct Gone;

#[doc(hidden)]
pub type Flow<V> = Result<V, Gone>;

/// How a loop counts its iterations.
#[derive(Clone, Copy)]
enum Header {
    Uncounted,
    Counted(Counter),
    /// A jump may leave it, so it is an endless loop that carries its own count.
    CountedByHand(Counter),
}

/// Where a jump goes: to the end of a frame, or with `again`, to its start.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Route {
    pub frame: usize,
    pub again: bool,
}

#[derive(Clone)]
pub(super) struct Jump {
    pub route: Route,
    /// How it leaves the innermost frame's body.
    pub edge: Edge,
    pub snapshot: Snapshot,
    pub values: Vec<Value>,
}

pub(super) struct Frame {
    pub kind: Loop,
    /// How many conditional regions are open around it.
    conditional_depth: usize,
    pub entry: Snapshot,
    /// The values that a loop starts with, and the arguments that stand for them in its body.
    pub initial: Vec<Value>,
    pub args: Vec<Value>,
    /// The next value of a `loop`'s own counter, which is carried after the others.
    pub next_count: Option<Value>,
    /// The jumps in it that no inner frame took, in order.
    pub jumps: Vec<Jump>,
    /// Where those that leave it go, in order of first use.
    pub exits: Vec<Route>,
    returned: bool,
}

impl Frame {
    pub fn kernel() -> Frame {
        let (entry, [initial, args]) = Default::default();
        Frame {
            kind: Loop::Once,
            conditional_depth: 0,
            entry,
            initial,
            args,
            next_count: None,
            jumps: Vec::new(),
            exits: Vec::new(),
            returned: false,
        }
    }

    pub fn runs_once(&self) -> bool {
        matches!(self.kind, Loop::Once)
    }

    pub fn was_left(&self) -> bool {
        self.returned || !self.jumps.is_empty()
    }
}

/// The target of `break`, `continue` or `return`, with the value that it is left with.
#[doc(hidden)]
pub struct Scope<V> {
    frame: usize,
    result: Mutex<Option<V>>,
}

impl<V: Staged> Scope<V> {
    fn new(frame: usize) -> Self {
        Scope { frame, result: Mutex::new(None) }
    }

    #[track_caller]
    pub fn leave(&self, mut result: V, mut state: impl State) -> Gone {
        jump_to(self.frame, &mut state, Some(&mut result));
        self.keep(result)
    }

    #[track_caller]
    pub fn again(&self, mut state: impl State) -> Gone {
        jump_to(self.frame, &mut state, None);
        Gone
    }

    fn keep(&self, result: V) -> Gone {
        *self.result.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
        Gone
    }

    #[track_caller]
    fn close(self, region: Option<Region>, state: &mut dyn State) -> Flow<V> {
        let mut result = self.result.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(region) = region {
            end_frame(region, state, erased(&mut result));
        }
        result.ok_or(Gone)
    }
}

/// Jumps to the end of `frame` with a `result`, or to its start with none. A jump that only the host
/// decides is not recorded: the host just takes it.
#[track_caller]
fn jump_to(frame: usize, state: &mut dyn State, result: Option<&mut dyn Staged>) {
    if with_tracer(|tracer| tracer.device_decides_jump(frame)) == Some(true) {
        let route = Route { frame, again: result.is_none() };
        let snapshot = Snapshot::of(state, result);
        in_kernel(|tracer| tracer.jump(route, snapshot));
    }
}

/// Gives the frame and its region, unless this is outside a kernel.
#[track_caller]
fn start_once() -> Option<(usize, Region)> {
    with_tracer(|tracer| {
        let (frame, region, _) = tracer.open_frame(Loop::Once, Snapshot::default(), Vec::new());
        (frame, region)
    })
}

/// Gives `state` the values that it has in the body. Gives the frame, its region and any counter.
#[track_caller]
fn start_loop(header: Header, state: &mut dyn State) -> (usize, Region, Option<Value>) {
    let entry = Snapshot::of(state, None);
    let (frame, region, count, handles) = in_kernel(|tracer| tracer.enter_loop(header, entry));
    Snapshot::write(&handles, state, None);
    (frame, region, count)
}

/// Gives `state` and `result` the values that they have after the innermost frame.
#[track_caller]
fn end_frame(region: Region, state: &mut dyn State, mut result: Option<&mut dyn Staged>) {
    let Some(region) = in_kernel(|tracer| tracer.close_host_frame(region)) else { return };
    let last = Snapshot::of(state, result.as_mut().map(|value| &mut **value as &mut dyn Staged));
    let handles = in_kernel(|tracer| tracer.close_frame(region, &last));
    Snapshot::write(&handles, state, result);
}

/// Ends the kernel on this path.
#[track_caller]
pub fn leave_kernel((): ()) -> Gone {
    jump_to(0, &mut (), Some(&mut ()));
    Gone
}

/// Runs `body` once, as something that jumps can leave.
#[track_caller]
pub fn once<S: State, V: Staged>(
    state: S,
    body: impl Fn(&Scope<V>, S) -> (Flow<V>, S) + Sync,
) -> (Flow<V>, S) {
    let (frame, region) = start_once().unzip();
    let scope = Scope::new(frame.unwrap_or(0));
    let (flow, mut state) = body(&scope, state);
    if let Ok(mut result) = flow {
        jump_to(scope.frame, &mut state, Some(&mut result));
        scope.keep(result);
    }
    (scope.close(region, &mut state), state)
}

/// A `loop` that a `break` leaves.
#[track_caller]
pub fn repeat<S: State, V: Staged>(
    state: S,
    body: impl Fn(&Scope<V>, S) -> (Flow<()>, S) + Sync,
) -> (Flow<V>, S) {
    run_loop(Header::Uncounted, state, |scope, _, state| body(scope, state))
}

/// A `loop` that no `break` of its own leaves.
#[track_caller]
pub fn forever<S: State>(
    state: S,
    body: impl Fn(&Scope<Infallible>, S) -> (Flow<()>, S) + Sync,
) -> (Flow<Infallible>, S) {
    repeat(state, body)
}

/// A loop over `counter`, which is `None` if it was refused. If `breaks`, it has to be a `loop`.
#[track_caller]
pub(crate) fn counted<S: State>(
    counter: Option<Counter>,
    breaks: bool,
    state: S,
    body: impl FnOnce(&Scope<()>, Option<Value>, S) -> (Flow<()>, S),
) -> (Flow<()>, S) {
    let at = std::panic::Location::caller();
    let counting = if breaks { Header::CountedByHand } else { Header::Counted };
    let header = counter.map_or(Header::Uncounted, counting);
    run_loop(header, state, |scope, count, mut state| {
        scope.keep(());
        if let (Header::CountedByHand(counter), Some(count)) = (header, count) {
            let done = Snapshot::of(&mut state, Some(&mut ()));
            in_kernel(|tracer| tracer.go_to(at).count_by_hand(counter, count, done));
        }
        body(scope, count, state)
    })
}

#[track_caller]
fn run_loop<S: State, V: Staged>(
    header: Header,
    mut state: S,
    body: impl FnOnce(&Scope<V>, Option<Value>, S) -> (Flow<()>, S),
) -> (Flow<V>, S) {
    let (frame, region, count) = start_loop(header, &mut state);
    let scope = Scope::new(frame);
    let (flow, mut state) = body(&scope, count, state);
    if flow.is_ok() {
        jump_to(frame, &mut state, None);
    }
    (scope.close(Some(region), &mut state), state)
}

impl Tracer {
    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the kernel's frame stays open")
    }

    /// Whether the device has a say in whether a jump from here to `frame` is taken.
    fn device_decides_jump(&self, frame: usize) -> bool {
        // After a kernel's `return` nothing is merged, so an earlier one makes no difference.
        self.conditional_depth > self.frames[frame].conditional_depth
            || self.frames[frame.max(1)..].iter().any(Frame::was_left)
    }

    /// Ends the innermost frame if it runs once and the device never jumps in it. Otherwise it gives
    /// `region` back.
    fn close_host_frame(&mut self, region: Region) -> Option<Region> {
        if self.frames.pop_if(|frame| frame.runs_once() && !frame.was_left()).is_none() {
            return Some(region);
        }
        let body = self.close(region);
        self.inline(body);
        None
    }

    /// Gives the frame, its region, and a counted loop's count.
    fn open_frame(
        &mut self,
        kind: Loop,
        entry: Snapshot,
        initial: Vec<Value>,
    ) -> (usize, Region, Option<Value>) {
        let conditional_depth = self.conditional_depth;
        let region = self.enter_region(!matches!(kind, Loop::Once));
        let (count, args) = self.with_emitter(|ir| ir.open_loop(kind, &initial));
        self.frames.push(Frame {
            kind,
            conditional_depth,
            entry,
            initial,
            args,
            ..Frame::kernel()
        });
        (self.frames.len() - 1, region, count)
    }

    /// Like [`open_frame`](Self::open_frame). It also gives the handles that `entry` has in the body.
    fn enter_loop(
        &mut self,
        header: Header,
        entry: Snapshot,
    ) -> (usize, Region, Option<Value>, Vec<Handle>) {
        let mut initial = entry.values(self);
        let (carried, mut kind) = (initial.len(), Loop::Endless);
        match header {
            Header::Uncounted => {}
            Header::Counted(counter) => kind = Loop::Counted(counter),
            Header::CountedByHand(counter) => initial.push(counter.lower),
        }
        let (frame, region, count) = self.open_frame(kind, entry.clone(), initial);
        let args = self.frame().args.clone();
        let handles = entry.adopt((!self.failed()).then(|| &args[..carried]), self);
        (frame, region, count.or(args.get(carried).copied()), handles)
    }

    /// Leaves the current loop with `done` if its `count` has run out, and works out the next.
    fn count_by_hand(&mut self, Counter { num, upper, .. }: Counter, count: Value, done: Snapshot) {
        let finished =
            self.compute(num, Arithmetic::Compare(Comparison::GreaterThanOrEqual, [count, upper]));
        let route = Route { frame: self.frames.len() - 1, again: false };
        self.when(finished, |tracer| tracer.jump(route, done));
        let next = self.with_constant(Binary::Add, num, count, 1);
        self.frame().next_count = Some(next);
    }

    /// Ends the current block with a jump that hands over `snapshot`.
    pub(super) fn jump(&mut self, route: Route, snapshot: Snapshot) {
        let mut values = snapshot.values(self);
        self.leave_owners(route.frame);
        let innermost = self.frames.len() - 1;
        let frame = self.frame();
        if innermost == 0 {
            frame.returned = true;
            return self.leave_kernel();
        }
        let edge = if route == (Route { frame: innermost, again: true }) {
            values.extend(frame.next_count);
            Edge::Continue
        } else {
            Edge::Exit(frame.exits.iter().position(|known| *known == route).unwrap_or_else(|| {
                frame.exits.push(route);
                frame.exits.len() - 1
            }))
        };
        self.with_emitter(|ir| ir.jump(edge, &values));
        self.frame().jumps.push(Jump { route, edge, snapshot, values });
    }
}
