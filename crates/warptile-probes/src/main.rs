//! `probes record FAMILY DIR` runs a family of probes on GPU 0. It writes the digest of each exact
//! probe's results to `DIR/FAMILY.txt`, and keeps in `DIR` the results on which the simulator differs.
//!
//! `probes compare FAMILY DIR` compares the simulator with those again, and needs no GPU.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use warptile_driver::{Context, Driver};
use warptile_probes::{FAMILIES, Probe, digest, disagreements, run_on_gpu};

fn main() -> Result<(), Box<dyn Error>> {
    let args = Vec::from_iter(env::args().skip(1));
    let [command, family, folder] = &args[..] else {
        return Err("usage: probes record|compare FAMILY DIR".into());
    };
    let (_, make) = FAMILIES.iter().find(|(name, _)| name == family).ok_or("no such family")?;
    let (mut probes, folder) = (make(), Path::new(folder));
    let mut list = folder.join(format!("{family}.txt"));
    if let Ok(shard) = env::var("SHARD") {
        let (nth, of) = shard.split_once('/').unwrap();
        let (nth, of): (usize, usize) = (nth.parse()?, of.parse()?);
        probes = probes.into_iter().skip(nth).step_by(of).collect();
        list = folder.join(format!("{family}.{nth}.part"));
    }
    let kept = |probe: &Probe| folder.join(probe.name.replace(':', "_"));
    if command == "record" {
        let context = Context::primary(&Driver::load()?, 0)?;
        let mut text = String::new();
        for probes in probes.chunks(32) {
            let results = run_on_gpu(&context, probes).unwrap_or_else(|_| {
                Vec::from_iter(probes.chunks(1).map(|one| {
                    run_on_gpu(&context, one).map(|mut it| it.remove(0)).unwrap_or_else(|error| {
                        println!("FAILED {}: {error:?}", one[0].name);
                        Vec::new()
                    })
                }))
            });
            let exact = probes.iter().zip(&results).filter(|(probe, _)| !probe.is_approximate());
            let line =
                |(probe, own): (&Probe, &Vec<u8>)| format!("{:016x} {}\n", digest(own), probe.name);
            text.extend(exact.map(line));
            fs::write(&list, &text)?;
            for ((probe, own), found) in
                probes.iter().zip(&results).zip(disagreements(&probes, &results))
            {
                if let Some(disagreement) = found {
                    println!("{disagreement}");
                    fs::write(kept(probe), own)?;
                }
            }
        }
    } else if command == "ptx" {
        for (nth, batch) in probes.chunks(200).enumerate() {
            fs::write(folder.join(format!("{family}{nth}.ptx")), Probe::module(batch))?;
        }
        probes
            .iter()
            .filter_map(|it| Some((&it.name, it.simulate().err()?)))
            .for_each(|(name, error)| println!("{name}: {error}"));
    } else {
        let list = fs::read_to_string(list)?;
        for probe in
            probes.iter().filter(|it| it.name.contains(&env::var("ONLY").unwrap_or_default()))
        {
            if let Ok(results) = fs::read(kept(probe)) {
                if env::var("ONLY").is_ok() {
                    fs::write(kept(probe).with_added_extension("in"), &probe.data)?;
                    fs::write(kept(probe).with_added_extension("ptx"), &probe.body)?;
                    fs::write(
                        kept(probe).with_added_extension("sim"),
                        probe.simulate().unwrap_or_default(),
                    )?;
                }
                probe.disagreement(&results).into_iter().for_each(|it| println!("{it}"));
            } else if !probe.is_approximate() {
                let line =
                    probe.simulate().map(|own| format!("{:016x} {}\n", digest(&own), probe.name));
                if !line.is_ok_and(|line| list.contains(&line)) {
                    println!("{}: its digest differs", probe.name);
                }
            }
        }
    }
    println!("{family}: {} probes", probes.len());
    Ok(())
}
