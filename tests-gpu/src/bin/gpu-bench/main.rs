//! Times kernels on GPU 0 beside their peers.

mod cold_start;
mod latency;
mod peers;
mod profiled;
mod timing;
mod works;

use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use miette::{IntoDiagnostic, Result, WrapErr, ensure};
use warptile::target::Arch;
use warptile::{Backend, Device, Reason};
use warptile_tests_gpu::tuned::is_near;

use crate::latency::LATENCIES;
use crate::peers::Peers;
use crate::timing::{Pace, Timer, median};
use crate::works::{Contender, Work};

/// Times kernels on GPU 0 beside their peers, on checked results.
#[derive(Parser)]
struct Args {
    /// Runs only the works whose names contain one of these.
    filters: Vec<String>,
    /// Also writes each contender's best result, as a line of JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// How many times each contender takes its turn [default: 15, or 7 in the large families]
    #[arg(long, value_parser = clap::value_parser!(u16).range(5..))]
    rounds: Option<u16>,
    /// What the sweeps draw their shapes from [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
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

/// A work's rows, fastest first, and the contender that ratios are to.
struct Measured {
    work: String,
    ours: String,
    rows: Vec<Row>,
}

impl Measured {
    fn best(&self, who: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.who == who)
    }
}

fn main() -> Result<()> {
    if let Some(outcome) = cold_start::as_child() {
        return outcome;
    }
    let args = Args::parse();
    let is_chosen = |name: &str| {
        args.filters.is_empty() || args.filters.iter().any(|filter| name.contains(filter))
    };
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let works = works::all(seed);
    let names = works.iter().map(|work| &*work.name).chain(LATENCIES.iter().map(|work| work.name));
    let names: Vec<&str> = names.chain([profiled::WORK.0, cold_start::WORK]).collect();
    ensure!(
        names.iter().any(|name| is_chosen(name)),
        "no work has such a name: choose from {}",
        names.join(", ")
    );
    let mut device = warptile_tests_gpu::gpu()?;
    // Here the path only says where a contender is. The library is timed as it runs without it.
    let is_diverted = device.backend()?.is_some_and(|it| it.reason == Reason::AssemblerPath);
    if is_diverted && device.arch() == Some(Arch::SM_90) {
        device = device.with_backend(Backend::Native);
    }
    let create = |path: &PathBuf| {
        std::fs::File::create(path)
            .into_diagnostic()
            .wrap_err_with(|| format!("could not create {}", path.display()))
    };
    let mut json = args.json.as_ref().map(create).transpose()?;
    let mut peers = (!args.no_peers).then(|| Peers::start(&device)).transpose()?;
    std::thread::scope(|scope| {
        let chosen: Vec<&str> = names.iter().copied().filter(|name| is_chosen(name)).collect();
        let theirs = peers.as_mut().map(|peers| scope.spawn(move || peers.compile(&chosen)));
        let ours = works.iter().filter(|work| is_chosen(&work.name));
        let launches = ours.map(|work| (work.ahead)(&device)).collect::<Result<Vec<_>>>()?;
        // A kernel that fails here does so again when its work is prepared, which reports it.
        device.compile_all(launches.into_iter().flatten());
        theirs.map_or(Ok(()), |thread| thread.join().expect("it does not panic"))
    })?;

    let pace =
        |usual: Pace| Pace { rounds: args.rounds.map_or(usual.rounds, usize::from), ..usual };
    let rounds = pace(Pace::THOROUGH).rounds;
    println!("{device}, seed {seed}: the median of the rounds, and their range");
    for family in works.chunk_by(|a, b| a.family.is_some() && a.family == b.family) {
        let mut measured = Vec::new();
        for work in family.iter().filter(|work| is_chosen(&work.name)) {
            let mut rows = measure(work, &device, peers.as_mut(), pace(work.pace))?;
            let ours = rows[0].who.clone();
            rows.sort_by(|a, b| median(&b.rates).total_cmp(&median(&a.rates)));
            report((&work.name, work.unit), &rows, &ours, &device, json.as_mut())?;
            measured.push(Measured { work: work.name.clone(), ours, rows });
        }
        if let Some(name) = family[0].family.filter(|_| measured.len() > 1) {
            let name = match measured.len() {
                count if count == family.len() => name.to_owned(),
                count => format!("{name}, {count} of {}", family.len()),
            };
            report_family((&name, family[0].unit), &measured, &device, json.as_mut())?;
        }
    }
    for work in LATENCIES.iter().filter(|work| is_chosen(work.name)) {
        let rows = (work.measure)(&device, peers.as_mut(), rounds)?;
        if !rows.is_empty() {
            report((work.name, latency::UNIT), &rows, latency::OURS, &device, json.as_mut())?;
        }
    }
    if is_chosen(cold_start::WORK) {
        let (measured, unit) = (cold_start::measure(&device, peers.as_mut())?, cold_start::UNIT);
        for Measured { work, ours, rows } in &measured {
            report((work, unit), rows, ours, &device, json.as_mut())?;
        }
        report_family((cold_start::WORK, unit), &measured, &device, json.as_mut())?;
    }
    if is_chosen(profiled::WORK.0) && device.arch() == Some(Arch::SM_90) {
        let rows = profiled::measure(&device, rounds)?;
        report(profiled::WORK, &rows, profiled::OURS, &device, json.as_mut())?;
    } else if is_chosen(profiled::WORK.0) {
        println!("\n{} is skipped: it needs sm_90", profiled::WORK.0);
    }
    Ok(())
}

