//! The two operands of a product on Hopper: their way through shared memory, and their `wgmma`s.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::prelude::*;
use warptile::thread::wgmma::{self, Descriptor};
use warptile::thread::*;
use warptile::{Boxes, Result};

use crate::hopper::*;
use crate::views::{ending_in, last};

/// The elements along K of one stage, and of one `wgmma`.
pub const fn depths<T: Element>() -> [usize; 2] {
    [ROW_BYTES / T::TYPE.bytes(), 32 / T::TYPE.bytes()]
}

pub fn is_transposed<T: Element>(operand: &Tensor<T>) -> bool {
    last(operand.strides()) != [1]
}

/// The shape of a box of one matrix in `tensor`, which may be a batch of them.
pub fn in_one_matrix<T: Element>(tensor: &Tensor<T>, shape: [usize; 2]) -> Vec<usize> {
    ending_in(&vec![1; tensor.shape().len()], shape)
}

/// The boxes of a block's share of an operand's tile, which has `extent` rows.
pub fn boxes<T: Element>(operand: &Tensor<T>, extent: usize, sharers: usize) -> Result<Boxes<T>> {
    let [depth, _] = depths::<T>();
    let boxes = match is_transposed(operand) {
        true => operand.transpose()?.boxes(in_one_matrix(operand, [depth / sharers, depth])),
        false => operand.boxes(in_one_matrix(operand, [extent / sharers, depth])),
    };
    Ok(boxes.swizzle(SWIZZLE))
}

/// Whether the kernels can read an operand whose last axis is K.
pub fn can_read<T: Element>(operand: &Tensor<T>) -> Result<bool> {
    let has_layout = T::TYPE.bits() == 16 || !is_transposed(operand);
    Ok(has_layout && fits_i32(operand.shape()) && boxes(operand, GROUP_ROWS, 1)?.is_possible())
}

/// What a stage of the pipeline holds. Each pair is for the left operand and then for the right.
#[derive(Clone, Copy, Debug, Staged)]
pub struct Stage {
    /// A block's part of the product.
    pub tile: [usize; 2],
    /// How many blocks of the cluster want the same tile of the operand.
    pub sharers: [usize; 2],
    /// Whether the operand is contiguous along M or N, and not along K.
    pub is_transposed: [bool; 2],
    /// Whether the operand is read only once, so that the L2 cache need not keep it.
    pub is_streamed: [bool; 2],
    /// Whether its products are summed from zero and then added in `f32`, as FP8 needs.
    pub promotes: bool,
    /// How many stages there are.
    pub count: usize,
}

impl Stage {
    /// How many `wgmma`s' rows each warpgroup has. Four warpgroups would have too few registers.
    pub fn slabs(&self) -> usize {
        self.tile[0].div_ceil(3 * GROUP_ROWS)
    }

    pub fn consumers(&self) -> usize {
        self.tile[0] / GROUP_ROWS / self.slabs()
    }

    /// The blocks of a cluster along M and N. Those along one axis share the other axis's operand.
    pub fn cluster(&self) -> [usize; 2] {
        [self.sharers[1], self.sharers[0]]
    }

    pub fn blocks(&self) -> usize {
        self.sharers[0] * self.sharers[1]
    }

    /// How many tiles along each axis cover a product of `size`, in whole clusters.
    pub fn tiles(&self, size: [usize; 2]) -> [usize; 2] {
        [0, 1]
            .map(|axis| size[axis].div_ceil(self.tile[axis]).next_multiple_of(self.cluster()[axis]))
    }

    /// The bytes of one stage.
    pub fn size(&self) -> usize {
        (self.tile[0] + self.tile[1]) * ROW_BYTES
    }

    /// The bytes of all of them.
    pub fn bytes(&self) -> usize {
        self.count * self.size()
    }

    /// The columns whose partial sums are taken at one time: all, if the registers allow.
    pub fn promoted_columns(&self) -> usize {
        if self.tile[1] <= 192 { self.tile[1] } else { self.tile[1] / 2 }
    }
}

/// A tile's matrix, for an operand that is a batch, and its first row of each operand.
pub type Place = (Scalar<i32>, [Scalar<i32>; 2]);

/// The operands' buffers in the pipeline.
pub struct Operands<'a, T> {
    maps: [&'a TensorMap<T>; 2],
    buffers: [Ptr<T, Shared>; 2],
    stage: Stage,
    ranks: [usize; 2],
}

