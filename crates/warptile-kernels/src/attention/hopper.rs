//! The Hopper version: persistent blocks, in each of which one thread loads for two warpgroups.
//!
//! The tensor cores are kept busy in two ways. A warpgroup works out one step's softmax while its
//! product for the step before runs, and the two warpgroups take turns to start their products.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in a kernel, each contract covers a whole body")]

use warptile::Launch;
use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::thread::wgmma::{self, Descriptor};
use warptile::thread::*;

use super::softmax::Softmax;
use crate::hopper::*;
use crate::numbers::words;
use crate::row_partition;

const CONSUMERS: usize = 2;
const QUERIES: usize = CONSUMERS * GROUP_ROWS;

/// The keys of one step, and how many steps' keys and values are held.
const KEYS: usize = 128;
const STAGES: usize = 2;

/// The elements of a box's row, and those along K of one `wgmma`.
const WIDTH: usize = ROW_BYTES / 2;
const SLICE: usize = 16;

/// What the kernel is specialised on.
#[derive(Clone, Copy, Staged)]
struct Plan {
    /// Rounded up to a whole [`SLICE`]. Tensor maps pad the loads and clip the stores.
    head_size: usize,
    is_causal: bool,
    /// Whether each block takes a short tile of queries with a long one, to even out causal work.
    /// Causal tiles are otherwise dealt longest first, back and forth over the blocks.
    is_paired: bool,
    /// The blocks of a cluster, which take neighbouring queries and share the loads of keys.
    blocks: usize,
}

/// The launch, if this version can do it. `scale` includes the factor log2(e).
pub fn launch<T: Half>(
    (out, lse): (&mut Tensor<T>, Option<&mut Tensor<f32>>),
    [q, k, v]: [&Tensor<T>; 3],
    scale: f32,
    is_causal: bool,
    multiprocessors: usize,
) -> Option<Launch> {
    let [batch, heads, queries, head_size] = q.shape().try_into().ok()?;
    let tiles = queries.div_ceil(QUERIES);
    // Pairs keep a head's keys in the L2 cache, but too few of them leave multiprocessors idle.
    let pairs = batch * heads * tiles.div_ceil(2);
    let is_even = pairs * 100 >= pairs.next_multiple_of(multiprocessors) * 92;
    let is_paired = is_causal
        && (is_even || pairs > 2 * multiprocessors && 2 * batch * heads > multiprocessors);
    let blocks = if is_causal || tiles % 2 == 1 { 1 } else { 2 };
    let plan = Plan { head_size: head_size.next_multiple_of(SLICE), is_causal, is_paired, blocks };
    let items = batch * heads * tiles.div_ceil(blocks << usize::from(is_paired));
    if head_size > 2 * WIDTH || !fits_i32(&[items, queries, k.shape()[2]]) {
        return None;
    }
    let [q, k, v] = [(q, QUERIES), (k, KEYS / blocks), (v, KEYS / blocks)]
        .map(|(tensor, rows)| tensor.boxes([1, 1, rows, WIDTH]).swizzle(SWIZZLE));
    let out = out.boxes_mut([1, 1, WARP_ROWS, WIDTH]).swizzle(SWIZZLE);
    if ![&out, &q, &k, &v].iter().all(|boxes| boxes.is_possible()) {
        return None;
    }
    // SAFETY: The shapes agree, the boxes and the launch follow the plan, and the launch checks `out`.
    let launch = unsafe { attention(out, lse, [q, k, v], scale, plan) }.exclusive_outputs();
    Some(launch.cluster(blocks as u32).grid([
        (items.min(multiprocessors / blocks) * blocks) as u32,
        1,
        1,
    ]))
}

/// Queries, keys or values: a pipeline of tiles, each of which is a box for every [`WIDTH`] columns.
struct Stream<'a, T> {
    map: &'a TensorMap<T>,
    pipeline: Pipeline,
    buffers: Ptr<T, Shared>,
    shape: [usize; 2],
    blocks: usize,
    /// Then a proxy fence must come before a buffer is filled again. It is the producer's, since a fence
    /// would make a consumer wait for its stores.
    is_read_by_threads: bool,
}

impl<'a, T: Half> Stream<'a, T> {
    /// # Safety
    /// As for [`Pipeline::new`].
    unsafe fn new(
        map: &'a TensorMap<T>,
        shape: [usize; 2],
        [stages, readers, blocks]: [usize; 3],
    ) -> Self {
        let buffers = dynamic_shared(stages * shape[0] * shape[1], 1024);
        let pipeline = Pipeline::new(stages, readers, blocks);
        Stream { map, pipeline, buffers, shape, blocks, is_read_by_threads: false }
    }

