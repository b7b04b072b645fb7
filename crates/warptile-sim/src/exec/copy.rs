//! Asynchronous copies.
//!
//! A copy moves its bytes when it is issued. Its accesses belong to the channel on which it completes,
//! so a thread that uses them without waiting for that channel is in a race.

use warptile_ptx::{DataType, Operation, Scope, Space};

use super::mbarrier::Id;
use super::memory::pack;
use super::{Core, Flow, Outcome};
use crate::FailureKind;
use crate::alu::{self, Float, mask};
use crate::cluster::Channel;
use crate::memory::{Place, RANK_SHIFT};
use crate::order::{Access, Engine};
use crate::program::{AsyncCopy, Group, Reduction};
use crate::tensor_map::{Decoded, Field, MAP_BYTES, swizzled};
use crate::warp::{LANES, lanes};

/// Bulk copies move, and swizzles permute, pieces of this many bytes.
const PIECE: usize = 16;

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

    /// The actor and the time of a copy that counts toward an mbarrier's current phase.
    fn phase_of(&mut self, id: Id) -> (u32, u32) {
        let state = self.state(id);
        (state.actor, state.time())
    }

    /// Writes `bytes`, or combines them with what is there.
    fn deliver(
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
    fn fetch(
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
    fn targets(&self, lane: usize, [address, mbarrier, blocks]: [u64; 3]) -> Outcome<Vec<Target>> {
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
    fn bulk_accesses(&mut self, lane: usize, mbarrier: Option<Id>) -> [Access; 2] {
        let thread = self.warp.first_thread + lane as u32;
        let channels = match mbarrier {
            Some(id) => [self.phase_of(id); 2],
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

    fn tensor_map(&self, lane: usize, address: u64, rank: usize) -> Outcome<Decoded> {
        let bytes =
            self.bytes(self.locate(lane, Space::Generic, address, MAP_BYTES, 64)?, MAP_BYTES);
        let refuse = |reason| {
            self.fail_in(
                lane,
                FailureKind::Operand { reason: format!("of the tensor map, {reason}") },
            )
        };
        let map =
            Decoded::new(bytes.try_into().expect("it has a map's length"), rank).map_err(refuse)?;
        if map.element == DataType::Tf32 {
            return Err(self.fail_in(
                lane,
                FailureKind::Unsupported { what: "a tensor map of tf32".to_owned() },
            ));
        }
        Ok(map)
    }

    /// The pieces of the box at `corner`, which lies at the shared address `start`.
    fn pieces(
        &self,
        lane: usize,
        map: &Decoded,
        corner: &[u64],
        start: u64,
    ) -> Outcome<Vec<Piece>> {
        let (inner, corner) =
            (map.axes[0], Vec::from_iter(corner.iter().map(|at| i64::from(*at as i32))));
        let (first, row_bytes) = (corner[0] * inner.stride as i64, inner.count * inner.stride);
        self.require(
            lane,
            first % PIECE as i64 == 0,
            "the box does not start at a multiple of 16 bytes along its rows",
        )?;
        let (rows, pitch) = (
            map.axes[1..].iter().map(|axis| axis.count).product::<u64>(),
            row_bytes.max(map.swizzle),
        );
        self.locate(lane, Space::Shared, start, (rows * pitch) as usize, 128)?;
        let mut pieces = Vec::new();
        for row in 0..rows {
            let (mut rest, mut address) = (row, Some(map.address));
            for (axis, at) in map.axes.iter().zip(&corner).skip(1) {
                let index = u64::try_from(at + (rest % axis.count * axis.step) as i64)
                    .ok()
                    .filter(|it| *it < axis.size);
                address = address
                    .zip(index)
                    .map(|(address, index)| address.wrapping_add(index.wrapping_mul(axis.stride)));
                rest /= axis.count;
            }
            for offset in (0..row_bytes).step_by(PIECE) {
                let along = u64::try_from(first + offset as i64)
                    .ok()
                    .filter(|it| *it < inner.size * inner.stride);
                let length =
                    |along: u64| (inner.size * inner.stride - along).min(PIECE as u64) as usize;
                let global = address.zip(along).map(|(address, along)| -> Outcome<_> {
                    Ok((
                        self.locate(
                            lane,
                            Space::Global,
                            address.wrapping_add(along),
                            length(along),
                            1,
                        )?,
                        length(along),
                    ))
                });
                let shared = self.locate(
                    lane,
                    Space::Shared,
                    swizzled(start + row * pitch + offset, map.swizzle),
                    PIECE,
                    1,
                )?;
                pieces.push(Piece { shared, global: global.transpose()? });
            }
        }
        Ok(pieces)
    }

    fn load_box(&mut self, lane: usize, args: &[u64]) -> Outcome {
        let map = self.tensor_map(lane, args[1], args.len() - 4)?;
        let nan = Float::new(map.element)
            .filter(|_| map.nan_fill)
            .map_or(0, |float| mask(float.bits - 1));
        let fill = nan.to_le_bytes()[..map.axes[0].stride as usize].repeat(PIECE);
        for (address, mbarrier) in self.targets(lane, [args[0], args[2], args[3]])? {
            let (pieces, [read, write]) = (
                self.pieces(lane, &map, &args[4..], address & mask(32))?,
                self.bulk_accesses(lane, mbarrier),
            );
            for Piece { shared, global } in &pieces {
                let mut piece = [0; PIECE];
                piece.copy_from_slice(&fill[..PIECE]);
                if let Some((place, length)) = *global {
                    piece[..length].copy_from_slice(self.read(&read, place, length)?);
                }
                self.write(&write, *shared, &piece, true)?;
            }
            mbarrier
                .map_or(Ok(()), |id| self.signal(lane, id, 0, -((pieces.len() * PIECE) as i64)))?;
        }
        Ok(())
    }

    fn store_box(&mut self, lane: usize, args: &[u64], operation: Option<Operation>) -> Outcome {
        let map = self.tensor_map(lane, args[1], args.len() - 4)?;
        let function =
            operation.and_then(|operation| alu::reduction(operation, map.element, false));
        self.require(
            lane,
            function.is_some() == operation.is_some(),
            "the reduction does not suit the tensor map's type",
        )?;
        let reduction =
            function.map(|function| Reduction { function, bytes: map.axes[0].stride as usize });
        let [read, write] = self.bulk_accesses(lane, None);
        for Piece { shared, global } in self.pieces(lane, &map, &args[4..], args[0] & mask(32))? {
            let Some((place, length)) = global else { continue };
            let (piece, is_defined) = self.fetch(&read, shared, length)?;
            self.deliver(write.clone(), place, &piece[..length], is_defined, reduction.as_ref())?;
        }
        Ok(())
    }

    pub(super) fn replace_in_map(&mut self, space: Space, field: Field) -> Outcome {
        let [address, axis, value] = self.operands()?;
        lanes(self.active).try_for_each(|lane| {
            let (map, range) = (
                self.locate(lane, space, address[lane], MAP_BYTES, 64)?,
                field.range(axis[lane] as usize),
            );
            self.write(
                &self.access(lane, true, None),
                map.plus(range.start),
                &value[lane].to_le_bytes()[..range.len()],
                true,
            )
        })
    }

    /// `tensormap.cp_fenceproxy`.
    pub(super) fn copy_map(&mut self) -> Outcome {
        let [to, from] = self.operands()?;
        let (to, from) = (
            self.locate(0, Space::Global, to[0], MAP_BYTES, 64)?,
            self.locate(0, Space::Shared, from[0], MAP_BYTES, 64)?,
        );
        self.warp.synchronize(self.active);
        let map = self.read(&self.access(0, false, None), from, MAP_BYTES)?.to_vec();
        self.write(&self.access(0, true, None), to, &map, true)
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

/// Sixteen bytes of a box, and those of them that lie within the tensor, if any do.
struct Piece {
    shared: Place,
    global: Option<(Place, usize)>,
}
