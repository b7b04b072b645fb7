//! Compiled kernels and tuning records on disk, shared by every process of a user.
//!
//! An entry is a file that is named by its key and renamed into place whole. It holds [`MAGIC`], a
//! digest of the key and of all that follows, a line of label, and the contents. So whatever
//! happens to the folder, a reader gets the right contents or none. Locks only save work and keep
//! the size: none is waited for without end, and the system releases those of a killed process.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::cache::number_variable;
use crate::{Digest, Error, cache_dir};

/// A later format takes another number, and must still read this one: tuning records are entries.
const MAGIC: &[u8] = b"warptile kernel 1\n";
const DEFAULT_LIMIT_MIB: u64 = 1024;
const MAX_LABEL_BYTES: u64 = 1024;

/// Holds the total size, which is never too low. Its lock is held while the folder changes.
const LEDGER: &str = "size";
/// The entry that is being written. Killed writers leave at most this one file between them.
const INCOMING: &str = "incoming";

const LEDGER_PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(2);

/// A folder of any tool's outputs, bounded in size. The least recently used go first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskCache {
    folder: PathBuf,
    limit: u64,
}

/// One file of a [`DiskCache`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheEntry {
    /// The file, whose name is its key.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// When it was last written or found.
    pub used: SystemTime,
}

impl CacheEntry {
    /// What it was stored as, unless its start is damaged.
    pub fn label(&self) -> Option<String> {
        let mut start = Vec::new();
        File::open(&self.path).ok()?.take(MAX_LABEL_BYTES).read_to_end(&mut start).ok()?;
        Some(String::from_utf8_lossy(split(&start)?.1).into_owned())
    }
}

/// An entry's checksum, label and contents.
fn split(file: &[u8]) -> Option<(Digest, &[u8], &[u8])> {
    let (checksum, rest) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
    let end = rest.iter().position(|byte| *byte == b'\n')?;
    Some((Digest(*checksum), &rest[..end], &rest[end + 1..]))
}

impl DiskCache {
    /// A cache of at most `limit` bytes in `folder`, which is made when it is first written to.
    /// With a limit of 0 it is off.
    pub fn new(folder: impl Into<PathBuf>, limit: u64) -> DiskCache {
        DiskCache { folder: folder.into(), limit }
    }

    /// The user's own: `kernels` in the [cache folder](cache_dir), with a limit of
    /// `WARPTILE_CACHE_MIB` mebibytes, or else 1024. It is off if there is no such folder.
    pub fn user() -> Result<DiskCache, Error> {
        let limit = number_variable("WARPTILE_CACHE_MIB")?.unwrap_or(DEFAULT_LIMIT_MIB);
        Ok(match cache_dir() {
            Ok(folder) => DiskCache::new(folder.join("kernels"), limit.saturating_mul(1 << 20)),
            Err(_) => DiskCache::new("", 0),
        })
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most bytes that its entries take.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// What was stored under `key`, if it is there and whole.
    pub fn get(&self, key: &Digest) -> Option<Vec<u8>> {
        let path = self.folder.join(key.to_string());
        // Opening a pipe would block.
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= self.limit)?;
        let file = fs::read(&path).ok()?;
        let (checksum, label, contents) = split(&file)?;
        if checksum != Digest::of(&[&key.0, label, contents]) {
            tracing::warn!(path = %path.display(), "a damaged entry of the kernel cache is ignored");
            return None;
        }
        let touched = File::options().write(true).open(&path);
        let _ = touched.and_then(|file| file.set_modified(SystemTime::now()));
        Some(contents.to_vec())
    }

    /// Stores `contents` under `key`, unless that alone passes the limit. `label` is for people.
    pub fn put(&self, key: &Digest, label: &str, contents: &[u8]) -> Result<(), Error> {
        let label = label.escape_debug().to_string();
        let label = &label.as_bytes()[..label.floor_char_boundary(MAX_LABEL_BYTES as usize / 2)];
        let checksum = Digest::of(&[&key.0, label, contents]);
        let file = [MAGIC, &checksum.0, label, b"\n", contents].concat();
        if file.len() as u64 > self.limit {
            return Ok(());
        }
        self.store(key, &file).map_err(Error::io("write to", &self.folder))
    }

    /// What is stored under `key`, or else what `make` gives, which is then stored if it can be.
    ///
    /// While another thread or process is making it, this waits for up to `patience`. A folder that
    /// is read-only or full is only a `tracing` warning.
    pub fn get_or_make<E>(
        &self,
        key: &Digest,
        label: &str,
        patience: Duration,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let _turn = match self.get_or_claim(key, patience) {
            Ok(contents) => return Ok(contents),
            Err(turn) => turn,
        };
        let contents = make()?;
        if let Err(error) = self.put(key, label, &contents) {
            tracing::warn!("a kernel was not cached: {error}");
        }
        Ok(contents)
    }

