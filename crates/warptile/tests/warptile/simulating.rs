//! Thread-level kernels on the CPU.

use warptile::prelude::*;
use warptile::raw::Memory;
use warptile::sim::FailureKind;
use warptile::thread::*;
use warptile::{Error, Launch, Result};

/// # Safety
/// `y` has 64 elements. Unless `is_mended`, it overwrites what another warp may still be reading.
#[kernel(threads = 64)]
unsafe fn reverse(y: &Memory<i32>, is_mended: bool) {
    let (cells, me) = (shared::<i32>(64, 4), thread_id());
    cells.write(me, me);
    sync_block();
    let other = cells.read(63 - me);
    if is_mended {
        sync_block();
    }
    cells.write(me, 0);
    y.as_ptr().write(me, other);
}

/// # Safety
/// None can be given: this ring of two has no "empty" barrier.
#[kernel(threads = 64)]
unsafe fn ring(y: &Memory<i32>) {
    let (cells, full, me) = (shared::<i32>(2, 4), Mbarrier::array(2), thread_id());
    if me == 0 {
        full.at(0).init(1);
        full.at(1).init(1);
    }
    sync_block();
    for k in 0..8 {
        if me == 0 {
            cells.write(k % 2, k);
            full.at(k % 2).arrive();
        }
        if me == 32 {
            full.at(k % 2).wait(k / 2 % 2);
            y.as_ptr().write(k, cells.read(k % 2));
        }
    }
}

/// The text of the two lines that race, in order.
fn racing_lines(launch: Launch) -> Vec<&'static str> {
    let outcome = launch.grid([1; 3]).launch(&Device::interpreter());
    let Err(Error::Simulator(report)) = outcome else { panic!("{outcome:?}") };
    assert!(matches!(report.cause().kind, FailureKind::Race { .. }), "{report}");
    let spans = report.span().into_iter().chain(report.notes().map(|(span, _)| span));
    let mut lines = Vec::from_iter(spans.map(|span| span.line() as usize));
    lines.sort();
    lines
        .iter()
        .map(|line| include_str!("simulating.rs").lines().nth(line - 1).unwrap().trim())
        .collect()
}

#[test]
fn a_race_names_both_of_its_rust_lines() -> Result<()> {
    let mut y = Device::interpreter().zeros([64])?;
    // SAFETY: On the CPU a race is reported, and harms nothing.
    let [overwrite, ring] = unsafe { [reverse(&mut y, false), ring(&mut y)] }.map(racing_lines);
    assert_eq!(overwrite, ["let other = cells.read(63 - me);", "cells.write(me, 0);"]);
    assert_eq!(ring, ["cells.write(k % 2, k);", "y.as_ptr().write(k, cells.read(k % 2));"]);
    Ok(())
}

#[test]
fn a_graph_mixes_both_levels() -> Result<()> {
    #[kernel]
    fn accumulate(total: &mut OutTile<i32>, x: &View<i32>) {
        total.store(total.load() + x.load_like(total));
    }

    let device = Device::interpreter();
    let (mut y, mut total) = (device.zeros([64])?, device.zeros([64])?);
    let graph = device.capture(|| {
        // SAFETY: `y` has 64 elements, and the kernel is mended.
        unsafe { reverse(&mut y, true) }.grid([1; 3]).launch(&device)?;
        accumulate(total.partition([16]), &y).launch(&device)
    })?;
    (0..2).try_for_each(|_| graph.launch(&device))?;
    assert_eq!(total.to_vec()?, Vec::from_iter((0..64).rev().map(|n| 2 * n)));
    Ok(())
}
