#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod assemble;
mod assembler;
mod cache;
mod cubin;
mod digest;
mod disk_cache;
mod error;
mod failure;
#[cfg(feature = "install")]
mod install;
#[cfg(feature = "nvrtc")]
mod nvrtc;
mod process;
mod ptxas;
mod releases;
mod reproducer;
mod search;
mod tool;

pub use assemble::Options;
pub use assembler::Assembler;
pub use cache::cache_dir;
pub use digest::Digest;
pub use disk_cache::{CacheEntry, DiskCache, Turn};
pub use error::Error;
pub use failure::Failure;
#[cfg(feature = "install")]
pub use install::install;
#[cfg(feature = "nvrtc")]
pub use nvrtc::Nvrtc;
pub use ptxas::{Assembled, Ptxas, Resources};
pub use releases::{RECOMMENDED, installed};
pub use warptile_target as target;
