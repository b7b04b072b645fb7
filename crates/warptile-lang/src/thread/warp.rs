//! What the threads of a warp do together.

use super::instruction;
use crate::stage::at_caller;
use crate::{Element, Index, Scalar};

const WHOLE_WARP: u32 = u32::MAX;

/// # Safety
/// Every thread of the warp must reach this same call.
#[track_caller]
unsafe fn exchange<T: Element>(
    mode: &str,
    limit: u32,
    value: Scalar<T>,
    lane: Scalar<u32>,
) -> Scalar<T> {
    let opcode = format!("shfl.sync.{mode}.b32");
    let word = |word: Scalar<u32>| -> Scalar<u32> {
        instruction(&opcode, [word.into(), lane.into(), limit.into(), WHOLE_WARP.into()])
    };
    at_caller(|| match T::TYPE.bits() {
        1 => word(value.cast()).cast(),
        8 => word(value.bitcast::<u8>().cast()).cast::<u8>().bitcast(),
        16 => word(value.bitcast::<u16>().cast()).cast::<u16>().bitcast(),
        64 => {
            let halves: [Scalar<u32>; 2] = instruction("mov.b64", [value.into()]);
            instruction("mov.b64", [halves.map(word).into()])
        }
        _ => word(value.bitcast()).bitcast(),
    })
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident($lane:ident) = $mode:literal $limit:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// Every thread of the warp must reach it, and the lane that is read must not have ended.
        #[track_caller]
        pub unsafe fn $name<T: Element>(value: Scalar<T>, $lane: impl Index) -> Scalar<T> {
            exchange($mode, $limit, value, $lane.into_index().cast())
        }
    )*};
}

shuffles! {
    /// The `value` of `lane`.
    #[doc(alias = "__shfl_sync")]
    shuffle(lane) = "idx" 31;
    /// The `value` of the lane whose number differs from this one's in the bits of `mask`.
    #[doc(alias = "__shfl_xor_sync")]
    shuffle_xor(mask) = "bfly" 31;
    /// The `value` of the lane `distance` above, or this one's own if there is none.
    #[doc(alias = "__shfl_down_sync")]
    shuffle_down(distance) = "down" 31;
    /// The `value` of the lane `distance` below, or this one's own if there is none.
    #[doc(alias = "__shfl_up_sync")]
    shuffle_up(distance) = "up" 0;
}

macro_rules! votes {
    ($($(#[$doc:meta])* $name:ident -> $result:ty = $opcode:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// Every thread of the warp that has not ended must reach it.
        #[track_caller]
        pub unsafe fn $name(holds: Scalar<bool>) -> Scalar<$result> {
            instruction($opcode, [holds.into(), WHOLE_WARP.into()])
        }
    )*};
}

votes! {
    /// A bit for each lane in which it `holds`.
    #[doc(alias = "__ballot_sync")]
    ballot -> u32 = "vote.sync.ballot.b32";
    /// Whether it `holds` in any lane.
    #[doc(alias = "__any_sync")]
    warp_any -> bool = "vote.sync.any.pred";
    /// Whether it `holds` in every lane.
    #[doc(alias = "__all_sync")]
    warp_all -> bool = "vote.sync.all.pred";
}

/// True in one lane of the warp, always the same one. It needs sm_90.
///
/// # Safety
/// Every thread of the warp must reach it.
#[track_caller]
pub unsafe fn elect() -> Scalar<bool> {
    instruction::<(Scalar<u32>, _), _>("elect.sync", [WHOLE_WARP.into()]).1
}
