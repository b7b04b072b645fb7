//! Atomic updates. They are relaxed, with the whole GPU as their scope; `ptx!` has the others.

use super::{Ptr, Space, instruction};
use crate::{Int, Number, Operand, Scalar, bf16, f16};

/// A number that can be added to atomically.
pub trait Atomic: Number {
    #[doc(hidden)]
    const SUM: &str;
}

macro_rules! sums {
    ($($ty:ty => $modifiers:literal),*) => { $(impl Atomic for $ty { const SUM: &str = $modifiers; })* };
}
sums!(i32 => "s32", u32 => "u32", i64 => "u64", u64 => "u64", f32 => "f32", f64 => "f64", f16 => "noftz.f16", bf16 => "noftz.bf16");

fn bits<T: Number>() -> String {
    format!("b{}", T::TYPE.bits())
}

fn ordered<T: Number>() -> String {
    format!("{}{}", if T::SIGNED { 's' } else { 'u' }, T::TYPE.bits())
}

macro_rules! atomics {
    ($($(#[$doc:meta])* $name:ident($($operand:ident),*) $(where $bound:ident)? = $operation:literal $ty:expr;)*) => {
        impl<T: Atomic, S: Space> Ptr<T, S> {$(
            $(#[$doc])*
            /// It gives the value from before.
            ///
            /// # Safety
            /// The element must be in bounds, aligned, written and not in a `View`. Whatever races
            /// with this must be atomic too.
            #[track_caller]
            pub unsafe fn $name(self, $($operand: impl Operand<T>),*) -> Scalar<T> $(where T: $bound)? {
                let opcode = format!("atom{}.{}.{}", S::MODIFIER, $operation, $ty);
                instruction(&opcode, [self.into(), $($operand.into_tile().into()),*])
            }
        )*}
    };
}

atomics! {
    /// Adds `value`. For `f32` in global memory, subnormal numbers count as zero.
    #[doc(alias = "atomicAdd")]
    atomic_add(value) = "add" T::SUM;
    /// Keeps the lesser.
    atomic_min(value) where Int = "min" ordered::<T>();
    /// Keeps the greater.
    atomic_max(value) where Int = "max" ordered::<T>();
    /// Keeps the bits that both have.
    atomic_and(value) where Int = "and" bits::<T>();
    /// Keeps the bits that either has.
    atomic_or(value) where Int = "or" bits::<T>();
    /// Flips the bits that `value` has.
    atomic_xor(value) where Int = "xor" bits::<T>();
    /// Writes `value`, of 32 or 64 bits.
    #[doc(alias = "atomicExch")]
    atomic_swap(value) = "exch" bits::<T>();
    /// Writes `new` if the element has the bits of `expected`.
    #[doc(alias = "atomicCAS")]
    atomic_compare_exchange(expected, new) = "cas" bits::<T>();
}
