//! Layouts: which thread holds which element of a tile, and where it lies in shared memory.
//!
//! Every side of a tile is a power of two. So the row-major index of an element is just a row of
//! bits, and each axis owns a run of them. In a 16 x 8 tile, bits 0 to 2 are the column and bits 3
//! to 6 are the row. A reshape changes nothing, a transpose reorders the bits, and a broadcast
//! ignores some of them.
//!
//! All of these are *linear maps* over bits, with XOR as the sum. A [`Linear`] stores one *column*
//! for each input bit, which is the output when only that bit is set. The output for any other
//! input is the XOR of the columns of its set bits. The same type describes three things:
//!
//! - **A rearrangement**, from an index of the result to an index of the source. Transposing a
//!   2 x 4 tile has the columns `[4, 1, 2]`. A zero column is a broadcast.
//! - **A buffer in shared memory**, from an index to a byte offset. A swizzle is a column with two
//!   bits set: stepping to the next row also moves the element to other banks.
//! - **The threads' shares**, from a thread's number to the index of its first element. A zero
//!   column means that the threads which differ in that bit hold copies of the same elements.
//!
//! A [`Layout`] is the third of these, together with the index bits that count through a thread's
//! registers. The accumulator of a 16 x 8 `mma.sync` has the thread columns `[2, 4, 8, 16, 32]` and
//! the register bits `1 | 64`. So lane 5 holds the indices `2 ^ 8 = 10`, 11, 74 and 75.
//!
//! Questions about layouts then become questions about bits. An access is a vector if the lowest
//! address bits are register bits. A reduction needs a shuffle for each bit of its axis that
//! belongs to a lane, and shared memory only if one belongs to a warp.

/// The bits of a thread's number that give its lane.
pub const LANE_BITS: usize = 5;
/// The bits of a thread's number in the largest block.
pub const THREAD_BITS: usize = 10;

/// The lowest `count` bits.
pub const fn low_bits(count: u32) -> u32 {
    ((1u64 << count) - 1) as u32
}

/// Each set bit of `mask` alone, from the lowest.
pub fn each_bit(mask: u32) -> impl DoubleEndedIterator<Item = u32> + Clone {
    (0..u32::BITS - mask.leading_zeros()).map(|place| 1 << place).filter(move |bit| mask & bit != 0)
}

/// The OR of `masks`.
pub fn union(masks: impl IntoIterator<Item = u32>) -> u32 {
    masks.into_iter().fold(0, |all, mask| all | mask)
}

/// Every combination of the bits of `mask`, in rising order.
pub fn subsets(mask: u32) -> impl Iterator<Item = u32> + Clone {
    std::iter::successors(Some(0), move |&at: &u32| {
        Some(at.wrapping_sub(mask) & mask).filter(|next| *next != 0)
    })
}

/// Every combination of `bits`, with the first changing fastest.
pub fn spanned(bits: &[u32]) -> impl Iterator<Item = u32> + Clone {
    (0..1usize << bits.len()).map(move |chosen| {
        union((0..).zip(bits).map(|(place, bit)| bit * (chosen as u32 >> place & 1)))
    })
}

/// The bits of `value` that `mask` picks, moved down to close the gaps.
pub fn compress(value: u32, mask: u32) -> u32 {
    let (mut rest, mut out) = (value & mask, 0);
    while rest != 0 {
        let below = (rest & rest.wrapping_neg()) - 1;
        out |= 1 << (mask & below).count_ones();
        rest &= rest - 1;
    }
    out
}

/// A linear map over bits, given by the output for each input bit alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear(pub Vec<u32>);

impl FromIterator<u32> for Linear {
    fn from_iter<I: IntoIterator<Item = u32>>(columns: I) -> Linear {
        Linear(columns.into_iter().collect())
    }
}

impl Linear {
    /// The map that keeps the bits of `mask` out of `bits`, and closes the gaps.
    pub fn keeping(mask: u32, bits: u32) -> Linear {
        (0..bits).map(|place| compress(1 << place, mask)).collect()
    }

    pub fn apply(&self, input: u32) -> u32 {
        let (mut rest, mut output) = (input, 0);
        while rest != 0 {
            output ^= self.0.get(rest.trailing_zeros() as usize).unwrap_or(&0);
            rest &= rest - 1;
        }
        output
    }

    /// This map, and then `next`.
    pub fn then(&self, next: &Linear) -> Linear {
        self.0.iter().map(|column| next.apply(*column)).collect()
    }

    /// The input bit whose column is `column`.
    pub fn source_of(&self, column: u32) -> Option<u32> {
        self.0.iter().position(|own| *own == column).map(|place| 1 << place)
    }

    /// The input bits that make no difference.
    pub fn ignored(&self) -> u32 {
        union((0..).zip(&self.0).map(|(place, column)| u32::from(*column == 0) << place))
    }

    /// The inverse of a map that only reorders bits. It sends bits that are never output to zero.
    pub fn inverse(&self, bits: u32) -> Linear {
        (0..bits).map(|place| self.source_of(1 << place).unwrap_or(0)).collect()
    }
}

