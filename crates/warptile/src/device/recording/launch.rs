//! One recorded launch.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use warptile_driver::{Access, Arg, Buffer, Function, LaunchConfig, Module, Stream};
use warptile_iket::capture::{Origin, Shape};

use super::storing::Contents;
use super::{Recorder, RecordingError};
use crate::Result;
use crate::device::cuda::{Cuda, Gpu, Kernel};

/// Writes the time. One before and one after put any kernel on the clock that annotations read.
const STAMP: &str = "
.version 7.0
.target sm_75
.address_size 64
.visible .entry warptile_stamp(.param .b64 place)
{
    .reg .b64 %place, %time;
    ld.param.b64 %place, [place];
    mov.u64 %time, %globaltimer;
    st.global.b64 [%place], %time;
    ret;
}";

type Params = [*const c_void];
type Buffers<'a> = [(&'a Buffer, Access)];

/// A launch in a graph. It writes to one buffer each time, which is then copied away.
pub(in crate::device) struct Replayed {
    recorder: Arc<Recorder>,
    contents: Arc<Contents>,
    buffer: Buffer,
}

thread_local!(static GRAPHED: RefCell<Vec<Replayed>> = const { RefCell::new(Vec::new()) });

/// The recorded launches of the graph that this thread has been capturing.
pub(in crate::device) fn take_graphed() -> Vec<Replayed> {
    GRAPHED.take()
}

impl Replayed {
    /// Stores what the graph that has just been queued on `stream` will record.
    pub fn collect(&self, stream: &Stream) -> Result<()> {
        if self.recorder.is_live() {
            let lease = self.recorder.lease(stream, self.buffer.len())?;
            stream.copy(&self.buffer, 0..self.buffer.len(), &lease.buffer, 0)?;
            self.recorder.store(self.contents.clone(), lease);
        }
        Ok(())
    }
}

impl Gpu {
    fn stamp(&self) -> Result<&Function> {
        if let Some(stamp) = self.stamp.get() {
            return Ok(stamp);
        }
        let module = Module::from_ptx(&self.context, STAMP)?;
        // SAFETY: It has one parameter.
        let stamp = unsafe { module.function_with_arity("warptile_stamp", 1) }?;
        Ok(self.stamp.get_or_init(|| stamp))
    }
}

impl Recorder {
    /// Calls `launch` with the kernel's arguments, and the buffer's too if the kernel records events.
    /// `graph` is the stream that launches go to in place of the device's, if there is one.
    #[cold]
    pub(in crate::device) fn launch(
        self: &Arc<Self>,
        (cuda, graph): (&Cuda, Option<&Stream>),
        (kernel, config): (&Kernel, &LaunchConfig),
        (params, buffers): (&Params, &Buffers<'_>),
        launch: &dyn Fn(&Params, &Buffers<'_>) -> Result<()>,
    ) -> Result<()> {
        self.check()?;
        let (name, gpu) = (kernel.function.name(), cuda.gpu.context.ordinal() as u32);
        let too_many = || RecordingError::TooManyWarps { kernel: name.to_owned() };
        let shape = || Shape::new(config.grid, config.block, self.limits).ok_or_else(too_many);
        let events = kernel.events.clone().map(|schema| shape().map(|shape| (schema, shape)));
        let origin = Origin::new(name, gpu, config.grid, config.block);
        let contents = Arc::new(Contents { origin, events: events.transpose()? });
        let queue = |buffer: &Buffer| match &contents.events {
            Some((_, shape)) => {
                let (address, [row_bytes, capacity]) = (buffer.address(), shape.arguments());
                let added = [
                    ptr::from_ref(&address).cast(),
                    ptr::from_ref(&row_bytes).cast(),
                    ptr::from_ref(&capacity).cast(),
                ];
                launch(&[params, &added].concat(), &[buffers, &[(buffer, Access::Write)]].concat())
            }
            None => {
                let (stamp, stream) = (cuda.gpu.stamp()?, graph.unwrap_or(&cuda.stream));
                let stamp = |offset| {
                    let place = Arg::buffer(buffer, offset, Access::Write);
                    // SAFETY: Its one thread writes 8 aligned bytes, at 0 or 8 of the buffer's 16.
                    unsafe { stream.launch(stamp, &LaunchConfig::new([1; 3], [1; 3]), &[place]) }
                };
                stamp(0)?;
                launch(params, buffers)?;
                Ok(stamp(8)?)
            }
        };
        if graph.is_some() {
            let buffer = Buffer::new(&cuda.stream, contents.bytes())?;
            queue(&buffer)?;
            GRAPHED.with_borrow_mut(|all| {
                all.push(Replayed { recorder: self.clone(), contents, buffer })
            });
        } else {
            let lease = self.lease(&cuda.stream, contents.bytes())?;
            queue(&lease.buffer)?;
            self.store(contents, lease);
        }
        Ok(())
    }
}
