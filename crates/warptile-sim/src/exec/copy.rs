//! Asynchronous copies.
//!
//! A copy moves its bytes when it is issued. Its accesses belong to the channel on which it completes,
//! so a thread that uses them without waiting for that channel is in a race.

use warptile_ptx::{Scope, Space};

use super::mbarrier::Id;
use super::memory::pack;
use super::{Core, Flow, Outcome};
use crate::WarningKind;
use crate::alu::mask;
use crate::cluster::Channel;
use crate::memory::{Place, RANK_SHIFT};
use crate::order::{Access, Engine};
use crate::program::{AsyncCopy, Group, Reduction};
use crate::warp::{LANES, lanes};

/// Bulk copies move, and swizzles permute, pieces of this many bytes.
pub(super) const PIECE: usize = 16;

/// Where a bulk copy puts its bytes: an address in shared memory and the mbarrier that counts them,
/// or an address in global memory.
type Target = (u64, Option<Id>);

impl Core<'_, '_> {
    pub(super) fn copy(&mut self, copy: &AsyncCopy) -> Outcome {
        let values = self.inputs_from(0)?;
        values.iter().try_for_each(|value| {
            self.require_defined(value, self.active, "an asynchronous copy")
        })?;
        for lane in lanes(self.active) {
            let args = Vec::from_iter(values.iter().map(|value| value.bits[lane]));
            match copy {
                AsyncCopy::Small { can_ignore } => self.small_copy(lane, &args, *can_ignore)?,
                AsyncCopy::Bulk { to, from, reduction } => {
                    self.bulk_copy(lane, &args, [*to, *from], reduction.as_ref())?
                }
                AsyncCopy::Tensor { is_load: true, .. } => self.load_box(lane, &args)?,
                AsyncCopy::Tensor { operation, .. } => self.store_box(lane, &args, *operation)?,
                AsyncCopy::Remote { transfer, reduction } => {
                    let (place, id) = (
                        self.locate_transfer(lane, *transfer, args[0])?,
                        self.find_mbarrier(lane, transfer.space, args[1])?,
                    );
                    let (bytes, channel) =
                        (pack(&values[2..], lane, transfer.bytes), self.phase_of(id));
                    self.deliver(
                        self.async_access(lane, Engine::Copy, channel, true),
                        place,
                        &bytes,
                        true,
                        reduction.as_ref(),
                    )?;
                    self.signal(lane, id, 0, -(bytes.len() as i64))?;
                }
            }
        }
        Ok(())
    }

    /// Writes `bytes`, or combines them with what is there.
    pub(super) fn deliver(
        &mut self,
        mut access: Access,
        place: Place,
        bytes: &[u8],
        is_defined: bool,
        reduction: Option<&Reduction>,
    ) -> Outcome {
        let Some(reduction) = reduction else {
            return self.write(&access, place, bytes, is_defined);
        };
        access.stamp.scope = Some(Scope::Gpu);
        let combined = reduction.apply(self.bytes(place, bytes.len()), bytes);
        self.write(&access, place, &combined, is_defined)
    }

    /// Reads a piece, and tells whether it holds a value.
    pub(super) fn fetch(
        &mut self,
        access: &Access,
        place: Place,
        length: usize,
    ) -> Outcome<([u8; PIECE], bool)> {
        let mut piece = [0; PIECE];
        piece[..length].copy_from_slice(self.read(access, place, length)?);
        Ok((piece, !self.is_undefined(place, length)))
    }

    fn small_copy(&mut self, lane: usize, args: &[u64], can_ignore: bool) -> Outcome {
        let (size, last) = (args[2] as usize, args[3] as u32 as usize);
        let length = if can_ignore { size * (1 - last) } else { last };
        self.require(lane, length <= size, "it reads more bytes than it copies")?;
        self.warp.lanes[lane].copies.issued += 1;
        let channel = (
            self.cluster.actor(Channel::Copies(self.warp.first_thread + lane as u32)),
            self.warp.lanes[lane].copies.issued,
        );
        let mut piece = [0; PIECE];
        if length > 0 {
            let source = self.locate(lane, Space::Global, args[1], length, size as u64)?;
            piece = self
                .fetch(&self.async_access(lane, Engine::Copy, channel, false), source, length)?
                .0;
        }
        let place = self.locate(lane, Space::Shared, args[0], size, size as u64)?;
        self.write(
            &self.async_access(lane, Engine::Copy, channel, true),
            place,
            &piece[..size],
            true,
        )
    }

