//! The profiler that started this process, if one did. The environment is read once.

#![expect(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use warptile_profile::{Environment, EnvironmentError};
use warptile_simt::Instrumentation;

use super::{Recorder, RecordingError};

static ENVIRONMENT: LazyLock<Result<Environment, EnvironmentError>> =
    LazyLock::new(Environment::current);

/// With the process that made it. A fork has no thread that would answer.
static RECORDER: OnceLock<(Arc<Recorder>, u32)> = OnceLock::new();

/// What becomes of annotations on a device that is not being recorded.
pub(in crate::device) fn instrumentation_of_process() -> Result<Instrumentation, RecordingError> {
    Ok(match ENVIRONMENT.clone()? {
        Environment::RunIket(_) => Instrumentation::RunIket,
        _ => Instrumentation::Stripped,
    })
}

/// It must first be called once the driver has started, so that it is flushed before that stops.
pub(in crate::device) fn recorder_of_process() -> Option<Arc<Recorder>> {
    let Ok(Environment::Capture { folder, limits }) = &*ENVIRONMENT else { return None };
    let start = || {
        // SAFETY: That is C's declaration, and any function of that type may be a handler.
        unsafe extern "C" {
            safe fn atexit(handler: extern "C" fn()) -> c_int;
        }
        atexit(flush_at_exit);
        (Recorder::start(create(folder), *limits), std::process::id())
    };
    Some(RECORDER.get_or_init(start).0.clone())
}

/// A process's number may be used again, and a program may hold two copies of this crate.
fn create(folder: &Path) -> io::Result<Box<dyn Write + Send>> {
    let create =
        |copy: u32| File::create_new(folder.join(format!("{}-{copy}.capture", std::process::id())));
    let is_taken = |made: &io::Result<_>| {
        made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
    };
    Ok(Box::new(
        (0..=u32::MAX).map(create).find(|made| !is_taken(made)).unwrap_or_else(|| create(0))?,
    ))
}

extern "C" fn flush_at_exit() {
    if let Some((recorder, _)) = RECORDER.get().filter(|(_, owner)| *owner == std::process::id())
        && let Err(RecordingError::Write(cause)) = recorder.flush()
    {
        _ = writeln!(io::stderr(), "warptile: could not write the capture: {cause}");
    }
}
