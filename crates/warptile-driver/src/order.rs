//! Ordering the uses of a buffer across streams.
//!
//! A buffer remembers the stream that last wrote it, and those that have read it since. A stream
//! that is new to it first waits for them. Work that stays on one stream needs no event.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLockReadGuard, RwLockWriteGuard};

use crate::abi::CUstream;
use crate::ffi::Api;
use crate::{Buffer, Error, Function, Stream, lock};

/// Beyond this many readers the writer follows the oldest, so that a buffer keeps few streams alive.
const MAX_READERS: usize = 32;

/// What queued work does to a buffer. Reads on different streams may overlap, and nothing else may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It only reads.
    Read,
    /// It writes, and may read.
    Write,
}

/// The streams on which work that uses a buffer may still be queued.
pub(crate) struct Users {
    writer: Stream,
    /// Each follows the last write.
    readers: Vec<Stream>,
    /// The most that is allowed: nothing once a loan has ended.
    pub allowed: Option<Access>,
}

impl Users {
    pub fn new(writer: &Stream, allowed: Access) -> Users {
        Users { writer: writer.clone(), readers: Vec::new(), allowed: Some(allowed) }
    }

    pub fn permit(&self, access: Access) -> Result<(), Error> {
        match self.allowed {
            None => Err(Error::LoanEnded),
            Some(allowed) if access > allowed => Err(Error::ReadOnly),
            Some(_) => Ok(()),
        }
    }

    /// The writer's stream, once it follows every use.
    pub fn gather(&self) -> Result<&Stream, Error> {
        self.readers.iter().try_for_each(|reader| self.writer.follow(reader))?;
        Ok(&self.writer)
    }

    pub fn are_only(&self, stream: &Stream) -> bool {
        self.writer == *stream && self.readers.is_empty()
    }

    fn can_read(&self, stream: &Stream) -> bool {
        self.allowed.is_some() && (self.writer == *stream || self.readers.contains(stream))
    }
}

/// One stream's taking over of some buffers.
pub(crate) struct Handover<'a> {
    stream: &'a Stream,
    _order: RwLockWriteGuard<'a, ()>,
    followed: Vec<Stream>,
    /// Dropped after the lock is released, since a stream's last clone waits for its work.
    retired: Vec<Stream>,
}

impl<'a> Handover<'a> {
    pub fn to(stream: &'a Stream) -> Handover<'a> {
        let _order = stream.context().order().write().unwrap_or_else(PoisonError::into_inner);
        Handover { stream, _order, followed: Vec::new(), retired: Vec::new() }
    }

    pub fn take(&mut self, buffer: &Buffer, access: Access) -> Result<(), Error> {
        self.stream.context().require_same(buffer.stream().context(), "buffer")?;
        let mut users = lock(&buffer.0.users);
        users.permit(access)?;
        match access {
            Access::Read if users.can_read(self.stream) => {}
            Access::Read => {
                self.follow(&users.writer)?;
                if users.readers.len() == MAX_READERS {
                    users.writer.follow(&users.readers[0])?;
                    self.retired.push(users.readers.remove(0));
                }
                users.readers.push(self.stream.clone());
                buffer.0.sole_user.store(0, Relaxed);
            }
            Access::Write => self.take_from_all(buffer, &mut users)?,
        }
        Ok(())
    }

    /// Makes the stream follow every use of `buffer`, and refuses all later ones.
    pub fn end_loan(&mut self, buffer: &Buffer) -> Result<(), Error> {
        let mut users = lock(&buffer.0.users);
        let taken = self.take_from_all(buffer, &mut users);
        users.allowed = None;
        buffer.0.sole_user.store(0, Relaxed);
        taken
    }

    fn take_from_all(&mut self, buffer: &Buffer, users: &mut Users) -> Result<(), Error> {
        users.readers.iter().chain([&users.writer]).try_for_each(|user| self.follow(user))?;
        self.retired.append(&mut users.readers);
        self.retired.push(std::mem::replace(&mut users.writer, self.stream.clone()));
        buffer.0.sole_user.store(self.stream.0.id, Relaxed);
        Ok(())
    }

    fn follow(&mut self, other: &Stream) -> Result<(), Error> {
        if !self.followed.contains(other) {
            self.stream.follow(other)?;
            self.followed.push(other.clone());
        }
        Ok(())
    }
}

impl Stream {
    /// Orders this stream for work that another library is about to queue on it, and that does
    /// `access` to `buffer`. Later uses of the buffer, and its release, follow what the stream holds
    /// by then.
    pub fn prepare(&self, buffer: &Buffer, access: Access) -> Result<(), Error> {
        self.run("lending a buffer", [(buffer, access)].into_iter(), |_, _| Ok(()))
    }

