//! `warptile doctor`: what this machine has, what that allows, and how to mend the rest.
//!
//! A machine with no GPU has the interpreter, and one with no assembler has the native back end, so
//! both are healthy. The check fails when something that is there does not work, or when a GPU cannot
//! run kernels.

use std::fmt::Display;

use miette::{Diagnostic, Result, bail};
use warptile::{Backend, Selection};
use warptile_codegen::Convention;
use warptile_driver::{Context, DeviceInfo, Driver};
use warptile_target::{Arch, BytecodeVersion, Feature};
use warptile_toolchain::{Assembler, RECOMMENDED, cache_dir};

use crate::output;

const TOOLS: [&str; 3] = ["ptxas", "nvcc", "tileirdisasm"];

pub fn run() -> Result<()> {
    let mut report = Report::default();
    report.driver();
    report.assemblers();
    report.heading("Cache");
    match cache_dir() {
        Ok(folder) => report.field("folder", folder.display()),
        Err(error) => report.missing(&error),
    }
    output::result(report.lines.join("\n"))?;
    match report.problems {
        0 => Ok(()),
        1 => bail!("found 1 problem; the report says how to mend it"),
        count => bail!("found {count} problems; the report says how to mend them"),
    }
}

/// The oldest driver that a back end's code loads on: its CUDA version, and its release.
fn oldest_driver(backend: Backend) -> ((u32, u32), u32) {
    match backend {
        Backend::Native => ((12, 4), 550),
        Backend::Tileiras => ((13, 0), 580),
    }
}

#[derive(Default)]
struct Report {
    lines: Vec<String>,
    problems: usize,
}

impl Report {
    fn driver(&mut self) {
        self.heading("Driver");
        let driver = match Driver::load() {
            Ok(driver) => driver,
            Err(error) if error.is_absent() => {
                self.missing(&error);
                return self.field("allows", "running kernels on the CPU interpreter only");
            }
            Err(error) => return self.problem(&error),
        };
        let (major, minor) = driver.version();
        self.field("version", format_args!("CUDA {major}.{minor}"));
        let count = driver.device_count().inspect_err(|error| self.problem(error)).unwrap_or(0);
        for ordinal in 0..count {
            self.heading(format_args!("GPU {ordinal}"));
            match driver.device(ordinal) {
                Ok(device) => self.gpu(&device, driver.version()),
                Err(error) => self.problem(&error),
            }
            if let Err(error) = Context::primary(&driver, ordinal) {
                self.problem(&error);
            }
        }
    }

    fn gpu(&mut self, device: &DeviceInfo, driver: (u32, u32)) {
        let DeviceInfo { name, compute_capability: (major, minor), multiprocessors, .. } = device;
        let arch = Arch::from_compute_capability(*major, *minor);
        let memory = device.memory as f64 / f64::from(1 << 30);
        self.field(
            "device",
            format_args!("{name}, {arch}, {multiprocessors} SMs, {memory:.1} GiB"),
        );
        let selection = match Selection::new(None, arch) {
            Ok(selection) => selection,
            Err(error) => return self.problem(&error),
        };
        self.field("back end", selection);
        let (oldest @ (major, minor), release) = oldest_driver(selection.backend);
        let needed = format!("NVIDIA's driver, release {release} (CUDA {major}.{minor}) or newer");
        let mut remedy = format!("install {needed}");
        match selection.backend {
            Backend::Native => {
                self.field("needs", format_args!("no assembler, only {needed}"));
                self.native(arch);
            }
            Backend::Tileiras => {
                self.tileiras(arch);
                if driver >= oldest_driver(Backend::Native).0 {
                    remedy += ", or set WARPTILE_BACKEND=native";
                }
            }
        }
        if driver < oldest {
            self.problem(&miette::diagnostic!(
                help = remedy,
                "this driver cannot load what the {} back end compiles",
                selection.backend
            ));
        }
    }

    fn native(&mut self, arch: Arch) {
        match Convention::Planned.target(arch) {
            Some(target) => self.field("uses", format_args!("PTX for {target}")),
            None => self.problem(&miette::diagnostic!(
                help = "kernels run on sm_75 and later GPUs, as far as this warptile knows them",
                "the native back end has no target for {arch}"
            )),
        }
    }

    fn tileiras(&mut self, arch: Arch) {
        let assembler = match Assembler::find(Some(arch)) {
            Ok(assembler) => assembler,
            Err(error) => return self.problem(&error),
        };
        let target = match assembler.target(arch) {
            Ok(target) => target,
            Err(refusal) => return self.problem(&refusal),
        };
        self.field("uses", format_args!("tileiras {}, {target}", assembler.build()));
        let (allowed, others): (Vec<Feature>, Vec<Feature>) =
            Feature::ALL.iter().partition(|feature| target.allows(**feature));
        self.list("allows", allowed.iter().map(|feature| format!("{feature:?}")));
        let lacking = others.iter().map(|feature| match feature.first_assembler(arch) {
            Some(needed) => format!("{feature:?} (needs tileiras {needed})"),
            None => format!("{feature:?}"),
        });
        self.list("lacks", lacking);
    }

    fn assemblers(&mut self) {
        let found: Vec<_> = Assembler::search().collect();
        if found.is_empty()
            && let Err(error) = Assembler::find(None)
        {
            self.heading("Assembler");
            self.missing(&error);
            self.field("needed by", "the tileiras back end only");
        }
        for assembler in found {
            self.heading("Assembler");
            match assembler {
                Ok(assembler) => self.assembler(&assembler),
                Err(error) => self.problem(&error),
            }
        }
    }

    fn assembler(&mut self, assembler: &Assembler) {
        self.field("version", format_args!("tileiras {}", assembler.build()));
        self.field("path", assembler.path().display());
        self.list("tools", TOOLS.into_iter().filter(|tool| assembler.tool(tool).is_some()));
        let remedy = format!("install one with `warptile toolchain install {RECOMMENDED}`");
        let Some(bytecode) = BytecodeVersion::newest_for(assembler.version()) else {
            return self
                .missing(&miette::diagnostic!(help = remedy, "a release that warptile uses"));
        };
        self.field("bytecode", format_args!("Tile IR {bytecode}"));
        self.list("targets", Feature::Kernel.archs(assembler.version()).archs());
        if let Some(part) = assembler.missing_part() {
            self.problem(&miette::diagnostic!(help = remedy, "this installation has no {part}"));
        }
    }

    fn problem(&mut self, problem: &dyn Diagnostic) {
        self.problems += 1;
        self.diagnostic("problem", problem);
    }

    fn missing(&mut self, absence: &dyn Diagnostic) {
        self.diagnostic("missing", absence);
    }

    fn diagnostic(&mut self, label: &str, diagnostic: &dyn Diagnostic) {
        self.field(label, diagnostic);
        if let Some(help) = diagnostic.help() {
            self.field("to mend", help);
        }
    }

    fn heading(&mut self, title: impl Display) {
        let gap = if self.lines.is_empty() { "" } else { "\n" };
        self.lines.push(format!("{gap}{title}"));
    }

    fn list(&mut self, label: &str, items: impl Iterator<Item = impl Display>) {
        let items: Vec<String> = items.map(|item| item.to_string()).collect();
        self.field(label, if items.is_empty() { "none".to_owned() } else { items.join(", ") });
    }

    fn field(&mut self, label: &str, value: impl Display) {
        for (index, line) in value.to_string().lines().enumerate() {
            self.lines.push(format!("  {:9} {line}", if index == 0 { label } else { "" }));
        }
    }
}