    /// What is stored under `key`, or else the turn to [`put`](Self::put) it there. Others who ask
    /// wait for up to their `patience` until that is dropped. There is no turn if the cache is off or
    /// read-only, or if this call's patience ran out.
    pub fn get_or_claim(&self, key: &Digest, patience: Duration) -> Result<Vec<u8>, Option<Turn>> {
        let span = tracing::debug_span!("cache", %key, hit = tracing::field::Empty).entered();
        let (mut found, mut turn) = (self.get(key), None);
        if found.is_none() && self.limit > 0 {
            let path = self.folder.join(format!("{key}.lock"));
            turn = self.lock(&path, patience).ok().map(|_file| Turn { path, _file });
            found = self.get(key);
        }
        span.record("hit", found.is_some());
        found.ok_or(turn)
    }

    /// Every entry, the most recently used first.
    pub fn entries(&self) -> Result<Vec<CacheEntry>, Error> {
        self.list().map_err(Error::io("read", &self.folder))
    }

    /// Removes every entry, and gives them. Other processes may go on using the cache.
    pub fn clear(&self) -> Result<Vec<CacheEntry>, Error> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let clear = || {
            let ledger = self.lock(&self.folder.join(LEDGER), LEDGER_PATIENCE)?;
            let entries = self.list()?;
            ledger.set_len(0)?;
            entries.iter().try_for_each(|entry| remove(&entry.path))?;
            // Killed processes leave these. Removing a live one's lock costs at most a second run.
            let is_left_over = |path: &PathBuf| {
                path.ends_with(INCOMING) || path.extension().is_some_and(|kind| kind == "lock")
            };
            let files = fs::read_dir(&self.folder)?.flatten().map(|file| file.path());
            files.filter(is_left_over).try_for_each(|path| remove(&path)).map(|()| entries)
        };
        clear().map_err(Error::io("clear", &self.folder))
    }

    fn list(&self) -> io::Result<Vec<CacheEntry>> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        let entry = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            let is_key = name.len() == 64 && name.bytes().all(|digit| digit.is_ascii_hexdigit());
            let facts = file.metadata().ok().filter(|facts| is_key && facts.is_file())?;
            Some(CacheEntry { path: file.path(), bytes: facts.len(), used: facts.modified().ok()? })
        };
        let mut entries: Vec<CacheEntry> = files.flatten().filter_map(entry).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        Ok(entries)
    }

    fn store(&self, key: &Digest, file: &[u8]) -> io::Result<()> {
        let mut ledger = self.lock(&self.folder.join(LEDGER), LEDGER_PATIENCE)?;
        let (mut text, bytes) = (Vec::new(), file.len() as u64);
        (&ledger).take(32).read_to_end(&mut text)?;
        let known = String::from_utf8_lossy(&text).strip_suffix('\n').and_then(|n| n.parse().ok());
        let others = match known.filter(|others: &u64| *others <= self.limit - bytes) {
            Some(others) => others,
            None => self.make_room(self.limit - bytes)?,
        };
        ledger.set_len(0)?;
        ledger.rewind()?;
        ledger.write_all(format!("{}\n", others + bytes).as_bytes())?;
        let incoming = self.folder.join(INCOMING);
        remove(&incoming)?;
        let written = File::create_new(&incoming).and_then(|mut new| new.write_all(file));
        written
            .and_then(|()| fs::rename(&incoming, self.folder.join(key.to_string())))
            .inspect_err(|_| _ = remove(&incoming))
    }

    /// Brings the entries down to `room` bytes, and gives their size. Any eviction goes a quarter
    /// further, so that the folder is seldom read.
    fn make_room(&self, room: u64) -> io::Result<u64> {
        let mut entries = self.list()?;
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let goal = if total > room { room - room / 4 } else { room };
        while let Some(oldest) = entries.pop_if(|_| total > goal) {
            remove(&oldest.path)?;
            total -= oldest.bytes;
        }
        Ok(total)
    }

    fn lock(&self, path: &Path, patience: Duration) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                    std::thread::sleep(POLL);
                }
                locked => return Ok(locked.map(|()| file)?),
            }
        }
    }
}

/// The right to make one entry of a [`DiskCache`].
#[derive(Debug)]
pub struct Turn {
    path: PathBuf,
    _file: File,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = remove(&self.path);
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
