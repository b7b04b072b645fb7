//! Branches, loops and jumps.

use super::Lanes::One;
use super::{both, compare};
use crate::Case;

both! {
    #[device] {
        /// Folds `item` into a hash, so that the order of items shows in the result.
        fn mix(hash: &mut Scalar<i32>, item: Scalar<i32>) {
            *hash = *hash * 31 + item + 1;
        }

        pub fn assignment_under_if(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let (mut x, mut y) = (a, b);
            let copy = x;
            if a < b {
                x = b * 2;
                if x > 4 { y = 7 }
            } else if a == b {
                y = x + 100;
            }
            x * 10_000 + y * 100 + copy
        }

        pub fn if_as_a_value(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let sign = if a < 0 { -1 } else if a > 0 { 1 } else { 0 };
            let (low, high) = if a < b { (a, b) } else { (b, a) };
            let clipped = if b > 3 { 3 } else { b };
            sign * 1000 + (high - low) * 10 + clipped
        }

        pub fn short_circuits(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut calls = scalar(0);
            let divides = b != 0 && a % b == 0;
            let small = b == 0 || { calls += 1; a / b < 2 };
            let on_host = true;
            divides as i32 + 2 * small as i32 + 4 * calls + 8 * (on_host && a > 0) as i32 + 16 * (a > 0 || !on_host) as i32
        }

        pub fn matching(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            const SEVEN: i32 = 7;
            let class = match a {
                0 => 10,
                1 | 2 => 20,
                SEVEN => 30,
                ..=-2 => 40,
                3..5 => 50,
                _ => 60,
            };
            let mut effect = scalar(0);
            let value = match b {
                n @ 1..=3 if n > a => n * 2,
                -1 => { effect = a; 5 }
                n if n % 2 == 0 => n + a,
                other => -other,
            };
            class * 1000 + value * 10 + effect + match a > b { true => 1, false => 0 }
        }

        pub fn half_open_range(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut hash = scalar(0);
            for i in a..b { mix(&mut hash, i) }
            hash
        }

        pub fn inclusive_range(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut hash = scalar(0);
            for i in a..=b { mix(&mut hash, i) }
            hash
        }

        pub fn constant_ranges(a: Scalar<i32>, _: Scalar<i32>) -> Scalar<i32> {
            let mut hash = a;
            for i in 0..=3 { mix(&mut hash, i) }
            for i in 5..5 { mix(&mut hash, i) }
            for i in 5..=4 { mix(&mut hash, i) }
            for i in (0..3usize).rev() { mix(&mut hash, i as i32) }
            hash
        }

        pub fn range_adapters(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut hash = scalar(0);
            for i in (a..b).rev() { mix(&mut hash, i) }
            for i in (a..b).step_by(3) { mix(&mut hash, i) }
            for i in (a..=b).rev().step_by(2) { mix(&mut hash, i) }
            for i in (a..b).step_by(4).rev().step_by(2) { mix(&mut hash, i) }
            for i in (0..20).step_by(b.abs() as usize + 1) { mix(&mut hash, i) }
            hash
        }

        pub fn ranges_at_the_limits(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut hash = scalar(0);
            for i in i32::MAX - a.abs()..=i32::MAX { mix(&mut hash, i) }
            for i in i32::MAX - a.abs()..i32::MAX { mix(&mut hash, i) }
            for i in (i32::MIN..=i32::MIN + b.abs()).rev() { mix(&mut hash, i) }
            for i in (i32::MIN + a.abs()..i32::MAX).step_by(1 << 30) { mix(&mut hash, i) }
            for i in i32::MAX - a.abs()..i32::MIN + b.abs() { mix(&mut hash, i) }
            for i in (0..=u64::MAX - b.abs() as u64).step_by(1 << 62) { mix(&mut hash, (i >> 60) as i32) }
            hash
        }

        pub fn ranges_of_other_types(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut hash = scalar(0);
            for i in a as u8..=b as u8 { mix(&mut hash, i as i32) }
            for i in a as u8..b as u8 { mix(&mut hash, i as i32) }
            for i in (a * 40) as i8..(b * 40) as i8 { mix(&mut hash, i as i32) }
            for i in (1 << 31) + a as u32..(1 << 31) + b as u32 { mix(&mut hash, i as i32) }
            for i in (a as i64 - (1 << 40)..b as i64 - (1 << 40)).rev() { mix(&mut hash, i as i32) }
            for i in (1 << 63) + a as u64..(1 << 63) + b as u64 { mix(&mut hash, i as i32) }
            hash
        }

        pub fn break_and_continue(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut hash = scalar(0);
            for i in 0..10 {
                if i == a { continue }
                mix(&mut hash, i);
            }
            for i in (0..=12).rev() {
                if i % 3 == 0 { hash += 5; continue }
                if i < b { hash *= 2; break }
                mix(&mut hash, i);
            }
            hash
        }

        pub fn while_and_loop(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let (mut n, mut steps) = (a.abs() + 1, scalar(0));
            while n != 1 {
                n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
                steps += 1;
            }
            let root = loop {
                n += 1;
                if n % 2 == 1 { continue }
                if n > 6 { break n * 100 }
                if n * n > b { break n }
            };
            steps * 1000 + root + n
        }

        pub fn labelled_jumps(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let (mut hash, mut rows) = (scalar(0), scalar(0));
            'rows: for i in 0..6 {
                rows += 1;
                for j in 0..6 {
                    let mut k = scalar(0);
                    while k < j {
                        k += 1;
                        if i + k == a { continue 'rows }
                        if i * k == b { hash -= 3; break 'rows }
                        mix(&mut hash, k);
                    }
                }
                hash += 1000;
            }
            let early = 'block: {
                if a == 2 { break 'block b }
                hash += 1;
                a
            };
            hash * 7 + rows + early
        }

        fn first_factor(n: Scalar<i32>, tried: &mut Scalar<i32>) -> Scalar<i32> {
            if n < 2 { return scalar(0) }
            for d in 2..n {
                *tried += 1;
                if n % d == 0 { return d }
            }
            n
        }

        fn power_above(n: Scalar<i32>) -> Scalar<i32> {
            let mut power = scalar(1);
            loop {
                if power > n { return power }
                power *= 2;
            }
        }

        pub fn returns_stay_local(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut tried = scalar(0);
            let clip = |x: Scalar<i32>| {
                if x > b { return b }
                x
            };
            let mut hash = first_factor(a * a + b, &mut tried);
            for i in 0..3 { mix(&mut hash, clip(power_above(a + i))) }
            hash * 100 + tried
        }

        pub fn accumulators_through_references(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let (mut x, mut y) = (a, b);
            let mut sums = [scalar(0); 3];
            for i in 0..4 {
                for j in 0..i {
                    if (i + j + a) % 2 == 0 {
                        mix(&mut x, j);
                    } else {
                        std::mem::swap(&mut x, &mut y);
                    }
                    let mut bump = |by| y += by;
                    bump(j);
                }
                for sum in sums.iter_mut() {
                    if x > y { *sum += x }
                    x -= 1;
                }
                sums.swap(0, 2);
            }
            let alias = &mut y;
            while *alias > 50 { *alias /= 3 }
            x + y * 3 + sums[0] * 5 + sums[1] * 7 + sums[2] * 11
        }

        impl Tally {
            fn record(&mut self, item: Scalar<i32>) {
                if item < 0 { return }
                self.history.rotate_left(1);
                self.history[0] = item * self.weight;
                if item > self.best { self.best = item }
            }
        }

        pub fn mutable_structs(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut tally = Tally { best: scalar(-1), history: vec![a, b, a + b], weight: 3 };
            for i in a..b {
                tally.record(i * (5 - i));
            }
            let mut hash = tally.best;
            for item in &tally.history { mix(&mut hash, *item) }
            hash
        }

        pub fn unrolled_loops(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let (mut hash, mut kept, mut on_host) = (scalar(0), Vec::new(), 0);
            for weight in [3, 0, 5, 9, 4] {
                if weight == 0 { continue }
                if weight > 8 { break }
                on_host += weight;
                kept.push(a * weight);
            }
            for item in &kept { mix(&mut hash, *item) }
            for i in unroll(0..5) {
                if a == i { continue }
                if b == i { break }
                mix(&mut hash, a + i);
            }
            hash + on_host
        }

        pub fn assertions_that_are_not_reached(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            if a > 0 {
                assert!(b != 2, "only for a positive a");
                assert_ne!(a, 5);
            }
            match b {
                7 => unreachable!(),
                0 => if a == 1 { panic!("not at trace time") } else { a },
                _ => a / b,
            }
        }

        pub fn float_control(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<f32> {
            let (mut x, limit) = (a as f32 / b as f32, 20.0);
            while x > 0.0 && x < limit { x *= 2.0 }
            if x != x { 0.5 } else { x }
        }
    }

    #[derive(Staged)] {
        struct Tally {
            best: Scalar<i32>,
            history: Vec<Scalar<i32>>,
            weight: i32,
        }
    }
}

pub fn cases() -> Vec<Case> {
    let small: Vec<i32> = (-4..=12).collect();
    compare!(One, small, small;
        assignment_under_if if_as_a_value short_circuits matching half_open_range inclusive_range
        constant_ranges range_adapters ranges_at_the_limits ranges_of_other_types break_and_continue
        while_and_loop labelled_jumps returns_stay_local accumulators_through_references
        mutable_structs unrolled_loops assertions_that_are_not_reached float_control
    )
}
