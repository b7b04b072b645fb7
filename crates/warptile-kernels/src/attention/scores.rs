//! How the product of a query and a key becomes a score.

use std::f32::consts::LOG2_E;

use warptile::prelude::*;

use crate::Result;
use crate::error::Check;

/// The options that every kind of attention has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scoring {
    pub scale: Option<f32>,
    pub soft_cap: Option<f32>,
    pub window: Option<usize>,
}

/// A key's weight is `2 ^ (outer * capped(product))`.
#[derive(Clone, Copy, Staged)]
pub struct Factors {
    /// What the product is multiplied by inside the `tanh`, if there is a soft cap.
    pub inner: Option<f32>,
    pub outer: f32,
}

impl Scoring {
    pub fn factors(self, check: Check, head_size: usize) -> Result<Factors> {
        let scale = self.scale.unwrap_or((head_size.max(1) as f32).sqrt().recip());
        let outer = self.soft_cap.unwrap_or(scale);
        for (name, value) in [("scale", scale), ("soft_cap", outer)] {
            check.that(
                value > 0.0 && value.is_finite(),
                name,
                "a positive, finite value",
                value,
            )?;
        }
        check.that(self.window != Some(0), "window", "at least one key", 0)?;
        let inner = self.soft_cap.map(|cap| (scale / cap).min(f32::MAX));
        Ok(Factors { inner, outer: (outer * LOG2_E).min(f32::MAX) })
    }

    /// The window, as a kernel takes it.
    pub fn window(self) -> Option<i32> {
        self.window.map(|keys| keys.min(1 << 30) as i32)
    }
}

impl Factors {
    pub fn capped(self, products: Tile<f32>) -> Tile<f32> {
        self.inner.map_or(products, |inner| (products * inner).tanh())
    }

    /// The slope of a score against its product, where there is no soft cap or it is not reached.
    pub fn scale(self) -> f32 {
        self.inner.unwrap_or(1.0) * self.outer / LOG2_E
    }
}
