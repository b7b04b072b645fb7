//! NVIDIA's own tools judge what we write.
//!
//! A test whose release is not installed is ignored, or with `WARPTILE_REQUIRE_TOOLS=1` fails.
//! `WARPTILE_TEST_FULL=1` assembles every sample, and each feature for every architecture.

mod acceptance;
mod capabilities;
mod readback;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use warptile_target::{BytecodeVersion, CudaVersion};
use warptile_toolchain::Assembler;

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "1")
}

fn is_full() -> bool {
    is_set("WARPTILE_TEST_FULL")
}

struct Trials {
    release: CudaVersion,
    assembler: Option<Assembler>,
    list: Vec<Trial>,
}

impl Trials {
    fn add(
        &mut self,
        name: impl std::fmt::Display,
        test: impl FnOnce(&Assembler) + Send + 'static,
    ) {
        let (release, assembler) = (self.release, self.assembler.clone());
        let ignored = assembler.is_none() && !is_set("WARPTILE_REQUIRE_TOOLS");
        let trial = Trial::test(format!("tileiras_{release}::{name}"), move || {
            test(&assembler.ok_or(format!("run `warptile toolchain install {release}`"))?);
            Ok(())
        });
        self.list.push(trial.with_ignored_flag(ignored));
    }
}

fn trials(release: CudaVersion) -> Vec<Trial> {
    let mut trials = Trials { release, assembler: Assembler::installed(release), list: Vec::new() };
    let is_newest = CudaVersion::ASSEMBLERS.last() == Some(&release);
    // 13.1 has no assembler of its own, and too few fields for the readings. One test assembles it.
    if is_newest {
        trials
            .add("accepts_every_op_in_13.1", |it| acceptance::every_op(it, BytecodeVersion::V13_1));
    }
    if release >= CudaVersion::V13_4 {
        trials.add("compiles_for_sm_107", acceptance::sm_107);
    }
    for &version in &BytecodeVersion::ALL[1..] {
        if version.release() == release || is_newest {
            trials.add(format!("accepts_every_op_in_{version}"), move |it| {
                acceptance::every_op(it, version)
            });
            trials.add(format!("keeps_file_names_in_{version}"), move |it| {
                acceptance::file_names(it, version)
            });
        }
        // The disassembler came with 13.4.
        if release >= CudaVersion::V13_4 && (version.release() == release || is_newest) {
            for (name, test) in readback::TESTS {
                trials.add(format!("reads_back_{name}_in_{version}"), move |it| {
                    test(&readback::Reader::new(it, version))
                });
            }
        }
    }
    trials.add("agrees_with_the_capability_table", capabilities::table);
    trials.add("aborts_where_the_gate_says", capabilities::aborts);
    trials
        .add("agrees_with_the_gate_on_hints_for_other_architectures", capabilities::foreign_hints);
    trials.list
}

fn main() -> ExitCode {
    let trials = CudaVersion::ASSEMBLERS.iter().copied().flat_map(trials).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
