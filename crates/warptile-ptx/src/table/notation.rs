//! Reads the notation of the files in `isa/`, which `isa/README.md` describes.

use rustc_hash::FxHashMap;

use super::rule::Condition;
use super::{Gate, Row, Rule, Section, SpecialRegister, Table, Template, WordSet, modifiers};
use crate::{Effects, Opcode, RegisterType, TargetSet};

/// The files are part of this crate, and any test would find a line that does not read.
pub(super) fn read(files: &[(&'static str, &'static str)]) -> Table {
    let mut reader = Reader::default();
    reader.table.intern("");
    for (file, text) in files {
        for (index, line) in text.lines().chain([""]).enumerate() {
            if reader.line(line, (file, index + 1)).is_none() {
                panic!("isa/{file}.isa:{} breaks a rule of isa/README.md", index + 1);
            }
        }
    }
    reader.table
}

#[derive(Default)]
struct Reader {
    table: Table,
    abbreviations: FxHashMap<&'static str, String>,
    section: usize,
    /// The paragraph's rows start here, and share its rules.
    first_row: usize,
    rules: Vec<Rule>,
}

impl Reader {
    fn line(&mut self, line: &'static str, origin: (&'static str, usize)) -> Option<()> {
        let (keyword, rest) = first_word(line);
        match keyword {
            "" => self.end_paragraph()?,
            "#" => {}
            "section" => {
                let (number, title) = first_word(rest);
                let sections = &mut self.table.sections;
                let known = sections.iter().position(|section| section.number == number);
                self.section = known.unwrap_or(sections.len());
                sections.extend(known.is_none().then_some(Section { number, title }));
            }
            "repeats" => {
                let words: Vec<_> = rest.split('|').map(|word| self.table.intern(word)).collect();
                self.table.repeatable = WordSet::of(&words);
            }
            "let" => {
                let (name, value) = rest.split_once(" = ")?;
                self.abbreviations.insert(name.strip_prefix('$')?, self.spell_out(value)?);
            }
            "never" => {
                let (condition, reason) = rest.split_once(" because ").unwrap_or((rest, ""));
                let condition = Condition::read(&self.spell_out(condition)?, &mut self.table)?;
                self.rules.push(Rule::Never(condition, reason));
            }
            "needs" => {
                let (gate, condition) = rest.split_once(" if ").unwrap_or((rest, ""));
                let (gate, on) = gate.split_once(" on ").unwrap_or((gate, "sm_75+"));
                let condition = Condition::read(&self.spell_out(condition)?, &mut self.table)?;
                let on = TargetSet::from_notation(on)?;
                self.rules.push(Rule::Needs(condition, read_gate(gate)?, on));
            }
            "effects" => {
                let (words, condition) = rest.split_once(" if ").unwrap_or((rest, ""));
                let condition = Condition::read(&self.spell_out(condition)?, &mut self.table)?;
                let flags = words.split(' ').filter(|word| *word != "none");
                let effects = flags.map(|word| Effects::from_name(&word.to_uppercase()));
                self.rules.push(Rule::Effects(condition, effects.collect::<Option<_>>()?));
            }
            _ => {
                let (line, gate) = line.split_once(" @ ").unwrap_or((line, ""));
                self.entry(&self.spell_out(line)?, read_gate(gate)?, origin)?;
            }
        }
        Some(())
    }

    fn entry(&mut self, line: &str, gate: Gate, origin: (&'static str, usize)) -> Option<()> {
        let (names, rest) = first_word(line);
        let (second, rest) = first_word(rest);
        match names {
            "directive" => {
                self.table.directives.extend(expand(second).into_iter().map(|name| (name, gate)));
            }
            "register" => {
                let (ty, remark) = first_word(rest);
                let (is_vector, is_varying) = (ty.starts_with(".v4"), remark == "varying");
                let ty = RegisterType::named(ty.rsplit('.').next()?)?;
                let Gate { targets, version } = gate;
                for name in expand(second) {
                    let place = self.table.place_of_special(&name).err()?;
                    let special =
                        SpecialRegister { name, ty, is_vector, is_varying, targets, version };
                    self.table.specials.insert(place, special);
                }
            }
            _ => self.rows(names, second.trim_start_matches('-'), rest, gate, origin)?,
        }
        Some(())
    }

    fn rows(
        &mut self,
        names: &str,
        pattern: &str,
        operands: &str,
        gate: Gate,
        origin: (&'static str, usize),
    ) -> Option<()> {
        let table = &mut self.table;
        let name = |name: &String| Some(vec![table.intern_opcode(Opcode::named(name)?)]);
        let mut slots = vec![expand(names).iter().map(name).collect::<Option<Vec<_>>>()?];
        for group in groups(pattern) {
            let runs = expand(group);
            let words = |run: &String| modifiers(run).map(|word| table.intern(word)).collect();
            slots.push(runs.iter().map(words).collect());
        }
        let vocabulary = WordSet::of(slots.iter().flatten().flatten());
        for operands in operand_shapes(operands)? {
            for name in &slots[0] {
                table.words[usize::from(name[0])].rows.push(table.rows.len());
            }
            let operands = Template::read_list(&operands, table)?;
            table.rows.push(Row {
                index: table.rows.len(),
                section: self.section,
                origin,
                slots: slots.clone(),
                vocabulary,
                operands,
                rules: vec![Rule::Needs(Condition::default(), gate, TargetSet::ALL)],
            });
        }
        Some(())
    }

    /// Fails if the paragraph has rows and does not state their effects.
    fn end_paragraph(&mut self) -> Option<()> {
        let is_stated = |rule: &Rule| matches!(rule, Rule::Effects(when, _) if when.is_empty());
        if self.first_row < self.table.rows.len() && !self.rules.iter().any(is_stated) {
            return None;
        }
        for row in &mut self.table.rows[self.first_row..] {
            let mut operands = Vec::new();
            row.operands.iter().for_each(|operand| operand.names(&mut operands));
            let narrow = |condition: &Condition| condition.within(&row.vocabulary, &operands);
            row.rules.extend(self.rules.iter().filter_map(|rule| match rule {
                Rule::Never(condition, reason) => Some(Rule::Never(narrow(condition)?, reason)),
                Rule::Effects(condition, effects) => {
                    Some(Rule::Effects(narrow(condition)?, *effects))
                }
                Rule::Needs(condition, gate, on) => {
                    Some(Rule::Needs(narrow(condition)?, *gate, *on))
                }
            }));
        }
        self.rules.clear();
        self.first_row = self.table.rows.len();
        Some(())
    }

    /// Replaces each `$name` with its text.
    fn spell_out(&self, text: &str) -> Option<String> {
        let mut parts = text.split('$');
        let mut whole = parts.next()?.to_owned();
        for part in parts {
            let end = part.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(part.len());
            whole += self.abbreviations.get(&part[..end])?;
            whole += &part[end..];
        }
        Some(whole)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn read_gate(text: &str) -> Option<Gate> {
    text.split_whitespace().try_fold(Gate::OPEN, |gate, word| match word.starts_with("sm_") {
        true => Some(Gate { targets: TargetSet::from_notation(word)?, ..gate }),
        false => Some(Gate { version: word.parse().ok()?, ..gate }),
    })
}

fn nesting(c: char) -> i32 {
    i32::from(matches!(c, '(' | '{')) - i32::from(matches!(c, ')' | '}'))
}

/// Cuts a pattern before each outermost `.`, and before each group that starts a modifier.
fn groups(pattern: &str) -> Vec<&str> {
    let (mut depth, mut starts) = (0, Vec::new());
    for (at, c) in pattern.char_indices() {
        if depth == 0 && pattern[at..].trim_start_matches(['(', '{']).starts_with('.') {
            starts.push(at);
        }
        depth += nesting(c);
    }
    starts.push(pattern.len());
    starts.windows(2).map(|pair| &pattern[pair[0]..pair[1]]).collect()
}

/// Every text that a pattern stands for: `(a|b)` is a choice, and `{a|b}` may also be left out.
fn expand(pattern: &str) -> Vec<String> {
    let (mut done, mut current) = (Vec::new(), vec![String::new()]);
    let (mut depth, mut opened) = (0, 0);
    for (at, c) in pattern.char_indices() {
        match (depth, nesting(c)) {
            (0, 1) => opened = at,
            (0, _) if c == '|' => {
                done.append(&mut std::mem::replace(&mut current, vec!["".into()]))
            }
            (0, _) => current.iter_mut().for_each(|text| text.push(c)),
            (1, -1) => {
                let mut tails = expand(&pattern[opened + 1..at]);
                tails.splice(0..0, (c == '}').then(String::new));
                let joined =
                    |head: &String| tails.iter().map(|t| head.clone() + t).collect::<Vec<_>>();
                current = current.iter().flat_map(joined).collect();
            }
            _ => {}
        }
        depth += nesting(c);
    }
    done.append(&mut current);
    done
}

/// Every operand list that a row stands for: `<a>` is optional, and `<a or b>` is a choice.
fn operand_shapes(text: &str) -> Option<Vec<String>> {
    let Some((before, rest)) = text.split_once('<') else { return Some(vec![text.to_owned()]) };
    let (inner, after) = rest.split_once('>')?;
    let choices =
        if inner.contains(" or ") { inner.split(" or ").collect() } else { vec!["", inner] };
    let tails = operand_shapes(after)?;
    let joined = |choice| tails.iter().map(move |tail| format!("{before}{choice}{tail}"));
    Some(choices.into_iter().flat_map(joined).collect())
}
