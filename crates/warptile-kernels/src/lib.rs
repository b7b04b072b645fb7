#![doc = include_str!("../README.md")]

mod attention;
mod cache;
mod decode_attention;
mod elementwise;
mod error;
mod gemm;
mod gpu;
mod hopper;
mod matvec;
mod numbers;
mod order;
mod quantised;
mod row_partition;
mod rows;
mod sampling;
mod segments;
mod views;

pub use attention::Attention;
pub use cache::KvCache;
pub use decode_attention::DecodeAttention;
pub use elementwise::{embedding, rope, rope_at, swiglu};
pub use error::{Error, Result};
pub use gemm::{
    FloatTensor, Gemm, GemmElement, Scale, block_scaled_gemm, gemm, grouped_gemm, scaled_gemm,
};
pub use gpu::Gpu;
pub use hopper::Half;
pub use matvec::Matvec;
pub use order::Order;
pub use quantised::{QuantisedWeights, quantised_gemm};
pub use rows::{
    Norm, Softmax, cross_entropy, cross_entropy_in_place, rms_norm, softmax, softmax_in_place,
};
pub use sampling::Sampler;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/kernels.md")]
struct Manual;
