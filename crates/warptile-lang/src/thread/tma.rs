//! The tensor memory accelerator, which copies boxes of a tensor to and from shared memory.
//!
//! All of it needs sm_90.

use std::marker::PhantomData;

use warptile_simt::Type;

use super::call::call;
use super::{Input, Mbarrier, Ptr, Shared, instruction};
use crate::error::check_rank;
use crate::memory::{TensorRef, sizes};
use crate::stage::{self, at_caller, attempt};
use crate::tile::AnyIndex;
use crate::{Element, Index, Indices, Scalar, Tile};

/// How the 16-byte pieces of a box's rows are permuted in shared memory, against bank conflicts.
///
/// A row is exactly as long as the swizzle says, and the pattern repeats every 8 rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// Rows are stored as they are.
    #[default]
    None = 16,
    /// Within 32 bytes.
    Bytes32 = 32,
    /// Within 64 bytes.
    Bytes64 = 64,
    /// Within 128 bytes.
    Bytes128 = 128,
}

impl Swizzle {
    /// The length of the rows that it permutes within, or of one piece if it does not.
    pub fn bytes(self) -> usize {
        self as usize
    }

    /// Where the byte at `offset` lies, from a start that is aligned to 8 rows.
    #[track_caller]
    pub fn apply(self, offset: Scalar<u32>) -> Scalar<u32> {
        offset ^ (offset >> 3) & (self.bytes() as u32 - 16)
    }
}

/// A tensor, cut into boxes for the accelerator. As a kernel's parameter it takes
/// [`Boxes`](crate::Boxes), which `tensor.boxes(..)` gives.
pub struct TensorMap<T> {
    pub(crate) tensor: TensorRef,
    pub(crate) number: usize,
    pub(crate) shape: smallvec::SmallVec<[usize; 5]>,
    pub(crate) swizzle: Swizzle,
    pub(crate) evicts_first: bool,
    pub(crate) element: PhantomData<T>,
}

impl<T> From<&TensorMap<T>> for Input<'_> {
    #[track_caller]
    fn from(map: &TensorMap<T>) -> Self {
        let handle = stage::record(|tracer| {
            map.tensor.resolve(tracer)?;
            tracer.with_threads(|threads| threads.maps[map.number])
        });
        Input::value((handle, Type::TensorMap))
    }
}

sizes!(TensorMap);

const SIGNAL: &str = "shared::cluster.global.mbarrier::complete_tx::bytes";

impl<T: Element> TensorMap<T> {
    /// The sizes of a box, for `let [rows, columns] = map.shape()`. `N` must be the rank.
    #[track_caller]
    pub fn shape<const N: usize>(&self) -> [usize; N] {
        attempt(|_| crate::tile::per_axis(&self.shape[..])).unwrap_or([1; N])
    }

    /// The elements of a box.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes that a box takes in shared memory, and that a load adds to its barrier, past the edge or not.
    pub fn bytes(&self) -> usize {
        self.elements() * T::TYPE.bytes()
    }

    /// How a box lies in shared memory.
    pub fn swizzle(&self) -> Swizzle {
        self.swizzle
    }

    /// The spelling of a copy, and the operand that names the box.
    #[track_caller]
    fn copy(&self, modifiers: &str, corner: impl Indices) -> (String, Input<'static>) {
        let (corner, rank) = (corner.list(), self.shape.len());
        at_caller(|| {
            attempt(|_| Ok(check_rank("coordinates", corner.len(), rank)?));
            // PTX puts the innermost axis first.
            let corner = corner.into_iter().rev().map(|AnyIndex(handle, num)| {
                Tile::<i32>::new(handle).map::<i32>(|tracer, value| {
                    Ok(tracer.convert(value, num, crate::element::Num::I32))
                })
            });
            let place = [Input::from(self), corner.collect::<Vec<_>>().into()];
            (format!("cp.async.bulk.tensor.{rank}d.{modifiers}"), place.into())
        })
    }

    /// The same map, whose loads leave the L2 cache first. Data that is read once then pushes
    /// nothing else out.
    pub fn evict_first(&self) -> TensorMap<T> {
        TensorMap { shape: self.shape.clone(), evicts_first: true, ..*self }
    }

