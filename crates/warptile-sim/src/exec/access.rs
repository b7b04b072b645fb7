//! Checking and making one access to memory.

use warptile_ptx::{Scope, Space};

use super::{Core, Outcome};
use crate::alu::mask;
use crate::memory::*;
use crate::order::{Access, Conflict, Engine, Missing, Stamp};
use crate::program::STACK_TOP;
use crate::{FailureKind, Report, WarningKind};

impl Core<'_, '_> {
    /// An access that `lane` itself makes now.
    #[inline]
    pub(super) fn access(&self, lane: usize, is_write: bool, scope: Option<Scope>) -> Access {
        let stamp = Stamp {
            cluster: self.cluster.number,
            actor: self.warp.first_thread,
            lanes: 1 << lane,
            time: self.warp.now,
            pc: self.split.pc,
            thread: self.warp.first_thread as u16,
            rank: self.warp.rank as u8,
            engine: Engine::Thread,
            is_write,
            is_often_unfenced: false,
            scope,
            bytes: 0,
        };
        Access { stamp, clock: self.warp.lanes[lane].clock.clone() }
    }

    /// An access that `lane` has `engine` make, and that is complete at `time` of `actor`.
    pub(super) fn async_access(
        &self,
        lane: usize,
        engine: Engine,
        (actor, time): (u32, u32),
        is_write: bool,
    ) -> Access {
        let mut access = self.access(lane, is_write, None);
        access.stamp = Stamp {
            actor,
            lanes: 1,
            time,
            thread: access.stamp.issuer() as u16,
            engine,
            is_often_unfenced: engine == Engine::Copy,
            ..access.stamp
        };
        access
    }

    /// The state space of `address`, and its address there.
    fn resolve(space: Space, address: u64) -> (Space, u64) {
        match (space, split_window(address)) {
            (Space::Generic, (SHARED_WINDOW, offset)) => (Space::Shared, offset),
            (Space::Generic, (LOCAL_WINDOW, offset)) => (Space::Local, offset),
            (Space::Generic, (PARAM_WINDOW, offset)) => (Space::Param, offset),
            (Space::Shared | Space::Local | Space::Param, _) => (space, address & mask(32)),
            _ => (Space::Global, address),
        }
    }

    pub(super) fn is_in_space(&mut self, wanted: Space, is_wide: bool) -> Outcome {
        let [address] = self.operands()?;
        self.set_bits(0, |core, lane| {
            let (space, address) = Self::resolve(Space::Generic, address[lane]);
            let (global, program) = (&core.machine.global, core.machine.program);
            let variable =
                global.find(address).and_then(|(region, _)| region.checked_sub(global.buffers));
            u64::from(match space {
                Space::Global
                    if variable.is_some_and(|it| {
                        program.variables.get(it).is_some_and(|it| it.is_constant)
                    }) =>
                {
                    wanted == Space::Const
                }
                Space::Shared if !is_wide && address >> RANK_SHIFT != core.warp.rank as u64 => {
                    false
                }
                Space::Param => matches!(wanted, Space::Param | Space::Global),
                _ => space == wanted,
            })
        });
        Ok(())
    }

