//! What tuning found.

use std::fmt::{self, Debug, Display};
use std::time::Duration;

/// The choice that a [`Tuner`](crate::Tuner) made. It displays as a table of all the candidates.
#[derive(Clone, Debug)]
pub struct Tuning<C> {
    space: Vec<C>,
    outcomes: Vec<Outcome>,
    best: usize,
    was_stored: bool,
}

/// What became of one candidate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its results agree with the reference's, and this is the median of its times on the GPU.
    Timed(Duration),
    /// Its results agree with the reference's. The interpreter times nothing.
    Agreed,
    /// It was dropped, since it was refused, or did not compile or run. This is the error.
    Failed(String),
    /// It was dropped for its results. This names the first element at fault.
    Differed(String),
}

/// Why there is no candidate to choose.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum TuneError {
    #[error("the space to tune is empty")]
    #[diagnostic(help("give at least one candidate"))]
    EmptySpace,

    #[error("`scratch` names `{name}`, and no candidate writes a parameter of that name")]
    #[diagnostic(help("name one of the outputs, which are {outputs:?}"))]
    UnknownScratch { name: String, outputs: Vec<&'static str> },

    /// `reasons` has a line for each candidate.
    #[error("every candidate for `{kernel}` was dropped:\n{}", reasons.join("\n"))]
    #[diagnostic(help("mend one of these, or add a candidate that suits the device"))]
    NoneLeft { kernel: String, reasons: Vec<String> },
}

impl TuneError {
    pub(super) fn none_left(kernel: &str, names: &[String], outcomes: &[Outcome]) -> TuneError {
        let reasons = names.iter().zip(outcomes).map(|(name, why)| format!("{name} {why}"));
        TuneError::NoneLeft { kernel: kernel.to_owned(), reasons: reasons.collect() }
    }
}

/// The number of the fastest candidate, or of the first among equals.
pub(super) fn best(outcomes: &[Outcome]) -> Option<usize> {
    let ranks = outcomes.iter().enumerate().filter_map(|(nth, outcome)| match outcome {
        Outcome::Timed(time) => Some((*time, nth)),
        Outcome::Agreed => Some((Duration::MAX, nth)),
        Outcome::Failed(_) | Outcome::Differed(_) => None,
    });
    ranks.min().map(|(_, nth)| nth)
}

impl<C> Tuning<C> {
    pub(super) fn new(space: Vec<C>, outcomes: Vec<Outcome>, was_stored: bool) -> Tuning<C> {
        let best = best(&outcomes).expect("a space that was wholly dropped is refused");
        Tuning { space, outcomes, best, was_stored }
    }

    /// The candidate that was chosen.
    pub fn best(&self) -> &C {
        &self.space[self.best]
    }

    /// Each candidate with what became of it, in the order of the space.
    pub fn outcomes(&self) -> impl ExactSizeIterator<Item = (&C, &Outcome)> {
        self.space.iter().zip(&self.outcomes)
    }

    /// Whether all this was read from a record, so that nothing was compiled or run.
    pub fn was_stored(&self) -> bool {
        self.was_stored
    }
}

impl<C: Debug> Display for Tuning<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.space.iter().map(|candidate| format!("{candidate:?}")));
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(100);
        let rows = names.iter().zip(&self.outcomes).enumerate().map(|(nth, (name, outcome))| {
            format!("{} {name:width$}  {outcome}", if nth == self.best { '*' } else { ' ' })
        });
        f.write_str(&Vec::from_iter(rows).join("\n"))
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Timed(time) => write!(f, "{time:.2?}"),
            Outcome::Agreed => f.write_str("agreed"),
            Outcome::Failed(reason) => write!(f, "failed: {reason}"),
            Outcome::Differed(reason) => write!(f, "differed: {reason}"),
        }
    }
}
