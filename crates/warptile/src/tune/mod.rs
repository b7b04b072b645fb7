//! Choosing the fastest of several launches that do the same work.

mod backup;
mod compare;
mod contest;
mod progress;
mod record;
mod report;

use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use warptile_target::{Located, Span};
use warptile_toolchain::DiskCache;

use self::compare::Rules;
use self::record::TuningKey;
pub use self::report::{Outcome, TuneError, Tuning};
use crate::{Device, Error, Launch, Result};

/// How long to wait for another thread or process that is tuning the same space.
const PATIENCE: Duration = Duration::from_secs(600);

/// Gives the launch of the candidate with this number.
type Launches<'a> = &'a mut dyn FnMut(usize) -> Launch;

/// Finds the fastest setting of a kernel on one device, and remembers it on disk.
///
/// ```
/// use warptile::Tuner;
/// use warptile::prelude::*;
///
/// #[kernel]
/// fn double(x: &mut OutTile<f32>) {
///     x.store(x.load() * 2.0);
/// }
///
/// let device = Device::best()?;
/// let mut x = device.tensor([5000], &[1.0; 5000])?;
/// let tuning = Tuner::new(&device).tune([256, 1024], |&tile| double(x.partition([tile])))?;
/// assert_eq!(x.to_vec()?, [1.0; 5000]);
/// double(x.partition([*tuning.best()])).launch(&device)?;
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is tuned until `tune` is called"]
pub struct Tuner {
    device: Device,
    rules: Rules,
    records: Option<DiskCache>,
    is_quiet: bool,
}

impl Tuner {
    /// A tuner for launches on `device`.
    pub fn new(device: &Device) -> Tuner {
        Tuner { device: device.clone(), rules: Rules::default(), records: None, is_quiet: false }
    }

    /// Lets a float differ from the reference's `r` by `absolute + relative * r.abs()`. The default
    /// allows for sums that are taken in another order.
    pub fn tolerance(mut self, relative: f64, absolute: f64) -> Tuner {
        self.rules.tolerance = Some(compare::Tolerance { relative, absolute });
        self
    }

    /// Accepts NaN where the reference has it too. By default any NaN drops its candidate.
    pub fn allow_nan(mut self) -> Tuner {
        self.rules.allows_nan = true;
        self
    }

    /// Leaves the tensor for the kernel's parameter `name` out of the comparison. It is still restored.
    /// Tuning is refused if no candidate writes a parameter of that name.
    pub fn scratch(mut self, name: &str) -> Tuner {
        self.rules.scratch.push(name.to_owned());
        self
    }

    /// Keeps records in `records`, and not in [the user's cache](DiskCache::user). With a limit of 0
    /// nothing is read or stored.
    pub fn records(mut self, records: DiskCache) -> Tuner {
        self.records = Some(records);
        self
    }

    /// Shows no progress bar, even on a terminal.
    pub fn quiet(mut self) -> Tuner {
        self.is_quiet = true;
        self
    }

    /// Finds the candidate of `space` whose `launch` is fastest, and leaves every tensor as it was.
    ///
    /// The first candidate that runs is the reference: one that gives other results is dropped, as
    /// is one that cannot be compiled. `launch` is called many times for each, and a candidate's
    /// `Debug` text names it. The interpreter checks them all, and chooses the first that is left.
    #[track_caller]
    pub fn tune<C: Debug>(
        &self,
        space: impl IntoIterator<Item = C>,
        mut launch: impl FnMut(&C) -> Launch,
    ) -> Result<Tuning<C>> {
        let space = Vec::from_iter(space);
        let names = Vec::from_iter(space.iter().map(|it| record::one_line(&format!("{it:?}"))));
        let (outcomes, was_stored) = self.outcomes(&names, &mut |nth| launch(&space[nth]))?;
        Ok(Tuning::new(space, outcomes, was_stored))
    }

    /// Each candidate's outcome, of which at least one is not a drop, and whether they were stored.
    #[track_caller]
    fn outcomes(&self, names: &[String], launches: Launches) -> Result<(Vec<Outcome>, bool)> {
        let caller = Location::caller();
        let refuse = |error| Error::from(Located::new(error, Span::from(caller)));
        if names.is_empty() {
            return Err(refuse(TuneError::EmptySpace));
        }
        self.rules.check_scratch((0..names.len()).map(&mut *launches)).map_err(refuse)?;
        let key = TuningKey::new(&self.device, &self.rules, names, launches);
        let _span = tracing::info_span!("tune", kernel = key.kernel).entered();
        let records = match (self.device.arch(), &self.records) {
            (None, _) => DiskCache::new("", 0),
            (Some(_), Some(records)) => records.clone(),
            (Some(_), None) => DiskCache::user()?,
        };
        let _turn = match records.get_or_claim(&key.digest, PATIENCE) {
            Ok(record) => match record::read(&record, names) {
                Some(outcomes) => return Ok((outcomes, true)),
                None => None,
            },
            Err(turn) => turn,
        };
        let (outcomes, is_lasting) = contest::hold(self, key.kernel, names, launches)?;
        if report::best(&outcomes).is_none() {
            return Err(refuse(TuneError::none_left(key.kernel, names, &outcomes)));
        }
        let record = key.record(names, &outcomes);
        if is_lasting && let Err(error) = records.put(&key.digest, &key.label(), record.as_bytes())
        {
            tracing::warn!("a tuning was not stored: {error}");
        }
        Ok((outcomes, false))
    }
}
