//! The header: `.version`, then `.target`, then any `.address_size`.

use super::Resolver;
use crate::check::invalid;
use crate::{Directive, Error, Target};

/// The architectures before `sm_75`, which ptxas no longer compiles for but still reads.
const OLD_TARGETS: &str = "10 11 12 13 20 21 30 32 35 37 50 52 53 60 61 62 70 72";
const TARGET_OPTIONS: [&str; 3] = ["debug", "texmode_unified", "texmode_independent"];

/// How much of the header has been read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Start,
    Version,
    Target,
    Body,
    /// A fault in its order has been reported.
    Broken,
}

impl<'a> Resolver<'a, '_> {
    /// Notes that the header is over, and reports what it lacks.
    pub(super) fn end_header(&mut self) {
        let missing = match self.progress {
            Progress::Start => ".version",
            Progress::Version => ".target",
            Progress::Target => return self.progress = Progress::Body,
            Progress::Body | Progress::Broken => return,
        };
        let problem = format!("the module does not start with `{missing}` in its place");
        let remedy = "start with lines such as `.version 9.0` and `.target sm_90`";
        self.report(self.text, invalid(problem, remedy));
        self.progress = Progress::Broken;
    }

    pub(super) fn header(&mut self, keyword: &'a str, words: &[&'a str]) -> Option<Directive> {
        let is_first_target = self.progress == Progress::Version;
        match (self.progress, keyword) {
            (Progress::Start, ".version") => self.progress = Progress::Version,
            (Progress::Version | Progress::Target, ".target") => self.progress = Progress::Target,
            (Progress::Target, ".address_size") => self.progress = Progress::Body,
            (Progress::Start, _) | (Progress::Version, ".address_size") => self.end_header(),
            (Progress::Broken, _) => {}
            _ => {
                let remedy = "start with one `.version`, then `.target`, then one `.address_size`";
                self.report(keyword, invalid(format!("`{keyword}` is out of place"), remedy));
                return None;
            }
        }
        let error = match (keyword, words[0]) {
            (".target", _) => return self.target(words, is_first_target),
            (".version", version) => match version.parse() {
                Ok(version) => return Some(Directive::Version(version)),
                Err(error) => error,
            },
            (_, "64") => return Some(Directive::AddressSize),
            (_, bits) => {
                invalid(format!("ptxas does not compile addresses of {bits} bits"), "write 64")
            }
        };
        self.report(words[0], error);
        None
    }

    fn target(&mut self, words: &[&'a str], is_first: bool) -> Option<Directive> {
        let (mut selected, mut options) = (None, Vec::new());
        let faults_before = self.builder.module.faults.len();
        for word in words {
            let number = word.strip_prefix("sm_").or(word.strip_prefix("compute_"));
            match word.parse::<Target>() {
                Ok(target) => {
                    selected = Some(target);
                    let (needed, version) = (target.first_version(), self.builder.header().version);
                    if let Some(selected) = version.filter(|version| *version < needed) {
                        let what = (*word).to_owned();
                        self.report(word, Error::VersionTooOld { what, needed, selected });
                    }
                }
                Err(_) if OLD_TARGETS.split(' ').any(|old| Some(old) == number) => {
                    selected = Some(Target::OLDEST);
                }
                Err(error) => match TARGET_OPTIONS.into_iter().find(|option| option == word) {
                    Some(option) => options.push(option),
                    None => self.report(word, error),
                },
            }
        }
        if is_first && selected.is_none() && self.builder.module.faults.len() == faults_before {
            let remedy = "put one first: `.target sm_90`";
            self.report(words[0], invalid("`.target` names no architecture", remedy));
        }
        Some(Directive::Target(selected, options))
    }
}
