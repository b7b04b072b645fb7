//! The whole crate, through the real loader, on a mock of the driver.

mod launching;
mod lifetimes;
mod loading;
mod memory;
mod mock;