    /// Checks that `lane` can reach `bytes` at `address`, which must be a multiple of `alignment`.
    pub(super) fn locate(
        &self,
        lane: usize,
        space: Space,
        address: u64,
        bytes: usize,
        alignment: u64,
    ) -> Outcome<Place> {
        let (space, address) = Self::resolve(space, address);
        let found = match space {
            Space::Shared => {
                let (rank, offset) =
                    ((address >> RANK_SHIFT) as usize, (address & mask(RANK_SHIFT)) as i64);
                let block = self.cluster.blocks.get(rank);
                block.map(|block| {
                    (Memory::Shared(rank), offset - SHARED_START as i64, block.shared.bytes.len())
                })
            }
            Space::Local => {
                let top =
                    self.warp.frames[self.split.frame].registers[STACK_TOP as usize].bits[lane];
                Some((
                    Memory::Local(lane),
                    address as i64,
                    self.warp.lanes[lane].local.bytes.len().min(top as usize),
                ))
            }
            Space::Param => Some((Memory::Param, address as i64, self.machine.params.len())),
            _ => self.machine.global.find(address).map(|(region, offset)| {
                (Memory::Global(region), offset, self.machine.global.regions[region].bytes().len())
            }),
        };
        let kind = match found {
            None => FailureKind::OutOfBounds {
                place: format!("the {space} address {address:#x}"),
                bytes,
            },
            Some((memory, offset, length)) if offset < 0 || offset as usize + bytes > length => {
                FailureKind::OutOfBounds {
                    place: format!("{} ({length} bytes)", self.name(memory, offset)),
                    bytes,
                }
            }
            Some((memory, offset, _)) if address & (alignment - 1) != 0 => {
                FailureKind::Misaligned { place: self.name(memory, offset), alignment }
            }
            Some((Memory::Shared(rank), ..)) if self.cluster.blocks[rank].live_threads == 0 => {
                FailureKind::ExitedInUse { block: self.cluster.blocks[rank].id }
            }
            Some((memory, offset, _)) => return Ok(Place { memory, offset: offset as usize }),
        };
        Err(self.fail_in(lane, kind))
    }

    pub(super) fn name(&self, memory: Memory, offset: i64) -> String {
        let memory = match memory {
            Memory::Global(region) => self.machine.global.regions[region].name.clone(),
            Memory::Shared(rank) if rank == self.warp.rank => "shared memory".to_owned(),
            Memory::Shared(rank) => {
                format!("block {:?}'s shared memory", self.cluster.blocks[rank].id)
            }
            Memory::Local(_) => "local memory".to_owned(),
            Memory::Param => "the kernel's parameters".to_owned(),
        };
        format!("byte {offset} of {memory}")
    }

    /// What `place` holds, with no record of the read.
    #[inline]
    pub(super) fn bytes(&self, place: Place, length: usize) -> &[u8] {
        let all = match place.memory {
            Memory::Global(region) => self.machine.global.regions[region].bytes(),
            Memory::Shared(rank) => &self.cluster.blocks[rank].shared.bytes,
            Memory::Local(lane) => &self.warp.lanes[lane].local.bytes,
            Memory::Param => &self.machine.params,
        };
        &all[place.offset..place.offset + length]
    }

    #[inline]
    pub(super) fn is_undefined(&self, place: Place, length: usize) -> bool {
        let range = place.offset..place.offset + length;
        match place.memory {
            Memory::Shared(rank) => self.cluster.blocks[rank].shared.is_undefined(range),
            Memory::Local(lane) => self.warp.lanes[lane].local.is_undefined(range),
            Memory::Global(_) | Memory::Param => false,
        }
    }

    /// Checks and records a read.
    pub(super) fn read(&mut self, access: &Access, place: Place, length: usize) -> Outcome<&[u8]> {
        self.record(access, place, length, false)?;
        Ok(self.bytes(place, length))
    }

    /// Checks, records and makes a write.
    pub(super) fn write(
        &mut self,
        access: &Access,
        place: Place,
        bytes: &[u8],
        is_defined: bool,
    ) -> Outcome {
        let is_repeat = self.bytes(place, bytes.len()) == bytes;
        self.record(access, place, bytes.len(), is_repeat && access.stamp.scope.is_none())?;
        let lane = access.stamp.issuer() as usize % 32;
        match place.memory {
            Memory::Shared(rank) => {
                self.cluster.blocks[rank].shared.write(place.offset, bytes, is_defined)
            }
            Memory::Local(lane) => {
                self.warp.lanes[lane].local.write(place.offset, bytes, is_defined)
            }
            Memory::Global(_) if !is_defined => {
                return Err(
                    self.fail_in(lane, FailureKind::Uninitialized { what: "global memory" })
                );
            }
            Memory::Global(region)
                if let Some(all) = self.machine.global.regions[region].bytes_mut() =>
            {
                all[place.offset..][..bytes.len()].copy_from_slice(bytes);
            }
            memory => {
                return Err(self.fail_in(
                    lane,
                    FailureKind::ReadOnly { place: self.name(memory, place.offset as i64) },
                ));
            }
        }
        self.machine.epoch += u64::from(!is_repeat);
        Ok(())
    }

