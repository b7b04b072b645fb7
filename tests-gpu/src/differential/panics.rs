//! What panics in Rust fails the launch.

use super::{both, both_panic};
use crate::Case;

both! {
    #[device] {
        pub fn divide(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            a / b
        }

        pub fn remainder(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            a % b
        }

        pub fn unused_quotient(a: Scalar<u8>, b: Scalar<u8>) -> Scalar<u8> {
            let _ = a / b;
            a
        }

        pub fn assert_under_if(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            if a > 0 {
                assert!(b < 3);
            }
            a
        }

        pub fn host_assert_under_if(a: Scalar<i32>, _: Scalar<i32>) -> Scalar<i32> {
            let width = 3;
            if a > 0 {
                assert!(width == 4, "100%s of \"{width}\" is %d, café \\n");
            }
            a
        }

        pub fn panic_in_endless_loop(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut x = a;
            loop {
                x += 1;
                if x == 0 { break x }
                if x > b { panic!("went past {}", "b") }
            }
        }

        pub fn step_of_zero(a: Scalar<i32>, b: Scalar<i32>) -> Scalar<i32> {
            let mut sum = scalar(0);
            for i in (0..a).step_by(b as usize) { sum += i }
            sum
        }
    }
}

macro_rules! panics {
    ($($name:ident: $function:ident $pair:expr),* $(,)?) => {
        [$(both_panic(stringify!($name), $pair, plain::$function, staged::$function)),*].into_iter().flatten().collect()
    };
}

pub fn cases() -> Vec<Case> {
    panics![
        division_by_zero: divide (1, 0),
        division_overflow: divide (i32::MIN, -1),
        remainder_by_zero: remainder (1, 0),
        remainder_overflow: remainder (i32::MIN, -1),
        unused_division_by_zero: unused_quotient (1, 0),
        assert_under_if: assert_under_if (1, 3),
        message_stays_text: host_assert_under_if (1, 0),
        panic_in_endless_loop: panic_in_endless_loop (1, 5),
        step_of_zero: step_of_zero (5, 0),
    ]
}
