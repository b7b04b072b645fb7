//! `for` over a range.

use std::marker::PhantomData;
use std::panic::Location;

use warptile_simt::{LoopKind, Team, Unroll};
use warptile_tile_ir::{Comparison, Value};

use crate::bounds::{Id, Interval, Operation};
use crate::element::Num;
use crate::emit::{Binary, Counter, scalar_of};
use crate::stage::{
    At, Fact, Flow, Handle, Scope, State, Traced, Tracer, at_caller, attempt, counted, pinned_to,
    record,
};
use crate::tile::AnyIndex;
use crate::{Index, Int, Operand, Tile, scalar};

/// Makes a `for` over a range unroll: `for i in unroll(0..4)` gives `i` as a host value.
///
/// A `for` over anything but a range does that already.
pub fn unroll<I: IntoIterator>(iterator: I) -> I::IntoIter {
    iterator.into_iter()
}

/// The iterator of a device loop. A range has these methods in the head of a `for`, and ahead of
/// `fold`, `sum`, `product` or `for_each` if one of its ends is a tile.
///
/// Those that say how the passes run are for [thread-level](crate::thread) kernels.
pub struct Range<T, I = ()> {
    ends: Ends,
    kind: LoopKind,
    unroll: Unroll,
    items: I,
    element: PhantomData<T>,
}

struct Ends {
    start: Handle,
    end: Handle,
    inclusive: bool,
    adapters: Vec<Adapter>,
}

enum Adapter {
    Rev,
    StepBy(Handle),
}

/// `i32` or `u32`.
pub trait IndexType: Int {}

impl IndexType for i32 {}

impl IndexType for u32 {}

fn new<T, I>([start, end]: [Handle; 2], inclusive: bool, items: I) -> Range<T, I> {
    let (kind, unroll) = Default::default();
    let ends = Ends { start, end, inclusive, adapters: Vec::new() };
    Range { ends, kind, unroll, items, element: PhantomData }
}

#[doc(hidden)]
#[track_caller]
pub fn range<T: Int>(start: impl Operand<T>, end: impl Operand<T>, inclusive: bool) -> Range<T> {
    new([start.into_tile().handle, end.into_tile().handle], inclusive, ())
}

/// `(start..end).in_i32()` or `.in_u32()`, whose bounds may be of any integer types.
#[doc(hidden)]
#[track_caller]
pub fn range_in<T: IndexType>(start: impl Index, end: impl Index, inclusive: bool) -> Range<T> {
    let fit = |AnyIndex(bound, from)| {
        move |tracer: &mut Tracer| {
            let bound = tracer.single(bound, "a bound of a range")?;
            tracer.fitted(bound, from, Num::of::<T>(), "a bound does not fit the loop's variable")
        }
    };
    new([record(fit(AnyIndex::new(start))), record(fit(AnyIndex::new(end)))], inclusive, ())
}

/// Every index of a box, in row-major order: `for [row, column] in loop_grid([m, n])`.
///
/// It is one device loop, so a [`Range`]'s methods apply to all its axes together. It is a panic if
/// its passes cannot be counted in `T`.
#[track_caller]
pub fn loop_grid<T: IndexType, const N: usize>(
    extents: [impl Operand<T>; N],
) -> Range<T, [Tile<T>; N]> {
    at_caller(|| {
        let extents = extents.map(|extent| extent.into_tile().max(T::default()));
        let is_empty =
            extents.iter().fold(scalar(false), |any, extent| any | extent.eq(T::default()));
        let passes = extents.iter().fold((!is_empty).cast::<T>(), |passes, extent| {
            let product = passes.cast::<u64>() * extent.cast::<u64>();
            product.map(|tracer, product| {
                tracer.fitted(product, Num::U64, Num::of::<T>(), "a grid has too many passes")
            })
        });
        new([scalar(T::default()).handle, passes.handle], false, extents)
    })
}

impl<T, I> Range<T, I> {
    pub(crate) fn items(&self) -> &I {
        &self.items
    }

    pub(crate) fn with_items<J>(self, change: impl FnOnce(I) -> J) -> Range<T, J> {
        let Range { ends, kind, unroll, items, element } = self;
        Range { ends, kind, unroll, items: change(items), element }
    }