    pub(super) fn record(
        &mut self,
        access: &Access,
        place: Place,
        length: usize,
        is_repeat: bool,
    ) -> Outcome {
        let (stamp, limit) = (&access.stamp, self.machine.options.memory_limit);
        let bytes = place.offset..place.offset + length;
        let shadow = match place.memory {
            Memory::Shared(rank) => {
                if rank != self.warp.rank || stamp.engine == Engine::Bulk {
                    self.visit(rank, access)?;
                }
                if stamp.is_write {
                    self.overwrite_mbarriers(access, rank, bytes)?;
                }
                &mut self.cluster.blocks[rank].shadow
            }
            Memory::Global(number) => {
                if !self.machine.producer.is_empty() {
                    self.require_producer_done(access, number, bytes.clone())?;
                }
                let region = &mut self.machine.global.regions[number];
                let touched = &mut region.touched[usize::from(stamp.is_write)];
                let (all, _) = touched.get_or_insert((bytes.clone(), stamp.pc));
                *all = all.start.min(bytes.start)..all.end.max(bytes.end);
                if let Contents::ReadOnly(_) = region.contents {
                    return Ok(());
                }
                &mut region.shadow
            }
            Memory::Local(_) | Memory::Param => return Ok(()),
        };
        let (before, is_shared) = (shadow.taken, matches!(place.memory, Memory::Shared(_)));
        let recorded = shadow.record(access, (place.offset, length), is_shared, is_repeat);
        self.machine.taken += shadow.taken - before;
        if let Some(pc) = shadow.unfenced.take() {
            let lane = stamp.issuer() as usize % 32;
            self.warn(lane, WarningKind::UnfencedUse, Some((pc, "the earlier access is here")));
        }
        recorded.map_err(|conflict| self.race(access, place.memory, conflict))?;
        if self.machine.taken > limit {
            Err(self.fail(FailureKind::MemoryLimit { limit }))
        } else {
            Ok(())
        }
    }

    /// Such as `read by thread 3 of block [0, 0, 0]`.
    pub(super) fn describe(&self, stamp: &Stamp) -> String {
        format!("{} by {}", stamp.describe(), self.thread(stamp.cluster, stamp.issuer()))
    }

    #[cold]
    pub(super) fn race(&self, access: &Access, memory: Memory, conflict: Conflict) -> Report {
        let (earlier, lane) = (conflict.earlier, access.stamp.issuer() as usize % 32);
        let (place, other) =
            (self.name(memory, conflict.offset as i64), format!("the {}", self.describe(&earlier)));
        let remedy = match earlier.engine {
            _ if conflict.missing == Missing::ClusterScope => {
                "the release between the two has block scope, so give it `.cluster`"
            }
            Engine::Thread if earlier.cluster != self.cluster.number => {
                "order the two blocks with a release and an acquire, or make both accesses atomic"
            }
            Engine::Thread | Engine::Signal => {
                "put a barrier between the two: `sync_block()` or `__syncthreads()`, or within a warp `sync_warp()` or `__syncwarp()`"
            }
            Engine::Wgmma => {
                "wait for the wgmma's group, and then have its warpgroup signal this thread"
            }
            Engine::Copy | Engine::Bulk => {
                "wait for the copy's mbarrier or its group, before any barrier with this thread"
            }
        };
        let (access, note) = (access.stamp.describe(), format!("{other} is here"));
        let kind = match conflict.missing {
            Missing::ProxyFence => FailureKind::MissingProxyFence { place, access, other },
            _ => FailureKind::Race { place, access, other, remedy },
        };
        self.noting(self.fail_in(lane, kind), earlier.pc, note)
    }
}
