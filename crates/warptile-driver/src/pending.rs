//! Futures of queued work.
//!
//! The driver's own callbacks never run once a context has failed, and may not free anything. So a
//! stream that has futures gets a thread, which sleeps on their events in turn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{self, Poll, Waker};
use std::{fmt, mem, thread};

use crate::abi::{CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING};
use crate::{Context, Error, Event, Stream, lock};

/// Work that is already queued, and a value that it gives back when it is done.
///
/// Await it on any executor, or call [`wait`](Self::wait). The work owns the value, so dropping
/// this neither waits nor frees anything early, and forgetting it only leaks.
#[must_use = "the work is queued, but only this reports its failure"]
pub struct Pending<T = ()>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    finished: Condvar,
}

enum State<T> {
    Running(Option<Waker>),
    Finished(Result<T, Error>),
    Taken,
}

impl<T> Pending<T> {
    /// Work that has already ended with `result`.
    pub fn ready(result: Result<T, Error>) -> Pending<T> {
        Pending::with(State::Finished(result))
    }

    fn with(state: State<T>) -> Pending<T> {
        Pending(Arc::new(Shared { state: Mutex::new(state), finished: Condvar::new() }))
    }

    /// Whether the work has ended, so that waiting would not block.
    pub fn is_done(&self) -> bool {
        !matches!(*lock(&self.0.state), State::Running(_))
    }

    /// Blocks until the work has ended.
    ///
    /// # Panics
    /// If the future has already given its result.
    pub fn wait(self) -> Result<T, Error> {
        let is_running = |state: &mut State<T>| matches!(state, State::Running(_));
        let state = self.0.finished.wait_while(lock(&self.0.state), is_running);
        state.unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl<T> State<T> {
    fn take(&mut self) -> Result<T, Error> {
        match mem::replace(self, State::Taken) {
            State::Finished(result) => result,
            _ => panic!("a future was used after it gave its result"),
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Self::Output> {
        match &mut *lock(&self.0.state) {
            State::Running(waker) => {
                *waker = Some(task.waker().clone());
                Poll::Pending
            }
            ended => Poll::Ready(ended.take()),
        }
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("is_done", &self.is_done()).finish()
    }
}

/// Is told how the wait for its work ended.
type Finish = Box<dyn FnOnce(Result<(), Error>) + Send>;

/// The way to a stream's thread, which starts at the first future and ends after the stream.
#[derive(Default)]
pub(crate) struct Watcher(Mutex<Option<Sender<(Event, Finish)>>>);

impl Stream {
    /// A future of all the work queued so far.
    pub fn completion(&self) -> Pending {
        self.after(Ok(()), ())
    }

    /// Keeps `value` until the stream has passed this point, even if queuing the work failed.
    pub(crate) fn after<T: Send + 'static>(
        &self,
        queued: Result<(), Error>,
        value: T,
    ) -> Pending<T> {
        if let Err(error @ (Error::Capturing { .. } | Error::ForeignCapture)) = queued {
            return Pending::ready(Err(error));
        }
        let pending = Pending::with(State::Running(None));
        let shared = pending.0.clone();
        let finish: Finish = Box::new(move |waited| {
            let is_over = Error::is_over(&waited);
            let result = match queued.and(waited) {
                Err(error) if !is_over => {
                    mem::forget(value);
                    Err(error)
                }
                ended => ended.map(|()| value),
            };
            let before = mem::replace(&mut *lock(&shared.state), State::Finished(result));
            shared.finished.notify_all();
            if let State::Running(Some(waker)) = before {
                waker.wake();
            }
        });
        if let Err(finish) = self.watch(finish) {
            finish(self.synchronize());
        }
        pending
    }

    /// Hands `finish` to the thread, or gives it back if there is no event or no thread to be had.
    fn watch(&self, finish: Finish) -> Result<(), Finish> {
        let flags = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING;
        // Recording under the lock gives the thread its events in the stream's order.
        let mut sender = lock(&self.0.watcher.0);
        let event = Event::with_flags(self.context(), flags);
        let Ok(event) = event.and_then(|event| event.record(self).map(|()| event)) else {
            return Err(finish);
        };
        if sender.is_none() {
            let (first, jobs) = channel();
            let named = thread::Builder::new().name("warptile-stream".to_owned());
            let context = self.context().clone();
            *sender = named.spawn(|| finish_in_turn(context, jobs)).ok().map(|_| first);
        }
        match &*sender {
            Some(sender) => sender.send((event, finish)).map_err(|unsent| unsent.0.1),
            None => Err(finish),
        }
    }
}

fn finish_in_turn(context: Context, jobs: Receiver<(Event, Finish)>) {
    // This fails only if the context is lost, which each wait then reports.
    let _ = context.relax_capture_mode();
    drop(context);
    for (event, finish) in jobs {
        let waited = event.synchronize();
        drop(event);
        // A waker that panics must not strand the futures behind it.
        let _ = catch_unwind(AssertUnwindSafe(|| finish(waited)));
    }
}
