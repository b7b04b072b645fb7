//! Knowing a launch that is like an earlier one, so that it need not be checked and keyed again.

use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use warptile_tile_ir::Hint;

use super::threads::ThreadOptions;
use super::{Conditions, Launch, Plan};
use crate::arguments::Role;
use crate::element::Num;
use crate::stage::Reliance;

/// All of a launch that was checked, but for its scalars' values and where its tensors lie.
///
/// Launches that match one have the same [key](Plan::key) and grid, and meet the same conditions.
#[derive(Default)]
pub struct Signature {
    identity: Option<TypeId>,
    host: Vec<u8>,
    scalars: Vec<(Num, u64)>,
    /// What its kernel relies on, if that includes the value of a scalar.
    reliance: Option<Arc<Reliance>>,
    tensors: Vec<(Arc<[u64]>, Role)>,
    options: Option<Box<Options>>,
    found: Match,
}

/// What most launches leave out.
struct Options {
    hints: [Option<Hint>; 3],
    grid: Option<[u32; 3]>,
    threads: Option<ThreadOptions>,
    independent: Vec<&'static str>,
}

/// What a launch takes over from the signature that it matched.
#[derive(Clone, Copy, Default)]
pub struct Match {
    first_output: Option<usize>,
    grid: [u32; 3],
}

impl Match {
    /// The plan of `launch`, which must be the one that matched. It has no [key](Plan::key), since
    /// its executor knows the kernel already.
    #[inline]
    pub fn plan(self, launch: Launch) -> Plan {
        Plan { launch, first_output: self.first_output, grid: self.grid }
    }
}

impl Launch {
    /// A hash that is equal for launches that match one [`Signature`].
    #[inline]
    pub fn signature_hash(&self) -> u64 {
        let (args, mut hash) = (&*self.args, FxHasher::default());
        self.identity.hash(&mut hash);
        args.tensors.iter().for_each(|param| hash.write_u64(param.tensor.layout_hash));
        if !args.key.is_empty() {
            hash.write(&args.key);
        }
        hash.finish()
    }

    /// What [`plan`](Self::plan) would find, if the launch matches `signature` and its outputs share
    /// no memory with other arguments. That is far quicker.
    #[inline]
    pub fn matches(&self, signature: &Signature) -> Option<Match> {
        let args = &*self.args;
        let is_alike = signature.identity == Some(self.identity)
            && (signature.scalars.len(), signature.tensors.len())
                == (args.scalars.len(), args.tensors.len())
            && (signature.host.len() | args.key.len() == 0 || signature.host == args.key)
            && signature.options.as_ref().map_or(!self.has_options(), |it| self.has_these(it))
            && signature.scalars.iter().zip(&args.scalars).all(|(was, is)| was.0 == is.0);
        let is_alike = is_alike
            && args.tensors.iter().zip(&signature.tensors).all(|(param, (layout, role))| {
                let own = &param.tensor.layout;
                (Arc::ptr_eq(own, layout) || **own == **layout) && param.role == *role
            });
        let is_alike = is_alike
            && signature.reliance.as_ref().is_none_or(|it| self.has_like_scalars(signature, it));
        (is_alike && self.check_aliases().is_ok()).then_some(signature.found)
    }

    fn has_like_scalars(&self, signature: &Signature, reliance: &Reliance) -> bool {
        signature.scalars == self.args.scalars
            || reliance.requirements.are_met_by(self.inputs(signature.found.grid))
    }

    #[inline]
    fn has_options(&self) -> bool {
        !matches!((&self.hints, &self.grid, &self.args.threads), ([None, None, None], None, None))
            || !self.args.independent.is_empty()
    }

    fn has_these(&self, options: &Options) -> bool {
        let Options { hints, grid, threads, independent } = options;
        (hints, grid, threads, independent)
            == (&self.hints, &self.grid, &self.args.threads, &self.args.independent)
    }
}

impl Plan {
    /// Makes `signature` this launch's, in the memory that it already has. `conditions` are those of
    /// its kernel.
    pub fn write_signature(&self, conditions: &Conditions, signature: &mut Signature) {
        let (launch, args) = (&self.launch, &*self.launch.args);
        let Signature { identity, host, scalars, reliance, tensors, options, found } = signature;
        *reliance = Some(&conditions.reliance).filter(|it| it.requirements.reads_scalars).cloned();
        *identity = Some(launch.identity);
        args.key[..args.host_bytes.unwrap_or(args.key.len())].clone_into(host);
        scalars.clone_from(&args.scalars);
        tensors
            .splice(.., args.tensors.iter().map(|it| (it.tensor.layout.clone(), it.role.clone())));
        *options = launch.has_options().then(|| {
            let (threads, independent) = (args.threads.clone(), args.independent.clone());
            Box::new(Options { hints: launch.hints, grid: launch.grid, threads, independent })
        });
        *found = Match { first_output: self.first_output, grid: self.grid };
    }
}
