//! Buffers on several streams and in graphs. The mock runs only what is waited for, so each right
//! result shows an order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use warptile_driver::{
    Access, Arg, Buffer, Capture, Error, Event, Function, Graph, Pinned, Stream,
};
use warptile_mock_driver::{Mock, kernel, module, named};

use crate::launching::launch;

/// `total += from + 1`, on their first bytes.
pub fn sum(
    stream: &Stream,
    function: &Function,
    total: &Buffer,
    from: &Buffer,
) -> Result<(), Error> {
    launch(stream, function, &[Arg::write(total), Arg::read(from)])
}

pub fn first(buffer: &Buffer) -> u8 {
    let mut byte = [0];
    buffer.read(0, &mut byte).unwrap();
    byte[0]
}

pub fn holding(stream: &Stream, byte: u8) -> Buffer {
    let buffer = Buffer::new(stream, 1).unwrap();
    buffer.fill(byte).unwrap();
    buffer
}

#[test]
fn a_read_follows_the_write_and_the_next_write_follows_the_read() {
    let mock = Mock::new();
    for ordinal in [0, 1] {
        let [a, b, c] = [(); 3].map(|()| mock.stream(ordinal));
        let (function, x) = (named(&a, "sum", 2), holding(&a, 10));
        let totals = [&b, &c].map(|stream| {
            let total = holding(stream, 0);
            sum(stream, &function, &total, &x).unwrap();
            total
        });
        x.fill(50).unwrap();
        assert_eq!([&x, &totals[0], &totals[1]].map(first), [50, 11, 11]);
        sum(&b, &function, &totals[0], &x).unwrap();
        drop(x);
        a.synchronize().unwrap();
        assert_eq!(first(&totals[0]), 62);
    }
    assert_eq!(mock.live_handles(), 0);
}

#[test]
fn one_stream_needs_no_event_and_readers_do_not_wait_for_each_other() {
    let mock = Mock::new();
    let [a, b, c] = [(); 3].map(|()| mock.stream(0));
    let (function, weights) = (named(&a, "sum", 2), holding(&a, 0));
    let totals = [&a, &b, &c].map(|stream| holding(stream, 0));
    for _ in 0..5 {
        totals.iter().for_each(|total| sum(total.stream(), &function, total, &weights).unwrap());
    }
    assert_eq!(mock.events_made(), 2);
    mock.log();
    c.synchronize().unwrap();
    assert_eq!(mock.log().iter().filter(|line| *line == "sum").count(), 1 + 5);
}

#[test]
fn a_buffer_keeps_few_of_the_streams_that_read_it() {
    let mock = Mock::new();
    let home = mock.stream(0);
    let (function, weights) = (kernel(&home, 1), holding(&home, 0));
    for _ in 0..200 {
        launch(&mock.stream(0), &function, &[Arg::read(&weights)]).unwrap();
    }
    assert!(mock.live_handles() < 40);
}

#[test]
fn threads_and_streams_take_turns_on_one_buffer() {
    let mock = Mock::new();
    let home = mock.stream(0);
    let (function, total, zero) = (named(&home, "sum", 2), holding(&home, 0), holding(&home, 0));
    std::thread::scope(|scope| {
        for stream in [(); 4].map(|()| mock.stream(0)) {
            let (function, total, zero) = (&function, &total, &zero);
            scope.spawn(move || (0..50).for_each(|_| sum(&stream, function, total, zero).unwrap()));
        }
    });
    assert_eq!(first(&total), 200);
}

#[test]
fn a_read_that_waits_for_a_long_kernel_holds_up_no_other_thread() {
    let mock = Mock::new();
    let [slow, reader, other] = [(); 3].map(|()| mock.stream(0));
    let (awaited, unrelated) = (holding(&slow, 1), holding(&slow, 2));
    mock.hold(true);
    std::thread::scope(|scope| {
        let read = scope.spawn(|| reader.read(&awaited, 0, &mut [0]));
        while mock.events_made() == 0 {
            std::thread::yield_now();
        }
        other.fill(&unrelated, 3).unwrap();
        mock.hold(false);
        read.join().unwrap().unwrap();
    });
    assert_eq!(first(&unrelated), 3);
}

#[test]
fn a_buffer_or_a_graph_of_another_gpu_is_refused() {
    let mock = Mock::new();
    let [here, there] = [0, 1].map(|ordinal| mock.stream(ordinal));
    let (theirs, wrong) = (holding(&there, 0), Err(Error::WrongContext { what: "buffer" }));
    assert_eq!(launch(&here, &kernel(&here, 1), &[Arg::read(&theirs)]), wrong);
    assert_eq!(Graph::capture(here.context(), |stream| stream.fill(&theirs, 1)).map(drop), wrong);
    let graph = Graph::capture(there.context(), |stream| stream.fill(&theirs, 1)).unwrap();
    assert_eq!(graph.launch(&here), Err(Error::WrongContext { what: "graph" }));
}

#[test]
fn a_graph_keeps_its_buffers_and_kernels_and_is_ordered_at_each_launch() {
    let mock = Mock::new();
    let [home, other] = [(); 2].map(|()| mock.stream(0));
    let (function, total, x) = (named(&home, "sum", 2), holding(&home, 0), holding(&home, 1));
    let graph =
        Graph::capture(home.context(), |stream| sum(stream, &function, &total, &x)).unwrap();
    assert_eq!(first(&total), 0);
    graph.launch(&other).unwrap();
    x.fill(9).unwrap();
    drop((x, function));
    home.synchronize().unwrap();
    graph.launch(&other).unwrap();
    drop(graph);
    assert_eq!(first(&total), 2 + 10);
    drop((home, other, total));
    assert_eq!(mock.live_handles(), 0);
}

