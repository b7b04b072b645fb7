//! What a choice is stored under, and its format, which docs/tuning.md describes.

use std::fmt::Write;
use std::time::Duration;

use warptile_lang::executor::Code;
use warptile_toolchain::Digest;

use super::compare::Rules;
use super::{Launches, Outcome, report};
use crate::Device;
use crate::compile::fingerprint_of;

/// A later format takes another number, and must still read this one.
const HEADER: &str = "warptile tuning 1";

/// All that a choice depends on.
pub(super) struct TuningKey {
    pub digest: Digest,
    /// The name of the first candidate's kernel that passes a launch's checks.
    pub kernel: &'static str,
    /// The tensors of that launch.
    shapes: String,
    device: String,
    assembler: String,
}

impl TuningKey {
    /// It traces every candidate, and compiles none.
    pub fn new(device: &Device, rules: &Rules, names: &[String], launches: Launches) -> TuningKey {
        let tolerance = rules.tolerance.map(|it| [it.relative, it.absolute]);
        // A change to how these are spelt would lose every stored record.
        let mut facts = format!("{tolerance:?} {} {:?}\n", rules.allows_nan, rules.scratch);
        let (mut first, mut levels) = (None, [false; 2]);
        for (nth, name) in names.iter().enumerate() {
            let launch = launches(nth);
            let shapes = launch.tensors().map(|(name, tensor, _)| {
                _ = write!(facts, "{:?} ", tensor.strides());
                format!("{name} {}{:?}", tensor.element().name(), tensor.shape())
            });
            let shapes = Vec::from_iter(shapes).join(", ");
            let code = launch.plan().and_then(|mut plan| {
                first.get_or_insert_with(|| (plan.name(), shapes.clone()));
                let (code, _) = plan.trace(device.arch())?;
                levels[usize::from(matches!(code, Code::Threads { .. }))] = true;
                Ok((fingerprint_of(&code), plan.grid(), plan.extra_shared(), plan.is_dependent()))
            });
            _ = writeln!(facts, "{shapes} {name} {:?}", code.map_err(|error| error.to_string()));
        }
        let (kernel, shapes) = first.unwrap_or(("a kernel", String::new()));
        let (device, assembler) = (model_of(device), device.compilers(levels).join(", "));
        let digest = Digest::of(&["tuning", &device, &assembler, &facts].map(str::as_bytes));
        TuningKey { digest, kernel, shapes, device, assembler }
    }

    /// What `warptile cache list` shows.
    pub fn label(&self) -> String {
        let TuningKey { kernel, shapes, device, assembler, .. } = self;
        format!("tuning of {kernel}({shapes}) on {device} by {assembler}")
    }

    pub fn record(&self, names: &[String], outcomes: &[Outcome]) -> String {
        let TuningKey { kernel, shapes, device, assembler, .. } = self;
        let mut text = format!(
            "{HEADER}\nkernel\t{kernel}\nshapes\t{shapes}\ndevice\t{device}\nassembler\t{assembler}\n"
        );
        for (name, outcome) in names.iter().zip(outcomes) {
            _ = match outcome {
                Outcome::Timed(time) => writeln!(text, "timed\t{name}\t{}", time.as_nanos()),
                Outcome::Failed(reason) => writeln!(text, "failed\t{name}\t{reason}"),
                Outcome::Differed(reason) => writeln!(text, "differed\t{name}\t{reason}"),
                Outcome::Agreed => Ok(()),
            };
        }
        text
    }
}

/// The same for every GPU of one kind. A slice of one has fewer multiprocessors.
fn model_of(device: &Device) -> String {
    let info = device.stream().map(|stream| stream.context().device());
    info.zip(device.arch()).map_or(device.name().to_owned(), |(info, arch)| {
        format!("{} ({arch}, {} SMs)", one_line(&info.name), info.multiprocessors)
    })
}

/// `text` with no tab, line end or other control character.
pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The outcomes in `record`, if it is of a known format, lists just these candidates, and has a choice.
pub(super) fn read(record: &[u8], names: &[String]) -> Option<Vec<Outcome>> {
    let mut lines = str::from_utf8(record).ok()?.lines();
    lines.next().filter(|header| *header == HEADER)?;
    let rows = Vec::from_iter(lines.skip(4));
    let outcome = |(row, name): (&&str, &String)| {
        let (kind, rest) = row.split_once('\t')?;
        let detail = rest.strip_prefix(name)?.strip_prefix('\t')?;
        match kind {
            "timed" => detail.parse().ok().map(Duration::from_nanos).map(Outcome::Timed),
            "failed" => Some(Outcome::Failed(detail.to_owned())),
            "differed" => Some(Outcome::Differed(detail.to_owned())),
            _ => None,
        }
    };
    let outcomes: Vec<Outcome> = rows.iter().zip(names).map(outcome).collect::<Option<_>>()?;
    (rows.len() == names.len() && report::best(&outcomes).is_some()).then_some(outcomes)
}
