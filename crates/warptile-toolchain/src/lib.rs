//! Finds, installs and runs NVIDIA's tools: `tileiras` for Tile IR, [`Ptxas`] for PTX, and [`Nvrtc`]
//! for CUDA C++.
//!
//! [`Assembler::find`] picks one for an architecture, and [`Assembler::assemble`] turns bytecode
//! into a cubin. Neither needs a GPU. Nothing is downloaded unless [`install`] is called. A [`DiskCache`]
//! keeps any tool's outputs between runs.
//!
//! ```
//! use warptile_target::Arch;
//! use warptile_toolchain::{Assembler, Options};
//!
//! # let bytecode = include_bytes!("../tests/data/blend_dbg.v13_2.tilebc");
//! match Assembler::find(Some(Arch::SM_90)) {
//!     Ok(assembler) => {
//!         let cubin = assembler.assemble(bytecode, Arch::SM_90, &Options::default())?;
//!         assert!(cubin.starts_with(b"\x7fELF"));
//!     }
//!     Err(error) if error.is_unusable() => println!("nothing to assemble with: {error}"),
//!     Err(error) => return Err(error),
//! }
//! # Ok::<(), warptile_toolchain::Error>(())
//! ```

#![deny(unsafe_code)]

mod assemble;
mod assembler;
mod cache;
mod cubin;
mod digest;
mod disk_cache;
mod error;
mod failure;
mod install;
mod nvrtc;
mod process;
mod ptxas;
mod reproducer;
mod search;

pub use assemble::Options;
pub use assembler::Assembler;
pub use cache::cache_dir;
pub use digest::Digest;
pub use disk_cache::{CacheEntry, DiskCache};
pub use error::Error;
pub use failure::Failure;
pub use install::{RECOMMENDED, install, installed};
pub use nvrtc::Nvrtc;
pub use ptxas::{Assembled, Ptxas, Resources};
