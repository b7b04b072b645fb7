#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod element;
mod float;
mod scalar;

pub use element::{Element, f4e2m1fn, f8e4m3fn, f8e5m2, f8e5m3fnu, f8e8m0fnu, i4, tf32};
pub use float::{FloatFormat, Round};
pub use half::{bf16, f16};
pub use scalar::ScalarType;
