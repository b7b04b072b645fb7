//! One call from Python: its device, its stream, and the tensors that it borrows.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{mem, thread};

use pyo3::prelude::*;
use warptile::driver::{Access, Pending, Stream};
use warptile::{Borrowed, Device, DlDevice, DlPack, Element, Tensor};

use crate::Output;
use crate::error::{failed, panicked, unusable, wrong_type};
use crate::producer::{Array, CurrentStream};

/// What Python passed for a tensor parameter.
pub struct Argument<'a, 'py> {
    /// The parameter's name.
    pub name: &'static str,
    /// `None` if the parameter is optional, and was given nothing.
    pub object: Option<&'a Bound<'py, PyAny>>,
    /// Whether the parameter is a `&mut`.
    pub is_written: bool,
}

struct Imported {
    name: &'static str,
    tensor: DlPack,
    access: Access,
    /// Its library's stream, if it has said.
    stream: Option<CurrentStream>,
}

/// A call whose tensors are on one device, and ready for work on its stream.
pub struct Call<'py> {
    py: Python<'py>,
    device: Device,
    arguments: Vec<Option<Imported>>,
    /// The first tensor, whose library gets the tensors that are returned.
    first: Option<Bound<'py, PyAny>>,
}

impl<'py> Call<'py> {
    /// Finds the device and the stream, and takes hold of each tensor's memory.
    pub fn new(py: Python<'py>, given: &[Argument<'_, 'py>]) -> PyResult<Call<'py>> {
        let mut arrays = Vec::<Option<Array<'_>>>::with_capacity(given.len());
        for Argument { name, object, .. } in given {
            let earlier = arrays.iter().flatten().next_back();
            arrays.push(object.map(|object| Array::new(name, object, earlier)).transpose()?);
        }
        let mut places = given
            .iter()
            .zip(&arrays)
            .filter_map(|(it, array)| Some((it.name, array.as_ref()?.device)));
        let (leader, place) = places.next().unwrap_or(("", DlDevice::Cpu));
        if let Some((name, other)) = places.find(|(_, other)| *other != place) {
            return Err(unusable(name, format!("it is on {other}, and `{leader}` is on {place}")));
        }
        let current = arrays.iter().flatten().find_map(|array| array.stream.as_ref());
        let device = device_for(py, place, current)?;

        let mut arguments = Vec::with_capacity(given.len());
        for (Argument { name, is_written, .. }, array) in given.iter().zip(&mut arrays) {
            let import = |array: &mut Array<'_>| -> PyResult<Imported> {
                let access = if *is_written { Access::Write } else { Access::Read };
                let tensor = array.export(device.stream())?;
                Ok(Imported { name, tensor, access, stream: array.stream.take() })
            };
            arguments.push(array.as_mut().map(import).transpose()?);
        }
        require_exclusive_outputs(&arguments)?;
        Ok(Call { py, device, arguments, first: given.iter().find_map(|it| it.object.cloned()) })
    }

    /// Whether tensor parameter number `index` was given `T`s.
    pub fn holds<T: Element>(&self, index: usize) -> bool {
        self.arguments[index].as_ref().is_some_and(|it| it.tensor.holds::<T>())
    }

    /// The exception for a tensor parameter that was given, and is of none of these types.
    pub fn wrong_element(&self, index: usize, choices: &[Option<String>]) -> PyErr {
        self.arguments[index].as_ref().expect("it is not optional").wrong_element(choices)
    }

    /// Runs the Rust function without the GIL, and then gives the tensors back.
    pub fn run<R: Output>(
        mut self,
        function: impl FnOnce(&mut Tensors<'_>) -> PyResult<R> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (device, arguments) = (&self.device, &self.arguments[..]);
        let outcome = self.py.detach(|| {
            let mut tensors =
                Tensors { device, arguments, borrows: Vec::with_capacity(arguments.len()) };
            let outcome = catch_unwind(AssertUnwindSafe(|| function(&mut tensors)));
            outcome.unwrap_or_else(|payload| Err(panicked(&*payload)))
        });
        // A function that failed may have launched something first.
        let given_back = self.give_back();
        let output = outcome?;
        given_back.and_then(|()| output.into_python(self.py, self.first.as_ref()))
    }

    /// Keeps each library from touching or freeing its memory under our work.
    fn give_back(&mut self) -> PyResult<()> {
        let Some(ours) = self.device.stream() else { return Ok(()) };
        let (mut unordered, mut is_any_written) = (Vec::new(), false);
        for Imported { tensor, access, stream, .. } in self.arguments.drain(..).flatten() {
            let is_ordered = stream.is_some_and(|theirs| {
                let follow = |theirs: Stream| theirs.follow(ours).is_ok();
                theirs.is(ours) || theirs.borrow(self.py, ours.context()).is_ok_and(follow)
            });
            if !is_ordered {
                is_any_written |= access == Access::Write;
                unordered.push(tensor);
            }
        }
        if unordered.is_empty() {
            return Ok(());
        }
        release_after(ours.completion(), unordered);
        // Only a wait keeps such a library from reading an output too early.
        if is_any_written { self.py.detach(|| ours.synchronize()).map_err(failed) } else { Ok(()) }
    }
}

impl Imported {
    fn wrong_element(&self, choices: &[Option<String>]) -> PyErr {
        let choices = Vec::from_iter(choices.iter().flatten().cloned()).join(" or ");
        match self.tensor.dtype() {
            Ok(found) => wrong_type(self.name, format!("a tensor of {choices}"), found),
            Err(error) => unusable(self.name, error),
        }
    }
}

/// The tensors of a call. They are borrowed until this is dropped.
pub struct Tensors<'a> {
    device: &'a Device,
    arguments: &'a [Option<Imported>],
    borrows: Vec<Borrowed<'a>>,
}

