//! The disk cache, alone and among sixteen processes that are killed, on files that are damaged and
//! folders that are read-only or full. Each process is this program, running `worker`.

#![cfg(unix)]

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use warptile_toolchain::{Digest, DiskCache};

const PROCESSES: usize = 16;
const KEYS: u8 = 24;
/// About two thirds of what all the keys take, so that entries are evicted all the time.
const SMALL: u64 = 200_000;
const LARGE: u64 = 1 << 30;

fn key(number: u8) -> Digest {
    Digest::of(&[&[number]])
}

fn contents(number: u8) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(number.into());
    std::iter::repeat_with(|| rng.u8(..)).take(1000 * usize::from(number) + 1000).collect()
}

/// Asks for every key, again and again. It prints `+` for each entry that it had to make.
#[test]
#[ignore = "the other tests run it as their child processes"]
fn worker() {
    let Ok(setting) = std::env::var("CACHE_WORKER") else { return };
    let [seed, rounds, limit] =
        [0, 1, 2].map(|at| setting.split(' ').nth(at).unwrap().parse().unwrap());
    let (cache, mut rng) = (DiskCache::new("cache", limit), fastrand::Rng::with_seed(seed));
    let mut numbers: Vec<u8> = (0..KEYS).collect();
    for _ in 0..rounds {
        rng.shuffle(&mut numbers);
        for number in numbers.iter().copied() {
            let found = cache.get_or_make(&key(number), "label", Duration::from_secs(60), || {
                std::io::stderr().write_all(b"+").unwrap();
                Ok::<_, Infallible>(contents(number))
            });
            assert!(found == Ok(contents(number)), "a wrong hit for key {number}");
        }
    }
}

#[test]
fn a_digest_is_sha_256_of_lengths_and_parts() {
    // From `printf '\2\0\0\0\0\0\0\0ab\1\0\0\0\0\0\0\0c' | sha256sum`.
    assert_eq!(format!("{:.16}", Digest::of(&[b"ab", b"c"])), "43ee655579de01ca");
}

/// A folder that any user can enter, with the cache in it.
struct Site(TempDir);

impl Site {
    fn new() -> Site {
        let folder = tempfile::Builder::new().prefix("mon caché ").tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Site(folder)
    }

    fn cache(&self, limit: u64) -> DiskCache {
        DiskCache::new(self.0.path().join("cache"), limit)
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.cache(0).folder()).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    /// `before` is shell code that runs first.
    fn worker(&self, before: &str, program: &Path, [seed, rounds, limit]: [u64; 3]) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("{before} exec \"$0\" worker --exact --ignored --nocapture")])
            .arg(program);
        command.current_dir(self.0.path()).env("CACHE_WORKER", format!("{seed} {rounds} {limit}"));
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        command
    }

    fn start(&self, before: &str, rounds: u64, limit: u64) -> Vec<Child> {
        let program = std::env::current_exe().unwrap();
        let start = |seed| self.worker(before, &program, [seed, rounds, limit]).spawn().unwrap();
        (0..PROCESSES as u64).map(start).collect()
    }
}

/// How many entries the workers made, and how many of them a signal ended. The rest must pass.
fn finish(workers: Vec<Child>) -> (usize, usize) {
    let (mut made, mut killed) = (0, 0);
    for output in workers.into_iter().map(|worker| worker.wait_with_output().unwrap()) {
        let said = String::from_utf8_lossy(&output.stderr);
        let was_killed = output.status.signal().is_some();
        assert!(
            (output.status.success() || was_killed) && said.chars().all(|mark| mark == '+'),
            "{said}"
        );
        (made, killed) = (made + said.len(), killed + usize::from(was_killed));
    }
    (made, killed)
}

#[test]
fn sixteen_processes_make_each_entry_once() {
    let site = Site::new();
    assert_eq!(finish(site.start("", 2, LARGE)), (KEYS.into(), 0));
    assert_eq!(site.files().len(), usize::from(KEYS) + 1, "only the ledger is beside the entries");
}

