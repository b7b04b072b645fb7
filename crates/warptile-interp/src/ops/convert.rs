//! Conversion to and from floats.

use warptile_dtype::Round;
use warptile_tile_ir::ScalarType::{F16, F32, F64, TF32};
use warptile_tile_ir::{Op, ScalarType};

use super::elementwise::Lanes;
use crate::Origin;
use crate::number::{Float, Int, round_of, round_to_odd};
use crate::tile::Words;

/// The type that a GPU rounds to first, where it has no instruction for the whole way.
fn stopover(from: ScalarType, to: ScalarType) -> Option<Float> {
    match to {
        _ if to.bits() <= 8 && !from.is_float() && to != ScalarType::F8E5M3FNU => Some(F16),
        _ if to.bits() <= 8 || to == TF32 => Some(F32),
        _ => None,
    }
    .map(Float::new)
}

pub(super) fn floats(lanes: &mut Lanes) -> Words {
    let (words, from, to) = (lanes.words[0], lanes.types[0], lanes.result);
    let rounded = |round, value: &dyn Fn(u64) -> f64| {
        let (stopover, float) = (stopover(from, to), Float::new(to));
        Words::from_fn(words.len(), &|at| {
            let value = value(words[at]);
            float.round(stopover.map_or(value, |via| via.value(via.round(value, round))), round)
        })
    };
    match lanes.inst.op {
        Op::FToF { rounding, .. } => match (from, to, round_of(rounding)) {
            (_, F32, _) if from != F64 => Float::new(from).to_singles(words),
            (F32, _, Round::NearestEven) => Float::new(to).nearest(words),
            (_, _, round) => {
                let old = Float::new(from);
                rounded(round, &|bits| old.value(bits))
            }
        },
        Op::IToF { signedness, .. } => {
            let int = Int::new(from, signedness);
            rounded(Round::NearestEven, &|bits| {
                let value = int.value(bits);
                if let Ok(small) = i32::try_from(value) {
                    return small.into();
                }
                let nearest = value as f64;
                if to == F64 { nearest } else { round_to_odd(nearest, value - nearest as i128) }
            })
        }
        Op::FToI { saturating, signedness, .. } => {
            let (float, int) = (Float::new(from), Int::new(to, signedness));
            if !saturating {
                lanes.spoil(Origin::FloatOutOfRange, &|at| {
                    let value = float.value(words[at]);
                    value.is_nan() || !int.holds(value as i128)
                });
            }
            let (least, most) = (int.least(), int.most());
            Words::from_fn(words.len(), &|at| {
                int.wrap((float.value(words[at]) as i128).clamp(least, most))
            })
        }
        _ => unreachable!("only conversions come here"),
    }
}
