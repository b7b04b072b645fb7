//! Pinned values for each op family, and for each check a faulty kernel beside its mended twin.

mod bounds;
mod control;
mod convert;
mod coverage;
mod floats;
mod folds;
mod integers;
mod kernel;
mod launch;
mod memory;
mod progress;
mod races;
mod reporting;
mod scale;
mod shapes;
mod small_floats;
mod twins;
mod undefined;
mod works;
