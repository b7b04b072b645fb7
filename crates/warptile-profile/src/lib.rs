#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod environment;
#[cfg(feature = "reports")]
mod profiler;
#[cfg(feature = "reports")]
mod report;
#[cfg(feature = "reports")]
mod trace;

pub use environment::{Environment, EnvironmentError, Release};
#[cfg(feature = "reports")]
pub use {
    profiler::{ProfileError, Profiled, Profiler},
    report::{Summary, SummaryRow},
    trace::{Event, Launch, Trace, TraceError, Warp},
};
