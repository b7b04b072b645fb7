//! Adding up a tile whose sum along K was shared among the blocks along a cluster's second axis.
//!
//! Each block leaves its partial sums in its own shared memory. Then each adds up a part of the tile
//! from all of them, in a fixed order, and stores that part.

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::*;

use super::cluster_sync;
use crate::numbers::words;
use crate::row_partition::at;
use crate::views::{ending_in, has_vector_rows, last};

/// The neighbours along a row that a thread adds up at one time.
const RUN: usize = 4;
/// The most loads of runs that a thread starts before it stores any, so that their waits overlap.
const LOADS: usize = 12;

/// How a block's partial sums lie in shared memory, and how the output takes them.
#[derive(Clone, Copy, Debug, Staged)]
pub struct Partials {
    /// The tile's rows and columns in the output. The columns are a multiple of 8.
    tile: [usize; 2],
    /// How many partial sums of the tile each block has.
    slices: usize,
    /// Whether each run of the output is whole, contiguous and aligned.
    has_vectors: bool,
}

#[device]
impl Partials {
    pub fn new<U: Element>(output: &Tensor<U>, tile: [usize; 2], slices: usize) -> Partials {
        let [columns] = last(output.shape());
        let has_vectors = matches!(U::TYPE.bits(), 16 | 32)
            && U::TYPE.is_float()
            && columns.is_multiple_of(RUN)
            && has_vector_rows(output);
        Partials { tile, slices, has_vectors }
    }

    /// The padding spreads a column over the banks.
    fn pitch(self) -> usize {
        self.tile[1] + RUN
    }

    pub fn bytes(self) -> usize {
        self.slices * self.tile[0] * self.pitch() * size_of::<f32>()
    }

    /// Where the sum for that row and column lies, if the block's first lies at `slots`.
    pub fn place(
        self,
        slots: Ptr<f32, Shared>,
        slice: Scalar<i32>,
        [row, column]: [Scalar<i32>; 2],
    ) -> Ptr<f32, Shared> {
        slots.offset((slice * self.tile[0] as i32 + row) * self.pitch() as i32 + column)
    }

    /// Stores the tile that starts at `origin`. `finish` is given each sum with its index.
    ///
    /// # Safety
    /// Every thread of the cluster must reach it, and each block has written all its slots. `output` is
    /// as [`new`](Self::new) saw it, and nothing else touches the tile.
    pub unsafe fn add_up<U: Element>(
        self,
        slots: Ptr<f32, Shared>,
        (output, origin): (&Memory<U>, &[Scalar<i32>]),
        finish: impl Fn(Scalar<f32>, &[Scalar<i32>]) -> Scalar<f32> + Sync,
    ) {
        let ([tiles, blocks, _], threads, rank) = (cluster_shape(), block_shape()[0], origin.len());
        let ([top, left], across) = (last(origin), (self.tile[1] / RUN) as u32);
        let rows = (output.size(rank - 2) - top).max(0).min(self.tile[0] as i32) as u32;
        let mut run = thread_id_u32();
        if blocks > 1 {
            run = (warp_id_u32() * blocks as u32 + cluster_rank_u32() / tiles as u32) * 32
                + lane_id_u32();
            sync_cluster();
        } else {
            sync_block();
        }
        let (stride, parts) = ((blocks * threads) as u32, blocks * self.slices);
        let most = (self.tile[0] * across as usize).div_ceil(blocks * threads);
        let load = |run: Scalar<u32>| {
            let run = run.min(self.tile[0] as u32 * across - 1);
            let [row, column] = [run / across, run % across * RUN as u32].map(|it| it as i32);
            let parts = (0..parts).map(|part| {
                let own = self.place(slots, scalar((part / blocks) as i32), [row, column]);
                let block = cluster_rank_u32() % tiles as u32 + (part % blocks * tiles) as u32;
                match blocks {
                    1 => own.load_vector(),
                    _ => ptx!("ld.shared::cluster.v4.f32", own.in_block(block)),
                }
            });
            let add = |a: [Scalar<f32>; RUN], b: [_; RUN]| std::array::from_fn(|n| a[n] + b[n]);
            ([row, column], parts.reduce(add).expect("a block has a slice"))
        };
        let at_once = (LOADS / parts).clamp(1, most.min(4)) as u32;
        while run < rows * across {
            let loaded = Vec::from_iter((0..at_once).map(|nth| load(run + nth * stride)));
            for ([row, column], sums) in loaded {
                let index = |nth: usize| ending_in(origin, [top + row, left + column + nth as i32]);
                let room = output.size(rank - 1) - left - column;
                if (room > 0) & (run < rows * across) {
                    let values: [_; RUN] =
                        std::array::from_fn(|nth| finish(sums[nth], &index(nth)));
                    if self.has_vectors {
                        let (to, words) =
                            (at(output, &index(0)).cast::<u32>(), words::<U>(&values));
                        match words[..] {
                            [a, b] => to.store_vector([a, b]),
                            _ => to.store_vector([0, 1, 2, 3].map(|nth| words[nth])),
                        }
                    } else {
                        for (nth, value) in values.into_iter().enumerate() {
                            if room > nth as i32 {
                                at(output, &index(nth)).store(value.cast::<U>());
                            }
                        }
                    }
                }
                run += stride;
            }
        }
        // The other blocks may still be reading this one's slots, or signalling its barriers.
        if tiles * blocks > 1 {
            cluster_sync();
        }
    }
}