    /// The blocks that a copy to shared memory reaches: one, or each of a multicast's `mask`.
    pub(super) fn targets(
        &self,
        lane: usize,
        [address, mbarrier, blocks]: [u64; 3],
    ) -> Outcome<Vec<Target>> {
        let target = |[address, mbarrier]: [u64; 2]| {
            Ok((address, Some(self.find_mbarrier(lane, Space::Shared, mbarrier)?)))
        };
        let in_block = |rank: usize| {
            [address, mbarrier].map(|at| (rank as u64) << RANK_SHIFT | at & mask(RANK_SHIFT))
        };
        match blocks as u16 {
            0 => Ok(vec![target([address, mbarrier])?]),
            blocks => lanes(blocks.into()).map(in_block).map(target).collect(),
        }
    }

    /// The read and the write of a bulk copy that completes on `mbarrier`, or else in a bulk group.
    pub(super) fn bulk_accesses(&mut self, lane: usize, mbarrier: Option<Id>) -> [Access; 2] {
        let thread = self.warp.first_thread + lane as u32;
        let channels = match mbarrier {
            Some(id) => {
                let state = self.state(id);
                if !state.is_fenced {
                    let note = (state.init.pc, "it is initialised here");
                    self.warn(lane, WarningKind::UnfencedInit, Some(note));
                }
                [self.phase_of(id); 2]
            }
            None => {
                self.warp.lanes[lane].bulk_stores.issued += 1;
                let time = self.warp.lanes[lane].bulk_stores.issued;
                [Channel::BulkReads(thread), Channel::BulkWrites(thread)]
                    .map(|it| (self.cluster.actor(it), time))
            }
        };
        [0, 1].map(|nth| self.async_access(lane, Engine::Bulk, channels[nth], nth == 1))
    }

    fn bulk_copy(
        &mut self,
        lane: usize,
        args: &[u64],
        [to, from]: [Space; 2],
        reduction: Option<&Reduction>,
    ) -> Outcome {
        let size = args[2] as u32 as usize;
        self.require(
            lane,
            size.is_multiple_of(PIECE),
            "a bulk copy's size must be a multiple of 16",
        )?;
        let source = self.locate(lane, from, args[1], size, PIECE as u64)?;
        let targets = if to == Space::Shared {
            self.targets(lane, [args[0], args[3], args[4]])?
        } else {
            vec![(args[0], None)]
        };
        for (address, mbarrier) in targets {
            let (place, [read, write]) = (
                self.locate(lane, to, address, size, PIECE as u64)?,
                self.bulk_accesses(lane, mbarrier),
            );
            for offset in (0..size).step_by(PIECE) {
                let (piece, is_defined) = self.fetch(&read, source.plus(offset), PIECE)?;
                self.deliver(write.clone(), place.plus(offset), &piece, is_defined, reduction)?;
            }
            mbarrier.map_or(Ok(()), |id| self.signal(lane, id, 0, -(size as i64)))?;
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, group: Group) {
        match group {
            Group::Copy => {
                lanes(self.active).for_each(|lane| self.warp.lanes[lane].copies.commit())
            }
            Group::Bulk => {
                lanes(self.active).for_each(|lane| self.warp.lanes[lane].bulk_stores.commit())
            }
            Group::Wgmma => self.warp.wgmmas.commit(),
        }
    }

    pub(super) fn wait_group(&mut self, group: Group, is_read_only: bool) -> Outcome<Flow> {
        let ([pending], mut learnt) = (self.operands()?, [[(0, 0); 2]; LANES]);
        for lane in lanes(self.active) {
            let (thread, own) = (self.warp.first_thread + lane as u32, &self.warp.lanes[lane]);
            let (queue, channels) = match group {
                Group::Wgmma => return Ok(self.wait_for_wgmmas(pending[lane])),
                Group::Copy => (&own.copies, [Channel::Copies(thread); 2]),
                Group::Bulk if is_read_only => (&own.bulk_stores, [Channel::BulkReads(thread); 2]),
                Group::Bulk => {
                    (&own.bulk_stores, [Channel::BulkReads(thread), Channel::BulkWrites(thread)])
                }
            };
            let time = queue.completed(pending[lane]);
            if time > 0 {
                learnt[lane] = channels.map(|channel| (self.cluster.actor(channel), time));
            }
        }
        self.warp.update_clocks(self.active, |clock, group| {
            lanes(group)
                .flat_map(|lane| learnt[lane])
                .for_each(|(actor, time)| clock.learn(actor, time));
        });
        Ok(Flow::Next)
    }
}