impl Tensors<'_> {
    /// The tensor of parameter number `index`, if it was given one.
    pub fn optional<T: Element>(&mut self, index: usize) -> PyResult<Option<Tensor<T>>> {
        let Some(argument) = &self.arguments[index] else { return Ok(None) };
        if !argument.tensor.holds::<T>() {
            return Err(argument.wrong_element(&[DlPack::dtype_of::<T>()]));
        }
        // SAFETY: Only `Call::run` makes a `Tensors`. It drops the borrows, and then `give_back` orders
        // the library's later work after ours.
        let borrowed =
            unsafe { Tensor::borrow_dlpack(self.device, &argument.tensor, argument.access) };
        let (tensor, borrow) = borrowed.map_err(|error| unusable(argument.name, error))?;
        self.borrows.push(borrow);
        Ok(Some(tensor))
    }

    /// The tensor of a parameter that is not optional.
    pub fn required<T: Element>(&mut self, index: usize) -> PyResult<Tensor<T>> {
        Ok(self.optional(index)?.expect("pyo3 requires the argument"))
    }
}

/// A `&mut` means what it does in Rust: it can be written, and nothing else refers to its memory.
fn require_exclusive_outputs(arguments: &[Option<Imported>]) -> PyResult<()> {
    let range = |it: &Imported| it.tensor.addresses().map_err(|error| unusable(it.name, error));
    let all = || arguments.iter().flatten();
    for output in all().filter(|it| it.access == Access::Write) {
        if output.tensor.is_read_only_or_copied() {
            return Err(unusable(output.name, "it is an output, and is read-only"));
        }
        let own = range(output)?;
        for other in all().filter(|other| other.name != output.name) {
            let its = range(other)?;
            if own.start.max(its.start) < own.end.min(its.end) {
                let reason = format!("it is an output, and shares memory with `{}`", other.name);
                return Err(unusable(output.name, reason));
            }
        }
    }
    Ok(())
}

/// A device that has been used. Its compiled kernels last only as long as it does.
struct Open {
    place: DlDevice,
    own: Device,
    /// The same GPU on the stream of the last call, which is mostly that of the next.
    latest: Option<Device>,
}

/// The device at `place` whose work goes to `current`, or else to a stream of our own.
fn device_for(
    py: Python<'_>,
    place: DlDevice,
    current: Option<&CurrentStream>,
) -> PyResult<Device> {
    static OPEN: Mutex<Vec<Open>> = Mutex::new(Vec::new());
    let mut all = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    let open = match all.iter().position(|open| open.place == place) {
        Some(known) => &mut all[known],
        None => {
            let own = match place {
                DlDevice::Cpu => Device::interpreter(),
                DlDevice::Cuda(ordinal) => Device::cuda(ordinal).map_err(failed)?,
            };
            all.push(Open { place, own, latest: None });
            all.last_mut().expect("it was just added")
        }
    };
    let Some((current, usual)) = current.zip(open.own.stream()) else {
        return Ok(open.own.clone());
    };
    if let Some(latest) = &open.latest
        && current.is_kept()
        && latest.stream().is_some_and(|stream| current.is(stream))
    {
        return Ok(latest.clone());
    }
    let stream = current.borrow(py, usual.context())?;
    // SAFETY: Whoever captures a graph in Python keeps its tensors alive, and orders its replays, as
    // for any other kernel in it.
    unsafe { stream.join_foreign_captures() };
    let device = Device::from_stream(stream);
    open.latest = current.is_kept().then(|| device.clone());
    Ok(device)
}

/// Gives `tensors` back to their libraries, on another thread, once `work` has ended.
fn release_after(work: Pending, tensors: Vec<DlPack>) {
    static RELEASER: LazyLock<Sender<(Pending, Vec<DlPack>)>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<(Pending, Vec<DlPack>)>();
        thread::spawn(move || {
            for (work, tensors) in jobs {
                // They are leaked if they may still be in use, or if Python has ended.
                let tensors = mem::ManuallyDrop::new(tensors);
                if work.wait().is_ok() {
                    Python::try_attach(|_| drop(mem::ManuallyDrop::into_inner(tensors)));
                }
            }
        });
        sender
    });
    mem::forget(RELEASER.send((work, tensors)));
}
