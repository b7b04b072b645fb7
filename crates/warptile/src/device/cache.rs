//! The kernels that a device has specialised, in memory.
//!
//! It is a trie of hashes that only grows, so a launch finds its kernel with no lock and no count
//! of references.
//!
//! A kernel that is known to read changing host state is traced at each launch, and found by its
//! code. Any other may still read some through a plain function, so the interpreter and debug builds
//! trace it again too, and refuse it if its code has changed.

use std::any::TypeId;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxBuildHasher;
use warptile_lang::executor::{Code, Conditions, Plan};
use warptile_target::{Arch, Diagnostics, Located, Span};
use warptile_toolchain::Digest;

use super::cuda::lock;
use super::kernel_log::Logs;
use crate::compile::fingerprint_of;
use crate::{KernelError, Result};

const BITS: u32 = 4;

type Branches<K> = [OnceLock<Arc<Entry<K>>>; 1 << BITS];

pub(super) struct Cache<K> {
    /// No other cache of this process has it.
    pub id: u64,
    root: Branches<K>,
    built: AtomicUsize,
    pub logs: Logs,
}

/// The way to one kernel of one cache.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub cache: u64,
    hash: u64,
    depth: u32,
}

pub(super) struct Entry<K> {
    identity: TypeId,
    bytes: Box<[u8]>,
    conditions: Conditions,
    /// The fingerprint of its code, if later launches are traced too.
    code: Option<Digest>,
    kernel: OnceLock<K>,
    /// Held while the kernel is built, so that threads that want the same one build it once.
    building: Mutex<()>,
    below: Branches<K>,
}

impl<K> Default for Cache<K> {
    fn default() -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let id = IDS.fetch_add(1, Ordering::Relaxed);
        Cache { id, root: Default::default(), built: AtomicUsize::new(0), logs: Logs::default() }
    }
}

impl<K> Entry<K> {
    #[inline]
    fn has_key_of(&self, plan: &Plan) -> bool {
        self.identity == plan.key().identity && *self.bytes == *plan.key().bytes
    }
}

/// Whether launches of a cached kernel are traced again. Only the interpreter has no `arch`.
fn rechecks(arch: Option<Arch>) -> bool {
    cfg!(debug_assertions) || arch.is_none()
}

/// The branch to take at each depth.
#[inline]
fn path(mut hash: u64) -> impl FnMut() -> usize {
    move || {
        hash = hash.rotate_left(BITS);
        hash as usize % (1 << BITS)
    }
}

impl<K> Cache<K> {
    pub fn len(&self) -> usize {
        self.built.load(Ordering::Relaxed)
    }

    /// The kernel for `plan`. Only a miss traces it, and hands the result to `build`.
    #[inline]
    pub fn get(
        &self,
        plan: &mut Plan,
        arch: Option<Arch>,
        build: &dyn Fn(Code) -> Result<K>,
    ) -> Result<&K> {
        let ticket = self.ticket(plan);
        match ticket.and_then(|ticket| Some((ticket, self.redeem(ticket)?))) {
            Some((ticket, kernel)) => self.recheck(ticket, plan, arch).map(|()| kernel),
            None => self.trace(plan, arch)?.build(build),
        }
    }

    /// Refuses `plan` if it no longer traces to the kernel of `ticket`. On a GPU, a release build
    /// takes that on trust.
    #[inline]
    pub fn recheck(&self, ticket: Ticket, plan: &mut Plan, arch: Option<Arch>) -> Result<()> {
        match rechecks(arch) || self.logs.may_be_open() {
            true => self.trace_again(ticket, plan, arch),
            false => Ok(()),
        }
    }

    #[cold]
    fn trace_again(&self, ticket: Ticket, plan: &mut Plan, arch: Option<Arch>) -> Result<()> {
        let (code, _) = plan.trace(arch)?;
        if self.entry(ticket).and_then(|it| it.code).is_some_and(|it| it != fingerprint_of(&code)) {
            let error = KernelError::Unrepeatable { name: plan.name() };
            let error = Located::new(error, Span::from(plan.definition()));
            return Err(Diagnostics::from(error).into());
        }
        self.logs.note(&code);
        Ok(())
    }

    pub fn find(&self, plan: &Plan) -> Option<&K> {
        self.redeem(self.ticket(plan)?)
    }

    /// The way to the kernel for `plan`, if that is built.
    pub fn ticket(&self, plan: &Plan) -> Option<Ticket> {
        let hash = FxBuildHasher.hash_one(plan.key());
        let (mut branches, mut next, mut depth) = (&self.root, path(hash), 0);
        loop {
            let entry = branches[next()].get()?;
            if entry.has_key_of(plan)
                && plan.meets(&entry.conditions)
                && entry.kernel.get().is_some()
            {
                return Some(Ticket { cache: self.id, hash, depth });
            }
            (branches, depth) = (&entry.below, depth + 1);
        }
    }

    /// `ticket` must be of this cache.
    #[inline]
    pub fn redeem(&self, ticket: Ticket) -> Option<&K> {
        self.entry(ticket)?.kernel.get()
    }

    /// What the kernel of `ticket` relies on.
    pub fn conditions(&self, ticket: Ticket) -> Option<&Conditions> {
        Some(&self.entry(ticket)?.conditions)
    }

    #[inline]
    fn entry(&self, ticket: Ticket) -> Option<&Entry<K>> {
        let (mut branches, mut next) = (&self.root, path(ticket.hash));
        for _ in 0..ticket.depth {
            branches = &branches[next()].get()?.below;
        }
        Some(branches[next()].get()?)
    }

    /// The half of a miss that must be on the launching thread.
    #[cold]
    pub fn trace(&self, plan: &mut Plan, arch: Option<Arch>) -> Result<Miss<'_, K>> {
        let span = tracing::info_span!("specialise", kernel = plan.name());
        let (code, conditions) =
            span.in_scope(|| tracing::debug_span!("trace").in_scope(|| plan.trace(arch)))?;
        self.logs.note(&code);
        let is_traced_again = rechecks(arch) || conditions.depends_on_host_state();
        let fingerprint = is_traced_again.then(|| fingerprint_of(&code));
        let fresh = || Entry {
            identity: plan.key().identity,
            bytes: plan.key().bytes.into(),
            conditions: conditions.clone(),
            code: fingerprint,
            kernel: OnceLock::new(),
            building: Mutex::new(()),
            below: Default::default(),
        };
        let (mut branches, mut next) = (&self.root, path(FxBuildHasher.hash_one(plan.key())));
        loop {
            let entry = branches[next()].get_or_init(|| Arc::new(fresh()));
            if entry.has_key_of(plan) && entry.conditions == conditions && entry.code == fingerprint
            {
                return Ok(Miss { entry, built: &self.built, code, span });
            }
            branches = &entry.below;
        }
    }
}

/// A kernel that is traced, and that any thread may build.
pub(super) struct Miss<'a, K> {
    entry: &'a Entry<K>,
    built: &'a AtomicUsize,
    code: Code,
    span: tracing::Span,
}

impl<'a, K> Miss<'a, K> {
    /// A failure is not kept, so the next launch tries again.
    #[cold]
    pub fn build(self, build: &dyn Fn(Code) -> Result<K>) -> Result<&'a K> {
        let _building = lock(&self.entry.building);
        if let Some(kernel) = self.entry.kernel.get() {
            return Ok(kernel);
        }
        let kernel = self.span.in_scope(|| build(self.code))?;
        self.built.fetch_add(1, Ordering::Relaxed);
        Ok(self.entry.kernel.get_or_init(|| kernel))
    }
}
