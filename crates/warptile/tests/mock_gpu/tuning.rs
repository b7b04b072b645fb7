use std::fs;
use std::time::Duration;

use warptile::prelude::*;
use warptile::toolchain::{Digest, DiskCache};
use warptile::{Error, Outcome, Result, TuneError, Tuner, Tuning};

use crate::machine::{Machine, fill};

tests![
    candidates_take_turns_and_the_fastest_is_stored,
    any_change_to_the_question_is_tuned_again,
    a_record_of_format_1_opens_whole,
    a_damaged_or_later_record_is_tuned_again,
    those_who_share_records_tune_once,
    a_crash_of_the_assembler_drops_only_its_candidate,
    a_fault_of_the_machine_is_not_stored,
    a_capture_reads_a_record_and_times_nothing,
];

const SPACE: [usize; 4] = [8, 16, 32, 64];
const FORMAT_1: &str = include_str!("format-1.tuning");

#[kernel]
fn slow_fill(y: &mut OutTile<f32>, value: f32) {
    y.store(value);
}

/// Tiles of 16 and 32 are fast.
fn tune(tuner: Tuner, y: &mut Tensor<f32>, space: &[usize], value: f32) -> Result<Tuning<usize>> {
    tuner.quiet().tune(space.iter().copied(), |&tile| match tile {
        16 | 32 => fill(y.partition([tile]), value),
        _ => slow_fill(y.partition([tile]), value),
    })
}

/// On a GPU that has nothing in memory, as at the start of a process.
fn fresh_tuning(machine: &Machine) -> Result<Tuning<usize>> {
    let device = machine.device(0);
    tune(Tuner::new(&device), &mut device.zeros([64])?, &SPACE, 1.0)
}

fn outcomes(tuning: &Tuning<usize>) -> Vec<Outcome> {
    tuning.outcomes().map(|(_, outcome)| outcome.clone()).collect()
}

/// The file and the key of the only record.
fn only_record() -> Result<(std::path::PathBuf, Digest)> {
    let mut entries = DiskCache::user()?.entries()?;
    entries.retain(|entry| entry.label().unwrap().starts_with("tuning of "));
    let [entry] = &entries[..] else { panic!("{entries:?}") };
    let name = entry.path.file_name().unwrap().to_str().unwrap();
    let byte = |nth: usize| u8::from_str_radix(&name[2 * nth..][..2], 16).unwrap();
    Ok((entry.path.clone(), Digest(std::array::from_fn(byte))))
}

fn candidates_take_turns_and_the_fastest_is_stored(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let first = tune(Tuner::new(&device), &mut device.zeros([64])?, &SPACE, 1.0)?;
    assert_eq!((first.best(), first.was_stored(), machine.runs()), (&16, false, 4));
    assert_eq!(first.to_string(), "  8   6.00ms\n* 16  1.50ms\n  32  1.50ms\n  64  6.00ms");
    // One check each, a round of all four, and four rounds of the two that can win.
    let turns = [("slow_fill", 1), ("fill", 2), ("slow_fill", 6), ("fill", 10), ("slow_fill", 5)];
    let turns = turns.into_iter().chain([("fill", 40)]);
    assert_eq!(machine.launched(&device), Vec::from_iter(turns.flat_map(|(it, n)| vec![it; n])));
    drop(device);

    let device = machine.device(0);
    let second = tune(Tuner::new(&device), &mut device.zeros([64])?, &SPACE, 1.0)?;
    assert_eq!((second.best(), second.was_stored()), (&16, true));
    assert_eq!(outcomes(&second), outcomes(&first));
    assert_eq!((machine.launched(&device).len(), device.cached_kernels()), (0, 0));
    assert_eq!(
        String::from_utf8(DiskCache::user()?.get(&only_record()?.1).unwrap()).unwrap(),
        FORMAT_1.split("timed").next().unwrap().to_owned()
            + "timed\t8\t6000000\ntimed\t16\t1500000\ntimed\t32\t1500000\ntimed\t64\t6000000\n"
    );
    Ok(())
}

fn any_change_to_the_question_is_tuned_again(machine: &Machine) -> Result<()> {
    let ask = |ordinal, length, space: &[usize], value, tuner: fn(Tuner) -> Tuner| {
        let device = machine.device(ordinal);
        let mut y = device.zeros([length])?;
        let mut again = || tune(tuner(Tuner::new(&device)), &mut y, space, value);
        Ok::<_, Error>((again()?.was_stored(), again()?.was_stored(), *again()?.best()))
    };
    assert_eq!(ask(0, 64, &[8, 16], 1.0, |it| it)?, (false, true, 16));
    assert_eq!(ask(1, 64, &[8, 16], 1.0, |it| it)?, (false, true, 16));
    assert_eq!(ask(0, 128, &[8, 16], 1.0, |it| it)?, (false, true, 16));
    assert_eq!(ask(0, 64, &[8, 32], 1.0, |it| it)?, (false, true, 32));
    assert_eq!(ask(0, 64, &[8, 16], 2.0, |it| it)?, (false, true, 16));
    assert_eq!(ask(0, 64, &[8, 16], 1.0, |it| it.tolerance(0.0, 0.0))?, (false, true, 16));
    assert_eq!(ask(0, 64, &[8, 16], 1.0, |it| it)?, (true, true, 16));
    let off = |tuner: Tuner| tuner.records(DiskCache::new("", 0));
    assert_eq!(ask(0, 64, &[8, 16], 1.0, off)?, (false, false, 16));

    let script = fs::read_to_string(machine.path("tileiras")).unwrap();
    fs::write(machine.path("tileiras"), script.replace("13.4.7", "13.4.8")).unwrap();
    assert_eq!(ask(0, 64, &[8, 16], 1.0, |it| it)?, (false, true, 16));
    Ok(())
}

