//! Arithmetic that several thread-level kernels use.

use warptile::prelude::*;

/// Sums as the words that memory will hold: a pair to a word, if `U` has 16 bits.
pub fn words<U: Element>(sums: &[Scalar<f32>]) -> Vec<Scalar<u32>> {
    if U::TYPE.bits() == 32 {
        return sums.iter().map(|sum| sum.cast::<U>().bitcast()).collect();
    }
    let opcode = format!("cvt.rn.{}x2.f32", U::TYPE);
    // SAFETY: The conversion is defined for all operands, and touches no memory.
    sums.chunks(2).map(|pair| unsafe { ptx!(opcode, pair[1], pair[0] => Scalar<u32>) }).collect()
}

/// The numbers in `words`, each of which holds a pair of `T`.
pub fn unpacked<T: Element>(words: &[Scalar<u32>]) -> Vec<Scalar<f32>> {
    // SAFETY: It only splits a register.
    words
        .iter()
        .flat_map(|word| unsafe { ptx!("mov.b32", *word => [Scalar<T>; 2]) })
        .map(Scalar::cast)
        .collect()
}

/// The hardware's own, with subnormal results as zero.
pub fn exp2(x: Scalar<f32>) -> Scalar<f32> {
    // SAFETY: It is defined for all operands, and touches no memory.
    unsafe { ptx!("ex2.approx.ftz.f32", x) }
}