impl<'a, T: MmaInto<f32>> Operands<'a, T> {
    /// `memory` has [`Stage::bytes`], and is aligned for the swizzle.
    pub fn new(
        memory: Ptr<u8, Shared>,
        maps: [&'a TensorMap<T>; 2],
        stage: Stage,
        ranks: [usize; 2],
    ) -> Self {
        let starts = [0, stage.count * stage.tile[0] * ROW_BYTES];
        Operands { maps, buffers: starts.map(|start| memory.offset(start).cast()), stage, ranks }
    }

    /// The stages along all of K.
    pub fn steps(&self) -> Scalar<u32> {
        let axis = self.ranks[0] - 1 - usize::from(self.stage.is_transposed[0]);
        self.maps[0].size(axis).cast::<u32>().div_ceil(depths::<T>()[0] as u32)
    }

    fn start_of(&self, side: usize, at: Cursor) -> Scalar<u32> {
        at.stage * (self.stage.tile[side] * depths::<T>()[0]) as u32
    }

    /// Claims the stage, and loads both operands as [`load_side`](Self::load_side) does.
    ///
    /// # Safety
    /// As for [`Pipeline::claim`]. An operand's sharers are the cluster's first axis.
    pub unsafe fn load(&self, pipeline: &Pipeline, at: Cursor, place: Place, k: Scalar<u32>) {
        let barrier = pipeline.claim(at, self.stage.size());
        (0..2).for_each(|side| self.load_side(side, (barrier, at), place, k));
    }

    /// Loads this block's share of one operand's tile, from `k` on.
    ///
    /// # Safety
    /// The stage has been claimed with `barrier`, and this side of it has not been loaded.
    pub unsafe fn load_side(
        &self,
        side: usize,
        (barrier, at): (Mbarrier, Cursor),
        (matrix, corner): Place,
        k: Scalar<u32>,
    ) {
        let once = self.stage.is_streamed[side].then(|| self.maps[side].evict_first());
        let (map, sharers) = (once.as_ref().unwrap_or(self.maps[side]), self.stage.sharers[side]);
        let ([depth, _], first, k) = (depths::<T>(), first_sharer(sharers), k.cast::<i32>());
        let nth = if sharers > 1 { (cluster_rank_u32() - first).cast() } else { scalar(0) };
        let share = nth * (map.elements() / depth) as i32;
        let to = self.buffers[side].offset(self.start_of(side, at)).offset(share * depth as i32);
        let copy = |to, [row, column]: [Scalar<i32>; 2]| {
            let corner = &[matrix, row, column][3 - self.ranks[side]..];
            match sharers {
                1 => map.load(to, corner, barrier),
                _ => {
                    map.load_multicast(to, corner, barrier, scalar((1u32 << sharers) - 1) << first)
                }
            }
        };
        // Sums past the edge are dropped, and TMA is much slower to pad a box than to load one. So a box
        // that lies wholly past the edge takes the last real rows.
        let is_transposed = self.stage.is_transposed[side];
        let size = map.size(self.ranks[side] - 2 + usize::from(is_transposed));
        let last =
            (size - (if is_transposed { depth } else { map.elements() / depth }) as i32).max(0);
        let within = |row: Scalar<i32>| row.lt(size).select(row, last);
        if !is_transposed {
            return copy(to, [within(corner[side] + share), k]);
        }
        for first in (0..self.stage.tile[side]).step_by(depth) {
            copy(to.offset(first * depth), [k + share, within(corner[side] + first as i32)]);
        }
    }

    /// Waits for the stage, and multiplies the rows of that `warp`'s warpgroup. If the stage promotes,
    /// that is over, and the stage released, on return. Otherwise the products are one group in flight.
    ///
    /// # Safety
    /// As for [`wgmma::mma`] and [`Pipeline::wait_full`].
    pub unsafe fn multiply(
        &self,
        acc: &mut [Scalar<f32>],
        (pipeline, at): (&Pipeline, Cursor),
        warp: Scalar<u32>,
        accumulates: Scalar<bool>,
    ) {
        let [depth, _] = depths::<T>();
        let top = warp / 4 * (self.stage.slabs() * GROUP_ROWS * depth) as u32;
        let starts = [self.buffers[0].offset(top), self.buffers[1]];
        let [left, right] = [0, 1].map(|side| {
            let first = match self.stage.is_transposed[side] {
                true => Descriptor::mn_major(starts[side], SWIZZLE, depth * depth),
                false => Descriptor::k_major(starts[side], SWIZZLE),
            };
            first.offset(self.start_of(side, at))
        });
        pipeline.wait_full(at);
        if !self.stage.promotes {
            return self.start(acc, [left, right], accumulates);
        }
        // The tensor cores keep only 14 bits of a sum of FP8. They stay busy, since one warpgroup
        // multiplies while the other adds.
        let columns = self.stage.promoted_columns();
        for (first, acc) in (0..).step_by(columns).zip(acc.chunks_mut(columns / 2)) {
            let mut partial = undefined(acc.len());
            self.start(&mut partial, [left, right.offset(first * depth)], scalar(false));
            wgmma::wait(0);
            if first + columns == self.stage.tile[1] {
                pipeline.release(at);
            }
            acc.iter_mut().zip(partial).for_each(|(sum, part)| *sum += part);
        }
    }

    /// Starts the products of one stage, as one group.
    ///
    /// # Safety
    /// As for [`wgmma::mma`], with the stage loaded.
    unsafe fn start(
        &self,
        acc: &mut [Scalar<f32>],
        matrices: [Descriptor<T>; 2],
        accumulates: Scalar<bool>,
    ) {
        let [depth, slice] = depths::<T>();
        wgmma::fence();
        for k in (0..depth).step_by(slice) {
            let along = self.stage.is_transposed.map(|it| if it { k * depth } else { k });
            let [left, right] = [0, 1].map(|side| matrices[side].offset(along[side]));
            for (slab, acc) in acc.chunks_mut(self.stage.tile[1] / 2).enumerate() {
                let left = left.offset(slab * GROUP_ROWS * depth);
                wgmma::mma(acc, left, right, if k == 0 { accumulates } else { scalar(true) });
            }
        }
        wgmma::commit();
    }
}
