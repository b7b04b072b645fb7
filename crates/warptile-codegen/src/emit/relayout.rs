//! Moving elements between threads: by selects if they need not move, by shuffles within a warp,
//! and otherwise through shared memory that is arranged to have no bank conflicts.

use warptile_dtype::ScalarType;
use warptile_simt::Op;

use super::shared::Buffer;
use super::{Emitter, Tile};
use crate::layout::{LANE_BITS, Layout, Linear, each_bit, low_bits, subsets, union};
use crate::plan::accesses::VECTOR_BYTES;
use crate::scalar::{Code, Elem, Word, ZERO};
use crate::{Choice, Remark};

/// The bytes of one bank, and of them all.
const BANK_BYTES: usize = 4;
const ALL_BANKS_BYTES: usize = 128;
/// A larger tile is exchanged in rounds.
const ROUND_BYTES: usize = 16 << 10;
/// With more shuffles than this, shared memory is quicker where they waste three in four.
const FEW_SHUFFLES: usize = 16;

/// The arrangement of the index bits `stored` that both layouts can access with no conflicts.
///
/// The writer's lanes pick the bank. A reader's lane that does not is XORed into a bank bit that
/// none of the reader's lanes sets.
fn arrangement(from: &Layout, to: &Layout, stored: u32, size: usize) -> Linear {
    let mut order: Vec<u32> = Vec::new();
    let mut fill = |candidates: &mut dyn Iterator<Item = u32>, bytes: usize| {
        for bit in candidates.filter(|bit| stored & bit != 0) {
            if !order.contains(&bit) && size << order.len() < bytes {
                order.push(bit);
            }
        }
        order.len()
    };
    fill(&mut each_bit(from.registers & to.registers), VECTOR_BYTES);
    let vector = fill(
        &mut [from.registers, to.registers, stored].into_iter().flat_map(each_bit),
        BANK_BYTES,
    );
    // The lanes that are served together.
    let phase = ((ALL_BANKS_BYTES / (size << vector)).ilog2() as usize).min(LANE_BITS);
    let (writers, readers) = (&from.lanes()[..phase], &to.lanes()[..phase]);
    let banks =
        fill(&mut writers.iter().chain(readers).copied().chain(each_bit(stored)), ALL_BANKS_BYTES);
    fill(&mut each_bit(stored), usize::MAX);

    let mut columns = vec![0; (u32::BITS - stored.leading_zeros()) as usize];
    let mut spare = (vector..banks).filter(|place| !readers.contains(&order[*place]));
    for (place, bit) in order.iter().enumerate() {
        let skew = if place >= banks && readers.contains(bit) { spare.next() } else { None };
        columns[bit.ilog2() as usize] =
            (size << place | skew.map_or(0, |bank| size << bank)) as u32;
    }
    Linear(columns)
}