/// How a tile's elements are dealt to the threads' registers.
///
/// Each index bit belongs to one thread bit or to the registers. In the middle of a reduction or
/// an extraction some belong to neither, and count as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// For each bit of a thread's number, the index bit that it sets, or zero.
    pub threads: [u32; THREAD_BITS],
    /// The index bits that count through a thread's registers.
    pub registers: u32,
}

impl Layout {
    /// The layout of a tile of `bits` with these thread columns. The other bits are registers.
    pub fn new(bits: u32, columns: impl IntoIterator<Item = u32>) -> Layout {
        let mut threads = [0; THREAD_BITS];
        threads.iter_mut().zip(columns).for_each(|(own, column)| *own = column);
        Layout { threads, registers: low_bits(bits) & !union(threads) }
    }

    /// The layout in which every thread holds the whole tile.
    pub fn private(bits: u32) -> Layout {
        Layout::new(bits, [])
    }

    /// Deals the index bits in `order`: `vector` of them to registers, then five to the lanes. The
    /// warps take those of `wanted` that are left, and otherwise the last.
    pub fn blocked(order: &[u32], vector: usize, warp_bits: usize, wanted: &[u32]) -> Layout {
        let rest = &order[vector.min(order.len())..];
        let (lanes, rest) = rest.split_at(rest.len().min(LANE_BITS));
        let is_free = |bit: &u32| rest.contains(bit);
        let warps = match wanted.len() == warp_bits && wanted.iter().all(is_free) {
            true => wanted,
            false => &rest[rest.len().saturating_sub(warp_bits)..],
        };
        let lanes = lanes.iter().copied().chain(std::iter::repeat(0)).take(LANE_BITS);
        Layout::new(order.len() as u32, lanes.chain(warps.iter().copied()))
    }

    pub fn lanes(&self) -> &[u32] {
        &self.threads[..LANE_BITS]
    }

    pub fn warps(&self) -> &[u32] {
        &self.threads[LANE_BITS..]
    }

    /// The index bits that it deals.
    pub fn bits(&self) -> u32 {
        self.registers | union(self.threads)
    }

    /// How many elements a thread holds.
    pub fn len(&self) -> usize {
        1 << self.registers.count_ones()
    }

    /// The indices of thread 0's elements, in the order of its registers.
    pub fn indices(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        subsets(self.registers)
    }

    /// The register that holds thread 0's element `index`.
    pub fn register(&self, index: u32) -> usize {
        compress(index, self.registers) as usize
    }

    /// The thread bit that sets the index bit `bit`.
    pub fn thread_of(&self, bit: u32) -> Option<usize> {
        self.threads.iter().position(|column| *column == bit)
    }

    /// The bits of a thread's number in which holders of the same elements differ.
    pub fn copies(&self, thread_bits: usize) -> u32 {
        union((0..thread_bits).map(|place| u32::from(self.threads[place] == 0) << place))
    }

    /// The same shares, with each index bit renamed or dropped by `map`.
    pub fn through(&self, map: &Linear) -> Layout {
        Layout {
            threads: self.threads.map(|column| map.apply(column)),
            registers: union(each_bit(self.registers).map(|bit| map.apply(bit))),
        }
    }

    /// The layout of a reduction's results along `axis`, before the axis is taken out of the index.
    /// Warps that would all hold many of the same results divide them up.
    pub fn reduced(&self, axis: u32) -> Layout {
        let mut layout = self.without(axis);
        let is_large = layout.len() >= 16;
        for place in (LANE_BITS..THREAD_BITS).filter(|place| self.threads[*place] & axis != 0) {
            if is_large && layout.len() > 4 {
                layout.threads[place] = 1 << layout.registers.ilog2();
                layout.registers &= !layout.threads[place];
            }
        }
        layout
    }

    /// The same shares, with the index bits of `mask` dropped.
    pub fn without(&self, mask: u32) -> Layout {
        Layout { threads: self.threads.map(|bit| bit & !mask), registers: self.registers & !mask }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_opening_examples_hold() {
        let transpose = Linear(vec![4, 1, 2]);
        assert_eq!(
            (0..8).map(|at| transpose.apply(at)).collect::<Vec<_>>(),
            [0, 4, 1, 5, 2, 6, 3, 7]
        );
        assert_eq!(transpose.then(&transpose.inverse(3)), Linear(vec![1, 2, 4]));

        let accumulator = Layout::new(7, [2, 4, 8, 16, 32]);
        let first = Linear(accumulator.threads.into()).apply(5);
        assert_eq!(
            accumulator.indices().map(|at| first ^ at).collect::<Vec<_>>(),
            [10, 11, 74, 75]
        );
        assert_eq!(accumulator.register(65), 3);
    }

    #[test]
    fn a_small_tile_is_copied_among_the_spare_threads() {
        let layout = Layout::blocked(&[1, 2, 4], 1, 2, &[]);
        assert_eq!((layout.len(), layout.copies(7)), (2, 0b111_1100));
    }
}
