//! Finds the valid spellings nearest to an invalid one.

use rustc_hash::FxHashMap;
use strsim::normalized_damerau_levenshtein as likeness;

use crate::Form;
use crate::table::{Meaning, Row, TABLE, Word, modifiers};

const SUGGESTIONS: usize = 3;
/// Longer than any spelling. It bounds the work for text that is no opcode.
const LONGEST_OPCODE: usize = 400;
/// The cost of a modifier added or dropped. Replacing one costs less than doing both.
const EDIT: u32 = 100;

/// Up to three valid spellings that differ least from `opcode`, the nearest first.
pub fn nearest_spellings(opcode: &str) -> Vec<String> {
    if opcode.len() > LONGEST_OPCODE {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (name, cost, written) in likely_names(opcode) {
        let mut search = Search { written, unlikeness: FxHashMap::default() };
        let rows = || TABLE.rows_of(name);
        let known: Vec<Word> = search.written.iter().filter_map(|(_, word)| *word).collect();
        let shared = |row: &Row| known.iter().filter(|word| row.knows(**word)).count();
        let most = rows().map(shared).max().unwrap_or(0);
        for row in rows().filter(|row| shared(row) + 1 >= most) {
            found.extend(search.climb(row, name).map(|(distance, form)| (cost + distance, form)));
        }
    }
    let limit = found.iter().map(|(cost, _)| cost + EDIT / 4).min().unwrap_or(0);
    found.retain(|(cost, _)| *cost <= limit);
    let mut nearest = Vec::new();
    while nearest.len() < SUGGESTIONS
        && let Some((_, form)) = found.iter().min_by_key(|(cost, _)| *cost)
    {
        let spelling = form.spelling();
        found.retain(|(_, other)| other.spelling() != spelling);
        nearest.push(spelling);
    }
    nearest
}

type Written<'a> = Vec<(&'a str, Option<Word>)>;

/// The names that `opcode` may have meant, each with its cost and the modifiers that it leaves.
fn likely_names(opcode: &str) -> Vec<(Word, u32, Written<'_>)> {
    let parts: Vec<&str> = modifiers(opcode).collect();
    let Some((head, tail)) = parts.split_first() else { return Vec::new() };
    let root = |name: Word| modifiers(TABLE.text(name)).next().unwrap_or("");
    let all = || (0..TABLE.words.len() as Word).filter(|word| TABLE.is_name(*word));
    let is_known = all().any(|name| root(name) == *head);
    let mut names = Vec::new();
    for name in all() {
        let alike = match is_known {
            true => f64::from(root(name) == *head),
            false => likeness(root(name), &head.to_lowercase()),
        };
        if alike < 0.5 {
            continue;
        }
        let (mut cost, mut rest) = (((1.0 - alike) * 3.0 * f64::from(EDIT)) as u32, tail.to_vec());
        for part in modifiers(TABLE.text(name)).skip(1) {
            let closest = (0..rest.len()).map(|at| (unlikeness(part, rest[at]), at)).min();
            match closest.filter(|(unlike, _)| *unlike <= EDIT / 3) {
                Some((unlike, at)) => (cost, _) = (cost + unlike, rest.remove(at)),
                None => cost += EDIT,
            }
        }
        let written: Written = rest.iter().map(|t| (*t, TABLE.ids.get(*t).copied())).collect();
        let knows = |word| TABLE.rows_of(name).any(|row| row.knows(word));
        let foreign = written.iter().filter(|(_, word)| !word.is_some_and(knows)).count();
        names.push(((cost + EDIT * foreign as u32, foreign), (name, cost, written)));
    }
    let mut likeliest = Vec::new();
    while likeliest.len() < SUGGESTIONS
        && let Some(best) = (0..names.len()).min_by_key(|at| names[*at].0)
    {
        likeliest.push(names.remove(best).1);
    }
    likeliest
}

fn unlikeness(a: &str, b: &str) -> u32 {
    ((1.0 - likeness(a, b)) * f64::from(EDIT)) as u32
}

struct Search<'a> {
    written: Written<'a>,
    unlikeness: FxHashMap<(Word, usize), u32>,
}

impl Search<'_> {
    /// Improves one slot at a time, and gives the best form with those one step from it.
    fn climb(&mut self, row: &'static Row, name: Word) -> impl Iterator<Item = (u32, Form)> {
        let mut choices = vec![0; row.slots.len()];
        choices[0] = row.slots[0].iter().position(|run| run[0] == name).unwrap_or(0);
        let mut tried = Vec::new();
        // The first pass ignores the rules, which would bar the way to a good form.
        for penalty in [0, 10 * EDIT] {
            for slot in 0..choices.len() {
                let options =
                    if slot == 0 { choices[0]..choices[0] + 1 } else { 0..row.slots[slot].len() };
                let costs = options.map(|choice| {
                    choices[slot] = choice;
                    let form = Form::chosen(row, &choices);
                    let (distance, is_valid) = (self.distance(&form), form.broken_rule().is_none());
                    tried.extend(is_valid.then_some((distance, form)));
                    (distance + if is_valid { 0 } else { penalty }, choice)
                });
                choices[slot] = costs.min().map_or(0, |(_, choice)| choice);
            }
        }
        tried.into_iter()
    }

    fn distance(&mut self, form: &Form) -> u32 {
        let mut left: Vec<usize> = (0..self.written.len()).collect();
        let is_type = |word: &Word| matches!(TABLE.meaning(*word), Meaning::Type(_));
        let words = || form.words[1..].iter().copied().filter(|word| *word != 0);
        let mut added = Vec::new();
        for word in words() {
            match left.iter().position(|at| self.written[*at].1 == Some(word)) {
                Some(found) => drop(left.remove(found)),
                None => added.push(word),
            }
        }
        let written_types = self.written.iter().filter_map(|(_, word)| word.filter(is_type));
        let has = |word: Word| words().any(|own| own == word);
        let pairs = written_types.zip(words().filter(is_type));
        let mut cost = EDIT * pairs.filter(|(a, b)| a != b && has(*a)).count() as u32;
        for word in added {
            let replaced = left.iter().enumerate().map(|(index, at)| {
                let measure = || unlikeness(TABLE.text(word), self.written[*at].0);
                (*self.unlikeness.entry((word, *at)).or_insert_with(measure), index)
            });
            // Another type changes the meaning less than another operation does.
            let base = if is_type(&word) { EDIT * 2 / 5 } else { EDIT / 2 };
            match replaced.min() {
                Some((unlike, index)) => {
                    (cost, _) = (cost + base + unlike * 3 / 2, left.remove(index))
                }
                None => cost += EDIT,
            }
        }
        cost + EDIT * left.len() as u32
    }
}
