//! Whether two views whose ranges of bytes meet have a byte in common.
//!
//! They have if the distance between two of their bytes can be 0. That is a linear equation in
//! bounded integers, one for each distinct stride. With the strides that slicing gives, each has at
//! most two candidates once the larger strides are settled.

use smallvec::SmallVec;

use super::TensorArg;

/// How many candidates are tried before the answer is taken to be yes.
const STEPS: usize = 1 << 12;

/// A stride in bytes, and the most times that it can be taken.
type Term = (u64, u64);

#[cold]
pub(super) fn share_a_byte(first: &TensorArg, second: &TensorArg) -> bool {
    let mut terms = SmallVec::<[Term; 12]>::new();
    for tensor in [first, second] {
        let bytes = tensor.element().bytes();
        let axes = tensor.strides().iter().zip(tensor.shape()).filter(|(_, size)| **size > 1);
        for (stride, size) in axes.map(|(stride, size)| (stride * bytes, *size)).chain([(1, bytes)])
        {
            let (stride, most) = (stride as u64, size as u64 - 1);
            match terms.iter_mut().find(|term| term.0 == stride) {
                Some(term) => term.1 = term.1.saturating_add(most),
                None => terms.push((stride, most)),
            }
        }
    }
    terms.retain(|(stride, most)| *stride > 0 && *most > 0);
    terms.sort_unstable_by(|a, b| b.cmp(a));
    // The first is walked forward from its first byte, and the second backward from its last.
    reaches(&terms, (second.bytes.end - 1 - first.bytes.start) as u64, &mut { STEPS })
}

/// Whether `terms`, which are in descending order, may add up to `distance`.
fn reaches(terms: &[Term], distance: u64, steps: &mut usize) -> bool {
    let Some((&(stride, most), rest)) = terms.split_first() else { return distance == 0 };
    // The terms up to some place only give multiples of a divisor, so the others must give the rest.
    let mut divisor = 0;
    for (place, (stride, _)) in terms.iter().enumerate() {
        divisor = gcd(divisor, *stride);
        if distance % divisor > span(&terms[place + 1..]) {
            return false;
        }
    }
    let least = distance.saturating_sub(span(rest)).div_ceil(stride);
    (least..=most.min(distance / stride)).any(|times| {
        *steps = steps.saturating_sub(1);
        *steps == 0 || reaches(rest, distance - times * stride, steps)
    })
}

/// The greatest sum of `terms`.
fn span(terms: &[Term]) -> u64 {
    terms.iter().map(|(stride, most)| stride.saturating_mul(*most)).fold(0, u64::saturating_add)
}

fn gcd(a: u64, b: u64) -> u64 {
    if a == 0 { b } else { gcd(b % a, a) }
}
