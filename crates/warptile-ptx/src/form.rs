//! Forms: finding those of a spelling, and listing them all.

use std::fmt;
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashSet;

use crate::error::quoted;
use crate::parameter::joined;
use crate::table::{Gate, Row, Rule, TABLE, Template, Word, WordSet, Words, modifiers};
use crate::{Effects, Error, IsaVersion, Opcode, Parameter, Section, Target, TargetSet};

/// One row of the table with one choice of modifiers. It displays as its syntax line.
///
/// Forms that share a spelling differ in their operands.
#[derive(Clone, Copy)]
pub struct Form {
    pub(crate) row: &'static Row,
    pub(crate) words: Words,
}

/// The identity of a row of the table: one shape of operands, with all its choices of modifiers.
///
/// Rows are numbered in the table's order, so the numbers change when the table does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowId(usize);

impl RowId {
    /// Every row.
    pub fn all() -> impl Iterator<Item = RowId> {
        (0..TABLE.rows.len()).map(RowId)
    }

    /// A small number for indexing side tables.
    pub fn index(self) -> usize {
        self.0
    }

    /// The forms of the row.
    pub fn forms(self) -> impl Iterator<Item = Form> {
        Form::of_row(&TABLE.rows[self.0])
    }
}

impl Form {
    /// Every form, a row at a time. Nothing is computed until it is asked for.
    pub fn all() -> impl Iterator<Item = Form> {
        TABLE.rows.iter().flat_map(Self::of_row)
    }

    fn of_row(row: &'static Row) -> impl Iterator<Item = Form> {
        let mut choices = Some(vec![0; row.slots.len()]);
        let combinations = std::iter::from_fn(move || {
            let current = choices.as_mut()?;
            let form = Form::chosen(row, current);
            match (0..current.len()).rfind(|slot| current[*slot] + 1 < row.slots[*slot].len()) {
                Some(slot) => {
                    current[slot] += 1;
                    current[slot + 1..].fill(0);
                }
                None => choices = None,
            }
            Some(form)
        });
        combinations.filter(|form| form.broken_rule().is_none())
    }

    /// The form with one choice from each slot, whether or not the rules allow it.
    pub(crate) fn chosen(row: &'static Row, choices: &[usize]) -> Form {
        let mut words = Words::default();
        let chosen = row.slots.iter().zip(choices).flat_map(|(slot, choice)| &slot[*choice]);
        words.iter_mut().zip(chosen).for_each(|(place, word)| *place = *word);
        Form { row, words }
    }

    /// The forms that `opcode` spells, with its modifiers in any order that ptxas takes.
    pub fn find(opcode: &str) -> Result<Vec<Form>, Error> {
        let refuse = |reason: String| Error::Spelling { opcode: quoted(opcode), reason };
        let Some((name, rest)) = TABLE.split(opcode) else {
            return Err(refuse("no instruction has this name".to_owned()));
        };
        let rows = || TABLE.rows_of(name);
        let foreign = || {
            let is_known = |text| TABLE.ids.get(text).is_some_and(|w| rows().any(|r| r.knows(*w)));
            let text = modifiers(rest).find(|text| !is_known(*text))?;
            Some(format!("`{}` has no modifier `{}`", TABLE.text(name), quoted(text)))
        };
        let (mut written, mut count) = (Words::default(), 0);
        for text in modifiers(rest) {
            let Some(word) = TABLE.ids.get(text).filter(|_| count + 1 < written.len()) else {
                return Err(refuse(foreign().unwrap_or("it has too many modifiers".to_owned())));
            };
            if !(TABLE.repeatable.has(*word) && written.contains(word)) {
                written[count] = *word;
                count += 1;
            }
        }
        let written = &written[..count];
        let present = WordSet::of(written);
        let (mut found, mut broken) = (Vec::new(), None);
        for row in rows().filter(|row| row.vocabulary.includes(&present)) {
            let mut form = Form { row, words: Words::default() };
            form.words[0] = name;
            if assign(&row.slots[1..], written, &present, 0, &mut form.words[1..]) {
                match form.broken_rule() {
                    None => found.push(form),
                    Some(rule) => broken = broken.or(Some((rule, form))),
                }
            }
        }
        match broken {
            _ if !found.is_empty() => Ok(found),
            Some((Rule::Never(condition, ""), form)) => {
                Err(refuse(condition.describe(&form.words)))
            }
            Some((Rule::Never(_, reason), _)) => Err(refuse((*reason).to_owned())),
            _ => Err(refuse(foreign().unwrap_or_else(|| mismatch(rows(), written)))),
        }
    }

