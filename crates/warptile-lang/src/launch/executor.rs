//! The interface between launches and the devices that run them.

use super::Launch;

/// Something that runs kernels, as `warptile::Device` does.
///
/// An executor takes these steps for each launch:
///
/// 1. [`Launch::plan`] checks the arguments, and gives the grid and a [`Key`](super::Key).
/// 2. It reuses a kernel that it has stored under that key, if the plan [meets](super::Plan::meets)
///    the kernel's conditions. Otherwise [`Plan::trace`](super::Plan::trace) gives the code.
/// 3. It runs the code with [`Plan::params`](super::Plan::params).
///
/// ```
/// use std::cell::RefCell;
/// use std::future::{Ready, ready};
///
/// use warptile_lang::executor::Executor;
/// use warptile_lang::{Launch, OutTile, TensorSpec, kernel};
///
/// /// Lists what would run, and runs nothing.
/// #[derive(Default)]
/// struct DryRun(RefCell<Vec<(String, [u32; 3])>>);
///
/// impl Executor for DryRun {
///     type Error = Box<dyn std::error::Error>;
///     type Completion = Ready<Result<(), Self::Error>>;
///
///     fn run(&self, launch: Launch) -> Result<(), Self::Error> {
///         let mut plan = launch.plan()?;
///         let (code, _conditions) = plan.trace(None)?;
///         self.0.borrow_mut().push((code.symbol().to_owned(), plan.grid()));
///         Ok(())
///     }
///
///     fn run_async(&self, launch: Launch) -> Self::Completion {
///         ready(self.run(launch))
///     }
/// }
///
/// #[kernel]
/// fn ones(y: &mut OutTile<f32>) {
///     y.store(1.0);
/// }
///
/// let dry_run = DryRun::default();
/// ones(TensorSpec::new([100]).partition([32])).launch(&dry_run)?;
/// assert_eq!(dry_run.0.take(), [("ones_kernel".to_owned(), [4, 1, 1])]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Executor {
    /// Why a launch can fail.
    type Error;

    /// A future of queued work.
    type Completion: Future<Output = Result<(), Self::Error>>;

    /// Checks `launch`, specialises its kernel if need be, and queues it.
    fn run(&self, launch: Launch) -> Result<(), Self::Error>;

    /// Like [`run`](Self::run), with a future of the kernel's end.
    fn run_async(&self, launch: Launch) -> Self::Completion;
}
