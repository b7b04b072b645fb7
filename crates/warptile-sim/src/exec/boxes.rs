//! Copies of a tensor's boxes, through a tensor map.

use warptile_ptx::{Operation, Space};

use super::copy::PIECE;
use super::{Core, Outcome};
use crate::alu::{self, Float, mask};
use crate::memory::Place;
use crate::program::Reduction;
use crate::tensor_map::{Decoded, swizzled};

/// Repeated, these 16 bits are a NaN in every float type.
const NAN_FILL: u16 = 0x7ff7;

/// Sixteen bytes of a box, and those of them that the copy moves, if it moves any.
struct Piece {
    shared: Place,
    global: Option<(Place, usize)>,
}

impl Core<'_, '_> {
    /// The pieces of the box at `corner`, which lies at the shared address `start`. A store writes
    /// the last piece of a row whole, even past the row's end.
    fn pieces(
        &self,
        lane: usize,
        map: &Decoded,
        corner: &[u64],
        start: u64,
        is_store: bool,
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
                let length = |along: u64| match is_store {
                    true => PIECE,
                    false => (inner.size * inner.stride - along).min(PIECE as u64) as usize,
                };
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

    pub(super) fn load_box(&mut self, lane: usize, args: &[u64]) -> Outcome {
        let map = self.tensor_map(lane, args[1], args.len() - 4)?;
        let is_nan = map.nan_fill && Float::new(map.element).is_some();
        let fill = if is_nan { NAN_FILL } else { 0 }.to_le_bytes().repeat(PIECE / 2);
        for (address, mbarrier) in self.targets(lane, [args[0], args[2], args[3]])? {
            let (pieces, [read, write]) = (
                self.pieces(lane, &map, &args[4..], address & mask(32), false)?,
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

    pub(super) fn store_box(
        &mut self,
        lane: usize,
        args: &[u64],
        operation: Option<Operation>,
    ) -> Outcome {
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
        for Piece { shared, global } in
            self.pieces(lane, &map, &args[4..], args[0] & mask(32), true)?
        {
            let Some((place, length)) = global else { continue };
            let (piece, is_defined) = self.fetch(&read, shared, length)?;
            self.deliver(write.clone(), place, &piece[..length], is_defined, reduction.as_ref())?;
        }
        Ok(())
    }
}
