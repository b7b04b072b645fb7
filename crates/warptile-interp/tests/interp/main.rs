//! Pinned values for each op family, and for each check a faulty kernel beside its mended twin.

mod control;
mod convert;
mod floats;
mod folds;
mod integers;
mod kernel;
mod launch;
mod memory;
mod shapes;
