//! Pinned memory for asynchronous copies. It is kept between them, since making it is slow and
//! freeing it may wait for the whole GPU.

use std::collections::VecDeque;
use std::sync::Mutex;

use warptile_driver::{Context, Pinned};

use super::cuda::lock;
use crate::Result;

const KEPT_BLOCKS: usize = 32;
const KEPT_BYTES: usize = 256 << 20;

/// The blocks that are free, the oldest first.
#[derive(Default)]
pub(crate) struct Staging(Mutex<VecDeque<Pinned>>);

impl Staging {
    pub fn take(&self, context: &Context, bytes: usize) -> Result<Pinned> {
        let mut free = lock(&self.0);
        let found =
            free.iter().position(|block| block.len() == bytes).and_then(|at| free.remove(at));
        drop(free);
        Ok(found.map_or_else(|| Pinned::zeroed(context, bytes), Ok)?)
    }

    pub fn give_back(&self, block: Pinned) {
        // Declared first, so that its blocks are freed after the lock is released.
        let mut evicted = Vec::new();
        let mut free = lock(&self.0);
        free.push_back(block);
        while free.len() > KEPT_BLOCKS || free.iter().map(|it| it.len()).sum::<usize>() > KEPT_BYTES
        {
            evicted.extend(free.pop_front());
        }
    }
}
