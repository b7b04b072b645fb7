//! Lines one step away from a valid one, on which our checker and ptxas must agree.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fastrand::Rng;
use miette::Result;
use warptile_ptx::{Access, Operand, Register, RegisterType, Target};

use super::ptxas::{Ptxas, our_verdicts};
use super::{Case, Outcome, in_parallel};

const CONSTANTS: [i64; 14] = [-1, 0, 1, 2, 3, 4, 5, 15, 16, 24, 32, 128, 256, 512];

/// Modifiers changed, added, dropped, repeated and reordered.
pub fn of_spellings(all: &[Case], cases: &[&Case], seed: u64) -> Vec<(Target, String)> {
    let mut rng = Rng::with_seed(seed);
    let mut known: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for case in all {
        known.entry(case.form.name()).or_default().extend(case.modifiers());
    }
    let everywhere: Vec<&str> =
        BTreeSet::from_iter(known.values().flatten().copied()).into_iter().collect();
    let mut lines = Vec::new();
    for case in cases {
        let own: Vec<&str> = known[case.form.name()].iter().copied().collect();
        for change in 0..8 {
            let mut modifiers: Vec<&str> = case.modifiers().collect();
            let pool = if change % 2 == 0 && !own.is_empty() { &own } else { &everywhere };
            let (other, at) = (pool[rng.usize(..pool.len())], rng.usize(..modifiers.len().max(1)));
            match change {
                0 | 1 => modifiers.insert(at, other),
                _ if modifiers.is_empty() => break,
                2..=4 => modifiers[at] = other,
                5 => _ = modifiers.remove(at),
                6 => modifiers.insert(at, modifiers[at]),
                _ => rng.shuffle(&mut modifiers),
            }
            let dotted: String = modifiers.iter().flat_map(|modifier| [".", modifier]).collect();
            let line = format!("{}{dotted}{}", case.form.name(), case.operand_text());
            lines.push((case.some_target(&mut rng), line));
        }
    }
    lines
}

/// Each operand as every class of register, as constants and as other kinds, and one operand
/// more or fewer.
pub fn of_operands(cases: &[&Case], seed: u64) -> Vec<(Target, String)> {
    let mut rng = Rng::with_seed(seed);
    let mut lines = Vec::new();
    for case in cases {
        let (target, example) = (case.some_target(&mut rng), case.form.example());
        let mut lists = changes(example.operands());
        lists.extend(example.operands().split_last().map(|(_, fewer)| fewer.to_vec()));
        // A sink elsewhere is a syntax error or crashes ptxas, and both are slow to try.
        let has_sinks = ["atomic", "compare", "logic", "synchronize"]
            .contains(&case.form.origin().0)
            && !case.line.starts_with("clusterlaunchcontrol")
            && !matches!(example.operands().first(), Some(Operand::Vector(_)));
        if has_sinks && case.form.parameters().first().is_some_and(|d| d.access() == Access::Write)
        {
            lists.push([&[Operand::Sink], &example.operands()[1..]].concat());
        }
        lists.push([example.operands(), &[register(RegisterType::B32, 299)]].concat());
        for operands in lists {
            let operands: Vec<String> = operands.iter().map(Operand::to_string).collect();
            lines.push((target, format!("{} {};", case.form.spelling(), operands.join(", "))));
        }
        lines.extend(
            ["@%pred_299", "@!%pred_299"].map(|at| (target, format!("{at} {}", case.line))),
        );
    }
    lines
}

fn register(ty: RegisterType, number: usize) -> Operand {
    Register::new(format!("%{}_{number}", ty.name()), ty).into()
}

fn changes(parts: &[Operand]) -> Vec<Vec<Operand>> {
    let with = |at: usize, part| [&parts[..at], &[part], &parts[at + 1..]].concat();
    let places = parts.iter().enumerate();
    places.flat_map(|(at, part)| variants(part).into_iter().map(move |new| with(at, new))).collect()
}

fn variants(operand: &Operand) -> Vec<Operand> {
    let types = || RegisterType::ALL.iter().copied();
    let registers = types().map(|ty| register(ty, 298));
    match operand {
        Operand::Vector(elements) => {
            let of = |ty, length| Operand::vector((0..length).map(|number| register(ty, number)));
            let Some(Operand::Register(first)) = elements.first() else { return Vec::new() };
            let lengths = [elements.len() - 1, elements.len() + 1].into_iter().filter(|n| *n > 0);
            let retyped = types().map(|ty| of(ty, elements.len()));
            let lane = |last| Operand::vector(elements[1..].iter().cloned().chain([last]));
            let lanes = [Operand::Sink, Operand::Integer(1), Operand::F32(1.0)].map(lane);
            let lanes = lanes.into_iter().filter(|_| elements.len() > 1);
            retyped.chain(lengths.map(|length| of(first.ty, length))).chain(lanes).collect()
        }
        Operand::Pair(parts) => {
            let [first, second] = &**parts;
            let mut pairs = vec![first.clone(), Operand::pair(Operand::Sink, second.clone())];
            pairs.push(Operand::pair(first.clone(), Operand::Sink));
            pairs.extend(registers.clone().map(|other| Operand::pair(other, second.clone())));
            pairs.extend(registers.map(|other| Operand::pair(first.clone(), other)));
            pairs
        }
        Operand::Bracket(parts) if parts.len() == 1 => {
            let variables =
                ["in_global", "in_shared", "in_const"].map(|v| Operand::Symbol(v.into()));
            let bases = registers.chain(variables).map(|base| Operand::address(base, 0));
            bases.chain([Operand::address(parts[0].clone(), 16), parts[0].clone()]).collect()
        }
        Operand::Bracket(parts) => {
            // Other parts are syntax errors, and those are slow to try.
            let is_named =
                |part: &Operand| matches!(part, Operand::Register(_) | Operand::Vector(_));
            changes(parts)
                .into_iter()
                .filter(|parts| parts.iter().all(is_named))
                .map(Operand::Bracket)
                .collect()
        }
        _ => {
            let others = [Operand::F32(1.0), Operand::F64(1.0)];
            let named = ["%tid.x", "in_shared"].map(|name| Operand::Symbol(name.into()));
            registers.chain(CONSTANTS.map(Operand::Integer)).chain(others).chain(named).collect()
        }
    }
}

pub fn certify(ptxas: &Ptxas, lines: &[(Target, String)]) -> Result<Outcome> {
    let mut by_target: BTreeMap<String, (Target, Vec<&str>)> = BTreeMap::new();
    for (target, line) in lines.iter().filter(|(t, _)| t.first_version() <= ptxas.newest) {
        by_target.entry(target.to_string()).or_insert((*target, Vec::new())).1.push(line);
    }
    in_parallel(&Vec::from_iter(by_target.into_values()), |(target, lines)| {
        let (header, mut outcome) = ((*target, ptxas.newest), Outcome::default());
        let (ours, theirs) = (our_verdicts(header, lines), ptxas.verdicts(header, lines)?);
        for ((line, ours), mut theirs) in lines.iter().zip(ours).zip(theirs) {
            // An error inside one of ptxas's own expansions can land on an innocent line.
            if ours.is_none() && theirs.as_ref().is_some_and(|why| why.ends_with("'mov'")) {
                theirs = ptxas.verdicts(header, &[line])?.remove(0);
            }
            outcome.compare(header, line, ours.as_deref(), theirs.as_deref());
        }
        Ok(outcome)
    })
}
