//! Assertions' messages, and users' own macros.

use warptile::prelude::*;

use crate::{kernels, stored};

mod own {
    macro_rules! nothing {
        ($($any:tt)*) => {
            ()
        };
    }
    macro_rules! ones {
        ($($item:expr),*) => { [$($item * 0 + 1),*] };
    }
    pub(crate) use {nothing as assert, nothing as todo, ones as vec};
}

kernels! {
    a_passing_assertion_runs_none_of_its_message(y, n) {
        assert!(n > 0, "{}", { y.store(9); 0 });
        assert_eq!(n, 100, "{}", { y.store(9); 0 });
        debug_assert_ne!(Tile::iota(4), n, "{}", { y.store(9); 0 });
        assert!(true, "{}", None::<i32>.unwrap());
        y.store(y.load() + 1);
    } stores 1;

    a_message_that_changes_a_host_value(y, n) {
        let mut count = 1;
        assert!(n > 0, "{}", { count += 1; count });
        y.store(count);
    } refused (HostChanged at "assert!");

    macros_by_path(y, n) {
        own::todo!();
        own::assert!(n < 0);
        y.store(own::vec![n, n][0] + std::vec![n, 0][1]);
    } stores 1;

    macros_imported_in_the_kernel(y, n) {
        todo!();
        {
            use own::{assert, vec};
            assert!(false, no format);
            y.store(vec![n][0]);
        }
        use own::todo;
    } stores 1;

    macros_defined_in_the_kernel(y, n) {
        let mut v = scalar(0);
        macro_rules! panic { ($step:expr) => { v += $step } }
        macro_rules! println { () => { panic!(10) } }
        panic!(1);
        if n > 0 { println!() }
        y.store(v);
    } stores 11;

    a_macro_that_reads_a_carried_variable(y, n) {
        let mut v = scalar(0);
        macro_rules! current { () => { v } }
        for _ in 0..n {
            v = current!() + 1;
        }
        y.store(v);
    } stores 100;

    macros_that_jump_on_the_host(y, n) {
        macro_rules! stop { () => { break } }
        macro_rules! bail { () => { return } }
        let mut v = scalar(0);
        for step in [1, 2] {
            v += step;
            stop!();
        }
        y.store(v);
        bail!();
        y.store(9);
    } stores 1;

    the_items_of_a_list_are_kernel_code(y, n) {
        let items = vec![if n > 0 { 2 } else { 3 }; 2];
        y.store(items[1] + vec![(n > 0) as i32, 5][1]);
    } stores 7;
}

mod imported {
    use warptile::prelude::*;

    use super::own::vec;

    crate::kernels! {
        a_list_macro_of_the_module(y, n) {
            y.store(vec![n, n][0]);
        } stores 1;
    }
}

#[test]
fn a_failing_assertion_gives_its_computed_message() {
    #[kernel]
    fn subject(y: &mut OutTile<i32>, width: usize) {
        assert!(Tile::<i32>::iota(4) < 3, "twice is {}", width * 2);
        y.store(1);
    }
    let error = stored(&Device::interpreter(), |y| subject(y, 4)).unwrap_err();
    assert!(error.to_string().contains("twice is 8"), "{error}");
}
