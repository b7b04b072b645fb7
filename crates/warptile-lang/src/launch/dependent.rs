//! Programmatic dependent launch: a kernel that starts before the one ahead of it has finished.
//!
//! The kernel ahead calls [`launch_dependents`] once the next may start. The next calls [`wait`]
//! before it touches what the first uses, and is launched with
//! [`programmatic_dependent_launch`](Launch::programmatic_dependent_launch). Between ordinary launches
//! neither call has any effect. Both need Tile IR 13.4, or in a thread-level kernel sm_90.
//!
//! ```
//! use warptile_lang::{OutTile, TensorSpec, View, kernel, pdl};
//!
//! #[kernel]
//! fn layer(y: &mut OutTile<f32>, x: &View<f32>, weights: &View<f32>) {
//!     pdl::launch_dependents();
//!     let weights = weights.load_like(y); // fetched while the last layer still runs
//!     pdl::wait();
//!     y.store(x.load_like(y) * weights);
//! }
//!
//! let spec = TensorSpec::<f32>::new([1024]);
//! // SAFETY: Every block waits, and no kernel writes the weights.
//! let launch = || unsafe { layer(spec.partition([256]), &spec, &spec).programmatic_dependent_launch() };
//! assert!(launch().trace().is_err());
//! // SAFETY: As above.
//! unsafe { launch().independent("weights") }.trace()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![expect(unsafe_code, reason = "it declares unsafe functions, and has no unsafe block")]

use warptile_target::{Diagnostics, Overlap};
use warptile_tile_ir::{Op, Type, Value};

use super::{Launch, Param, Plan};
use crate::KernelError;
use crate::stage::attempt;

/// Waits until the kernel ahead has finished and its writes are visible. Every safe access that
/// comes later in the source is ordered after this, as is every later access of a thread.
#[track_caller]
pub fn wait() {
    between_accesses("griddepcontrol.wait", |token| Op::GdcWaitTko { token });
}

/// Lets a dependent kernel start, once every block has called this or ended. It makes no write
/// visible, so it can come first.
#[track_caller]
pub fn launch_dependents() {
    between_accesses("griddepcontrol.launch_dependents", |token| Op::GdcLaunchDependentsTko {
        token,
    });
}

#[track_caller]
fn between_accesses(opcode: &str, op: fn(Option<Value>) -> Op) {
    attempt(|tracer| {
        if tracer.is_thread_level() {
            return tracer.bare_instruction(opcode);
        }
        let mut tokens = tracer.memory.tokens.clone();
        tokens.dedup();
        let before = match tokens[..] {
            [] | [_] => tokens.first().copied(),
            _ => Some(tracer.emit(Op::JoinTokens { tokens: tokens.into() }, Type::Token)),
        };
        let after = tracer.emit(op(before), Type::Token);
        tracer.memory.tokens.fill(after);
        Ok(())
    });
}

impl Launch {
    /// Lets this launch start before the kernel ahead of it on the device has finished. It needs
    /// sm_90 or newer, and holds in a graph too.
    ///
    /// The kernel is checked first. It is refused if it has no [wait](crate::pdl::wait), or if an
    /// access to global memory is not ordered after the wait, unless that access is to an
    /// [`independent`](Self::independent) argument.
    ///
    /// # Safety
    ///
    /// What the check cannot see remains the caller's duty:
    ///
    /// - Some block reaches the wait in every launch. Otherwise later work, and the release of
    ///   memory, is not ordered after the kernel ahead.
    /// - Neither kernel needs the other to be running. They may overlap, and may not.
    /// - No pointer that derives from one argument reaches the memory of another.
    #[inline]
    pub unsafe fn programmatic_dependent_launch(mut self) -> Self {
        self.is_dependent = true;
        self
    }

    /// Lets a dependent launch use the tensors of the parameter `name` before its wait: weights,
    /// say, that are to be fetched early.
    ///
    /// # Safety
    ///
    /// No kernel that may still be running writes that memory, or reads it if this kernel writes it
    /// early. Those are all the kernels back to the last ordinary launch, with that one. Memory that
    /// was freed and allocated again since then counts as theirs.
    #[inline]
    pub unsafe fn independent(mut self, name: &'static str) -> Self {
        self.args.independent.push(name);
        self
    }
}

impl Plan {
    /// Whether it may start before the kernel ahead of it has finished.
    #[inline]
    pub fn is_dependent(&self) -> bool {
        self.launch.is_dependent
    }

    /// Refuses a dependent launch that `overlap`, the verdict on its kernel, does not allow.
    #[inline]
    pub fn check_overlap(&self, overlap: &Overlap) -> Result<(), Diagnostics<KernelError>> {
        if !self.is_dependent() {
            return Ok(());
        }
        let args = &self.launch.args;
        overlap.check(|param| {
            let name = match self.params().nth(param) {
                Some(Param::Address(number)) => args.tensors[number].name,
                Some(Param::Map(number)) => args.tensors[args.maps[number].tensor].name,
                _ => return Some(format!("parameter {param}")),
            };
            (!args.independent.contains(&name)).then(|| name.to_owned())
        })
    }
}