#[test]
fn killed_writers_and_damaged_entries_give_only_right_hits_or_misses() {
    let (site, mut rng) = (Site::new(), fastrand::Rng::with_seed(1));
    let mut workers = site.start("", 2, SMALL);
    // The system kills each of these in the middle of a write, at the limit on a file's size.
    let cut_short = site.start("ulimit -c 0; ulimit -f 8;", 2, SMALL);
    let (mut turn, mut damaged) = (0, 0);
    while workers.iter_mut().any(|worker| worker.try_wait().unwrap().is_none()) {
        std::thread::sleep(Duration::from_millis(5));
        turn += 1;
        if turn % 10 == 0 && turn / 10 < PROCESSES / 2 {
            workers[turn / 10].kill().unwrap();
        }
        let entries = site.cache(SMALL).entries().unwrap();
        let Some((entry, other)) = rng.choice(&entries).zip(rng.choice(&entries)) else { continue };
        let Ok(mut bytes) = fs::read(if turn % 3 == 0 { &other.path } else { &entry.path }) else {
            continue;
        };
        let at = rng.usize(..=bytes.len());
        match (turn % 3, bytes.get_mut(at)) {
            (1, Some(byte)) => *byte ^= 1,
            (2, _) => bytes.truncate(at),
            _ => bytes.truncate(entry.bytes as usize),
        }
        let rewritten = File::options().write(true).truncate(true).open(&entry.path);
        damaged += usize::from(rewritten.and_then(|mut file| file.write_all(&bytes)).is_ok());
    }
    let ((made, _), (_, cut)) = (finish(workers), finish(cut_short));
    assert!(
        made > KEYS.into() && cut > 0 && damaged > 0,
        "{made} made, {cut} cut, {damaged} damaged"
    );
    let bytes: u64 = site.files().iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes <= SMALL + 32, "{bytes} bytes are left");
    // The cache mends itself, and no lock is left held.
    finish(site.start("", 1, LARGE));
    assert!((0..KEYS).all(|number| site.cache(LARGE).get(&key(number)) == Some(contents(number))));
}

#[test]
fn a_full_disk_gives_misses_and_leaves_no_part() {
    let site = Site::new();
    // A write past 4 KiB or 8 KiB, by the shell's unit, fails as it does on a full disk.
    let (made, killed) = finish(site.start("trap '' XFSZ; ulimit -f 8;", 1, LARGE));
    let stored = site.cache(LARGE).entries().unwrap().len();
    assert!((4..=8).contains(&stored) && site.files().len() == stored + 1, "{:?}", site.files());
    assert_eq!((made, killed), (stored + (usize::from(KEYS) - stored) * PROCESSES, 0));
}

#[test]
fn a_read_only_folder_still_gives_its_hits() {
    const NOBODY: u32 = 65_534;
    let site = Site::new();
    (1..KEYS)
        .for_each(|number| site.cache(LARGE).put(&key(number), "", &contents(number)).unwrap());
    let set_modes = |mode| {
        let all = site.files().into_iter().chain([site.cache(0).folder().to_owned()]);
        all.for_each(|path| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap());
    };
    // Another user may not reach this program where it is. A child copies it, since a file that
    // this process has open for writing cannot be run.
    let program = site.0.path().join("worker");
    let mut copy = Command::new("install");
    assert!(copy.arg(std::env::current_exe().unwrap()).arg(&program).status().unwrap().success());
    set_modes(0o555);
    let start = |seed| {
        let mut worker = site.worker("", &program, [seed, 1, LARGE]);
        if program.metadata().unwrap().uid() == 0 {
            worker.uid(NOBODY);
        }
        worker.spawn().unwrap()
    };
    let finished = finish((0..PROCESSES as u64).map(start).collect());
    set_modes(0o755);
    assert_eq!(finished, (PROCESSES, 0));
}

#[test]
fn every_cut_and_every_flipped_byte_is_a_miss() {
    let site = Site::new();
    let cache = site.cache(LARGE);
    cache.put(&key(0), "a label", b"the contents").unwrap();
    let path = cache.entries().unwrap().remove(0).path;
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for damaged in [&whole[..at], &flipped] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(&key(0)), None);
        }
    }
    fs::write(&path, &whole).unwrap();
    fs::copy(&path, cache.folder().join(key(1).to_string())).unwrap();
    assert_eq!(
        [0, 1].map(|number| cache.get(&key(number))),
        [Some(b"the contents".to_vec()), None]
    );
}

#[test]
fn the_least_recently_used_go_first() {
    let site = Site::new();
    let cache = site.cache(4500);
    for number in 0..4 {
        cache.put(&key(number), "", &[0; 1000]).unwrap();
        let file = File::options().write(true).open(cache.folder().join(key(number).to_string()));
        file.unwrap()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number.into()))
            .unwrap();
    }
    cache.get(&key(0)).unwrap();
    cache.put(&key(4), "", &[0; 1000]).unwrap();
    cache.put(&key(5), "too large to keep", &[0; 4500]).unwrap();
    let kept: Vec<u8> = (0..6).filter(|number| cache.get(&key(*number)).is_some()).collect();
    assert_eq!(kept, [0, 3, 4]);
}

#[test]
fn a_cache_that_is_off_or_is_no_folder_only_misses() {
    let site = Site::new();
    let make =
        |cache: DiskCache| cache.get_or_make(&key(0), "", Duration::MAX, || Ok::<_, ()>(vec![1]));
    assert_eq!((make(site.cache(0)), site.cache(0).folder().exists()), (Ok(vec![1]), false));
    fs::write(site.cache(0).folder(), "").unwrap();
    assert_eq!(make(site.cache(LARGE)), Ok(vec![1]));
    assert!(site.cache(LARGE).put(&key(0), "", &[]).is_err());
}
