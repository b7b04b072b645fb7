//! Elementwise addition, at any rank and for any number type.

use warptile::prelude::*;

/// `z = x + y`.
#[kernel]
pub fn add<T: Number>(z: &mut OutTile<T>, x: &View<T>, y: &View<T>) {
    z.store(x.load_like(z) + y.load_like(z));
}