impl Emitter<'_> {
    /// The half of a thread's elements that has the index bit `bit` if `is_set`.
    fn pick(&mut self, tile: &Tile, bit: u32, is_set: Word) -> Tile {
        let layout = tile.layout.without(bit);
        let elems = layout
            .indices()
            .map(|index| self.code.choose(is_set, tile.at(index | bit), tile.at(index)));
        Tile::new(layout, elems.collect::<Vec<_>>())
    }

    /// The elements of `tile` that the layout `to` gives this thread. The index bits that `to` lacks
    /// are those of `offset`.
    pub(super) fn gather(
        &mut self,
        mut tile: Tile,
        ty: ScalarType,
        to: Layout,
        offset: Word,
    ) -> Vec<Elem> {
        for bit in each_bit(tile.layout.registers & !to.bits()) {
            let is_set = self.code.has_any(offset, bit);
            tile = self.pick(&tile, bit, is_set);
        }
        for (place, bit) in to.threads.into_iter().enumerate() {
            if tile.layout.threads[place] == 0 && tile.layout.registers & bit != 0 {
                let is_set = self.code.has_any(self.setup.thread, 1 << place);
                tile = self.pick(&tile, bit, is_set);
                tile.layout.threads[place] = bit;
            }
        }
        if tile.layout == to {
            return tile.elems.to_vec();
        }
        let stays_in_warp = tile
            .layout
            .warps()
            .iter()
            .zip(to.warps())
            .all(|(own, wanted)| *own == 0 || own == wanted);
        let traded = (tile.layout.registers & !to.registers).count_ones();
        match stays_in_warp && (traded <= 1 || to.len() << traded <= FEW_SHUFFLES) {
            true => self.shuffled(&tile, ty, to, offset),
            false => self.exchanged(&tile, ty, to, offset, tile.layout.warps() == to.warps()),
        }
    }

    /// Gives the elements that only their owners hold to all the threads that should.
    pub(super) fn broadcast(&mut self, tile: &Tile, ty: ScalarType) -> Vec<Elem> {
        match tile.layout.copies(self.role.thread_bits) {
            0 => tile.elems.to_vec(),
            copies if copies >> LANE_BITS == 0 => self.shuffled(tile, ty, tile.layout, ZERO),
            _ => self.exchanged(tile, ty, tile.layout, ZERO, false),
        }
    }

    /// Where a register bit becomes a thread bit, both candidates are fetched and one is kept.
    fn shuffled(&mut self, tile: &Tile, ty: ScalarType, to: Layout, offset: Word) -> Vec<Elem> {
        let lane_of = Linear(tile.layout.lanes().into()).inverse(u32::BITS);
        let fixed: Vec<u32> =
            (0..u32::BITS).map(|place| lane_of.apply(1 << place & !to.bits())).collect();
        let own = self.code.linear(self.setup.thread, &to.threads.map(|bit| lane_of.apply(bit)));
        let fixed = self.code.linear(offset, &fixed);
        let own = self.code.binary(Op::Xor, own, fixed);

        let (kept, traded) =
            (tile.layout.registers & to.registers, tile.layout.registers & !to.registers);
        let fetched = Layout { registers: to.registers | traded, ..to };
        let mut elems = vec![Elem::from(ZERO); fetched.len()];
        for first in subsets(fetched.registers & !kept) {
            let lane = self.code.binary(Op::Xor, own, lane_of.apply(first));
            let sent: Vec<Elem> = subsets(kept).map(|index| tile.at(first | index)).collect();
            let words = self.code.pack(ty, &sent);
            let words: Vec<Word> =
                words.into_iter().map(|word| self.code.shuffle("idx", word, lane)).collect();
            for (index, elem) in subsets(kept).zip(Code::unpack(ty, &words, sent.len())) {
                elems[fetched.register(first | index)] = elem;
            }
        }
        let mut tile = Tile::new(fetched, elems);
        for bit in each_bit(traded) {
            let place = to.thread_of(bit).expect("it is not a register bit");
            let is_set = self.code.has_any(self.setup.thread, 1 << place);
            tile = self.pick(&tile, bit, is_set);
        }
        tile.elems.to_vec()
    }

    /// If `is_private`, each warp exchanges its own elements in a slice of its own.
    fn exchanged(
        &mut self,
        tile: &Tile,
        ty: ScalarType,
        to: Layout,
        offset: Word,
        is_private: bool,
    ) -> Vec<Elem> {
        let (from, size) = (tile.layout, ty.bytes());
        let (members, mut stored) = match is_private {
            true => (LANE_BITS, to.bits() & !union(to.warps().iter().copied())),
            false => (self.role.thread_bits, to.bits()),
        };
        // Rounds are cheapest along the register bits that both layouts have, beyond a short vector.
        let common = from.registers & to.registers;
        let spare: Vec<u32> =
            each_bit(common).skip((2 * BANK_BYTES / size).ilog2() as usize).collect();
        let mut rounds = 0;
        for bit in spare.into_iter().rev().chain(each_bit(to.registers & !common).rev()) {
            if size << (stored.count_ones() as usize + self.role.thread_bits - members)
                > ROUND_BYTES
            {
                (rounds, stored) = (rounds | bit, stored & !bit);
            }
        }
        let bytes = (size as u32) << stored.count_ones();
        let lease = (!is_private).then(|| self.lease(bytes, VECTOR_BYTES as u32));
        let base = lease.as_ref().map_or_else(|| self.warp_slice(bytes), |lease| lease.base);
        let buffer = Buffer::new(base, arrangement(&from, &to, stored, size));
        let choice = Choice::Exchange { bytes: (size as u32) << to.bits().count_ones() };
        self.setup.remarks.push(Remark { span: self.code.span.clone(), choice, obstacle: None });

        // A thread writes only if its number agrees with the offset and the round.
        let decided = from.bits() & !to.bits() | rounds;
        let thread_of = Linear(from.threads.map(|bit| bit & decided).into()).inverse(u32::BITS);
        let mask = from.copies(members) | thread_of.apply(decided) & low_bits(members as u32);
        let fixed: Vec<u32> =
            (0..u32::BITS).map(|place| thread_of.apply(1 << place & !rounds)).collect();
        let fixed = self.code.linear(offset, &fixed);
        let sync = |this: &mut Self| if is_private { this.sync_warp() } else { this.barrier() };
        let mut elems = vec![Elem::from(ZERO); to.len()];
        for round in subsets(rounds) {
            if is_private || round != 0 {
                sync(self);
            }
            let wanted = self.code.binary(Op::Or, fixed, thread_of.apply(round));
            self.write(&buffer, ty, &from.without(rounds), (mask, wanted), |index| {
                tile.at(index | round)
            });
            sync(self);
            for (index, elem) in self.read(&buffer, ty, &to.without(rounds)) {
                elems[to.register(index | round)] = elem;
            }
        }
        lease.into_iter().for_each(|lease| self.end_lease(lease));
        elems
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transposition_has_no_bank_conflicts() {
        let rows: Vec<u32> = each_bit(low_bits(12)).collect();
        let columns = [&rows[6..], &rows[..6]].concat();
        let [from, to] = [rows, columns].map(|order| Layout::blocked(&order, 0, 2, &[]));
        let map = arrangement(&Layout { registers: 0, ..from }, &to, low_bits(12), 4);
        for layout in [from, to] {
            let lanes = Linear(layout.lanes().into()).then(&map);
            assert_eq!(union((0..32).map(|lane| 1 << (lanes.apply(lane) / 4 % 32))), u32::MAX);
        }
    }
}
