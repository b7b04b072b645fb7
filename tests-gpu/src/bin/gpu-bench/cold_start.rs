//! The time from a call to its first result on cold caches, for each kernel of the `plain-` family.
//!
//! Each contender has a new process and an empty folder for its cache. The driver's cache is off.

use std::process::{Command, Stdio};
use std::time::Instant;

use miette::{IntoDiagnostic, Result, bail, ensure};
use warptile::Device;
use warptile_tests_gpu::plain::{Size, all};

use crate::peers::Peers;
use crate::works::backends;
use crate::{Measured, Row};

pub const WORK: &str = "cold-start";
pub const UNIT: &str = "1/s";

/// Set in the process that does the timing.
const CHILD: &str = "WARPTILE_BENCH_COLD_START";

/// If this is that process, prints the seconds of each kernel with its first tiling.
pub fn as_child() -> Option<Result<()>> {
    let time = || {
        let (device, mut seconds) = (Device::cuda(0)?, Vec::new());
        for plain in all() {
            let problem = (plain.problem)(&device, Size::Large)?;
            problem.reset()?;
            device.synchronize()?;
            let start = Instant::now();
            problem.launch(plain.tilings[0]).launch(&device)?;
            device.synchronize()?;
            seconds.push(start.elapsed().as_secs_f64());
            if let Some(mismatch) = problem.mismatch()? {
                bail!("{}: {mismatch}", plain.name);
            }
        }
        println!("{}", serde_json::json!(seconds));
        Ok(())
    };
    std::env::var_os(CHILD).map(|_| time())
}

pub fn measure(device: &Device, peers: Option<&mut Peers>) -> Result<Vec<Measured>> {
    let mut times: Vec<(&str, Vec<f64>)> = Vec::new();
    for (who, backend) in backends(device) {
        let cache = tempfile::tempdir().into_diagnostic()?;
        let mut child = Command::new(std::env::current_exe().into_diagnostic()?);
        child.env(CHILD, "1").env("WARPTILE_BACKEND", backend.to_string()).stderr(Stdio::inherit());
        child.env("WARPTILE_CACHE_DIR", cache.path()).env("CUDA_CACHE_DISABLE", "1");
        let output = child.output().into_diagnostic()?;
        ensure!(output.status.success(), "the first launches by {who} failed");
        times.push((who, serde_json::from_slice(&output.stdout).into_diagnostic()?));
    }
    let names = |prefix| Vec::from_iter(all().iter().map(|it| format!("{prefix}-{}", it.name)));
    if let Some(peers) = peers {
        times.push(("triton", peers.time_first_launches(&names("plain"))?));
    }
    let measured = names(WORK).into_iter().enumerate().map(|(nth, work)| {
        let rows = times.iter().map(|(who, seconds)| Row {
            who: (*who).to_owned(),
            setting: format!("{:.0} ms", seconds[nth] * 1e3),
            rates: vec![seconds[nth].recip()],
        });
        Measured { work, ours: times[0].0.to_owned(), rows: rows.collect() }
    });
    Ok(measured.collect())
}
