use std::fs;
use std::sync::Mutex;

use tracing::span::{Attributes, Id, Record};
use warptile::toolchain::{DiskCache, Error as ToolError, Failure};
use warptile::{Error, Result, TensorSpec};

use crate::machine::{Machine, fill};

tests![
    the_disk_cache_serves_a_later_run_unless_it_is_damaged_or_off,
    threads_that_want_one_kernel_compile_it_once,
    a_slow_kernel_holds_up_no_other,
    a_crash_or_a_hang_is_an_error_that_is_not_kept,
    each_stage_has_a_span_and_a_dump,
];

/// Launches a kernel on a GPU that has nothing in memory, as at the start of a process.
fn fresh_launch(machine: &Machine) -> Result<()> {
    let device = machine.device(0);
    fill(device.zeros([8])?.partition([8]), 1.0).launch(&device)
}

fn the_disk_cache_serves_a_later_run_unless_it_is_damaged_or_off(machine: &Machine) -> Result<()> {
    let runs = || fresh_launch(machine).map(|()| machine.runs());
    assert_eq!([runs()?, runs()?], [1, 1]);
    let entry = DiskCache::user()?.entries()?.remove(0);
    assert_eq!(entry.label().unwrap(), "fill_kernel for sm_90 by tileiras 13.4.7");
    fs::File::options().write(true).open(&entry.path).unwrap().set_len(entry.bytes - 1).unwrap();
    assert_eq!([runs()?, runs()?], [2, 2]);
    machine.set("WARPTILE_CACHE_MIB", "0");
    assert_eq!([runs()?, runs()?], [3, 4]);
    Ok(())
}

fn threads_that_want_one_kernel_compile_it_once(machine: &Machine) -> Result<()> {
    machine.set("WARPTILE_CACHE_MIB", "0");
    machine.assembler("sleep 0.2");
    let device = &machine.device(0);
    std::thread::scope(|scope| {
        for value in [1.0, 2.0].repeat(8) {
            scope.spawn(move || {
                fill(device.zeros([8]).unwrap().partition([8]), value).launch(device).unwrap()
            });
        }
    });
    assert_eq!(
        (machine.runs(), device.cached_kernels(), machine.launched(device).len()),
        (2, 2, 16)
    );
    Ok(())
}

fn a_slow_kernel_holds_up_no_other(machine: &Machine) -> Result<()> {
    // Each run ends only when a second has started.
    let in_pairs = "until [ $(($(wc -l <runs) % 2)) = 0 ]; do sleep 0.01; done";
    machine.assembler(in_pairs);
    machine.set("WARPTILE_TOOL_TIMEOUT", "30");
    let device = &machine.device(0);
    let launch = |value| fill(TensorSpec::new([8]).partition([8]), value);
    std::thread::scope(|scope| {
        let other = scope.spawn(|| device.compile(launch(1.0)));
        device.compile(launch(2.0)).and(other.join().unwrap())
    })?;
    if std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
        device
            .compile_all([3.0, 4.0, 1.0].map(launch))
            .into_iter()
            .try_for_each(|it| it.map(drop))?;
        assert_eq!(machine.runs(), 4);
    }
    assert_eq!(machine.launched(device), [""; 0]);
    Ok(())
}

fn a_crash_or_a_hang_is_an_error_that_is_not_kept(machine: &Machine) -> Result<()> {
    machine.set("WARPTILE_TOOL_TIMEOUT", "1");
    let device = machine.device(0).with_backend(warptile::Backend::Tileiras);
    let mut y = device.zeros([8])?;
    for body in ["kill -SEGV $$", "sleep 60"] {
        machine.assembler(body);
        let error = fill(y.partition([8]), 1.0).launch(&device).unwrap_err();
        let Error::Toolchain(ToolError::Assemble { failure, reproducer: Some(folder), .. }) = error
        else {
            panic!("{error:?}")
        };
        assert_eq!(matches!(failure, Failure::TimedOut { .. }), body == "sleep 60", "{failure}");
        assert!(warptile::bytecode::is_bytecode(&fs::read(folder.join("kernel.tilebc")).unwrap()));
    }
    machine.set("WARPTILE_TOOL_TIMEOUT", "");
    machine.assembler("");
    fill(y.partition([8]), 1.0).launch(&device)
}

/// Keeps the name of each span.
struct Spans(&'static Mutex<Vec<&'static str>>);

impl tracing::Subscriber for Spans {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.0.lock().unwrap().push(span.metadata().name());
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn each_stage_has_a_span_and_a_dump(machine: &Machine) -> Result<()> {
    static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    machine.set("WARPTILE_DUMP", machine.path("new/dump"));
    tracing::subscriber::with_default(Spans(&NAMES), || fresh_launch(machine))?;
    assert_eq!(
        *NAMES.lock().unwrap(),
        ["specialise", "trace", "check", "encode", "cache", "assemble", "load"]
    );

    let files = fs::read_dir(machine.path("new/dump")).unwrap().flatten().map(|file| file.path());
    let mut files: Vec<_> = files.collect();
    files.sort();
    assert!(files[0].file_name().unwrap().to_str().unwrap().starts_with("fill_kernel-sm_90-"));
    let [cubin, text, bytecode] = [0, 1, 2].map(|at| fs::read(&files[at]).unwrap());
    let (module, version) =
        warptile::ir::text::parse("dump", str::from_utf8(&text).unwrap()).unwrap();
    assert_eq!(
        (warptile::bytecode::encode(&module, version)?, cubin),
        (bytecode, b"\x7fELF sm_90".to_vec())
    );
    Ok(())
}