    /// A load, with `blocks` if it is a multicast.
    ///
    /// # Safety
    /// That of [`load`](Self::load), or of [`load_multicast`](Self::load_multicast).
    #[track_caller]
    unsafe fn start_load(
        &self,
        (to, barrier): (Ptr<T, Shared>, Mbarrier),
        corner: impl Indices,
        blocks: Option<Scalar<u16>>,
    ) {
        let (mut opcode, place) = self.copy(SIGNAL, corner);
        let mut inputs = vec![to.into(), place, barrier.into()];
        if let Some(blocks) = blocks {
            opcode += ".multicast::cluster";
            inputs.push(blocks.into());
        }
        if self.evicts_first {
            let policy: Scalar<u64> =
                instruction("createpolicy.fractional.L2::evict_first.b64", []);
            opcode += ".L2::cache_hint";
            inputs.push(policy.into());
        }
        call(&opcode, inputs, Vec::new());
    }

    /// Starts to fetch the map itself, so that the first copy need not wait for that.
    #[track_caller]
    pub fn prefetch(&self) {
        // SAFETY: The operand is a map that the launch passed.
        unsafe { instruction("prefetch.tensormap", [self.into()]) }
    }

    /// Starts to copy the box whose first element is at `corner` to `to`, with zeros past the edge.
    /// Its [`bytes`](Self::bytes) then count toward `barrier`.
    ///
    /// # Safety
    /// `to` must have room for those bytes, and be aligned to 128 bytes and to 8 swizzled rows. Nothing may
    /// touch it until the barrier's phase completes, and that phase must expect the bytes.
    #[track_caller]
    pub unsafe fn load(&self, to: Ptr<T, Shared>, corner: impl Indices, barrier: Mbarrier) {
        self.start_load((to, barrier), corner, None)
    }

    /// The same, to `to` and `barrier` in each block of the cluster whose rank's bit is in `blocks`.
    ///
    /// # Safety
    /// As for [`load`](Self::load), in each of those blocks, none of which may have ended.
    #[track_caller]
    pub unsafe fn load_multicast(
        &self,
        to: Ptr<T, Shared>,
        corner: impl Indices,
        barrier: Mbarrier,
        blocks: impl Index,
    ) {
        self.start_load((to, barrier), corner, Some(blocks.into_index().cast()))
    }

    /// Starts to copy `from` to the box whose first element is at `corner`, leaving out what is past
    /// the edge. It joins the group that [`commit`] closes.
    ///
    /// # Safety
    /// The map must come from `boxes_mut`, with no access racing the write. `from` is aligned as for
    /// [`load`](Self::load), its writers have called [`fence_shared`] and a barrier, and it stays as
    /// it is, with the block alive, until [`wait_read`].
    #[track_caller]
    pub unsafe fn store(&self, from: Ptr<T, Shared>, corner: impl Indices) {
        let (opcode, place) = self.copy("global.shared::cta.bulk_group", corner);
        instruction(&opcode, [place, from.into()])
    }
}

/// Orders this thread's accesses to shared memory before those of later copies and `wgmma`s. For
/// another thread's, a barrier must follow.
#[track_caller]
pub fn fence_shared() {
    // SAFETY: A fence has no operands, and asks nothing of other threads.
    unsafe { instruction("fence.proxy.async.shared::cta", []) }
}

/// Closes the group of this thread's stores since the last call.
#[track_caller]
pub fn commit() {
    // SAFETY: It only groups this thread's own copies.
    unsafe { instruction("cp.async.bulk.commit_group", []) }
}

/// Waits until all but the last `pending` of this thread's groups have read their shared memory.
#[track_caller]
pub fn wait_read(pending: usize) {
    // SAFETY: It only waits for this thread's own copies.
    unsafe { instruction("cp.async.bulk.wait_group.read", [pending.into()]) }
}

/// Waits until all but the last `pending` of this thread's groups have been written.
#[track_caller]
pub fn wait(pending: usize) {
    // SAFETY: It only waits for this thread's own copies.
    unsafe { instruction("cp.async.bulk.wait_group", [pending.into()]) }
}
