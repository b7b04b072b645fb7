//! `cvt`.

use warptile_dtype::Round;
use warptile_ptx::{DataType, Form, Rounding};

use super::{Float, Function, Int, function, mask, unpacked};

pub(super) fn convert(form: Form, to: DataType, from: DataType) -> Option<Function> {
    if form.modifiers().any(|word| matches!(word, ".rs" | ".pzo") || word.starts_with(".scaled")) {
        return None;
    }
    let ((to, count), (from, source_count)) = (unpacked(to), unpacked(from));
    let one = scalar(form, to, from)?;
    if count == 1 {
        return Some(one);
    }
    let (bits, source_bits) = (to.bits(), from.bits());
    Some(function(move |[a, b, ..]| {
        // Of two separate sources, the first goes to the upper half.
        let [low, high] = if source_count == 1 { [b, a] } else { [a, a >> source_bits] };
        let [low, high] = [low, high].map(|half| one([half, 0, 0, 0, 0]) & mask(bits));
        high << bits | low
    }))
}

fn scalar(form: Form, to: DataType, from: DataType) -> Option<Function> {
    let float = |ty| Float::new(ty).map(|it| it.flushing(ty == DataType::F32 && form.has(".ftz")));
    let whole: fn(f64) -> f64 = match form.get() {
        Some(Rounding::NearestInteger) => f64::round_ties_even,
        Some(Rounding::Truncate) => f64::trunc,
        Some(Rounding::Floor) => f64::floor,
        Some(Rounding::Ceil) => f64::ceil,
        _ => |value| value,
    };
    Some(match (float(to).map(|it| it.as_result_of(form)), float(from)) {
        (Some(to), Some(from)) if to.ty == DataType::F16 => {
            let from = from.flushing(false);
            function(move |[a, ..]| to.bits(whole(from.value(a))))
        }
        // A NaN loses its low bits too, which can leave an infinity.
        (Some(to), Some(from)) if to.round == Round::NearestAway => function(move |[a, ..]| {
            to.bits(from.value(if from.value(a).is_nan() { a & !mask(13) } else { a }))
        }),
        (Some(to), Some(from)) => function(move |[a, ..]| to.bits(whole(from.value(a)))),
        (Some(to), None) => {
            let from = Int::new(from)?;
            function(move |[a, ..]| to.bits(to.integer(from.value(a))))
        }
        (None, Some(from)) => {
            let to = Int::new(to)?;
            let nan = if to.bits == 64 || from.bits == 64 {
                to.value(1 << (to.bits - 1)) as u64
            } else {
                0
            };
            function(move |[a, ..]| {
                let value = whole(from.value(a));
                if value.is_nan() { nan } else { to.clamp(value as i128) }
            })
        }
        (None, None) => {
            let (to, from, saturates) = (Int::new(to)?, Int::new(from)?, form.has(".sat"));
            function(move |[a, ..]| {
                if saturates {
                    to.clamp(from.value(a))
                } else {
                    to.value(from.value(a) as u64) as u64
                }
            })
        }
    })
}

/// `cvt.pack`.
pub(super) fn pack(to: DataType) -> Function {
    let to = Int::new(to).expect("`cvt.pack` makes integers");
    function(move |[a, b, c, ..]| {
        let [a, b] = [a, b].map(|input| to.clamp(Int::S32.value(input)) & mask(to.bits));
        (c << to.bits | a) << to.bits | b
    })
}
