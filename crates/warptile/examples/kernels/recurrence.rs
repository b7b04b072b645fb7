//! A first-order linear recurrence, as in a state-space layer.

use warptile::prelude::*;

/// Stores `s[t] = gates[t] * s[t - 1] + x[t]` along each row, starting from zero.
///
/// A block owns whole rows: pass `s.partition([rows, steps]).whole(1)`.
#[kernel]
pub fn recurrence(s: &mut OutTile<f32>, gates: &View<f32>, x: &View<f32>) {
    let [rows, steps] = s.shape();
    let mut state = Tile::zeros([rows, 1]);
    for j in 0..s.count(1) {
        let mut tile = s.tile([0, j]);
        let (pairs, identity) =
            ((gates.load_like(&tile), x.load_like(&tile)), (scalar(1.0), scalar(0.0)));
        let (decay, sums) = warptile::scan(pairs, 1, identity, |l, r| (l.0 * r.0, r.0 * l.1 + r.1));
        let states = decay * state + sums;
        tile.store(states);
        state = states.extract([rows, 1], [0, steps - 1]);
    }
}
