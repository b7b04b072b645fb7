//! `#[cfg]`, `#[cfg_attr]` and lints, on all that the macros rewrite. `cfg(test)` holds here.

use warptile::prelude::*;

use crate::{kernels, stored};

kernels! {
    loops_and_branches(y, n) {
        let mut v = scalar(1);
        #[cfg(not(test))]
        while v < n { v *= 2 }
        #[cfg(not(test))]
        for _ in 0..n { v += 1 }
        #[cfg(not(test))]
        for step in [1, 2] { v += step }
        #[cfg(not(test))]
        loop { v += 1; break }
        #[cfg(not(test))]
        if n > 0 { v += 1 }
        #[cfg(not(test))]
        match n { 0 => v += 5, _ => v += 7 };
        #[cfg(not(test))]
        'block: { if n < 0 { break 'block } v += 9 }
        #[cfg(test)]
        while v < 3 { v *= 2 }
        y.store(v);
    } stores 4;

    jumps(y, n) {
        let mut v = scalar(0);
        for i in 0..n {
            if i > 3 {
                #[cfg(not(test))]
                continue;
            }
            v += 1;
            #[cfg(not(test))]
            break;
        }
        if n > 0 {
            #[cfg(not(test))]
            return;
        }
        #[cfg(not(test))]
        panic!();
        #[cfg(not(test))]
        assert!(n < 0);
        y.store(v);
    } stores 100;

    arms_of_a_device_match(y, n) {
        let v = match n {
            #[cfg(not(test))]
            100 => 1,
            #[cfg(test)]
            #[allow(unreachable_patterns)]
            100 => 2,
            _ => 3,
        };
        y.store(v);
    } stores 2;

    a_let_that_would_shadow(y, n) {
        let mut v = scalar(0);
        for _ in 0..n {
            #[cfg(not(test))]
            let v = n;
            v += 1;
            if v == 7 { break }
        }
        y.store(v);
    } stores 7;

    items_of_lists_and_fields(y, n) {
        struct Pair { first: Scalar<i32>, #[cfg(not(test))] second: Scalar<i32> }
        let list = vec![n, #[cfg(not(test))] n, #[cfg(test)] 1];
        let array = [#[cfg(not(test))] 5, n, #[cfg(not(test))] (n > 0)];
        let tuple = (#[cfg(not(test))] if n > 0 { n } else { 0 }, n + 1, n);
        let pair = Pair { first: n, #[cfg(not(test))] second: missing };
        let sum = n.max(#[cfg(not(test))] (n as u8), 200);
        y.store(list.len() as i32 + list[1] + array[0] + tuple.0 + pair.first + sum);
    } stores 504;

    the_value_of_a_block(y, n) {
        let v = if n > 0 {
            #[cfg(test)]
            { 1 }
            #[cfg(not(test))]
            { 2 }
        } else {
            3
        };
        y.store(v);
    } stores 1;

    nested_and_inner_attributes(y, n) {
        let mut v = scalar(1);
        #[cfg_attr(test, cfg_attr(all(test, not(any())), cfg(not(test))))]
        while v < n { v *= 2 }
        #[cfg_attr(not(test), cfg(not(test)))]
        while v < 2 { v += 1 }
        for _ in 0..n {
            #![cfg(not(test))]
            v += 1;
        }
        y.store(v);
    } stores 2;
}

#[test]
fn parameters_and_methods() {
    struct Doubler;

    #[device]
    impl Doubler {
        #[cfg(not(test))]
        fn apply(&self) {
            for _ in 0.. {}
        }

        #[cfg(test)]
        fn apply(&self, x: Scalar<i32>, #[cfg(not(test))] unused: bool) -> Scalar<i32> {
            #[cfg(not(test))]
            return x;
            x * 2
        }
    }

    #[kernel(occupancy = 2)]
    fn subject(y: &mut OutTile<i32>, #[cfg(not(test))] x: &View<i32>, #[cfg(test)] n: Scalar<i32>) {
        y.store(Doubler.apply(n));
    }
    assert_eq!(stored(&Device::interpreter(), |y| subject(y, 4)).unwrap(), 8);
}

#[test]
#[deny(unused_variables)]
fn lints_stay_with_their_statements() {
    #[kernel]
    fn subject(y: &mut OutTile<i32>, n: Scalar<i32>) {
        let mut v = scalar(0);
        #[allow(unused_variables)]
        while v < n {
            let spare = v;
            v += 1;
        }
        y.store(v);
    }
    assert_eq!(stored(&Device::interpreter(), |y| subject(y, 4)).unwrap(), 4);
}
