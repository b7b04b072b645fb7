//! Long and deep kernels.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use warptile::prelude::*;
use warptile::{KernelError, TensorSpec, Visitor};

use crate::{kernels, refusal, stored};

#[device]
fn nest(depth: usize, n: Scalar<i32>, count: &mut Scalar<i32>) {
    if depth == 0 {
        *count += 1;
        return;
    }
    for _ in 0..n {
        nest(depth - 1, n, count);
    }
}

#[kernel]
fn nested(y: &mut OutTile<i32>, n: Scalar<i32>, depth: usize) {
    let mut count = scalar(0);
    nest(depth, n, &mut count);
    y.store(count);
}

#[test]
fn loops_nest_as_deep_as_documented() {
    let run = |depth| stored(&Device::interpreter(), |y| nested(y, 1, depth));
    assert_eq!([130, 256].map(|depth| run(depth).unwrap()), [1, 1]);
    assert_eq!(refusal(run(257).unwrap_err()).0, KernelError::TooDeep);
}

#[kernel]
fn prefix_sum(y: &mut OutTile<i32>, x: &View<i32>, count: i32) {
    let (tiles, mut sum) = (x.tiles([1]), Tile::zeros([1]));
    for i in unroll(0..count) {
        sum += tiles.load([i]);
    }
    y.store(sum);
}

#[test]
fn a_kernel_with_constant_indices_is_reused_only_while_they_are_in_range() {
    let device = Device::interpreter();
    for (length, sum, kernels) in [(11, 9, 1), (9, 9, 1), (7, 7, 2), (5, 5, 3), (7, 7, 3)] {
        let x = device.tensor([length], &vec![1; length]).unwrap();
        assert_eq!(stored(&device, |y| prefix_sum(y, &x, 9)).unwrap(), sum);
        assert_eq!(device.cached_kernels(), kernels, "{length}");
    }
}

#[test]
fn constant_indices_leave_as_many_conditions_as_one_does() {
    let conditions = |count| {
        let (y, x) = (TensorSpec::new([1]), TensorSpec::new([1000]));
        let mut plan = prefix_sum(y.partition([1]), &x, count).plan().unwrap();
        format!("{:?}", plan.trace(None).unwrap().1).matches("limit").count()
    };
    assert_eq!([2, 1000].map(conditions), [1, 1]);
}

#[test]
fn an_if_visits_only_the_elements_that_it_can_change() {
    static VISITS: AtomicUsize = AtomicUsize::new(0);

    #[derive(Clone)]
    struct Counted(Scalar<i32>);

    impl Staged for Counted {
        fn visit(&mut self, visitor: &mut Visitor<'_>) {
            VISITS.fetch_add(1, Relaxed);
            self.0.visit(visitor);
        }
    }

    #[kernel]
    fn subject(y: &mut OutTile<i32>, n: Scalar<i32>, length: usize) {
        let mut all = vec![Counted(n); length];
        for i in unroll(1..length) {
            if n > 0 && i < all.len() {
                all[i].0 = all[i - 1].0 + 1;
            }
            if n < 0 {
                continue;
            }
            all[i].0 += 1;
        }
        y.store(all[length - 1].0);
    }
    let visits = |length| {
        let value = stored(&Device::interpreter(), |y| subject(y, 1, length)).unwrap();
        assert_eq!(value, 2 * length as i32 - 1);
        VISITS.swap(0, Relaxed)
    };
    assert_eq!(visits(101), 10 * visits(11));
}

kernels! {
    elements_that_may_be_the_same(y, n) {
        let mut v = [n, n * 2, n * 3];
        for (i, j) in [(0, 0), (1, 2)] {
            for _ in 0..3 {
                v[i] += 1;
                if v[j] > 101 { v[j] += 10 }
            }
        }
        y.store(v[0] + v[1] + v[2]);
    } stores 656;

    an_index_that_only_a_host_condition_keeps_in_range(y, n) {
        let mut v = vec![n, n];
        for i in unroll(0..2usize) {
            if n > 0 {
                if i > 0 { v[i - 1] += 1 }
                if i < 1 { v[i + 1] += 2 }
            }
        }
        y.store(v[0] * 1000 + v[1]);
    } stores 101102;
}
