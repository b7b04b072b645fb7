//! Rules that limit a kernel's own hints.

use super::survey::{Survey, moves_elements};
use crate::{Effect, Hint, HintGroup, Interner, Kernel, Op, Type, Value};

/// The largest cluster whose results have been held against a GPU's.
const MOST_BLOCKS: u32 = 2;

/// The fewest rows and columns of a tile that is shared, and the fewest bytes along its K.
const LEAST_SIDE: usize = 128;
const LEAST_DEPTH_BYTES: usize = 32;

/// The greatest occupancy that leaves each of 8 warps' threads 128 registers.
const ROOMY_OCCUPANCY: u32 = 2;

/// In a cluster, tileiras gets scans, rearrangements, `loop`s and accesses that follow one another
/// wrong, and misaligns small parts. So the hint stays only in a large, plain GEMM, which is also
/// where it pays.
pub fn shared_tiles(kernel: &mut Kernel, types: &Interner<Type>, survey: &Survey) {
    let is_large = |shape: &Vec<usize>| shape.iter().all(|side| *side >= LEAST_SIDE);
    let can_share = survey.large_product.as_ref().is_some_and(is_large)
        && survey.regrouped.is_empty()
        && is_plain(kernel, types);
    let most = if can_share { MOST_BLOCKS } else { 1 };
    replace(
        kernel,
        |hint| matches!(hint, Hint::ClusterSize(it) if it > most),
        Hint::ClusterSize(most),
    );
}

/// When registers are short, ptxas moves values that a whole warp shares into uniform registers. It
/// then looks for the upper half of such a pair of 16-bit elements in the next register. Only a small
/// tile is shared so, and it is a high occupancy that leaves too few registers.
pub fn uniform_upper_half(kernel: &mut Kernel, survey: &Survey) {
    if survey.loads_few_halves {
        let is_tight = |hint| matches!(hint, Hint::Occupancy(it) if it > ROOMY_OCCUPANCY);
        replace(kernel, is_tight, Hint::Occupancy(ROOMY_OCCUPANCY));
    }
}

/// Puts `limit` in the place of each valid hint that goes too far. The others are the gates' to refuse.
fn replace(kernel: &mut Kernel, goes_too_far: impl Fn(Hint) -> bool, limit: Hint) {
    for entry in kernel.hints.iter_mut().flat_map(|group| group.entries.iter_mut()) {
        let hint = Hint::from_entry(&entry.0, &entry.1);
        if hint.is_some_and(|hint| hint.check().is_ok() && goes_too_far(hint)) {
            entry.clone_from(&HintGroup::new(None, [limit]).entries[0]);
        }
    }
}

/// Whether every element stays in its place, no access follows another, and the only control flow
/// is `for`.
fn is_plain(kernel: &Kernel, types: &Interner<Type>) -> bool {
    let is_deep = |lhs: Value| {
        let tile = types[kernel.type_of(lhs).index()].as_tile();
        let bytes = tile.and_then(|tile| Some(tile.shape.last()? * tile.scalar()?.bytes()));
        bytes >= Some(LEAST_DEPTH_BYTES)
    };
    let (mut follows_no_access, mut is_plain) = (vec![false; kernel.value_count()], true);
    kernel.body().walk(&mut |inst| match &inst.op {
        Op::MakeToken {} => follows_no_access[inst.results.at(0).index()] = true,
        Op::LoadViewTko { token, .. } | Op::StoreViewTko { token, .. } => {
            is_plain &= token.is_none_or(|token| follows_no_access[token.index()]);
        }
        Op::MmaF { lhs, .. } | Op::MmaI { lhs, .. } => is_plain &= is_deep(*lhs),
        Op::If { .. } | Op::Loop { .. } | Op::MmaFScaled { .. } => is_plain = false,
        op => is_plain &= !moves_elements(op) && op.info().effect != Effect::Observable,
    });
    is_plain
}
