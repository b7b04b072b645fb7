use warptile_iket::Payload;
use warptile_iket::capture::{Limits, Shape};
use warptile_profile::{Trace, TraceError};

use crate::recorded::{END, POP, STEP, TICK, WAIT, capture};

fn spans(trace: &Trace, from: u64) -> Vec<(&str, u64, u64, bool)> {
    let events = trace.warps().flat_map(|warp| &warp.events);
    events
        .map(|event| (&*event.name, event.start - from, event.end - from, event.is_open))
        .collect()
}

fn sample() -> Vec<u8> {
    let warp = vec![
        (100, STEP, 7),
        (132, WAIT, 0),
        (164, TICK, u64::MAX),
        (196, POP, 0),
        (228, WAIT | END, 0),
    ];
    capture("tick", 64, 8, &[warp, vec![]])
}

#[test]
fn format_1_stays_readable() {
    let trace =
        Trace::parse("old", include_bytes!("../../../warptile-iket/tests/data/format-1.capture"))
            .unwrap();
    assert_eq!(
        spans(&trace, 0),
        [("step", 100, 196, false), ("wait", 132, 228, false), ("tick", 164, 164, false)]
    );
    let payloads: Vec<_> =
        trace.launches[0].warps[0].events.iter().map(|event| event.payload).collect();
    assert_eq!(payloads, [Some(Payload::from(7)), None, Some(u64::MAX.into())]);
    assert_eq!(Trace::parse("new", &sample()).unwrap(), trace);
}

#[test]
fn the_timer_may_wrap_and_a_range_may_last_minutes() {
    for start in [(1 << 32) - 64, (5 << 48) - 64] {
        let file = capture(
            "tick",
            start,
            8,
            &[vec![(start + 32, STEP, 0), (start + 96, TICK, 0), (start + (1 << 37), POP, 0)]],
        );
        let trace = Trace::parse("wrap", &file).unwrap();
        assert_eq!(spans(&trace, start), [("step", 32, 1 << 37, false), ("tick", 96, 96, false)]);
    }
}

#[test]
fn unbalanced_ranges_are_closed_or_counted() {
    let warp = vec![
        (10, POP, 0),
        (20, WAIT | END, 0),
        (30, STEP, 0),
        (40, STEP, 1),
        (50, POP, 0),
        (60, WAIT, 0),
    ];
    let trace = Trace::parse("odd", &capture("tick", 0, 8, &[warp])).unwrap();
    assert_eq!(
        spans(&trace, 0),
        [("step", 30, 1060, true), ("step", 40, 50, false), ("wait", 60, 1060, true)]
    );
    let summary = trace.summary();
    assert_eq!(
        summary.rows.iter().map(|row| (row.count, row.total)).collect::<Vec<_>>(),
        [(1, 1060), (1, 10), (0, 0)]
    );
    assert!(
        summary.notes.len() == 2 && summary.notes.iter().all(|note| note.ends_with(": 2")),
        "{summary}"
    );
}

#[test]
fn overflow_is_counted_exactly() {
    let warp =
        |events: u64| (0..events).map(|at| (at * 32, [STEP, POP][at as usize % 2], at)).collect();
    let trace =
        Trace::parse("full", &capture("tick", 0, 3, &[warp(10), warp(2), warp(1001)])).unwrap();
    assert_eq!(trace.warps().map(|warp| warp.dropped).collect::<Vec<_>>(), [7, 0, 998]);
    assert_eq!(spans(&trace, 0)[..2], [("step", 0, 32, false), ("step", 64, 64, true)]);
    assert!(trace.summary().notes[0].ends_with(": 1005"));
}

#[test]
fn a_large_grid_keeps_fewer_events_a_warp() {
    let rows = |blocks| {
        Shape::new([blocks, 1, 1], [33, 1, 1], Limits::default()).map(|shape| shape.arguments()[1])
    };
    assert_eq!(
        [1, 1 << 20, 1 << 26, 1 << 27, 0].map(rows),
        [Some(4096), Some(4), Some(0), None, None]
    );
}

#[test]
fn a_buffer_stays_within_offsets_of_32_bits() {
    let mut limits = Limits::default();
    (limits.events_per_warp, limits.launch_bytes) = (u64::MAX, u64::MAX);
    let shape = Shape::new([1 << 16, 1, 1], [32, 1, 1], limits).unwrap();
    assert_eq!((shape.arguments(), shape.bytes()), ([1 << 20, 2046], 4095 << 20));
}

#[test]
fn the_table_has_count_total_median_and_p99() {
    let warp = (1..=200)
        .flat_map(|at| [(at * 1000, STEP, 0), (at * 1001, POP, 0)])
        .chain([(300_000, TICK, 0)]);
    let trace = Trace::parse("ranks", &capture("a\nb\u{1b}", 0, 1000, &[warp.collect()])).unwrap();
    let table = r"name          kind            count      total     median        p99
kernel        launch              1  301.00 us  301.00 us  301.00 us
  step        push/pop range    200   20.10 us     100 ns     198 ns
  a\nb\u{1b}  mark                1          -          -          -
";
    assert_eq!(trace.summary().to_string(), table);
}

#[test]
fn a_file_that_is_cut_keeps_its_whole_launches() {
    let twice = [&sample()[..], &sample()[20..]].concat();
    for length in sample().len() + 1..twice.len() {
        let trace = Trace::parse("cut", &twice[..length]).unwrap();
        assert!(trace.launches.len() == 1 && trace.notes[0].starts_with("cut is cut short"));
    }
}

#[test]
fn damage_is_refused_or_reported_but_never_a_panic() {
    let mut newer = sample();
    newer[16] = 2;
    assert!(matches!(Trace::parse("new", &newer), Err(TraceError::TooNew { found: 2, .. })));
    assert!(matches!(Trace::parse("text", b"hello"), Err(TraceError::NotATrace { .. })));
    let (mut rng, folder, mut refused) = (fastrand::Rng::with_seed(1), crate::scratch(), 0);
    for _ in 0..3000 {
        let mut file = sample();
        let at = rng.usize(20..file.len() - 8);
        file[at..at + rng.usize(1..=8)].fill([0, 0xff, rng.u8(..)][rng.usize(..3)]);
        match Trace::parse("damaged", &file) {
            Ok(trace) => drop(trace.write_report(folder.path()).unwrap()),
            Err(error) => refused += usize::from(error.to_string().contains("at byte 20")),
        }
    }
    assert!(refused > 500, "{refused}");
}
