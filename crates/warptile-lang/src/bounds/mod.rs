//! Bounds on a kernel's integers, as formulas of what the host knows at each launch.
//!
//! A load whose index is in range needs no guard. The tracer mirrors the kernel's scalar arithmetic
//! in [`Formulas`], and turns "this index is in range" into [`Claim`]s. A claim that is true of every
//! launch costs nothing. Any other is decided for the launch at hand, and becomes one of its
//! [`Requirements`]: a later launch shares the kernel only if it gives the same answer.

mod affine;
mod formula;
mod interval;
mod requirements;

pub(crate) use self::formula::{Claim, Formulas, Id, Input, Inputs};
pub(crate) use self::interval::{Interval, Operation};
pub(crate) use self::requirements::{Decisions, Requirements};
