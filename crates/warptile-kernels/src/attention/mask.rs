//! Which keys each query sees.
//!
//! They are always one range, and its ends never move back from one query to the next. So a tile's
//! first and last rows say which tiles of the other side it needs, and which of those need no mask.

use warptile::prelude::*;

use crate::segments::segment_of;

/// A kernel's argument: whether it is causal, the window, and the offsets of packed queries and keys.
pub type Rule<S, V> = (bool, Option<S>, Option<[V; 2]>);

#[derive(Clone, Copy)]
pub struct Mask {
    pub rule: Rule<Scalar<i32>, View<i32>>,
    /// How many queries and keys there are.
    pub lengths: [Scalar<i32>; 2],
}

/// The start and the end of a range.
pub type Range = [Tile<i32>; 2];

impl Mask {
    /// Whether a query's keys can start after the first.
    pub fn skips_keys(self) -> bool {
        self.rule.1.is_some() || self.rule.2.is_some()
    }

    /// The queries and the keys of the sequence that each of `places` is in, on that `side`.
    fn sequence(self, side: usize, places: Tile<i32>) -> [Range; 2] {
        let Some(offsets) = self.rule.2 else {
            return self.lengths.map(|length| [scalar(0), length]);
        };
        let ends = segment_of(&offsets[side], places);
        [0, 1]
            .map(|side| ends.map(|end| offsets[side].gather([end]).max(0).min(self.lengths[side])))
    }

    pub fn keys_of(self, queries: Tile<i32>) -> Range {
        let ((is_causal, window, _), [[_, last], [start, end]]) =
            (self.rule, self.sequence(0, queries));
        let past_own = queries + (end - last + 1);
        let within = |place: Tile<i32>| place.max(start).min(end);
        [
            window.map_or(start, |keys| within(past_own - keys)),
            if is_causal { within(past_own) } else { end },
        ]
    }

    pub fn queries_of(self, keys: Tile<i32>) -> Range {
        let ((is_causal, window, _), [[start, end], [_, last]]) =
            (self.rule, self.sequence(1, keys));
        let own = keys + (end - last);
        let within = |place: Tile<i32>| place.max(start).min(end);
        [if is_causal { within(own) } else { start }, window.map_or(end, |keys| within(own + keys))]
    }
}

/// Folds `step` over the tiles of `width` that a block needs, out of `count`. `first` and `last` are
/// the ranges of its first and last rows. `step` is told whether its tile needs a mask, which `edges`
/// says may be so at the start and at the end.
#[device]
pub fn fold_tiles<S: Staged + Copy>(
    [first, last]: [Range; 2],
    (width, count): (usize, Scalar<i32>),
    edges: [bool; 2],
    mut state: S,
    step: impl Fn(S, Scalar<u32>, bool) -> S + Sync,
) -> S {
    let (down, up) = (
        |at: Scalar<i32>| at as u32 / width as u32,
        |at: Scalar<i32>| (at as u32).div_ceil(width as u32),
    );
    // Capped by the count of tiles, the indices need no guards.
    let (end, mut start) = (up(last[1]).min(count as u32), scalar(0));
    if edges[0] {
        start = up(last[0]).min(end).min(count as u32);
        for j in down(first[0])..start {
            state = step(state, j, true);
        }
    }
    let whole = if edges[0] { down(first[1]).max(start) } else { down(first[1]) }.min(count as u32);
    for j in start..whole {
        state = step(state, j, false);
    }
    if edges[1] {
        for j in whole..end {
            state = step(state, j, true);
        }
    }
    state
}

/// Whether each of `places` is in `range`.
pub fn contains([start, end]: Range, places: Tile<i32>) -> Tile<bool> {
    places.ge(start) & places.lt(end)
}