    pub(crate) fn broken_rule(&self) -> Option<&'static Rule> {
        (self.row.rules.iter())
            .find(|rule| matches!(rule, Rule::Never(condition, _) if condition.holds(&self.words)))
    }

    /// The row of the table that it belongs to.
    pub fn row(&self) -> RowId {
        RowId(self.row.index)
    }

    /// The instruction that it is a form of.
    pub fn opcode(&self) -> Opcode {
        TABLE.words[usize::from(self.words[0])].opcode.expect("a form starts with a name")
    }

    /// What it does besides computing its results.
    pub fn effects(&self) -> Effects {
        let stated = self.row.rules.iter().filter_map(|rule| match rule {
            Rule::Effects(condition, effects) if condition.holds(&self.words) => Some(*effects),
            _ => None,
        });
        stated.collect()
    }

    /// The name that its modifiers follow, such as `ld` or `cp.async.bulk.tensor`.
    pub fn name(&self) -> &'static str {
        TABLE.text(self.words[0])
    }

    /// The opcode with its modifiers, in the table's order.
    pub fn spelling(&self) -> String {
        self.words.iter().map(|word| TABLE.text(*word)).collect()
    }

    /// What it asks of each operand.
    pub fn parameters(&self) -> Vec<Parameter> {
        Template::resolve(&self.row.operands, &self.words)
    }

    /// The section of the ISA that describes it.
    pub fn section(&self) -> Section {
        TABLE.sections[self.row.section]
    }

    /// The file of `isa/`, without its extension, and the line on which its row is written.
    pub fn origin(&self) -> (&'static str, usize) {
        self.row.origin
    }

    /// The targets that have it.
    pub fn targets(&self) -> TargetSet {
        self.gate(Target::OLDEST).targets
    }

    /// The first version that has it on `target`, if the target has it at all.
    pub fn version_on(&self, target: Target) -> Option<IsaVersion> {
        let gate = self.gate(target);
        gate.targets.has(target).then_some(gate.version.max(target.first_version()))
    }

    /// The first version that has it on any target, and no earlier than [`IsaVersion::OLDEST`].
    pub fn first_version(&self) -> IsaVersion {
        let versions = self.targets().iter().filter_map(|target| self.version_on(target));
        versions.min().unwrap_or(IsaVersion::NEWEST)
    }

    /// Whether its gate may refuse this target or version. Quicker than working out the gate.
    pub(crate) fn may_be_barred(
        &self,
        target: Option<Target>,
        version: Option<IsaVersion>,
    ) -> bool {
        self.row.rules.iter().any(|rule| {
            let Rule::Needs(condition, gate, _) = rule else { return false };
            let is_met = target.is_none_or(|target| gate.targets.has(target))
                && version.is_none_or(|version| gate.version <= version);
            !is_met && condition.holds(&self.words)
        })
    }

    pub(crate) fn gate(&self, target: Target) -> Gate {
        self.row.rules.iter().fold(Gate::OPEN, |so_far, rule| match rule {
            Rule::Needs(condition, gate, on) if condition.holds(&self.words) => Gate {
                targets: so_far.targets & gate.targets,
                version: match on.has(target) {
                    true => so_far.version.max(gate.version),
                    false => so_far.version,
                },
            },
            _ => so_far,
        })
    }
}