#[test]
fn a_capture_refuses_what_a_graph_cannot_hold_and_survives() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let (context, buffer) = (stream.context(), holding(&stream, 0));
    let empty = Graph::capture(context, |_| Ok::<_, Error>(())).unwrap();
    let capture = Capture::begin(context).unwrap();
    let recorder = capture.stream().clone();
    for refusal in [
        recorder.synchronize(),
        recorder.completion().wait(),
        recorder.write(&buffer, 0, &[1]),
        recorder.read_async(&buffer, 0, Pinned::zeroed(context, 1).unwrap()).wait().map(drop),
        recorder.follow(&stream),
        Buffer::new(&recorder, 1).map(drop),
        Event::new(context).unwrap().record(&recorder),
        empty.launch(&recorder),
    ] {
        assert!(matches!(refusal, Err(Error::Capturing { .. })), "{refusal:?}");
    }
    // Unloading waits for the whole context, so it is put off.
    drop(module(context));
    recorder.fill(&buffer, 7).unwrap();
    assert_eq!(mock.log(), ["allocate 1"]);
    let graph = capture.finish().unwrap();
    assert_eq!(mock.log(), ["free pinned", "fill 1 with 0", "unload"]);
    assert_eq!(recorder.fill(&buffer, 8), Err(Error::CaptureEnded));
    graph.launch(&stream).unwrap();
    assert_eq!(first(&buffer), 7);
}

#[test]
fn a_capture_that_fails_or_panics_leaks_nothing() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let buffer = holding(&stream, 0);
    let failed =
        Graph::capture(stream.context(), |on| on.fill(&buffer, 1).and(Err(Error::Overlap)));
    assert_eq!(failed.unwrap_err(), Error::Overlap);
    let panic =
        || Graph::capture::<Error>(stream.context(), |on| panic!("{:?}", on.fill(&buffer, 1)));
    assert!(catch_unwind(AssertUnwindSafe(panic)).is_err());
    drop(module(stream.context()));
    assert_eq!(first(&buffer), 0);
    drop((stream, buffer));
    assert_eq!(mock.live_handles(), 0);
}

#[test]
fn borrowed_memory_is_given_back_after_its_work() {
    let mock = Mock::new();
    let [home, other] = [(); 2].map(|()| mock.stream(0));
    let (theirs, owner) = (holding(&home, 1), Arc::new(()));
    // SAFETY: `theirs` outlives the buffer, and is used only after it.
    let ours =
        unsafe { Buffer::from_raw(&home, theirs.address(), 1, Access::Write, owner.clone()) };
    other.fill(&ours.unwrap(), 2).unwrap();
    assert_eq!((Arc::strong_count(&owner), first(&theirs)), (1, 2));
}

#[test]
fn a_loan_is_ordered_when_it_ends_and_refuses_later_use() {
    let mock = Mock::new();
    let [home, other] = [(); 2].map(|()| mock.stream(0));
    let theirs = holding(&home, 1);
    let borrow = |allowed, work: &mut dyn FnMut(&Buffer)| {
        // SAFETY: `theirs` is used only on `home`, and outlives the loan.
        unsafe { Buffer::borrow_raw(&home, theirs.address(), 1, allowed, work) }.unwrap()
    };
    borrow(Access::Read, &mut |ours| {
        assert_eq!((first(ours), ours.fill(3)), (1, Err(Error::ReadOnly)))
    });
    let mut escaped = None;
    let panic = || {
        borrow(Access::Write, &mut |ours| {
            let graph = Graph::capture(home.context(), |on| on.fill(ours, 4)).unwrap();
            escaped = Some((ours.clone(), graph));
            panic!("{:?}", other.fill(ours, 2));
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(panic)).is_err());
    let (ours, graph) = escaped.unwrap();
    for refused in
        [ours.fill(5), other.fill(&ours, 5), ours.read(0, &mut [0]), graph.launch(&other)]
    {
        assert_eq!(refused, Err(Error::LoanEnded));
    }
    assert_eq!(first(&theirs), 2);
}

#[test]
fn a_borrowed_stream_is_the_same_queue_and_is_not_destroyed() {
    let mock = Mock::new();
    let theirs = mock.stream(0);
    // SAFETY: the clone keeps the first alive, and the others are the driver's own.
    let borrow = |raw| unsafe { Stream::from_raw(theirs.context(), raw, theirs.clone()) };
    let buffer = holding(&borrow(theirs.as_raw()).unwrap(), 1);
    theirs.fill(&buffer, 2).unwrap();
    assert_eq!((first(&buffer), mock.events_made()), (2, 0));
    borrow(std::ptr::null_mut()).unwrap().fill(&buffer, 3).unwrap();
    assert_eq!(first(&buffer), 3);
    assert!(matches!(borrow(std::ptr::without_provenance_mut(2)), Err(Error::Unsupported { .. })));

    let capture = Capture::begin(theirs.context()).unwrap();
    assert_eq!(
        borrow(capture.stream().as_raw()).unwrap().write(&buffer, 0, &[4]),
        Err(Error::ForeignCapture)
    );
    drop(buffer);
    theirs.synchronize().unwrap();
}

#[test]
fn a_global_keeps_its_module() {
    let mock = Mock::new();
    let stream = mock.stream(0);
    let missing = module(stream.context()).global("absent", &stream).unwrap_err();
    assert_eq!(missing, Error::NoSuchGlobal { name: "absent".into() });
    let counter = module(stream.context()).global("counter", &stream).unwrap();
    assert_eq!((counter.len(), first(&counter)), (4, 42));
    mock.log();
    counter.fill(0).unwrap();
    drop(counter);
    assert_eq!(mock.log(), ["fill 4 with 0", "unload"]);
}
