//! Running kernels on the CPU.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLockReadGuard, RwLockWriteGuard};

use warptile_interp::{Arg, Buffer, Options};
use warptile_lang::backend::{Param, Plan};
use warptile_tile_ir::Module;

use super::cache::Cache;
use crate::Result;
use crate::tensor::Storage;

#[derive(Default)]
pub(super) struct Interpreter {
    pub kernels: Cache<Module>,
}

enum Lock<'a> {
    Read(RwLockReadGuard<'a, Vec<u8>>),
    Write(RwLockWriteGuard<'a, Vec<u8>>),
}

impl Interpreter {
    /// `tensors` are the plan's, in host memory, each with its offset in bytes.
    pub fn run(&self, plan: Plan, tensors: &[(Arc<Storage>, usize)]) -> Result<()> {
        // Each allocation is locked once, and in order of address, so launches cannot deadlock.
        let mut allocations = BTreeMap::new();
        for ((storage, _), (.., is_output)) in tensors.iter().zip(plan.tensors()) {
            allocations.entry(Arc::as_ptr(storage)).or_insert((storage, false)).1 |= is_output;
        }
        let args = plan.params().map(|param| match param {
            Param::Scalar(bits) => Arg::Scalar(bits),
            Param::Address(number) => {
                let (storage, offset) = &tensors[number];
                Arg::Pointer {
                    buffer: allocations.range(..Arc::as_ptr(storage)).count(),
                    offset: *offset,
                }
            }
        });
        let (args, grid): (Vec<Arg>, _) = (args.collect(), plan.grid());
        let module = self.kernels.get(plan, None, Ok)?;

        let locks = allocations.into_values().map(|(storage, is_output)| match is_output {
            true => Lock::Write(storage.host_mut()),
            false => Lock::Read(storage.host()),
        });
        let mut locks: Vec<Lock> = locks.collect();
        let buffers = locks.iter_mut().map(|lock| match lock {
            Lock::Read(bytes) => Buffer::ReadOnly(bytes),
            Lock::Write(bytes) => Buffer::Writable(bytes),
        });
        let (name, mut buffers) = (module.kernels()[0].name(), buffers.collect::<Vec<_>>());
        Ok(warptile_interp::run(&module, name, grid, &args, &mut buffers, &Options::default())?)
    }
}
