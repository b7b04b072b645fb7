//! Cells, atomics, locks, channels and statics.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, RwLock, mpsc};

use warptile::prelude::*;
use warptile::{KernelError, Launch, Partition, TensorSpec};

use crate::{kernels, refusal, stored};

#[derive(Staged)]
struct Counter<'a> {
    hits: &'a Cell<i32>,
}

impl Counter<'_> {
    fn bump(&self) {
        self.hits.set(self.hits.get() + 1);
    }
}

struct Statistics {
    hits: AtomicI32,
}

#[device]
impl Statistics {
    fn bump(&self) {
        self.hits.fetch_add(1, Relaxed);
    }
}

#[derive(Default)]
struct Log(Mutex<Vec<i32>>);

impl Log {
    fn note(&self, entry: i32) {
        self.0.lock().unwrap().push(entry);
    }

    fn count(&self) -> i32 {
        self.0.lock().unwrap().len() as i32
    }

    fn store(&self, y: &mut OutTile<i32>) {
        y.store(self.count() + 1);
    }
}

static TABLE: LazyLock<Vec<i32>> = LazyLock::new(|| vec![3, 4]);

kernels! {
    a_cell_behind_a_mutable_reference(y, n) {
        let cell = Cell::new(1);
        let mut alias = &cell;
        if n < 0 { alias.set(5) }
        y.store(cell.get());
    } refused (SharedChanged at "alias.set");

    a_cell_in_a_carried_struct(y, n) {
        let hits = Cell::new(0);
        let mut counter = Counter { hits: &hits };
        for _ in 0..n {
            counter.bump();
        }
        y.store(hits.get());
    } refused (SharedChanged at "for _ in");

    a_ref_cell(y, n) {
        let list = RefCell::new(vec![1]);
        let mut alias = &list;
        for _ in 0..n {
            alias.borrow_mut().push(2);
        }
        y.store(list.borrow().len() as i32);
    } refused (SharedChanged at "alias.borrow_mut");

    a_once_lock(y, n) {
        let once = OnceLock::new();
        if n < 0 { once.get_or_init(|| 5); }
        y.store(*once.get_or_init(|| 1));
    } refused (SharedChanged at "|| 5");

    a_channel(y, n) {
        let (sender, receiver) = mpsc::channel();
        if n < 0 { sender.send(1).unwrap() }
        y.store(receiver.try_iter().count() as i32);
    } refused (SharedChanged at "sender.send");

    a_thread_local(y, n) {
        thread_local!(static LAST: Cell<i32> = Cell::new(1));
        if n < 0 { LAST.with(|last| last.set(5)) }
        y.store(LAST.get());
    } refused (SharedChanged at "last.set");

    a_static(y, n) {
        static HITS: AtomicI32 = AtomicI32::new(0);
        let _ = n < 0 && HITS.fetch_add(1, Relaxed) > 0;
        y.store(HITS.load(Relaxed));
    } refused (SharedChanged at "fetch_add");

    a_mutex_lent_to_a_plain_function(y, n) {
        fn bump(count: &Mutex<i32>) { *count.lock().unwrap() += 1 }
        let count = Arc::new(Mutex::new(0));
        for _ in 0..n {
            bump(&count);
        }
        y.store(*count.lock().unwrap());
    } refused (SharedChanged at "bump(&count)");

    an_atomic_in_a_closure(y, n) {
        let hits = AtomicI32::new(0);
        let bump = || hits.fetch_add(1, Relaxed);
        if n < 0 { bump(); }
        y.store(hits.load(Relaxed));
    } refused (SharedChanged at "fetch_add");

    an_atomic_in_a_helpers_field(y, n) {
        let statistics = Statistics { hits: AtomicI32::new(0) };
        if n < 0 { statistics.bump() }
        y.store(statistics.hits.load(Relaxed));
    } refused (SharedChanged at "self.hits.fetch_add");

    an_atomic_after_a_device_break(y, n) {
        let passes = [AtomicI32::new(0)];
        for i in [1, 2] {
            if n > i { break }
            passes[0].fetch_add(1, Relaxed);
        }
        y.store(passes[0].load(Relaxed));
    } refused (SharedChanged at "fetch_add");

    a_lock_behind_a_plain_method(y, n) {
        let log = &Log::default();
        if n < 0 { log.note(1) }
        y.store(log.count());
    } refused (HostCall at "log.note");

    a_lock_behind_a_plain_function(y, n) {
        static LOG: LazyLock<Log> = LazyLock::new(Log::default);
        for _ in 0..n {
            Log::note(&LOG, 1);
        }
        y.store(LOG.count());
    } refused (HostCall at "Log::note");

    plain_methods_that_give_or_record_something(y, n) {
        let log = Log::default();
        log.note(1);
        if n > 0 {
            log.store(y);
            let count = { log.count() };
            y.store(y.load() + count);
        }
    } stores 3;

    changes_that_the_host_decides(y, n) {
        let hits = AtomicI32::new(0);
        for i in [1, 2, 3] {
            if i == 2 { continue }
            hits.fetch_add(i, Relaxed);
        }
        if n < 0 { return }
        hits.fetch_add(10, Relaxed);
        y.store(hits.load(Relaxed));
    } stores 14;

    reads_and_cells_of_one_pass(y, n) {
        let (step, mut sum) = (AtomicI32::new(2), scalar(0));
        for _ in 0..n {
            let own = Cell::new(0);
            own.set(step.load(Relaxed) + TABLE[0]);
            sum += own.get();
        }
        y.store(sum);
    } stores 500;
}

