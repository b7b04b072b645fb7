//! Sorting along an axis: with a bitonic network, or for the first few elements, by selection.

use warptile_tile_ir::check_tile_shape;

use super::Tile;
use super::reorder::Line;
use crate::range::range;
use crate::stage::{at_caller, attempt, refused};
use crate::{Int, KernelError, Number};

/// The most elements that are selected one by one. For more, the network does less work.
const MOST_SELECTED: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Ascending,
    Descending,
}

/// Unsigned integers that compare as the elements do, each with its first place if that is wanted.
struct Network<K> {
    line: Line,
    keys: Tile<K>,
    places: Option<Tile<i32>>,
}

impl<K: Int> Network<K> {
    /// Leaves the `count` least keys, in order.
    fn keep_least(&mut self, count: usize) {
        if let Some(places) =
            self.places.filter(|_| count <= MOST_SELECTED.min(self.line.len() / 4))
        {
            return self.select(places, count);
        }
        (1..=count.ilog2()).for_each(|bits| self.merge(bits));
        while self.line.len() > count {
            self.halve(count.ilog2());
            self.merge(count.ilog2());
        }
    }

    /// Takes the least key out in each pass of a loop. What is taken sorts after all that is left.
    fn select(&mut self, places: Tile<i32>, count: usize) {
        let (axis, beyond, greatest) =
            (self.line.axis, self.line.len() as i32, K::from_raw(K::TYPE.mask()));
        self.line.shape[axis] = count;
        let (slots, shape) = (self.line.places(), &self.line.shape);
        let start = (self.keys, places, Tile::zeros(shape), Tile::zeros(shape));
        let (_, _, keys, places) = range(0, count as i32, false).fold(start, |state, rank| {
            let (keys, places, found_keys, found_places) = state;
            let key = keys.reduce_min(axis);
            let place = keys.eq(key).select(places, beyond).reduce_min(axis);
            let (is_taken, is_slot) = (places.eq(place), slots.eq(rank));
            (
                is_taken.select(greatest, keys),
                is_taken.select(beyond, places),
                is_slot.select(key, found_keys),
                is_slot.select(place, found_places),
            )
        });
        (self.keys, self.places) = (keys, Some(places));
    }

    /// Orders each pair whose indices differ in `bit`. The pair descends where `run` has a bit of them.
    fn exchange(&mut self, bit: u32, run: i32) {
        let index = self.line.places();
        let wants_less = (index & 1 << bit).eq(0).eq((index & run).eq(0));
        let keys = self.line.partners(self.keys, bit);
        let places = self.places.map(|own| (own, self.line.partners(own, bit)));
        let is_less = match places {
            Some((own, other)) => self.keys.lt(keys) | self.keys.eq(keys) & own.lt(other),
            None => self.keys.lt(keys),
        };
        let stays = is_less.eq(wants_less);
        self.keys = stays.select(self.keys, keys);
        self.places = places.map(|(own, other)| stays.select(own, other));
    }

    /// Sorts each bitonic run of `1 << bits` elements, ascending and descending in turn.
    fn merge(&mut self, bits: u32) {
        (0..bits).rev().for_each(|bit| self.exchange(bit, 1 << bits));
    }

    /// Keeps the lesser half of each two sorted runs of `1 << bits` elements, which is bitonic.
    fn halve(&mut self, bits: u32) {
        fn lower<T: Int>(tile: Tile<T>, [outer, _, inner]: [usize; 3], line: &Line) -> Tile<T> {
            tile.reshape([outer, 2, inner]).extract([outer, 1, inner], [0; 3]).reshape(&line.shape)
        }
        self.exchange(bits, 0);
        let split = self.line.split_at(bits);
        self.line.shape[self.line.axis] /= 2;
        self.keys = lower(self.keys, split, &self.line);
        self.places = self.places.map(|places| lower(places, split, &self.line));
    }
}

/// The first `count` elements in `order`, with their places if those are wanted.
fn least<T: Number, K: Int>(
    tile: Tile<T>,
    line: Line,
    (order, count, has_places): (Order, usize, bool),
) -> (Tile<T>, Option<Tile<i32>>) {
    let is_narrow = K::TYPE.bits() == 32;
    let [top, all] =
        [!(K::TYPE.mask() >> 1), u64::MAX].map(|bits| K::from_raw(bits & K::TYPE.mask()));
    let bias = if T::SIGNED { top } else { K::default() };
    let reversed = |keys: Tile<K>| if order == Order::Descending { !keys } else { keys };
    let keys = if T::TYPE.is_float() {
        let bits: Tile<K> = if is_narrow { tile.cast::<f32>().bitcast() } else { tile.bitcast() };
        tile.ne(tile).select(all, bits.ge(top).select(!bits, bits | top))
    } else {
        tile.cast::<K>() ^ bias
    };

    let places = has_places.then(|| line.places().broadcast(&line.shape));
    let mut network = Network { line, keys: reversed(keys), places };
    network.keep_least(count);

    let keys = reversed(network.keys);
    if !T::TYPE.is_float() {
        return ((keys ^ bias).cast(), network.places);
    }
    let bits = keys.ge(top).select(keys ^ top, !keys);
    (if is_narrow { bits.bitcast::<f32>().cast() } else { bits.bitcast() }, network.places)
}

impl<T: Number> Tile<T> {
    /// The elements in ascending order along `axis`. NaN is greater than any number, and `-0.0` is
    /// less than `0.0`.
    #[track_caller]
    pub fn sort(self, axis: usize) -> Self {
        self.sorted(axis, Order::Ascending, None, false).0
    }

    /// Like [`sort`](Self::sort), from the greatest.
    #[track_caller]
    pub fn sort_descending(self, axis: usize) -> Self {
        self.sorted(axis, Order::Descending, None, false).0
    }

    /// Where each element of [`sort`](Self::sort) came from. Equal elements keep their order.
    #[track_caller]
    pub fn argsort(self, axis: usize) -> Tile<i32> {
        self.sorted(axis, Order::Ascending, None, true).1
    }

    /// The same for [`sort_descending`](Self::sort_descending).
    #[track_caller]
    pub fn argsort_descending(self, axis: usize) -> Tile<i32> {
        self.sorted(axis, Order::Descending, None, true).1
    }

    /// The `k` greatest elements along `axis`, in descending order, and where they came from. `k` is
    /// a power of two. Of equal elements the earliest comes first, and NaN is the greatest.
    #[track_caller]
    #[doc(alias = "topk")]
    pub fn top_k(self, axis: usize, k: usize) -> (Self, Tile<i32>) {
        self.sorted(axis, Order::Descending, Some(k), true)
    }

    #[track_caller]
    fn sorted(
        self,
        axis: usize,
        order: Order,
        count: Option<usize>,
        has_places: bool,
    ) -> (Self, Tile<i32>) {
        let (values, places) = at_caller(|| {
            let line = Line::of(self, axis)?;
            let (count, size) = (count.unwrap_or(line.len()), line.len());
            attempt(|_| match check_tile_shape(&[count]).is_ok() && count <= size {
                true => Ok(()),
                false => Err(KernelError::TopK { k: count, size }.into()),
            })?;
            Some(match T::TYPE.bits() {
                64 => least::<T, u64>(self, line, (order, count, has_places)),
                _ => least::<T, u32>(self, line, (order, count, has_places)),
            })
        })
        .unzip();
        (values.unwrap_or(Tile::new(refused())), places.flatten().unwrap_or(Tile::new(refused())))
    }
}