    /// Runs the passes backward.
    pub fn rev(mut self) -> Self {
        self.ends.adapters.push(Adapter::Rev);
        self
    }

    /// Runs the first pass of every `step`.
    #[track_caller]
    pub fn step_by(mut self, step: impl Operand<usize>) -> Self {
        self.ends.adapters.push(Adapter::StepBy(step.into_tile().handle));
        self
    }

    /// Unrolls the whole loop, whose bounds must be host values. Unlike with [`unroll`], the
    /// variable is a device value, and the body is traced once.
    pub fn unrolled(self) -> Self {
        Range { kind: LoopKind::Unrolled, ..self }
    }

    /// Unrolls the loop by `count`, and no further.
    pub fn unroll_by(self, count: u32) -> Self {
        Range { unroll: Unroll::By(count), ..self }
    }

    /// Keeps the assembler from unrolling the loop.
    pub fn no_unroll(self) -> Self {
        Range { unroll: Unroll::Never, ..self }
    }

    /// Spreads the passes over `team`. Each of its members must reach the loop with the same bounds.
    pub fn parallel(self, team: Team) -> Self {
        Range { kind: LoopKind::Parallel(team), ..self }
    }

    /// Joins the passes' loads and stores into vector ones, or says at the access why it cannot.
    /// The bounds must be host values.
    ///
    /// # Safety
    /// No pass may read or write global or shared memory that another pass writes.
    #[expect(unsafe_code, reason = "it declares an unsafe function, and has no unsafe block")]
    pub unsafe fn vectorized(self) -> Self {
        Range { kind: LoopKind::Vectorized, ..self }
    }
}

/// What a loop's variable is made from its count.
pub trait Items<T> {
    type Item;

    /// `at` is the line of the loop.
    fn item(&self, count: Tile<T>, at: At) -> Self::Item;
}

impl<T> Items<T> for () {
    type Item = Tile<T>;

    fn item(&self, count: Tile<T>, _: At) -> Tile<T> {
        count
    }
}

impl<T: IndexType, const N: usize> Items<T> for [Tile<T>; N] {
    type Item = Self;

    fn item(&self, mut rest: Tile<T>, at: At) -> Self {
        let mut index = [rest; N];
        for axis in (1..N).rev() {
            // No extent is zero, or there would be no pass.
            let divide = |binary| {
                rest.map(|tracer, rest| {
                    let extent = tracer.value(self[axis].handle)?;
                    Ok(tracer.apply(binary, Num::U32, rest, extent))
                })
            };
            (index[axis], rest) = pinned_to(at, || (divide(Binary::Rem), divide(Binary::Div)));
            index[0] = rest;
        }
        index
    }
}

#[doc(hidden)]
#[track_caller]
pub fn for_range<T: Int, I: Items<T>, S: State>(
    range: Range<T, I>,
    breaks: bool,
    state: S,
    body: impl Fn(&Scope<()>, I::Item, S) -> (Flow<()>, S) + Sync,
) -> (Flow<()>, S) {
    let (num, at) = (Num::of::<T>(), Location::caller());
    let walk = attempt(|tracer| tracer.walk(num, &range.ends));
    counted(walk.map(|walk| walk.counter), breaks, state, |scope, count, state| {
        let count = record(|tracer| {
            let (walk, count) = walk.zip(count).ok_or(crate::stage::Stop::Reported)?;
            let (tracer, kind, unroll) = (tracer.go_to(at), range.kind, range.unroll);
            if (kind, unroll) != Default::default() {
                tracer
                    .with_threads(|threads| threads.schedule_loop(kind, unroll, walk.counter))??;
            }
            Ok(tracer.item(num, walk, count))
        });
        body(scope, range.items.item(Tile::new(count), at), state)
    })
}

/// A range as a count, and the way from the count to each item.
#[derive(Clone, Copy)]
struct Walk {
    counter: Counter,
    /// The first item and the wrapping step between items, unless the count is the item.
    line: Option<[Value; 2]>,
    /// The formula of the item.
    range: Id,
}