    fn elements(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// How far column `column` lies from the start of its row.
    fn across(&self, column: usize) -> usize {
        column / WIDTH * self.shape[0] * WIDTH + column % WIDTH
    }

    fn stage(&self, at: Cursor) -> Scalar<u32> {
        at.stage * self.elements() as u32
    }

    /// Loads this block's share of the tile that starts at `row`, and moves on.
    ///
    /// # Safety
    /// As for [`Pipeline::claim`]. The blocks of the cluster all load the same tiles.
    unsafe fn load(&self, at: &mut Cursor, [batch, head, row]: [Scalar<i32>; 3]) {
        let barrier = self.pipeline.claim(*at, 2 * self.elements());
        if self.is_read_by_threads {
            tma::fence_shared();
        }
        let share = if self.blocks > 1 {
            cluster_rank() * (self.shape[0] / self.blocks) as i32
        } else {
            scalar(0)
        };
        for column in (0..self.shape[1]).step_by(WIDTH) {
            let to = self
                .buffers
                .offset(self.stage(*at))
                .offset(share * WIDTH as i32)
                .offset(self.across(column));
            let corner = (batch, head, row + share, column);
            match self.blocks {
                1 => self.map.load(to, corner, barrier),
                blocks => self.map.load_multicast(to, corner, barrier, (1 << blocks) - 1),
            }
        }
        *at = self.pipeline.next(*at);
    }

    /// # Safety
    /// As for [`Pipeline::release`].
    unsafe fn release(&self, at: &mut Cursor) {
        self.pipeline.release(*at);
        *at = self.pipeline.next(*at);
    }
}

/// A tile of queries.
#[derive(Clone, Copy)]
struct Item {
    batch: Scalar<i32>,
    head: Scalar<i32>,
    first_row: Scalar<i32>,
    /// The keys that its first query sees. Each later one of a causal tile sees one more.
    reach: Scalar<i32>,
    /// Its steps, at least one, which go from the last keys to the first.
    steps: Scalar<i32>,
}

/// Calls `each` on this block's tiles, in order.
#[device]
fn for_items<T: Half, S: Staged>(
    [q, k]: [&TensorMap<T>; 2],
    plan: Plan,
    state: &mut S,
    each: impl Fn(&mut S, Item) + Sync,
) {
    let (heads, tiles) = (q.size(1) as u32, (q.size(2) as u32).div_ceil(QUERIES as u32));
    let in_head = tiles.div_ceil((plan.blocks << usize::from(plan.is_paired)) as u32);
    let (planes, blocks) = (q.size(0) as u32 * heads, cluster_count()[0] as u32);
    let is_dealt = plan.is_causal && !plan.is_paired;
    let mut index = cluster_id_u32()[0];
    let mut stride = if is_dealt { 2 * (blocks - index) - 1 } else { blocks };
    while index < planes * in_head {
        let [plane, nth] = if is_dealt {
            [index % planes, index / planes]
        } else {
            [index / in_head, index % in_head]
        };
        let (short, batch) = (nth * plan.blocks as u32 + cluster_rank_u32(), plane / heads);
        let long = tiles - 1 - short;
        for turn in
            (0..if plan.is_paired { 1 + (short != long) as u32 } else { scalar(1) }).no_unroll()
        {
            let first_row = (if turn == 0 { long } else { short } * QUERIES as u32) as i32;
            let reach =
                if plan.is_causal { k.size(2) - q.size(2) + first_row + 1 } else { k.size(2) };
            let seen = (reach + (QUERIES as i32 - 1)).min(k.size(2)).max(1);
            let steps = (seen as u32).div_ceil(KEYS as u32) as i32;
            each(
                state,
                Item {
                    batch: batch as i32,
                    head: (plane - batch * heads) as i32,
                    first_row,
                    reach,
                    steps,
                },
            );
        }
        index += stride;
        if is_dealt {
            stride = 2 * blocks - stride;
        }
    }
}

/// What a warpgroup carries from one step to the next.
#[derive(Staged)]
struct Carried {
    softmax: Softmax,
    /// The last step's weights, which have yet to be multiplied by their values.
    weights: Vec<Scalar<u32>>,
    acc: Vec<Scalar<f32>>,
}

/// One warpgroup's view of the block.
struct Consumer<'a, T> {
    streams: &'a [Stream<'a, T>; 3],
    plan: Plan,
    warp: Scalar<u32>,
    scale: Scalar<f32>,
    length: Scalar<i32>,
}

