use warptile_lang::*;

mod own {
    macro_rules! nothing {
        ($($any:tt)*) => {};
    }
    pub(crate) use nothing as todo;
}
use own::todo;

macro_rules! assert {
    ($($any:tt)*) => {};
}

macro_rules! bail {
    () => {
        return
    };
}

#[device]
fn named_like_the_standard_ones(n: Scalar<i32>) {
    assert!(n > 0);
    todo!();
}

#[device]
fn a_hidden_jump(n: Scalar<i32>) {
    if n > 0 {
        bail!();
    }
}

#[device]
macro_rules! leave_if_positive {
    ($n:expr) => {
        if $n > 0 {
            return;
        }
    };
}

#[device]
fn a_jump_out_of_a_device_macro(n: Scalar<i32>) {
    leave_if_positive!(n);
}

fn main() {}
