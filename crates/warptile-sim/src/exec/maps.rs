//! Reading tensor maps, and changing them on the device.

use warptile_ptx::{DataType, Space};

use super::{Core, Outcome};
use crate::FailureKind;
use crate::memory::{Memory, Place};
use crate::tensor_map::{Decoded, Field, MAP_BYTES};
use crate::warp::lanes;

impl Core<'_, '_> {
    fn map_at(&self, lane: usize, address: u64) -> Outcome<(Place, [u8; MAP_BYTES])> {
        let place = self.locate(lane, Space::Generic, address, MAP_BYTES, 64)?;
        Ok((place, self.bytes(place, MAP_BYTES).try_into().expect("it has a map's length")))
    }

    /// The map at `address`, for a copy of `rank` axes.
    pub(super) fn tensor_map(
        &mut self,
        lane: usize,
        address: u64,
        rank: usize,
    ) -> Outcome<Decoded> {
        let (place, bytes) = self.map_at(lane, address)?;
        let refuse = |core: &Self, reason: &str| {
            core.fail_in(
                lane,
                FailureKind::Operand { reason: format!("of the tensor map, {reason}") },
            )
        };
        match place.memory {
            Memory::Param => {}
            Memory::Global(region) => {
                self.record(&self.access(lane, false, None), place, MAP_BYTES, false)?;
                let shadow = &self.machine.global.regions[region].shadow;
                let writer = (0..MAP_BYTES).find_map(|byte| shadow.writer(place.offset + byte));
                if let Some(pc) =
                    writer.filter(|_| self.block().acquired_maps.get(&place) != Some(&bytes))
                {
                    let place = self.name(place.memory, place.offset as i64);
                    let report = self.fail_in(lane, FailureKind::MissingMapFence { place });
                    return Err(self.noting(report, pc, "it is written here"));
                }
            }
            _ => {
                return Err(refuse(self, "it is not a parameter, or in global or constant memory"));
            }
        }
        let map = Decoded::new(&bytes, rank).map_err(|reason| refuse(self, reason))?;
        if map.element == DataType::Tf32 {
            return Err(self.fail_in(
                lane,
                FailureKind::Unsupported { what: "a tensor map of tf32".to_owned() },
            ));
        }
        Ok(map)
    }

    /// `fence.proxy.tensormap::generic.acquire`.
    pub(super) fn acquire_map(&mut self) -> Outcome {
        let [address] = self.operands()?;
        for lane in lanes(self.active) {
            let (place, bytes) = self.map_at(lane, address[lane])?;
            self.block().acquired_maps.insert(place, bytes);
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
        self.write(&self.access(0, true, None), to, &map, true)?;
        // It has read the draft, so a bulk copy may overwrite that with no other fence.
        self.warp.synchronize(self.active);
        self.proxy_fence();
        Ok(())
    }
}
