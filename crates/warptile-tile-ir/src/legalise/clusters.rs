//! The rule for the cluster size, which spreads each tile over several thread blocks.

use std::sync::Arc;

use super::survey::{Survey, moves_elements};
use crate::{Attribute, Effect, Hint, HintGroup, Interner, Kernel, Op, Type, Value};

/// The largest cluster whose results have been held against a GPU's.
const MOST_BLOCKS: u32 = 2;

/// The fewest rows and columns of a tile that is shared, and the fewest bytes along its K.
const LEAST_SIDE: usize = 128;
const LEAST_DEPTH_BYTES: usize = 32;

/// In a cluster, tileiras gets scans, rearrangements, `loop`s and accesses that follow one another
/// wrong, and misaligns small parts. So the hint stays only in a large, plain GEMM, which is also
/// where it pays.
pub fn shared_tiles(kernel: &mut Kernel, types: &Interner<Type>, survey: &Survey) {
    let size = |(name, value): &(Arc<str>, Attribute)| match Hint::from_entry(name, value) {
        Some(hint @ Hint::ClusterSize(blocks)) if hint.check().is_ok() => blocks,
        _ => 1,
    };
    let sizes = kernel.hints.iter().flat_map(|group| group.entries.iter().map(size));
    if sizes.max().unwrap_or(1) == 1 {
        return;
    }
    let is_large = |shape: &Vec<usize>| shape.iter().all(|side| *side >= LEAST_SIDE);
    let can_share = survey.large_product.as_ref().is_some_and(is_large)
        && !survey.regroups
        && is_plain(kernel, types);
    let most = if can_share { MOST_BLOCKS } else { 1 };
    let limited = HintGroup::new(None, [Hint::ClusterSize(most)]).entries[0].clone();
    for entry in kernel.hints.iter_mut().flat_map(|group| group.entries.iter_mut()) {
        if size(entry) > most {
            entry.clone_from(&limited);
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