impl Tracer {
    /// `value` as a `to`. A constant that does not fit is refused, and anything else is a panic.
    fn fitted(&mut self, value: Value, from: Num, to: Num, message: &str) -> Traced {
        let (least, greatest) = (to.integer(to.least()), to.integer(to.greatest()));
        if let Fact::Const(bits) = self.fact(value)
            && !(least..=greatest).contains(&from.integer(bits))
        {
            let ty = scalar_of(to);
            return Err(
                warptile_simt::Error::BoundDoesNotFit { value: from.integer(bits), ty }.into()
            );
        }
        let limits =
            [(least, Comparison::GreaterThanOrEqual), (greatest, Comparison::LessThanOrEqual)];
        for (limit, comparison) in limits {
            if (from.integer(from.least()) + 1..from.integer(from.greatest())).contains(&limit) {
                let limit = self.constant_like(value, limit as u64 & from.ty.mask());
                let holds = self.compare(comparison, from, value, limit);
                self.checked(holds, message, value, limit);
            }
        }
        Ok(self.convert(value, from, to))
    }

    fn walk(&mut self, num: Num, ends: &Ends) -> Traced<Walk> {
        let start = self.single(ends.start, "the start of a range")?;
        let end = self.single(ends.end, "the end of a range")?;
        let [low, high] = [start, end].map(|bound| self.range(bound, num));
        let beyond = self.formulas.with_constant(Operation::Add, high, ends.inclusive.into());
        let range = self.formulas.between(low, beyond);
        if !ends.inclusive && ends.adapters.is_empty() && num.ty.bits() >= 32 {
            let counter = Counter { num, lower: start, upper: end };
            return Ok(Walk { counter, line: None, range });
        }

        // The distance between any two integers fits a u64, so nothing here can overflow.
        let wide = Num::U64;
        let comparison =
            if ends.inclusive { Comparison::GreaterThan } else { Comparison::GreaterThanOrEqual };
        let is_empty = self.compare(comparison, num, start, end);
        let (mut first, last) = (self.convert(start, num, wide), self.convert(end, num, wide));
        let distance = self.apply(Binary::Sub, wide, last, first);
        let mut last_count =
            self.with_constant(Binary::Sub, wide, distance, u64::from(!ends.inclusive));
        let [zero, mut step] = [0, 1].map(|bits| self.constant(wide.ty, bits, &[]));
        for adapter in &ends.adapters {
            match *adapter {
                Adapter::Rev => {
                    let length = self.apply(Binary::Mul, wide, last_count, step);
                    first = self.apply(Binary::Add, wide, first, length);
                    step = self.apply(Binary::Sub, wide, zero, step);
                }
                Adapter::StepBy(by) => {
                    let by = self.single(by, "a step")?;
                    let by = self.convert(by, Num::of::<usize>(), wide);
                    let (nonzero, one) = (self.differs(wide, by, 0), self.constant_like(by, 1));
                    let by = self.checked(nonzero, "assertion failed: step != 0", by, one);
                    last_count = self.apply(Binary::Div, wide, last_count, by);
                    step = self.apply(Binary::Mul, wide, step, by);
                }
            }
        }
        // No loop lives to see 2^63 passes, so a longer one may as well be that long.
        let last_count = self.with_constant(Binary::Min, wide, last_count, Num::I64.greatest() - 1);
        let passes = self.with_constant(Binary::Add, wide, last_count, 1);
        let passes = self.select(is_empty, zero, passes);
        let inner_end = if num.signed { start } else { end };
        let spans_half =
            Interval { low: 0, high: i32::MAX.into() }.contains(self.interval(inner_end, num));
        let is_short = num.ty.bits() < 32 || num.ty.bits() == 32 && spans_half && !ends.inclusive;
        let count_num = if is_short { Num::I32 } else { Num::I64 };
        let [lower, upper] = [zero, passes].map(|count| self.convert(count, wide, count_num));
        let line = Some([first, step].map(|value| self.convert(value, wide, num)));
        Ok(Walk { counter: Counter { num: count_num, lower, upper }, line, range })
    }

    fn item(&mut self, num: Num, walk: Walk, count: Value) -> Value {
        let item = walk.line.map_or(count, |[first, step]| {
            let count = self.convert(count, walk.counter.num, num);
            let offset = self.apply(Binary::Mul, num, count, step);
            self.apply(Binary::Add, num, first, offset)
        });
        self.with_fact(item, Fact::Range(walk.range))
    }
}
