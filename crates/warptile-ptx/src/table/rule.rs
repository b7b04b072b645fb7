//! What narrows a row: conditions on its modifiers, formulas of them, and gates.

use super::{TABLE, Table, Word, WordSet, Words};
use crate::{Effects, Error, IsaVersion, Target, TargetSet};

/// The targets and the version that something needs.
#[derive(Clone, Copy)]
pub(crate) struct Gate {
    pub targets: TargetSet,
    pub version: IsaVersion,
}

impl Gate {
    pub const OPEN: Gate = Gate { targets: TargetSet::ALL, version: IsaVersion::OLDEST };

    pub fn admit(self, what: &str, target: Target, version: IsaVersion) -> Result<(), Error> {
        if !self.targets.has(target) {
            let what = what.to_owned();
            return Err(Error::WrongTarget { what, needed: self.targets, selected: target });
        }
        if self.version > version.max(IsaVersion::OLDEST) {
            let what = what.to_owned();
            return Err(Error::VersionTooOld { what, needed: self.version, selected: version });
        }
        Ok(())
    }
}

#[derive(Clone)]
pub(crate) enum Rule {
    /// No form meets the condition. The text, if any, says why.
    Never(Condition, &'static str),
    /// Forms that meet the condition need the gate. Its version binds only on the given targets.
    Needs(Condition, Gate, TargetSet),
    /// Forms that meet the condition have the effects.
    Effects(Condition, Effects),
}

/// Holds when all of its clauses do.
#[derive(Clone, Default)]
pub(crate) struct Condition(Vec<Clause>);

#[derive(Clone)]
enum Clause {
    /// One of the words is present, or with `wanted` false none is. With a `position`, only that
    /// one of the types is looked at.
    Any {
        words: Vec<Word>,
        position: Option<usize>,
        wanted: bool,
    },
    Exceeds(Formula, u32),
}

impl Condition {
    pub(super) fn read(text: &str, table: &mut Table) -> Option<Condition> {
        let clauses = text.split_whitespace().map(|clause| {
            if let Some((formula, limit)) = clause.split_once('>') {
                return Some(Clause::Exceeds(Formula::read(formula)?, limit.parse().ok()?));
            }
            let list = clause.trim_start_matches('!');
            let (position, list) = match list.split_once('=') {
                Some((ty, list)) => (Some(type_position(ty)?), list),
                None => (None, list),
            };
            let words = list.split('|').map(|word| table.intern(word)).collect();
            Some(Clause::Any { words, position, wanted: !clause.starts_with('!') })
        });
        clauses.collect::<Option<_>>().map(Condition)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The words that it asks about.
    pub(super) fn words(&self) -> impl Iterator<Item = Word> {
        self.0.iter().flat_map(|clause| match clause {
            Clause::Any { words, .. } => words.iter().copied(),
            Clause::Exceeds(..) => [].iter().copied(),
        })
    }

    /// This condition for one row, less what is known there. `None` if it can never hold.
    pub(super) fn within(&self, vocabulary: &WordSet, operands: &[Word]) -> Option<Condition> {
        let mut kept = Vec::new();
        for clause in &self.0 {
            let Clause::Any { words, position, wanted } = clause else {
                kept.push(clause.clone());
                continue;
            };
            let always = words.iter().any(|word| operands.contains(word));
            let possible = words.iter().filter(|word| vocabulary.has(**word));
            let words: Vec<Word> = possible.copied().collect();
            if !always && !words.is_empty() {
                kept.push(Clause::Any { words, position: *position, wanted: *wanted });
            } else if always != *wanted {
                return None;
            }
        }
        Some(Condition(kept))
    }

    pub fn holds(&self, form: &Words) -> bool {
        self.0.iter().all(|clause| match clause {
            Clause::Any { words, position: None, wanted } => {
                words.iter().any(|word| form.contains(word)) == *wanted
            }
            Clause::Any { words, position: Some(position), wanted } => {
                TABLE.types(form).nth(*position).is_some_and(|(ty, _)| words.contains(&ty))
                    == *wanted
            }
            Clause::Exceeds(formula, limit) => formula.value(form) > *limit,
        })
    }

    /// Says why a `never` rule with this condition refuses `form`.
    pub fn describe(&self, form: &Words) -> String {
        let quote = |word: &Word| format!("`{}`", TABLE.text(*word));
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for clause in &self.0 {
            match clause {
                Clause::Any { words, wanted: true, .. } => {
                    present.extend(words.iter().find(|word| form.contains(word)).map(quote));
                }
                Clause::Any { words, .. } => absent.extend(words.iter().map(quote)),
                Clause::Exceeds(..) => return "its sizes do not fit together".to_owned(),
            }
        }
        match (present.as_slice(), crate::error::choice(absent).as_str()) {
            ([], "") => "its modifiers do not go together".to_owned(),
            ([], needed) => format!("it needs {needed}"),
            ([only], "") => format!("{only} does not go with the rest"),
            ([first, rest @ ..], "") => format!("{first} does not go with {}", rest.join(" and ")),
            (_, needed) => format!("{} needs {needed}", present.join(" with ")),
        }
    }
}

/// Reads `T2` as 1.
pub(super) fn type_position(text: &str) -> Option<usize> {
    text.strip_prefix('T')?.parse::<usize>().ok()?.checked_sub(1)
}

/// Arithmetic on the numbers in a form's modifiers, from left to right. Division rounds up.
#[derive(Clone)]
pub(crate) struct Formula(Vec<(char, Term)>);

#[derive(Clone, Copy)]
enum Term {
    Number(u32),
    TypeBits(usize),
    /// A number in the modifier that has this pattern, and which of its numbers.
    Modifier(&'static str, usize),
}

/// Each variable, the modifier that sets it with `#` for a number, and which number it is.
const VARIABLES: &[(&str, &str, usize)] = &[
    ("v", ".v#", 0),
    ("x", ".x#", 0),
    ("dim", ".#d", 0),
    ("m", ".m#n#k#", 0),
    ("n", ".m#n#k#", 1),
    ("k", ".m#n#k#", 2),
    ("kept", ".sp::#:#", 0),
    ("group", ".sp::#:#", 1),
    ("ctas", ".cta_group::#", 0),
];

pub(super) fn sets_variable(modifier: &str) -> bool {
    VARIABLES.iter().any(|(_, pattern, _)| number_in(modifier, pattern, 0).is_some())
}

impl Formula {
    pub(super) fn read(text: &str) -> Option<Formula> {
        const OPERATORS: [char; 4] = ['+', '-', '*', '/'];
        let terms = text.split(OPERATORS).map(|term| {
            let variable = VARIABLES.iter().find(|(name, ..)| *name == term);
            (term.parse().ok().map(Term::Number))
                .or(type_position(term).map(Term::TypeBits))
                .or(variable.map(|(_, pattern, index)| Term::Modifier(pattern, *index)))
        });
        let operators = ['+'].into_iter().chain(text.chars().filter(|c| OPERATORS.contains(c)));
        operators.zip(terms).map(|(op, term)| Some((op, term?))).collect::<Option<_>>().map(Formula)
    }

