//! Naming the kernel behind a fault, which the driver reports only at some later call.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use crate::{Error, lock};

/// How many launches are remembered.
pub(crate) const REMEMBERED: usize = 8;

/// A kernel's name, as a number that is not 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(u32);

/// The latest launches of a context that no wait has shown to be finished.
///
/// It takes no lock at a launch. Threads that launch at once may overwrite each other's entries.
pub(crate) struct Suspects {
    names: Mutex<Vec<String>>,
    /// A stream's tag above a label, or 0.
    launches: [AtomicU64; REMEMBERED],
    newest: AtomicUsize,
    /// Whether the driver waits at each launch, so that only the current one can be at fault.
    is_blocking: bool,
    verdict: OnceLock<Box<[String]>>,
}

impl Suspects {
    pub fn new() -> Suspects {
        Suspects {
            names: Mutex::default(),
            launches: Default::default(),
            newest: AtomicUsize::new(0),
            is_blocking: std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
            verdict: OnceLock::new(),
        }
    }

    pub fn label(&self, name: &str) -> Label {
        let mut names = lock(&self.names);
        let place = names.iter().position(|known| known == name).unwrap_or_else(|| {
            names.push(name.to_owned());
            names.len() - 1
        });
        Label(place as u32 + 1)
    }

    /// Notes what became of queuing `kernels` on the stream with this tag.
    #[inline]
    pub fn note(&self, stream: u32, kernels: &[Label], queued: &Result<(), Error>) {
        if self.is_blocking {
            self.launches.iter().for_each(|launch| launch.store(0, Relaxed));
        } else if queued.is_err() {
            return;
        }
        for Label(label) in kernels {
            let (entry, newest) =
                (u64::from(stream) << 32 | u64::from(*label), self.newest.load(Relaxed));
            if self.launches[newest % REMEMBERED].load(Relaxed) != entry {
                let next = (newest + 1) % REMEMBERED;
                self.launches[next].store(entry, Relaxed);
                self.newest.store(next, Relaxed);
            }
        }
    }

    /// Clears the launches of a stream that was waited for.
    pub fn acquit(&self, stream: u32) {
        let its = |launch: &&AtomicU64| launch.load(Relaxed) >> 32 == u64::from(stream);
        self.launches.iter().filter(its).for_each(|launch| launch.store(0, Relaxed));
    }

    /// Turns a status that loses the context into a fault that names the suspects.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        match error {
            Error::Call { call, status } if status.is_sticky() => Error::Fault {
                call,
                status,
                kernels: self.verdict.get_or_init(|| self.list()).clone(),
            },
            other => other,
        }
    }

    fn list(&self) -> Box<[String]> {
        let (names, newest) = (lock(&self.names), self.newest.load(Relaxed));
        let mut kernels = Vec::new();
        for age in 0..REMEMBERED {
            let label =
                self.launches[(newest + REMEMBERED - age) % REMEMBERED].load(Relaxed) as u32;
            let name = (label as usize).checked_sub(1).and_then(|place| names.get(place));
            kernels.extend(name.filter(|name| !kernels.contains(*name)).cloned());
        }
        kernels.into()
    }
}
