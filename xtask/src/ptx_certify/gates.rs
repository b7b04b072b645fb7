//! Every form is accepted at the targets and versions that the table claims, and at no others.

use std::collections::BTreeMap;

use miette::Result;
use warptile_ptx::{IsaVersion, SpecialRegister, Target};

use super::ptxas::Ptxas;
use super::{Case, Outcome, in_parallel};

/// Tries each line on each target: at its first version and the one before, or at the newest.
pub fn certify(ptxas: &Ptxas, cases: &[&Case], at_first_version: bool) -> Result<Outcome> {
    let specials: Vec<(String, _)> = SpecialRegister::all()
        .map(|special| {
            let (ty, lane) = (special.ty.name(), if special.is_vector { ".x" } else { "" });
            (format!("mov.{ty} %{ty}_0, {}{lane};", special.name), special)
        })
        .collect();
    let targets: Vec<Target> = ptxas.targets().collect();
    let before: BTreeMap<_, _> = IsaVersion::all().skip(1).zip(IsaVersion::all()).collect();
    in_parallel(&targets, |&target| {
        let forms = cases.iter().map(|case| (case.line.as_str(), case.form.version_on(target)));
        let specials = specials.iter().map(|(line, special)| {
            let first = special.version.max(target.first_version());
            (line.as_str(), special.targets.has(target).then_some(first))
        });
        let mut trials: BTreeMap<IsaVersion, (Vec<&str>, Vec<bool>)> = BTreeMap::new();
        let mut add = |version, line, is_claimed| {
            let (lines, claims) = trials.entry(version).or_default();
            lines.push(line);
            claims.push(is_claimed);
        };
        for (line, first) in forms.chain(specials) {
            match first.filter(|first| *first <= ptxas.newest) {
                first if !at_first_version => add(ptxas.newest, line, first.is_some()),
                Some(first) => {
                    add(first, line, true);
                    if first > target.first_version() {
                        add(before[&first], line, false);
                    }
                }
                None => {}
            }
        }
        let mut outcome = Outcome::default();
        for (version, (lines, claims)) in trials {
            let verdicts = ptxas.verdicts((target, version), &lines)?;
            for ((line, is_claimed), verdict) in lines.iter().zip(claims).zip(verdicts) {
                let ours = (!is_claimed).then_some("the table does not claim it");
                outcome.compare((target, version), line, ours, verdict.as_deref());
            }
        }
        Ok(outcome)
    })
}
