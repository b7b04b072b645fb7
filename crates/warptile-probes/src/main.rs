//! Runs every probe on GPU 0 and on the simulator, and prints those on which they differ. Given a
//! file's name, it also writes the recorded sample there.

use std::error::Error;
use std::fmt::Write;
use std::{env, fs};

use warptile_driver::{Context, Driver};
use warptile_probes::{Family, digest, disagreements, is_sampled, run_on_gpu};

fn main() -> Result<(), Box<dyn Error>> {
    let context = Context::primary(&Driver::load()?, 0)?;
    let (mut sample, mut failures) = (String::new(), 0);
    for family in Family::ALL {
        let probes = family.probes(&|_| true);
        let results = run_on_gpu(&context, &probes)?;
        let found = disagreements(&probes, &results);
        found.iter().for_each(|disagreement| println!("{disagreement}"));
        println!("{family:?}: {} of {} probes differ", found.len(), probes.len());
        failures += found.len();
        for (probe, results) in probes.iter().zip(&results) {
            // A probe whose NaNs differ has no one digest.
            let is_exact = || !probe.is_approximate() && probe.simulate().as_ref() == Ok(results);
            if is_sampled(&probe.name) && is_exact() {
                writeln!(sample, "{:016x} {}", digest(results), probe.name)?;
            }
        }
    }
    env::args_os().nth(1).map_or(Ok(()), |file| fs::write(file, sample))?;
    if failures == 0 { Ok(()) } else { Err("the simulator differs from the GPU".into()) }
}
