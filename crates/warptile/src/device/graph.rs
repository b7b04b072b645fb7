//! Recording launches once, and running them many times.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use warptile_driver::{Capture, Error as DriverError, Stream};

use super::cuda::Gpu;
use super::interpreter::Step;
use super::recording::{Replayed, take_graphed};
use super::{Device, Engine};
use crate::tensor::Storage;
use crate::{Error, Result};

enum Recorder {
    Cuda(Arc<Gpu>, Capture),
    Interpreter(Vec<Step>),
}

thread_local!(static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) });

#[inline]
fn with_recorder<T>(inside: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
    RECORDER.try_with(|recorder| recorder.borrow_mut().as_mut().and_then(inside)).ok().flatten()
}

/// Where this thread's launches on `gpu` go, if it is capturing them.
#[inline]
pub(super) fn recording_stream(gpu: &Arc<Gpu>) -> Option<Stream> {
    with_recorder(|recorder| match recorder {
        Recorder::Cuda(its, capture) if Arc::ptr_eq(its, gpu) => Some(capture.stream().clone()),
        _ => None,
    })
}

/// Keeps `step` if this thread is capturing the interpreter's work, and otherwise gives it back.
pub(super) fn record_on_cpu(step: Step) -> Option<Step> {
    let mut step = Some(step);
    with_recorder(|recorder| match recorder {
        Recorder::Interpreter(steps) => step.take().map(|step| steps.push(step)),
        Recorder::Cuda(..) => None,
    });
    step
}

/// Launches that were recorded by [`Device::capture`]. On a GPU they cost the host one call.
///
/// It keeps its tensors alive, and uses the same memory at each launch: to change an input, write to
/// that tensor. It may be dropped while it runs.
pub struct Graph(Recorded);

enum Recorded {
    Cuda(warptile_driver::Graph, Vec<Replayed>),
    Interpreter(Vec<Step>),
}

impl Device {
    /// Records the launches that this thread makes on this GPU, on any of its streams, while
    /// `record` runs. They do not run until the graph is launched. Other threads go on as usual.
    ///
    /// Kernels compile as needed. A tensor that is made meanwhile is allocated once, and zeroed
    /// again at each launch of the graph. Waits, futures and copies to or from the host are refused.
    pub fn capture(&self, record: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.try_capture(record)
    }

    /// [`capture`](Self::capture), for a closure that has an error type of its own.
    pub fn try_capture<E: From<Error>>(
        &self,
        record: impl FnOnce() -> Result<(), E>,
    ) -> Result<Graph, E> {
        /// Ends the capture after an error or a panic.
        struct Discard;

        impl Drop for Discard {
            fn drop(&mut self) {
                RECORDER.take();
                take_graphed();
            }
        }

        if with_recorder(|_| Some(())).is_some() {
            return Err(Error::from(DriverError::Capturing { what: "another capture" }).into());
        }
        RECORDER.set(Some(match self.gpu() {
            Some(gpu) => {
                Recorder::Cuda(gpu.clone(), Capture::begin(&gpu.context).map_err(Error::from)?)
            }
            None => Recorder::Interpreter(Vec::new()),
        }));
        let _discard = Discard;
        record()?;
        Ok(Graph(match RECORDER.take().expect("only this call ends the capture") {
            Recorder::Cuda(_, capture) => {
                Recorded::Cuda(capture.finish().map_err(Error::from)?, take_graphed())
            }
            Recorder::Interpreter(steps) => Recorded::Interpreter(steps),
        }))
    }

    /// Refuses `what`, which a graph cannot hold, if this thread is capturing this device's work.
    pub(crate) fn require_live(&self, what: &'static str) -> Result<()> {
        let capturing = with_recorder(|recorder| match (recorder, self.gpu()) {
            (Recorder::Cuda(its, _), Some(gpu)) if Arc::ptr_eq(its, gpu) => Some(()),
            (Recorder::Interpreter(_), None) => Some(()),
            _ => None,
        });
        capturing.map_or(Ok(()), |()| Err(DriverError::Capturing { what }.into()))
    }

    /// Makes the graph that is being captured, if any, zero `storage` at this point.
    pub(crate) fn record_zeroing(&self, storage: &Arc<Storage>) -> Result<()> {
        match (self.gpu().and_then(recording_stream), storage.buffer()) {
            (Some(stream), Some(buffer)) => stream.fill(buffer, 0)?,
            (_, None) => drop(record_on_cpu(Step::Zero(storage.clone()))),
            (None, Some(_)) => {}
        }
        Ok(())
    }
}

impl Graph {
    /// Queues all the launches on `device`, which is any stream of the GPU that recorded them.
    pub fn launch(&self, device: &Device) -> Result<()> {
        device.require_live("launching another graph")?;
        match (&self.0, &device.0) {
            (Recorded::Cuda(graph, profiled), Engine::Cuda(cuda)) => {
                graph.launch(&cuda.stream)?;
                profiled.iter().try_for_each(|launch| launch.collect(&cuda.stream))
            }
            (Recorded::Interpreter(steps), Engine::Interpreter(interpreter)) => {
                interpreter.settle();
                steps.iter().try_for_each(|step| interpreter.take(step))
            }
            _ => Err(DriverError::WrongContext { what: "graph" }.into()),
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Recorded::Cuda(graph, _) => graph.fmt(f),
            Recorded::Interpreter(steps) => write!(f, "Graph({} steps on the CPU)", steps.len()),
        }
    }
}
