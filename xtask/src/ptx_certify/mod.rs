//! `cargo xtask ptx-certify`: holds the PTX table and checker against the real ptxas.

mod codegen;
mod gates;
mod leniency;
mod misses;
mod nvrtc;
mod ptxas;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use fastrand::Rng;
use miette::{Result, bail};
use warptile_ptx::{Form, IsaVersion, Target};
use warptile_target::CudaVersion;

use ptxas::{Header, Ptxas};

/// A form, and its example as a line of PTX.
pub struct Case {
    form: Form,
    line: String,
    first_version: IsaVersion,
}

impl Case {
    fn new(form: Form) -> Case {
        Case { form, line: form.example().to_string(), first_version: form.first_version() }
    }

    fn opcode_end(&self) -> usize {
        self.line.find([' ', ';']).unwrap_or(self.line.len())
    }

    /// Without their dots.
    fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.line[self.form.name().len()..self.opcode_end()].split('.').skip(1)
    }

    fn operand_text(&self) -> &str {
        &self.line[self.opcode_end()..]
    }

    fn some_target(&self, rng: &mut Rng) -> Target {
        let targets: Vec<Target> = self.form.targets().iter().collect();
        targets[rng.usize(..targets.len())]
    }
}

/// How a set of lines was judged.
#[derive(Default)]
pub struct Outcome {
    accepted: usize,
    refused: usize,
    excused: BTreeMap<&'static str, usize>,
    disagreements: Vec<String>,
}

impl Outcome {
    fn compare(&mut self, header: Header, line: &str, ours: Option<&str>, theirs: Option<&str>) {
        let (target, version) = header;
        let mut disagree = |who, why| {
            self.disagreements
                .push(format!("{target} {version}\t{line}\tonly {who} refuses: {why}"));
        };
        match (ours, theirs) {
            (None, None) => self.accepted += 1,
            (Some(_), Some(_)) => self.refused += 1,
            (None, Some(why)) if leniency::is_fault_of_ptxas(line, why) => {
                *self.excused.entry("ptxas fails inside its own expansion").or_default() += 1;
            }
            (None, Some(why)) => disagree("ptxas", why),
            (Some(why), None) => match leniency::excuse(line, why) {
                Some(what) => *self.excused.entry(what).or_default() += 1,
                None => disagree("warptile", why),
            },
        }
    }

    fn add(&mut self, other: Outcome) {
        self.accepted += other.accepted;
        self.refused += other.refused;
        other.excused.iter().for_each(|(what, n)| *self.excused.entry(what).or_default() += n);
        self.disagreements.extend(other.disagreements);
    }
}

/// Does the jobs on every core that this process may use, and adds up their outcomes.
fn in_parallel<T: Sync>(jobs: &[T], run: impl Fn(&T) -> Result<Outcome> + Sync) -> Result<Outcome> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut total = Outcome::default();
        while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            total.add(run(job)?);
        }
        Ok(total)
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_fold(Outcome::default(), |mut total, worker| {
            let outcome: Result<Outcome> = worker.join().expect("a worker panicked");
            total.add(outcome?);
            Ok(total)
        })
    })
}

/// Up to `count` forms of each row and name, chosen by `seed`.
fn sample<'a>(cases: &[&'a Case], count: usize, seed: u64) -> Vec<&'a Case> {
    let mut rng = Rng::with_seed(seed);
    let mut rows: BTreeMap<_, Vec<&Case>> = BTreeMap::new();
    for case in cases {
        let shape = case.line.bytes().filter(|byte| matches!(byte, b'[' | b'|' | b'{')).count();
        rows.entry((case.form.origin(), case.form.name(), shape)).or_default().push(case);
    }
    let pick = |mut row: Vec<&'a Case>| {
        rng.shuffle(&mut row);
        row.into_iter().take(count)
    };
    rows.into_values().flat_map(pick).collect()
}

#[derive(clap::Args)]
pub struct Options {
    /// Certifies one part of the table, such as 3/8.
    #[arg(long, value_name = "I/N", default_value = "1/1", value_parser = read_shard)]
    shard: (usize, usize),
    /// Also generates machine code for every form, at sm_90, sm_90a, sm_100 and sm_100a.
    #[arg(long)]
    codegen: bool,
    /// Uses only this release of ptxas, such as 13.4. May be repeated.
    #[arg(long, value_name = "RELEASE")]
    ptxas: Vec<CudaVersion>,
    /// Runs only what `cargo xtask test` does.
    #[arg(long, exclusive = true)]
    quick: bool,
    /// Chooses the sampled forms and the near misses.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn read_shard(text: &str) -> Result<(usize, usize), &'static str> {
    text.split_once('/')
        .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)))
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("write I/N, with I from 1 to N")
}

/// How many forms of each row a pass takes. Every form is always tried on every target.
struct Effort {
    versions: usize,
    code: usize,
}

