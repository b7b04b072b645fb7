//! Futures of a device's work.

use std::pin::Pin;
use std::task::{Context, Poll};

use warptile_driver::Pending;

use super::Device;
use crate::{Error, Result};

/// The end of work that is already queued. Await it on any executor, or call [`wait`](Self::wait).
///
/// The work keeps its own tensors alive, so this borrows nothing, and may be dropped or forgotten.
#[derive(Debug)]
#[must_use = "the work is queued, but only this reports its failure"]
pub struct Completion {
    refused: Option<Error>,
    pending: Pending,
}

impl Completion {
    /// Whether the work has ended, so that waiting would not block.
    pub fn is_done(&self) -> bool {
        self.pending.is_done()
    }

    /// Blocks until the work has ended.
    pub fn wait(self) -> Result<()> {
        self.refused.map_or_else(|| Ok(self.pending.wait()?), Err)
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Result<()>> {
        match self.refused.take() {
            Some(error) => Poll::Ready(Err(error)),
            None => Pin::new(&mut self.pending).poll(task).map_err(Error::from),
        }
    }
}

impl Device {
    /// A future of all that was launched so far: [`synchronize`](Self::synchronize) for async code.
    pub fn completion(&self) -> Completion {
        self.completion_of(|| Ok(()))
    }

    pub(super) fn completion_of(&self, queue: impl FnOnce() -> Result<()>) -> Completion {
        let refused = self.require_live("a future").and_then(|()| queue()).err();
        self.settle();
        let stream = self.stream().filter(|_| refused.is_none());
        let pending = stream.map_or_else(|| Pending::ready(Ok(())), |stream| stream.completion());
        Completion { refused, pending }
    }
}
