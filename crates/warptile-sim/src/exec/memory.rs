//! Loads, stores, atomics and fences.

use std::rc::Rc;

use smallvec::SmallVec;
use warptile_ptx::Scope;

use super::{Core, Outcome};
use crate::WarningKind;
use crate::alu::Int;
use crate::memory::{Memory, Place, word};
use crate::order::{Access, Clock, Published};
use crate::program::{Atomic, Order, Reduction, Transfer};
use crate::warp::{LANES, Value, lanes, lanes_where};

/// About what it takes to keep a release to one place until the launch ends.
const RELEASE_BYTES: u64 = 256;

/// The bytes that one lane moves.
pub(super) type Bytes = SmallVec<[u8; 32]>;

/// The lowest `bytes` of each of `values` in `lane`, one after another.
pub(super) fn pack(values: &[Value], lane: usize, bytes: usize) -> Bytes {
    let mut all = Bytes::new();
    values.iter().for_each(|value| all.extend_from_slice(&value.bits[lane].to_le_bytes()[..bytes]));
    all
}

impl Reduction {
    /// Combines `old` with `operand`, element by element.
    pub(super) fn apply(&self, old: &[u8], operand: &[u8]) -> Bytes {
        let combine =
            |(old, operand)| (self.function)([word(old), word(operand), 0, 0, 0]).to_le_bytes();
        let pairs = old.chunks(self.bytes).zip(operand.chunks(self.bytes));
        pairs.flat_map(|pair| combine(pair).into_iter().take(self.bytes)).collect()
    }
}

impl Core<'_, '_> {
    pub(super) fn locate_transfer(
        &self,
        lane: usize,
        transfer: Transfer,
        address: u64,
    ) -> Outcome<Place> {
        let length = transfer.bytes * transfer.count;
        self.locate(lane, transfer.space, address, length, length as u64)
    }

    /// Puts what `place` holds into `lane` of `values`, with `bytes` for each.
    #[inline]
    pub(super) fn unpack(&self, place: Place, bytes: usize, lane: usize, values: &mut [Value]) {
        for (nth, value) in values.iter_mut().enumerate() {
            let place = place.plus(nth * bytes);
            value.bits[lane] = word(self.bytes(place, bytes));
            value.undefined |= u32::from(self.is_undefined(place, bytes)) << lane;
            value.origin = self.split.pc;
        }
    }

    /// The lanes of `among` that have `lane`'s address and its clock.
    fn twins(&self, lane: usize, address: &[u64; LANES], among: u32) -> u32 {
        let equal = lanes_where(among, |other| address[other] == address[lane]);
        let clock = |lane: usize| &self.warp.lanes[lane].clock;
        lanes_where(equal, |other| Rc::ptr_eq(clock(other), clock(lane)))
    }

    /// Records a read by several lanes. If that conflicts, it may yet be in order for the first alone.
    fn record_together(&mut self, access: &mut Access, place: Place, length: usize) -> Outcome {
        let is_remote = matches!(place.memory, Memory::Shared(rank) if rank != self.warp.rank);
        if access.stamp.lanes.is_power_of_two()
            || is_remote
            || self.record(access, place, length, false).is_err()
        {
            access.stamp.lanes = 1 << access.stamp.lanes.trailing_zeros();
            return self.record(access, place, length, false);
        }
        Ok(())
    }

    pub(super) fn load(&mut self, transfer: Transfer, is_signed: bool) -> Outcome {
        let ([address], Transfer { bytes, count, order, .. }) = (self.operands()?, transfer);
        let mut values = SmallVec::<[Value; 1]>::from_elem(Value::default(), count);
        let is_spread = address.is_sorted_by(|a, b| a < b) || order.scope.is_some();
        let mut left = self.active;
        while let Some(lane) = lanes(left).next() {
            let place = self.locate_transfer(lane, transfer, address[lane])?;
            let mut access = self.access(lane, false, order.scope);
            if !is_spread && !matches!(place.memory, Memory::Local(_)) {
                access.stamp.lanes = self.twins(lane, &address, left);
            }
            self.record_together(&mut access, place, bytes * count)?;
            self.unpack(place, bytes, lane, &mut values);
            left &= !access.stamp.lanes;
            for value in &mut values {
                let (bits, is_undefined) = (value.bits[lane], value.undefined >> lane & 1 != 0);
                lanes(access.stamp.lanes).for_each(|twin| value.bits[twin] = bits);
                value.undefined |= if is_undefined { access.stamp.lanes } else { 0 };
            }
            if let Some(scope) = order.scope {
                self.observe(lane, place, scope, order.acquires);
            }
            if let (true, Memory::Global(region)) = (transfer.is_noncoherent, place.memory)
                && let Some(pc) = self.machine.global.regions[region].shadow.writer(place.offset)
            {
                self.warn(lane, WarningKind::StaleLoad, Some((pc, "it is written here")));
            }
        }
        if is_signed {
            let int = Int { bits: bytes as u32 * 8, is_signed };
            values
                .iter_mut()
                .for_each(|value| value.bits = value.bits.map(|bits| int.value(bits) as u64));
        }
        self.set_all(&values);
        Ok(())
    }