/// How many forms of each row the near misses start from.
const SPELLING_SAMPLE: usize = 60;
const OPERAND_SAMPLE: usize = 2;
const EVERY: usize = usize::MAX;
const CODE_TARGETS: [&str; 4] = ["sm_90", "sm_90a", "sm_100", "sm_100a"];
/// These have the forms that the others lack, and are only sampled.
const OTHER_CODE_TARGETS: [&str; 3] = ["sm_103a", "sm_107a", "sm_120a"];

pub fn run(options: &Options) -> Result<()> {
    if options.quick {
        return quick(false);
    }
    let releases = if options.ptxas.is_empty() { CudaVersion::ASSEMBLERS } else { &options.ptxas };
    let code = if options.codegen { EVERY } else { 0 };
    let effort = Effort { versions: EVERY, code };
    certify(releases, options.shard, options.seed, &effort)
}

/// The part that `cargo xtask test` runs.
pub fn quick(full: bool) -> Result<()> {
    let effort = match full {
        true => Effort { versions: EVERY, code: 8 },
        false => Effort { versions: 30, code: 1 },
    };
    certify(&[CudaVersion::V13_4], (1, 1), 1, &effort)
}

fn find_ptxas(release: CudaVersion) -> Result<Ptxas> {
    let path = crate::shell::install(release)?.tool("ptxas");
    match path.zip(IsaVersion::newest_for(release)) {
        Some((path, newest)) => Ok(Ptxas { path, release, newest }),
        None => bail!("CUDA {release} has no ptxas that the table describes"),
    }
}

fn certify(
    releases: &[CudaVersion],
    shard: (usize, usize),
    seed: u64,
    effort: &Effort,
) -> Result<()> {
    let all: Vec<Case> = Form::all().map(Case::new).collect();
    let cases: Vec<&Case> = all.iter().skip(shard.0 - 1).step_by(shard.1).collect();
    println!("{} of {} forms", cases.len(), all.len());
    let some = |count| if count == EVERY { cases.clone() } else { sample(&cases, count, seed) };
    let mut report = Report::default();
    let tools: Vec<Ptxas> = releases.iter().copied().map(find_ptxas).collect::<Result<_>>()?;
    for ptxas in &tools {
        let readable = |count| -> Vec<&Case> {
            some(count).into_iter().filter(|c| c.first_version <= ptxas.newest).collect()
        };
        // Many forms of a later ISA are syntax errors here, and each of those ends a run of ptxas.
        let later = some(1).into_iter().filter(|case| case.first_version > ptxas.newest);
        let tried: Vec<&Case> = readable(EVERY).into_iter().chain(later).collect();
        report.pass(ptxas, "targets", || gates::certify(ptxas, &tried, false))?;
        report.pass(ptxas, "first versions", || {
            gates::certify(ptxas, &some(effort.versions), true)
        })?;
        let lines = misses::of_spellings(&all, &readable(SPELLING_SAMPLE), seed);
        report.pass(ptxas, "other modifiers", || misses::certify(ptxas, &lines))?;
        let lines = misses::of_operands(&readable(OPERAND_SAMPLE), seed);
        report.pass(ptxas, "other operands", || misses::certify(ptxas, &lines))?;
    }
    // The slow passes run on the newest release alone.
    if let Some(ptxas) = tools.iter().max_by_key(|ptxas| ptxas.release) {
        report.pass(ptxas, "inline asm", || nvrtc::certify(ptxas, &some(1)))?;
        let whole = CODE_TARGETS.map(|target| (target, effort.code));
        let sampled = OTHER_CODE_TARGETS.map(|target| (target, effort.code.min(8)));
        for (name, count) in whole.into_iter().chain(sampled).filter(|(_, count)| *count > 0) {
            let (target, title) = (name.parse()?, format!("code for {name}"));
            report.pass(ptxas, &title, || codegen::certify(ptxas, &some(count), target))?;
        }
    }
    report.finish()
}

#[derive(Default)]
struct Report {
    total: Outcome,
}

impl Report {
    fn pass(
        &mut self,
        ptxas: &Ptxas,
        title: &str,
        run: impl Fn() -> Result<Outcome>,
    ) -> Result<()> {
        let start = Instant::now();
        let outcome = run()?;
        println!(
            "ptxas {} {title:<17} {:>9} accepted {:>9} refused {:>6} excused {:>5} disagree {:>5.0} s",
            ptxas.release,
            outcome.accepted,
            outcome.refused,
            outcome.excused.values().sum::<usize>(),
            outcome.disagreements.len(),
            start.elapsed().as_secs_f32(),
        );
        outcome.disagreements.iter().for_each(|line| eprintln!("{line}"));
        self.total.add(outcome);
        Ok(())
    }

    fn finish(self) -> Result<()> {
        for (what, count) in &self.total.excused {
            println!("{count:>7} excused: {what}");
        }
        match self.total.disagreements.len() {
            0 => Ok(()),
            count => bail!("ptxas and warptile disagree on {count} lines"),
        }
    }
}
