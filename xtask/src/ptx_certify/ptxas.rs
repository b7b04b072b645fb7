//! Asks ptxas, and our checker, which of many lines they refuse.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile_ptx::{IsaVersion, RegisterType, Target};
use warptile_target::CudaVersion;

/// Start-up costs as much as 3,000 lines, and very long kernels are slower a line.
const MOST_LINES: usize = 20_000;
/// After a syntax error, more are likely, and each ends the run.
const FEWEST_LINES: usize = 250;

/// A `.target` and a `.version`.
pub type Header = (Target, IsaVersion);

/// `None` for an accepted line, or else the first message about it.
pub type Verdict = Option<String>;

pub struct Ptxas {
    pub path: PathBuf,
    pub release: CudaVersion,
    /// The newest version that it reads.
    pub newest: IsaVersion,
}

pub struct Ran {
    pub succeeded: bool,
    pub log: String,
}

/// What every module starts with: the things that examples and near misses name.
pub fn preamble((target, version): Header, has_samplers: bool) -> String {
    let mode = if has_samplers { ", texmode_independent" } else { "" };
    format!(
        ".version {version}\n.target {target}{mode}\n.address_size 64\n\
         .global .b32 in_global[8];\n.shared .b32 in_shared[8];\n.const .b32 in_const[8];\n\
         .func callee() {{ ret; }}\n"
    )
}

/// Whether the line names a sampler beside its texture, which needs a mode of the whole module.
pub fn has_sampler(line: &str) -> bool {
    let handles = || line.split_once('[')?.1.split('{').next();
    (line.contains("tex.") || line.contains("tld4."))
        && handles().is_some_and(|handles| handles.matches(',').count() == 2)
}

fn is_from(header: Header, version: &str) -> bool {
    version.parse().is_ok_and(|first: IsaVersion| header.1 >= first)
}

/// A module that ends with `lines`, one to a line, and the number of the first.
fn module(header: Header, lines: &[&str]) -> (String, usize) {
    let mut text =
        preamble(header, lines.first().is_some_and(|line| has_sampler(line))) + ".entry kernel()";
    // `%perctamemorysize` needs this directive, which sm_75 lacks.
    if is_from(header, "9.4") && header.0.arch().number() >= 80 {
        text += " .minperctamemory 64";
    }
    text += " {\n";
    let has_b128 = is_from(header, "8.3");
    for ty in RegisterType::ALL.iter().filter(|ty| has_b128 || ty.bits() < 128) {
        let _ = writeln!(text, ".reg {ty} %{}_<300>;", ty.name());
    }
    text += ".param .align 16 .b8 argument[16];\ncases: .branchtargets done;\n";
    let first = text.lines().count() + 1;
    (text + &lines.join("\n") + "\ndone: ret;\n}\n", first)
}

/// What `warptile ptx check` says of each line.
pub fn our_verdicts(header: Header, lines: &[&str]) -> Vec<Verdict> {
    let (text, first) = module(header, lines);
    let mut verdicts = vec![None; lines.len()];
    for error in warptile_ptx::check("", &text).err().iter().flat_map(|errors| errors.all()) {
        let line = error.span().map_or(0, |span| span.line() as usize);
        verdicts[line - first].get_or_insert_with(|| error.to_string());
    }
    verdicts
}

impl Ptxas {
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        Target::all().filter(|target| target.first_version() <= self.newest)
    }

    pub fn run(&self, text: &str, arguments: &[&str]) -> Result<Ran> {
        let run = || {
            let folder = tempfile::tempdir()?;
            let log = folder.path().join("log");
            fs::write(folder.path().join("m.ptx"), text)?;
            let mut command = Command::new(&self.path);
            command.args(arguments).args(["-w", "m.ptx"]).current_dir(folder.path());
            let status = command.stdout(Stdio::null()).stderr(File::create(&log)?).status()?;
            let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
            std::io::Result::Ok(Ran { succeeded: status.success(), log })
        };
        run().into_diagnostic().wrap_err_with(|| format!("could not run {}", self.path.display()))
    }

    /// Parses and checks `text` without generating code.
    pub fn check(&self, text: &str, target: Target) -> Result<Ran> {
        self.run(text, &[&format!("-arch={target}").replace("sm_", "compute_")])
    }

    /// What the check pass says of each line.
    pub fn verdicts(&self, header: Header, lines: &[&str]) -> Result<Vec<Verdict>> {
        let mut verdicts = vec![None; lines.len()];
        let (with, without) = (0..lines.len()).rev().partition(|index| has_sampler(lines[*index]));
        self.judge(header, lines, with, &mut verdicts)?;
        self.judge(header, lines, without, &mut verdicts).map(|()| verdicts)
    }

    fn judge(
        &self,
        header: Header,
        lines: &[&str],
        mut waiting: Vec<usize>,
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        // Lines that passed in a run that was cut short are judged again in a whole one.
        let mut unsure = Vec::new();
        let mut size = MOST_LINES;
        while !waiting.is_empty() {
            let mut batch = waiting.split_off(waiting.len().saturating_sub(size));
            batch.reverse();
            let batch_lines: Vec<&str> = batch.iter().map(|index| lines[*index]).collect();
            let (text, first) = module(header, &batch_lines);
            let ran = self.check(&text, header.0)?;
            let mut fatal = None;
            for (line, is_fatal, message) in ran.log.lines().filter_map(read_message) {
                ensure!(line >= first, "ptxas refuses the start of the module: {message}");
                if let Some(at) = line.checked_sub(first).filter(|at| *at < batch.len()) {
                    verdicts[batch[at]].get_or_insert_with(|| message.to_owned());
                    fatal = fatal.or(is_fatal.then_some(at));
                }
            }
            let last = ran.log.lines().next_back().unwrap_or("ptxas crashed");
            let is_whole = last.ends_with("aborted due to errors")
                && !ran.log.contains("; fatal")
                && batch.iter().any(|index| verdicts[*index].is_some());
            match fatal {
                _ if ran.succeeded || is_whole => size = MOST_LINES.min(size * 2),
                Some(at) => {
                    unsure.extend(batch[..at].iter().filter(|index| verdicts[**index].is_none()));
                    waiting.extend(batch[at + 1..].iter().rev());
                    size = FEWEST_LINES;
                }
                None if batch.len() == 1 => verdicts[batch[0]] = Some(last.to_owned()),
                // A crash names no line, so halve the batch until it stands alone.
                None => {
                    waiting.extend(batch.iter().rev().filter(|index| verdicts[**index].is_none()));
                    size = batch.len() / 2;
                }
            }
            if waiting.is_empty() {
                (waiting, size) = (std::mem::take(&mut unsure), MOST_LINES);
            }
        }
        Ok(())
    }
}

/// Reads `ptxas m.ptx, line 12; error   : message`.
fn read_message(text: &str) -> Option<(usize, bool, &str)> {
    let (line, rest) = text.strip_prefix("ptxas m.ptx, line ")?.split_once(';')?;
    let (severity, message) = rest.split_once(':')?;
    let is_fatal = severity.contains("fatal");
    (is_fatal || severity.contains("error")).then_some((
        line.parse().ok()?,
        is_fatal,
        message.trim(),
    ))
}
