#![doc = include_str!("../README.md")]

mod attention;
mod decode_attention;
mod elementwise;
mod error;
mod gemm;
mod gpu;
mod hopper;
mod matvec;
mod numbers;
mod order;
mod row_partition;
mod rows;

pub use attention::Attention;
pub use decode_attention::DecodeAttention;
pub use elementwise::{rope, swiglu};
pub use error::{Error, Result};
pub use gemm::{Gemm, GemmElement, Scale, gemm, scaled_gemm};
pub use gpu::Gpu;
pub use hopper::Half;
pub use matvec::Matvec;
pub use order::Order;
pub use rows::{Softmax, rms_norm, softmax};
