//! Profiling: warptile's own capture and NVIDIA's `run-iket` must see the same events.

mod capture;
mod probe;
mod programs;
mod tiles;

pub use programs::lack_of_run_iket;

pub(crate) fn cases() -> Vec<crate::Case> {
    [capture::cases, programs::cases].iter().flat_map(|cases| cases()).collect()
}