/// Each launch stores the value that `set` was last given, and each value is compiled once.
#[track_caller]
fn assert_follows(set: impl Fn(i32), launch: impl Fn(Partition<i32>) -> Launch) {
    let device = Device::interpreter();
    for value in [1, 2, 1, 2] {
        set(value);
        assert_eq!(stored(&device, &launch).unwrap(), value);
    }
    assert_eq!(device.cached_kernels(), 2);
}

#[test]
fn a_kernel_follows_the_statics_that_it_reads() {
    struct Settings {
        knob: AtomicI32,
    }
    impl Settings {
        fn knob(&self) -> i32 {
            self.knob.load(Relaxed)
        }
    }
    static SCALE: RwLock<i32> = RwLock::new(0);
    static SETTINGS: Settings = Settings { knob: AtomicI32::new(0) };
    static mut PLAIN: i32 = 0;
    thread_local!(static LOCAL: Cell<i32> = const { Cell::new(0) });

    #[device]
    fn from_helper() -> i32 {
        SETTINGS.knob.load(Relaxed)
    }

    #[kernel]
    fn subject(y: &mut OutTile<i32>, way: u8) {
        y.store(match way {
            0 => *SCALE.read().unwrap(),
            1 => from_helper(),
            2 => SETTINGS.knob(),
            3 => LOCAL.get(),
            4 => 1 + matches!(LOCAL.get(), 2) as i32,
            // SAFETY: Only this test's thread uses it.
            _ => unsafe { PLAIN },
        });
    }
    let set = |value| {
        *SCALE.write().unwrap() = value;
        SETTINGS.knob.store(value, Relaxed);
        LOCAL.set(value);
        // SAFETY: As above.
        unsafe { PLAIN = value };
    };
    (0..6).for_each(|way| assert_follows(set, |y| subject(y, way)));
}

#[test]
fn a_kernel_follows_the_state_behind_its_arguments() {
    static KNOB: AtomicI32 = AtomicI32::new(0);

    #[derive(Staged)]
    struct Config {
        knob: &'static AtomicI32,
    }

    #[kernel]
    fn subject(y: &mut OutTile<i32>, config: Config) {
        y.store(config.knob.load(Relaxed));
    }
    assert_follows(|value| KNOB.store(value, Relaxed), |y| subject(y, Config { knob: &KNOB }));
}

#[test]
fn state_behind_a_plain_function_is_refused_once_it_changes() {
    static KNOB: AtomicI32 = AtomicI32::new(1);

    fn knob() -> i32 {
        KNOB.load(Relaxed)
    }

    #[kernel]
    fn hidden(y: &mut OutTile<i32>) {
        y.store(knob());
    }
    let device = Device::interpreter();
    (0..2).for_each(|_| assert_eq!(stored(&device, hidden).unwrap(), 1));
    KNOB.store(2, Relaxed);
    let (cause, line) = refusal(stored(&device, hidden).unwrap_err());
    assert_eq!(cause, KernelError::Unrepeatable { name: "hidden" });
    assert!(line.contains("fn hidden"), "{line}");
}

#[test]
fn constants_and_tables_leave_a_kernel_cached() {
    #[derive(Clone, Copy)]
    struct Shape(i32);
    impl Shape {
        fn area(&self) -> i32 {
            self.0 * self.0
        }
    }
    const SHAPE: Shape = Shape(2);
    static WEIGHTS: [i32; 2] = [1, 2];
    static CALLS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Staged)]
    struct Named(&'static str);

    #[kernel]
    fn subject(y: &mut OutTile<i32>, name: Named, counts: bool) {
        if counts {
            CALLS.fetch_add(1, Relaxed);
        }
        let sum: i32 = TABLE.iter().chain(&WEIGHTS).sum();
        y.store(sum + SHAPE.area() + i32::MAX.signum() + name.0.len() as i32);
    }
    let is_cached = |counts| {
        let launch = subject(TensorSpec::new([1]).partition([1]), Named("x"), counts);
        let mut plan = launch.plan().unwrap();
        let (_, conditions) = plan.trace(None).unwrap();
        plan.meets(&conditions)
    };
    assert_eq!([false, true].map(is_cached), [true, false]);
    assert_eq!(stored(&Device::interpreter(), |y| subject(y, Named("x"), false)).unwrap(), 16);
}
