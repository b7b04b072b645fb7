//! Numbers that a launch's sizes decide, and the comparisons of them that a kernel relies on.

use super::TensorParam;

/// How many tiles cover `size`. `tile` is a power of two, so no launch pays for a division.
#[inline]
pub(crate) fn count_tiles(size: usize, tile: usize) -> usize {
    debug_assert!(tile.is_power_of_two());
    (size >> tile.trailing_zeros()) + usize::from(size & (tile - 1) != 0)
}

/// A number that the host knows at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Const(u64),
    /// How many tiles of size `tile` cover an axis.
    Count {
        tensor: usize,
        axis: usize,
        tile: usize,
    },
}

impl Bound {
    #[inline]
    fn evaluate<'a>(self, tensors: &impl Fn(usize) -> &'a TensorParam) -> u64 {
        match self {
            Bound::Const(value) => value,
            Bound::Count { tensor, axis, tile } => {
                let size = tensors(tensor).tensor.shape()[axis];
                // An index that was divided counts in multiples of a tile, which can be any number.
                (if tile.is_power_of_two() { count_tiles(size, tile) } else { size.div_ceil(tile) })
                    as u64
            }
        }
    }
}

/// Whether `low <= high`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Condition {
    low: Bound,
    high: Bound,
    pub holds: bool,
}

impl Condition {
    /// How `low` and `high` compare in the launch that has these `tensors`.
    #[inline]
    pub fn new<'a>(
        low: Bound,
        high: Bound,
        tensors: impl Fn(usize) -> &'a TensorParam,
    ) -> Condition {
        Condition { low, high, holds: low.evaluate(&tensors) <= high.evaluate(&tensors) }
    }

    /// Whether every launch that meets this one meets `other`.
    pub fn implies(self, other: Condition) -> bool {
        let at_most = |low, high| match (low, high) {
            (Bound::Const(low), Bound::Const(high)) => low <= high,
            _ => low == high,
        };
        match (self.holds, other.holds) {
            (true, true) => at_most(other.low, self.low) && at_most(self.high, other.high),
            (false, false) => at_most(self.low, other.low) && at_most(other.high, self.high),
            _ => false,
        }
    }

    #[inline]
    pub fn is_met_by(self, tensors: &[TensorParam]) -> bool {
        Condition::new(self.low, self.high, |number| &tensors[number]).holds == self.holds
    }
}
