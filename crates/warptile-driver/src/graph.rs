//! Recording work once, and launching it many times.

use std::fmt;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::abi::*;
use crate::fault::{Label, REMEMBERED};
use crate::{Access, Buffer, Context, Error, Function, Stream, lock};

/// What recorded work needs to stay alive, each under its address.
#[derive(Default)]
pub(crate) struct Recording {
    buffers: FxHashMap<usize, (Buffer, Access)>,
    functions: FxHashMap<usize, Function>,
    /// The latest kernels, each once.
    labels: Vec<Label>,
}

impl Recording {
    pub fn hold(
        &mut self,
        context: &Context,
        buffers: &mut dyn Iterator<Item = (&Buffer, Access)>,
        kernel: Option<&Function>,
    ) -> Result<(), Error> {
        for (buffer, access) in buffers {
            buffer.require_usable(context, access)?;
            self.keep_buffer(buffer, access);
        }
        kernel.inspect(|kernel| self.keep_kernel(kernel));
        Ok(())
    }

    pub fn keep_buffer(&mut self, buffer: &Buffer, access: Access) {
        let held = self.buffers.entry(Arc::as_ptr(&buffer.0).addr());
        let (_, most) = held.or_insert_with(|| (buffer.clone(), access));
        *most = access.max(*most);
    }

    pub fn keep_kernel(&mut self, kernel: &Function) {
        self.functions.entry(Arc::as_ptr(&kernel.0).addr()).or_insert_with(|| kernel.clone());
        self.labels.retain(|label| *label != kernel.label());
        self.labels.push(kernel.label());
        self.labels.drain(..self.labels.len().saturating_sub(REMEMBERED));
    }
}

/// A graph that is being recorded. Dropping it discards what it holds.
///
/// It has a stream of its own, so work on every other stream and thread goes on as usual.
#[derive(Debug)]
pub struct Capture(Stream);

impl Capture {
    /// Starts an empty graph.
    pub fn begin(context: &Context) -> Result<Capture, Error> {
        let stream = Stream::create(context, Some(Recording::default()))?;
        context.capture_opened();
        let capture = Capture(stream);
        // SAFETY: the stream is alive. The relaxed mode binds the capture to no thread.
        context.enter(|api| unsafe {
            api.cuStreamBeginCapture_v2(capture.0.0.raw, CU_STREAM_CAPTURE_MODE_RELAXED)
        })?;
        Ok(capture)
    }

    /// The stream that records launches, fills and copies between buffers, and does not run them.
    /// It refuses all else with [`Error::Capturing`].
    pub fn stream(&self) -> &Stream {
        &self.0
    }

    /// Ends the recording, and makes it ready to launch.
    pub fn finish(self) -> Result<Graph, Error> {
        let (context, mut raw) = (self.0.context().clone(), CUgraphExec::NULL);
        let (graph, held) = self.end()?;
        // SAFETY: the graph is ours, the pointer is to a local, and the copy does not need the graph.
        context.enter(|api| unsafe {
            let made = api.cuGraphInstantiateWithFlags(&mut raw, graph, 0);
            let _ = api.cuGraphDestroy(graph);
            made
        })?;
        Ok(Graph { raw: Mutex::new(raw), held, context })
    }

    fn end(&self) -> Result<(CUgraph, Recording), Error> {
        let held = self.0.0.recording.as_ref().and_then(|recording| lock(recording).take());
        let (held, mut graph) = (held.ok_or(Error::CaptureEnded)?, CUgraph::NULL);
        let context = self.0.context();
        // SAFETY: the stream is alive, and the pointer is to a local.
        let ended =
            context.enter(|api| unsafe { api.cuStreamEndCapture(self.0.0.raw, &mut graph) });
        context.capture_closed();
        ended.map(|()| (graph, held))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        if let Ok((graph, _)) = self.end() {
            // SAFETY: the graph is ours, and was never launched.
            let _ = self.0.context().enter(|api| unsafe { api.cuGraphDestroy(graph) });
        }
    }
}

/// Recorded work, which costs the host one call to launch.
///
/// It keeps the buffers and kernels that it uses, and may be dropped while it runs.
pub struct Graph {
    /// The driver does not lock a graph itself.
    raw: Mutex<CUgraphExec>,
    held: Recording,
    context: Context,
}

impl Graph {
    /// Records what `record` queues on the stream that it is given: see [`Capture::stream`].
    pub fn capture<E: From<Error>>(
        context: &Context,
        record: impl FnOnce(&Stream) -> Result<(), E>,
    ) -> Result<Graph, E> {
        let capture = Capture::begin(context)?;
        record(capture.stream())?;
        Ok(capture.finish()?)
    }

    /// Queues all the recorded work on `stream`, and does not wait.
    pub fn launch(&self, stream: &Stream) -> Result<(), Error> {
        stream.context().require_same(&self.context, "graph")?;
        let buffers = self.held.buffers.values().map(|(buffer, access)| (buffer, *access));
        stream.run("launching another graph", buffers, |api, raw| {
            // SAFETY: `self` holds the buffers and kernels, whose release follows this work. Whoever
            // recorded a kernel vouched for each of its launches.
            let queued = unsafe { api.cuGraphLaunch(*lock(&self.raw), raw) };
            self.context.suspects().note(stream.0.tag, &self.held.labels, &queued);
            queued
        })
    }

    /// The `CUgraphExec`. It is valid while this value lives.
    pub fn as_raw(&self) -> *mut c_void {
        lock(&self.raw).0
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("kernels", &self.held.functions.values())
            .finish_non_exhaustive()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner, and the driver itself keeps a running graph.
        let _ = self.context.enter(|api| unsafe { api.cuGraphExecDestroy(*lock(&self.raw)) });
    }
}
