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

fn main() {}