    /// A variable whose modifier is absent counts as 1.
    pub fn value(&self, form: &Words) -> u32 {
        self.0.iter().fold(0, |total, (operator, term)| {
            let value = match *term {
                Term::Number(number) => Some(number),
                Term::TypeBits(at) => TABLE.types(form).nth(at).map(|(_, ty)| ty.bits.into()),
                Term::Modifier(pattern, index) => modifier_number(form, pattern, index),
            };
            match (operator, value.unwrap_or(1)) {
                ('+', value) => total + value,
                ('-', value) => total.saturating_sub(value),
                ('*', value) => total * value,
                (_, value) => total.div_ceil(value),
            }
        })
    }
}

/// The number at `index` in the modifier that matches `pattern`, where `#` stands for a number.
pub(crate) fn modifier_number(form: &Words, pattern: &str, index: usize) -> Option<u32> {
    let modifiers = form[1..].iter().take_while(|word| **word != 0);
    modifiers.map(|word| TABLE.text(*word)).find_map(|text| number_in(text, pattern, index))
}

fn number_in(mut text: &str, pattern: &str, index: usize) -> Option<u32> {
    let (mut found, mut position) = (None, 0);
    for wanted in pattern.bytes() {
        if wanted == b'#' {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            let number = text[..digits].parse().ok()?;
            found = found.or((position == index).then_some(number));
            (text, position) = (&text[digits..], position + 1);
        } else {
            text = (text.bytes().next()? == wanted).then(|| &text[1..])?;
        }
    }
    found.filter(|_| text.is_empty())
}
