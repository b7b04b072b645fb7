//! warptile's own capture, on the host: each launch gets a buffer, and a thread stores them.

mod launch;
mod process;
mod storing;

use std::io::{self, Write};
use std::sync::Arc;

use warptile_iket::capture::Limits;
use warptile_profile::EnvironmentError;
use warptile_simt::Instrumentation;

pub(super) use self::launch::{Replayed, take_graphed};
pub(super) use self::process::{instrumentation_of_process, recorder_of_process};
pub(super) use self::storing::Recorder;
use super::cuda::Cuda;
use super::{Device, Engine};
use crate::Result;

/// Why launches cannot be profiled.
#[derive(Clone, Debug, thiserror::Error, miette::Diagnostic)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what the variant and its fields are")]
pub enum RecordingError {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Environment(#[from] EnvironmentError),

    #[error("the interpreter has no timer, so its launches cannot be recorded")]
    #[diagnostic(help("record a device from `Device::cuda`"))]
    NeedsGpu,

    #[error("`{kernel}` is launched with 2^28 warps or more, which is too many to record")]
    #[diagnostic(help("profile a smaller grid"))]
    TooManyWarps { kernel: String },

    #[error("could not write the capture")]
    #[diagnostic(help("check the output folder, and the free space"))]
    Write(#[source] Arc<io::Error>),
}

impl From<io::Error> for RecordingError {
    fn from(error: io::Error) -> RecordingError {
        RecordingError::Write(Arc::new(error))
    }
}

/// Launches that are being profiled from inside the program. It ends when it is dropped.
pub struct Recording {
    device: Device,
    recorder: Arc<Recorder>,
}

impl Device {
    /// Starts to write a capture file to `out`, as a whole program does under `warptile profile`.
    ///
    /// It holds the launches on [`Recording::device`], and on the streams and graphs made from that.
    /// `warptile iket report` turns it into a timeline, and so does `profile::Trace`.
    pub fn record(&self, out: impl Write + Send + 'static, limits: Limits) -> Result<Recording> {
        let Engine::Cuda(cuda) = &self.0 else { return Err(RecordingError::NeedsGpu.into()) };
        if instrumentation_of_process()? == Instrumentation::RunIket {
            let (first, second) = ("run-iket's environment", "`Device::record`");
            return Err(RecordingError::from(EnvironmentError::Nested { first, second }).into());
        }
        let recorder = Recorder::start(Ok(Box::new(out)), limits);
        let device = Device(Engine::Cuda(Arc::new(Cuda {
            recorder: Some(recorder.clone()),
            ..Cuda::clone(cuda)
        })));
        Ok(Recording { device, recorder })
    }
}

impl Recording {
    /// The same stream of the same GPU, with its launches recorded until this ends.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits until every launch so far has ended and is written.
    pub fn flush(&self) -> Result<()> {
        Ok(self.recorder.flush()?)
    }

    /// Flushes it and ends it. Unlike a drop, it reports a failure to write.
    pub fn finish(self) -> Result<()> {
        self.flush()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.recorder.stop();
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Recording({})", self.device)
    }
}