fn a_record_of_format_1_opens_whole(machine: &Machine) -> Result<()> {
    fresh_tuning(machine)?;
    for record in [FORMAT_1.to_owned(), FORMAT_1.replace('\n', "\r\n")] {
        // The entry around it is spelt out too, since it is part of what was stored.
        let ((path, key), label) = (only_record()?, "tuning of slow_fill");
        let checksum = Digest::of(&[&key.0, label.as_bytes(), record.as_bytes()]);
        let rest = format!("{label}\n{record}");
        fs::write(path, [b"warptile kernel 1\n", &checksum.0[..], rest.as_bytes()].concat())
            .unwrap();
        let tuning = fresh_tuning(machine)?;
        assert_eq!((tuning.best(), tuning.was_stored()), (&32, true));
        let expected = [
            Outcome::Timed(Duration::from_nanos(2500)),
            Outcome::Failed("the hint `occupancy` cannot be 0, at src/déjà vu.rs:7:5".into()),
            Outcome::Timed(Duration::from_nanos(1250)),
            Outcome::Differed("`y`[3] is 2.0, where 8 gives 1.0".into()),
        ];
        assert_eq!(outcomes(&tuning), expected);
    }
    Ok(())
}

fn a_damaged_or_later_record_is_tuned_again(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let mut y = device.zeros([64])?;
    let mut ask = || tune(Tuner::new(&device), &mut y, &SPACE, 1.0);
    ask()?;
    let (path, key) = only_record()?;
    let mut is_mended = || Ok::<_, Error>(!ask()?.was_stored() && ask()?.was_stored());
    let whole = fs::read(&path).unwrap();
    for bytes in [&whole[..whole.len() - 3], &[], &[0xff; 200]] {
        fs::write(&path, bytes).unwrap();
        assert!(is_mended()?);
    }
    let edits = [
        ("tuning 1", "tuning 2"),
        ("\t32\t", "\t33\t"),
        ("1250", "-1"),
        ("1250", "99999999999999999999999"),
        ("timed", "failed"),
        ("differed", "unheard of"),
        ("timed\t8\t2500\n", ""),
        ("1.0\n", "1.0\ntimed\t128\t1\n"),
    ];
    for (from, to) in edits {
        DiskCache::user()?.put(&key, "tuning of x", FORMAT_1.replace(from, to).as_bytes())?;
        assert!(is_mended()?, "{from} as {to}");
    }
    Ok(())
}

/// The lock is a file's, so threads stand for processes.
fn those_who_share_records_tune_once(machine: &Machine) -> Result<()> {
    machine.assembler("sleep 0.1");
    let stored = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| fresh_tuning(machine)));
        threads.map(|thread| thread.join().unwrap().unwrap().was_stored())
    });
    assert_eq!(stored.iter().filter(|was_stored| !**was_stored).count(), 1);
    Ok(())
}

fn a_crash_of_the_assembler_drops_only_its_candidate(machine: &Machine) -> Result<()> {
    // Otherwise the native back end would take the kernel over.
    machine.set("WARPTILE_BACKEND", "tileiras");
    // It crashes on any input that holds the slow kernel.
    machine.assembler(
        "cd \"$OLDPWD\"; for it; do [ -f \"$it\" ] && grep -q slow_fill_k \"$it\" && kill -SEGV $$; done; true",
    );
    for was_stored in [false, true] {
        let tuning = fresh_tuning(machine)?;
        assert_eq!((tuning.best(), tuning.was_stored()), (&16, was_stored));
        let Outcome::Failed(reason) = &outcomes(&tuning)[0] else { panic!("{tuning}") };
        assert!(reason.contains("could not compile for sm_90") && reason.contains("reproducer"));
    }
    Ok(())
}

fn a_fault_of_the_machine_is_not_stored(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let mut y = device.zeros([64])?;
    let mut ask = || tune(Tuner::new(&device), &mut y, &[8, 16], 1.0);
    machine.set("CUTILE_TILEIRAS_PATH", machine.path("nothing"));
    let Err(Error::Tune(error)) = ask() else { panic!("it was tuned") };
    let TuneError::NoneLeft { reasons, .. } = error.cause() else { panic!("{error}") };
    assert!(reasons.len() == 2 && reasons[1].contains("warptile toolchain install"), "{error}");

    // Only the slow one loads, and then the GPU's memory runs out.
    machine.set("CUTILE_TILEIRAS_PATH", machine.path("tileiras"));
    device.compile(slow_fill(device.zeros([64])?.partition([8]), 1.0))?;
    machine.mock.fail("cuModuleLoadData", 2);
    assert_eq!(ask()?.best(), &8);
    machine.mock.fail("cuModuleLoadData", 0);
    assert_eq!(ask()?.best(), &16);

    machine.mock.fail("cuLaunchKernelEx", 700);
    let error = tune(Tuner::new(&device), &mut y, &SPACE, 1.0).unwrap_err();
    assert!(matches!(error, Error::Driver(warptile::driver::Error::Fault { .. })), "{error}");
    Ok(())
}

fn a_capture_reads_a_record_and_times_nothing(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    let mut y = device.zeros([64])?;
    let mut ask = || tune(Tuner::new(&device), &mut y, &SPACE, 1.0).map(drop);
    assert!(device.capture(&mut ask).unwrap_err().to_string().contains("tuning"));
    ask()?;
    device.capture(ask).map(drop)
}