/// Shares the `written` modifiers that `used` leaves among the slots, and puts them in `out` in
/// the slots' order.
fn assign(
    slots: &[Vec<Vec<Word>>],
    written: &[Word],
    present: &WordSet,
    used: u32,
    out: &mut [Word],
) -> bool {
    let Some((slot, later)) = slots.split_first() else {
        return used.count_ones() as usize == written.len();
    };
    let take = |used: u32, word: &Word| {
        let free = |at: &usize| used & 1 << at == 0;
        let at = (0..written.len()).filter(free).find(|at| written[*at] == *word)?;
        let meaning = TABLE.meaning(*word);
        let overtakes = |before: usize| meaning.is_ordered_with(TABLE.meaning(written[before]));
        let is_first = used.trailing_ones() as usize == at;
        (is_first || !(0..at).filter(free).any(overtakes)).then_some(used | 1 << at)
    };
    // A slot's empty run comes first, and is the last to try.
    slot.iter().rev().filter(|run| run.first().is_none_or(|word| present.has(*word))).any(|run| {
        let fits = (run.iter().try_fold(used, take))
            .is_some_and(|used| assign(later, written, present, used, &mut out[run.len()..]));
        if fits {
            out[..run.len()].copy_from_slice(run);
        }
        fits
    })
}

/// Says why no row takes these modifiers, though some row knows each.
fn mismatch(rows: impl Iterator<Item = &'static Row> + Clone, written: &[Word]) -> String {
    let together = |a: Word, b: Word| {
        rows.clone().any(|row| {
            let holds = |slot: &Vec<Vec<Word>>, word| slot.iter().any(|run| run.contains(&word));
            let slots = || row.slots.iter().enumerate();
            let in_one_run = |run: &Vec<Word>| a != b && run.contains(&a) && run.contains(&b);
            row.slots.iter().flatten().any(in_one_run)
                || (slots().filter(|(_, slot)| holds(slot, a)))
                    .any(|(first, _)| slots().any(|(other, slot)| other != first && holds(slot, b)))
        })
    };
    let mut pairs = (written.iter().enumerate())
        .flat_map(|(at, a)| written[at + 1..].iter().map(move |b| (*a, *b)));
    match pairs.find(|(a, b)| !together(*a, *b)) {
        Some((a, b)) if a == b => format!("`{}` is repeated", TABLE.text(a)),
        Some((a, b)) => format!("`{}` does not go with `{}`", TABLE.text(a), TABLE.text(b)),
        None => "a modifier is missing or out of place".to_owned(),
    }
}

/// Each distinct spelling once, in the table's order.
///
/// With a `mnemonic`, only those that start with its dotted words: `ld` leaves out `ldu`. With a
/// `target`, only those that it has.
pub fn spellings(mnemonic: Option<&str>, target: Option<Target>) -> impl Iterator<Item = String> {
    let extends = |long: &str, short: &str| {
        long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let rows = TABLE.rows.iter().filter(move |row| {
        let mut names = row.slots[0].iter().map(|name| TABLE.text(name[0]));
        mnemonic.is_none_or(|start| names.any(|name| extends(name, start) || extends(start, name)))
    });
    let mut seen = FxHashSet::default();
    (rows.flat_map(Form::of_row))
        .filter(move |form| target.is_none_or(|target| form.targets().has(target)))
        .filter(move |form| seen.insert(form.words))
        .map(|form| form.spelling())
        .filter(move |spelling| mnemonic.is_none_or(|start| extends(spelling, start)))
}

impl PartialEq for Form {
    fn eq(&self, other: &Form) -> bool {
        (self.row(), self.words) == (other.row(), other.words)
    }
}

impl Eq for Form {}

impl Hash for Form {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.row(), self.words).hash(state);
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{} {}", self.spelling(), joined(&self.parameters(), ", "));
        f.write_str(line.trim_end())
    }
}

impl fmt::Debug for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
