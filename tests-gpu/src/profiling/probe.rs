//! A kernel with every kind of annotation, and the events that it must give.

use warptile::prelude::*;
use warptile::profile::{Kind, Payload, Trace};
use warptile::raw::Memory;
use warptile::thread::*;
use warptile::{Launch, Result};

pub const GRID: [u32; 3] = [3, 2, 1];
const THREADS: u32 = 96;
const STEPS: u32 = 5;
const ODD_NAME: &str = "</script> \"é\\ %s {}\n";

/// How many more names each mode has.
pub const MODES: [(&str, usize); 2] = [("native", 0), ("extended", 20)];

/// # Safety
/// `out` has an element for each thread of the grid.
#[kernel(threads = 96)]
unsafe fn probe(out: &Memory<u32>, steps: Scalar<u32>, more_names: usize) {
    let [x, y, _] = block_id_u32();
    let thread = (y * GRID[0] + x) * THREADS + thread_id_u32();
    let whole = iket::range_start_with("whole", thread);
    iket::mark(ODD_NAME);
    let negative = -(thread as i32) - 1;
    iket::mark_with("bool", thread % 64 == 0);
    iket::mark_with("i8", negative as i8);
    iket::mark_with("u8", (thread + 200) as u8);
    iket::mark_with("i16", negative as i16);
    iket::mark_with("u16", (thread + 60_000) as u16);
    iket::mark_with("i32", negative);
    iket::mark_with("i64", (negative as i64) << 33);
    iket::mark_with("u64", thread as u64 + 0xF122_3344_0000_0000);
    iket::mark_with("f32", thread as f32 + 0.5);
    iket::mark_with("f64", negative as f64 * 0.25);
    for number in unroll(0..more_names) {
        iket::mark(&format!("more {number}"));
    }
    if lane_id_u32() >= 5 {
        iket::mark_with("some lanes", thread);
    }
    sync_warp();

    let (mut sum, mut token) = (scalar(0u32), iket::Token::none());
    iket::range_push("loop");
    for step in 0..steps {
        iket::range_end(token);
        token = if step % 2 == 0 { iket::range_start("even") } else { iket::range_start("odd") };
        iket::range_push_with("step", step as u64);
        sum += step + thread;
        iket::range_pop();
    }
    iket::range_end(token);
    iket::range_pop();
    out.as_ptr().write(thread, sum);
    iket::range_end_with(whole, sum);
}

fn sum(thread: u32) -> u32 {
    (0..STEPS).map(|step| step + thread).sum()
}

pub fn output(device: &Device) -> Result<Tensor<u32>> {
    device.zeros([(GRID[0] * GRID[1] * THREADS) as usize])
}

pub fn launch(out: &mut Tensor<u32>, more_names: usize) -> Launch {
    // SAFETY: `output` made the tensor.
    unsafe { probe(out, STEPS, more_names) }.grid(GRID)
}

pub fn check_output(out: &Tensor<u32>) -> Result<()> {
    assert_eq!(out.to_vec()?, (0..GRID[0] * GRID[1] * THREADS).map(sum).collect::<Vec<_>>());
    Ok(())
}

type Seen = (String, Kind, Option<Payload>, Option<Payload>);

/// The events of the warp that starts with `thread`, in order of start.
fn expected(thread: u32, more_names: usize) -> Vec<Seen> {
    let negative = -(thread as i32) - 1;
    let payloads: [(_, Payload); 10] = [
        ("bool", thread.is_multiple_of(64).into()),
        ("i8", (negative as i8).into()),
        ("u8", ((thread + 200) as u8).into()),
        ("i16", (negative as i16).into()),
        ("u16", ((thread + 60_000) as u16).into()),
        ("i32", negative.into()),
        ("i64", (i64::from(negative) << 33).into()),
        ("u64", (u64::from(thread) + 0xF122_3344_0000_0000).into()),
        ("f32", (thread as f32 + 0.5).into()),
        ("f64", (f64::from(negative) * 0.25).into()),
    ];
    let mut all =
        vec![("whole".to_owned(), Kind::Token, Some(thread.into()), Some(sum(thread).into()))];
    let mut add = |name: &str, kind, payload| all.push((name.to_owned(), kind, payload, None));
    add(ODD_NAME, Kind::Mark, None);
    payloads.into_iter().for_each(|(name, payload)| add(name, Kind::Mark, Some(payload)));
    (0..more_names).for_each(|number| add(&format!("more {number}"), Kind::Mark, None));
    add("some lanes", Kind::Mark, Some((thread + 5).into()));
    add("loop", Kind::Stack, None);
    for step in 0..STEPS {
        add(["even", "odd"][step as usize % 2], Kind::Token, None);
        add("step", Kind::Stack, Some(u64::from(step).into()));
    }
    all
}

/// Checks that `trace` has so many launches of it, each with exactly its events.
pub fn check_trace(trace: &Trace, launches: usize, more_names: usize) {
    let found: Vec<_> =
        trace.launches.iter().filter(|launch| launch.kernel.contains("probe")).collect();
    assert_eq!(found.len(), launches, "{:?}", trace.notes);
    for launch in found {
        assert_eq!((launch.grid, launch.block, launch.warps.len()), (GRID, [THREADS, 1, 1], 18));
        assert!(launch.end - launch.start < 50_000_000, "it took {} ns", launch.end - launch.start);
        for warp in &launch.warps {
            let thread = (warp.block[1] * GRID[0] + warp.block[0]) * THREADS + warp.index * 32;
            let seen = warp
                .events
                .iter()
                .map(|it| (it.name.to_string(), it.kind, it.payload, it.end_payload));
            let (mut seen, mut expected): (Vec<_>, _) =
                (seen.collect(), expected(thread, more_names));
            // run-iket does not say in which order one tick's events came.
            for events in [&mut seen, &mut expected] {
                events.sort_by_key(|(name, _, payload, _)| {
                    (name.clone(), payload.map(Payload::bits))
                });
            }
            assert_eq!(seen, expected, "in the warp of thread {thread}");
            assert!(warp.events.iter().all(|event| !event.is_open));
            assert_eq!((warp.dropped, warp.unmatched), (0, 0));
        }
    }
}
