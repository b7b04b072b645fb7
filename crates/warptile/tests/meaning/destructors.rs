//! A destructor runs on every way out of its scope, or the jump that would skip it is refused.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use warptile::prelude::*;

use crate::kernels;

/// Adds 7 to the output when it is dropped.
struct Flush<'a>(&'a mut OutTile<i32>);

impl Drop for Flush<'_> {
    fn drop(&mut self) {
        self.0.store(self.0.load() + 7);
    }
}

impl Flush<'_> {
    fn cancel(self) {
        std::mem::forget(self);
    }
}

/// Fails the launch when it is dropped, if `0` is not positive. It borrows nothing.
struct Verify(Scalar<i32>);

#[device]
impl Drop for Verify {
    fn drop(&mut self) {
        assert!(self.0 > 0);
    }
}

struct Holder<T> {
    _inner: T,
}

struct Table {
    weights: Vec<i32>,
}

impl Table {
    fn total(self) -> i32 {
        self.weights.iter().sum()
    }
}

kernels! {
    a_kernels_return(y, n) {
        let _flush = Flush(y);
        if n > 0 { return }
    } refused (SkippedDrop at "return");

    a_break(y, n) {
        for i in 0..n {
            let _verify = Verify(i);
            if i == 0 { break }
        }
    } refused (SkippedDrop at "break");

    a_continue_in_an_unrolled_loop(y, n) {
        for i in [1, 2] {
            let _verify = Verify(n);
            if n > i { continue }
        }
    } refused (SkippedDrop at "continue");

    a_labelled_break(y, n) {
        'outer: {
            let _verify = Verify(n);
            for i in 0..n {
                if i == 3 { break 'outer }
            }
        }
    } refused (SkippedDrop at "break 'outer");

    a_helpers_return(y, n) {
        #[device]
        fn helper(n: Scalar<i32>) -> Scalar<i32> {
            let _verify = Verify(n);
            if n > 0 { return n }
            -n
        }
        y.store(helper(n));
    } refused (SkippedDrop at "return n");

    a_guard_inside_other_types(y, n) {
        let _held = (1, Holder { _inner: vec![Box::new(Flush(y))] });
        if n > 0 { return }
    } refused (SkippedDrop at "return");

    a_guard_that_is_cancelled_on_the_other_path(y, n) {
        let flush = Flush(y);
        if n > 0 { return }
        flush.cancel();
    } refused (SkippedDrop at "return");

    an_optional_guard_that_is_dropped_by_hand(y, n) {
        let flush = Some(Flush(y));
        if n > 0 { return }
        drop(flush);
    } refused (SkippedDrop at "return");

    a_guard_that_is_assigned_later(y, n) {
        let flush;
        flush = Holder { _inner: Flush(y) };
        if n > 0 { return }
    } refused (SkippedDrop at "return");

    a_guard_bound_by_a_pattern(y, n) {
        if let Some(_held) = Some(Holder { _inner: Verify(n) }) {
            if n > 0 { return }
        }
    } refused (SkippedDrop at "return");

    a_guard_as_an_item(y, n) {
        for _verify in [Verify(n)] {
            if n > 0 { break }
        }
    } refused (SkippedDrop at "break");

    a_guard_as_a_scrutinee(y, n) {
        match Some(Verify(n)) {
            Some(_) => if n > 0 { return },
            None => {}
        }
    } refused (SkippedDrop at "return");

    a_return_that_the_host_decides(y, n) {
        let (_flush, is_done) = (Flush(y), true);
        if is_done { return }
        unreachable!();
    } stores 7;

    jumps_that_the_host_decides_in_an_unrolled_loop(y, n) {
        struct Count<'a>(&'a AtomicI32);
        impl Drop for Count<'_> {
            fn drop(&mut self) { self.0.fetch_add(1, Relaxed); }
        }
        let drops = AtomicI32::new(0);
        for i in [1, 2, 3, 4] {
            let _guards = (Verify(n), Count(&drops));
            if i == 1 { continue }
            if i == 3 { break }
        }
        y.store(drops.load(Relaxed));
    } stores 3;

    jumps_that_stay_inside_the_scope(y, n) {
        let _flush = Flush(y);
        'done: {
            for i in 0..n {
                if i == 3 { break }
                if i == 5 { break 'done }
            }
        }
    } stores 7;

    a_guard_in_each_pass(y, n) {
        for i in 0..n {
            if i >= 3 { continue }
            let _flush = Flush(y);
        }
    } stores 21;

    a_guard_that_is_gone_before_the_jump(y, n) {
        let flush = Flush(y);
        drop(flush);
        if n > 0 { return }
        y.store(0);
    } stores 7;

    a_helpers_parameter(y, n) {
        #[device]
        fn helper(_flush: Flush, n: Scalar<i32>) {
            if n > 0 { return }
        }
        helper(Flush(y), n);
    } stores 7;

    values_that_only_hold_memory(y, n) {
        let (tiles, name, boxed) = (vec![n, n], String::from("four"), Box::new(n));
        let table = Table { weights: vec![1, 2] };
        let twice: Box<dyn Fn(i32) -> i32> = Box::new(|x| x * 2);
        let inferred = Default::default();
        if n < 0 { return }
        let zero: i32 = inferred;
        y.store(tiles[1] + *boxed + twice(name.len() as i32 + table.total() + zero));
    } stores 214;
}
