#![doc = include_str!("../README.md")]

mod attention;
mod deal;
mod decode_attention;
mod elementwise;
mod error;
mod gemm;
mod hopper;
mod matvec;
mod numbers;
mod order;
mod rows;

pub use attention::Attention;
pub use decode_attention::DecodeAttention;
pub use elementwise::{rope, swiglu};
pub use error::{Error, Result};
pub use gemm::{Factor, Gemm, Scale, gemm, scaled_gemm};
pub use hopper::Half;
pub use matvec::Matvec;
pub use order::Order;
pub use rows::{rms_norm, softmax, softmax_in_tiles};
