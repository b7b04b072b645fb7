//! Tuned kernels, each behind a safe function that picks the best version for the device and shape.
//!
//! They are written against `warptile`'s public API alone, and run on its interpreter too.
//!
//! ```
//! use warptile::prelude::*;
//! use warptile_kernels::Gemm;
//!
//! let device = Device::best()?;
//! let x = device.tensor([3, 8], &[bf16::ONE; 24])?;
//! let weights = device.tensor([16, 8], &[bf16::NEG_ONE; 128])?;
//! let mut y = device.zeros::<f32>([3, 16])?;
//! Gemm::new(&x, &weights.transpose()?).epilogue(|sums| sums.abs()).run(&mut y)?;
//! assert_eq!(y.to_vec()?, [8.0; 48]);
//! # Ok::<(), warptile_kernels::Error>(())
//! ```

mod attention;
mod decode_attention;
mod elementwise;
mod error;
mod gemm;
mod hopper;
mod numbers;
mod order;
mod rows;

pub use attention::Attention;
pub use decode_attention::DecodeAttention;
pub use elementwise::{rope, swiglu};
pub use error::{Error, Result};
pub use gemm::{Factor, Gemm, Scale, gemm, scaled_gemm};
pub use hopper::Half;
pub use order::Order;
pub use rows::{matvec, rms_norm, softmax, softmax_in_tiles};
