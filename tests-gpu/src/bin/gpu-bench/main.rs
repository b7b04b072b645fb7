//! Times kernels on GPU 0 beside their peers.

mod latency;
mod peers;
mod timing;
mod works;

use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile::Device;

use crate::latency::LATENCIES;
use crate::peers::Peers;
use crate::timing::{Timer, median};
use crate::works::{WORKS, Work};

const OURS: &str = "warptile-tile";

/// Times kernels on GPU 0 beside their peers, on checked results.
#[derive(Parser)]
struct Args {
    /// Runs only the works whose names contain one of these.
    filters: Vec<String>,
    /// Also writes each contender's best result, as a line of JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// How many times each contender takes its turn.
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(5..))]
    rounds: u16,
    /// Leaves out the peers, which need Python with torch and cuda-tile.
    #[arg(long)]
    no_peers: bool,
}

struct Row {
    who: String,
    setting: String,
    /// Its figure in each round.
    rates: Vec<f64>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let is_chosen = |name: &str| {
        args.filters.is_empty() || args.filters.iter().any(|filter| name.contains(filter))
    };
    let names = WORKS.iter().map(|work| work.name).chain(LATENCIES.iter().map(|work| work.name));
    let names: Vec<&str> = names.collect();
    ensure!(
        names.iter().any(|name| is_chosen(name)),
        "no work has such a name: choose from {}",
        names.join(", ")
    );
    let device = Device::cuda(0)?;
    let create = |path: &PathBuf| {
        std::fs::File::create(path)
            .into_diagnostic()
            .wrap_err_with(|| format!("could not create {}", path.display()))
    };
    let mut json = args.json.as_ref().map(create).transpose()?;
    let mut peers = (!args.no_peers).then(|| Peers::start(&device)).transpose()?;

    println!("{device}: the median of {} rounds, and their range", args.rounds);
    for work in WORKS.iter().filter(|work| is_chosen(work.name)) {
        let mut rows = measure(work, &device, peers.as_mut(), args.rounds.into())?;
        rows.sort_by(|a, b| median(&b.rates).total_cmp(&median(&a.rates)));
        report((work.name, work.unit), &rows, OURS, &device, json.as_mut())?;
    }
    for work in LATENCIES.iter().filter(|work| is_chosen(work.name)) {
        let rows = (work.measure)(&device, peers.as_mut(), args.rounds.into())?;
        report((work.name, latency::UNIT), &rows, latency::OURS, &device, json.as_mut())?;
    }
    Ok(())
}

/// Prints every row, and writes each contender's first.
fn report(
    (work, unit): (&str, &str),
    rows: &[Row],
    ours: &str,
    device: &Device,
    mut json: Option<&mut std::fs::File>,
) -> Result<()> {
    let ours = rows.iter().find(|row| row.who == ours).map_or(f64::NAN, |row| median(&row.rates));
    let digits = if ours < 100.0 { 3 } else { 1 };
    println!("\n{work:<24}{unit:>10}{:>20}{:>14}", "range", "ours / this");
    for (place, Row { who, setting, rates }) in rows.iter().enumerate() {
        let value = median(rates);
        let [low, high] =
            [f64::min, f64::max].map(|pick| rates.iter().copied().fold(f64::NAN, pick));
        println!(
            "  {who:<22}{value:>10.digits$}{:>20}{:>13.3}x  {setting}",
            format!("{low:.digits$} to {high:.digits$}"),
            ours / value
        );
        if let Some(file) =
            json.as_mut().filter(|_| rows[..place].iter().all(|row| row.who != *who))
        {
            let line = serde_json::json!({"work": work, "who": who, "value": value, "unit": unit, "gpu": device.name()});
            writeln!(file, "{line}").into_diagnostic()?;
        }
    }
    Ok(())
}

fn measure(
    work: &Work,
    device: &Device,
    mut peers: Option<&mut Peers>,
    rounds: usize,
) -> Result<Vec<Row>> {
    let (timer, mut ours) = (Timer::new(device)?, (work.prepare)(device)?);
    let theirs =
        peers.as_mut().map(|peers| peers.prepare(work.name)).transpose()?.unwrap_or_default();
    let names =
        ours.iter().map(|contender| (OURS.to_owned(), contender.setting.clone())).chain(theirs);
    let mut rows: Vec<Row> =
        names.map(|(who, setting)| Row { who, setting, rates: Vec::new() }).collect();
    let (mut order, mut rng): (Vec<usize>, _) =
        ((0..rows.len()).collect(), fastrand::Rng::with_seed(1));
    for _ in 0..rounds {
        // A GPU's clock depends on what it has just run, so nobody keeps the same neighbour.
        rng.shuffle(&mut order);
        for turn in order.iter().copied() {
            std::thread::sleep(timing::REST);
            let samples = match (turn.checked_sub(ours.len()), &mut peers) {
                (Some(number), Some(peers)) => peers.time(number)?,
                _ => timer.time(&mut ours[turn].launch)?,
            };
            rows[turn].rates.push(work.amount / (median(&samples) * 1e-3));
        }
    }
    Ok(rows)
}
