//! The element types of tiles and tensors.
//!
//! [`ScalarType`] names a type as the hardware sees it. [`Element`] ties a Rust type to one.
//! Conversion to the small floats rounds once, by default to nearest with ties to even.
//!
//! ```
//! use warptile_dtype::{Element, ScalarType, f8e4m3fn};
//!
//! assert_eq!(f8e4m3fn::TYPE, ScalarType::F8E4M3FN);
//! assert_eq!(f8e4m3fn::from_f32(0.3).to_f32(), 0.3125);
//! assert_eq!(f8e4m3fn::from_f32(1e6).to_f32(), 448.0);
//! ```

#![forbid(unsafe_code)]

mod element;
mod float;
mod scalar;

pub use element::{Element, f4e2m1fn, f8e4m3fn, f8e5m2, f8e5m3fnu, f8e8m0fnu, i4, tf32};
pub use float::{FloatFormat, Round};
pub use half::{bf16, f16};
pub use scalar::ScalarType;
