//! Every value of every small float, converted to every other, against a search of the target's values.

use warptile_interp::Buffer;
use warptile_tile_ir::Rounding::{NearestAway, NearestEven, NegativeInf, PositiveInf, Zero};
use warptile_tile_ir::ScalarType::{self, *};
use warptile_tile_ir::{Op, Rounding, Signedness, Type, Value};

use crate::kernel::{K, cut, launch};

const SMALL: [ScalarType; 7] = [F16, BF16, F8E4M3FN, F8E5M2, F8E8M0FNU, F8E5M3FNU, F4E2M1FN];

fn value(ty: ScalarType, bits: u64) -> f64 {
    ty.float_format().map_or(ty.sign_extend(bits) as f64, |format| format.decode(bits))
}

/// The type's finite values that are not negative, in order, which is also that of their bits.
fn ladder(ty: ScalarType) -> Vec<f64> {
    let values =
        (0..1 << (ty.bits() - ty.spare_bits())).map(|code| value(ty, code << ty.spare_bits()));
    values.take_while(|value| value.is_finite() && value.is_sign_positive()).collect()
}

fn search(ty: ScalarType, ladder: &[f64], x: f64, rounding: Rounding) -> f64 {
    let (format, size, top) = (ty.float_format().unwrap(), x.abs(), ladder.len() - 1);
    if x.is_nan() {
        return if format.has_nan() { x } else { ladder[top] };
    }
    let (overflows, sign) = (ty.bits() > 8, if format.sign_bit() == 0 { 1.0 } else { x.signum() });
    let low = ladder.partition_point(|step| *step <= size).saturating_sub(1);
    let high = ladder.get(low + 1).copied().unwrap_or(2.0 * ladder[top] - ladder[top - 1]);
    let middle = ladder[low].midpoint(high);
    let goes_up = size > ladder[low]
        && match rounding {
            NearestEven => size > middle || size == middle && low % 2 == 1,
            NearestAway => size >= middle,
            _ if size.is_infinite() => true,
            Zero => false,
            _ => (rounding == PositiveInf) == (sign > 0.0),
        };
    let beyond = if overflows { f64::INFINITY } else { ladder[top] };
    sign * ladder.get(low + usize::from(goes_up)).copied().unwrap_or(beyond)
}

/// The values that `op` makes of `bits`, through memory. None if the verifier refuses it.
fn convert(
    from: ScalarType,
    to: ScalarType,
    bits: &[u64],
    op: impl Fn(Value) -> Op,
) -> Option<Vec<f64>> {
    let (mut k, count) = (K::new(), bits.len().next_power_of_two());
    let elements = bits.iter().copied().cycle().take(count).collect();
    let [old, new] = [from, to].map(|ty| k.0.intern(Type::tile(ty, [count])));
    let source = k.0.push(Op::Constant { elements }, &[old]).at(0);
    let tile = k.0.push(op(source), &[new]).at(0);
    let (view, zero) = (k.partition(&cut(to, &[count as u64], &[1], &[count])), k.scalar(0));
    k.store(tile, view, &[zero]);
    k.0.push(Op::Return { values: [].into() }, &[]);
    let (width, mut memory) = (to.bits() as usize, vec![0; count * to.bits() as usize / 8]);
    launch(&k.0.finish().ok()?, [1; 3], &mut [Buffer::Writable(&mut memory)]).unwrap();
    let word = |at: usize| {
        let bytes = memory[at * width / 8..][..to.bytes()].iter();
        bytes.rfold(0, |word, byte| word << 8 | u64::from(*byte)) >> (at * width % 8) & to.mask()
    };
    Some((0..bits.len()).map(|at| value(to, word(at))).collect())
}

/// Checks `ftof` in each rounding that the pair of types has, and gives how many there are.
fn check(
    from: ScalarType,
    to: ScalarType,
    bits: &[u64],
    expected: impl Fn(f64, Rounding) -> f64,
) -> usize {
    let roundings = [NearestEven, Zero, NegativeInf, PositiveInf, NearestAway].into_iter();
    let checked = roundings.filter_map(|rounding| {
        let found = convert(from, to, bits, |source| Op::FToF { rounding, source })?;
        for (bits, found) in bits.iter().zip(found) {
            let expected = expected(value(from, *bits), rounding);
            let is_same =
                found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
            assert!(is_same, "{from} {bits:#x} to {to}, {rounding}: {found}, not {expected}");
        }
        Some(())
    });
    checked.count()
}

#[test]
fn every_small_float_converts_to_every_other_float() {
    for to in SMALL.into_iter().chain([TF32, F32, F64]) {
        let ladder = (to != F32 && to != F64).then(|| ladder(to));
        let expected = |x, rounding| ladder.as_ref().map_or(x, |it| search(to, it, x, rounding));
        for from in SMALL.into_iter().filter(|from| *from != to) {
            assert!(check(from, to, &Vec::from_iter(0..=from.mask()), expected) > 0);
        }
    }
}

#[test]
fn an_f32_on_or_beside_any_value_or_tie_rounds_rightly() {
    for to in SMALL {
        let ladder = ladder(to);
        let ties = ladder.windows(2).map(|pair| pair[0].midpoint(pair[1]));
        let points = ladder.iter().copied().chain(ties).chain([f32::MAX.into()]).map(|x| x as f32);
        let near = points.flat_map(|x| [x, -x, x.next_up(), -x.next_down()]);
        let bits = Vec::from_iter(near.map(|x| u64::from(x.to_bits())));
        assert!(check(F32, to, &bits, |x, rounding| search(to, &ladder, x, rounding)) > 0);
    }
}

#[test]
fn integers_and_f64_round_twice_on_the_way_to_eight_bits_as_on_a_gpu() {
    let (bits, halves) = (Vec::from_iter(0..1 << 16), ladder(F16));
    for to in [F8E4M3FN, F8E5M2, F4E2M1FN] {
        let (signedness, rounding, ladder) = (Signedness::Signed, NearestEven, ladder(to));
        let found = convert(I16, to, &bits, |source| Op::IToF { signedness, rounding, source });
        let half = |bits| search(F16, &halves, value(I16, bits), rounding);
        let expected = bits.iter().map(|bits| search(to, &ladder, half(*bits), rounding));
        assert!(found.unwrap().into_iter().eq(expected), "{to}");
    }
    assert_eq!(check(F64, F8E4M3FN, &[17f64.next_up().to_bits(); 2], |_, _| 16.0), 1);
}
