//! `for` over a range.

use std::marker::PhantomData;
use std::panic::Location;

use warptile_tile_ir::{Comparison, Value};

use crate::element::Num;
use crate::memory::Bound;
use crate::stage::{
    Counter, Fact, Flow, Handle, Scope, State, Traced, Tracer, attempt, counted, record,
};
use crate::tile::Binary;
use crate::{Int, Operand, Tile};

/// Makes a `for` over a range unroll: `for i in unroll(0..4)` gives `i` as a host value.
///
/// A `for` over anything but a range does that already.
pub fn unroll<I: IntoIterator>(iterator: I) -> I::IntoIter {
    iterator.into_iter()
}

/// The iterator of a device loop.
pub struct Range<T> {
    ends: Ends,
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

#[doc(hidden)]
#[track_caller]
pub fn range<T: Int>(start: impl Operand<T>, end: impl Operand<T>, inclusive: bool) -> Range<T> {
    let (start, end) = (start.into_tile().handle, end.into_tile().handle);
    Range { ends: Ends { start, end, inclusive, adapters: Vec::new() }, element: PhantomData }
}

impl<T> Range<T> {
    pub fn rev(mut self) -> Self {
        self.ends.adapters.push(Adapter::Rev);
        self
    }

    #[track_caller]
    pub fn step_by(mut self, step: impl Operand<usize>) -> Self {
        self.ends.adapters.push(Adapter::StepBy(step.into_tile().handle));
        self
    }
}

#[doc(hidden)]
#[track_caller]
pub fn for_range<T: Int, S: State>(
    range: Range<T>,
    breaks: bool,
    state: S,
    body: impl Fn(&Scope<()>, Tile<T>, S) -> (Flow<()>, S) + Sync,
) -> (Flow<()>, S) {
    let (num, at) = (Num::of::<T>(), Location::caller());
    let walk = attempt(|tracer| tracer.walk(num, &range.ends));
    counted(walk.map(|walk| walk.counter), breaks, state, |scope, count, state| {
        let item = record(|tracer| {
            let (walk, count) = walk.zip(count).ok_or(crate::stage::Stop::Reported)?;
            Ok(tracer.go_to(at).item(num, walk, count))
        });
        body(scope, Tile::new(item), state)
    })
}

/// A range as a count, and the way from the count to each item.
#[derive(Clone, Copy)]
struct Walk {
    counter: Counter,
    /// The first item and the wrapping step between items, unless the count is the item.
    line: Option<[Value; 2]>,
    fact: Fact,
}

impl Tracer {
    fn walk(&mut self, num: Num, ends: &Ends) -> Traced<Walk> {
        let start = self.single(ends.start, "the start of a range")?;
        let end = self.single(ends.end, "the end of a range")?;
        let starts_at_zero_or_more = !num.signed || self.bound_above(num, start).is_some();
        let bound =
            if ends.inclusive { self.bound_above(num, end) } else { self.bound_at_least(num, end) };
        // A cast may read the item as signed, so the fact must hold for that reading too.
        let is_small =
            |bound: &Bound| !matches!(bound, Bound::Const(end) if *end > 1 << (num.ty.bits() - 1));
        let fact = bound
            .filter(|bound| starts_at_zero_or_more && is_small(bound))
            .map_or(Fact::Unknown, Fact::Below);
        // tileiras 13.2 cannot schedule some loops whose counter is narrower than 32 bits.
        if !ends.inclusive && ends.adapters.is_empty() && num.ty.bits() >= 32 {
            return Ok(Walk {
                counter: Counter { num, lower: start, upper: end },
                line: None,
                fact,
            });
        }

        // The distance between any two integers fits a u64, so nothing here can overflow.
        let wide = Num::U64;
        let comparison =
            if ends.inclusive { Comparison::GreaterThan } else { Comparison::GreaterThanOrEqual };
        let is_empty = self.compare(comparison, num, start, end);
        let (mut first, end) = (self.convert(start, num, wide), self.convert(end, num, wide));
        let distance = self.apply(Binary::Sub, wide, end, first);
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
        let is_short =
            num.ty.bits() < 32 || num == Num::I32 && starts_at_zero_or_more && !ends.inclusive;
        let count_num = if is_short { Num::I32 } else { Num::I64 };
        let [lower, upper] = [zero, passes].map(|count| self.convert(count, wide, count_num));
        let line = Some([first, step].map(|value| self.convert(value, wide, num)));
        Ok(Walk { counter: Counter { num: count_num, lower, upper }, line, fact })
    }

    fn item(&mut self, num: Num, walk: Walk, count: Value) -> Value {
        let item = walk.line.map_or(count, |[first, step]| {
            let count = self.convert(count, walk.counter.num, num);
            let offset = self.apply(Binary::Mul, num, count, step);
            self.apply(Binary::Add, num, first, offset)
        });
        self.with_fact(item, walk.fact)
    }
}