    /// Queues work on `buffers` by way of `call`, or records it if this is a capture's stream.
    #[inline]
    pub(crate) fn submit<'a>(
        &self,
        buffers: impl Iterator<Item = (&'a Buffer, Access)> + Clone,
        kernel: Option<&Function>,
        call: impl Fn(&Api, CUstream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(recording) = &self.0.recording {
            let mut recording = lock(recording);
            let recording = recording.as_mut().ok_or(Error::CaptureEnded)?;
            recording.hold(self.context(), &mut { buffers }, kernel)?;
            return self.context().enter(|api| call(api, self.0.raw));
        }
        let queued = self.run(
            "queued work",
            buffers.clone(),
            #[inline(always)]
            |api, stream| {
                let queued = call(api, stream);
                if let Some(kernel) = kernel {
                    self.context().suspects().note(self.0.tag, &[kernel.label()], &queued);
                }
                queued
            },
        );
        match queued {
            Err(Error::ForeignCapture) => {
                self.submit_to_foreign_capture(&mut { buffers }, kernel, &call)
            }
            queued => queued,
        }
    }

    /// Queues `what`, which a graph cannot hold, after the other streams' uses of `buffers`.
    ///
    /// The lock is held until the work is queued, or a stream that took a buffer over meanwhile
    /// would not wait for it.
    #[inline]
    pub(crate) fn run<'a>(
        &self,
        what: &'static str,
        buffers: impl Iterator<Item = (&'a Buffer, Access)> + Clone,
        call: impl FnOnce(&Api, CUstream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.enter(what, |api, stream| {
            let shared = self.context().order().read().unwrap_or_else(PoisonError::into_inner);
            let is_foreign =
                |(buffer, _): (&Buffer, _)| buffer.0.sole_user.load(Relaxed) != self.0.id;
            let _held;
            if buffers.clone().fold(false, |any, each| any | is_foreign(each)) {
                _held = self.order_slowly(shared, &mut buffers.clone(), &mut { buffers })?;
            }
            call(api, stream)
        })
    }

    /// Gives the lock under which the buffers are ordered: `shared` itself if they all were.
    #[cold]
    fn order_slowly<'a>(
        &'a self,
        shared: RwLockReadGuard<'a, ()>,
        to_check: &mut dyn Iterator<Item = (&Buffer, Access)>,
        to_take: &mut dyn Iterator<Item = (&Buffer, Access)>,
    ) -> Result<(Option<RwLockReadGuard<'a, ()>>, Option<Handover<'a>>), Error> {
        let mut is_ordered = true;
        for (buffer, access) in to_check {
            is_ordered &= buffer.0.sole_user.load(Relaxed) == self.0.id
                || access == Access::Read && lock(&buffer.0.users).can_read(self);
        }
        if is_ordered {
            return Ok((Some(shared), None));
        }
        drop(shared);
        let mut handover = Handover::to(self);
        for (buffer, access) in to_take {
            handover.take(buffer, access)?;
        }
        Ok((None, Some(handover)))
    }
}
