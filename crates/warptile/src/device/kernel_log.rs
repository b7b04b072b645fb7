//! Noting which kernels a device launches, so that a bundle can be made of them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use warptile_lang::executor::Code;
use warptile_toolchain::Digest;

use super::cuda::lock;
use super::{Device, Engine};
use crate::compile::fingerprint_of;

type Kernels = Mutex<BTreeMap<Digest, Code>>;

/// The kernels that a device launches for as long as this lives.
pub(crate) struct KernelLog(Arc<Kernels>);

impl KernelLog {
    pub fn take(self) -> Vec<Code> {
        lock(&self.0).values().cloned().collect()
    }
}

/// The logs that are open on one kernel cache.
#[derive(Default)]
pub(super) struct Logs {
    may_be_open: AtomicBool,
    open: Mutex<Vec<Weak<Kernels>>>,
}

impl Logs {
    /// Whether launches must be traced, even if their kernels are cached.
    #[inline]
    pub fn may_be_open(&self) -> bool {
        self.may_be_open.load(Ordering::Relaxed)
    }

    pub fn note(&self, code: &Code) {
        if !self.may_be_open() {
            return;
        }
        let (fingerprint, mut open) = (fingerprint_of(code), lock(&self.open));
        open.retain(|log| log.strong_count() > 0);
        for log in open.iter().filter_map(Weak::upgrade) {
            lock(&log).insert(fingerprint, code.clone());
        }
        self.may_be_open.store(!open.is_empty(), Ordering::Relaxed);
    }

    fn add(&self, log: &KernelLog) {
        let mut open = lock(&self.open);
        open.push(Arc::downgrade(&log.0));
        self.may_be_open.store(true, Ordering::Relaxed);
    }
}

impl Device {
    pub(crate) fn log_kernels(&self) -> KernelLog {
        let log = KernelLog(Arc::default());
        match &self.0 {
            Engine::Cuda(cuda) => {
                cuda.kernels.caches.iter().flatten().for_each(|cache| cache.logs.add(&log))
            }
            Engine::Interpreter(interpreter) => interpreter.kernels.logs.add(&log),
        }
        log
    }
}