#[device]
impl<T: Half> Consumer<'_, T> {
    /// The warp's queries as the left operands of its products.
    ///
    /// # Safety
    /// The whole warp must reach it, with the queries loaded.
    unsafe fn hold_queries(&self) -> Vec<[Scalar<u32>; 4]> {
        let (q, lane) = (&self.streams[0], lane_id_u32());
        let start = (self.warp * WARP_ROWS as u32 + lane % 16) * ROW_BYTES as u32 + lane / 16 * 16;
        let held = (0..self.plan.head_size).step_by(SLICE).map(|column| {
            let place =
                q.buffers.cast::<u8>().offset(SWIZZLE.apply(start + 2 * q.across(column) as u32));
            ptx!("ldmatrix.sync.aligned.m8n8.x4.shared.b16", place)
        });
        held.collect()
    }

    /// Starts the product of the queries and the keys at `at`.
    ///
    /// # Safety
    /// As for [`wgmma::mma`], with the keys loaded.
    unsafe fn start_qk(&self, held: &[[Scalar<u32>; 4]], at: Cursor) -> Vec<Scalar<f32>> {
        let k = &self.streams[1];
        let keys = Descriptor::k_major(k.buffers, SWIZZLE).offset(k.stage(at));
        let mut scores = undefined(KEYS / 2);
        wgmma::fence();
        for column in unroll((0..self.plan.head_size).step_by(SLICE)) {
            wgmma::mma(
                &mut scores,
                held[column / SLICE],
                keys.offset(k.across(column)),
                column > 0,
            );
        }
        wgmma::commit();
        scores
    }

    /// Starts to add the carried weights times the values at `at` to the accumulator.
    ///
    /// # Safety
    /// As for [`wgmma::mma`] and [`Pipeline::wait_full`].
    unsafe fn start_pv(&self, carried: &mut Carried, at: Cursor) {
        let v = &self.streams[2];
        let values = Descriptor::mn_major(v.buffers, SWIZZLE, v.across(WIDTH)).offset(v.stage(at));
        v.pipeline.wait_full(at);
        wgmma::fence();
        for (slice, weights) in carried.weights.as_chunks::<4>().0.iter().enumerate() {
            wgmma::mma(&mut carried.acc, *weights, values.offset(slice * SLICE * WIDTH), true);
        }
        wgmma::commit();
    }

    /// Hides the keys of step `step` that are past the end, or past their query.
    fn mask(&self, scores: &mut [Scalar<f32>], item: Item, step: Scalar<i32>) {
        let row = (self.warp * WARP_ROWS as u32 + lane_id_u32() / 4) as i32;
        let first = step * KEYS as i32 + lane_id() % 4 * 2;
        let limits = [0, 8].map(|down| if self.plan.is_causal { (item.reach + row + down).min(self.length) } else { self.length } - first);
        for (at, score) in (0i32..).zip(scores) {
            *score = limits[at as usize / 2 % 2]
                .gt(at / 4 * 8 + at % 2)
                .select(*score, f32::NEG_INFINITY);
        }
    }

    /// One step but the first.
    ///
    /// # Safety
    /// Both warpgroups must reach it, equally often.
    unsafe fn step(
        &self,
        carried: &mut Carried,
        at: &mut [Cursor; 3],
        held: &[[Scalar<u32>; 4]],
        masked: Option<(Item, Scalar<i32>)>,
    ) {
        let ([_, k, v], group) = (self.streams, self.warp / 4);
        k.pipeline.wait_full(at[1]);
        sync_named(1 + group, 256);
        let mut scores = self.start_qk(held, at[1]);
        self.start_pv(carried, at[2]);
        arrive_named(2 - group, 256);
        wgmma::wait(1);
        k.release(&mut at[1]);
        if let Some((item, step)) = masked {
            self.mask(&mut scores, item, step);
        }
        let (is_rescaled, decay) = carried.softmax.weigh(&mut scores, self.scale);
        wgmma::wait(0);
        v.release(&mut at[2]);
        if is_rescaled {
            decay.apply(&mut carried.acc);
        }
        carried.weights = words::<T>(&scores);
    }

    /// The output for `item`, and the log-sum-exp of the thread's two rows.
    ///
    /// # Safety
    /// Both warpgroups must reach it, for each item that is loaded.
    unsafe fn attend(
        &self,
        at: &mut [Cursor; 3],
        item: Item,
    ) -> (Vec<Scalar<f32>>, [Scalar<f32>; 2]) {
        let ([q, k, v], plan) = (self.streams, self.plan);
        q.pipeline.wait_full(at[0]);
        let held = self.hold_queries();
        k.pipeline.wait_full(at[1]);
        let mut scores = self.start_qk(&held, at[1]);
        wgmma::wait(0);
        k.release(&mut at[1]);
        // The product needed every warp's queries, so none of them is still reading.
        q.release(&mut at[0]);
        self.mask(&mut scores, item, item.steps - 1);
        let softmax = Softmax::start(&mut scores, self.scale);
        let mut carried = Carried {
            softmax,
            weights: words::<T>(&scores),
            acc: vec![scalar(0.0); plan.head_size / 2],
        };

        let unmasked = (item.reach.max(0) / KEYS as i32).min(item.steps - 1);
        if plan.is_causal {
            for done in (1..item.steps - unmasked).no_unroll() {
                self.step(&mut carried, at, &held, Some((item, item.steps - 1 - done)));
            }
        }
        for _ in (0..unmasked).no_unroll() {
            self.step(&mut carried, at, &held, None);
        }
        self.start_pv(&mut carried, at[2]);
        let (factors, lse) = carried.softmax.finish(self.scale);
        wgmma::wait(0);
        v.release(&mut at[2]);
        factors.apply(&mut carried.acc);
        (carried.acc, lse)
    }
}

