//! The whole crate, through the real loader, on a mock of the driver.

mod arguments;
mod foreign;
mod in_flight;
mod launching;
mod lifetimes;
mod loading;
mod memory;
mod ordering;
