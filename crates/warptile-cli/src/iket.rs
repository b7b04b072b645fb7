//! `warptile iket`: looking into instrumented cubins, and at traces that were kept.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use miette::{Context, IntoDiagnostic, Result};
use serde_json::{Value, json};
use warptile_iket::{Cubin, Declaration, Kind, Site};
use warptile_profile::Trace;

use crate::{output, profile};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a cubin's mode, and each event's ID, name, kind, payload type and sites
    Inspect {
        /// Machine code from any producer
        cubin: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Make the timeline, the Perfetto trace and the table from traces that were kept
    Report {
        /// What `warptile profile` left in raw/: capture files, or run-iket's .trace.json files
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The folder to write into
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Inspect { cubin, json } => inspect(&cubin, json),
        Command::Report { files, output } => {
            profile::show(&Trace::open(files)?.write_report(&output)?, &output)
        }
    }
}

fn inspect(path: &Path, is_json: bool) -> Result<()> {
    let context = || format!("could not read {}", path.display());
    let cubin = Cubin::read(&std::fs::read(path).into_diagnostic().wrap_err_with(context)?)
        .wrap_err_with(context)?;
    if let Some(cubin) = &cubin {
        cubin.kernels.keys().flat_map(|kernel| cubin.vanished(kernel, &[])).for_each(output::warn);
    }
    match &cubin {
        _ if is_json => output::result(as_json(cubin.as_ref())),
        Some(cubin) => output::stream(as_table(cubin)),
        None => output::result(format_args!(
            "{} is not instrumented: it has no IKET metadata",
            path.display()
        )),
    }
}

fn as_json(cubin: Option<&Cubin>) -> Value {
    let event = |Declaration { id, name, kind, payload, range_id, .. }: &Declaration| {
        let (payload, range_id) =
            (payload.map(|ty| ty.name()), (*kind != Kind::Mark).then_some(range_id));
        json!({"id": id, "name": name, "kind": kind.to_string(), "payload": payload, "range_id": range_id})
    };
    let events = cubin.iter().flat_map(|cubin| cubin.schema.events()).map(event);
    let kernels = cubin.iter().flat_map(|cubin| &cubin.kernels);
    let kernels = kernels
        .map(|(name, sites)| json!({"name": name, "sites": sites.found, "garbled": sites.garbled}));
    let mode = cubin.map(|cubin| cubin.schema.mode().to_string());
    json!({"version": 1, "mode": mode, "events": Value::from_iter(events), "kernels": Value::from_iter(kernels)})
}

fn as_table(Cubin { schema, kernels, .. }: &Cubin) -> String {
    let mut sites = std::collections::HashMap::<u32, usize>::new();
    kernels
        .values()
        .flat_map(|kernel| &kernel.found)
        .for_each(|id| *sites.entry(*id).or_default() += 1);
    let mut out = format!("mode: {}\n  ID  kind            payload  sites  name\n", schema.mode());
    for Declaration { id, name, kind, payload, .. } in schema.events() {
        let (payload, sites) =
            (payload.map_or("none", |ty| ty.name()), sites.get(id).unwrap_or(&0));
        _ = writeln!(out, "{id:>4}  {kind:<14}  {payload:<7}  {sites:>5}  {name:?}");
    }
    for (name, kernel) in kernels {
        let pops = kernel.found.iter().filter(|id| **id == Site::POP.id()).count();
        _ = writeln!(
            out,
            "kernel {}: {} sites, {pops} of them pops",
            name.escape_debug(),
            kernel.found.len()
        );
    }
    out
}
