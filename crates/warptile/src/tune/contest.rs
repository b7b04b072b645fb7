//! Compiling, checking and timing the candidates.

use std::fmt::Write;
use std::time::Duration;

use indicatif::ProgressBar;
use miette::Diagnostic;
use warptile_driver::{Buffer, Error as DriverError, Event, Status, Stream};
use warptile_toolchain::Error as ToolError;

use super::backup::Backup;
use super::compare::Output;
use super::record::one_line;
use super::{Launches, Outcome, Tuner, progress};
use crate::{Error, Launch, Result};

/// Candidates take turns, so that a drift of the GPU's clock falls on them all alike.
const ROUNDS: usize = 5;
const SAMPLES_PER_TURN: usize = 5;
/// A candidate that is this many times slower than the leader takes no further turn.
const HOPELESS: u32 = 2;
/// Several times any L2 cache. Clearing it also lets the host queue ahead of the GPU.
const FLUSH_BYTES: u64 = 256 << 20;

struct Contest<'a> {
    tuner: &'a Tuner,
    kernel: &'a str,
    launches: Launches<'a>,
    backup: Backup<'a>,
    /// Those that are still in are `Agreed`.
    outcomes: Vec<Outcome>,
    is_lasting: bool,
}

/// Each candidate's outcome, and whether they would be the same on another day.
pub(super) fn hold(
    tuner: &Tuner,
    kernel: &str,
    names: &[String],
    launches: Launches,
) -> Result<(Vec<Outcome>, bool)> {
    // An earlier kernel's failure is not a candidate's.
    tuner.device.require_live("tuning")?;
    tuner.device.synchronize()?;
    let (backup, outcomes) = (Backup::new(&tuner.device), vec![Outcome::Agreed; names.len()]);
    let mut contest = Contest { tuner, kernel, launches, backup, outcomes, is_lasting: true };
    contest.compile()?;
    contest.check(names)?;
    if let Some(stream) = tuner.device.stream() {
        contest.time(stream)?;
    }
    tuner.device.synchronize()?;
    Ok((contest.outcomes, contest.is_lasting))
}

impl Contest<'_> {
    fn bar(&self, stage: &str, steps: usize) -> ProgressBar {
        progress::bar(self.tuner.is_quiet, stage, self.kernel, steps)
    }

    fn still_in(&self) -> Vec<usize> {
        (0..self.outcomes.len()).filter(|nth| self.outcomes[*nth] == Outcome::Agreed).collect()
    }

    fn launch(&mut self, nth: usize) -> Result<Launch> {
        let launch = (self.launches)(nth);
        self.tuner.device.require_own_tensors(&launch)?;
        Ok(launch)
    }

    /// Drops a candidate for `error`, unless that has left the GPU unusable.
    fn fail(&mut self, nth: usize, error: Error) -> Result<()> {
        self.is_lasting &= match &error {
            Error::Driver(DriverError::Fault { .. }) => return Err(error),
            Error::Driver(error) => error.status() != Some(Status::OUT_OF_MEMORY),
            Error::Toolchain(error) => {
                matches!(error, ToolError::Assemble { .. } | ToolError::Compile { .. })
            }
            Error::Bundle(_) | Error::Recording(_) => false,
            _ => true,
        };
        let mut reason = error.to_string();
        match (error.span(), error.help()) {
            (Some(span), _) => _ = write!(reason, ", at {span}"),
            (None, Some(help)) => _ = write!(reason, "; {help}"),
            (None, None) => {}
        }
        self.outcomes[nth] = Outcome::Failed(one_line(&reason));
        Ok(())
    }

    fn compile(&mut self) -> Result<()> {
        let launches =
            (0..self.outcomes.len()).map(|nth| self.launch(nth)).collect::<Result<_>>()?;
        let bar = self.bar("compiling", self.outcomes.len());
        let compiled = self.tuner.device.compile_list(launches, &|| bar.inc(1));
        let mut compiled = compiled.into_iter().enumerate();
        compiled
            .try_for_each(|(nth, kernel)| kernel.map(drop).or_else(|error| self.fail(nth, error)))
    }

    fn check(&mut self, names: &[String]) -> Result<()> {
        let (Tuner { device, rules, .. }, candidates) = (self.tuner, self.still_in());
        let bar = self.bar("checking", candidates.len());
        let mut reference: Option<(&str, Vec<Output>)> = None;
        for nth in candidates {
            let launch = self.launch(nth)?;
            let mut outputs = rules.outputs(&launch);
            let ran = self.backup.around(launch, |launch| {
                match launch.launch(device).and_then(|()| device.synchronize()) {
                    Ok(()) => outputs.iter_mut().try_for_each(Output::fetch).map(Ok),
                    failure => Ok(failure),
                }
            })??;
            bar.inc(1);
            if let Err(error) = ran {
                self.fail(nth, error)?;
                continue;
            }
            let fault = match &reference {
                Some((name, expected)) => rules.difference(&outputs, expected, name),
                None => rules.flaw(&outputs),
            };
            match fault {
                Some(fault) => self.outcomes[nth] = Outcome::Differed(fault),
                None => _ = reference.get_or_insert((&names[nth], outputs)),
            }
        }
        Ok(())
    }

    fn time(&mut self, stream: &Stream) -> Result<()> {
        let mut field = Vec::from_iter(self.still_in().into_iter().map(|nth| (nth, Vec::new())));
        if field.is_empty() {
            return Ok(());
        }
        let (clock, bar) = (Clock::new(stream)?, self.bar("timing", ROUNDS * field.len()));
        let mut limit = Duration::MAX;
        for _ in 0..ROUNDS {
            for (nth, samples) in &mut field {
                if median(samples) <= limit {
                    for time in self.turn(*nth, &clock)? {
                        samples.insert(samples.partition_point(|other| *other < time), time);
                    }
                }
                bar.inc(1);
            }
            let leader = field.iter().map(|(_, samples)| median(samples)).min();
            limit = leader.unwrap_or_default() * HOPELESS;
            // Nobody always follows the same rival.
            field.reverse();
        }
        for (nth, samples) in field {
            self.outcomes[nth] = Outcome::Timed(median(&samples));
        }
        Ok(())
    }

    /// Each sample starts from the user's own data, and from a cache that holds none of it.
    fn turn(&mut self, nth: usize, clock: &Clock) -> Result<Vec<Duration>> {
        let (device, stream) = (&self.tuner.device, clock.flush.stream());
        for [start, end] in &clock.marks {
            let launch = self.launch(nth)?;
            self.backup.around(launch, |launch| -> Result<()> {
                clock.flush.fill(0)?;
                start.record(stream)?;
                launch.launch(device)?;
                Ok(end.record(stream)?)
            })??;
        }
        clock.marks.iter().map(|[start, end]| Ok(end.elapsed_since(start)?)).collect()
    }
}

struct Clock {
    flush: Buffer,
    marks: Vec<[Event; 2]>,
}

impl Clock {
    fn new(stream: &Stream) -> Result<Clock> {
        let context = stream.context();
        let pair = |_| Ok([Event::new(context)?, Event::new(context)?]);
        let flush = Buffer::new(stream, FLUSH_BYTES.min(context.device().memory / 64) as usize)?;
        Ok(Clock { flush, marks: (0..SAMPLES_PER_TURN).map(pair).collect::<Result<_>>()? })
    }
}

fn median(sorted: &[Duration]) -> Duration {
    sorted.get(sorted.len() / 2).copied().unwrap_or_default()
}