/// # Safety
/// The maps and the launch are as [`launch`] makes them for `plan`.
#[kernel(threads = 384, occupancy = 1)]
unsafe fn attention<T: Half>(
    out: &TensorMap<T>,
    lse: Option<Memory<f32>>,
    [q, k, v]: [TensorMap<T>; 3],
    scale: Scalar<f32>,
    plan: Plan,
) {
    let columns = plan.head_size.next_multiple_of(WIDTH);
    let shared = |map| Stream::new(map, [KEYS, columns], [STAGES, CONSUMERS, plan.blocks]);
    let own = Stream::new(&q, [QUERIES, columns], [1, CONSUMERS, 1]);
    let streams = [Stream { is_read_by_threads: true, ..own }, shared(&k), shared(&v)];
    // The shuffle shows the assembler that a warp's threads all take the same role.
    let warp = shuffle(warp_id_u32(), 0);
    let tma_store = TmaStore::new(out, 2, 4 * CONSUMERS, warp);
    cluster_sync();

    if warp >= 4 * CONSUMERS as u32 {
        wgmma::shrink_registers(40);
        in_elected_thread(warp, 4 * CONSUMERS, || {
            let ([queries, keys, values], group) = (&streams, q.size(1) as u32 / k.size(1) as u32);
            for_items([&q, &k], plan, &mut [Cursor::start(); 3], |at: &mut [Cursor; 3], item| {
                let shared = (item.head as u32 / group) as i32;
                let tile = |done| [item.batch, shared, (item.steps - 1 - done) * KEYS as i32];
                keys.load(&mut at[1], tile(scalar(0)));
                queries.load(&mut at[0], [item.batch, item.head, item.first_row]);
                // Each step's keys are wanted before the values of the step before.
                for done in (1..item.steps).no_unroll() {
                    keys.load(&mut at[1], tile(done));
                    values.load(&mut at[2], tile(done - 1));
                }
                values.load(&mut at[2], tile(item.steps - 1));
            });
        });
    } else {
        wgmma::grow_registers(232);
        let consumer = Consumer { streams: &streams, plan, warp, scale, length: k.size(2) };
        if warp >= 4 {
            arrive_named(1, 256);
        }
        for_items([&q, &k], plan, &mut [Cursor::start(); 3], |at: &mut [Cursor; 3], item| {
            let origin = [
                item.batch,
                item.head,
                item.first_row + (warp * WARP_ROWS as u32) as i32,
                scalar(0),
            ];
            let (acc, sums) = consumer.attend(at, item);
            for (number, part) in acc.chunks(WIDTH / 2).enumerate() {
                tma_store.store(number, &words::<T>(part), &origin);
            }
            if let Some(lse) = &lse {
                for (down, sum) in [0, 8].into_iter().zip(sums) {
                    let row = origin[2] + lane_id() / 4 + down;
                    if (lane_id() % 4 == 0) & (row < lse.size(2)) {
                        row_partition::at(lse, &[item.batch, item.head, row]).store(sum);
                    }
                }
            }
        });
        // The second warpgroup has given one turn more than the first has taken.
        if warp < 4 {
            sync_named(1, 256);
        }
        tma_store.finish();
    }
    // The other block still signals this one's barriers.
    cluster_sync();
}