    pub(super) fn store(&mut self, transfer: Transfer) -> Outcome {
        let ([address], values) = (self.operands()?, self.inputs_from(1)?);
        let mut places = SmallVec::<[_; 32]>::new();
        for lane in lanes(self.active) {
            let place = self.locate_transfer(lane, transfer, address[lane])?;
            let access = self.access(lane, true, transfer.order.scope);
            for (nth, value) in values.iter().enumerate() {
                if let Memory::Global(_) = place.memory {
                    self.require_defined(value, 1 << lane, "global memory")?;
                }
                let bytes = &value.bits[lane].to_le_bytes()[..transfer.bytes];
                self.write(
                    &access,
                    place.plus(nth * bytes.len()),
                    bytes,
                    value.undefined >> lane & 1 == 0,
                )?;
            }
            places.push((lane, place));
        }
        self.note_strays();
        self.release_to(&places, transfer.order);
        Ok(())
    }

    pub(super) fn atomic(&mut self, transfer: Transfer, atomic: &Atomic) -> Outcome {
        let ([address], Transfer { bytes, count, order, .. }) = (self.operands()?, transfer);
        let (values, mut olds) = (self.inputs_from(1)?, vec![Value::default(); count]);
        let mut places = SmallVec::<[_; 32]>::new();
        for lane in lanes(self.active) {
            let place = self.locate_transfer(lane, transfer, address[lane])?;
            let is_global = matches!(place.memory, Memory::Global(_));
            values.iter().try_for_each(|value| {
                self.require_defined(value, 1 << lane, "an atomic operation")
            })?;
            self.unpack(place, bytes, lane, &mut olds);
            let (old, operand) = (self.bytes(place, bytes * count), pack(&values, lane, bytes));
            let new = match atomic {
                Atomic::Exchange => operand,
                Atomic::CompareAndSwap => {
                    Bytes::from_slice(operand.strip_prefix(old).unwrap_or(old))
                }
                Atomic::Reduce(reductions) => {
                    reductions[usize::from(is_global)].apply(old, &operand)
                }
            };
            let is_defined =
                matches!(atomic, Atomic::Exchange) || olds[0].undefined >> lane & 1 == 0;
            self.write(&self.access(lane, true, order.scope), place, &new, is_defined)?;
            places.push((lane, place));
        }
        self.release_to(&places, order);
        if let Some(scope) = order.scope.filter(|_| !self.instr.outputs.is_empty()) {
            places
                .iter()
                .for_each(|(lane, place)| self.observe(*lane, *place, scope, order.acquires));
        }
        self.set_all(&olds);
        Ok(())
    }

    /// Lets a later atomic read of each place acquire what its lane's write releases.
    fn release_to(&mut self, places: &[(usize, Place)], order: Order) {
        let Some(scope) = order.scope else { return };
        let own = order.releases.then(|| (scope, Rc::new(self.warp.release(self.active))));
        for (lane, place) in places {
            let Some((fence, clock)) = own.as_ref().or(self.warp.lanes[*lane].fenced.as_ref())
            else {
                continue;
            };
            let releases = match (place.memory, [scope, *fence]) {
                (_, scopes) if scopes.contains(&Scope::Cta) => {
                    &mut self.cluster.blocks[self.warp.rank].releases
                }
                (Memory::Global(_), scopes) if !scopes.contains(&Scope::Cluster) => {
                    &mut self.machine.releases
                }
                _ => &mut self.cluster.releases,
            };
            let is_new = !releases.contains_key(&(place.memory, place.offset));
            self.machine.taken += if is_new && is_wide(scope) { RELEASE_BYTES } else { 0 };
            clock.publish(
                self.cluster.number,
                releases.entry((place.memory, place.offset)).or_default(),
            );
        }
    }

    /// Gives `lane` what has been released to `place`: now if it acquires, or else at its next fence.
    fn observe(&mut self, lane: usize, place: Place, scope: Scope, acquires: bool) {
        self.note_poll(None);
        let all = [
            &self.cluster.blocks[self.warp.rank].releases,
            &self.cluster.releases,
            &self.machine.releases,
        ];
        for released in
            all.into_iter().filter_map(|releases| releases.get(&(place.memory, place.offset)))
        {
            let state = &mut self.warp.lanes[lane];
            if acquires {
                Rc::make_mut(&mut state.clock).acquire(
                    self.cluster.number,
                    released,
                    is_wide(scope),
                );
            } else {
                state.observed[usize::from(is_wide(scope))].join(released);
            }
        }
    }

    /// A fence that does not cover data releases only the initialisation of mbarriers.
    pub(super) fn fence(&mut self, order: Order, covers_data: bool) {
        let (scope, cluster) = (order.scope.unwrap_or(Scope::Sys), self.cluster.number);
        for lane in lanes(self.active).filter(|_| order.acquires) {
            let state = &mut self.warp.lanes[lane];
            for (observed, was_wide) in
                state.observed.iter().zip([false, true]).filter(|(it, _)| !it.is_empty())
            {
                Rc::make_mut(&mut state.clock).acquire(
                    cluster,
                    observed,
                    was_wide && is_wide(scope),
                );
            }
            if is_wide(scope) {
                state.observed = <[Published; 2]>::default();
            }
        }
        if order.releases {
            self.fence_mbarriers();
            if covers_data && scope != Scope::Cta {
                self.warp.fence(self.active, Clock::fence_cluster);
            }
            let clock = Rc::new(self.warp.release(self.active));
            lanes(self.active)
                .for_each(|lane| self.warp.lanes[lane].fenced = Some((scope, clock.clone())));
        }
    }

    pub(super) fn proxy_fence(&mut self) {
        self.fence_mbarriers();
        self.warp.fence(self.active, Clock::fence_proxy);
    }
}

/// Whether `scope` reaches other clusters.
fn is_wide(scope: Scope) -> bool {
    matches!(scope, Scope::Gpu | Scope::Sys)
}
