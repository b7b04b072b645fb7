//! Runs the binary on machines made of a mock driver and scripts. They need Linux's loader.

#![cfg(target_os = "linux")]

mod cache;
mod doctor;
mod machine;
mod profile;
mod run;
mod tile;
mod toolchain;
mod usage;