/// In each round, the geometric mean over the works of each contender's best setting.
fn geometric_means(measured: &[Measured]) -> Vec<Row> {
    let mut means: Vec<Row> = Vec::new();
    for Row { who, rates, .. } in &measured[0].rows {
        let best = measured.iter().map(|work| work.best(who));
        if let Some(best) = best.collect::<Option<Vec<&Row>>>()
            && means.iter().all(|mean| mean.who != *who)
        {
            let mean = |round: usize| {
                best.iter().map(|row| row.rates[round].powf(1.0 / best.len() as f64)).product()
            };
            means.push(Row {
                who: who.clone(),
                setting: String::new(),
                rates: (0..rates.len()).map(mean).collect(),
            });
        }
    }
    means
}

/// Prints a family's geometric means, and for each other contender the work on which ours does worst against it.
fn report_family(
    family: (&str, &str),
    measured: &[Measured],
    device: &Device,
    json: Option<&mut std::fs::File>,
) -> Result<()> {
    let (means, ours) = (geometric_means(measured), &measured[0].ours);
    report(family, &means, ours, device, json)?;
    for Row { who, .. } in means.iter().filter(|row| row.who != *ours) {
        let ratios = measured.iter().filter_map(|it| {
            Some((median(&it.best(ours)?.rates) / median(&it.best(who)?.rates), &it.work))
        });
        if let Some((ratio, work)) = ratios.min_by(|a, b| a.0.total_cmp(&b.0)) {
            println!("  at worst {ratio:.3}x {who}, on {work}");
        }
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
    println!("\n{work:<28}{unit:>10}{:>20}{:>14}", "range", "ours / this");
    for (place, Row { who, setting, rates }) in rows.iter().enumerate() {
        let value = median(rates);
        let [low, high] =
            [f64::min, f64::max].map(|pick| rates.iter().copied().fold(f64::NAN, pick));
        println!(
            "  {who:<26}{value:>10.digits$}{:>20}{:>13.3}x  {setting}",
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
    Pace { rounds, rest }: Pace,
) -> Result<Vec<Row>> {
    let (timer, mut ours) = (Timer::new(device)?, (work.prepare)(device)?);
    let theirs =
        peers.as_mut().map(|peers| peers.prepare(&work.name)).transpose()?.unwrap_or_default();
    for Contender { who, result, .. } in &ours {
        if let (Some(found), Some(peers)) = (result, &mut peers) {
            ensure!(is_near(found, &peers.expected()?, 0.02), "{who} differs from PyTorch");
        }
    }
    let names = ours
        .iter()
        .map(|contender| (contender.who.to_owned(), contender.setting.clone()))
        .chain(theirs);
    let mut rows: Vec<Row> =
        names.map(|(who, setting)| Row { who, setting, rates: Vec::new() }).collect();
    let (mut order, mut rng): (Vec<usize>, _) =
        ((0..rows.len()).collect(), fastrand::Rng::with_seed(1));
    for _ in 0..rounds {
        // A GPU's clock depends on what it has just run, so nobody keeps the same neighbour.
        rng.shuffle(&mut order);
        for turn in order.iter().copied() {
            std::thread::sleep(rest);
            let samples = match (turn.checked_sub(ours.len()), &mut peers) {
                (Some(number), Some(peers)) => peers.time(number)?,
                _ => timer.time_work(&mut ours[turn].run)?,
            };
            rows[turn].rates.push(work.amount / (median(&samples) * 1e-3));
        }
    }
    Ok(rows)
}
