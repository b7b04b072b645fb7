//! The kernels that a device has specialised, in memory.

use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;
use warptile_lang::backend::{Conditions, Key, Plan};
use warptile_target::Arch;
use warptile_tile_ir::Module;

use crate::Result;

type Variants<K> = Vec<(Conditions, Arc<K>)>;

pub(super) struct Cache<K>(RwLock<FxHashMap<Key, Variants<K>>>);

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Cache(RwLock::default())
    }
}

impl<K> Cache<K> {
    pub fn len(&self) -> usize {
        self.0.read().unwrap_or_else(PoisonError::into_inner).values().map(Vec::len).sum()
    }

    /// The kernel for `plan`. Only a miss traces it, and hands the result to `build`.
    pub fn get(
        &self,
        plan: Plan,
        arch: Option<Arch>,
        build: impl FnOnce(Module) -> Result<K>,
    ) -> Result<Arc<K>> {
        let key = plan.key();
        if let Some(variants) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key)
            && let Some((_, kernel)) =
                variants.iter().find(|(conditions, _)| plan.meets(conditions))
        {
            return Ok(kernel.clone());
        }
        // No lock is held here, so other kernels launch and compile meanwhile.
        let _span = tracing::info_span!("specialise", kernel = plan.name()).entered();
        let (module, conditions) = tracing::debug_span!("trace").in_scope(|| plan.trace(arch))?;
        let kernel = Arc::new(build(module)?);
        let mut kernels = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let variants = kernels.entry(key).or_default();
        match variants.iter().find(|(known, _)| *known == conditions) {
            Some((_, earlier)) => Ok(earlier.clone()),
            None => Ok(variants.push_mut((conditions, kernel)).1.clone()),
        }
    }
}
